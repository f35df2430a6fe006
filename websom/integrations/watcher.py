"""Keep an index current: update it when the operating system reports a change of its sources."""

import math
import os
import stat
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from watchfiles import Change, watch

from websom.codec.file_names import MARKER_FILE
from websom.errors import InputError
from websom.index import Index
from websom.indexing.report import Report
from websom.readers.path_filter import PathFilter
from websom.store.source_paths import locate_source
from websom.sync.sources import resolve_source_path

type _Events = set[tuple[Change, str]]
type _FileState = tuple[int, ...] | None

_TICK_MILLISECONDS, _STEP_MILLISECONDS = 500, 100
_QUIET_SECONDS = 0.45  # without an event, which ends a burst; just under one tick
_MAX_DELAY_SECONDS = 10  # after which a burst that goes on is committed
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1, 60
_FALLBACK_INTERVAL_SECONDS = 10  # between updates, if there are no events
_MAX_POLLING_CPU_SHARE = 0.002
_MAX_ALERTS = 10  # of one update


@dataclass
class _Burst:
    """The monotonic times of the changes that are not committed yet."""

    start: float
    last_change: float
    last_deletion: float = -math.inf


class SourceWatcher:
    """Updates an index after each burst of changes to its sources.

    Directories are watched through file system events. Sources that are files are polled with
    `stat`, since editors replace a file, and so are the directories themselves, which may be
    deleted, recreated or mounted.

    Args:
        index: The index. Sources that another process adds to it are watched too.
        on_update: Called with the report and the duration in seconds of each update that changed a
            document.
        on_warning: Called with a message if an update fails, has a new warning or cannot read
            another file, and if events are unavailable.
        keep, replace: As for `Index.update`. A large removal is never confirmed.
    """

    def __init__(
        self,
        index: Index,
        on_update: Callable[[Report, float], None],
        on_warning: Callable[[str], None],
        *,
        keep: bool = False,
        replace: bool = False,
    ) -> None:
        self._index, self._on_update, self._on_warning = index, on_update, on_warning
        self._keep, self._replace = keep, replace
        self._stop_event = threading.Event()
        self._burst: _Burst | None = None
        self._retry_time, self._retry_seconds = 0.0, _MIN_RETRY_SECONDS
        self._last_error = ""
        self._last_alerts = _list_alerts(index.report or Report())
        self._filters: dict[Path, PathFilter] = {}  # by source
        self._states: dict[Path, _FileState] = {}
        self._poll_time = 0.0

    def run(self) -> None:
        """Update the index at once, and then after each burst, until `stop` is called."""
        self._poll_sources()
        while not self._stop_event.is_set():
            directories = self._get_directories()
            with closing(self._iter_events(list(directories))) as batches:
                for batch_number, events in enumerate(batches):
                    # The watches exist from the first batch on, so this update misses nothing.
                    if not batch_number:
                        self._record_change()
                    self._record_events(events, directories)
                    self._poll_sources()
                    self._update_if_due()
                    # A directory that is recreated can get the same inode, but has no watch.
                    is_deleted = any((Change.deleted, str(path)) in events for path in directories)
                    if is_deleted or directories != self._get_directories():
                        break

    def stop(self) -> None:
        """Make `run` return after the present update. Any thread may call it."""
        self._stop_event.set()

    def _iter_events(self, directories: list[Path]) -> Generator[_Events]:
        """Yield the events under `directories` about twice a second, even if there are none."""
        if directories:
            has_started = False
            try:
                for events in watch(
                    *directories,
                    watch_filter=None,
                    debounce=_TICK_MILLISECONDS,
                    step=_STEP_MILLISECONDS,
                    stop_event=self._stop_event,
                    rust_timeout=_TICK_MILLISECONDS,
                    yield_on_timeout=True,
                    ignore_permission_denied=True,
                ):
                    has_started = True
                    yield events
            except (OSError, RuntimeError, UnicodeError) as error:
                if has_started:  # as for a file name that is not UTF-8: `run` starts a new watch
                    return
                self._on_warning(
                    f"cannot watch for file system events ({error}); "
                    f"updating every {_FALLBACK_INTERVAL_SECONDS} s instead"
                )
        scan_time = time.monotonic()
        while not self._stop_event.wait(_TICK_MILLISECONDS / 1000):
            if directories and time.monotonic() >= scan_time:
                scan_time = time.monotonic() + _FALLBACK_INTERVAL_SECONDS
                self._record_change()
            yield set()

    def _get_directories(self) -> dict[Path, _FileState]:
        return {path: state for path, state in self._states.items() if state and state[0]}

    def _poll_sources(self) -> None:
        """Reload the list of sources, and record a change if the state of one differs."""
        if (start_time := time.monotonic()) < self._poll_time:
            return
        cpu_time = time.thread_time()
        with suppress(Exception):  # the next update reports an unreadable index
            sources = self._index.get_searcher().snapshot.manifest.sources
            self._filters = {
                resolve_source_path(locate_source(source, self._index.path)): PathFilter(
                    source.options.get("include", ()),
                    source.options.get("exclude", ()),
                    bool(source.options.get("ocr")),
                )
                for source in sources
            }
        states = {path: _get_file_state(path) for path in self._filters}
        if states != self._states:
            self._states = states
            self._record_change()
        interval = (time.thread_time() - cpu_time) / _MAX_POLLING_CPU_SHARE
        self._poll_time = start_time + min(interval, _MAX_DELAY_SECONDS)

    def _record_events(self, events: _Events, directories: Mapping[Path, _FileState]) -> None:
        for is_deletion in True, False:
            paths = (Path(p) for change, p in events if (change == Change.deleted) == is_deletion)
            if any(self._is_relevant(path, directories) for path in paths):
                self._record_change(is_deletion)

    def _record_change(self, is_deletion: bool = False) -> None:
        now = time.monotonic()
        self._burst = self._burst or _Burst(now, now)
        self._burst.last_change = now
        if is_deletion:
            self._burst.last_deletion = now

    def _is_relevant(self, path: Path, directories: Mapping[Path, _FileState]) -> bool:
        """Return whether an update could read `path`, which may no longer exist."""
        if path.is_relative_to(self._index.path) or _is_own_output(path):
            return False
        return any(
            _passes_filter(path, root, self._filters[root])
            for root in (path, *path.parents)
            if root in directories and root in self._filters
        )

    def _update_if_due(self) -> None:
        now = time.monotonic()
        burst = self._burst
        if burst is None or now < self._retry_time:
            return
        has_ended = now - burst.last_change >= _QUIET_SECONDS
        if not has_ended and now - burst.start < _MAX_DELAY_SECONDS:
            return
        # A slow `rm -r` is judged whole: each of its parts might pass the mass removal guard.
        is_deleting = not has_ended and now - burst.last_deletion < _MAX_DELAY_SECONDS / 2
        try:
            self._update_index(keep=self._keep or is_deleting)
        except InputError as error:  # only another change can resolve it
            self._report_error(str(error))
            with suppress(Exception):  # a refused removal does not hold back new documents
                self._update_index(keep=True)
        except Exception as error:  # such as another writer's lock, or a full disk
            self._report_error(str(error) or type(error).__name__)
            self._retry_time = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _MAX_RETRY_SECONDS)
            return
        else:
            self._last_error = ""
        self._retry_seconds, self._burst = _MIN_RETRY_SECONDS, None
        if is_deleting:
            self._record_change(is_deletion=True)

    def _update_index(self, keep: bool) -> None:
        start_time = time.perf_counter()
        report = self._index.update(keep=keep, replace=self._replace)
        alerts = _list_alerts(report)
        new_alerts = sorted(alerts - self._last_alerts)
        self._last_alerts = alerts
        for alert in new_alerts[:_MAX_ALERTS]:
            self._on_warning(alert)
        if omitted_count := len(new_alerts[_MAX_ALERTS:]):
            self._on_warning(f"{omitted_count:,} more; `websom info` lists the unread files")
        if report.added or report.changed or report.removed:
            self._on_update(report, time.perf_counter() - start_time)

    def _report_error(self, message: str) -> None:
        if message != self._last_error:
            self._last_error = message
            self._on_warning(f"the update failed: {message}")


