"""Opens a file or member, calls the reader of its format, and converts exceptions to Problems."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

from websom.analysis.passages import split_documents
from websom.core.encoding import DecodingError
from websom.errors import InputError
from websom.readers import limits
from websom.readers.context import (
    BeginCallback,
    BudgetExceededError,
    DecompressionBudget,
    ReadContext,
    UnreadableError,
    check_size,
    format_timestamp,
)
from websom.readers.format_detection import (
    FORMATS,
    HEAD_BYTES,
    detect_decompressor,
    detect_format_by_content,
    detect_format_by_name,
    format_unsupported_cause,
    has_compression_suffix,
)
from websom.readers.path_filter import check_detected_format
from websom.readers.records import InputSplit, ProblemReason, ReadItem
from websom.readers.secrets import PasswordListError, is_password_text, redact_items

StreamOpener = Callable[[], AbstractContextManager[IO[bytes]]]

# These readers never seek, so they need no decompressed copy.
_SEQUENTIAL_FORMATS = ("jsonl", "tar")
# These readers call read() once, so they need a copy only to determine an unknown size.
_SINGLE_READ_FORMATS = ("text", "markdown", "rst", "html", "mail", "emlx")
_MAX_IN_MEMORY_SPOOL_BYTES = 16 * limits.MB
_MAX_ERROR_CHARS = 160


def read_split(split: InputSplit, on_begin: BeginCallback | None = None) -> Iterator[ReadItem]:
    """Parse one input split in this process.

    Args:
        split: The file or byte range to parse.
        on_begin: See `ReadContext.on_begin`.

    Returns:
        Its Documents, Problems and Notes, in file order.

    Raises:
        InputError: As in `read_content`.
    """
    file = split.file
    context = ReadContext(
        file=file.name,
        name=file.name,
        options=split.options,
        is_explicit=split.is_explicit,
        format=split.format,
        size=file.size,
        date=format_timestamp(file.mtime_ns / 1e9),
        budget=DecompressionBudget(file.size),
        start=split.start,
        stop=split.stop,
    )
    if on_begin:
        context.on_begin = on_begin
    items = read_content(context, lambda: io.BufferedReader(io.FileIO(file.path), HEAD_BYTES))
    return split_documents(items, split.options.split)


def read_member(
    parent: ReadContext, name: str, size: int, date: str, open_stream: StreamOpener
) -> Iterator[ReadItem]:
    """Parse an archive member or an attachment. An empty `date` is inherited from `parent`."""
    member = parent.derive_member_context(name)
    member.format = detect_format_by_name(name)
    member.size = size
    member.date = date or parent.date
    yield from read_content(member, open_stream)
    parent.on_begin(parent.name, 0)


def read_content(context: ReadContext, open_stream: StreamOpener) -> Iterator[ReadItem]:
    """Parse a stream with the reader of its format. Most exceptions become a final Problem.

    Args:
        context: Describes the stream. Its `format` and `size` are updated.
        open_stream: Opens the stream, which must support `peek` unless it is a member.

    Yields:
        Its Documents, with private keys redacted, and its Problems and Notes.

    Raises:
        InputError: An explicit source is malformed, or the options do not fit it.
        BudgetExceededError: The budget ran out in a member. The outermost file reports that.
    """
    try:
        context.on_begin(context.name, context.size)
        if context.depth > limits.MAX_ARCHIVE_DEPTH:
            raise UnreadableError(
                f"nested inside more than {limits.MAX_ARCHIVE_DEPTH} archives or mail messages"
            )
        with ExitStack() as stack:
            stream = _prepare_stream(context, stack.enter_context(open_stream()), stack)
            items = FORMATS[context.format].load_reader()(context, stream)
            # The items of a member also pass through the call for the outermost file.
            yield from items if context.depth else redact_items(items)
    except InputError:
        raise
    except Exception as exception:
        if isinstance(exception, BudgetExceededError) and context.depth:
            raise
        error = convert_exception(exception)
        if error.failed and context.format == "jsonl":
            yield context.report_malformed("", str(error))
        else:
            yield context.make_problem(str(error), error.failed, error.reason)


def convert_exception(exception: Exception) -> UnreadableError:
    """Convert any exception from a parser to an UnreadableError with a one-line cause."""
    match exception:
        case UnreadableError():
            return exception
        case DecodingError():
            return UnreadableError(str(exception), failed=False, reason=ProblemReason.NOT_TEXT)
        case MemoryError():
            cause = f"needs more than {limits.MAX_PARSER_MEMORY_BYTES // limits.MB:,} MB of memory"
        case RecursionError():
            cause = "nested too deeply"
        case ModuleNotFoundError():
            cause = f"reading it needs the package {(exception.name or '').partition('.')[0]}"
        case OSError() if exception.strerror:
            cause = f"cannot be read: {exception.strerror}"
        case _:
            message = " ".join(str(exception).split())[:_MAX_ERROR_CHARS]
            cause = f"damaged: {message or type(exception).__name__}"
    return UnreadableError(cause)


def spool_stream(stream: IO[bytes], max_bytes: int | None = None) -> IO[bytes]:
    """Copy `stream` to a seekable file: in memory if it is small, else an anonymous temporary file.

    Returns:
        The copy, positioned at its end. The caller must close it.

    Raises:
        UnreadableError: The stream is longer than `max_bytes`.
    """
    with ExitStack() as cleanup_on_error:
        spool = cleanup_on_error.enter_context(SpooledTemporaryFile(_MAX_IN_MEMORY_SPOOL_BYTES))
        if max_bytes is None:
            shutil.copyfileobj(stream, spool, limits.MB)
        else:
            while block := stream.read(limits.MB):
                spool.write(block)
                check_size(spool.tell(), max_bytes)
        cleanup_on_error.pop_all()
    return spool


def _prepare_stream(context: ReadContext, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Decompress, detect the format, check the size, and make the stream seekable if necessary."""
    if context.depth:
        # A member never yields more than its declared size.
        context.budget.consume_bytes(context.size)
        stream = io.BufferedReader(cast(Any, stream), HEAD_BYTES)
    head = _peek_head(stream)
    decompress = detect_decompressor(head)
    is_compressed = False
    if decompress and (has_compression_suffix(context.name) or not context.file):
        metered = _MeteredStream(stack.enter_context(decompress(stream)), context.budget)
        stream = io.BufferedReader(metered, HEAD_BYTES)
        head = _peek_head(stream)
        is_compressed = True
    if not head:
        raise UnreadableError("empty", failed=False)
    if context.stop is None:  # the format of a byte range was detected when it was planned
        context.format = detect_format_by_content(context.format, head)
    if not context.is_explicit and (
        reason := check_detected_format(context.name, context.format, context.options.include)
    ):
        raise UnreadableError(reason, failed=False)
    if context.format == "text":
        _check_is_text(context, head)
    max_bytes = FORMATS[context.format].max_bytes
    if max_bytes:
        check_size(context.size, max_bytes)
    needs_copy = is_compressed or (context.depth and context.format not in _SINGLE_READ_FORMATS)
    if needs_copy and context.format not in _SEQUENTIAL_FORMATS:
        stream = stack.enter_context(spool_stream(stream, max_bytes))
        context.size = stream.tell()
        stream.seek(0)
        context.on_begin(context.name, context.size)
    return stream


def _check_is_text(context: ReadContext, head: bytes) -> None:
    is_binary = head.find(b"\0\0\0\0", 0, 4096) >= 0
    cause = format_unsupported_cause(context.name)
    if cause and (is_binary or head.startswith(b"<?xml")):
        raise UnreadableError(cause)
    if is_binary:
        raise UnreadableError(str(DecodingError()), context.is_explicit, ProblemReason.NOT_TEXT)
    if is_password_text(head):
        raise PasswordListError


def _peek_head(stream: Any) -> bytes:
    head: bytes = stream.peek(HEAD_BYTES)
    return head


class _MeteredStream(io.RawIOBase):
    """Charges each byte that is read to a decompression budget."""

    def __init__(self, stream: IO[bytes], budget: DecompressionBudget) -> None:
        self._stream, self._budget = stream, budget

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(len(buffer))
        self._budget.consume_bytes(len(block))
        buffer[: len(block)] = block
        return len(block)
