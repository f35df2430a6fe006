"""Readers for plain text, reStructuredText and Markdown. Markup is kept, since it is readable."""

import re
from collections.abc import Iterator
from typing import IO, Any
lazy import tomllib

lazy import yaml

from websom.core.json_values import to_json_value
from websom.document import Heading
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.formats.markup_headings import find_markdown_headings, find_rst_headings
from websom.readers.headings import StructuredText, join_texts
from websom.readers.records import ReadItem
from websom.readers.tabular.text import extract_text, is_free_text
from websom.readers.tabular.values import parse_scalar

_PRIVATE_KEY_HEADER = re.compile(
    r"\s*(-+ ?BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File|AGE-SECRET-KEY-)"
)
_FRONT_MATTER = re.compile(
    r"\s*(?P<fence>---|\+\+\+)[ \t]*\n(?P<block>.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n+|\Z)", re.DOTALL
)
_MAX_FRONT_MATTER_CHARS = 1 << 16
_MAX_YAML_COLLECTIONS = 500
_MIN_FREE_TEXT_WORDS = 12
_MAX_TITLE_OFFSET = 4000
_MAX_TITLE_LEVEL = 2
# Sphinx publishes its sources under this suffix.
_RST_AS_TEXT_SUFFIX = re.compile(r"\.rst\.txt(\.(gz|bz2|xz))?$", re.IGNORECASE)


def read_plain(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the decoded text, unless the file is a private key."""
    text, notes = context.read_text(stream)
    if _PRIVATE_KEY_HEADER.match(text):
        raise UnreadableError("a private key", failed=False)
    is_rst = context.format == "rst" or _RST_AS_TEXT_SUFFIX.search(context.name)
    yield context.make_document(text, headings=tuple(find_rst_headings(text)) if is_rst else ())
    yield from notes


def read_markdown(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document, with its YAML or TOML front matter as metadata."""
    text, notes = context.read_text(stream)
    fields: dict[str, Any] = {}
    if front_matter := _FRONT_MATTER.match(text, 0, _MAX_FRONT_MATTER_CHARS):
        fence = front_matter["fence"]
        block = front_matter["block"] or ""
        try:
            fields = _parse_front_matter(fence, block, context.options.day_first)
            text = text[front_matter.end() :]
        except (ValueError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            yield context.make_note(f"its front matter is read as text: {cause}")
    body = StructuredText(text, tuple(find_markdown_headings(text)))
    title_key = next((name for name in fields if name.lower() == "title"), "")
    title = extract_text(fields.pop(title_key, None)) or _find_title(body.headings)
    # A field such as an abstract or a summary is indexed with the body.
    free_texts = [
        StructuredText(value)
        for value in fields.values()
        if isinstance(value, str) and is_free_text(value, _MIN_FREE_TEXT_WORDS)
    ]
    text, headings = join_texts([*free_texts, body])
    yield context.make_document(text, title, fields, headings=headings)
    yield from notes


def _find_title(headings: tuple[Heading, ...]) -> str:
    """Return the first top-level heading near the start of the text, or ""."""
    for heading in headings:
        if heading.level <= _MAX_TITLE_LEVEL and heading.offset < _MAX_TITLE_OFFSET:
            return heading.title
    return ""


def _parse_front_matter(fence: str, block: str, day_first: bool | None) -> dict[str, Any]:
    if fence == "+++":
        fields = to_json_value(tomllib.loads(block))
    else:
        fields = _infer_types(to_json_value(_load_yaml(block) or {}), day_first)
    if not isinstance(fields, dict):
        raise ValueError("it has no fields")
    return fields


def _load_yaml(block: str) -> Any:
    """Load all scalars as strings, because YAML's types read 0123 as 83 and "no" as false."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        # Aliases can expand a few lines to billions of values.
        if "*" in block and any(
            type(event) is yaml.AliasEvent for event in yaml.parse(block, loader)
        ):
            raise ValueError("it uses aliases")
        if block.count("[") + block.count("{") + block.count("- - ") > _MAX_YAML_COLLECTIONS:
            raise ValueError("it is nested too deeply")
        return yaml.load(block, loader)
    except yaml.YAMLError as error:
        raise ValueError(getattr(error, "problem", None) or "it is not valid YAML") from None


def _infer_types(value: Any, day_first: bool | None) -> Any:
    """Convert strings recursively to numbers, dates and booleans, except titles. Drop nulls."""
    if isinstance(value, dict):
        return {
            name: child if name.lower() == "title" else _infer_types(child, day_first)
            for name, child in value.items()
            if child not in ("null", "~")
        }
    if isinstance(value, list):
        return [_infer_types(element, day_first) for element in value]
    scalar = parse_scalar(value, day_first) if value else None
    return value if scalar is None else scalar
