"""Vector operations on one block of BLOCK_SIZE float32 scores, which LLVM leaves scalar.

They check no bounds: the whole block must lie in the array.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from websom.codec.postings import BLOCK_SIZE
from websom.core.arrays import FloatArray


def _load_block(context: Any, builder: Any, array_type: Any, arguments: Any, element: Any) -> Any:
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    block_type = ir.VectorType(element, BLOCK_SIZE)
    address = builder.bitcast(builder.gep(data, [arguments[1]]), block_type.as_pointer())
    return builder.load(address, align=4, typ=block_type)


def _define_block_max(_: Any, scores: Any, start: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Non-negative floats order as their bits do, and an integer maximum has no NaN case.
        bits = _load_block(context, builder, scores, arguments, cgutils.int32_t)
        function_type = ir.FunctionType(cgutils.int32_t, [bits.type])
        name = f"llvm.vector.reduce.smax.v{BLOCK_SIZE}i32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.bitcast(builder.call(function, [bits]), ir.FloatType())

    return numba.float32(scores, numba.intp), generate_code


def _define_block_comparison(_: Any, scores: Any, start: Any, threshold: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _load_block(context, builder, scores, arguments, ir.FloatType())
        first = builder.insert_element(block.type(None), arguments[2], cgutils.int32_t(0))
        zeros = ir.VectorType(cgutils.int32_t, BLOCK_SIZE)(None)
        is_above = builder.fcmp_ordered(">", block, builder.shuffle_vector(first, first, zeros))
        return builder.bitcast(is_above, ir.IntType(BLOCK_SIZE))

    return numba.int64(scores, numba.intp, numba.float32), generate_code


def _define_bit_count(_: Any, bits: Any) -> tuple[Any, Any]:
    return numba.int64(numba.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


count_bits: Callable[[int], int] = intrinsic(_define_bit_count)
# The maximum of `scores[start : start + BLOCK_SIZE]`, none of which is negative.
compute_block_max: Callable[[FloatArray, int], np.float32] = intrinsic(_define_block_max)
# An integer whose bit i is `scores[start + i] > threshold`.
compare_block: Callable[[FloatArray, int, Any], int] = intrinsic(_define_block_comparison)
# The index of the lowest set bit.
find_first_bit: Callable[[int], int] = trailing_zeros
