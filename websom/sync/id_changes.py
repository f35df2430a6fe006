"""Detect documents that a synchronization gives another id, so that their tags can follow."""

from collections import defaultdict

import numpy as np

from websom.core.arrays import BoolArray, HashArray, IntArray, find_in_sorted
from websom.store.index_reader import IndexReader
from websom.store.segment_reader import SegmentReader


def find_id_changes(old: IndexReader, new: IndexReader) -> dict[str, list[str]]:
    """Match the documents of two states of an index whose ids differ.

    A document is matched by its text if that is unique among the changed documents on both sides,
    and if its old id is removed or only gains or loses a file prefix. A text that is now split is
    matched with its passages, and the reverse. A document of a removed file is also matched with
    its only copy in another file, since a move can take two commits: one adds, one removes.

    Args:
        old, new: The documents before and after.

    Returns:
        The new ids by old id.
    """
    before, after = _Documents(old), _Documents(new)
    old_docs, is_removed = before.select_changed(after)
    new_docs, is_added = after.select_changed(before)
    changes: dict[str, list[str]] = defaultdict(list)

    old_texts, old_indices = _select_unique(before.text_hashes[old_docs])
    new_texts, new_indices = _select_unique(after.text_hashes[new_docs])
    matches = find_in_sorted(new_texts, old_texts)
    old_indices = old_indices[matches >= 0]
    new_indices = new_indices[matches[matches >= 0]]
    old_ids, new_ids = old.get_ids(old_docs[old_indices]), new.get_ids(new_docs[new_indices])
    is_renamed = (is_removed[old_indices] & is_added[new_indices]).tolist()
    for old_id, new_id, renamed in zip(old_ids, new_ids, is_renamed, strict=True):
        if renamed or new_id.endswith(f"#{old_id}") or old_id.endswith(f"#{new_id}"):
            changes[old_id].append(new_id)

    removed = old_docs[is_removed]
    added = new_docs[is_added]
    pairs = before.pair_with_passages(removed, after, added)
    pairs += [(passage, text) for text, passage in after.pair_with_passages(added, before, removed)]
    for old_id, new_id in pairs:
        changes[old_id].append(new_id)
    return _match_earlier_copies(before, removed, after) | changes


def _match_earlier_copies(
    before: _Documents, removed: IntArray, after: _Documents
) -> dict[str, list[str]]:
    if not len(removed):
        return {}
    live = np.flatnonzero(after.reader.live_docs)
    live = live[np.isin(after.text_hashes[live], before.text_hashes[removed])]
    old_texts, old_indices = _select_unique(before.text_hashes[removed])
    new_texts, new_indices = _select_unique(after.text_hashes[live])
    matches = find_in_sorted(new_texts, old_texts)
    old_docs, new_docs = (
        removed[old_indices[matches >= 0]],
        live[new_indices[matches[matches >= 0]]],
    )
    changes = {}
    for old_doc, new_doc in zip(old_docs.tolist(), new_docs.tolist(), strict=True):
        old_id, old_file, old_suffix = before.split_id(old_doc)
        new_id, new_file, new_suffix = after.split_id(new_doc)
        if old_file and new_file and old_suffix == new_suffix:
            changes[old_id] = [new_id]
    return changes


class _Documents:
    def __init__(self, reader: IndexReader) -> None:
        self.reader = reader
        self.id_hashes = reader.concatenate_column(SegmentReader.get_id_hashes)
        self.text_hashes = reader.get_text_hashes()

    def select_changed(self, other: _Documents) -> tuple[IntArray, BoolArray]:
        """Return the live docs that `other` lacks or has with another text, and which it lacks."""
        doc_ids = np.flatnonzero(self.reader.live_docs)
        other_doc_ids = other.reader.find_doc_ids(self.id_hashes[doc_ids])
        is_changed = other_doc_ids < 0
        found = ~is_changed
        is_changed[found] = (
            other.text_hashes[other_doc_ids[found]] != self.text_hashes[doc_ids[found]]
        )
        return doc_ids[is_changed], other_doc_ids[is_changed] < 0

    def split_id(self, doc_id: int) -> tuple[str, str, str]:
        """Return the id, the file name in it or "" if it has none, and what follows that name."""
        segment, doc = self.reader.locate(doc_id)
        id, file = segment.ids.get(doc), segment.get_file(doc)
        return id, *(id.rpartition(file)[1:] if file else ("", id))

    def pair_with_passages(
        self, doc_ids: IntArray, other: _Documents, other_doc_ids: IntArray
    ) -> list[tuple[str, str]]:
        """Return the (id, passage id) of each of `other_doc_ids` whose parent is in `doc_ids`."""
        doc_ids = doc_ids[np.argsort(self.id_hashes[doc_ids])]
        parent_hashes = other.reader.get_parent_hashes()
        indices = find_in_sorted(self.id_hashes[doc_ids], parent_hashes[other_doc_ids])
        ids = self.reader.get_ids(doc_ids[indices[indices >= 0]])
        return list(zip(ids, other.reader.get_ids(other_doc_ids[indices >= 0]), strict=True))


def _select_unique(hashes: HashArray) -> tuple[HashArray, IntArray]:
    """Return the sorted hashes that occur once, and their indices."""
    distinct, indices, counts = np.unique(hashes, return_index=True, return_counts=True)
    return distinct[counts == 1], indices[counts == 1]
