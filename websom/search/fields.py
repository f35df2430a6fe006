"""The fields that filters, facets and colors read: stored metadata, and virtual fields.

A virtual field is presented as doc values over the whole doc id space, so the code that reads
stored metadata serves it unchanged. Only `_id` has none: filters look it up directly.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from websom.codec.doc_values import NUMBER_VALUE, TEXT_VALUE, DocValues, format_value, hash_values
from websom.core.arrays import IntArray, StringArray, compute_offsets, make_readonly
from websom.search.conditions import ConditionError
from websom.search.operands import parse_number
from websom.store.annotations import TAG_FIELD as TAG_FIELD
from websom.store.predictions import DocPredictions
from websom.store.snapshot import Snapshot

ID_FIELD, TOPIC_FIELD = "_id", "_topic"
PREDICTED_PREFIX, PROBABILITY_PREFIX = "_predicted.", "_probability."
STORED_PREFIX = "metadata."  # reaches a stored field that has a virtual field's name

_MAX_LISTED_FIELDS = 40


class FieldColumn(NamedTuple):
    """The values of one field for the documents from `doc_base` on."""

    doc_values: DocValues
    value_slice: slice
    doc_base: int


def is_virtual_field(name: str) -> bool:
    """Return whether `name` is reserved for a virtual field."""
    return name in (ID_FIELD, TOPIC_FIELD) or _is_annotation_field(name)


def list_virtual_fields(snapshot: Snapshot) -> list[str]:
    """Return the names of the tag and prediction fields that have values."""
    names = [TAG_FIELD] if snapshot.annotations.get_tags() else []
    return names + list_prediction_fields(snapshot.annotations.get_predictions())


def get_field_revision(snapshot: Snapshot, names: Iterable[str]) -> int:
    """Return a cache key for the fields `names`: 0 if their values are fixed for the commit."""
    return snapshot.annotations.get_revision() if any(map(_is_annotation_field, names)) else 0


def get_field_columns(snapshot: Snapshot, name: str) -> list[FieldColumn]:
    """Return the values of the field `name`.

    Raises:
        ConditionError: A non-empty index has no such field, or `name` is `_id`.
    """
    if name == ID_FIELD:
        raise ConditionError(name, f"{name!r} is unique, so it can only be used in a filter")
    if name == TOPIC_FIELD:
        return [_build_topic_column(snapshot)]
    if name == TAG_FIELD:
        tags = snapshot.annotations.get_tags()
        doc_ids = np.concatenate([np.empty(0, np.int32), *tags.values()])
        return [_build_column(list(tags), list(map(len, tags.values())), doc_ids)]
    if _is_annotation_field(name):
        return [_build_prediction_column(snapshot, name)]
    stored_name = name
    if name not in snapshot.field_names and is_virtual_field(name.removeprefix(STORED_PREFIX)):
        stored_name = name.removeprefix(STORED_PREFIX)
    columns = [
        FieldColumn(segment.doc_values, value_slice, doc_base)
        for segment, doc_base in snapshot.iter_segments()
        if (value_slice := segment.field_slices.get(stored_name))
    ]
    if snapshot.segments and not columns:
        names = snapshot.field_names
        listed = ", ".join(names[:_MAX_LISTED_FIELDS]) + ", ..." * (len(names) > _MAX_LISTED_FIELDS)
        hint = f"the fields are {listed}" if names else "these documents have no metadata"
        raise ConditionError(name, f"there is no field {name!r}; {hint}")
    return columns


def list_prediction_fields(predictions: Mapping[str, DocPredictions]) -> list[str]:
    """Return the names of the virtual fields that have values among `predictions`."""
    return [
        prefix + field
        for field, predicted in predictions.items()
        if len(predicted.doc_ids)
        for prefix in (PREDICTED_PREFIX, PROBABILITY_PREFIX)[: 2 - predicted.is_regression]
    ]


def _is_annotation_field(name: str) -> bool:
    return name == TAG_FIELD or name.startswith((PREDICTED_PREFIX, PROBABILITY_PREFIX))


def _build_topic_column(snapshot: Snapshot) -> FieldColumn:
    """Return the id of each document's top-level topic."""
    regions = snapshot.regions
    texts = list(map(str, regions.topics.ids[: regions.level_offsets[1]].tolist()))
    return _group_documents(
        texts, regions.cell_regions[0][snapshot.cells], np.arange(snapshot.max_doc)
    )


def _build_prediction_column(snapshot: Snapshot, name: str) -> FieldColumn:
    field = name.partition(".")[2]
    if (predictions := snapshot.annotations.get_predictions().get(field)) is None:
        raise ConditionError(
            name, f"there is no field {name!r}; no predictions are stored for {field!r}"
        )
    if name.startswith(PREDICTED_PREFIX):
        texts = predictions.values
        value_indices = predictions.value_indices
        is_numeric = predictions.is_regression
    else:
        predictions = predictions.select(~np.isnan(predictions.probabilities))
        numbers, value_indices = np.unique(predictions.probabilities, return_inverse=True)
        texts = list(map(format_value, numbers.tolist()))
        is_numeric = True
    column = _group_documents(texts, value_indices, predictions.doc_ids)
    column.doc_values.numbers[:] = list(map(parse_number, texts))
    column.doc_values.value_types[:] = NUMBER_VALUE if is_numeric else TEXT_VALUE
    return column


def _group_documents(texts: list[str], value_indices: IntArray, doc_ids: IntArray) -> FieldColumn:
    """Return the column in which `doc_ids[i]` has the value `texts[value_indices[i]]`."""
    doc_counts = np.bincount(value_indices, minlength=len(texts)).tolist()
    return _build_column(texts, doc_counts, doc_ids[np.argsort(value_indices, kind="stable")])


def _build_column(texts: list[str], doc_counts: Sequence[int], doc_ids: IntArray) -> FieldColumn:
    """Return a column of plain text, in which "1.0" and "1" are different values."""
    doc_values = DocValues(
        field_names=StringArray.from_strings([""]),
        field_offsets=compute_offsets([len(texts)]),
        values=StringArray.from_strings(texts),
        value_hashes=hash_values(texts),
        value_types=np.full(len(texts), TEXT_VALUE, np.uint8),
        numbers=np.full(len(texts), math.nan),
        doc_offsets=make_readonly(compute_offsets(doc_counts)),
        doc_ids=make_readonly(doc_ids.astype(np.int32, copy=False)),
    )
    return FieldColumn(doc_values, slice(0, len(texts)), 0)
