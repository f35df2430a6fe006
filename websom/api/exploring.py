"""The methods of `Index` about the document map and its topics."""

from websom.api.base import IndexBase
from websom.core.arrays import FloatArray
from websom.errors import InputError
from websom.search.conditions import Where
from websom.search.map_binding import MapDependentMethod
from websom.search.request import SearchFilter
from websom.validation import OneOrMoreStrings, validate_strings
lazy from websom.explore.timeline import Interval
lazy from websom.explore.topic_names import TopicName
lazy from websom.explore.topics import Topic
lazy from websom.explore.trends import Trends


class MapMethods(IndexBase):
    """Views of the document map."""

    @MapDependentMethod
    def positions(self, ids: OneOrMoreStrings) -> FloatArray:
        """Return the (x, y) of each of `ids` on the document map, as (n, 2).

        Raises:
            UnknownIdError: No document has one of the `ids`.
        """
        snapshot = self._get_snapshot()
        return snapshot.get_positions(snapshot.get_doc_ids(validate_strings("ids", ids)))

    def topics(
        self,
        level: int = 0,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> list[Topic]:
        """List the regions of the document map.

        Args:
            level: 0 for the broadest topics; higher levels are finer.
            where, require, exclude: As for `search`. Sizes, members and children then count only
                the documents that pass.

        Returns:
            The non-empty topics, the largest first.

        Raises:
            InputError: The map has no such `level`, or the filter is invalid.
        """
        atlas = self.atlas()
        selection = atlas.select(SearchFilter.from_arguments(where, require, exclude))
        return atlas.topic_tree.restrict_to_mask(selection.doc_mask).get_level_topics(level)

    def rename_topic(self, topic_id: int, label: str | None) -> Topic:
        """Give a topic a name, which it keeps while most of its documents stay together.

        Args:
            topic_id: The topic's `id`.
            label: One line of up to 200 characters. None or "" restores the generated label.

        Returns:
            The renamed topic.

        Raises:
            InputError: There is no such topic, or `label` is invalid.
            StoreError: The index directory is read-only.
        """
        return self.atlas().topic_tree.rename_topic(topic_id, label)

    def get_topic_names(self) -> list[TopicName]:
        """Return the given names, oldest first. `topic_id` is None if the topic has dissolved."""
        return self.atlas().topic_tree.names.list_names()

    def remove_topic_name(self, name: str) -> None:
        """Delete a given name, whether its topic exists or has dissolved.

        Raises:
            InputError: No topic has or had this `name`.
        """
        self.atlas().topic_tree.names.remove_name(name)

    def get_trends(
        self,
        date_field: str | None = None,
        interval: Interval = "month",
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        level: int = 0,
    ) -> Trends:
        """Count each topic's documents by period, and rank the topics by the growth of their share.

        Args:
            date_field: A field of ISO 8601 dates, or of years. By default, the fullest such field.
            interval: "day", "week", "month", "quarter", "year", or "auto" for the shortest that
                gives at most 120 periods. A field of years is always counted by year.
            where, require, exclude: As for `search`. Only the documents that pass are counted.
            level: As for `topics`.

        Returns:
            The `periods`, the overall `counts`, and the `topics`, with the growing ones first.

        Raises:
            InputError: An argument is invalid, the index has no date field, or there are more than
                10,000 periods.
        """
        atlas = self.atlas()
        selection = atlas.select(SearchFilter.from_arguments(where, require, exclude))
        if date_field is None:
            if not atlas.date_fields:
                raise InputError("trends need a field of ISO 8601 dates or years; there is none")
            date_field = atlas.date_fields[0]
        elif not isinstance(date_field, str):
            raise InputError(f"date_field must be a string, got {date_field!r}")
        return atlas.compute_trends(selection, date_field, interval, level)
