"""Directory traversal that lists the files of a source and the paths that it skips."""

import os
import re
import stat
from collections import Counter
from pathlib import Path

from websom.core.platform import has_hidden_attribute, is_cloud_only
from websom.errors import InputError
from websom.readers.context import escape_unprintable
from websom.readers.format_detection import format_unsupported_cause
from websom.readers.maildir import normalize_listing
from websom.readers.options import ReadOptions
from websom.readers.path_filter import (
    PATTERN_SKIP_REASONS,
    PathFilter,
    SkipReason,
    reserve_unique_name,
)
from websom.readers.records import Problem, SourceFile

_Entries = dict[str, os.DirEntry[str]]

_IWORK_MARKER = "Index.zip"  # Pages, Numbers and Keynote can save a document as a directory
_INDEX_MARKER = "websom-index"  # the file that identifies an index directory
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
_BARE_REPOSITORY_ENTRIES = {"HEAD", "objects", "refs"}
_MAILDIR_MESSAGE_DIRECTORIES = {"cur", "new"}
_MAILDIR_ENTRIES = {*_MAILDIR_MESSAGE_DIRECTORIES, "tmp"}
_MAIL_SERVER_PREFIXES = ("tmp", "dovecot", "courier", "maildir", "subscript")
_CLOUD_ONLY_CAUSE = "stored only in the cloud; download it to index it"


def list_files(
    source: Path, options: ReadOptions, index_path: Path | None = None
) -> tuple[list[SourceFile], list[Problem]]:
    """List the files of a source. Links inside a directory are not followed.

    Args:
        source: A regular file, or a directory to traverse recursively.
        options: Supplies the `include` and `exclude` patterns.
        index_path: The index directory, which is skipped silently if it is inside `source`.

    Returns:
        The files to read, and Problems for the skipped or unreadable paths, both sorted by name.

    Raises:
        InputError: `source` is missing, unreadable, a special file or an index.
    """
    display_path = escape_unprintable(str(source))
    absolute_path = str(source.absolute())
    try:
        status = source.stat()
        if stat.S_ISREG(status.st_mode):
            os.close(os.open(source, os.O_RDONLY))  # fails early without read permission
            return [_make_source_file(absolute_path, escape_unprintable(source.name), status)], []
        if not stat.S_ISDIR(status.st_mode):
            raise InputError(
                f"{display_path} is neither a file nor a directory; pipe it to - instead"
            )
        entries = _scan_directory(absolute_path)
    except FileNotFoundError:
        raise InputError(f"{display_path} does not exist") from None
    except OSError as error:
        raise InputError(f"{display_path} cannot be read: {error.strerror}") from None
    if _INDEX_MARKER in entries:
        raise InputError(f"{display_path} is a WEBSOM index, not a directory of documents")
    return _FileWalker(source, options, index_path).walk_tree(entries)


def _make_source_file(path: str, name: str, status: os.stat_result) -> SourceFile:
    return SourceFile(path, name, status.st_size, status.st_mtime_ns)


def _scan_directory(path: str) -> _Entries:
    """Return the entries by escaped name. On a collision, the literal name keeps its spelling."""
    with os.scandir(path) as scan:
        entries = sorted(scan, key=lambda entry: (not entry.name.isprintable(), entry.name))
    used_names: set[str] = set()
    return {
        reserve_unique_name(escape_unprintable(entry.name), used_names): entry for entry in entries
    }


