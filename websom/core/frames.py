"""Flat pandas and polars data frames from columns of Python values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, get_args

lazy import pandas
lazy import polars

from websom.core.extras import format_install_command
from websom.core.json_values import flatten_metadata
from websom.errors import InputError

FrameBackend = Literal["pandas", "polars"]

_MAX_METADATA_CELLS = 100_000_000  # rows times fields: sparse metadata makes that quadratic
_PANDAS_DTYPES = {str: "str", int: "int64", float: "float64", bool: "bool"}
_NULLABLE_PANDAS_DTYPES = _PANDAS_DTYPES | {int: "Int64", bool: "boolean"}


class Column(NamedTuple):
    """The values of a column. Each is None or of `value_type`: str, int, float or bool."""

    value_type: type
    values: Sequence[Any]


def select_backend(backend: FrameBackend | None) -> FrameBackend:
    """Return `backend`, or for None the first installed one of pandas and polars.

    Raises:
        InputError: `backend` is unknown or is not installed.
    """
    if backend not in (None, *get_args(FrameBackend)):
        raise InputError(f"backend must be 'pandas' or 'polars', got {backend!r}")
    candidates: tuple[FrameBackend, ...] = (backend,) if backend else get_args(FrameBackend)
    if installed := next(filter(find_spec, candidates), None):
        return installed
    command = format_install_command(candidates[0])
    raise InputError(f"a data frame requires {' or '.join(candidates)}: {command}")


def create_frame(
    columns: Mapping[str, Column], metadata: Iterable[Mapping[str, Any]], backend: FrameBackend
) -> Any:
    """Create a data frame with one scalar in each cell.

    Args:
        columns: The leading columns, at least one.
        metadata: The metadata of each row. Each field becomes a column with its dotted name, which
            gets the prefix "metadata." if it is taken.
        backend: A result of `select_backend`.

    Returns:
        A pandas or polars DataFrame.

    Raises:
        InputError: The metadata columns would have over 100 million cells.
    """
    columns = dict(columns)
    row_count = len(next(iter(columns.values())).values)
    fields: dict[str, list[Any]] = defaultdict(lambda: [None] * row_count)
    for row_index, row in enumerate(metadata):
        for field, value in flatten_metadata(row).items():
            fields[field][row_index] = value
        if len(fields) * row_count > _MAX_METADATA_CELLS:
            raise InputError(
                f"a data frame holds at most {_MAX_METADATA_CELLS:,} metadata cells, got "
                f"{row_count:,} rows of {len(fields):,} fields or more; select fewer with where"
            )
    for field, values in fields.items():
        name = field
        while name in columns or (name != field and name in fields):
            name = f"metadata.{name}"
        columns[name] = _infer_column(values)

    if backend == "polars":
        return polars.DataFrame(
            [polars.Series(name, values, dtype) for name, (dtype, values) in columns.items()]
        )
    return pandas.DataFrame({name: _to_pandas_array(column) for name, column in columns.items()})


def _infer_column(values: list[Any]) -> Column:
    """Return a typed column. Mixed values become strings, and so do integers beyond 64 bits."""
    value_types = set(map(type, values)) - {type(None)}
    value_type: type = str
    if value_types == {bool}:
        value_type = bool
    elif value_types <= {int, float}:
        number_type, limit = (float, 2**53) if float in value_types else (int, 2**63)
        if all(-limit <= value < limit for value in values if type(value) is int):
            value_type = number_type
    return Column(value_type, [None if value is None else value_type(value) for value in values])


def _to_pandas_array(column: Column) -> Any:
    dtypes = _NULLABLE_PANDAS_DTYPES if None in column.values else _PANDAS_DTYPES
    return pandas.array(column.values, dtypes[column.value_type])
