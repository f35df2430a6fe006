"""Validation, scaling and chunked conversion of input arrays to the float32 rows of the kernels."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import Array, FloatArray, IntArray
from websom.core.jit import compile_kernel
from websom.errors import InputError

_VALUES_PER_CHUNK = 2**17
_MEDIAN_SAMPLE_SIZE = 1024


def validate_samples(values: ArrayLike, feature_count: int | None = None) -> Array:
    """Check the `X` argument of an estimator.

    Args:
        values: The caller's data.
        feature_count: The required number of columns, or None to accept any but 0.

    Returns:
        A 2-D array of finite real numbers, in its own dtype and uncopied where possible.

    Raises:
        InputError: `values` is sparse, masked, not real, not finite, or has the wrong shape.
    """
    if hasattr(values, "toarray"):
        raise InputError("X is sparse; pass X.toarray() or reduce its dimensions")
    if np.ma.is_masked(values):
        raise InputError("X has masked values; fill or drop them")
    try:
        array = np.asarray(values)
        if array.dtype.type in (np.object_, np.longdouble):
            with np.errstate(over="ignore"):
                array = array.astype(np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"X must be a 2-D array of real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"X must contain real numbers, got dtype {array.dtype}")
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(f"X must have the shape (samples, features), got {array.shape}")
    if feature_count not in (None, array.shape[1]):
        raise InputError(f"X has {array.shape[1]} features, expected {feature_count}")

    def check_finite(chunk: slice) -> None:
        if not (finite_mask := np.isfinite(array[chunk])).all():
            row, column = np.argwhere(~finite_mask)[0] + (chunk.start, 0)
            value = "NaN" if np.isnan(array[row, column]) else "infinity"
            raise InputError(f"X contains {value}, first in row {row}, column {column}")

    if array.dtype.kind == "f":
        parallel_map_chunks(check_finite, len(array), 4 * get_chunk_size(array.shape[1]))
    return array


def convert_to_unit_rows(array: Array) -> FloatArray:
    """Return a float32 copy of a real array with `normalize_in_place` applied.

    Wider types are first scaled by a power of two, so that any finite row survives the cast.
    """
    rows = np.array(array, np.result_type(array.dtype, np.float32), order="C")
    if rows.dtype != np.float32:
        _, exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
        rows = np.ldexp(rows, -exponents, out=rows).astype(np.float32)
    normalize_in_place(rows)
    return rows


@compile_kernel
def normalize_in_place(rows: FloatArray) -> None:
    """Scale `rows` to unit length. Zero rows stay zero.

    Unlike `core.arrays.normalize_rows`, this sums the squares in float64, where no float32 value
    overflows or underflows. The two round differently, so they are not interchangeable.
    """
    for row in range(len(rows)):
        squared_norm = 0.0
        for j in range(rows.shape[1]):
            squared_norm += np.float64(rows[row, j]) * rows[row, j]
        if squared_norm:
            scale = 1 / np.sqrt(squared_norm)
            for j in range(rows.shape[1]):
                rows[row, j] *= scale


class Scaler(NamedTuple):
    """A shift and a uniform scale that keep Euclidean data within float32's range and precision.

    Arithmetic is on halved values, because the difference of two finite floats may overflow.

    Attributes:
        center: The approximate median of each feature.
        scale: A power of two, so that scaling does not round.
        half_min: Half the minimum of each feature.
        half_max: Half the maximum of each feature.
    """

    center: Array
    scale: float
    half_min: Array
    half_max: Array

    @classmethod
    def from_samples(cls, array: Array) -> Scaler:
        """Fit a scaler to a non-empty array of shape (samples, features)."""
        subsample = np.sort(array[:: max(len(array) // _MEDIAN_SAMPLE_SIZE, 1)], axis=0)
        center = subsample[len(subsample) // 2].astype(np.float64)
        half_min = np.asarray(array.min(axis=0), np.float64) / 2
        half_max = np.asarray(array.max(axis=0), np.float64) / 2
        half_extent = np.maximum(half_max - center / 2, center / 2 - half_min).max()
        # The largest value maps to about 2^30, not to 1, so that the squared distances between
        # ordinary samples do not underflow when there is a distant outlier.
        scale = math.ldexp(1, max(math.frexp(half_extent)[1] - 29, -1000))
        return cls(center, scale, half_min, half_max)

    def transform(self, array: Array) -> FloatArray:
        """Return (array - center) / scale in float32."""
        with np.errstate(over="ignore"):
            rows = np.multiply(array, 0.5, dtype=np.float64, order="C")
            rows -= self.center / 2
            rows *= 2 / self.scale
        # Clipping keeps distances finite for samples far outside the training range.
        return np.clip(rows, -1e15, 1e15, out=rows).astype(np.float32)

    def inverse_transform(self, rows: FloatArray) -> Array:
        """Return rows * scale + center in float64, clipped to the range of the training data."""
        halves = rows.astype(np.float64) * (self.scale / 2) + self.center / 2
        # Unclipped, rounding or a cell that no sample reached could overflow the input's dtype.
        return np.asarray(halves.clip(self.half_min, self.half_max) * 2)


def _convert_to_float32(array: Array) -> FloatArray:
    return np.ascontiguousarray(array, np.float32)


class Samples(NamedTuple):
    """A lazy view of rows that are converted chunk by chunk, so that they may exceed memory.

    Attributes:
        get_array: Returns the source array. On a cluster, a handle from `Executor.share_array`.
        dimensions: The number of columns.
        convert_rows: Converts rows of the source to C-contiguous float32.
        row_indices: The rows of the source that are in the view.
    """

    get_array: Callable[[], Array]
    dimensions: int
    convert_rows: Callable[[Array], FloatArray]
    row_indices: IntArray | range

    @classmethod
    def from_array(
        cls, array: Array, convert_rows: Callable[[Array], FloatArray] = _convert_to_float32
    ) -> Samples:
        """Return a view of all rows of `array`."""
        return cls(lambda: array, array.shape[1], convert_rows, range(len(array)))

    @property
    def row_count(self) -> int:
        return len(self.row_indices)

    @property
    def value_count(self) -> int:
        return self.row_count * self.dimensions

    def read_rows(self, indices: IntArray | slice) -> FloatArray:
        """Return the converted rows at `indices`, which are relative to the view."""
        array = self.get_array()
        if isinstance(self.row_indices, range):
            array = array[self.row_indices.start : self.row_indices.stop]
        else:
            indices = self.row_indices[indices]
        # `take` gathers rows faster than indexing, but would copy all of any other array.
        if isinstance(indices, slice) or not (array.flags.c_contiguous and array.flags.aligned):
            return self.convert_rows(array[indices])
        return self.convert_rows(array.take(indices, axis=0))

    def read_all_rows(self) -> FloatArray:
        """Return all rows of the view, converted."""
        array = self.get_array()
        rows = array if self.row_count == len(array) else array[self.row_indices]
        return convert_in_chunks(rows, self.convert_rows)

    def slice_rows(self, rows: slice) -> Samples:
        """Return a view of a contiguous part of this view."""
        return self._replace(row_indices=self.row_indices[rows])

    def resolve_array(self) -> Samples:
        """Return the same view with `get_array` resolved once, for many calls of `read_rows`."""
        array = self.get_array()
        return self._replace(get_array=lambda: array)

    def draw_subsample(self, max_rows: int, rng: np.random.Generator) -> Samples:
        """Return up to `max_rows` random rows in storage order. This view must have all rows."""
        if self.row_count <= max_rows:
            return self
        indices = rng.choice(self.row_count, max_rows, replace=False, shuffle=False)
        return self._replace(row_indices=np.sort(indices))


def get_chunk_size(dimensions: int) -> int:
    """Return the number of float32 rows of length `dimensions` that fit in a core's cache."""
    return max(_VALUES_PER_CHUNK // dimensions, 1)


def convert_in_chunks(
    array: Array, convert_rows: Callable[[Array], Array], dtype: DTypeLike = np.float32
) -> Array:
    """Return `convert_rows(array)` as `dtype`, in parallel and without a large temporary array."""
    converted = np.empty(array.shape, dtype)
    parallel_map_chunks(
        lambda chunk: np.copyto(converted[chunk], convert_rows(array[chunk])),
        len(array),
        get_chunk_size(array.shape[1]),
    )
    return converted
