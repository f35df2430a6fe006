"""Run build stages on a Dask cluster whose workers share a file system with this machine."""

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numpy as np

from websom.codec.errors import make_corruption_error
from websom.concurrency.thread_pool import serial_execution, single_threaded_blas
from websom.core.arrays import Array
from websom.core.extras import format_install_command
from websom.errors import InputError, WebsomError
from websom.store.directory import IndexDirectory

CONNECT_TIMEOUT_SECONDS = 5
FIRST_WORKER_TIMEOUT_SECONDS = 20
NO_WORKER_TIMEOUT_SECONDS = 300  # during a build, for a lost worker to return
CANCELLATION_TIMEOUT_SECONDS = 10  # after a failure, for the running tasks to stop
_POLL_SECONDS = 0.5

_RESUME_HINT = "run the same command again to resume"


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    """Connect to a Dask scheduler for the duration of a `with` block.

    Args:
        address: The scheduler's address, such as "tcp://host:8786".

    Yields:
        A `distributed.Client`.

    Raises:
        InputError: Dask is not installed, or `address` is malformed or unreachable.
    """
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError(f"a cluster needs Dask: {format_install_command('distributed')}") from None
    try:  # a Client with a malformed address hangs on exit, or starts a cluster of its own
        host, port = get_address_host_port(address)
    except ValueError:
        host, port = "", 0
    if not (host and 0 < port < 2**16):
        raise InputError(f"{address!r} is not a scheduler's address, such as tcp://HOST:8786")
    try:
        client = cast(Any, Client)(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


class DaskExecutor:
    """An `Executor` on Dask. The scheduler retries the tasks of a worker that dies.

    Its methods raise WebsomError if the scheduler or all workers are lost.

    Args:
        client: A `distributed.Client`.
        directory: The index directory, through which large values reach the workers.

    Raises:
        InputError: `client` is not a running Dask client.
    """

    def __init__(self, client: Any, directory: IndexDirectory) -> None:
        if not hasattr(client, "wait_for_workers"):
            raise InputError(f"client must be a Dask Client, got {type(client).__name__}")
        if client.status != "running":
            raise InputError(f"the Dask client is {client.status}, not running")
        self._client, self._directory = client, directory

    @property
    def worker_count(self) -> int:
        """The number of threads in the cluster."""
        with self._translate_connection_errors():
            return max(sum(self._client.nthreads().values()), 1)

    def check_access(self, paths: Iterable[Path]) -> None:
        """Raise InputError unless workers exist and have this version, the index and `paths`."""
        # Only a new file distinguishes a shared directory from another one with the same path.
        probe_file = self._directory.create_temporary_file([])
        with probe_file as probe, self._translate_connection_errors():
            try:
                self._client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_SECONDS)
            except TimeoutError:
                raise InputError("the Dask cluster has no workers") from None
            labels = {str(path): str(path) for path in paths} | {str(probe): str(probe.parent)}
            errors = self._client.run(_check_worker, version("websom"), labels, on_error="return")
        for worker, error in errors.items():
            # An OSError is from a worker that has just died, which the scheduler handles.
            if error is not None and not isinstance(error, OSError):
                cause = error if isinstance(error, str) else f"cannot run WEBSOM: {error}"
                raise InputError(f"the Dask worker {worker} {cause}")

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` for each of `items`, in order, computed by the workers."""
        from cloudpickle import dumps

        # As bytes, because Dask would unpack a named tuple in search of tasks.
        if not (pickled_items := list(map(dumps, items))):
            return
        pickled_function = dumps(function)
        futures: deque[Any] = deque()
        try:
            # The function can hold a whole map, so it is sent once, in a file. As a future, it
            # would draw all tasks to the one worker that holds it.
            with self._directory.create_temporary_file([pickled_function]) as function_path:
                with self._translate_connection_errors():
                    task = partial(_run_task, function_path, sha256(pickled_function).digest())
                    futures += self._client.map(task, pickled_items, pure=False)
                while futures:
                    yield self._wait_for_result(futures[0])
                    futures.popleft()
        finally:
            self._wait_for_cancellation(futures)

    @contextmanager
    def share_array(self, array: Array) -> Iterator[Callable[[], Array]]:
        """Provide a picklable function that memory-maps a temporary copy of `array`."""
        with self._directory.create_temporary_file([np.ravel(array).view(np.uint8).data]) as path:
            yield partial(_map_shared_array, path, array.dtype.str, array.shape)

    def _wait_for_result(self, future: Any) -> Any:
        from distributed import KilledWorker

        last_worker_time = time.monotonic()
        with self._translate_connection_errors():
            while not _poll_future(future):
                if self._client.nthreads():
                    last_worker_time = time.monotonic()
                elif time.monotonic() - last_worker_time > NO_WORKER_TIMEOUT_SECONDS:
                    raise WebsomError(f"the Dask cluster has lost all its workers; {_RESUME_HINT}")
            if (error := future.exception()) is None:
                return future.result()
        if isinstance(error, KilledWorker):
            raise WebsomError(
                f"Dask workers keep dying on one shard, perhaps out of memory; {_RESUME_HINT}"
            )
        raise error

    def _wait_for_cancellation(self, futures: deque[Any]) -> None:
        """Wait for unfinished tasks, so that none writes a file after garbage collection."""
        deadline = time.monotonic() + CANCELLATION_TIMEOUT_SECONDS
        with suppress(CancelledError, OSError):
            while futures and self._client.status == "running" and time.monotonic() < deadline:
                if _poll_future(futures[0]):
                    futures.popleft()

    @contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except WebsomError:
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise WebsomError(f"lost the Dask scheduler; {_RESUME_HINT}") from error


def _poll_future(future: Any) -> bool:
    """Wait up to `_POLL_SECONDS`, and return whether `future` is done."""
    with suppress(TimeoutError):
        future.exception(_POLL_SECONDS)
    return bool(future.done())


def _run_task(function_path: Path, checksum: bytes, pickled_item: bytes) -> Any:
    """Run one task on a worker. Deleting `function_path` cancels it."""
    pickled_function = function_path.read_bytes()
    if sha256(pickled_function).digest() != checksum:  # unpickle only what the client has sent
        raise make_corruption_error(function_path, "does not match its checksum")
    # Dask decides how many threads run.
    with single_threaded_blas(), serial_execution(lambda: not function_path.exists()):
        return pickle.loads(pickled_function)(pickle.loads(pickled_item))


def _map_shared_array(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    if not all(shape):  # an empty file cannot be mapped
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(path, dtype, "r", shape=shape))


def _check_worker(expected_version: str, labels_by_path: dict[str, str]) -> str | None:
    """Return why this worker cannot run the build, or None if it can."""
    if version("websom") != expected_version:
        return f"has WEBSOM {version('websom')}, but this machine has {expected_version}"
    for path, label in labels_by_path.items():
        if not os.access(path, os.R_OK):
            return (
                f"cannot see {label}; the sources and the index must be on a file system that all "
                "machines share, under the same path"
            )
    return None
