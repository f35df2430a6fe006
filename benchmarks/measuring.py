"""Timing, peak memory and process isolation for the benchmarks."""

import multiprocessing
import operator
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import batched
from pathlib import Path

import psutil

_ROUND_COUNT = 7
_FIRST_USE_BATCH_SIZE = 20


def time_call(function):
    """Return the wall-clock seconds of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def call_for_each(function, items):
    for item in items:
        function(item)


def time_batches(batch_functions, items, round_count=_ROUND_COUNT):
    """Return the mean microseconds per item of each `function(items)`, in its fastest round.

    The rounds are interleaved, so that machine noise affects all functions equally.
    """
    rounds = [
        [time_call(partial(function, items)) for function in batch_functions]
        for _ in range(round_count)
    ]
    return [min(seconds) / len(items) * 1e6 for seconds in zip(*rounds, strict=True)]


def time_interleaved(functions, items):
    """Like `time_batches`, for functions of one item."""
    return time_batches([partial(call_for_each, function) for function in functions], items)


def time_first_use(call_lists):
    """Return the microseconds per call of each list of calls, as the median over its batches.

    Each call runs once, so that no result is cached. The lists' batches are interleaved.
    """
    batch_lists = (batched(calls, _FIRST_USE_BATCH_SIZE, strict=False) for calls in call_lists)
    rounds = [
        [time_call(partial(call_for_each, operator.call, batch)) / len(batch) for batch in batches]
        for batches in zip(*batch_lists, strict=True)
    ]
    return [statistics.median(seconds) * 1e6 for seconds in zip(*rounds, strict=True)]


def time_per_item(function, items):
    """Return the mean microseconds per item, in the fastest round."""
    return time_interleaved([function], items)[0]


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, which has its own peak memory and thread pools."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_subprocess_memory(function):
    """Return the result of `function()` and the peak total RSS of all subprocesses, in MB."""
    peak_bytes = 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        while not wait([future], timeout=0.05).done:
            with suppress(psutil.Error):
                processes = psutil.Process().children(recursive=True)
                total_bytes = sum(process.memory_info().rss for process in processes)
                peak_bytes = max(peak_bytes, total_bytes)
    return future.result(), peak_bytes / 1e6


def get_peak_memory_mb():
    """Return this process's peak RSS on Linux. `getrusage` would include the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6
