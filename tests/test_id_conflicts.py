"""Documents that have the same id: duplicates, moves, id prefixing and errors."""

import json
import os
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sync_helpers import get_counts, search_ids, write_rows

from websom import Document, InputError


def test_repeated_id_needs_equal_documents(build_index):
    index = build_index([Document("x", "otter"), Document("x", "otter")])
    assert (index.report.repeats, index.get("x").text) == (1, "otter")
    with pytest.raises(InputError, match="'y' is repeated"):
        index.add([Document("y", "wombat"), Document("y", "quokka")])


def test_row_can_move_between_sources(tmp_path, build_index):
    first = write_rows(tmp_path / "one.jsonl", {"x": "wombat", "a": "otter"})
    second = write_rows(tmp_path / "two.jsonl", {"b": "otter"})
    index = build_index([first, second])
    write_rows(first, {"a": "otter"})
    write_rows(second, {"x": "wombat", "b": "otter"})
    index.update()
    index.remove_source(first)
    assert index.ids() == ["b", "x"]


def test_sources_with_equal_file_names_keep_their_rows(tmp_path, build_index):
    paths = [write_rows(tmp_path / name / "rows.jsonl", {name: "otter"}) for name in "abc"]
    index = build_index(paths)
    index.remove_source(paths[1])
    assert index.ids() == ["a", "c"]


def get_texts(index):
    return {id: index.get(id).text for id in index.ids()}


def test_conflicting_files_of_one_source_get_id_prefixes(tmp_path, build_index):
    write_rows(tmp_path / "a.jsonl", {1: "otter", 2: "beaver"})
    write_rows(tmp_path / "b.jsonl", {1: "violin", 2: "piano", 3: "drum"})
    write_rows(tmp_path / "c.jsonl", {2: "comet"})
    write_rows(tmp_path / "d.jsonl", {9: "yeast"})
    for name in "ef":
        (tmp_path / f"{name}.csv").write_text(f"id,text\n1,the {name} of a budget\n")
    index = build_index(tmp_path)
    assert get_texts(index) == {
        "1": "otter",
        "2": "beaver",
        "c.jsonl#2": "comet",
        "9": "yeast",
        "b.jsonl#1": "violin",
        "b.jsonl#2": "piano",
        "b.jsonl#3": "drum",
        "e.csv#1": "the e of a budget",
        "f.csv#1": "the f of a budget",
    }
    assert (get_counts(index.report), index.info()["removed"]) == ((9, 0, 0), 0)
    assert [note.file for note in index.report.notes if "same ids" in note.text] == [
        "b.jsonl",
        "c.jsonl",
    ]
    assert search_ids(index, "violin") == ["b.jsonl#1"]


@pytest.mark.parametrize("replace", [False, True])
def test_ids_are_stable_when_other_files_change(tmp_path, build_index, replace):
    def write_and_update(**files):
        for name, rows in files.items():
            write_rows(tmp_path / f"{name}.jsonl", rows)
        return get_counts(index.update(replace=replace))

    write_rows(tmp_path / "m.jsonl", {1: "otter"})
    write_rows(tmp_path / "z.jsonl", {7: "comet", 8: "moon"})
    index = build_index(tmp_path)
    index.remove("8")
    assert write_and_update(a={1: "violin"}, m={1: "beaver"}) == (1, 1, 0)
    assert write_and_update(z={1: "orbit", 7: "crater", 8: "moon"}) == (1, 1, 0)
    assert get_texts(index) == {
        "1": "beaver",
        "a.jsonl#1": "violin",
        "7": "crater",
        "z.jsonl#1": "orbit",
    }
    (tmp_path / "m.jsonl").unlink()
    assert write_and_update(a={1: "piano", 2: "drum"}) == (1, 1, 1)
    index.remove("a.jsonl#2")
    assert write_and_update(a={2: "drum", 1: "piano"}, z={7: "crater", 1: "orbit", 8: "moon"}) == (
        0,
        0,
        0,
    )
    assert get_texts(index) == {"a.jsonl#1": "piano", "7": "crater", "z.jsonl#1": "orbit"}


@pytest.mark.parametrize("backup", ["a", "z"])
def test_backup_does_not_take_the_ids_of_its_original(tmp_path, build_index, backup):
    original = write_rows(tmp_path / "m.jsonl", {1: "otter", 2: "beaver"})
    index = build_index(tmp_path)
    shutil.copy(original, tmp_path / f"{backup}.jsonl")
    assert (get_counts(index.update()), index.report.repeats) == ((0, 0, 0), 2)
    write_rows(original, {1: "heron", 2: "beaver"})
    assert get_counts(index.update()) == (1, 1, 0)
    expected = {"1": "heron", "2": "beaver", f"{backup}.jsonl#1": "otter"}
    assert get_texts(index) == expected
    assert get_counts(index.update()) == (0, 0, 0)


