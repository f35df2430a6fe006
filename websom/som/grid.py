"""Geometry of a hexagonal grid in offset coordinates: odd rows are shifted right by half a cell."""

import math
from typing import NamedTuple

import numpy as np

from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import Array, FloatArray, IntArray

ROW_HEIGHT = math.sqrt(3) / 2
# Unit (x, y) vectors to the six neighbors, clockwise from the right (y points down).
NEIGHBOR_DIRECTIONS = np.array(
    [(math.cos(angle), math.sin(angle)) for angle in np.arange(6) * math.pi / 3]
)
# (row, column) offsets in the same order, for even rows and for odd rows.
_NEIGHBOR_OFFSETS = np.array(
    [
        [(0, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0)],
        [(0, 1), (1, 1), (1, 0), (0, -1), (-1, 0), (-1, 1)],
    ]
)
_VALUES_PER_CHUNK = 2**17


class Grid(NamedTuple):
    """The shape of a map. Cell ids are row-major, and adjacent cell centers are 1 apart."""

    rows: int
    cols: int

    @property
    def cell_count(self) -> int:
        return self.rows * self.cols

    def get_positions(self, cells: IntArray | None = None) -> FloatArray:
        """Return the (x, y) center of each of `cells` (default: all cells), shape (n, 2)."""
        row, col = self._get_coordinates(cells)
        return np.stack([col + row % 2 / 2, row * ROW_HEIGHT], axis=-1).astype(np.float32)

    def get_neighbors(self, cells: IntArray | None = None) -> IntArray:
        """Return the adjacent cells.

        Args:
            cells: Cell ids. Defaults to all cells.

        Returns:
            Shape (n, 6): the cell in each of `NEIGHBOR_DIRECTIONS`, or -1 outside the grid.
        """
        row, col = self._get_coordinates(cells)
        offsets = _NEIGHBOR_OFFSETS[row % 2]
        row, col = row[:, None] + offsets[..., 0], col[:, None] + offsets[..., 1]
        inside_mask = (row >= 0) & (row < self.rows) & (col >= 0) & (col < self.cols)
        return np.where(inside_mask, row * self.cols + col, -1)

    def find_cells(self, points: FloatArray) -> IntArray:
        """Find the cells that contain some points.

        Args:
            points: Shape (n, 2): (x, y) with the grid scaled to the unit square. Coordinates
                outside [0, 1] are clipped.

        Returns:
            The cell id of each point, or -1 if a coordinate is NaN.
        """
        x, y = np.nan_to_num(points).clip(0, 1).T
        row = np.minimum(y * self.rows, self.rows - 1).astype(np.int32)
        col = np.clip(x * (self.cols + 0.5) - row % 2 / 2, 0, self.cols - 1).astype(np.int32)
        return np.where(np.isnan(points).any(axis=1), -1, row * self.cols + col)

    def get_coarse_grid(self, factor: int) -> Grid:
        """Return the grid whose sides are this grid's divided by `factor`, rounded up."""
        return Grid(-(-self.rows // factor), -(-self.cols // factor))

    def get_tile_cells(self, tile_side: int) -> IntArray:
        """Partition the grid into square tiles.

        Args:
            tile_side: The side of a tile, in cells.

        Returns:
            Shape (tiles, tile_side ** 2): the cell ids of each tile, or -1 outside the grid. The
            first cell of a tile is always inside. Tile t is cell t of `get_coarse_grid(tile_side)`.
        """
        coarse = self.get_coarse_grid(tile_side)
        padded = np.full((coarse.rows * tile_side, coarse.cols * tile_side), -1, np.int32)
        padded[: self.rows, : self.cols] = np.arange(self.cell_count).reshape(self)
        tiles = padded.reshape(coarse.rows, tile_side, coarse.cols, tile_side).swapaxes(1, 2)
        return tiles.reshape(coarse.cell_count, -1)

    def resample_vectors(self, vectors: FloatArray, target: Grid) -> FloatArray:
        """Resize a codebook by bilinear interpolation.

        Args:
            vectors: One row for each cell of this grid.
            target: The grid to resize to.

        Returns:
            One row for each cell of `target`.
        """
        source = vectors.reshape(self.rows, self.cols, -1)
        resampled = np.empty((target.rows, target.cols, source.shape[2]), np.float32)
        source_rows, source_cols = (
            np.clip((np.arange(new_side) + 0.5) * old_side / new_side - 0.5, 0, old_side - 1)
            for old_side, new_side in zip(self, target, strict=True)
        )

        def resample_rows(rows: slice) -> None:
            band = _interpolate_axis(source, source_rows[rows], axis=0)
            resampled[rows] = _interpolate_axis(band, source_cols, axis=1)

        chunk_size = max(_VALUES_PER_CHUNK // resampled[0].size, 1)
        parallel_map_chunks(resample_rows, target.rows, chunk_size)
        return resampled.reshape(target.cell_count, -1)

    def _get_coordinates(self, cells: IntArray | None) -> tuple[Array, Array]:
        return np.divmod(np.arange(self.cell_count) if cells is None else cells, self.cols)


def _interpolate_axis(values: Array, coordinates: Array, axis: int) -> Array:
    """Linearly interpolate a 3-D array at fractional `coordinates` along axis 0 or 1."""
    floor = coordinates.astype(np.intp)
    lower = values.take(floor, axis, mode="clip")
    result = values.take(floor + 1, axis, mode="clip")
    result -= lower
    result *= np.expand_dims((coordinates - floor).astype(np.float32), (1 - axis, 2))
    result += lower
    return result
