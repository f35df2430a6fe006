"""Evaluate conditions on stored and virtual fields."""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from unicodedata import normalize

import numpy as np

from websom.codec.doc_values import (
    DATE_VALUE,
    MAX_VALUE_CHARACTERS,
    NUMBER_VALUE,
    DocValues,
    Scalar,
    format_value,
    hash_values,
)
from websom.core.arrays import Array, BoolArray, StringArray, is_in_sorted
from websom.core.encoding import encode_utf8
from websom.core.field_values import fold_text
from websom.errors import InputError
from websom.search.areas import Area
from websom.search.conditions import RANGE_OPERATORS, Condition, ConditionError
from websom.search.fields import ID_FIELD, TOPIC_FIELD, FieldColumn, get_field_columns
from websom.search.kernels.doc_masks import mark_rows
from websom.search.operands import (
    Period,
    list_date_readings,
    normalize_number,
    parse_number,
    parse_period,
)
from websom.store.index_reader import hash_ids
from websom.store.snapshot import Snapshot

_Operands = Mapping[str, Sequence[Scalar]]  # by operator
_ValuePredicate = Callable[[DocValues, slice], BoolArray]  # over one field's distinct values

_COMPARISONS = {"gt": np.greater, "gte": np.greater_equal, "lt": np.less, "lte": np.less_equal}
_MAX_EXACT_INTEGER = 2**53  # of float64
_ASCII_LOWERCASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)


def match_conditions(snapshot: Snapshot, conditions: Sequence[Condition]) -> list[BoolArray]:
    """Return masks by doc id, all of which a document passes if it meets all conditions.

    In a multi-valued field, one value must satisfy "in", "prefix" and all bounds together, and no
    value may be among those of "ne".

    Raises:
        ConditionError: A field is unknown, or an operand does not suit the field.
    """
    masks = []
    for field in dict.fromkeys(condition.field for condition in conditions):
        operands = {c.operator: c.values for c in conditions if c.field == field}
        match = _MATCHERS.get(field, _match_values)
        if (excluded := operands.pop("ne", None)) is not None:
            masks.append(~match(snapshot, field, {"in": excluded}))
        if operands:
            masks.append(match(snapshot, field, operands))
    return masks


def _match_values(snapshot: Snapshot, field: str, operands: _Operands) -> BoolArray:
    columns = get_field_columns(snapshot, field)
    predicates = [_build_set_predicate(field, operands["in"])] if "in" in operands else []
    if "prefix" in operands:
        predicates.append(_build_prefix_predicate(field, operands["prefix"]))
    for operator in RANGE_OPERATORS:
        for bound in operands.get(operator, ()):
            predicates.append(_build_range_predicate(field, columns, operator, bound))
    mask = np.zeros(snapshot.max_doc, np.bool_)
    for doc_values, values, doc_base in columns:
        passes = reduce(np.logical_and, [test(doc_values, values) for test in predicates])
        mark_rows(
            mask[doc_base:], doc_values.doc_ids, doc_values.doc_offsets[values.start :], passes
        )
    return mask


def _match_ids(snapshot: Snapshot, field: str, operands: _Operands) -> BoolArray:
    """Match ids exactly. The id of a text that was split stands for its passages."""
    _validate_operators(field, operands, ("in", "prefix"))
    mask = np.ones(snapshot.max_doc, np.bool_)
    if "in" in operands:
        ids = list(map(format_value, operands["in"]))
        doc_ids = snapshot.resolve_ids(ids)
        mask = np.zeros_like(mask)
        mask[doc_ids[doc_ids >= 0]] = True
        if unknown := [ids[index] for index in np.flatnonzero(doc_ids < 0).tolist()]:
            parent_hashes = snapshot.get_parent_hashes()
            mask |= np.isin(parent_hashes, hash_ids(_add_normal_forms(unknown)))
    if "prefix" in operands:
        prefixes = list(
            map(encode_utf8, _add_normal_forms(list(map(format_value, operands["prefix"]))))
        )
        mask &= snapshot.concatenate_column(
            lambda segment: _match_byte_prefixes(segment.ids, prefixes), np.bool_
        )
    return mask


def _match_topics(snapshot: Snapshot, field: str, operands: _Operands) -> BoolArray:
    _validate_operators(field, operands, ("in",))
    cell_mask = np.zeros(snapshot.document_map.grid.cell_count, np.bool_)
    for text in set(map(format_value, operands["in"])):
        if not (text.isascii() and text.isdigit()):
            raise ConditionError(field, f"{field!r} must be a topic's id, got {text[:60]!r}")
        try:
            cell_mask |= Area.parse(f"topic:{text}", snapshot).get_cell_mask(snapshot)
        except InputError:
            raise ConditionError(field, f"there is no topic with the id {text[:60]}") from None
    return cell_mask.take(snapshot.cells)


_MATCHERS = {ID_FIELD: _match_ids, TOPIC_FIELD: _match_topics}


def _validate_operators(field: str, operands: _Operands, allowed: tuple[str, ...]) -> None:
    if unsupported := operands.keys() - allowed:
        raise ConditionError(
            field, f"{field!r} takes {', '.join(allowed)} or ne, got {min(unsupported)}"
        )


def _add_normal_forms(texts: list[str]) -> set[str]:
    return {*texts, *(normalize(form, text) for text in texts for form in ("NFC", "NFD"))}


