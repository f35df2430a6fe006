"""The dense inputs of a classifier: embeddings under its own copy of the maps.

With few labels, an embedding is moved towards the nearby cells of the document map. Those are means
of all documents, so the unlabelled ones tell the classifier which texts belong together.
"""

import math
from functools import cached_property

import numpy as np
from xxhash import xxh3_128

from websom.analysis.content import ContentTokens
from websom.core.arrays import (
    FloatArray,
    QuantizedVectors,
    make_readonly,
    map_arrays,
    normalize_rows,
)
from websom.maps.document_map import DocumentMap
from websom.maps.vectorizer import Vectorizer
from websom.maps.word_map import WordMap
from websom.store.snapshot import Snapshot

_MAX_ANCHOR_COUNT = 2048
_INVERSE_TEMPERATURE = 10  # of the softmax over the cosines to the anchors
# The settings for few and for many labels a class. In between they are interpolated.
_LABEL_COUNTS = 20, 100
_WEIGHTS = 0.7, 0.3
_SMOOTHING = 0.7, 0.0
_MIN_DOCS_PER_LABEL, _MIN_DOC_COUNT = 8, 1000  # below these, both settings are reduced
_MIN_SMOOTHING = 0.15  # a smaller value is treated as 0, which saves its computation


class Embedder:
    """Embeds and smooths documents.

    Args:
        word_map: The word map at training time.
        anchors: Unit vectors that summarize the document map. Their length includes an encoder's.
        smoothing: The share of the anchors in the result.
        weight: The norm of the result.
    """

    def __init__(
        self, word_map: WordMap, anchors: FloatArray, smoothing: float, weight: float
    ) -> None:
        self.word_map, self.anchors = word_map, anchors
        self.smoothing, self.weight = smoothing, weight
        self._vectorizer = Vectorizer(word_map)

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, label_count: int, class_count: int, dimensions: int
    ) -> Embedder:
        """Copy the maps of `snapshot`, for the leading `dimensions` of its vectors.

        The smoothing and the weight suit `label_count` labelled documents in `class_count` classes.
        """
        position, knots = math.log(label_count / class_count), np.log(_LABEL_COUNTS)
        smoothing, weight = (float(np.interp(position, knots, v)) for v in (_SMOOTHING, _WEIGHTS))
        # Maps that were trained mostly on the labelled documents add no information to the terms.
        ratio = math.log(snapshot.doc_count / label_count)
        unlabelled_share = min(ratio / math.log(_MIN_DOCS_PER_LABEL), 1)
        smoothing *= unlabelled_share
        if dimensions == snapshot.word_map.dimensions:
            weight = _WEIGHTS[-1] + unlabelled_share * (weight - _WEIGHTS[-1])
            weight *= min(snapshot.doc_count / _MIN_DOC_COUNT, 1) ** 0.5
        anchors = np.empty((0, dimensions), np.float32)
        if smoothing := smoothing * (smoothing >= _MIN_SMOOTHING):
            anchors = normalize_rows(_pool_cells(snapshot.document_map)[:, :dimensions])
        # A copy, since a memory map would keep the file of an old commit open.
        word_map = map_arrays(lambda array: make_readonly(np.array(array)), snapshot.word_map)
        return cls(word_map, anchors, smoothing, weight)

    @property
    def dimensions(self) -> int:
        return int(self.anchors.shape[1])

    def matches_snapshot(self, snapshot: Snapshot) -> bool:
        """Return whether the stored vectors of `snapshot` are those that `embed` computes."""
        has_same_length = snapshot.document_map.dimensions == self.dimensions
        return has_same_length and _compute_checksum(snapshot.word_map) == self._word_map_checksum

    def embed(self, content: ContentTokens, encoder_vectors: FloatArray | None) -> FloatArray:
        """Return the vectors that an index with this word map would store."""
        vectors = self._vectorizer.embed_content(content, encoder_vectors)
        return QuantizedVectors.from_floats(vectors).to_floats()

    def smooth_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return the inputs for `vectors`. A zero vector stays zero."""
        if self.smoothing:
            attention = (_INVERSE_TEMPERATURE * vectors) @ self.anchors.T
            means = normalize_rows(np.exp(attention, out=attention) @ self.anchors)
            means *= self.smoothing * vectors.any(axis=1, keepdims=True)
            vectors = normalize_rows((1 - self.smoothing) * vectors + means)
        return np.float32(self.weight) * vectors

    def attribute_tokens(self, content: ContentTokens, gradient: FloatArray) -> FloatArray:
        """Divide `gradient @ embedding` among the tokens of one text, ignoring the smoothing."""
        word_map = self.word_map
        term_ids = self._vectorizer.get_term_ids(content)
        cells, weights = word_map.assign_cells(term_ids, content.flags, content.offsets)
        weights = np.where(cells >= 0, weights, 0)
        used_cells, cell_indices = np.unique(cells, return_inverse=True)
        vectors = word_map.codebook.to_floats(used_cells)
        total = np.bincount(cell_indices, weights, len(used_cells)) @ vectors
        if not (norm := np.linalg.norm(total)):
            return np.zeros(len(cells), np.float32)
        direction = total / norm
        gradient = gradient[: word_map.dimensions]
        centered_gradient = gradient - direction * (gradient @ word_map.mean_embedding)
        scale = self.weight / (norm * (np.linalg.norm(direction - word_map.mean_embedding) or 1))
        return np.asarray(scale * weights * (vectors @ centered_gradient)[cell_indices], np.float32)

    @cached_property
    def _word_map_checksum(self) -> bytes:
        return _compute_checksum(self.word_map)


def _compute_checksum(word_map: WordMap) -> bytes:
    checksum = xxh3_128()
    for field in word_map:
        for array in field if isinstance(field, tuple) else [field]:
            checksum.update(array.tobytes())
    return checksum.digest()


def _pool_cells(document_map: DocumentMap) -> FloatArray:
    """Sum the codebook over the smallest squares of cells that give few enough anchors."""
    grid, codebook = document_map.grid, document_map.codebook
    side = math.ceil(math.sqrt(grid.cell_count / _MAX_ANCHOR_COUNT))
    row_count, column_count = document_map.shape.tolist()
    sums = []
    for row in range(0, row_count, side):
        band = codebook.to_floats(slice(row * column_count, (row + side) * column_count))
        columns = band.reshape(-1, column_count, codebook.dimensions).sum(axis=0)
        sums.append(np.add.reduceat(columns, np.arange(0, column_count, side)))
    return np.concatenate(sums)
