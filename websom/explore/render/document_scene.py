"""Scenes of the document map: hexagons, topic labels and document points for one viewport."""

from typing import Any, NamedTuple

import numpy as np

from websom.core.arrays import Array, FloatArray, IntArray, sort_unique
from websom.explore.render.coloring import SIMILARITY_COLOR, TOPIC_COLORS, FieldColoring
from websom.explore.render.viewport import Scene, Viewport, ViewportGrid
from websom.explore.selection import Selection, sample_evenly
from websom.explore.titles import read_first_words, shorten_title
from websom.explore.topics import TopicTree
from websom.maps.document_map import compute_cell_similarities

MAX_POINTS = 20_000
MAX_TITLED_POINTS = 2500

# The width in pixels that a topic needs for a large label, and for a small one.
_MIN_MAJOR_TOPIC_WIDTH, _MIN_MINOR_TOPIC_WIDTH = 200, 104
# The area in square pixels that a document needs for a point, and for a title.
_MIN_POINT_AREA, _MIN_TITLE_AREA = 250, 900
_FORCED_TITLE_SCALE = 1200  # from this scale on, even the fullest cell shows titles
_SURROUNDING_SHADE_FACTOR = 0.12
_MIN_MAP_WIDTH = 280  # in pixels, when fully zoomed out
_ZOOM_SCALES = np.geomspace(0.05, 2400, 120).tolist()


class _LabelLevels(NamedTuple):
    """The topic levels that get large and small labels."""

    major: int
    minor: int


class _HexagonFill(NamedTuple):
    """Each hexagon's index into `palette`, or -1, and its intensity from 0 to 1."""

    color_indices: IntArray
    shades: Array
    palette: tuple[str, ...] | list[str]


def render_document_scene(
    tree: TopicTree,
    selection: Selection,
    viewport: Viewport,
    *,
    surroundings: Selection | None = None,
    coloring: FieldColoring | None = None,
    query_vector: FloatArray | None = None,
    include_points: bool = True,
) -> Scene:
    """Render one viewport of the document map.

    Args:
        tree: The topics, which supply the labels, the borders and the default colors.
        selection: The documents to show.
        viewport: The visible part of the map.
        surroundings: `selection` without its area. Its other documents are drawn pale, and
            counted only in `outside`.
        coloring: Colors by a metadata field.
        query_vector: Shades the cells by cosine similarity, and overrides `coloring`.
        include_points: Whether to include individual documents when the zoom allows it.

    Returns:
        The scene.

    Raises:
        InputError: The viewport is invalid.
    """
    map_grid = tree.snapshot.document_map.grid
    window = ViewportGrid(map_grid, viewport)
    area = selection.area
    drawn = surroundings or selection
    doc_counts = window.sum_by_hexagon(drawn.cell_counts)
    selected_counts = window.sum_by_hexagon(selection.cell_counts) if area else doc_counts
    columns = {"counts": selected_counts}
    legend = []
    if query_vector is not None:
        fill = _fill_by_similarity(tree, window, query_vector)
    elif coloring:
        fill, value_columns = _fill_by_field(selection, drawn, window, coloring, doc_counts)
        columns |= value_columns
        legend = _render_legend(selection, coloring)
    else:
        fill = _fill_by_topic(tree, drawn, window, doc_counts)

    levels = _choose_label_levels(tree, viewport.scale)
    columns |= {
        "tops": tree.cell_topics[0, window.center_cells],
        "regions": tree.cell_topics[levels.minor, window.center_cells],
    }
    if 0 < levels.major < levels.minor:
        columns["majors"] = tree.cell_topics[levels.major, window.center_cells]
    shades = fill.shades
    if area:
        columns["outside"] = doc_counts - selected_counts
    if area and query_vector is None:
        shades = np.where(selected_counts > 0, shades, shades * _SURROUNDING_SHADE_FACTOR)
    if area and area.kind != "lasso":
        coverage = window.average_by_hexagon(area.get_cell_mask(tree.snapshot))
        columns["chosen"] = (coverage > 0) & (coverage >= coverage.max() / 2)
    scene: Scene = {
        "shape": map_grid,
        "palette": fill.palette,
        "legend": legend,
        "sheet": window.to_dict(fill.color_indices, shades, **columns),
        "labels": _render_labels(tree, window.center_cells[doc_counts > 0], levels),
    }

    area_per_doc = viewport.scale**2 * len(window.cells) / max(doc_counts.sum(), 1)
    force_titles = viewport.scale >= _FORCED_TITLE_SCALE
    if include_points and window.step == 1 and (force_titles or area_per_doc >= _MIN_POINT_AREA):
        doc_ids = _find_visible_docs(drawn, window, viewport)
        titles_fit = area_per_doc >= _MIN_TITLE_AREA and len(doc_ids) <= MAX_TITLED_POINTS
        include_titles = force_titles or titles_fit
        doc_ids = sample_evenly(doc_ids, MAX_TITLED_POINTS if include_titles else MAX_POINTS)
        scene["points"] = _render_points(tree, doc_ids, coloring, include_titles)
        if include_titles:
            titles = zip(scene["points"]["titles"], doc_ids.tolist(), strict=True)
            scene["points"]["titles"] = [
                title or read_first_words(tree.snapshot, doc_id) for title, doc_id in titles
            ]
        if query_vector is not None:
            scene["points"]["colours"] = [0] * len(doc_ids)
        if area:
            scene["points"]["chosen"] = selection.doc_mask[doc_ids].astype(int).tolist()
    return scene


