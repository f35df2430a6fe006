"""Reads the files that an office document embeds, directly or wrapped in OLE objects."""

import io
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

lazy import olefile

from websom.document import Document
from websom.readers.attachments import Attachment, read_attachments
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.formats.package import OLE_MAGIC
from websom.readers.records import ReadItem

_SUFFIX_BY_MAIN_STREAM = {"WordDocument": "doc", "Workbook": "xls", "PowerPoint Document": "ppt"}
_SUFFIX_BY_MAIN_PART = {
    "word/document.xml": "docx",
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "ppt/presentation.xml": "pptx",
    "content.xml": "odt",  # the OpenDocument reader accepts each type of document
}
_FILE_STREAMS = ("Package", "package_stream", "CONTENTS")  # OOXML, OpenDocument and PDF
_PACKAGER_STREAM = "\x01Ole10Native"
_UNSUPPORTED_OBJECT = "embedded objects in an unsupported format, such as equations"


def read_embedded_files(context: ReadContext, files: Iterable[Attachment]) -> Iterator[ReadItem]:
    """Read embedded files as attachments.

    Args:
        context: The containing document.
        files: The name of each file or OLE object, and its content or the cause of its absence.

    Yields:
        The items of `read_attachments`, then a Problem for each cause, with its object count.
    """
    count_by_cause: Counter[str] = Counter()

    def iter_readable_files() -> Iterator[Attachment]:
        for name, content in files:
            name, content = _unwrap_file(name, content)
            if isinstance(content, str):
                count_by_cause[content] += 1
            else:
                yield name, content

    yield from read_attachments(context, iter_readable_files())
    for cause, count in count_by_cause.items():
        yield context.make_problem(f"{cause}: {count:,}", failed=False)


def read_with_embedded_items(
    make_document: Callable[[], Document], embedded_items: Iterable[ReadItem]
) -> Iterator[ReadItem]:
    """Yield the result of `make_document`, then `embedded_items` even if that call fails."""
    try:
        yield make_document()
    except UnreadableError:
        yield from embedded_items
        raise
    yield from embedded_items


def iter_object_storages(container: Any) -> Iterator[Attachment]:
    """Yield the objects in the OleFileIO `container`: ObjectPool/* in DOC, and MBD* in XLS."""
    for path in container.listdir(streams=False, storages=True):
        if path[:-1] == ["ObjectPool"] or (len(path) == 1 and path[0].startswith("MBD")):
            yield _extract_object(container, path, path[-1])


def unpack_packager_data(data: bytes) -> Attachment:
    """Return the file in the native `data` of a Windows Object Packager object."""
    # The fields: 2, the label, the source path, flags, a temporary path, and the content.
    with suppress(ValueError, struct.error):
        label, source_path, remainder = data[2:].split(b"\0", 2)
        size_offset = 8 + struct.unpack_from("<I", remainder, 4)[0]
        (size,) = struct.unpack_from("<I", remainder, size_offset)
        if data.startswith(b"\2\0"):
            name = (source_path or label).decode("cp1252", "replace")
            return name, remainder[size_offset + 4 : size_offset + 4 + size]
    return "", _UNSUPPORTED_OBJECT


def _unwrap_file(name: str, content: bytes | str) -> Attachment:
    """Extract the file from an OLE object, and replace a generic suffix with that of its format."""
    stem = name.removesuffix(".bin").removesuffix(".dat")
    if isinstance(content, str) or "." in stem.rpartition("/")[2]:
        return name, content
    try:
        if content.startswith(OLE_MAGIC):
            with olefile.OleFileIO(io.BytesIO(content)) as container:
                for stream_name, suffix in _SUFFIX_BY_MAIN_STREAM.items():
                    if container.exists(stream_name):
                        return f"{stem}.{suffix}", content
                name, content = _extract_object(container, [], stem)
        if isinstance(content, bytes) and content.startswith(b"PK") and name.startswith(stem):
            part_names = zipfile.ZipFile(io.BytesIO(content)).namelist()
            for part_name, suffix in _SUFFIX_BY_MAIN_PART.items():
                if part_name in part_names:
                    return f"{stem}.{suffix}", content
    except OSError, ValueError, zipfile.BadZipFile:
        return name, "damaged embedded objects"
    return name, content


def _extract_object(container: Any, storage_path: list[str], name: str) -> Attachment:
    for stream_name in (*_FILE_STREAMS, _PACKAGER_STREAM):
        if container.exists(stream_path := [*storage_path, stream_name]):
            data = container.openstream(stream_path).read()
            return (name, data) if stream_name in _FILE_STREAMS else unpack_packager_data(data[4:])
    return name, _UNSUPPORTED_OBJECT
