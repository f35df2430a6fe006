"""Recognize tables of contents and indexes, which name a subject without saying anything on it."""

import re
from collections.abc import Iterable
from itertools import pairwise

_MIN_ENTRY_COUNT = 3
_MIN_SORTED_ENTRY_COUNT = 10
_MAX_MEAN_LINE_CHARACTERS = 110
_NAVIGATION_HEADING = re.compile(
    r"(?:(?:general|subject|alphabetical|(?:python )?module) )?index|(?:table of )?contents"
    r"|inhalt(?:sverzeichnis)?|stichwortverzeichnis|table des matières|sommaire|[íi]ndice"
    r"|inhoud(?:sopgave)?|sumário|содержание|оглавление|目录|目次|索引"
)
_DOT_LEADER = re.compile(r"\.(?: ?\.){2} ?\s*\w{1,5}$")
_PAGE_LIST = re.compile(r", (?<=[^\W\d], )\d{1,4}(?:[-–,] ?\d{1,4})*$")
# A section number, or a Markdown link and nothing else.
_NUMBERED_OR_LINK = re.compile(
    r"(?:\d{1,2}|[A-Z])(?:\.\d{1,2})+\.? +[^\W\d_].*[^.:]$|[-*+\d. ]*\[[^]]+]\([^)]+\)$"
)
_LEADING_DECORATION = re.compile(r"(?:(?:chapter|part|appendix) \w+)?[\W\d_]*")
_NON_LETTERS = re.compile(r"[\W\d_]*")
_PAGE_NUMBER = re.compile(r"[^\W\d]\s+(\d{1,4})$")


class NavigationDetector:
    """Scores passages by the share of their lines that only point to another place.

    Args:
        titles: The headings and titles that a table of contents could list.
    """

    def __init__(self, titles: Iterable[str]) -> None:
        self._titles = set(map(_normalize_line, titles)) - {""}

    def compute_share(self, text: str, heading: str) -> float:
        """Return the share of `text`, from 0 to 1, that is navigation. `heading` is its own."""
        if text.count("\n") * _MAX_MEAN_LINE_CHARACTERS < len(text):
            return 0.0
        lines = [line for line in map(str.strip, text.split("\n")) if line]
        if len(lines) < _MIN_ENTRY_COUNT:
            return 0.0
        own_heading = _normalize_line(heading)
        if any(map(_NAVIGATION_HEADING.fullmatch, (own_heading, _normalize_line(lines[0])))):
            entries = [line for line in lines if not line.endswith(".")]
        elif _has_ascending_pages(lines) or _is_alphabetical(lines):
            return 1.0
        else:
            entries = [line for line in lines if self._is_entry(line, own_heading)]
        if len(entries) < _MIN_ENTRY_COUNT:
            return 0.0
        return sum(map(len, entries)) / sum(map(len, lines))

    def _is_entry(self, line: str, own_heading: str) -> bool:
        if len(line) > 2 * _MAX_MEAN_LINE_CHARACTERS:
            return False
        title = _normalize_line(line) if self._titles else ""
        return (title != own_heading and title in self._titles) or bool(
            _NUMBERED_OR_LINK.match(line)
            or (line[-1].isdigit() and _PAGE_LIST.search(line))
            or ((".." in line or ". ." in line) and _DOT_LEADER.search(line))
        )


def _normalize_line(line: str) -> str:
    """Strip numbering, bullets, leaders and page numbers."""
    line = line[: 2 * _MAX_MEAN_LINE_CHARACTERS].lower()
    # Both patterns always match. Searching for a suffix would try every position.
    prefix, suffix = _LEADING_DECORATION.match(line), _NON_LETTERS.match(line[::-1])
    assert prefix is not None
    assert suffix is not None
    return line[prefix.end() : len(line) - suffix.end()]


def _has_ascending_pages(lines: list[str]) -> bool:
    numbered = (line for line in lines if line[-1].isdigit())
    pages = [int(match[1]) for line in numbered if (match := _PAGE_NUMBER.search(line[-40:]))]
    is_common = len(pages) >= max(0.8 * len(lines), 2 * _MIN_ENTRY_COUNT)
    return is_common and pages == sorted(pages) and pages[0] < pages[-1]


def _is_alphabetical(lines: list[str]) -> bool:
    """Whether the lines are short, nearly sorted, and mostly share an initial, as in an index."""
    if len(lines) < _MIN_SORTED_ENTRY_COUNT:
        return False
    keys = [line.lower() for line in lines if line[0].isalpha() and not line.endswith((".", ":"))]
    ordered_count = sum(a < b and a[0] == b[0] for a, b in pairwise(keys))
    return ordered_count >= 0.8 * len(lines)
