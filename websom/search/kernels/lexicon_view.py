"""The arrays of one segment that word look-up and term statistics read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.token_stream import TokenCodes
from websom.codec.postings import SparsePostings
from websom.core.arrays import BoolArray, ByteArray, HashArray, IntArray, make_readonly
from websom.store.segment_reader import SegmentReader


class LexiconView(NamedTuple):
    """A flat view of a segment. The first five arrays are those of `WordDictionary`."""

    entry_offsets: IntArray
    symbol_offsets: IntArray
    symbols: ByteArray
    signatures: NDArray[np.uint32]
    word_ids: IntArray

    # By word id.
    word_freqs: IntArray
    word_term_ids: IntArray

    # By term id.
    term_hashes: HashArray
    term_classes: ByteArray
    doc_freqs: IntArray
    total_term_freqs: IntArray
    sparse_offsets: IntArray
    dense_indices: IntArray

    sparse_postings: SparsePostings
    dense_postings: ByteArray
    slot_doc_ids: IntArray  # the document in each row of the postings
    token_codes: TokenCodes
    token_offsets: IntArray
    live_docs: BoolArray  # empty if no document is deleted

    @classmethod
    def from_reader(cls, segment: SegmentReader) -> LexiconView:
        """Return the view of `segment`. Nothing is copied."""
        terms, postings, stream = segment.term_dictionary, segment.postings, segment.token_stream
        live_docs = segment.live_docs if segment.has_deletions else np.empty(0, np.bool_)
        return cls(
            **segment.word_dictionary._asdict(),
            word_freqs=make_readonly(stream.word_freqs),
            word_term_ids=terms.word_term_ids,
            term_hashes=terms.term_hashes,
            term_classes=terms.term_classes,
            doc_freqs=postings.doc_freqs,
            total_term_freqs=postings.total_term_freqs,
            sparse_offsets=postings.sparse_offsets,
            dense_indices=postings.dense_indices,
            sparse_postings=postings.sparse_postings,
            dense_postings=postings.dense_postings,
            slot_doc_ids=segment.assignment.slot_doc_ids,
            token_codes=stream.codes,
            token_offsets=stream.offsets,
            live_docs=make_readonly(live_docs),
        )
