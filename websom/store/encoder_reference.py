"""The stored vectors that an encoder must reproduce before it is used with an index."""

import numpy as np

from websom.core.arrays import FloatArray
from websom.core.encoding import encode_utf8
from websom.maps.encoders import PROBE_TEXT, EncoderReference, format_model_input
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import Snapshot
lazy from websom.store.passage_writer import PassageLayout

_SAMPLE_DOC_COUNT = 5
_MIN_PROBE_SIMILARITY = 0.999  # allows for half precision and other hardware
_MIN_QUANTIZED_SIMILARITY = 0.99  # document vectors are stored in 8 bits
# A precomputed vector may come from another part of its document. Unrelated models give about 0.
_MIN_PRECOMPUTED_SIMILARITY = 0.3


def read_encoder_references(snapshot: Snapshot) -> list[EncoderReference]:
    """Return the probe of the encoder that built `snapshot`, some documents' vectors, or both.

    Documents stand in if there is no probe, as in format 1 and with ready-made vectors. They also
    supplement a sparse probe, because a word-count model may know no word of the probe text.
    """
    settings = snapshot.manifest.settings
    references = []
    if settings.encoder_probe is not None:
        probe = np.array([settings.encoder_probe], np.float32)
        references.append(EncoderReference([PROBE_TEXT], probe, _MIN_PROBE_SIMILARITY))
        if probe.all():
            return references
    live_doc_ids = np.flatnonzero(snapshot.live_docs)
    doc_ids = live_doc_ids[:: len(live_doc_ids) // _SAMPLE_DOC_COUNT or 1][:_SAMPLE_DOC_COUNT]
    if len(doc_ids):
        samples = [_read_sample(*snapshot.locate(doc_id)) for doc_id in doc_ids.tolist()]
        texts = [text for text, _ in samples]
        vectors = np.concatenate([row for _, row in samples])
        is_strict = settings.encoder is not None and settings.encoder_probe is None
        min_similarity = _MIN_QUANTIZED_SIMILARITY if is_strict else _MIN_PRECOMPUTED_SIMILARITY
        references.append(EncoderReference(texts, vectors, min_similarity))
    return references


def _read_sample(segment: SegmentReader, segment_doc_id: int) -> tuple[str, FloatArray]:
    """Return a text that was encoded for a document, and its vector as one row.

    That is its first passage if the document's vector is the mean of its passages'.
    """
    document = segment.read_document(segment_doc_id)
    vector = segment.encoder_vectors.to_floats(np.array([segment_doc_id]))
    passage_ids = np.array(segment.get_passage_ids(segment_doc_id), np.int64)
    passage_vectors = segment.passages.encoder_vectors.to_floats(passage_ids)
    if (passage_vectors != vector).any():
        layout = PassageLayout.from_documents([document], [encode_utf8(document.text)])
        _, heading, span = layout.list_passages([document])[0]
        text = format_model_input(heading or document.title, document.text[span])
        return text, passage_vectors[:1]
    return format_model_input(document.title, document.text), vector
