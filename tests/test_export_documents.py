"""`Index.export` and `websom export`: sets, order, annotations, and reading the files back."""

import csv
import json
from dataclasses import replace

import bibtexparser
import pytest
import rispy
from click.testing import CliRunner
from helpers import make_documents
from hypothesis import given, settings
from hypothesis import strategies as st

from websom import Document, InputError
from websom.cli import main
from websom.explore.export.records import Record
from websom.explore.export.references import iter_bibtex_records, iter_ris_records
from websom.readers import ReadOptions, list_files, plan_splits, read_splits
from websom.readers.formats.export_note import collapse_whitespace
from websom.search import SearchFilter, SearchRequest

BIBTEX = r"""@inproceedings{lee2020, title = {Otters \& dams: 100\% of $n$}, year = 2020,
  author = {Lee, Ann and M{\"u}ller, Jo and {Fish and Game Office}}, booktitle = {Rivers},
  pages = {3--9}, doi = {10.1/a_b}, keywords = {otter, dam}, abstract = {Otters swim past dams.}}"""

_FRAGMENTS = [*'{}\\$%&#_^~@"=,;- \n\r\t\x00\x85\xa0\u2028\ufeff', "--", " and ", "é", "水", "😀"]
_FRAGMENTS += ["\nER  - ", "\nTY  - JOUR", "@misc{a,", "websom: {", "007", "12", "otter", "\\emph"]
texts = st.lists(st.sampled_from(_FRAGMENTS), max_size=8).map("".join)
_NAMES = """authors author Authors editor keywords year date type doi url pages start_page journal
    title abstract key citekey id remarks websom booktitle short_title _tag month"""
