"""Find a phrase in token streams: a SIMD scan for its rarest word, verified in both directions."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from websom.analysis.token_stream import TokenCodes, is_token_start, read_token
from websom.analysis.vocabulary import FIELD_COUNT, FLAG_BITS
from websom.core.arrays import BoolArray, IntArray
from websom.core.jit import compile_inline, compile_kernel, prefetch, to_signed, to_unsigned

BLOCK_CODES = 64

_WORD_BITS = 0xFFFF >> FLAG_BITS << FLAG_BITS  # of a token's last code
_TARGET_COUNT = 4  # words that one pass looks for
_PREFETCH_DISTANCE = 4  # documents
_CODES_PER_CACHE_LINE, _MAX_PREFETCHED_CODES = 32, 320


def _define_block_search(_: Any, codes: Any, start: Any, targets: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block_type = ir.VectorType(ir.IntType(16), BLOCK_CODES)
        data = context.make_array(codes)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), block_type.as_pointer())
        block = builder.load(address, align=2, typ=block_type)
        block = builder.and_(block, block_type([_WORD_BITS] * BLOCK_CODES))
        zeros = ir.VectorType(cgutils.int32_t, BLOCK_CODES)(None)
        is_found = ir.VectorType(cgutils.bool_t, BLOCK_CODES)(None)
        for target in cgutils.unpack_tuple(builder, arguments[2]):
            code = builder.trunc(target, ir.IntType(16))
            first = builder.insert_element(block_type(None), code, cgutils.int32_t(0))
            repeated = builder.shuffle_vector(first, first, zeros)
            is_found = builder.or_(is_found, builder.icmp_unsigned("==", block, repeated))
        return builder.bitcast(is_found, ir.IntType(BLOCK_CODES))

    return numba.uint64(codes, numba.intp, targets), generate_code


# Bit i tells whether `codes[start + i]`, without its flags, is the low half of one of `targets`.
_search_block: Callable[[TokenCodes, int, Any], Any] = intrinsic(_define_block_search)


@compile_kernel
def mark_phrase(
    codes: TokenCodes,
    offsets: IntArray,
    compound_mask: BoolArray,
    word_ids: IntArray,
    word_offsets: IntArray,
    anchor: int,
    docs: IntArray,
    is_found: BoolArray,
) -> None:
    """Set `is_found` for each of `docs` that has a phrase within one field.

    Args:
        codes, offsets: Of the segment's token stream. `codes` has at least BLOCK_CODES elements.
        compound_mask: By word id, whether a phrase skips the word.
        word_ids, word_offsets: CSR rows: the spellings of each word of the phrase.
        anchor: The position in the phrase of the word to scan for.
        docs: The segment doc ids to search, ascending.
        is_found: By segment doc id.
    """
    last = word_offsets[anchor + 1] - 1
    for first in range(word_offsets[anchor], last + 1, _TARGET_COUNT):
        targets = (
            word_ids[first] << FLAG_BITS,
            word_ids[min(first + 1, last)] << FLAG_BITS,
            word_ids[min(first + 2, last)] << FLAG_BITS,
            word_ids[min(first + 3, last)] << FLAG_BITS,
        )
        for index in range(len(docs)):
            prefetch_row = docs[min(index + _PREFETCH_DISTANCE, len(docs) - 1)] * FIELD_COUNT
            start = to_signed(offsets[prefetch_row])
            end = min(offsets[prefetch_row + FIELD_COUNT], start + _MAX_PREFETCHED_CODES)
            while start < end:
                prefetch(codes, start)
                start += _CODES_PER_CACHE_LINE
            doc = docs[index]
            if not is_found[doc]:
                is_found[doc] = _search_document(
                    codes, offsets, compound_mask, word_ids, word_offsets, anchor, targets, doc
                )


@compile_inline
def _search_document(
    codes: TokenCodes,
    offsets: IntArray,
    compound_mask: BoolArray,
    word_ids: IntArray,
    word_offsets: IntArray,
    anchor: int,
    targets: Any,
    doc: int,
) -> bool:
    row = doc * FIELD_COUNT
    stop = offsets[row + FIELD_COUNT]
    for block_start in range(offsets[row], stop, BLOCK_CODES):
        loaded_start = min(block_start, len(codes) - BLOCK_CODES)
        bits = _search_block(codes, loaded_start, targets) >> np.uint64(block_start - loaded_start)
        while bits:
            end = block_start + np.int64(trailing_zeros(bits)) + 1  # of a possible anchor token
            if end > stop:
                return False
            bits &= bits - np.uint64(1)
            while offsets[to_unsigned(row + 1)] < end:
                row += 1
            field = np.int64(offsets[to_unsigned(row)]), np.int64(offsets[to_unsigned(row + 1)])
            if _match_around(codes, field, compound_mask, word_ids, word_offsets, anchor, end):
                return True
    return False


@compile_inline
def _match_around(
    codes: TokenCodes,
    field: Any,
    compound_mask: BoolArray,
    word_ids: IntArray,
    word_offsets: IntArray,
    anchor: int,
    end: Any,
) -> bool:
    """Return whether the phrase is within the range `field`, with its anchor ending at `end`."""
    field_start, field_stop = field
    if not is_token_start(codes, field_start, end):
        return False
    position = anchor + 1
    offset = end
    while position < len(word_offsets) - 1:
        if offset == field_stop:
            return False
        token, offset = read_token(codes, offset)
        if _has_word(word_ids, word_offsets, position, token >> FLAG_BITS):
            position += 1
        elif not compound_mask[to_unsigned(token >> FLAG_BITS)]:
            return False
    position, offset = anchor, end
    while position >= 0:
        if offset == field_start:
            return False
        offset -= 1 if is_token_start(codes, field_start, offset - 1) else 2
        word_id = read_token(codes, offset)[0] >> FLAG_BITS
        if _has_word(word_ids, word_offsets, position, word_id):
            position -= 1
        elif position == anchor or not compound_mask[to_unsigned(word_id)]:
            return False
    return True


@compile_inline
def _has_word(word_ids: IntArray, word_offsets: IntArray, position: int, word_id: int) -> bool:
    index, stop = word_offsets[to_unsigned(position)], word_offsets[to_unsigned(position + 1)]
    while index < stop and word_ids[to_unsigned(index)] != word_id:
        index += 1
    return bool(index < stop)
