"""Reader for Excel and OpenDocument workbooks, through python-calamine."""

import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import python_calamine as calamine

from websom.core.json_values import to_json_value
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.formats.delimited import read_delimited
from websom.readers.formats.html import read_html
from websom.readers.formats.package import OLE_MAGIC
from websom.readers.formats.sheet_annotations import extract_annotations
from websom.readers.headings import BLOCK_SEPARATOR
from websom.readers.records import ReadItem
from websom.readers.tabular.rows import RowConverter
from websom.readers.tabular.tables import NumberedCells, Table, read_tables


def read_workbook(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read every visible worksheet.

    Args:
        context: The file that is being read.
        stream: Its content. It must be seekable.

    Yields:
        The items of `read_tables` and of embedded files, and a Problem for each hidden sheet.

    Raises:
        InputError: As for `read_tables`.
        UnreadableError: The file is not a workbook, is encrypted or empty, or exceeds the
            decompression budget.
    """
    signature = stream.read(8)
    stream.seek(0)
    if signature.startswith(b"PK"):
        with zipfile.ZipFile(stream) as archive:
            context.budget.check(sum(member.file_size for member in archive.infolist()))
        stream.seek(0)
    elif not signature.startswith(OLE_MAGIC):
        if not context.name.lower().endswith(".xls"):
            raise UnreadableError("damaged: not a workbook")
        # Many web sites export HTML or TSV with the suffix .xls.
        yield from (read_html if b"<" in signature else read_delimited)(context, stream)
        return
    try:
        with calamine.CalamineWorkbook.from_filelike(stream) as workbook:
            sheet_names, chart_sheet_names = [], []
            for sheet in workbook.sheets_metadata:
                if sheet.visible != calamine.SheetVisibleEnum.Visible:
                    yield context.make_problem(f"the sheet {sheet.name} is hidden", failed=False)
                elif sheet.typ == calamine.SheetTypeEnum.WorkSheet:
                    sheet_names.append(sheet.name)
                else:
                    chart_sheet_names.append(sheet.name)
            texts, embedded_items = extract_annotations(
                context, stream, {*sheet_names, *chart_sheet_names}
            )
            annotations = BLOCK_SEPARATOR.join(dict.fromkeys(filter(None, texts)))
            tables = _iter_tables(context, workbook, sheet_names, allow_empty=bool(annotations))
            yield from read_tables(context, tables, allow_wide_rows=True, annotations=annotations)
            yield from embedded_items
    except calamine.PasswordError:
        raise UnreadableError("encrypted") from None


def _iter_tables(
    context: ReadContext,
    workbook: calamine.CalamineWorkbook,
    sheet_names: list[str],
    *,
    allow_empty: bool,
) -> Iterator[Table]:
    """Yield the non-empty sheets.

    The primary table, whose ids have no sheet name, is the first sheet that produces rows and is
    not a single-column cover sheet. So adding a cover sheet changes no id.
    """
    has_multiple_sheets = len(sheet_names) > 1
    has_primary_table = has_cells = False
    for name in sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start is None:
            continue
        has_cells = True
        is_cover = has_multiple_sheets and sheet.width == 1
        converter = RowConverter(
            context,
            "row",
            is_untyped=True,
            table_name=name if has_multiple_sheets else "",
            is_primary_table=not (has_primary_table or is_cover),
        )
        yield Table(converter, partial(_iter_cells, sheet))
        if not is_cover and converter.mapping.names:  # the caller has read the table by now
            has_primary_table = True
    if not (has_cells or allow_empty):
        raise UnreadableError("empty", failed=False)


def _iter_cells(sheet: calamine.CalamineSheet) -> Iterator[NumberedCells]:
    """Yield the cells as strings, so that a sheet and its CSV export give the same documents."""
    for row_number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [cell.strip() if type(cell) is str else _format_cell(cell) for cell in row]
        if any(cells):
            yield row_number, cells


def _format_cell(cell: Any) -> str:
    if type(cell) is float:
        # Spreadsheets display 15 significant digits; further digits are rounding error.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    return str(to_json_value(cell))
