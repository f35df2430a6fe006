"""The encoder's part of the embeddings of new documents and their passages."""

from collections.abc import Callable

import numpy as np

from websom.core.arrays import FloatArray, QuantizedVectors, expand_row_indices, normalize_rows
from websom.document import Document
from websom.errors import InputError
from websom.maps.encoders import Encoder, format_model_input, validate_vectors
from websom.store.passage_writer import PassageLayout

_BATCH_SIZE = 256


class StoredVector(list[float]):
    """A `Document.vector` from a segment, with one row for each of the document's passages."""

    def __init__(self, vector: FloatArray, passage_vectors: FloatArray) -> None:
        super().__init__(vector.tolist())
        self.passage_vectors = passage_vectors


def collect_encoder_vectors(
    documents: list[Document],
    layout: PassageLayout,
    encoder: Encoder | None,
    report_progress: Callable[[int], None] = lambda _: None,
) -> QuantizedVectors:
    """Return a unit vector for each document, and then for each passage.

    A document's own vector serves for its passages too, unless it is a `StoredVector`. Otherwise
    the encoder reads each passage, and a document with several gets their mean. Without either,
    the result has no columns.
    `report_progress` gets the characters of each encoded batch.

    Raises:
        InputError: Only some documents have a vector and there is no encoder, or one is invalid.
    """
    doc_ids = expand_row_indices(layout.doc_offsets)
    missing = [doc for doc, document in enumerate(documents) if document.vector is None]
    if encoder is None and len(missing) == len(documents):
        return QuantizedVectors.from_floats(
            np.empty((len(documents) + len(doc_ids), 0), np.float32)
        )
    if encoder is None and missing:
        raise InputError(f"{documents[missing[0]].id!r} has no vector, but others have")

    vectors = [documents[doc].vector for doc in [*range(len(documents)), *doc_ids.tolist()]]
    passage_counts = np.diff(layout.doc_offsets)
    for doc in np.flatnonzero(passage_counts).tolist():
        if isinstance(stored := documents[doc].vector, StoredVector):
            for row, offset in enumerate(range(*layout.doc_offsets[doc : doc + 2])):
                vectors[len(documents) + offset] = stored.passage_vectors[row]
    texts = {
        doc: format_model_input(documents[doc].title, documents[doc].text)
        for doc in missing
        if not passage_counts[doc]
    }
    for row, (document, heading, span) in enumerate(
        layout.list_passages(documents), len(documents)
    ):
        if document.vector is None:
            texts[row] = format_model_input(heading or document.title, document.text[span])
    # A model pads each batch to its longest text, so batch texts of similar length.
    rows = sorted(texts, key=lambda row: len(texts[row]))
    for start in range(0, len(rows), _BATCH_SIZE):
        assert encoder is not None
        batch_rows = rows[start : start + _BATCH_SIZE]
        batch = [texts[row] for row in batch_rows]
        for row, vector in zip(batch_rows, encoder.encode_documents(batch), strict=True):
            vectors[row] = vector
        report_progress(sum(map(len, batch)))
    for doc in missing:
        if passage_counts[doc]:
            first = len(documents) + layout.doc_offsets[doc]
            vectors[doc] = _pool_vectors(np.array(vectors[first : first + passage_counts[doc]]))
    checked = validate_vectors(vectors, "the documents' vectors", len(vectors), None)
    return QuantizedVectors.from_floats(normalize_rows(checked))


def _pool_vectors(vectors: FloatArray) -> list[float]:
    return list(normalize_rows(vectors).mean(axis=0))
