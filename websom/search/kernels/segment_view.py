"""The arrays of one segment, as the search kernels read them.

A segment has two views of the same type: one whose documents are its documents, and one whose
documents are its passages. So every kernel serves both. Passage ids are numbered across the
snapshot like doc ids.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.token_stream import TokenCodes
from websom.codec.postings import SparsePostings
from websom.core.arrays import BoolArray, ByteArray, FloatArray, HashArray, Int8Array, IntArray
from websom.core.jit import compile_inline, to_unsigned
from websom.store.segment_reader import SegmentReader


class SegmentView(NamedTuple):
    """A flat, named view of a segment. docs/format.md describes each array."""

    doc_base: int  # doc_id = doc_base + segment_doc_id
    max_doc: int
    live_doc_count: int
    navigation: ByteArray

    # In a document view: the passage ids of `doc` start at passage_base + passage_offsets[doc].
    passage_base: int
    passage_offsets: IntArray
    passage_docs: IntArray

    # By term id. The frequencies count live documents only.
    term_hashes: HashArray  # sorted
    doc_freqs: IntArray
    total_term_freqs: IntArray
    sparse_offsets: IntArray  # into sparse_postings
    dense_indices: IntArray  # the term's row of dense_postings, or -1

    sparse_postings: SparsePostings
    dense_postings: ByteArray
    block_impacts: NDArray[np.uint16]
    row_lengths: FloatArray
    doc_rows: IntArray  # each document's row in the postings

    # The token stream: the forward index.
    token_codes: TokenCodes
    field_starts: IntArray  # into token_codes, for each field of each document
    field_stops: IntArray
    word_entries: NDArray[np.uint32]  # see `compute_word_entries`
    compound_mask: BoolArray

    # The inverted file (IVF): embeddings in slots, sorted by document map cell.
    cell_starts: IntArray  # into the slots
    cell_counts: IntArray
    slot_doc_ids: IntArray
    doc_slots: IntArray
    cells: IntArray
    vector_codes: Int8Array
    vector_scales: FloatArray


@compile_inline
def locate_document(segments: Sequence[SegmentView], doc_id: int) -> tuple[SegmentView, int]:
    """Return the segment that holds `doc_id`, and the segment doc id. It does not branch."""
    index = -1
    for segment in segments:
        index += segment.doc_base <= doc_id
    segment = segments[to_unsigned(index)]
    return segment, to_unsigned(doc_id - segment.doc_base)


def create_view(
    segment: SegmentReader, doc_base: int, passage_base: int, of_passages: bool
) -> SegmentView:
    """Return the view of the documents of `segment`, or of its passages."""
    dictionary, passages = segment.term_dictionary, segment.passages
    if of_passages:
        postings, counts = segment.passage_postings, segment.live_passage_counts
        ranges = passages.token_ranges
        assignment = segment.passage_assignment
        doc_rows: IntArray = np.arange(len(postings.lengths), dtype=np.int32)
    else:
        postings, counts = segment.postings, segment.live_counts
        ranges, assignment = segment.token_stream.field_ranges, segment.assignment
        doc_rows = assignment.doc_slots
    return SegmentView(
        doc_base=passage_base if of_passages else doc_base,
        max_doc=len(postings.lengths),
        live_doc_count=len(counts.lengths),
        navigation=passages.navigation if of_passages else segment.navigation,
        passage_base=passage_base,
        passage_offsets=passages.doc_offsets,
        passage_docs=passages.doc_ids,
        term_hashes=dictionary.term_hashes,
        doc_freqs=counts.doc_freqs,
        total_term_freqs=counts.total_term_freqs,
        sparse_offsets=postings.sparse_offsets,
        dense_indices=postings.dense_indices,
        sparse_postings=postings.sparse_postings,
        dense_postings=postings.dense_postings,
        block_impacts=postings.block_impacts,
        row_lengths=postings.lengths,
        doc_rows=doc_rows,
        token_codes=segment.token_stream.codes,
        field_starts=ranges.starts,
        field_stops=ranges.stops,
        word_entries=segment.word_entries,
        compound_mask=dictionary.compound_mask,
        cell_starts=assignment.cell_starts,
        cell_counts=assignment.cell_counts,
        slot_doc_ids=assignment.slot_doc_ids,
        doc_slots=assignment.doc_slots,
        cells=assignment.cells,
        vector_codes=assignment.vectors.codes,
        vector_scales=assignment.vectors.scales,
    )
