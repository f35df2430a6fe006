"""Atomicity of writes under crashes, I/O errors, interrupts and concurrency."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path
lazy import fcntl
lazy import resource
lazy import termios

import pytest
from click.testing import CliRunner
from helpers import make_documents, start_process, wait_for_exit_code, wait_until
from sync_helpers import write_documents

from websom import Document, Index, StoreError
from websom.cli import main
from websom.codec.segment import Maps, SegmentAssignment, SegmentDocuments, SegmentTerms
from websom.indexing import checkpoints, shards
from websom.readers import ProblemReason
from websom.store.directory import IndexDirectory

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks the test process"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]

FIXED_FILES = {".gitignore", "lock", "manifest.json", "websom-index"}
WRITES = {
    "build": lambda path, rows: Index.build(rows, path, overwrite=True),
    "update": lambda path, rows: Index.open(path).update(),
    "merge": lambda path, rows: Index.open(path).compact(),
    "retrain": lambda path, rows: Index.open(path).retrain(map_size=(3, 4)),
}
WRITES["overwrite"] = WRITES["build"]


def read_state(path):
    """Verify the index, and return what a user can observe of it. None if there is no index."""
    if not Index.exists(path):
        return None
    with Index.open(path) as index:
        index.check()
        hits = [hit.to_dict() for hit in index.search("otter violin budget")]
        return index.ids(), hits, index.info()["removed"], index.map_version


def find_orphan_files(path):
    names = {file.name for file in path.iterdir()} if path.exists() else set()
    if read_state(path) is None:
        return names
    return names - FIXED_FILES - IndexDirectory(path).read_manifest().get_file_names()


class WriteScenario:
    """One write operation, repeatable from the same initial state."""

    def __init__(self, name, directory):
        self.path, self._initial_path, self._name = directory / "index", directory / "start", name
        documents = make_documents(30)
        self._rows = write_documents(directory / "rows.jsonl", documents)
        if name != "build":
            Index.build(self._rows, self._initial_path).remove(documents[0].id)
        write_documents(self._rows, [*documents[2:], Document("new", "otter violin")])
        self.before = read_state(self._initial_path)
        self.reset_index()
        self.run_write()
        self.after = read_state(self.path)
        assert self.before != self.after

    def run_write(self):
        WRITES[self._name](self.path, self._rows)

    def reset_index(self):
        shutil.rmtree(self.path, ignore_errors=True)
        if self.before:
            shutil.copytree(self._initial_path, self.path)


@pytest.fixture(scope="module", params=WRITES)
def scenario(request, tmp_path_factory):
    return WriteScenario(request.param, tmp_path_factory.mktemp("scenario"))


def test_kill_at_each_step_leaves_a_complete_commit(scenario):
    def write_until_killed():
        steps = count()

        def kill_at_step(event, _):
            # Garbage collection scans the directory, which is a step after every commit.
            is_step = event in ("os.mkdir", "os.rename", "os.remove", "os.scandir", "os.utime")
            if is_step and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill_at_step)
        scenario.run_write()

    outcomes = []
    for step in count():  # noqa: B007
        scenario.reset_index()
        if (exit_code := wait_for_exit_code(start_process(write_until_killed))) == 0:
            break
        assert exit_code == -signal.SIGKILL
        outcomes.append([scenario.before, scenario.after].index(read_state(scenario.path)))
        scenario.run_write()
        assert outcomes[-1] or read_state(scenario.path) == scenario.after
        assert not find_orphan_files(scenario.path)
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("is_disk_full", [True, False], ids=["full disk", "Ctrl-C"])
def test_error_at_each_step_leaves_a_complete_commit(scenario, monkeypatch, is_disk_full):
    def fail_at_step(_):
        if next(steps) == step:
            raise OSError(errno.ENOSPC, "No space left") if is_disk_full else KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", fail_at_step)
    for step in count():  # noqa: B007
        scenario.reset_index()
        steps = count()
        with pytest.raises(StoreError if is_disk_full else KeyboardInterrupt) as raised:
            scenario.run_write()
        assert not is_disk_full or "No space left" in str(raised.value)
        assert not find_orphan_files(scenario.path)
        if read_state(scenario.path) != scenario.before:  # the last step follows the commit
            assert read_state(scenario.path) == scenario.after
            break
    assert step > 3


def test_file_size_limit_leaves_the_previous_commit(build_index):
    index = build_index(make_documents(30))
    before = read_state(index.path)

    def write_with_size_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with pytest.raises(StoreError, match="cannot write the index"):
            index.add(make_documents(500, seed=1))

    assert wait_for_exit_code(start_process(write_with_size_limit)) == 0
    assert (read_state(index.path), find_orphan_files(index.path)) == (before, set())


def probe_stdin_read(process):
    """Write a blank line, wait until `process` consumes it, and return whether it blocks again."""
    process.stdin.write("\n")
    process.stdin.flush()
    wait_until(lambda: not any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))))
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0] == "S"


def test_sigint_exits_cleanly(tmp_path):
    (tmp_path / "docs").mkdir()
    for document in make_documents(50):
        (tmp_path / "docs" / f"{document.id}.html").write_text(f"<p>{document.text}")
    command = [sys.executable, "-m", "websom", "index", "docs", "-", "--index", "index"]
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background ignores SIGINT, and the child would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **options) as process:
        assert process.stderr.readline() == "Reading...\n"
        # Python misses a signal that arrives immediately before a blocking read.
        wait_until(lambda: probe_stdin_read(process))
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, "\nInterrupted.\n")
    assert not (tmp_path / "index").exists()


def test_second_writer_is_rejected_until_the_first_exits(build_index):
    index = build_index(make_documents(30))
    before, (parent_end, child_end) = read_state(index.path), multiprocessing.Pipe()

    def block_in_assignment(stage, *_):
        if stage == "Assigning cells":
            child_end.send("busy")
            child_end.recv()

    first = start_process(
        lambda: index.update(make_documents(30, seed=1), progress=block_in_assignment)
    )
    try:
        assert parent_end.poll(60)
        with pytest.raises(StoreError, match="another writer"):
            index.add(Document("x", "wombat"))
        result = CliRunner().invoke(main, ["index", "--index", str(index.path)])
        assert (result.exit_code, "another writer" in result.stderr) == (1, True)
        assert find_orphan_files(index.path)  # the rejected writers have not deleted its files
        assert read_state(index.path) == before
    finally:
        first.kill()
        first.join()
    assert len(index) == 30
    index.add(Document("x", "wombat"))
    assert (len(index), find_orphan_files(index.path)) == (31, set())


def test_readers_see_only_complete_commits(build_index):
    def make_generation(generation):
        return [Document(f"w{n}", "wombat", metadata={"generation": generation}) for n in range(5)]

    index = build_index([*make_documents(30), *make_generation(0)])
    old_hits, done = index.search("otter"), threading.Event()

    def write_generations():
        for generation in range(1, 31):
            index.add(make_generation(generation))
            if generation % 10 == 0:
                index.retrain()

    def read_generations(get_index):
        seen = []
        while not done.is_set() or seen[-1:] != [30]:
            hits = get_index().search("wombat", mode="words")
            assert len(hits) == 5
            (generation,) = {hit.metadata["generation"] for hit in hits}
            seen.append(generation)
        return seen

    writer = start_process(write_generations)
    with ThreadPoolExecutor() as pool:
        index_getters = lambda: index, lambda: index, lambda: Index.open(index.path)
        readers = [pool.submit(read_generations, get_index) for get_index in index_getters]
        try:
            while writer.is_alive():
                index.check()
        finally:
            done.set()
        assert writer.exitcode == 0
    for reader in readers:
        assert reader.result() == sorted(reader.result())
    assert all("otter" in (hit.title + hit.snippet).lower() for hit in old_hits[:3])


def test_writes_from_threads_are_serialized(build_index):
    index = build_index(make_documents(10))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(index.add, make_documents(12, seed=1)))
    assert len(index) == 22


def test_nested_write_is_rejected_without_deadlock(build_index):
    index = build_index(make_documents(10))
    with pytest.raises(StoreError, match="another writer"):
        index.update(progress=lambda *_: index.remove("d0x0000"))
    assert len(index) == 10


class TestCheckpoints:
    TASK_OUTPUTS = SegmentDocuments, SegmentTerms, Maps, SegmentAssignment

    @pytest.fixture
    def rows(self, tmp_path, monkeypatch):
        monkeypatch.setenv("WEBSOM_THREADS", "1")
        monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 2**13)
        monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_TEXT_BYTES", 0)
        return write_documents(tmp_path / "rows.jsonl", make_documents(200))

    def count_build_tasks(self, rows, name, max_tasks=None):
        """Build an index, and return how many tasks ran. Interrupt the one after `max_tasks`."""
        outputs, write_record = [], IndexDirectory.write

        def write_and_count(directory, record):
            if isinstance(record, self.TASK_OUTPUTS):
                if len(outputs) == max_tasks:
                    raise KeyboardInterrupt
                outputs.append(type(record))
            return write_record(directory, record)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(IndexDirectory, "write", write_and_count)
            Index.build(rows, rows.parent / name)
        return len(outputs)

    def test_resumed_build_repeats_no_finished_task(self, rows):
        task_count = self.count_build_tasks(rows, "complete")
        assert task_count == 4 + 4 + 1 + 4  # ingest, invert, train, assign
        for max_tasks in 2, 6, 9, 11:
            path = rows.parent / f"interrupted{max_tasks}"
            with pytest.raises(KeyboardInterrupt):
                self.count_build_tasks(rows, path.name, max_tasks)
            with pytest.raises(StoreError, match="not finished"):
                Index.open(path)
            assert self.count_build_tasks(rows, path.name) == task_count - max_tasks
            assert read_state(path) == read_state(rows.parent / "complete")
            assert not find_orphan_files(path)

    @pytest.mark.parametrize("altered", ["source", "*.documents", "*.checkpoint"])
    def test_stale_or_corrupt_checkpoint_is_ignored(self, rows, altered):
        with pytest.raises(KeyboardInterrupt):
            self.count_build_tasks(rows, "interrupted", 10)
        if altered == "source":
            write_documents(rows, [replace(d, text=d.text.upper()) for d in make_documents(200)])
        else:
            paths = list((rows.parent / "interrupted").glob(altered))
            assert paths
            for path in paths:
                os.truncate(path, 20)
        self.count_build_tasks(rows, "interrupted")
        self.count_build_tasks(rows, "complete")
        assert read_state(rows.parent / "interrupted") == read_state(rows.parent / "complete")

    def test_checkpoint_preserves_problem_reasons(self, rows, build_index, monkeypatch):
        def interrupt_after_reading(stage, done, total):
            if stage == "Reading" and done == total:
                raise KeyboardInterrupt

        (text_path := rows.with_name("note.txt")).write_text("A wombat.")
        index = build_index(rows.parent)
        text_path.write_bytes(b"\0" * 5000)
        with pytest.raises(KeyboardInterrupt):
            index.update(progress=interrupt_after_reading)
        monkeypatch.setattr(shards.Shard, "read_items", None)  # only the checkpoint can answer
        report = index.update()
        assert [problem.reason for problem in report.problems] == [ProblemReason.NOT_TEXT]
        assert (report.removed, "note.txt" in index) == (0, True)
