"""Sparse TF-IDF features of stems and of stem bigrams, for indexed documents and new texts.

A feature is identified by a hash, so a fitted vocabulary is valid for every segment and commit.
Features come from the title and the text, with stop words and boilerplate, and never from the id
or the metadata, which may hold the label.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from websom.analysis.analyzer import Analyzer, TermDictionary
from websom.analysis.content import ADJACENT_FLAG, TITLE_FLAG, ContentTokens, extract_content
from websom.analysis.token_stream import TokenStream, tokenize_fields
from websom.analysis.vocabulary import FIELD_COUNT
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    ByteArray,
    FloatArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
    find_run_starts,
    make_readonly,
    select_top_k,
)
from websom.core.jit import compile_kernel
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import Snapshot

SparseMatrix = Any  # a float32 `scipy.sparse.csr_array`; its column indices are not sorted
type CsrArrays = tuple[IntArray, IntArray, FloatArray]  # offsets, columns and values

BIGRAM_WEIGHT = 0.6  # the norm of a row's bigram block; that of its word block is 1
_TITLE_WEIGHT = 2  # a title token counts as this many occurrences
_MAX_CHUNK_DOCS = 2048
_MAX_CHUNK_TOKENS = 2**19
_MAX_VOCABULARY_SIZE = 2**19
_MIN_PRUNED_VOCABULARY_SIZE = 2**15  # a smaller vocabulary keeps the features of one document
_BIGRAM_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TokenChunk(NamedTuple):
    """Some rows of one token stream: documents of a segment, or new texts.

    Attributes:
        stream, dictionary: The tokens, and the terms of their words.
        rows: The documents of `stream`: segment doc ids, if `segment` is not None.
        segment: The segment, or None for new texts.
    """

    stream: TokenStream
    dictionary: TermDictionary
    rows: IntArray
    segment: SegmentReader | None = None

    @classmethod
    def from_texts(
        cls, analyzer: Analyzer, texts: Sequence[str], titles: Sequence[str] | None = None
    ) -> TokenChunk:
        """Tokenize `texts`, with their `titles`, each independently of the others."""
        empty = StringArray.from_strings([""] * len(texts))
        title_array = empty if titles is None else StringArray.from_strings(titles)
        stream, _ = tokenize_fields(
            title_array, StringArray.from_strings(texts), empty, is_collection=False
        )
        return cls(stream, analyzer.build_term_dictionary(stream.words), np.arange(len(texts)))

    def extract_tokens(self, keep_all: bool = True) -> ContentTokens:
        """Return the tokens: all, or without stop words and boilerplate unless `keep_all`."""
        return extract_content(self.stream, self.dictionary, self.rows, keep_all=keep_all)


def get_csr_arrays(matrix: SparseMatrix) -> CsrArrays:
    """Return the arrays of `matrix` in the kernels' dtypes: int64, uint32 and float32."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64), columns, matrix.data


def iter_document_chunks(
    snapshot: Snapshot, doc_ids: IntArray, analyzer: Analyzer | None = None
) -> Iterator[TokenChunk]:
    """Divide documents into chunks of bounded size. No token is read yet.

    Args:
        snapshot: The commit to read.
        doc_ids: The documents, in ascending order, which the chunks keep.
        analyzer: An analyzer to use instead of the index's own.

    Yields:
        The chunks. They depend only on `doc_ids` and the commit.
    """
    for segment, rows in snapshot.group_by_segment(doc_ids):
        stream, dictionary = segment.token_stream, segment.term_dictionary
        if analyzer is not None:
            dictionary = analyzer.build_term_dictionary(stream.words)
        for chunk in split_by_length(_count_token_codes(segment, rows)):
            yield TokenChunk(stream, dictionary, rows[chunk], segment)


def limit_doc_count(snapshot: Snapshot, doc_ids: IntArray, max_docs: int, max_tokens: int) -> int:
    """Return the size of the largest random sample of `doc_ids` that is within both limits."""
    token_count = snapshot.gather_rows(doc_ids, _count_token_codes, np.empty(0, np.int64)).sum()
    return min(max_docs, len(doc_ids), math.ceil(len(doc_ids) * max_tokens / max(token_count, 1)))


def _count_token_codes(segment: SegmentReader, rows: IntArray) -> IntArray:
    offsets = segment.token_stream.offsets
    return np.asarray(offsets[(rows + 1) * FIELD_COUNT] - offsets[rows * FIELD_COUNT])


