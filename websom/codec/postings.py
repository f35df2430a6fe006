"""The inverted index of a segment: for each term, its documents and term frequencies (tf).

Postings refer to rows. The row of a document is its slot, so documents are in map order and a block
of rows is about one subject. The row of a passage is its index in the segment.

Every term has sparse postings: uint32 values `row << 12 | tf_code`, sorted by row. The tf code is
`title_tf << 8 | text_tf`. A frequent term also has dense postings: a 4-bit text tf for every row,
which is smaller and can be scored with SIMD. A posting is dense if its term occurs 1 to 15 times in
the text and not in the title, and sparse otherwise; never both.

Each block of a term's dense postings has an impact: `min(row length // tf) << 4 | max(tf)`. It
bounds the BM25 score for any parameters and any mean length.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.analyzer import STOP_TERM, TermDictionary
from websom.analysis.token_stream import FieldRanges, TokenCodes, TokenStream, read_token
from websom.analysis.vocabulary import EXTRA_FIELD, FIELD_COUNT, FLAG_BITS, TEXT_FIELD, TITLE_FIELD
from websom.core.arrays import BoolArray, ByteArray, FloatArray, IntArray, narrow_offsets
from websom.core.jit import compile_inline, compile_kernel, to_signed, to_unsigned

SparsePostings = NDArray[np.uint32]

TF_CODE_BITS = 12
TF_CODE_COUNT = 1 << TF_CODE_BITS
DENSE_TF_BITS = 4
DENSE_TF_COUNT = 1 << DENSE_TF_BITS
BLOCK_SIZE = 64  # rows; a term's dense postings are padded to a multiple of this many bytes
# A word's entry is `term << ENTRY_FLAG_BITS | flags`.
HAS_LENGTH_FLAG, _HAS_DERIVED_FLAG, ENTRY_FLAG_BITS = 1, 2, 2

_TEXT_TF_BITS = 8
_MAX_TEXT_TF_CODE = (1 << _TEXT_TF_BITS) - 1
_MAX_TITLE_TF = (1 << TF_CODE_BITS - _TEXT_TF_BITS) - 1
# A larger text tf is quantized on a logarithmic scale, with a relative error of at most 3%.
_MAX_EXACT_TF, _TF_LOG_BASE = 128, 1.06
_EXTRA_FIELD_TF = 0.5  # the tf of a term that occurs only in the id or the metadata
_DENSE_DOC_FREQ_DIVISOR = 20  # a term gets dense postings if it is in over 1/20 of the documents
_MAX_LENGTH_PER_TF = 0xFFFF >> DENSE_TF_BITS


class Postings(NamedTuple):
    """A segment's postings and term statistics. The statistics include deleted documents."""

    sparse_offsets: IntArray  # into `sparse_postings`, for each term
    sparse_postings: SparsePostings
    # (dense terms, width): byte i holds row i in its low nibble and row width + i in its high.
    dense_postings: ByteArray
    block_impacts: NDArray[np.uint16]  # (dense terms, blocks)
    dense_indices: IntArray  # each term's row in `dense_postings`, or -1
    doc_freqs: IntArray
    total_term_freqs: IntArray
    lengths: FloatArray  # by row: tokens in the title and the text, but stop words and compounds

    def get_row_mask(self, term_id: int) -> BoolArray:
        """Return for each row whether it contains the term `term_id`."""
        row_mask = np.zeros(len(self.lengths), np.bool_)
        if (dense_index := self.dense_indices[term_id]) >= 0:
            packed_tfs = self.dense_postings[dense_index]
            tfs = np.append(packed_tfs & DENSE_TF_COUNT - 1, packed_tfs >> DENSE_TF_BITS)
            row_mask |= tfs[: len(row_mask)] > 0
        start, stop = self.sparse_offsets[term_id], self.sparse_offsets[term_id + 1]
        row_mask[self.sparse_postings[start:stop] >> TF_CODE_BITS] = True
        return row_mask


class TermCounts(NamedTuple):
    """The term statistics of some rows of a token stream."""

    doc_freqs: IntArray  # by term id
    total_term_freqs: IntArray  # by term id, over all fields
    lengths: FloatArray  # by row


