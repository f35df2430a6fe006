"""Reader for Parquet files, through the optional dependency pyarrow."""

from collections.abc import Iterator
from typing import IO, Any

from websom.core.extras import format_install_command
from websom.core.json_values import to_json_value
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.record_converter import RecordConverter

_BATCH_ROWS = 1024
_JSON_COMPATIBLE_TYPES = ("string", "large_string", "int", "uint", "bool")  # Arrow name prefixes


def read_parquet(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read a Parquet file in batches.

    Args:
        context: The file that is being read.
        stream: Its content. It must be seekable.

    Yields:
        A Document for each row, Notes and Problems. Binary columns other than the text are skipped.

    Raises:
        InputError: The file was given explicitly, and has a malformed row or lacks a named column.
        UnreadableError: pyarrow is not installed, the file has no rows or no text column, or it
            exceeds the decompression budget.
    """
    try:
        from pyarrow.parquet import ParquetFile
    except ModuleNotFoundError:
        message = f"reading Parquet requires pyarrow: {format_install_command('pyarrow')}"
        raise UnreadableError(message) from None
    file = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    column_names = []
    for field in file.schema_arrow:
        if "binary" in str(field.type) and field.name not in ("text", *context.options.text):
            yield context.make_note(f"skipped the binary column {field.name}")
        elif not field.name.startswith("__index_level_"):  # an unnamed pandas index
            column_names.append(field.name)
    rows = enumerate(_iter_rows(context, file, column_names), start=1)
    yield from RecordConverter(context, "row").read_rows(rows)


def _iter_rows(context: ReadContext, file: Any, column_names: list[str]) -> Iterator[Row]:
    for batch in file.iter_batches(_BATCH_ROWS, columns=column_names, use_threads=False):
        context.budget.consume_bytes(batch.nbytes)
        names = batch.schema.names
        columns = [_convert_column(column) for column in batch.columns]
        has_nulls = any(None in column for column in columns)
        for cells in zip(*columns, strict=True):
            row = dict(zip(names, cells, strict=True))
            if has_nulls:  # a null text is kept, since its key marks the standard schema
                row = {key: cell for key, cell in row.items() if cell is not None or key == "text"}
            yield row


def _convert_column(column: Any) -> list[Any]:
    """Convert an Arrow array to a list of JSON values."""
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):  # Python's datetime has no nanoseconds
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist()
    if str(column.type).startswith(_JSON_COMPATIBLE_TYPES):
        return values
    return [to_json_value(value) for value in values]
