"""Array types and operations.

Variable-length data is kept in compressed sparse row (CSR) layout: one flat array of values, and
`offsets` such that row `i` is `values[offsets[i] : offsets[i + 1]]`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_intdigest

Array = NDArray[Any]
FloatArray = NDArray[np.float32]
IntArray = NDArray[np.integer[Any]]
Int8Array = NDArray[np.int8]
ByteArray = NDArray[np.uint8]
BoolArray = NDArray[np.bool_]
HashArray = NDArray[np.uint64]


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start at a 64-byte cache line."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def normalize_rows(rows: Array) -> FloatArray:
    """Return the rows scaled to unit L2 norm. Zero rows stay zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    norms[norms == 0] = 1
    return np.ascontiguousarray(rows / norms[:, None], dtype=np.float32)


def compute_offsets(lengths: Array | Sequence[int]) -> IntArray:
    """Return the `len(lengths) + 1` CSR offsets of rows with these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def narrow_offsets(offsets: IntArray) -> IntArray:
    """Return the offsets read-only, and as int32 if they fit."""
    return make_readonly(offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets)


def expand_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Return the concatenation of `range(start, start + length)` for each pair."""
    offsets = compute_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def expand_row_indices(offsets: IntArray) -> IntArray:
    """Return the row index of each value of a CSR array."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def find_in_sorted(sorted_values: Array, values: Array) -> IntArray:
    """Return the index of each of `values` in `sorted_values`, or -1."""
    if not len(sorted_values):
        return np.full(len(values), -1, np.int32)
    indices = np.minimum(sorted_values.searchsorted(values), len(sorted_values) - 1)
    return np.where(sorted_values[indices] == values, indices, -1).astype(np.int32)


def is_in_sorted(values: Array, sorted_values: Array) -> BoolArray:
    """Return whether each of `values` is in `sorted_values`."""
    if not len(sorted_values):
        return np.zeros(len(values), np.bool_)
    return np.asarray(sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values)


def find_run_starts(values: Array) -> IntArray:
    """Return the index of the first element of each run of equal `values`."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])


def sort_unique(values: Array) -> Array:
    """Return the sorted unique values. On integers this is many times faster than `np.unique`."""
    ordered = np.sort(values)
    return np.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)], ordered)


def select_top_k(scores: Array, k: int) -> IntArray:
    """Return the indices of the `k` highest scores, descending. Ties go to the lower index."""
    if len(scores) <= k:
        return np.argsort(-scores, kind="stable")
    indices = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def argmax_by_group(groups: IntArray, scores: Array) -> IntArray:
    """Return the index of the highest score in each group, in ascending group order."""
    order = np.lexsort((-scores, groups))
    return np.compress(np.diff(groups[order], prepend=-1) != 0, order)


def hash_bytes(items: Iterable[bytes]) -> HashArray:
    """Return the XXH3-64 of each item. Indexes store these, so the function must never change."""
    return np.fromiter(map(xxh3_64_intdigest, items), np.uint64)


def combine_hashes(first: Array, second: Array) -> HashArray:
    """Return one hash for each pair of hashes. Indexes store these too."""
    hashes = (first.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) ^ second.astype(np.uint64)
    return np.asarray((hashes ^ hashes >> np.uint64(31)) * np.uint64(0xD6E8FEB86659FD93))


def make_readonly(array: Array) -> Array:
    """Return a read-only view: the Numba type of a mapped file, so one compilation serves both."""
    view = array.view()
    view.flags.writeable = False
    return view


class StringArray(NamedTuple):
    """Strings as UTF-8 in CSR layout, which can be memory-mapped."""

    utf8: ByteArray
    offsets: IntArray

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> StringArray:
        """Encode `strings`. Each lone surrogate becomes a question mark."""
        return cls.from_bytes([string.encode(errors="replace") for string in strings])

    @classmethod
    def from_bytes(cls, encoded: Sequence[bytes]) -> StringArray:
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        utf8 = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(utf8, make_readonly(compute_offsets(lengths)))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def get(self, position: int) -> str:
        return str(self.utf8.data[self.offsets[position] : self.offsets[position + 1]], "utf-8")

    def compute_hashes(self) -> HashArray:
        return hash_bytes(self.to_bytes())

    def find_non_ascii(self) -> IntArray:
        """Return the ascending indices of the strings that have a character outside ASCII."""
        first, last = self.offsets[0], self.offsets[-1]
        positions = np.flatnonzero(self.utf8[first:last] >= 0xC0) + first
        return sort_unique(self.offsets.searchsorted(positions, "right") - 1)

    def select(self, indices: IntArray) -> StringArray:
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        utf8 = self.utf8[expand_ranges(starts, lengths)]
        return StringArray(make_readonly(utf8), make_readonly(compute_offsets(lengths)))

    def to_bytes(self) -> list[bytes]:
        utf8 = self.utf8.tobytes()
        return [utf8[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def to_list(self) -> list[str]:
        return list(map(bytes.decode, self.to_bytes()))


class QuantizedVectors(NamedTuple):
    """Symmetric int8 scalar quantization: vector `i` is `codes[i] * scales[i]`."""

    codes: Int8Array
    scales: FloatArray

    @classmethod
    def from_floats(cls, vectors: Array) -> QuantizedVectors:
        scales = (np.abs(vectors).max(axis=1, initial=0) / 127).astype(np.float32)
        codes = np.rint(vectors / np.where(scales > 0, scales, 1)[:, None]).astype(np.int8)
        return cls(make_readonly(codes), make_readonly(scales))

    @property
    def dimensions(self) -> int:
        return int(self.codes.shape[1])

    def select(self, indices: IntArray | slice) -> QuantizedVectors:
        codes, scales = self.codes[indices], self.scales[indices]
        return QuantizedVectors(make_readonly(codes), make_readonly(scales))

    def to_floats(self, indices: IntArray | slice = slice(None)) -> FloatArray:
        return np.multiply(self.codes[indices], self.scales[indices, None], dtype=np.float32)


def concatenate_columns[Columns: tuple[Array, ...]](parts: Sequence[Columns]) -> Columns:
    """Concatenate named tuples of arrays field by field."""
    columns = (make_readonly(np.concatenate(field)) for field in zip(*parts, strict=True))
    return type(parts[0])(*columns)


def map_arrays(function: Callable[[Array], Array], record: Any) -> Any:
    """Apply `function` to each array of `record`: an array, or nested named tuples of arrays."""
    if isinstance(record, tuple):
        return type(record)(*(map_arrays(function, field) for field in record))
    return function(record)


def select_rows[Columns: tuple[Array, ...]](
    columns: Columns, selection: BoolArray | IntArray
) -> Columns:
    """Index each array of a named tuple with the same mask or indices."""
    return type(columns)(*(column[selection] for column in columns))
