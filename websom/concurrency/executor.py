"""The interface through which build stages run on local threads or on a Dask cluster."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from websom.concurrency.thread_pool import get_parallelism, iter_parallel_map
from websom.core.arrays import Array


class Executor(Protocol):
    """Runs the tasks of a build stage."""

    @property
    def worker_count(self) -> int:
        """The number of tasks that can run at once. No result may depend on it."""

    def check_access(self, paths: Iterable[Path]) -> None:
        """Raise InputError unless every worker can read the index and `paths`."""

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterable[Result]:
        """Yield `function(item)` in order. `function` must be picklable and idempotent."""

    def share_array(self, array: Array) -> AbstractContextManager[Callable[[], Array]]:
        """Provide a small picklable getter from which a worker reads `array`."""


class ThreadExecutor:
    """The default `Executor`, on this process's thread pool."""

    @property
    def worker_count(self) -> int:
        return get_parallelism()

    def check_access(self, paths: Iterable[Path]) -> None:
        """Threads share the file system view of their process."""

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterable[Result]:
        return iter_parallel_map(function, list(items))

    def share_array(self, array: Array) -> AbstractContextManager[Callable[[], Array]]:
        return nullcontext(partial(np.asarray, array))
