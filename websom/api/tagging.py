"""The methods of `Index` for tags."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from websom.api.base import IndexBase
from websom.codec.annotations import validate_name
from websom.codec.tag_tables import TagChange
from websom.core.arrays import IntArray
from websom.errors import InputError
from websom.search.conditions import Where
from websom.search.request import SearchFilter
from websom.search.searcher import Searcher
from websom.store.index_reader import hash_ids
from websom.store.snapshot import Snapshot
from websom.validation import OneOrMoreStrings, validate_int, validate_strings


class TagMethods(IndexBase):
    """Tags are the user's own work. They outlive every commit, and need no index lock."""

    def add_tag(
        self,
        name: str,
        ids: OneOrMoreStrings | None = None,
        *,
        where: Where | None = None,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> TagChange:
        """Give documents a tag.

        Args:
            name: One line of up to 200 characters. Names that differ only in case are one tag.
            ids: The documents. The id of a text that was split stands for its passages.
            where, require, exclude: As for `search`. They narrow `ids`, or else all documents.

        Returns:
            The change: its `id` for `undo_tag_change`, and the counts `added` and `removed`.

        Raises:
            InputError: An argument is invalid, or neither `ids` nor a filter is given.
            UnknownIdError: No document has one of the `ids`. Nothing is changed then.
        """
        searcher = self.get_searcher()
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        if ids is None and search_filter.is_empty:
            raise InputError("add_tag needs ids, where, require or exclude")
        doc_ids = _select_documents(searcher, ids, search_filter)
        return searcher.snapshot.annotations.change_tags(
            add={validate_name("a tag", name): doc_ids}
        )

    def remove_tag(
        self,
        name: str,
        ids: OneOrMoreStrings | None = None,
        *,
        where: Where | None = None,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> TagChange:
        """Take a tag from documents; from all of them if neither `ids` nor a filter is given.

        Args:
            name, ids, where, require, exclude: As for `add_tag`.

        Returns:
            The change, as for `add_tag`.

        Raises:
            InputError: An argument is invalid.
            UnknownIdError: No document has one of the `ids`. Nothing is changed then.
        """
        searcher = self.get_searcher()
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        name = validate_name("a tag", name)
        if ids is None and search_filter.is_empty:
            return searcher.snapshot.annotations.store.delete_tag(name)
        doc_ids = _select_documents(searcher, ids, search_filter)
        return searcher.snapshot.annotations.change_tags(remove={name: doc_ids})

    def change_tags(
        self,
        add: Mapping[str, OneOrMoreStrings] | None = None,
        remove: Mapping[str, OneOrMoreStrings] | None = None,
    ) -> TagChange:
        """Remove some tags and then add some, as one atomic change.

        Args:
            add, remove: The ids for each tag's name.

        Returns:
            The change, as for `add_tag`.

        Raises:
            InputError, UnknownIdError: As for `add_tag`.
        """
        snapshot = self._get_snapshot()

        def resolve_tags(parameter: str, tags: object) -> dict[str, IntArray]:
            if not isinstance(tags, Mapping):
                raise InputError(
                    f"{parameter} must map tag names to ids, got {type(tags).__name__}"
                )
            return {name: _resolve_ids(snapshot, ids) for name, ids in tags.items()}

        added, removed = resolve_tags("add", add or {}), resolve_tags("remove", remove or {})
        return snapshot.annotations.change_tags(added, removed)

    def undo_tag_change(self, change_id: int | None = None) -> TagChange:
        """Revert one of the last 1,000 changes of tags, whichever process made it.

        Args:
            change_id: The `id` of a change. By default, the latest one that is not undone.

        Returns:
            The `id` of the reverted change, and the counts that reverting it `added` and `removed`.

        Raises:
            InputError: There is no such change, or it is undone already.
        """
        if change_id is not None:
            change_id = validate_int("change_id", change_id, 1, 2**53)
        return self._get_snapshot().annotations.store.undo_tag_change(change_id)

    def get_tags(
        self,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> dict[str, int]:
        """Count the documents of each tag.

        Args:
            where, require, exclude: As for `search`. Only the documents that pass are counted.

        Returns:
            The count by name, sorted by name, without the tags that no such document has.

        Raises:
            InputError: The filter is invalid.
        """
        searcher = self.get_searcher()
        mask = searcher.resolve_filter(SearchFilter.from_arguments(where, require, exclude)).mask
        tags = searcher.snapshot.annotations.get_tags()
        return {name: count for name in tags if (count := int(np.count_nonzero(mask[tags[name]])))}

    def get_document_tags(self, id: str) -> list[str]:
        """Return the sorted tags of the document `id`; for a split text, those of any passage.

        Raises:
            UnknownIdError: No document has this `id`.
        """
        snapshot = self._get_snapshot()
        doc_ids = snapshot.expand_ids([id])
        tags = snapshot.annotations.get_tags()
        return [name for name, tagged in tags.items() if np.isin(tagged, doc_ids).any()]

    def get_tag_assignments(self, names: OneOrMoreStrings | None = None) -> list[tuple[str, str]]:
        """List which documents have which tags, in the order in which they got them.

        Args:
            names: The tags. By default, all of them.

        Returns:
            (id, tag name) pairs, oldest first. An undone removal restores a pair's position.

        Raises:
            InputError: A name is invalid.
        """
        if names is not None:
            names = [validate_name("a tag", name) for name in validate_strings("names", names)]
        snapshot = self._get_snapshot()
        pairs = snapshot.annotations.store.read_assignments(names)
        doc_ids = snapshot.find_doc_ids(hash_ids(id for id, _ in pairs))
        return list(compress(pairs, (doc_ids >= 0).tolist()))

    def export_annotations(self) -> dict[str, Any]:
        """Return all tags and topic names as JSON types, for `import_annotations`."""
        return self._get_snapshot().annotations.store.export_json()

    def import_annotations(self, annotations: Mapping[str, Any]) -> TagChange:
        """Add the tags and topic names of this or another index. Nothing is removed.

        Args:
            annotations: The result of `export_annotations`. A tag whose id is not in the index
                applies once that id is added, unless `compact` runs first.

        Returns:
            The change of tags, as for `add_tag`.

        Raises:
            InputError: `annotations` is not such a result.
        """
        return self._get_snapshot().annotations.store.import_json(annotations)


def _select_documents(
    searcher: Searcher, ids: OneOrMoreStrings | None, search_filter: SearchFilter
) -> IntArray:
    mask = searcher.resolve_filter(search_filter).mask
    if ids is None:
        return np.flatnonzero(mask)
    doc_ids = _resolve_ids(searcher.snapshot, ids)
    return doc_ids[mask[doc_ids]]


def _resolve_ids(snapshot: Snapshot, ids: OneOrMoreStrings) -> IntArray:
    return snapshot.expand_ids(validate_strings("ids", ids))
