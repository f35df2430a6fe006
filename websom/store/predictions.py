"""Stored predictions, and which of them apply to a commit."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from websom.codec.annotations import (
    PREDICTION_DTYPE,
    PredictionHeader,
    StoredPredictions,
    TrainingOptions,
)
from websom.codec.doc_values import hash_values, select_placeholder_hashes
from websom.core.arrays import Array, BoolArray, IntArray, compute_offsets
from websom.core.field_values import fold_text, split_labels
from websom.errors import InputError
from websom.store.index_reader import IndexReader
from websom.store.segment_reader import SegmentReader

_PROBABILITY_DIGITS = 3


class DocPredictions(NamedTuple):
    """The predictions of one field that apply to a commit.

    Attributes:
        doc_ids: Ascending, once for each predicted value. Each document is live, lacks the field
            and has the text that was classified.
        value_indices: Each one's index into `values`.
        values: The predicted classes, or the numerals of a regression.
        probabilities: Each one's probability, to three decimals; NaN for a regression.
        options: How the classifier was trained.
    """

    doc_ids: IntArray
    value_indices: IntArray
    values: list[str]
    probabilities: Array
    options: TrainingOptions

    @property
    def is_regression(self) -> bool:
        return len(self.doc_ids) > 0 and bool(np.isnan(self.probabilities).all())

    def select(self, indices: IntArray | BoolArray) -> DocPredictions:
        """Return the predictions at `indices`."""
        return DocPredictions(
            self.doc_ids[indices],
            self.value_indices[indices],
            self.values,
            self.probabilities[indices],
            self.options,
        )


class PredictionResolver:
    """Converts the predictions of one field between doc ids and their stored form.

    Args:
        reader: The documents of the commit.
        field: The predicted field.
        tags: Each tag's live doc ids, if `field` stands for the tags; else None.
    """

    def __init__(
        self, reader: IndexReader, field: str, tags: Mapping[str, IntArray] | None
    ) -> None:
        self._reader, self._field, self._tags = reader, field, tags

    def encode(
        self,
        doc_ids: IntArray,
        values: Sequence[str],
        probabilities: Array,
        options: TrainingOptions,
    ) -> StoredPredictions:
        """Return the stored form. `Annotations.set_predictions` describes the arguments."""
        if not len(doc_ids) == len(values) == len(probabilities):
            raise InputError("doc_ids, values and probabilities must have the same length")
        class_indices = {value: index for index, value in enumerate(dict.fromkeys(values))}
        records = np.empty(len(doc_ids), PREDICTION_DTYPE)
        records["id_hash"] = self._reader.concatenate_column(SegmentReader.get_id_hashes)[doc_ids]
        records["text_hash"] = self._reader.get_text_hashes()[doc_ids]
        records["class_index"] = [class_indices[value] for value in values]
        records["probability"] = probabilities
        classes = list(map(str, class_indices))
        foreign = [] if _is_regression(records) else compress(classes, ~self._is_in_use(classes))
        return StoredPredictions(PredictionHeader(classes, list(foreign), options), records)

    def resolve(self, stored: StoredPredictions) -> DocPredictions:
        """Return the predictions that apply to the commit."""
        doc_ids, options = self._find_docs(stored), stored.header.options
        indices = np.flatnonzero(doc_ids >= 0)
        is_labelled = self._find_labelled_docs([*options.labels, *stored.header.classes])
        indices = indices[~is_labelled[doc_ids[indices]]]
        indices = indices[np.argsort(doc_ids[indices], kind="stable")]
        records = stored.records[indices]
        return DocPredictions(
            doc_ids[indices],
            records["class_index"],
            stored.header.classes,
            records["probability"].astype(np.float64).round(_PROBABILITY_DIGITS),
            self._select_used_labels(options),
        )

    def purge(self, stored: StoredPredictions) -> StoredPredictions:
        """Return `stored` without the records and the classes of removed documents."""
        records, header = stored.records[self._find_docs(stored) >= 0], stored.header
        used, records["class_index"] = np.unique(records["class_index"], return_inverse=True)
        classes = [header.classes[index] for index in used]
        foreign = sorted(set(classes).intersection(header.foreign_classes))
        options = self._select_used_labels(header.options)
        return StoredPredictions(PredictionHeader(classes, foreign, options), records)

    def _select_used_labels(self, options: TrainingOptions) -> TrainingOptions:
        labels = list(compress(options.labels, self._is_in_use(options.labels)))
        return msgspec.structs.replace(options, labels=labels)

    def _find_docs(self, stored: StoredPredictions) -> IntArray:
        """Return each record's doc id, or -1 if its document, its text or its class is gone."""
        header, records = stored
        doc_ids = self._reader.find_doc_ids(records["id_hash"])
        text_hashes = np.append(self._reader.get_text_hashes(), np.uint64(0))  # for doc id -1
        is_valid = text_hashes[doc_ids] == records["text_hash"]
        if not _is_regression(records):
            is_foreign = np.isin(hash_values(header.classes), hash_values(header.foreign_classes))
            is_valid &= (is_foreign | self._is_in_use(header.classes))[records["class_index"]]
        return np.where(is_valid, doc_ids, -1)

    def _is_in_use(self, labels: list[str]) -> BoolArray:
        """Return for each of `labels` whether a live document has it, alone or in a list."""
        if not labels:
            return np.zeros(0, np.bool_)
        if self._tags is not None:
            return np.isin(hash_values(labels), hash_values(self._tags))
        used: set[str] = set()
        for segment in self._reader.segments:
            if values := segment.field_slices.get(self._field):
                doc_values = segment.doc_values
                offsets = doc_values.doc_offsets[values.start : values.stop + 1]
                is_live = segment.live_docs[doc_values.doc_ids[offsets[0] : offsets[-1]]]
                live_counts = np.diff(compute_offsets(is_live)[offsets - offsets[0]])
                for text in doc_values.values.select(
                    live_counts.nonzero()[0] + values.start
                ).to_list():
                    used.update([text, *split_labels(text)])
        return np.isin(hash_values(labels), hash_values(used))

    def _find_labelled_docs(self, labels: Iterable[str]) -> BoolArray:
        """Return by doc id whether the document has a value; for tags, one of `labels`."""
        reader, field = self._reader, self._field
        if self._tags is not None:
            return find_tagged_docs(self._tags, labels, reader.max_doc)
        mask = np.zeros(reader.max_doc, np.bool_)
        placeholders = select_placeholder_hashes(
            reader.concatenate_column(
                lambda s: s.doc_values.value_hashes[s.field_slices.get(field, slice(0))]
            )
        )
        for segment, doc_base in reader.iter_segments():
            if values := segment.field_slices.get(field):
                is_filled = ~np.isin(segment.doc_values.value_hashes[values], placeholders)
                value_indices = np.flatnonzero(is_filled) + values.start
                mask[doc_base:][segment.doc_values.get_doc_ids(value_indices)] = True
        return mask


def find_tagged_docs(tags: Mapping[str, IntArray], names: Iterable[str], max_doc: int) -> BoolArray:
    """Return by doc id whether the document has one of the tags `names`."""
    mask, folded_names = np.zeros(max_doc, np.bool_), set(map(fold_text, names))
    for name, doc_ids in tags.items():
        mask[doc_ids] |= fold_text(name) in folded_names
    return mask


def _is_regression(records: Array) -> bool:
    return bool(np.isnan(records["probability"]).all())
