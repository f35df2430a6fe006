"""Facet counts over the doc values of a metadata field, using global ordinals."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from websom.codec.doc_values import (
    ALIAS_VALUE,
    DATE_VALUE,
    MAX_VALUE_CHARACTERS,
    NUMBER_VALUE,
    TEXT_VALUE,
    DocValues,
    format_value,
)
from websom.core.arrays import (
    Array,
    BoolArray,
    IntArray,
    compute_offsets,
    find_in_sorted,
    select_top_k,
    sort_unique,
)
from websom.search.fields import get_field_columns, get_field_revision
from websom.store.snapshot import Snapshot

type ValueType = Literal["text", "number", "date"]

# Up to this cardinality, numbers and dates are listed without a range, and text is never unique.
_MAX_LOW_CARDINALITY = 12
_MIN_HIGH_CARDINALITY = 5000
_UNIQUE_RATIO = 0.7  # distinct values per occurrence, above which a text field is an identifier
_DOMINANT_TYPE_RATIO = 0.9  # of the occurrences, above which a field has that value type
_SECONDS_PER_DAY = 86400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MIN_TIMESTAMP = datetime.min.replace(tzinfo=UTC) - _EPOCH
_MAX_TIMESTAMP = datetime.max.replace(tzinfo=UTC) - _EPOCH


class FacetValue(NamedTuple):
    """A field value and the number of documents that have it."""

    value: str
    doc_count: int


class Facet(NamedTuple):
    """The most frequent values of a field in a set of documents.

    Attributes:
        field: The field's name.
        value_type: The dominant type of its values.
        values: By descending count, or in ascending order for a few numbers or dates.
        distinct_count: The number of distinct values in the set.
        value_range: The minimum and maximum, for numbers or dates that are too many to list.
    """

    field: str
    value_type: ValueType
    values: list[FacetValue]
    distinct_count: int
    value_range: tuple[str, str] | None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of `/api/facets`."""
        return {
            "field": self.field,
            "kind": self.value_type,
            "values": [{"value": value, "documents": count} for value, count in self.values],
            "distinct": self.distinct_count,
            "range": self.value_range,
        }


def is_nearly_unique(snapshot: Snapshot, field: str) -> bool:
    """Detect an identifier field, such as a URL, without building its global ordinals.

    Args:
        snapshot: The commit to inspect.
        field: The field's name.

    Returns:
        Whether most values are distinct text in the first segment where the field has a high
        cardinality. False if there is no such segment.
    """
    for segment in snapshot.segments:
        values = segment.field_slices.get(field)
        if values and values.stop - values.start > _MIN_HIGH_CARDINALITY:
            value_types = segment.doc_values.value_types[values]
            doc_counts = np.diff(segment.doc_values.doc_offsets[values.start : values.stop + 1])
            occurrence_count = doc_counts[value_types != ALIAS_VALUE].sum()
            text_count = np.count_nonzero(value_types == TEXT_VALUE)
            return bool(text_count > occurrence_count * _UNIQUE_RATIO)
    return False


