"""The hexagonal grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from websom.som.grid import NEIGHBOR_DIRECTIONS, ROW_HEIGHT, Grid

grids = st.builds(Grid, st.integers(1, 14), st.integers(1, 14))


@pytest.mark.parametrize("grid", [Grid(5, 9), Grid(9, 5)])
def test_every_cell_round_trips_through_its_coordinates(grid):
    x, y = grid.get_positions().T
    row = np.rint(y / ROW_HEIGHT)
    assert (row * grid.cols + x - row % 2 / 2).tolist() == list(range(45))
    assert (x.max(), row.max()) == (grid.cols - 0.5, grid.rows - 1)


def test_inner_cells_have_six_neighbors_at_distance_one():
    positions = Grid(4, 4).get_positions()
    neighbor_counts = np.isclose(cdist(positions, positions), 1).sum(axis=1)
    assert np.flatnonzero(neighbor_counts == 6).tolist() == [5, 6, 9, 10]


@given(grids)
def test_neighbors_are_the_cells_one_step_away_in_each_direction(grid):
    positions = grid.get_positions()
    for direction, actual in zip(NEIGHBOR_DIRECTIONS, grid.get_neighbors().T, strict=True):
        matches = cdist(positions + direction, positions) < 1e-4
        assert actual.tolist() == np.where(matches.any(axis=1), matches.argmax(axis=1), -1).tolist()


@given(grids)
def test_find_cells_maps_each_center_to_its_cell(grid):
    positions = (grid.get_positions() / (1, ROW_HEIGHT) + 0.5) / (grid.cols + 0.5, grid.rows)
    assert grid.find_cells(positions).tolist() == list(range(grid.cell_count))


def test_find_cells_clips_outside_points_and_returns_minus_one_for_nan():
    positions = np.array([(0, 0), (1, 1), (-3, 7), (np.nan, 0.5)], np.float32)
    assert Grid(3, 4).find_cells(positions).tolist() == [0, 11, 8, -1]


@given(grids, st.integers(1, 5))
def test_tiles_partition_the_grid_in_coarse_grid_order(grid, tile_side):
    tile_cells = grid.get_tile_cells(tile_side)
    tiles, cells = np.nonzero(tile_cells >= 0)[0], tile_cells[tile_cells >= 0]
    assert sorted(cells) == list(range(grid.cell_count))
    assert (tile_cells[:, 0] >= 0).all()
    row, col = np.divmod(cells, grid.cols)
    expected = row // tile_side * grid.get_coarse_grid(tile_side).cols + col // tile_side
    assert tiles.tolist() == expected.tolist()


@given(grids, grids)
def test_resampling_preserves_a_linear_ramp(old, new):
    def make_ramp(grid):
        return (np.indices(grid).reshape(2, -1).T + 0.5) / grid

    resampled = old.resample_vectors(make_ramp(old).astype(np.float32), new)
    assert resampled == pytest.approx(
        make_ramp(new).clip(make_ramp(old)[0], make_ramp(old)[-1]), abs=1e-6
    )
