"""Joins the words that a page layout has hyphenated, and keeps the hyphens of compounds."""

import re
from collections.abc import Sequence

_BREAK = re.compile(r"-\n(?<=[^\W\d_]-\n)(?:\n(?=[a-zß-ÿ]))?(?=[^\W\d_])")
_SOFT_HYPHEN = re.compile("\xad\n?")
_TRAILING_HYPHEN = re.compile(r"-(?<=[^\W\d_]{2}-)(?=\n\n[^a-zß-ÿ]|\Z)")
# The first word of a page's body, which may follow a running header and a page number.
_FIRST_WORD = re.compile(r"(?:.{0,120}\n+){0,2}?([a-zß-ÿα-ωа-я]\S*)\s?")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_MAX_WORD_CHARS = 60
_PREFIXES = {"self", "well", "half", "non", "cross"}  # which English writes with a hyphen
_BOUND_PREFIX = re.compile("inter|intra|trans|super|under|over|micro|counter|.*[^aeiouy]i")
_SUFFIX = re.compile(
    r".?.?(ion|ment|ing|ness|ble|ance|ence|ture|ity|ities|ive|ous|al|ly|ung)(s|en)?"
)


def dehyphenate_pages(pages: Sequence[str]) -> list[str]:
    """Resolve the hyphens at the ends of lines and pages, by the document's own spelling.

    Args:
        pages: The text of each page.

    Returns:
        The text of each page. A word that spans two pages is on the first.
    """
    pages = [_SOFT_HYPHEN.sub("", page) for page in pages]
    for index in range(len(pages) - 1):
        page, next_page = pages[index : index + 2]
        if (word := _FIRST_WORD.match(next_page)) and (
            hyphens := [*_TRAILING_HYPHEN.finditer(page)]
        ):
            offset = hyphens[-1].end()
            pages[index] = f"{page[:offset]}\n{word[1]}{page[offset:]}"
            pages[index + 1] = next_page[: word.start(1)] + next_page[word.end() :]
    breaks = [_get_fragments(match) for page in pages for match in _BREAK.finditer(page)]
    if not breaks:
        return pages
    tokens = set(_BREAK.sub("0", "\n".join(pages)).lower().split())
    words = set(_WORD.findall(" ".join(token for token in tokens if "0" not in token)))
    is_hyphenated = any((before + after).lower() in words for before, after in breaks)

    def get_replacement(match: re.Match[str]) -> str:
        return "-" if _is_compound(*_get_fragments(match), words, is_hyphenated) else ""

    return [_BREAK.sub(get_replacement, page) for page in pages]


def _get_fragments(match: re.Match[str]) -> tuple[str, str]:
    """Return the words before and after `match`, with their own hyphens."""
    text = match.string
    start = match.start()
    end = match.end()
    # A regex cannot scan backward, so it is matched against the reversed text.
    before = _WORD.match(text[max(start - _MAX_WORD_CHARS, 0) : start][::-1])
    after = _WORD.match(text, end, end + _MAX_WORD_CHARS)
    return before[0][::-1] if before else "", after[0] if after else ""


def _is_compound(before: str, after: str, words: set[str], is_hyphenated: bool) -> bool:
    """Return whether the hyphen between two fragments is part of the spelling.

    Args:
        before, after: The fragments.
        words: The lower-case words and compounds that occur unbroken in the document.
        is_hyphenated: The document breaks some of `words`, so its layout hyphenates.
    """
    if before[-1].islower() != after[0].islower() and len(before) > 1:
        return True  # "Smith-Jones", "DNA-based"
    before, after = before.lower(), after.lower()
    if f"{before}-{after}" in words:
        return True
    left = before.rpartition("-")[2]
    right = after.partition("-")[0]
    if before + after in words or left + right in words or _SUFFIX.fullmatch(right):
        return False
    if left in _PREFIXES or len(left) == 1:
        return True
    if "-" in before + after and not is_hyphenated:
        return True  # "state-of-the-art"
    if _BOUND_PREFIX.fullmatch(left) or min(len(left), len(right)) < 3:
        return False
    evidence = (left in words and len(left) > 3) + (right in words) + (not is_hyphenated)
    return evidence + (len(left) > 5 and len(right) > 3) >= 2 + (
        is_hyphenated and left not in words
    )
