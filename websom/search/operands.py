"""Read the operands of a filter as numbers and periods, in the forms in which people type them."""

import calendar
import math
import re
from datetime import UTC, datetime
from typing import NamedTuple

from websom.codec.doc_values import DATE_VALUE, Scalar, parse_value
lazy from websom.readers.tabular.dates import parse_date

_PERIOD_PATTERN = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_YEAR_PATTERN = re.compile(r"(?<!\d)\d{4}(?!\d)", re.ASCII)
_NAMED_MONTH_PATTERN = re.compile(r"[^\W\d]{3,10}\.?,? \d{4}")
_NUMBERED_MONTH_PATTERN = re.compile(r"(?P<year>\d{4})[-/](\d\d?)|(\d\d?)[-/](?P<last>\d{4})")
_GROUP_SEPARATOR = re.compile("[, '’_\xa0\u202f]")
_GROUPED_NUMBER_PATTERN = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}({_GROUP_SEPARATOR.pattern})\d{{3}}(?:\1\d{{3}})*(?:\.\d+)?", re.ASCII
)
_MAX_TYPED_DATE_CHARACTERS = 60
_SECONDS_PER_DAY = 86400


class Period(NamedTuple):
    """A year, a month, a day or an instant, by its first and last timestamp."""

    start: float
    end: float
    is_utc: bool = False  # it has a time zone; otherwise it is compared with dates as written


def normalize_number(value: Scalar) -> Scalar:
    """Return `value` without thousands separators if it is a number such as "1,000.5"."""
    if isinstance(value, str) and _GROUPED_NUMBER_PATTERN.fullmatch(value.strip()):
        return _GROUP_SEPARATOR.sub("", value.strip())
    return value


def parse_number(value: Scalar) -> float:
    """Return `value` as a number, or NaN if it is none."""
    value_type, number = parse_value(normalize_number(value))
    return math.nan if value_type == DATE_VALUE else number


def parse_period(text: str) -> Period | None:
    """Return the period that `text` names, or None if it names none or is ambiguous."""
    text = text.strip()
    if period := _parse_iso_period(text):
        return period
    if len(text) > _MAX_TYPED_DATE_CHARACTERS or not _YEAR_PATTERN.search(text):
        return None
    if match := _NUMBERED_MONTH_PATTERN.fullmatch(text):
        return _parse_iso_period(f"{match['year'] or match['last']}-{match[2] or match[3]:0>2}")
    if _NAMED_MONTH_PATTERN.fullmatch(text):
        return _parse_iso_period((parse_date(f"1 {text}") or "")[: len("2024-03")])
    readings = list_date_readings(text)
    return _parse_iso_period(readings[0]) if len(readings) == 1 else None


def list_date_readings(text: str) -> list[str]:
    """Return the ISO dates that `text` can mean: two for "01/02/2024"."""
    readings = {parse_date(text.strip(), day_first) for day_first in (True, False)}
    return sorted(filter(None, readings))


def _parse_iso_period(text: str) -> Period | None:
    if match := _PERIOD_PATTERN.fullmatch(text):
        year, month, day = (int(part or 1) for part in match.groups())
        try:
            start = datetime(year, month, day, tzinfo=UTC).timestamp()
        except ValueError:
            return None
        month_days = calendar.monthrange(year, month)[1]
        year_days = 365 + calendar.isleap(year)
        day_count = 1 if match[3] else month_days if match[2] else year_days
        return Period(start, math.nextafter(start + day_count * _SECONDS_PER_DAY, -math.inf))
    value_type, timestamp = parse_value(text)
    if value_type != DATE_VALUE:
        return None
    utc_offset = datetime.fromisoformat(text).utcoffset()
    timestamp -= utc_offset.total_seconds() if utc_offset else 0
    return Period(timestamp, timestamp, is_utc=utc_offset is not None)