def render_zoom_levels(
    tree: TopicTree, selection: Selection, max_points: int, coloring: FieldColoring | None
) -> Scene:
    """Implement `Atlas.render_zoom_levels`: one scene for each distinct level of detail."""
    grid = tree.snapshot.document_map.grid
    viewports: dict[tuple[int, _LabelLevels], Viewport] = {}
    for scale in _ZOOM_SCALES:  # ascending, so each level of detail keeps its minimum scale
        if scale * max(grid) >= _MIN_MAP_WIDTH:
            viewport = Viewport(scale=scale)
            level_of_detail = ViewportGrid(grid, viewport).step, _choose_label_levels(tree, scale)
            viewports.setdefault(level_of_detail, viewport)
    scenes = [
        render_document_scene(tree, selection, viewport, coloring=coloring, include_points=False)
        | {"scale": viewport.scale}
        for viewport in viewports.values()
    ]
    doc_ids = sample_evenly(np.flatnonzero(selection.doc_mask), max_points)
    points = _render_points(tree, doc_ids, coloring, include_titles=True)
    return {
        "scenes": scenes,
        "points": points | {"cells": tree.snapshot.cells[doc_ids].tolist()},
        "min_point_area": _MIN_POINT_AREA,
        "min_title_area": _MIN_TITLE_AREA,
    }


def _fill_by_topic(
    tree: TopicTree, selection: Selection, window: ViewportGrid, doc_counts: Array
) -> _HexagonFill:
    """Color by top-level topic and shade by density. A filter leaves empty hexagons blank."""
    color_indices = tree.color_indices[tree.cell_topics[0, window.center_cells]]
    if selection.is_filtered:
        color_indices = np.where(doc_counts > 0, color_indices, -1)
    shades = window.average_by_hexagon(selection.density)
    return _HexagonFill(color_indices, shades, TOPIC_COLORS)


def _fill_by_similarity(tree: TopicTree, window: ViewportGrid, vector: FloatArray) -> _HexagonFill:
    """Use one color, shaded by each cell's cosine similarity relative to the best cell's."""
    similarities = compute_cell_similarities(tree.snapshot.document_map.codebook, vector).clip(0)
    shades = window.average_by_hexagon((similarities / (similarities.max() or 1)) ** 1.5)
    return _HexagonFill(np.zeros(len(shades), np.int8), shades, [SIMILARITY_COLOR])


