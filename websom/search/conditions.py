"""Parse the `where` argument, as a dict or as strings such as "year>=2020"."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from websom.codec.doc_values import Scalar, format_value, parse_value
from websom.errors import InputError

Where = Mapping[str, Any] | str | Iterable[str]

RANGE_OPERATORS = ("gt", "gte", "lt", "lte")
_OPERATORS = {
    "=": "in",
    "==": "in",
    "!=": "ne",
    "^=": "prefix",
    ">": "gt",
    ">=": "gte",
    "<": "lt",
    "<=": "lte",
}
_OPERATOR_PATTERN = re.compile(r"(?<=.)(==|!=|\^=|>=|<=|=|>|<)", re.DOTALL)


class ConditionError(InputError):
    """A condition that does not suit its field.

    Attributes:
        field: The field's name, so that a form can show the message beside it.
    """

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field

    def __str__(self) -> str:
        return str(self.args[1])


class Condition(NamedTuple):
    """One operator on one field. A filter has at most one for each such pair."""

    field: str
    operator: str  # "in", "ne", "prefix" or one of RANGE_OPERATORS
    values: tuple[Scalar, ...]


def parse_conditions(where: Where) -> tuple[Condition, ...]:
    """Return the conditions in `where`.

    Raises:
        InputError: A condition is malformed, or has an operand that cannot be compared.
    """
    if isinstance(where, Mapping):
        return tuple(c for field, test in where.items() for c in _parse_field_test(field, test))
    texts = [where] if isinstance(where, str) or not isinstance(where, Iterable) else where
    operands: dict[tuple[str, str], list[Scalar]] = {}
    for field, operator, value in map(_parse_condition_text, texts):
        operands.setdefault((field, operator), []).append(value)
    return tuple(Condition(*key, tuple(values)) for key, values in operands.items())


def _parse_field_test(field: str, test: Any) -> list[Condition]:
    if not isinstance(field, str):
        raise InputError(f"a field name in where must be a string, got {field!r}")
    operands = test if isinstance(test, Mapping) else {"in": test}
    if not operands or not set(operands) <= set(_OPERATORS.values()):
        raise InputError(
            f"the condition on {field!r} takes gt, gte, lt, lte, ne, in or prefix, got {test!r}"
        )
    conditions = [
        Condition(field, operator, tuple(_convert_operand(field, operand)))
        for operator, operand in operands.items()
    ]
    if any(c.operator in RANGE_OPERATORS and len(c.values) != 1 for c in conditions):
        raise InputError(f"each bound on {field!r} must be one value, got {test!r}")
    return conditions


def _parse_condition_text(text: object) -> tuple[str, str, str]:
    parts = _OPERATOR_PATTERN.split(text.strip(), maxsplit=1) if isinstance(text, str) else []
    if len(parts) != 3:
        raise InputError(f"{text!r} is not a condition such as FIELD=VALUE or year>=2020")
    field, symbol, value = map(str.strip, parts)
    if symbol == "=" and value[:1] in ("<", ">"):
        _, number = parse_value(value[1:].strip())
        if not math.isnan(number):
            raise InputError(f"{text!r} has its operator reversed; write {value[0]}=")
    return field, _OPERATORS[symbol], value


def _convert_operand(field: str, operand: Any) -> list[Scalar]:
    if type(operand) is str:
        return [operand]
    if hasattr(operand, "tolist"):  # which would turn a datetime64[ns] into an integer
        array = np.asarray(operand)
        operand = (array.astype(str) if array.dtype.kind == "M" else array).tolist()
    if isinstance(operand, date):
        return [operand.isoformat()]
    if isinstance(operand, bool):
        return [format_value(operand)]
    if isinstance(operand, str | int | float):
        return [operand]
    if isinstance(operand, numbers.Number):
        return [str(operand)]
    if isinstance(operand, Iterable) and not isinstance(operand, Mapping | bytes):
        return [value for element in operand for value in _convert_operand(field, element)]
    raise InputError(f"{field!r} can be compared with text, numbers and dates, got {operand!r}")
