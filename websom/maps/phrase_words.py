"""Select the tokens that can be part of a phrase, and mark where a phrase may start and end."""

from string import ascii_letters
from typing import NamedTuple

import numpy as np
import regex

from websom.analysis.content import ADJACENT_FLAG, TITLE_FLAG, ContentTokens
from websom.analysis.phrase_tokens import OVERLAP_FLAG, STOP_FLAG
from websom.core.arrays import (
    BoolArray,
    ByteArray,
    IntArray,
    StringArray,
    compute_offsets,
)

_MAX_WORD_LENGTH = 32
_MAX_INNER_STOP_WORDS = 2
_MIN_DOCS_FOR_PRUNING = 1000  # from this many documents on, a word that occurs once is dropped
_MAX_ACRONYM_LENGTH = 5
_MAX_TITLE_REPEATS = 4
_MAX_REPLY_PREFIX_BYTES = 3  # "Re", "Fwd"

# A word of two or more letters, perhaps hyphenated, or a name such as C++, 3D, GPT-4 or TCP/IP.
# Rejects numbers, codes, addresses and reply prefixes.
_WORD_PATTERN = regex.compile(
    rf"(?=.{{2,{_MAX_WORD_LENGTH}}}$)(?!(?i:re|fwd?|aw|vs)$)"
    r"(?:\p{L}(?:[\p{L}\p{M}'’]+\d{0,3}|(?=-\p{L}))|\d\p{Lu}|\p{Lu}\d)(?:[-_‐‑][\p{L}\p{M}\d]+)*"
    r"|\p{L}+[+#]+|\p{Lu}+/\p{Lu}+"
)
_IS_ASCII_LETTER = np.isin(np.arange(256), list(ascii_letters.encode()))
# Stop words that a verb or a predicate follows, and those that follow a verb. Where a language has
# none of them, the other evidence decides.
_BEFORE_VERB = frozenset(
    """i we you he she it they who to am is are was were be been being have has had do does did not
    can cannot could may might must should will would i'm i've i'd i'll it's don't doesn't didn't
    can't won't isn't hasn't haven't wasn't also very more still just
    ich wir man ist sind wird werden kann nicht zu je nous vous il est sont être peut ne pas
    se es puede""".split()  # noqa: SIM905
)
_AFTER_VERB = frozenset(
    """a an the this these my our your his her its their me us you him it them than
    sie le les un une el los una""".split()  # noqa: SIM905
)


class PhraseWords(NamedTuple):
    """The tokens that can be part of a phrase: neither stop words nor rejected by the pattern."""

    positions: IntArray  # among all tokens
    term_ids: IntArray
    flags: ByteArray
    links: IntArray  # from the previous word: 0 for none, 1 if adjacent, else the stop words' code
    can_start: BoolArray  # a noun phrase could start here
    can_end: BoolArray


def select_phrase_words(tokens: ContentTokens) -> PhraseWords:
    """Return the phrase words of `tokens`, a result of `extract_phrase_tokens`."""
    flags, term_ids, word_ids = tokens.flags, tokens.term_ids, tokens.word_ids
    min_freq = 2 if len(tokens.offsets) > _MIN_DOCS_FOR_PRUNING else 1
    term_freqs = np.bincount(term_ids, minlength=len(tokens.term_hashes))
    is_valid = _find_valid_words(tokens.words, term_freqs[tokens.word_term_ids] >= min_freq)
    is_stop = flags & STOP_FLAG > 0
    is_word = is_valid[word_ids] & ~is_stop
    is_word[_find_repeated_titles(tokens)] = is_word[_find_capital_headings(tokens)] = False
    positions = np.flatnonzero(is_word).astype(np.int32)

    opens_phrase, closes_phrase = np.zeros((2, tokens.words.size), np.bool_)
    opens_phrase[word_ids[is_stop]] = True
    stop_word_ids = np.flatnonzero(opens_phrase)
    texts = [
        text.lower().replace("’", "'") for text in tokens.words.select(stop_word_ids).to_list()
    ]
    opens_phrase[stop_word_ids] = [text not in _BEFORE_VERB for text in texts]
    closes_phrase[stop_word_ids] = [text not in _AFTER_VERB for text in texts]
    is_adjacent = np.append(flags & ADJACENT_FLAG > 0, False)
    can_start = ~is_adjacent[positions] | opens_phrase[word_ids[positions - 1]]
    can_end = ~is_adjacent[positions + 1] | closes_phrase[word_ids.take(positions + 1, mode="clip")]

    gaps = np.diff(positions, prepend=np.int32(-_MAX_INNER_STOP_WORDS - 2))
    links = ((gaps <= _MAX_INNER_STOP_WORDS + 1) & is_adjacent[positions]).astype(np.int32)
    is_connector = is_stop & is_adjacent[:-1] & (flags & OVERLAP_FLAG == 0)
    for distance in range(1, _MAX_INNER_STOP_WORDS + 1):
        indices = np.flatnonzero((gaps > distance) & (links > 0))
        inner = positions[indices] - distance
        codes = (links[indices].astype(np.int64) * 40503 + term_ids[inner]) % 2**30 + 2
        links[indices] = codes * is_connector[inner]
    return PhraseWords(positions, term_ids[positions], flags[positions], links, can_start, can_end)


