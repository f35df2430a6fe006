"""The index directory: corruption, ownership, permissions, checkpoints and open files."""

import json
import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_documents

from websom import Document, Index, InputError, StoreError
from websom.cli import main
from websom.codec import array_file
from websom.codec.manifest import FORMAT_VERSION
from websom.codec.schema import FILE_SCHEMAS
from websom.codec.segment import DeletedDocs
from websom.store.directory import IndexDirectory
from websom.store.snapshot import Snapshot

SUFFIXES = ["json", *(schema.suffix for schema in FILE_SCHEMAS.values())]


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    """A read-only index with one file of each type."""
    index = Index.build(make_documents(40), tmp_path_factory.mktemp("original"))
    index.remove("d0x0000")
    return index.path


@pytest.fixture
def index_path(original_path, tmp_path):
    return Path(shutil.copytree(original_path, tmp_path / "copy"))


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


CORRUPTIONS = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1),
    "empty": lambda path: os.truncate(path, 0),
    "bit flip": flip_bit,
    "missing": Path.unlink,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_errors_name_the_corrupt_file(index_path, monkeypatch, suffix, corruption):
    monkeypatch.setattr(array_file, "ALWAYS_VERIFY_MAX_BYTES", 0)  # as if every file were large
    index, (path,) = Index.open(index_path), index_path.glob(f"*.{suffix}")
    CORRUPTIONS[corruption](path)
    for operation in index.check, lambda: Index.open(index_path):
        with pytest.raises(StoreError, match=path.name):
            operation()
    result = CliRunner().invoke(main, ["check", "--index", str(index_path)])
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert Index.build(make_documents(40), index_path, overwrite=True).check()


def test_check_and_merge_detect_corruption_with_an_unchanged_mtime(index_path, monkeypatch):
    monkeypatch.setattr(array_file, "ALWAYS_VERIFY_MAX_BYTES", 0)
    (path,) = index_path.glob("*.assignment")
    status = path.stat()
    flip_bit(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    index = Index.open(index_path)
    for operation in index.compact, index.check:
        with pytest.raises(StoreError, match=path.name):
            operation()


def test_a_newer_format_is_rejected_and_not_modified(index_path):
    index, version = Index.open(index_path), FORMAT_VERSION + 1
    manifest = {"format": version, "checksum": {"new": "type"}, "new_key": 1}
    (index_path / "manifest.json").write_text(json.dumps(manifest))
    original_files = sorted(index_path.iterdir())
    for operation in lambda: Index.open(index_path), lambda: index.add(Document("x", "otter")):
        with pytest.raises(StoreError, match=f"format version {version}.* Upgrade"):
            operation()
    with pytest.raises(InputError):
        Index.build([], index_path, overwrite=True)
    assert sorted(index_path.iterdir()) == original_files


def test_a_copy_without_mtimes_opens(original_path, tmp_path):
    shutil.copytree(original_path, tmp_path / "copy", copy_function=shutil.copyfile)
    expected_hits = Index.open(original_path).search("otter")
    assert Index.open(tmp_path / "copy").search("otter") == expected_hits


def test_unrelated_directories_and_files_are_not_overwritten(tmp_path):
    unrelated_file = tmp_path / f"{'0' * 32}.documents"
    unrelated_file.write_text("unrelated")
    for path in tmp_path, unrelated_file, unrelated_file / "child":
        with pytest.raises(StoreError):
            Index.build(make_documents(3), path, overwrite=True)
        with pytest.raises(StoreError):
            Index.open(path)
    assert list(tmp_path.iterdir()) == [unrelated_file]


def test_a_failed_first_build_leaves_no_files(tmp_path):
    for path in tmp_path, tmp_path / "new":
        with pytest.raises(InputError):
            Index.build([*make_documents(3), Document("d0x0000", "another")], path)
        assert not list(tmp_path.iterdir())


def test_a_write_does_not_recreate_a_deleted_index(index_path):
    index = Index.open(index_path)
    shutil.rmtree(index_path)
    with pytest.raises(StoreError, match="no index"):
        index.add(Document("x", "otter"))
    assert not index_path.exists()


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_only_the_owner_has_access(original_path):
    for path in original_path, *original_path.iterdir():
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    assert (original_path / ".gitignore").read_text() == "*\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_open_index_holds_no_descriptors_and_unmaps_old_files(index_path):
    def list_mappings():
        lines = Path("/proc/self/maps").read_text().split("\n")
        return [line for line in lines if str(index_path) in line]

    index = Index.open(index_path)
    assert list_mappings()
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if index_path in fd.resolve().parents]
    for document in make_documents(8, seed=1):
        index.add(document)
        index.search("otter")
    assert not [line for line in list_mappings() if "deleted" in line]
    index.close()
    assert not list_mappings()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_checkpoint_is_valid_only_while_its_files_are_intact(tmp_path, corruption):
    directory = IndexDirectory(tmp_path)
    name = directory.write(DeletedDocs(np.ones(3, np.uint8)))
    content = json.dumps({"deletions": name}).encode()
    directory.write_checkpoint("task", content)
    assert directory.read_checkpoint("task") == content
    assert directory.read_checkpoint("another task") is None
    CORRUPTIONS[corruption](tmp_path / name)
    assert directory.read_checkpoint("task") is None


def test_a_snapshot_reads_doc_ids_in_any_order_across_segments(index_path):
    original_documents, added_documents = make_documents(40), make_documents(3, seed=1)
    Index.open(index_path).add(added_documents)
    snapshot = Snapshot.open_latest(IndexDirectory(index_path))
    assert (len(snapshot.segments), snapshot.max_doc, snapshot.doc_count) == (2, 43, 42)
    documents = [added_documents[2], original_documents[7], added_documents[0]] * 2
    doc_ids = snapshot.get_doc_ids([document.id for document in documents])
    assert snapshot.get_ids(doc_ids) == [document.id for document in documents]
    assert snapshot.get_titles(doc_ids) == [document.title for document in documents]
    assert list(map(snapshot.read_document, doc_ids)) == documents
    assert snapshot.get_ids(doc_ids[:0]) == []
    assert snapshot.extract_content(doc_ids[:0]).offsets.tolist() == [0]
