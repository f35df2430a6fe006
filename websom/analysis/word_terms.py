"""The terms of surface forms, and a cache through which the segments of a write share them."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from websom.concurrency.locks import create_lock
from websom.core.arrays import (
    BoolArray,
    ByteArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
    concatenate_columns,
    expand_ranges,
    find_in_sorted,
    hash_bytes,
)

_MIN_CACHED_VOCABULARY = 2**12  # a smaller one, such as a query's, bypasses the cache
_CHUNK_WORD_COUNT = 2**12  # the strings of a chunk stay in the CPU cache between passes
_MAX_CACHED_WORDS = 2**21  # about 30 bytes each


class WordTerms(NamedTuple):
    """The terms of some words, in CSR layout. A word's own term precedes its derived ones."""

    term_counts: ByteArray  # by word
    compound_mask: BoolArray  # by word
    term_hashes: HashArray
    term_classes: ByteArray

    def select(self, word_indices: IntArray) -> WordTerms:
        """Return the words at `word_indices`."""
        counts = self.term_counts[word_indices]
        entries = expand_ranges(compute_offsets(self.term_counts)[word_indices], counts)
        return WordTerms(
            counts,
            self.compound_mask[word_indices],
            self.term_hashes[entries],
            self.term_classes[entries],
        )


class _CachedWords(NamedTuple):
    word_hashes: HashArray  # sorted
    word_indices: IntArray  # into `terms`, for each of `word_hashes`
    terms: WordTerms


_cache: dict[Hashable, _CachedWords] = {}  # at most one entry
_cache_lock = create_lock()


def get_word_terms(
    words: StringArray, analyze: Callable[[list[str]], WordTerms], cache_key: Hashable
) -> WordTerms:
    """Analyze a vocabulary, except the words that an earlier call in this process analyzed.

    Args:
        words: Distinct surface forms.
        analyze: Computes the terms of the words that are not cached.
        cache_key: Identifies `analyze`. Another key replaces the cache.

    Returns:
        The terms of `words`. They do not depend on the content of the cache.
    """
    if words.size < _MIN_CACHED_VOCABULARY:
        return analyze(words.to_list())
    word_hashes = np.concatenate([hash_bytes(c.split(b"\n")) for c in _iter_chunks(words)])
    order = np.argsort(word_hashes)
    word_hashes = word_hashes[order]
    # Analysis holds the GIL, so a thread loses nothing by waiting for another's words.
    with _cache_lock:
        cached = _cache.get(cache_key) or _CachedWords(word_hashes[:0], order[:0], analyze([]))
        slots = find_in_sorted(cached.word_hashes, word_hashes)
        is_new = slots < 0
        new_word_ids = np.sort(order[is_new])
        chunks = _iter_chunks(words.select(new_word_ids))
        new_terms = [analyze(chunk.decode().split("\n")) for chunk in chunks]
        terms = concatenate_columns([cached.terms, *new_terms])
        word_indices = np.empty(words.size, np.int32)
        word_indices[order[~is_new]] = cached.word_indices[slots[~is_new]]
        word_indices[new_word_ids] = len(cached.word_hashes) + np.arange(len(new_word_ids))
        if len(terms.term_counts) <= _MAX_CACHED_WORDS:
            positions = cached.word_hashes.searchsorted(word_hashes[is_new])
            _cache.clear()
            _cache[cache_key] = _CachedWords(
                np.insert(cached.word_hashes, positions, word_hashes[is_new]),
                np.insert(cached.word_indices, positions, word_indices[order[is_new]]),
                terms,
            )
    return terms.select(word_indices)


def clear_word_terms() -> None:
    """Free the cache of `get_word_terms`."""
    _cache.clear()


def _iter_chunks(words: StringArray) -> Iterator[bytes]:
    """Yield one word per line: splitting is several times as fast as slicing each word."""
    for start in range(0, words.size, _CHUNK_WORD_COUNT):
        offsets = words.offsets[start : start + _CHUNK_WORD_COUNT + 1]
        utf8 = words.utf8[offsets[0] : offsets[-1]]
        yield np.insert(utf8, offsets[1:-1] - offsets[0], ord("\n")).tobytes()
