"""The `hybrid` ranking in one compiled call. docs/method.md describes its steps.

`documents` and `passages` are the two views of each segment.
"""

from collections.abc import Sequence

import numpy as np

from websom.core.arrays import BoolArray, FloatArray, IntArray
from websom.core.jit import compile_kernel, to_signed
from websom.search.kernels.bm25 import search_bm25
from websom.search.kernels.candidates import (
    DOCUMENT_LEVEL,
    PASSAGE_LEVEL,
    Candidates,
    append_documents,
    append_nearest,
    bound_passage_ratio,
    compute_norm,
    drop_unrelated,
    prune_nearest,
    score_lexical,
)
from websom.search.kernels.fusion import (
    fuse_similarities,
    get_navigation_factors,
    rescore_candidates,
    score_similarity,
    subtract_hubness,
)
from websom.search.kernels.hash_table import create_hash_table
from websom.search.kernels.ivf import CoarseQuantizer
from websom.search.kernels.passages import (
    retrieve_by_passage,
    score_passages,
)
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import SegmentView
from websom.search.kernels.top_k import collect_top_k

MIN_CANDIDATE_DEPTH = 100  # from each retriever; so the order is the same for any k up to this
_SOFTPLUS_BETA = 10


@compile_kernel
def search_hybrid(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    quantizers: Sequence[CoarseQuantizer],
    doc_mask: BoolArray,
    passage_mask: BoolArray,
    query: WeightedQuery,
    bm25_tables: FloatArray,
    config: RankingConfig,
    k: int,
) -> tuple[IntArray, FloatArray]:
    """Retrieve BM25 candidates, rescore them, add pseudo-relevance feedback candidates from the
    document map, and return the top `k` doc ids and their fused scores."""
    depth = max(k, MIN_CANDIDATE_DEPTH)
    candidates = Candidates(
        np.empty(6 * depth, np.int64),
        np.empty(6 * depth, np.int64),
        np.zeros(6 * depth, np.float32),
        np.zeros(6 * depth, np.float32),
        np.zeros(6 * depth, np.float32),
        create_hash_table(12 * depth),
    )
    doc_table, passage_table = bm25_tables[DOCUMENT_LEVEL], bm25_tables[PASSAGE_LEVEL]
    doc_ids, doc_scores = search_bm25(
        documents, query.term_ids, query.weights, doc_table, doc_mask, depth
    )
    retrieved_count = count = append_documents(candidates, to_signed(0), doc_ids)
    for i in range(count):
        candidates.doc_scores[i] = doc_scores[i]
    all_passage_scores = score_passages(
        passages, query, passage_table, config, to_signed(0), len(passage_mask)
    )
    doc_ids = retrieve_by_passage(documents, all_passage_scores, doc_mask, depth)
    count = append_documents(candidates, count, doc_ids)
    start = to_signed(0)
    score_lexical(
        documents, query, bm25_tables, all_passage_scores, candidates, start, retrieved_count, count
    )
    count = drop_unrelated(documents, passages, query, doc_table, config, candidates, start, count)
    has_encoder_vector = compute_norm(query.vector[query.term_vectors.shape[1] :]) > 0
    if has_encoder_vector or not count:
        start = count
        count = append_nearest(
            documents, passages, quantizers, doc_mask, passage_mask, query.vector,
            config.map_candidate_limit, depth, candidates, count,
        )  # fmt: skip
        score_lexical(
            documents, query, bm25_tables, all_passage_scores, candidates, start, start, count
        )
        count = drop_unrelated(
            documents, passages, query, doc_table, config, candidates, start, count
        )

    doc_scale, passage_scale = rescore_candidates(
        documents, passages, query, passage_table, config, candidates, count
    )
    expanded_query = fuse_similarities(documents, passages, query, config, candidates, count)
    subtract_hubness(documents, quantizers[DOCUMENT_LEVEL], config, candidates, to_signed(0), count)

    start = count
    if count and config.hybrid_candidate_limit:
        count = append_nearest(
            documents, passages, quantizers, doc_mask, passage_mask, expanded_query,
            config.hybrid_candidate_limit, depth, candidates, count,
        )  # fmt: skip
    if start >= k:
        max_bm25 = doc_scores[-1] if retrieved_count == depth else 0
        max_ratio = bound_passage_ratio(query, bm25_tables)
        max_lexical = max_bm25 * (doc_scale + passage_scale * max_ratio)
        count = prune_nearest(documents, candidates, start, count, expanded_query, max_lexical, k)
    score_lexical(
        documents, query, bm25_tables, all_passage_scores, candidates, start, start, count
    )
    count = drop_unrelated(documents, passages, query, doc_table, config, candidates, start, count)
    similarities = score_similarity(
        documents, passages, config, candidates, start, count, expanded_query
    )
    factors = get_navigation_factors(documents, candidates.doc_ids[start:count], config)
    for i in range(start, count):
        lexical = (
            doc_scale * candidates.doc_scores[i] + passage_scale * candidates.passage_scores[i]
        )
        candidates.scores[i] = lexical * factors[i - start] + similarities[i - start]
    subtract_hubness(documents, quantizers[DOCUMENT_LEVEL], config, candidates, start, count)

    doc_ids, scores = collect_top_k(candidates.doc_ids[:count], candidates.scores[:count], k)
    for i in range(len(scores)):  # softplus: positive, and in the same order
        scores[i] = np.log1p(np.exp(np.float64(_SOFTPLUS_BETA * scores[i]))) / _SOFTPLUS_BETA
    return doc_ids, scores
