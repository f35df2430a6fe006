"""Inference of a table's column mapping: which columns are the id, the title and the text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from websom.readers.options import ReadOptions
from websom.readers.tabular.column_names import (
    DEFINITE_TEXT_NAMES,
    ID_NAMES,
    PROBABLE_TEXT_NAMES,
    TITLE_NAMES,
    format_name_list,
    is_metadata_only_name,
    normalize_column_name,
    normalize_leaf_name,
    rank_matching_names,
)
from websom.readers.tabular.text import contains_word, extract_text, is_free_text

type Row = dict[str, Any]

_MAX_SAMPLED_VALUES = 100  # per column
_MAX_MEAN_TITLE_LENGTH = 120
_MIN_TEXTLESS_ROW_RATIO = 0.1
_MAX_UNIT_LENGTH = 3


class ColumnMapping(NamedTuple):
    """The roles of a table's columns. A column without a role is metadata.

    Attributes:
        names: All columns.
        id: The id column, or None if ids are content hashes.
        title: The title column, if any.
        text: The columns that are concatenated to form the text.
        dropped: The columns that are ignored.
        has_free_text: Whether the rows have enough text to be one document each.
        label: A metadata column that also serves as the title, because many rows have no text.
    """

    names: tuple[str, ...] = ()
    id: str | None = None
    title: str | None = None
    text: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    has_free_text: bool = False
    label: str | None = None

    @property
    def metadata(self) -> list[str]:
        """The columns without a role."""
        assigned = {self.id, self.title, *self.text, *self.dropped}
        return [name for name in self.names if name not in assigned]

    def format_summary(self) -> str:
        """Return one line that lists the columns of each role."""
        roles = {
            "id": self.id or "a hash of the row",
            "title": self.title or self.label or "none",
            "text": format_name_list(self.text) or "none",
            "metadata": format_name_list(self.metadata) or "none",
            "dropped": format_name_list(self.dropped),
        }
        return "; ".join(f"{role}: {names}" for role, names in roles.items() if names)


class MissingColumnError(Exception):
    """A read option names a column that the sample does not have."""


def infer_column_mapping(
    names: Iterable[str], sample: Sequence[Row], options: ReadOptions, *, require_dropped: bool
) -> ColumnMapping:
    """Assign the roles that `options` specifies, and infer the others from names and values.

    Args:
        names: The column names, in order.
        sample: The first rows, flattened.
        options: The user's `id`, `title`, `text` and `drop` columns.
        require_dropped: Whether a column in `options.drop` must exist.

    Returns:
        The mapping.

    Raises:
        MissingColumnError: An option names a column that is not in `names`.
    """
    names = tuple(names)
    dropped = _resolve_columns("--drop", options.drop, names, required=require_dropped)
    text = _resolve_columns("--text", options.text, names)
    id_column = _resolve_columns("--id", [options.id], names)[0] if options.id else None
    title = _resolve_columns("--title", [options.title], names)[0] if options.title else None

    # The sampled values of each column that has no role yet.
    unassigned = {
        name: _sample_column(name, sample)
        for name in names
        if name not in (id_column, title, *text, *dropped)
    }
    if options.id is None:
        id_candidates = (
            ["_id"] if "_id" in unassigned else rank_matching_names(unassigned, ID_NAMES)
        )
        id_column = next(iter(id_candidates), None)
        unassigned.pop(id_column or "", None)
    if options.title is None:
        candidates = rank_matching_names(unassigned, TITLE_NAMES)
        title = next((name for name in candidates if _is_title(name, unassigned[name])), None)
    title_values = unassigned.pop(title or "", [])
    if text:
        return ColumnMapping(names, id_column, title, text, dropped, has_free_text=True)

    text = tuple(name for name, values in unassigned.items() if _is_text(name, values))
    has_free_text = (
        bool(text or options.title or options.id)
        or _compute_free_text_ratio(title_values, min_words=4) >= 0.5
    )
    if not text:  # fall back to the columns that contain any word
        text = tuple(
            name
            for name, values in unassigned.items()
            if any(map(contains_word, values))
            and (not title or normalize_leaf_name(name) in PROBABLE_TEXT_NAMES)
        )
    label = None if title else _find_label_column(unassigned, text, sample)
    return ColumnMapping(names, id_column, title, text, dropped, has_free_text, label)


def join_label_cells(row: Row) -> str:
    """Return the cells of `row` that contain a word, or "" if it is a row of units such as "kg"."""
    labels = [cell for cell in row.values() if isinstance(cell, str) and contains_word(cell)]
    is_units = len(labels) == len(row) > 1 and max(map(len, labels)) <= _MAX_UNIT_LENGTH
    return "" if is_units else " · ".join(labels)


def _find_label_column(
    values_by_name: dict[str, list[str]], text: tuple[str, ...], sample: Sequence[Row]
) -> str | None:
    """Return the first column with words, if it names the rows and `text` is often empty."""
    if sum(not any(map(row.get, text)) for row in sample) < _MIN_TEXTLESS_ROW_RATIO * len(sample):
        return None
    for name, values in values_by_name.items():
        if name not in text and 2 * sum(map(contains_word, values)) > len(values):
            is_distinct = 2 * len(set(values)) > len(values)
            return name if is_distinct and not is_metadata_only_name(name) else None
    return None


def _resolve_columns(
    option: str, requested_names: Iterable[str], names: tuple[str, ...], required: bool = True
) -> tuple[str, ...]:
    """Match each requested name exactly, else normalized, else as the prefix of dotted names."""
    resolved: list[str] = []
    for requested in requested_names:
        normalized = normalize_column_name(requested)
        equivalent = [name for name in names if normalize_column_name(name) == normalized]
        matches = (
            [name for name in names if name == requested]
            or (equivalent[:1] if normalized else [])
            or [name for name in names if name.startswith(requested + ".")]
        )
        if required and not matches:
            raise MissingColumnError(
                f"{option} names {requested!r}, but the columns are {format_name_list(names)}"
            )
        resolved += matches
    return tuple(resolved)


def _sample_column(name: str, sample: Sequence[Row]) -> list[str]:
    """Return the column's first non-empty string and list values, as text."""
    texts = []
    for row in sample:
        if isinstance(value := row.get(name), str | list) and (text := extract_text(value)):
            texts.append(text)
            if len(texts) == _MAX_SAMPLED_VALUES:
                break
    return texts


