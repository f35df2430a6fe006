"""Relevance feedback: rank a whole collection by positive and negative example documents.

A cost-balanced linear SVM reads TF-IDF terms, bigrams and the embedding. A fixed random sample of
the unlabeled documents is added as presumed negatives (Cormack and Grossman's AutoTAR), so one
positive is enough. Up to a size limit, the features of all documents are cached, and each score is
smoothed over the nearest-neighbor graph. A larger collection is ranked in two stages.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from websom.concurrency.thread_pool import parallel_map, parallel_map_chunks, single_threaded_blas
from websom.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    find_in_sorted,
    normalize_rows,
    select_top_k,
)
from websom.core.caching import cache_weakly
from websom.learn.features import SparseMatrix, TermFeatures, TokenChunk, iter_document_chunks
from websom.learn.linear import Inputs, LinearSolver
from websom.learn.neighbors import NeighborIndex
from websom.search.hits import Hit
from websom.search.searcher import Searcher
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import Snapshot

_EMBEDDING_WEIGHT = 0.8  # the norm of the embedding; that of the words is 1
_PRESUMED_NEGATIVE_COUNT = 500
# The cost of a row if the classes were equal in size. With few positives it is low, or the model
# would learn what separates them from their peers among the presumed negatives.
_COST_PER_POSITIVE, _MAX_COST = 0.0025, 0.1
_POSITIVE_COST_RATIO = 6.0  # of the total cost of the positives to that of the negatives
_TOLERANCE = 0.01
_MAX_CLASS_SIZE = 10_000  # more examples of one class are sampled

_NEIGHBOR_COUNT, _NEIGHBOR_CANDIDATE_COUNT = 10, 40
_SIMILARITY_EXPONENT = 3
_SMOOTHING_WEIGHT = 0.35  # the neighbors' share of a score
_GRAPH_CHUNK_SIZE = 256

_MAX_CACHED_DOCS = 30_000
_MAX_CACHED_TOKENS = 2**24
_FIRST_STAGE_TERM_COUNT = 100
_TYPICAL_IDF = 4.0  # a document's TF-IDF norm is about this times the root of its length
_RESCORE_DEPTH = 2000  # documents beyond the top `k` that the second stage scores
_VECTOR_CHUNK_SIZE = 8192


class Examples(NamedTuple):
    """Disjoint, ascending doc ids. There is at least one positive."""

    positives: IntArray
    negatives: IntArray


def rank_by_examples(
    searcher: Searcher, examples: Examples, doc_mask: BoolArray, k: int
) -> list[Hit]:
    """Return the `k` documents of `doc_mask` that are most like the positives, without examples.

    A hit is one of `searcher`'s commit. Its score is the SVM's decision value, and its passage is
    the nearest to the positives.
    """
    snapshot = searcher.snapshot
    doc_mask = doc_mask.copy()
    doc_mask[np.concatenate(examples)] = False
    if not doc_mask.any():
        return []
    doc_ids, scores = _get_ranker(snapshot).rank(snapshot, examples, doc_mask, k)
    vectors = snapshot.get_vectors(_sample_examples(examples.positives))
    centroid = normalize_rows(vectors.sum(axis=0, keepdims=True))[0]
    query = searcher.prepare_vector_query(centroid)
    return list(map(partial(Hit, query), doc_ids.tolist(), scores.tolist(), strict=True))


@cache_weakly
def _get_ranker(snapshot: Snapshot) -> _ExampleRanker:
    return _ExampleRanker(snapshot)


class _ExampleRanker:
    """The cached data of one snapshot, to which it keeps no reference. It is thread-safe."""

    def __init__(self, snapshot: Snapshot) -> None:
        doc_ids = np.flatnonzero(snapshot.live_docs)
        # The order of the id hashes is random, and does not depend on the segments.
        id_hashes = snapshot.concatenate_column(lambda segment: segment.get_id_hashes())
        self._shuffled_doc_ids = doc_ids[np.argsort(id_hashes[doc_ids])]
        token_count = sum(len(segment.token_stream.codes) for segment in snapshot.segments)
        is_small = len(doc_ids) <= _MAX_CACHED_DOCS and token_count <= _MAX_CACHED_TOKENS
        self._all_docs = _FeatureTable(snapshot, doc_ids) if is_small else None

    def rank(
        self, snapshot: Snapshot, examples: Examples, doc_mask: BoolArray, k: int
    ) -> tuple[IntArray, FloatArray]:
        """Return the doc ids and the scores of the `k` best documents in `doc_mask`."""
        training_ids = self._select_training_docs(examples)
        with single_threaded_blas():
            if table := self._all_docs:
                scores = table.smooth_scores(table.fit(training_ids, examples)[1])
                is_selected = doc_mask[table.doc_ids]
                doc_ids, scores = table.doc_ids[is_selected], scores[is_selected]
            else:
                table = _FeatureTable(snapshot, training_ids)
                model, training_scores = table.fit(training_ids, examples)
                doc_ids = np.flatnonzero(doc_mask)
                if len(doc_ids) > k + _RESCORE_DEPTH:
                    estimates = model.estimate_scores(snapshot)[doc_ids]
                    doc_ids = np.sort(doc_ids[select_top_k(estimates, k + _RESCORE_DEPTH)])
                rows = find_in_sorted(training_ids, doc_ids)
                scores = model.score_documents(snapshot, doc_ids)
                scores = np.where(rows >= 0, training_scores[rows], scores)
        best = select_top_k(scores, k)
        return doc_ids[best], scores[best]

    def _select_training_docs(self, examples: Examples) -> IntArray:
        """Return the doc ids of the examples and of the presumed negatives, ascending."""
        positives, negatives = map(_sample_examples, examples)
        sample = self._shuffled_doc_ids[:_PRESUMED_NEGATIVE_COUNT]
        presumed = sample[~np.isin(sample, np.concatenate(examples))]
        return np.sort(np.concatenate([positives, negatives, presumed]))


class _Model(NamedTuple):
    """A linear function of a document's features."""

    features: TermFeatures
    sparse_weights: FloatArray
    dense_weights: FloatArray

    def score_inputs(self, inputs: Inputs) -> FloatArray:
        return np.asarray(inputs.sparse @ self.sparse_weights + inputs.dense @ self.dense_weights)

    def score_documents(self, snapshot: Snapshot, doc_ids: IntArray) -> FloatArray:
        """Score the ascending `doc_ids` exactly, one chunk at a time."""

        def score_chunk(chunk: TokenChunk) -> FloatArray:
            assert chunk.segment is not None
            vectors = chunk.segment.assignment.get_vectors(chunk.rows).to_floats()
            return self.score_inputs(
                Inputs(self.features.transform(chunk), _create_dense_inputs(vectors))
            )

        chunks = parallel_map(score_chunk, iter_document_chunks(snapshot, doc_ids))
        return np.concatenate([np.empty(0, np.float32), *chunks])

    def estimate_scores(self, snapshot: Snapshot) -> FloatArray:
        """Approximate the score of each doc id from its embedding and the heaviest terms."""
        words = self.features.words
        idfs = words.idfs[:-1]
        term_weights = self.sparse_weights[: len(words)] * idfs
        columns = select_top_k(np.abs(term_weights), _FIRST_STAGE_TERM_COUNT)
        vector_weights = np.float32(_EMBEDDING_WEIGHT) * self.dense_weights[:-1]

        def estimate_segment(segment: SegmentReader) -> FloatArray:
            term_scores = np.zeros(segment.max_doc, np.float32)
            term_ids = find_in_sorted(segment.term_dictionary.term_hashes, words.hashes[columns])
            for term_id, weight in zip(term_ids.tolist(), term_weights[columns], strict=True):
                if term_id >= 0:
                    term_scores += weight * segment.postings.get_row_mask(term_id)
            term_scores /= _TYPICAL_IDF * np.sqrt(1 + segment.postings.lengths)
            codes, scales = segment.assignment.vectors
            products = parallel_map_chunks(
                lambda chunk: codes[chunk] @ vector_weights, len(codes), _VECTOR_CHUNK_SIZE
            )
            slot_scores = term_scores + np.concatenate(products) * scales
            return np.asarray(slot_scores[segment.assignment.doc_slots])

        return np.concatenate(parallel_map(estimate_segment, snapshot.segments))