def split_by_length(token_counts: IntArray) -> list[slice]:
    """Return consecutive slices of documents, each with a bounded number of them and of tokens."""
    costs = np.maximum(token_counts, _MAX_CHUNK_TOKENS // _MAX_CHUNK_DOCS)
    chunk_numbers = compute_offsets(costs)[:-1] // _MAX_CHUNK_TOKENS
    starts = np.flatnonzero(np.diff(chunk_numbers, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(costs)])]


class NgramCounts(NamedTuple):
    """The distinct words, or the distinct bigrams, of each document, in CSR layout."""

    hashes: HashArray  # for a word, its term hash
    freqs: IntArray
    token_indices: IntArray  # of the first occurrence; for a bigram, of its second token
    offsets: IntArray

    @classmethod
    def from_tokens(cls, tokens: ContentTokens, bigrams: bool = False) -> NgramCounts:
        """Count the terms of `tokens`, or their `bigrams` that no punctuation separates."""
        token_hashes = tokens.term_hashes[tokens.term_ids]
        max_length = int(np.diff(tokens.offsets).max(initial=0))
        return cls(*_count_ngrams(token_hashes, tokens.flags, tokens.offsets, bigrams, max_length))


class Vocabulary:
    """The columns of one block of features.

    Args:
        hashes: The feature of each column, sorted.
        idfs: The idf of each column, followed by that of a feature that has no column.
    """

    def __init__(self, hashes: HashArray, idfs: FloatArray) -> None:
        self.hashes, self.idfs = make_readonly(hashes), make_readonly(idfs)
        # Hashes are uniform, so their leading bits give a bucket of about one column.
        bit_count = max(len(hashes).bit_length(), 1)
        self._shift = np.uint64(64 - bit_count)
        buckets = (hashes >> self._shift).astype(np.int64)
        bucket_sizes = np.bincount(buckets, minlength=1 << bit_count)
        self._bucket_offsets = compute_offsets(bucket_sizes).astype(np.int32)

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def from_counts(
        cls,
        chunks: Sequence[NgramCounts],
        min_doc_freq: int = 1,
        max_size: int = _MAX_VOCABULARY_SIZE,
    ) -> Vocabulary:
        """Select the features of some documents, and compute their smoothed idf.

        Args:
            chunks: The documents.
            min_doc_freq: The number of documents that a feature needs, in a large vocabulary.
            max_size: The maximum number of features. The most frequent ones are kept.

        Returns:
            The vocabulary.
        """
        doc_count = sum(len(chunk.offsets) - 1 for chunk in chunks)
        hashes = np.concatenate([np.empty(0, np.uint64), *(chunk.hashes for chunk in chunks)])
        hashes.sort()
        starts = find_run_starts(hashes)
        doc_freqs = np.diff(starts, append=len(hashes))
        is_large = len(starts) >= _MIN_PRUNED_VOCABULARY_SIZE
        kept = np.flatnonzero(doc_freqs >= (min_doc_freq if is_large else 1))
        if len(kept) > max_size:
            kept = np.sort(kept[select_top_k(doc_freqs[kept], max_size)])
        idfs = 1 + np.log((1 + doc_count) / (1 + np.append(doc_freqs[kept], 1)))
        return cls(hashes[starts[kept]], idfs.astype(np.float32))

    def compute_tfidf(self, counts: NgramCounts) -> tuple[IntArray, FloatArray]:
        """Weight each entry of `counts` by (1 + log tf) * idf.

        Returns:
            Each entry's column, or -1, and its value. A document's values have unit norm, with
            those that have no column.
        """
        return _compute_tfidf(
            counts.hashes,
            counts.freqs,
            counts.offsets,
            self.hashes,
            self.idfs,
            self._bucket_offsets,
            self._shift,
        )

    def transform(self, counts: NgramCounts, weight: float = 1) -> SparseMatrix:
        """Return `weight` times the values of `compute_tfidf`, as (documents, columns)."""
        columns, values = self.compute_tfidf(counts)
        known = np.flatnonzero(columns >= 0)
        offsets = known.searchsorted(counts.offsets).astype(np.int32)
        arrays = values[known] * np.float32(weight), columns[known], offsets
        return sparse.csr_array(arrays, (len(offsets) - 1, len(self)))


