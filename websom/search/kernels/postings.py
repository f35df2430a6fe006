"""Term look-up, BM25 weights, and the scoring of postings without pruning.

`term_ids` is a (segments, query terms) array, with -1 where a segment lacks the term.
`bm25_table` holds the tf of each tf code, then k1 * (1 - b), then k1 * b / mean document length.
"""

from collections.abc import Sequence

import numpy as np

from websom.codec.postings import (
    DENSE_TF_BITS,
    DENSE_TF_COUNT,
    TF_CODE_BITS,
    TF_CODE_COUNT,
)
from websom.core.arrays import BoolArray, ByteArray, FloatArray, HashArray, IntArray
from websom.core.jit import (
    compile_inline,
    compile_inline_exact,
    compile_internal,
    compile_kernel,
    prefetch,
    to_signed,
    to_unsigned,
)
from websom.core.sorted_search import estimate_hash_index, find_hash, find_lower_bound
from websom.search.kernels.segment_view import SegmentView, locate_document

_MAX_BURSTINESS = 4.0
_COMMON_DIVISOR, _MIN_COMMON_DOC_FREQ = 10, 1000
_ROW_SHIFT, _TF_CODE_MASK = np.uint32(TF_CODE_BITS), np.uint32(TF_CODE_COUNT - 1)
_PREFETCH_DISTANCE = to_unsigned(256)  # postings


@compile_inline_exact
def compute_length_norm(doc_length: np.float32, bm25_table: FloatArray) -> np.float32:
    """Return k1 * (1 - b + b * doc_length / mean document length)."""
    return np.float32(bm25_table[TF_CODE_COUNT] + bm25_table[TF_CODE_COUNT + 1] * doc_length)


@compile_inline_exact
def score_term(weight: np.float32, tf: np.float32, length_norm: np.float32) -> np.float32:
    return np.float32(weight * tf / (tf + length_norm))


