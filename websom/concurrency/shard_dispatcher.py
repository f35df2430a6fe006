"""Offloads large shards to worker processes, because converting rows to arrays holds the GIL."""

import os
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import IO, Any

from websom.concurrency.process_pool import ProcessPool, WorkerStartError, receive_request
from websom.concurrency.thread_pool import raise_if_cancelled

_MAX_CONCURRENT_SHARDS = 6  # each needs about 0.5 GB of memory
_CANCELLATION_POLL_SECONDS = 0.1


class ShardDispatcher:
    """Runs the shards of one write: one at a time in this process, the others in workers."""

    def __init__(self) -> None:
        self._shard_slots = threading.Semaphore(_MAX_CONCURRENT_SHARDS)
        self._local_slot = threading.Lock()
        self._pool = ProcessPool(serve_shards, {"WEBSOM_THREADS": "1"})

    @property
    def has_idle_workers(self) -> bool:
        """Whether a worker is available without the cost of starting one."""
        return self._pool.has_idle_workers

    def run[Item, Result](
        self, function: Callable[[Item], Result], can_offload: Callable[[Item], bool], item: Item
    ) -> Result:
        """Compute `function(item)`, in a worker if this process is busy with another shard.

        Args:
            function: A picklable function without side effects that prevent a retry.
            can_offload: Whether an item may be sent to a worker.
            item: The shard.

        Returns:
            The result of `function`. Its exceptions propagate.
        """
        with self._shard_slots:
            raise_if_cancelled()
            if self._local_slot.acquire(blocking=False):
                try:
                    return function(item)
                finally:
                    self._local_slot.release()
            if can_offload(item):
                # A worker exits on any exception. The retry below raises it in this process.
                with suppress(EOFError, OSError, pickle.UnpicklingError, WorkerStartError):
                    return self._run_in_worker(function, item)
            return function(item)

    def shutdown(self) -> None:
        """Terminate the workers. No call of `run` may be in progress."""
        self._pool.shutdown()

    def _run_in_worker[Item, Result](
        self, function: Callable[[Item], Result], item: Item
    ) -> Result:
        worker = self._pool.acquire_worker()
        # Another thread blocks on the pipe, so that this one can poll for cancellation.
        with ThreadPoolExecutor(1) as receiver:
            try:
                worker.send_request(function, item)
                response = receiver.submit(pickle.load, worker.responses)
                while not wait([response], _CANCELLATION_POLL_SECONDS).done:
                    raise_if_cancelled()
                result: Result = response.result()
            except BaseException:
                worker.terminate()
                raise
        self._pool.release_worker(worker)
        return result


def serve_shards(responses: IO[bytes]) -> None:
    """The entry point of a shard worker: pickle `function(item)` for each request.

    Requests run on a second thread. The main thread keeps reading, so the worker exits as soon as
    its parent does.
    """

    def handle_request(function: Callable[[Any], Any], item: Any) -> None:
        pickle.dump(function(item), responses)
        responses.flush()

    threading.excepthook = lambda _: os._exit(1)
    try:
        while True:
            threading.Thread(target=handle_request, args=receive_request()).start()
    finally:
        os._exit(0)
