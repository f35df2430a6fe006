"""The time and I/O of each build stage on a local Dask cluster, extrapolated to a large build."""

import pickle
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import cloudpickle
import data
import numpy as np
from distributed import Client, LocalCluster
from measuring import time_call

from websom import Index
from websom.codec.file_names import SHARED_SUFFIX
from websom.indexing.dask_executor import DaskExecutor
from websom.maps.training import choose_document_grid

METRICS = ["wall s", "client CPU s", "worker CPU s", "written MB", "shared MB", "messages MB"]

# The assumptions of the extrapolation.
TARGET_DOC_COUNT, MACHINE_COUNT, CORES_PER_MACHINE = 10**8, 16, 16
STORAGE_MB_PER_SECOND, NETWORK_MB_PER_SECOND = 2000, 1000


class StageProfiler:
    """Accumulates METRICS by build stage in `stage_costs`."""

    def __init__(self, client, index_path):
        self.stage_costs = defaultdict(Counter)
        self._client, self._index_path = client, index_path
        self._shared_bytes = self._message_bytes = 0
        self._stage, self._stage_start = "Reading", self._read_counters()

    def record_progress(self, stage, *_):
        """The progress callback. A new `stage`, or None, completes the previous stage."""
        if stage != self._stage:
            counters = self._read_counters()
            self.stage_costs[self._stage].update(
                {metric: counters[metric] - self._stage_start[metric] for metric in METRICS}
            )
            self._stage, self._stage_start = stage, counters

    def _read_counters(self):
        files = (path for path in self._index_path.glob("*") if path.suffix != SHARED_SUFFIX)
        written_bytes = sum(path.stat().st_size for path in files)
        worker_seconds = sum(self._client.run(time.process_time).values())
        # The scheduler is a thread of this process, so its CPU time is subtracted.
        client_seconds = time.process_time() - self._client.run_on_scheduler(time.thread_time)
        return {
            "wall s": time.perf_counter(),
            "client CPU s": client_seconds,
            "worker CPU s": worker_seconds,
            "written MB": written_bytes / 1e6,
            "shared MB": self._shared_bytes / 1e6,
            "messages MB": self._message_bytes / 1e6,
        }

    @contextmanager
    def instrument_executor(self):
        """Patch DaskExecutor to count the bytes of its shared files and task messages."""
        original_map, original_share_array = DaskExecutor.map, DaskExecutor.share_array

        def map_and_count(executor, function, items):
            items = list(items)
            self._shared_bytes += len(cloudpickle.dumps(function))
            self._message_bytes += len(cloudpickle.dumps(items))
            for result in original_map(executor, function, items):
                self._message_bytes += len(pickle.dumps(result))
                yield result

        def share_and_count(executor, array):
            self._shared_bytes += array.nbytes
            return original_share_array(executor, array)

        with mock.patch.multiple(DaskExecutor, map=map_and_count, share_array=share_and_count):
            yield


def replicate_rows(rows, copy_count):
    """Yield copies of `rows`. Copy n has its own ids, and its texts are rotated by n words."""
    for copy in range(copy_count):
        for row in rows:
            *first_words, remainder = row["text"].split(" ", copy)
            yield row | {"_id": f"{row['_id']}-{copy}", "text": " ".join([remainder, *first_words])}