def _match_byte_prefixes(
    strings: StringArray, prefixes: list[bytes], byte_table: Array | None = None
) -> BoolArray:
    """Return whether each string, translated by `byte_table`, starts with one of `prefixes`."""
    mask = np.zeros(strings.size, np.bool_)
    lengths = np.diff(strings.offsets)
    for prefix in prefixes:
        indices = np.flatnonzero(lengths >= len(prefix))
        for position, byte in enumerate(prefix):
            actual = strings.utf8[position:].take(strings.offsets.take(indices))
            indices = indices[(actual if byte_table is None else byte_table.take(actual)) == byte]
            if not len(indices):
                break
        mask[indices] = True
    return mask


def _build_prefix_predicate(field: str, operands: Sequence[Scalar]) -> _ValuePredicate:
    # The dot keeps a trailing space, which is part of a prefix.
    prefixes = tuple(fold_text(format_value(operand) + ".")[:-1] for operand in operands)
    if max(map(len, prefixes), default=0) > MAX_VALUE_CHARACTERS:
        raise ConditionError(
            field, f"a prefix of {field!r} can have at most {MAX_VALUE_CHARACTERS:,} characters"
        )
    encoded = list(map(encode_utf8, prefixes))

    def match_values(doc_values: DocValues, values: slice) -> BoolArray:
        utf8, offsets = doc_values.values.utf8, doc_values.values.offsets
        strings = StringArray(utf8, offsets[values.start : values.stop + 1])
        passes = _match_byte_prefixes(strings, encoded, _ASCII_LOWERCASE)
        indices = strings.find_non_ascii()
        passes[indices] = [
            fold_text(t).startswith(prefixes) for t in strings.select(indices).to_list()
        ]
        return passes

    return match_values


def _build_set_predicate(field: str, operands: Sequence[Scalar]) -> _ValuePredicate:
    texts = list(map(format_value, operands))
    text_hashes = np.sort(hash_values(texts))
    if not texts:
        return lambda _, values: np.zeros(values.stop - values.start, np.bool_)
    # "1.50" equals 1.5. Numbers beyond float64's integers, such as ids, match by their digits.
    numbers = np.sort([n for n in map(parse_number, texts) if abs(n) < _MAX_EXACT_INTEGER])
    periods: list[Period | None] = []

    def match_values(doc_values: DocValues, values: slice) -> BoolArray:
        value_types = doc_values.value_types[values]
        is_equal = is_in_sorted(doc_values.value_hashes[values], text_hashes)
        if len(numbers):
            is_equal |= (value_types == NUMBER_VALUE) & is_in_sorted(
                doc_values.numbers[values], numbers
            )
        if not np.count_nonzero(is_date := value_types == DATE_VALUE):
            return is_equal
        periods[:] = periods or map(parse_period, texts)
        for text, period in zip(texts, periods, strict=True):
            if period is None and is_date.all():
                raise _make_operand_error(field, text, has_dates=True)
        for is_utc in {period.is_utc for period in periods if period}:
            starts, ends = np.sort(np.array([p[:2] for p in periods if p and p.is_utc == is_utc]).T)
            # A timestamp is in a period if more have started than ended before it.
            timestamps = _get_numbers(doc_values, values, is_utc)
            started, ended = starts.searchsorted(timestamps, "right"), ends.searchsorted(timestamps)
            is_equal |= is_date & (started > ended)
        return is_equal

    return match_values


def _build_range_predicate(
    field: str, columns: list[FieldColumn], operator: str, bound: Scalar
) -> _ValuePredicate:
    period = parse_period(format_value(bound))
    number = parse_number(bound)
    _validate_bound(field, columns, bound, period is not None, not math.isnan(number))
    start, end, is_utc = period or Period(math.nan, math.nan)
    timestamp = end if operator in ("gt", "lte") else start
    compare = _COMPARISONS[operator]

    def match_values(doc_values: DocValues, values: slice) -> BoolArray:
        numbers = _get_numbers(doc_values, values, is_utc)
        is_date = doc_values.value_types[values] == DATE_VALUE
        passes: BoolArray = compare(numbers, np.where(is_date, timestamp, number))
        if _MAX_EXACT_INTEGER <= abs(number) < math.inf:  # the digits decide where float64 ties
            for index in np.flatnonzero(numbers == number).tolist():
                exact_value = Decimal(doc_values.values.get(values.start + index))
                order = exact_value.compare(Decimal(normalize_number(bound)))
                passes[index] = compare(int(order), 0)
        return passes

    return match_values


def _get_numbers(doc_values: DocValues, values: slice, is_utc: bool) -> Array:
    """Return the numbers of `values`, with timestamps in UTC if `is_utc`, else as written."""
    numbers = doc_values.numbers[values]
    return numbers - doc_values.get_utc_offsets(values) if is_utc else numbers


def _validate_bound(
    field: str, columns: list[FieldColumn], bound: Scalar, is_period: bool, is_number: bool
) -> None:
    has_dates = has_numbers = False
    for doc_values, values, _ in columns:
        is_date = doc_values.value_types[values] == DATE_VALUE
        has_dates = has_dates or bool(is_date.any())
        if has_dates and is_period:
            return
        has_numbers = has_numbers or not (is_date | np.isnan(doc_values.numbers[values])).all()
        if has_numbers and is_number:
            return
    if has_dates or has_numbers:
        raise _make_operand_error(field, bound, has_dates)
    if columns:
        raise ConditionError(field, f"{field!r} holds no numbers or dates, so it has no ranges")


def _make_operand_error(field: str, operand: Scalar, has_dates: bool) -> ConditionError:
    if has_dates and len(readings := list_date_readings(format_value(operand))) > 1:
        return ConditionError(field, f"{operand!r} is ambiguous; write {' or '.join(readings)}")
    expected = "a date such as 2024-03-31" if has_dates else "a number"
    return ConditionError(field, f"{field!r} must be compared with {expected}, got {operand!r}")
