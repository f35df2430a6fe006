"""Format migration under crashes, concurrency, corruption and missing write access."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from helpers import make_documents, start_process, wait_for_exit_code, wait_until
from stored_indexes import STORED_DIRECTORY, record_documents

from websom import Document, Index, StoreError
from websom.codec import format1
from websom.codec.array_file import read_array_file, write_array_file
from websom.codec.manifest import FORMAT_VERSION
from websom.indexing.migration import commit_migration
from websom.store.directory import IndexDirectory

FIXED_FILES = {".gitignore", "lock", "manifest.json", "websom-index"}

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks the test process")


class OldIndex:
    """A format 1 index whose sources are absent."""

    def __init__(self, root):
        self.root, self.path = root, root / "index"
        self.directory = IndexDirectory(self.path)
        self.reset()
        self.expected = json.loads((root / "expected.json").read_text())["content"]

    def reset(self):
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.unpack_archive(STORED_DIRECTORY / "format-1-vectors.zip", self.root)
        shutil.rmtree(self.root / "sources")

    def get_format_version(self):
        return self.directory.read_versioned_manifest().format_version

    def list_data_files(self):
        return {path.name for path in self.path.iterdir()} - FIXED_FILES

    def assert_complete(self, index):
        assert record_documents(index) == self.expected["documents"]
        assert index.positions(index.ids()).tolist() == self.expected["positions"]
        assert index.search("otter river")[0].metadata["topic"] == "rivers"
        assert index.check() == index.info()["bytes"]


@pytest.fixture
def old_index(tmp_path):
    return OldIndex(tmp_path / "old")


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


def test_opening_commits_the_migration_once_and_logs_it(old_index, caplog):
    old_files = old_index.list_data_files()
    old_index.assert_complete(Index.open(old_index.path))
    assert f"from format 1 to format {FORMAT_VERSION}" in caplog.text
    assert "segment 2 of 2" in caplog.text
    assert not old_files & old_index.list_data_files()
    caplog.clear()
    info = Index.open(old_index.path).info()
    assert (info["format"], info["generation"], caplog.text) == (FORMAT_VERSION, 1, "")


@requires_fork
def test_kill_at_each_step_leaves_a_complete_commit(old_index):
    def open_until_killed():
        steps = count()

        def kill_at_step(event, _):
            if event in ("os.rename", "os.remove", "os.utime") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill_at_step)
        Index.open(old_index.path)

    Index.open(old_index.path)  # loads the kernels before the forks
    versions = []
    for step in count():  # noqa: B007
        old_index.reset()
        if (exit_code := wait_for_exit_code(start_process(open_until_killed))) == 0:
            break
        assert exit_code == -signal.SIGKILL
        versions.append(old_index.get_format_version())
        index = Index.open(old_index.path)
        old_index.assert_complete(index)
        index.remove([])
        assert old_index.list_data_files() == old_index.directory.read_manifest().get_file_names()
    assert versions == sorted(versions)
    assert set(versions) == {1, FORMAT_VERSION}


@requires_fork
def test_two_processes_open_at_once(old_index):
    barrier = multiprocessing.get_context("fork").Barrier(2)

    def open_index():
        barrier.wait(60)
        old_index.assert_complete(Index.open(old_index.path))

    processes = [start_process(open_index) for _ in range(2)]
    assert list(map(wait_for_exit_code, processes)) == [0, 0]
    assert old_index.directory.read_manifest().generation == 1


def test_a_reader_waits_for_the_migration_of_the_lock_holder(old_index, caplog):
    with ThreadPoolExecutor() as pool, old_index.directory.acquire_write_lock():
        future = pool.submit(Index.open, old_index.path)
        wait_until(lambda: "Waiting" in caplog.text)
        commit_migration(old_index.directory)
        old_index.assert_complete(future.result(60))


def test_a_locked_index_opens_and_later_commits_are_visible(old_index, temporary_directory):
    with old_index.directory.acquire_write_lock():
        reader = Index.open(old_index.path)
    old_index.assert_complete(reader)
    assert old_index.get_format_version() == 1
    reader.add(Document("first", "A quokka.", vector=np.ones(8)))
    Index.open(old_index.path).add(Document("second", "A narwhal.", vector=np.ones(8)))
    assert [reader.search(word)[0].id for word in ("quokka", "narwhal")] == ["first", "second"]


@pytest.mark.parametrize("error_number", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_an_unwritable_index_opens_unchanged(
    old_index, temporary_directory, monkeypatch, error_number
):
    open_descriptor = os.open

    def reject_writes(path, flags, *args, **kwargs):
        is_rejected = error_number != errno.ENOSPC or str(path).endswith(".tmp")
        if is_rejected and flags & os.O_CREAT and str(path).startswith(str(old_index.path)):
            raise OSError(error_number, os.strerror(error_number), str(path))
        return open_descriptor(path, flags, *args, **kwargs)

    monkeypatch.setattr(os, "open", reject_writes)
    monkeypatch.setattr(os, "access", lambda *_, **__: error_number == errno.ENOSPC)
    old_files = old_index.list_data_files()
    index = Index.open(old_index.path)
    old_index.assert_complete(index)
    assert (index.info()["format"], old_index.list_data_files()) == (1, old_files)
    assert os.name != "posix" or not any(temporary_directory.iterdir())
    with pytest.raises(StoreError, match="cannot write the index"):
        index.remove([])


@pytest.mark.skipif(os.name != "posix", reason="requires user ids")
def test_opening_the_index_of_another_user_writes_nothing(old_index, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: old_index.path.stat().st_uid + 1)
    old_files = old_index.list_data_files()
    old_index.assert_complete(Index.open(old_index.path))
    assert (old_index.get_format_version(), old_index.list_data_files()) == (1, old_files)


@pytest.mark.parametrize("suffix", ["text", "terms", "place", "gone", "maps", "regions"])
def test_a_corrupt_file_is_reported_and_nothing_changes(old_index, suffix):
    old_files, path = old_index.list_data_files(), min(old_index.path.glob(f"*.{suffix}"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(StoreError, match=f"{path.name} does not match its checksum"):
        Index.open(old_index.path)
    assert (old_index.get_format_version(), old_index.list_data_files()) == (1, old_files)


def test_two_code_tokens_are_decoded(old_index):
    files = old_index.directory.read_manifest().segments[0]
    expected_documents = format1.read_live_documents(old_index.path, files).documents
    arrays = read_array_file(old_index.path / files.documents).arrays
    # Shift the word ids, so that the second codes lie on both sides of the escape code.
    shift = (0x1F000 >> 2) - 20
    tokens = arrays["tokens.units"].astype(np.int64) + (shift << 2)
    arrays["tokens.units"] = np.c_[0xF000 + (tokens >> 16), tokens & 0xFFFF].astype("u2").ravel()
    arrays["tokens.offsets"] = 2 * arrays["tokens.offsets"]
    arrays["tokens.words.offsets"] = np.pad(arrays["tokens.words.offsets"], (shift, 0))
    name = write_array_file(old_index.path, "text", arrays)
    shifted_files = type(files)(name, files.terms, files.assignment, files.deletions)
    documents = format1.read_live_documents(old_index.path, shifted_files).documents
    assert documents == expected_documents


def test_each_commit_increments_the_generation_and_changes_the_manifest_size(tmp_path):
    documents = make_documents(20)
    index = Index.build(documents, tmp_path)
    writes = [
        lambda: index.remove(documents[0].id),
        lambda: index.remove(documents[1].id),
        lambda: Index.build(documents, tmp_path, overwrite=True),
    ]
    for generation, write in enumerate(writes, 2):
        old_size = (tmp_path / "manifest.json").stat().st_size
        write()
        assert (tmp_path / "manifest.json").stat().st_size != old_size
        assert index.info()["generation"] == generation
    index.compact()  # has nothing to commit
    assert index.info()["generation"] == 4
