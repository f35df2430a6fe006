"""A removed document stays out until its own content changes."""

import json
import os
import random
import re
import shutil
from dataclasses import replace

import pytest
from helpers import make_documents
from stored_indexes import STORED_DIRECTORY
from sync_helpers import get_counts, make_texts, search_ids, write_rows

from websom import Document, Index, UnknownIdError
from websom.indexing.shards import Shard

SECRET = "The wombat keeps a quokka in the cellar."


@pytest.fixture
def source(tmp_path):
    directory = tmp_path / "docs"
    directory.mkdir()
    write_rows(directory / "filler.jsonl", make_texts(12))
    return directory


def set_date(path, year=2001):
    seconds = (year - 1970) * 365 * 86400
    os.utime(path, (seconds, seconds))


def write_long_text(path, seed=0):
    paragraphs = [document.text for document in make_documents(5, seed)]
    paragraphs.insert(2, SECRET)
    path.write_text("\n\n".join(paragraphs))
    return path


def use_new_reader(monkeypatch):
    """From now on, every document has another text and title."""
    read_items = Shard.read_items

    def read_differently(shard, progress):
        for source_id, item in read_items(shard, progress):
            if isinstance(item, Document):
                item = replace(item, text=f"Heading. {item.text}", title="New")
            yield source_id, item

    monkeypatch.setattr(Shard, "read_items", read_differently)


def test_file_stays_out_through_dates_and_renames_until_it_is_edited(source, build_index):
    (path := source / "secret.txt").write_text(SECRET)
    index = build_index(source)
    index.remove("secret.txt")
    index.compact()
    set_date(path)
    assert get_counts(index.update()) == (0, 0, 0)
    (source / "sub").mkdir()
    for target in source / "sub" / "renamed.txt", source.parent / "away.txt", source / "back.txt":
        path = path.rename(target)
        assert get_counts(index.update()) == (0, 0, 0)
    assert not any(b"wombat" in file.read_bytes() for file in index.path.iterdir())
    path.write_text(SECRET.replace("cellar", "garden"))
    assert get_counts(index.update()) == (1, 0, 0)
    path.write_text(SECRET)
    assert get_counts(index.update()) == (0, 1, 0)


@pytest.mark.parametrize("has_ids", [True, False])
def test_row_stays_out_when_a_column_changes_type_or_its_file_is_renamed(
    source, build_index, has_ids
):
    def write_table(path, rows):
        lines = (",".join(row[not has_ids :]) for row in [("id", "text", "code"), *rows])
        path.write_text("\n".join(lines) + "\n")

    rows = [(id, text, "1") for id, text in make_texts(5).items()] + [("x", SECRET, "2")]
    write_table(path := source / "table.csv", rows)
    index = build_index(source)
    index.remove(search_ids(index, "wombat"))
    rows.insert(0, ("y", "An otter in the river.", "007"))
    write_table(path, rows)
    assert index.update().added >= 1
    assert search_ids(index, "wombat") == []
    path.unlink()
    write_table(source / "renamed.csv", rows[::-1])
    index.update()
    assert (search_ids(index, "wombat"), len(index)) == ([], 18)


def test_row_returns_with_a_new_title_but_not_with_new_metadata(source, build_index):
    row = {"id": "x", "title": "Old", "text": SECRET, "views": 1}
    (path := source / "rows.jsonl").write_text(json.dumps(row))
    index = build_index(source)
    index.remove("x")
    for changes, is_indexed in ({"views": 20}, False), ({"title": "Newer"}, True):
        path.write_text(json.dumps(row | changes))
        index.update()
        assert ("x" in index) == is_indexed


def test_identical_file_that_was_not_removed_stays_in(source, build_index):
    (source / "a").mkdir()
    for name in "kept.txt", "removed.txt":
        (source / "a" / name).write_text(SECRET)
    index = build_index(source)
    index.remove("a/removed.txt")
    (source / "a").rename(source / "b")
    index.update()
    assert search_ids(index, "wombat") == ["b/kept.txt"]
    (source / "b" / "removed.txt").unlink()
    index.update()
    (source / "b" / "kept.txt").rename(source / "final.txt")
    index.update()
    assert search_ids(index, "wombat") == ["final.txt"]


@pytest.mark.parametrize("first_split", [None, 40])
def test_whole_text_stays_out_at_any_split(source, build_index, first_split):
    path = write_long_text(source / "long.txt")
    index = build_index(source, split=first_split)
    with pytest.raises(UnknownIdError, match="short"):
        index.remove(["long.txt", "short.txt"])
    index.remove("long.txt")
    for year, split in enumerate([25, 25, None, 70], 2001):
        set_date(path, year)
        assert not index.update(split=split, prune=True).warnings
        assert not any(id.startswith("long.txt") for id in index.ids())


