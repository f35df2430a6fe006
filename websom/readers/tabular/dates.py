"""Parsing of common date and time formats to ISO 8601."""

import re
from datetime import date, datetime

_MONTH_NUMBERS = {
    name: number
    for number, names in enumerate(
        (
            "jan january januar janv janvier enero",
            "feb february februar févr février febrero",
            "mar march mär märz mars marzo",
            "apr april avr avril abril",
            "may mai mayo",
            "jun june juni juin junio",
            "jul july juli juil juillet julio",
            "aug august août agosto",
            "sep sept september septembre septiembre",
            "oct october okt oktober octobre octubre",
            "nov november novembre noviembre",
            "dec december dez dezember déc décembre diciembre",
        ),
        start=1,
    )
    for name in names.split()
}
_ISO_FORMAT = re.compile(
    r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_TIME = (
    r"(?:(?:T|,? +|,? at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s?(?P<meridiem>[ap]\.?m\.?)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[^\W\d]{3,10})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATE_FORMATS = [
    re.compile(_WEEKDAY + pattern + _TIME, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[日.]?",  # 2024/3/5
        rf"{_DAY}\.?[-/ ]?(?:de )?{_MONTH_NAME},?[-/ ]?(?:de )?{_YEAR}",  # 5 March 2024
        rf"{_MONTH_NAME}[- ]{_DAY},?[- ]{_YEAR}",  # March 5, 2024
        rf"(?P<left>\d\d?)(?P<sep>[-/.]) ?(?P<right>\d\d?)(?P=sep) ?{_YEAR}",  # 05/03/2024
    )
]
_CENTURY_PIVOT = 50  # as in RFC 5280, two-digit years cover 1950 to 2049


def parse_date(text: str, day_first: bool | None = None) -> str | None:
    """Parse a date with an optional time.

    Args:
        text: The string to parse, with no surrounding whitespace.
        day_first: Whether the day precedes the month in a date like 01/02/2024. None rejects
            such dates.

    Returns:
        The ISO 8601 date or date and time, or None if `text` is not a valid date.
    """
    try:
        if match := _ISO_FORMAT.fullmatch(text):
            return (datetime if match["time"] else date).fromisoformat(text).isoformat()
        for date_format in _DATE_FORMATS:
            if match := date_format.fullmatch(text):
                return _format_iso_date(match.groupdict(), day_first)
    except ValueError:
        pass
    return None


def parse_property_date(text: str | None) -> str:
    """Parse the date property of a document or an archive member to YYYY-MM-DD, or return ""."""
    text = (text or "").strip()
    iso_date = (parse_date(text[:10]) or parse_date(text) or "")[:10]
    return "" if iso_date < "1000" else iso_date  # some programs write the year 101 for "unknown"


def _format_iso_date(fields: dict[str, str], day_first: bool | None) -> str | None:
    """Format the groups of a `_DATE_FORMATS` match. Raise ValueError if a field is invalid."""
    if "left" in fields:
        if day_first is None:
            return None
        left, right = fields["left"], fields["right"]
        fields["day"], fields["month"] = (left, right) if day_first else (right, left)
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    month = _MONTH_NUMBERS.get(fields["month"].lower()) or int(fields["month"])
    iso_date = date(year, month, int(fields["day"])).isoformat()
    if fields["hour"] is None:
        return iso_date
    hour = int(fields["hour"])
    if fields["meridiem"]:
        hour = hour % 12 + (12 if fields["meridiem"][0] in "pP" else 0)
    zone = fields["zone"] or ""
    utc_offset = "Z" if zone.isalpha() else zone
    iso_time = f"{hour:02}:{fields['minute']}:{fields['second'] or '00'}"
    return datetime.fromisoformat(f"{iso_date}T{iso_time}{utc_offset}").isoformat()
