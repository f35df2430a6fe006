"""Caching of data that is derived from an immutable object, such as a snapshot or a segment."""

from collections.abc import Callable
from weakref import WeakKeyDictionary


def cache_weakly[Owner, Value](compute: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """Cache `compute(owner)` until `owner` is garbage-collected.

    The result must not refer to `owner`, or neither is ever collected. Concurrent first calls may
    each run `compute`.
    """
    values: WeakKeyDictionary[Owner, Value] = WeakKeyDictionary()

    def get_value(owner: Owner) -> Value:
        if (value := values.get(owner)) is None:
            value = values[owner] = compute(owner)
        return value

    return get_value
