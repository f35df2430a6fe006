"""Hierarchical clustering of the document map's cells into connected regions (topics)."""

import math
from typing import NamedTuple

import numpy as np

from websom.core.arrays import (
    Array,
    BoolArray,
    HashArray,
    IntArray,
    StringArray,
    combine_hashes,
    compute_offsets,
    expand_row_indices,
    hash_bytes,
    normalize_rows,
)
from websom.errors import InputError
from websom.maps.clustering import Graph, cluster_hierarchically, refine_clusters
from websom.maps.document_map import DocumentMap
from websom.validation import validate_int

_MAX_TOP_LEVEL_REGIONS = 16
_MAX_REGIONS_PER_LEVEL = 1024
_BRANCHING_FACTOR = 4
_MIN_MEAN_REGION_SIZE = 12  # documents, on the finest level
_CELL_PSEUDOCOUNT = 0.02  # documents added to each cell, so that an empty one has weight
_CONTINUITY_BOOST = 1.02  # on the objective of the regions that continue the previous ones


class TopicIds(NamedTuple):
    """The identity of each region, which it inherits from the topic that it continues.

    Attributes:
        ids: The id that users see. An index never gives one id to two topics.
        keys: A hash that is unique across indexes too. Given names are stored under it.
        next_id: One element: the lowest id that has never been used.
    """

    ids: IntArray
    keys: HashArray
    next_id: IntArray

    @classmethod
    def from_partition(cls, cell_regions: IntArray, map_name: str) -> TopicIds:
        """Number the regions from 0. The keys hash the partition and the map's file name."""
        ids = np.arange(cell_regions.max() + 1, dtype=np.int32)
        seed = hash_bytes([map_name.encode() + cell_regions.tobytes()])
        return cls(ids, combine_hashes(seed, ids), np.array([len(ids)], np.int32))


class Regions(NamedTuple):
    """A tree of regions. Region indices run level by level, coarsest first.

    Attributes:
        cell_regions: Shape (levels, cells): the region index of each cell on each level.
        level_offsets: The first region index of each level, then the region count.
        labels: The label of each region.
        keywords: The keywords of each region, separated by newlines.
        topics: The topic that each region is.
    """

    cell_regions: IntArray
    level_offsets: IntArray
    labels: StringArray
    keywords: StringArray
    topics: TopicIds

    def get_parents(self) -> IntArray:
        """Return the region that contains each region, or -1 on the top level."""
        parents = np.full(self.level_offsets[-1], -1, np.int32)
        parents[self.cell_regions[1:]] = self.cell_regions[:-1]
        return parents

    def get_levels(self) -> IntArray:
        """Return the level of each region."""
        return expand_row_indices(self.level_offsets)

    def get_cell_topics(self) -> IntArray:
        """Return the topic id of each cell on each level, with shape (levels, cells)."""
        return self.topics.ids[self.cell_regions]

    def find_region(self, topic_id: int) -> int:
        """Return the region index of a topic, or raise `InputError` if there is no such topic."""
        topic_id = validate_int("topic", topic_id, 0, int(self.topics.next_id[0]) - 1)
        if not len(regions := np.flatnonzero(self.topics.ids == topic_id)):
            raise InputError(f"topic {topic_id} was dissolved when the map was retrained")
        return int(regions[0])

    def get_cell_mask(self, topic_id: int) -> BoolArray:
        """Return whether each cell is in a topic. Raises as `find_region` does."""
        return np.asarray((self.cell_regions == self.find_region(topic_id)).any(axis=0))

    def count_documents(self, cells: IntArray) -> IntArray:
        """Return the number of documents in each region, given the cell of each document."""
        level_count, cell_count = self.cell_regions.shape
        weights = np.tile(np.bincount(cells, minlength=cell_count), level_count)
        return np.bincount(self.cell_regions.ravel(), weights).astype(np.int64)


def partition_map(
    document_map: DocumentMap, cell_doc_counts: IntArray, previous_votes: Array | None = None
) -> tuple[IntArray, IntArray]:
    """Divide the map into nested, connected regions.

    Adjacent cells are merged into at most 1,024 patches. Merging those gives the top level, which
    k-means refines. The finer levels merge the patches within each top-level region.

    Args:
        document_map: The map to partition.
        cell_doc_counts: The number of live documents in each cell.
        previous_votes: By cell and previous top-level region, the number of documents. Those
            regions are refined too, and are preferred unless they fit clearly worse.

    Returns:
        `cell_regions` and `level_offsets`, as in `Regions`.
    """
    region_counts = _choose_region_counts(cell_doc_counts)
    cells = np.arange(len(cell_doc_counts))
    forward_neighbors = document_map.grid.get_neighbors()[:, :3]  # lists each edge once
    edges = np.column_stack([np.repeat(cells, 3), forward_neighbors.ravel()])
    weights = (cell_doc_counts + _CELL_PSEUDOCOUNT).astype(np.float32)
    codebook = document_map.codebook.to_floats()
    graph = Graph(codebook * weights[:, None], np.sort(edges[edges[:, 1] >= 0]))
    top_count = region_counts[0]
    patch_count = min(len(cells), _MAX_REGIONS_PER_LEVEL)
    cell_patches, cell_tops = cluster_hierarchically(graph, [patch_count, top_count])
    patches = graph.contract_clusters(cell_patches)
    merged = np.empty(patch_count, np.int64)
    merged[cell_patches] = cell_tops

    candidates = [(merged, 1.0), (refine_clusters(patches, merged, top_count), 1.0)]
    if previous_votes is not None and previous_votes.shape[1] == top_count:
        centroids = normalize_rows(previous_votes.T.astype(np.float32) @ codebook)
        previous = (patches.sums @ centroids.T).argmax(axis=1)
        candidates.append((refine_clusters(patches, previous, top_count), _CONTINUITY_BOOST))
    tops, _ = max(
        ((labels, boost) for labels, boost in candidates if labels is not None),
        key=lambda candidate: patches.compute_objective(candidate[0]) * candidate[1],
    )
    patch_levels = cluster_hierarchically(patches.cut_edges(tops), region_counts)
    levels = np.array(patch_levels)[:, cell_patches]
    level_offsets = compute_offsets(region_counts)
    return np.ascontiguousarray(levels + level_offsets[:-1, None], np.int32), level_offsets


def _choose_region_counts(cell_doc_counts: IntArray) -> list[int]:
    """Return the number of regions on each level, coarsest first."""
    doc_count, occupied_count = int(cell_doc_counts.sum()), int(np.count_nonzero(cell_doc_counts))
    top_count = min(round(math.sqrt(doc_count) * 0.7), _MAX_TOP_LEVEL_REGIONS, occupied_count)
    max_count = min(doc_count / _MIN_MEAN_REGION_SIZE, occupied_count / 2, _MAX_REGIONS_PER_LEVEL)
    counts = [max(top_count, 1)]
    while counts[-1] * _BRANCHING_FACTOR <= max_count:
        counts.append(counts[-1] * _BRANCHING_FACTOR)
    return counts
