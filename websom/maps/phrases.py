"""Phrase mining: the recurring word sequences of some documents, and how well each names a subject.

There is no part-of-speech tagger. A phrase reads as a name if it often stands alone, between stop
words or punctuation, which adjectives and fragments seldom do; if no longer phrase accounts for
most of its occurrences; and if titles use it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from websom.analysis.content import ADJACENT_FLAG, TITLE_FLAG, ContentTokens
from websom.analysis.phrase_tokens import OVERLAP_FLAG
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    Array,
    BoolArray,
    IntArray,
    StringArray,
    combine_hashes,
    compute_offsets,
    expand_ranges,
    expand_row_indices,
    find_run_starts,
)
from websom.maps.phrase_words import PhraseWords, select_phrase_words

_MAX_WORDS = 4  # without stop words
_MAX_BIGRAMS = 9  # in a script without spaces
_MIN_PHRASE_FREQ = 3
_MAX_STANDALONE_RATE, _MAX_TITLE_RATE = 0.25, 0.1  # the quality saturates at these rates
_TITLE_BOOST = 1.0
_MULTIWORD_BOOST = 1.8
_INNER_STOP_WORD_PENALTY = 0.6
_MIN_QUALITY = 0.02

_FIRST_CHARACTER = regex.compile(r".\p{M}*")


class Phrase(NamedTuple):
    """A phrase as it is written, and the terms of its words, without the stop words."""

    id: int
    text: str
    term_ids: list[int]


class _Ngrams(NamedTuple):
    """The recurring sequences of one length."""

    starts: IntArray  # each occurrence's first word, sorted by n-gram and then by index
    offsets: IntArray  # into `starts`, by n-gram


class PhraseTable:
    """The phrases of some documents, with a posting for each document that holds one.

    Args:
        tokens: A result of `extract_phrase_tokens`.
        max_length: The maximum number of words or bigrams in a phrase.

    Attributes:
        qualities: By phrase id, a factor for how well it reads as a name.
        doc_freqs: By phrase id, the number of its postings.
        posting_offsets: Each phrase's range of postings.
        posting_phrase_ids, posting_doc_ids: The postings, sorted by phrase and then by document.
    """

    def __init__(self, tokens: ContentTokens, max_length: int = _MAX_BIGRAMS) -> None:
        self._tokens = tokens
        self._words = (words := select_phrase_words(tokens))
        # Words of one stem differ in the sum of their bytes. Their ids also differ by segment.
        self._byte_sums = np.diff(compute_offsets(tokens.words.utf8)[tokens.words.offsets])
        self._is_participle = _find_participles(tokens.words)
        word_doc_ids = expand_row_indices(words.positions.searchsorted(tokens.offsets))
        levels = _mine_ngrams(words, max_length + 1)

        def build_postings(length: int) -> tuple[Array, ...]:
            starts, offsets = levels[length - 1]
            qualities = self._compute_qualities(levels, length)
            doc_ids = word_doc_ids[starts]
            # A posting points to the last occurrence in its document, which is not in title case.
            is_last = np.append(doc_ids[1:] != doc_ids[:-1], True)[: len(doc_ids)]
            is_last[offsets[1:] - 1] = True
            is_kept = qualities >= _MIN_QUALITY
            postings = np.flatnonzero(is_last & np.repeat(is_kept, np.diff(offsets)))
            doc_freqs = np.diff(postings.searchsorted(offsets))[is_kept]
            lengths = np.full(len(doc_freqs), length)
            return qualities[is_kept], lengths, doc_freqs, starts[postings], doc_ids[postings]

        columns = parallel_map(build_postings, range(1, min(len(levels), max_length) + 1))
        self.qualities, self._lengths, self.doc_freqs, self._starts, self.posting_doc_ids = map(
            np.concatenate, zip(*columns, strict=True)
        )
        self.posting_offsets = compute_offsets(self.doc_freqs)
        self.posting_phrase_ids = expand_row_indices(self.posting_offsets)

    def get_first_term_ids(self) -> IntArray:
        """Return the term id of each phrase's first word."""
        return np.asarray(self._words.term_ids[self._starts[self.posting_offsets[:-1]]])

    def get_doc_ids(self, phrase_id: int) -> IntArray:
        """Return the documents that hold a phrase."""
        start, stop = self.posting_offsets[phrase_id : phrase_id + 2]
        return np.asarray(self.posting_doc_ids[start:stop])

    def read_phrases(
        self, first_postings: IntArray, posting_counts: IntArray, vote_count: int = 24
    ) -> list[Phrase]:
        """Return each posting range's phrase, spelled as in most of `vote_count` samples."""
        tokens, words = self._tokens, self._words
        phrase_ids = self.posting_phrase_ids[first_postings]
        lengths = self._lengths[phrase_ids]
        steps = np.arange(vote_count) * posting_counts[:, None] // vote_count
        firsts = self._choose_occurrences(first_postings[:, None] + steps, lengths)
        token_counts = words.positions[firsts + lengths - 1] + 1 - words.positions[firsts]
        positions = expand_ranges(words.positions[firsts], token_counts)
        texts = tokens.words.select(tokens.word_ids[positions]).to_list()
        offsets = compute_offsets(token_counts)
        overlaps = tokens.flags[positions] & OVERLAP_FLAG
        overlaps[offsets[:-1]] = 0
        for index in np.flatnonzero(overlaps).tolist():
            texts[index] = _FIRST_CHARACTER.sub("\0", texts[index], count=1)
        term_ids = words.term_ids[expand_ranges(firsts, lengths)].tolist()
        joined = [" ".join(texts[start:stop]) for start, stop in pairwise(offsets.tolist())]
        terms = (
            term_ids[start:stop] for start, stop in pairwise(compute_offsets(lengths).tolist())
        )
        spellings = (drop_elision(text.replace(" \0", "")) for text in joined)
        return list(map(Phrase, phrase_ids.tolist(), spellings, terms, strict=True))

    def _choose_occurrences(self, postings: IntArray, lengths: IntArray) -> IntArray:
        """Let each row of `postings` vote on the spelling. Return a winner's first word.

        One that stands alone within a sentence counts most, since it is likely to be a noun in its
        own case. Authors also capitalize Common Phrases, so their lower case counts more.
        """
        words, tokens = self._words, self._tokens
        firsts = self._starts[postings]
        lasts = firsts + lengths[:, None] - 1
        first_ids, last_ids = tokens.word_ids[words.positions[np.array([firsts, lasts])]]
        is_lower = tokens.words.utf8[tokens.words.offsets[first_ids]] >= ord("a")
        is_in_sentence = words.flags[firsts] & (ADJACENT_FLAG | TITLE_FLAG) == ADJACENT_FLAG
        weights = (1 + 4 * is_in_sentence) * (1 + words.can_start[firsts])
        weights *= 1 + 3 * (is_lower & (lengths[:, None] > 1))
        weights *= 1 + 5 * words.can_end[lasts]
        weights *= np.where(self._is_participle[last_ids], 1, 3)
        spellings = self._byte_sums[first_ids] << 16 | self._byte_sums[last_ids]
        votes = np.einsum("ijk,ik->ij", spellings[:, :, None] == spellings[:, None, :], weights)
        return np.asarray(firsts[np.arange(len(firsts)), votes.argmax(axis=1)])

    def _compute_qualities(self, levels: list[_Ngrams], length: int) -> Array:
        words = self._words
        starts, offsets = levels[length - 1]
        freqs = np.diff(offsets)
        examples = starts[offsets[:-1]]

        def compute_rates(mask: BoolArray, prior: float) -> Array:
            counts = np.diff(np.flatnonzero(mask).searchsorted(offsets))
            return np.asarray((counts + 2 * prior) / (freqs + 2))

        can_end = words.can_end[length - 1 :][starts]
        standalone_rates = compute_rates(words.can_start[starts] & can_end, 0.1)
        qualities = np.sqrt(
            np.minimum(standalone_rates / _MAX_STANDALONE_RATE, 1) * compute_rates(can_end, 0.3)
        )
        title_rates = compute_rates(words.flags[starts] & TITLE_FLAG > 0, 0)
        qualities *= 1 + _TITLE_BOOST * np.sqrt(np.minimum(title_rates / _MAX_TITLE_RATE, 1))

        if length < len(levels):  # the share of the most frequent extension by one word
            longer = levels[length]
            ngram_ids = np.zeros(len(words.positions), np.int32)
            ngram_ids[starts] = expand_row_indices(offsets)
            extension_freqs = np.zeros_like(freqs)
            longer_examples = longer.starts[longer.offsets[:-1]]
            for shift in 0, 1:
                np.maximum.at(
                    extension_freqs, ngram_ids[longer_examples + shift], np.diff(longer.offsets)
                )
            qualities *= np.minimum(2 * (1 - extension_freqs / freqs), 1)
        if length > 1:
            links = words.links[examples[:, None] + np.arange(1, length)]
            is_unspaced = words.flags[examples + 1] & OVERLAP_FLAG > 0
            qualities *= _MULTIWORD_BOOST * _INNER_STOP_WORD_PENALTY ** (links > 1).sum(axis=1)
            qualities *= is_unspaced | (length <= _MAX_WORDS)
        return np.asarray(qualities, np.float32)


