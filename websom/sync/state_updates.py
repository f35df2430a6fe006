"""Changes to the source state that read no file: forgetting a source, restoring duplicates."""

import numpy as np

from websom.codec.source_state import DocumentVersions, SourceState
from websom.core.arrays import IntArray, select_rows
from websom.store.pending_commit import PendingCommit


def get_document_versions(commit: PendingCommit, doc_ids: IntArray) -> DocumentVersions:
    """Return the source id, file key, document hash and id hash of each of `doc_ids`."""
    ints, hashes = np.empty(0, np.int32), np.empty(0, np.uint64)  # the dtypes of the columns
    gather_rows = commit.gather_rows
    return DocumentVersions(
        source_ids=gather_rows(doc_ids, lambda segment, ids: segment.source_ids[ids], ints),
        file_keys=gather_rows(doc_ids, lambda segment, ids: segment.get_file_keys()[ids], hashes),
        document_hashes=gather_rows(
            doc_ids, lambda segment, ids: segment.document_hashes[ids], hashes
        ),
        id_hashes=gather_rows(doc_ids, lambda segment, ids: segment.get_id_hashes()[ids], hashes),
    )


def delete_source(commit: PendingCommit, source_id: int) -> PendingCommit:
    """Delete the documents, the state and the manifest entry of the source `source_id`."""
    files, tombstones, superseded, skipped = commit.source_state
    state = SourceState(
        file_states=select_rows(files, files.source_ids != source_id),
        tombstones=select_rows(tombstones, tombstones.source_ids != source_id),
        superseded=select_rows(superseded, superseded.source_ids != source_id),
        skipped_files=skipped.select(skipped.source_ids != source_id),
    )
    sources = tuple(source for source in commit.manifest.sources if source.id != source_id)
    pending = commit.delete_docs(commit.get_source_doc_ids([source_id])).replace_source_state(state)
    return (release_superseded(commit, pending) or pending).replace_manifest(sources=sources)


def release_superseded(base: PendingCommit, pending: PendingCommit) -> PendingCommit | None:
    """Let the next synchronization restore the superseded documents that may return.

    One may return if its id is free, or if the original that it was a copy of has changed.

    Args:
        base: The index before a change.
        pending: The index after it.

    Returns:
        `pending` without those records and without the states of their files, so that the files
        are read again. None if no document may return.
    """
    state = pending.source_state
    superseded = state.superseded
    doc_ids = pending.find_doc_ids(superseded.id_hashes)
    base_doc_ids = base.find_doc_ids(superseded.id_hashes)
    is_released = doc_ids < 0
    is_in_both = (doc_ids >= 0) & (base_doc_ids >= 0)
    after = get_document_versions(pending, doc_ids[is_in_both])
    before = get_document_versions(base, base_doc_ids[is_in_both])
    is_copy = after.source_ids == superseded.source_ids[is_in_both]
    is_released[is_in_both] = is_copy & (after.document_hashes != before.document_hashes)
    if not is_released.any():
        return None
    must_reread = np.isin(state.file_states.file_keys, superseded.file_keys[is_released])
    return pending.replace_source_state(
        state._replace(
            file_states=select_rows(state.file_states, ~must_reread),
            superseded=select_rows(superseded, ~is_released),
        )
    )
