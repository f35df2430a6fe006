"""Backward compatibility: each index in tests/stored must open whole and stay writable.

The archives were written by released versions, and must never be regenerated.
"""

import json
import shutil

import numpy as np
import pytest
from stored_indexes import (
    QUERIES,
    SCENARIOS,
    STORED_DIRECTORY,
    read_vectors,
    record_content,
    record_documents,
    record_hits,
)

from websom import Document, Index
from websom.codec.manifest import FORMAT_VERSION

RELEASED_FORMAT_VERSIONS = [1]


def extract_archive(name, directory):
    """Extract an archive of tests/stored, and return its expected values."""
    shutil.unpack_archive(STORED_DIRECTORY / f"{name}.zip", directory)
    return json.loads((directory / "expected.json").read_text())


@pytest.fixture(params=RELEASED_FORMAT_VERSIONS, ids="format {}".format)
def format_version(request):
    return request.param


def test_every_older_format_version_is_stored():
    assert set(RELEASED_FORMAT_VERSIONS) >= set(range(1, FORMAT_VERSION))


class TestMixedFiles:
    """An index of PDF, CSV, Markdown and text files in several languages."""

    @pytest.fixture(autouse=True)
    def expected(self, format_version, tmp_path):
        return extract_archive(f"format-{format_version}", tmp_path)

    def test_content_is_unchanged(self, expected, tmp_path):
        index = Index.open(tmp_path / "index")
        documents = map(index.get, index.ids())
        assert {d.id: [d.title, d.text, d.metadata] for d in documents} == expected["documents"]
        np.testing.assert_allclose(index.positions(index.ids()), expected["positions"], atol=1e-3)
        assert [topic.label for topic in index.topics()] == expected["topics"]
        assert "broken.docx" in str(index.info()["skipped"])
        assert index.check() > 0

    def test_every_search_mode_and_filter_works(self, tmp_path):
        index = Index.open(tmp_path / "index")
        top_ids = {
            "kingfishers": "walk.md",
            "GEBUHR": "gebühr.txt",
            "会议": "gebühr.txt",
            "zeppelin": "late",
        }
        for mode in ("hybrid", "words"):
            assert {query: index.search(query, mode=mode)[0].id for query in top_ids} == top_ids
        assert index.search("eyepiece")[0].page == 2
        map_hits = index.search("dough yeast knead", 5, "map")
        assert [hit.metadata["topic"] for hit in map_hits] == ["baking"] * 5
        filtered_hits = index.search("flour", where={"price": {"gt": 10}})
        assert [hit.id for hit in filtered_hits] == ["orders.csv#007"]
        assert [hit.id for hit in index.search("otter", require="left the reeds")] == ["walk.md"]

    def test_writes_do_not_restore_removed_documents(self, tmp_path):
        index = Index.open(tmp_path / "index")
        original_ids = set(index.ids())
        (tmp_path / "notes" / "new.txt").write_text("A quokka in the garden.")
        index.update()
        index.add([Document("added", "A narwhal under the ice.")])
        index.compact()
        index.retrain()
        assert set(index.ids()) == original_ids | {"new.txt", "added"}
        assert index.search("quokka")[0].id == "new.txt"