class FieldOrdinals:
    """One field across all segments, with a global ordinal for each distinct value.

    An ordinal has the documents that a filter on its value matches: text that differs only in case
    is one value, and so are the times of one day. An occurrence is one ordinal of one document, so
    a multi-valued document has several.

    Args:
        snapshot: The commit to read.
        field: The name of a metadata field or a virtual field.

    Attributes:
        value_type: "number" or "date" if over 90% of the live occurrences are, else "text".
        numbers: For each ordinal, its number or its day's Unix time; NaN if it is of another type.
        value_types, value_hashes: For each ordinal, as in `DocValues`. A date has no valid hash.
        doc_freqs: For each ordinal, the number of live documents that have it.
        occurrence_ordinals: For each occurrence, its ordinal.
        occurrence_doc_ids: For each occurrence, its doc id.
        max_doc: The size of the doc id space.

    Raises:
        InputError: The index has no such field.
    """

    def __init__(self, snapshot: Snapshot, field: str) -> None:
        self._segments = get_field_columns(snapshot, field)
        self._field = field
        self._doc_count = snapshot.doc_count
        self.max_doc = snapshot.max_doc
        # Each segment's first index in the concatenation of all segments' values.
        self._value_bases = compute_offsets(
            [segment.value_slice.stop - segment.value_slice.start for segment in self._segments]
        )
        value_types = self._concatenate_values(lambda values: values.value_types, np.uint8)
        numbers = self._concatenate_values(lambda values: values.numbers, np.float64)
        keys = self._concatenate_values(lambda values: values.value_hashes, np.uint64)
        is_date = value_types == DATE_VALUE
        numbers[is_date] -= numbers[is_date] % _SECONDS_PER_DAY
        keys[is_date] = numbers[is_date].view(np.uint64)
        # An alias has no ordinal of its own, but adds its documents to an equal value's.
        listed_indices = np.flatnonzero(value_types != ALIAS_VALUE)
        if np.any(value_types == TEXT_VALUE):  # the commonest spelling stands for a value
            live_counts = self._count_live_documents(snapshot.live_docs)[listed_indices]
            listed_indices = listed_indices[np.argsort(-live_counts, kind="stable")]
        self.value_hashes, first_indices = np.unique(keys[listed_indices], return_index=True)
        self._first_indices = listed_indices[first_indices]
        self.value_types = value_types[self._first_indices]
        self.occurrence_ordinals, self.occurrence_doc_ids = self._collect_occurrences(
            find_in_sorted(self.value_hashes, keys)
        )
        self.doc_freqs = self.count_documents(snapshot.live_docs)
        self.value_type, self.numbers = self._infer_value_type(numbers[self._first_indices])

    @property
    def is_facetable(self) -> bool:
        """Whether the values group the documents, which an identifier or a constant does not."""
        distinct_count = np.count_nonzero(self.doc_freqs)
        occurrence_count = self.doc_freqs.sum()
        if distinct_count < 2:
            return bool(0 < occurrence_count < self._doc_count)
        max_distinct_count = max(_MAX_LOW_CARDINALITY, occurrence_count * _UNIQUE_RATIO)
        return bool(self.value_type != "text" or distinct_count <= max_distinct_count)

    def compute_facet(self, doc_mask: BoolArray, max_values: int) -> Facet:
        """Count the field's values in a set of documents.

        Args:
            doc_mask: For each doc id, whether to count it.
            max_values: The number of most frequent values to list.

        Returns:
            The facet.
        """
        counts = self.count_documents(doc_mask)
        present = np.flatnonzero(counts)
        top_ordinals = present[select_top_k(counts[present], max_values)]
        value_range = None
        if self.value_type != "text":
            numbers = self.numbers[present]
            if np.count_nonzero(self.doc_freqs) <= _MAX_LOW_CARDINALITY:
                top_ordinals = top_ordinals[np.argsort(self.numbers[top_ordinals])]
            elif np.isfinite(numbers).any():
                minimum = np.nanmin(numbers)
                maximum = np.nanmax(numbers)
                value_range = self.format_number(minimum), self.format_number(maximum)
        values = [
            FacetValue(value, int(counts[ordinal]))
            for ordinal in top_ordinals.tolist()
            # No filter would match a truncated value.
            if len(value := self.get_value(ordinal)) < MAX_VALUE_CHARACTERS
        ]
        return Facet(self._field, self.value_type, values, len(present), value_range)

    def count_documents(self, doc_mask: BoolArray) -> IntArray:
        """Return, for each ordinal, how many of the documents in `doc_mask` have it."""
        ordinals = self.occurrence_ordinals[doc_mask[self.occurrence_doc_ids]]
        return np.bincount(ordinals, minlength=len(self._first_indices))

    def get_value(self, ordinal: int) -> str:
        """Return the text of the value with this global ordinal."""
        value_index = self._first_indices[ordinal]
        segment_index = self._value_bases.searchsorted(value_index, "right") - 1
        doc_values, value_slice, _ = self._segments[segment_index]
        offset = value_index - self._value_bases[segment_index]
        text = str(doc_values.values.get(value_slice.start + offset))
        return text.partition("T")[0] if self.value_types[ordinal] == DATE_VALUE else text

    def format_number(self, number: float) -> str:
        """Format an element of `numbers`: as a numeral, or as an ISO date for a date field."""
        if self.value_type == "number":
            return format_value(float(number))
        timestamp = min(max(timedelta(seconds=number), _MIN_TIMESTAMP), _MAX_TIMESTAMP)
        return (_EPOCH + timestamp).date().isoformat()

    def _count_live_documents(self, live_docs: BoolArray) -> IntArray:
        """Return the number of live documents of each value of each segment."""
        counts: list[IntArray] = [np.empty(0, np.int64)]
        for doc_values, value_slice, doc_base in self._segments:
            offsets = doc_values.doc_offsets[value_slice.start : value_slice.stop + 1]
            is_live = live_docs[doc_base:][doc_values.doc_ids[offsets[0] : offsets[-1]]]
            counts.append(np.diff(compute_offsets(is_live)[offsets - offsets[0]]))
        return np.concatenate(counts)

    def _collect_occurrences(self, value_ordinals: IntArray) -> tuple[IntArray, IntArray]:
        """Return the distinct (ordinal, doc id) pairs, given each value's ordinal or -1."""
        doc_counts: list[IntArray] = [np.empty(0, np.int64)]
        doc_id_parts: list[IntArray] = [np.empty(0, np.int32)]
        for doc_values, value_slice, doc_base in self._segments:
            offsets = doc_values.doc_offsets[value_slice.start : value_slice.stop + 1]
            doc_counts.append(np.diff(offsets))
            doc_id_parts.append(doc_values.doc_ids[offsets[0] : offsets[-1]] + doc_base)
        ordinals = np.repeat(value_ordinals.astype(np.int32), np.concatenate(doc_counts))
        ordinals, doc_ids = ordinals[ordinals >= 0], np.concatenate(doc_id_parts)[ordinals >= 0]
        if np.bincount(doc_ids).max(initial=0) > 1:  # only a multi-valued field can repeat a pair
            pairs = sort_unique(ordinals.astype(np.int64) << 32 | doc_ids)
            return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        return ordinals, doc_ids

    def _infer_value_type(self, numbers: Array) -> tuple[ValueType, Array]:
        """Return the dominant value type, and the ordinals' `numbers` that are of that type."""
        value_types = self.value_types
        type_masks: dict[ValueType, BoolArray] = {
            "date": value_types == DATE_VALUE,
            "number": (value_types == NUMBER_VALUE) & np.isfinite(numbers),
        }
        for value_type, type_mask in type_masks.items():
            if self.doc_freqs[type_mask].sum() > _DOMINANT_TYPE_RATIO * self.doc_freqs.sum():
                return value_type, np.where(type_mask, numbers, np.nan)
        return "text", numbers

    def _concatenate_values(self, get_column: Callable[[DocValues], Array], dtype: type) -> Array:
        columns = [
            get_column(segment.doc_values)[segment.value_slice] for segment in self._segments
        ]
        return np.concatenate([np.empty(0, dtype), *columns])


def create_ordinals_cache(snapshot: Snapshot, size: int) -> Callable[[str], FieldOrdinals]:
    """Return a function from a field's name to its ordinals, which follows changes of tags.

    Args:
        snapshot: The commit to read.
        size: The number of recent results to keep.
    """

    @lru_cache(size)
    def build_ordinals(field: str, revision: int) -> FieldOrdinals:
        return FieldOrdinals(snapshot, field)

    return lambda field: build_ordinals(field, get_field_revision(snapshot, [field]))
