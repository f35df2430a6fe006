"""Level-of-detail aggregation of a map's cells into the hexagons of a viewport, and smoothing."""

import math
from typing import Any, NamedTuple

import numpy as np

from websom.core.arrays import Array, IntArray
from websom.errors import InputError
from websom.search.areas import locate_hexagons
from websom.som.grid import ROW_HEIGHT, Grid

type Box = tuple[float, float, float, float]  # left, top, right, bottom, in cell units
type Scene = dict[str, Any]  # in the schema that docs/server.md describes

SHADE_COUNT = 32
_MIN_HEXAGON_PIXELS = 7.5
_MAX_HEXAGONS = 60_000
_MAX_COORDINATE = 1e6
_MIN_SCALE, _MAX_SCALE = 0.001, 100_000


class Viewport(NamedTuple):
    """The visible part of a map.

    Attributes:
        box: The left, top, right and bottom, in cell units. By default it contains any map.
        scale: Pixels per cell.
    """

    box: Box = (-_MAX_COORDINATE, -_MAX_COORDINATE, _MAX_COORDINATE, _MAX_COORDINATE)
    scale: float = 8.0


class ViewportGrid:
    """The visible window of a downsampled grid, whose hexagons cover `step` x `step` cells each.

    A scene holds it under the JSON key `sheet`.

    Args:
        map_grid: The map's full-resolution grid.
        viewport: The visible part of the map.

    Attributes:
        step: The downsampling factor.
        first_row: The window's first row in the downsampled grid.
        first_col: Its first column.
        grid: The window's shape.
        cells: The map cells that the window covers.
        center_cells: One representative map cell for each hexagon.

    Raises:
        InputError: The viewport's box is empty, or its box or scale is out of range.
    """

    def __init__(self, map_grid: Grid, viewport: Viewport) -> None:
        _validate_viewport(viewport)
        left, top, right, bottom = viewport.box
        visible_rows = _get_covering_range(top / ROW_HEIGHT, bottom / ROW_HEIGHT, map_grid.rows)
        visible_cols = _get_covering_range(left, right, map_grid.cols)
        min_step = max(
            _MIN_HEXAGON_PIXELS / viewport.scale,
            math.sqrt(len(visible_rows) * len(visible_cols) / _MAX_HEXAGONS),
        )
        self.step = step = _round_up_step(min(min_step, max(map_grid)))
        rows = _downsample_range(visible_rows, map_grid.rows, step)
        cols = _downsample_range(visible_cols, map_grid.cols, step)
        # An even first row preserves the convention that odd rows are offset to the right.
        self.first_row = rows.start - rows.start % 2
        self.first_col = cols.start
        self.grid = Grid(rows.stop - self.first_row, len(cols))

        cell_rows = np.arange(self.first_row * step, min(rows.stop * step, map_grid.rows))[:, None]
        cell_cols = np.arange(cols.start * step, min((cols.stop + 1) * step, map_grid.cols))
        hexagon_rows, hexagon_cols = locate_hexagons(map_grid, cell_rows, cell_cols, step)
        window_mask = (hexagon_cols >= cols.start) & (hexagon_cols < cols.stop)
        hexagons = (hexagon_rows - self.first_row) * len(cols) + hexagon_cols - self.first_col
        self.cells: IntArray = (cell_rows * map_grid.cols + cell_cols)[window_mask]
        self._cell_hexagons = hexagons[window_mask]

        sizes = np.bincount(self._cell_hexagons, minlength=self.grid.cell_count)
        self._hexagon_sizes = sizes
        # The representative of a hexagon is the median of its cells in row-major order.
        sorted_cells = self.cells[np.argsort(self._cell_hexagons, kind="stable")]
        self.center_cells: IntArray = sorted_cells[np.cumsum(sizes) - (sizes + 1) // 2]
        self._map_cell_count = map_grid.cell_count

    def sum_by_hexagon(self, cell_values: Array) -> Array:
        """Return each hexagon's sum of `cell_values`, which has one value for each map cell."""
        return np.bincount(self._cell_hexagons, cell_values[self.cells], self.grid.cell_count)

    def average_by_hexagon(self, cell_values: Array) -> Array:
        """Return each hexagon's mean of `cell_values`, which has one value for each map cell."""
        return np.asarray(self.sum_by_hexagon(cell_values) / self._hexagon_sizes)

    def find_hexagons(self, cells: IntArray) -> IntArray:
        """Return the hexagon of each of the map's `cells`, or -1 outside the window."""
        hexagons = np.full(self._map_cell_count, -1, np.int32)
        hexagons[self.cells] = self._cell_hexagons
        return hexagons[cells]

    def to_dict(self, color_indices: IntArray, shades: Array, **columns: Array) -> dict[str, Any]:
        """Serialize the window. Each array has one value for each hexagon, in row-major order.

        Args:
            color_indices: Indices into the scene's palette, or -1 for no color.
            shades: Intensities from 0 to 1, which are quantized to `SHADE_COUNT` levels.
            **columns: Further integer or boolean arrays, by JSON key.

        Returns:
            The `sheet` of a scene.
        """
        quantized_shades = np.rint(shades.clip(0, 1) * (SHADE_COUNT - 1))
        columns |= {"colours": color_indices, "shades": quantized_shades}
        return {
            "step": self.step,
            "row": self.first_row,
            "col": self.first_col,
            "rows": self.grid.rows,
            "cols": self.grid.cols,
            **{key: values.astype(int).tolist() for key, values in columns.items()},
        }


def smooth_cell_values(grid: Grid, values: Array) -> Array:
    """Average each cell's value (a scalar or a vector) with the mean of its six neighbors."""
    padded = np.pad(values.reshape(*grid, -1), ((1, 1), (1, 1), (0, 0)), "edge").astype(np.float32)
    above_and_below = padded[:-2] + padded[2:]
    is_odd_row = (np.arange(grid.rows) % 2 == 1)[:, None, None]
    neighbor_sums = padded[1:-1, :-2] + padded[1:-1, 2:] + above_and_below[:, 1:-1]
    neighbor_sums += np.where(is_odd_row, above_and_below[:, 2:], above_and_below[:, :-2])
    return np.asarray((padded[1:-1, 1:-1] + neighbor_sums / 6) / 2).reshape(values.shape)


def compute_density(grid: Grid, cell_counts: IntArray) -> Array:
    """Scale smoothed counts to [0, 1] by quantiles, so that outliers do not flatten the rest."""
    density = np.sqrt(smooth_cell_values(grid, cell_counts))
    if not cell_counts.any():
        return density
    high = np.quantile(density[cell_counts > 0], 0.98)
    low = min(np.quantile(density, 0.02), high / 2)
    return np.asarray(((density - low) / (high - low)).clip(0, 1))


def _validate_viewport(viewport: Viewport) -> None:
    left, top, right, bottom = viewport.box
    is_in_range = all(abs(edge) <= _MAX_COORDINATE for edge in viewport.box)
    if not (is_in_range and left < right and top < bottom):
        raise InputError(
            "box must be left,top,right,bottom with left < right and top < bottom, each within "
            f"±{_MAX_COORDINATE:,.0f}, got {viewport.box}"
        )
    if not _MIN_SCALE <= viewport.scale <= _MAX_SCALE:
        raise InputError(
            f"scale must be from {_MIN_SCALE} to {_MAX_SCALE:,} pixels per cell, "
            f"got {viewport.scale}"
        )


def _get_covering_range(first: float, last: float, size: int) -> range:
    """Return a non-empty range within `range(size)` that covers [first, last] with a margin."""
    start = min(max(math.floor(first) - 1, 0), size - 1)
    return range(start, min(max(math.ceil(last) + 1, start + 1), size))


def _downsample_range(indices: range, size: int, step: int) -> range:
    """Convert rows or columns out of `size` into those of a grid downsampled by `step`."""
    return _get_covering_range(indices.start / step, indices.stop / step, math.ceil(size / step))


def _round_up_step(min_step: float) -> int:
    """Round up to 1, 2, 3, 4, 6, 8, 12 and so on, so that hexagons seldom change during a zoom."""
    power_of_two = 1 << max(math.ceil(math.log2(min_step)), 0)
    three_quarters = power_of_two * 3 // 4
    return three_quarters if power_of_two > 2 and three_quarters >= min_step else power_of_two
