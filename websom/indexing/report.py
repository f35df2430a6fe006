"""What a write tells its caller: progress while it runs, and a report when it ends."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from websom.concurrency.thread_pool import raise_if_cancelled
from websom.readers import Note, Problem

# Called as `progress(stage, done, total)`, from any thread. `total` is None if it is unknown.
ProgressCallback = Callable[[str, int, int | None], None]
OCR_STAGE = "Recognizing text"


@dataclass
class Report:
    """What a build or an update did.

    Attributes:
        added: The number of documents with a new id.
        changed: The number of documents that replaced one with the same id.
        removed: The number of deleted documents.
        repeats: The number of exact duplicates, ids included, that were left out.
        wordless: The number of new documents without a term on the word map. Their words are
            still searchable.
        trained: Whether the maps were trained, which changes `map_version`.
        problems: What was not read, and why.
        notes: What the readers inferred, such as which column is the text.
        warnings: Sources that seem unreachable, and whose documents were therefore kept.
    """

    added: int = 0
    changed: int = 0
    removed: int = 0
    repeats: int = 0
    wordless: int = 0
    trained: bool = False
    problems: list[Problem] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def get_alerts(self) -> list[str]:
        """Return the messages to log: all warnings, and the first file that failed."""
        failures = [problem for problem in self.problems if problem.failed]
        if not failures:
            return list(self.warnings)
        first, *others = failures
        suffix = f" (and {len(others):,} more: see index.report)" if others else ""
        return [*self.warnings, f"could not read {first.file}: {first.cause}{suffix}"]


class ProgressTracker:
    """Sums the progress of a stage over threads, and passes it to `callback`, if there is one."""

    def __init__(self, callback: ProgressCallback | None = None) -> None:
        self._callback = callback
        self._lock = threading.Lock()
        self._stage, self._done = "", 0
        self._total: int | None = None
        self._ocr_done = self._ocr_total = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgressTracker, ()  # another process cannot reach the callback

    def start_stage(self, stage: str, total: int | None = None) -> None:
        """Begin the stage named `stage`, which has `total` units of work."""
        self._stage, self._done, self._total = stage, 0, total
        self.advance(0)

    def advance_ocr(self, done_count: int, found_count: int) -> None:
        """Add to the recognized and the found pages of OCR, which runs during the present stage."""
        if self._callback:
            with self._lock:
                self._ocr_done += done_count
                self._ocr_total += found_count
                self._callback(OCR_STAGE, self._ocr_done, self._ocr_total)

    def advance(self, amount: int, min_done: int = 0) -> None:
        """Add `amount` to the work done, and raise it to `min_done`. A cancellation point."""
        raise_if_cancelled()
        if self._callback:
            with self._lock:
                self._done = max(self._done + amount, min_done)
                self._callback(self._stage, min(self._done, self._total or self._done), self._total)
