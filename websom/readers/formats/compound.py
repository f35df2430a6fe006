"""Identifies an OLE compound file whose suffix is unknown, by the streams that it contains."""

from collections.abc import Iterator
from typing import IO

import olefile

from websom.readers.context import ReadContext, UnreadableError
from websom.readers.format_detection import FORMATS, format_unsupported_cause
from websom.readers.records import ProblemReason, ReadItem

_FORMAT_BY_STREAM = {
    "__properties_version1.0": "msg",
    "WordDocument": "doc",
    "PowerPoint Document": "ppt",
    "Workbook": "workbook",
    "Book": "workbook",
}


def read_compound_file(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield the items of a legacy Office file or an Outlook message."""
    with olefile.OleFileIO(stream) as ole:
        formats = [format for name, format in _FORMAT_BY_STREAM.items() if ole.exists(name)]
    if not formats:
        cause = format_unsupported_cause(context.name) or "not text, and not a known format"
        raise UnreadableError(cause, context.is_explicit, ProblemReason.NOT_TEXT)
    context.format = formats[0]
    stream.seek(0)
    return FORMATS[context.format].load_reader()(context, stream)
