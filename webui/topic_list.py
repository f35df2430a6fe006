"""The topic tree of the side panel: sizes in the selection, trends, order and expanded nodes."""

import math
from functools import cached_property

from websom.explore import Topic, TopicTrend, Trends

from .page_state import PageState
from .request_parameters import TOPIC_FIELD

_SPARKLINE_POINTS = 16
_SPARKLINE_HEIGHT = 14


class TopicList:
    """The templates' view of the topics.

    Like a facet, it counts the selection without its own condition. A topic's size is therefore
    the result count that a click on it gives.

    Args:
        page: `sort=growth` orders by trend, and `expand` has the ids of the expanded topics.

    Attributes:
        is_sorted_by_growth: Whether the most growing topic comes first, in place of the largest.
    """

    def __init__(self, page: PageState) -> None:
        self._page = page
        search_filter = page.search_filter.without_field(TOPIC_FIELD)
        area = page.selection.area
        if area and area.kind == "topic":
            search_filter = search_filter.without_area()
        self._selection = page.atlas.select(search_filter, page.text_query)
        self._tree = page.atlas.topic_tree
        if self._selection.is_filtered:
            self._tree = self._tree.restrict_to_mask(self._selection.doc_mask)
        self.is_sorted_by_growth = page.get_string("sort") == "growth" and bool(page.date_field)
        self._expanded_ids = list(filter(None, page.get_string("expand").split(",")))
        self._trends: dict[int, Trends] = {}

    @cached_property
    def top_topics(self) -> list[Topic]:
        """The non-empty topics of level 0."""
        return self._sort_topics(self._tree.get_level_topics(0))

    def get_children(self, topic: Topic) -> list[Topic]:
        """Return the non-empty subtopics of `topic`."""
        return self._sort_topics(self._tree.get_children(topic.id))

    def is_expanded(self, topic: Topic) -> bool:
        """Return whether the subtopics of `topic` are listed."""
        return str(topic.id) in self._expanded_ids

    def is_selected(self, topic: Topic) -> bool:
        """Return whether `topic` is the area or a condition of the search."""
        is_condition = f"{TOPIC_FIELD}={topic.id}" in self._page.get_strings("where")
        return is_condition or self._page.search_filter.area == f"topic:{topic.id}"

    def build_expand_link(self, topic: Topic) -> str:
        """Return the link that expands `topic`, or collapses it if it is expanded."""
        ids = set(self._expanded_ids) ^ {str(topic.id)}
        return self._page.build_list_link(expand=",".join(sorted(ids)), tab="topics")

    def get_trend(self, topic: Topic) -> TopicTrend | None:
        """Return the trend of `topic` in the selection, or None if it has no dated document."""
        trends = self._get_trends(topic.level).topics
        return next((trend for trend in trends if trend.topic.id == topic.id), None)

    def format_sparkline(self, trend: TopicTrend) -> str:
        """Return the `points` of an SVG polyline of the topic's share, 100 wide and 14 high."""
        totals = self._get_trends(trend.topic.level).counts
        step = math.ceil(len(totals) / _SPARKLINE_POINTS)
        shares = {
            start: sum(trend.counts[start : start + step]) / total
            for start in range(0, len(totals), step)
            if (total := sum(totals[start : start + step]))
        }
        x_scale, y_scale = 100 / (max(shares) or 1), _SPARKLINE_HEIGHT / max(shares.values())
        return " ".join(
            f"{start * x_scale:.0f},{_SPARKLINE_HEIGHT - share * y_scale:.1f}"
            for start, share in shares.items()
        )

    def _get_trends(self, level: int) -> Trends:
        if level not in self._trends:
            atlas, field = self._page.atlas, self._page.date_field
            self._trends[level] = atlas.compute_trends(self._selection, field, level=level)
        return self._trends[level]

    def _sort_topics(self, topics: list[Topic]) -> list[Topic]:
        if not (self.is_sorted_by_growth and topics):
            return topics
        trends = self._get_trends(topics[0].level).topics
        ranks = {trend.topic.id: rank for rank, trend in enumerate(trends)}
        return sorted(topics, key=lambda topic: ranks.get(topic.id, len(ranks)))
