"""Reliable handling of Ctrl-C.

Python raises KeyboardInterrupt in whatever Python code the main thread runs next. In a finalizer
or a ctypes callback the exception is discarded, and C code may replace it with another one. So a
write records the interrupt and checks for it before it commits, and unsafe code defers it.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from websom.core.platform import register_fork_hooks


@dataclass(eq=False)
class _InterruptHandler:
    """A SIGINT handler that wraps the application's own, which still decides what Ctrl-C does."""

    previous: Callable[[int, FrameType | None], object]
    stops_all_threads: bool
    is_deferring: bool = False
    is_pending: bool = False
    has_raised: bool = False

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        self.is_pending = True
        if not self.is_deferring:
            self.deliver_pending(frame)

    def deliver_pending(self, frame: FrameType | None = None) -> None:
        if self.is_pending:
            self.is_pending = False
            try:
                self.previous(signal.SIGINT, frame)
            except KeyboardInterrupt:
                self.has_raised = True
                raise


_handler: _InterruptHandler | None = None


@contextmanager
def track_interrupts(*, stops_all_threads: bool = False) -> Iterator[None]:
    """Record a KeyboardInterrupt in the block, for `raise_if_interrupted`.

    It has no effect outside the main thread, if SIGINT is ignored, or inside another such block.

    Args:
        stops_all_threads: Whether `raise_if_interrupted` raises in other threads too. That suits
            only a process that exits on Ctrl-C.

    Raises:
        KeyboardInterrupt: In place of any error that follows an interrupt.
    """
    global _handler
    if (
        _handler
        or not _is_main_thread()
        or not callable(previous := signal.getsignal(signal.SIGINT))
    ):
        yield
        return
    handler = _InterruptHandler(previous, stops_all_threads)
    try:
        _handler = handler
        signal.signal(signal.SIGINT, handler)
        yield
    except Exception:
        raise_if_interrupted()
        raise
    finally:
        handler.is_deferring = True
        _restore_handler()
        handler.deliver_pending()


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Postpone Ctrl-C until the block ends, or calls `raise_if_interrupted`."""
    with track_interrupts():
        handler = _handler
        if handler is None or handler.is_deferring or not _is_main_thread():
            yield
            return
        try:
            handler.is_deferring = True
            yield
        finally:
            handler.is_deferring = False
            handler.deliver_pending()


def raise_if_interrupted() -> None:
    """Raise KeyboardInterrupt if one is deferred, or was raised under `track_interrupts`."""
    if handler := _handler:
        if is_main_thread := _is_main_thread():
            handler.deliver_pending()
        if handler.has_raised and (is_main_thread or handler.stops_all_threads):
            raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore_handler() -> None:
    global _handler
    _handler = None
    if isinstance(installed := signal.getsignal(signal.SIGINT), _InterruptHandler):
        signal.signal(signal.SIGINT, installed.previous)


register_fork_hooks(after_in_child=_restore_handler)
