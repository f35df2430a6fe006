"""Doc values: a segment's metadata, indexed by field and value for filters and facets."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.core.arrays import (
    ByteArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
    expand_ranges,
    hash_bytes,
)
from websom.core.encoding import encode_utf8
from websom.core.field_values import fold_text, split_value
from websom.core.json_values import iter_leaves

# An alias is a further text under which a filter finds a value, such as a bare mail address.
TEXT_VALUE, NUMBER_VALUE, DATE_VALUE, ALIAS_VALUE = range(4)
MAX_VALUE_CHARACTERS = 1000  # `values` truncates longer text; `value_hashes` covers all of it

_NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_DATE_PREFIX = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
# Not "NA" or "none", which are also real values.
_PLACEHOLDERS = "", "n/a", "#n/a", "null", "nan", "?", "--", "–", "—", "\\N"

Scalar = str | int | float


class DocValues(NamedTuple):
    """Two nested CSR tables: each field's distinct values, and each value's documents."""

    field_names: StringArray  # nested keys are joined with dots
    field_offsets: IntArray  # into the per-value arrays, for each field
    values: StringArray  # as `format_value` returns them; a time zone is always +HH:MM
    value_hashes: HashArray  # from `hash_values`, so two values of a field may share one
    value_types: ByteArray  # TEXT_VALUE, NUMBER_VALUE, DATE_VALUE or ALIAS_VALUE
    numbers: NDArray[np.float64]  # as `parse_value` returns them
    doc_offsets: IntArray  # into `doc_ids`, for each value
    doc_ids: IntArray  # segment doc ids, ascending for each value

    @classmethod
    def from_metadata(cls, metadata: Sequence[Mapping[str, Any]]) -> DocValues:
        """Index `metadata`, which holds one mapping of JSON values for each document."""
        fields = _group_doc_ids(metadata)
        values: list[Scalar] = []
        doc_id_lists: list[list[int]] = []
        alias_indices: list[int] = []
        value_counts = []
        for name, field in fields.items():
            aliases = _split_list_values(name, field)
            values += chain(field, aliases)
            doc_id_lists += chain(field.values(), aliases.values())
            alias_indices += range(len(values) - len(aliases), len(values))
            value_counts.append(len(field) + len(aliases))
        texts = list(map(format_value, values))
        value_types, numbers = np.array(list(map(parse_value, values)), np.float64).reshape(-1, 2).T
        value_types[alias_indices], numbers[alias_indices] = ALIAS_VALUE, math.nan
        for index in np.flatnonzero(value_types == DATE_VALUE).tolist():
            if len(texts[index]) > len("2024-03-31"):
                texts[index] = datetime.fromisoformat(texts[index]).isoformat()
        return cls(
            field_names=StringArray.from_strings(fields),
            field_offsets=compute_offsets(value_counts),
            values=StringArray.from_strings(text[:MAX_VALUE_CHARACTERS] for text in texts),
            value_hashes=hash_values(texts),
            value_types=value_types.astype(np.uint8),
            numbers=numbers,
            doc_offsets=compute_offsets(list(map(len, doc_id_lists))),
            doc_ids=np.fromiter(chain.from_iterable(doc_id_lists), np.int32),
        )

    def get_field_slices(self) -> dict[str, slice]:
        """Return each field's slice of the per-value arrays, by field name."""
        slices = starmap(slice, pairwise(self.field_offsets.tolist()))
        return dict(zip(self.field_names.to_list(), slices, strict=True))

    def get_doc_ids(self, value_indices: IntArray) -> IntArray:
        """Return the segment doc ids of each of `value_indices`, concatenated."""
        starts = self.doc_offsets[value_indices]
        return self.doc_ids[expand_ranges(starts, self.doc_offsets[value_indices + 1] - starts)]

    def get_utc_offsets(self, values: slice) -> IntArray:
        """Return the seconds east of UTC for each of `values`; 0 unless it has a time zone."""
        offsets = np.zeros(values.stop - values.start, np.int64)
        is_date = self.value_types[values] == DATE_VALUE
        ends = self.values.offsets[1:][values][is_date].astype(np.int64)
        tails = self.values.utf8[ends[:, None] + np.arange(-len("+HH:MM"), 0)].astype(np.int64)
        signs = (tails[:, 0] == ord("+")).astype(np.int64) - (tails[:, 0] == ord("-"))
        seconds = (tails - ord("0")) @ np.array([0, 36000, 3600, 0, 600, 60])
        offsets[is_date] = signs * seconds * (tails[:, 3] == ord(":"))
        return offsets