@pytest.mark.parametrize("seed", range(3))
def test_passage_stays_out_at_any_split_and_the_others_return(tmp_path, build_index, seed):
    rng, path = random.Random(seed), write_long_text(tmp_path / "long.txt", seed)
    index = build_index(path, split=30)
    original_ids = set(index.ids())
    removed_ids = {*search_ids(index, "wombat"), rng.choice(index.ids())}
    index.remove(removed_ids)
    for year, split in enumerate([30, rng.randint(5, 20), None, rng.randint(40, 90), 30], 2001):
        set_date(path, year)
        index.update(split=split, prune=True)
        assert search_ids(index, "wombat quokka cellar") == []
    assert set(index.ids()) == original_ids - removed_ids
    path.write_text("A new first paragraph about a numbat. " * 9 + "\n\n" + path.read_text())
    index.update(prune=True)
    assert search_ids(index, "numbat") and not search_ids(index, "wombat")


def test_documents_stay_out_under_a_new_reader(source, build_index, monkeypatch):
    (path := source / "secret.txt").write_text(SECRET)
    (source / "moved.txt").write_text(SECRET.upper())
    rows = {"x": SECRET, "y": "An otter."}
    write_rows(source / "rows.jsonl", rows)
    index = build_index(source)
    index.remove(["secret.txt", "moved.txt", "x"])
    use_new_reader(monkeypatch)
    set_date(path)
    (source / "moved.txt").rename(source / "target.txt")
    for changed_rows in rows | {"z": "A heron."}, {"w": "A trout."} | rows:
        write_rows(source / "rows.jsonl", changed_rows)
        index.update()
        assert search_ids(index, "wombat") == []
    path.write_text(SECRET + " And a dingo.")
    index.update()
    assert search_ids(index, "wombat") == ["secret.txt"]


def test_add_restores_a_removed_id(source, build_index):
    index = build_index(source)
    document = index.get("d0x0003")
    index.remove(document.id)
    assert index.add(document).added == 1
    set_date(source / "filler.jsonl")
    assert get_counts(index.update()) == (0, 0, 0)


@pytest.mark.parametrize("change", ["date", "reader", "split"])
@pytest.mark.parametrize("scenario", ["deletions", "passages"])
def test_format_1_tombstones_hold(tmp_path, monkeypatch, scenario, change):
    shutil.unpack_archive(STORED_DIRECTORY / f"format-1-{scenario}.zip", tmp_path)
    removed_ids = json.loads((tmp_path / "expected.json").read_text())["removed_ids"]
    index = Index.open(tmp_path / "index")
    if scenario == "deletions":  # it supersedes a row of another source
        index.remove_source(tmp_path / "sources/second.jsonl")
    if change == "reader":
        use_new_reader(monkeypatch)
    for year in 2001, 2002:
        for path in (tmp_path / "sources").rglob("*.*"):
            set_date(path, year)
        index.update(prune=True, **({"split": 50} if change == "split" else {}))
        if scenario == "passages":
            assert_only_the_passage_is_missing(index, tmp_path, removed_ids[0])
        else:
            assert not any(id in index for id in removed_ids)


def assert_only_the_passage_is_missing(index, root, removed_id):
    """Compare by sentence, since a passage's id denotes another text after a new split."""
    file = removed_id.partition("#p")[0]
    old_documents = json.loads((root / "expected.json").read_text())["content"]["documents"]
    old_text = " ".join(fields[1] for id, fields in old_documents.items() if id.startswith(file))
    sentences = re.findall(r"[A-Z][a-z ]+\.", (root / "sources" / file).read_text())
    removed = [s for s in sentences if s not in old_text and "numbat" not in s]
    text = " ".join(index.get(id).text for id in index.ids() if id.startswith(file))
    assert removed and not any(sentence in text for sentence in removed)
    assert sum(sentence in text for sentence in sentences) >= len(sentences) / 2


@pytest.mark.parametrize("template", ["{}", "{}\n\nA numbat.", "A numbat.\n\n{}"])
def test_format_1_passage_stays_out_under_another_splitter(tmp_path, template):
    shutil.unpack_archive(STORED_DIRECTORY / "format-1-passages.zip", tmp_path)
    (removed_id,) = json.loads((tmp_path / "expected.json").read_text())["removed_ids"]
    index, path = Index.open(tmp_path / "index"), tmp_path / "sources" / removed_id.split("#")[0]
    path.write_text(template.format(path.read_text()))
    for year, split in enumerate([20, 30, 20], 2001):
        set_date(path, year)
        index.update(split=split, prune=True)
        assert_only_the_passage_is_missing(index, tmp_path, removed_id)
        assert bool(search_ids(index, "numbat")) == ("numbat" in template)


def test_format_1_tombstone_ends_when_its_document_is_edited(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "format-1-deletions.zip", tmp_path)
    notes = tmp_path / "sources/notes"
    (notes / "note2.txt").write_text(SECRET)
    rows = list(map(json.loads, (notes / "a.jsonl").read_text().splitlines()))
    rows[7]["text"] = SECRET
    (notes / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    index = Index.open(tmp_path / "index")
    index.update()
    assert search_ids(index, "wombat") == ["d0x0007", "note2.txt"]
