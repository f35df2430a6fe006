"""The content of a segment in a form that is independent of the format and of the analyzer."""

from collections.abc import Mapping
from typing import NamedTuple

from websom.core.arrays import FloatArray, HashArray, IntArray, QuantizedVectors
from websom.document import Document


class LiveDocuments(NamedTuple):
    """All that a merge or a migration copies from a segment, with one row for each document."""

    documents: list[Document]
    source_ids: IntArray
    document_hashes: HashArray
    encoder_vectors: QuantizedVectors
    embeddings: QuantizedVectors
    cells: IntArray
    positions: FloatArray
    # By id: the text offsets and the encoder vectors of a document's passages, if it has its own.
    passage_vectors: Mapping[str, tuple[IntArray, QuantizedVectors]] = {}
