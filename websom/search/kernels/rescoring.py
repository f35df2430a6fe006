"""Second-stage features of a few documents or passages, from one scan of their token streams.

Each feature is a sum over query terms, on the scale of their BM25 weights:

- bigrams: BM25 of the query's adjacent term pairs, which stop words do not separate
- coverage: the terms that occur at all
- title coverage: the terms in the title, times the share of the title that the query covers
- early match: the terms by the position of their first occurrence
- soft match: the missing terms, by the cosine of their word map cell with the embedding
"""

from collections.abc import Sequence

import numpy as np

from websom.analysis.token_stream import read_token
from websom.analysis.vocabulary import EXTRA_FIELD, FIELD_COUNT, FLAG_BITS, TEXT_FIELD, TITLE_FIELD
from websom.codec.postings import ENTRY_FLAG_BITS, HAS_LENGTH_FLAG
from websom.core.arrays import FloatArray, IntArray
from websom.core.jit import (
    CACHE_LINE_BYTES,
    compile_inline,
    compile_internal,
    prefetch,
    to_signed,
    to_unsigned,
)
from websom.search.kernels.embeddings import prefetch_embedding
from websom.search.kernels.hash_table import (
    clear_hash_table,
    create_hash_table,
    get_value,
    put_value,
)
from websom.search.kernels.postings import compute_length_norm, score_term
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import SegmentView, locate_document

MAX_BIGRAMS = 256
_HALF_WEIGHT_POSITION = 40  # in content words, of an early match
_PREFETCHED_CODES = 256  # at the start of each field; the hardware prefetcher does the rest


@compile_internal
def add_feature_scores(
    segments: Sequence[SegmentView],
    query: WeightedQuery,
    bm25_table: FloatArray,
    config: RankingConfig,
    doc_ids: IntArray,
    scores: FloatArray,
) -> None:
    """Add the weighted features of each of `doc_ids` to `scores`. An id of -1 is skipped."""
    weights, sequence = query.passage_weights, query.term_sequence
    query_indices = create_hash_table(max(512, 16 * len(weights)))  # by term id; mostly misses
    bigram_tfs = np.zeros(min(max(len(sequence) - 1, 0), MAX_BIGRAMS), np.int64)
    first_positions = np.zeros(len(weights), np.int64)  # from 1; 0 for a missing term
    for doc_id in doc_ids:
        _prefetch_document(segments, doc_id)
    for segment_index, segment in enumerate(segments):
        has_terms = False
        for row in range(len(doc_ids)):
            doc = doc_ids[row] - segment.doc_base
            if not 0 <= doc < segment.max_doc:
                continue
            for i in range(0 if has_terms else len(weights)):
                if query.term_ids[segment_index, i] >= 0:
                    put_value(query_indices, query.term_ids[segment_index, i], i)
            has_terms = True
            title_length, title_tf = _scan_field(
                segment, doc, TITLE_FIELD, 0, query_indices, sequence, bigram_tfs, first_positions
            )
            title_score = 0.0
            for i in range(len(weights) if title_tf else 0):
                title_score += weights[i] * (first_positions[i] > 0) * title_tf / title_length
            length = title_length
            for field in range(TEXT_FIELD, EXTRA_FIELD + 1):
                length, _ = _scan_field(
                    segment,
                    doc,
                    field,
                    length,
                    query_indices,
                    sequence,
                    bigram_tfs,
                    first_positions,
                )
            length_norm = compute_length_norm(
                segment.row_lengths[segment.doc_rows[doc]], bm25_table
            )
            scores[row] += (
                config.title_coverage_weight * title_score
                + config.bigram_weight
                * _pop_bigram_score(weights, sequence, bigram_tfs, length_norm)
                + _pop_match_score(segment, doc, query, config, first_positions)
            )
        if has_terms:
            clear_hash_table(query_indices)


@compile_inline
def _prefetch_document(segments: Sequence[SegmentView], doc_id: int) -> None:
    if doc_id < 0:
        return
    prefetch_embedding(segments, doc_id)
    segment, doc = locate_document(segments, doc_id)
    for field in range(to_signed(doc) * FIELD_COUNT, (to_signed(doc) + 1) * FIELD_COUNT):
        start = to_signed(segment.field_starts[field])
        stop = min(start + _PREFETCHED_CODES, segment.field_stops[field])
        for position in range(start, stop, CACHE_LINE_BYTES // 2):
            prefetch(segment.token_codes, position)


@compile_inline
def _scan_field(
    segment: SegmentView,
    doc: int,
    field: int,
    length: int,
    query_indices: IntArray,
    term_sequence: IntArray,
    bigram_tfs: IntArray,
    first_positions: IntArray,
) -> tuple[int, int]:
    """Record one field's matches. Return `length` plus its content words, and its match count."""
    position = to_signed(segment.field_starts[doc * FIELD_COUNT + field])
    stop = segment.field_stops[doc * FIELD_COUNT + field]
    # Overlap the cache misses of rare words. The branches of the scan would serialize them.
    for i in range(to_unsigned(position), to_unsigned(min(stop, position + _PREFETCHED_CODES))):
        prefetch(segment.word_entries, segment.token_codes[i] >> FLAG_BITS)
    previous, previous_length, match_count = -1, 0, 0
    while position < stop:
        token, position = read_token(segment.token_codes, position)
        word_id = to_unsigned(token >> FLAG_BITS)
        entry = to_signed(segment.word_entries[word_id])
        current = get_value(query_indices, entry >> ENTRY_FLAG_BITS)
        if current < 0:
            length += entry & HAS_LENGTH_FLAG
            continue
        if not first_positions[current]:
            first_positions[current] = length + 1
        if not segment.compound_mask[word_id]:
            is_adjacent = previous_length == length and 0 <= previous != current
            for i in range(len(bigram_tfs) if is_adjacent else 0):
                bigram_tfs[i] += (term_sequence[i] == previous) & (term_sequence[i + 1] == current)
            length, match_count = length + 1, match_count + 1
            previous, previous_length = current, length
    return length, match_count


@compile_inline
def _pop_bigram_score(
    weights: FloatArray, term_sequence: IntArray, bigram_tfs: IntArray, length_norm: np.float32
) -> float:
    """A bigram has the mean weight of its two terms. Resets `bigram_tfs`."""
    score = 0.0
    for i in range(len(bigram_tfs)):
        if bigram_tfs[i]:
            weight = np.float32((weights[term_sequence[i]] + weights[term_sequence[i + 1]]) / 2)
            score += float(score_term(weight, np.float32(bigram_tfs[i]), length_norm))
            bigram_tfs[i] = 0
    return score


@compile_inline
def _pop_match_score(
    segment: SegmentView,
    doc: int,
    query: WeightedQuery,
    config: RankingConfig,
    first_positions: IntArray,
) -> float:
    """Return coverage, early match and soft match, weighted. Resets `first_positions`."""
    score = 0.0
    slot = to_unsigned(segment.doc_slots[doc])
    for i in range(len(first_positions)):
        if first_positions[i]:
            position_score = 1 / (1 + first_positions[i] / _HALF_WEIGHT_POSITION)
            feature = config.coverage_weight + config.early_match_weight * position_score
            score += query.passage_weights[i] * feature
            first_positions[i] = 0
        elif i < len(query.term_vectors):
            product = np.float32(0)
            for j in range(to_unsigned(query.term_vectors.shape[1])):
                product += query.term_vectors[i, j] * np.float32(segment.vector_codes[slot, j])
            cosine = max(product * segment.vector_scales[slot], 0)
            score += query.passage_weights[i] * config.soft_match_weight * cosine
    return score
