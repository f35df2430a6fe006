"""A pool of reusable Python worker processes that communicate over pipes.

Unlike `multiprocessing`, it works from a notebook, from a script without a `__main__` guard, and
from a Dask worker. Requests are pickled to a worker's standard input. The worker's entry point
defines the format of its responses.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from websom.core.platform import disable_core_dumps, resize_pipe
from websom.errors import WebsomError

# A module-level function that serves requests in the worker. It receives the response stream.
EntryPoint = Callable[[IO[bytes]], None]

_PIPE_BYTES = 1 << 20
_READY = b"R"  # the first byte that a worker writes
_IMPORT_ROOT = Path(__file__).parents[2]


class WorkerStartError(WebsomError):
    """A worker process exited during startup."""


class WorkerProcess:
    """The parent's handle on one worker process.

    Args:
        entry_point: The function that the worker runs.
        environment: Additional environment variables of the worker.

    Attributes:
        process: The subprocess.
        responses: The stream that the entry point writes to.

    Raises:
        WorkerStartError: The process exited before it could run `entry_point`.
    """

    def __init__(self, entry_point: EntryPoint, environment: Mapping[str, str]) -> None:
        script = (
            f"from {__name__} import {run_worker.__name__} as run_worker; "
            f"from {entry_point.__module__} import {entry_point.__name__} as entry_point; "
            "run_worker(entry_point)"
        )
        # The working directory stays off the import path: it may hold the files being indexed.
        import_paths = [*filter(None, sys.path), _IMPORT_ROOT]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", script],
            bufsize=_PIPE_BYTES,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
                "OPENBLAS_NUM_THREADS": "1",
                **environment,
            },
        )
        self._requests = cast(IO[bytes], self.process.stdin)
        self.responses = cast(IO[bytes], self.process.stdout)
        # With a large pipe buffer, the worker continues while the parent waits for the GIL.
        resize_pipe(self.responses, _PIPE_BYTES)
        try:
            is_ready = self.responses.read(len(_READY)) == _READY
        except BaseException:
            self.terminate()
            raise
        if not is_ready:
            exit_status = self.terminate()
            raise WorkerStartError(f"a worker process did not start (exit status {exit_status})")

    def send_request(self, *request: object) -> None:
        """Pickle `request` to the worker. If it has died, reading `responses` will show that."""
        with suppress(OSError):
            pickle.dump(request, self._requests)
            self._requests.flush()

    def terminate(self) -> int:
        """Kill the process, close its pipes, and return its exit status."""
        self.process.kill()
        for pipe in (self._requests, self.responses):
            with suppress(OSError):
                pipe.close()
        return self.process.wait()


class ProcessPool:
    """Starts workers on demand and keeps idle ones for reuse. It is thread-safe.

    The number of workers is bounded only by the number of threads that hold one.

    Args:
        entry_point: The function that each worker runs.
        environment: Additional environment variables of the workers.
    """

    def __init__(self, entry_point: EntryPoint, environment: Mapping[str, str]) -> None:
        self._entry_point, self._environment = entry_point, environment
        self._idle_workers: list[WorkerProcess] = []
        self._lock = threading.Lock()
        self._shutdown_timer: threading.Timer | None = None

    @property
    def has_idle_workers(self) -> bool:
        """Whether a started worker is waiting for a request."""
        return bool(self._idle_workers)

    def acquire_worker(self) -> WorkerProcess:
        """Return an idle or a new worker, which the caller must release or terminate.

        Raises:
            WorkerStartError: A new worker exited during startup.
        """
        with self._lock:
            while self._idle_workers:
                worker = self._idle_workers.pop()
                if worker.process.poll() is None:
                    return worker
                worker.terminate()
        return WorkerProcess(self._entry_point, self._environment)

    def release_worker(self, worker: WorkerProcess) -> None:
        """Return `worker` to the pool. All its responses must have been read."""
        with self._lock:
            self._idle_workers.append(worker)

    def shutdown(self) -> None:
        """Terminate the idle workers. The pool remains usable."""
        with self._lock:
            while self._idle_workers:
                self._idle_workers.pop().terminate()

    def schedule_shutdown(self, delay_seconds: float) -> None:
        """Call `shutdown` after `delay_seconds`, replacing any earlier schedule."""
        with self._lock, suppress(RuntimeError):  # no thread can start during interpreter exit
            if self._shutdown_timer:
                self._shutdown_timer.cancel()
            self._shutdown_timer = threading.Timer(delay_seconds, self.shutdown)
            self._shutdown_timer.daemon = True
            self._shutdown_timer.start()


def run_worker(entry_point: EntryPoint) -> None:
    """Initialize this process as a worker, and run `entry_point`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    responses = os.fdopen(os.dup(1), "wb", 1 << 16)
    os.dup2(2, 1)  # output that a library prints must not corrupt the responses
    disable_core_dumps()  # one would hold private text
    responses.write(_READY)
    responses.flush()
    entry_point(responses)


def receive_request() -> tuple[Any, ...]:
    """In a worker, wait for the next request. Raises EOFError once the parent has exited."""
    request: tuple[Any, ...] = pickle.load(sys.stdin.buffer)
    return request
