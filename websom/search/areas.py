"""Spatial filters on the document map: a cell, a hexagon of merged cells, a topic or a polygon."""

import re
from typing import Literal, NamedTuple

import numpy as np

from websom.core.arrays import Array, BoolArray, FloatArray, IntArray
from websom.errors import InputError
from websom.som.grid import Grid
from websom.store.snapshot import Snapshot
from websom.validation import validate_int

_MIN_VERTICES, _MAX_VERTICES = 3, 200
_COORDINATE = r"-?\d{1,7}(?:\.\d{1,20})?"
_AREA_PATTERN = re.compile(
    r"cell:(?P<cell>\d{1,9})|topic:(?P<topic>\d{1,9})"
    r"|hexagon:(?P<hexagon>[1-9]\d{0,4},\d{1,5},\d{1,5})"
    rf"|lasso:(?P<lasso>{_COORDINATE}(?:,{_COORDINATE})*)",
    re.ASCII,
)


class Area(NamedTuple):
    """A part of the document map.

    Attributes:
        kind: Whether the area is one cell, one hexagon, one topic or a polygon.
        id: The cell index or the topic id; -1 for a hexagon or a lasso.
        vertices: The (x, y) vertices of a lasso, in cell units; otherwise empty.
        hexagon: The step, row and column of a hexagon, as in `locate_hexagons`.
    """

    kind: Literal["cell", "hexagon", "topic", "lasso"]
    id: int = -1
    vertices: tuple[tuple[float, float], ...] = ()
    hexagon: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str, snapshot: Snapshot) -> Area:
        """Parse the value of an `area` parameter.

        Args:
            text: `cell:N`, `hexagon:STEP,ROW,COLUMN`, `topic:N` or `lasso:x,y,x,y,x,y`.
            snapshot: The commit whose cells and topics `N` refers to.

        Returns:
            The validated area.

        Raises:
            InputError: `text` is malformed, `N` is out of range, or the lasso has too few or
                too many vertices.
        """
        match = _AREA_PATTERN.fullmatch(text)
        if not match:
            raise InputError(
                "area must be cell:N, topic:N, hexagon:STEP,ROW,COLUMN or lasso:x,y,x,y,x,y, "
                f"got {text[:60]!r}"
            )
        if match["cell"]:
            cell_count = snapshot.document_map.grid.cell_count
            return cls("cell", validate_int("cell", int(match["cell"]), 0, cell_count - 1))
        if match["topic"]:
            snapshot.regions.find_region(int(match["topic"]))  # validates the id
            return cls("topic", int(match["topic"]))
        if match["hexagon"]:
            return cls("hexagon", hexagon=tuple(map(int, match["hexagon"].split(","))))
        coordinates = list(map(float, match["lasso"].split(",")))
        if len(coordinates) % 2 or not _MIN_VERTICES <= len(coordinates) // 2 <= _MAX_VERTICES:
            raise InputError(
                f"lasso must have {_MIN_VERTICES} to {_MAX_VERTICES} vertices as x,y pairs, "
                f"got {len(coordinates)} coordinates"
            )
        return cls("lasso", vertices=tuple(zip(coordinates[::2], coordinates[1::2], strict=True)))

    def get_cell_mask(self, snapshot: Snapshot) -> BoolArray:
        """Return, for each document-map cell of `snapshot`, whether its center is in the area."""
        grid = snapshot.document_map.grid
        if self.kind == "cell":
            return np.asarray(np.arange(grid.cell_count) == self.id)
        if self.kind == "topic":
            return snapshot.regions.get_cell_mask(self.id)
        if self.kind == "hexagon":
            step, row, column = self.hexagon
            cell_rows, cell_columns = np.divmod(np.arange(grid.cell_count), grid.cols)
            rows, columns = locate_hexagons(grid, cell_rows, cell_columns, step)
            return np.asarray((rows == row) & (columns == column))
        return is_in_polygon(grid.get_positions(), np.array(self.vertices))

    def get_doc_mask(self, snapshot: Snapshot) -> BoolArray:
        """Return, for each doc id of `snapshot`, live or deleted, whether it is in the area."""
        if self.kind != "lasso":
            return self.get_cell_mask(snapshot)[snapshot.cells]
        vertices = np.array(self.vertices)
        return snapshot.concatenate_column(
            lambda segment: is_in_polygon(segment.assignment.positions, vertices), np.bool_
        )


def locate_hexagons(
    grid: Grid, rows: IntArray, cols: IntArray, step: int
) -> tuple[IntArray, IntArray]:
    """Return the row and column of each cell's hexagon in `grid` downsampled by `step`."""
    hexagon_rows = rows // step
    # Half a hexagon, but no more than leaves a cell in the row's last hexagon.
    odd_row_offset = min(step // 2, (grid.cols - 1) % step)
    return hexagon_rows, ((cols - hexagon_rows % 2 * odd_row_offset) // step).clip(0)


def is_in_polygon(points: FloatArray, vertices: Array) -> BoolArray:
    """Test points against a polygon by the nonzero winding rule.

    Unlike the even-odd rule, this keeps the interior of a loop that is drawn twice. The points in
    the bounding box are sorted by y, so each edge tests only the slice within its own y range.

    Args:
        points: The (x, y) of each point, with shape (n, 2).
        vertices: The polygon's vertices in order, with shape (m, 2). It is closed implicitly.

    Returns:
        For each point, whether it is inside.
    """
    min_x, min_y = vertices.min(axis=0)
    max_x, max_y = vertices.max(axis=0)
    x, y = points.T
    candidates = np.flatnonzero((x >= min_x) & (x <= max_x) & (y >= min_y) & (y <= max_y))
    candidates = candidates[np.argsort(y[candidates])]
    x, y = x[candidates].astype(float), y[candidates].astype(float)
    winding_numbers = np.zeros(len(candidates), np.int16)
    for (x0, y0), (x1, y1) in zip(vertices, np.roll(vertices, 1, axis=0), strict=True):
        if y0 != y1:
            in_range = slice(*y.searchsorted(sorted((y0, y1))))
            crosses_edge = x[in_range] < x0 + (y[in_range] - y0) * (x1 - x0) / (y1 - y0)
            winding_numbers[in_range] += crosses_edge * np.int16(1 if y1 > y0 else -1)
    inside_mask = np.zeros(len(points), np.bool_)
    inside_mask[candidates] = winding_numbers != 0
    return inside_mask
