"""The candidates of a `hybrid` query: their retrieval, lexical scores and pruning.

A candidate is a doc id together with the id of its best passage, or -1 if the whole document stands
for itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from websom.core.arrays import BoolArray, FloatArray, IntArray
from websom.core.jit import compile_inline, compile_internal, to_signed
from websom.search.kernels.embeddings import score_embeddings
from websom.search.kernels.hash_table import get_value, put_value
from websom.search.kernels.ivf import (
    MIN_CANDIDATES_PER_HIT,
    CoarseQuantizer,
    probe_cells,
    scan_cells,
)
from websom.search.kernels.passages import (
    find_best_passages,
    get_parent_doc_ids,
)
from websom.search.kernels.postings import score_documents
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import SegmentView, locate_document
from websom.search.kernels.top_k import collect_top_k

_ROUNDING_MARGIN = 1e-4
DOCUMENT_LEVEL, PASSAGE_LEVEL = 0, 1  # into `bm25_tables` and `quantizers`


class Candidates(NamedTuple):
    """Columns with spare capacity. The callers keep the number of rows in use."""

    doc_ids: IntArray
    passage_ids: IntArray
    doc_scores: FloatArray  # BM25 of the document
    passage_scores: FloatArray  # BM25 of its best passage
    scores: FloatArray
    rows: IntArray  # a hash table by doc id


@compile_inline
def compute_norm(vector: FloatArray) -> float:
    """Return the L2 norm of `vector`."""
    total = 0.0
    for j in range(len(vector)):
        total += vector[j] * vector[j]
    return float(np.sqrt(total))


@compile_internal
def append_documents(candidates: Candidates, count: int, doc_ids: IntArray) -> int:
    """Append those of `doc_ids` that were never candidates, and return the new `count`."""
    for doc_id in doc_ids:
        if get_value(candidates.rows, doc_id) < 0:
            put_value(candidates.rows, doc_id, count)
            candidates.doc_ids[count], candidates.passage_ids[count] = doc_id, -1
            count += 1
    return count


@compile_internal
def _keep_rows(candidates: Candidates, start: int, values: FloatArray, threshold: float) -> int:
    """Compact the rows from `start` to those whose value exceeds `threshold`; return the count."""
    count = start
    for i in range(start, start + len(values)):
        if values[i - start] > threshold:
            candidates.doc_ids[count] = candidates.doc_ids[i]
            candidates.passage_ids[count] = candidates.passage_ids[i]
            candidates.doc_scores[count] = candidates.doc_scores[i]
            candidates.passage_scores[count] = candidates.passage_scores[i]
            count += 1
    return count


@compile_internal
def append_nearest(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    quantizers: Sequence[CoarseQuantizer],
    doc_mask: BoolArray,
    passage_mask: BoolArray,
    vector: FloatArray,
    candidate_limit: int,
    depth: int,
    candidates: Candidates,
    count: int,
) -> int:
    """Append the `depth` nearest documents, and those of the `depth` nearest passages."""
    if not compute_norm(vector):
        return count
    limit = max(candidate_limit, MIN_CANDIDATES_PER_HIT * depth)
    start = count
    if len(passage_mask):
        cells = probe_cells(quantizers, to_signed(PASSAGE_LEVEL), vector, limit)
        passage_ids = scan_cells(passages, passage_mask, cells, vector, depth)[0]
        doc_ids = get_parent_doc_ids(documents, passage_ids)
        count = append_documents(candidates, count, doc_ids)
        for i in range(len(doc_ids) - 1, -1, -1):  # so that the nearest passage is written last
            row = get_value(candidates.rows, doc_ids[i])
            if start <= row < count and candidates.doc_ids[row] == doc_ids[i]:
                candidates.passage_ids[row] = passage_ids[i]
    cells = probe_cells(quantizers, to_signed(DOCUMENT_LEVEL), vector, limit)
    return append_documents(
        candidates, count, scan_cells(documents, doc_mask, cells, vector, depth)[0]
    )


@compile_inline
def bound_passage_ratio(query: WeightedQuery, bm25_tables: FloatArray) -> float:
    """Bound a short document's BM25 as a passage, over its BM25 as a document.

    The two differ in the term weights and in the slope of the length norm, the tables' last entry.
    """
    ratio = 0.0
    for i in range(len(query.weights)):
        ratio = max(ratio, query.passage_weights[i] / max(query.weights[i], 1e-30))
    slope, passage_slope = bm25_tables[DOCUMENT_LEVEL, -1], bm25_tables[PASSAGE_LEVEL, -1]
    return float(ratio * slope / passage_slope if slope > passage_slope else ratio)


@compile_internal
def prune_nearest(
    documents: Sequence[SegmentView],
    candidates: Candidates,
    start: int,
    stop: int,
    expanded_query: FloatArray,
    max_lexical: float,
    k: int,
) -> int:
    """Drop the short documents among the rows from `start` that cannot reach the top `k`.

    This is exact: BM25 did not retrieve them, so `max_lexical` bounds their lexical scores, and the
    hubness penalty only lowers a score.
    """
    kth_score = collect_top_k(candidates.doc_ids[:start], candidates.scores[:start], k)[1][-1]
    similarities = score_embeddings(documents, candidates.doc_ids[start:stop], expanded_query)
    for i in range(len(similarities)):
        segment, doc = locate_document(documents, candidates.doc_ids[start + i])
        if segment.passage_offsets[doc] < segment.passage_offsets[to_signed(doc) + 1]:
            similarities[i] = np.inf
    return _keep_rows(candidates, start, similarities, kth_score - max_lexical - _ROUNDING_MARGIN)


@compile_internal
def score_lexical(
    documents: Sequence[SegmentView],
    query: WeightedQuery,
    bm25_tables: FloatArray,
    all_passage_scores: FloatArray,
    candidates: Candidates,
    start: int,
    unscored_start: int,
    stop: int,
) -> None:
    """Fill in the BM25 scores and best passages. Rows before `unscored_start` have `doc_scores`."""
    doc_ids = candidates.doc_ids[unscored_start:stop]
    table = bm25_tables[DOCUMENT_LEVEL]
    scores = score_documents(documents, query.term_ids, query.weights, table, doc_ids)
    for i in range(unscored_start, stop):
        candidates.doc_scores[i] = scores[i - unscored_start]
    if not len(all_passage_scores):
        for i in range(start, stop):
            candidates.passage_scores[i] = candidates.doc_scores[i]
        return
    doc_ids = candidates.doc_ids[start:stop].copy()
    table = bm25_tables[PASSAGE_LEVEL]
    passage_ids = find_best_passages(documents, all_passage_scores, doc_ids)
    for i in range(len(doc_ids)):  # a document without a scoring passage is scored as one passage
        if passage_ids[i] >= 0 or not candidates.doc_scores[start + i]:
            doc_ids[i] = -1
    scores = score_documents(documents, query.term_ids, query.passage_weights, table, doc_ids)
    weight_sum, passage_weight_sum = 0.0, 1e-9
    for i in range(len(query.weights)):
        weight_sum += query.weights[i]
        passage_weight_sum += query.passage_weights[i]
    for i, passage_id in enumerate(passage_ids):
        if passage_id >= 0:
            scores[i] = all_passage_scores[passage_id]
            # The length norm would overpenalize a document that is far longer than the others.
            min_doc_score = scores[i] * weight_sum / passage_weight_sum
            candidates.doc_scores[start + i] = max(candidates.doc_scores[start + i], min_doc_score)
        candidates.passage_scores[start + i] = scores[i]
        if candidates.passage_ids[start + i] < 0:
            candidates.passage_ids[start + i] = passage_id


@compile_internal
def drop_unrelated(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    query: WeightedQuery,
    bm25_table: FloatArray,
    config: RankingConfig,
    candidates: Candidates,
    start: int,
    stop: int,
) -> int:
    """Keep the rows that hold a key term, or whose document or passage exceeds `min_cosine`."""
    # A term scores less than its weight, so a higher score than this proves a key term.
    max_common_score = 0.0
    for i in range(len(query.weights)):
        max_common_score += query.weights[i] - query.key_weights[i]
    doc_ids, passage_ids = np.empty(stop - start, np.int64), np.empty(stop - start, np.int64)
    for i in range(start, stop):
        is_floored = max_common_score > 0 and candidates.passage_ids[i] >= 0
        score = candidates.doc_scores[i]
        needs_key_check = score > 0 and (is_floored or score <= max_common_score)
        doc_ids[i - start] = candidates.doc_ids[i] if needs_key_check else -1
    key_scores = score_documents(documents, query.term_ids, query.key_weights, bm25_table, doc_ids)
    for i in range(start, stop):
        has_term = key_scores[i - start] if doc_ids[i - start] >= 0 else candidates.doc_scores[i]
        doc_ids[i - start] = -1 if has_term else candidates.doc_ids[i]
        passage_ids[i - start] = -1 if has_term else candidates.passage_ids[i]
    cosines = score_embeddings(documents, doc_ids, query.vector)
    passage_cosines = score_embeddings(passages, passage_ids, query.vector)
    for i in range(len(cosines)):
        cosines[i] = 1 if doc_ids[i] < 0 else max(cosines[i], passage_cosines[i])
    return _keep_rows(candidates, start, cosines, config.min_cosine)
