"""Convert the rows that a classifier is given to Documents, exactly one for each row."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from websom.core.json_values import to_json_value
from websom.document import Document
from websom.errors import InputError
lazy from websom.readers.tabular.objects import is_data_frame, iter_frame_rows

Rows = str | Document | Mapping[str, Any] | Iterable[str | Document | Mapping[str, Any]] | Any

_RESERVED_KEYS = "id", "text", "title", "metadata", "vector"


def convert_rows(rows: Rows) -> Iterator[Document]:
    """Yield a Document for each row. Its id is the row's own, or else the row's index.

    Args:
        rows: A string, a Document or a dict, an iterable of those, or a data frame. A dict or a
            frame needs the key "text", unless it has only one. None and NaN are empty texts.

    Raises:
        InputError: A row has another type, or its text or title is not a string.
    """
    if isinstance(rows, str | Document | Mapping):
        rows = [rows]
    elif hasattr(type(rows), "columns") and is_data_frame(rows):
        rows = iter_frame_rows(rows)
    elif isinstance(rows, bytes) or not isinstance(rows, Iterable):
        raise InputError(f"rows must be texts, Documents or dicts, got {type(rows).__name__}")
    for index, row in enumerate(rows):
        if isinstance(row, str) or _is_missing(row):
            yield Document(str(index), row if isinstance(row, str) else "")
            continue
        document = _convert_mapping(index, row) if isinstance(row, Mapping) else row
        if not isinstance(document, Document):
            raise InputError(
                f"row {index} must be a string, a Document or a dict, got {type(row).__name__}"
            )
        for name, value in ("text", document.text), ("title", document.title):
            if not isinstance(value, str):
                raise InputError(
                    f"the {name} of row {index} must be a string, got {type(value).__name__}"
                )
        yield document


def _is_missing(row: object) -> bool:
    return not isinstance(row, Document | Iterable) and to_json_value(row) is None


def _convert_mapping(index: int, row: Mapping[str, Any]) -> Document:
    try:
        values = to_json_value({key: value for key, value in row.items() if key != "vector"})
    except ValueError as error:
        raise InputError(f"row {index}: {error}") from None
    if "text" not in row:
        if len(row) != 1:
            raise InputError(f'row {index} needs its text under the key "text", got {list(row)}')
        values = {"text": next(iter(values.values()), None)}
    metadata = {key: value for key, value in values.items() if key not in _RESERVED_KEYS}
    if isinstance(nested := values.get("metadata"), dict):
        metadata |= nested
    id = values.get("id", values.get("_id"))
    text = values.get("text") or ""
    title = values.get("title") or ""
    return Document(
        str(index if id is None else id), text, title, metadata, vector=row.get("vector")
    )
