"""Score passages, and pool their scores by document.

`documents` and `passages` are the two views of each segment. Passages are scored without pruning,
because each candidate document needs the exact score of its best one.
"""

from collections.abc import Sequence

import numpy as np

from websom.codec.passages import MAX_NAVIGATION
from websom.codec.postings import BLOCK_SIZE
from websom.core.arrays import BoolArray, FloatArray, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_signed, to_unsigned
from websom.search.kernels.embeddings import score_embeddings
from websom.search.kernels.postings import score_range
from websom.search.kernels.rescoring import add_feature_scores
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import SegmentView, locate_document
from websom.search.kernels.simd import compare_block, find_first_bit
from websom.search.kernels.top_k import (
    collect_top_k,
    create_top_k,
    get_score_threshold,
    pop_sorted,
    push_top_k,
)

_MIN_RESCORED_PASSAGES = 20  # of one document, by BM25 and again by cosine


@compile_inline
def compute_navigation_factor(segment: SegmentView, doc: int, config: RankingConfig) -> np.float32:
    """Return the factor that discounts a table of contents or an index."""
    penalty = np.float32(config.navigation_penalty / MAX_NAVIGATION)
    return np.float32(1) - penalty * np.float32(segment.navigation[to_unsigned(doc)])


@compile_internal
def score_passages(
    passages: Sequence[SegmentView],
    query: WeightedQuery,
    bm25_table: FloatArray,
    config: RankingConfig,
    start: int,
    stop: int,
) -> FloatArray:
    """Return the discounted BM25 score of each passage id from `start` to `stop`."""
    scores = np.zeros(stop - start, np.float32)
    for segment_index, segment in enumerate(passages):
        first = max(start, segment.doc_base)
        last = min(stop, segment.doc_base + segment.max_doc)
        if first < last:
            own_scores = scores[first - start : last - start]
            first_doc = first - segment.doc_base
            term_ids = query.term_ids[segment_index]
            score_range(segment, term_ids, query.passage_weights, bm25_table, first_doc, own_scores)
            for i in range(to_unsigned(len(own_scores))):
                own_scores[i] *= compute_navigation_factor(
                    segment, first_doc + to_signed(i), config
                )
    return scores


@compile_internal
def retrieve_by_passage(
    documents: Sequence[SegmentView], passage_scores: FloatArray, doc_mask: BoolArray, k: int
) -> IntArray:
    """Return the `k` documents in `doc_mask` whose best passages have the highest scores."""
    top_k = create_top_k(k)
    for segment in documents:
        scores = passage_scores[segment.passage_base :]
        passage = 0
        threshold = get_score_threshold(top_k)
        while passage < len(segment.passage_docs):
            if passage + BLOCK_SIZE <= len(segment.passage_docs):
                bits = compare_block(scores, passage, threshold)
                passage += find_first_bit(bits) if bits else BLOCK_SIZE - 1
            if scores[to_unsigned(passage)] <= threshold:
                passage += 1
                continue
            doc = to_signed(segment.passage_docs[passage])
            stop = to_signed(segment.passage_offsets[doc + 1])
            if doc_mask[segment.doc_base + doc]:
                best = _find_best(scores, passage, stop)
                push_top_k(top_k, scores[best], segment.doc_base + doc)
                threshold = get_score_threshold(top_k)
            passage = stop
    return pop_sorted(top_k)[0]


@compile_inline
def _find_best(scores: FloatArray, start: int, stop: int) -> int:
    best = start
    best_score = scores[start]
    for i in range(to_unsigned(start + 1), to_unsigned(stop)):
        best = to_signed(i) if scores[i] > best_score else best
        best_score = max(best_score, scores[i])
    return best


@compile_internal
def find_best_passages(
    documents: Sequence[SegmentView], passage_scores: FloatArray, doc_ids: IntArray
) -> IntArray:
    """Return each document's best passage id; -1 if it is one passage, or none scores."""
    passage_ids = np.empty(len(doc_ids), np.int64)
    for i in range(len(doc_ids)):
        segment, doc = locate_document(documents, doc_ids[i])
        start = segment.passage_base + segment.passage_offsets[doc]
        stop = segment.passage_base + segment.passage_offsets[to_signed(doc) + 1]
        best = _find_best(passage_scores, start, stop) if start < stop else -1
        passage_ids[i] = best if best >= 0 and passage_scores[best] > 0 else -1
    return passage_ids


@compile_kernel
def get_parent_doc_ids(documents: Sequence[SegmentView], passage_ids: IntArray) -> IntArray:
    """Return the doc id of each passage."""
    doc_ids = np.empty(len(passage_ids), np.int64)
    for segment in documents:
        for i in range(len(passage_ids)):
            passage = passage_ids[i] - segment.passage_base
            if 0 <= passage < len(segment.passage_docs):
                doc_ids[i] = segment.doc_base + segment.passage_docs[passage]
    return doc_ids


@compile_kernel
def rank_passages(
    passages: Sequence[SegmentView],
    query: WeightedQuery,
    bm25_table: FloatArray,
    config: RankingConfig,
    lexical_weight: float,
    similarity_weight: float,
    start: int,
    stop: int,
    k: int,
) -> tuple[IntArray, FloatArray]:
    """Return the `k` best of one document's passage ids from `start` to `stop`, and their scores.

    The score is max-normalized BM25 with features, plus the cosine, each times its weight. Only
    passages that hold a query term or exceed `min_cosine` count, or else the nearest one. The
    cosine retrieves candidates too if it can outweigh BM25, or if no passage holds a term.
    """
    depth = min(max(k, _MIN_RESCORED_PASSAGES), stop - start)
    all_scores = score_passages(passages, query, bm25_table, config, start, stop)
    top_k = create_top_k(depth)
    for i in range(len(all_scores)):
        if all_scores[i] > 0:
            push_top_k(top_k, all_scores[i], start + i)
    candidates = pop_sorted(top_k)[0]
    if len(query.vector) and (similarity_weight >= lexical_weight or not len(candidates)):
        all_ids = np.arange(start, stop)
        all_cosines = score_embeddings(passages, all_ids, query.vector)
        for passage_id in candidates:
            all_cosines[passage_id - start] = 2
        candidates = collect_top_k(all_ids, all_cosines, min(2 * depth, len(all_ids)))[0]

    features = np.zeros(len(candidates), np.float32)
    if len(query.vector):
        add_feature_scores(passages, query, bm25_table, config, candidates, features)
    cosines = score_embeddings(passages, candidates, query.vector)
    max_score = 1e-9
    for i, passage_id in enumerate(candidates):
        segment, passage = locate_document(passages, passage_id)
        factor = compute_navigation_factor(segment, passage, config)
        score = all_scores[passage_id - start]
        features[i] = (score + factor * features[i]) * (score > 0)
        cosines[i] *= factor
        max_score = max(max_score, features[i])
    top_k = create_top_k(min(k, len(candidates)))
    for i, passage_id in enumerate(candidates):
        if i == 0 or features[i] > 0 or cosines[i] > config.min_cosine:
            score = lexical_weight * features[i] / max_score + similarity_weight * max(
                cosines[i], 0
            )
            push_top_k(top_k, np.float32(score), passage_id)
    return pop_sorted(top_k)
