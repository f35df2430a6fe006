"""The last stage of a write: partition the document map, label it, and carry over the topic ids."""

import numpy as np

from websom.core.arrays import HashArray, IntArray, find_in_sorted
from websom.errors import StoreError
from websom.indexing.sampling import sample_phrase_tokens
from websom.maps.document_map import DocumentMap
from websom.maps.region_labels import label_regions
from websom.maps.regions import Regions, TopicIds, partition_map
from websom.maps.topic_identity import Predecessors, inherit_topic_ids
from websom.store.directory import IndexDirectory
from websom.store.pending_commit import PendingCommit
from websom.store.segment_reader import SegmentReader


def build_regions(commit: PendingCommit, document_map: DocumentMap) -> Regions:
    """Label the regions of `document_map`. Their borders change only when the map is retrained."""
    if (kept := commit.regions) is not None:
        return _label_partition(commit, kept.cell_regions, kept.level_offsets, kept.topics)

    cells = commit.cells[commit.live_docs]
    previous = _read_predecessors(commit)
    cell_doc_counts = np.bincount(cells, minlength=document_map.grid.cell_count)
    votes = None if previous is None else previous.count_top_regions(cells, len(cell_doc_counts))
    cell_regions, level_offsets = partition_map(document_map, cell_doc_counts, votes)
    topics = TopicIds.from_partition(cell_regions, str(commit.manifest.maps_file))
    regions = _label_partition(commit, cell_regions, level_offsets, topics)
    if previous is None:
        return regions
    return regions._replace(topics=inherit_topic_ids(regions, cells, previous))


def _label_partition(
    commit: PendingCommit, cell_regions: IntArray, level_offsets: IntArray, topics: TopicIds
) -> Regions:
    doc_ids, tokens = sample_phrase_tokens(commit)
    labels, keywords = label_regions(tokens, commit.cells[doc_ids], cell_regions, level_offsets)
    return Regions(cell_regions, level_offsets, labels, keywords, topics)


def _read_predecessors(commit: PendingCommit) -> Predecessors | None:
    """Find the live documents in the commit that `commit` will replace: by text, or else by id.

    Returns:
        None if there is no such commit, or if it is unreadable, as one that is overwritten can be.
    """
    directory = IndexDirectory(commit.directory.path)  # its own cache, to unmap the files early
    try:
        stored = PendingCommit(directory, directory.read_manifest())
        directory.verify(str(stored.manifest.regions_file))
        regions, live_docs = stored.regions, stored.live_docs
        old_cells = stored.cells[live_docs]
        old_text_hashes = stored.get_text_hashes()[live_docs]
        old_id_hashes = stored.concatenate_column(SegmentReader.get_id_hashes)[live_docs]
    except StoreError, OSError, IndexError:
        return None
    assert regions is not None
    if ((old_cells < 0) | (old_cells >= regions.cell_regions.shape[1])).any():
        return None
    text_hashes = commit.get_text_hashes()[commit.live_docs]
    id_hashes = commit.concatenate_column(SegmentReader.get_id_hashes)[commit.live_docs]
    by_text = _look_up_cells(old_text_hashes, old_cells, text_hashes)
    by_id = _look_up_cells(old_id_hashes, old_cells, id_hashes)
    return Predecessors(regions, np.where(by_text >= 0, by_text, by_id), by_text >= 0)


def _look_up_cells(keys: HashArray, cells: IntArray, query_keys: HashArray) -> IntArray:
    """Return the cell that belongs to each of `query_keys`, or -1."""
    order = np.argsort(keys, kind="stable")
    return np.asarray(np.append(cells[order], -1)[find_in_sorted(keys[order], query_keys)])
