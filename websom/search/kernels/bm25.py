"""BM25 top-k retrieval with safe pruning: the result equals that of scoring every document.

Evaluation is term-at-a-time over the two kinds of postings in `codec.postings`. Sparse postings are
scored exactly, into one accumulator for each row. Dense postings, the 4-bit term frequencies of
common terms, are pruned in one of two ways, whichever is estimated to cost less:

- Block-max (Ding and Suel, 2011). A block's bound is its best sparse score plus the impact of each
  dense term. Blocks are scored in about descending order of their bounds, until none can rank.
  Rows are in map order, so few blocks have a high bound.
- A sweep, for queries with so many dense terms that block bounds prune little. For each row, 16-bit
  SIMD lanes accumulate the sum of weights and of weight * tf, which bound its score without a
  division. Only a row whose bound exceeds the k-th best score is scored.

The pruning is exact because no bound is below a score (see `_add_impact_bounds` and
`_compute_score_upper_bound`), weights are rounded up when quantized, and the threshold is lowered
by a rounding margin, so that a document which ties with it is still scored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.codec.postings import (
    BLOCK_SIZE,
    DENSE_TF_BITS,
    DENSE_TF_COUNT,
    TF_CODE_COUNT,
)
from websom.core.arrays import BoolArray, ByteArray, FloatArray, HashArray, IntArray
from websom.core.jit import (
    CACHE_LINE_BYTES,
    compile_inline,
    compile_inline_exact,
    compile_internal,
    compile_kernel,
    prefetch,
    to_signed,
    to_unsigned,
)
from websom.search.kernels.postings import (
    compute_length_norm,
    get_dense_tf,
    score_dense_postings,
    score_sparse_postings,
    score_term,
    weight_terms,
)
from websom.search.kernels.segment_view import SegmentView
from websom.search.kernels.simd import compare_block, compute_block_max, count_bits, find_first_bit
from websom.search.kernels.top_k import (
    argsort_descending,
    create_top_k,
    get_score_threshold,
    pop_sorted,
    push_top_k,
)

MAX_ACCUMULATED_TERMS = 2048  # dense terms; each further one adds its full weight to every bound

_MAX_BLOCK_MAX_TERMS = 8  # dense terms
_MAX_SCALAR_ROWS = 6  # with more candidates, a block is scored whole with SIMD
_CUTOFF_STEP = np.float32(0.125)  # of a segment's best bound, from one pass over blocks to the next
_TILE_BYTES = 2048  # of each term's dense postings, so that the accumulators stay in the L1 cache
_MAX_WEIGHT_SUM = 0xFFFF // (DENSE_TF_COUNT - 1)  # so that the sum of weight * tf fits 16 bits
_ROUNDING_MARGIN = np.float32(1.0001)  # so that rounding cannot put a bound below its score


class _SegmentQuery(NamedTuple):
    """The state of one query in one segment."""

    scores: FloatArray  # by row, of the sparse postings; zero again once the segment is collected
    dense_indices: IntArray  # of the query's dense terms, in descending weight order
    dense_weights: FloatArray
    bm25_table: FloatArray
    doc_mask: BoolArray
    top_k: IntArray


class _Lanes(NamedTuple):
    """The accumulators of a sweep."""

    weight_sums: NDArray[np.uint16]  # by row of a tile, over the dense terms that it holds
    weighted_tf_sums: NDArray[np.uint16]
    upper_bounds: FloatArray  # by row of a block
    weight_scale: np.float32  # the value of 1 in the 16-bit sums
    residual_weight: np.float32  # of the dense terms beyond MAX_ACCUMULATED_TERMS


@compile_kernel
def search_words(
    segments: Sequence[SegmentView],
    term_hashes: HashArray,
    query_tfs: FloatArray,
    bm25_table: FloatArray,
    doc_mask: BoolArray,
    k: int,
) -> tuple[IntArray, FloatArray]:
    """Look up and weight a query's terms, and return the result of `search_bm25`."""
    no_sequence = np.empty(0, np.int64)
    term_ids, weights = weight_terms(segments, segments, term_hashes, query_tfs, no_sequence, 0.0)
    return search_bm25(segments, term_ids, weights[0], bm25_table, doc_mask, k)


