"""Document ids for rows: prefixing, content hashes and disambiguation of duplicates."""

import re
from collections import Counter
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from websom.core.json_values import to_json_value
from websom.readers.options import ReadOptions
from websom.readers.tabular.columns import Row
from websom.readers.tabular.text import extract_text

# pandas writes an integer column that has missing values as floats.
_ZERO_FRACTION = re.compile(r"(?<=\d)[.,]0\Z")
_encode_canonical_json = msgspec.json.Encoder(order="sorted").encode


def compute_content_hash(value: Any) -> str:
    """Return the hexadecimal 64-bit hash of `value`, encoded as JSON with sorted keys."""
    try:
        return xxh3_64_hexdigest(_encode_canonical_json(value))
    except TypeError, ValueError:
        return xxh3_64_hexdigest(_encode_canonical_json(to_json_value(value)))


class FloatIdOptions(ReadOptions):
    """The options of a source whose index may hold ids such as "1001.0", which must not change."""


class RowIdAssigner:
    """Computes the document id of each row of one table.

    Args:
        table_prefix: Makes an id unique among the tables of a source, as in "export.csv#". It is
            "" for the first table of a file that is itself the source.
        has_global_ids: The format's ids are unique across files (JSON Lines, Python objects), so
            they get no prefix.
        options: The read options. Unless they are `FloatIdOptions`, "1001.0" becomes "1001".
    """

    def __init__(
        self, table_prefix: str, has_global_ids: bool, options: ReadOptions | None = None
    ) -> None:
        self._keeps_float_ids = has_global_ids or isinstance(options, FloatIdOptions)
        self._table_prefix = table_prefix
        self._has_global_ids = has_global_ids
        self._id_prefix = "" if has_global_ids else table_prefix
        self._disambiguates = self._has_float_ids = False
        self._sample_duplicates: set[str] = set()
        self._seen_ids: set[str] = set()

    @property
    def keeps_ids_unchanged(self) -> bool:
        """Whether a non-empty string in the id column is always the document id."""
        return not (self._id_prefix or self._disambiguates or self._has_float_ids)

    def fit(self, id_column: str | None, sample: list[Row], *, is_user_selected: bool) -> str:
        """Decide whether ids are prefixed, and whether duplicates get a hash suffix.

        Args:
            id_column: The id column, if the table has one.
            sample: The first rows.
            is_user_selected: Whether the `id` read option named the column.

        Returns:
            A note for the user if the sample has duplicate ids, else "".
        """
        is_declared_id = is_user_selected or (id_column or "").lower() in ("id", "_id")
        if not is_declared_id:  # a column such as "key" is unlikely to be unique across files
            self._id_prefix = self._table_prefix
        sample_ids = [extract_text(row.get(id_column or "")) for row in sample]
        self._has_float_ids = not self._keeps_float_ids and _are_float_ids(set(sample_ids) - {""})
        if not id_column or (is_declared_id and not self._id_prefix):
            return ""  # a duplicate of a declared id is reported by the indexer, not renamed
        counts = Counter(map(self._normalize_id, sample_ids))
        self._sample_duplicates = {value for value, count in counts.items() if count > 1 and value}
        self._disambiguates = bool(self._sample_duplicates) or not self._has_global_ids
        if self._sample_duplicates:
            return f"{id_column} has duplicate values, so ids end in a hash of the row"
        return ""

    def assign_id(self, row: Row, id_column: str) -> str:
        """Return the id for `row`: its value in `id_column` or, if that is empty, a content hash.

        Raises:
            ValueError: The value is a list or an object.
        """
        value = row.get(id_column)
        row_id = value if type(value) is str else _format_id(value)
        if self._has_float_ids:
            row_id = self._normalize_id(row_id)
        if not row_id:
            return self._table_prefix + compute_content_hash(row)
        if self._disambiguates:
            # A file with global ids may be read in input splits, which do not share `_seen_ids`.
            if (
                self._has_global_ids
                or row_id in self._sample_duplicates
                or row_id in self._seen_ids
            ):
                return f"{self._id_prefix}{row_id}~{compute_content_hash(row)}"
            self._seen_ids.add(row_id)
        return self._id_prefix + row_id

    def _normalize_id(self, row_id: str) -> str:
        return _ZERO_FRACTION.sub("", row_id) if self._has_float_ids else row_id


def _are_float_ids(ids: set[str]) -> bool:
    """Return whether `ids` are distinct integers, some written as 1001.0, and none like 1.1."""
    integers = {_ZERO_FRACTION.sub("", row_id) for row_id in ids}
    return integers != ids and len(integers) == len(ids) and all(map(str.isdecimal, integers))


def _format_id(value: Any) -> str:
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()  # MongoDB's {"$oid": ...}
    if isinstance(value, list | dict):
        raise ValueError(f"id must be a string or a number, got {type(value).__name__}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
