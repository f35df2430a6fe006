"""Type inference for metadata columns: parsers for numbers, booleans and dates.

A column gets one parser, chosen from its sampled cells. If two conventions (decimal point or comma,
day or month first) both fit and give different values, the column stays text.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple

from websom.core.json_values import to_json_value
from websom.readers.tabular.dates import parse_date

type CellParser = Callable[[str], Any]  # returns None for a cell that it cannot parse

MISSING_VALUE_MARKERS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "-", "--", "–", "—", "\\N"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "inf", "-inf", "Infinity"}
)
_BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False}
_IDENTIFIER_COLUMN = re.compile(
    r"\b(version|zip|post(al|code)|phone|fax|isbn|issn|doi|arxiv)\b", re.IGNORECASE
)
_DATE_COLUMN = re.compile(
    r"\b(date|datum|created|updated|modified|opened|closed|due)\b", re.IGNORECASE
)
_LEADING_ZERO = re.compile(r"0\d+")
_UNIT_SYMBOL = re.compile(r"\s?[$€£¥₹%]\s?")
# A spreadsheet's serial date, in days since the epoch, within the years 1954 to 2064.
_SERIAL_DATE = re.compile(r"[2-5]\d{4}(\.\d+)?", re.ASCII)
_SERIAL_DATE_EPOCH = datetime(1899, 12, 30)
_ISO_DATE_PREFIX = re.compile(r"\d{4}-\d\d-\d\d")
_VERSION_NUMBER = re.compile(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d")  # 1.13.10 is not January 13, 2010
_UNAMBIGUOUS_DECIMAL = re.compile(r"-?\d+([.,])\d\d?")  # a thousands group has three digits
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MIN_PARSED_RATIO = 0.8  # of a column's distinct values; the other cells stay text
_MAX_EXACT_DIGITS = 15  # the decimal precision of float64
_PROBE_VALUE_COUNT = 20  # values that are checked before all are parsed
_PARSER_CACHE_SIZE = 4096


class ColumnType(NamedTuple):
    """The result of type inference.

    Attributes:
        parser: The parser for the column's cells, or None if they stay text.
        note: A message for the user about an ambiguity or an assumption, or "".
    """

    parser: CellParser | None = None
    note: str = ""


class _ParserChoice(NamedTuple):
    """A parser that fits, or a value on which the fitting parsers disagree, or neither."""

    parser: CellParser | None = None
    ambiguous_value: str = ""


def _compile_number_pattern(decimal_separator: str, group_separator: str) -> re.Pattern[str]:
    """Compile a pattern whose groups are the sign, integer part, fraction and exponent."""
    thousands_grouping = rf"[1-9]\d{{0,2}}(?:[{group_separator}'’ \xa0\u202f]\d{{3}})+"
    indian_grouping = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    integer_part = rf"0|[1-9]\d*|{thousands_grouping}|{indian_grouping}|(?=[{decimal_separator}])"
    return re.compile(
        rf"([-−+]?)({integer_part})(?:[{decimal_separator}](\d+))?([eE][-+]\d\d?)?", re.ASCII
    )


# By decimal separator.
_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}


def detect_decimal_separators(cells: Iterable[Any], default: str) -> str:
    """Return the decimal separator that all unambiguous numbers in `cells` use, else `default`."""
    matches = (_UNAMBIGUOUS_DECIMAL.fullmatch(cell) for cell in cells if isinstance(cell, str))
    separators = {match[1] for match in matches if match}
    return separators.pop() if len(separators) == 1 else default


def infer_column_type(
    name: str, cells: Sequence[str], day_first: bool | None, decimal_separators: str
) -> ColumnType:
    """Infer the type of a column of an untyped format, such as CSV.

    Args:
        name: The column name. Names such as "zip" and "created" affect the result.
        cells: The column's non-empty cells in the sample.
        day_first: The field order of dates like 01/02/2024, or None to infer it.
        decimal_separators: The candidates for numbers like 1.200 and 1,200: ".", "," or ".,".
            "" means "." unless the column contains a comma.

    Returns:
        The parser, if the column has a type, and any note for the user.
    """
    values = _get_distinct_values(cells)
    if _matches_name(_IDENTIFIER_COLUMN, name) or any(map(_LEADING_ZERO.fullmatch, values)):
        return ColumnType()
    if not values:  # the sample shows nothing, so later cells are typed one by one
        return ColumnType(partial(parse_scalar, day_first=day_first))
    probe_values = values[:_PROBE_VALUE_COUNT]
    if not any(len(value) < 60 and any(map(str.isdecimal, value)) for value in probe_values):
        is_boolean = all(_parse_boolean(value) is not None for value in values)
        return ColumnType(_parse_boolean if is_boolean else None)
    if _matches_name(_DATE_COLUMN, name) and all(map(_SERIAL_DATE.fullmatch, values)):
        return ColumnType(_parse_serial_date, f"{name} is parsed as spreadsheet serial dates")

    parser, ambiguous_value = _choose_number_parser(values, decimal_separators)
    if ambiguous_value:
        reason = f"the separator in {ambiguous_value} could mark decimals or thousands"
        return ColumnType(note=f"{name} stays text, since {reason}")
    if parser:
        return ColumnType(lru_cache(_PARSER_CACHE_SIZE)(parser))
    return infer_date_type(name, values, day_first)


def infer_date_type(
    name: str, cells: Sequence[str], day_first: bool | None, *, keep_iso: bool = False
) -> ColumnType:
    """Infer whether a column of strings holds dates.

    Args:
        name: The column name.
        cells: The column's cells in the sample.
        day_first: The field order of dates like 01/02/2024, or None to infer it.
        keep_iso: Return no parser if all cells already start with an ISO 8601 date.

    Returns:
        The parser, if the column holds dates, and any note for the user.
    """
    values = _get_distinct_values(cells)
    probe_values = values[:_PROBE_VALUE_COUNT]
    if not any(parse_date(value, True) or parse_date(value, False) for value in probe_values):
        return ColumnType()
    if keep_iso and all(map(_ISO_DATE_PREFIX.match, values)):
        return ColumnType()
    if not _matches_name(_DATE_COLUMN, name) and any(map(_VERSION_NUMBER.fullmatch, values)):
        return ColumnType()
    orders = (True, False) if day_first is None else (day_first,)
    parser, ambiguous_value = _choose_parser(
        [partial(parse_date, day_first=order) for order in orders], values
    )
    if ambiguous_value:
        return ColumnType(
            note=f"{name} stays text, since {ambiguous_value} could have the day or the month "
            "first; specify --day-first or --month-first"
        )
    return ColumnType(parser and lru_cache(_PARSER_CACHE_SIZE)(parser))


def parse_scalar(text: str, day_first: bool | None = None) -> Any:
    """Parse a single value that has no column to infer a type from.

    Args:
        text: The value.
        day_first: As for `parse_date`.

    Returns:
        A number that formats back to exactly `text`, an ISO 8601 date, a bool, or else None.
    """
    number = _parse_number(_NUMBER_PATTERNS["."], "", text)
    if number is not None:
        return number if str(number) == text else None
    return parse_date(text, day_first) or _parse_boolean(text)


def _get_distinct_values(cells: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(cell for cell in cells if cell not in MISSING_VALUE_MARKERS))


def _matches_name(pattern: re.Pattern[str], column_name: str) -> bool:
    return pattern.search(column_name.replace("_", " ")) is not None


def _choose_number_parser(values: list[str], decimal_separators: str) -> _ParserChoice:
    units = {match[0].strip() for value in values if (match := _UNIT_SYMBOL.search(value))}
    unit = units.pop() if len(units) == 1 else ""
    parsers: dict[str, CellParser] = {
        separator: partial(_parse_number, pattern, unit)
        for separator, pattern in _NUMBER_PATTERNS.items()
    }
    if not decimal_separators:
        decimal_separators = ".," if any("," in value for value in values) else "."
    choice = _choose_parser([parsers[separator] for separator in decimal_separators], values)
    if choice.parser or choice.ambiguous_value:
        return choice
    return _choose_parser(list(parsers.values()), values)  # the column may differ from its table


def _choose_parser(candidates: list[CellParser], values: list[str]) -> _ParserChoice:
    """Of one or two candidates, choose the one that parses every value that either parses."""
    results = [[parse(value) for value in values] for parse in candidates]
    parsed_count = sum(
        any(result is not None for result in value_results)
        for value_results in zip(*results, strict=True)
    )
    has_one_outlier = 2 <= parsed_count == len(values) - 1
    if parsed_count < _MIN_PARSED_RATIO * len(values) and not has_one_outlier:
        return _ParserChoice()
    complete_parsers = [
        parser
        for parser, parser_results in zip(candidates, results, strict=True)
        if len(values) - parser_results.count(None) == parsed_count
    ]
    if len(complete_parsers) == 1:
        return _ParserChoice(complete_parsers[0])
    for value, first_result, second_result in zip(values, *results, strict=True):
        if first_result != second_result:
            return _ParserChoice(ambiguous_value=value)
    return _ParserChoice(partial(_parse_unambiguous, candidates[0], candidates[1]))


def _parse_unambiguous(first_parser: CellParser, second_parser: CellParser, text: str) -> Any:
    """Apply two parsers that the sample did not distinguish. Return None if they disagree."""
    first = first_parser(text)
    second = second_parser(text)
    if first is None:
        return second
    return first if second is None or first == second else None


def _parse_number(pattern: re.Pattern[str], unit: str, text: str) -> int | float | None:
    if text.isdecimal() and text[0] != "0" and len(text) <= _MAX_EXACT_DIGITS:
        return int(text)
    if unit:
        text = text.replace(unit, "", 1).strip()
    if not text.isascii():
        text = text.translate(_FULL_WIDTH_TO_ASCII)
    if text.endswith("-"):
        text = "-" + text[:-1]
    if text.startswith("(") and text.endswith(")") and ("." in text or "," in text):
        text = "-" + text[1:-1]  # accounting notation for a negative amount
    if not (match := pattern.fullmatch(text)):
        return None
    sign, integer_part, fraction, exponent = match.groups("")
    digits = integer_part if integer_part.isdecimal() else re.sub(r"\D", "", integer_part)
    max_digits = 6 if sign == "+" else _MAX_EXACT_DIGITS  # more indicate a phone or account number
    if len(digits) > max_digits or not (digits or fraction):
        return None
    sign = "-" if sign in ("-", "−") else ""
    if fraction or exponent:
        return float(f"{sign}{digits}.{fraction}{exponent}")
    return int(sign + digits)


def _parse_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.lower())


def _parse_serial_date(text: str) -> str | None:
    if not _SERIAL_DATE.fullmatch(text):
        return None
    elapsed = timedelta(seconds=round(float(text) * 86400))
    iso_date: str = to_json_value(_SERIAL_DATE_EPOCH + elapsed)
    return iso_date
