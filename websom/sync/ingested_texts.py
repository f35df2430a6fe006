"""Newly ingested documents, grouped into whole texts for the comparison with tombstones."""

from collections import defaultdict
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from websom.core.arrays import HashArray, IntArray
from websom.document import Document
from websom.store.pending_commit import PendingCommit
from websom.store.segment_reader import SegmentReader
from websom.sync.state_updates import get_document_versions
from websom.sync.tombstones import (
    UNKNOWN,
    Tombstone,
    get_root_id,
    hash_string,
    hash_title,
    normalize_content,
)


class IngestedDocument(NamedTuple):
    """A document of a new segment."""

    doc_id: int
    document: Document
    content: bytes  # from `normalize_content`
    document_hash: int
    id_hash: int
    text_hash: int


class IngestedText:
    """A new document, or the new passages of one text in their order.

    Attributes:
        source_id, file_key: Where it was read.
        parts: The documents. Passages that the index holds unchanged are not among them.
        first: The first of them, for the fields that all share.
        root_id_hash: The hash of the id of the whole text.
    """

    def __init__(self, source_id: int, file_key: int, parts: list[IngestedDocument]) -> None:
        self.source_id, self.file_key = source_id, file_key
        # Passage ids differ only in their final number.
        self.parts = sorted(parts, key=lambda part: (len(part.document.id), part.document.id))
        self.first = self.parts[0].document
        self.root_id_hash = hash_string(get_root_id(self.first))

    @property
    def is_whole_file(self) -> bool:
        """Whether the text is a file, not a row, a member or a message in one."""
        return get_root_id(self.first) == self.first.file

    def find_content(self, tombstone: Tombstone) -> list[IngestedDocument]:
        """Return the parts that hold the unchanged content of `tombstone`, or some of it."""
        if not tombstone.has_content or tombstone.title_hash != hash_title(self.first):
            return []
        equal_parts = self._parts_by_content_hash.get(tombstone.content_hash, [])
        if tombstone.id_hash != tombstone.root_id_hash:  # a passage
            same_id_parts = [part for part in equal_parts if part.id_hash == tombstone.id_hash]
            return same_id_parts or equal_parts or self._search_passage(tombstone)
        if not self.first.parent:
            return equal_parts
        return self.parts if xxh3_64_intdigest(self._content) == tombstone.content_hash else []

    def update_tombstone(self, tombstone: Tombstone, parts: list[IngestedDocument]) -> Tombstone:
        """Return `tombstone`, which matched `parts`, as it describes them in their present file."""
        if not self.find_content(tombstone):
            tombstone = tombstone.with_content(b"".join(part.content for part in parts))
            is_whole = not self.first.parent or len(parts) == len(self.parts) > 1
            id_hash = self.root_id_hash if is_whole else parts[0].id_hash
            tombstone = tombstone._replace(id_hash=id_hash)
        elif tombstone.id_hash == tombstone.root_id_hash:
            tombstone = tombstone._replace(id_hash=self.root_id_hash)
        elif self.first.parent:  # the passages may have been renumbered
            tombstone = tombstone._replace(id_hash=parts[0].id_hash)
        tombstone = tombstone.with_identity(self.first)._replace(
            source_id=self.source_id,
            file_key=self.file_key,
            document_hash=UNKNOWN,
            file_size=UNKNOWN,
            file_hash=UNKNOWN,
        )
        # Ingestion skips a known document hash, and the rest of a text could then not be matched.
        if len(parts) > 1 or len(parts[0].content) != tombstone.content_length:
            return tombstone
        (part,) = parts
        return tombstone._replace(
            document_hash=part.document_hash, id_hash=part.id_hash, text_hash=part.text_hash
        )

    @cached_property
    def _content(self) -> bytes:
        return b"".join(part.content for part in self.parts)

    @cached_property
    def _parts_by_content_hash(self) -> dict[int, list[IngestedDocument]]:
        parts_by_hash = defaultdict(list)
        for part in self.parts:
            parts_by_hash[xxh3_64_intdigest(part.content)].append(part)
        return parts_by_hash

    @cached_property
    def _prefix_sums(self) -> IntArray:
        content = np.frombuffer(self._content, np.uint8)
        return np.cumulative_sum(content, dtype=np.uint32, include_initial=True)

    def _search_passage(self, tombstone: Tombstone) -> list[IngestedDocument]:
        """Find a passage at any offset, as rsync does: by a rolling sum, and then by its hash."""
        length = tombstone.content_length
        content = memoryview(self._content)
        if not 0 < length <= len(content):
            return []
        window_sums = self._prefix_sums[length:] - self._prefix_sums[:-length]
        for start in np.flatnonzero(window_sums == tombstone.content_sum % 2**32).tolist():
            if xxh3_64_intdigest(content[start : start + length]) == tombstone.content_hash:
                stops = accumulate(len(part.content) for part in self.parts)
                return [
                    part
                    for part, stop in zip(self.parts, stops, strict=True)
                    if start < stop and stop - len(part.content) < start + length
                ]
        return []


def get_root_id_hashes(segment: SegmentReader) -> HashArray:
    """Return, for each document of `segment`, the hash of its parent's id or else of its own."""
    return np.where(segment.parent_hashes, segment.parent_hashes, segment.get_id_hashes())


def read_ingested_texts(commit: PendingCommit, doc_ids: IntArray) -> list[IngestedText]:
    """Read the documents `doc_ids`, and group them by their file and their root id."""
    groups = defaultdict(list)
    columns = (column.tolist() for column in get_document_versions(commit, doc_ids))
    for doc_id, source_id, file_key, *hashes in zip(doc_ids.tolist(), *columns, strict=True):
        segment, segment_doc_id = commit.locate(doc_id)
        document = segment.read_document(segment_doc_id)
        content = normalize_content(document.text)
        text_hash = segment.text_hashes[segment_doc_id]
        part = IngestedDocument(doc_id, document, content, hashes[0], hashes[1], int(text_hash))
        groups[source_id, file_key, get_root_id(document)].append(part)
    return [IngestedText(key[0], key[1], parts) for key, parts in groups.items()]
