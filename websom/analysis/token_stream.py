"""The token stream: a language-independent forward index of word ids, in a variable-length code.

Together with the separators it reproduces each text exactly, so the text is not stored twice.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.boilerplate import find_boilerplate
from websom.analysis.vocabulary import (
    BIGRAM_MARKER,
    BOILERPLATE_FLAG,
    BREAK_FLAG,
    FIELD_COUNT,
    FLAG_BITS,
    MAX_WORD_BYTES,
    SPACED_WORD_MARKER,
    TEXT_FIELD,
    build_vocabulary,
)
from websom.core.arrays import ByteArray, IntArray, StringArray, make_readonly, narrow_offsets
from websom.core.jit import compile_inline, compile_kernel, to_signed, to_unsigned

TokenCodes = NDArray[np.uint16]

# A token below this is one code. Any other is two: `_ESCAPE_CODE + (token >> 16)`, then its low
# 16 bits.
_ESCAPE_CODE = 0xF000


class FieldRanges(NamedTuple):
    """Rows of FIELD_COUNT ranges of token codes. Ranges may overlap, in any order."""

    starts: IntArray  # into `TokenStream.codes`, indexed by `row * FIELD_COUNT + field`
    stops: IntArray  # exclusive, indexed like `starts`

    def select(self, rows: IntArray) -> FieldRanges:
        """Return the ranges of `rows`, in that order."""
        return FieldRanges(*(offsets.reshape(-1, FIELD_COUNT)[rows].ravel() for offsets in self))


class TokenStream(NamedTuple):
    """The tokens of each field of each document. Decode them with `read_token`."""

    words: StringArray  # surface forms by word id, in descending order of frequency
    word_freqs: IntArray  # occurrences of each word
    codes: TokenCodes
    offsets: IntArray  # into `codes`, indexed by `segment_doc_id * FIELD_COUNT + field`

    @property
    def doc_count(self) -> int:
        """The number of documents."""
        return (len(self.offsets) - 1) // FIELD_COUNT

    @property
    def field_ranges(self) -> FieldRanges:
        """The ranges with one row per document."""
        return FieldRanges(self.offsets[:-1], self.offsets[1:])


def tokenize_fields(
    titles: StringArray, texts: StringArray, extras: StringArray, *, is_collection: bool = True
) -> tuple[TokenStream, StringArray]:
    """Tokenize a batch of documents and flag the boilerplate in their texts.

    Args:
        titles: The title of each document.
        texts: The text of each document.
        extras: The searchable id and metadata values of each document.
        is_collection: As for `find_boilerplate`.

    Returns:
        The token stream, and the separators of each text, which `restore_text` requires.
    """
    boilerplate_spans = find_boilerplate(texts.utf8, texts.offsets, is_collection=is_collection)
    batch = build_vocabulary((titles, texts, extras), boilerplate_spans)

    # Renumber the words by frequency rank, so that most tokens fit in one code.
    order = np.argsort(-batch.word_freqs, kind="stable")
    word_ranks = np.empty(len(order), np.int32)
    word_ranks[order] = np.arange(len(order))
    codes, code_offsets = _encode_tokens(batch.tokens, batch.token_offsets, word_ranks)
    words = StringArray(batch.word_utf8, batch.word_offsets).select(order)
    stream = TokenStream(
        words=StringArray(words.utf8, narrow_offsets(words.offsets)),
        word_freqs=batch.word_freqs[order],
        codes=make_readonly(codes),
        offsets=narrow_offsets(code_offsets),
    )
    return stream, StringArray(batch.separators, batch.separator_offsets)


def tokenize_texts(texts: list[str]) -> TokenStream:
    """Return the token stream of `texts`, as documents with empty title and extra fields."""
    empty = StringArray.from_strings([""] * len(texts))
    stream, _ = tokenize_fields(empty, StringArray.from_strings(texts), empty, is_collection=False)
    return stream


@compile_inline
def read_token(codes: TokenCodes, offset: int) -> tuple[int, int]:
    """Decode one token. Callable only from a kernel.

    Args:
        codes: `TokenStream.codes`.
        offset: The index of the token's first code.

    Returns:
        The token, `word_id << FLAG_BITS | flags`, and the offset of the next token.
    """
    code = to_signed(codes[to_unsigned(offset)])
    if code < _ESCAPE_CODE:
        return int(code), offset + 1
    return int((code - _ESCAPE_CODE) << 16 | codes[to_unsigned(offset + 1)]), offset + 2


@compile_inline
def is_token_start(codes: TokenCodes, start: int, offset: int) -> bool:
    """Return whether a token starts at `offset`, given that one does at `start <= offset`.

    A code below the escape codes always ends a token, so the run of higher ones after it is pairs.
    """
    run_start = offset
    while run_start > start and codes[to_unsigned(run_start - 1)] >= _ESCAPE_CODE:
        run_start -= 1
    return (offset - run_start) & 1 == 0


def read_first_words(stream: TokenStream, segment_doc_ids: IntArray, field: int) -> list[str]:
    """Return the first word of `field` in each document, or "" where the field has none."""
    indices = segment_doc_ids * FIELD_COUNT + field
    words = [""] * len(indices)
    starts, stops = stream.offsets[indices].tolist(), stream.offsets[indices + 1].tolist()
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        if start < stop:
            if (token := int(stream.codes[start])) >= _ESCAPE_CODE:
                token = (token - _ESCAPE_CODE) << 16 | int(stream.codes[start + 1])
            words[row] = stream.words.get(token >> FLAG_BITS)
    return words


def restore_text(stream: TokenStream, segment_doc_id: int, separators: bytes) -> bytes:
    """Reconstruct the text of a document.

    Args:
        stream: The token stream that contains the document.
        segment_doc_id: The index of the document in `stream`.
        separators: The document's separators, from `tokenize_fields`.

    Returns:
        The original text as UTF-8, byte for byte.
    """
    code_start = stream.offsets[segment_doc_id * FIELD_COUNT + TEXT_FIELD]
    markers = np.frombuffer(separators, np.uint8)
    words = stream.words
    return _expand_markers(markers, stream.codes, code_start, words.utf8, words.offsets).tobytes()


@compile_kernel
def _expand_markers(
    separators: ByteArray,
    codes: TokenCodes,
    code_start: int,
    word_utf8: ByteArray,
    word_offsets: IntArray,
) -> ByteArray:
    """Copy `separators`, replacing each marker with the word of the next token."""
    text = np.empty(4 * len(separators) + 2 * MAX_WORD_BYTES, np.uint8)
    size = 0
    code_offset = to_signed(code_start)
    for index in range(len(separators)):
        if size + MAX_WORD_BYTES + 1 > len(text):
            old_text = text
            text = np.empty(2 * len(text), np.uint8)
            _copy_bytes(old_text, to_signed(0), size, text, to_signed(0))
        if separators[index] < BIGRAM_MARKER:  # the lowest marker
            text[size], size = separators[index], size + 1
            continue
        token, code_offset = read_token(codes, code_offset)
        if separators[index] != BIGRAM_MARKER:
            text[size] = ord(" ")  # overwritten unless the marker includes a space
            size += separators[index] == SPACED_WORD_MARKER
            word_id = token >> FLAG_BITS
            start, stop = word_offsets[word_id], word_offsets[word_id + 1]
            size = _copy_bytes(word_utf8, to_signed(start), to_signed(stop), text, size)
    return text[:size]


@compile_inline
def _copy_bytes(source: ByteArray, start: int, stop: int, target: ByteArray, size: int) -> int:
    """Append `source[start:stop]` at `target[size]`, and return the new `size`."""
    for index in range(to_unsigned(stop - start)):
        target[to_unsigned(size) + index] = source[to_unsigned(start) + index]
    return size + stop - start


@compile_kernel
def _encode_tokens(
    tokens: NDArray[np.uint32], token_offsets: IntArray, word_ranks: IntArray
) -> tuple[TokenCodes, IntArray]:
    """Encode `tokens` with `word_ranks` as their word ids. Return the codes and their offsets."""
    codes = np.empty(2 * len(tokens), np.uint16)
    code_offsets = np.zeros(len(token_offsets), np.int64)
    code_count = 0
    for field_index in range(len(token_offsets) - 1):
        for index in range(token_offsets[field_index], token_offsets[field_index + 1]):
            flags = tokens[index] & (BREAK_FLAG | BOILERPLATE_FLAG)
            token = word_ranks[tokens[index] >> FLAG_BITS] << FLAG_BITS | flags
            if token >= _ESCAPE_CODE:
                codes[code_count] = _ESCAPE_CODE + (token >> 16)
                code_count += 1
            codes[code_count] = token & 0xFFFF
            code_count += 1
        code_offsets[field_index + 1] = code_count
    return codes[:code_count], code_offsets
