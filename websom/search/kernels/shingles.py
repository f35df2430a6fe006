"""Kernels on shingles: hashes of consecutive terms. They compare texts across segments."""

import numpy as np
from numpy.typing import NDArray

from websom.analysis.token_stream import TokenCodes, read_token
from websom.analysis.vocabulary import FLAG_BITS
from websom.core.arrays import BoolArray, HashArray, IntArray
from websom.core.jit import compile_inline, compile_kernel, to_signed

Sketches = NDArray[np.uint16]  # one row of SKETCH_SIZE bins for each text

SKETCH_SIZE, EMPTY_BIN = 64, 0xFFFF
# Numba promotes uint64 arithmetic with a signed operand to float64, so these are typed.
_MULTIPLIER, _ONE = np.uint64(0x9E3779B97F4A7C15), np.uint64(1)
_BIN_SHIFT, _VALUE_SHIFT, _SLOT_SHIFT = np.uint64(58), np.uint64(42), np.uint64(32)


@compile_kernel
def decode_tokens(
    codes: TokenCodes, starts: IntArray, stops: IntArray, compound_mask: BoolArray
) -> IntArray:
    """Return the tokens of the ranges `codes[starts[i]:stops[i]]`, without overlaid compounds."""
    tokens = np.empty((stops - starts).sum(), np.int64)
    count = 0
    for index in range(len(starts)):
        offset = to_signed(starts[index])
        while offset < stops[index]:
            token, offset = read_token(codes, offset)
            tokens[count] = token
            count += not compound_mask[token >> FLAG_BITS]
    return tokens[:count]


@compile_kernel
def compute_sketches(
    codes: TokenCodes,
    starts: IntArray,
    stops: IntArray,
    compound_mask: BoolArray,
    word_term_ids: IntArray,
    term_hashes: HashArray,
) -> Sketches:
    """Return the one-permutation MinHash of the 3-term shingles of each range of `codes`."""
    sketches = np.full((len(starts), SKETCH_SIZE), EMPTY_BIN, np.uint16)
    for row in range(len(starts)):
        offset = to_signed(starts[row])
        unigram = np.uint64(0)
        bigram = np.uint64(0)
        while offset < stops[row]:
            token, offset = read_token(codes, offset)
            if not compound_mask[token >> FLAG_BITS]:
                term = term_hashes[word_term_ids[token >> FLAG_BITS]]
                shingle = (bigram + term) * _MULTIPLIER
                unigram, bigram = term * _MULTIPLIER, (unigram + term) * _MULTIPLIER
                column = shingle >> _BIN_SHIFT
                value = np.uint16(shingle >> _VALUE_SHIFT)
                sketches[row, column] = min(sketches[row, column], value)
    return sketches


@compile_kernel
def compare_sketches(
    first: Sketches, first_rows: IntArray, second: Sketches, second_rows: IntArray
) -> NDArray[np.float64]:
    """Estimate the Jaccard similarity of each pair of a row of `first` and one of `second`."""
    similarities = np.empty(len(first_rows))
    for index in range(len(first_rows)):
        sketch = first[first_rows[index]]
        other = second[second_rows[index]]
        equal_count = empty_count = 0
        for column in range(SKETCH_SIZE):
            equal_count += sketch[column] == other[column]
            empty_count += (sketch[column] & other[column]) == EMPTY_BIN
        similarities[index] = (equal_count - empty_count) / max(SKETCH_SIZE - empty_count, 1)
    return similarities


@compile_kernel
def hash_texts(
    codes: TokenCodes,
    starts: IntArray,
    stops: IntArray,
    compound_mask: BoolArray,
    word_term_ids: IntArray,
    term_hashes: HashArray,
) -> HashArray:
    """Return a hash of the whole term sequence of each range of `codes`."""
    hashes = np.zeros(len(starts), np.uint64)
    for row in range(len(starts)):
        offset = to_signed(starts[row])
        value = np.uint64(0)
        while offset < stops[row]:
            token, offset = read_token(codes, offset)
            if not compound_mask[token >> FLAG_BITS]:
                value = (value + term_hashes[word_term_ids[token >> FLAG_BITS]]) * _MULTIPLIER
                value ^= value >> _SLOT_SHIFT
        hashes[row] = value
    return hashes


@compile_kernel
def match_shingles(first: HashArray, second: HashArray, size: int) -> tuple[BoolArray, BoolArray]:
    """Return for both term sequences which terms lie in a shared shingle of `size` terms."""
    capacity = 16
    while capacity < 2 * len(first):
        capacity *= 2
    table, is_shared = np.zeros(capacity, np.uint64), np.zeros(capacity, np.bool_)
    slots = np.empty(max(len(first) - size + 1, 0), np.int64)
    for start in range(len(slots)):
        shingle = _hash_terms(first, start, start + size)
        slots[start] = _find_slot(table, shingle)
        table[slots[start]] = shingle
    first_mask, second_mask = np.zeros(len(first), np.bool_), np.zeros(len(second), np.bool_)
    for start in range(len(second) - size + 1):
        slot = _find_slot(table, _hash_terms(second, start, start + size))
        if table[slot]:
            is_shared[slot] = True
            for index in range(start, start + size):
                second_mask[index] = True
    for start in range(len(slots)):
        if is_shared[slots[start]]:
            for index in range(start, start + size):
                first_mask[index] = True
    return first_mask, second_mask


@compile_kernel
def find_unmatched_runs(terms: HashArray, is_matched: BoolArray) -> IntArray:
    """Return a row for each maximal run of unmatched terms.

    Its columns are the start, the stop, and the hashes of the two terms before and after it.
    """
    runs = np.empty((len(terms) // 2 + 1, 4), np.int64)
    count = 0
    start = 0
    for stop in range(len(terms) + 1):
        if stop == len(terms) or is_matched[stop]:
            if start < stop:
                runs[count, 0], runs[count, 1] = start, stop
                runs[count, 2] = _hash_terms(terms, max(start - 2, 0), start) >> _ONE
                runs[count, 3] = _hash_terms(terms, stop, min(stop + 2, len(terms))) >> _ONE
                count += 1
            start = stop + 1
    return runs[:count]


@compile_inline
def _hash_terms(terms: HashArray, start: int, stop: int) -> np.uint64:
    """Hash `terms[start:stop]` to a value that is not 0."""
    value = np.uint64(0)
    for index in range(start, stop):
        value = (value + terms[index]) * _MULTIPLIER
    return value | _ONE


@compile_inline
def _find_slot(table: HashArray, key: np.uint64) -> int:
    """Return the slot of `key` in an open-addressing table, or else the empty slot for it."""
    slot = int(np.int64(key >> _SLOT_SHIFT)) & (len(table) - 1)
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot
