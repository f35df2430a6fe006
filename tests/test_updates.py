"""Synchronizing an index with its sources."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_documents
from sync_helpers import get_counts, make_texts, search_ids, write_rows

from websom import Document, Index, InputError, StoreError, UnknownIdError
from websom.cli import main
from websom.indexing.shards import Shard
from websom.sync import change_detection


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "project" / "docs"
    (directory / "sub").mkdir(parents=True)
    for position, document in enumerate(make_documents(60)):
        (directory / f"{'sub/' * (position >= 55)}{position}.txt").write_text(document.text)
    return directory


@pytest.fixture
def built_index(source_directory):
    return Index.build(source_directory, source_directory.parent / "index")


@pytest.fixture
def read_splits(monkeypatch):
    """The input splits that are read from now on."""
    splits, read_items = [], Shard.read_items

    def record_splits(shard, progress):
        splits.extend(shard.splits)
        return read_items(shard, progress)

    monkeypatch.setattr(Shard, "read_items", record_splits)
    return splits


def get_file_names(splits):
    return [split.file.name for split in splits]


def test_update_applies_new_changed_and_deleted_files(source_directory, built_index, read_splits):
    (source_directory / "1.txt").write_text("The otter met a wombat by the river.")
    assert get_counts(built_index.update()) == (0, 1, 0)
    (source_directory / "1.txt").write_text("The otter met a quokka by the stream.")
    (source_directory / "new.txt").write_text("A numbat.")
    (source_directory / "2.txt").unlink()
    assert get_counts(built_index.update()) == (1, 1, 1)
    assert get_file_names(read_splits) == ["1.txt", "1.txt", "new.txt"]
    assert [search_ids(built_index, word) for word in ("wombat", "quokka")] == [[], ["1.txt"]]
    assert "2.txt" not in built_index
    assert "1.txt" in [hit.id for hit in built_index.search("otter stream", k=20, mode="map")]
    assert np.isfinite(built_index.positions("1.txt")).all()


def test_update_without_changes_writes_nothing(source_directory, build_index, read_splits):
    index = build_index(source_directory, include=["*.txt"])
    index.update(write_rows(source_directory.parent / "rows.jsonl", make_texts(3)))

    def get_mtimes():
        return {p.name: p.stat().st_mtime_ns for p in index.path.iterdir() if p.name != "lock"}

    before = get_mtimes()
    read_splits.clear()
    assert get_counts(index.update()) == get_counts(index.update(source_directory)) == (0, 0, 0)
    assert (get_mtimes(), read_splits) == (before, [])


def test_change_within_one_mtime_tick_is_detected(tmp_path, build_index, monkeypatch):
    clock = iter(range(10**18 + 1, 10**18 + 10**6))
    monkeypatch.setattr("time.time_ns", lambda: next(clock))

    def write_file(text):
        write_rows(tmp_path / "rows.jsonl", {"a": text})
        os.utime(tmp_path / "rows.jsonl", ns=(10**18, 10**18))

    write_file("wombat")
    index = build_index(tmp_path)
    write_file("quokka")
    assert get_counts(index.update()) == (0, 1, 0)


def test_update_tracks_rows_with_and_without_ids(tmp_path, build_index):
    rows = make_texts(40)
    without_ids = tmp_path / "plain.jsonl"
    without_ids.write_text('{"text": "a wombat"}\n{"text": "a quokka"}\n')
    index = build_index([write_rows(tmp_path / "rows.jsonl", rows), without_ids])
    quokka = search_ids(index, "quokka")
    del rows["d0x0000"]
    write_rows(tmp_path / "rows.jsonl", {"first": "a numbat", **rows, "d0x0001": "a dingo"})
    without_ids.write_text('{"text": "a quokka"}\n')
    assert get_counts(index.update()) == (1, 1, 2)
    assert (search_ids(index, "quokka"), search_ids(index, "dingo")) == (quokka, ["d0x0001"])


def test_only_appended_rows_of_a_large_file_are_parsed(
    tmp_path, build_index, monkeypatch, read_splits
):
    monkeypatch.setattr(change_detection, "MIN_APPEND_FILE_BYTES", 1000)
    monkeypatch.setattr(change_detection, "HASH_TASK_BYTES", 3000)
    rows = make_texts(50)
    index = build_index(path := write_rows(tmp_path / "rows.jsonl", rows))
    index.remove("d0x0001")

    def edit_file(edit, **options):
        """Return the update's change get_counts, and where it began to read: 1 is the old end."""
        read_splits.clear()
        size = path.stat().st_size
        path.write_text(edit(path.read_text()))
        return get_counts(index.update(**options)), [split.start / size for split in read_splits]

    def format_row(id, text):
        return json.dumps({"id": id, "text": text}) + "\n"

    known_rows = format_row("d0x0001", rows["d0x0001"]) + format_row("d0x0002", rows["d0x0002"])
    assert edit_file(lambda old: old + format_row("a", "wombat") + known_rows) == ((1, 0, 0), [1])
    assert edit_file(lambda old: old) == ((0, 0, 0), [])
    outcome = edit_file(lambda old: old.replace("wombat", "quokka") + format_row("b", "x"))
    assert outcome == ((1, 1, 0), [0])
    assert edit_file(lambda old: old.removesuffix(format_row("b", "x"))) == ((0, 0, 1), [0])
    assert edit_file(lambda old: old + format_row("c", "x").strip()) == ((1, 0, 0), [1])
    assert edit_file(lambda old: old + "\n" + format_row("d", "x")) == ((1, 0, 0), [0])
    assert edit_file(lambda old: old + format_row("e", "x"), split=1000) == ((1, 0, 0), [0])
    with pytest.raises(InputError, match="'a' is repeated"):
        edit_file(lambda old: old + format_row("a", "numbat"))


