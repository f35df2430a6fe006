"""The documents of a selection in export order, with their topics, tags and predictions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from websom.core.arrays import IntArray
from websom.document import Document
from websom.explore.selection import Selection
from websom.explore.topics import TopicTree
from websom.search.fields import (
    PREDICTED_PREFIX,
    PROBABILITY_PREFIX,
    TAG_FIELD,
    TOPIC_FIELD,
    list_prediction_fields,
)
from websom.search.kernels.hybrid import MIN_CANDIDATE_DEPTH
from websom.search.request import SearchRequest
from websom.store.annotations import select_document_tags

FIXED_ANNOTATIONS = TOPIC_FIELD, "_topic_label", "_x", "_y", TAG_FIELD

_BATCH_SIZE = 4096
_POSITION_DIGITS = 3


class Record(NamedTuple):
    """One exported document. `annotations` has a prediction's keys only if it has one."""

    document: Document
    annotations: dict[str, Any]


class RecordReader:
    """Reads records lazily. Later changes of tags, names and predictions do not affect it.

    Args:
        selection: The documents.
        k: The maximum number of documents, or None for all.

    Attributes:
        snapshot: The commit.
        doc_ids: The documents: by rank if `selection` has a query, or else in index order.
        annotation_names: All keys that `Record.annotations` can have.
    """

    def __init__(self, selection: Selection, k: int | None) -> None:
        self.snapshot = snapshot = selection.snapshot
        self.doc_ids = rank_documents(selection, k)
        self._tags = snapshot.annotations.get_tags()
        self._predictions = snapshot.annotations.get_predictions()
        tree = TopicTree(snapshot)
        self._cell_topics = tree.cell_topics[0]
        self._labels = {id: tree.get_topic(id).label for id in set(self._cell_topics.tolist())}
        self.annotation_names = [*FIXED_ANNOTATIONS, *list_prediction_fields(self._predictions)]
        self._list_fields = {
            f for f, p in self._predictions.items() if (np.diff(p.doc_ids) == 0).any()
        }
        self._number_fields = {f for f, p in self._predictions.items() if p.is_regression}

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self.doc_ids), _BATCH_SIZE):
            yield from self.read_records(self.doc_ids[start : start + _BATCH_SIZE])

    def read_records(self, doc_ids: IntArray) -> Iterator[Record]:
        """Yield the record of each of `doc_ids`, reading one document at a time."""
        snapshot = self.snapshot
        topic_ids = self._cell_topics[snapshot.cells[doc_ids]].tolist()
        positions = snapshot.get_positions(doc_ids).astype(float).round(_POSITION_DIGITS)
        positions += 0.0  # no "-0.0"
        tags = select_document_tags(self._tags, doc_ids, snapshot.max_doc)
        annotations = [
            dict(zip(FIXED_ANNOTATIONS, (id, self._labels[id], x, y, names), strict=True))
            for id, (x, y), names in zip(topic_ids, positions.tolist(), tags, strict=True)
        ]
        for field, predictions in self._predictions.items():
            starts, stops = predictions.doc_ids.searchsorted((doc_ids, doc_ids + 1)).tolist()
            for values, start, stop in zip(annotations, starts, stops, strict=True):
                if start < stop:
                    values |= self._get_prediction(field, slice(start, stop))
        return map(Record, map(snapshot.read_document, doc_ids.tolist()), annotations, strict=True)

    def _get_prediction(self, field: str, rows: slice) -> dict[str, Any]:
        predictions = self._predictions[field]
        values = [predictions.values[index] for index in predictions.value_indices[rows].tolist()]
        if field in self._number_fields:
            return {PREDICTED_PREFIX + field: float(values[0])}
        columns = {
            PREDICTED_PREFIX: values,
            PROBABILITY_PREFIX: predictions.probabilities[rows].tolist(),
        }
        is_list = field in self._list_fields
        return {prefix + field: cells if is_list else cells[0] for prefix, cells in columns.items()}


def rank_documents(selection: Selection, k: int | None) -> IntArray:
    """Return the first `k` selected doc ids: by rank if there is a query, or else ascending."""
    if selection.doc_order is not None:
        return selection.doc_order[:k]
    count = selection.doc_count if k is None else min(k, selection.doc_count)
    is_remaining = selection.doc_mask.copy()
    parts = []
    if selection.query is not None and count:
        text, mode, fuzzy = selection.query
        # A deep search has more candidates, and so another order than the hits that the user saw.
        for depth in sorted({min(count, MIN_CANDIDATE_DEPTH), count}):
            hits = selection.searcher.search(
                SearchRequest(text, depth, mode, selection.filter, fuzzy=fuzzy)
            )
            ranked = np.array([hit.doc_id for hit in hits], np.int64)
            parts.append(ranked[is_remaining[ranked]])
            is_remaining[ranked] = False
    # An approximate ranking can miss a result, which then follows the ranked ones.
    return np.concatenate([*parts, np.flatnonzero(is_remaining)])[:count]
