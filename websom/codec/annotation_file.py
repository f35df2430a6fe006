"""The SQLite file that holds an index's annotations: its schema, transactions and revision.

Each transaction has its own connection, so nothing is shared between threads or across a fork. The
journal is a rollback journal, because WAL mode needs a writable directory even to read.
"""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
lazy import sqlite3

from websom.codec.errors import make_version_error
from websom.codec.file_names import ANNOTATIONS_FILE
from websom.concurrency.locks import create_lock
from websom.core.platform import inherit_permissions, sync_directory
from websom.errors import StoreError

ANNOTATIONS_VERSION = 1

# Columns named `ids`, `sequences`, `header` and `record` hold JSON.
_SCHEMA = (
    "CREATE TABLE state (revision INTEGER NOT NULL, next_sequence INTEGER NOT NULL)",
    "INSERT INTO state VALUES (0, 1)",
    "CREATE TABLE tags (tag INTEGER PRIMARY KEY, name TEXT NOT NULL, folded TEXT NOT NULL UNIQUE)",
    """CREATE TABLE assignments (tag INTEGER NOT NULL, id TEXT NOT NULL, sequence INTEGER NOT NULL,
        PRIMARY KEY (tag, id)) WITHOUT ROWID""",
    """CREATE TABLE changes (change INTEGER PRIMARY KEY AUTOINCREMENT, nonce INTEGER NOT NULL,
        id_count INTEGER NOT NULL, is_undoable INTEGER NOT NULL)""",
    """CREATE TABLE edits (change INTEGER NOT NULL, name TEXT NOT NULL,
        is_addition INTEGER NOT NULL, ids BLOB NOT NULL, sequences BLOB NOT NULL)""",
    "CREATE INDEX edits_by_change ON edits (change)",
    "CREATE TABLE topic_names (key TEXT PRIMARY KEY, record BLOB NOT NULL)",
    """CREATE TABLE predictions (field TEXT PRIMARY KEY, nonce INTEGER NOT NULL,
        header BLOB NOT NULL, records BLOB NOT NULL)""",
    f"PRAGMA user_version = {ANNOTATIONS_VERSION}",
)
_BUSY_TIMEOUT_SECONDS = 60.0
_MTIME_RESOLUTION_NS = 2_500_000_000  # FAT rounds to 2 s

# Closing any descriptor of a file drops this process's POSIX locks on it, including SQLite's.
_creation_lock = create_lock()


def create_nonce() -> int:
    """Return a positive random number. Unlike a counter, it tells diverged copies apart."""
    return secrets.randbits(52) + 1  # exact in JavaScript


class AnnotationFile:
    """Transactions on the annotations of one index. The first write creates the file.

    Every method raises StoreError if the file is corrupt, too new, locked for a minute, or cannot
    be read or written.

    Args:
        directory: The index directory.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / ANNOTATIONS_FILE
        self._path_text = str(self.path)  # `os.stat` is faster on a str
        self._cached_revision: tuple[tuple[int, ...], int] = (), 0  # with the file's status

    def get_revision(self) -> int:
        """Return a number that changes with each write by any process; 0 before the first."""
        if (status := self._get_status()) is None:
            return 0
        key = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        cached_key, revision = self._cached_revision
        if key != cached_key:
            # As in git's index: a second write within the clock's resolution keeps the mtime.
            is_racy = abs(time.time_ns() - status.st_mtime_ns) < _MTIME_RESOLUTION_NS
            with self.read() as database:
                revision = read_revision(database)
            self._cached_revision = () if is_racy else key, revision
        return revision

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """Provide a consistent view. Without a file, its tables are empty."""
        if self._get_status() is not None:
            with self._open_connection("read") as database:
                database.execute("BEGIN")
                if self._has_schema(database):
                    yield database
                    return
        with closing(sqlite3.connect(":memory:")) as database:
            _create_schema(database)
            yield database

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Provide a transaction that is durable when the block ends, or void if it raises."""
        self._create_file()
        with self._open_connection("write") as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")
            database.execute("PRAGMA cache_spill = OFF")  # or a bulk change would block readers
            database.execute("BEGIN IMMEDIATE")
            if not self._has_schema(database):
                _create_schema(database)
            yield database
            if database.total_changes:
                database.execute("UPDATE state SET revision = ?", [create_nonce()])
            database.execute("COMMIT")

    def vacuum(self) -> None:
        """Rewrite the file. Inner B-tree pages can keep a deleted key until then."""
        with self._open_connection("write") as database:
            database.execute("PRAGMA temp_store = MEMORY")  # no copy outside the index directory
            database.execute("VACUUM")

    def verify(self) -> None:
        """Check the structure of the whole file."""
        with self.read() as database:
            (result,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        if result != "ok":
            raise self._make_corruption_error(" ".join(result.split()))

    def _get_status(self) -> os.stat_result | None:
        try:
            return os.stat(self._path_text)  # noqa: PTH116
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._make_access_error("read", error.strerror) from error

    def _create_file(self) -> None:
        """Create an empty file with the directory's permissions, which SQLite's journal copies."""
        try:
            with _creation_lock, suppress(FileExistsError):
                descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                try:
                    inherit_permissions(descriptor, self.path.parent)
                finally:
                    os.close(descriptor)
                sync_directory(self.path.parent)
        except OSError as error:
            raise self._make_access_error("write", error.strerror) from error

    @contextmanager
    def _open_connection(self, operation: str) -> Iterator[sqlite3.Connection]:
        # "rw" never creates the file, and opens a write-protected one for reading. The URI's
        # authority must be empty, also for a Windows network share.
        uri = re.sub("^file://(?=[^/])", "file:////", self.path.absolute().as_uri()) + "?mode=rw"
        try:
            with closing(
                sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True, autocommit=True)
            ) as database:
                yield database
        except sqlite3.OperationalError as error:
            raise self._make_access_error(operation, str(error)) from error
        except sqlite3.DatabaseError as error:
            raise self._make_corruption_error(str(error)) from error

    def _has_schema(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > ANNOTATIONS_VERSION:
            raise make_version_error(self.path, version, ANNOTATIONS_VERSION)
        return bool(version)

    def _make_access_error(self, operation: str, cause: str | None) -> StoreError:
        return StoreError(f"cannot {operation} the tags and topic names in {self.path}: {cause}")

    def _make_corruption_error(self, cause: str) -> StoreError:
        return StoreError(
            f"{self.path} is corrupt: {cause}. Restore it from a backup, or delete it to use the "
            "index without its tags and topic names"
        )


def read_revision(database: sqlite3.Connection) -> int:
    """Return the revision that the transaction `database` sees."""
    return int(database.execute("SELECT revision FROM state").fetchone()[0])


def _create_schema(database: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        database.execute(statement)
