"""Offloading of shards to worker processes. The size thresholds are lowered for small inputs."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psutil
import pytest
from helpers import make_documents, wait_until

from websom import InputError
from websom.concurrency import process_pool
from websom.concurrency.executor import ThreadExecutor
from websom.concurrency.shard_dispatcher import ShardDispatcher
lazy from websom import Index  # lazy, because the workers import this module
lazy from websom.indexing import ingest, shards

PARENT_SCRIPT = """
import os, time
from websom.concurrency.process_pool import ProcessPool
from websom.concurrency.shard_dispatcher import serve_shards
worker = ProcessPool(serve_shards, {}).acquire_worker()
worker.send_request(time.sleep, 100)
print(worker.process.pid, flush=True)
input()
os._exit(0)
"""


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """The workers that a test starts. All must have exited when it ends."""
    started_workers = []

    class RecordedWorker(process_pool.WorkerProcess):
        def __init__(self, *args):
            super().__init__(*args)
            started_workers.append(self)

    monkeypatch.setenv("WEBSOM_THREADS", "3")
    monkeypatch.setattr(process_pool, "WorkerProcess", RecordedWorker)
    yield started_workers
    assert all(worker.process.poll() is not None for worker in started_workers)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 2**14)
    monkeypatch.setattr(ingest, "MIN_OFFLOAD_BYTES", 0)


@pytest.fixture
def dispatcher(workers):
    dispatcher = ShardDispatcher()
    yield dispatcher
    dispatcher.shutdown()


def allow_offload(item):
    return True


def write_jsonl(path, documents):
    rows = ({"id": document.id, "text": document.text} for document in documents)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@contextmanager
def occupy_local_process(dispatcher):
    """Block this process in one shard, so that `dispatcher` offloads all others."""
    started, released = threading.Event(), threading.Event()

    def block_until_released(_):
        started.set()
        released.wait()

    with ThreadPoolExecutor(1) as executor:
        executor.submit(dispatcher.run, block_until_released, allow_offload, None)
        started.wait()
        try:
            yield
        finally:
            released.set()


def get_pid_after_barrier(barrier_directory, party_count, party):
    (barrier_directory / str(party)).touch()
    wait_until(lambda: len(list(barrier_directory.iterdir())) == party_count)
    return os.getpid()


def exit_unless_in_process(pid, item):
    return item if os.getpid() == pid else os._exit(9)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.usefixtures("small_shards")
def test_index_is_identical_to_a_single_threaded_build(tmp_path, workers, monkeypatch):
    def build_and_update(name):
        source = write_jsonl(tmp_path / "rows.jsonl", make_documents(2000))
        os.utime(source, (0, 1_700_000_000))
        index = Index.build(source, tmp_path / name)
        write_jsonl(source, [*make_documents(2000), *make_documents(9, seed=1)])
        os.utime(source, (0, 1_700_000_100))
        index.update(source)
        return {path.name for path in (tmp_path / name).iterdir()}

    parallel_files = build_and_update("parallel")
    assert workers
    monkeypatch.setenv("WEBSOM_THREADS", "1")
    assert build_and_update("serial") == parallel_files  # file names are content hashes


@pytest.mark.usefixtures("small_shards")
def test_malformed_row_in_any_shard_raises_with_its_line_number(tmp_path, workers):
    source = write_jsonl(tmp_path / "rows.jsonl", make_documents(2000))
    lines = source.read_text().splitlines()
    lines[700] = "{broken"
    source.write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 701: not valid JSON"):
        Index.build(source, tmp_path / "index")
    assert workers
    assert not (tmp_path / "index").exists()


def test_one_concurrent_shard_runs_in_this_process(tmp_path, dispatcher):
    get_pid = partial(get_pid_after_barrier, tmp_path, 3)
    pids = list(ThreadExecutor().map(partial(dispatcher.run, get_pid, allow_offload), range(3)))
    assert len(set(pids)) == 3
    assert os.getpid() in pids
    assert dispatcher.has_idle_workers


def test_shard_is_retried_in_this_process_if_its_worker_dies(dispatcher, workers):
    function = partial(exit_unless_in_process, os.getpid())
    with occupy_local_process(dispatcher):
        results = [dispatcher.run(function, allow_offload, item) for item in range(2)]
    assert results == [0, 1]
    assert len(workers) == 2


def test_cancellation_terminates_a_busy_worker(dispatcher, workers):
    def run_task(should_interrupt):
        if should_interrupt:
            wait_until(lambda: workers)
            raise KeyboardInterrupt
        dispatcher.run(time.sleep, allow_offload, 100)

    start_time = time.monotonic()
    with occupy_local_process(dispatcher), pytest.raises(KeyboardInterrupt):
        list(ThreadExecutor().map(run_task, [True, False]))
    assert workers[0].process.poll() is not None
    assert time.monotonic() - start_time < 50


def test_busy_worker_exits_with_its_parent():
    command = [sys.executable, "-c", PARENT_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.communicate(b"\n")
    wait_until(partial(has_exited, worker), timeout=50)
