"""The splitter behind passages and `split`: it cuts at headings, paragraphs and sentences."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

from websom.document import Document, Heading

PASSAGE_WORDS = 120
MAX_PASSAGE_CHARACTERS = 8000  # cuts a run without white space
MAX_UNSPLIT_BYTES = 2400  # a text up to this size with one section and one page is one passage

# A regex character class body for the scripts that are written without spaces (Thai, Lao, Myanmar,
# Khmer, kana, Han). Two of their characters count as one word.
UNSEGMENTED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = f"(?>[{UNSEGMENTED_SCRIPTS}]{{1,2}}|[^\\s{UNSEGMENTED_SCRIPTS}]+)\\s*+"
_MAX_REGEX_REPEAT = 1 << 30
_MIN_TAIL_CHARACTERS = 200  # a shorter end of a section stays with the passage before it
_NON_SPACE = re.compile(r"\S")
_WORD_CHARACTER = re.compile(r"\w")
_PARAGRAPH_BOUNDARY = re.compile(r"\n[ \t\r]*+\n\s*+")
_MAX_LABEL_CHARACTERS = 60
_LEAD_IN = re.compile(r"[:：]$|\n[ \t\r]*+\n.*\w$")
# For a paragraph that is longer than a passage, in order of preference.
_FALLBACK_BOUNDARIES = [
    re.compile(r"[.!?।。！？][\"'”’)]?[ \t\r]*+\n\s*+"),  # a sentence that ends its line
    # Any sentence, but not the number of a list item.
    re.compile(r"[.!?।](?<!\n\d\.)(?<!\n\d\d\.)[\"'”’)]?\s++|[。！？]\s*+"),
    re.compile(r"\n\s*+"),  # any line
]


def find_passage_starts(document: Document, text_bytes: int) -> list[int]:
    """Return the character offset of each passage of `document`, starting with 0.

    A passage has about PASSAGE_WORDS words at most, and crosses neither a page nor a heading,
    except that a heading without text of its own joins the next section.

    Args:
        document: The document.
        text_bytes: The UTF-8 size of its text.
    """
    text = document.text
    boundaries = {*_find_section_starts(document), *document.pages}
    if text_bytes <= MAX_UNSPLIT_BYTES and len(boundaries) < 2:
        return [0]
    starts = _find_starts(
        text, boundaries, PASSAGE_WORDS, MAX_PASSAGE_CHARACTERS, _MIN_TAIL_CHARACTERS
    )
    return [0, *starts[1:]]


def locate_heading(text: str, heading: Heading) -> tuple[int, int]:
    """Return the span of the heading's own words in `text`; empty if they are not there."""
    start, title = heading.offset, heading.title
    if (found := text.find(title, start, start + 2 * len(title) + 100)) >= 0:
        return found, found + len(title)
    line_end = text.find("\n", start, start + len(title) + 30)  # the title with inline markup
    return start, max(line_end, start)


def split_documents[Item](
    items: Iterable[Item], max_words: int | None
) -> Iterator[Item | Document]:
    """Replace each long Document with one Document for each of its passages.

    Args:
        items: Documents, and other items, which pass through unchanged.
        max_words: The maximum length of a passage, or None to split nothing.

    Returns:
        The items in order. A passage has the id `<document id>#p<number>`, counted from 1, and
        keeps its page numbers and headings.
    """
    return iter(items) if max_words is None else _split_items(items, max_words)


def _split_items[Item](items: Iterable[Item], max_words: int) -> Iterator[Item | Document]:
    for item in items:
        # A precomputed vector describes the whole text, so it would be wrong for a passage.
        if isinstance(item, Document) and item.vector is None and isinstance(item.text, str):
            yield from _split_document(item, max_words)
        else:
            yield item


