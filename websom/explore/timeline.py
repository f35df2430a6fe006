"""Document counts by calendar period."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from websom.codec.doc_values import DATE_VALUE
from websom.core.arrays import Array, BoolArray, IntArray, sort_unique
from websom.errors import InputError
from websom.search.facets import FieldOrdinals, is_nearly_unique
from websom.store.snapshot import Snapshot

Interval = Literal["day", "week", "month", "quarter", "year", "auto"]

MAX_PERIODS = 10_000
_MAX_AUTO_PERIODS = 120
_MIN_DISTINCT_DAYS = 3
_SECONDS_PER_DAY = 86400
_MIN_YEAR, _MAX_YEAR = 1000, 2999
_MAX_CANDIDATE_FIELDS = 40
# The NumPy unit, the units in a period, and the shift that aligns periods: day 0 is a Thursday.
_CALENDAR = {
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}


@dataclass(frozen=True)
class Timeline:
    """The number of documents in each period, from the first that has one to the last.

    Attributes:
        field: The date field.
        value_type: "date", or "number" for a field of years.
        interval: The length of a period. It is never "auto", and is "year" for a field of years.
        periods: Each period's first day, as an ISO date. Weeks start on Monday.
        period_ends: Each period's last day.
        counts: The number of documents in each period.
        undated_count: The number of selected documents without a date.
    """

    field: str
    value_type: str
    interval: str
    periods: list[str]
    period_ends: list[str]
    counts: list[int]
    undated_count: int

    @property
    def period_labels(self) -> list[str]:
        """Each period's name, such as 2024-03-18, 2024-03, 2024-Q1 or 2024."""
        if self.interval == "quarter":
            return [f"{day[:4]}-Q{int(day[5:7]) // 3 + 1}" for day in self.periods]
        length = {"year": 4, "month": 7}.get(self.interval)
        return [day[:length] for day in self.periods]

    def to_dict(self) -> dict[str, Any]:
        """Return the timeline as JSON types."""
        keys = "field", "value_type", "interval", "periods", "period_ends", "period_labels"
        return {key: getattr(self, key) for key in (*keys, "counts", "undated_count")}


class DocumentDates:
    """Each document's day in one field; the earliest, if it has several. Build it once a commit.

    Args:
        snapshot: The commit.
        field: A field of dates, or of years as integers.

    Raises:
        InputError: The index has no such field, or its values are neither dates nor years.
    """

    def __init__(self, snapshot: Snapshot, field: str) -> None:
        ordinals = FieldOrdinals(snapshot, field)
        if (days := _convert_to_days(ordinals)) is None:
            fields = ", ".join(find_date_fields(snapshot))
            hint = f"the date fields are {fields}" if fields else "this index has no such field"
            raise InputError(f"{field!r} must hold ISO 8601 dates or years; {hint}")
        self._field = field
        self._value_type = "date" if _has_mostly_dates(ordinals) else "number"
        self._live_docs = snapshot.live_docs
        self._days = np.full(snapshot.max_doc, np.nan)
        np.fmin.at(self._days, ordinals.occurrence_doc_ids, days[ordinals.occurrence_ordinals])

    def assign_periods(
        self, interval: Interval, doc_mask: BoolArray | None = None
    ) -> tuple[Timeline, IntArray, IntArray]:
        """Count documents by period.

        Args:
            interval: The length of a period. "auto" is the shortest that gives at most 120.
            doc_mask: By doc id, the documents to count. By default, all live ones.

        Returns:
            The timeline, the doc ids that have a date, and each one's index among the periods.

        Raises:
            InputError: `interval` is unknown, or gives more than 10,000 periods.
        """
        if interval not in get_args(Interval):
            raise InputError(f"interval must be {', '.join(_CALENDAR)} or auto, got {interval!r}")
        mask = self._live_docs if doc_mask is None else doc_mask & self._live_docs
        doc_ids = np.flatnonzero(mask & ~np.isnan(self._days))
        days = self._days[doc_ids].astype(np.int64)
        bounds = np.array([days.min(), days.max()] if len(days) else [0, 0])
        spans = {name: int(np.ptp(_get_periods(bounds, name))) + 1 for name in _CALENDAR}
        name: str = "year" if self._value_type == "number" else interval
        if name == "auto":
            names = [n for n, span in spans.items() if span <= _MAX_AUTO_PERIODS] or ["year"]
            name = _skip_sparse_intervals(names, sort_unique(days))
        if spans[name] > MAX_PERIODS:
            first_day, last_day = bounds.astype("M8[D]")
            raise InputError(
                f"{self._field!r} runs from {first_day} to {last_day}, which is {spans[name]:,} "
                f"{name}s; the limit is {MAX_PERIODS:,}, so use a longer interval or a date filter"
            )
        first_period = _get_periods(bounds, name)[0]
        period_indices = _get_periods(days, name) - first_period
        counts = np.bincount(period_indices)
        unit, length, shift = _CALENDAR[name]
        starts = (first_period + np.arange(len(counts) + 1)) * length - shift
        start_days = starts.astype(f"M8[{unit}]").astype("M8[D]")
        timeline = Timeline(
            field=self._field,
            value_type=self._value_type,
            interval=name,
            periods=start_days[:-1].astype(str).tolist(),
            period_ends=(start_days[1:] - np.timedelta64(1, "D")).astype(str).tolist(),
            counts=counts.tolist(),
            undated_count=int(np.count_nonzero(mask)) - len(doc_ids),
        )
        return timeline, doc_ids, period_indices


