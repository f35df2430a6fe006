"""The note by which a RIS or BibTeX record that WEBSOM exported reads back as the same document.

Such a record is converted by fixed rules, with no inference. Its note is a JSON object of whatever
those rules do not restore from the standard fields, so an edit of a standard field still counts.
"""

import json
import re
from typing import Any

import msgspec

from websom.document import Document
from websom.readers.tabular.columns import Row

NOTE_COLUMN = "websom"
NOTE_PREFIX = "websom: "  # of a RIS note

_INTEGER = re.compile(r"0|[1-9]\d{0,14}", re.ASCII)
_SEPARATORS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufeff]+")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
# What would end a record or be collapsed with other whitespace, in either format.
_UNSAFE_CHARACTER = re.compile(r"[{}\x7f-\x9f\ufeff]|[^\S ]|(?<= ) ")


class _Note(msgspec.Struct, omit_defaults=True):
    """Other keys, such as the topic and the tags, are for people and other programs."""

    id: str | None = None
    title: str | None = None
    text: str | None = None
    metadata: dict[str, Any] = {}
    unset: list[str] = []


def collapse_whitespace(text: str) -> str:
    """Return `text` as one line, with a space for each run of whitespace and control characters."""
    return _SEPARATORS.sub(" ", text).strip()


def format_note(document: Document, row: Row, annotations: dict[str, Any]) -> str:
    """Write the note of an exported record.

    Args:
        document: The exported document.
        row: What the reader makes of the record's other fields.
        annotations: Further members of the object, which the reader ignores.

    Returns:
        One line of JSON that has no brace within a string.
    """
    actual = _convert_row(row)
    expected = document.metadata
    title, text = collapse_whitespace(document.title), collapse_whitespace(document.text)
    note = _Note(
        id=None if actual.id == document.id else document.id,
        title=None if actual.title == title else title,
        text=None if actual.text == text else text,
        # `repr` tells 1, 1.0 and True apart.
        metadata={
            name: value
            for name, value in expected.items()
            if name not in actual.metadata or repr(actual.metadata[name]) != repr(value)
        },
        unset=[name for name in actual.metadata if name not in expected],
    )
    line = json.dumps(annotations | msgspec.to_builtins(note), ensure_ascii=False)
    return _JSON_STRING.sub(
        lambda string: _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", string[0]),
        line,
    )


def restore_document(row: Row, note_json: str) -> Document | None:
    """Return the document of an exported record, or None if `note_json` is not a valid note."""
    try:
        note = msgspec.json.decode(note_json, type=_Note)
    except msgspec.MsgspecError, RecursionError:
        return None
    base = _convert_row(row)
    if not (id := note.id or base.id):
        return None
    metadata = {name: value for name, value in base.metadata.items() if name not in note.unset}
    return Document(
        id,
        note.text or base.text,
        note.title if note.title is not None else base.title,
        metadata | note.metadata,
    )


def _convert_row(row: Row) -> Document:
    fields = dict(row)
    id = fields.pop("citekey" if "citekey" in fields else "key", "")
    title, text = fields.pop("title", ""), fields.pop("abstract", "")
    metadata = {
        name: int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value
        for name, value in fields.items()
    }
    return Document(id, text, title, metadata)
