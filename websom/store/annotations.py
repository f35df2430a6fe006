"""The tags and predictions of an index, by the doc ids of one commit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from websom.codec import tag_tables
from websom.codec.annotation_file import read_revision
from websom.codec.annotations import (
    AnnotationStore,
    TrainingOptions,
    read_prediction_nonces,
    read_predictions,
    validate_name,
)
from websom.codec.tag_tables import LOG_START, LogPosition, TagChange, TagEdit
from websom.concurrency.locks import create_reentrant_lock
from websom.core.arrays import Array, IntArray, make_readonly
from websom.core.field_values import fold_text
from websom.errors import StoreError
from websom.store.index_reader import IndexReader, hash_ids
from websom.store.predictions import DocPredictions, PredictionResolver
from websom.store.segment_reader import SegmentReader

TAG_FIELD = "_tag"

_NO_DOCS = make_readonly(np.empty(0, np.int32))


class _CachedTags(NamedTuple):
    revision: int
    log_position: LogPosition
    doc_ids: dict[str, IntArray]  # by name


class _CachedPredictions(NamedTuple):
    revision: int
    nonces: dict[str, int]
    resolved: dict[str, DocPredictions]


class Annotations:
    """A thread-safe view that follows the writes of all processes. See `Snapshot.annotations`.

    Every method raises StoreError if the annotation file cannot be read or written.

    Args:
        store: The annotations of the index.
        segments: The segments of the commit.
        generation: The generation of the commit.

    Attributes:
        store: The same `store`, whose tags are on the ids of this commit.
    """

    def __init__(
        self, store: AnnotationStore, segments: Sequence[SegmentReader], generation: int
    ) -> None:
        with suppress(StoreError):  # read-only, or an error that the first read reports
            store.complete_id_changes(generation)  # the writer may have been killed before it did
        # A reader of its own, since a cycle with the snapshot would delay unmapping its files.
        self.store = store
        self._reader = IndexReader(segments)
        self._lock = create_reentrant_lock()
        self._tags = _CachedTags(0, LOG_START, {})
        self._predictions = _CachedPredictions(0, {}, {})

    def get_revision(self) -> int:
        """Return a number that changes with each write of a tag, topic name or prediction."""
        return self.store.get_revision()

    def get_tags(self) -> Mapping[str, IntArray]:
        """Return each tag's live doc ids, in no particular order. The names are sorted."""
        if self._tags.revision != self.get_revision():
            with self._lock:
                self._tags = self._load_tags(self._tags)
        return self._tags.doc_ids

    def get_document_tags(self, doc_id: int) -> list[str]:
        """Return the sorted tags of one document."""
        return [name for name, doc_ids in self.get_tags().items() if doc_id in doc_ids]

    def list_document_tags(self, doc_ids: IntArray) -> list[list[str]]:
        """Return the sorted tags of each of `doc_ids`."""
        return select_document_tags(self.get_tags(), doc_ids, self._reader.max_doc)

    def change_tags(
        self,
        add: Mapping[str, IntArray] | None = None,
        remove: Mapping[str, IntArray] | None = None,
    ) -> TagChange:
        """Remove tags, and then add tags, as one change that can be undone.

        Args:
            add, remove: The doc ids for each tag's name.

        Returns:
            The change.

        Raises:
            InputError: A name is not one line of 1 to 200 characters.
        """
        edits = [
            TagEdit(validate_name("a tag", name), is_addition, self._get_distinct_ids(doc_ids))
            for is_addition, tags in ((False, remove), (True, add))
            for name, doc_ids in (tags or {}).items()
        ]
        return self.store.change_tags(edits)

    def get_predictions(self) -> Mapping[str, DocPredictions]:
        """Return the stored predictions by field."""
        if self._predictions.revision != self.get_revision():
            with self._lock:
                self._predictions = self._load_predictions(self._predictions)
        return self._predictions.resolved

    def set_predictions(
        self,
        field: str,
        doc_ids: IntArray,
        values: Sequence[str],
        probabilities: Array,
        options: TrainingOptions | None = None,
    ) -> None:
        """Replace the stored predictions of a field.

        Args:
            field: The metadata field that they stand in for.
            doc_ids: The documents. One with several predicted values is repeated.
            values, probabilities: The prediction for each of `doc_ids`. For a regression, they
                are numerals and NaN.
            options: How the classifier was trained.

        Raises:
            InputError: The arguments differ in length.
        """
        resolver = self._create_resolver(field)
        stored = resolver.encode(doc_ids, values, probabilities, options or TrainingOptions())
        self.store.set_predictions(field, stored)

    def remove_predictions(self, field: str) -> None:
        """Delete the stored predictions of `field`, if there are any."""
        self.store.set_predictions(field, None)

    def purge(self) -> None:
        """Erase all that refers to a document which is not live in this commit."""
        if not self.get_revision():
            return

        def delete_absent_ids(ids: list[str]) -> dict[str, list[str]]:
            is_absent = self._reader.find_doc_ids(hash_ids(ids)) < 0
            return {ids[index]: [] for index in np.flatnonzero(is_absent).tolist()}

        self.store.rewrite_ids(delete_absent_ids)
        tags = self.get_tags()  # not within the write transaction
        self.store.rewrite_predictions(
            lambda field, stored: PredictionResolver(
                self._reader, field, tags if field == TAG_FIELD else None
            ).purge(stored)
        )
        self.store.filter_topic_samples(
            np.sort(self._reader.get_text_hashes()[self._reader.live_docs])
        )
        self.store.vacuum()

    def _get_distinct_ids(self, doc_ids: IntArray) -> list[str]:
        doc_ids = np.asarray(doc_ids, np.int64)
        return self._reader.get_ids(doc_ids[np.sort(np.unique(doc_ids, return_index=True)[1])])

    def _find_live_docs(self, ids: Sequence[str]) -> IntArray:
        doc_ids = self._reader.find_doc_ids(np.sort(hash_ids(ids)))  # sorted keys search faster
        return make_readonly(doc_ids[doc_ids >= 0].astype(np.int32))

    def _load_tags(self, cached: _CachedTags) -> _CachedTags:
        """Bring `cached` up to date: from the log if that reaches back far enough."""
        with self.store.read() as database:
            revision = read_revision(database)
            position = tag_tables.read_log_position(database)
            names = tag_tables.read_tag_names(database)
            tags = {fold_text(name): doc_ids for name, doc_ids in cached.doc_ids.items()}
            if (edits := tag_tables.read_edits_since(database, cached.log_position)) is None:
                tags = {}
                edits = [TagEdit(n, True, tag_tables.read_tagged_ids(database, n)) for n in names]
        for edit in edits:
            folded = fold_text(edit.name)
            edited = self._find_live_docs(edit.ids)
            doc_ids = tags.get(folded, _NO_DOCS)
            tags[folded] = make_readonly(
                np.append(doc_ids, edited)
                if edit.is_addition
                else doc_ids[np.isin(doc_ids, edited, invert=True)]
            )
        live_tags = {
            name: docs for name in names if len(docs := tags.get(fold_text(name), _NO_DOCS))
        }
        return _CachedTags(revision, position, live_tags)

    def _load_predictions(self, cached: _CachedPredictions) -> _CachedPredictions:
        with self.store.read() as database:
            revision = read_revision(database)
            nonces = read_prediction_nonces(database)
            stored = {
                field: read_predictions(database, field)
                for field, nonce in nonces.items()
                if cached.nonces.get(field) != nonce or field == TAG_FIELD  # tags may have changed
            }
        resolved = {
            field: self._create_resolver(field).resolve(stored[field])
            if field in stored
            else cached.resolved[field]
            for field in nonces
        }
        return _CachedPredictions(revision, nonces, resolved)

    def _create_resolver(self, field: str) -> PredictionResolver:
        tags = self.get_tags() if field == TAG_FIELD else None
        return PredictionResolver(self._reader, field, tags)


def select_document_tags(
    tags: Mapping[str, IntArray], doc_ids: IntArray, max_doc: int
) -> list[list[str]]:
    """Return the names in `tags`, a result of `Annotations.get_tags`, of each of `doc_ids`."""
    is_selected = np.zeros(max_doc, np.bool_)
    is_selected[doc_ids] = True
    names_by_doc: dict[int, list[str]] = {doc_id: [] for doc_id in doc_ids.tolist()}
    for name, tagged in tags.items():
        for doc_id in tagged[is_selected[tagged]].tolist():
            names_by_doc[doc_id].append(name)
    return [names_by_doc[doc_id] for doc_id in doc_ids.tolist()]
