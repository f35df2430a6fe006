"""Multi-resolution batch SOM training: order a small map, then upsample and refine it in stages."""

from typing import NamedTuple

import numpy as np

from websom.concurrency.executor import Executor, ThreadExecutor
from websom.concurrency.thread_pool import single_threaded_blas
from websom.core.arrays import FloatArray
from websom.som.batch_update import update_codebook
from websom.som.bmu_search import BmuSearch
from websom.som.grid import Grid
from websom.som.samples import Samples, normalize_in_place

# An epoch over fewer values (samples x dimensions) runs locally, as network latency would dominate.
MIN_DISTRIBUTED_VALUES = 2**23
_MAX_INITIAL_SIDE = 8
_SAMPLES_PER_CELL = 12
_MIN_BATCH_SIZE = 2048
_ORDERING_EPOCHS = 8
_FULL_BATCH_EPOCHS = 2  # the last epochs, which use every sample
# Sigmas, in cells. Upsampling by two doubles a map's smoothness, so they can be small.
_GROWTH_START_SIGMA, _GROWTH_END_SIGMA = 0.7, 0.35
_FULL_SIZE_START_SIGMA = 1.1
_PCA_SUBSPACE_SIZE, _PCA_ITERATIONS = 8, 4
_LOCAL_EXECUTOR: Executor = ThreadExecutor()


class TrainingSchedule(NamedTuple):
    """The hyperparameters of training.

    Attributes:
        epochs: Epochs at the full grid size.
        final_sigma: The standard deviation of the last epoch's neighborhood, in cells.
        beam_width: The tiles that the BMU search scans on each level.
        growth_epochs: Epochs at each smaller grid size.
    """

    epochs: int = 6
    final_sigma: float = 0.6
    beam_width: int = 4
    growth_epochs: int = 3


def train_codebook(
    samples: FloatArray | Samples,
    grid: Grid,
    cosine: bool,
    schedule: TrainingSchedule,
    rng: np.random.Generator,
    executor: Executor = _LOCAL_EXECUTOR,
    previous_positions: FloatArray | None = None,
) -> FloatArray:
    """Train a SOM.

    Args:
        samples: At least one row. If `cosine`, each has unit length or is zero.
        grid: The map's shape.
        cosine: Whether to use cosine similarity, or else Euclidean distance.
        schedule: The hyperparameters.
        rng: Seeds the initialization and the mini-batches.
        executor: Runs the large epochs. The result does not depend on it.
        previous_positions: For a warm start, each sample's (x, y) on a previous map, scaled to
            [0, 1], or NaN. If enough are known, the new map preserves that layout.

    Returns:
        The codebook, of shape (cells, d).
    """
    if not isinstance(samples, Samples):
        samples = Samples.from_array(samples)
    stages = [grid]
    while max(stages[0]) > _MAX_INITIAL_SIDE:
        stages.insert(0, stages[0].get_coarse_grid(2))
    warm_start_grid = _choose_warm_start_grid(previous_positions, stages)
    if warm_start_grid:
        stages = stages[stages.index(warm_start_grid) :]

    subsample = samples.draw_subsample(_MIN_BATCH_SIZE, rng).read_all_rows()
    codebook = initialize_with_pca(subsample, stages[0], rng)
    if cosine:
        normalize_in_place(codebook)
    if warm_start_grid and previous_positions is not None:
        cells = warm_start_grid.find_cells(previous_positions)
        for sigma in _FULL_SIZE_START_SIGMA * 2, _GROWTH_START_SIGMA:  # the first fills empty cells
            update_codebook(
                codebook, warm_start_grid, samples, cells, sigma, cosine, _LOCAL_EXECUTOR
            )

    if samples.value_count < MIN_DISTRIBUTED_VALUES:
        executor = _LOCAL_EXECUTOR
    with executor.share_array(samples.get_array()) as get_shared_array:

        def run_epoch(codebook: FloatArray, stage: Grid, batch: Samples, sigma: float) -> None:
            epoch_executor = _LOCAL_EXECUTOR
            if batch.value_count >= MIN_DISTRIBUTED_VALUES:
                batch = batch._replace(get_array=get_shared_array)
                epoch_executor = executor
            # The search's copy of the codebook is freed before the update allocates its sums.
            result = BmuSearch(codebook, stage, cosine, schedule.beam_width).find_bmus_in_chunks(
                batch, 1, epoch_executor
            )
            bmus = result.cells.ravel()
            update_codebook(codebook, stage, batch, bmus, sigma, cosine, epoch_executor)

        for stage_index, stage in enumerate(stages):
            if stage_index:
                codebook = stages[stage_index - 1].resample_vectors(codebook, stage)
                if cosine:
                    normalize_in_place(codebook)
            needs_ordering = stage_index == 0 and not warm_start_grid
            sigmas = _compute_sigmas(stage, schedule, stage == grid, needs_ordering)
            batch_size = max(_SAMPLES_PER_CELL * stage.cell_count, _MIN_BATCH_SIZE)
            for epoch, sigma in enumerate(sigmas):
                is_full_batch = stage == grid and epoch >= len(sigmas) - _FULL_BATCH_EPOCHS
                batch = samples if is_full_batch else samples.draw_subsample(batch_size, rng)
                run_epoch(codebook, stage, batch, sigma)
    return codebook


