"""SIMD kernels of the BMU search: score samples against tiles of 16 nodes, and select the top k.

A node is a cell or, on a coarser level, the centroid of a tile. A tile is stored as
(dimensions, 16), so one vector instruction advances all its nodes and no sum crosses lanes. Numba
cannot keep such vectors in registers, so two steps are intrinsics in LLVM's portable vector types.
They compile to AVX2, AVX-512 or NEON, depending on the CPU.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from websom.core.arrays import FloatArray, IntArray
from websom.core.jit import compile_kernel

TILE_SIZE = 16
_GROUP_SIZE = 4  # samples scored at once: enough independent accumulators to hide the FMA latency
_FLOAT = ir.FloatType()
_FLOAT_VECTOR = ir.VectorType(_FLOAT, TILE_SIZE)
_INT_VECTOR = ir.VectorType(ir.IntType(32), TILE_SIZE)
_define_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, *indices: Any) -> Any:
    """Emit the address of the first element of `array[indices]`."""
    view = context.make_array(array_type)(context, builder, array)
    full_index = [*indices, *[cgutils.intp_t(0)] * (array_type.ndim - len(indices))]
    return cgutils.get_item_pointer(context, builder, array_type, view, full_index)


def _emit_vector_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer()), align=4)


def _emit_vector_store(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer()), align=4)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.VectorType(scalar.type, TILE_SIZE)(None)
    first_lane = builder.insert_element(zeros, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first_lane, first_lane, _INT_VECTOR(None))


def _emit_call(builder: Any, name: str, return_type: Any, *args: Any, **options: Any) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, args, **options)


@_define_intrinsic
def _score_group(
    typing_context: Any, tiles: Any, tile: Any, samples: Any, group: Any, cosine: Any, out: Any
) -> Any:
    """Set `out[probe] = samples[sample] @ tiles[tile]` for each (sample, probe) row of `group`.

    If `cosine` is false, the scores are negative squared distances.
    """

    def emit_body(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # (Numba type, LLVM value) of each argument.
        tiles_arg, (_, tile_index), samples_arg, group_arg, (_, is_cosine), out_arg = zip(
            signature.args, args, strict=True
        )

        def emit_row_pointers(array_arg: Any, group_column: int) -> list[Any]:
            pointers = []
            for member in range(_GROUP_SIZE):
                entry = cgutils.intp_t(member), cgutils.intp_t(group_column)
                row = builder.load(_emit_pointer(context, builder, *group_arg, *entry))
                pointers.append(_emit_pointer(context, builder, *array_arg, row))
            return pointers

        sample_rows, out_rows = emit_row_pointers(samples_arg, 0), emit_row_pointers(out_arg, 1)
        accumulators = [cgutils.alloca_once_value(builder, _FLOAT_VECTOR(None)) for _ in out_rows]
        samples_type, samples_value = samples_arg
        samples_shape = context.make_array(samples_type)(context, builder, samples_value).shape

        def emit_dimension_loop(euclidean: bool) -> None:
            with cgutils.for_range(builder, builder.extract_value(samples_shape, 1)) as loop:
                pointer = _emit_pointer(context, builder, *tiles_arg, tile_index, loop.index)
                nodes = _emit_vector_load(builder, pointer)
                for row, accumulator in zip(sample_rows, accumulators, strict=True):
                    value = _emit_broadcast(builder, builder.load(builder.gep(row, [loop.index])))
                    factors = value, nodes
                    if euclidean:
                        # |x|^2 - 2xy + |y|^2 would cancel for close points far from the origin.
                        difference = builder.fsub(value, nodes)
                        factors = builder.fneg(difference), difference
                    operands = *factors, builder.load(accumulator)
                    total = _emit_call(builder, "llvm.fmuladd.v16f32", _FLOAT_VECTOR, *operands)
                    builder.store(total, accumulator)

        with builder.if_else(is_cosine) as (cosine_branch, euclidean_branch):
            with cosine_branch:
                emit_dimension_loop(euclidean=False)
            with euclidean_branch:
                emit_dimension_loop(euclidean=True)
        for row, accumulator in zip(out_rows, accumulators, strict=True):
            _emit_vector_store(builder, builder.load(accumulator), row)

    return types.void(tiles, types.intp, samples, group, types.boolean, out), emit_body


@_define_intrinsic
def _find_argmax(typing_context: Any, scores: Any, first_row: Any, row_count: Any) -> Any:
    """Return `scores[first_row : first_row + row_count].argmax()`, without data-dependent jumps."""

    def emit_body(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scores_value, first_row_value, row_count_value = args
        lanes = _INT_VECTOR(list(range(TILE_SIZE)))
        # For each lane: the maximum so far, its flat index, and the flat index of this iteration.
        max_scores = cgutils.alloca_once_value(builder, _FLOAT_VECTOR([-np.inf] * TILE_SIZE))
        max_indices = cgutils.alloca_once_value(builder, lanes)
        next_indices = cgutils.alloca_once_value(builder, lanes)
        with cgutils.for_range(builder, row_count_value) as loop:
            row = builder.add(first_row_value, loop.index)
            pointer = _emit_pointer(context, builder, signature.args[0], scores_value, row)
            row_scores = _emit_vector_load(builder, pointer)
            indices = builder.load(next_indices)
            is_greater = builder.fcmp_ordered(">", row_scores, builder.load(max_scores))
            for variable, value in (max_scores, row_scores), (max_indices, indices):
                builder.store(builder.select(is_greater, value, builder.load(variable)), variable)
            builder.store(builder.add(indices, _INT_VECTOR([TILE_SIZE] * TILE_SIZE)), next_indices)
        lane_maxima = builder.load(max_scores)
        maximum = _emit_call(
            builder, "llvm.vector.reduce.fmax.v16f32", _FLOAT, lane_maxima, fastmath=["nnan"]
        )
        # Ties go to the lowest index. -1 is the largest unsigned value.
        is_lower = builder.fcmp_ordered("<", lane_maxima, _emit_broadcast(builder, maximum))
        indices = builder.select(is_lower, _INT_VECTOR([-1] * TILE_SIZE), builder.load(max_indices))
        return _emit_call(builder, "llvm.vector.reduce.umin.v16i32", cgutils.int32_t, indices)

    return types.int32(scores, types.intp, types.intp), emit_body


@compile_kernel
def scan_tiles(
    samples: FloatArray,
    beam: IntArray,
    tiles: FloatArray,
    tile_nodes: IntArray,
    cosine: bool,
    top_nodes: IntArray,
    top_scores: FloatArray,
) -> None:
    """Find each sample's top k nodes within the tiles of its beam.

    A probe is a (sample, tile) pair, numbered by its flat index in `beam`. Probes are grouped by
    tile with a counting sort, so that a tile is fetched from memory once for all its samples.

    Args:
        samples: Shape (n, d).
        beam: Shape (n, beam width): the tiles to scan for each sample.
        tiles: Shape (tiles, d, 16), from `pack_tiles`.
        tile_nodes: Shape (tiles, 16): node ids, or -1 outside the grid.
        cosine: Whether to score by dot product, or else by negative squared distance.
        top_nodes: Output, shape (n, k): node ids, best first, padded with -1.
        top_scores: Output, shape (n, k): their scores.
    """
    beam_width = beam.shape[1]
    tile_offsets = np.zeros(len(tiles) + 2, np.int32)
    for sample in range(len(samples)):
        for rank in range(beam_width):
            tile_offsets[beam[sample, rank] + 2] += 1
    for tile in range(len(tiles)):
        tile_offsets[tile + 2] += tile_offsets[tile + 1]
    probes = np.empty((beam.size, 2), np.int32)  # (sample, probe), sorted by tile
    for sample in range(len(samples)):
        for rank in range(beam_width):
            slot = tile_offsets[beam[sample, rank] + 1]
            probes[slot, 0], probes[slot, 1] = sample, sample * beam_width + rank
            tile_offsets[beam[sample, rank] + 1] = slot + 1

    group = np.empty((_GROUP_SIZE, 2), np.intp)
    probe_scores = np.empty((beam.size, TILE_SIZE), np.float32)
    for tile in range(len(tiles)):
        start, end = tile_offsets[tile], tile_offsets[tile + 1]
        for first in range(start, end, _GROUP_SIZE):
            for member in range(_GROUP_SIZE):
                slot = first + member if first + member < end else first  # pad by repeating
                group[member, 0], group[member, 1] = probes[slot, 0], probes[slot, 1]
            _score_group(tiles, tile, samples, group, cosine, probe_scores)
        if start < end and tile_nodes[tile, TILE_SIZE - 1] < 0:
            for probe_slot in range(start, end):
                for lane in range(TILE_SIZE):
                    if tile_nodes[tile, lane] < 0:
                        probe_scores[probes[probe_slot, 1], lane] = -np.inf

    for rank in range(top_nodes.shape[1]):
        for sample in range(len(samples)):
            first_probe = sample * beam_width
            flat_index = _find_argmax(probe_scores, first_probe, beam_width)
            beam_rank, lane = flat_index // TILE_SIZE, flat_index % TILE_SIZE
            score = top_scores[sample, rank] = probe_scores[first_probe + beam_rank, lane]
            node = tile_nodes[beam[sample, beam_rank], lane] if score > -np.inf else -1
            top_nodes[sample, rank] = node
            probe_scores[first_probe + beam_rank, lane] = -np.inf


@compile_kernel
def pack_tiles(
    vectors: FloatArray,
    tile_nodes: IntArray,
    cosine: bool,
    tiles: FloatArray,
    centroids: FloatArray,
) -> None:
    """Transpose node vectors into the layout of `scan_tiles`, and average each tile.

    Args:
        vectors: Shape (nodes, d).
        tile_nodes: Shape (tiles, 16): node ids, or -1 outside the grid.
        cosine: Whether to normalize the centroids.
        tiles: Output, shape (tiles, d, 16).
        centroids: Output, shape (tiles, d).
    """
    for tile in range(len(tile_nodes)):
        divisor = 0.0  # the node count, or the norm on a cosine map
        for j in range(vectors.shape[1]):
            centroids[tile, j] = 0
        for lane in range(TILE_SIZE):
            # A lane outside the grid repeats the tile's first node, which is always inside.
            node = tile_nodes[tile, lane if tile_nodes[tile, lane] >= 0 else 0]
            for j in range(vectors.shape[1]):
                tiles[tile, j, lane] = vectors[node, j]
            if tile_nodes[tile, lane] >= 0:
                divisor += 1
                for j in range(vectors.shape[1]):
                    centroids[tile, j] += vectors[node, j]
        if cosine:
            squared_norm = 1e-30
            for j in range(vectors.shape[1]):
                squared_norm += centroids[tile, j] * centroids[tile, j]
            divisor = np.sqrt(squared_norm)
        for j in range(vectors.shape[1]):
            centroids[tile, j] *= np.float32(1 / divisor)