def _list_alerts(report: Report) -> set[str]:
    failures = (problem for problem in report.problems if problem.failed)
    return {*report.warnings, *(f"could not read {file}: {cause}" for file, cause, _ in failures)}


def _get_file_state(path: Path) -> _FileState:
    """Return (is_directory, identity..., and a file's version), or None if `path` is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return True, status.st_dev, status.st_ino
    return False, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_own_output(path: Path) -> bool:
    """Return whether `path` is this process's log, such as nohup.out, which each update extends."""
    with suppress(OSError):
        status = path.stat()
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def _passes_filter(path: Path, root: Path, path_filter: PathFilter) -> bool:
    """Return whether the file walker would visit `path` under the source directory `root`."""

    def is_visited(directory: Path) -> bool:
        name = directory.relative_to(root).as_posix()
        is_maildir = os.path.isdir(directory / "cur")  # noqa: PTH112
        if path_filter.check_directory(name, is_maildir=is_maildir):
            return False
        return not os.path.lexists(directory / MARKER_FILE)  # another index

    if path == root:
        return True
    relative_path = path.relative_to(root)
    if not all(is_visited(root / parent) for parent in relative_path.parents[:-1]):
        return False
    if not path_filter.check_file(relative_path.as_posix()):
        return True
    return not os.path.isfile(path) and is_visited(path)  # noqa: PTH113