def test_reader_options_are_stored_per_source(tmp_path, source_directory, build_index):
    table = tmp_path / "table.csv"
    table.write_text("key,a,b\n1,wombat,quokka\n")
    index = build_index(table, text=["b"], id="key", drop=["a"])
    index.update(source_directory, exclude=["sub"])
    table.write_text("key,a,b\n1,wombat,quokka\n2,dingo,numbat\n")
    (source_directory / "sub" / "new.txt").write_text("numbat")
    assert get_counts(Index.open(index.path).update()) == (1, 0, 0)
    assert (index.get("2").text, len(index)) == ("numbat", 57)
    assert get_counts(index.update(table, text=["a"], drop=["b"])) == (0, 2, 0)


def test_remove_source_unregisters_it(tmp_path, built_index):
    rows = write_rows(tmp_path / "rows.jsonl", make_texts(5))
    built_index.update(rows)
    assert built_index.remove_source(rows).removed == 5
    assert get_counts(built_index.update()) == (0, 0, 0)
    with pytest.raises(InputError, match=r"not a source of this index; its sources are .*docs"):
        built_index.remove_source(rows)
    with pytest.raises(InputError, match="does not exist"):
        built_index.update(tmp_path / "typo")
    assert built_index.update(rows).added == 5


@pytest.mark.parametrize("in_one_update", [False, True])
def test_id_in_two_sources_needs_replace(tmp_path, build_index, read_splits, in_one_update):
    first = write_rows(tmp_path / "one.jsonl", {"x": "wombat", "a": "otter"})
    second = write_rows(tmp_path / "two.jsonl", {"x": "quokka", "b": "otter"})
    index = build_index([Document("seed", "river"), *[first] * (not in_one_update)])
    with pytest.raises(InputError, match=r"'x'.*one\.jsonl.*two\.jsonl.*--replace"):
        index.update([first, second])
    assert "b" not in index
    index.update([first, second], replace=True)
    read_splits.clear()
    assert get_counts(index.update()) == (0, 0, 0)
    assert (index.get("x").text, len(index), read_splits) == ("quokka", 4, [])
    index.remove_source(second)
    index.update()
    assert index.get("x").text == "wombat"


def test_row_in_several_files_stays_while_one_has_it(tmp_path, build_index, read_splits):
    for name in "abc":
        write_rows(tmp_path / f"{name}.jsonl", {"x": "wombat", "y": "quokka", name: "otter"})
    index = build_index(tmp_path)
    assert (index.report.repeats, len(index)) == (4, 5)
    read_splits.clear()
    index.remove("y")
    index.update()
    assert get_file_names(read_splits) == []
    (tmp_path / "c.jsonl").unlink()
    index.update()
    assert index.ids() == ["a", "b", "x"]


def test_added_documents_are_visible_at_once_and_survive_updates(source_directory, built_index):
    reader, version = Index.open(built_index.path), built_index.map_version
    report = built_index.add([Document("mine", "zx81q"), Document("3.txt", "wombat")])
    assert get_counts(report) == (1, 1, 0)
    assert [hit.id for hit in reader.search("zx81q")] == ["mine"]
    built_index.add({"id": "mine", "text": "quokka"})
    built_index.update(prune=True)
    assert search_ids(reader, "zx81q") == []
    assert search_ids(reader, "quokka wombat") == ["3.txt", "mine"]
    assert sum(topic.size for topic in reader.topics()) == len(reader) == 61
    assert reader.map_version == version
    (source_directory / "3.txt").write_text("Edited in the source.")
    with pytest.raises(InputError, match="given directly"):
        built_index.update()
    for invalid in "a text", ["a long text " * 1000], 7:
        with pytest.raises(InputError):
            built_index.add(invalid)


