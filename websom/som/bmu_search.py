"""Best-matching unit (BMU) search: a coarse-to-fine beam search over a pyramid of 4x4 tiles.

The finest level's nodes are the cells. Each coarser level's nodes are the centroids of the tiles of
the level below. The search is approximate unless it has no beam, and then scans every cell.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from websom.concurrency.executor import Executor, ThreadExecutor
from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import (
    Array,
    FloatArray,
    IntArray,
    allocate_aligned,
    compute_offsets,
    make_readonly,
)
from websom.som.grid import Grid
from websom.som.samples import Samples, get_chunk_size
from websom.som.simd_kernels import TILE_SIZE, pack_tiles, scan_tiles

# Before a larger level is scanned, the samples are sorted by tile for locality.
MAX_CACHED_LEVEL_BYTES = 2**22
_TILE_SIDE = math.isqrt(TILE_SIZE)
_MAX_TOP_LEVEL_BEAMS = 2  # the top level, which is scanned in full, has this many beams of tiles
_CHUNK_BYTES = 2**20  # of samples and their scores
_MIN_CHUNK_ROWS = 16
_MAX_VALUES_PER_TASK = 2**28  # bounds the part of the source that a task reads in random order
_MAX_ROWS_PER_TASK = 2**19
_MIN_VALUES_PER_TASK = 2**16
_EXHAUSTIVE_COST_FACTOR = 16  # of a search without a beam, relative to one with a beam
_TASKS_PER_WORKER = 2


class BmuResult(NamedTuple):
    """The nearest cells of some samples.

    Attributes:
        cells: Shape (samples, k), nearest first, padded with -1 if fewer than k were scanned.
        scores: Their dot products on a cosine map, else their negative squared distances.
    """

    cells: IntArray
    scores: FloatArray


class _Level(NamedTuple):
    """One level of the pyramid. Tile t is node t of the next coarser level."""

    tile_nodes: IntArray  # (tiles, 16) node ids, or -1 outside the grid
    tiles: FloatArray  # (tiles, d, 16)


class _SearchConfig(NamedTuple):
    """What a worker needs, besides the packed tiles, to run a search."""

    grid: Grid
    cosine: bool
    beam_width: int  # 0 for an exhaustive search

    def split_levels(self, packed_tiles: FloatArray) -> list[_Level]:
        """Return views of `packed_tiles` for each level, coarsest first."""
        layout = _get_pyramid_layout(self.grid, self.beam_width)
        offsets = compute_offsets([len(tile_nodes) for tile_nodes in layout])
        return [
            _Level(tile_nodes, packed_tiles[start:stop])
            for tile_nodes, (start, stop) in zip(layout, pairwise(offsets), strict=True)
        ]


class BmuSearch:
    """A nearest-cell index over a copy of a codebook. Instances are thread-safe.

    A sample's result depends on no other sample, so it is the same for any batching or executor.

    Args:
        codebook: Shape (cells, d).
        grid: The map's shape.
        cosine: Whether to maximize the dot product, or else minimize the Euclidean distance.
        beam_width: The number of tiles to scan on each level, or None for an exhaustive search.

    Raises:
        ValueError: `codebook` does not have one row for each cell of `grid`.
    """

    def __init__(
        self, codebook: FloatArray, grid: Grid, cosine: bool, beam_width: int | None
    ) -> None:
        if len(codebook) != grid.cell_count:
            raise ValueError(
                f"codebook must have {grid.cell_count} rows for {grid}, got shape {codebook.shape}"
            )
        self._config = config = _SearchConfig(grid, cosine, beam_width or 0)
        tile_count = sum(map(len, _get_pyramid_layout(grid, config.beam_width)))
        shape = tile_count, codebook.shape[1], TILE_SIZE  # a row of a tile is one cache line
        self._packed_tiles = allocate_aligned(shape, np.float32)
        vectors = np.ascontiguousarray(codebook, np.float32)
        for level in reversed(config.split_levels(self._packed_tiles)):
            vectors = _pack_level(make_readonly(vectors), level, cosine)
        self._levels = config.split_levels(make_readonly(self._packed_tiles))

    def find_bmus(self, samples: FloatArray, k: int = 1) -> BmuResult:
        """Search for the rows of an array, on this machine's threads.

        Args:
            samples: Shape (n, d).
            k: The number of cells to return for each sample.

        Returns:
            The nearest cells and their scores.

        Raises:
            ValueError: `samples` and the codebook differ in dimensions.
        """
        if len(samples) <= _MIN_CHUNK_ROWS:  # scheduling tasks would dominate
            rows = np.ascontiguousarray(samples, np.float32)
            return _descend_levels(self._config, self._levels, k, rows, None)
        return self.find_bmus_in_chunks(Samples.from_array(samples), k, ThreadExecutor())

    def find_bmus_in_chunks(self, samples: Samples, k: int, executor: Executor) -> BmuResult:
        """Like `find_bmus`, for lazily converted `samples`, with the tasks run by `executor`."""
        task_count = _choose_task_count(samples, self._config, executor.worker_count)
        boundaries = [samples.row_count * task // task_count for task in range(task_count + 1)]
        tasks = [slice(start, stop) for start, stop in pairwise(boundaries)]
        result = _allocate_result(samples.row_count, k)
        with executor.share_array(self._packed_tiles) as get_packed_tiles:
            run_task = partial(_run_search_task, self._config, get_packed_tiles, k)
            task_results = executor.map(run_task, map(samples.slice_rows, tasks))
            for rows, task_result in zip(tasks, task_results, strict=True):
                result.cells[rows], result.scores[rows] = task_result
        return result


def _choose_task_count(samples: Samples, config: _SearchConfig, worker_count: int) -> int:
    """Return a multiple of `worker_count` that bounds the task size, or fewer for small inputs."""
    min_task_count = max(
        samples.value_count / _MAX_VALUES_PER_TASK, samples.row_count / _MAX_ROWS_PER_TASK
    )
    tasks_per_round = worker_count * _TASKS_PER_WORKER if worker_count > 1 else 1
    task_count = math.ceil(min_task_count / tasks_per_round) * tasks_per_round
    cost = samples.value_count * (1 if config.beam_width else _EXHAUSTIVE_COST_FACTOR)
    return max(min(task_count, math.ceil(cost / _MIN_VALUES_PER_TASK), samples.row_count), 1)


def _run_search_task(
    config: _SearchConfig, get_packed_tiles: Callable[[], Array], k: int, samples: Samples
) -> BmuResult:
    """Descend the levels that fit in the CPU cache, then the others in a second pass."""
    levels = config.split_levels(make_readonly(get_packed_tiles()))
    samples = samples.resolve_array()
    cached_count = max(sum(level.tiles.nbytes <= MAX_CACHED_LEVEL_BYTES for level in levels), 1)
    if cached_count == len(levels):
        return _descend_in_chunks(config, levels, k, samples, None)
    beam = _descend_in_chunks(config, levels[:cached_count], config.beam_width, samples, None).cells
    return _descend_in_chunks(config, levels[cached_count:], k, samples, beam)


def _descend_in_chunks(
    config: _SearchConfig, levels: list[_Level], k: int, samples: Samples, beam: IntArray | None
) -> BmuResult:
    """Run `_descend_levels` on cache-sized chunks.

    Given a `beam`, samples are ordered by its best tile, so that a chunk shares its tile fetches.
    """
    result = _allocate_result(samples.row_count, k)
    order = None if beam is None else np.argsort(beam[:, 0])
    max_tiles = max(config.beam_width, len(levels[0].tile_nodes) if beam is None else 0)
    row_bytes = 4 * (samples.dimensions + TILE_SIZE * max_tiles)
    chunk_size = max(_CHUNK_BYTES // row_bytes, _MIN_CHUNK_ROWS)
    for start in range(0, samples.row_count, chunk_size):
        chunk = slice(start, start + chunk_size)
        indices = chunk if order is None else order[chunk]
        result.cells[indices], result.scores[indices] = _descend_levels(
            config, levels, k, samples.read_rows(indices), None if beam is None else beam[indices]
        )
    return result


def _descend_levels(
    config: _SearchConfig, levels: list[_Level], k: int, rows: FloatArray, beam: IntArray | None
) -> BmuResult:
    """Return the top `k` nodes of the last level, starting from `beam` or else from all tiles."""
    dimensions = levels[0].tiles.shape[1]
    if rows.shape[1:] != (dimensions,):
        raise ValueError(f"samples must have the shape (n, {dimensions}), got {rows.shape}")
    if beam is None:
        beam = np.empty((len(rows), len(levels[0].tile_nodes)), np.int32)
        beam[:] = np.arange(beam.shape[1])
    rows = make_readonly(rows)
    for level in levels:
        top = _allocate_result(len(rows), k if level is levels[-1] else config.beam_width)
        scan_tiles(rows, beam, level.tiles, level.tile_nodes, config.cosine, top.cells, top.scores)
        beam = top.cells
    return top


def _allocate_result(row_count: int, k: int) -> BmuResult:
    return BmuResult(np.empty((row_count, k), np.int32), np.empty((row_count, k), np.float32))


@lru_cache(maxsize=16)
def _get_pyramid_layout(grid: Grid, beam_width: int) -> list[IntArray]:
    """Return the `tile_nodes` of each level, coarsest first."""
    layout: list[IntArray] = []
    while True:
        layout.insert(0, make_readonly(grid.get_tile_cells(_TILE_SIDE)))
        grid = grid.get_coarse_grid(_TILE_SIDE)
        if not beam_width or grid.cell_count <= _MAX_TOP_LEVEL_BEAMS * beam_width:
            return layout


def _pack_level(vectors: FloatArray, level: _Level, cosine: bool) -> FloatArray:
    """Fill `level.tiles` from the node `vectors`, and return the tiles' centroids."""
    centroids = np.empty(level.tiles.shape[:2], np.float32)

    def pack_chunk(chunk: slice) -> None:
        pack_tiles(vectors, level.tile_nodes[chunk], cosine, level.tiles[chunk], centroids[chunk])

    chunk_size = get_chunk_size(vectors.shape[1] * TILE_SIZE // 2)
    parallel_map_chunks(pack_chunk, len(centroids), chunk_size)
    return centroids
