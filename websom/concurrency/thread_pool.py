"""Ordered parallel maps on one shared thread pool. No result depends on the thread count."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

from threadpoolctl import ThreadpoolController

from websom.concurrency.locks import create_lock
from websom.core.interrupts import defer_interrupts, raise_if_interrupted
from websom.core.platform import get_cpu_count
from websom.validation import validate_int

# A thread that runs a task has `is_cancelled` here. Its nested maps run serially.
_task_state = threading.local()
_blas_lock = create_lock()
_blas_limit_count = 0
_blas_limiter: Any = None


def get_thread_count() -> int:
    """Return `$WEBSOM_THREADS`, or else the number of cores that this process may use.

    Raises:
        InputError: `$WEBSOM_THREADS` is not a positive integer.
    """
    if setting := os.environ.get("WEBSOM_THREADS"):
        return validate_int("WEBSOM_THREADS", int(setting) if setting.isdecimal() else setting)
    return get_cpu_count()


def get_parallelism() -> int:
    """Return the number of threads that a parallel map on this thread uses: 1 within a task."""
    return 1 if hasattr(_task_state, "is_cancelled") else get_thread_count()


@cache
def _get_pool(thread_count: int, pid: int) -> ThreadPoolExecutor:
    """Cached by `pid` too, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(thread_count, "websom")


def iter_parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_pending: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order. Closing the iterator cancels the rest.

    Args:
        function: The task.
        items: Iterated on the calling thread, while the tasks of earlier items run.
        max_pending: Iteration of `items` pauses while this many results are outstanding.
    """
    is_single = isinstance(items, list) and len(items) < 2
    if is_single or (thread_count := get_parallelism()) == 1:
        yield from map(function, items)
        return
    pool = _get_pool(thread_count, os.getpid())
    cancelled = threading.Event()

    def run_task(item: Item) -> Result:
        _task_state.is_cancelled = cancelled.is_set
        return function(item)

    def pop_result() -> Result:
        futures[0].exception()  # wait before popping, so that an interrupt still awaits it
        return futures.popleft().result()

    futures: deque[Future[Result]] = deque()
    try:
        iterator = iter(items)
        while batch := list(islice(iterator, 1 if max_pending else None)):
            with defer_interrupts():  # or a task could be submitted and never awaited
                futures += (pool.submit(run_task, item) for item in batch)
            del batch
            if len(futures) == max_pending:
                yield pop_result()
        while futures:
            yield pop_result()
    finally:
        # After a failure, no running task may write files while the caller cleans up.
        cancelled.set()
        wait([future for future in futures if not future.cancel()])


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function(item)` for each item, in order."""
    return list(iter_parallel_map(function, list(items)))


def run_concurrently[Result](*tasks: Callable[[], Result]) -> list[Result]:
    """Return the result of each task, in order."""
    return parallel_map(lambda task: task(), tasks)


def parallel_map_chunks[Result](
    function: Callable[[slice], Result], total: int, chunk_size: int
) -> list[Result]:
    """Return `function(chunk)` for the consecutive slices of `chunk_size` in `range(total)`."""
    starts = range(0, total, chunk_size)
    return parallel_map(function, [slice(i, min(i + chunk_size, total)) for i in starts])


@contextmanager
def serial_execution(is_cancelled: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Run this thread's parallel maps serially. `raise_if_cancelled` polls `is_cancelled`."""
    _task_state.is_cancelled = is_cancelled
    try:
        yield
    finally:
        del _task_state.is_cancelled


def raise_if_cancelled() -> None:
    """Raise KeyboardInterrupt after Ctrl-C, or CancelledError if the task was cancelled."""
    raise_if_interrupted()
    if hasattr(_task_state, "is_cancelled") and _task_state.is_cancelled():
        raise CancelledError


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread, since its rounding depends on how it splits a product.

    The limit is process-wide, so it is reference-counted.
    """
    global _blas_limit_count, _blas_limiter
    with _blas_lock:
        if not _blas_limit_count:
            _blas_limiter = _get_blas_controller().limit(limits=1, user_api="blas")
        _blas_limit_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limit_count -= 1
            if not _blas_limit_count:
                _blas_limiter.restore_original_limits()
