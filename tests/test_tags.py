"""The tag store: changes, undo, durability, permissions and purging."""

import json
import os
import random
import signal
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from helpers import make_documents

from websom import Document, Index, InputError, StoreError, UnknownIdError
from websom.codec import tag_tables
from websom.codec.file_names import ANNOTATIONS_FILE
from websom.search import SearchFilter
from websom.store.directory import IndexDirectory

DOCUMENTS = make_documents(24)
A, B, C, D = (document.id for document in DOCUMENTS[:4])
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes and signals")


@pytest.fixture
def small_index(build_index):
    return build_index(DOCUMENTS)


def get_tagged_ids(index, name):
    searcher = index.get_searcher()
    mask = index.atlas().select(SearchFilter.from_arguments({"_tag": name})).doc_mask
    return set(searcher.snapshot.get_ids(np.flatnonzero(mask)))


def test_add_remove_and_undo(small_index):
    index = small_index
    assert index.get_tags() == {}
    assert not (index.path / ANNOTATIONS_FILE).exists()
    assert index.add_tag("Keep", [B, A, B])[1:] == (2, 0)
    assert index.add_tag(" keep ", A) == (None, 0, 0)
    bulk = index.add_tag("KEEP", where={"topic": "rivers"})
    assert (bulk.added, index.get_tags()) == (3, {"Keep": 5})
    assert index.get_tags("topic=space") == {"Keep": 1}
    assert index.remove_tag("keep").removed == 5
    assert index.get_tags() == {}
    assert index.undo_tag_change()[1:] == (5, 0)
    assert index.undo_tag_change() == (bulk.id, 0, 3)
    assert index.get_tag_assignments() == [(B, "Keep"), (A, "Keep")]
    assert (index.get_document_tags(A), index.get_document_tags(C)) == (["Keep"], [])
    with pytest.raises(InputError, match="undone already"):
        index.undo_tag_change(bulk.id)


def test_change_of_several_tags_is_atomic_and_ordered(small_index):
    index = small_index
    for id, name in (C, "yes"), (A, "no"), (B, "yes"):
        index.add_tag(name, id)
    with pytest.raises(UnknownIdError):
        index.change_tags(add={"yes": [D], "no": ["missing"]})
    with pytest.raises(InputError):
        index.change_tags(add={"yes": [D], "": [D]})
    assert index.change_tags(add={"no": C}, remove={"yes": C, "skip": C})[1:] == (1, 1)
    assert index.get_tag_assignments(["yes", "no"]) == [(A, "no"), (B, "yes"), (C, "no")]
    index.undo_tag_change()
    assert index.get_tag_assignments() == [(C, "yes"), (A, "no"), (B, "yes")]


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\x1b[0m", "x" * 201, "\udc80", 3, None])
def test_invalid_name_is_refused(index, name):
    with pytest.raises(InputError, match="a tag must"):
        index.add_tag(name, "d0x0000")
    assert not (index.path / ANNOTATIONS_FILE).exists()


def test_add_tag_needs_a_selection(index):
    with pytest.raises(InputError, match="needs ids"):
        index.add_tag("keep", where={})


def test_random_changes_match_a_model_in_a_second_reader(small_index, monkeypatch):
    monkeypatch.setattr(tag_tables, "MAX_LOGGED_CHANGES", 4)
    rng, reader = random.Random(0), Index.open(small_index.path)
    ids, states, undoable_count = small_index.ids(), [frozenset()], 0
    for _ in range(60):
        if undoable_count and rng.random() < 0.3:
            small_index.undo_tag_change()
            states.pop()
            undoable_count = 0
        else:
            add, remove = ({rng.choice("abc"): rng.sample(ids, rng.randrange(12))} for _ in "12")
            added, removed = ({(n, id) for n in tags for id in tags[n]} for tags in (add, remove))
            if small_index.change_tags(add, remove).id:
                states.append(states[-1] - removed | added)
                undoable_count = 1
        if rng.random() < 0.3:  # so that the reader sometimes falls behind the log
            actual = {(name, id) for name in "abc" for id in get_tagged_ids(reader, name)}
            assert actual == states[-1]
    with pytest.raises(InputError, match="too old"):
        small_index.undo_tag_change(1)


def test_concurrent_writers_lose_nothing_while_the_index_is_locked(small_index):
    def add_tag(id):
        return Index.open(small_index.path).add_tag("keep", id).added

    with IndexDirectory(small_index.path).acquire_write_lock(), ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add_tag, small_index.ids())) == 24
    assert small_index.get_tags() == {"keep": 24}


