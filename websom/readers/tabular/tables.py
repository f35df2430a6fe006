"""Reading of cell grids (CSV files and worksheets): header detection and column naming."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from websom.readers import limits
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.records import ReadItem
from websom.readers.secrets import PasswordListError, is_password_table
from websom.readers.tabular.column_names import is_known_column_name
from websom.readers.tabular.dates import parse_date
from websom.readers.tabular.rows import NoTextColumnError, NumberedRow, RowConverter
from websom.readers.tabular.text import is_free_text

# A 1-based line or row number, and the row's cells or, if it is malformed, an error message.
type NumberedCells = tuple[int, list[str] | str]

HEADER_SAMPLE_ROWS = 50
_MAX_HEADER_CANDIDATES = 10
_NUMERIC_CELL = re.compile(r"[-+$€£(]?\d[\d.,:/ -]*[%)]?")
_TWO_LETTERS = re.compile(r"[^\W\d_]{2}")
_MAX_LABEL_CHARACTERS = limits.MB


class Table(NamedTuple):
    """One grid of a file.

    Attributes:
        converter: The converter for its rows.
        iter_cells: Returns a new iterator over the non-empty rows, with stripped cells.
    """

    converter: RowConverter
    iter_cells: Callable[[], Iterator[NumberedCells]]


def read_tables(
    context: ReadContext, tables: Iterable[Table], *, allow_wide_rows: bool, annotations: str = ""
) -> Iterator[ReadItem]:
    """Read the tables of one file.

    Args:
        context: The file that is being read.
        tables: Its tables. Each is read to its end before the next is requested.
        allow_wide_rows: Whether a row among the first may have more cells than the header.
        annotations: The file's text outside its cells, such as comments.

    Yields:
        A Document for each row, Notes and Problems. Tables with no text column together yield one
        Document, which consists of their non-numeric cells (labels), followed by `annotations`.

    Raises:
        InputError: The file was given explicitly, and its only table has no text column or its
            primary table lacks a column that an option names.
    """
    label_lines: dict[str, None] = {}  # an ordered set
    for converter, iter_cells in tables:
        try:
            yield from _read_table(converter, iter_cells(), allow_wide_rows)
        except NoTextColumnError as error:
            if context.is_explicit and not (converter.table_name or annotations):
                context.report_malformed("", str(error))  # raises InputError
            if lines := _extract_label_lines(iter_cells()):
                label_lines.update(dict.fromkeys(lines))
                yield context.make_note(f"{error.description}, so its labels form one document")
            else:
                yield context.make_problem(str(error), failed=False)
        except UnreadableError as error:
            yield context.make_problem(str(error), error.failed)
    if text := "\n\n".join(filter(None, ("\n".join(label_lines), annotations))).strip():
        yield context.make_document(text)


def _read_table(
    converter: RowConverter, grid: Iterator[NumberedCells], allow_wide_rows: bool
) -> Iterator[ReadItem]:
    head = list(islice(grid, HEADER_SAMPLE_ROWS))
    valid_indices = [index for index, (_, cells) in enumerate(head) if isinstance(cells, list)]
    valid_rows = [cells for _, cells in head if isinstance(cells, list)]
    header: list[str] = []
    column_count = 0
    if valid_rows:
        start, has_header = _find_table_start(valid_rows)
        if is_password_table(valid_rows, start if has_header else None):
            raise PasswordListError(f"{converter.table_name}: " if converter.table_name else "")
        if start:
            preamble = " / ".join(" ".join(filter(None, cells)) for cells in valid_rows[:start])
            yield converter.make_note(f"skipped above the table: {preamble[:200]}")
            preamble_indices = valid_indices[:start]
            head = [row for index, row in enumerate(head) if index not in preamble_indices]
        if has_header:
            header = valid_rows[start]
        else:
            yield converter.make_note("no header row, so the columns are numbered")
        uses_header_width = has_header and not allow_wide_rows
        column_count = len(header) if uses_header_width else max(map(len, valid_rows))
    names = _make_column_names(header, column_count)
    nonempty_names = [
        name
        for index, name in enumerate(names)
        if any(index < len(cells) and cells[index] for cells in valid_rows)
    ]
    yield from converter.read_rows(_iter_rows(chain(head, grid), header, names), nonempty_names)


def _find_table_start(rows: Sequence[list[str]]) -> tuple[int, bool]:
    """Return the index of the first row after any preamble, and whether that row is a header."""
    widths = [_count_nonempty(cells) for cells in rows]
    typical_width = sorted(widths)[len(widths) * 3 // 4]
    wide_indices = [index for index, width in enumerate(widths) if 2 * width > typical_width]
    candidates = [
        index for index in wide_indices[:_MAX_HEADER_CANDIDATES] if _has_known_names(rows[index])
    ]
    if candidates:
        # A preamble line such as "Title, Sales" has a known name too, but is narrower.
        best = max(candidates, key=lambda index: min(widths[index], typical_width))
        is_widest_so_far = all(
            widths[index] < widths[best] for index in wide_indices if index < best
        )
        if is_widest_so_far or typical_width <= 2:
            return best, True
    min_width = min(typical_width, 3)
    start = next((index for index in wide_indices if widths[index] >= min_width), wide_indices[0])
    return start, _is_header(rows[start], rows[start + 1 :])


def _count_nonempty(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def _has_known_names(cells: list[str]) -> bool:
    """Return whether a row has a conventional column name and is mostly non-numeric."""
    names = (cell for cell in cells if not cell.endswith(":"))  # "Title:" is a preamble's label
    return any(map(is_known_column_name, names)) and (
        2 * sum(map(_is_number_or_date, cells)) < _count_nonempty(cells)
    )


def _is_number_or_date(cell: str) -> bool:
    return len(cell) < 40 and bool(_NUMERIC_CELL.fullmatch(cell) or parse_date(cell))


def _is_header(cells: list[str], following_rows: Sequence[list[str]]) -> bool:
    """Classify a row without known column names by comparing it with the rows that follow."""
    for index, cell in enumerate(cells):
        column = [row[index] for row in following_rows if index < len(row) and row[index]]
        if (
            cell
            and column
            and not _is_number_or_date(cell)
            and all(map(_is_number_or_date, column))
        ):
            return True
    if len(cells) == 1:  # one word, followed by several
        return bool(following_rows) and (
            len(cells[0].split()) == 1 < len(following_rows[0][0].split())
        )
    # A sentence is data, unless it is a question or a prompt, as in a survey export.
    return not any(
        _is_number_or_date(cell) or (is_free_text(cell) and not cell.endswith(("?", ":")))
        for cell in cells
    )


def _make_column_names(header: list[str], column_count: int) -> list[str]:
    """Return unique names: "column 3" for an empty cell, "Comment 2" for a duplicate."""
    names: dict[str, None] = {}  # an ordered set
    last_suffixes: dict[str, int] = {}
    for index in range(column_count):
        header_text = " ".join(header[index].split()) if index < len(header) else ""
        name = base_name = header_text or f"column {index + 1}"
        while name in names:
            last_suffixes[base_name] = last_suffixes.get(base_name, 1) + 1
            name = f"{base_name} {last_suffixes[base_name]}"
        names[name] = None
    return list(names)


def _iter_rows(
    grid: Iterable[NumberedCells], header: list[str], names: list[str]
) -> Iterator[NumberedRow]:
    """Convert lists of cells to dicts of the non-empty cells."""
    column_count = len(names)
    for row_number, cells in grid:
        if isinstance(cells, str):
            yield row_number, cells
        elif len(cells) > column_count and any(cells[column_count:]):
            message = f"{len(cells)} cells for {column_count} columns; a delimiter may be unquoted"
            yield row_number, message
        elif cells != header:  # the header also recurs in concatenated exports
            yield row_number, {name: cell for name, cell in zip(names, cells, strict=False) if cell}


def _extract_label_lines(grid: Iterable[NumberedCells]) -> list[str]:
    """Return a line for each row's previously unseen word cells, or [] if there are too many."""
    seen_labels: set[str] = set()
    lines, character_count = [], 0
    for _, cells in grid:
        if isinstance(cells, str):
            continue
        labels = [cell for cell in cells if cell not in seen_labels and _TWO_LETTERS.search(cell)]
        if labels:
            seen_labels.update(labels)
            lines.append(" · ".join(labels))
            character_count += len(lines[-1])
            if character_count > _MAX_LABEL_CHARACTERS:
                return []
    return lines
