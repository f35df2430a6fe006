"""The results of expensive computations, cached for as long as their commit is in use."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary

from websom.explore import Atlas

from .scheduler import require_expensive_slot


class CommitCache[Value]:
    """A thread-safe LRU cache for each commit. A value must not refer to its `Atlas`.

    Args:
        max_size: The maximum number of values for one commit.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._lock = threading.Lock()
        self._entries: WeakKeyDictionary[Atlas, OrderedDict[Hashable, Value]] = WeakKeyDictionary()

    def get_or_compute(self, atlas: Atlas, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`. On a miss, `compute` runs in an expensive slot.

        A miss in an ordinary slot restarts the view, so call this before any write.
        """
        with self._lock:
            entries = self._entries.setdefault(atlas, OrderedDict())
            if key in entries:
                entries.move_to_end(key)
                return entries[key]
        require_expensive_slot()
        value = compute()
        with self._lock:
            entries[key] = value
            if len(entries) > self._max_size:
                entries.popitem(last=False)
        return value
