"""Conversion of Python values to JSON types, and flattening of nested metadata."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from websom.core.encoding import repair_surrogates

MAX_VALUE_DEPTH = 64  # of nested lists and objects
_CONTAINER_TYPES = (dict, list)
_MAX_INTEGER_CHARACTERS = 4300  # with the sign; msgspec decodes no longer integer
_MIN_INTEGER = 1 - 10 ** (_MAX_INTEGER_CHARACTERS - 1)
_MAX_INTEGER = 10**_MAX_INTEGER_CHARACTERS - 1


def check_depth(depth: int) -> None:
    """Raise ValueError if the nesting `depth` exceeds `MAX_VALUE_DEPTH`."""
    if depth > MAX_VALUE_DEPTH:
        raise ValueError(f"values are nested more than {MAX_VALUE_DEPTH} deep")


def to_json_value(value: Any, depth: int = 0) -> Any:
    """Convert a value recursively to JSON types.

    Args:
        value: Any Python, NumPy, pandas or Arrow value.
        depth: The nesting depth of `value` in its record.

    Returns:
        A str, int, float, bool, None, list or dict. Missing and non-finite values become None,
        dates become ISO 8601 strings, sets become sorted lists, and unknown types become strings.

    Raises:
        ValueError: The nesting depth exceeds `MAX_VALUE_DEPTH`, or an integer is too long.
    """
    if depth:
        check_depth(depth)
    if isinstance(value, str):
        value = str.__str__(value)  # a subclass, such as NumPy's or an enum, cannot be encoded
        return value if value.isascii() else repair_surrogates(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        number = int(value)
        if not _MIN_INTEGER <= number <= _MAX_INTEGER:
            raise ValueError(f"an integer must have at most {_MAX_INTEGER_CHARACTERS:,} digits")
        return number
    if isinstance(value, float | Decimal) or type(value).__name__ == "longdouble":
        return float(value) if math.isfinite(value) else None
    if type(value).__name__ in ("NaTType", "NAType"):  # by name, to avoid importing pandas
        return None
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {
            to_json_value(key if isinstance(key, str) else str(key)): to_json_value(
                child, depth + 1
            )
            for key, child in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        elements = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [to_json_value(element, depth + 1) for element in elements]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if type(value).__name__ == "datetime64":
        value = value.astype("datetime64[us]")  # tolist() returns an int for nanoseconds
    return to_json_value(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


def iter_leaves(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten nested metadata.

    Args:
        metadata: A mapping of JSON values.
        prefix: Prepended to each field name.

    Yields:
        `(dotted field name, scalar)` for each non-null leaf, in order. A list yields one pair for
        each element, all under the list's field name.
    """
    for key, value in metadata.items():
        name = f"{prefix}{key}"
        if isinstance(value, _CONTAINER_TYPES):
            yield from _iter_container_leaves(name, value)
        elif value is not None:
            yield name, value


def flatten_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return one value for each dotted field name, joining multiple values with semicolons."""
    field_values = defaultdict(list)
    for field, value in iter_leaves(metadata):
        field_values[field].append(value)
    return {
        field: values[0] if len(values) == 1 else "; ".join(map(str, values))
        for field, values in field_values.items()
    }


def _iter_container_leaves(
    name: str, container: dict[str, Any] | list[Any]
) -> Iterator[tuple[str, Any]]:
    if isinstance(container, dict):
        yield from iter_leaves(container, f"{name}.")
        return
    for element in container:
        if isinstance(element, _CONTAINER_TYPES):
            yield from _iter_container_leaves(name, element)
        elif element is not None:
            yield name, element
