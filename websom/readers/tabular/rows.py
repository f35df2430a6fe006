"""Conversion of the rows of one table to Documents, with reporting of malformed rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import Any

from websom.core.encoding import strip_ansi_codes
from websom.core.json_values import check_depth
from websom.document import Document
from websom.readers import limits
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.records import Note, Problem, ReadItem, create_document
from websom.readers.secrets import PasswordListError, are_password_records
from websom.readers.tabular.column_names import format_name_list, is_metadata_only_name
from websom.readers.tabular.columns import (
    ColumnMapping,
    MissingColumnError,
    Row,
    infer_column_mapping,
    join_label_cells,
)
from websom.readers.tabular.row_ids import RowIdAssigner
from websom.readers.tabular.text import extract_text, is_free_text, is_html_fragment
from websom.readers.tabular.values import (
    MISSING_VALUE_MARKERS,
    CellParser,
    detect_decimal_separators,
    infer_column_type,
    infer_date_type,
)
lazy from websom.readers.formats import html

# A 1-based line or row number, and the row or, if it is malformed, an error message.
type NumberedRow = tuple[int, Row | str]

MAX_SAMPLE_ROWS = 1000
_MAX_SAMPLE_CHARACTERS = 8 << 20
_SEPARATOR_SAMPLE_ROWS = 200
_TOTAL_LABEL = re.compile(r"(grand |sub)?totals?:?|summe:?|gesamt:?", re.IGNORECASE)
_MAX_TOTAL_LABEL_LENGTH = len("grand totals")
_MAX_HTML_TAGS = 5000  # nested tags parse in quadratic time, and CSV is read with no timeout
_MAX_METADATA_LENGTH = 300  # a longer value is tested for free text even in a metadata column


class NoTextColumnError(UnreadableError):
    """The table holds only numbers or codes, so its rows would be useless as documents.

    Attributes:
        description: The message, without the hint about `--text`.
    """

    def __init__(self, description: str) -> None:
        super().__init__(f"{description}; specify one with --text", failed=False)
        self.description = description


class LineTooLongError(UnreadableError):
    """A line of a streamed format exceeds `MAX_TEXT_BYTES`."""

    def __init__(self) -> None:
        super().__init__(f"has a line of over {limits.MAX_TEXT_BYTES // limits.MB} MB")


def take_sample(rows: Iterator[NumberedRow]) -> list[NumberedRow]:
    """Consume the first rows, from which the column mapping and the types are inferred."""
    sample, character_count = [], 0
    for numbered_row in rows:
        sample.append(numbered_row)
        if isinstance(row := numbered_row[1], dict):
            character_count += sum(len(value) for value in row.values() if isinstance(value, str))
        if len(sample) == MAX_SAMPLE_ROWS or character_count > _MAX_SAMPLE_CHARACTERS:
            break
    return sample


def flatten_row(row: Row, prefix: str = "", depth: int = 0) -> Row:
    """Expand nested objects to columns with dotted names.

    Unlike `iter_leaves`, this keeps lists and nulls as cell values. "_id" is not expanded, and the
    keys of a top-level "metadata" object get no prefix unless one collides with the row's.

    Args:
        row: The row. It is returned itself if it has no nested object.
        prefix: Prepended to each column name.
        depth: The nesting depth of `row`.

    Raises:
        ValueError: The objects are nested too deeply.
    """
    if dict not in map(type, row.values()) and not prefix:
        return row
    check_depth(depth)
    flat_row: Row = {}
    for name, value in row.items():
        if type(value) is not dict or name == "_id":
            flat_row[prefix + name] = value
        elif name == "metadata" and not prefix and not value.keys() & row.keys():
            flat_row.update(flatten_row(value, "", depth + 1))
        else:
            flat_row.update(flatten_row(value, f"{prefix}{name}.", depth + 1))
    return flat_row


class RowConverter:
    """Converts the rows of one table to Documents: `fit` on a sample, then `convert_rows`.

    Conversion consumes a row: the dict becomes the Document's metadata.

    Args:
        context: The file that is being read.
        row_unit: What a row number counts, for messages: "line", "row" or "item".
        is_untyped: The cells are strings whose types must be inferred, as in CSV. A malformed
            row of such a table is never fatal.
        table_name: The name of the sheet or array, in a file that may have several.
        is_primary_table: The ids do not include `table_name`, and column options must match.
        has_global_ids: As for `RowIdAssigner`.
        requires_text: Reject a table without a free-text column, and skip its non-data rows.
        default_decimal_separators: As `decimal_separators` of `infer_column_type`, for a table
            whose sample does not show its separator.

    Attributes:
        mapping: The column mapping. It is empty before `fit`.
    """

    def __init__(
        self,
        context: ReadContext,
        row_unit: str,
        *,
        is_untyped: bool = False,
        table_name: str = "",
        is_primary_table: bool = True,
        has_global_ids: bool = False,
        requires_text: bool = True,
        default_decimal_separators: str = "",
    ) -> None:
        self.context = context
        self.table_name = table_name
        self.mapping = ColumnMapping()
        self._row_unit = row_unit
        self._is_untyped = is_untyped
        self._requires_text = requires_text
        self._default_decimal_separators = default_decimal_separators
        self._requires_option_columns = context.is_explicit and is_primary_table
        self._message_prefix = f"{table_name}: " if table_name else ""

        file_prefix = "" if context.is_explicit else f"{context.name}#"
        table_prefix = file_prefix if is_primary_table else f"{file_prefix}{table_name}#"
        self._id_assigner = RowIdAssigner(table_prefix, has_global_ids, context.options)
        self._file_metadata: Row = {}
        self._cell_parsers: list[tuple[str, CellParser]] = []
        self._sampled_metadata_columns: set[str] = set()  # those with a string in the sample
        self._non_data_row_numbers: list[str] = []
        self._malformed_row_count = 0

    def read_rows(
        self, rows: Iterable[NumberedRow], column_names: Sequence[str] = ()
    ) -> Iterator[ReadItem]:
        """Fit on the first of `rows`, then convert all. Arguments and errors are as for `fit`."""
        rows = iter(rows)
        sample = take_sample(rows)
        notes = self.fit_numbered(sample, column_names)
        return chain(notes, self.convert_rows(chain(sample, rows)))

    def fit_numbered(
        self, sample: list[NumberedRow], column_names: Sequence[str] = ()
    ) -> list[Note]:
        """Call `fit` on the well-formed rows of `sample`, which is read from a file.

        Raises:
            UnreadableError: `sample` is empty, or is a list of passwords.
        """
        if not sample:
            raise UnreadableError(f"{self._message_prefix}no rows", failed=False)
        rows = [row for _, row in sample if isinstance(row, dict)]
        if not self._is_untyped and are_password_records(rows):  # a grid is judged by its header
            raise PasswordListError(self._message_prefix)
        return self.fit(rows, column_names)

    def fit(self, sample: list[Row], column_names: Sequence[str] = ()) -> list[Note]:
        """Infer the column mapping, the id scheme and the column types.

        Args:
            sample: The first rows. They are not modified.
            column_names: The columns in order. The default is the keys of the sample.

        Returns:
            Notes that tell the user what was inferred.

        Raises:
            InputError: A read option names a missing column of an explicitly given file.
            UnreadableError: A read option names a missing column of any other table.
            NoTextColumnError: No column holds free text.
        """
        if not sample:
            return []
        context = self.context
        sample = [flatten_row(row) for row in sample]
        column_names = column_names or list(dict.fromkeys(chain.from_iterable(sample)))
        try:
            mapping = infer_column_mapping(
                column_names, sample, context.options, require_dropped=self._requires_option_columns
            )
        except MissingColumnError as error:
            if self._requires_option_columns:
                context.report_malformed(self.table_name, str(error))  # raises InputError
            raise UnreadableError(f"{self._message_prefix}{error}") from None
        # In a file that the user gave explicitly, any column of words is sufficient.
        has_text = mapping.has_free_text or (
            context.is_explicit and (mapping.text or mapping.title)
        )
        if self._requires_text and not has_text:
            listed_names = format_name_list(column_names, 8)
            raise NoTextColumnError(f"{self._message_prefix}no text column among {listed_names}")
        return self._fit_with_mapping(mapping, sample)

    def convert_rows(self, rows: Iterable[NumberedRow]) -> Iterator[ReadItem]:
        """Apply `convert_row` to each row, then report the rows for which it returned None."""
        return chain(filter(None, starmap(self.convert_row, rows)), self._summarize_omitted_rows())

    def convert_row(self, row_number: int, row: Row | str) -> Document | Problem | None:
        """Convert one row.

        Args:
            row_number: The row's number, for messages.
            row: The row, or the error message of a malformed row.

        Returns:
            A Document, or a Problem for a malformed row. None for a non-data row, and for
            malformed rows after the first `MAX_LISTED_BAD_ROWS`.

        Raises:
            InputError: The row is malformed, and is in an explicitly given file of a typed format.
        """
        try:
            if isinstance(row, str):
                raise ValueError(row)
            if not (self._is_untyped and self._is_non_data_row(row)):
                return self._build_document(row)
            self._non_data_row_numbers.append(str(row_number))
        except ValueError as error:
            self._malformed_row_count += 1
            if self._malformed_row_count > limits.MAX_LISTED_BAD_ROWS:
                return None
            location = self._format_location(row_number)
            if self._is_untyped:  # often edited by hand, whereas bad JSON means a failed export
                return self.context.make_problem(f"{location}: {error}")
            return self.context.report_malformed(location, str(error))
        return None

    def make_note(self, text: str) -> Note:
        """Create a Note about this table."""
        return self.context.make_note(self._message_prefix + text)

    def _fit_with_mapping(self, mapping: ColumnMapping, sample: list[Row]) -> list[Note]:
        context = self.context
        self.mapping = mapping
        messages = [
            mapping.format_summary(),
            self._id_assigner.fit(mapping.id, sample, is_user_selected=bool(context.options.id)),
            *self._fit_column_types(sample),
        ]
        if not context.is_explicit:  # in a directory, each row records its file
            lowercase_names = set(map(str.lower, mapping.names))
            fields = (("source", context.name), ("type", context.format))
            self._file_metadata = {
                name: value for name, value in fields if name not in lowercase_names
            }
        return [self.make_note(message) for message in messages if message]

    def _fit_column_types(self, sample: list[Row]) -> list[str]:
        """Choose a parser for each metadata column. Return each column's note, or ""."""
        day_first = self.context.options.day_first
        separators = ""
        if self._is_untyped:
            all_cells = chain.from_iterable(row.values() for row in sample[:_SEPARATOR_SAMPLE_ROWS])
            separators = detect_decimal_separators(all_cells, self._default_decimal_separators)
        messages = []
        for name in self.mapping.metadata:
            cells = [cell for row in sample if isinstance(cell := row.get(name), str)]
            if self._is_untyped:
                column_type = infer_column_type(name, cells, day_first, separators)
            else:  # JSON has numbers and booleans, but no date type
                column_type = infer_date_type(name, cells, day_first, keep_iso=True)
            if column_type.parser:
                self._cell_parsers.append((name, column_type.parser))
            if cells:
                self._sampled_metadata_columns.add(name)
            messages.append(column_type.note)
        return messages

    def _summarize_omitted_rows(self) -> Iterator[Problem]:
        if self._non_data_row_numbers:
            location = f"{self._row_unit} {format_name_list(self._non_data_row_numbers, 5)}"
            cause = f"{self._message_prefix}totals, or no text: {location}"
            yield self.context.make_problem(cause, failed=False)
        if (unlisted_count := self._malformed_row_count - limits.MAX_LISTED_BAD_ROWS) > 0:
            cause = f"{self._message_prefix}{unlisted_count:,} more malformed rows"
            yield self.context.make_problem(cause)

    def _format_location(self, row_number: int) -> str:
        location = f"{self._row_unit} {row_number}"
        return f"{self.table_name}, {location}" if self.table_name else location

    def _is_non_data_row(self, row: Row) -> bool:
        """Detect the rows of totals, units and footnotes that surround a spreadsheet's data."""
        mapping = self.mapping
        label = next(iter(row.values()), "")
        if (
            type(label) is str
            and len(label) <= _MAX_TOTAL_LABEL_LENGTH
            and _TOTAL_LABEL.fullmatch(label)
        ):
            return not any(is_free_text(extract_text(cell), 2) for cell in list(row.values())[1:])
        if mapping.title in row or not row.keys().isdisjoint(mapping.text):
            return False
        if not self._requires_text or (mapping.id in row and len(row) > 1):
            return False
        if not self.context.options.text and join_label_cells(row):
            return False
        return not any(is_free_text(extract_text(cell)) for cell in row.values())

    def _build_document(self, row: Row) -> Document:
        return self._apply_mapping(row, self.mapping)

    def _apply_mapping(self, row: Row, mapping: ColumnMapping) -> Document:
        """Remove the id, the title and the text from `row`. The remainder is the metadata."""
        for name in mapping.dropped:
            row.pop(name, None)
        document_id = self._id_assigner.assign_id(row, mapping.id or "")
        title = extract_text(row.get(mapping.title or mapping.label or ""))
        texts = [_strip_markup(row.pop(name)) for name in mapping.text if name in row]
        row.pop(mapping.id or "", None)
        row.pop(mapping.title or "", None)
        if None in row.values():
            row = {name: value for name, value in row.items() if value is not None}
        if not self.context.options.text:
            # A column that was empty or short in the sample may hold free text in later rows.
            for name, value in row.items():
                if (
                    type(value) is str
                    and (
                        len(value) > _MAX_METADATA_LENGTH
                        or name not in self._sampled_metadata_columns
                    )
                    and not is_metadata_only_name(name)
                    and is_free_text(value)
                ):
                    texts.append(value)
            if self._is_untyped and not (title or texts):
                texts = [join_label_cells(row)]
        if not title.isprintable() or "  " in title:
            title = " ".join(strip_ansi_codes(title).split())
        return self._finalize_document(document_id, "\n\n".join(filter(None, texts)), title, row)

    def _finalize_document(self, id: str, text: str, title: str, metadata: Row) -> Document:
        """Parse the typed metadata cells, add the file's metadata, and create the Document."""
        for name, parse in self._cell_parsers:
            if type(cell := metadata.get(name)) is str:
                if cell in MISSING_VALUE_MARKERS:
                    del metadata[name]
                elif (value := parse(cell)) is not None:
                    metadata[name] = value
        if self._file_metadata:
            metadata = self._file_metadata | metadata
        return create_document(id, text, title, metadata, self.context.file)


def _strip_markup(cell: Any) -> str:
    """Convert a cell to plain text. Help desks and blogs export their text as HTML."""
    text = cell if type(cell) is str else extract_text(cell)
    if "<" in text and is_html_fragment(text) and text.count("<") < _MAX_HTML_TAGS:
        return html.extract_text(html.parse_html(text), is_mail=True)
    return strip_ansi_codes(text)