@pytest.mark.parametrize("has_sources", [True, False], ids=["with sources", "without sources"])
@pytest.mark.parametrize("scenario", SCENARIOS)
class TestScenarios:
    @pytest.fixture(autouse=True)
    def expected(self, format_version, scenario, has_sources, tmp_path):
        expected = extract_archive(f"format-{format_version}-{scenario}", tmp_path)
        if not has_sources:
            shutil.rmtree(tmp_path / "sources")
        return expected

    def test_content_is_unchanged(self, expected, tmp_path):
        index = Index.open(tmp_path / "index")
        content, expected_content = record_content(index), expected["content"]
        info, expected_info = content.pop("info"), expected_content.pop("info")
        assert content == expected_content
        assert (info["format"], info["removed"]) == (FORMAT_VERSION, 0)
        stable_keys = expected_info.keys() - {"format", "removed", "bytes", "segments", "map_words"}
        assert {key: info[key] for key in stable_keys} == {
            key: expected_info[key] for key in stable_keys
        }
        assert info["map_words"] == pytest.approx(expected_info["map_words"], rel=0.05)
        assert index.check() == info["bytes"]

    def test_top_hits_are_unchanged(self, scenario, expected, tmp_path):
        """The current ranking can reorder similar hits, and omit those without a query word."""
        index = Index.open(tmp_path / "index")
        hits = record_hits(index, scenario)
        for search, expected_hits in expected["hits"].items():
            ids, expected_ids = [id for id, _ in hits[search]], [id for id, _ in expected_hits]
            if search in ("similar", "vector"):
                assert ids == expected_ids
                continue
            query = next((query for query in QUERIES if search.endswith(query)), QUERIES[0])
            word_matches = {hit.id for hit in index.search(query, len(index), "words")}
            required_ids = [id for id in expected_ids if id in word_matches]
            assert len(required_ids) <= len(ids) <= len(expected_ids), search
            assert set(required_ids[:1]) <= set(ids), search
            assert set(ids[:1]) <= set(expected_ids), search
        for where in SCENARIOS[scenario][1]:
            passing = index.search_vector(read_vectors(index)[0], len(index), where=where)
            assert {id for id, _ in expected["hits"][f"where {where}"]} <= {h.id for h in passing}

    def test_an_update_changes_only_headings(self, expected, tmp_path):
        index = Index.open(tmp_path / "index")
        report = index.update()
        # Extraction has changed the files' times, so they are read, now with their headings.
        changed_count = sum(bool(index.get(id).headings) for id in index.ids())
        assert (report.added, report.changed, report.removed) == (0, changed_count, 0)
        assert record_documents(index) == expected["content"]["documents"]

    def test_writes_keep_documents_and_deletions(self, scenario, expected, tmp_path):
        def assert_documents_are_intact():
            reopened = Index.open(tmp_path / "index")
            documents = record_documents(reopened)
            assert documents.pop("added")
            assert documents == expected["content"]["documents"]
            assert not any(id in reopened for id in expected["removed_ids"])
            assert reopened.search("narwhal")[0].id == "added"
            assert reopened.info()["format"] == FORMAT_VERSION
            assert reopened.check() > 0

        index = Index.open(tmp_path / "index")
        original_ids = index.ids()
        vector = np.ones(8) if scenario == "vectors" else None
        index.add(Document("added", "A narwhal under the ice.", vector=vector))
        assert_documents_are_intact()
        assert index.map_version == expected["content"]["map_version"]
        assert index.positions(original_ids).tolist() == expected["content"]["positions"]
        for write in index.update, index.compact, index.retrain, index.update:
            write()
            assert_documents_are_intact()
        assert index.map_version > expected["content"]["map_version"]


def test_tombstones_hold_when_their_file_changes(format_version, tmp_path):
    expected = extract_archive(f"format-{format_version}-deletions", tmp_path)
    with (tmp_path / "sources/notes/a.jsonl").open("a") as file:
        file.write('{"id": "appended", "text": "A quokka in the garden."}\n')
    index = Index.open(tmp_path / "index")
    index.update()
    assert set(index.ids()) == {*expected["content"]["documents"], "appended"}


def test_a_superseded_document_returns_when_its_id_is_free(format_version, tmp_path):
    extract_archive(f"format-{format_version}-deletions", tmp_path)
    index = Index.open(tmp_path / "index")
    index.remove_source(tmp_path / "sources/second.jsonl")
    index.update()
    assert index.get("shared").text == "The first edition of the almanac."


def test_new_files_are_split_with_the_stored_options(format_version, tmp_path):
    extract_archive(f"format-{format_version}-passages", tmp_path)
    (tmp_path / "sources/new.md").write_text("A quokka sat in the garden.\n\n" * 30)
    index = Index.open(tmp_path / "index")
    assert index.update().added > 1
    assert index.get(index.search("quokka")[0].id).parent == "new.md"
