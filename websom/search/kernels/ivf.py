"""Approximate nearest-neighbor search in an inverted file (IVF) whose lists are the map's cells.

The coarse quantizer has two levels: tiles of cells, then cells. The search is approximate, since
a near document can lie in a cell that is not probed. Scores are integer dot products of an int16
query with int8 embeddings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.core.arrays import Array, BoolArray, FloatArray, Int8Array, IntArray
from websom.core.jit import (
    CACHE_LINE_BYTES,
    compile_inline,
    compile_inline_exact,
    compile_internal,
    compile_kernel,
    prefetch,
    to_unsigned,
)
from websom.search.kernels.segment_view import SegmentView
from websom.search.kernels.top_k import create_top_k, pop_sorted, push_top_k

QuantizedQuery = NDArray[np.int16]

MIN_CANDIDATES_PER_HIT = 5  # that a search for k hits scores, whatever its limit

_QUERY_LEVELS = 2047  # times 127, times the dimensions, stays within 32 bits
_TILE_OVERSAMPLING = 2.5  # the probed tiles hold this multiple of the candidate limit
_HISTOGRAM_BINS = 1024
_PREFETCH_DISTANCE = 8  # vectors


class CoarseQuantizer(NamedTuple):
    """The document map's centroids, and the number of eligible documents under each."""

    tile_codes: Int8Array
    tile_scales: FloatArray
    tile_cells: IntArray
    tile_doc_counts: IntArray
    cell_codes: Int8Array
    cell_scales: FloatArray
    cell_doc_counts: IntArray


@compile_internal
def quantize_query(vector: FloatArray) -> tuple[QuantizedQuery, np.float32]:
    """Return int16 codes and a scale, whose product approximates `vector`."""
    max_magnitude = np.float32(1e-30)
    for j in range(len(vector)):
        max_magnitude = max(max_magnitude, abs(vector[j]))
    codes = np.empty(len(vector), np.int16)
    for j in range(len(vector)):
        codes[j] = np.floor(vector[j] * (_QUERY_LEVELS / max_magnitude) + 0.5)
    return codes, np.float32(max_magnitude / _QUERY_LEVELS)


@compile_internal
def compute_dot_products(
    query: QuantizedQuery,
    query_scale: np.float32,
    codes: Int8Array,
    scales: FloatArray,
    rows: IntArray,
) -> FloatArray:
    """Return the dot product of the query with each of `rows` of the quantized vectors."""
    products = np.empty(len(rows), np.float32)
    for i in range(-_PREFETCH_DISTANCE, len(rows)):
        if i + _PREFETCH_DISTANCE < len(rows):
            prefetch_vector(codes, scales, rows[i + _PREFETCH_DISTANCE])
        if i >= 0:
            products[i] = compute_dot_product(query, query_scale, codes, scales, rows[i])
    return products


@compile_inline
def prefetch_vector(codes: Int8Array, scales: FloatArray, row: int) -> None:
    prefetch(scales, row)
    for byte in range(0, codes.shape[1], CACHE_LINE_BYTES):
        prefetch(codes, row * codes.shape[1] + byte)


@compile_inline
def compute_dot_product(
    query: Array, query_scale: np.float32, codes: Int8Array, scales: FloatArray, row: int
) -> np.float32:
    """Return the dot product of a quantized `query` with one row of the quantized vectors."""
    total = np.int32(0)
    for j in range(to_unsigned(codes.shape[1])):
        total = np.int32(total + np.int32(query[j]) * np.int32(codes[to_unsigned(row), j]))
    return _dequantize_product(total, scales[to_unsigned(row)], query_scale)


@compile_inline_exact
def _dequantize_product(total: np.int32, scale: np.float32, query_scale: np.float32) -> np.float32:
    return np.float32(np.float32(total) * scale * query_scale)


