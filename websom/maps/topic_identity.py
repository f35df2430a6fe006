"""Topic identity: which region of a new partition continues which topic of the previous one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from websom.core.arrays import BoolArray, IntArray, expand_row_indices
from websom.maps.regions import Regions, TopicIds

_MIN_SHARED_KEYWORDS = 3  # words


class Predecessors(NamedTuple):
    """The previous commit's regions, and where it had the present live documents.

    Attributes:
        regions: The previous regions.
        cells: Each live document's previous cell, or -1 if it is new.
        has_same_text: For each live document, whether the previous commit had its exact text.
    """

    regions: Regions
    cells: IntArray
    has_same_text: BoolArray

    def count_top_regions(self, cells: IntArray, cell_count: int) -> IntArray:
        """Count the unchanged texts by new cell, given in `cells`, and old top-level region."""
        top_count = int(self.regions.level_offsets[1])
        tops = self.regions.cell_regions[0][self.cells[self.has_same_text]]
        bins = cells[self.has_same_text].astype(np.int64) * top_count + tops
        return np.bincount(bins, minlength=cell_count * top_count).reshape(cell_count, top_count)


def inherit_topic_ids(regions: Regions, cells: IntArray, previous: Predecessors) -> TopicIds:
    """Give each region the id of the topic that it continues, or else an id that was never used.

    A region continues a topic, of any level, if each holds most of the other's documents among
    those that both commits have. If new or changed texts are most of the region, they could be
    about another subject, so the two must also share keywords.

    Args:
        regions: The new, labeled regions.
        cells: The cell of each live document on the new map.
        previous: The previous commit.
    """
    old = previous.regions
    is_carried = previous.cells >= 0
    new_cells, old_cells = cells[is_carried], previous.cells[is_carried]
    shape = regions.cell_regions.shape[1], old.cell_regions.shape[1]
    flows = sparse.csr_array((np.ones(len(new_cells)), (new_cells, old_cells)), shape)
    new_members, old_members = build_membership(regions), build_membership(old)
    overlaps = (new_members @ flows @ old_members.T).tocoo()
    new_sizes = (new_members @ flows.sum(axis=1))[overlaps.row]
    old_sizes = (old_members @ flows.sum(axis=0))[overlaps.col]
    is_mutual = 2 * overlaps.data > np.maximum(new_sizes, old_sizes)
    jaccard = (overlaps.data / (new_sizes + old_sizes - overlaps.data))[is_mutual]
    new_indices, old_indices = overlaps.row[is_mutual], overlaps.col[is_mutual]

    sizes = new_members @ np.bincount(cells, minlength=shape[0])
    unchanged_sizes = new_members @ np.bincount(cells[previous.has_same_text], minlength=shape[0])
    new_levels = expand_row_indices(regions.level_offsets)[new_indices]
    old_levels = expand_row_indices(old.level_offsets)[old_indices]
    # A topic can match both a region and its largest child. It prefers to keep its level.
    order = np.lexsort((-jaccard, new_levels != old_levels))
    ids = np.full(len(sizes), -1, np.int32)
    keys = regions.topics.keys.copy()
    is_continued = np.zeros(len(old.topics.ids), np.bool_)
    for new_index, old_index in zip(new_indices[order], old_indices[order], strict=True):
        if ids[new_index] >= 0 or is_continued[old_index]:
            continue
        if 2 * unchanged_sizes[new_index] > sizes[new_index] or _have_common_keywords(
            regions.keywords.get(new_index), old.keywords.get(old_index)
        ):
            ids[new_index], keys[new_index] = old.topics.ids[old_index], old.topics.keys[old_index]
            is_continued[old_index] = True

    is_new = ids < 0
    next_id = old.topics.next_id
    ids[is_new] = next_id + np.arange(is_new.sum())
    return TopicIds(ids, keys, next_id + is_new.sum(dtype=np.int32))


def build_membership(regions: Regions) -> sparse.csr_array:
    """Return the binary (regions, cells) matrix."""
    level_count, cell_count = regions.cell_regions.shape
    indices = regions.cell_regions.ravel(), np.tile(np.arange(cell_count), level_count)
    shape = int(regions.level_offsets[-1]), cell_count
    return sparse.csr_array((np.ones(level_count * cell_count), indices), shape)


def _have_common_keywords(first: str, second: str) -> bool:
    first_words, second_words = set(first.casefold().split()), set(second.casefold().split())
    min_count = min(_MIN_SHARED_KEYWORDS, max(len(first_words), len(second_words), 1))
    return len(first_words & second_words) >= min_count
