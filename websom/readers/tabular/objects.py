"""Reader for in-memory input: Documents, dicts, and pandas or polars data frames."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from websom.analysis.passages import split_documents
from websom.core.json_values import to_json_value
from websom.document import Document
from websom.errors import InputError
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.options import ReadOptions
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.record_converter import RecordConverter
from websom.readers.tabular.rows import MAX_SAMPLE_ROWS

_PANDAS_BATCH_ROWS = 10_000
_UNCONVERTED_TYPES = {str, int, bool}  # not float, since NaN must become None


def is_data_frame(value: object) -> bool:
    """Return whether `value` is a pandas or polars data frame, without importing either."""
    return any(
        base.__name__ in ("DataFrame", "LazyFrame")
        and base.__module__.partition(".")[0] in ("pandas", "polars")
        for base in type(value).__mro__
    )


def read_objects(objects: Any, options: ReadOptions) -> Iterator[ReadItem]:
    """Convert in-memory objects to Documents, lazily and without modifying them.

    Args:
        objects: An iterable of Documents and mappings, or a pandas or polars data frame. The
            "vector" key or column becomes `Document.vector`.
        options: The column options and the passage length.

    Returns:
        The Documents, and Notes on the inferred column mapping.

    Raises:
        InputError: During iteration, if an object is malformed or of another type, an option names
            a missing column, or no column holds text.
    """
    return split_documents(_convert_objects(objects, options), options.split)


def _convert_objects(objects: Any, options: ReadOptions) -> Iterator[ReadItem]:
    is_frame = is_data_frame(objects)
    name, row_unit = ("the data frame", "row") if is_frame else ("the documents", "item")
    context = ReadContext("", name, options, is_explicit=True)
    converter = RecordConverter(
        context, row_unit, standard_keys_only=not is_frame, has_global_ids=True
    )
    rows_with_vectors = map(_normalize_object, iter_frame_rows(objects) if is_frame else objects)
    sample = list(islice(rows_with_vectors, MAX_SAMPLE_ROWS))
    try:
        yield from converter.fit([row for row, _ in sample if isinstance(row, dict)])
    except UnreadableError as error:
        raise InputError(f"{name}: {error}") from None
    for row_number, (row, vector) in enumerate(chain(sample, rows_with_vectors), start=1):
        if item := row if isinstance(row, Document) else converter.convert_row(row_number, row):
            if vector is not None and isinstance(item, Document):
                item = replace(item, vector=vector)
            yield item


def _normalize_object(input_object: Any) -> tuple[Document | Row | str, Any]:
    """Return the Document, a copy of the mapping in JSON types, or an error; and any vector."""
    if type(input_object) is not dict:
        if isinstance(input_object, Document):
            return input_object, None
        if not isinstance(input_object, Mapping):
            hint = '; pass a text as {"text": ...}' if isinstance(input_object, str) else ""
            return f"expected a Document or a dict, got {type(input_object).__name__}{hint}", None
    row, vector = {}, None
    try:
        for key, value in input_object.items():
            if type(value) not in _UNCONVERTED_TYPES:
                if key == "vector" and hasattr(value, "__len__"):
                    vector = value
                    continue
                value = to_json_value(value)
            if value is not None or key == "text":  # a null text still marks the standard schema
                row[key if type(key) is str else str(key)] = value
    except ValueError as error:
        return str(error), None
    return row, vector


def iter_frame_rows(frame: Any) -> Iterator[Row]:
    """Yield the rows of a pandas or polars `frame`. A named pandas index counts as a column.

    Raises:
        InputError: Two columns have the same name.
    """
    if type(frame).__name__ == "LazyFrame":
        frame = frame.collect()
    if hasattr(frame, "iter_rows"):  # polars
        yield from frame.iter_rows(named=True)
        return
    if index_levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(index_levels)
    names = [
        ".".join(map(str, label)) if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    if len(set(names)) < len(names):
        duplicate_name = next(name for name in names if names.count(name) > 1)
        raise InputError(f"the data frame has more than one column named {duplicate_name!r}")
    for start in range(0, len(frame), _PANDAS_BATCH_ROWS):
        batch = frame.iloc[start : start + _PANDAS_BATCH_ROWS]
        columns = [column.tolist() for _, column in batch.items()]
        for values in zip(*columns, strict=True):
            yield dict(zip(names, values, strict=True))
