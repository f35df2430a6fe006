"""Admission control, so that no client and no type of request can occupy the whole server.

A running request cannot be preempted, and each one competes for the GIL. So ordinary requests,
expensive requests and export chunks have separate concurrency limits, with a FIFO queue for each
client. A slot is held only while a response is computed, never while it is sent.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

from flask import g, request
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import TooManyRequests

MAX_PENDING_REQUESTS = 200  # for each client and route
MAX_PENDING_EXPENSIVE_REQUESTS = 16  # for each client

# A request above any of these limits is expensive.
_MAX_ORDINARY_HITS = 100
_MAX_ORDINARY_EXPLAINED_HITS = 10
_MAX_ORDINARY_PHRASES = 2
_MAX_ORDINARY_VALUES = 20
_MAX_ORDINARY_CHARACTERS = 2000

_CHUNK_CHARACTERS = 2**16


class _ExpensiveSlotRequiredError(Exception):
    """Aborts a view that runs in an ordinary slot, so that it restarts in an expensive one."""


def require_expensive_slot() -> None:
    """Restart the current view in an expensive slot, unless it has one. Call before any write."""
    if not g.has_expensive_slot:
        raise _ExpensiveSlotRequiredError


class _KeyedSemaphore:
    """A FIFO semaphore for each key. An unused key takes no memory.

    Args:
        slot_count: The number of concurrent holders of one key.
        max_pending: The maximum number of holders and waiters of one key, or None for no limit.
    """

    def __init__(self, slot_count: int, max_pending: int | None = None) -> None:
        self._slot_count, self._max_pending = slot_count, max_pending
        self._lock = threading.Lock()
        # The first `slot_count` entries of a queue are the holders.
        self._queues: dict[Hashable, deque[threading.Lock]] = {}

    @contextmanager
    def acquire(self, key: Hashable = None) -> Iterator[None]:
        """Hold a slot of `key`, or raise `TooManyRequests` if its queue is full."""
        waiter = threading.Lock()
        with self._lock:
            queue = self._queues.setdefault(key, deque())
            if len(queue) == self._max_pending:
                raise TooManyRequests(
                    f"this client already has {len(queue)} such requests pending; "
                    "retry when one has finished",
                    retry_after=1,
                )
            if len(queue) >= self._slot_count:
                waiter.acquire()
            queue.append(waiter)
        try:
            waiter.acquire()
            yield
        finally:
            with self._lock:
                was_holder = queue.index(waiter) < self._slot_count
                queue.remove(waiter)
                if was_holder and len(queue) >= self._slot_count:
                    queue[self._slot_count - 1].release()
                if not queue:
                    del self._queues[key]


class Scheduler:
    """The concurrency limits of one app. A client is an IP address."""

    def __init__(self) -> None:
        # The limit by route confines costs that parameters do not reveal, such as a huge document.
        self._route_slots = _KeyedSemaphore(2, MAX_PENDING_REQUESTS)
        self._client_slots, self._total_slots = _KeyedSemaphore(4), _KeyedSemaphore(8)
        self._client_expensive_slots = _KeyedSemaphore(1, MAX_PENDING_EXPENSIVE_REQUESTS)
        self._total_expensive_slots = _KeyedSemaphore(2)
        self._client_stream_slots, self._total_stream_slots = _KeyedSemaphore(1), _KeyedSemaphore(1)

    def limit_view(self, view: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a Flask `view` so that it waits for a slot, or responds 429 if the queue is full."""

        @wraps(view)
        def run_view(**arguments: Any) -> Any:
            client = request.remote_addr
            parameters = request.values if request.method == "POST" else request.args
            phrase_count = _count_phrases(parameters)
            route = request.path, bool(phrase_count)  # a phrase can scan the whole index
            g.has_expensive_slot = False
            if phrase_count <= _MAX_ORDINARY_PHRASES and not _is_expensive_request(parameters):
                with (
                    suppress(_ExpensiveSlotRequiredError),
                    self._route_slots.acquire((client, route)),
                    self._client_slots.acquire(client),
                    self._total_slots.acquire(),
                ):
                    return view(**arguments)
            with (
                self._client_expensive_slots.acquire(client),
                self._total_expensive_slots.acquire(),
            ):
                g.has_expensive_slot = True
                return view(**arguments)

        return run_view

    def limit_stream(self, records: Iterator[str], client: str | None) -> Iterator[str]:
        """Compute a streamed response in chunks, round-robin with all other streams.

        Args:
            records: The lazily computed parts of the response body.
            client: The client's address.

        Yields:
            The concatenation of `records`, in chunks.
        """
        while True:
            chunk, length = [], 0
            with self._client_stream_slots.acquire(client), self._total_stream_slots.acquire():
                for record in records:
                    chunk.append(record)
                    if (length := length + len(record)) >= _CHUNK_CHARACTERS:
                        break
            if not chunk:
                return
            yield "".join(chunk)


def _count_phrases(parameters: MultiDict[str, str]) -> int:
    return sum(bool(text) for name in ("require", "exclude") for text in parameters.getlist(name))


def _is_expensive_request(parameters: MultiDict[str, str]) -> bool:
    """Predict from the current request's parameters, which have not been validated yet."""
    values = [value for name_values in parameters.listvalues() for value in name_values]
    max_hits = _MAX_ORDINARY_EXPLAINED_HITS if "explain" in parameters else _MAX_ORDINARY_HITS
    return (
        "members" in parameters
        or max(parameters.getlist("k", int), default=0) > max_hits
        or len(values) > _MAX_ORDINARY_VALUES
        or sum(map(len, values)) > _MAX_ORDINARY_CHARACTERS
    )
