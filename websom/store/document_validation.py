"""Validate a Document before anything is written, so that all that is stored can be read back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched, chain
from operator import attrgetter
from types import NoneType
from typing import Any

from websom.core.json_values import MAX_VALUE_DEPTH, to_json_value
from websom.document import Document, Heading, PositionalId
from websom.errors import InputError
from websom.validation import validate_int

_STRING_FIELDS = ("id", "text", "title", "file", "parent")
_MAX_PAGE_NUMBER = 2**31
_MAX_HEADING_LEVEL = 255
_BATCH_SIZE = 512
_JSON_TYPES = {str, int, float, bool, NoneType, list, dict}
_FIELD_TYPES = {
    **dict.fromkeys(_STRING_FIELDS, str),
    "metadata": dict,
    "pages": tuple,
    "headings": tuple,
    "first_page": int,
}
_FIELD_DEFAULTS = {"pages": (), "headings": (), "first_page": 1}


def normalize_documents(documents: Sequence[Document]) -> list[Document]:
    """Return the result of `normalize_document` for each of `documents`, or raise its error."""
    normalized: list[Document] = []
    for batch in batched(documents, _BATCH_SIZE, strict=False):
        normalized += batch if _are_normalized(batch) else map(normalize_document, batch)
    return normalized


def normalize_document(document: Document) -> Document:
    """Return `document` with built-in types in all its fields, and metadata in JSON types.

    Raises:
        InputError: A field has the wrong type, or an offset lies outside the text.
    """
    id = document.id
    fields = dict[str, Any]()
    if not (isinstance(id, str) and id and _are_encodable([id])):
        raise InputError(f"an id must be a non-empty string of valid Unicode, got {id!r}")
    for name in _STRING_FIELDS:
        fields[name] = _validate_string(f"the {name} of {id!r}", getattr(document, name))
    length = len(document.text)
    return replace(
        document,
        **fields,
        metadata=_convert_metadata(document),
        pages=tuple(_validate_offsets(f"the pages of {id!r}", document.pages, length)),
        first_page=validate_int(
            f"the first_page of {id!r}", document.first_page, 0, _MAX_PAGE_NUMBER
        ),
        headings=_convert_headings(f"the headings of {id!r}", document.headings, length),
    )


def _are_normalized(documents: Sequence[Document]) -> bool:
    """Check by column, which runs no bytecode for each document."""
    columns = {name: list(map(attrgetter(name), documents)) for name in _FIELD_TYPES}
    return (
        all(set(map(type, columns[name])) == {expected} for name, expected in _FIELD_TYPES.items())
        and all(columns[name].count(v) == len(documents) for name, v in _FIELD_DEFAULTS.items())
        and all(columns["id"])
        and _are_encodable(columns["id"])
        and _are_json_values(columns["metadata"])
    )


def _are_json_values(values: list[Any]) -> bool:
    """Return whether `to_json_value` would keep `values`. Checks one nesting level at a time."""
    for _ in range(MAX_VALUE_DEPTH):
        types = set(map(type, values))
        if not types <= _JSON_TYPES:
            return False
        groups: dict[type, list[Any]] = {json_type: [] for json_type in _JSON_TYPES}
        for json_type in types:
            groups[json_type] = (
                values if len(types) == 1 else [v for v in values if type(v) is json_type]
            )
        keys = list(chain.from_iterable(groups[dict]))
        if not (
            set(map(type, keys)) <= {str}
            and _are_encodable(chain(keys, groups[str]))
            and all(map(math.isfinite, groups[float]))
            and max(map(int.bit_length, groups[int]), default=0) <= 64
        ):
            return False
        # Each container once, or a cyclic value would grow exponentially.
        dicts, lists = (dict(zip(map(id, groups[t]), groups[t], strict=True)) for t in (dict, list))
        values = list(chain(*map(dict.values, dicts.values()), *lists.values()))
        if not values:
            return True
    return False


def _are_encodable(strings: Iterable[str]) -> bool:
    try:
        "".join(strings).encode()
    except UnicodeEncodeError:  # a lone surrogate
        return False
    return True


def _validate_string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, got {type(value).__name__}")
    return value if type(value) is PositionalId else str.__str__(value)


def _validate_offsets(name: str, offsets: object, text_length: int) -> list[int]:
    """Readers strip a text's end, so an offset beyond it is moved there."""
    if not isinstance(offsets, Iterable):
        raise InputError(f"{name} must be a sequence of offsets, got {type(offsets).__name__}")
    checked = [validate_int(f"each offset in {name}", offset, 0) for offset in offsets]
    if checked != sorted(checked):
        raise InputError(f"{name} must be in ascending order of offset")
    return [min(offset, text_length) for offset in checked]


def _convert_headings(name: str, headings: Any, text_length: int) -> tuple[Heading, ...]:
    try:
        parsed = [Heading(*heading) for heading in headings]
    except TypeError:
        raise InputError(f"{name} must be a sequence of (offset, title, level, anchor)") from None
    offsets = _validate_offsets(name, [heading.offset for heading in parsed], text_length)
    return tuple(
        Heading(
            offset,
            _validate_string(f"each title in {name}", heading.title),
            validate_int(f"each level in {name}", heading.level, 0, _MAX_HEADING_LEVEL),
            _validate_string(f"each anchor in {name}", heading.anchor),
        )
        for offset, heading in zip(offsets, parsed, strict=True)
    )


def _convert_metadata(document: Document) -> dict[str, Any]:
    metadata = document.metadata
    try:
        if not isinstance(metadata, Mapping | None):
            raise ValueError(f"expected a dict, got {type(metadata).__name__}")
        return dict(to_json_value(metadata or {}))
    except ValueError as error:
        raise InputError(f"the metadata of {document.id!r}: {error}") from None
