"""Streaming export of a selection as CSV, JSON Lines, RIS or BibTeX."""

import csv
import io
import json
import re
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from websom.analysis.vocabulary import FIELD_COUNT
from websom.codec.doc_values import MAX_VALUE_CHARACTERS
from websom.core.arrays import BoolArray, IntArray
from websom.core.json_values import flatten_metadata
from websom.errors import InputError
from websom.explore.export.records import FIXED_ANNOTATIONS, Record, RecordReader
from websom.explore.selection import Selection
from websom.search.fields import STORED_PREFIX, is_virtual_field
from websom.store.segment_reader import SegmentReader
from websom.validation import validate_int
lazy from websom.explore.export.references import iter_bibtex_records, iter_ris_records

_MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "ris": "application/x-research-info-systems",
    "bib": "application/x-bibtex",
}
EXPORT_FORMATS = tuple(_MEDIA_TYPES)

_DOCUMENT_COLUMNS = ("id", "title", "text")
# Beyond this many fields, rare ones share a column, or the file would have rows x fields cells.
_MAX_DENSE_FIELDS = 256
_MAX_ROWS_PER_VALUE = 100  # a field that is sparser than this is rare
_RARE_FIELDS_COLUMN = "metadata"
_FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
_BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to detect UTF-8
_MAX_EXCEL_CELL_LENGTH = 32_767  # in UTF-16 code units
_MAX_EXCEL_ROWS = 2**20
_MIN_OVERSIZED_TOKEN_CODES = 1000  # a shorter document would need 32 characters for each word
_MAX_COUNTED_CELLS = 100


class Export:
    """The content of an export file. Iterating over it yields each record with its line end.

    Get one from `export_documents`. It holds one document at a time.

    Attributes:
        format: One of `EXPORT_FORMATS`.
        media_type: The value for a Content-Type header.
        doc_count: The number of documents.
    """

    def __init__(self, selection: Selection, format: str, k: int | None) -> None:
        self._selection = selection
        self._records = RecordReader(selection, k)
        self.format = format
        self.media_type = _MEDIA_TYPES[format]
        self.doc_count = len(self._records.doc_ids)
        self._oversized_cell_count: int | None = None  # known after a whole iteration

    def __iter__(self) -> Iterator[str]:
        match self.format:
            case "csv":
                return self._iter_csv_rows()
            case "jsonl":
                return map(_format_json_line, self._records)
            case "ris":
                return iter_ris_records(self._records)
            case _:
                return iter_bibtex_records(self._records)

    def count_oversized_cells(self) -> int:
        """Count the CSV cells that are too long for Excel.

        Returns:
            The exact count after a whole iteration. Before it, only documents of many words or
            with a long metadata value are read, and counting stops at 100.
        """
        if self.format != "csv" or self._oversized_cell_count is not None:
            return self._oversized_cell_count or 0
        rows = map(self._build_csv_row, self._records.read_records(self._find_long_documents()))
        oversized = (cell for row in rows for cell in row if _is_oversized(cell))
        return sum(1 for _ in islice(oversized, _MAX_COUNTED_CELLS))

    def get_warnings(self) -> list[str]:
        """Return what a spreadsheet would lose of this file, which itself is complete."""
        warnings = []
        if count := self.count_oversized_cells():
            is_exact = self._oversized_cell_count is not None or count < _MAX_COUNTED_CELLS
            cells = (
                "1 cell has"
                if count == 1
                else f"{count:,}{'' if is_exact else ' or more'} cells have"
            )
            warnings.append(
                f"{cells} over {_MAX_EXCEL_CELL_LENGTH:,} characters, which Excel cuts off or "
                "spills into other rows; the file has the whole text, as would JSON Lines"
            )
        if self.format == "csv" and self.doc_count >= _MAX_EXCEL_ROWS:
            warnings.append(f"Excel loads only the first {_MAX_EXCEL_ROWS - 1:,} documents")
        return warnings

    @cached_property
    def _column_fields(self) -> list[str]:
        """The fields that get a column, so that the cell count is linear in the data."""
        fields = self._selection.snapshot.field_names
        if len(fields) <= _MAX_DENSE_FIELDS:
            return fields
        value_counts = self._selection.count_field_values()
        min_count = max(self._selection.doc_count / _MAX_ROWS_PER_VALUE, 1)
        return [field for field in fields if value_counts[field] >= min_count]

    @property
    def _has_rare_fields(self) -> bool:
        return len(self._column_fields) < len(self._selection.snapshot.field_names)

    def _iter_csv_rows(self) -> Iterator[str]:
        all_fields = set(self._selection.snapshot.field_names)
        header = [
            *_DOCUMENT_COLUMNS,
            *(_get_column_name(f, all_fields) for f in self._column_fields),
        ]
        if self._has_rare_fields:
            header.append(_prefix_until_unique(_RARE_FIELDS_COLUMN, header))
        header += self._records.annotation_names
        yield _BYTE_ORDER_MARK + _format_csv_row(map(escape_formula, header))
        oversized_cell_count = 0
        for row in map(self._build_csv_row, self._records):
            line = _format_csv_row(row)
            if 2 * len(line) > _MAX_EXCEL_CELL_LENGTH:
                oversized_cell_count += sum(map(_is_oversized, row))
            yield line
        self._oversized_cell_count = oversized_cell_count

    def _build_csv_row(self, record: Record) -> list[Any]:
        values, annotations = map(flatten_metadata, (record.document.metadata, record.annotations))
        row = [getattr(record.document, name) for name in _DOCUMENT_COLUMNS]
        row += [values.pop(field, None) for field in self._column_fields]
        if self._has_rare_fields:
            row.append(json.dumps(values, ensure_ascii=False) if values else None)
        row += map(annotations.get, self._records.annotation_names)
        return list(map(escape_formula, row))

    def _find_long_documents(self) -> IntArray:
        def mark_long_documents(segment: SegmentReader) -> BoolArray:
            code_counts = np.diff(segment.token_stream.offsets[::FIELD_COUNT])
            is_long: BoolArray = code_counts >= _MIN_OVERSIZED_TOKEN_CODES
            doc_values = segment.doc_values
            is_truncated = np.diff(doc_values.values.offsets) >= MAX_VALUE_CHARACTERS
            is_long[doc_values.get_doc_ids(np.flatnonzero(is_truncated))] = True
            return is_long

        doc_ids = self._records.doc_ids
        return doc_ids[
            self._records.snapshot.concatenate_column(mark_long_documents, np.bool_)[doc_ids]
        ]


