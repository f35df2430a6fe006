"""The bars of the timeline under the map."""

import re
from typing import NamedTuple

from websom.explore import Selection
from websom.search import SearchFilter

from .page_state import PageState

_MAX_ZOOMED_PERIODS = 3
_ISO_PERIOD = re.compile(r"\d{4}(?:-\d\d){0,2}")


class TimelineBar(NamedTuple):
    """One period.

    Attributes:
        first, last: The bounds that select it in a condition.
        doc_count: The number of selected documents in it.
        unbounded_count: That number without the conditions on the date field.
    """

    first: str
    last: str
    doc_count: int
    unbounded_count: int


class TimelineChart:
    """The selection's counts by period.

    The axis spans the whole index, so that it stays still, unless a range has only a few periods.

    Args:
        page: The search.
        field: The date field.

    Attributes:
        field: The date field.
        bars: The periods, in order and without gaps.
        undated_count: The number of selected documents without a date.
    """

    def __init__(self, page: PageState, field: str) -> None:
        unbounded = page.atlas.select(page.search_filter.without_field(field), page.text_query)
        span = _select_zoomed_span(page, field)
        timeline = page.atlas.compute_timeline(page.selection, field, span)
        self.field = field
        self.undated_count = timeline.undated_count
        # A year or a month is written as such, which also suits a field of year numbers.
        length = {"year": 4, "quarter": 7, "month": 7}.get(timeline.interval)
        self.bars = [
            TimelineBar(first[:length], last[:length], count, unbounded_count)
            for first, last, count, unbounded_count in zip(
                timeline.periods,
                timeline.period_ends,
                timeline.counts,
                page.atlas.compute_timeline(unbounded, field, span).counts,
                strict=True,
            )
        ]
        if span:  # the outer periods can reach beyond the range, which is all that was counted
            lower, upper = page.get_range(field)
            self.bars[0] = self.bars[0]._replace(first=max(lower, self.bars[0].first))
            self.bars[-1] = self.bars[-1]._replace(
                last=min(upper, self.bars[-1].last, key=_get_end)
            )


def _get_end(period: str) -> str:
    """Return a key by which ISO years, months and days sort by their last day."""
    return period.ljust(len("2024-12-31"), "9")


def _select_zoomed_span(page: PageState, field: str) -> Selection | None:
    """Return the documents in the range on `field`, if it is short and has finer periods."""
    lower, upper = page.get_range(field)
    if not (_ISO_PERIOD.fullmatch(lower) and _ISO_PERIOD.fullmatch(upper)):
        return None
    span = page.atlas.select(SearchFilter.from_arguments({field: {"gte": lower, "lte": upper}}))
    period_count = sum(map(bool, page.atlas.compute_timeline(span, field).counts))
    if not 0 < period_count <= _MAX_ZOOMED_PERIODS:
        return None
    zoomed_count = sum(map(bool, page.atlas.compute_timeline(span, field, span).counts))
    return span if zoomed_count > period_count else None
