"""Locks that a forked child finds released, because the thread that held one does not survive."""

import threading
from typing import Any
from weakref import WeakSet

from websom.core.platform import register_fork_hooks

_locks: WeakSet[Any] = WeakSet()


def create_lock() -> threading.Lock:
    """Return a `threading.Lock` that is reset in a forked child."""
    _locks.add(lock := threading.Lock())
    return lock


def create_reentrant_lock() -> threading.RLock:
    """Return a `threading.RLock` that is reset in a forked child."""
    _locks.add(lock := threading.RLock())
    return lock


def _reset_locks() -> None:
    for lock in _locks:
        lock._at_fork_reinit()  # as `logging` and `threading` do with theirs


register_fork_hooks(after_in_child=_reset_locks)
