"""Argument validation that the public interfaces share."""

from collections.abc import Iterable
from typing import Any

from websom.errors import InputError

OneOrMoreStrings = str | Iterable[str]


def validate_int(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return the argument `name` as an int.

    Raises:
        InputError: `value` is not an integer from `minimum` to `maximum`.
    """
    if not isinstance(value, bool) and hasattr(value, "__index__"):
        number: int = value.__index__()
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum:,}"
    raise InputError(f"{name} must be an integer {bounds}, got {value!r}")


def validate_strings(name: str, values: OneOrMoreStrings) -> list[str]:
    """Return the argument `name`, a string or an iterable of strings, as a list.

    A data frame of one column gives its rows.

    Raises:
        InputError: An element is not a string, or a data frame has several columns.
    """
    if isinstance(values, str):
        return [values]
    if hasattr(type(values), "columns"):  # iterating over a frame does not give its rows
        frame: Any = values
        if getattr(frame, "shape", ())[1:] != (1,) or not hasattr(frame, "to_numpy"):
            raise InputError(
                f"{name} must be one column of strings, got a {type(frame).__name__}; "
                'select one, as in frame["text"]'
            )
        values = frame.to_numpy()[:, 0]
    strings = list(values) if isinstance(values, Iterable) else [values]
    for value in strings:
        if not isinstance(value, str):
            raise InputError(f"{name} must contain only strings, got {type(value).__name__}")
    return strings
