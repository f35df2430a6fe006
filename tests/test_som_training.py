"""SOM training: initialization, quality, determinism and warm starts."""

import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from websom.core.arrays import normalize_rows
from websom.som import training
from websom.som.grid import Grid
from websom.som.training import TrainingSchedule, initialize_with_pca, train_codebook


def make_clustered_rows(count, dimensions, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((20, dimensions))
    return normalize_rows(
        centers[rng.integers(20, size=count)] + rng.normal(0, 0.6, (count, dimensions))
    )


def train_map(rows, grid, cosine=True, seed=0, **options):
    return train_codebook(
        rows, grid, cosine, TrainingSchedule(), np.random.default_rng(seed), **options
    )


def train_reference_map(rows, grid, cosine):
    """Train the textbook batch SOM, with exhaustive BMU search and random initialization."""
    codebook, grid_distances = (
        rows[: grid.cell_count],
        cdist(grid.get_positions(), grid.get_positions()),
    )
    for sigma in np.geomspace(max(grid) / 2, TrainingSchedule().final_sigma, 30):
        weights = np.exp(-0.5 * (grid_distances / sigma) ** 2)[
            :, cdist(rows, codebook).argmin(axis=1)
        ]
        codebook = weights @ rows / weights.sum(axis=1, keepdims=True)
        codebook = normalize_rows(codebook) if cosine else codebook
    return codebook


def compute_errors(rows, codebook, grid):
    distances = cdist(rows, codebook)
    first, second = grid.get_positions()[distances.argsort(axis=1)[:, :2].T]
    return distances.min(axis=1).mean(), np.mean(np.linalg.norm(first - second, axis=1) > 1.1)


@pytest.mark.parametrize("cosine", [True, False])
@pytest.mark.parametrize("grid", [Grid(5, 9), Grid(9, 5), Grid(18, 18)])
def test_errors_are_as_low_as_the_reference_implementation(grid, cosine):
    datasets = [
        make_clustered_rows(1500, 16, seed) for seed in range(4)
    ]  # averaged to reduce variance
    (quantization, topographic), (reference_quantization, reference_topographic) = (
        np.mean(
            [compute_errors(rows, trainer(rows, grid, cosine), grid) for rows in datasets], axis=0
        )
        for trainer in (train_map, train_reference_map)
    )
    assert quantization < 1.03 * reference_quantization
    assert topographic < reference_topographic + 0.05


@pytest.mark.parametrize("grid", [Grid(5, 9), Grid(9, 5)])
def test_pca_initialization_spans_the_principal_components(grid):
    rng = np.random.default_rng(0)
    rows = rng.normal(7, [1, 1, 1, 10, 1, 5], (2000, 6)).astype(np.float32)
    codebook = initialize_with_pca(rows, grid, rng)
    assert codebook.mean(axis=0) == pytest.approx(rows.mean(axis=0), abs=1e-3)
    assert codebook.std(axis=0) == pytest.approx([0, 0, 0, 10, 0, 5], abs=0.4)
    long_axis = grid.get_positions()[:, int(grid.rows > grid.cols)]
    assert abs(np.corrcoef(long_axis, codebook[:, 3])[0, 1]) > 0.99


def test_one_row_map_is_monotonic_on_scalar_data():
    rows = np.random.default_rng(0).random((2000, 1), np.float32)
    steps = np.diff(train_map(rows, Grid(1, 50), cosine=False)[:, 0])
    assert (steps > 0).all() or (steps < 0).all()


@pytest.mark.parametrize("cosine", [True, False])
def test_one_seed_gives_one_map_at_any_thread_count(cosine, monkeypatch):
    rows, codebooks = make_clustered_rows(12_000, 96), set()
    rows[::2] = rows[0]  # enough samples in one cell for blocked summation
    for threads in 1, 2, 7:
        monkeypatch.setenv("WEBSOM_THREADS", str(threads))
        codebooks.add(train_map(rows, Grid(37, 30), cosine).tobytes())
    assert len(codebooks) == 1
    assert train_map(rows, Grid(37, 30), cosine, seed=1).tobytes() not in codebooks


class PicklingExecutor:
    """An executor that pickles each task, and runs it twice."""

    worker_count = 5
    task_count = 0

    def map(self, function, items):
        for item in items:
            self.task_count += 1
            sent_function, sent_item = pickle.loads(pickle.dumps((function, item)))
            sent_function(sent_item)
            yield sent_function(sent_item)

    def share_array(self, array):
        return nullcontext(partial(np.asarray, array))


def test_remote_executor_gives_the_same_map(monkeypatch):
    rows, grid, executor = make_clustered_rows(6000, 96), Grid(20, 18), PicklingExecutor()
    monkeypatch.setattr(training, "MIN_DISTRIBUTED_VALUES", 1)
    assert np.array_equal(train_map(rows, grid, executor=executor), train_map(rows, grid))
    assert executor.task_count > 50


def compute_positions(rows, codebook, grid):
    positions = grid.get_positions()
    return (positions[cdist(rows, codebook).argmin(axis=1)] + 0.5) / (positions.max(axis=0) + 1)


@pytest.mark.parametrize("grid", [Grid(7, 7), Grid(20, 20), Grid(33, 40)])
@pytest.mark.parametrize("known_count", [3000, 1000])
def test_warm_start_preserves_the_layout(grid, known_count):
    rows, old_grid = make_clustered_rows(3000, 16), Grid(20, 20)
    # Reflected, so that a cold start cannot have this layout by chance.
    old_positions = 1 - compute_positions(rows, train_map(rows, old_grid), old_grid)[:, ::-1]
    positions = old_positions.copy()
    positions[known_count:] = np.nan
    warm, cold = train_map(rows, grid, previous_positions=positions), train_map(rows, grid)

    def compute_displacement(codebook):
        return np.linalg.norm(
            compute_positions(rows, codebook, grid) - old_positions, axis=1
        ).mean()

    assert compute_displacement(warm) < 0.1 < 0.3 < compute_displacement(cold)
    assert compute_errors(rows, warm, grid)[0] < 1.03 * compute_errors(rows, cold, grid)[0]


def test_warm_start_without_known_positions_equals_cold_start():
    rows, grid = make_clustered_rows(500, 8), Grid(12, 12)
    positions = np.full((500, 2), np.nan, np.float32)
    assert np.array_equal(
        train_map(rows, grid, previous_positions=positions), train_map(rows, grid)
    )
