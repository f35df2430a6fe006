"""Template functions that render text with highlighted spans as HTML, and metadata as text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup, escape

type Span = tuple[int, int]

_MAX_SUMMARY_VALUES = 4
_MAX_SUMMARY_VALUE_LENGTH = 30
_MAX_PATH_LENGTH, _MAX_SHORT_PATH_LENGTH = 4096, 40
_FILE_PATH = re.compile(r"(?!\w+://).+\.[A-Za-z][A-Za-z\d]{0,7}")
_MATCH_TAG = "<mark>{}</mark>"
_RELATED_TAG = '<span class="related">{}</span>'
_SOFT_BREAK_TAG = '<span class="soft-break">{}</span>'
# A line of prose that was hard-wrapped at a fixed width. Code, tables and quotations do not match.
_HARD_WRAPPED_LINE = re.compile(
    r"""
    ^(?P<indent>[ \t]*+)
    (?![>|\#])                                # not a quotation, table row or heading
    (?:(?![ ]{3}|[ ]\#)[^\n\t=]){50,100}      # no aligned columns, comment or assignment
    (?<![:;{}=-])                             # does not end like code or with a hyphen
    (?=(?P<line_break>\n(?P=indent))["'`(]{0,2}[^\W\d_])  # continues with a letter, same indent
    """,
    re.MULTILINE | re.VERBOSE,
)


def render_highlights(
    text: str,
    matches: Iterable[Span],
    related_matches: Iterable[Span] = (),
    start: int = 0,
    max_length: int | None = None,
) -> Markup:
    """Render a slice of `text` as escaped HTML with highlights.

    The line breaks of hard-wrapped prose are tagged too, so that CSS can reflow it. A span that
    overlaps an earlier one is skipped.

    Args:
        text: The full text.
        matches: The (start, stop) offsets in `text` of query terms.
        related_matches: The offsets of words that are near a query term on the word map.
        start: The offset of the slice.
        max_length: The slice's maximum length. By default it extends to the end.

    Returns:
        HTML whose text content equals the slice.
    """
    stop = len(text) if max_length is None else min(start + max_length, len(text))
    soft_breaks = (
        line.span("line_break") for line in _HARD_WRAPPED_LINE.finditer(text, start, stop)
    )
    spans_by_tag = {
        _MATCH_TAG: matches,
        _RELATED_TAG: related_matches,
        _SOFT_BREAK_TAG: soft_breaks,
    }
    tagged_spans = sorted(
        (span_start, span_stop, tag)
        for tag, spans in spans_by_tag.items()
        for span_start, span_stop in spans
        if start <= span_start < stop
    )
    parts: list[str] = []
    offset = start
    for span_start, span_stop, tag in tagged_spans:
        if span_start >= offset:
            parts.append(escape(text[offset:span_start]))
            offset = min(span_stop, stop)
            parts.append(tag.format(escape(text[span_start:offset])))
    return Markup("".join([*parts, escape(text[offset:stop])]))


def format_metadata_value(value: Any) -> str:
    """Return a JSON value, which may be nested, as one line of text."""
    match value:
        case dict():
            return "; ".join(f"{key}: {format_metadata_value(item)}" for key, item in value.items())
        case list():
            return ", ".join(map(format_metadata_value, value))
        case bool():
            return str(value).lower()
        case None:
            return ""
        case _:
            return str(value)


def summarize_metadata(metadata: Mapping[str, Any], id: str) -> list[str]:
    """Return the first few distinct short values and paths of `metadata`, for a hit's footer.

    A file's type shows in its path. The path comes last for a row of a table, whose `id` lacks it.
    """
    if isinstance(source := metadata.get("source"), str):
        fields = {name: value for name, value in metadata.items() if name not in ("source", "type")}
        metadata = {"source": source} | fields if source in id else fields | {"source": source}
    value_lists = (value if isinstance(value, list) else [value] for value in metadata.values())
    texts = (
        _shorten_value(format_metadata_value(value))
        for values in value_lists
        for value in values[:_MAX_SUMMARY_VALUES]
    )
    return list(dict.fromkeys(filter(None, texts)))[:_MAX_SUMMARY_VALUES]


def _shorten_value(text: str) -> str:
    """Return a short `text`, the end of a long file path, or "" for any other long text."""
    if len(text) <= _MAX_SUMMARY_VALUE_LENGTH:
        return text
    if len(text) > _MAX_PATH_LENGTH or not _FILE_PATH.fullmatch(text):
        return ""
    if len(text) <= _MAX_SHORT_PATH_LENGTH:
        return text
    end = text[-_MAX_SHORT_PATH_LENGTH:]
    return "…" + end[max(end.find("/"), 0) :]