def export_documents(selection: Selection, format: str, k: int | None = None) -> Export:
    """Serialize the selected documents lazily, with their topics, positions, tags and predictions.

    Args:
        selection: The documents, from `Atlas.select`. With a query, they are in rank order.
        format: "csv", "jsonl", "ris" or "bib". docs/tags.md describes them.
        k: The maximum number of documents. By default, all.

    Returns:
        The content of the file.

    Raises:
        InputError: `format` is unknown, or `k` is not a positive integer.
    """
    if format not in EXPORT_FORMATS:
        raise InputError(f"format must be csv, jsonl, ris or bib, got {format!r}")
    return Export(selection, format, None if k is None else validate_int("k", k))


def _format_json_line(record: Record) -> str:
    values = {name: getattr(record.document, name) for name in _DOCUMENT_COLUMNS}
    metadata = record.document.metadata
    values |= {_get_column_name(field, metadata): value for field, value in metadata.items()}
    return json.dumps(values | record.annotations, ensure_ascii=False) + "\n"


def _get_column_name(field: str, all_fields: Container[str]) -> str:
    if field in _DOCUMENT_COLUMNS or field in FIXED_ANNOTATIONS or is_virtual_field(field):
        return _prefix_until_unique(STORED_PREFIX + field, all_fields)
    return field


def _prefix_until_unique(name: str, used_names: Container[str]) -> str:
    while name in used_names:
        name = STORED_PREFIX + name
    return name


def escape_formula(cell: Any) -> Any:
    """Put an apostrophe before formula-like text, which prevents CSV injection."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def _is_oversized(cell: Any) -> bool:
    if not isinstance(cell, str) or 2 * len(cell) <= _MAX_EXCEL_CELL_LENGTH:
        return False
    return len(cell.encode("utf-16-le", "surrogatepass")) > 2 * _MAX_EXCEL_CELL_LENGTH


def _format_csv_row(cells: Iterable[Any]) -> str:
    row = io.StringIO()
    csv.writer(row, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return row.getvalue()
