"""Prefix ids with their file name when two files of one source use the same ids.

The second file is recorded in `SourceInfo.prefixed_files`, and its new rows get the prefix from
then on. An id that the index already holds never changes.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from websom.codec.manifest import SourceInfo
from websom.core.arrays import IntArray, StringArray, combine_hashes
from websom.document import Document
from websom.store.encoder_vectors import StoredVector
from websom.store.pending_commit import PendingCommit
from websom.store.segment_reader import SegmentReader

PREFIX_NOTE = "another file has rows with the same ids, so new ids start with the file's name and #"


class PrefixTask(NamedTuple):
    """A new segment that must be ingested again, because some of its ids need a prefix."""

    segment: SegmentReader
    segment_doc_ids: IntArray  # of the documents to prefix

    def read_documents(self) -> list[tuple[int, Document]]:
        """Return every document of the segment with its source id, the prefixes applied."""
        segment = self.segment
        documents = list(map(segment.read_document, range(segment.max_doc)))
        for segment_doc_id in self.segment_doc_ids.tolist():
            document = documents[segment_doc_id]
            prefix = f"{_get_member_path(document)}#"
            parent = document.parent and prefix + document.parent
            documents[segment_doc_id] = replace(document, id=prefix + document.id, parent=parent)
        if segment.encoder_vectors.dimensions:
            vectors = segment.encoder_vectors.to_floats()
            passages = segment.passages
            passage_vectors = np.split(
                passages.encoder_vectors.to_floats(), passages.doc_offsets[1:-1]
            )
            documents = [
                replace(document, vector=StoredVector(vector, rows))
                for document, vector, rows in zip(documents, vectors, passage_vectors, strict=True)
            ]
        return list(zip(segment.source_ids.tolist(), documents, strict=True))


def select_files_to_prefix(
    base: PendingCommit, pending: PendingCommit, pairs: Iterable[tuple[int, int]]
) -> dict[int, set[str]]:
    """Choose the file of each conflicting pair that gets the prefix.

    Args:
        base: The index before the synchronization.
        pending: `base` followed by the new segments.
        pairs: The earlier and the later doc id of each id conflict within a source.

    Returns:
        The files that are not marked yet, by source id. The result is empty if there are none,
        or if some pair is in one file, which no prefix can separate.
    """
    marked = {source.id: set(source.prefixed_files) for source in pending.manifest.sources}
    selected: dict[int, set[str]] = defaultdict(set)
    pair_by_files = {
        (_get_source_file(pending, earlier), _get_source_file(pending, later)): (earlier, later)
        for earlier, later in pairs
    }
    for ((source_id, _), _), (earlier_doc_id, later_doc_id) in pair_by_files.items():
        earlier, later = pending.read_document(earlier_doc_id), pending.read_document(later_doc_id)
        if _get_member_path(earlier) == _get_member_path(later):
            return {}
        candidates = [
            document
            for document, doc_id in ((later, later_doc_id), (earlier, earlier_doc_id))
            if doc_id >= base.max_doc and not _has_fixed_id(base, source_id, document)
        ]
        # Prefer a row to a whole file, whose id is its file name already.
        candidates.sort(key=lambda document: document.id == document.file)
        selected[source_id] |= {document.file for document in candidates[:1]} - marked[source_id]
    return {source_id: files for source_id, files in selected.items() if files}


def mark_prefixed_files(pending: PendingCommit, files: dict[int, set[str]]) -> PendingCommit:
    """Return `pending` with `files`, keyed by source id, added to `prefixed_files`."""

    def mark_source(source: SourceInfo) -> SourceInfo:
        prefixed_files = {*source.prefixed_files, *files.get(source.id, ())}
        return msgspec.structs.replace(source, prefixed_files=tuple(sorted(prefixed_files)))

    return pending.replace_manifest(sources=tuple(map(mark_source, pending.manifest.sources)))


def plan_prefix_tasks(base: PendingCommit, pending: PendingCommit) -> list[PrefixTask]:
    """Find the documents of marked files, in the segments after `base`, that lack their prefix."""
    sources = pending.manifest.sources
    marked = [(source.id, file) for source in sources for file in source.prefixed_files]
    if not marked:
        return []
    source_ids, files = zip(*marked, strict=True)
    name_hashes = StringArray.from_strings(files).compute_hashes()
    marked_file_keys = combine_hashes(np.array(source_ids), name_hashes)
    tasks = []
    for segment in pending.get_segments_after(base):
        candidates = np.flatnonzero(np.isin(segment.get_file_keys(), marked_file_keys))
        ids = segment.ids.select(candidates).to_list()
        has_prefix = map(_has_prefix, ids, segment.get_files(candidates), strict=True)
        candidates = candidates[~np.fromiter(has_prefix, np.bool_)]
        # Only a document whose id is committed can have a fixed id, so read only those.
        is_fixed = base.find_doc_ids(segment.get_id_hashes()[candidates]) >= 0
        is_fixed[is_fixed] = [
            _has_fixed_id(base, int(segment.source_ids[index]), segment.read_document(index))
            for index in candidates[is_fixed].tolist()
        ]
        if not is_fixed.all():
            tasks.append(PrefixTask(segment, candidates[~is_fixed]))
    return tasks


def _get_source_file(commit: PendingCommit, doc_id: int) -> tuple[int, str]:
    """Return a document's source id and file name."""
    segment, segment_doc_id = commit.locate(doc_id)
    return int(segment.source_ids[segment_doc_id]), segment.get_file(segment_doc_id)


def _get_member_path(document: Document) -> str:
    """Return the path of the archive member that holds the document, or else its file name."""
    member = document.metadata.get("source")
    if isinstance(member, str) and member.startswith(f"{document.file}/"):
        return member
    return document.file


def _has_prefix(id: str, file: str) -> bool:
    return id.startswith((f"{file}#", f"{file}/"))


def _has_fixed_id(base: PendingCommit, source_id: int, document: Document) -> bool:
    """Return whether the document has a prefix, or is a new version of an unprefixed row."""
    if _has_prefix(document.id, document.file):
        return True
    (doc_id,) = base.find_doc_ids(StringArray.from_strings([document.id]).compute_hashes()).tolist()
    if doc_id < 0 or _get_source_file(base, doc_id) != (source_id, document.file):
        return False
    return _get_member_path(base.read_document(doc_id)) == _get_member_path(document)
