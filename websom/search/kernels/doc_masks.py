"""Build and count masks of documents. Each loop replaces several slower NumPy passes."""

import numpy as np

from websom.core.arrays import BoolArray, IntArray
from websom.core.jit import compile_kernel, to_unsigned


@compile_kernel
def mark_rows(mask: BoolArray, doc_ids: IntArray, offsets: IntArray, passes: BoolArray) -> None:
    """Set `mask` at the `doc_ids` of each CSR row that `passes`."""
    for row in range(len(passes)):
        if passes[row]:
            for index in range(offsets[row], offsets[row + 1]):
                mask[to_unsigned(doc_ids[to_unsigned(index)])] = True


@compile_kernel
def add_cell_counts(counts: IntArray, cells: IntArray, mask: BoolArray) -> None:
    """Increment `counts[cells[i]]` for each `i` at which `mask` is set."""
    for index in range(len(cells)):
        counts[to_unsigned(cells[index])] += mask[index]


@compile_kernel
def sum_tile_counts(cell_counts: IntArray, tile_cells: IntArray) -> IntArray:
    """Return the sum of `cell_counts` over each row of `tile_cells`, in which -1 is no cell."""
    tile_counts = np.zeros(len(tile_cells), np.int64)
    for tile in range(len(tile_cells)):
        for cell in tile_cells[tile]:
            tile_counts[tile] += cell_counts[cell] if cell >= 0 else 0
    return tile_counts