def _compute_free_text_ratio(values: list[str], min_words: int) -> float:
    return sum(is_free_text(value, min_words) for value in values) / max(len(values), 1)


def _is_categorical(values: list[str]) -> bool:
    counts = Counter(values)
    return len(values) >= 20 and len(counts) <= len(values) / 10 and max(map(len, counts)) < 60


def _is_title(name: str, values: list[str]) -> bool:
    """Confirm a name from TITLE_NAMES: "subject" or "summary" may be a category or a long text."""
    if "tit" in normalize_column_name(name):  # title, Titel, titre, titolo
        return True
    is_short = sum(map(len, values)) <= _MAX_MEAN_TITLE_LENGTH * len(values)
    return bool(values) and is_short and not _is_categorical(values)


def _is_text(name: str, values: list[str]) -> bool:
    """Classify a column. The less conventional its name, the more free text is required."""
    leaf_name = normalize_leaf_name(name)
    if leaf_name in DEFINITE_TEXT_NAMES:
        return not values or any(character.isalpha() for value in values for character in value)
    if leaf_name in PROBABLE_TEXT_NAMES:
        return _compute_free_text_ratio(values, min_words=3) >= 0.2
    return (
        not is_metadata_only_name(name)
        and _compute_free_text_ratio(values, min_words=6) >= 0.3
        and not _is_categorical(values)
    )
