"""The fused score of `hybrid` candidates: lexical features, similarities and feedback."""

from collections.abc import Sequence

import numpy as np

from websom.core.arrays import FloatArray, IntArray
from websom.core.jit import compile_internal, to_signed
from websom.search.kernels.candidates import (
    Candidates,
    compute_norm,
)
from websom.search.kernels.embeddings import add_embeddings, score_embeddings, score_hubness
from websom.search.kernels.ivf import CoarseQuantizer
from websom.search.kernels.passages import (
    compute_navigation_factor,
)
from websom.search.kernels.rescoring import add_feature_scores
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import SegmentView, locate_document
from websom.search.kernels.top_k import argsort_descending

_RESCORING_DEPTH = 40
_FEEDBACK_DEPTH = 10
_MIN_NORMALIZING_COSINE = 0.2  # a best cosine below this is not scaled up any further


@compile_internal
def get_navigation_factors(
    documents: Sequence[SegmentView], doc_ids: IntArray, config: RankingConfig
) -> FloatArray:
    """Return the `compute_navigation_factor` of each of `doc_ids`."""
    factors = np.empty(len(doc_ids), np.float32)
    for i in range(len(doc_ids)):
        segment, doc = locate_document(documents, doc_ids[i])
        factors[i] = compute_navigation_factor(segment, doc, config)
    return factors


@compile_internal
def rescore_candidates(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    query: WeightedQuery,
    passage_table: FloatArray,
    config: RankingConfig,
    candidates: Candidates,
    count: int,
) -> tuple[float, float]:
    """Set `scores` to the lexical scores, at most 1. Return the factors of the two BM25 scores."""
    scores = candidates.scores[:count]
    max_doc_score = 1e-9
    max_passage_score = 1e-9
    for i in range(count):
        max_doc_score = max(max_doc_score, candidates.doc_scores[i])
        max_passage_score = max(max_passage_score, candidates.passage_scores[i])
    doc_scale = (1 - config.passage_share) / max_doc_score
    passage_scale = config.passage_share / max_passage_score
    factors = get_navigation_factors(documents, candidates.doc_ids[:count], config)
    for i in range(count):
        lexical = (
            doc_scale * candidates.doc_scores[i] + passage_scale * candidates.passage_scores[i]
        )
        scores[i] = lexical * factors[i]

    rows = argsort_descending(scores)[:_RESCORING_DEPTH]
    doc_ids, passage_ids = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    for i, row in enumerate(rows):
        passage_ids[i] = candidates.passage_ids[row] if scores[row] else -1
        doc_ids[i] = candidates.doc_ids[row] if scores[row] and passage_ids[i] < 0 else -1
    features = np.zeros(len(rows), np.float32)
    add_feature_scores(documents, query, passage_table, config, doc_ids, features)
    add_feature_scores(passages, query, passage_table, config, passage_ids, features)
    max_score = 1e-9
    for i, row in enumerate(rows):
        scores[row] += features[i] * factors[row] / max_passage_score
        max_score = max(max_score, scores[row])
    if max_score <= 1e-9:  # no candidate holds a term
        return 0.0, 0.0
    for i in range(count):
        scores[i] /= max_score
    return doc_scale / max_score, passage_scale / max_score


@compile_internal
def score_similarity(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    config: RankingConfig,
    candidates: Candidates,
    start: int,
    stop: int,
    vector: FloatArray,
) -> FloatArray:
    """Return the dot products of `vector` with the candidates: document and passage, mixed."""
    passage_ids = candidates.passage_ids[start:stop]
    products = score_embeddings(documents, candidates.doc_ids[start:stop], vector)
    passage_products = score_embeddings(passages, passage_ids, vector)
    for i in range(len(products)):
        if passage_ids[i] >= 0:
            products[i] += config.passage_share * (passage_products[i] - products[i])
    return products


@compile_internal
def fuse_similarities(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    query: WeightedQuery,
    config: RankingConfig,
    candidates: Candidates,
    count: int,
) -> FloatArray:
    """Add the similarities to the fingerprint, the encoder's vector and the feedback to `scores`.

    Each is max-normalized to its weight. Returns the expanded query: the sum of the three vectors
    at those scales, with which any further candidate is scored alike.
    """
    dimensions = len(query.vector)
    fingerprint_dimensions = query.term_vectors.shape[1]
    expanded_query = np.zeros(dimensions, np.float32)
    feedback_weight = config.feedback_weight
    for component in range(3):
        vector = np.zeros(dimensions, np.float32)
        if component < 2:
            weight = config.encoder_weight if component else config.fingerprint_weight
            for j in range(dimensions):
                vector[j] = query.vector[j] * ((j >= fingerprint_dimensions) == component)
        else:
            discount = _add_feedback(documents, passages, config, candidates, count, vector)
            weight = feedback_weight * discount
        norm = compute_norm(vector)
        if not norm:
            continue
        feedback_weight += config.encoder_weight / 2 * (component == 1)
        products = score_similarity(
            documents, passages, config, candidates, to_signed(0), count, vector
        )
        max_product = _MIN_NORMALIZING_COSINE * norm
        for i in range(count):
            max_product = max(max_product, products[i])
        for i in range(count):
            candidates.scores[i] += weight / max_product * products[i]
        for j in range(dimensions):
            expanded_query[j] += weight / max_product * vector[j]
    return expanded_query


@compile_internal
def _add_feedback(
    documents: Sequence[SegmentView],
    passages: Sequence[SegmentView],
    config: RankingConfig,
    candidates: Candidates,
    count: int,
    vector: FloatArray,
) -> float:
    """Rocchio feedback: add the top embeddings to `vector`, weighted by a softmax of the scores.

    Returns the factor for the feedback's weight. It is lower if the top candidates are long,
    since a document that is similar to a long one seldom holds the same answer.
    """
    rows = argsort_descending(candidates.scores[:count])[:_FEEDBACK_DEPTH]
    doc_ids, passage_ids = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    doc_weights, passage_weights = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    long_count = 0
    for i, row in enumerate(rows):
        doc_ids[i], passage_ids[i] = candidates.doc_ids[row], candidates.passage_ids[row]
        relative_score = candidates.scores[row] / max(candidates.scores[rows[0]], 1e-9)
        weight = np.exp(min(relative_score - 1, 0) / config.feedback_temperature)
        passage_weights[i] = weight * config.passage_share * (passage_ids[i] >= 0)
        doc_weights[i] = weight - passage_weights[i]
        long_count += passage_ids[i] >= 0
    add_embeddings(documents, doc_ids, doc_weights, vector)
    add_embeddings(passages, passage_ids, passage_weights, vector)
    return 1 - config.long_feedback_discount * long_count / max(len(rows), 1)


@compile_internal
def subtract_hubness(
    documents: Sequence[SegmentView],
    quantizer: CoarseQuantizer,
    config: RankingConfig,
    candidates: Candidates,
    start: int,
    stop: int,
) -> None:
    """Lower the scores of the rows `start:stop` in proportion to their `score_hubness`."""
    doc_ids = candidates.doc_ids[start:stop]
    cosines = score_hubness(documents, quantizer.cell_codes, quantizer.cell_scales, doc_ids)
    for i in range(len(cosines)):
        candidates.scores[start + i] -= config.hubness_penalty * max(cosines[i], 0)
