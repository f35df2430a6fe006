"""Every operation that differs between Linux, macOS and Windows."""

import errno
import math
import mmap
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO
lazy import fcntl
lazy import glob
lazy import resource

# From winnt.h. The `stat` module lacks the two that cloud storage providers set.
_FILE_ATTRIBUTE_RECALL_ON_OPEN = 0x40000
_FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS = 0x400000
_CLOUD_ONLY_ATTRIBUTES = (
    stat.FILE_ATTRIBUTE_OFFLINE
    | _FILE_ATTRIBUTE_RECALL_ON_OPEN
    | _FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS
)
_RETRY_INTERVAL_SECONDS = 0.01


def get_cpu_count() -> int:
    """Return the number of cores that this process may use, within its container's CPU quota."""
    return min(os.process_cpu_count() or 1, read_cpu_quota() or sys.maxsize)


@cache
def read_cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the lowest CPU quota of this process's Linux cgroups and their ancestors.

    Args:
        root: The directory that holds `proc` and `sys`.

    Returns:
        The quota in cores, rounded up, or None if there is none.
    """
    quotas = []
    for directory in _iter_cgroup_directories(root):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # cgroup v2, v1
            with suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
                content = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, content.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _iter_cgroup_directories(root: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                mount_point = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                # A container may have its own cgroup mounted as the root.
                cgroup = Path(name.lstrip("/"))
                yield from (mount_point / path for path in (cgroup, *cgroup.parents))


def register_fork_hooks(**hooks: Callable[[], object]) -> None:
    """Pass `hooks` to `os.register_at_fork`. Windows has no fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def disable_core_dumps() -> None:
    """Prevent a crash of this process from writing its memory to disk."""
    if sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def limit_memory(max_bytes: int) -> None:
    """Make allocations fail above `max_bytes`. Only Linux applies RLIMIT_DATA to `mmap`."""
    if sys.platform == "linux":
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if soft_limit == resource.RLIM_INFINITY or soft_limit > max_bytes:
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, hard_limit))


def resize_pipe(pipe: IO[bytes], capacity_bytes: int) -> None:
    """Set the kernel buffer of `pipe` to `capacity_bytes`, where the system allows it."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, capacity_bytes)


def expand_wildcards(argument: str) -> list[str]:
    """Return the paths that a command-line `argument` names. Windows shells expand no wildcard."""
    if sys.platform != "win32" or os.access(argument, os.F_OK):
        return [argument]
    pattern = os.path.expanduser(os.path.expandvars(argument))  # noqa: PTH111
    return sorted(glob.glob(pattern, recursive=True)) or [argument]  # noqa: PTH207


def has_hidden_attribute(status: os.stat_result) -> bool:
    """Return whether Explorer or Finder hides the file with this `status`, whatever its name."""
    return _has_flag(status, stat.FILE_ATTRIBUTE_HIDDEN, stat.UF_HIDDEN)


def is_cloud_only(status: os.stat_result) -> bool:
    """Return whether reading the file with this `status` would download it, as from OneDrive."""
    return _has_flag(status, _CLOUD_ONLY_ATTRIBUTES, stat.SF_DATALESS)


def _has_flag(status: os.stat_result, windows_mask: int, macos_mask: int) -> bool:
    return bool(
        getattr(status, "st_file_attributes", 0) & windows_mask
        or getattr(status, "st_flags", 0) & macos_mask
    )


def map_file(descriptor: int) -> mmap.mmap:
    """Map a whole file read-only. The mapping outlives `descriptor`."""
    if sys.platform == "win32":
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    # By default a mapping keeps a descriptor, and an index can have more files than the limit.
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ, trackfd=False)


def retry_while_in_use[Result](operation: Callable[[], Result], timeout_seconds: float) -> Result:
    """Call `operation` until it raises no PermissionError.

    Windows and its network shares deny replacing a file that a reader or a virus scanner has open,
    and opening one that is being replaced.

    Args:
        operation: The file operation.
        timeout_seconds: How long to retry.

    Returns:
        The result of `operation`.

    Raises:
        PermissionError: Access is still denied after `timeout_seconds`.
    """
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation()
        time.sleep(_RETRY_INTERVAL_SECONDS)
    return operation()


def sync_directory(path: Path) -> None:
    """Make the entries of the directory `path` durable, and all files that were fsynced before.

    On macOS, `fsync` leaves data in the drive's cache. F_FULLFSYNC flushes that whole cache, so one
    call serves all files. Windows cannot open a directory this way, and NTFS journals its entries.

    Raises:
        OSError: The device reports a write error.
    """
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            with suppress(OSError):  # some file systems, such as SMB, support only fsync
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # unsupported for a directory
            raise
    finally:
        os.close(descriptor)


def is_owned_by_another_user(path: Path) -> bool:
    """Return whether `path` belongs to another account. Windows reports no owner."""
    return sys.platform != "win32" and path.stat().st_uid != os.geteuid()


def inherit_permissions(descriptor: int, directory: Path) -> None:
    """Give an open file the owner, group and read and write permissions of `directory`.

    It changes only what this account and the file system allow. On Windows, a new file already
    inherits the directory's access control list.
    """
    if sys.platform == "win32":
        return
    expected = directory.stat()
    actual = os.fstat(descriptor)
    mode = expected.st_mode & 0o066 | 0o600
    if actual.st_uid != expected.st_uid:
        with suppress(OSError):  # only root may
            os.fchown(descriptor, expected.st_uid, -1)
    if actual.st_gid != expected.st_gid:
        try:
            os.fchown(descriptor, -1, expected.st_gid)
        except OSError:  # another group gets no more than everyone does
            mode = mode & 0o606 | (mode & 0o006) << 3
    with suppress(OSError):
        os.fchmod(descriptor, mode)


def open_without_links(path: Path) -> IO[bytes]:
    """Open the absolute `path`, or raise `OSError` if any of its components is a link."""
    if os.open not in os.supports_dir_fd:  # Windows, which cannot rename an open file
        file = path.open("rb")
        if path.resolve() != path or not os.path.samestat(os.fstat(file.fileno()), path.lstat()):
            file.close()
            raise OSError(f"{path} leads through a link")
        return file
    # O_PATH and O_SEARCH need no permission to list the directory.
    search_flag = getattr(os, "O_PATH", getattr(os, "O_SEARCH", os.O_RDONLY))
    directory_flags = search_flag | os.O_DIRECTORY | os.O_NOFOLLOW
    directory = os.open(path.anchor, directory_flags)
    try:
        for name in path.parts[1:-1]:
            parent, directory = directory, os.open(name, directory_flags, dir_fd=directory)
            os.close(parent)
        extra_flags = os.O_NOFOLLOW | os.O_NONBLOCK  # opening a FIFO would block
        return open(
            path.name,
            "rb",
            opener=lambda name, flags: os.open(name, flags | extra_flags, dir_fd=directory),
        )
    finally:
        os.close(directory)