def drop_elision(text: str) -> str:
    """Remove an elided article, as in "l'ordinateur"."""
    return text[2:] if text[1:2] in ("'", "’") and text[0] in "ldL" and len(text) > 3 else text


def _find_participles(words: StringArray) -> BoolArray:
    """Return which words end like an English participle or adjective: in -ed, -ly or -ble."""
    tails = words.utf8[(words.offsets[1:, None] - (3, 2, 1)).clip(0)]
    endings = np.ascontiguousarray(tails[:, 1:]).view("S2").ravel()
    ends_in_ble = (endings == b"le") & (tails[:, 0] == ord("b"))
    return np.asarray(np.isin(endings, [b"ed", b"ly"]) | ends_in_ble)


def _mine_ngrams(words: PhraseWords, max_length: int) -> list[_Ngrams]:
    """Find the frequent n-grams of each length, by extending those of the last (Apriori)."""
    word_count = len(words.positions)
    index_bits = np.uint64(word_count.bit_length())
    can_extend = (words.links > 0) & (words.term_ids != np.roll(words.term_ids, 1))
    link_keys = words.links.astype(np.int64) << 32 | words.term_ids
    hashes = words.term_ids.astype(np.uint64)
    starts = np.arange(word_count, dtype=np.int32)
    keys = hashes << index_bits
    levels = []
    for length in range(1, max_length + 1):
        # Sorting keys that end in their index is several times faster than an argsort.
        keys |= starts.astype(np.uint64)
        keys.sort()
        starts = (keys & (np.uint64(1) << index_bits) - np.uint64(1)).astype(np.int32)
        keys >>= index_bits
        boundaries = find_run_starts(keys)
        freqs = np.diff(boundaries, append=len(keys))
        if length > 1:
            is_frequent = freqs >= _MIN_PHRASE_FREQ
            mask = np.repeat(is_frequent, freqs)
            starts = starts[mask]
            keys = keys[mask]
            freqs = freqs[is_frequent]
            if not len(freqs):
                break
        levels.append(_Ngrams(starts, compute_offsets(freqs)))
        is_start = np.zeros(word_count, np.bool_)
        is_start[starts], hashes[starts] = True, keys
        if length > _MAX_WORDS:
            can_extend &= words.flags & OVERLAP_FLAG > 0  # only such phrases may be long
        count = max(word_count - length, 0)
        extensible = is_start[:count] & is_start[1 : count + 1] & can_extend[length:]
        starts = np.flatnonzero(extensible).astype(np.int32)
        keys = (
            combine_hashes(hashes[starts], link_keys[length:][starts]) >> index_bits << index_bits
        )
    return levels