def test_row_id_can_equal_a_file_name(tmp_path, build_index):
    write_rows(tmp_path / "a.jsonl", {"b.txt": "a caption"})
    write_rows(tmp_path / "z.jsonl", {"c.txt": "another caption"})
    (tmp_path / "b.txt").write_text("otter")
    index = build_index(tmp_path)
    assert index.ids() == ["a.jsonl#b.txt", "b.txt", "c.txt"]
    (tmp_path / "c.txt").write_text("beaver")
    index.update()
    assert search_ids(index, "beaver") == ["c.txt#c.txt"]


def test_conflicting_archive_members_get_id_prefixes(tmp_path, build_index):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        for name in "otter", "violin":
            archive.writestr(f"{name}.jsonl", json.dumps({"id": 1, "text": name}))
    assert get_texts(build_index(tmp_path)) == {
        "old.zip/otter.jsonl#1": "otter",
        "old.zip/violin.jsonl#1": "violin",
    }


def test_prefixing_keeps_parents_and_vectors(tmp_path, build_index):
    def encode_texts(texts):
        return np.array([["violin" in text, "otter" in text] for text in texts], np.float32)

    write_rows(tmp_path / "a.jsonl", {1: "An otter swims.\n\nThe otter dives."})
    write_rows(tmp_path / "b.jsonl", {1: "A violin plays.\n\nThe violin rests."})
    index = build_index(tmp_path, split=3, encoder=SimpleNamespace(encode=encode_texts))
    assert index.ids() == ["1#p1", "1#p2", "b.jsonl#1#p1", "b.jsonl#1#p2"]
    assert index.get("b.jsonl#1#p2").parent == "b.jsonl#1"
    assert index.search("violin", mode="map")[0].id.startswith("b.jsonl#1#")


@pytest.mark.parametrize("cause", ["unreadable", "keep"])
def test_retained_document_keeps_its_id(tmp_path, build_index, cause):
    first = write_rows(tmp_path / "a.jsonl", {1: "otter"})
    index = build_index(tmp_path)
    if cause == "unreadable":
        first.write_bytes(b"\0" * 5000)
    else:
        first.unlink()
    write_rows(tmp_path / "b.jsonl", {1: "violin"})
    index.update(keep=cause == "keep")
    assert get_texts(index) == {"1": "otter", "b.jsonl#1": "violin"}


def test_unmounted_source_keeps_its_ids(tmp_path, build_index):
    first = write_rows(tmp_path / "one" / "a.jsonl", {1: "otter"})
    second = write_rows(tmp_path / "two" / "b.jsonl", {2: "violin"})
    index = build_index([first.parent, second.parent])
    first.unlink()
    write_rows(second, {1: "piano", 2: "violin"})
    with pytest.raises(InputError, match=r"'1'.*a\.jsonl.*b\.jsonl"):
        index.update()


def test_conflicting_sources_are_an_error(tmp_path, build_index):
    paths = [write_rows(tmp_path / f"{name}.jsonl", {1: name}) for name in ("otter", "violin")]
    with pytest.raises(InputError, match=r"otter\.jsonl and in .*violin\.jsonl.*one directory"):
        build_index(paths)
    assert get_texts(build_index(tmp_path)) == {"1": "otter", "violin.jsonl#1": "violin"}


def test_repeated_id_in_one_file_is_an_error(tmp_path, build_index):
    write_rows(tmp_path / "a.jsonl", {1: "otter"})
    write_rows(tmp_path / "b.jsonl", {1: "violin", "1": "piano"})
    with pytest.raises(InputError, match=r"1' is repeated in .*b\.jsonl, for different documents"):
        build_index(tmp_path)


# The files to rewrite: for each name, the version of each row id.
FILE_EDITS = st.dictionaries(
    st.sampled_from("abc"), st.dictionaries(st.sampled_from("123"), st.integers(0, 1))
)


@given(st.lists(FILE_EDITS, min_size=1, max_size=5))
def test_random_edits_lose_no_row_and_change_no_id(tmp_path_factory, build_index, edits):
    directory = tmp_path_factory.mktemp("rows")
    index, files, ids = build_index([directory, Document("seed", "seed")]), {}, {}
    for step, edit in enumerate(edits):
        for name, rows in edit.items():
            files[name] = {id: f"{name} {id} {version}" for id, version in rows.items()}
            os.utime(write_rows(directory / f"{name}.jsonl", files[name]), (step, step))
        index.update(prune=True)
        texts = get_texts(index)
        del texts["seed"]
        assert sorted(texts.values()) == sorted(t for rows in files.values() for t in rows.values())
        previous_ids, ids = ids, {text[:3]: id for id, text in texts.items()}
        assert all(ids[row] == previous_ids[row] for row in ids.keys() & previous_ids.keys())
