"""Conversion between records (nested named tuples of arrays) and array files, by `schema`."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from websom.codec.array_file import read_array_file, write_array_file
from websom.codec.errors import make_corruption_error
from websom.codec.schema import FILE_SCHEMAS, FORMAT_VERSION
from websom.core.arrays import Array


def write_record(directory: Path, record: tuple[Any, ...]) -> str:
    """Write a record as an array file in the current format version.

    Args:
        directory: The directory to write to.
        record: An instance of a type in `FILE_SCHEMAS`.

    Returns:
        The file name. Equal records have the same name.

    Raises:
        OSError: If the file cannot be written.
    """
    schema = FILE_SCHEMAS[type(record)]
    arrays = {name: attrgetter(attribute)(record) for name, attribute in schema.arrays.items()}
    return write_array_file(directory, schema.suffix, arrays)


def read_record[Record: tuple[Any, ...]](path: Path, record_type: type[Record]) -> Record:
    """Memory-map an array file of the current format version.

    Args:
        path: The file.
        record_type: A type in `FILE_SCHEMAS`.

    Returns:
        The record, whose arrays are read-only.

    Raises:
        StoreError: If the file is corrupt, has another format version, or does not hold exactly
            the arrays of the schema.
        OSError: If it cannot be read.
    """
    schema = FILE_SCHEMAS[record_type]
    format_version, arrays = read_array_file(path)
    if format_version != FORMAT_VERSION:
        raise make_corruption_error(path, f"has the outdated format version {format_version}")
    if missing_names := schema.arrays.keys() - arrays.keys():
        raise make_corruption_error(path, f"lacks the array {min(missing_names)!r}")
    if unknown_names := arrays.keys() - schema.arrays.keys():
        raise make_corruption_error(path, f"has the unknown array {min(unknown_names)!r}")
    arrays_by_attribute = {attribute: arrays[name] for name, attribute in schema.arrays.items()}
    return assemble_record(record_type, arrays_by_attribute)


def assemble_record[Record: tuple[Any, ...]](
    record_type: type[Record], arrays_by_attribute: dict[str, Array], prefix: str = ""
) -> Record:
    """Build a `record_type` from arrays by dotted attribute path, each starting with `prefix`."""
    fields = []
    for field_name, field_type in record_type.__annotations__.items():
        attribute = prefix + field_name
        if hasattr(field_type, "_fields"):  # a nested named tuple
            fields.append(assemble_record(field_type, arrays_by_attribute, f"{attribute}."))
        else:
            fields.append(arrays_by_attribute[attribute])
    return record_type(*fields)