def estimate_sort_seconds():
    """Estimate the CPU seconds to sort TARGET_DOC_COUNT hashes, from a tenth of them."""
    hashes = np.random.default_rng(0).integers(2**64, size=TARGET_DOC_COUNT // 10, dtype=np.uint64)
    start = time.process_time()
    np.unique(hashes, return_index=True)
    return (time.process_time() - start) * 10 * np.log(TARGET_DOC_COUNT) / np.log(len(hashes))


def extrapolate_costs(stage_costs, doc_count, cell_count, source_mb):
    """Return a row for each stage, with its client, worker, storage and total seconds."""
    doc_scale = TARGET_DOC_COUNT / doc_count
    map_scale = choose_document_grid(TARGET_DOC_COUNT).cell_count / cell_count
    documents_mb = stage_costs["Reading"]["written MB"]
    terms_mb = stage_costs["Indexing words"]["written MB"]
    # Each stage's scale factor, and an upper bound on the MB that it reads.
    stage_models = {
        "Reading": (doc_scale, 2 * source_mb),  # a source is checksummed and then parsed
        "Indexing words": (doc_scale, documents_mb),
        "Training the word map": (1, 0),
        "Training the document map": (map_scale, documents_mb + terms_mb),
        "Assigning cells": (doc_scale, documents_mb + terms_mb),
        "Labelling the map": (map_scale, 0),
    }
    rows = []
    for stage, (scale, read_mb) in stage_models.items():
        costs = stage_costs[stage]
        # A shared file is written once, and read once by each machine.
        storage_mb = read_mb + costs["written MB"] + (1 + MACHINE_COUNT) * costs["shared MB"]
        client_seconds = costs["client CPU s"] + costs["messages MB"] / NETWORK_MB_PER_SECOND
        worker_seconds = costs["worker CPU s"] / (MACHINE_COUNT * CORES_PER_MACHINE)
        storage_seconds = storage_mb / STORAGE_MB_PER_SECOND
        rows.append(
            [stage, scale * client_seconds, scale * worker_seconds, scale * storage_seconds]
        )
    # Both training samples sort all text hashes, which is too fast to measure in a small build.
    rows.append(["Drawing the samples", 2 * estimate_sort_seconds(), 0, 0])
    rows.append(["All", *np.sum([row[1:] for row in rows], axis=0)])
    return [[stage, *map(round, seconds), round(sum(seconds))] for stage, *seconds in rows]


def print_costs(stage_costs):
    costs_with_total = stage_costs | {"All": sum(stage_costs.values(), Counter())}
    rows = [
        [stage, *(f"{costs[metric]:.1f}" for metric in METRICS)]
        for stage, costs in costs_with_total.items()
    ]
    data.print_table(["Stage", *METRICS], rows)


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--copies", type=int, default=4, help="of the arXiv abstracts")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--compare", action="store_true", help="also build on threads")
    arguments = parser.parse_args()
    rows = data.read_rows(arguments.data / "arxiv.jsonl.xz")
    # The largest map that the documents can fill, since the extrapolation is to a large one.
    side = round((len(rows) * arguments.copies / 5) ** 0.5)
    cluster_options = {
        "host": "127.0.0.1",
        "n_workers": arguments.workers,
        "threads_per_worker": 1,
        "memory_limit": 0,
        "dashboard_address": None,
        # The scheduler serves HTTP even without a dashboard.
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        tempfile.TemporaryDirectory() as temporary,
        LocalCluster(**cluster_options) as cluster,
        Client(cluster) as client,
    ):
        work_directory = Path(temporary)
        dask_path, threads_path = work_directory / "dask", work_directory / "threads"
        warm_up_source = data.write_rows(work_directory / "warm-up.jsonl", rows[:8000])
        Index.build(warm_up_source, work_directory / "warm-up", client=client)
        source = work_directory / "rows.jsonl"
        data.write_rows(source, replicate_rows(rows, arguments.copies))
        del rows
        build_index = partial(Index.build, source, map_size=(side, side))
        profiler = StageProfiler(client, dask_path)
        with profiler.instrument_executor():
            index = build_index(dask_path, client=client, progress=profiler.record_progress)
        profiler.record_progress(None)

        source_mb, cell_count = source.stat().st_size / 1e6, side**2
        print(
            f"{len(index):,} documents, {source_mb:.0f} MB, {index.info()['segments']} segments, "
            f"{cell_count:,} cells"
        )
        print_costs(profiler.stage_costs)
        print(f"Estimated seconds for {TARGET_DOC_COUNT:,} documents on {MACHINE_COUNT} machines")
        estimates = extrapolate_costs(profiler.stage_costs, len(index), cell_count, source_mb)
        data.print_table(["Stage", "Client", "Workers", "Storage", "Sum"], estimates)
        if arguments.compare:
            seconds = time_call(partial(build_index, threads_path))
            dask_files = {path.name for path in dask_path.iterdir()}
            is_identical = dask_files == {path.name for path in threads_path.iterdir()}
            print(f"on threads: {seconds:.1f} s; files with the same checksums: {is_identical}")


if __name__ == "__main__":
    main()