class _FileWalker:
    """A depth-first traversal. The `_visit_*` methods return the cause of a skip, or None."""

    def __init__(self, source: Path, options: ReadOptions, index_path: Path | None) -> None:
        self._root = source.resolve()
        self._index_status = index_path.stat() if index_path and index_path.is_dir() else None
        self._filter = PathFilter(options.include, options.exclude, bool(options.ocr))
        self._included_names = set(re.split(r"[/\\]", "/".join(options.include).casefold()))
        self._files: list[SourceFile] = []
        self._problems: list[Problem] = []
        self._stack: list[tuple[str, os.DirEntry[str]]] = []

    def walk_tree(self, root_entries: _Entries) -> tuple[list[SourceFile], list[Problem]]:
        pattern_skip_counts: Counter[str] = Counter()
        self._push_entries("", root_entries)
        while self._stack:
            name, entry = self._stack.pop()
            try:
                cause = self._visit_entry(name, entry)
            except OSError as error:
                self._problems.append(Problem(name, f"cannot be read: {error.strerror}"))
                continue
            if cause is None:
                continue
            if cause in PATTERN_SKIP_REASONS:
                pattern_skip_counts[cause] += 1
            else:
                self._record_skip(name, cause)
        for cause, count in pattern_skip_counts.items():
            self._record_skip(".", f"{count:,} {cause}")
        return normalize_listing(self._files, self._problems)

    def _record_skip(self, name: str, cause: str) -> None:
        self._problems.append(Problem(name, str(cause), failed=False))

    def _push_entries(self, prefix: str, entries: _Entries) -> None:
        is_maildir = entries.keys() >= _MAILDIR_ENTRIES
        for base_name, entry in entries.items():
            if is_maildir and base_name.startswith(_MAIL_SERVER_PREFIXES):
                self._record_skip(prefix + base_name, "a mail server's internal file")
            else:
                self._stack.append((prefix + base_name, entry))

    def _visit_entry(self, name: str, entry: os.DirEntry[str]) -> str | None:
        if entry.is_symlink() or entry.is_junction():
            return self._visit_link(name, entry)
        if entry.is_dir():
            return self._visit_directory(name, entry)
        if not entry.is_file():
            return "not a regular file"
        if reason := self._filter.check_file(name):
            return reason
        if self._is_hidden_by_attribute(entry):
            return SkipReason.HIDDEN
        if is_cloud_only(entry.stat()):
            # A failure, so that an update keeps the documents of a file that was evicted.
            self._problems.append(Problem(name, _CLOUD_ONLY_CAUSE))
        else:
            self._files.append(_make_source_file(entry.path, name, entry.stat()))
        return None

    def _is_hidden_by_attribute(self, entry: os.DirEntry[str]) -> bool:
        """`--include` overrides the attribute by name. The filter has judged names with a dot."""
        return (
            has_hidden_attribute(entry.stat())
            and not entry.name.startswith(".")
            and entry.name.casefold() not in self._included_names
        )

    def _visit_directory(self, name: str, entry: os.DirEntry[str]) -> str | None:
        path = Path(entry.path)
        if self._index_status and os.path.samestat(self._index_status, path.stat()):
            return None
        # Maildir stores its nested mailboxes under hidden names, such as ".Sent".
        is_maildir = entry.name.startswith(".") and all(
            os.access(path / child, os.F_OK) for child in _MAILDIR_MESSAGE_DIRECTORIES
        )
        if reason := self._filter.check_directory(name, is_maildir=is_maildir):
            return reason
        if self._is_hidden_by_attribute(entry):
            return SkipReason.HIDDEN
        entries = _scan_directory(entry.path)
        if _INDEX_MARKER in entries:
            return "a WEBSOM index"
        if _IWORK_MARKER in entries and (cause := format_unsupported_cause(name)):
            return cause
        has_tool_marker = (
            not entries.keys().isdisjoint(_ENVIRONMENT_MARKERS)
            or entries.keys() >= _BARE_REPOSITORY_ENTRIES
        )
        if reason := self._filter.check_directory(
            name, is_maildir=is_maildir, has_tool_marker=has_tool_marker
        ):
            return reason
        self._push_entries(name + "/", entries)
        return None

    def _visit_link(self, name: str, entry: os.DirEntry[str]) -> str:
        """A link is always skipped. A target inside the source is read under its own name."""
        target = Path(os.path.realpath(entry.path))
        if not os.access(target, os.F_OK):
            return "a broken link"
        check_path = self._filter.check_directory if entry.is_dir() else self._filter.check_file
        if reason := check_path(name):
            return reason
        if not target.is_relative_to(self._root):
            return "a link to a path outside the source directory"
        return f"a link to {escape_unprintable(target.relative_to(self._root).as_posix())}"
