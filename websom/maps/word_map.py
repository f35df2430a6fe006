"""The word map: a SOM of terms, and the context-dependent assignment of tokens to its cells."""

from typing import NamedTuple

import numpy as np

from websom.analysis.content import TITLE_FLAG
from websom.core.arrays import (
    Array,
    ByteArray,
    FloatArray,
    HashArray,
    Int8Array,
    IntArray,
    QuantizedVectors,
    find_in_sorted,
    make_readonly,
)
from websom.core.jit import compile_inline, compile_kernel
from websom.som.grid import Grid

_CONTEXT_WEIGHT = 0.5  # of each adjacent token in the score of a candidate cell
_CONTEXT_DIMENSIONS = 64  # context compares only the leading dimensions: one cache line
_TITLE_WEIGHT = 2  # a title token counts as this many occurrences
_MAX_TERM_FREQ = 0xFFFF
# log(1 + tf) / tf for small term frequencies.
_OCCURRENCE_WEIGHTS = (np.log1p(np.arange(64)) / np.arange(64).clip(1)).astype(np.float32)


class WordMap(NamedTuple):
    """A trained word map. A term id is an index into `term_hashes`.

    Attributes:
        shape: The grid's (rows, cols).
        term_hashes: The terms on the map, sorted.
        term_weights: Each term's idf-based weight.
        candidate_cells: Shape (terms, 4): each term's nearest cells, best first, padded with -1.
            The first is the term's best-matching unit (BMU).
        candidate_similarities: The cosine similarity of the term to each candidate cell.
        codebook: One unit vector for each cell.
        mean_embedding: The mean of the collection's uncentered embeddings.
    """

    shape: IntArray
    term_hashes: HashArray
    term_weights: FloatArray
    candidate_cells: IntArray
    candidate_similarities: FloatArray
    codebook: QuantizedVectors
    mean_embedding: FloatArray

    @property
    def grid(self) -> Grid:
        return Grid(*self.shape.tolist())

    @property
    def dimensions(self) -> int:
        return int(self.codebook.codes.shape[1])

    def find_terms(self, term_hashes: HashArray) -> IntArray:
        """Return the term id of each of `term_hashes`, or -1 if the term is not on the map."""
        return find_in_sorted(self.term_hashes, term_hashes)

    def assign_cells(
        self, term_ids: IntArray, flags: ByteArray, offsets: IntArray
    ) -> tuple[IntArray, FloatArray]:
        """Assign each token the candidate cell that best fits its triplet (previous, it, next).

        Args:
            term_ids: The term id of each token of the concatenated texts, or -1.
            flags: Each token's `ContentTokens` flags.
            offsets: CSR offsets of the texts into the tokens.

        Returns:
            Each token's cell and its weight in the fingerprint. For a token that is not on the
            map, the cell is -1 and the weight is meaningless.
        """
        return _assign_cells(
            term_ids,
            flags,
            offsets,
            self.candidate_cells,
            self.candidate_similarities,
            self.term_weights,
            self.codebook.codes,
            self.codebook.scales,
        )

    def get_term_vectors(self, term_ids: IntArray) -> FloatArray:
        """Return the codebook vector of the BMU of each of `term_ids`."""
        return self.codebook.to_floats(self.candidate_cells[term_ids, 0])

    def select_terms(self, selection: Array) -> WordMap:
        """Return the map with only the terms in `selection`: a mask, or term ids."""
        return self._replace(
            term_hashes=make_readonly(self.term_hashes[selection]),
            term_weights=make_readonly(self.term_weights[selection]),
            candidate_cells=make_readonly(self.candidate_cells[selection]),
            candidate_similarities=make_readonly(self.candidate_similarities[selection]),
        )


@compile_inline
def _get_occurrence_weight(term_freq: int) -> np.float32:
    """Return the weight of one occurrence, such that `term_freq` of them sum to log(1 + tf)."""
    if term_freq < len(_OCCURRENCE_WEIGHTS):
        return np.float32(_OCCURRENCE_WEIGHTS[term_freq])
    return np.float32(np.log(term_freq + 1.0) / term_freq)


@compile_inline
def _compute_context_similarity(
    codes: Int8Array, scales: FloatArray, cell: int, context_cell: int
) -> np.float32:
    """Return the dot product of two codebook vectors over the leading dimensions."""
    dot = np.int32(0)
    for j in range(_CONTEXT_DIMENSIONS):
        dot = np.int32(dot + np.int32(codes[cell, j]) * np.int32(codes[context_cell, j]))
    return np.float32(np.float32(dot) * scales[cell] * scales[context_cell])


@compile_kernel
def _assign_cells(
    term_ids: IntArray,
    flags: ByteArray,
    offsets: IntArray,
    candidate_cells: IntArray,
    candidate_similarities: FloatArray,
    term_weights: FloatArray,
    codes: Int8Array,
    scales: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """Disambiguate tokens by context, and weight them by sublinear tf times term weight.

    A candidate cell scores its similarity to the term, plus `_CONTEXT_WEIGHT` times its similarity
    to the BMU of each adjacent token. `codes` and `scales` are the quantized codebook; the other
    arrays are as in `WordMap` and `WordMap.assign_cells`.
    """
    cells, weights = np.empty(len(term_ids), np.int32), np.empty(len(term_ids), np.float32)
    term_freqs = np.zeros(len(term_weights) + 1, np.uint16)  # the extra entry absorbs term id -1
    for text in range(len(offsets) - 1):
        start, stop = offsets[text], offsets[text + 1]
        for token in range(start, stop):
            count = _TITLE_WEIGHT if flags[token] & TITLE_FLAG else 1
            term_freqs[term_ids[token]] = min(term_freqs[term_ids[token]] + count, _MAX_TERM_FREQ)
            weights[token] = count
        for token in range(start, stop):
            term_id = term_ids[token]
            if term_id < 0:
                cells[token] = -1
                continue
            weights[token] *= term_weights[term_id] * _get_occurrence_weight(term_freqs[term_id])
            cells[token], best_score = candidate_cells[term_id, 0], -np.inf
            if candidate_cells[term_id, 1] < 0:
                continue
            for rank in range(candidate_cells.shape[1]):
                cell = candidate_cells[term_id, rank]
                score = np.float64(candidate_similarities[term_id, rank])
                if cell < 0:
                    break
                for adjacent in range(token - 1, token + 2, 2):
                    if start <= adjacent < stop and term_ids[adjacent] >= 0:
                        context_cell = candidate_cells[term_ids[adjacent], 0]
                        similarity = _compute_context_similarity(codes, scales, cell, context_cell)
                        score += _CONTEXT_WEIGHT * similarity
                if score > best_score:
                    cells[token], best_score = cell, score
        for token in range(start, stop):
            term_freqs[term_ids[token]] = 0
    return cells, weights
