"""A segment's folded words, sorted by length and then by symbol, for prefix and fuzzy look-up.

A symbol is one byte for each character, so that an edit is one symbol in any alphabet. The words
of one length are fixed-width records, which need no offsets. A word's signature is the set of its
symbols modulo 32. One edit adds at most one bit and removes at most one, so a SIMD scan of the
signatures of a few lengths rejects nearly all words before an edit distance is computed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.analyzer import TermDictionary
from websom.analysis.folding import fold_case_and_accents
from websom.analysis.token_stream import TokenStream
from websom.core.arrays import ByteArray, IntArray, StringArray, compute_offsets, make_readonly

MIN_WORD_LENGTH, MAX_WORD_LENGTH = 2, 48  # in symbols
SIGNATURE_BITS = 32

WORD_DICTIONARY_ARRAYS = {  # stored name -> attribute
    "entry_offsets": "entry_offsets",
    "symbol_offsets": "symbol_offsets",
    "symbols": "symbols",
    "signatures": "signatures",
    "word_ids": "word_ids",
}

_NON_ASCII = 0x80
_FIRST_UNSPACED_CHARACTER = "\u0e00"  # Thai
# Lowercases an ASCII letter, and maps any other ASCII character to 0.
_SYMBOL_TABLE = np.array(
    [byte if byte >= _NON_ASCII else (byte | 0x20) * chr(byte).isalpha() for byte in range(256)],
    np.uint8,
)


class WordDictionary(NamedTuple):
    """One entry for each distinct (folded word, term), except words with digits or punctuation."""

    entry_offsets: IntArray  # by word length: its first entry
    symbol_offsets: IntArray  # by word length: the start of its records in `symbols`
    symbols: ByteArray
    signatures: NDArray[np.uint32]  # by entry
    word_ids: IntArray  # by entry: its most frequent surface form


def encode_symbols(folded_word: str) -> bytes:
    """Return one symbol for each character of `folded_word`, a result of `fold_case_and_accents`.

    A non-ASCII character keeps its low 7 bits, which are distinct within one alphabet.
    """
    if folded_word.isascii():
        return folded_word.encode()
    return bytes(
        code if code < _NON_ASCII else code & 0x7F | _NON_ASCII for code in map(ord, folded_word)
    )


def is_ngram(word: str) -> bool:
    """Return whether `word` is a unigram or bigram of an unspaced script, which has no entry."""
    return len(word) <= 2 and word >= _FIRST_UNSPACED_CHARACTER


def build_word_dictionary(stream: TokenStream, dictionary: TermDictionary) -> WordDictionary:
    """Fold and sort a segment's vocabulary.

    Args:
        stream: The segment's tokens.
        dictionary: The terms of the words in `stream`.

    Returns:
        The dictionary, in read-only arrays.
    """
    symbols, starts, lengths = _encode_words(stream.words)
    entry_counts = np.zeros(MAX_WORD_LENGTH + 1, np.int64)
    symbol_parts = [np.empty(0, np.uint8)]
    signature_parts = [np.empty(0, np.uint32)]
    word_id_parts = [np.empty(0, np.int32)]
    for length in range(MIN_WORD_LENGTH, min(int(lengths.max(initial=0)), MAX_WORD_LENGTH) + 1):
        word_ids = np.flatnonzero(lengths == length).astype(np.int32)
        records = symbols[starts[word_ids, None] + np.arange(length)]
        is_alphabetic = records.all(axis=1)
        word_ids, records = word_ids[is_alphabetic], records[is_alphabetic]
        term_bytes = dictionary.word_term_ids[word_ids, None].astype(">u4").view(np.uint8)
        keys = np.hstack([records, term_bytes]).view(f"S{length + 4}").ravel()
        _, first_indices = np.unique(keys, return_index=True)
        records = records[first_indices]
        entry_counts[length] = len(records)
        symbol_parts.append(records.ravel())
        bits = np.uint32(1) << records % SIGNATURE_BITS
        signature_parts.append(np.bitwise_or.reduce(bits, axis=1))
        word_id_parts.append(word_ids[first_indices])
    return WordDictionary(
        entry_offsets=make_readonly(compute_offsets(entry_counts)),
        symbol_offsets=make_readonly(compute_offsets(entry_counts * np.arange(len(entry_counts)))),
        symbols=make_readonly(np.concatenate(symbol_parts)),
        signatures=make_readonly(np.concatenate(signature_parts)),
        word_ids=make_readonly(np.concatenate(word_id_parts)),
    )


def _encode_words(words: StringArray) -> tuple[ByteArray, IntArray, IntArray]:
    """Return a buffer of symbols, and each word's start and length in it.

    An ASCII word needs only a table look-up. The others are folded, and appended to the buffer.
    """
    starts = words.offsets[:-1].astype(np.int64)
    lengths = np.diff(words.offsets)
    lead_bytes = np.flatnonzero(words.utf8 >= 0xC0)
    word_ids = np.unique(words.offsets.searchsorted(lead_bytes, "right") - 1)
    folded = StringArray.from_bytes(
        [
            b"" if is_ngram(word) else encode_symbols(fold_case_and_accents(word))
            for word in words.select(word_ids).to_list()
        ]
    )
    starts[word_ids] = len(words.utf8) + folded.offsets[:-1]
    lengths[word_ids] = np.diff(folded.offsets)
    return _SYMBOL_TABLE[np.concatenate([words.utf8, folded.utf8])], starts, lengths