def _split_document(document: Document, max_words: int) -> Iterator[Document]:
    text, pages, headings = document.text, document.pages, document.headings
    if _find_window_end(text, 0, len(text), max_words) == len(text):
        yield document
        return
    starts = _find_starts(text, _find_section_starts(document), max_words, len(text), 0)
    heading_offsets = [heading.offset for heading in headings]
    for number, (start, stop) in enumerate(pairwise([*starts, len(text)]), 1):
        passage = text[start:stop].rstrip()
        page_index = max(bisect_right(pages, start) - 1, 0)
        page_offsets = pages[page_index : bisect_right(pages, start + len(passage) - 1)]
        first_heading = max(bisect_right(heading_offsets, start) - 1, 0)
        own_headings = headings[first_heading : bisect_left(heading_offsets, start + len(passage))]
        yield replace(
            document,
            id=f"{document.id}#p{number}",
            text=passage,
            pages=tuple(max(offset - start, 0) for offset in page_offsets),
            first_page=document.first_page + page_index,
            headings=tuple(h._replace(offset=max(h.offset - start, 0)) for h in own_headings),
            parent=document.parent or document.id,
        )


def _find_section_starts(document: Document) -> list[int]:
    """Return 0 and the headings' offsets, except for those that directly follow a heading."""
    starts = [0]
    body_start = 0
    for heading in document.headings:
        if _WORD_CHARACTER.search(document.text, body_start, heading.offset):
            starts.append(heading.offset)
        _, body_start = locate_heading(document.text, heading)
    return starts


def _find_starts(
    text: str, boundaries: Iterable[int], max_words: int, max_characters: int, min_tail: int
) -> list[int]:
    """Return the offset of each passage's first word. No passage crosses one of `boundaries`."""
    starts = []
    for section_start, section_stop in pairwise(sorted({0, *boundaries, len(text)})):
        first_word = _NON_SPACE.search(text, section_start, section_stop)
        start = first_word.start() if first_word else section_stop
        while start < section_stop:
            starts.append(start)
            stop = min(section_stop, start + max_characters)
            start = _find_passage_end(text, start, stop, max_words)
            if section_stop - start < min_tail:
                break
    return starts


@cache
def _compile_window(max_words: int) -> re.Pattern[str]:
    return re.compile(f"\\s*+(?:{_WORD}){{0,{min(max_words, _MAX_REGEX_REPEAT)}}}+")


def _find_window_end(text: str, start: int, stop: int, max_words: int) -> int:
    """Return the offset after `max_words` words from `start`, or `stop` if that is earlier."""
    if stop - start <= MAX_PASSAGE_CHARACTERS and (window := text[start:stop]).isascii():
        words = window.split(maxsplit=min(max_words, len(window)))  # faster than the pattern
        return stop - len(words[-1]) if len(words) > max_words else stop
    match = _compile_window(max_words).match(text, start, stop)
    return match.end() if match else start


def _find_passage_end(text: str, start: int, stop: int, max_words: int) -> int:
    """Return the best boundary within `max_words` words from `start`.

    The last paragraph boundary is preferred, unless it is in the first half of the window and the
    next paragraph is too long for a passage and must be split anyway.
    """
    window_end = _find_window_end(text, start, stop, max_words)
    if window_end == stop:
        return window_end
    midpoint = (start + window_end) // 2
    if boundary := _find_last_boundary(_PARAGRAPH_BOUNDARY, text, start, window_end):
        if boundary >= midpoint:
            return _skip_lead_ins(text, (start + midpoint) // 2, boundary) or boundary
        next_end = _find_window_end(text, boundary, stop, max_words)
        if next_end == stop or _PARAGRAPH_BOUNDARY.search(text, boundary, next_end):
            return boundary
    for pattern in _FALLBACK_BOUNDARIES:
        if boundary := _find_last_boundary(pattern, text, midpoint, window_end):
            return boundary
    return window_end


def _skip_lead_ins(text: str, start: int, boundary: int) -> int:
    """Return the last paragraph boundary from `start` to `boundary` after no lead-in, or 0.

    A lead-in belongs with what follows it: a paragraph that ends in a colon, or a short label.
    """
    for match in reversed(list(_PARAGRAPH_BOUNDARY.finditer(text, start, boundary))):
        tail = text[max(match.start() - _MAX_LABEL_CHARACTERS, 0) : match.start()].rstrip()
        if not _LEAD_IN.search(tail):
            return match.end()
    return 0


def _find_last_boundary(pattern: re.Pattern[str], text: str, start: int, stop: int) -> int:
    """Return the end offset of the last match in `text[start:stop]`, or 0 if there is none."""
    return max((match.end() for match in pattern.finditer(text, start, stop)), default=0)
