"""Text with headings, and the markers that carry headings through whitespace normalization."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from websom.document import Heading
from websom.readers.titles import truncate_title

BLOCK_SEPARATOR = "\n\n"

# The delimiters are noncharacters: Unicode reserves them for internal use, and XML allows them.
_MARKER = re.compile("\ufdd0([1-9])([^\ufdd0\ufdd1]*)\ufdd1\\s*")
_MAX_LEVEL = 9


class StructuredText(NamedTuple):
    """A text and its headings, by ascending offset."""

    text: str
    headings: tuple[Heading, ...] = ()


def create_heading(offset: int, title: str, level: int, anchor: str = "") -> Heading:
    """Create a Heading whose `title` is reduced to one line of limited length."""
    return Heading(offset, truncate_title(title), level, anchor)


def format_heading_marker(level: int, anchor: str = "") -> str:
    """Return the marker to insert at the start of a paragraph that is a heading."""
    return f"\ufdd0{min(max(level, 1), _MAX_LEVEL)}{anchor}\ufdd1"


def resolve_heading_markers(marked_text: str) -> StructuredText:
    """Remove the markers from `marked_text`. The paragraph after each one becomes a Heading."""
    preamble, *fields = _MARKER.split(marked_text)
    levels, anchors, sections = fields[::3], fields[1::3], fields[2::3]
    headings = []
    offset = len(preamble)
    for level, anchor, section in zip(levels, anchors, sections, strict=True):
        if section:
            title = section.partition(BLOCK_SEPARATOR)[0]
            headings.append(create_heading(offset, title, int(level), anchor))
            offset += len(section)
    return StructuredText("".join([preamble, *sections]), tuple(headings))


def join_texts(parts: Iterable[StructuredText]) -> StructuredText:
    """Join `parts` with blank lines, and shift their headings accordingly."""
    texts: list[str] = []
    headings: list[Heading] = []
    start = 0
    for part in parts:
        texts.append(part.text)
        headings += (heading._replace(offset=start + heading.offset) for heading in part.headings)
        start += len(part.text) + len(BLOCK_SEPARATOR)
    return StructuredText(BLOCK_SEPARATOR.join(texts), tuple(headings))
