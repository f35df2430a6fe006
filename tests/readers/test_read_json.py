"""Reading of JSON, JSON Lines, Parquet, dicts and data frames."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from read_results import ReadResult, read_directory, read_file, write_files
from sample_files import make_jsonl, make_parquet, make_pdf

from websom import Document, InputError
from websom.readers import (
    ReadOptions,
    is_data_frame,
    list_files,
    plan_splits,
    read_objects,
    read_stream,
)
from websom.readers.records import create_document

FREE_TEXT = "We study how the otters live in the rivers of the north, and what they eat there."
ROWS = [
    {"id": "a", "title": "Fees", "text": "Die Gebühr\u2028steigt", "year": 2024},
    {"id": "b", "title": "Otters", "text": FREE_TEXT, "year": 2025},
]
JSONL_CONTENT = make_jsonl(ROWS).encode()
ROW_FILES = {
    "a.jsonl": JSONL_CONTENT,
    "a.jsonl.gz": gzip.compress(JSONL_CONTENT),
    "a.jsonl.bz2": bz2.compress(JSONL_CONTENT),
    "a.ndjson.xz": lzma.compress(JSONL_CONTENT),
    "windows.jsonl": b"\xef\xbb\xbf" + JSONL_CONTENT.replace(b"\n", b"\r\n\r\n") + b"\x1a",
    "mac.jsonl": JSONL_CONTENT.replace(b"\n", b"\r"),
    "powershell.jsonl": JSONL_CONTENT.decode().encode("utf-16"),
    "lines.json": JSONL_CONTENT,
    "array.jsonl": json.dumps(ROWS, indent=1),
    "array.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"count": 2, "data": {"items": ROWS}}),
    "columns.json": pd.DataFrame(ROWS).to_json(),
    "a.parquet": make_parquet(ROWS),
}


def convert_to_rows(result):
    return [
        {"id": doc.id, "title": doc.title, "text": doc.text, **doc.metadata}
        for doc in result.documents
    ]


def read_python_objects(objects, **options):
    return ReadResult.from_items(read_objects(objects, ReadOptions(**options)))


@pytest.mark.parametrize("name", ROW_FILES)
def test_file_formats_give_the_same_documents(tmp_path, name):
    assert convert_to_rows(read_file(tmp_path, name, ROW_FILES[name])) == ROWS


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "powershell.jsonl"])
def test_jsonl_is_read_from_a_stream(name):
    assert (
        convert_to_rows(
            ReadResult.from_items(read_stream(io.BytesIO(ROW_FILES[name]), ReadOptions()))
        )
        == ROWS
    )


def test_stream_rejects_a_binary_format():
    with pytest.raises(InputError, match="looks like pdf; save it to a file"):
        list(read_stream(io.BytesIO(make_pdf(["a"])), ReadOptions()))


@pytest.mark.parametrize("container", [iter, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_dicts_and_data_frames_are_read_without_modification(container):
    assert is_data_frame(container(ROWS)) == (container is not iter)
    assert convert_to_rows(read_python_objects(container(ROWS))) == ROWS
    assert "text" in ROWS[0]


def test_data_frame_values_are_converted_to_json_types():
    columns = {
        "Body": [FREE_TEXT, FREE_TEXT],
        "n": [1.5, np.nan],
        "on": pd.to_datetime(["2024-03-05", None]),
    }
    result = read_python_objects(pd.DataFrame(columns, pd.Index([7, 8], name="ID")))
    assert result.ids == ["7", "8"]
    assert [doc.metadata for doc in result.documents] == [{"n": 1.5, "on": "2024-03-05"}, {}]


def test_only_standard_keys_have_a_role_in_a_dict_with_text():
    other_fields = {"name": "x", "key": "k", "abstract": FREE_TEXT}
    row = {"text": "words", "on": datetime.date(2024, 3, 5), "vector": [1, 2], **other_fields}
    document = read_python_objects([row]).single_document
    assert (document.text, document.title, document.vector) == ("words", "", [1, 2])
    assert document.metadata == {"on": "2024-03-05", **other_fields}


def test_error_names_the_position_and_type_of_an_invalid_object():
    with pytest.raises(InputError, match="item 2: expected a Document or a dict, got int"):
        read_python_objects([ROWS[0], 5])


def test_inferred_columns_of_a_record_with_text_stay_metadata(tmp_path):
    other_fields = {"doc_id": 7, "Subject": "Otters", "abstract": FREE_TEXT}
    document = read_file(
        tmp_path, "a.jsonl", make_jsonl([{"text": "words", **other_fields}])
    ).single_document
    assert (document.id, document.title, document.text) == ("7", "Otters", f"words\n\n{FREE_TEXT}")
    assert document.metadata == other_fields


def test_nested_objects_become_dotted_columns(tmp_path):
    row = {"key": "HD-1", "fields": {"summary": "Jam", "description": FREE_TEXT, "user": {"id": 5}}}
    document = read_file(tmp_path, "a.json", json.dumps({"issues": [row]})).single_document
    assert (document.id, document.title, document.text) == ("HD-1", "Jam", FREE_TEXT)
    assert document.metadata == {"fields.user.id": 5}


def test_irregular_records_fall_back_from_the_fast_path(tmp_path):
    irregular_lines = (
        '{"id": 3.0, "text": ["a", "b"], "title": null, "metadata": {"year": 1}}\n'
        '{"_id": {"$oid": "f0"}, "id": 9, "text": "cut \\ud83d", "score": NaN}\n'
    )
    assert convert_to_rows(
        read_file(tmp_path, "a.jsonl", JSONL_CONTENT + irregular_lines.encode())
    )[2:] == [
        {"id": "3", "title": "", "text": "a\n\nb", "year": 1},
        {"id": 9, "title": "", "text": "cut \ufffd", "score": None},
    ]


def test_only_dates_are_parsed_from_json_strings(tmp_path):
    row = {"text": "words", "on": "31/01/2024", "zip": "12345", "at": "2024-01-31T09:00:00Z"}
    metadata = read_file(tmp_path, "a.jsonl", make_jsonl([row])).single_document.metadata
    assert metadata == {"on": "2024-01-31", "zip": "12345", "at": "2024-01-31T09:00:00Z"}


def test_rows_in_a_directory_get_file_metadata(tmp_path):
    rows = [{"id": "a", "text": "words", "type": "memo"}]
    files = {"x/a.jsonl": make_jsonl(rows), "x/b.jsonl": '{"key": 1, "text": "words"}'}
    result = read_directory(tmp_path, files)
    assert result.ids == ["a", "x/b.jsonl#1"]
    assert result.documents[0].metadata == {"source": "x/a.jsonl", "type": "memo"}


@pytest.mark.parametrize("split_bytes", [1 << 30, 5000])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not valid JSON: unterminated string"),
        (b"[1, 2]", "expected an object"),
        (b'{"text": "Geb\xfchr"}', "not valid UTF-8; specify --encoding"),
        (b'{"id": [1], "text": "a"}', "id must be a string or a number, got list"),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, "values are nested"),
        (b'{"a":' * 500_000, "values are nested"),
    ],
    ids=range(6),
)
def test_malformed_line_is_reported_with_its_number(tmp_path, line, cause, split_bytes):
    split_bytes = max(split_bytes, len(line) // 10)  # each split inside a line scans to its end
    content = JSONL_CONTENT * 600 + b"\n" + line + b"\n" + JSONL_CONTENT
    with pytest.raises(InputError, match=f"a.jsonl, line 1202: {cause}"):
        read_file(tmp_path, "a.jsonl", content, split_bytes=split_bytes)
    result = read_directory(tmp_path, {}, split_bytes=split_bytes)
    assert len(result.documents) == 1202
    assert result.causes["a.jsonl"].startswith(f"line 1202: {cause}")


TEXT_STRATEGY = st.text("aü \n", max_size=30)
ID_STRATEGY = st.integers(0, 9) | st.sampled_from(["", "a"])
ROW_STRATEGY = st.fixed_dictionaries(
    {},
    optional={
        "id": st.integers(0, 9),
        "key": st.integers(0, 3),
        "text": TEXT_STRATEGY,
        "title": TEXT_STRATEGY,
    },
)


@given(
    st.lists(ROW_STRATEGY, max_size=12),
    st.integers(5, 200),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_input_splits_give_the_same_result_as_the_whole_file(
    tmp_path, rows, split_bytes, line_ending
):
    content = make_jsonl([{"text": FREE_TEXT}, *rows]).replace("\n", line_ending)
    unsplit = read_file(tmp_path, "a.jsonl", content)
    assert len(unsplit.documents) == len(rows) + 1
    assert read_file(tmp_path, "a.jsonl", content, split_bytes=split_bytes) == unsplit


@given(
    st.lists(
        st.fixed_dictionaries(
            {"text": TEXT_STRATEGY},
            optional={"id": ID_STRATEGY, "_id": ID_STRATEGY, "title": TEXT_STRATEGY},
        )
    )
)
def test_fast_path_for_files_matches_conversion_of_dicts(tmp_path, rows):
    assert convert_to_rows(read_file(tmp_path, "a.jsonl", make_jsonl(rows))) == convert_to_rows(
        read_python_objects(rows)
    )


def test_large_file_is_divided_into_equal_splits(tmp_path):
    (file,), _ = list_files(write_files(tmp_path, {"a.jsonl": JSONL_CONTENT * 100}), ReadOptions())
    splits = plan_splits(file, ReadOptions(), True, len(JSONL_CONTENT) * 10)
    assert [split.stop - split.start for split in splits] == [len(JSONL_CONTENT) * 10] * 10


def test_create_document_matches_the_constructor():
    document = create_document("a", "text", "title", {"n": 1}, "f")
    assert pickle.dumps(document) == pickle.dumps(
        Document("a", "text", "title", {"n": 1}, file="f")
    )


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("fields", [{"id": "a"}, {}])
def test_ansi_codes_are_removed_from_text_and_title(tmp_path, name, fields):
    row = fields | {"title": "\x1b[1mBuild\x1b[0m", "text": "It \x1b[31mfailed\x1b[0m again."}
    content = json.dumps([row] if name == "a.json" else row)
    document = read_file(tmp_path, name, content).single_document
    assert (document.title, document.text) == ("Build", "It failed again.")
