"""Build a batch's vocabulary: assign word ids to tokens and extract the separators between them.

A word is a distinct surface form, before folding and stemming. Words are interned in an
open-addressing hash table with linear probing. Its key is the word's first 16 bytes, so most
lookups need no string comparison.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.tokenizer import get_character_classes, scan_tokens
from websom.core.arrays import ByteArray, HashArray, IntArray, StringArray, allocate_aligned
from websom.core.jit import compile_inline, compile_kernel, prefetch, to_signed, to_unsigned

# The tokenized fields of a document. EXTRA_FIELD contains its id and short metadata values.
TITLE_FIELD, TEXT_FIELD, EXTRA_FIELD, FIELD_COUNT = 0, 1, 2, 3
# A token is `word_id << FLAG_BITS | flags`. BREAK_FLAG: the token follows a phrase break.
BREAK_FLAG, BOILERPLATE_FLAG, FLAG_BITS = 1, 2, 2
MAX_WORD_BYTES = 96  # longer words are truncated; the remainder is stored as separator bytes
# A text's separators are its bytes with each token replaced by one marker, a byte that is invalid
# in UTF-8. SPACED_WORD_MARKER includes one preceding space. A bigram or a compound has
# BIGRAM_MARKER, and contributes no text.
BIGRAM_MARKER, SPACED_WORD_MARKER, WORD_MARKER = 0xFD, 0xFE, 0xFF

_MIN_SLOTS = 2**8
_MAX_INITIAL_SLOTS = 2**20
_BYTES_PER_INITIAL_SLOT = 96
_BATCH_SIZE = 256  # tokens between two checks of the load factor
# The columns of a hash table slot. A _KEY_HEAD of 0 marks an empty slot.
_KEY_HEAD, _KEY_TAIL, _WORD_ID, _WORD_FREQ, _COLUMN_COUNT = range(5)
# Numba promotes uint64 arithmetic with a signed operand to float64, so these are typed.
_EIGHT, _ONE = np.uint64(8), np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TokenizedBatch(NamedTuple):
    """The tokens, vocabulary and separators of a batch. Word ids follow first occurrence."""

    tokens: NDArray[np.uint32]
    token_offsets: IntArray  # into `tokens`, indexed by `document * FIELD_COUNT + field`
    word_utf8: ByteArray
    word_offsets: IntArray  # into `word_utf8`, indexed by word id
    word_freqs: IntArray
    separators: ByteArray
    separator_offsets: IntArray  # into `separators`, indexed by document


@compile_inline
def _load_uint64(utf8: ByteArray, start: int, byte_count: int) -> np.uint64:
    """Load `byte_count` bytes, clamped to [0, 8], as a little-endian integer."""
    offset, value = np.uint64(start), np.uint64(0)
    if start + 8 > len(utf8):
        for index in range(np.uint64(min(max(byte_count, 0), 8))):
            value |= np.uint64(utf8[offset + index]) << _EIGHT * index
        return value
    for index in range(_EIGHT):  # compiles to one load
        value |= np.uint64(utf8[offset + index]) << _EIGHT * index
    half_shift = np.uint64(4 * min(max(byte_count, 0), 8))  # one shift by 64 is undefined
    return value & ((_ONE << half_shift) << half_shift) - _ONE


@compile_inline
def _compute_initial_slot(head: np.uint64, tail: np.uint64, capacity: int) -> np.uint64:
    """Hash a key to the start of its probe sequence. `capacity` is a power of two."""
    mixed = (head ^ head >> np.uint64(29)) * _HASH_MULTIPLIER + tail
    mixed = (mixed ^ mixed >> np.uint64(31)) * _HASH_MULTIPLIER
    return mixed >> np.uint64(32) & np.uint64(capacity - 1)


@compile_inline
def _compute_keys(utf8: ByteArray, spans: IntArray, table: HashArray, keys: HashArray) -> None:
    """Write each span's (head, tail, initial slot), and prefetch so that cache misses overlap.

    Spans longer than MAX_WORD_BYTES are truncated in place, at a character boundary.
    """
    for span in range(np.uint64(len(spans))):
        start, length = to_signed(spans[span, 0]), to_signed(spans[span, 1] - spans[span, 0])
        head, tail = _load_uint64(utf8, start, length), _load_uint64(utf8, start + 8, length - 8)
        if length > 16:
            if length > MAX_WORD_BYTES:
                length = MAX_WORD_BYTES
                while utf8[start + length] & 0xC0 == 0x80:
                    length -= 1
                spans[span, 1] = start + length
            for offset in range(16, length, 8):
                tail = tail * _HASH_MULTIPLIER + _load_uint64(utf8, start + offset, length - offset)
                tail ^= tail >> np.uint64(32)
            # A hashed tail is nonzero with a low byte of 0, so it never equals a short word's.
            tail = tail << _EIGHT | _ONE << _EIGHT
        slot = _compute_initial_slot(head, tail, len(table))
        keys[span, 0], keys[span, 1], keys[span, 2] = head, tail, slot
        prefetch(table, to_signed(slot) * _COLUMN_COUNT)


@compile_inline
def _intern_words(
    utf8: ByteArray,
    spans: IntArray,
    keys: HashArray,
    table: HashArray,
    word_utf8: ByteArray,
    word_offsets: IntArray,
    word_count: int,
    tokens: IntArray,
) -> int:
    """Write a token for each span, inserting unseen words, and return the new `word_count`."""
    for span in range(np.uint64(len(spans))):
        start, length = to_signed(spans[span, 0]), to_signed(spans[span, 1] - spans[span, 0])
        head, tail, slot = keys[span, 0], keys[span, 1], keys[span, 2]
        while table[slot, _KEY_HEAD]:
            is_match = (table[slot, _KEY_HEAD] == head) & (table[slot, _KEY_TAIL] == tail)
            if length > 16 and is_match:  # hashed tails can collide
                word_id = to_signed(table[slot, _WORD_ID])
                is_match = word_offsets[word_id + 1] - word_offsets[word_id] == length
                for offset in range(length if is_match else 0):
                    is_match &= word_utf8[word_offsets[word_id] + offset] == utf8[start + offset]
            if is_match:
                break
            slot = slot + _ONE & np.uint64(len(table) - 1)
        if not table[slot, _KEY_HEAD]:
            table[slot, _KEY_HEAD], table[slot, _KEY_TAIL] = head, tail
            table[slot, _WORD_ID] = word_count
            for offset in range(length):
                word_utf8[word_offsets[word_count] + offset] = utf8[start + offset]
            word_offsets[word_count + 1] = word_offsets[word_count] + length
            word_count += 1
        table[slot, _WORD_FREQ] += _ONE
        tokens[span] = to_signed(table[slot, _WORD_ID]) << FLAG_BITS | spans[span, 2]
    return word_count


@compile_inline
def _append_separators(utf8: ByteArray, spans: IntArray, separators: ByteArray, size: int) -> int:
    """Append the separators of one text at `separators[size]`, and return the new `size`."""
    previous_stop = 0
    for span in range(np.uint64(len(spans))):
        start = to_signed(spans[span, 0])
        marker = WORD_MARKER
        if start == previous_stop + 1 and utf8[to_unsigned(previous_stop)] == ord(" "):
            marker = SPACED_WORD_MARKER
        elif start < previous_stop or (span and start == spans[span - _ONE, 0]):
            separators[size], size = BIGRAM_MARKER, size + 1
            continue
        else:
            for offset in range(previous_stop, start):
                separators[size], size = utf8[offset], size + 1
        separators[to_unsigned(size)], size = marker, size + 1
        previous_stop = to_signed(spans[span, 1])
    for offset in range(previous_stop, len(utf8)):
        separators[size], size = utf8[offset], size + 1
    return size


@compile_inline
def _flag_boilerplate(
    spans: IntArray, text_start: int, boilerplate_spans: IntArray, cursor: int, tokens: IntArray
) -> int:
    """Flag the tokens that start inside a boilerplate span, and return the advanced `cursor`.

    `spans` are relative to `text_start`. `cursor` indexes the sorted `boilerplate_spans`.
    """
    for span in range(len(spans)):
        token_start = text_start + spans[span, 0]
        while cursor < len(boilerplate_spans) and boilerplate_spans[cursor, 1] <= token_start:
            cursor += 1
        if cursor < len(boilerplate_spans) and boilerplate_spans[cursor, 0] <= token_start:
            tokens[span] |= BOILERPLATE_FLAG
    return cursor


@compile_inline
def _rehash_table(old_table: HashArray, table: HashArray) -> None:
    for old_slot in range(len(old_table)):
        head, tail = old_table[old_slot, _KEY_HEAD], old_table[old_slot, _KEY_TAIL]
        if head:
            slot = _compute_initial_slot(head, tail, len(table))
            while table[slot, _KEY_HEAD]:
                slot = slot + _ONE & np.uint64(len(table) - 1)
            for column in range(_COLUMN_COUNT):
                table[slot, column] = old_table[old_slot, column]


def build_vocabulary(
    fields: tuple[StringArray, ...],
    boilerplate_spans: IntArray,
) -> TokenizedBatch:
    """Tokenize a batch of documents and intern its words, in one pass.

    Args:
        fields: FIELD_COUNT columns, each with one string per document.
        boilerplate_spans: Sorted, disjoint byte spans in `fields[TEXT_FIELD].utf8`.

    Returns:
        The tokens of all fields, their vocabulary, and the separators of the text field.
    """
    max_field_bytes = max(int(np.diff(field.offsets).max(initial=0)) for field in fields)
    total_bytes = sum(len(field.utf8) for field in fields)
    slot_count = 1 << (total_bytes // _BYTES_PER_INITIAL_SLOT).bit_length()
    slot_count = min(max(slot_count, _MIN_SLOTS), _MAX_INITIAL_SLOTS)
    # Unlike Numba, NumPy requests huge pages, which save page faults and TLB misses.
    table = allocate_aligned((slot_count, _COLUMN_COUNT), np.uint64)
    # Buffers are sized for the worst case. Untouched pages are never committed to memory.
    spans = np.empty((max_field_bytes + 2, 3), np.int32)
    tokens = np.empty(total_bytes + 1, np.uint32)
    return _tokenize_batch(fields, boilerplate_spans, get_character_classes(), table, spans, tokens)


@compile_kernel
def _tokenize_batch(
    fields: tuple[StringArray, ...],
    boilerplate_spans: IntArray,
    classes: ByteArray,
    table: HashArray,
    span_buffer: IntArray,
    tokens: NDArray[np.uint32],
) -> TokenizedBatch:
    doc_count, total_bytes = len(fields[TEXT_FIELD].offsets) - 1, len(tokens) - 1
    token_offsets = np.zeros(doc_count * FIELD_COUNT + 1, np.int64)
    word_utf8 = np.empty(3 * total_bytes + 1, np.uint8)
    word_offsets = np.empty(total_bytes + 2, np.int64)
    separators = np.empty(2 * total_bytes + 1, np.uint8)
    separator_offsets = np.zeros(doc_count + 1, np.int64)
    keys = np.empty((_BATCH_SIZE, 3), np.uint64)
    word_offsets[0] = token_count = word_count = boilerplate_cursor = 0
    for field_index in range(doc_count * FIELD_COUNT):
        document, field = field_index // FIELD_COUNT, field_index % FIELD_COUNT
        column = fields[field]
        field_start = to_signed(column.offsets[document])
        utf8 = column.utf8[field_start : column.offsets[document + 1]]
        spans = span_buffer[: scan_tokens(utf8, classes, span_buffer)]
        for batch_start in range(0, len(spans), _BATCH_SIZE):
            batch = spans[batch_start : batch_start + _BATCH_SIZE]
            while 2 * (word_count + len(batch)) > len(table):
                old_table = table
                table = np.zeros((2 * len(table), _COLUMN_COUNT), np.uint64)
                _rehash_table(old_table, table)
            _compute_keys(utf8, batch, table, keys)
            batch_tokens = tokens[token_count + batch_start :]
            word_count = _intern_words(
                utf8, batch, keys, table, word_utf8, word_offsets, word_count, batch_tokens
            )
        if field == TEXT_FIELD:
            boilerplate_cursor = _flag_boilerplate(
                spans, field_start, boilerplate_spans, boilerplate_cursor, tokens[token_count:]
            )
            separator_offsets[document + 1] = _append_separators(
                utf8, spans, separators, separator_offsets[document]
            )
        token_count += len(spans)
        token_offsets[field_index + 1] = token_count
    word_freqs = np.empty(word_count, np.int32)
    for slot in range(len(table)):
        if table[slot, _KEY_HEAD]:
            word_freqs[table[slot, _WORD_ID]] = table[slot, _WORD_FREQ]
    return TokenizedBatch(
        tokens=tokens[:token_count],
        token_offsets=token_offsets,
        word_utf8=word_utf8,
        word_offsets=word_offsets[: word_count + 1],
        word_freqs=word_freqs,
        separators=separators[: separator_offsets[-1]],
        separator_offsets=separator_offsets,
    )