def initialize_with_pca(samples: FloatArray, grid: Grid, rng: np.random.Generator) -> FloatArray:
    """Lay a codebook out on the plane of the first two principal components.

    Args:
        samples: Shape (n, d).
        grid: The map's shape. Its longer side follows the first component.
        rng: Seeds the randomized PCA.

    Returns:
        Shape (cells, d), with the mean of the samples and their variance in that plane.
    """
    mean = samples.mean(axis=0)
    centered = samples - mean
    with single_threaded_blas():
        basis = rng.standard_normal((samples.shape[1], _PCA_SUBSPACE_SIZE), dtype=np.float32)
        for _ in range(_PCA_ITERATIONS):
            basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
        _, singular_values, rotation = np.linalg.svd(centered @ basis, full_matrices=False)
        components = (singular_values[:2, None] / np.sqrt(len(samples)) * rotation[:2]) @ basis.T
        positions = grid.get_positions()
        positions -= positions.mean(axis=0)
        positions /= np.maximum(positions.std(axis=0), 0.5)
        if grid.rows > grid.cols:
            positions = positions[:, ::-1]
        return np.ascontiguousarray(mean + positions[:, : len(components)] @ components, np.float32)


def _compute_sigmas(
    grid: Grid, schedule: TrainingSchedule, is_full_size: bool, needs_ordering: bool
) -> list[float]:
    """Return the sigma of each epoch of one stage, decaying geometrically."""
    if is_full_size:
        start = max(_FULL_SIZE_START_SIGMA, schedule.final_sigma)
        end, epochs = schedule.final_sigma, schedule.epochs
    else:
        start = _GROWTH_START_SIGMA
        end = _GROWTH_END_SIGMA
        epochs = schedule.growth_epochs
    sigmas = list(np.geomspace(end, start, epochs)[::-1])  # reversed, so that one epoch uses `end`
    if needs_ordering:
        ordering_start = max(max(grid) / 3, start)
        return [*np.geomspace(ordering_start, start, _ORDERING_EPOCHS, endpoint=False), *sigmas]
    return sigmas


def _choose_warm_start_grid(positions: FloatArray | None, stages: list[Grid]) -> Grid | None:
    """Return the largest stage in which `positions` occupy at least half of the cells.

    The last stage qualifies only if it is the only one, so that the map is still upsampled.
    """
    if positions is None:
        return None
    for grid in reversed(stages[:-1] or stages):
        cells = grid.find_cells(positions)
        if 2 * np.count_nonzero(np.bincount(cells[cells >= 0])) >= grid.cell_count:
            return grid
    return None
