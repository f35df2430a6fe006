"""The speedup and serial share of each build stage and of SOM training."""

import os
import statistics
import time
from collections import Counter
from functools import partial
from itertools import pairwise

import data
import numpy as np
from measuring import run_in_subprocess, time_call
from speed_builds import run_warm_build
from speed_workspace import TITLES

lazy from websom import SOM, Index

_SOM_RUN_COUNT = 3


def get_thread_counts():
    """Return the powers of two up to the number of cores, and at least 1 and 2."""
    return [count for count in (1, 2, 4, 8, 16) if count <= max(os.process_cpu_count(), 2)]


def time_build(source, output_directory):
    """Return the seconds of each stage of a build, by name."""
    stage_starts = []

    def record_stage(stage, *_):
        if not stage_starts or stage_starts[-1][0] != stage:
            stage_starts.append((stage, time.perf_counter()))

    start = time.perf_counter()
    Index.build(source, output_directory, overwrite=True, progress=record_stage)
    end, seconds = time.perf_counter(), Counter()
    for (stage, stage_start), (_, stage_end) in pairwise([*stage_starts, (None, end)]):
        seconds[stage[0].upper() + stage[1:]] += stage_end - stage_start
    return {**seconds, "The whole build": end - start}


def time_som_fits(index_path):
    """Return the median seconds of `SOM.fit` on the document vectors of an index, at two sizes."""
    index, timings = Index.open(index_path), {}
    vectors = index.get_searcher().snapshot.get_vectors(np.arange(len(index)))
    for sample, side in (vectors[:20_000], 48), (vectors, 128):
        calls = [partial(SOM(side, side).fit, sample) for _ in range(_SOM_RUN_COUNT + 1)]
        name = f"{len(sample):,} x {sample.shape[1]} on {side}x{side}"
        timings[name] = statistics.median(list(map(time_call, calls))[1:])
    return timings


def _call_with_threads(thread_count, function, *arguments):
    os.environ["WEBSOM_THREADS"] = str(thread_count)
    return function(*arguments)


def compute_serial_share(first_seconds, last_seconds, first_threads, last_threads):
    """Solve Amdahl's law for the share of the one-thread time that more threads do not shorten.

    This is the Karp-Flatt metric. It includes the GIL, unequal tasks and memory bandwidth.
    """
    parallel_seconds = (first_seconds - last_seconds) / (1 / first_threads - 1 / last_threads)
    serial_seconds = first_seconds - parallel_seconds / first_threads
    return serial_seconds / (serial_seconds + parallel_seconds)


def print_scaling(title, function, *arguments):
    """Print the seconds by name that `function` returns, from a new process per thread count."""
    counts, rows = get_thread_counts(), []
    runs = [run_in_subprocess(_call_with_threads, n, function, *arguments) for n in counts]
    for name in runs[0]:
        seconds = [run[name] for run in runs]
        share = compute_serial_share(seconds[0], seconds[-1], counts[0], counts[-1])
        cells = [f"{value:.2f}" for value in seconds]
        rows.append([name, *cells, f"{seconds[0] / seconds[-1]:.1f}", f"{share:.0%}"])
    data.print_table([f"{title}, s by thread count", *counts, "Speedup", "Serial share"], rows)


def benchmark_build_stages(workspace):
    for name in workspace.select_collections(["arxiv", "synthetic"]) or workspace.collections[:1]:
        print_scaling(TITLES[name], run_warm_build, time_build, workspace.prepare_source(name))


def benchmark_som_threads(workspace):
    print_scaling("`SOM.fit`", time_som_fits, workspace.open_index("synthetic").path)
