"""Open the file that a document was read from, only if it is still the file that was indexed."""

import os
import stat
from pathlib import Path
from typing import IO, NamedTuple

from websom.codec.file_names import MANIFEST_FILE
from websom.codec.manifest import SourceInfo
from websom.concurrency.executor import ThreadExecutor
from websom.core.platform import open_without_links
from websom.readers import ReadOptions, SourceFile
from websom.readers.maildir import find_message_file
from websom.store.snapshot import Snapshot
from websom.store.source_paths import locate_source
from websom.sync.change_detection import detect_changes
from websom.sync.sources import ListedFile, SourceListing


class OpenSourceFile(NamedTuple):
    """A verified source file.

    Attributes:
        file: The open file, which the caller closes.
        name: Its base name.
        size: Its size in bytes.
    """

    file: IO[bytes]
    name: str
    size: int


def open_source_file(snapshot: Snapshot, id: str) -> OpenSourceFile | None:
    """Implement `Atlas.open_source_file`. It checks the open descriptor, so there is no race."""
    segment, segment_doc_id = snapshot.locate(snapshot.get_doc_id(id))
    file_name = segment.get_file(segment_doc_id)
    source_id = segment.source_ids[segment_doc_id]
    source = next((source for source in snapshot.manifest.sources if source.id == source_id), None)
    is_whole_file = file_name == (segment.read_stored_fields(segment_doc_id).parent or id)
    if source is None or not is_whole_file:
        return None
    try:
        root = _resolve_source(snapshot, source)
        if root is None:
            return None
        path = find_message_file(root / file_name) if root.is_dir() else root
        if ".." in path.parts or not path.is_relative_to(root):
            return None
        file = open_without_links(path)
    except OSError, ValueError:  # ValueError: a NUL character in the name
        return None
    status = os.fstat(file.fileno())
    source_file = SourceFile(str(path), file_name, status.st_size, status.st_mtime_ns)
    if stat.S_ISREG(status.st_mode) and _matches_file_state(snapshot, source, source_file):
        return OpenSourceFile(file, Path(file_name).name, status.st_size)
    file.close()
    return None


def _resolve_source(snapshot: Snapshot, source: SourceInfo) -> Path | None:
    """Return the source's canonical path, or None if it leads through a link newer than the index.

    A source itself may be a link, unlike the files inside a directory.
    """
    path = locate_source(source, snapshot.directory.path)
    resolved_path = path.resolve()
    if resolved_path == path:
        return path
    directory, state_file = snapshot.directory.path, snapshot.manifest.source_state_file
    if state_file is None:
        return None
    # Both times are upper bounds of when the sources were last read.
    state_status, manifest_status = (
        (directory / name).stat() for name in (state_file, MANIFEST_FILE)
    )
    indexed_ns = min(state_status.st_ctime_ns, manifest_status.st_mtime_ns)
    links = [part for part in (path, *path.parents) if part.is_symlink() or part.is_junction()]
    is_trusted = links and all(link.lstat().st_ctime_ns < indexed_ns for link in links)
    return resolved_path if is_trusted else None


def _matches_file_state(snapshot: Snapshot, source: SourceInfo, file: SourceFile) -> bool:
    """Return whether an update would find `file` unchanged, by its size and modification time."""
    listed = ListedFile(source.id, file, ReadOptions(**source.options), is_explicit=False)
    listing = SourceListing(sources=(source,), paths={}, files=[listed], problems=[], warnings=[])
    changes = detect_changes(listing, snapshot.source_state.file_states, ThreadExecutor())
    return not changes.changed_files
