"""Searches in sorted arrays, for kernels."""

from typing import Any

import numpy as np

from websom.core.arrays import Array, HashArray
from websom.core.jit import compile_inline, to_unsigned


@compile_inline
def find_lower_bound(sorted_values: Array, target: Any) -> int:
    """Branchless binary search: the first index with a value >= `target`, or else the last."""
    low = 0
    count = len(sorted_values)
    while count > 1:
        half = count >> 1
        low += half * (sorted_values[to_unsigned(low + half - 1)] < target)
        count -= half
    return low


@compile_inline
def estimate_hash_index(hashes: HashArray, target: np.uint64) -> int:
    """Return the index that `target` would have if the sorted `hashes` were evenly spaced."""
    return int(np.float64(target) * 2.0**-64 * (len(hashes) - 1))


@compile_inline
def find_hash(hashes: HashArray, target: np.uint64) -> int:
    """Return the index of `target` in the sorted `hashes`, or -1.

    Hashes are uniform, so two interpolations end within a few elements of the right index.
    """
    count = len(hashes)
    if not count:
        return -1
    index = estimate_hash_index(hashes, target)
    for _ in range(2):
        gap = (np.float64(target) - np.float64(hashes[to_unsigned(index)])) * 2.0**-64
        index = min(max(index + int(gap * count), 0), count - 1)
    while index > 0 and hashes[to_unsigned(index)] > target:
        index -= 1
    while index < count - 1 and hashes[to_unsigned(index)] < target:
        index += 1
    return index if hashes[to_unsigned(index)] == target else -1
