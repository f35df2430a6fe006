"""Vectorization of documents and queries: tokens to word-map cells to fingerprint to embedding."""

from typing import NamedTuple

import numpy as np

from websom.analysis.content import ContentTokens
from websom.core.arrays import (
    ByteArray,
    FloatArray,
    HashArray,
    Int8Array,
    IntArray,
    normalize_rows,
)
from websom.core.jit import compile_kernel
from websom.core.sorted_search import find_hash
from websom.maps.word_map import WordMap

# The fraction of the mean embedding that is subtracted. A short text lies further from the mean
# than the documents that match it.
_DOCUMENT_CENTERING = 1.0
_QUERY_CENTERING = 0.4
_ENCODER_WEIGHT = 1.2  # relative to the word-map embedding


class _VocabularyMapping(NamedTuple):
    """The word-map term id of each word of a vocabulary, and the arrays that identify it."""

    term_hashes: HashArray
    word_term_ids: IntArray
    map_term_ids: IntArray


class Vectorizer:
    """Turns analyzed text into the vectors that the document map is trained on and searched with.

    A text's fingerprint is the weighted histogram of the word-map cells of its tokens. Its
    embedding is the fingerprint times the codebook, centered and normalized, and concatenated with
    an encoder's vector if the index has one. Instances are thread-safe.

    Args:
        word_map: The trained word map.
    """

    def __init__(self, word_map: WordMap) -> None:
        self.word_map = word_map
        self._last_mapping: _VocabularyMapping | None = None

    def get_term_ids(self, content: ContentTokens) -> IntArray:
        """Return the word-map term id of each token of `content`, or -1 if it is not on the map."""
        return self._map_vocabulary(content)[content.word_ids]

    def compute_fingerprint(self, content: ContentTokens) -> FloatArray:
        """Compute a text's histogram over the word map.

        Args:
            content: The tokens of one text.

        Returns:
            One value for each cell. They sum to 1, or are all zero if no token is on the map.
        """
        cells, weights = self.word_map.assign_cells(
            self.get_term_ids(content), content.flags, content.offsets
        )
        known_mask = cells >= 0
        sums = np.bincount(cells[known_mask], weights[known_mask], self.word_map.grid.cell_count)
        return (sums / (sums.sum() or 1)).astype(np.float32)

    def embed_content(
        self, content: ContentTokens, encoder_vectors: FloatArray | None = None
    ) -> FloatArray:
        """Embed documents.

        Args:
            content: The tokens of n documents.
            encoder_vectors: Shape (n, e): their encoder vectors. None is the same as e = 0.

        Returns:
            Shape (n, word_map.dimensions + e). Each row has unit length, or is zero if the document
            has neither a token on the map nor a non-zero encoder vector.
        """
        offsets = content.offsets
        cells, weights = self.word_map.assign_cells(
            self.get_term_ids(content), content.flags, offsets
        )
        return self._embed_cells(cells, weights, offsets, _DOCUMENT_CENTERING, encoder_vectors)

    def embed_query(
        self,
        term_hashes: HashArray,
        term_weights: FloatArray,
        term_sequence: IntArray,
        encoder_vectors: FloatArray | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Embed a query. It is centered less than a document.

        Args:
            term_hashes: The query's distinct terms.
            term_weights: Their weights in the search. A term with weight 0 is left out.
            term_sequence: Its tokens in order, as indices into `term_hashes`.
            encoder_vectors: Shape (1, e): the query's encoder vector. None is the same as e = 0.

        Returns:
            The embedding, of shape (word_map.dimensions + e,) and of unit length or zero. Then for
            each term the codebook vector of its cell, which depends on the adjacent tokens (its
            triplet), or zeros if the term is not on the map.
        """
        word_map, codebook = self.word_map, self.word_map.codebook
        term_ids, flags, offsets = _look_up_query(
            word_map.term_hashes, term_hashes, term_weights, term_sequence
        )
        cells, weights = word_map.assign_cells(term_ids, flags, offsets)
        embeddings = self._embed_cells(cells, weights, offsets, _QUERY_CENTERING, encoder_vectors)
        term_vectors = _gather_term_vectors(cells, term_sequence, codebook.codes, codebook.scales)
        return embeddings[0], term_vectors

    def _map_vocabulary(self, content: ContentTokens) -> IntArray:
        """Return the word-map term id of each vocabulary word, or -1.

        All chunks of a segment share its vocabulary arrays, so the last result is cached.
        """
        mapping = self._last_mapping
        if (
            mapping is None
            or mapping.term_hashes is not content.term_hashes
            or mapping.word_term_ids is not content.word_term_ids
        ):
            map_term_ids = self.word_map.find_terms(content.term_hashes)[content.word_term_ids]
            mapping = _VocabularyMapping(content.term_hashes, content.word_term_ids, map_term_ids)
            self._last_mapping = mapping
        return mapping.map_term_ids

    def _embed_cells(
        self,
        cells: IntArray,
        weights: FloatArray,
        offsets: IntArray,
        centering: float,
        encoder_vectors: FloatArray | None,
    ) -> FloatArray:
        word_map, codebook = self.word_map, self.word_map.codebook
        embeddings = _project_fingerprints(
            cells,
            weights,
            offsets,
            codebook.codes,
            codebook.scales,
            word_map.mean_embedding,
            centering,
        )
        if encoder_vectors is None or not encoder_vectors.shape[1]:
            return embeddings
        weighted = _ENCODER_WEIGHT * normalize_rows(encoder_vectors)
        return normalize_rows(np.hstack([embeddings, weighted]))


@compile_kernel
def _look_up_query(
    map_hashes: HashArray, term_hashes: HashArray, term_weights: FloatArray, sequence: IntArray
) -> tuple[IntArray, ByteArray, IntArray]:
    """Return the arguments of `WordMap.assign_cells` for one query."""
    term_ids, offsets = np.empty(len(sequence), np.int32), np.empty(2, np.int64)
    offsets[0], offsets[1] = 0, len(sequence)
    for token, term in enumerate(sequence):
        term_ids[token] = find_hash(map_hashes, term_hashes[term]) if term_weights[term] else -1
    return term_ids, np.zeros(len(sequence), np.uint8), offsets


@compile_kernel
def _gather_term_vectors(
    cells: IntArray, sequence: IntArray, codes: Int8Array, scales: FloatArray
) -> FloatArray:
    """Return by term the codebook vector of the cell of its last token, or zeros."""
    term_count = 0
    for term in sequence:
        term_count = max(term_count, term + 1)
    vectors = np.zeros((term_count, codes.shape[1]), np.float32)
    for token, cell in enumerate(cells):
        for j in range(codes.shape[1] if cell >= 0 else 0):
            vectors[sequence[token], j] = codes[cell, j] * scales[cell]
    return vectors


@compile_kernel
def _project_fingerprints(
    cells: IntArray,
    weights: FloatArray,
    offsets: IntArray,
    codes: Int8Array,
    scales: FloatArray,
    mean_embedding: FloatArray,
    centering: float,
) -> FloatArray:
    """Compute normalize(normalize(fingerprint @ codebook) - centering * mean_embedding).

    The fingerprints are sparse: `cells` (-1 to skip) and `weights` have an entry for each token,
    and `offsets` delimits the texts. `codes` and `scales` are the quantized codebook. A zero row
    stays zero.
    """
    embeddings = np.zeros((len(offsets) - 1, codes.shape[1]), np.float32)
    for text in range(len(embeddings)):
        for token in range(offsets[text], offsets[text + 1]):
            cell = cells[token]
            if cell >= 0:
                weight = weights[token] * scales[cell]
                for j in range(len(mean_embedding)):
                    embeddings[text, j] += weight * np.float32(codes[cell, j])
        for step in range(2):  # step 0 normalizes and centers; step 1 only normalizes
            squared_norm = np.float32(0)
            for j in range(len(mean_embedding)):
                squared_norm += embeddings[text, j] * embeddings[text, j]
            if squared_norm > 0:
                scale = np.float32(1 / np.sqrt(squared_norm))
                shift = np.float32(centering * (1 - step))
                for j in range(len(mean_embedding)):
                    embeddings[text, j] = embeddings[text, j] * scale - shift * mean_embedding[j]
    return embeddings