def _find_valid_words(words: StringArray, mask: BoolArray) -> BoolArray:
    """Return which of the words in `mask` match `_WORD_PATTERN`. Plain ones need no regex."""
    lengths = np.diff(words.offsets)
    is_plain = (
        np.diff(np.flatnonzero(~_IS_ASCII_LETTER[words.utf8]).searchsorted(words.offsets)) == 0
    )
    is_valid = mask & is_plain & (lengths > _MAX_REPLY_PREFIX_BYTES) & (lengths <= _MAX_WORD_LENGTH)
    others = np.flatnonzero(mask & ~is_valid)
    matches = map(_WORD_PATTERN.fullmatch, words.select(others).to_list())
    is_valid[others] = [match is not None for match in matches]
    return np.asarray(is_valid)


def _find_capital_headings(tokens: ContentTokens) -> IntArray:
    """Return the tokens of run-in headings in capitals, such as "MAIN OUTCOME MEASURES:"."""
    utf8, offsets = tokens.words
    is_capital = (utf8 >= ord("A")) & (utf8 <= ord("Z"))
    is_capital_word = np.diff(compute_offsets(is_capital)[offsets]) == np.diff(offsets)
    positions = np.flatnonzero(is_capital_word[tokens.word_ids])
    if 2 * len(positions) > len(tokens.word_ids):  # the collection is written in capitals
        return positions[:0]
    clause_offsets = np.flatnonzero(np.append(tokens.flags & ADJACENT_FLAG == 0, True))
    clauses = clause_offsets.searchsorted(positions, "right") - 1
    _, indices, counts = np.unique(clauses, return_inverse=True, return_counts=True)
    is_whole_clause = counts[indices] == clause_offsets[clauses + 1] - clause_offsets[clauses]
    letter_counts = np.bincount(indices, np.diff(offsets)[tokens.word_ids[positions]])[indices]
    is_text = tokens.flags[positions] & TITLE_FLAG == 0
    return np.asarray(positions[is_whole_clause & is_text & (letter_counts > _MAX_ACRONYM_LENGTH)])


def _find_repeated_titles(tokens: ContentTokens) -> IntArray:
    """Return the title tokens of all but the first `_MAX_TITLE_REPEATS` documents with a title.

    Otherwise the subject of one long mail thread would label the whole region.
    """
    positions = np.flatnonzero(tokens.flags & TITLE_FLAG)
    doc_ids = tokens.offsets.searchsorted(positions, "right") - 1
    word_ids = tokens.word_ids[positions]
    long_word_mask = np.diff(tokens.words.offsets)[word_ids] > _MAX_REPLY_PREFIX_BYTES
    term_hashes = tokens.term_hashes[tokens.word_term_ids[word_ids]]
    title_hashes = np.zeros(len(tokens.offsets) - 1, np.uint64)
    np.add.at(title_hashes, doc_ids, term_hashes * long_word_mask)

    order = np.argsort(title_hashes, kind="stable")
    later, earlier = order[_MAX_TITLE_REPEATS:], order[:-_MAX_TITLE_REPEATS]
    repeat_mask = np.zeros(len(title_hashes), np.bool_)
    repeat_mask[later] = (title_hashes[later] == title_hashes[earlier]) & (title_hashes[later] != 0)
    return positions[repeat_mask[doc_ids]]
