"""Building on a local Dask cluster."""

import os
import signal
import socket
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_documents
from sync_helpers import write_documents

from websom import Index, InputError, WebsomError
from websom.cli import main
from websom.codec.segment import Maps, SegmentDocuments
from websom.codec.source_state import SourceState
from websom.indexing import dask_executor, shards
from websom.indexing.dask_executor import DaskExecutor, connect_to_scheduler
from websom.maps.regions import Regions
from websom.som import batch_update, training
from websom.store.directory import IndexDirectory

distributed = pytest.importorskip("distributed")

CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # it serves HTTP regardless
}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **CLUSTER_OPTIONS) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def low_thresholds(monkeypatch):
    """Make a small collection take the code paths of a large first."""
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 2**16)
    monkeypatch.setattr(training, "MIN_DISTRIBUTED_VALUES", 2201 * 192)
    monkeypatch.setattr(batch_update, "MIN_VALUES_PER_TASK", 1)


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "docs"
    directory.mkdir()
    write_documents(directory / "rows.jsonl", make_documents(2400))
    (directory / "page.html").write_text("<p>The otter met a wombat.")
    return directory


def list_file_names(index):
    """Array files are named after their checksums, so equal names mean equal contents."""
    return sorted(path.name for path in index.path.iterdir())


def assert_same_index(first, second):
    assert list_file_names(first) == list_file_names(second)
    assert np.array_equal(first.positions(first.ids()), second.positions(second.ids()))
    assert first.search("an otter in a river", 50) == second.search("an otter in a river", 50)


def test_cluster_builds_the_same_index_as_one_machine(
    source_directory, build_index, client, monkeypatch
):
    stages, functions_by_stage, written_types = ["Listing"], defaultdict(set), set()
    map_items, write_record = DaskExecutor.map, IndexDirectory.write

    def record_function(executor, function, items):
        functions_by_stage[stages[-1]].add(getattr(function, "func", function).__name__)
        return map_items(executor, function, items)

    def record_write(directory, record):
        written_types.add(type(record))
        return write_record(directory, record)

    local_index = build_index(source_directory)
    with monkeypatch.context() as patch:
        patch.setattr(DaskExecutor, "map", record_function)
        patch.setattr(IndexDirectory, "write", record_write)
        patch.setattr(shards.Shard, "read_items", None)  # this process reads no source
        cluster_index = build_index(
            source_directory, client=client, progress=lambda stage, *_: stages.append(stage)
        )
    assert written_types == {SourceState, Maps, Regions}  # the workers write all segment files
    assert functions_by_stage.keys() >= {"Reading", "Indexing words", "Assigning cells"}
    # Embedding the sample, the BMU search and the batch update.
    assert len(functions_by_stage["Training the document map"]) == 3
    assert cluster_index.info()["segments"] == local_index.info()["segments"]
    assert_same_index(local_index, cluster_index)

    (source_directory / "page.html").write_text("<p>The otter met a quokka instead.")
    os.utime(source_directory / "rows.jsonl", (0, 0))
    local_index.update()
    address = client.scheduler.address
    result = CliRunner().invoke(
        main, ["index", "--index", cluster_index.path, "--scheduler", address]
    )
    assert "1 changed" in result.stderr
    local_index.retrain()
    cluster_index.retrain(client=client)
    assert_same_index(local_index, cluster_index)


def test_worker_error_propagates_and_leaves_no_files(source_directory, tmp_path, client):
    rows = source_directory / "rows.jsonl"
    lines = rows.read_text().split("\n")
    rows.write_text("\n".join([*lines[:700], "{broken", *lines[700:]]))
    with pytest.raises(InputError, match="line 701"):
        Index.build(rows, tmp_path / "index", client=client)
    assert not (tmp_path / "index").exists()


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that is per process")
def test_path_that_workers_cannot_access_is_rejected(
    source_directory, tmp_path, client, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.fspath(path))
    process_cwd = Path("/proc/self/cwd")
    for source, index, inaccessible in (
        (process_cwd, tmp_path, "docs"),
        (tmp_path, process_cwd, "index"),
    ):
        with pytest.raises(InputError, match=f"worker .* cannot see {process_cwd / inaccessible}"):
            Index.build(source / "docs", index / "index", client=client)
        assert not (tmp_path / "index").exists()


def test_unreachable_scheduler_is_reported(source_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistened_socket.getsockname()[1]}"
        arguments = [
            "index",
            str(source_directory),
            "--index",
            tmp_path / "index",
            "--scheduler",
            address,
        ]
        result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert f"cannot reach a Dask scheduler at {address}" in line
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize(
    "address", ["", " ", "what://127.0.0.1:1", "127.0.0.1", "127.0.0.1:port", "127.0.0.1:70000"]
)
def test_malformed_address_is_rejected(address):
    with (
        pytest.raises(InputError, match="not a scheduler's address"),
        connect_to_scheduler(address),
    ):
        pytest.fail("connected")


def test_unusable_cluster_is_reported(source_directory, build_index, monkeypatch):
    monkeypatch.setattr(dask_executor, "FIRST_WORKER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(dask_executor, "NO_WORKER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(dask_executor, "CANCELLATION_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match="must be a Dask Client"):
        build_index(source_directory, client="a string")
    with (
        distributed.LocalCluster(n_workers=0, **CLUSTER_OPTIONS) as empty_cluster,
        distributed.Client(empty_cluster, set_as_default=False, timeout=1) as client,
    ):
        with pytest.raises(InputError, match="no workers"):
            build_index(source_directory, client=client)
        monkeypatch.setattr(DaskExecutor, "check_access", lambda *_: None)
        with pytest.raises(WebsomError, match="lost all its workers"):
            build_index(source_directory, client=client)
        with pytest.raises(WebsomError, match="lost the Dask scheduler"):
            build_index(source_directory, client=client, progress=lambda *_: empty_cluster.close())


def test_shard_of_a_killed_worker_is_retried(source_directory, tmp_path, build_index, client):
    def install_crash(marker_path):
        write_record = IndexDirectory.write

        def write_and_crash(directory, record):
            name = write_record(directory, record)
            if isinstance(record, SegmentDocuments) and not marker_path.exists():
                marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return name

        IndexDirectory.write = write_and_crash

    client.run(partial(install_crash, tmp_path / "killed"))
    index = build_index(source_directory, client=client)
    assert (tmp_path / "killed").exists()
    assert (index.report.added, index.report.repeats) == (2401, 0)
    assert_same_index(index, build_index(source_directory))