def test_tags_survive_every_kind_of_commit(small_index):
    index = small_index
    index.add_tag("keep", [A, B])
    for write in (
        lambda: index.add(Document(A, "The otter has a new text.")),
        lambda: index.remove(C),
        index.retrain,
        index.compact,
        lambda: Index.build(DOCUMENTS[::-1], index.path, overwrite=True),
    ):
        write()
        assert get_tagged_ids(index, "keep") == {A, B}


def test_removed_document_returns_with_its_tags_until_compact(small_index):
    index = small_index
    index.add_tag("keep", [A, B])
    index.remove(A)
    assert (index.get_tags(), index.get_tag_assignments()) == ({"keep": 1}, [(B, "keep")])
    index.add(DOCUMENTS[0])
    assert index.get_tags() == {"keep": 2}
    index.remove(A)
    index.compact()
    index.add(DOCUMENTS[0])
    assert index.get_tags() == Index.open(index.path).get_tags() == {"keep": 1}


def test_compact_leaves_no_trace_of_a_purged_document(build_index):
    secrets = [Document(f"zqsecret{n}", "An otter.", "", {"team": "zqteam"}) for n in range(900)]
    index = build_index(DOCUMENTS + secrets)
    index.add_tag("all", index.ids())
    index.add_tag("zqtag", secrets[0].id)
    index.add_tag("zqundone", secrets[1].id)
    index.undo_tag_change()
    snapshot = index.get_searcher().snapshot
    snapshot.annotations.set_predictions("team", snapshot.get_doc_ids([A]), ["zqteam"], [0.9])
    (text_hash,) = {f"{h:016x}" for s in snapshot.segments for h in s.text_hashes[24:].tolist()}
    snapshot.directory.annotations.set_topic_names({"key": {"size": 1, "sample": [text_hash]}})
    index.remove([document.id for document in secrets])
    index.compact()
    content = (index.path / ANNOTATIONS_FILE).read_bytes()
    assert not [word for word in (b"zqsecret", b"zqtag", b"zqundone", b"zqteam") if word in content]
    assert text_hash.encode() not in content
    assert index.get_tags() == {"all": 24}
    assert index.undo_tag_change().removed == 24


def test_id_of_a_split_text_tags_its_passages(build_index, tmp_path):
    (tmp_path / "long.txt").write_text("The otter swims in the river today. " * 40)
    (tmp_path / "short.txt").write_text("A rocket reaches its orbit.")
    index = build_index(tmp_path, split=60)
    assert index.add_tag("keep", "long.txt").added == len(index) - 1 > 1


def test_tags_follow_a_moved_file_and_a_split(build_index, tmp_path):
    texts = {"long.txt": "The otter swims in the river today. " * 40, "b.txt": "A rocket orbits."}
    for name, text in (texts | {"c.txt": "Bake the bread."}).items():
        (tmp_path / name).write_text(text)
    index = build_index(tmp_path)
    index.change_tags({"keep": "long.txt", "space": "b.txt"})
    (tmp_path / "manuals").mkdir()
    (tmp_path / "b.txt").rename(tmp_path / "manuals/b.txt")
    index.update(prune=True)
    assert get_tagged_ids(index, "space") == {"manuals/b.txt"}
    index.update(split=60, prune=True)
    assert index.get_tags()["keep"] == len(index) - 2 > 1
    Index.build(tmp_path, index.path, overwrite=True)
    assert get_tagged_ids(index, "keep") == {"long.txt"}
    assert index.undo_tag_change().removed == 2


