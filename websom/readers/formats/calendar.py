"""Reader for iCalendar files: events, tasks and journal entries."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import IO, Any

from icalendar import Component, vBinary

from websom.readers.context import ReadContext
from websom.readers.formats.entries import Entry, read_entries
from websom.readers.headings import StructuredText
from websom.readers.records import ReadItem
from websom.readers.tabular.row_ids import compute_content_hash
lazy from websom.readers.formats import html

_LINE_FOLD = re.compile(rb"\r?\n[ \t]")
_COMPONENT_START = re.compile(r"^(?=BEGIN:V(?:EVENT|TODO|JOURNAL|TIMEZONE)\b)", re.I | re.M)
_COMPONENT_END = re.compile(r"^END:V(?:EVENT|TODO|JOURNAL|TIMEZONE)\b", re.I | re.M)
_HTML_TAG = re.compile(r"<br ?/?>|</(?:a|b|p|div|span|li|html)>", re.IGNORECASE)


def read_calendar(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for each entry, and the items of its attachments."""
    # Lines are unfolded before decoding, because a fold may split a UTF-8 sequence.
    text, notes = context.read_text(io.BytesIO(_LINE_FOLD.sub(b"", stream.read())))
    yield from notes
    yield from read_entries(context, _parse_entries(text))


def _parse_entries(text: str) -> Iterator[Entry | str]:
    """Parse each component separately, so that a malformed one does not affect the others."""
    sources = []
    for source in _COMPONENT_START.split(text)[1:]:
        end = _COMPONENT_END.search(source)
        source = source[: end.end()] if end else source
        if source.upper().startswith("BEGIN:VTIMEZONE"):
            with suppress(ValueError):
                Component.from_ical(source.encode())  # registers the time zone
        else:
            sources.append(source)
    for entry_number, source in enumerate(sources, start=1):
        try:
            yield _convert_component(Component.from_ical(source.encode()))
        except ValueError:
            yield f"entry {entry_number} is not valid iCalendar"


def _convert_component(component: Any) -> Entry:
    def get_values(name: str) -> list[Any]:
        value = component.get(name, [])
        return value if isinstance(value, list) else [value]

    def get_text(*names: str) -> str:
        return "\n\n".join(str(value) for name in names for value in get_values(name)).strip()

    def get_time(*names: str) -> str:
        with suppress(ValueError):  # icalendar raises on access to a malformed value
            for value in (value for name in names for value in get_values(name)):
                if isinstance(time := getattr(value, "dt", None), date):
                    return time.isoformat()
        return ""

    title, description = get_text("summary"), get_text("description") or get_text("x-alt-desc")
    if _HTML_TAG.search(description):  # Google Calendar writes HTML into the plain-text property
        description = html.extract_text(html.parse_html(description), is_mail=True)
    start = get_time("dtstart", "due", "created")
    key = get_text("uid") or compute_content_hash([title, start])
    return Entry(
        key="@".join(filter(None, (key, get_time("recurrence-id")))),
        title=title,
        body=StructuredText(f"{description}\n\n{get_text('comment', 'location')}".strip()),
        metadata={
            "date": start,
            "end": get_time("dtend", "due"),
            "location": get_text("location"),
            "status": get_text("status").lower(),
            "url": get_text("url"),
            "organizer": ", ".join(map(_format_person, get_values("organizer"))),
            "attendees": list(map(_format_person, get_values("attendee"))),
            "tags": [str(tag) for tags in get_values("categories") for tag in tags.cats],
        },
        attachments=list(map(_convert_attachment, get_values("attach"))),
    )


def _format_person(address: Any) -> str:
    email = re.sub(r"(?i)^mailto:", "", str(address))
    return f"{address.params['cn']} <{email}>" if address.params.get("cn") else email


def _convert_attachment(value: Any) -> tuple[str, bytes | str]:
    names = (value.params.get(name) for name in ("filename", "x-filename", "x-apple-filename"))
    name = str(next(filter(None, names), "attachment"))
    return name, value.bytes if isinstance(value, vBinary) else "only a link is in the calendar"
