"""Deterministic samples of a commit's documents, for the stages that learn from text."""

import numpy as np

from websom.analysis.content import ContentTokens
from websom.analysis.vocabulary import FIELD_COUNT
from websom.codec.postings import HAS_LENGTH_FLAG, compute_word_entries
from websom.core.arrays import FloatArray, IntArray
from websom.store.index_reader import IndexReader
from websom.store.segment_reader import SegmentReader

_MIN_WORDS_PER_DOC = 400  # a sample never truncates a document to fewer
_MIN_LABEL_TOKENS_PER_DOC = 100
# Documents are cut at the length that keeps this fraction of all tokens, within this range.
_LABEL_TOKEN_FRACTION = 0.3
_LABEL_TOKEN_RANGE = (300_000, 1_000_000)
_MAX_LABEL_TOKENS = 1_300_000


def shuffle_distinct_docs(reader: IndexReader) -> IntArray:
    """Return one live doc id for each distinct text, in the pseudo-random order of text hashes."""
    doc_ids = np.flatnonzero(reader.live_docs)
    text_hashes = reader.get_text_hashes()
    _, first_indices = np.unique(text_hashes[doc_ids], return_index=True)
    return doc_ids[first_indices]


def sample_content(
    reader: IndexReader, shuffled_doc_ids: IntArray, word_budget: int
) -> tuple[IntArray, ContentTokens]:
    """Return the sorted ids and the tokens of the first documents that fill `word_budget`.

    Long documents are truncated, so that the sample covers more of them.
    """
    doc_lengths = reader.concatenate_column(_estimate_doc_lengths, np.float32)
    lengths = doc_lengths[shuffled_doc_ids]
    max_words = word_budget
    while max_words > 2 * _MIN_WORDS_PER_DOC and np.minimum(lengths, max_words).sum() > word_budget:
        max_words //= 2
    cumulative_words = np.cumsum(np.minimum(lengths, max_words) + 1, dtype=np.float64)
    doc_ids = np.sort(shuffled_doc_ids[: cumulative_words.searchsorted(word_budget) + 1])
    return doc_ids, reader.extract_content(doc_ids, max_words)


def sample_phrase_tokens(reader: IndexReader) -> tuple[IntArray, ContentTokens]:
    """Return the sorted ids and the phrase tokens of the documents that labels are chosen from.

    The start of a document tends to name its subject, so the sample prefers more documents to
    longer ones.
    """
    doc_ids = shuffle_distinct_docs(reader)
    all_lengths = reader.concatenate_column(
        lambda segment: np.diff(segment.token_stream.offsets[::FIELD_COUNT]), np.int64
    )
    lengths = all_lengths[doc_ids]
    max_tokens = _MIN_LABEL_TOKENS_PER_DOC
    budget = np.clip(_LABEL_TOKEN_FRACTION * lengths.sum(), *_LABEL_TOKEN_RANGE)
    while max_tokens < lengths.max(initial=0) and lengths.clip(max=max_tokens).sum() < budget:
        max_tokens += max_tokens // 4
    cumulative_tokens = np.cumsum(lengths.clip(max=max_tokens) + 1)
    doc_ids = np.sort(doc_ids[: cumulative_tokens.searchsorted(_MAX_LABEL_TOKENS) + 1])
    return doc_ids, reader.extract_phrase_tokens(doc_ids, max_tokens)


def _estimate_doc_lengths(segment: SegmentReader) -> FloatArray:
    """Estimate each document's content words from its token codes, before it is inverted."""
    stream, dictionary = segment.token_stream, segment.term_dictionary
    has_length = compute_word_entries(dictionary, dictionary.word_term_ids) & HAS_LENGTH_FLAG
    words_per_code = stream.word_freqs[has_length > 0].sum() / max(len(stream.codes), 1)
    return np.asarray(np.diff(stream.offsets[::FIELD_COUNT]) * words_per_code, np.float32)
