"""Extract tokens as a reader sees them, with their stop words and hyphens, to mine phrases from."""

import numpy as np
import regex

from websom.analysis.analyzer import CONTENT_TERM, TermDictionary
from websom.analysis.content import ADJACENT_FLAG, ContentTokens, extract_content
from websom.analysis.token_stream import TokenStream
from websom.analysis.tokenizer import UNSPACED_SCRIPTS
from websom.core.arrays import BoolArray, IntArray, StringArray, expand_ranges, make_readonly

# In addition to the flags of `ContentTokens`. OVERLAP_FLAG: the token is a character bigram that
# starts with the last character of the previous token.
STOP_FLAG, OVERLAP_FLAG = 4, 8

_IS_ASCII_CONNECTOR = np.isin(np.arange(256), list(b"-_.,:/@ "))
_UNSPACED_BIGRAM = regex.compile(rf"(?:[{UNSPACED_SCRIPTS}]\p{{M}}*+){{2}}")
_MIN_UNSPACED_BIGRAM_BYTES, _MIN_UNSPACED_LEAD_BYTE = 6, 0xE0


def extract_phrase_tokens(
    stream: TokenStream, dictionary: TermDictionary, segment_doc_ids: IntArray, max_tokens: int
) -> ContentTokens:
    """Extract all tokens outside boilerplate, in such a way that none repeats another's text.

    A compound such as "try-on" replaces its parts. In a script without spaces, the character
    bigrams replace the characters, and one with a stop character is a stop word.

    Args:
        stream: The token stream of a segment.
        dictionary: The term dictionary of `stream.words`.
        segment_doc_ids: The documents, in output order.
        max_tokens: The maximum number of tokens per document, from its start.
    """
    unfiltered = dictionary._replace(
        term_classes=make_readonly(np.full_like(dictionary.term_classes, CONTENT_TERM)),
        compound_mask=make_readonly(np.zeros_like(dictionary.compound_mask)),
    )
    tokens = extract_content(stream, unfiltered, segment_doc_ids, max_tokens)
    word_ids, flags = tokens.word_ids, tokens.flags
    is_stop_word = dictionary.term_classes[dictionary.word_term_ids] != CONTENT_TERM
    flags |= (is_stop_word * np.uint8(STOP_FLAG))[word_ids]
    is_kept = np.ones(len(word_ids), np.bool_)

    words = stream.words
    compounds = np.flatnonzero(dictionary.compound_mask[word_ids])
    # "vitamin A" is a compound, but so is "the payment I". Their parts stay.
    has_space = words.utf8[words.offsets[word_ids[compounds] + 1] - 2] == ord(" ")
    is_kept[compounds[has_space]], compounds = False, compounds[~has_space]
    first_parts = (compounds - _count_parts(words)[word_ids[compounds]]).clip(0)
    is_kept[expand_ranges(first_parts, compounds - first_parts)] = False  # they precede it
    flags[compounds] &= ~np.uint8(ADJACENT_FLAG)
    flags[compounds] |= flags[first_parts] & ADJACENT_FLAG

    if (is_bigram_word := _find_unspaced_bigrams(words)).any():
        is_bigram = is_bigram_word[word_ids]  # each lies between its two characters
        bigrams = np.flatnonzero(is_bigram[1:-1]) + 1
        is_kept[bigrams - 1] = is_kept[bigrams + 1] = False
        flags[bigrams] |= (flags[bigrams - 1] | flags[bigrams + 1]) & STOP_FLAG
        flags[bigrams[1:][np.diff(bigrams) == 2]] |= ADJACENT_FLAG | OVERLAP_FLAG

    dropped = np.flatnonzero(~is_kept)
    offsets = tokens.offsets - dropped.searchsorted(tokens.offsets)
    return tokens._replace(word_ids=word_ids[is_kept], flags=flags[is_kept], offsets=offsets)


def _count_parts(words: StringArray) -> IntArray:
    """Return the number of parts of each word, if it is a compound."""
    utf8 = words.utf8
    is_connector = _IS_ASCII_CONNECTOR[utf8]
    is_connector[words.offsets[:-1]] = False  # a leading dot
    # The Unicode hyphens and spaces have these lead bytes, as has the apostrophe U+2019.
    leads = np.flatnonzero((utf8 == 0xC2) | (utf8 == 0xE2))
    is_connector[leads] = utf8.take(leads + 2, mode="clip") != 0x99
    return np.diff(np.flatnonzero(is_connector).searchsorted(words.offsets)) + 1


def _find_unspaced_bigrams(words: StringArray) -> BoolArray:
    mask = np.diff(words.offsets) >= _MIN_UNSPACED_BIGRAM_BYTES
    mask &= words.utf8[words.offsets[:-1]] >= _MIN_UNSPACED_LEAD_BYTE
    candidates = words.select(np.flatnonzero(mask)).to_list()
    mask[mask] = [_UNSPACED_BIGRAM.fullmatch(word) is not None for word in candidates]
    return np.asarray(mask)
