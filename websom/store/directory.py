"""The index directory: file access, the write lock, atomic commits and garbage collection."""

import errno
import gc
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

lazy from filelock import FileLock, Timeout

from websom.codec import file_names
from websom.codec.annotations import AnnotationStore
from websom.codec.array_file import verify_checksum, write_atomically
from websom.codec.file_names import GITIGNORE_FILE, LOCK_FILE, MANIFEST_FILE, MARKER_FILE
from websom.codec.manifest import Manifest, VersionedManifest, decode_manifest, encode_manifest
from websom.codec.records import read_record, write_record
from websom.core.interrupts import track_interrupts
from websom.core.platform import retry_while_in_use, sync_directory
from websom.errors import InputError, StoreError

CommitToken = tuple[int, int, int]  # the manifest file's inode, mtime and size

_OUT_OF_SPACE_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_READ_TIMEOUT_SECONDS = 0.2  # for a manifest that is being replaced


class IndexDirectory:
    """The files of one index, with a cache of their memory maps. It pickles as its path.

    Readers take no lock. Only the holder of the write lock, and its workers, may write.

    Args:
        path: The directory, which need not exist yet.

    Attributes:
        annotations: The tags, topic names and predictions, which anyone may write at any time.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.annotations = AnnotationStore(path)
        self._manifest_path = path / MANIFEST_FILE
        self._manifest_path_text = str(self._manifest_path)  # `os.stat` is faster on a str
        self._records: dict[str, Any] = {}
        self._undeleted_names: set[str] = set()  # of the last garbage collection

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexDirectory, (self.path,)

    def read[Record: tuple[Any, ...]](self, name: str, record_type: type[Record]) -> Record:
        """Memory-map an array file, or return its cached record.

        Args:
            name: The file name.
            record_type: The type of record that the file holds.

        Returns:
            The record, whose arrays are read-only.

        Raises:
            StoreError: If the file is corrupt or has a newer format version.
            OSError: If it cannot be read.
        """
        record: Record | None = self._records.get(name)
        if record is None:
            record = self._records[name] = read_record(self.path / name, record_type)
        return record

    def write(self, record: tuple[Any, ...]) -> str:
        """Write an array file. Writing an equal record again has no effect.

        Args:
            record: The record, whose type selects the file's schema.

        Returns:
            The file name.

        Raises:
            OSError: If the file cannot be written.
        """
        return write_record(self.path, record)

    def verify(self, name: str) -> int:
        """Verify the checksum of an array file.

        Args:
            name: The file name.

        Returns:
            The file size in bytes.

        Raises:
            StoreError: If the checksum does not match.
            OSError: If the file cannot be read.
        """
        return verify_checksum(self.path / name)

    def release_unused(self, live_names: set[str]) -> None:
        """Evict all records but `live_names`. Each file is unmapped with its last reference."""
        cached = list(self._records.items())  # a copy, because other threads may add records
        self._records = {name: record for name, record in cached if name in live_names}

    def get_commit_token(self) -> CommitToken | None:
        """Identify the latest commit with one `stat`, which is cheap enough for every search.

        Returns:
            A value that changes with each commit, or None if there is no commit.

        Raises:
            StoreError: If the directory cannot be read.
        """
        try:
            status = os.stat(self._manifest_path_text)  # noqa: PTH116
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise self.wrap_os_error(error, "read") from error
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read_manifest(self) -> Manifest:
        """Return the manifest of the latest commit. Raises as `read_versioned_manifest` does."""
        return self.read_versioned_manifest().manifest

    def read_versioned_manifest(self) -> VersionedManifest:
        """Read the manifest of the latest commit.

        Returns:
            The manifest, and the format version in which it is stored.

        Raises:
            StoreError: If there is no commit, or the manifest is unreadable, corrupt or too new.
        """
        if self.get_commit_token() is not None:
            try:
                content = retry_while_in_use(self._manifest_path.read_bytes, _READ_TIMEOUT_SECONDS)
                return decode_manifest(content, self._manifest_path)
            except OSError as error:
                raise self.wrap_os_error(error, "read") from error
        if (self.path / MARKER_FILE).exists():
            raise StoreError(
                f"the index in {self.path} is not finished, or its {MANIFEST_FILE} is missing; "
                "run websom index with its sources again"
            )
        if self.path.exists():
            raise StoreError(f"{self.path} is not a WEBSOM index")
        raise StoreError(f"there is no index at {self.path}; create one with websom index SOURCE")

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Hold the exclusive write lock, creating the directory if necessary.

        If the block raises, the last commit stays valid and uncommitted files are deleted. They
        are kept if there are checkpoints and a retry could succeed, as after an interrupt. After
        Ctrl-C, the block can write no further file and cannot commit.

        Raises:
            StoreError: If another writer holds the lock, the path is neither an index nor an
                empty directory, or the index cannot be written.
        """
        lock = FileLock(self.path / LOCK_FILE, blocking=False)
        try:
            was_created = self._initialize_directory()
            with track_interrupts(), lock:
                try:
                    if not (self.path / GITIGNORE_FILE).exists():
                        write_atomically(self.path / GITIGNORE_FILE, [b"*\n"])
                    yield
                except BaseException as error:
                    is_permanent = isinstance(error, InputError | StoreError | OSError)
                    if is_permanent or not any(self.path.glob(f"*{file_names.CHECKPOINT_SUFFIX}")):
                        self._roll_back(was_created)
                    raise
        except Timeout:
            raise StoreError(
                f"another writer holds the lock on {self.path}; try again when it has finished"
            ) from None
        except OSError as error:
            if error.errno in _OUT_OF_SPACE_ERRNOS or self._is_index_error(error):
                raise self.wrap_os_error(error, "write") from error
            raise

    def commit(self, manifest: Manifest) -> None:
        """Atomically replace the manifest, then delete the files that it does not reference.

        Args:
            manifest: The new state, all of whose files have been written.

        Raises:
            OSError: If the manifest cannot be written.
        """

        def prepare_commit(temporary_path: Path) -> None:
            # The file system's clock is too coarse to give two quick commits different tokens.
            os.utime(temporary_path, ns=(time.time_ns(),) * 2)
            sync_directory(self.path)

        write_atomically(self._manifest_path, [encode_manifest(manifest)], prepare_commit)
        sync_directory(self.path)
        self.collect_garbage(manifest.get_file_names())

    def collect_garbage(self, live_names: set[str]) -> None:
        """Delete all array files except `live_names`, and all checkpoints and temporary files."""
        names = (path.name for path in self.path.iterdir())
        self._delete_files(set(filter(file_names.is_collectable, names)) - live_names)

    def retry_deletions(self) -> list[str]:
        """Delete what the last garbage collection could not: Windows keeps a mapped file.

        Call it without the write lock, after this process has released the previous commit.

        Returns:
            A warning if obsolete files remain, or else an empty list.
        """
        if self._undeleted_names:
            gc.collect()  # a reference cycle can keep a file mapped
            with suppress(StoreError), self.acquire_write_lock():
                self._delete_files(self._undeleted_names - self.read_manifest().get_file_names())
        if not self._undeleted_names:
            return []
        return [
            f"removed text may still be on the disk: {len(self._undeleted_names)} obsolete files "
            f"in {self.path} could not be deleted; close the programs that have the index open, "
            "and run websom compact"
        ]

    def read_checkpoint(self, key: str) -> bytes | None:
        """Read a checkpoint.

        Args:
            key: The key that was passed to `write_checkpoint`.

        Returns:
            Its content, or None if it does not exist or names a missing or corrupt array file.
        """
        try:
            content = (self.path / file_names.make_checkpoint_name(key)).read_bytes()
            for name in file_names.find_array_file_names(content):
                self.verify(name)
        except OSError, StoreError:
            return None
        return content

    def write_checkpoint(self, key: str, content: bytes) -> None:
        """Record the result of a finished task until the next commit.

        Args:
            key: A string of any length that identifies the task and all of its inputs.
            content: The result as JSON, which may name array files.

        Raises:
            OSError: If the checkpoint cannot be written.
        """
        write_atomically(self.path / file_names.make_checkpoint_name(key), [content])

    @contextmanager
    def create_temporary_file(self, blocks: Iterable[bytes | memoryview]) -> Iterator[Path]:
        """Write a uniquely named file for remote workers to read, and delete it on exit.

        Args:
            blocks: The file's content.

        Yields:
            The file's path.

        Raises:
            OSError: If the file cannot be written.
        """
        path = self.path / file_names.make_shared_name()
        try:
            write_atomically(path, blocks)
            yield path
        finally:
            with suppress(OSError):  # if a worker has it mapped, garbage collection retries
                path.unlink()

    def wrap_os_error(self, error: OSError, operation: Literal["read", "write"]) -> StoreError:
        """Return the `StoreError` that reports `error`, which occurred during `operation`."""
        return StoreError(f"cannot {operation} the index in {self.path}: {error.strerror}")

    def _delete_files(self, names: set[str]) -> None:
        undeleted_names = set()
        for name in names:
            try:
                (self.path / name).unlink(missing_ok=True)
            except OSError:
                undeleted_names.add(name)
        self._undeleted_names = undeleted_names

    def _is_index_error(self, error: OSError) -> bool:
        """Return whether `error` names this directory, a file in it, or one of its ancestors."""
        path = Path(os.fsdecode(error.filename or ""))
        return path.is_relative_to(self.path) or self.path.is_relative_to(path)

    def _initialize_directory(self) -> bool:
        """Mark the directory as an index, and return whether it had to be created."""
        is_new = not self.path.exists()
        marker_path = self.path / MARKER_FILE
        if not marker_path.exists():
            is_occupied = not is_new and (not self.path.is_dir() or any(self.path.iterdir()))
            # Check the marker again, because a concurrent writer may just have created it.
            if is_occupied and not marker_path.exists():
                raise StoreError(
                    f"{self.path} holds other files and is not a WEBSOM index; "
                    "choose a new or empty directory"
                )
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            marker_path.touch(0o600)
            (self.path / LOCK_FILE).touch(0o600)
        return is_new

    def _roll_back(self, was_created: bool) -> None:
        """Delete the uncommitted files. Without any commit, also undo `_initialize_directory`."""
        with suppress(StoreError, OSError):  # if the manifest is unreadable, nothing is deleted
            if self.get_commit_token() is not None:
                self.collect_garbage(self.read_manifest().get_file_names())
                return
            self.collect_garbage(set())
            if self.annotations.path.exists():  # only the manifest was lost
                return
            for name in (GITIGNORE_FILE, LOCK_FILE, MARKER_FILE):
                (self.path / name).unlink(missing_ok=True)
            if was_created:
                self.path.rmdir()
