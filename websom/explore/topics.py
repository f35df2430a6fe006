"""The topic tree: the document map's regions with their sizes, label positions and colors."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from websom.codec.annotations import validate_name
from websom.core.arrays import Array, BoolArray, IntArray, argmax_by_group
from websom.explore.render.coloring import TOPIC_COLOR_PENALTIES, TOPIC_COLORS
from websom.explore.render.viewport import Box
from websom.explore.topic_list import TopicList
from websom.explore.topic_names import TopicNameResolver
from websom.store.snapshot import Snapshot
from websom.validation import validate_int

_JSON_KEYS = ("id", "label", "keywords", "size", "level", "parent", "position")
_CELL_CIRCUMRADIUS = 0.58
_MIN_BORDER_MARGIN = 0.02
# The distance between rows and between columns, as seen by a label, which is wider than tall.
_LABEL_SAMPLING = (1.0, 0.6)
# The costs of a color, for each topic that already has it or a similar hue.
_ADJACENT_SAME_COLOR_COST, _ADJACENT_SIMILAR_HUE_COST, _COLOR_REUSE_COST = 100, 3, 2


@dataclass(frozen=True)
class Topic:
    """A connected region of the document map.

    Attributes:
        id: Kept through a retraining while most of its documents stay together. Never reused.
        label: The name that a user gave it, or else `generated_label`.
        keywords: The phrases that distinguish its documents.
        size: The number of its documents, among those that the filter selects.
        level: 0 for the broadest topics.
        parent: The id of the enclosing topic, or None on level 0.
        position: The (x, y) of its label, near its center.
        generated_label: Up to three phrases that describe it, joined by commas.
        is_renamed: Whether `label` is a given name.
        box: Its bounding box on the map: left, top, right, bottom.
        color: The hex color of its top-level topic.
    """

    id: int
    label: str
    keywords: list[str]
    size: int
    level: int
    parent: int | None
    position: tuple[float, float]
    generated_label: str = field(repr=False)
    is_renamed: bool = field(repr=False)
    box: Box = field(repr=False)
    color: str = field(repr=False)
    _tree: TopicTree = field(repr=False, compare=False)

    @property
    def members(self) -> list[str]:
        """The ids of its documents, sorted."""
        return sorted(self._tree.snapshot.get_ids(self._tree.get_doc_ids(self.id)))

    @property
    def children(self) -> list[Topic]:
        """Its non-empty subtopics, the largest first."""
        return self._tree.get_children(self.id)

    def to_dict(self, members: bool = True) -> dict[str, Any]:
        """Convert the topic to JSON types.

        Args:
            members: Whether to include the ids of its documents.

        Returns:
            The object that `websom topics --json` and `/api/topics` give.
        """
        keys = *_JSON_KEYS, "generated_label", "is_renamed", *(["members"] if members else [])
        return {key: getattr(self, key) for key in keys}


class TopicTree:
    """All topics of a commit. Its methods take and return topic ids, not region indices.

    Args:
        snapshot: The commit.

    Attributes:
        cell_topics: Each cell's topic id on each level, with shape (levels, cells).
        color_indices: By topic id, the index in `TOPIC_COLORS` of its top-level ancestor.
        names: The names that users have given.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._grid = snapshot.document_map.grid
        self._regions = regions = snapshot.regions
        self.cell_topics = regions.get_cell_topics()
        self.names = TopicNameResolver(snapshot)
        self._parents = regions.get_parents()
        self._levels = regions.get_levels()
        self._neighbors = self._grid.get_neighbors()

        # One entry for each (level, cell) pair.
        entry_regions = regions.cell_regions.ravel()
        positions = np.tile(self._grid.get_positions().astype(float), (len(self.cell_topics), 1))
        self._label_positions = self._compute_label_positions(entry_regions, positions)
        self._boxes = _compute_bounding_boxes(entry_regions, positions, len(self._parents))

        self.color_indices = np.zeros(regions.topics.next_id[0], np.int8)
        self.color_indices[self.cell_topics] = self._color_top_level()[regions.cell_regions[0]]
        self._select_documents(snapshot.live_docs)

    def restrict_to_mask(self, doc_mask: BoolArray) -> TopicTree:
        """Return the same tree, whose sizes and members count only the live docs of `doc_mask`."""
        tree = copy(self)
        tree._select_documents(doc_mask & self.snapshot.live_docs)
        return tree

    def get_topic(self, topic_id: int) -> Topic:
        """Return the topic `topic_id`, or raise `InputError` if there is none."""
        return self._create_topics([self._regions.find_region(topic_id)])[0]

    def get_topics(self, topic_ids: IntArray) -> list[Topic]:
        """Return the non-empty topics among `topic_ids`, the largest first."""
        return self._list_by_size(np.isin(self._regions.topics.ids, topic_ids))

    def get_level_topics(self, level: int) -> list[Topic]:
        """Return the non-empty topics of `level`, or raise `InputError` if it is out of range."""
        level = validate_int("level", level, 0, len(self.cell_topics) - 1)
        return self._list_by_size(self._levels == level)

    def get_cell_topics(self, cell: int) -> list[Topic]:
        """Return the topics that contain `cell`, the broadest first."""
        return self._create_topics(self._regions.cell_regions[:, cell].tolist())

    def get_children(self, topic_id: int) -> list[Topic]:
        """Return the non-empty subtopics of `topic_id`, the largest first."""
        return self._list_by_size(self._parents == self._regions.find_region(topic_id))

    def get_ancestors(self, topic: Topic) -> list[Topic]:
        """Return the topics that enclose `topic`, the broadest first."""
        if topic.parent is None:
            return []
        parent = self.get_topic(topic.parent)
        return [*self.get_ancestors(parent), parent]

    def get_doc_ids(self, topic_id: int) -> IntArray:
        """Return the doc ids of `topic_id`, as a slice of its level's doc ids sorted by region."""
        region = self._regions.find_region(topic_id)
        level = int(self._levels[region])
        if level not in self._sorted_doc_ids_by_level:
            doc_ids = np.flatnonzero(self._doc_mask)
            doc_regions = self._regions.cell_regions[level][self.snapshot.cells[doc_ids]]
            self._sorted_doc_ids_by_level[level] = doc_ids[np.argsort(doc_regions, kind="stable")]
        start = self._sizes[self._regions.level_offsets[level] : region].sum()
        return self._sorted_doc_ids_by_level[level][start : start + self._sizes[region]]

    def rename_topic(self, topic_id: int, label: str | None) -> Topic:
        """Implement `Index.rename_topic(topic_id, label)` for this commit."""
        region = self._regions.find_region(topic_id)
        is_blank = label is None or (isinstance(label, str) and not label.strip())
        name = None if is_blank else validate_name("label", label)
        doc_mask = self._regions.get_cell_mask(topic_id)[self.snapshot.cells]
        doc_ids = np.flatnonzero(doc_mask & self.snapshot.live_docs)
        self.names.set_name(region, int(self._levels[region]), doc_ids, name)
        return self.get_topic(topic_id)

    def find_finest_level(self, scale: float, min_width: float) -> int:
        """Return the finest level whose mean topic is `min_width` pixels wide at `scale`, or 0."""
        widths = scale * np.sqrt(self._grid.cell_count / np.diff(self._regions.level_offsets))
        return max(int(np.count_nonzero(widths >= min_width)) - 1, 0)

    def _select_documents(self, doc_mask: BoolArray) -> None:
        self._doc_mask = doc_mask
        self._sizes = self._regions.count_documents(self.snapshot.cells[doc_mask])
        self._sorted_doc_ids_by_level: dict[int, IntArray] = {}

    def _list_by_size(self, region_mask: BoolArray) -> list[Topic]:
        regions = np.flatnonzero(region_mask & (self._sizes > 0))
        order = np.argsort(-self._sizes[regions], kind="stable")
        return TopicList(self._create_topics(regions[order].tolist()))

    def _create_topics(self, regions: list[int]) -> list[Topic]:
        ids = self._regions.topics.ids
        names = self.names.get_region_names()
        return [
            Topic(
                id=int(ids[region]),
                label=names.get(region) or self._regions.labels.get(region),
                keywords=self._regions.keywords.get(region).splitlines(),
                size=int(self._sizes[region]),
                level=int(self._levels[region]),
                parent=int(ids[self._parents[region]]) if self._levels[region] else None,
                position=tuple(self._label_positions[region].tolist()),
                generated_label=self._regions.labels.get(region),
                is_renamed=region in names,
                box=tuple(self._boxes[region].tolist()),
                color=TOPIC_COLORS[self.color_indices[ids[region]]],
                _tree=self,
            )
            for region in regions
        ]

    def _compute_label_positions(self, regions: IntArray, positions: Array) -> Array:
        """Return the (x, y) of each topic's label.

        A concave region's centroid can lie outside it. So the anchor is the cell that is farthest
        from the border, with a bias toward the centroid. The centroid itself is used only if it
        lies in that cell and is no closer to a neighboring cell of another topic.
        """
        sums = np.column_stack([np.bincount(regions, axis) for axis in positions.T])
        centroids = sums / np.bincount(regions)[:, None]
        centroid_distances = np.hypot(*(positions - centroids[regions]).T)
        border_distances = np.concatenate(
            list(map(self._compute_border_distances, self._regions.cell_regions))
        )
        anchors = argmax_by_group(regions, border_distances - centroid_distances / 4)

        levels, cells = np.divmod(anchors, self._grid.cell_count)
        neighbors = self._neighbors[cells]
        neighbor_regions = self._regions.cell_regions[levels[:, None], neighbors]
        is_other_topic = (neighbors >= 0) & (neighbor_regions != regions[anchors, None])
        neighbor_distances = np.linalg.norm(positions[neighbors] - centroids[:, None], axis=2)
        margins = neighbor_distances - centroid_distances[anchors, None]
        is_on_border = (is_other_topic & (margins < _MIN_BORDER_MARGIN)).any(axis=1)
        use_centroid = (centroid_distances[anchors] < _CELL_CIRCUMRADIUS) & ~is_on_border
        return np.where(use_centroid[:, None], centroids, positions[anchors]).round(2)

    def _compute_border_distances(self, cell_regions: IntArray) -> Array:
        """Return each cell's distance from the border of its topic, on one level."""
        neighbor_regions = np.append(cell_regions, -1)[self._neighbors]
        interior_mask = (neighbor_regions == cell_regions[:, None]).all(axis=1).reshape(self._grid)
        return np.ravel(ndimage.distance_transform_edt(interior_mask, _LABEL_SAMPLING))

    def _color_top_level(self) -> IntArray:
        """Color the top-level topics by greedy graph coloring, in order of descending degree.

        Adjacent topics get different and preferably distant hues, and colors are used evenly.
        """
        cell_regions = self._regions.cell_regions[0]
        region_count = int(self._regions.level_offsets[1])
        adjacency = np.zeros((region_count, region_count), np.bool_)
        for neighbors in self._neighbors.T:
            adjacency[cell_regions[neighbors >= 0], cell_regions[neighbors[neighbors >= 0]]] = True
        color_indices = np.full(region_count, -1)
        for region in np.argsort(-adjacency.sum(axis=1), kind="stable"):
            has_color = color_indices[:, None] == np.arange(len(TOPIC_COLORS))
            adjacent_counts = has_color[adjacency[region]].sum(axis=0)
            similar_hue_counts = np.roll(adjacent_counts, 1) + np.roll(adjacent_counts, -1)
            costs = (
                _ADJACENT_SAME_COLOR_COST * adjacent_counts
                + _ADJACENT_SIMILAR_HUE_COST * similar_hue_counts
                + _COLOR_REUSE_COST * has_color.sum(axis=0)
                + TOPIC_COLOR_PENALTIES
            )
            color_indices[region] = costs.argmin()
        return color_indices


def _compute_bounding_boxes(regions: IntArray, positions: Array, region_count: int) -> Array:
    """Return the left, top, right and bottom of each topic."""
    minima, maxima = np.full((2, region_count), np.inf), np.full((2, region_count), -np.inf)
    for axis in range(2):
        np.minimum.at(minima[axis], regions, positions[:, axis] - 0.5)
        np.maximum.at(maxima[axis], regions, positions[:, axis] + 0.5)
    return np.vstack([minima, maxima]).T.round(2)