class _FeatureTable:
    """The features of some documents, with a vocabulary that is fitted to them.

    Args:
        snapshot: The commit to read.
        doc_ids: The document of each row, ascending.
    """

    def __init__(self, snapshot: Snapshot, doc_ids: IntArray) -> None:
        self.doc_ids = doc_ids
        self._features, matrix = TermFeatures.fit_transform(iter_document_chunks(snapshot, doc_ids))
        self._inputs = Inputs(matrix, _create_dense_inputs(snapshot.get_vectors(doc_ids)))

    def fit(self, training_ids: IntArray, examples: Examples) -> tuple[_Model, FloatArray]:
        """Fit a model to some rows, and return it with the score of every row."""
        rows = self.doc_ids.searchsorted(training_ids)
        inputs = self._inputs.select(rows)
        is_positive = np.isin(training_ids, examples.positives)
        class_sizes = np.maximum(np.bincount(is_positive, minlength=2), 1)
        cost = min(_COST_PER_POSITIVE * class_sizes[1], _MAX_COST)
        costs = cost * len(rows) / 2 / class_sizes * (1, _POSITIVE_COST_RATIO)
        solver = LinearSolver(inputs, np.where(is_positive, 1, -1).astype(np.float32)[None])
        solver.fit(np.arange(len(rows)), costs.astype(np.float32)[None], _TOLERANCE)
        model = _Model(self._features, solver.sparse_weights[0], solver.dense_weights[0])
        scores = model.score_inputs(self._inputs)
        # A presumed negative lowers its own score by its dual variable times its squared norm.
        is_presumed = ~is_positive & ~np.isin(training_ids, examples.negatives)
        matrix, dense = inputs.select(is_presumed.nonzero()[0])
        presumed_rows = rows[is_presumed]
        squared_norms = np.vecdot(dense[:, :-1], dense[:, :-1]) + _sum_squares(matrix)
        duals = 2 * costs[0] * np.maximum(1 + scores[presumed_rows], 0)
        scores[presumed_rows] += duals * squared_norms
        return model, scores

    def smooth_scores(self, scores: FloatArray) -> FloatArray:
        """Move the score of each row towards those of its neighbors."""
        rows, weights = self._graph
        return np.asarray(scores + np.vecdot(weights, scores[rows] - scores[:, None]))

    @cached_property
    def _graph(self) -> tuple[IntArray, FloatArray]:
        """Each row's neighbors by all features among those by terms, and their weights."""
        matrix = self._inputs.sparse
        vectors = self._inputs.dense[:, :-1]
        index = NeighborIndex(matrix)
        rows, similarities = index.search_rows(np.arange(len(vectors)), _NEIGHBOR_CANDIDATE_COUNT)

        def add_vector_similarities(chunk: slice) -> None:
            products = np.vecdot(vectors[rows[chunk]], vectors[chunk, None])
            similarities[chunk] += products * (similarities[chunk] > 0)

        parallel_map_chunks(add_vector_similarities, len(rows), _GRAPH_CHUNK_SIZE)
        nearest = np.argsort(-similarities, kind="stable")[:, :_NEIGHBOR_COUNT]
        weights = np.take_along_axis(similarities, nearest, 1).clip(0) ** _SIMILARITY_EXPONENT
        weights *= _SMOOTHING_WEIGHT / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        return np.take_along_axis(rows, nearest, 1), weights


def _sample_examples(doc_ids: IntArray) -> IntArray:
    return doc_ids[:: len(doc_ids) // _MAX_CLASS_SIZE + 1]


def _create_dense_inputs(vectors: FloatArray) -> FloatArray:
    """Return the dense inputs: the weighted embeddings, and a constant for the bias."""
    bias = np.ones((len(vectors), 1), np.float32)
    return np.hstack([np.float32(_EMBEDDING_WEIGHT) * normalize_rows(vectors), bias])


def _sum_squares(matrix: SparseMatrix) -> FloatArray:
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    return np.asarray(squares @ np.ones(matrix.shape[1], np.float32))
