"""The conversion of an index to a data frame."""

from typing import Any

import numpy as np

from websom.api.base import IndexBase
from websom.search.conditions import Where
from websom.search.request import SearchFilter
from websom.validation import OneOrMoreStrings
lazy from websom.core.frames import Column, FrameBackend, create_frame, select_backend


class FrameMethods(IndexBase):
    """The documents of the latest commit, as a table."""

    def to_frame(
        self,
        backend: FrameBackend | None = None,
        *,
        level: int = 0,
        with_text: bool = True,
        where: Where | None = None,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> Any:
        """Return a flat data frame with a row for each document.

        Args:
            backend: "pandas" or "polars". None selects the first that is installed.
            level: The level of the topics. Level 0 is the coarsest.
            with_text: Include the `text` column, which takes most of the time and memory.
            where, require, exclude: Select the documents, as for `search`.

        Returns:
            The columns `id`, `title`, `text`, `topic`, `topic_label`, `x` and `y`, and one for each
            metadata field. A nested field has a dotted name, a list is joined with "; ", and a name
            that is taken gets the prefix "metadata.". The rows are sorted by id, numerically if all
            ids are digits, so those of `from_texts` are in the order of the texts.

        Raises:
            InputError: An argument is invalid, `backend` is not installed, or the metadata columns
                would have over 100 million cells.
        """
        backend = select_backend(backend)
        atlas = self.atlas()
        snapshot, tree = atlas.searcher.snapshot, atlas.topic_tree
        labels = {topic.id: topic.label for topic in tree.get_level_topics(level)}
        doc_set = atlas.searcher.resolve_filter(
            SearchFilter.from_arguments(where, require, exclude)
        )
        doc_ids = np.flatnonzero(doc_set.mask)
        topic_ids = tree.cell_topics[level][snapshot.cells[doc_ids]].tolist()
        ids = snapshot.get_ids(doc_ids)
        x, y = snapshot.get_positions(doc_ids).T.tolist()

        # Reading in doc id order decompresses each block of stored fields once.
        texts, metadata = [], []
        for segment, doc in map(snapshot.locate, doc_ids.tolist()):
            metadata.append(segment.read_stored_fields(doc).metadata)
            if with_text:
                texts.append(segment.read_text(doc).decode())
        columns = {
            "id": Column(str, ids),
            "title": Column(str, snapshot.get_titles(doc_ids)),
            **({"text": Column(str, texts)} if with_text else {}),
            "topic": Column(int, topic_ids),
            "topic_label": Column(str, [labels[topic_id] for topic_id in topic_ids]),
            "x": Column(float, x),
            "y": Column(float, y),
        }
        order = _argsort_ids(ids)
        for name, column in columns.items():
            columns[name] = column._replace(values=[column.values[index] for index in order])
        return create_frame(columns, (metadata[index] for index in order), backend)


def _argsort_ids(ids: list[str]) -> list[int]:
    if all(map(str.isdigit, ids)):
        return sorted(range(len(ids)), key=lambda index: (len(ids[index]), ids[index]))
    return sorted(range(len(ids)), key=ids.__getitem__)
