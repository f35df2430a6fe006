"""Planning of input splits, and their ordered, parallel reading."""

import io
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

from websom.analysis.passages import split_documents
from websom.readers.context import DecompressionBudget, ReadContext
from websom.readers.dispatch import read_content, read_split, spool_stream
from websom.readers.format_detection import (
    FORMATS,
    HEAD_BYTES,
    STDIN_FORMAT,
    detect_format_by_content,
    detect_format_by_name,
    has_compression_suffix,
)
from websom.readers.options import ReadOptions
from websom.readers.records import InputSplit, ReadItem, SourceFile
lazy from websom.readers.ocr import OcrProgressCallback
lazy from websom.readers.parser_pool import ParallelParser

# Their parsers cannot crash or hang, and their rows cost more to pickle than to parse.
IN_PROCESS_FORMATS = ("jsonl", "csv")
_SPLITTABLE_FORMATS = ("jsonl", "mbox")
_ESTIMATED_COMPRESSION_RATIO = 4


def plan_splits(
    file: SourceFile, options: ReadOptions, is_explicit: bool, split_bytes: int
) -> list[InputSplit]:
    """Divide a file into input splits.

    Args:
        file: The file to read.
        options: The read options of its source.
        is_explicit: The user gave this file itself as the source.
        split_bytes: The target amount of text in one split.

    Returns:
        Consecutive byte ranges for a large uncompressed JSON Lines or mbox file, else one split.
    """
    format = detect_format_by_name(file.name)
    if has_compression_suffix(file.name):
        text_bytes = file.size * _ESTIMATED_COMPRESSION_RATIO
        return [InputSplit(file, options, is_explicit, text_bytes, format)]
    splittable_format = _detect_splittable_format(file, format) if file.size > split_bytes else None
    format = splittable_format or format
    text_bytes = int(file.size * (FORMATS[format].text_ratio if format else 1))
    split_count = round(text_bytes / split_bytes) if splittable_format else 1
    if split_count < 2:
        return [InputSplit(file, options, is_explicit, text_bytes, format)]
    offsets = [file.size * index // split_count for index in range(split_count + 1)]
    return [
        InputSplit(file, options, is_explicit, text_bytes // split_count, format, start, stop)
        for start, stop in pairwise(offsets)
    ]


def _detect_splittable_format(file: SourceFile, suffix_format: str) -> str | None:
    """Return the format of `file` if it can be read in byte ranges, else None."""
    if suffix_format not in (*_SPLITTABLE_FORMATS, "json", ""):
        return None
    with suppress(OSError), Path(file.path).open("rb") as stream:
        head = stream.read(HEAD_BYTES)
        format = detect_format_by_content(suffix_format, head)
        # In UTF-16, the byte 0x0A is not always a newline.
        if format in _SPLITTABLE_FORMATS and b"\0" not in head[:4]:
            return format
    return None


def read_splits(
    splits: Sequence[InputSplit], on_ocr_progress: OcrProgressCallback | None = None
) -> Iterator[ReadItem]:
    """Parse input splits, in parser processes except for `IN_PROCESS_FORMATS`. It is thread-safe.

    Args:
        splits: The splits to read.
        on_ocr_progress: Called with the numbers of newly recognized and of newly found scanned
            pages.

    Yields:
        Their Documents, Problems and Notes, in the order of `splits`.

    Raises:
        InputError: An explicit source is malformed, or the options do not fit it.
        WebsomError: A parser process did not start.
    """
    isolated_splits = [split for split in splits if split.format not in IN_PROCESS_FORMATS]
    if not isolated_splits:
        for split in splits:
            yield from read_split(split)
        return
    with ParallelParser(isolated_splits, on_ocr_progress) as parser:
        for split in splits:
            is_in_process = split.format in IN_PROCESS_FORMATS
            yield from read_split(split) if is_in_process else parser.read_next_split()


def read_stream(stream: IO[bytes], options: ReadOptions) -> Iterator[ReadItem]:
    """Parse standard input.

    Args:
        stream: JSON Lines, JSON, RIS, BibTeX, a delimited table, or one text on each line. It may
            be compressed.
        options: The read options.

    Yields:
        Its Documents, Problems and Notes.

    Raises:
        InputError: The content is malformed or in another format, or `options` do not fit it.
    """
    with spool_stream(stream) as spool:
        size = spool.tell()
        spool.seek(0)
        context = ReadContext(
            file="",
            name="standard input",
            options=options,
            is_explicit=True,
            format=STDIN_FORMAT,
            size=size,
            budget=DecompressionBudget(size),
        )
        buffered = io.BufferedReader(cast(Any, spool), HEAD_BYTES)
        items = read_content(context, lambda: nullcontext(buffered))
        yield from split_documents(items, options.split)
