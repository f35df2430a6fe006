"""Extracts the text of a workbook that is in no cell: comments, text boxes, charts and headers."""

import html
import re
import struct
import zipfile
from collections.abc import Collection, Iterator
from typing import IO

lazy import olefile

from websom.readers.context import ReadContext
from websom.readers.formats.embedded_files import iter_object_storages, read_embedded_files
from websom.readers.formats.odf import extract_sheet_annotations
from websom.readers.formats.office_text import has_header_content
from websom.readers.formats.ooxml_parts import OoxmlPackage, get_relationship_id
from websom.readers.formats.package import OLE_MAGIC
from websom.readers.records import ReadItem

# The texts, and the Problems and items of embedded files, which are read lazily.
type Annotations = tuple[list[str], Iterator[ReadItem]]

_HEADER_ELEMENT = re.compile(r"<(?:\w+:)?(?:odd|even|first)(?:Header|Footer)\b[^>]*>([^<]+)")
_HEADER_SECTION_CODE = re.compile(r"(?<!&)&[LCR]")
_HEADER_CODE = re.compile(r'&(?:(&)|"[^"]*"|K[\dA-Fa-f+-]{6}|\d+|[A-Z])')  # fonts and fields
# The record types of MS-XLS.
_HEADER, _FOOTER, _CONTINUE, _BOUND_SHEET = 0x14, 0x15, 0x3C, 0x85
_TEXT_OBJECT, _SERIES_TEXT = 0x1B6, 0x100D
_RECORD_HEADER = struct.Struct("<HH")
_BIFF8_START = b"\x09\x08\x10\x00\x00\x06"


def extract_annotations(
    context: ReadContext, stream: IO[bytes], sheet_names: Collection[str]
) -> Annotations:
    """Return the annotations of a workbook.

    Args:
        context: The file that is being read.
        stream: Its seekable content, which must be a zip or OLE file.
        sheet_names: The visible sheets.
    """
    stream.seek(0)
    is_ole = stream.read(len(OLE_MAGIC)) == OLE_MAGIC
    is_ods = not is_ole and "content.xml" in zipfile.ZipFile(stream).namelist()
    stream.seek(0)
    if is_ole:
        return _extract_from_xls(context, stream)
    if is_ods:
        return extract_sheet_annotations(context, stream, sheet_names)
    return _extract_from_xlsx(OoxmlPackage(context, stream), sheet_names)


def _extract_from_xlsx(package: OoxmlPackage, sheet_names: Collection[str]) -> Annotations:
    main_part = package.find_main_part(default="xl/workbook.xml")
    relationships = package.read_relationships(main_part, ("worksheet", "chartsheet"))
    if main_part.endswith(".xml"):  # XLSB stores the sheet list in a binary part
        sheets = package.parse_optional_part(main_part).iterfind("{*}sheets/{*}sheet")
        ids = {get_relationship_id(sheet) for sheet in sheets if sheet.get("name") in sheet_names}
        relationships = {id: entry for id, entry in relationships.items() if id in ids}
    texts = []
    for _, part in relationships.values():
        texts += [text.text for text in package.extract_related_texts(part)]
        # The headers follow the cells, which are too many to parse twice.
        tail = package.read_part_tail(part) if part in package else b""
        for header in _HEADER_ELEMENT.findall(
            tail.partition(b"headerFooter")[2].decode(errors="replace")
        ):
            texts += _parse_header(html.unescape(header))
    return texts, package.read_remaining_items()


def _extract_from_xls(context: ReadContext, stream: IO[bytes]) -> Annotations:
    container = olefile.OleFileIO(stream)
    data = container.openstream("Workbook").read() if container.exists("Workbook") else b""
    texts = _extract_biff_texts(data) if data.startswith(_BIFF8_START) else []
    return texts, read_embedded_files(context, iter_object_storages(container))


def _extract_biff_texts(data: bytes) -> list[str]:
    texts: list[str] = []
    is_visible_by_offset: dict[int, bool] = {}
    offset = pending_chars = 0
    is_visible = True
    while offset + _RECORD_HEADER.size <= len(data):
        is_visible = is_visible_by_offset.get(offset, is_visible)
        record_type, size = _RECORD_HEADER.unpack_from(data, offset)
        start = offset + _RECORD_HEADER.size
        offset = start + size
        if record_type == _BOUND_SHEET:
            sheet_offset, hidden_state = struct.unpack_from("<IB", data, start)
            is_visible_by_offset[sheet_offset] = not hidden_state & 3
        elif not is_visible:
            continue
        elif (
            record_type == _TEXT_OBJECT
        ):  # a comment or text box, whose text is in Continue records
            (pending_chars,) = struct.unpack_from("<H", data, start + 10)
            texts.append("")
        elif record_type == _CONTINUE and pending_chars > 0:
            fragment = _decode_biff_string(data[start:offset])[:pending_chars]
            texts[-1] += fragment
            pending_chars -= len(fragment)
        elif record_type == _SERIES_TEXT:
            texts.append(_decode_biff_string(data[start + 3 : offset]))
        elif record_type in (_HEADER, _FOOTER):
            texts += _parse_header(_decode_biff_string(data[start + 2 : offset]))
    return texts


def _decode_biff_string(data: bytes) -> str:
    """Decode the characters after a flag byte, whose lowest bit selects two-byte characters."""
    return data[1:].decode("utf-16-le" if data and data[0] & 1 else "latin-1", "replace")


def _parse_header(header: str) -> list[str]:
    """Return the left, center and right sections that have content, without formatting codes."""
    return [
        text
        for section in _HEADER_SECTION_CODE.split(header)
        if has_header_content(
            text := _HEADER_CODE.sub(r"\1", section).strip(), has_page_number="&P" in section
        )
    ]
