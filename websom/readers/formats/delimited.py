"""Reader for CSV and TSV, with delimiter detection and recovery from malformed quoting."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

from websom.core.encoding import detect_encoding
from websom.readers import limits
from websom.readers.context import ReadContext
from websom.readers.records import ReadItem
from websom.readers.tabular.column_names import is_known_column_name
from websom.readers.tabular.rows import LineTooLongError, RowConverter
from websom.readers.tabular.tables import HEADER_SAMPLE_ROWS, NumberedCells, Table, read_tables

_CANDIDATE_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\x1f"  # for one column: csv.reader needs a delimiter, and text lacks this one
_SEP_DIRECTIVE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's optional first line
_EXCEL_STRING_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep leading zeros in Excel
_DOS_END_OF_FILE = "\x1a"
_DELIMITER_SAMPLE_LINES = 500
_MAX_REPARSES_PER_LINE = 10  # on average


class _DelimiterScore(NamedTuple):
    """The evidence for a delimiter, in order of precedence."""

    known_name_count: int
    modal_width_ratio: float
    is_tab: bool
    modal_width: int


def read_delimited(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read delimited text.

    Args:
        context: The file that is being read.
        stream: Its content. It must be seekable, and is left open.

    Yields:
        The items of `read_tables`, and a Note if a legacy encoding was detected.

    Raises:
        DecodingError: The content is binary, or its encoding cannot be detected.
        InputError: The file was given explicitly, and cannot be mapped to columns.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_BYTES))
    encoding = detect_encoding(_read_encoding_sample(stream), context.options.encoding)
    yield from context.make_encoding_notes(encoding)
    text_stream = io.TextIOWrapper(stream, encoding, "replace")

    def iter_lines() -> Iterator[str]:
        text_stream.seek(0)
        read_line = partial(text_stream.readline, limits.MAX_TEXT_BYTES)
        first_line = read_line().removeprefix("\ufeff")
        if _SEP_DIRECTIVE.fullmatch(first_line):
            first_line = "\n"  # keeps the line numbers
        return chain([first_line], iter(read_line, ""))

    try:
        text_stream.seek(0)
        if directive := _SEP_DIRECTIVE.fullmatch(text_stream.readline(20).removeprefix("\ufeff")):
            delimiter = directive[1]
        else:
            delimiter = _detect_delimiter(list(islice(iter_lines(), _DELIMITER_SAMPLE_LINES)))
        # Locales with a decimal comma delimit with semicolons.
        separators = ".," if delimiter == ";" else ""
        converter = RowConverter(
            context, "line", is_untyped=True, default_decimal_separators=separators
        )
        table = Table(converter, lambda: _parse_records(iter_lines(), delimiter))
        yield from read_tables(context, [table], allow_wide_rows=False)
    finally:
        text_stream.detach()


def _read_encoding_sample(stream: IO[bytes]) -> bytes:
    """Return the first block, and up to as many bytes of the later lines that are not ASCII."""
    sample = stream.read(limits.MB)
    if b"\0" in sample:  # UTF-16 or UTF-32, in which a byte 0x0A need not end a line
        return sample
    sample += stream.readline(limits.MB)
    non_ascii_lines = bytearray()
    while len(non_ascii_lines) < limits.MB and (block := stream.read(limits.MB)):
        if not (block := block + stream.readline(limits.MB)).isascii():
            lines = block.splitlines(keepends=True)
            non_ascii_lines += b"".join(line for line in lines if not line.isascii())
    if sample.isascii():
        sample = sample[:4096]
    return sample + non_ascii_lines


def _detect_delimiter(lines: list[str]) -> str:
    """Choose the delimiter that gives a header of known names, or else rows of equal width."""
    scores = {
        delimiter: score
        for delimiter in _CANDIDATE_DELIMITERS
        if (score := _score_delimiter(lines, delimiter))
    }
    if not scores:
        return _NO_DELIMITER
    best = max(scores, key=scores.__getitem__)
    has_single_column_header = is_known_column_name(lines[0].strip()) and best not in lines[0]
    return _NO_DELIMITER if has_single_column_header and not scores[best].known_name_count else best


def _score_delimiter(lines: list[str], delimiter: str) -> _DelimiterScore | None:
    """Return None if `delimiter` is implausible."""
    records = islice(_parse_records(lines, delimiter), HEADER_SAMPLE_ROWS)
    rows = [cells for _, cells in records if isinstance(cells, list)]
    width_counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not width_counts:
        return None
    modal_width, modal_count = width_counts.most_common(1)[0]
    known_name_count = max(
        (sum(map(is_known_column_name, cells)) for cells in rows[:10] if len(cells) > 1), default=0
    )
    # In a file with one text per line, commas are punctuation: a space follows each.
    is_punctuation = modal_width < 4 and all(
        line.count(delimiter) == line.count(delimiter + " ") for line in lines
    )
    if not known_name_count and (modal_count < 0.6 * len(rows) or is_punctuation):
        return None
    return _DelimiterScore(
        known_name_count, modal_count / len(rows), delimiter == "\t", modal_width
    )


def _parse_records(lines: Iterable[str], delimiter: str) -> Iterator[NumberedCells]:
    """Yield each non-empty record with the number of its first line.

    An unbalanced quote makes csv.reader consume the following lines before it fails. Those lines
    are pushed back and parsed again, so that only the malformed record is lost.
    """
    unread_lines = iter(lines)
    pushback: deque[str] = deque()
    record_lines: list[str] = []  # what csv.reader has consumed for the current record

    def feed_lines() -> Iterator[str]:
        while line := pushback.popleft() if pushback else next(unread_lines, ""):
            if len(line) >= limits.MAX_TEXT_BYTES:
                raise LineTooLongError
            record_lines.append(line)
            yield line

    line_number, reparsed_count, tab_count = 1, 0, 0
    while True:
        try:
            for cells in _create_csv_reader(feed_lines(), delimiter):
                if delimiter == "\t":
                    if len(record_lines) == 1:
                        tab_count = len(cells) - 1
                    elif _are_unquoted_rows(record_lines, tab_count):
                        # Each line is a whole row, so the quotes are text, as in `12"`.
                        for number, line in enumerate(record_lines, line_number):
                            yield number, [cell.strip() for cell in line.split("\t")]
                        cells = []
                if '="' in record_lines[0]:
                    cells = [_unwrap_string_formula(cell) for cell in cells]
                if any(cells := list(map(str.strip, cells))) and cells != [_DOS_END_OF_FILE]:
                    yield line_number, cells
                line_number += len(record_lines)
                record_lines.clear()
            return
        except csv.Error:
            cells_or_error, line_count = _recover_record(record_lines, delimiter)
            yield line_number, cells_or_error
            pushback.extendleft(reversed(record_lines[line_count:]))
            reparsed_count += len(record_lines) - line_count
            # If every line opens a quote that runs to the end of the file, the cost is quadratic.
            if reparsed_count > _MAX_REPARSES_PER_LINE * (line_number + len(pushback)):
                yield line_number + line_count, "unbalanced quotes from here; the rest is not read"
                return
            line_number += line_count
            record_lines.clear()


def _are_unquoted_rows(lines: list[str], tab_count: int) -> bool:
    """Return whether all `lines` have `tab_count` tabs, and first cells of the same type."""
    first_cells = [line.partition("\t")[0] for line in lines]
    return (
        tab_count > 0
        and all(line.count("\t") == tab_count for line in lines)
        and all(cell and cell.isdigit() == first_cells[0].isdigit() for cell in first_cells)
    )


def _create_csv_reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _unwrap_string_formula(cell: str) -> str:
    return match[1] if (match := _EXCEL_STRING_FORMULA.fullmatch(cell)) else cell


def _recover_record(record_lines: list[str], delimiter: str) -> tuple[list[str] | str, int]:
    """Parse a record that csv.reader rejected. Return its cells or an error, and its line count."""
    escaped_delimiter = re.escape(delimiter)
    # Allow spaces after a closing quote, and then also backslash-escaped quotes.
    unpadded = re.sub(rf'" +(?={escaped_delimiter}|$)', '"', "".join(record_lines))
    for text in (unpadded, unpadded.replace('\\"', '""')):
        try:
            (cells,) = _create_csv_reader([text], delimiter)
        except csv.Error:
            continue
        return [cell.strip() for cell in cells], len(record_lines)
    line = record_lines[0]
    if delimiter in ("\t", _NO_DELIMITER):  # such files often use no quoting at all
        return [cell.strip() for cell in line.split(delimiter)], 1
    if line.count('"') % 2:
        return "a quote is opened and not closed", 1
    # A quoted cell contains undoubled quotes: only a quote before a delimiter closes the cell.
    cell_end = f"(?:{escaped_delimiter}|$)"
    cell_pattern = rf' *"(.*?)"{cell_end}|([^{escaped_delimiter}]*){cell_end}'
    matches = re.findall(cell_pattern, line.rstrip("\n"))[:-1]  # the last is empty, at the end
    return [(quoted or unquoted).strip() for quoted, unquoted in matches], 1
