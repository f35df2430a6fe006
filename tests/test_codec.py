"""The on-disk format. docs/format.md is the specification that written files must match."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import make_documents
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from websom import Index, StoreError
from websom.codec.array_file import read_array_file, write_array_file
from websom.codec.manifest import FORMAT_VERSION, decode_manifest, encode_manifest
from websom.codec.records import read_record
from websom.codec.schema import FILE_SCHEMAS
from websom.codec.segment import DeletedDocs
from websom.codec.stored_fields import StoredFields, encode_stored_fields
from websom.core.arrays import compute_offsets, narrow_offsets

SPECIFICATION = (Path(__file__).parent.parent / "docs/format.md").read_text(encoding="utf-8")
SUFFIXES = [schema.suffix for schema in FILE_SCHEMAS.values()]


@pytest.fixture(scope="module")
def index_path(tmp_path_factory):
    """A read-only index with one file of each type, passages, and no empty source state table."""
    sources = tmp_path_factory.mktemp("sources")
    rows = [{"id": d.id, "text": d.text, **d.metadata} for d in make_documents(40)]
    (sources / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sections = [f"# {row['id']}\n\n{row['text']}" for row in rows]
    (sources / "manual.md").write_text("\n\n".join(sections))
    (sources / "broken.docx").write_text("not a zip file")
    index = Index.build(sources, tmp_path_factory.mktemp("index"))
    index.add({"id": "d0x0001", "text": "This supersedes a row."})
    index.compact()
    index.remove("d0x0000")
    return index.path


def parse_table(heading):
    """Return the rows of the table under a heading of the specification, by their first cell."""
    section = SPECIFICATION.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"(?m)^\| `([^`]+)` \| (.*) \|$", section)
    return {name: cells.split(" | ") for name, cells in rows}


def evaluate_dimension(dimension, sizes):
    """Return the value of a sum such as "3 docs + 1", given the `sizes` of the named dimensions."""
    terms = (re.fullmatch(r"(\d*) ?(.*)", term).groups() for term in dimension.split(" + "))
    return sum(int(factor or 1) * (sizes[name] if name else 1) for factor, name in terms)


def iter_key_paths(body):
    for key, value in body.items():
        if isinstance(value, list):
            yield from (f"{key}[].{inner_key}" for inner_key in value[0])
        elif isinstance(value, dict):
            yield from (f"{key}.{inner_key}" for inner_key in value)
        else:
            yield key


def decode_with_body(body, **envelope_keys):
    """Decode a manifest that has `body` and a valid checksum."""
    checksum = xxh3_64_hexdigest(json.dumps(body).encode())
    envelope = {"format": FORMAT_VERSION, "checksum": checksum, "index": body, **envelope_keys}
    return decode_manifest(json.dumps(envelope).encode(), Path("manifest.json"))


@pytest.fixture
def manifest_body(index_path):
    return json.loads((index_path / "manifest.json").read_text())["index"]


def write_with_header(directory, header):
    """Write an array file that has a valid checksum, the given header and no data."""
    encoded = json.dumps(header).encode()
    content = b"WEBSOM\r\n" + len(encoded).to_bytes(8, "little") + encoded
    path = directory / f"{xxh3_128_hexdigest(content)}.deletions"
    path.write_bytes(content)
    return path


def test_the_stored_names_of_format_2_are_pinned(index_path, manifest_body):
    """A failure means that the format changed, which needs a new `FORMAT_VERSION`."""
    names = {"manifest": list(iter_key_paths(manifest_body))}
    for suffix in SUFFIXES:
        (path,) = index_path.glob(f"*.{suffix}")
        names[suffix] = list(read_array_file(path).arrays)
    checksums = {name: xxh3_64_hexdigest(" ".join(keys).encode()) for name, keys in names.items()}
    assert FORMAT_VERSION == 2
    assert checksums == {
        "manifest": "5e84373ada936393",
        "documents": "b2467cfb65267eea",
        "terms": "16b75e398499f8da",
        "assignment": "04b29f8991500dce",
        "deletions": "b2aad1f49e8a36b1",
        "maps": "1e6de972e8d280ed",
        "regions": "4f22845adaec669e",
        "sources": "0a294ad5cef97f8c",
    }


def test_the_specification_has_a_section_for_each_file_type():
    assert re.findall(r"(?m)^### `HASH\.(\w+)`$", SPECIFICATION) == SUFFIXES


@pytest.mark.parametrize("schema", FILE_SCHEMAS.values(), ids=SUFFIXES)
def test_arrays_match_the_specification(index_path, schema):
    (path,) = index_path.glob(f"*.{schema.suffix}")
    format_version, arrays = read_array_file(path)
    table = parse_table(f"`HASH.{schema.suffix}`")
    assert format_version == FORMAT_VERSION
    assert list(table) == list(schema.arrays) == list(arrays)
    dimensions = []
    for name, (dtypes, shape, _) in table.items():
        assert arrays[name].dtype.name in dtypes.split(" or "), name
        for dimension, size in zip(shape.split(" × "), arrays[name].shape, strict=True):
            if dimension != "bytes":
                dimensions.append((name, dimension, size))
    # Each named dimension must have one size throughout the file.
    sizes = {
        match[1]: size - bool(match[2])
        for _, dimension, size in dimensions
        if (match := re.fullmatch(r"([a-z ]+?)( \+ 1)?", dimension))
    }
    for name, dimension, size in dimensions:
        assert size == evaluate_dimension(dimension, sizes), name


def test_manifest_keys_match_the_specification(manifest_body):
    assert list(iter_key_paths(manifest_body)) == list(parse_table("Manifest"))


def test_a_manifest_round_trips(index_path):
    path = index_path / "manifest.json"
    manifest, format_version = decode_manifest(path.read_bytes(), path)
    assert format_version == Index.open(index_path).info()["format"] == FORMAT_VERSION
    assert encode_manifest(manifest) == path.read_bytes()


@pytest.mark.parametrize(
    "parent", [None, "settings", "analyzer", "segments", "sources", "staleness"]
)
def test_unknown_and_missing_manifest_keys_are_errors(manifest_body, parent):
    value = manifest_body[parent] if parent else manifest_body
    fields = value[0] if isinstance(value, list) else value
    decode_with_body(manifest_body)
    for key in list(fields):
        original_value = fields.pop(key)
        with pytest.raises(StoreError, match=f"missing key '{key}'"):
            decode_with_body(manifest_body)
        fields[key] = original_value
    fields["surprise"] = None
    with pytest.raises(StoreError, match="unknown key 'surprise'"):
        decode_with_body(manifest_body)


def test_an_unknown_top_level_manifest_key_is_an_error(manifest_body):
    with pytest.raises(StoreError, match="surprise"):
        decode_with_body(manifest_body, surprise=1)


@pytest.mark.parametrize("value", [None, 1, "text", [1], [[]]])
@pytest.mark.parametrize("key", ["settings", "segments"])
def test_a_manifest_value_of_the_wrong_type_is_an_error(manifest_body, key, value):
    with pytest.raises(StoreError, match="schema of format version"):
        decode_with_body(manifest_body | {key: value})


def test_an_array_file_of_a_newer_version_is_an_error(tmp_path):
    path = write_with_header(tmp_path, {"format": FORMAT_VERSION + 1, "arrays": "a new layout"})
    with pytest.raises(StoreError, match=f"version {FORMAT_VERSION + 1} in {path.name}.* Upgrade"):
        read_array_file(path)


@pytest.mark.parametrize(
    "changes",
    [{"surprise": 1}, {"data_size": 64}, {"format": "2"}, {"arrays": {"a": ["|u1", [1], 0]}}],
)
def test_an_invalid_array_file_header_is_an_error(tmp_path, changes):
    header = {"format": FORMAT_VERSION, "data_size": 0, "arrays": {}}
    assert read_array_file(write_with_header(tmp_path, header)).arrays == {}
    with pytest.raises(StoreError, match="invalid header"):
        read_array_file(write_with_header(tmp_path, header | changes))


@pytest.mark.parametrize(
    ("names", "message"),
    [([], "lacks the array 'deleted_docs'"), (["deleted_docs", "extra"], "unknown array 'extra'")],
)
def test_missing_and_unknown_arrays_are_errors(tmp_path, names, message):
    name = write_array_file(tmp_path, "deletions", dict.fromkeys(names, np.zeros(1, np.uint8)))
    with pytest.raises(StoreError, match=message):
        read_record(tmp_path / name, DeletedDocs)


ARRAYS = numpy_st.arrays(
    numpy_st.integer_dtypes()
    | numpy_st.unsigned_integer_dtypes()
    | numpy_st.floating_dtypes()
    | numpy_st.boolean_dtypes(),
    numpy_st.array_shapes(min_side=0),
)


@given(st.dictionaries(st.text(), ARRAYS | ARRAYS.map(np.transpose), max_size=4))
def test_an_array_file_round_trips(tmp_path, arrays):
    name = write_array_file(tmp_path, "test", arrays)
    assert write_array_file(tmp_path, "test", arrays) == name
    restored_arrays = read_array_file(tmp_path / name).arrays
    assert list(restored_arrays) == list(arrays)
    for key, restored in restored_arrays.items():
        np.testing.assert_array_equal(restored, arrays[key], strict=True)
        assert not restored.flags.writeable
        assert restored.size == 0 or restored.ctypes.data % 64 == 0


def test_the_encoding_of_stored_fields_is_pinned():
    fields = StoredFields(metadata={"é": [1, None]}, parent="a.pdf", pages=(0, 9), first_page=3)
    assert encode_stored_fields(fields) == '[{"é":[1,null]},"a.pdf",[0,9],3]'.encode()
    assert encode_stored_fields(StoredFields()) == b'[{},"",[],1]'


def test_offsets_over_31_bits_are_not_narrowed():
    lengths = np.full(3, 2**30, np.int32)
    assert narrow_offsets(compute_offsets(lengths)).tolist() == [0, 2**30, 2**31, 3 * 2**30]
    assert narrow_offsets(compute_offsets(lengths[:1])).dtype == np.int32
