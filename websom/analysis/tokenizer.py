"""Tokenize UTF-8 text in any script into byte spans, without allocating an object per token."""

import re
from functools import cache

import numpy as np
import regex

from websom.core.arrays import ByteArray, IntArray, make_readonly
from websom.core.encoding import encode_utf8
from websom.core.jit import compile_inline, compile_kernel, to_unsigned

# Character classes. _UNSPACED covers emoji and the scripts that are tokenized into n-grams.
_SPACE, _LETTER, _MARK, _UNSPACED, _PUNCTUATION, _APOSTROPHE = range(6)
UNSPACED_SCRIPTS = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
)
# Later patterns override earlier ones. Marks include joiners, soft hyphens, and the components of
# decomposed Hangul and kana.
_CLASS_PATTERNS = {
    _PUNCTUATION: r"[[\p{P}\p{S}]--[\-_\u2010\u2011]]",
    _LETTER: r"[\p{L}\p{N}]",
    _UNSPACED: rf"[[[{UNSPACED_SCRIPTS}]&&[\p{{Lo}}\p{{Nl}}\u3005\u30fc\uff70]]\p{{EPres}}]",
    _MARK: r"[\p{M}\u00ad\u200c\u200d\u2060\u1160-\u11ff\uff9e\uff9f]",
    _APOSTROPHE: r"['\u2019\u02bc]",
}
_CLASS_TABLE_SIZE = 0x33500  # covers all CJK ideographs; higher code points count as _SPACE
# A longer chain of connected words, such as a URL or a row of numbers, yields no compound.
MAX_COMPOUND_PARTS, MAX_COMPOUND_BYTES = 8, 64
_CONNECTOR = re.compile("[-_.,:/@ \u2010\u2011\u00a0\u2009\u202f]")
_PLAIN_WORDS = re.compile("(?:[A-Za-z]{2,32}+ ?+\\b)*+")  # which form no compound


@cache
def get_character_classes() -> ByteArray:
    """Return the read-only lookup table from code point to character class."""
    characters = np.arange(_CLASS_TABLE_SIZE, dtype="<u4").tobytes().decode("utf-32-le", "replace")
    classes = np.full(_CLASS_TABLE_SIZE, _SPACE, np.uint8)
    for character_class, pattern in _CLASS_PATTERNS.items():
        for match in regex.finditer(pattern + "+", characters, regex.VERSION1):
            classes[match.start() : match.end()] = character_class
    return make_readonly(classes)


def is_compound(token: str) -> bool:
    """Return whether the surface form `token` spans preceding tokens, as "e-mail" does."""
    return not token.isalnum() and _CONNECTOR.search(token) is not None


def find_compounds(tokens: list[str]) -> list[int]:
    """Return the indices of the `tokens` for which `is_compound` is true."""
    search = _CONNECTOR.search
    return [index for index, token in enumerate(tokens) if not token.isalnum() and search(token)]


def split_words(text: str) -> list[str]:
    """Return the tokens that `split_tokens` finds in `text`, without the compounds."""
    return [token for token in split_tokens(text) if not is_compound(token)]


def split_tokens(text: str) -> list[str]:
    """Tokenize a short text, such as a query.

    Args:
        text: The text to tokenize.

    Returns:
        The surface form of each token, in order. A compound follows its last part.
    """
    if _PLAIN_WORDS.fullmatch(text):
        return text.split()
    utf8 = encode_utf8(text)
    spans = find_token_spans(np.frombuffer(utf8, np.uint8), get_character_classes())
    if text.isascii():
        return [text[start:stop] for start, stop, _ in spans.tolist()]
    return [utf8[start:stop].decode() for start, stop, _ in spans.tolist()]


@compile_kernel
def find_token_spans(utf8: ByteArray, classes: ByteArray) -> IntArray:
    """Return the rows that `scan_tokens` writes for `utf8` and `classes`."""
    spans = np.empty((len(utf8) + 1, 3), np.int32)
    return spans[: scan_tokens(utf8, classes, spans)]


@compile_inline
def _read_character(utf8: ByteArray, offset: int, classes: ByteArray) -> tuple[int, int]:
    """Return the class of the character at byte `offset`, and the offset of the next one."""
    if offset >= len(utf8):
        return _SPACE, offset
    code_point = np.int64(utf8[np.uint64(offset)])
    if code_point < 0x80:
        return int(classes[np.uint64(code_point)]), offset + 1
    length = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
    code_point &= 0x7F >> length
    for continuation in range(offset + 1, min(offset + length, len(utf8))):
        code_point = code_point << 6 | utf8[continuation] & 0x3F
    return (int(classes[code_point]) if code_point < len(classes) else _SPACE), offset + length


@compile_inline
def _get_suffix_length(utf8: ByteArray, start: int, stop: int, classes: ByteArray) -> int:
    """Return the length of a `++` or `#` that belongs to the word, as in C++ and C#, or 0."""
    length = 0
    if stop - start <= 10 and stop < len(utf8) and utf8[stop - 1] > ord("9"):
        if utf8[stop] == ord("#") and stop - start == 1:
            length = 1
        elif utf8[stop] == ord("+") and stop + 1 < len(utf8) and utf8[stop + 1] == ord("+"):
            length = 2
    if length and _read_character(utf8, stop + length, classes)[0] == _LETTER:
        # Only `++` before a digit stays a suffix: C++17, but not a++b or a#3.
        return length if utf8[stop + length] <= ord("9") and length == 2 else 0
    return length


@compile_inline
def _is_in_range(utf8: ByteArray, offset: int, first: int, last: int) -> bool:
    return 0 <= offset < len(utf8) and first <= utf8[offset] <= last


