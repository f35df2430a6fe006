"""The resources that the stages of one write share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from websom.concurrency.executor import Executor, ThreadExecutor
from websom.concurrency.shard_dispatcher import ShardDispatcher
from websom.indexing.report import ProgressTracker


@dataclass(frozen=True)
class WriteContext:
    """Where the stages of a write run, and where they report their progress."""

    executor: Executor
    progress: ProgressTracker
    dispatcher: ShardDispatcher = field(default_factory=ShardDispatcher)

    def allow_offloading[Item, Result](
        self, function: Callable[[Item], Result], can_offload: Callable[[Item], bool]
    ) -> Callable[[Item], Result]:
        """Wrap `function` so that items that pass `can_offload` may run in a worker process."""
        if isinstance(self.executor, ThreadExecutor):
            return partial(self.dispatcher.run, function, can_offload)
        return function  # a cluster has processes of its own

    def run_stage[Item, Result](
        self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `function(item)` for each of `items`, with progress under the name `stage`."""
        if items:
            self.progress.start_stage(stage, len(items))
        results = []
        for result in self.executor.map(function, items):
            self.progress.advance(1)
            results.append(result)
        return results