@compile_internal
def _select_centroids(
    cosines: FloatArray, doc_counts: IntArray, centroids: IntArray, target_count: int
) -> IntArray:
    """Compact `centroids` in place to the nearest that together hold `target_count` documents.

    A histogram of the cosines gives the cutoff in linear time, and the order is kept.
    """
    bins = np.empty(len(centroids), np.int64)
    histogram = np.zeros(_HISTOGRAM_BINS + 1, np.int64)
    for i, centroid in enumerate(centroids):
        bins[i] = min(max(int((1 - cosines[i]) * (_HISTOGRAM_BINS / 2)), 0), _HISTOGRAM_BINS)
        histogram[bins[i]] += doc_counts[centroid]
    cutoff_bin, remaining = 0, target_count
    while cutoff_bin < _HISTOGRAM_BINS and histogram[cutoff_bin] < remaining:
        remaining, cutoff_bin = remaining - histogram[cutoff_bin], cutoff_bin + 1
    count = 0
    for i, centroid in enumerate(centroids):
        if bins[i] < cutoff_bin or (bins[i] == cutoff_bin and remaining > 0):
            remaining -= doc_counts[centroid] * (bins[i] == cutoff_bin)
            centroids[count] = centroid
            count += 1
    return centroids[:count]


@compile_kernel
def probe_cells(
    quantizers: Sequence[CoarseQuantizer], level: int, vector: FloatArray, candidate_limit: int
) -> IntArray:
    """Return the cells nearest to `vector` that hold about `candidate_limit` eligible documents.

    `quantizers[level]` counts the documents at level 0, and the passages at level 1.
    """
    quantizer = quantizers[level]
    query, _ = quantize_query(vector)
    squared_norm = 1e-9
    for j in range(len(query)):
        squared_norm += np.float64(query[j]) * query[j]
    scale = np.float32(1 / np.sqrt(squared_norm))

    tiles = np.empty(len(quantizer.tile_doc_counts), np.int64)
    count = 0
    for tile in range(len(tiles)):
        tiles[count] = tile
        count += quantizer.tile_doc_counts[tile] > 0
    tiles = tiles[:count]
    cosines = compute_dot_products(query, scale, quantizer.tile_codes, quantizer.tile_scales, tiles)
    target_count = int(candidate_limit * _TILE_OVERSAMPLING)
    probed_tiles = _select_centroids(cosines, quantizer.tile_doc_counts, tiles, target_count)

    cells = np.empty(len(probed_tiles) * quantizer.tile_cells.shape[1] + 1, np.int64)
    count = 0
    for probed_tile in probed_tiles:
        for member in range(quantizer.tile_cells.shape[1]):
            cell = cells[count] = quantizer.tile_cells[probed_tile, member]
            count += cell >= 0 and quantizer.cell_doc_counts[cell] > 0
    cells = cells[:count]
    cosines = compute_dot_products(query, scale, quantizer.cell_codes, quantizer.cell_scales, cells)
    return _select_centroids(cosines, quantizer.cell_doc_counts, cells, candidate_limit)


@compile_kernel
def scan_cells(
    segments: Sequence[SegmentView],
    doc_mask: BoolArray,
    cells: IntArray,
    vector: FloatArray,
    k: int,
) -> tuple[IntArray, FloatArray]:
    """Return the `k` documents of `cells` in `doc_mask` with the highest dot products."""
    query, scale = quantize_query(vector)
    top_k = create_top_k(k)
    for segment in segments:
        if not segment.max_doc:
            continue
        starts, counts = segment.cell_starts, segment.cell_counts
        slot_doc_ids = segment.slot_doc_ids
        count = 0
        for cell in cells:
            count += counts[cell]
            prefetch(slot_doc_ids, starts[cell])
        slots = np.empty(count + 1, np.int64)
        count = 0
        for cell in cells:
            for slot in range(starts[cell], starts[cell] + counts[cell]):
                slots[count] = slot
                count += doc_mask[to_unsigned(segment.doc_base + slot_doc_ids[to_unsigned(slot)])]
        products = compute_dot_products(
            query, scale, segment.vector_codes, segment.vector_scales, slots[:count]
        )
        for i in range(count):
            push_top_k(top_k, products[i], segment.doc_base + slot_doc_ids[slots[i]])
    return pop_sorted(top_k)