@compile_inline
def _skip_connector(utf8: ByteArray, stop: int, classes: ByteArray) -> int:
    """Return the start of the word that a connector joins to the word ending at `stop`, or -1."""
    byte = utf8[stop]
    next_start = _read_character(utf8, stop, classes)[1]
    if _read_character(utf8, next_start, classes)[0] != _LETTER:
        return -1
    last_byte = utf8[next_start - 1]
    is_general_punctuation = byte == 0xE2 and utf8[stop + 1] == 0x80  # U+2000 to U+203F
    if byte == ord("-") or byte == ord("_") or byte == ord(".") or byte == ord("@"):
        return next_start
    if is_general_punctuation and (last_byte == 0x90 or last_byte == 0x91):  # Unicode hyphens
        return next_start
    first, last = ord("0"), ord("9")
    if byte == ord("/") and utf8[stop - 1] > last:  # I/O and TCP/IP, but not a path
        first, last = ord("A"), ord("Z")
    if not (first <= utf8[stop - 1] <= last and first <= utf8[next_start] <= last):
        return -1
    if byte == ord(",") or byte == ord(":") or byte == ord("/"):
        return next_start
    # A no-break or thin space separates thousands.
    is_group_space = (byte == 0xC2 and last_byte == 0xA0) or (
        is_general_punctuation and (last_byte == 0x89 or last_byte == 0xAF)
    )
    return next_start if is_group_space and _is_in_range(utf8, next_start + 2, first, last) else -1


@compile_inline
def _has_leading_dot(utf8: ByteArray, start: int) -> bool:
    """Whether the word at `start` follows a dot that belongs to it, as in .NET and .bashrc."""
    if start == 0 or utf8[start - 1] != ord(".") or utf8[start] <= ord("9"):
        return False
    return start == 1 or _is_in_range(utf8, start - 2, 0, ord('"')) or utf8[start - 2] == ord("(")


@compile_inline
def _append_compound(spans: IntArray, count: int, start: int, stop: int) -> int:
    if count == len(spans) or stop - start > MAX_COMPOUND_BYTES:
        return count
    spans[count, 0], spans[count, 1], spans[count, 2] = start, stop, 0
    return count + 1


@compile_inline
def scan_tokens(utf8: ByteArray, classes: ByteArray, spans: IntArray) -> int:
    """Write the byte span of each token. Callable only from a kernel.

    A word is a run of letters, digits and marks, with inner apostrophes. Scripts without spaces
    produce unigrams interleaved with bigrams (a, ab, b, bc, c), so the tokens of a phrase are
    consecutive in any text that contains the phrase.

    A compound is one more token after its last part, which spans words joined by connectors
    (e-mail, Node.js, 1,250.00), a word and its leading dot (.NET), or a word and a single capital
    (vitamin A). Starts are therefore not sorted. There are never more tokens than bytes.

    Args:
        utf8: The text.
        classes: The table from `get_character_classes`.
        spans: Output of shape (capacity, 3), with rows (start, stop, follows_break). A break is
            punctuation, a blank line, or either side of an n-gram. Scanning stops when fewer than
            two rows are free.

    Returns:
        The number of rows written.
    """
    count, offset, newline_count = 0, 0, 0
    follows_break = True
    unigram_start = unigram_stop = -1  # the most recent character of an unspaced script
    word_start = word_stop = -2  # the most recent word
    chain_start, part_count, next_part_start = 0, 0, -1  # the current chain of connected words
    while offset < len(utf8) and count < len(spans) - 1:
        start = offset
        character_class, offset = _read_character(utf8, offset, classes)
        is_word = character_class == _LETTER
        if is_word:
            while True:
                character_class, next_offset = _read_character(utf8, offset, classes)
                if character_class == _APOSTROPHE:
                    character_class, next_offset = _read_character(utf8, next_offset, classes)
                    if character_class != _LETTER:
                        break
                elif character_class != _LETTER and character_class != _MARK:
                    break
                offset = next_offset
            if offset < len(utf8) and (utf8[offset] == ord("+") or utf8[offset] == ord("#")):
                offset += _get_suffix_length(utf8, start, offset, classes)
        elif character_class == _UNSPACED:
            character_class, next_offset = _read_character(utf8, offset, classes)
            while character_class == _MARK:
                offset = next_offset
                character_class, next_offset = _read_character(utf8, offset, classes)
            if unigram_stop == start:
                spans[count, 0], spans[count, 1], spans[count, 2] = unigram_start, offset, 1
                count += 1
            unigram_start, unigram_stop = start, offset
            follows_break = True
        else:
            newline_count += utf8[start] == ord("\n")
            follows_break |= character_class >= _PUNCTUATION or newline_count > 1
            continue
        spans[count, 0], spans[count, 1], spans[count, 2] = start, offset, follows_break
        count += 1
        follows_break = unigram_stop == offset
        newline_count = 0
        if not is_word:
            continue
        if start != next_part_start:
            chain_start, part_count = start, 0
            if _has_leading_dot(utf8, start):
                count = _append_compound(spans, count, start - 1, offset)
        part_count += 1
        may_continue = offset < len(utf8) and utf8[to_unsigned(offset)] > ord(" ")
        next_part_start = _skip_connector(utf8, offset, classes) if may_continue else -1
        if next_part_start < 0:
            if 1 < part_count <= MAX_COMPOUND_PARTS:
                count = _append_compound(spans, count, chain_start, offset)
            elif (
                offset - start == 1
                and _is_in_range(utf8, start, ord("A"), ord("Z"))
                and word_start + 1 < word_stop == start - 1
                and utf8[word_stop] == ord(" ")
            ):
                count = _append_compound(spans, count, word_start, offset)
        word_start, word_stop = start, offset
    return count
