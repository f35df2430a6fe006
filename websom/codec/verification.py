"""Remembers which array files have a verified checksum, so that an open need not read them.

The writer stores a marker in the fractional seconds of a file's mtime, which any later write
resets. A copy can lose the marker. A reader never modifies an index, so it records its verification
of such a file in the user's cache directory.
"""

import os
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest
lazy from platformdirs import user_cache_path

_NANOSECONDS_PER_SECOND = 10**9


def set_verification_marker(path: Path) -> None:
    """Mark the array file `path`, which the caller has just written, as verified."""
    with suppress(OSError):
        status = path.stat()
        whole_seconds_ns = status.st_mtime_ns - status.st_mtime_ns % _NANOSECONDS_PER_SECOND
        os.utime(path, ns=(status.st_atime_ns, whole_seconds_ns + _compute_marker(path)))


def needs_verification(path: Path, status: os.stat_result) -> bool:
    """Return whether the array file `path`, which has `status`, may have been modified."""
    fraction_ns = status.st_mtime_ns % _NANOSECONDS_PER_SECOND
    if fraction_ns == _compute_marker(path):
        return False
    # Archives and container images truncate the mtime. A write since then would have left a
    # fraction, if the file system stores one, as its ctime shows.
    stores_fractions = status.st_ctime_ns % _NANOSECONDS_PER_SECOND != 0
    if not fraction_ns and (stores_fractions or not os.access(path, os.W_OK)):
        return False
    return not os.access(_get_record_path(path, status), os.F_OK)


def record_verification(path: Path, status: os.stat_result) -> None:
    """Record that the array file `path` is intact for as long as it has `status`."""
    record_path = _get_record_path(path, status)
    with suppress(OSError):
        record_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        record_path.touch()


def _compute_marker(path: Path) -> int:
    """Derive 1 to 999,999 microseconds from the checksum, and return them in nanoseconds."""
    return (int(path.stem[:8], 16) % 999_999 + 1) * 1000


def _get_record_path(path: Path, status: os.stat_result) -> Path:
    key = path.name, status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    name = xxh3_128_hexdigest(repr(key).encode())
    return user_cache_path("websom", appauthor=False) / "verified" / name
