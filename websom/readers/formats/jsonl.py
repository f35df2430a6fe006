"""Reader for JSON Lines, whole or in input splits, and JSON decoding shared with `json_array`."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, override

import msgspec

from websom.core.encoding import is_utf8
from websom.core.json_values import MAX_VALUE_DEPTH, to_json_value
from websom.readers import limits
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.record_converter import RecordConverter
from websom.readers.tabular.rows import LineTooLongError, NumberedRow, take_sample

_BLOCK_BYTES = 1 << 16
_decode_object = msgspec.json.Decoder(dict).decode


def read_jsonl(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read the lines that start in the byte range `context.start` to `context.stop`.

    Args:
        context: The file that is being read.
        stream: The whole file, at offset 0. It must be seekable if `context.stop` is not None.

    Yields:
        A Document for each line and a Problem for each malformed line. Only the first input split
        yields the Notes.

    Raises:
        InputError: The file was given explicitly, and has a malformed line.
        UnreadableError: The file has no rows, no text column, or a line that is too long.
    """
    converter = _LineConverter(context, stream)
    # Every split fits on the head of the file, so that all infer the same mapping.
    rows = _parse_blocks(_read_utf8_blocks(context, stream, None))
    sample = take_sample(rows)
    is_first_split = context.start == 0
    try:
        notes = converter.fit_numbered(sample)
    except UnreadableError:
        if is_first_split:
            raise
        return
    if is_first_split:
        yield from notes
    if context.stop is None:
        rows = chain(sample, rows)
    else:
        _seek_line_start(stream, context.start)
        converter.uncounted_byte_count = stream.tell()
        rows = _parse_blocks(_read_utf8_blocks(context, stream, context.stop))
    yield from converter.convert_rows(rows)


class _LineConverter(RecordConverter):
    """Reports line numbers relative to the file, given numbers relative to the input split.

    Attributes:
        uncounted_byte_count: The length of the file's prefix whose lines are yet to be counted.
            They are counted only when a message needs a line number.
    """

    def __init__(self, context: ReadContext, stream: IO[bytes]) -> None:
        super().__init__(context, "line", has_global_ids=True)
        self.uncounted_byte_count = 0
        self._stream = stream
        self._preceding_line_count = 0

    @override
    def _format_location(self, row_number: int) -> str:
        if self.uncounted_byte_count:
            saved_offset = self._stream.tell()
            self._stream.seek(0)
            while block := self._stream.read(min(self.uncounted_byte_count, limits.MB)):
                self._preceding_line_count += block.count(b"\n")
                self.uncounted_byte_count -= len(block)
            self._stream.seek(saved_offset)
        return super()._format_location(self._preceding_line_count + row_number)


def _seek_line_start(stream: IO[bytes], offset: int) -> None:
    """Seek to the first line that starts at or after `offset`."""
    stream.seek(max(offset - 1, 0))
    while offset and (skipped := stream.readline(_BLOCK_BYTES)) and not skipped.endswith(b"\n"):
        pass


def _read_utf8_blocks(context: ReadContext, stream: IO[bytes], stop: int | None) -> Iterator[bytes]:
    """Read like `_read_range`, or to the end if `stop` is None, and transcode to UTF-8."""
    blocks: Iterator[bytes]
    if stop is None:
        blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    else:
        blocks = _read_range(stream, stop)
    first_block = next(blocks, b"")
    blocks = chain([first_block], blocks)
    encoding = context.options.encoding or (
        json.detect_encoding(first_block) if stop is None else "utf-8"
    )
    if encoding == "utf-8" and not context.options.encoding:
        yield from blocks
    else:
        yield from map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))


def _read_range(stream: IO[bytes], stop: int) -> Iterator[bytes]:
    """Yield blocks from the current offset to the end of the line that contains byte `stop` - 1."""
    block = b"\n"  # an empty range has no line to complete
    while block and (remaining_bytes := stop - stream.tell()) > 0:
        yield (block := stream.read(min(remaining_bytes, _BLOCK_BYTES)))
    while block and not block.endswith(b"\n"):
        yield (block := stream.readline(_BLOCK_BYTES))


def _align_blocks_to_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup `blocks` so that each, except the last, ends with a newline."""
    pending: list[bytes] = []
    pending_bytes = 0
    for block in blocks:
        if end := block.rfind(b"\n") + 1:
            yield b"".join([*pending, memoryview(block)[:end]])
            pending, pending_bytes = [], 0
        pending.append(block[end:])
        pending_bytes += len(block) - end
        if pending_bytes > limits.MAX_TEXT_BYTES:
            raise LineTooLongError
    yield b"".join(pending).replace(b"\r", b"\n")  # with CR line endings, this is the whole file


def _parse_blocks(blocks: Iterator[bytes]) -> Iterator[NumberedRow]:
    """Parse and number the lines. A block of valid lines runs no Python bytecode per line."""

    def iter_block_rows() -> Iterator[Iterable[NumberedRow]]:
        line_number = 1
        for block in _align_blocks_to_lines(blocks):
            try:
                rows = list(map(_decode_object, io.BytesIO(block)))
            except ValueError, RecursionError:
                yield () if block.isspace() else _parse_lines_leniently(block, line_number)
                line_number += block.count(b"\n")
            else:
                yield enumerate(rows, line_number)
                line_number += len(rows)

    return chain.from_iterable(iter_block_rows())


def _parse_lines_leniently(block: bytes, first_line_number: int) -> Iterator[NumberedRow]:
    for line_number, line in enumerate(block.split(b"\n"), first_line_number):
        # Concatenated files contain byte order marks, and DOS ends a file with Ctrl-Z.
        if line := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a"):
            try:
                yield line_number, convert_to_row(decode_json(line))
            except ValueError as error:
                yield line_number, format_decode_error(error)


def decode_json(content: bytes | msgspec.Raw) -> Any:
    """Decode UTF-8 JSON with msgspec, and fall back to `decode_json_leniently`."""
    try:
        return msgspec.json.decode(content)
    except ValueError, RecursionError:
        return decode_json_leniently(bytes(content))


def decode_json_leniently(content: bytes) -> Any:
    """Decode UTF-8 JSON that may contain NaN and lone surrogates, as Python's `json` writes them.

    Raises:
        ValueError: `content` is not JSON, is not UTF-8, or is nested too deeply.
    """
    try:
        # A line is too short for the detector, so one that may be in a legacy encoding is an error.
        text = content.decode(errors="replace" if is_utf8(content) else "strict")
        return to_json_value(json.loads(text, strict=False))
    except RecursionError:
        raise ValueError(f"values are nested more than {MAX_VALUE_DEPTH} deep") from None


def format_decode_error(error: ValueError) -> str:
    """Return the user's message for an error from `decode_json`."""
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}"
    if isinstance(error, UnicodeDecodeError):
        return "not valid UTF-8; specify --encoding, such as cp1252"
    return str(error)


def convert_to_row(value: Any) -> Row | str:
    """Return the row for a JSON object or string, or an error message for any other value."""
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, dict):
        return value
    return f"expected an object, got {msgspec.json.encode(value)[:40].decode(errors='ignore')}"
