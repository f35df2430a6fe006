"""Tombstones: the records that keep a removed document out until its own content changes.

A document's content is its text without whitespace, and its title unless a file name may have
supplied that. Metadata, the file's name and the division into passages are not content.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from websom.codec.manifest import NO_SOURCE_ID
from websom.codec.source_state import DocumentVersions, Tombstones
from websom.core.arrays import IntArray, concatenate_columns, select_rows
from websom.document import Document
from websom.readers.maildir import find_message_file
from websom.store.pending_commit import PendingCommit
from websom.store.source_paths import locate_source
from websom.sync.change_detection import hash_file_prefix
from websom.sync.state_updates import get_document_versions

UNKNOWN = 0

_CONTENT_HASH_SUFFIX = re.compile(r"[#~]?\b[0-9a-f]{16}\b")  # in the id of a row without its own


class Tombstone(NamedTuple):
    """One row of `Tombstones`, which describes the fields."""

    source_id: int
    file_key: int
    document_hash: int
    id_hash: int
    root_id_hash: int = UNKNOWN
    local_id_hash: int = UNKNOWN
    base_name_hash: int = UNKNOWN
    text_hash: int = UNKNOWN
    title_hash: int = UNKNOWN
    content_hash: int = UNKNOWN
    content_length: int = UNKNOWN
    content_sum: int = UNKNOWN
    file_size: int = UNKNOWN
    file_hash: int = UNKNOWN

    @property
    def has_content(self) -> bool:
        """Whether the fields from `root_id_hash` to `content_sum` are known."""
        return self.content_hash != UNKNOWN

    def with_identity(self, document: Document) -> Tombstone:
        """Return a copy with the hashes of the root id, file name and title of `document`."""
        return self._replace(
            root_id_hash=hash_string(get_root_id(document)),
            local_id_hash=hash_local_id(document),
            base_name_hash=hash_base_name(document),
            title_hash=hash_title(document),
        )

    def with_content(self, content: bytes) -> Tombstone:
        """Return a copy with the checksums of `content`, a result of `normalize_content`."""
        return self._replace(
            content_hash=xxh3_64_intdigest(content),
            content_length=len(content),
            content_sum=int(np.frombuffer(content, np.uint8).sum()),
        )


def convert_to_rows(tombstones: Tombstones | DocumentVersions) -> list[Tombstone]:
    """Return the table `tombstones` as rows. The columns that it lacks are unknown."""
    return list(map(Tombstone, *(column.tolist() for column in tombstones), strict=True))


def convert_to_table(rows: Iterable[Tombstone]) -> Tombstones:
    """Return `rows` as a table."""
    values = np.array(list(rows), np.uint64).reshape(-1, len(Tombstone._fields))
    source_ids, *columns = np.ascontiguousarray(values.T)
    return Tombstones(source_ids.astype(np.int32), *columns)


def hash_string(value: str) -> int:
    """Return the hash of `value`. For an id, it is the one that segments store."""
    return xxh3_64_intdigest(value.encode(errors="surrogatepass"))


def get_root_id(document: Document) -> str:
    """Return the id of the whole text that `document` is, or is a passage of."""
    return document.parent or document.id


def normalize_content(text: str) -> bytes:
    """Return `text` without whitespace, so that it equals the concatenation of its passages."""
    return "".join(text.split()).encode()


def hash_title(document: Document) -> int:
    """Hash the title. That of a whole file counts as empty: it is from the text or the name."""
    return hash_string("" if get_root_id(document) == document.file else document.title)


def hash_base_name(document: Document) -> int:
    """Hash the name of the document's file, without its directory."""
    return hash_string(document.file.rpartition("/")[2])


def hash_local_id(document: Document) -> int:
    """Hash the part of the root id that depends neither on the file's name nor on the reader."""
    local_id = get_root_id(document)
    if local_id == document.file or local_id.startswith((f"{document.file}#", f"{document.file}/")):
        local_id = local_id[len(document.file) + 1 :]
    message_id = document.metadata.get("message_id", "") if local_id else ""
    return hash_string(f"{_CONTENT_HASH_SUFFIX.sub('', local_id)}{message_id}")


def delete_with_tombstones(commit: PendingCommit, doc_ids: IntArray) -> PendingCommit:
    """Delete `doc_ids`, and keep updates from restoring them while their content is unchanged.

    Superseded duplicates of the same ids become tombstones too, or they would take the ids.
    """
    state = commit.source_state
    deleted = get_document_versions(commit, doc_ids)
    has_deleted_id = np.isin(state.superseded.id_hashes, deleted.id_hashes)
    has_source = deleted.source_ids != NO_SOURCE_ID
    file_sizes = get_file_sizes(commit) if has_source.any() else {}
    hash_file = _create_file_hasher(commit)

    def describe_document(tombstone: Tombstone, doc_id: int) -> Tombstone:
        segment, segment_doc_id = commit.locate(doc_id)
        document = segment.read_document(segment_doc_id)
        file_size = file_sizes.get(tombstone.file_key, UNKNOWN)
        tombstone = tombstone.with_identity(document).with_content(normalize_content(document.text))
        return tombstone._replace(
            text_hash=int(segment.text_hashes[segment_doc_id]),
            file_size=file_size,
            file_hash=hash_file(tombstone.source_id, document.file, file_size),
        )

    version_rows = convert_to_rows(select_rows(deleted, has_source))
    rows = list(map(describe_document, version_rows, doc_ids[has_source].tolist(), strict=True))
    rows += convert_to_rows(select_rows(state.superseded, has_deleted_id))
    state = state._replace(
        tombstones=concatenate_columns([state.tombstones, convert_to_table(rows)]),
        superseded=select_rows(state.superseded, ~has_deleted_id),
    )
    return commit.delete_docs(doc_ids).replace_source_state(state)


def get_file_sizes(commit: PendingCommit) -> Mapping[int, int]:
    """Return the size that each file had when it was read, by file key."""
    states = commit.source_state.file_states
    return dict(zip(states.file_keys.tolist(), states.sizes.tolist(), strict=True))


def _create_file_hasher(commit: PendingCommit) -> Callable[[int, str, int], int]:
    """Return a cached function of (source id, file name, size) that hashes a file of that size."""
    sources = {source.id: source for source in commit.manifest.sources}

    @cache
    def locate_root(source_id: int) -> Path:
        return locate_source(sources[source_id], commit.directory.path)

    @cache
    def hash_file(source_id: int, file: str, size: int) -> int:
        root = locate_root(source_id)
        try:
            path = find_message_file(root / file) if root.is_dir() else root
            has_size = path.is_file() and path.stat().st_size == size
        except OSError:
            return UNKNOWN
        return hash_file_prefix(str(path), size) if has_size else UNKNOWN

    return hash_file
