"""Outlier scores from the TF-IDF cosine of a text to its nearest documents.

A text's density is its mean cosine to those neighbors. The score is 1 minus a geometric mean of its
own density and theirs, so that a few foreign documents cannot hide each other. The embeddings are
not used: they describe only the words that are common in the collection.
"""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from websom.analysis.content import ContentTokens
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_offsets,
    expand_row_indices,
    select_rows,
    select_top_k,
    sort_unique,
)
from websom.errors import InputError
from websom.learn.features import (
    NgramCounts,
    TokenChunk,
    Vocabulary,
    iter_document_chunks,
    split_by_length,
)
from websom.learn.neighbors import NeighborIndex, Neighbors
from websom.store.snapshot import Snapshot

_NEIGHBOR_COUNT = 15
_IDF_EXPONENT = 0.6  # the full idf lets the names and typos in an ordinary text dominate it
_NEIGHBOR_DENSITY_WEIGHT = 1 / 3
_WORD_COUNT = 8
_WORD_IDF_EXPONENT = 2


@dataclass(frozen=True, slots=True)
class OutlierScore:
    """How unlike the collection a text is. `float()` of it gives `score`.

    Attributes:
        score: From 0 to 1, which means that no document shares a word. It is a ranking value, not
            a probability, and is comparable only within one collection and filter.
        words: The text's heaviest words that are rare in the collection and in its neighbors.
    """

    score: float
    words: list[str]

    def __float__(self) -> float:
        return self.score

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, as `websom outliers --json` gives them."""
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Outlier(OutlierScore):
    """The `OutlierScore` of an indexed document, with its `id` and `title`."""

    id: str
    title: str


def find_outliers(snapshot: Snapshot, doc_mask: BoolArray, k: int) -> list[Outlier]:
    """Return the `k` documents of `doc_mask` that are least like its other documents."""
    if np.count_nonzero(doc_mask) < 2:
        return []
    return _get_detector(snapshot, doc_mask).find_outliers(snapshot, k)


def score_outliers(snapshot: Snapshot, doc_mask: BoolArray, texts: list[str]) -> list[OutlierScore]:
    """Score each of `texts` against the documents of `doc_mask`, independently of the others.

    Raises:
        InputError: `doc_mask` selects fewer than 2 documents.
    """
    if (doc_count := np.count_nonzero(doc_mask)) < 2:
        raise InputError(f"outlier scores need at least 2 documents to compare, got {doc_count}")
    if not texts:
        return []
    detector = _get_detector(snapshot, doc_mask)

    def score_chunk(chunk: slice) -> list[OutlierScore]:
        return detector.score_texts(TokenChunk.from_texts(snapshot.analyzer, texts[chunk]))

    chunks = split_by_length(np.array([len(text) // 6 for text in texts]))  # about the token count
    return [score for scores in parallel_map(score_chunk, chunks) for score in scores]


_detectors: WeakKeyDictionary[Snapshot, _Detector] = WeakKeyDictionary()


def _get_detector(snapshot: Snapshot, doc_mask: BoolArray) -> _Detector:
    """Return the detector of `doc_mask`. The last one of each snapshot is cached."""
    detector = _detectors.get(snapshot)
    doc_ids = np.flatnonzero(doc_mask)
    if detector is None or not np.array_equal(detector.doc_ids, doc_ids):
        detector = _detectors[snapshot] = _Detector(snapshot, doc_ids)
    return detector


class _Detector:
    """The TF-IDF rows of two or more ascending `doc_ids`. It keeps no reference to `snapshot`."""

    def __init__(self, snapshot: Snapshot, doc_ids: IntArray) -> None:
        self.doc_ids = doc_ids
        counts = parallel_map(
            lambda chunk: NgramCounts.from_tokens(chunk.extract_tokens(keep_all=False)),
            iter_document_chunks(snapshot, doc_ids),
        )
        fitted = Vocabulary.from_counts(counts)
        self._vocabulary = Vocabulary(fitted.hashes, fitted.idfs ** np.float32(_IDF_EXPONENT))
        self._has_words = np.concatenate([np.diff(chunk.offsets) > 0 for chunk in counts])
        matrices = parallel_map(self._vocabulary.transform, counts)
        del counts
        matrix = sparse.vstack(matrices, format="csr")
        del matrices
        self._index = NeighborIndex(matrix)
        self._neighbor_count = min(_NEIGHBOR_COUNT, len(doc_ids) - 1)
        self._densities = np.full(len(doc_ids), np.nan, np.float32)  # filled on demand
        self._document_scores: FloatArray | None = None

    def find_outliers(self, snapshot: Snapshot, k: int) -> list[Outlier]:
        if self._document_scores is None:
            order = np.argsort(snapshot.cells[self.doc_ids], kind="stable")  # for cache locality
            neighbors = select_rows(self._search_rows(order), np.argsort(order))
            self._densities = neighbors.similarities.mean(axis=1)
            self._document_scores = self._compute_scores(neighbors) * self._has_words
        best_rows = select_top_k(self._document_scores, k)
        rows = np.sort(best_rows)
        neighbors = self._search_rows(rows)
        words = list[list[str]]()
        for chunk in iter_document_chunks(snapshot, self.doc_ids[rows]):
            part = slice(len(words), len(words) + len(chunk.rows))
            tokens = chunk.extract_tokens(keep_all=False)
            chunk_neighbors = Neighbors(neighbors.rows[part], neighbors.similarities[part])
            words += self._select_words(tokens, NgramCounts.from_tokens(tokens), chunk_neighbors)
        doc_ids = self.doc_ids[best_rows]
        columns = (
            self._document_scores[best_rows].tolist(),
            [words[index] for index in rows.searchsorted(best_rows).tolist()],
            snapshot.get_ids(doc_ids),
            snapshot.get_titles(doc_ids),
        )
        return list(map(Outlier, *columns, strict=True))

    def score_texts(self, chunk: TokenChunk) -> list[OutlierScore]:
        tokens = chunk.extract_tokens(keep_all=False)
        counts = NgramCounts.from_tokens(tokens)
        neighbors = self._index.search(self._vocabulary.transform(counts), self._neighbor_count)
        rows = sort_unique(neighbors.rows.ravel())
        if len(rows := rows[np.isnan(self._densities[rows])]):
            self._densities[rows] = self._search_rows(rows).similarities.mean(axis=1)
        scores = self._compute_scores(neighbors).tolist()
        words = self._select_words(tokens, counts, neighbors)
        return list(map(OutlierScore, scores, words, strict=True))

    def _search_rows(self, rows: IntArray) -> Neighbors:
        return self._index.search_rows(rows, self._neighbor_count)

    def _compute_scores(self, neighbors: Neighbors) -> FloatArray:
        own = neighbors.similarities.mean(axis=1)
        is_found = neighbors.similarities > 0
        others = np.vecdot(self._densities[neighbors.rows], is_found) / is_found.sum(axis=1).clip(1)
        density = own ** (1 - _NEIGHBOR_DENSITY_WEIGHT) * others**_NEIGHBOR_DENSITY_WEIGHT
        return np.asarray((1 - density).clip(0, 1), np.float32)

    def _select_words(
        self, tokens: ContentTokens, counts: NgramCounts, neighbors: Neighbors
    ) -> list[list[str]]:
        """Return each text's words with the most weight that its neighbors do not explain."""
        columns, values = self._vocabulary.compute_tfidf(counts)
        is_found = neighbors.similarities > 0
        offsets = compute_offsets(is_found.sum(axis=1))
        graph = np.ones(offsets[-1], np.float32), neighbors.rows[is_found], offsets
        totals = sparse.csr_array(graph, (len(is_found), len(self.doc_ids))) @ self._index.matrix
        if len(known := np.flatnonzero(columns >= 0)):
            totals.sort_indices()
            text_rows = expand_row_indices(counts.offsets)[known]
            values[known] -= totals[text_rows, columns[known]] / self._neighbor_count
        weights = values * self._vocabulary.idfs[columns] ** _WORD_IDF_EXPONENT
        word_ids = tokens.word_ids[counts.token_indices]
        words = []
        for start, stop in pairwise(counts.offsets.tolist()):
            best = start + select_top_k(weights[start:stop], _WORD_COUNT)
            words.append(list(map(tokens.words.get, word_ids[best[weights[best] > 0]].tolist())))
        return words
