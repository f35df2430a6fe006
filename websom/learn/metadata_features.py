"""Metadata fields as inputs: one-hot values, and for numbers a standard score and a quantile."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from websom.codec.doc_values import DocValues, hash_values
from websom.core.arrays import FloatArray, IntArray, find_in_sorted, select_top_k
from websom.errors import InputError
from websom.learn.features import SparseMatrix
from websom.learn.targets import MAX_MAGNITUDE
from websom.search.facets import FieldOrdinals
from websom.store.snapshot import Snapshot

_MAX_VALUE_COUNT = 1000  # the most frequent values of a text field
_QUANTILE_COUNT = 8
_MAX_STANDARD_SCORE = 6
_INPUT_WEIGHT = 0.5  # relative to the norm of a document's words


class MetadataField(msgspec.Struct, frozen=True):
    """The encoding of one field. A number or a date has `bin_edges`, and text `value_hashes`."""

    name: str
    value_hashes: list[int] = []  # sorted
    bin_edges: list[float] = []
    mean: float = 0
    deviation: float = 1

    @property
    def column_count(self) -> int:
        return len(self.bin_edges) + 1 if self.bin_edges else len(self.value_hashes)

    @classmethod
    def from_documents(cls, snapshot: Snapshot, name: str, doc_ids: IntArray) -> MetadataField:
        """Fit the encoding of the field `name` to the documents `doc_ids`.

        Raises:
            InputError: It is not a metadata field, or none of the documents has it.
        """
        column = FieldOrdinals(snapshot, name)
        if name not in snapshot.field_names:
            raise InputError(f"inputs must be metadata fields, got {name!r}")
        ordinals = column.occurrence_ordinals[np.isin(column.occurrence_doc_ids, doc_ids)]
        if not len(ordinals):
            raise InputError(f"no training document has a value for the input {name!r}")
        numbers = column.numbers[ordinals]
        numbers = numbers[np.abs(numbers) < MAX_MAGNITUDE]
        if column.value_type == "text" or not len(numbers):
            counts = np.bincount(ordinals)
            top = select_top_k(counts, min(_MAX_VALUE_COUNT, int(np.count_nonzero(counts))))
            hashes = hash_values(map(column.get_value, top.tolist()))
            return cls(name, value_hashes=sorted(hashes.tolist()))
        edges = np.unique(np.quantile(numbers, np.arange(1, _QUANTILE_COUNT) / _QUANTILE_COUNT))
        return cls(name, [], edges.tolist(), float(numbers.mean()), float(numbers.std()) or 1)


class EncodedMetadata(NamedTuple):
    """One row for each document. A missing or unknown value is zero."""

    indicators: SparseMatrix  # the columns of each field in turn
    standard_scores: FloatArray  # one column for each field

    def select(self, rows: IntArray) -> EncodedMetadata:
        return EncodedMetadata(self.indicators[rows], self.standard_scores[rows])


def encode_metadata(
    fields: Sequence[MetadataField], doc_values: DocValues, doc_count: int
) -> EncodedMetadata:
    """Encode `fields` for all `doc_count` documents of `doc_values`."""
    slices = doc_values.get_field_slices()
    blocks = []
    standard_scores = np.zeros((doc_count, len(fields)), np.float32)
    for field_index, field in enumerate(fields):
        values = slices.get(field.name, slice(0, 0))
        offsets = doc_values.doc_offsets[values.start : values.stop + 1]
        rows = doc_values.doc_ids[offsets[0] : offsets[-1]]
        doc_counts = np.diff(offsets)
        if field.bin_edges:
            numbers = doc_values.numbers[values].repeat(doc_counts)
            is_known = np.abs(numbers) < MAX_MAGNITUDE
            columns: IntArray = np.searchsorted(field.bin_edges, numbers)
            scores = (numbers[is_known] - field.mean) / field.deviation
            scores = scores.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
            counts = np.bincount(rows[is_known], minlength=doc_count).clip(1)
            standard_scores[:, field_index] = (
                np.bincount(rows[is_known], scores, doc_count) / counts
            )
        else:
            hashes = np.array(field.value_hashes, np.uint64)
            columns = find_in_sorted(hashes, doc_values.value_hashes[values]).repeat(doc_counts)
            is_known = columns >= 0
        entries = rows[is_known], columns[is_known].astype(np.int32)
        ones = np.ones(len(entries[0]), np.float32)
        block = sparse.csr_array((ones, entries), (doc_count, field.column_count))
        block.data[:] = _INPUT_WEIGHT
        blocks.append(block)
    return EncodedMetadata(sparse.hstack(blocks, format="csr"), _INPUT_WEIGHT * standard_scores)