def test_tombstone_lasts_until_the_row_changes(tmp_path, build_index):
    rows = make_texts(20)
    index = build_index(path := write_rows(tmp_path / "rows.jsonl", rows))
    with pytest.raises(UnknownIdError):
        index.remove(["d0x0001", "unknown"])
    assert index.remove(["d0x0001", "d0x0001"]).removed == 1
    index.compact()
    for content in {}, rows, {**rows, "more": "wombat"}:
        write_rows(path, content)
        index.update()
        assert "d0x0001" not in index
    write_rows(path, {**rows, "d0x0001": "quokka"})
    index.update()
    assert search_ids(index, "quokka") == ["d0x0001"]


@pytest.mark.parametrize("has_mount_point", [False, True])
def test_unmounted_source_loses_no_documents(
    source_directory, built_index, has_mount_point, read_splits
):
    built_index.remove("0.txt")
    unmounted = source_directory.rename(source_directory.with_name("away"))
    if has_mount_point:
        source_directory.mkdir()
    (warning,) = built_index.update(prune=not has_mount_point).warnings
    assert str(source_directory) in warning
    assert len(built_index) == 59
    shutil.rmtree(source_directory, ignore_errors=True)
    unmounted.rename(source_directory)
    assert get_counts(built_index.update()) == (0, 0, 0)
    assert set(get_file_names(read_splits)) <= {"0.txt"}


def test_index_can_be_emptied_and_refilled(source_directory, built_index):
    shutil.rmtree(source_directory)
    source_directory.mkdir()
    assert built_index.update(prune=True).removed == 60
    built_index.compact()
    assert built_index.search("otter") == built_index.ids() == []
    assert built_index.info()["documents"] == 0
    built_index.add(Document("x", "an otter"))
    assert [hit.id for hit in built_index.search("otter")] == ["x"]
    assert built_index.update(make_documents(30)).trained
    assert built_index.search("violin", mode="map")[0].metadata["topic"] == "music"


@pytest.mark.parametrize(
    "content", [b"\0" * 5000, b'{"id": "a", "text": "otter"}\n{"id": "b", "te']
)
def test_unreadable_file_loses_no_documents(source_directory, built_index, content):
    rows = write_rows(source_directory / "rows.jsonl", {"a": "otter", "b": "wombat"})
    built_index.update()
    rows.write_bytes(content)
    (source_directory / "1.txt").write_bytes(b"\0" * 5000)
    (source_directory / "2.txt").write_text("")  # an empty file is readable, so this is a deletion
    for removed in 1, 0:
        report = built_index.update(prune=True)
        assert (report.removed, len(report.warnings), len(built_index)) == (removed, 1, 61)
    write_rows(rows, {"a": "otter"})
    assert built_index.update().removed == 1


def test_unreadable_directory_loses_no_documents(source_directory, built_index, monkeypatch):
    scandir = os.scandir

    def scandir_with_denial(path):  # file permissions would not stop root
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    built_index.remove("sub/55.txt")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir_with_denial)
        assert "kept 4" in built_index.update().warnings[0]
        assert [entry["file"] for entry in built_index.info()["skipped"]] == ["sub"]
    assert get_counts(built_index.update()) == (0, 0, 0)
    assert built_index.info()["skipped"] == []


@pytest.mark.parametrize(
    ("size", "deleted_count", "needs_prune"), [(100, 20, False), (100, 21, True), (12, 10, False)]
)
def test_large_deletion_needs_prune(tmp_path, build_index, size, deleted_count, needs_prune):
    rows = make_texts(size)
    index = build_index(path := write_rows(tmp_path / "rows.jsonl", rows))
    write_rows(path, {"new": "wombat", **dict(list(rows.items())[deleted_count:])})
    for _ in range(2 if needs_prune else 0):
        with pytest.raises(
            InputError, match=f"remove {deleted_count} of the 10. .* --prune.* --keep"
        ):
            index.update()
        index.update(keep=True)
        assert len(index) == size + 1
    assert index.update(prune=needs_prune).removed == deleted_count