def find_date_fields(snapshot: Snapshot) -> list[str]:
    """Return the fields of dates or years, the best for a timeline first.

    A field of numbers counts only if its name says "year" or "date". A file's modification time
    comes last, since it seldom dates the content.
    """
    ranks = {}
    names = sorted(snapshot.field_names, key=lambda name: not _has_date_name(name))
    for name in names[:_MAX_CANDIDATE_FIELDS]:
        if is_nearly_unique(snapshot, name):
            continue
        ordinals = FieldOrdinals(snapshot, name)
        is_date = _has_mostly_dates(ordinals)
        if (is_date or _has_date_name(name)) and _convert_to_days(ordinals) is not None:
            ranks[name] = name == "modified", -int(ordinals.doc_freqs.sum()), not is_date
    return sorted(ranks, key=ranks.__getitem__)


def _has_date_name(name: str) -> bool:
    return "year" in name.lower() or "date" in name.lower()


def _has_mostly_dates(ordinals: FieldOrdinals) -> bool:
    date_count = ordinals.doc_freqs[ordinals.value_types == DATE_VALUE].sum()
    return bool(2 * date_count > ordinals.doc_freqs.sum())


def _convert_to_days(ordinals: FieldOrdinals) -> Array | None:
    """Return each ordinal's day since 1970 or NaN; None for a field of neither dates nor years."""
    numbers = ordinals.numbers
    if _has_mostly_dates(ordinals):
        return np.where(ordinals.value_types == DATE_VALUE, numbers / _SECONDS_PER_DAY, np.nan)
    is_year = (numbers >= _MIN_YEAR) & (numbers <= _MAX_YEAR) & (numbers == np.floor(numbers))
    if 2 * ordinals.doc_freqs[is_year].sum() <= ordinals.doc_freqs.sum():
        return None
    years = np.where(is_year, numbers - 1970, 0).astype(np.int64).astype("M8[Y]")
    return np.where(is_year, years.astype("M8[D]").astype(np.int64), np.nan)


def _skip_sparse_intervals(intervals: list[str], days: IntArray) -> str:
    """Return the first of `intervals`, or the longest that keeps three or more `days` apart.

    Dates that are all the first of a month then give months, not mostly empty weeks.
    """
    lossless = [
        name for name in intervals if len(sort_unique(_get_periods(days, name))) == len(days)
    ]
    return lossless[-1] if lossless and len(days) >= _MIN_DISTINCT_DAYS else intervals[0]


def _get_periods(days: IntArray, interval: str) -> IntArray:
    """Return the number of each day's period, counted from 1970."""
    unit, length, shift = _CALENDAR[interval]
    return (days.astype("M8[D]").astype(f"M8[{unit}]").astype(np.int64) + shift) // length
