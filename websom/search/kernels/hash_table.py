"""A map from non-negative int32 keys to int32 values, by open addressing with linear probing.

The table is a (capacity, 2) array of (key + 1, value). A zero in the first column is a free slot.
"""

import numpy as np

from websom.core.arrays import IntArray
from websom.core.jit import compile_inline, compile_internal, to_signed, to_unsigned


@compile_internal
def create_hash_table(min_capacity: int) -> IntArray:
    """Return an empty table. It never grows, so `min_capacity` must exceed the key count."""
    capacity = 64
    while capacity < min_capacity:
        capacity *= 2
    return np.zeros((capacity, 2), np.int32)


@compile_inline
def _find_slot(table: IntArray, key: int) -> int:
    """Return the slot that holds `key`, or the free one where it belongs."""
    slot = to_unsigned(key * 0x9E3779B1 >> 12 & len(table) - 1)
    while table[slot, 0] != 0 and table[slot, 0] != key + 1:
        slot = to_unsigned(to_signed(slot) + 1 & len(table) - 1)
    return slot


@compile_inline
def put_value(table: IntArray, key: int, value: int) -> None:
    slot = _find_slot(table, key)
    table[slot, 0], table[slot, 1] = key + 1, value


@compile_inline
def get_value(table: IntArray, key: int) -> int:
    """Return the value of `key`, or -1."""
    slot = _find_slot(table, key)
    return to_signed(table[slot, 1]) if table[slot, 0] else -1


@compile_inline
def clear_hash_table(table: IntArray) -> None:
    for slot in range(len(table)):
        table[slot, 0] = 0