names = texts | st.sampled_from(_NAMES.split())
scalars = texts | st.sampled_from(
    [None, True, 1, 1.0, -5, 2020, "2020-03-05", "JOUR", "book", "3-9"]
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(texts, scalars, max_size=2)
documents = st.builds(
    Document, texts.filter(bool), texts, texts, st.dictionaries(names, values, max_size=5)
)


def read_documents(path):
    (file,), _ = list_files(path, ReadOptions())
    items = read_splits(plan_splits(file, ReadOptions(), True, 1 << 30))
    return [replace(item, file="") for item in items if isinstance(item, Document)]


def read_json_lines(export):
    return [json.loads(line) for line in export]


def run_command(index, *arguments, **options):
    return CliRunner().invoke(main, [*map(str, arguments), "--index", str(index.path)], **options)


@pytest.mark.parametrize(
    ("suffix", "write"), [("ris", iter_ris_records), ("bib", iter_bibtex_records)]
)
@settings(max_examples=40)
@given(
    st.lists(documents, min_size=1, max_size=4, unique_by=lambda d: d.id),
    st.lists(texts, max_size=2),
)
def test_references_read_back_as_the_same_documents(tmp_path, suffix, write, documents, tags):
    path = tmp_path / f"export.{suffix}"
    path.write_bytes("".join(write(Record(d, {"_tag": tags}) for d in documents)).encode())
    expected = [
        replace(d, title=collapse_whitespace(d.title), text=collapse_whitespace(d.text))
        for d in documents
    ]
    assert read_documents(path) == expected


def test_references_use_the_standard_fields(build_index, tmp_path):
    (tmp_path / "in.bib").write_text(BIBTEX)
    index = build_index(tmp_path / "in.bib")
    index.add_tag("keep", "lee2020")
    (entry,) = rispy.loads("".join(index.export(None, format="ris")).replace("\r", ""))
    assert entry["authors"] == ["Lee, Ann", "Müller, Jo", "Fish and Game Office"]
    assert (entry["type_of_reference"], entry["title"]) == ("CONF", "Otters & dams: 100% of n")
    assert (entry["start_page"], entry["end_page"], entry["doi"]) == ("3", "9", "10.1/a_b")
    assert (entry["year"], entry["keywords"]) == ("2020", ["otter", "dam", "keep"])
    index.export(path := tmp_path / "out.bib")
    (entry,) = bibtexparser.parse_string(path.read_text("utf-8")).entries
    assert (entry.entry_type, entry.key, entry["pages"]) == ("inproceedings", "lee2020", "3--9")
    assert entry["title"] == r"Otters \& dams: 100\% of n"
    assert entry["author"] == "Lee, Ann and Müller, Jo and {Fish and Game Office}"
    assert json.loads(entry["websom"])["_tag"] == ["keep"]
    assert build_index(path).get("lee2020").metadata == index.get("lee2020").metadata
    path.write_text(path.read_text("utf-8").replace("{2020}", "{2021}"), "utf-8")
    assert read_documents(path)[0].metadata["year"] == 2021


@pytest.mark.parametrize("mode", ["hybrid", "map", "words"])
def test_query_exports_all_results_in_rank_order(index, mode):
    request = SearchRequest(
        "otter pond", mode=mode, filter=SearchFilter.from_arguments("year>2017")
    )
    searcher = index.get_searcher()
    expected = searcher.snapshot.get_ids(searcher.match_documents(request).nonzero()[0])
    export = index.export(None, "otter pond", mode=mode, where="year>2017", format="jsonl")
    ids = [row["id"] for row in read_json_lines(export)]
    assert sorted(ids) == sorted(expected)
    assert export.doc_count == len(ids) > 10
    top_ids = [hit.id for hit in index.search("otter pond", 5, mode, "year>2017")]
    cut = index.export(None, "otter pond", 5, mode, "year>2017", format="jsonl")
    assert ids[:5] == [row["id"] for row in read_json_lines(cut)] == top_ids


def test_rows_have_topic_position_tags_and_predictions(build_index, tmp_path):
    index = build_index([*make_documents(30), Document("a", "An otter.", "", {"_tag": "stored"})])
    index.change_tags({"=keep": "a", "later": "a"})
    snapshot = index.get_searcher().snapshot
    snapshot.annotations.set_predictions("topic", snapshot.get_doc_ids(["a"]), ["rivers"], [0.75])
    (topic,) = (topic for topic in index.topics() if "a" in topic.members)
    (row,) = read_json_lines(index.export(None, where="_tag=later", format="jsonl"))
    assert [row.pop("_x"), row.pop("_y")] == pytest.approx(index.positions("a")[0], abs=1e-3)
    assert row == {
        "id": "a",
        "title": "",
        "text": "An otter.",
        "metadata._tag": "stored",
        "_topic": topic.id,
        "_topic_label": topic.label,
        "_tag": ["=keep", "later"],
        "_predicted.topic": "rivers",
        "_probability.topic": 0.75,
    }
    index.export(path := tmp_path / "out.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert (rows["a"]["_tag"], rows["a"]["topic"]) == ("'=keep; later", "")
    assert [row["_predicted.topic"] for row in rows.values() if row["_predicted.topic"]] == [
        "rivers"
    ]
    assert {d.id: d.text for d in read_documents(path)} == {id: index.get(id).text for id in rows}


def test_cells_that_excel_cannot_hold_are_reported(build_index, tmp_path):
    sizes = {"fits": 32_767, "long": 32_768}
    index = build_index([Document(id, ("an otter " * 4000)[:size]) for id, size in sizes.items()])
    (warning,) = index.export(None, format="csv").get_warnings()
    assert warning.startswith("1 cell has over 32,767 characters")
    assert warning in run_command(index, "export", tmp_path / "out.csv").stderr
    assert not index.export(None, where="_id=fits", format="csv").get_warnings()
    assert not index.export(None, format="jsonl").get_warnings()


@pytest.mark.parametrize("path", [5, b"out.csv", ["out.csv"]])
def test_export_rejects_a_path_of_another_type(index, path):
    with pytest.raises(InputError, match="path must be a file path or None"):
        index.export(path)


def test_export_never_replaces_a_source(build_index, tmp_path):
    (source := tmp_path / "papers.bib").write_text(BIBTEX)
    for index in build_index(source), build_index(tmp_path):
        for path in source, index.path / "manifest.json":
            with pytest.raises(InputError, match="is a source or a part of the index"):
                index.export(path, format="bib")
    for path, message in ("out.xlsx", "must end in"), ("missing/out.csv", "cannot write"):
        with pytest.raises(InputError, match=message):
            index.export(tmp_path / path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [BIBTEX]


def test_commands_tag_list_export_and_undo(build_index, tmp_path):
    index = build_index(make_documents(12))
    assert (
        "Added 2 tags" in run_command(index, "tag", "keep", "-", input="d0x0001\nd0x0000\n").stderr
    )
    change = run_command(index, "tag", "old", "--where", "year<2017", "--json").stdout
    assert json.loads(change) == {"id": 2, "added": 4, "removed": 0}
    assert run_command(index, "tags").stdout.split() == ["2", "keep", "4", "old"]
    assert run_command(index, "tags", "keep").stdout.split() == ["d0x0001", "d0x0000"]
    result = run_command(index, "export", "-", "--format", "jsonl", "--where", "_tag=keep")
    assert len(read_json_lines(result.stdout.splitlines())) == 2
    assert run_command(index, "tags", "--export", tmp_path / "tags.json").exit_code == 0
    assert run_command(index, "tag", "old", "--remove").exit_code == 2
    assert run_command(index, "tag", "old", "-", "--remove", input="").stderr == "No tag changed.\n"
    assert "Removed 4 tags" in run_command(index, "tag", "old", "--remove", "--all").stderr
    assert "Added 4 tags" in run_command(index, "tags", "--import", tmp_path / "tags.json").stderr
    assert "Removed 4 tags" in run_command(index, "tags", "--undo").stderr
    assert "no document has the id 'x'" in run_command(index, "tag", "keep", "x").stderr
    assert index.get_tags() == {"keep": 2}