def count_terms(stream: TokenStream, dictionary: TermDictionary, ranges: FieldRanges) -> TermCounts:
    """Compute the statistics that `build_postings` would store, without inverting.

    Args:
        stream: The segment's tokens.
        dictionary: The terms of the words in `stream`.
        ranges: The rows to count, such as the deleted documents.

    Returns:
        The statistics of those rows.
    """
    return _count_rows(stream, dictionary, ranges, _rank_terms(dictionary))[1]


def build_postings(
    stream: TokenStream, dictionary: TermDictionary, ranges: FieldRanges
) -> Postings:
    """Invert a segment's token stream.

    Args:
        stream: The segment's tokens.
        dictionary: The terms of the words in `stream`.
        ranges: The ranges of `stream` that become the rows of the postings.

    Returns:
        The postings of each term in `dictionary`. All arrays are empty if there is no row.
    """
    term_ranks = _rank_terms(dictionary)
    forward_index, counts = _count_rows(stream, dictionary, ranges, term_ranks)
    dense_width = -(-len(counts.lengths) // (2 * BLOCK_SIZE)) * BLOCK_SIZE
    dense_term_ids = np.flatnonzero(counts.doc_freqs > 2 * dense_width // _DENSE_DOC_FREQ_DIVISOR)
    dense_indices, ranked_dense_indices = np.full((2, len(term_ranks)), -1, np.int32)
    dense_indices[dense_term_ids] = np.arange(len(dense_term_ids))
    ranked_dense_indices[term_ranks] = dense_indices
    dense_postings = np.zeros((len(dense_term_ids), dense_width), np.uint8)
    block_impacts = np.zeros((len(dense_term_ids), 2 * dense_width // BLOCK_SIZE), np.uint16)
    sparse_offsets, sparse_postings = _invert_forward_index(
        *forward_index,
        counts.lengths,
        term_ranks,
        ranked_dense_indices,
        dense_postings,
        block_impacts,
    )
    postings = Postings(
        narrow_offsets(sparse_offsets),
        sparse_postings,
        dense_postings,
        block_impacts,
        dense_indices,
        *counts,
    )
    return postings if dense_width else Postings._make(array[:0] for array in postings)


def compute_word_entries(dictionary: TermDictionary, word_terms: IntArray) -> NDArray[np.uint32]:
    """Return by word id its element of `word_terms`, with flags: one look-up for each token."""
    has_length = dictionary.term_classes[dictionary.word_term_ids] != STOP_TERM
    entries = (word_terms << ENTRY_FLAG_BITS).astype(np.uint32)
    entries |= (has_length & ~dictionary.compound_mask) * np.uint32(HAS_LENGTH_FLAG)
    entries |= (np.diff(dictionary.derived_offsets) > 0) * np.uint32(_HAS_DERIVED_FLAG)
    return entries


def compute_tf_table(title_weight: float) -> FloatArray:
    """Return `title_weight * title_tf + text_tf` for each of the `TF_CODE_COUNT` tf codes."""
    title_tfs, text_codes = np.divmod(np.arange(TF_CODE_COUNT), 1 << _TEXT_TF_BITS)
    dequantized_tfs = _MAX_EXACT_TF * _TF_LOG_BASE ** (text_codes - _MAX_EXACT_TF)
    text_tfs = np.where(text_codes < _MAX_EXACT_TF, text_codes, dequantized_tfs)
    return np.maximum(title_weight * title_tfs + text_tfs, _EXTRA_FIELD_TF).astype(np.float32)


@compile_inline
def _encode_tf(title_tf: int, text_tf: int) -> int:
    if text_tf > _MAX_EXACT_TF:
        exponent = int(np.log(text_tf / _MAX_EXACT_TF) / np.log(_TF_LOG_BASE) + 0.5)
        text_tf = min(_MAX_EXACT_TF + exponent, _MAX_TEXT_TF_CODE)
    return min(title_tf, _MAX_TITLE_TF) << _TEXT_TF_BITS | text_tf


def _rank_terms(dictionary: TermDictionary) -> IntArray:
    """Number the terms by frequency. Counting by rank keeps the busy counters in the CPU cache."""
    ranks = np.empty(len(dictionary.term_hashes), np.int32)
    ranks[np.argsort(dictionary.surface_word_ids)] = np.arange(len(ranks))
    return ranks


def _count_rows(
    stream: TokenStream, dictionary: TermDictionary, ranges: FieldRanges, term_ranks: IntArray
) -> tuple[tuple[IntArray, IntArray, IntArray], TermCounts]:
    """Return the row-term matrix in CSR form (term ranks, tf codes, offsets), and statistics."""
    starts, stops = (offsets.astype(np.int64) for offsets in ranges)
    row_sizes = (stops - starts).reshape(-1, FIELD_COUNT).sum(axis=1)
    max_terms_per_word = 1 + int(np.diff(dictionary.derived_offsets).max(initial=0))
    forward_index, (doc_freqs, total_term_freqs, lengths) = _build_forward_index(
        stream.codes,
        FieldRanges(starts, stops),
        compute_word_entries(dictionary, term_ranks[dictionary.word_term_ids]),
        dictionary.derived_offsets,
        term_ranks[dictionary.derived_term_ids],
        len(term_ranks),
        int(row_sizes.sum()),
        np.minimum(row_sizes * max_terms_per_word, len(term_ranks)),
    )
    return forward_index, TermCounts(doc_freqs[term_ranks], total_term_freqs[term_ranks], lengths)


@compile_inline
def _count_field(
    codes: TokenCodes,
    position: int,
    stop: int,
    field: int,
    word_entries: NDArray[np.uint32],
    derived_offsets: IntArray,
    derived_term_ids: IntArray,
    field_tfs: IntArray,
    term_ids: IntArray,
    posting_count: int,
) -> tuple[int, int]:
    """Accumulate `codes[position:stop]`. Return the new `posting_count`, and the field's length."""
    length = 0
    while position < stop:
        token, position = read_token(codes, position)
        word_id = token >> FLAG_BITS
        entry = to_signed(word_entries[to_unsigned(word_id)])
        length += entry & HAS_LENGTH_FLAG
        term_id = entry >> ENTRY_FLAG_BITS
        posting_count = _count_term(term_id, field, field_tfs, term_ids, posting_count)
        if entry & _HAS_DERIVED_FLAG:
            for index in range(derived_offsets[word_id], derived_offsets[word_id + 1]):
                term_id = to_signed(derived_term_ids[index])
                posting_count = _count_term(term_id, field, field_tfs, term_ids, posting_count)
    return posting_count, length


@compile_inline
def _count_term(
    term_id: int, field: int, field_tfs: IntArray, term_ids: IntArray, posting_count: int
) -> int:
    # Branchless append: the slot is overwritten unless this is the first occurrence.
    term_ids[to_unsigned(posting_count)] = term_id
    posting_count += to_signed(field_tfs[to_unsigned(term_id), FIELD_COUNT] == 0)
    field_tfs[to_unsigned(term_id), field] += 1
    field_tfs[to_unsigned(term_id), FIELD_COUNT] += 1
    return posting_count


@compile_kernel
def _build_forward_index(
    codes: TokenCodes,
    ranges: FieldRanges,
    word_entries: NDArray[np.uint32],
    derived_offsets: IntArray,
    derived_term_ids: IntArray,
    term_count: int,
    initial_capacity: int,
    max_posting_counts: IntArray,
) -> tuple[tuple[IntArray, IntArray, IntArray], TermCounts]:
    """Count each row's terms in a dense accumulator that is reset after the row."""
    row_count = len(max_posting_counts)
    lengths = np.zeros(row_count, np.float32)
    doc_freqs, total_term_freqs = np.zeros(term_count, np.int32), np.zeros(term_count, np.int32)
    # Each term's tf in each field of the current row, then their sum.
    field_tfs = np.zeros((term_count, FIELD_COUNT + 1), np.int32)
    term_ids, tf_codes = np.empty(initial_capacity, np.int32), np.empty(initial_capacity, np.uint16)
    row_offsets = np.zeros(row_count + 1, np.int64)
    posting_count = to_signed(0)
    for row in range(row_count):
        capacity = to_signed(row_offsets[row] + max_posting_counts[row] + 1)
        if capacity > len(term_ids):
            term_ids = np.concatenate((term_ids[:posting_count], np.empty(capacity, np.int32)))
            tf_codes = np.concatenate((tf_codes[:posting_count], np.empty(capacity, np.uint16)))
        for field in range(FIELD_COUNT):
            posting_count, length = _count_field(
                codes,
                ranges.starts[row * FIELD_COUNT + field],
                ranges.stops[row * FIELD_COUNT + field],
                field,
                word_entries,
                derived_offsets,
                derived_term_ids,
                field_tfs,
                term_ids,
                posting_count,
            )
            lengths[row] += length * (field != EXTRA_FIELD)
        for index in range(to_unsigned(row_offsets[row]), to_unsigned(posting_count)):
            term_id = to_unsigned(term_ids[index])
            title_tf, text_tf = field_tfs[term_id, TITLE_FIELD], field_tfs[term_id, TEXT_FIELD]
            tf_codes[index] = _encode_tf(to_signed(title_tf), to_signed(text_tf))
            doc_freqs[term_id] += 1
            total_term_freqs[term_id] += field_tfs[term_id, FIELD_COUNT]
            for field in range(FIELD_COUNT + 1):
                field_tfs[term_id, field] = 0
        row_offsets[row + 1] = posting_count
    return (term_ids, tf_codes, row_offsets), TermCounts(doc_freqs, total_term_freqs, lengths)


@compile_kernel
def _invert_forward_index(
    terms: IntArray,
    tf_codes: IntArray,
    row_offsets: IntArray,
    lengths: FloatArray,
    term_ranks: IntArray,
    dense_indices: IntArray,
    dense_postings: ByteArray,
    block_impacts: NDArray[np.uint16],
) -> tuple[IntArray, SparsePostings]:
    """Transpose the CSR row-term matrix by counting sort, overwriting its three arrays.

    The first pass fills `dense_postings` and `block_impacts`, and compacts and counts the remaining
    postings. The second scatters those by term, which keeps each term's postings in row order.
    `terms` holds ranks, and `dense_indices` is by rank.

    Returns:
        The sparse offsets by term id, and the sparse postings.
    """
    width = dense_postings.shape[1]
    cursors = np.zeros(len(term_ranks), np.int64)
    row_start = sparse_count = 0
    for row in range(len(lengths)):
        column = to_unsigned(row % width)
        shift = DENSE_TF_BITS * (row // width)
        length = np.uint32(lengths[row])
        block = to_unsigned(row // BLOCK_SIZE)
        for index in range(to_unsigned(row_start), to_unsigned(row_offsets[row + 1])):
            term = to_unsigned(terms[index])
            tf_code = tf_codes[index]
            if (dense_indices[term] >= 0) & (tf_code > 0) & (tf_code < DENSE_TF_COUNT):
                dense_index = to_unsigned(dense_indices[term])
                dense_postings[dense_index, column] |= tf_code << shift
                impact = _merge_impact(block_impacts[dense_index, block], length, tf_code)
                block_impacts[dense_index, block] = impact
            else:
                terms[to_unsigned(sparse_count)] = term
                tf_codes[to_unsigned(sparse_count)] = tf_code
                sparse_count += 1
                cursors[term] += 1
        row_start = row_offsets[row + 1]
        row_offsets[row + 1] = sparse_count
    offsets = np.zeros(len(term_ranks) + 1, np.int64)
    for term_id in range(len(term_ranks)):
        offsets[term_id + 1] = offsets[term_id] + cursors[term_ranks[term_id]]
        cursors[term_ranks[term_id]] = offsets[term_id]
    sparse_postings = np.empty(sparse_count, np.uint32)
    for row in range(len(lengths)):
        for index in range(to_unsigned(row_offsets[row]), to_unsigned(row_offsets[row + 1])):
            term = to_unsigned(terms[index])
            sparse_postings[to_unsigned(cursors[term])] = row << TF_CODE_BITS | tf_codes[index]
            cursors[term] += 1
    return offsets, sparse_postings


@compile_inline
def _merge_impact(impact: int, length: np.uint32, tf: int) -> int:
    previous = to_signed(impact) >> DENSE_TF_BITS if impact else _MAX_LENGTH_PER_TF
    length_per_tf = min(to_signed(length // np.uint32(tf)), previous)
    max_tf = max(to_signed(impact) & DENSE_TF_COUNT - 1, to_signed(tf))
    return length_per_tf << DENSE_TF_BITS | max_tf
