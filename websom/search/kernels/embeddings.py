"""Random access to the embeddings of a few documents or passages. An id of -1 is skipped."""

from collections.abc import Sequence

import numpy as np

from websom.core.arrays import FloatArray, Int8Array, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_unsigned
from websom.search.kernels.ivf import compute_dot_product, prefetch_vector, quantize_query
from websom.search.kernels.segment_view import SegmentView, locate_document

_PREFETCH_DISTANCE = 16  # embeddings


@compile_kernel
def score_embeddings(
    segments: Sequence[SegmentView], doc_ids: IntArray, vector: FloatArray
) -> FloatArray:
    """Return the dot product of `vector` with each embedding; 0 if it has no dimensions."""
    scores = np.zeros(len(doc_ids), np.float32)
    if not len(vector):
        return scores
    query, scale = quantize_query(vector)
    for i in range(-_PREFETCH_DISTANCE, len(doc_ids)):
        if i + _PREFETCH_DISTANCE < len(doc_ids):
            prefetch_embedding(segments, doc_ids[i + _PREFETCH_DISTANCE])
        if i >= 0 and doc_ids[i] >= 0:
            segment, doc = locate_document(segments, doc_ids[i])
            codes, scales = segment.vector_codes, segment.vector_scales
            scores[i] = compute_dot_product(query, scale, codes, scales, segment.doc_slots[doc])
    return scores


@compile_inline
def prefetch_embedding(segments: Sequence[SegmentView], doc_id: int) -> None:
    if doc_id >= 0:
        segment, doc = locate_document(segments, doc_id)
        prefetch_vector(segment.vector_codes, segment.vector_scales, segment.doc_slots[doc])


@compile_internal
def add_embeddings(
    segments: Sequence[SegmentView], doc_ids: IntArray, weights: FloatArray, total: FloatArray
) -> None:
    """Add each embedding, times its weight, to `total`."""
    for i in range(len(doc_ids)):
        if doc_ids[i] >= 0:
            segment, doc = locate_document(segments, doc_ids[i])
            slot = to_unsigned(segment.doc_slots[doc])
            weight = weights[i] * segment.vector_scales[slot]
            for j in range(to_unsigned(len(total))):
                total[j] += weight * np.float32(segment.vector_codes[slot, j])


@compile_internal
def score_hubness(
    segments: Sequence[SegmentView],
    cell_codes: Int8Array,
    cell_scales: FloatArray,
    doc_ids: IntArray,
) -> FloatArray:
    """Return each document's cosine with its cell: high if it has many close neighbors."""
    cosines, cells = np.empty(len(doc_ids), np.float32), np.empty(len(doc_ids), np.int64)
    for i in range(len(doc_ids)):
        segment, doc = locate_document(segments, doc_ids[i])
        cells[i] = segment.cells[doc]
        prefetch_vector(cell_codes, cell_scales, cells[i])
    for i in range(len(doc_ids)):
        segment, doc = locate_document(segments, doc_ids[i])
        cosines[i] = compute_dot_product(
            cell_codes[cells[i]],
            cell_scales[cells[i]],
            segment.vector_codes,
            segment.vector_scales,
            segment.doc_slots[doc],
        )
    return cosines
