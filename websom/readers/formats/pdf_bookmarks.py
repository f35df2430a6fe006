"""Converts the bookmarks of a PDF to headings."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from websom.document import Heading
from websom.readers.headings import create_heading

_IGNORED_CHARACTERS = re.compile(r"[^\w\n]+")
# What precedes a title on its line is usually a number, such as "2.1" or "Appendix A".
_MAX_LABEL_CHARS = 12


class Bookmark(NamedTuple):
    """An entry of the outline. `page_index` starts at 0, and `level` at 1."""

    page_index: int
    title: str
    level: int


def read_bookmarks(pdf: Any) -> list[Bookmark]:
    """Return the bookmarks of an open PdfDocument that have a title and a valid target page."""
    bookmarks = []
    for entry in pdf.get_toc():
        destination = entry.get_dest()
        page_index = destination.get_index() if destination else None
        if page_index is not None and page_index < len(pdf):
            with suppress(UnicodeDecodeError):
                if title := " ".join(entry.get_title().replace("\0", "").split()):
                    bookmarks.append(Bookmark(page_index, title, entry.level + 1))
    return bookmarks


def locate_bookmarks(
    bookmarks: Sequence[Bookmark], pages: Sequence[str], page_offsets: Sequence[int]
) -> tuple[Heading, ...]:
    """Convert bookmarks to headings.

    Args:
        bookmarks: The outline, in its own order.
        pages: The text of each page.
        page_offsets: The offset of each page in the document's text.

    Returns:
        The headings by ascending offset. Each is at the line of its page that has its title, or
        else at the start of the page.
    """
    bookmarks_by_page = defaultdict(list)
    for bookmark in bookmarks:
        bookmarks_by_page[bookmark.page_index].append(bookmark)
    headings = []
    for page_index, page_bookmarks in bookmarks_by_page.items():
        finder = _TitleFinder(pages[page_index])
        for _, title, level in page_bookmarks:
            offset = page_offsets[page_index] + finder.find_title(title)
            headings.append(create_heading(offset, title, level))
    return tuple(sorted(headings, key=attrgetter("offset")))


class _TitleFinder:
    """Finds titles on a page, regardless of case, ligatures, punctuation and line wrapping."""

    def __init__(self, page: str) -> None:
        keys = _normalize_lines(page)
        self._page_key = "".join(keys)
        self._key_offsets = list(accumulate(map(len, keys), initial=0))
        line_lengths = (len(line) + 1 for line in page.split("\n"))
        self._line_offsets = list(accumulate(line_lengths, initial=0))
        self._previous_line = -1

    def find_title(self, title: str) -> int:
        """Return the offset of the line that most resembles a heading with `title`, or 0."""
        key = "".join(_normalize_lines(title))
        candidates = []
        start = self._page_key.find(key) if key else -1
        while start >= 0:
            end = start + len(key)
            line = bisect_right(self._key_offsets, start) - 1
            label = self._page_key[self._key_offsets[line] : start]
            ends_line = self._key_offsets[bisect_right(self._key_offsets, end) - 1] == end
            has_words_before = bool(label) and not label.isdecimal()
            if not has_words_before or (ends_line and len(label) <= _MAX_LABEL_CHARS):
                is_out_of_order = line <= self._previous_line
                candidates.append((not ends_line, has_words_before, is_out_of_order, line))
            start = self._page_key.find(key, end)
        if not candidates:
            return 0
        self._previous_line = min(candidates)[-1]
        return self._line_offsets[self._previous_line]


def _normalize_lines(text: str) -> list[str]:
    """Return the case-folded letters and digits of each line of `text`."""
    return _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKD", text).casefold()).split("\n")
