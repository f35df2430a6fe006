"""Reader for a column of texts with parallel columns of ids and metadata."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from websom.core.json_values import to_json_value
from websom.document import Document, PositionalId
from websom.errors import InputError
from websom.readers.tabular.objects import is_data_frame, iter_frame_rows


def read_texts(texts: Any, ids: Any = None, metadata: Any = None) -> list[Document]:
    """Create a Document for each text, including repeated and missing ones.

    Args:
        texts, ids, metadata: As for `Index.from_texts`.

    Returns:
        The Documents, in the order of `texts`.

    Raises:
        InputError: A value has the wrong type, the lengths differ, or an id occurs twice.
    """
    text_list = _read_column("texts", texts)
    row_count = len(text_list)
    if not row_count:
        raise InputError("texts must contain at least one text")
    id_list = _read_column("ids", range(row_count) if ids is None else ids, row_count)
    id_type = PositionalId if ids is None else str
    rows = [{}] * row_count if metadata is None else _read_metadata(metadata, row_count)
    documents = []
    for index, (id, text, row) in enumerate(zip(id_list, text_list, rows, strict=True)):
        if isinstance(id, bool) or not (isinstance(id, str) or hasattr(id, "__index__")):
            raise InputError(f"ids[{index}] must be a string or an integer, got {id!r}")
        if not isinstance(text, str) and to_json_value(text) is not None:
            raise InputError(f"texts[{index}] must be a string, got {type(text).__name__}")
        if not isinstance(row, Mapping):
            raise InputError(f"metadata[{index}] must be a dict, got {type(row).__name__}")
        try:
            values = {key: value for key, value in to_json_value(row).items() if value is not None}
        except ValueError as error:
            raise InputError(f"metadata[{index}]: {error}") from None
        documents.append(Document(id_type(id), to_json_value(text) or "", metadata=values))
    [(id, count)] = Counter(document.id for document in documents).most_common(1)
    if count > 1:
        raise InputError(f"ids must be unique, got {id!r} {count:,} times")
    return documents


def _read_metadata(metadata: Any, row_count: int) -> list[Any]:
    if is_data_frame(metadata):
        metadata = iter_frame_rows(metadata)
    elif isinstance(metadata, Mapping):
        columns = {
            name: _read_column(f"metadata[{name!r}]", values, row_count)
            for name, values in metadata.items()
        }
        return [{name: columns[name][index] for name in columns} for index in range(row_count)]
    return _read_column("metadata", metadata, row_count)


def _read_column(name: str, values: Any, row_count: int | None = None) -> list[Any]:
    is_table = isinstance(values, Mapping) or is_data_frame(values)
    if is_table or isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list or a column, got {type(values).__name__}")
    column = values.to_pylist() if hasattr(values, "to_pylist") else list(values)  # Arrow
    if row_count not in (None, len(column)):
        raise InputError(f"{name} must have {row_count:,} items, like texts, got {len(column):,}")
    return column