@pytest.mark.parametrize("source", [".", "docs", "docs/1.txt"])
def test_index_finds_sources_that_move_with_it(source_directory, source):
    Index.build(source_directory.parent / source, source_directory.parent / ".websom").close()
    moved = source_directory.parent.rename(source_directory.parent.with_name("renamed"))
    (moved / "docs" / "1.txt").write_text((moved / "docs" / "1.txt").read_text().upper())
    index = Index.open(moved / ".websom")
    assert get_counts(index.update()) == (0, 1, 0)
    assert get_counts(index.update(moved / source)) == (0, 0, 0)
    assert [Path(entry["path"]) for entry in index.info()["sources"]] == [moved / source]


def test_index_moved_alone_keeps_its_source_path(tmp_path, source_directory):
    Index.build(source_directory, source_directory / ".websom").close()
    write_rows(tmp_path / "elsewhere" / "private.jsonl", {"private": "wombat"})
    index = Index.open(shutil.move(source_directory / ".websom", tmp_path / "elsewhere"))
    (source_directory / "new.txt").write_text("quokka")
    assert get_counts(index.update()) == (1, 0, 0)
    shutil.rmtree(source_directory)
    assert get_counts(index.update()) == (0, 0, 0)
    assert "private" not in index


def test_each_file_can_be_a_source(source_directory, build_index, read_splits):
    files = sorted(source_directory.glob("*.txt"))
    index = build_index(files)
    read_splits.clear()
    files[0].unlink()
    files[1].write_text("wombat")
    report = index.update()
    assert (get_counts(report), len(report.warnings)) == ((0, 1, 0), 1)
    assert get_file_names(read_splits) == [files[1].name]
    assert (len(index), index.info()["segments"]) == (55, 2)


def test_path_inside_a_source_updates_that_source(source_directory, built_index, build_index):
    (source_directory / "1.txt").write_text("wombat")
    report = built_index.update([source_directory / "1.txt", source_directory / "sub"])
    assert get_counts(report) == (0, 1, 0)
    for index in built_index, build_index([source_directory, source_directory / "sub"], split=500):
        assert (len(index), len(index.info()["sources"])) == (60, 1)
    rows = write_rows(source_directory / ".hidden" / "rows.jsonl", {"x": "quokka"})
    assert built_index.update(rows).added == 1
    assert built_index.update(source_directory / "sub", split=500).added == 5
    assert get_counts(built_index.update()) == (0, 0, 0)


def test_directory_excludes_the_files_of_an_older_inner_source(source_directory, build_index):
    index = build_index(source_directory / "sub", include=["55.txt"])
    assert index.update(source_directory).added == 59
    assert ("55.txt" in index, "sub/55.txt" in index, "sub/56.txt" in index) == (True, False, True)
    index.remove_source(source_directory / "sub")
    assert get_counts(index.update()) == (1, 0, 0)


def test_invalid_sources_and_options_are_rejected(built_index):
    with pytest.raises(InputError, match="in the index directory"):
        built_index.update(built_index.path / "manifest.json")
    for options in {"exclude": ["\udcff"]}, {"stopwords": ["\udcff"]}, {"stopwords": 3}:
        with pytest.raises(InputError, match=r"text|string"):
            built_index.update(**options)


def test_cli_updates_an_index(tmp_path, source_directory):
    def run_cli(*arguments, exit_code=0, input=None):
        result = CliRunner().invoke(main, [*map(str, arguments), "--index", tmp_path / "i"], input)
        assert (result.exit_code, result.stdout) == (exit_code, ""), result.output
        return result.stderr

    assert "SOURCE is required" in run_cli("index", exit_code=2)
    assert "60 added" in run_cli("index", source_directory)
    assert "up to date" in run_cli("index")
    assert "1 added" in run_cli("index", "-", input='{"id": "piped", "text": "wombat"}')
    for position in range(20):
        (source_directory / f"{position}.txt").unlink()
    assert "20 of the 60" in run_cli("index", exit_code=1)
    assert "contradict" in run_cli("index", "--keep", "--prune", exit_code=1)
    assert "61 documents" in run_cli("index", "--keep")
    assert "20 removed" in run_cli("index", "--prune")
    assert "Removed 1 document" in run_cli("remove", "piped")
    assert "no document has the id" in run_cli("remove", "piped", exit_code=1)
    assert "40 documents" in run_cli("retrain", "--map-size", "4x5")
    assert Index.open(tmp_path / "i").info()["map_size"] == [4, 5]
    shutil.rmtree(source_directory)
    assert "does not exist; its documents are kept" in run_cli("index", source_directory)
    assert "Removed 40" in run_cli("remove", "--source", source_directory)
    assert "Compacted" in run_cli("compact")
    with pytest.raises(StoreError, match="overwrite"):
        Index.build(make_documents(1), tmp_path / "i")
