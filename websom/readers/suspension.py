"""Detection of process suspension, which invalidates a parser timeout."""

import threading
import time

from websom.readers import limits

_CLOCK_POLL_SECONDS = 0.1
_MIN_SUSPENSION_FRACTION = 0.2  # of the base timeout; a shorter pause can be a busy machine


class SuspensionDetector:
    """Detects that this process was suspended, as by Ctrl-Z or system sleep, from clock jumps.

    A parser's watchdog counts that time too, so a timeout that spans a suspension proves nothing.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._last_time = time.time()
        self._suspension_count = 0
        threading.Thread(target=self._poll_clock, daemon=True).start()

    def count_suspensions(self) -> int:
        """Return the number of suspensions so far."""
        min_seconds = limits.BASE_PARSER_TIMEOUT_SECONDS * _MIN_SUSPENSION_FRACTION
        with self._lock:
            # The monotonic clock stops during system sleep, but on macOS the watchdog does not.
            previous_time = self._last_time
            self._last_time = time.time()
            self._suspension_count += (
                self._last_time - previous_time > min_seconds + _CLOCK_POLL_SECONDS
            )
            return self._suspension_count

    def stop(self) -> None:
        """End the polling thread."""
        self._stopped.set()

    def _poll_clock(self) -> None:
        while not self._stopped.wait(_CLOCK_POLL_SECONDS):
            self.count_suspensions()
