"""Readers for the binary formats of Word and PowerPoint 97 to 2003, through office-oxide."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any, Literal

lazy import office_oxide
lazy import olefile

from websom.readers import limits
from websom.readers.attachments import Attachment
from websom.readers.context import ReadContext, UnreadableError, join_pages
from websom.readers.dispatch import read_content
from websom.readers.format_detection import HEAD_BYTES
from websom.readers.formats.embedded_files import (
    iter_object_storages,
    read_embedded_files,
    read_with_embedded_items,
)
from websom.readers.formats.office_text import SUPERSCRIPT_END, SUPERSCRIPT_START, resolve_markers
from websom.readers.formats.package import OLE_MAGIC
from websom.readers.headings import BLOCK_SEPARATOR, format_heading_marker, join_texts
from websom.readers.records import ReadItem
from websom.readers.tabular.dates import parse_property_date

_PPT_STREAM = "PowerPoint Document"
_PPT_RECORD_HEADER = struct.Struct("<HHI")
_COMPRESSED_OBJECT_RECORD = (0x10, 0x1011)  # ExOleObjStgCompressedAtom of MS-PPT
_SLIDE_RECORD_TYPE = 0x3EE
# A Comment10Container, its author of at most 104 bytes, and the header of its text atom.
_COMMENT_TEXT_HEADER = re.compile(rb"\x0f\0\xe0\x2e.{4,116}?\x10\0\xba\x0f(.{4})", re.DOTALL)


def read_doc(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of a Word file, then the items of embedded files."""
    return _read_legacy_file(context, stream, "doc")


def read_ppt(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document with a page for each slide, then the items of embedded files."""
    return _read_legacy_file(context, stream, "ppt")


def _read_legacy_file(
    context: ReadContext, stream: IO[bytes], format: Literal["doc", "ppt"]
) -> Iterator[ReadItem]:
    content = stream.read()
    if not content.startswith(OLE_MAGIC):  # many programs export RTF or HTML with this suffix
        context.format = f"{format}x" if content.startswith(b"PK") else ""
        yield from read_content(context, lambda: io.BufferedReader(io.BytesIO(content), HEAD_BYTES))
        return
    tree = _parse_tree(content, format)
    properties = tree["metadata"]
    sections = [
        resolve_markers("".join(_iter_fragments(section)))
        for section in tree["sections"]
        if section.get("title") != "Slide Master"  # the prompts of the template
    ]
    text, headings = join_texts(part for part in sections if part.text or format == "ppt")
    pages = join_pages([slide.text for slide in sections])[1] if format == "ppt" else ()
    date = parse_property_date(properties.get("modified") or properties.get("created") or "")
    metadata = {"author": properties.get("author"), "date": date}
    if properties.get("text_truncated"):
        yield context.make_problem("damaged: only a part of its text is readable")
    yield from read_with_embedded_items(
        lambda: context.make_document(
            text, properties.get("title") or "", metadata, pages, headings
        ),
        read_embedded_files(context, _iter_objects(content)),
    )


def _parse_tree(content: bytes, format: Literal["doc", "ppt"]) -> dict[str, Any]:
    try:
        return office_oxide.Document.from_bytes(content, format).to_ir()
    except ImportError:
        raise UnreadableError(
            f"reading it needs the package office-oxide; or save it as {format.upper()}X"
        ) from None
    except office_oxide.OfficeOxideError as error:
        if "encrypted" in str(error):
            raise UnreadableError("encrypted") from None
        raise


def _iter_fragments(node: Any) -> Iterator[str]:
    """Yield the marked text of a node of office-oxide's document tree."""
    if isinstance(node, list):
        for child in node:
            yield from _iter_fragments(child)
    elif isinstance(node, dict):
        match node.get("type"):
            case "text" if node.get("vertical_align") == "superscript":
                yield SUPERSCRIPT_START + node["text"] + SUPERSCRIPT_END
            case "text":
                yield node["text"]
            case "line_break":
                yield "\n"
            case "paragraph" | "heading" as node_type:
                text = "".join(_iter_fragments(node.get("content")))
                is_heading = node_type == "heading" and text.strip()
                marker = format_heading_marker(node.get("level", 1)) if is_heading else ""
                yield BLOCK_SEPARATOR + marker + text + BLOCK_SEPARATOR
            case _:
                yield from _iter_fragments(list(node.values()))


def _iter_objects(content: bytes) -> Iterator[Attachment]:
    """Yield the embedded objects, and the comments of a presentation as a text file."""
    with olefile.OleFileIO(io.BytesIO(content)) as container:
        yield from iter_object_storages(container)
        records = container.openstream(_PPT_STREAM).read() if container.exists(_PPT_STREAM) else b""
    comments = []
    offset = 0
    while offset + _PPT_RECORD_HEADER.size <= len(records):
        instance, record_type, size = _PPT_RECORD_HEADER.unpack_from(records, offset)
        start = offset + _PPT_RECORD_HEADER.size
        offset = start + size
        if (instance, record_type) == _COMPRESSED_OBJECT_RECORD:
            compressed = records[start + 4 : offset]  # after the decompressed size
            yield "object", zlib.decompressobj().decompress(compressed, limits.MAX_TEXT_BYTES)
        elif record_type == _SLIDE_RECORD_TYPE:
            for match in _COMMENT_TEXT_HEADER.finditer(records, start, offset):
                stop = match.end() + int.from_bytes(match[1], "little")
                comments.append(records[match.end() : stop].decode("utf-16-le", "replace"))
    if comments:  # office-oxide omits them, and the record order is not the slide order
        yield "comments.txt", BLOCK_SEPARATOR.join(dict.fromkeys(comments)).encode()
