"""The byte-level passes of boilerplate detection. All later steps use only their output tables.

Each function takes the UTF-8 `text` of consecutive documents, and their byte `offsets`.
"""

import hashlib
import string
from collections.abc import Iterable

import numpy as np

from websom.analysis.boilerplate.tables import (
    COUNTS_ROW,
    END_ROW,
    FIRST_SENTENCE_ROW,
    HASH_ROW,
    START_ROW,
    TO_LOWERCASE,
    LineTable,
    SpanTable,
)
from websom.core.arrays import Array, BoolArray, ByteArray, IntArray
from websom.core.jit import compile_kernel

_NEWLINE, _SPACE, _DOT, _COLON, _AT_SIGN, _SLASH, _LETTER_W = b"\n .:@/w"
_MIN_ENCODED_WORD_BYTES = 40


def _make_byte_set(characters: str) -> BoolArray:
    return np.isin(np.arange(256), list(characters.encode()))


_IS_LOWERCASE = _make_byte_set(string.ascii_lowercase) | (np.arange(256) >= 128)
_IS_UPPERCASE = _make_byte_set(string.ascii_uppercase)
_IS_DIGIT = _make_byte_set(string.digits)
_IS_LETTER = _make_byte_set(string.ascii_letters)
_IS_DELIMITER = _make_byte_set("\n.:@")
_IS_ALPHANUMERIC = _IS_LETTER | _IS_DIGIT
_IS_URL_BYTE = _IS_ALPHANUMERIC | _make_byte_set("-._~:/?#@!$&*+,;=%")
_IS_EMAIL_BYTE = _IS_ALPHANUMERIC | _make_byte_set("-._+%")
_IS_ENCODED_BYTE = _IS_ALPHANUMERIC | _make_byte_set("+/=_-")
_BYTE_CLASSES = (_IS_UPPERCASE + 2 * _IS_DIGIT).astype(np.uint8)

# Four 16-bit counters packed into an int64, so that one addition per byte updates all of them.
_COUNT_INCREMENTS = (
    np.stack([_IS_LOWERCASE, _IS_UPPERCASE, _IS_DIGIT, _make_byte_set("abcdefABCDEF")], axis=1)
    .astype(np.uint16)
    .view(np.int64)
    .ravel()
)
# An additive hash of the multiset of letters: it ignores their order and ASCII case, and all
# digits and punctuation, such as page numbers.
_RANDOM_VALUES = np.frombuffer(hashlib.shake_128().digest(256 * 8), "<i8")
_BYTE_HASHES = _RANDOM_VALUES[TO_LOWERCASE] * (_IS_LOWERCASE | _IS_UPPERCASE)


def hash_phrases(phrases: Iterable[str]) -> IntArray:
    """Return the sorted line hashes of lowercase `phrases`, also capitalized and in uppercase."""
    forms = {form for phrase in phrases for form in (phrase, phrase.capitalize(), phrase.upper())}
    return np.unique([_BYTE_HASHES[list(form.encode())].sum() for form in forms])


def scan_text(text: ByteArray, offsets: IntArray) -> tuple[LineTable, SpanTable, IntArray]:
    """Return the lines, the sentences within lines, and the anchors.

    An anchor is the byte offset of a `:`, an `@`, or the dot of `www.`.
    """
    capacity = _count_delimiters(text) + len(offsets)
    lines, sentences = np.empty((5, capacity), np.int64), np.empty((4, capacity), np.int64)
    anchors = np.empty(capacity, np.int64)
    line_count, sentence_count, anchor_count = _fill_tables(
        text, offsets, lines, sentences, anchors
    )
    return (
        LineTable(lines[:, :line_count], text, offsets),
        SpanTable(sentences[:, :sentence_count]),
        anchors[:anchor_count],
    )


@compile_kernel
def _count_delimiters(text: ByteArray) -> int:
    count = np.int32(0)  # a 32-bit sum vectorizes better
    for offset in range(len(text)):
        byte = text[offset]
        is_delimiter = (byte == _NEWLINE) | (byte == _DOT) | (byte == _COLON) | (byte == _AT_SIGN)
        count = np.int32(count + is_delimiter)
    return int(count)