def hash_values(texts: Iterable[str]) -> HashArray:
    """Return the hashes by which `texts` are compared, which ignore what `fold_text` ignores."""
    return hash_bytes(map(encode_utf8, map(fold_text, texts)))


def select_placeholder_hashes(value_hashes: HashArray) -> HashArray:
    """Return the hashes of the texts that mean "no value" in a field with these `value_hashes`."""
    is_signed = hash_values(["+"])[0] in value_hashes
    return hash_values(_PLACEHOLDERS if is_signed else (*_PLACEHOLDERS, "-"))


def format_value(value: Scalar | bool) -> str:
    """Return the canonical text of `value`, under which 2024, 2024.0 and "2024" are equal."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_value(value: Scalar) -> tuple[int, float]:
    """Classify a value, and convert it to the number that range filters compare.

    Args:
        value: A metadata value or a filter bound.

    Returns:
        The value type and the number: for an ISO 8601 date, the Unix timestamp of its date and time
        as written, without its time zone; the numeric value for a number or numeric text; and NaN
        for other text.
    """
    if not isinstance(value, str):
        return NUMBER_VALUE, float(str(value))  # float(value) would overflow on a huge int
    if _DATE_PREFIX.match(value):
        try:
            date = datetime.fromisoformat(value)
        except ValueError:
            return TEXT_VALUE, math.nan
        return DATE_VALUE, date.replace(tzinfo=UTC).timestamp()
    return TEXT_VALUE, float(value) if _NUMBER_PATTERN.fullmatch(value) else math.nan


def _split_list_values(name: str, field: dict[Scalar, list[int]]) -> dict[Scalar, list[int]]:
    """Replace each list of addresses in `field` with its elements. Return the aliases' doc ids."""
    elements: dict[Scalar, set[int]] = defaultdict(set)
    aliases: dict[Scalar, set[int]] = defaultdict(set)
    for value in list(field):
        if type(value) is str and (parts := split_value(name, value)):
            doc_ids = field.pop(value)
            element_texts, alias_texts = parts
            for text in element_texts:
                elements[text].update(doc_ids)
            for text in alias_texts:
                if text != value or element_texts != [value]:
                    aliases[text].update(doc_ids)
    for element, element_doc_ids in elements.items():
        field[element] = sorted(element_doc_ids.union(field.get(element, ())))
    return {alias: sorted(alias_doc_ids) for alias, alias_doc_ids in aliases.items()}


def _group_doc_ids(metadata: Sequence[Mapping[str, Any]]) -> dict[str, dict[Scalar, list[int]]]:
    """Return the segment doc ids by field name and value, both in order of first occurrence."""
    fields: dict[str, dict[Scalar, list[int]]] = defaultdict(lambda: defaultdict(list))
    for doc_id, document_metadata in enumerate(metadata):
        for name, value in document_metadata.items():
            if type(value) is str or type(value) is int:  # fast path for the common types
                fields[name][value].append(doc_id)
                continue
            if type(value) is list and set(map(type, value)) == {str}:
                for text in dict.fromkeys(value):
                    fields[name][text].append(doc_id)
                continue
            # A bool becomes text first, because True and 1 are the same dict key.
            distinct_leaves = dict.fromkeys(
                (field_name, format_value(leaf) if isinstance(leaf, bool) else leaf)
                for field_name, leaf in iter_leaves({name: value})
            )
            for field_name, leaf in distinct_leaves:
                fields[field_name][leaf].append(doc_id)
    return fields
