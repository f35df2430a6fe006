"""The batch SOM update: each cell moves to the mean of the samples, weighted by a Gaussian of the
grid distance to their best-matching units (BMUs).

Samples are summed by BMU, and the sums are then convolved with the Gaussian.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from websom.concurrency.executor import Executor
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    Array,
    FloatArray,
    IntArray,
    compute_offsets,
    expand_row_indices,
    make_readonly,
)
from websom.core.jit import compile_kernel
from websom.som.grid import ROW_HEIGHT, Grid
from websom.som.samples import Samples, get_chunk_size

MIN_VALUES_PER_TASK = 200_000
_TRUNCATION_SIGMAS = 3.5  # the Gaussian is 0.002 there
_SUM_BLOCK_SIZE = 4096  # float32 additions to one accumulator; more would show rounding error


class _BandSums(NamedTuple):
    """The sum and the count of the samples of each BMU, for a band of grid rows."""

    sums: FloatArray  # (rows, cols, d)
    counts: FloatArray  # (rows, cols)
    first_row: int


def update_codebook(
    codebook: FloatArray,
    grid: Grid,
    samples: Samples,
    bmus: IntArray,
    sigma: float,
    cosine: bool,
    executor: Executor,
) -> None:
    """Run one batch update. A cell with no sample within the truncated Gaussian is unchanged.

    Args:
        codebook: Shape (cells, d). Updated in place.
        grid: The map's shape.
        samples: The batch.
        bmus: The BMU of each sample, or -1 to skip the sample.
        sigma: The standard deviation of the neighborhood, in cells.
        cosine: Whether to normalize the updated vectors.
        executor: Runs the summation. The result does not depend on it.
    """
    radius = min(max(_TRUNCATION_SIGMAS * sigma, 1), math.hypot(*grid))
    row_weights = _compute_gaussian(np.arange(int(radius / ROW_HEIGHT) + 1) * ROW_HEIGHT, sigma)
    half_col_weights = _compute_gaussian(np.arange(int(radius * 2) + 1) / 2, sigma)
    # Each task sums a band of rows, plus a halo that lets the band be convolved independently.
    # It sums each cell in sample order, so the result does not depend on the number of bands.
    value_count = samples.value_count + codebook.size
    task_count = min(executor.worker_count, 1 + value_count // MIN_VALUES_PER_TASK)
    band_height = max(math.ceil(grid.rows / task_count), len(row_weights))
    halo = len(row_weights) - 1
    band_starts = range(0, grid.rows, band_height)
    padded_bands = [
        range(max(start - halo, 0), min(start + band_height + halo, grid.rows))
        for start in band_starts
    ]
    with executor.share_array(bmus) as get_bmus:
        sum_band = partial(_sum_band, samples, get_bmus, grid.cols)
        band_sums = list(executor.map(sum_band, padded_bands))
    codebook_rows = codebook.reshape(grid.rows, grid.cols, -1)

    def update_band(band_index: int) -> None:
        start, band = band_starts[band_index], band_sums[band_index]
        convolve_band(
            make_readonly(band.sums),
            make_readonly(band.counts),
            band.first_row,
            row_weights,
            half_col_weights,
            cosine,
            start,
            codebook_rows[start : start + band_height],
        )

    parallel_map(update_band, range(len(band_starts)))


def _compute_gaussian(distances: Array, sigma: float) -> FloatArray:
    clipped = np.minimum(distances, 9 * sigma)  # keeps the weights from underflowing in float32
    return np.asarray(np.exp(-0.5 * clipped**2 / sigma**2), np.float32)


def _sum_band(samples: Samples, get_bmus: Callable[[], Array], cols: int, band: range) -> _BandSums:
    """Sum the samples whose BMU is in the grid rows `band`."""
    samples = samples.resolve_array()
    cell_count = len(band) * cols
    cells = get_bmus() - band.start * cols
    sample_indices = np.flatnonzero((cells >= 0) & (cells < cell_count))
    cells = cells[sample_indices]
    counts = np.bincount(cells, minlength=cell_count)
    # Each full block of a cell's samples has its own accumulator, stored after those of the cells.
    block_offsets = compute_offsets(counts // _SUM_BLOCK_SIZE)
    accumulators = np.zeros((cell_count + block_offsets[-1], samples.dimensions), np.float32)
    first_block_slots = cell_count + block_offsets
    remaining_counts = counts.copy()
    chunk_size = get_chunk_size(samples.dimensions)
    for start in range(0, len(sample_indices), chunk_size):
        chunk = slice(start, start + chunk_size)
        rows = samples.read_rows(sample_indices[chunk])
        accumulate_rows(rows, cells[chunk], remaining_counts, first_block_slots, accumulators)
    sums, block_sums = accumulators[:cell_count], accumulators[cell_count:]
    np.add.at(sums, expand_row_indices(block_offsets), block_sums)
    shape = len(band), cols
    return _BandSums(sums.reshape(*shape, -1), counts.astype(np.float32).reshape(shape), band.start)


@compile_kernel
def accumulate_rows(
    rows: FloatArray,
    cells: IntArray,
    remaining_counts: IntArray,
    first_block_slots: IntArray,
    accumulators: FloatArray,
) -> None:
    """Scatter-add rows by cell, with blocked summation.

    Args:
        rows: Shape (n, d).
        cells: The cell of each row.
        remaining_counts: The number of rows that each cell has yet to add. Decremented in place.
        first_block_slots: The accumulator of each cell's first full block.
        accumulators: Output: one row for each cell's partial block, then one for each full block.
    """
    for row in range(len(rows)):
        cell = cells[row]
        block = remaining_counts[cell] // _SUM_BLOCK_SIZE
        slot = first_block_slots[cell] + block - 1 if block else cell
        remaining_counts[cell] -= 1
        for j in range(rows.shape[1]):
            accumulators[slot, j] += rows[row, j]


@compile_kernel
def convolve_band(
    sums: FloatArray,
    counts: FloatArray,
    first_input_row: int,
    row_weights: FloatArray,
    half_col_weights: FloatArray,
    cosine: bool,
    first_output_row: int,
    out: FloatArray,
) -> None:
    """Compute a band of the codebook by a separable, normalized Gaussian convolution.

    In half-column coordinates a hexagonal grid is a checkerboard on a rectangular one, so the
    Gaussian separates into a vertical pass and a horizontal pass.

    Args:
        sums: Shape (rows, cols, d): the sum of each cell's samples.
        counts: Shape (rows, cols): their count.
        first_input_row: The grid row of `sums[0]` and `counts[0]`.
        row_weights: The Gaussian at 0, 1, 2, ... rows.
        half_col_weights: The Gaussian at 0, 1, 2, ... half columns.
        cosine: Whether to divide by the norm, or else by the convolved count.
        first_output_row: The grid row of `out[0]`.
        out: Output, shape (rows, cols, d). A cell with a negligible divisor is unchanged.
    """
    rows, cols, dimensions = sums.shape
    column_sums = np.empty((2 * cols, dimensions), np.float32)
    column_counts = np.empty((2 * cols, 1), np.float32)
    total = np.empty((1, dimensions), np.float32)
    for row in range(first_output_row, first_output_row + len(out)):
        for half_col in range(2 * cols):
            col = half_col // 2
            count = np.float32(0)
            for j in range(dimensions):
                column_sums[half_col, j] = 0
            for source_row in range(row - len(row_weights) + 1, row + len(row_weights)):
                index = source_row - first_input_row
                if source_row % 2 == half_col % 2 and 0 <= index < rows and counts[index, col]:
                    weight = row_weights[abs(source_row - row)]
                    count += weight * counts[index, col]
                    for j in range(dimensions):
                        column_sums[half_col, j] += weight * sums[index, col, j]
            column_counts[half_col, 0] = count
        for col in range(cols):
            center = 2 * col + row % 2
            divisor = np.float32(0)
            for j in range(dimensions):
                total[0, j] = 0
            radius = len(half_col_weights) - 1
            for half_col in range(center - radius, center + radius + 1):
                if 0 <= half_col < 2 * cols and column_counts[half_col, 0]:
                    weight = half_col_weights[abs(half_col - center)]
                    divisor += weight * column_counts[half_col, 0]
                    for j in range(dimensions):
                        total[0, j] += weight * column_sums[half_col, j]
            if cosine:
                squared_norm = np.float32(0)
                for j in range(dimensions):
                    squared_norm += total[0, j] * total[0, j]
                divisor = np.sqrt(squared_norm)
            if divisor > 1e-15:
                scale = np.float32(1) / divisor
                for j in range(dimensions):
                    out[row - first_output_row, col, j] = total[0, j] * scale
