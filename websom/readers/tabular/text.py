"""Heuristics that distinguish free text from names, codes and numbers."""

import re
from typing import Any

from websom.analysis.passages import UNSEGMENTED_SCRIPTS
from websom.readers.tabular.column_names import DEFINITE_TEXT_NAMES, normalize_column_name

_MAX_INSPECTED_CHARACTERS = 400
_MIN_UNCAPITALIZED_WORD_RATIO = 0.35
_UNSEGMENTED_CHARACTER = re.compile(f"[{UNSEGMENTED_SCRIPTS}]")
# A whitespace-delimited token that starts with a letter, and is not a code, a path or an address.
_WORD = re.compile(r"(?<!\S)[(\"'“¿¡]?[^\W\d_][^\s\d_/=@]*(?!\S)")
_MARKUP_START = re.compile(r"\s*<(?:[a-z][\w:-]*(?:\s[^<>]*)?/?>|!--|!doctype|\?xml)", re.I)
# Chat logs and templates also start with "<name>", so a tag that only HTML has is required.
_HTML_TAG = re.compile(
    r"<(?:p|div|html|br|hr|img|li)(?:\s[^<>]*)?/?>|</(?:[abipsu]|h[1-6]|[dou]l|d[dt]|t[dhr]|span"
    r"|em|strong|font|code|pre|su[bp]|small|blockquote|table|section|article|main|body|header"
    r"|footer|aside|figure|center|details|address|label|mark|cite|ins|del)>",
    re.IGNORECASE,
)


def is_html_fragment(text: str) -> bool:
    """Return whether `text` starts with a tag, and contains an HTML element."""
    return bool(_MARKUP_START.match(text) and _HTML_TAG.search(text))


def contains_word(text: str) -> bool:
    """Return whether `text` has a token that is not a number, a code, a path or an address."""
    return _WORD.search(text) is not None


def is_free_text(text: str, min_words: int = 6) -> bool:
    """Return whether `text` starts like natural-language sentences.

    Args:
        text: The value to classify.
        min_words: The minimum token count. In a script that is written without spaces, two
            characters count as one token.
    """
    text = text[:_MAX_INSPECTED_CHARACTERS]
    if not text.isascii() and len(_UNSEGMENTED_CHARACTER.findall(text)) >= 2 * min_words:
        return True
    token_count = len(text.split())
    if token_count < min_words:
        return False
    words = _WORD.findall(text)
    if text.isupper():  # letter case cannot identify names, so more words are required
        return len(words) >= max(15, 0.7 * token_count)
    uncapitalized_count = sum(not word[0].isupper() for word in words)
    return uncapitalized_count >= _MIN_UNCAPITALIZED_WORD_RATIO * token_count


def extract_text(value: Any) -> str:
    """Convert a JSON value to text, with a blank line between the elements of a container.

    Of an object, such as a comment with its author, only the free-text members are kept.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(extract_text, value)))
    if isinstance(value, dict):
        member_texts = ((key, extract_text(member)) for key, member in value.items())
        return "\n\n".join(
            text
            for key, text in member_texts
            if normalize_column_name(key) in DEFINITE_TEXT_NAMES or is_free_text(text)
        )
    return "" if value is None else str(value)


def extract_all_text(value: Any) -> str:
    """Convert a JSON value to text like `extract_text`, but keep every member of an object."""
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return "\n\n".join(filter(None, map(extract_all_text, members)))
    return extract_text(value)