@compile_kernel
def weight_terms(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    term_hashes: HashArray,
    query_tfs: FloatArray,
    term_sequence: IntArray,
    burstiness_exponent: float,
) -> tuple[IntArray, FloatArray]:
    """Return `term_ids`, and three rows of weights: as in `WeightedQuery`, in that order.

    A weight is query tf * idf * burstiness ** exponent, over the live documents, or over those and
    their passages together. Burstiness is the mean tf where the term occurs. It favors repeated
    terms, which tend to name a subject. A term that no live document holds has weight 0.

    A term is common if over a tenth of the documents hold it, over 1,000, and more than hold the
    rarest term of `term_sequence`. In a small collection, recall matters more than a tight set.
    """
    term_count = len(term_hashes)
    term_ids = np.empty((len(documents), term_count), np.int64)
    for segment in documents:
        for i in range(term_count):
            prefetch(segment.term_hashes, estimate_hash_index(segment.term_hashes, term_hashes[i]))
    for segment_index, segment in enumerate(documents):
        for i in range(term_count):
            term_id = term_ids[segment_index, i] = find_hash(segment.term_hashes, term_hashes[i])
            prefetch(segment.doc_freqs, term_id)
            prefetch(segment.total_term_freqs, term_id)
    weights = np.empty((3, term_count), np.float32)
    doc_count = 0
    doc_freqs, total_term_freqs = np.zeros(term_count, np.int64), np.zeros(term_count, np.int64)
    for level in range(2):
        for segment_index, segment in enumerate(passages if level else documents):
            doc_count += segment.live_doc_count
            for i in range(term_count if segment.max_doc else 0):
                if term_ids[segment_index, i] >= 0:
                    doc_freqs[i] += segment.doc_freqs[term_ids[segment_index, i]]
                    total_term_freqs[i] += segment.total_term_freqs[term_ids[segment_index, i]]
        for i in range(term_count):
            idf = np.log(1 + (doc_count - doc_freqs[i] + 0.5) / (doc_freqs[i] + 0.5))
            burstiness = min((total_term_freqs[i] + 1) / (doc_freqs[i] + 1), _MAX_BURSTINESS)
            boost = burstiness**burstiness_exponent if burstiness_exponent else 1
            weights[level, i] = query_tfs[i] * idf * boost * (doc_freqs[i] > 0)
        if level == 0:
            max_doc_freq = doc_count
            for i in term_sequence:
                max_doc_freq = min(max_doc_freq, doc_freqs[i] if doc_freqs[i] else doc_count)
            max_doc_freq = max(max_doc_freq, doc_count // _COMMON_DIVISOR, _MIN_COMMON_DOC_FREQ)
            for i in range(term_count):
                weights[2, i] = weights[0, i] * (doc_freqs[i] <= max_doc_freq)
    return term_ids, weights


@compile_inline_exact
def score_sparse_postings(
    segment: SegmentView,
    start: int,
    stop: int,
    weight: np.float32,
    bm25_table: FloatArray,
    scores: FloatArray,
    first_row: int,
) -> None:
    """Add the scores of `sparse_postings[start:stop]` to `scores`, which starts at `first_row`."""
    postings = segment.sparse_postings
    for i in range(to_unsigned(start), to_unsigned(stop)):
        prefetch(postings, i + _PREFETCH_DISTANCE)
        row = to_unsigned(postings[i] >> _ROW_SHIFT)
        tf = bm25_table[to_unsigned(postings[i] & _TF_CODE_MASK)]
        length_norm = compute_length_norm(segment.row_lengths[row], bm25_table)
        scores[row - to_unsigned(first_row)] += score_term(weight, tf, length_norm)


@compile_inline
def score_dense_postings(
    segment: SegmentView,
    dense_index: int,
    weight: np.float32,
    bm25_table: FloatArray,
    scores: FloatArray,
    first_row: int,
) -> None:
    """Add one term's dense scores to `scores`, whose rows from `first_row` share a nibble."""
    width = segment.dense_postings.shape[1]
    is_high_nibble = first_row >= width
    packed_tfs = segment.dense_postings[dense_index, first_row - width * is_high_nibble :]
    lengths = segment.row_lengths[first_row:]
    shift = np.uint8(DENSE_TF_BITS * is_high_nibble)
    constant, slope = bm25_table[TF_CODE_COUNT], bm25_table[TF_CODE_COUNT + 1]
    for i in range(to_unsigned(len(scores))):
        tf = np.float32(np.uint8(packed_tfs[i] >> shift & DENSE_TF_COUNT - 1))
        scores[i] = _add_term_score(scores[i], weight, tf, constant, slope, lengths[i])


@compile_inline_exact
def _add_term_score(
    score: np.float32,
    weight: np.float32,
    tf: np.float32,
    constant: np.float32,
    slope: np.float32,
    length: np.float32,
) -> np.float32:
    return np.float32(score + score_term(weight, tf, constant + slope * length))


@compile_inline
def get_dense_tf(dense_postings: ByteArray, dense_index: int, row: int) -> np.float32:
    width = dense_postings.shape[1]
    is_high_nibble = row >= width
    byte = dense_postings[to_unsigned(dense_index), to_unsigned(row - width * is_high_nibble)]
    return np.float32(byte >> DENSE_TF_BITS * is_high_nibble & DENSE_TF_COUNT - 1)


@compile_kernel
def score_documents(
    segments: Sequence[SegmentView],
    term_ids: IntArray,
    weights: FloatArray,
    bm25_table: FloatArray,
    doc_ids: IntArray,
) -> FloatArray:
    """Return the BM25 scores of a few documents, by random access. An id of -1 is skipped."""
    scores = np.zeros(len(doc_ids), np.float32)
    tfs = np.empty(len(doc_ids), np.float32)
    indices, rows = np.empty(len(doc_ids) + 1, np.int64), np.empty(len(doc_ids), np.int64)
    cursors = np.empty(len(doc_ids), np.int64)
    for segment_index, segment in enumerate(segments):
        count = 0
        for i in range(len(doc_ids)):
            indices[count] = i
            count += to_unsigned(doc_ids[i] - segment.doc_base) < to_unsigned(segment.max_doc)
        for i in range(count):
            rows[i] = segment.doc_rows[doc_ids[indices[i]] - segment.doc_base]
        for term in range(len(weights) if count else 0):
            if term_ids[segment_index, term] < 0 or not weights[term]:
                continue
            _look_up_tfs(
                segment, term_ids[segment_index, term], bm25_table, rows[:count], cursors, tfs
            )
            for i in range(to_unsigned(count)):
                length = segment.row_lengths[to_unsigned(rows[i])]
                length_norm = compute_length_norm(length, bm25_table)
                scores[to_unsigned(indices[i])] += score_term(weights[term], tfs[i], length_norm)
    return scores


@compile_kernel
def find_doc_terms(
    segments: Sequence[SegmentView], term_ids: IntArray, bm25_table: FloatArray, doc_id: int
) -> BoolArray:
    """Return for each of `term_ids`, those of its segment, whether one document holds it."""
    is_present = np.zeros(len(term_ids), np.bool_)
    tfs = np.empty(1, np.float32)
    rows, cursors = np.empty(1, np.int64), np.empty(1, np.int64)
    segment, doc = locate_document(segments, doc_id)
    rows[0] = segment.doc_rows[doc]
    for i in range(len(term_ids)):
        if term_ids[i] >= 0:
            _look_up_tfs(segment, term_ids[i], bm25_table, rows, cursors, tfs)
            is_present[i] = tfs[0] > 0
    return is_present


@compile_inline
def _look_up_tfs(
    segment: SegmentView,
    term_id: int,
    bm25_table: FloatArray,
    rows: IntArray,
    cursors: IntArray,
    tfs: FloatArray,
) -> None:
    """Write the term's tf in each of `rows`. The binary searches run in lockstep, and overlap."""
    postings = segment.sparse_postings
    dense_index = segment.dense_indices[term_id]
    start = to_signed(segment.sparse_offsets[term_id])
    count = to_signed(segment.sparse_offsets[term_id + 1]) - start
    for i in range(to_unsigned(len(rows))):
        cursors[i], tfs[i] = start, 0
        if dense_index >= 0:
            tfs[i] = get_dense_tf(segment.dense_postings, dense_index, rows[i])
    while count > 1:
        half = count >> 1
        for i in range(to_unsigned(len(rows))):
            probe = to_signed(postings[to_unsigned(cursors[i] + half - 1)] >> _ROW_SHIFT)
            cursors[i] += half & probe - rows[i] >> 63
        count -= half
    for i in range(to_unsigned(len(rows) * count)):
        posting = postings[to_unsigned(cursors[i])]
        is_match = np.float32(to_signed(posting >> _ROW_SHIFT) == rows[i])
        tfs[i] += is_match * bm25_table[to_unsigned(posting & _TF_CODE_MASK)]


@compile_internal
def score_range(
    segment: SegmentView,
    term_ids: IntArray,
    weights: FloatArray,
    bm25_table: FloatArray,
    first_row: int,
    scores: FloatArray,
) -> None:
    """Add the BM25 score of every row from `first_row` on to `scores`, whose length ends the range.

    `term_ids` are those of this segment.
    """
    stop_row = first_row + len(scores)
    width = segment.dense_postings.shape[1]
    for i, term_id in enumerate(term_ids):
        if term_id < 0:
            continue
        start = _find_posting(segment, term_id, first_row)
        stop = _find_posting(segment, term_id, stop_row)
        score_sparse_postings(segment, start, stop, weights[i], bm25_table, scores, first_row)
        dense_index = segment.dense_indices[term_id]
        for nibble in range(2 if dense_index >= 0 else 0):
            first = max(first_row, nibble * width)
            last = min(stop_row, (nibble + 1) * width)
            if first < last:
                part = scores[first - first_row : last - first_row]
                score_dense_postings(segment, dense_index, weights[i], bm25_table, part, first)


@compile_inline
def _find_posting(segment: SegmentView, term_id: int, row: int) -> int:
    """Return the index of the term's first sparse posting at or after `row`, or of their end."""
    start, stop = segment.sparse_offsets[term_id], segment.sparse_offsets[term_id + 1]
    if start == stop or not row:
        return to_signed(start)
    if row >= segment.max_doc or segment.sparse_postings[stop - 1] >> _ROW_SHIFT < row:
        return to_signed(stop)
    target = np.uint32(row << TF_CODE_BITS)
    return to_signed(start + find_lower_bound(segment.sparse_postings[start:stop], target))
