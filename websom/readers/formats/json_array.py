"""Reader for JSON files: an array of records, or an object that contains or keys the records."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from websom.core.encoding import detect_encoding
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.formats import jsonl
from websom.readers.records import ReadItem
from websom.readers.secrets import PasswordListError, are_password_records, has_export_signature
from websom.readers.tabular.column_names import is_known_column_name
from websom.readers.tabular.record_converter import RecordConverter
from websom.readers.tabular.rows import MAX_SAMPLE_ROWS, NoTextColumnError
from websom.readers.tabular.text import is_free_text

# The records of each table, by the dotted path of its array. A file's only table may be named "".
type _Tables = dict[str, Iterable[Any]]

_MAX_ARRAY_DEPTH = 3
_MAX_WRAPPER_STRING_LENGTH = 500  # an object with a longer string is a record, not a wrapper
# Array elements are decoded on demand, which keeps memory proportional to the file size.
_decode_top_level = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, Any]).decode


def read_json(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read a JSON file.

    Args:
        context: The file that is being read.
        stream: Its content.

    Yields:
        A Document for each record, Notes and Problems.

    Raises:
        InputError: The file was given explicitly, and is malformed or has no text column.
        UnreadableError: The top-level value contains neither objects nor free text, or is a
            password manager's export.
    """
    content = stream.read()
    encoding = detect_encoding(content, context.options.encoding, json.detect_encoding(content))
    yield from context.make_encoding_notes(encoding)
    if encoding != "utf-8" or not content.isascii():  # msgspec does not validate Raw values
        content = content.decode(encoding, "replace").removeprefix("\ufeff").encode()
    try:
        tables = _parse_tables(content)
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            # JSON Lines whose first line was too long for format detection.
            yield from jsonl.read_jsonl(context, io.BytesIO(content))
        else:
            location = f"line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            yield context.report_malformed(location, jsonl.format_decode_error(error))
        return
    for table_index, (table_name, records) in enumerate(tables.items()):
        converter = RecordConverter(
            context, "item", table_name=table_name, is_primary_table=table_index == 0
        )
        try:
            yield from converter.read_rows(enumerate(map(jsonl.convert_to_row, records), start=1))
        except UnreadableError as error:
            if isinstance(error, NoTextColumnError) and context.is_explicit and len(tables) == 1:
                context.report_malformed("", str(error))  # raises InputError
            yield context.make_problem(str(error), error.failed)


def _parse_tables(content: bytes) -> _Tables:
    try:
        root = _decode_top_level(content)
    except ValueError, RecursionError:
        root = jsonl.decode_json_leniently(content)
    if isinstance(root, dict):
        return _find_object_tables(root)
    first = _decode_element(root[0]) if isinstance(root, list) and root else None
    if not (isinstance(first, dict) or (isinstance(first, str) and is_free_text(first, 2))):
        raise UnreadableError("contains no objects and no free text", failed=False)
    return {"": map(_decode_element, root)}


def _decode_element(element: Any) -> Any:
    return jsonl.decode_json(element) if isinstance(element, msgspec.Raw) else element


def _find_object_tables(root: dict[str, Any]) -> _Tables:
    """Find the records in a top-level object. By default, the object is itself one record."""
    arrays = dict(_find_record_arrays(root, "", _MAX_ARRAY_DEPTH))
    samples = (records[:MAX_SAMPLE_ROWS] for records in arrays.values())
    if has_export_signature(root) or any(map(are_password_records, samples)):
        raise PasswordListError  # the other arrays of an export hold notes and cards
    values = list(root.values())
    has_known_key = any(map(is_known_column_name, root))
    if len(values) > 1 and all(isinstance(value, dict) and value for value in values):
        if has_known_key and all(value.keys() == values[0].keys() for value in values):
            # {column: {row label: cell}}, the default of pandas' DataFrame.to_json
            return {"": ({name: root[name][label] for name in root} for label in values[0])}
        if set(values[0]).intersection(*values[1:]):  # {id: record}
            return {"": ({"key": key} | record for key, record in root.items())}

    has_own_text = any(
        isinstance(value, str) and (key == "text" or len(value) > _MAX_WRAPPER_STRING_LENGTH)
        for key, value in root.items()
    )
    if arrays and not has_own_text:  # a wrapper, whose longest array is the primary table
        return dict(sorted(arrays.items(), key=lambda named_array: -len(named_array[1])))

    is_all_text = all(isinstance(value, str) and is_free_text(value, 3) for value in values)
    if is_all_text and len(values) > 1 and not has_known_key:  # {id: text}
        return {"": ({"id": key, "text": text} for key, text in root.items())}
    return {"": [root]}


def _find_record_arrays(value: Any, path: str, max_depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield (dotted path, array) for each nested array that starts with an object."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value
    elif isinstance(value, dict) and max_depth:
        for key, child in value.items():
            yield from _find_record_arrays(child, f"{path}.{key}" if path else key, max_depth - 1)