class TermFeatures(NamedTuple):
    """A fitted TF-IDF vectorizer. The columns of `words` precede those of `bigrams`."""

    words: Vocabulary
    bigrams: Vocabulary

    @property
    def column_count(self) -> int:
        return len(self.words) + len(self.bigrams)

    @classmethod
    def fit_transform(
        cls,
        chunks: Iterable[TokenChunk],
        use_bigrams: bool = True,
        max_size: int = _MAX_VOCABULARY_SIZE,
    ) -> tuple[TermFeatures, SparseMatrix]:
        """Fit the vocabularies to documents, and vectorize them. Memory grows with their tokens.

        Args:
            chunks: The documents: at least one chunk.
            use_bigrams: If False, `bigrams` is empty.
            max_size: The maximum number of columns of each vocabulary.

        Returns:
            The vectorizer, and one row for each document.
        """
        counts = parallel_map(partial(_count_chunk, use_bigrams=use_bigrams), chunks)
        fit: Callable[..., Vocabulary] = partial(Vocabulary.from_counts, max_size=max_size)
        features = cls(
            fit([words for words, _ in counts]),
            fit([bigrams for _, bigrams in counts if bigrams is not None], min_doc_freq=2),
        )
        return features, sparse.vstack(parallel_map(features._join_blocks, counts), format="csr")

    def transform(self, chunk: TokenChunk) -> SparseMatrix:
        """Return one row for each document of `chunk`."""
        return self._join_blocks(_count_chunk(chunk, len(self.bigrams) > 0))

    def _join_blocks(self, counts: tuple[NgramCounts, NgramCounts | None]) -> SparseMatrix:
        words = self.words.transform(counts[0])
        bigrams = counts[1]
        if bigrams is None:
            return words
        return sparse.hstack([words, self.bigrams.transform(bigrams, BIGRAM_WEIGHT)], format="csr")


def _count_chunk(chunk: TokenChunk, use_bigrams: bool) -> tuple[NgramCounts, NgramCounts | None]:
    tokens = chunk.extract_tokens()
    bigrams = NgramCounts.from_tokens(tokens, bigrams=True) if use_bigrams else None
    return NgramCounts.from_tokens(tokens), bigrams


@compile_kernel
def _count_ngrams(
    token_hashes: HashArray, flags: ByteArray, offsets: IntArray, bigrams: bool, max_length: int
) -> tuple[HashArray, IntArray, IntArray, IntArray]:
    """Return the fields of NgramCounts. A hash table with linear probing holds entry indices.

    The table is never cleared: an index below the document's first entry marks an empty slot.
    """
    hashes = np.empty(len(token_hashes), np.uint64)
    freqs, token_indices = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    entry_offsets = np.zeros(len(offsets), np.int64)
    slot_count = 1024
    while slot_count < 2 * max_length:
        slot_count *= 2
    slots = np.full(slot_count, -1, np.int32)
    entry_count = 0
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            key = token_hashes[token]
            if bigrams:
                if not flags[token] & ADJACENT_FLAG:
                    continue
                key ^= token_hashes[token - 1] * _BIGRAM_MULTIPLIER
            slot = np.int64(key >> np.uint64(8)) & (slot_count - 1)
            while slots[slot] >= entry_offsets[row] and hashes[slots[slot]] != key:
                slot = (slot + 1) & (slot_count - 1)
            if slots[slot] < entry_offsets[row]:
                slots[slot], hashes[entry_count], freqs[entry_count] = entry_count, key, 0
                token_indices[entry_count] = token
                entry_count += 1
            freqs[slots[slot]] += _TITLE_WEIGHT if flags[token] & TITLE_FLAG else 1
        entry_offsets[row + 1] = entry_count
    return hashes[:entry_count], freqs[:entry_count], token_indices[:entry_count], entry_offsets


@compile_kernel
def _compute_tfidf(
    hashes: HashArray,
    freqs: IntArray,
    offsets: IntArray,
    column_hashes: HashArray,
    idfs: FloatArray,
    bucket_offsets: IntArray,
    shift: np.uint64,
) -> tuple[IntArray, FloatArray]:
    """See `Vocabulary.compute_tfidf`. `hash >> shift` is an index into `bucket_offsets`."""
    columns, values = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.float32)
    for entry in range(len(hashes)):  # separate loops let the cache misses overlap
        columns[entry] = bucket_offsets[hashes[entry] >> shift]
    for entry in range(len(hashes)):
        column = columns[entry]
        while column < len(column_hashes) and column_hashes[column] < hashes[entry]:
            column += 1
        is_known = column < len(column_hashes) and column_hashes[column] == hashes[entry]
        columns[entry] = column if is_known else -1
    for row in range(len(offsets) - 1):
        squared_norm = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            values[entry] = idfs[columns[entry]]
            if freqs[entry] > 1:
                values[entry] *= np.float32(1) + np.log(np.float32(freqs[entry]))
            squared_norm += values[entry] * values[entry]
        for entry in range(offsets[row], offsets[row + 1]):
            values[entry] /= np.float32(np.sqrt(squared_norm))
    return columns, values
