"""Document frequencies and sampled co-occurrence counts, as evidence for a reading of a query."""

from collections.abc import Sequence

import numpy as np

from websom.analysis.token_stream import read_token
from websom.analysis.vocabulary import FIELD_COUNT, FLAG_BITS
from websom.codec.postings import TF_CODE_BITS
from websom.core.arrays import FloatArray, HashArray, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_signed
from websom.core.sorted_search import find_hash, find_lower_bound
from websom.search.kernels.lexicon_view import LexiconView
from websom.search.kernels.postings import get_dense_tf

_COOCCURRENCE_SAMPLE_SIZE, _MIN_SEGMENT_SAMPLE_SIZE = 48, 8  # documents
_BIGRAM_SAMPLE_SIZE, _MAX_SCANNED_DOCS = 128, 8
_MAX_SCANNED_CODES = 1 << 16  # of each document


@compile_inline
def _has_posting(view: LexiconView, term_id: int, row: int) -> bool:
    dense_index = view.dense_indices[term_id]
    if dense_index >= 0 and get_dense_tf(view.dense_postings, dense_index, row):
        return True
    postings = view.sparse_postings[view.sparse_offsets[term_id] : view.sparse_offsets[term_id + 1]]
    index = find_lower_bound(postings, row << TF_CODE_BITS)
    return len(postings) > 0 and postings[index] >> TF_CODE_BITS == row


@compile_internal
def sample_live_docs(view: LexiconView, term_id: int, rows: IntArray) -> int:
    """Fill `rows` with evenly spaced live documents that hold `term_id`, and return their count.

    The count is less than `len(rows)` only if there are no further such documents.
    """
    dense_index, start = view.dense_indices[term_id], view.sparse_offsets[term_id]
    dense_count = len(view.slot_doc_ids) if dense_index >= 0 else 0
    stride = max(view.doc_freqs[term_id] // len(rows), 1)
    count = 0
    # Rows are in map order, so round the stride up, for the first pass to reach every subject.
    stride += stride * len(rows) < view.doc_freqs[term_id]
    for phase in range(stride):
        for index in range(phase, dense_count + view.sparse_offsets[term_id + 1] - start, stride):
            row = index
            if index >= dense_count:
                row = to_signed(view.sparse_postings[start + index - dense_count] >> TF_CODE_BITS)
            elif not get_dense_tf(view.dense_postings, dense_index, row):
                continue
            if not len(view.live_docs) or view.live_docs[view.slot_doc_ids[row]]:
                rows[count], count = row, count + 1
                if count == len(rows):
                    return count
    return count


@compile_kernel
def count_term_docs(views: Sequence[LexiconView], term_hash: np.uint64) -> int:
    """Return a term's document frequency, over the segments where a live document holds it."""
    doc_freq = 0
    rows = np.empty(1, np.int64)
    for view in views:
        term_id = find_hash(view.term_hashes, term_hash)
        if term_id >= 0 and (not len(view.live_docs) or sample_live_docs(view, term_id, rows)):
            doc_freq += view.doc_freqs[term_id]
    return doc_freq


@compile_internal
def _sample_shared_docs(
    view: LexiconView, first: int, second: int, rows: IntArray
) -> tuple[int, float]:
    """Sample the rarer term's documents, and move those with both terms to the front of `rows`.

    Returns:
        Their count, and the number of the segment's documents that each represents.
    """
    if first < 0 or second < 0:
        return 0, 0.0
    if view.doc_freqs[first] > view.doc_freqs[second]:
        first, second = second, first
    sample_size = sample_live_docs(view, first, rows)
    count = 0
    for i in range(sample_size):
        if _has_posting(view, second, rows[i]):
            rows[count], count = rows[i], count + 1
    return count, view.doc_freqs[first] / sample_size if sample_size == len(rows) else 1.0


@compile_kernel
def estimate_cooccurrences(
    views: Sequence[LexiconView], term_hashes: HashArray, context_hashes: HashArray
) -> FloatArray:
    """Estimate how many documents hold both terms, as a (terms, context terms) matrix."""
    counts = np.zeros((len(term_hashes), len(context_hashes)), np.float32)
    sample_size = max(_COOCCURRENCE_SAMPLE_SIZE // len(views), _MIN_SEGMENT_SAMPLE_SIZE)
    rows = np.empty(sample_size, np.int64)
    for view in views:
        for j in range(len(context_hashes)):
            context_id = find_hash(view.term_hashes, context_hashes[j])
            for i in range(len(term_hashes)):
                term_id = find_hash(view.term_hashes, term_hashes[i])
                count, scale = _sample_shared_docs(view, term_id, context_id, rows)
                counts[i, j] += count * scale
    return counts


@compile_inline
def _get_code_range(view: LexiconView, row: int) -> tuple[int, int]:
    doc = view.slot_doc_ids[row]
    return to_signed(view.token_offsets[doc * FIELD_COUNT]), to_signed(
        view.token_offsets[(doc + 1) * FIELD_COUNT]
    )


@compile_kernel
def estimate_bigram_doc_freq(views: Sequence[LexiconView], term_hashes: HashArray) -> float:
    """Estimate in how many live documents `term_hashes[1]` directly follows `term_hashes[0]`."""
    doc_freq = 0.0
    rows = np.empty(max(_BIGRAM_SAMPLE_SIZE // len(views), _MIN_SEGMENT_SAMPLE_SIZE), np.int64)
    for view in views:
        first = find_hash(view.term_hashes, term_hashes[0])
        second = find_hash(view.term_hashes, term_hashes[1])
        count, scale = _sample_shared_docs(view, first, second, rows)
        scanned_count = min(count, _MAX_SCANNED_DOCS)
        for i in range(scanned_count):
            position, stop = _get_code_range(view, rows[i])
            stop = min(stop, position + _MAX_SCANNED_CODES)
            previous = -1
            while position < stop:
                token, position = read_token(view.token_codes, position)
                term_id = view.word_term_ids[token >> FLAG_BITS]
                if previous == first and term_id == second:
                    doc_freq += scale * count / scanned_count
                    break
                previous = term_id
    return doc_freq


@compile_internal
def find_live_word(view: LexiconView, word_id: int) -> int:
    """Return `word_id` if a sampled live document holds it, else a live word of its term, or -1."""
    if not len(view.live_docs):
        return word_id
    term_id = to_signed(view.word_term_ids[word_id])
    live_word_id = -1
    rows = np.empty(_MAX_SCANNED_DOCS, np.int64)
    for i in range(sample_live_docs(view, term_id, rows)):
        position, stop = _get_code_range(view, rows[i])
        while position < stop:
            token, position = read_token(view.token_codes, position)
            if token >> FLAG_BITS == word_id:
                return word_id
            if live_word_id < 0 and view.word_term_ids[token >> FLAG_BITS] == term_id:
                live_word_id = token >> FLAG_BITS
                stop = min(stop, position + _MAX_SCANNED_CODES)
    return live_word_id