@compile_kernel
def _fill_tables(
    text: ByteArray, offsets: IntArray, lines: IntArray, sentences: IntArray, anchors: IntArray
) -> tuple[int, int, int]:
    """Fill `lines`, `sentences` and `anchors` in one pass, and return the size of each.

    A sentence ends at a newline or at a dot before whitespace. A line's hash and counts are the
    sums of those of its sentences.
    """
    line_count = sentence_count = anchor_count = 0
    for document in range(len(offsets) - 1):
        offset, doc_end = offsets[document], offsets[document + 1]
        starts_line = True
        while offset < doc_end:
            if text[offset] <= _SPACE:
                starts_line |= text[offset] == _NEWLINE
                offset += 1
                continue
            start, letter_hash, packed_counts = offset, 0, 0
            while True:
                # Unsigned indices avoid the negative-index check in this hot loop.
                cursor, limit = np.uint64(offset), np.uint64(doc_end)
                while cursor < limit and not _IS_DELIMITER[text[cursor]]:
                    letter_hash += _BYTE_HASHES[text[cursor]]
                    packed_counts += _COUNT_INCREMENTS[text[cursor]]
                    cursor += np.uint64(1)
                offset = min(np.int64(cursor) + 1, doc_end)
                byte = text[offset - 1]
                if offset == doc_end or byte == _NEWLINE:
                    break
                if byte == _DOT and text[offset] <= _SPACE:
                    break
                if byte != _DOT or (
                    offset - start > 3 and text[offset - 2] == text[offset - 3] == _LETTER_W
                ):
                    anchors[anchor_count] = offset - 1
                    anchor_count += 1
            while text[offset - 1] <= _SPACE:
                offset -= 1
            sentences[START_ROW, sentence_count] = start
            sentences[END_ROW, sentence_count] = offset
            sentences[HASH_ROW, sentence_count] = letter_hash
            sentences[COUNTS_ROW, sentence_count] = packed_counts
            if starts_line:
                lines[START_ROW, line_count] = start
                lines[FIRST_SENTENCE_ROW, line_count] = sentence_count
                lines[HASH_ROW, line_count] = lines[COUNTS_ROW, line_count] = 0
                line_count += 1
                starts_line = False
            lines[END_ROW, line_count - 1] = offset
            lines[HASH_ROW, line_count - 1] += letter_hash
            lines[COUNTS_ROW, line_count - 1] += packed_counts
            sentence_count += 1
    return line_count, sentence_count, anchor_count


def find_addresses(text: ByteArray, offsets: IntArray, anchors: IntArray) -> IntArray:
    """Return the (n, 2) byte spans of the URLs and email addresses around `anchors`."""
    context_offsets = anchors[:, None] + np.array([-3, 0, 1, 2], np.int64)
    third_before, byte, next_byte, second_after = text.take(context_offsets, mode="clip").T
    is_www = (third_before == _LETTER_W) & (byte == _DOT)
    is_scheme = (byte == _COLON) & (next_byte == _SLASH) & (second_after == _SLASH)
    is_scheme &= anchors + 2 < offsets[offsets.searchsorted(anchors, "right")]  # in one document
    url_anchors, email_anchors = anchors[is_www | is_scheme], anchors[byte == _AT_SIGN]
    spans = np.empty((len(url_anchors) + len(email_anchors), 2), np.int64)
    count = _expand_anchors(
        text, offsets, url_anchors, _IS_ALPHANUMERIC, _IS_URL_BYTE, False, spans
    )
    count += _expand_anchors(
        text, offsets, email_anchors, _IS_EMAIL_BYTE, _IS_EMAIL_BYTE, True, spans[count:]
    )
    return spans[:count]


@compile_kernel
def _expand_anchors(
    text: ByteArray,
    offsets: IntArray,
    anchors: IntArray,
    is_left_byte: BoolArray,
    is_right_byte: BoolArray,
    is_email: bool,
    spans: Array,
) -> int:
    """Extend each anchor over the permitted bytes on each side. Return the number of `spans`.

    With `is_email`, a span also requires a local part and a domain with a dot and two letters.
    """
    count = document = end = 0
    for index in range(len(anchors)):
        anchor = start = anchors[index]
        if anchor < end:
            continue
        while offsets[document + 1] <= anchor:
            document += 1
        while start > offsets[document] and start > end and is_left_byte[text[start - 1]]:
            start -= 1
        end = anchor + 1
        has_domain = False
        while end < offsets[document + 1] and is_right_byte[text[end]]:
            if end > anchor + 3 and text[end - 2] == _DOT:
                has_domain |= _IS_LETTER[text[end - 1]] & _IS_LETTER[text[end]]
            end += 1
        if not is_email or (start < anchor and has_domain):
            spans[count, 0], spans[count, 1] = start, end
            count += 1
    return count


def find_encoded_words(text: ByteArray, offsets: IntArray) -> IntArray:
    """Return the (n, 2) byte spans of long high-entropy words, such as base64 and digests."""
    spans = np.empty((len(text) // _MIN_ENCODED_WORD_BYTES, 2), np.int64)
    return spans[: _scan_encoded_words(text, offsets, spans)]


@compile_kernel
def _scan_encoded_words(text: ByteArray, offsets: IntArray, spans: Array) -> int:
    """Fill `spans` and return their number.

    Like Boyer-Moore, this checks a minimum-length window backward and restarts after the first
    mismatch, which no match can contain. That skips most bytes of natural-language text.
    """
    count = 0
    for document in range(len(offsets) - 1):
        start, doc_end = offsets[document], offsets[document + 1]
        while start + _MIN_ENCODED_WORD_BYTES <= doc_end:
            end = start + _MIN_ENCODED_WORD_BYTES
            while end > start and _IS_ENCODED_BYTE[text[np.uint64(end - 1)]]:
                end -= 1
            if end == start:
                transition_count = 0
                end += 1
                while end < doc_end and _IS_ENCODED_BYTE[text[end]]:
                    transition_count += _BYTE_CLASSES[text[end]] != _BYTE_CLASSES[text[end - 1]]
                    end += 1
                # Identifiers and paths alternate less between lowercase, uppercase and digits.
                if 3 * transition_count >= end - start:
                    spans[count, 0], spans[count, 1] = start, end
                    count += 1
            start = end
    return count