@compile_kernel
def search_words_batch(
    segments: Sequence[SegmentView],
    term_offsets: IntArray,
    term_hashes: HashArray,
    query_tfs: FloatArray,
    bm25_table: FloatArray,
    doc_mask: BoolArray,
    k: int,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Run `search_words` for queries in CSR layout. Return the offsets, doc ids and scores."""
    query_count = len(term_offsets) - 1
    offsets = np.zeros(query_count + 1, np.int64)
    all_doc_ids = np.empty(query_count * k, np.int64)
    all_scores = np.empty(query_count * k, np.float32)
    for query in range(query_count):
        terms = slice(term_offsets[query], term_offsets[query + 1])
        doc_ids, scores = search_words(
            segments, term_hashes[terms], query_tfs[terms], bm25_table, doc_mask, k
        )
        for i in range(len(doc_ids)):
            all_doc_ids[offsets[query] + i] = doc_ids[i]
            all_scores[offsets[query] + i] = scores[i]
        offsets[query + 1] = offsets[query] + len(doc_ids)
    return offsets, all_doc_ids, all_scores


@compile_internal
def search_bm25(
    segments: Sequence[SegmentView],
    term_ids: IntArray,
    weights: FloatArray,
    bm25_table: FloatArray,
    doc_mask: BoolArray,
    k: int,
) -> tuple[IntArray, FloatArray]:
    """Return the doc ids and scores of the `k` best matches in `doc_mask`, descending."""
    top_k = create_top_k(k)
    term_order = argsort_descending(weights)
    capacity = 0
    for segment_index, segment in enumerate(segments):
        capacity = max(capacity, 2 * segment.dense_postings.shape[1])
        for term_id in term_ids[segment_index]:
            prefetch(segment.sparse_offsets, max(term_id, 0))
            prefetch(segment.dense_indices, max(term_id, 0))
    scores = np.zeros(capacity, np.float32)
    bounds = np.zeros(capacity // BLOCK_SIZE + BLOCK_SIZE, np.float32)
    dense_indices = np.empty(len(term_order), np.int64)
    dense_weights = np.empty(len(term_order), np.float32)
    for segment_index, segment in enumerate(segments):
        offsets = segment.sparse_offsets
        dense_count = 0
        for i in term_order:
            term_id = term_ids[segment_index, i]
            if term_id >= 0 and weights[i]:
                prefetch(segment.sparse_postings, offsets[term_id])
                dense_indices[dense_count] = segment.dense_indices[term_id]
                dense_weights[dense_count] = weights[i]
                dense_count += segment.dense_indices[term_id] >= 0
        for i in term_order:
            term_id = term_ids[segment_index, i]
            if term_id >= 0 and weights[i]:
                start, stop = to_signed(offsets[term_id]), to_signed(offsets[term_id + 1])
                score_sparse_postings(segment, start, stop, weights[i], bm25_table, scores, 0)
        query = _SegmentQuery(
            scores[: 2 * segment.dense_postings.shape[1]],
            dense_indices[:dense_count],
            dense_weights[:dense_count],
            bm25_table,
            doc_mask,
            top_k,
        )
        if dense_count <= _MAX_BLOCK_MAX_TERMS:
            _collect_best_blocks(segment, query, bounds)
        else:
            _sweep_segment(segment, query)
        _clear_scores(query.scores)
    return pop_sorted(top_k)


@compile_inline
def _clear_scores(scores: FloatArray) -> None:
    for row in range(to_unsigned(len(scores))):
        scores[row] = 0


@compile_inline
def _get_threshold(query: _SegmentQuery) -> np.float32:
    return np.float32(get_score_threshold(query.top_k) / _ROUNDING_MARGIN)


@compile_inline
def _collect_best_blocks(segment: SegmentView, query: _SegmentQuery, bounds: FloatArray) -> None:
    """Score the blocks above a falling cutoff, until that reaches the k-th best score.

    `bounds` holds zeros, and has room for whole groups of BLOCK_SIZE blocks.
    """
    block_count = len(query.scores) // BLOCK_SIZE
    cutoff = np.float32(0)
    for block in range(block_count):
        bounds[to_unsigned(block)] = compute_block_max(query.scores, block * BLOCK_SIZE)
    for i in range(len(query.dense_indices)):
        impacts = segment.block_impacts[query.dense_indices[i]]
        _add_impact_bounds(impacts, query.dense_weights[i], query.bm25_table, bounds)
    for group in range(0, block_count, BLOCK_SIZE):
        cutoff = max(cutoff, compute_block_max(bounds, group))
    step = cutoff * _CUTOFF_STEP
    threshold = _get_threshold(query)
    while cutoff > threshold:
        cutoff -= step
        for group in range(0, block_count, BLOCK_SIZE):
            bits = compare_block(bounds, group, max(cutoff, threshold))
            _prefetch_blocks(segment, query, group, bits)
            while bits:
                block, bits = group + find_first_bit(bits), bits & bits - 1
                if bounds[block] > threshold:
                    _collect_block(segment, query, block * BLOCK_SIZE, bounds[block])
                    threshold = _get_threshold(query)
                bounds[block] = 0
    _clear_scores(bounds[:block_count])


@compile_inline
def _prefetch_blocks(segment: SegmentView, query: _SegmentQuery, group: int, bits: int) -> None:
    width = segment.dense_postings.shape[1]
    while bits:
        first_row, bits = (group + find_first_bit(bits)) * BLOCK_SIZE, bits & bits - 1
        column = first_row - width * (first_row >= width)
        for dense_index in query.dense_indices:
            prefetch(segment.dense_postings, dense_index * width + column)


@compile_inline
def _add_impact_bounds(
    impacts: NDArray[np.uint16], weight: np.float32, bm25_table: FloatArray, bounds: FloatArray
) -> None:
    """A score is weight / (1 + constant / tf + slope * length / tf). An impact bounds both."""
    constant, slope = bm25_table[TF_CODE_COUNT], bm25_table[TF_CODE_COUNT + 1]
    for block in range(to_unsigned(len(impacts))):
        max_tf = np.float32(np.uint16(impacts[block] & DENSE_TF_COUNT - 1))
        length = np.float32(np.uint16(impacts[block] >> DENSE_TF_BITS)) * max_tf
        bounds[block] += score_term(weight, max_tf, constant + slope * length)


@compile_inline
def _collect_block(
    segment: SegmentView, query: _SegmentQuery, first_row: int, bound: np.float32
) -> None:
    """Score the rows that the block's dense impacts could lift above the threshold."""
    threshold = _get_threshold(query)
    dense_bound = (bound - compute_block_max(query.scores, first_row)) * _ROUNDING_MARGIN
    bits = compare_block(query.scores, first_row, threshold - dense_bound)
    if count_bits(bits) <= _MAX_SCALAR_ROWS:
        _collect_rows(segment, query, first_row, bits)
        return
    scores = query.scores[first_row : min(first_row + BLOCK_SIZE, segment.max_doc)]
    for i in range(len(query.dense_indices)):
        dense_index, weight = query.dense_indices[i], query.dense_weights[i]
        score_dense_postings(segment, dense_index, weight, query.bm25_table, scores, first_row)
    bits = compare_block(query.scores, first_row, threshold)
    while bits:
        row, bits = first_row + find_first_bit(bits), bits & bits - 1
        _push_row(segment, query, row, query.scores[to_unsigned(row)])


@compile_inline
def _collect_rows(segment: SegmentView, query: _SegmentQuery, first_row: int, bits: int) -> None:
    """Score the rows of a block that `bits` selects."""
    threshold = _get_threshold(query)
    while bits:
        row, bits = first_row + find_first_bit(bits), bits & bits - 1
        score = _compute_exact_score(segment, query, row) if row < segment.max_doc else threshold
        if score > threshold:
            _push_row(segment, query, row, score)


@compile_inline
def _push_row(segment: SegmentView, query: _SegmentQuery, row: int, score: np.float32) -> None:
    doc_id = segment.doc_base + segment.slot_doc_ids[to_unsigned(row)]
    if query.doc_mask[to_unsigned(doc_id)]:
        push_top_k(query.top_k, score, doc_id)


@compile_internal
def _sweep_segment(segment: SegmentView, query: _SegmentQuery) -> None:
    """Accumulate the dense postings one tile of bytes at a time, and collect its rows."""
    term_count = min(len(query.dense_indices), MAX_ACCUMULATED_TERMS)
    accumulated_weight = residual_weight = 0.0
    for i, weight in enumerate(query.dense_weights):
        accumulated_weight += weight * (i < term_count)
        residual_weight += weight * (i >= term_count)
    lanes = _Lanes(
        np.zeros(2 * _TILE_BYTES, np.uint16),
        np.zeros(2 * _TILE_BYTES, np.uint16),
        np.zeros(BLOCK_SIZE, np.float32),
        np.float32(accumulated_weight / (_MAX_WEIGHT_SUM - term_count)),  # rounding adds 1 to each
        np.float32(residual_weight),
    )
    _sweep_tiles(segment, query, lanes, term_count)


@compile_inline
def _sweep_tiles(
    segment: SegmentView, query: _SegmentQuery, lanes: _Lanes, term_count: int
) -> None:
    dense_postings = segment.dense_postings
    width = segment.dense_postings.shape[1]
    for tile_start in range(0, width, _TILE_BYTES):
        tile_size = min(_TILE_BYTES, width - tile_start)
        for i in range(0, term_count, 2):
            for upcoming in range(i + 2, i + 4):
                start = query.dense_indices[upcoming % term_count] * width + tile_start
                start += _TILE_BYTES * (upcoming >= term_count)
                for byte in range(start, start + _TILE_BYTES, CACHE_LINE_BYTES):
                    prefetch(dense_postings, byte)
            other = min(i + 1, term_count - 1)  # an odd last term is paired with weight 0
            _accumulate_tiles(
                dense_postings[query.dense_indices[i], tile_start : tile_start + tile_size],
                dense_postings[query.dense_indices[other], tile_start : tile_start + tile_size],
                np.uint16(query.dense_weights[i] / lanes.weight_scale + 1),
                np.uint16((query.dense_weights[other] / lanes.weight_scale + 1) * (other > i)),
                lanes,
            )
        for nibble in range(2):
            for offset in range(0, tile_size, BLOCK_SIZE):
                first_row = nibble * width + tile_start + offset
                _collect_lanes(segment, query, lanes, first_row, nibble * _TILE_BYTES + offset)


@compile_inline
def _accumulate_tiles(
    first: ByteArray, second: ByteArray, weight: np.uint16, second_weight: np.uint16, lanes: _Lanes
) -> None:
    """Add two terms at once, which halves the loads and stores of the lanes."""
    weight_sums, weighted_tf_sums = lanes.weight_sums, lanes.weighted_tf_sums
    for nibble in range(2):
        shift = np.uint16(nibble * DENSE_TF_BITS)
        first_lane = to_unsigned(nibble * _TILE_BYTES)
        for i in range(to_unsigned(len(first))):
            # Numba widens each result to 64 bits. Casting back at once keeps it in 16-bit lanes.
            product = np.uint16(weight * np.uint16(first[i] >> shift & DENSE_TF_COUNT - 1))
            other = np.uint16(second_weight * np.uint16(second[i] >> shift & DENSE_TF_COUNT - 1))
            weighted_tf_sums[first_lane + i] += np.uint16(product + other)
            weight_sums[first_lane + i] += np.uint16(
                min(product, weight) + min(other, second_weight)
            )


@compile_inline
def _collect_lanes(
    segment: SegmentView, query: _SegmentQuery, lanes: _Lanes, first_row: int, first_lane: int
) -> None:
    """Score the block's rows whose bounds exceed the threshold, and reset its lanes."""
    sparse_scores, lengths = query.scores[first_row:], segment.row_lengths[first_row:]
    weight_sums = lanes.weight_sums[first_lane:]
    weighted_tf_sums = lanes.weighted_tf_sums[first_lane:]
    upper_bounds, scale = lanes.upper_bounds, lanes.weight_scale
    threshold = np.float32(_get_threshold(query) - lanes.residual_weight)
    for i in range(to_unsigned(min(BLOCK_SIZE, len(lengths)))):
        length_norm = compute_length_norm(lengths[i], query.bm25_table)
        bound = _compute_score_upper_bound(weight_sums[i], weighted_tf_sums[i], length_norm)
        upper_bounds[i] = sparse_scores[i] + scale * bound
    _collect_rows(segment, query, first_row, compare_block(upper_bounds, 0, threshold))
    for i in range(to_unsigned(BLOCK_SIZE)):
        weight_sums[i] = 0
    for i in range(to_unsigned(BLOCK_SIZE)):
        weighted_tf_sums[i] = 0


@compile_inline
def _compute_score_upper_bound(
    weight_sum: np.uint16, weighted_tf_sum: np.uint16, length_norm: np.float32
) -> np.float32:
    """Bound the sum of weight * tf / (tf + length_norm) over a row's dense terms.

    Saturation is concave in tf, so its secant through tf = 1 and tf = 2 is at or above it at
    every integer. The secant is linear in tf, so the two sums are enough to evaluate it.
    """
    one, two = np.float32(1), np.float32(2)
    numerator = two * np.float32(weight_sum) + length_norm * np.float32(weighted_tf_sum)
    secant = numerator / ((one + length_norm) * (two + length_norm))
    return np.float32(secant if secant < np.float32(weight_sum) else np.float32(weight_sum))


@compile_inline_exact
def _compute_exact_score(segment: SegmentView, query: _SegmentQuery, row: int) -> np.float32:
    score = query.scores[to_unsigned(row)]
    length_norm = compute_length_norm(segment.row_lengths[to_unsigned(row)], query.bm25_table)
    for i in range(len(query.dense_indices)):
        tf = get_dense_tf(segment.dense_postings, query.dense_indices[i], row)
        score += score_term(query.dense_weights[i], tf, length_norm)
    return np.float32(score)