def test_tags_stay_on_their_rows_when_a_rebuild_prefixes_other_ids(build_index, tmp_path):
    row = '{{"id": "1", "text": "{}"}}\n'.format
    (tmp_path / "b.jsonl").write_text(row("The otter swims."))
    index = build_index(tmp_path)
    (tmp_path / "a.jsonl").write_text(row("A rocket orbits."))
    index.update()
    index.change_tags({"otter": "1", "rocket": "a.jsonl#1"})
    Index.build(tmp_path, index.path, overwrite=True)
    assert "rocket" in index.get("1").text
    assert index.get_tag_assignments() == [("b.jsonl#1", "otter"), ("1", "rocket")]


@posix_only
def test_kill_during_a_write_keeps_the_last_change(small_index):
    small_index.add_tag("keep", A)
    script = """if True:
        import os, sqlite3, sys
        database = sqlite3.connect(sys.argv[1])
        database.execute("PRAGMA cache_size = 1")  # so that the file is changed before the commit
        database.execute("DELETE FROM assignments")
        database.executemany("INSERT INTO assignments VALUES (1, ?, 0)", zip(range(20000)))
        os.kill(os.getpid(), 9)"""
    path = small_index.path / ANNOTATIONS_FILE
    result = subprocess.run([sys.executable, "-c", script, path], check=False)
    assert result.returncode == -signal.SIGKILL
    assert path.with_name(f"{path.name}-journal").exists()
    assert Index.open(small_index.path).get_tag_assignments() == [(A, "keep")]
    assert small_index.add_tag("keep", B).added == 1


@posix_only
def test_file_is_private_and_readable_on_a_read_only_index(small_index):
    small_index.add_tag("keep", A)
    path = small_index.path / ANNOTATIONS_FILE
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o400)
    small_index.path.chmod(0o500)
    try:
        reader = Index.open(small_index.path)
        assert get_tagged_ids(reader, "keep") == {A}
        if not os.access(path, os.W_OK):  # root may write anyway
            with pytest.raises(StoreError, match="cannot write the tags"):
                reader.add_tag("keep", B)
    finally:
        small_index.path.chmod(0o700)


def test_newer_or_corrupt_file_is_reported_and_search_still_works(small_index):
    small_index.add_tag("keep", A)
    path = small_index.path / ANNOTATIONS_FILE
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="Upgrade WEBSOM"):
        small_index.add_tag("keep", B)
    path.write_bytes(b"x" * 5000)
    for call in small_index.get_tags, small_index.check:
        with pytest.raises(StoreError, match=f"{ANNOTATIONS_FILE} is corrupt"):
            call()
    assert small_index.search("otter", where="topic=rivers")
    path.unlink()
    assert small_index.get_tags() == {}


def test_export_and_import_keep_the_order_and_unknown_ids(small_index, build_index):
    for id, name in (C, "yes"), (A, "no"), (B, "yes"):
        small_index.add_tag(name, id)
    IndexDirectory(small_index.path).annotations.set_topic_names({"key": {"name": "Otters"}})
    exported = json.loads(json.dumps(small_index.export_annotations()))
    other = build_index(DOCUMENTS[1:])
    assert other.import_annotations(exported).added == 3
    assert other.import_annotations(exported).id is None
    other.add(DOCUMENTS[0])
    assert other.get_tag_assignments() == small_index.get_tag_assignments()
    assert other.export_annotations() == exported
    for invalid in [], {}, exported | {"version": 2}, exported | {"tags": [{"name": 1}]}:
        with pytest.raises(InputError, match="WEBSOM tag export"):
            other.import_annotations(invalid)