def _fill_by_field(
    selection: Selection,
    drawn: Selection,
    window: ViewportGrid,
    coloring: FieldColoring,
    doc_counts: Array,
) -> tuple[_HexagonFill, dict[str, Array]]:
    """Color by the most frequent class, or the median of ordered ones. Mixed or sparse is pale.

    Returns:
        The fill, and the scene's columns `values` and `value_counts`.
    """
    hexagon_count = window.grid.cell_count
    other_class = len(coloring.labels) - 1
    doc_hexagons = window.find_hexagons(selection.snapshot.cells)

    def count_classes(documents: Selection) -> IntArray:
        visible_mask = (doc_hexagons >= 0) & documents.doc_mask
        return coloring.count_classes(visible_mask, doc_hexagons, hexagon_count)

    histograms = count_classes(drawn)
    has_value = histograms[:, :-1].any(axis=1)
    shades = 0.55 + 0.35 * window.average_by_hexagon(drawn.density)
    if coloring.is_ordered:
        cumulative_counts = histograms.cumsum(axis=1)
        value_totals = cumulative_counts[:, -1:] - histograms[:, -1:]
        classes = np.where(has_value, (2 * cumulative_counts >= value_totals).argmax(axis=1), -1)
    elif coloring.is_sparse:  # one tagged document among many must show
        is_value = np.arange(other_class + 1) < other_class
        classes = np.where(has_value, (histograms * is_value).argmax(axis=1), -1)
    else:
        classes = other_class - histograms[:, ::-1].argmax(axis=1)  # a tie goes to the rarer value
        shades *= histograms.max(axis=1) / doc_counts.clip(1)
    classes[classes < 0] = other_class
    if coloring.is_sparse:
        shades = np.where(has_value, 1, shades * _SURROUNDING_SHADE_FACTOR)

    selected_histograms = histograms if selection is drawn else count_classes(selection)
    columns = {
        "values": (selected_histograms > 0) @ (1 << np.arange(other_class + 1)),
        "value_counts": histograms[np.arange(hexagon_count), classes],
    }
    return _HexagonFill(np.where(doc_counts > 0, classes, -1), shades, coloring.colors), columns


def _render_legend(selection: Selection, coloring: FieldColoring) -> list[dict[str, Any]]:
    one_group = np.zeros(len(selection.doc_mask), np.int32)
    (sizes,) = coloring.count_classes(selection.doc_mask, one_group, 1).tolist()
    return [
        {"name": label, "colour": index, "size": sizes[index]}
        for index, label in enumerate(coloring.labels)
        if sizes[index]
    ]


def _choose_label_levels(tree: TopicTree, scale: float) -> _LabelLevels:
    return _LabelLevels(
        major=tree.find_finest_level(scale, _MIN_MAJOR_TOPIC_WIDTH),
        minor=tree.find_finest_level(scale, _MIN_MINOR_TOPIC_WIDTH),
    )


def _render_labels(tree: TopicTree, cells: IntArray, levels: _LabelLevels) -> list[dict[str, Any]]:
    """Return a label for each topic of `levels` that contains one of the `cells`."""
    return [
        {
            "text": topic.label,
            "x": topic.position[0],
            "y": topic.position[1],
            "topic": topic.id,
            "rank": level - levels.major,
        }
        for level in sorted(set(levels))
        for topic in tree.get_topics(sort_unique(tree.cell_topics[level, cells]))
    ]


def _find_visible_docs(selection: Selection, window: ViewportGrid, viewport: Viewport) -> IntArray:
    snapshot = selection.snapshot
    doc_ids = np.flatnonzero((window.find_hexagons(snapshot.cells) >= 0) & selection.doc_mask)
    positions = snapshot.get_positions(doc_ids)
    in_box_mask = ((positions >= viewport.box[:2]) & (positions <= viewport.box[2:])).all(axis=1)
    return np.asarray(doc_ids[in_box_mask])


def _render_points(
    tree: TopicTree, doc_ids: IntArray, coloring: FieldColoring | None, include_titles: bool
) -> dict[str, Any]:
    snapshot = tree.snapshot
    x, y = snapshot.get_positions(doc_ids).astype(float).round(3).T.tolist()
    if coloring:
        color_indices = coloring.doc_classes[doc_ids]
    else:
        color_indices = tree.color_indices[tree.cell_topics[0, snapshot.cells[doc_ids]]]
    points = {"x": x, "y": y, "colours": color_indices.tolist()}
    if coloring:
        points["values"] = coloring.doc_class_bits[doc_ids].tolist()
    if include_titles:
        points["ids"] = snapshot.get_ids(doc_ids)
        points["titles"] = list(map(shorten_title, snapshot.get_titles(doc_ids)))
    return points
