"""The parser process and its protocol. It isolates libraries that crash, hang or exhaust memory.

A request is `(splits, blocked_members, base_timeout_seconds)`. The response is a sequence of
frames, each a tag, a length and a payload:

- `MEMBER_FRAME`: the name of the archive member or message that is about to be parsed.
- `ITEMS_FRAME`: a pickled list of items of the current split.
- `END_FRAME`: the same, for the last items of a split.
- `OCR_START_FRAME`: the pickled `(models, page_count)`. That many `OCR_PAGE_FRAME`s follow, each an
  image, and the parent answers with the request `(texts,)`.
"""

import faulthandler
import os
import pickle
import struct
import time
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import IO, Any, NamedTuple

from websom.concurrency.process_pool import receive_request
from websom.core.platform import limit_memory
from websom.document import Document
from websom.errors import InputError
from websom.readers import limits
from websom.readers.context import UnreadableError
from websom.readers.dispatch import read_split
from websom.readers.ocr import page_recognizer
from websom.readers.records import InputSplit, ReadItem, create_document

MEMBER_FRAME, ITEMS_FRAME, END_FRAME = b"M", b"I", b"E"
OCR_START_FRAME, OCR_PAGE_FRAME = b"S", b"P"
TIMEOUT_EXIT_STATUS = 1  # set by faulthandler's watchdog

_ERROR_EXIT_STATUS = 70
_FRAME_HEADER = struct.Struct("<cQ")
_TARGET_FRAME_BYTES = limits.MB // 4
_ITEM_OVERHEAD_BYTES = 500  # the estimated size of an item without its text

_get_document_fields = attrgetter("id", "text", "title", "metadata", "file")


class Frame(NamedTuple):
    """One message of the response stream."""

    tag: bytes
    payload: bytes


def write_frame(stream: IO[bytes], frame: Frame) -> None:
    """Write `frame` to `stream`, without flushing."""
    stream.write(_FRAME_HEADER.pack(frame.tag, len(frame.payload)))
    stream.write(frame.payload)


def read_frame(stream: IO[bytes]) -> Frame | None:
    """Read the next frame, or return None if `stream` ends before it is complete."""
    header = stream.read(_FRAME_HEADER.size)
    if len(header) < _FRAME_HEADER.size:
        return None
    tag, size = _FRAME_HEADER.unpack(header)
    payload = stream.read(size)
    return Frame(tag, payload) if len(payload) == size else None


def _encode_item(item: ReadItem) -> Any:
    """Convert a simple Document to a tuple, which pickles several times faster."""
    is_simple = isinstance(item, Document) and not (item.pages or item.headings or item.parent)
    return _get_document_fields(item) if is_simple else item


def decode_items(payload: bytes) -> Iterator[ReadItem]:
    """Yield the items of a frame's payload, and raise an InputError that the parser sent."""
    for item in pickle.loads(payload):
        if type(item) is tuple:
            yield create_document(*item)
        elif isinstance(item, InputError):
            raise item
        else:
            yield item


class _RequestHandler:
    """Parses the splits of one request under a watchdog.

    Args:
        responses: The response stream.
        blocked_members: The cause for each member that terminated an earlier process.
        base_timeout_seconds: The timeout for an empty document.
    """

    def __init__(
        self, responses: IO[bytes], blocked_members: dict[str, str], base_timeout_seconds: float
    ) -> None:
        self._responses = responses
        self._blocked_members = blocked_members
        self._base_timeout_seconds = base_timeout_seconds
        self._timeout_seconds = self._deadline = 0.0
        self._current_member = ""

    def parse_split(self, split: InputSplit) -> None:
        self._current_member = split.file.name
        batch: list[Any] = []
        batch_bytes = 0
        try:
            for item in read_split(split, self._begin_member):
                batch.append(_encode_item(item))
                batch_bytes += _ITEM_OVERHEAD_BYTES
                if isinstance(item, Document):
                    batch_bytes += len(item.text)
                self._reset_watchdog()
                if batch_bytes > _TARGET_FRAME_BYTES:
                    self._send_frame(ITEMS_FRAME, pickle.dumps(batch))
                    batch, batch_bytes = [], 0
        except InputError as error:
            batch.append(error)
        self._send_frame(END_FRAME, pickle.dumps(batch))

    def recognize_pages(
        self, models: str, page_count: int, images: Iterable[bytes]
    ) -> list[str | None]:
        """A `PageRecognizer` that delegates to the parent. The watchdog times only rendering."""
        if not page_count:
            return []
        self._send_frame(OCR_START_FRAME, pickle.dumps((models, page_count)))
        try:
            for image in images:
                self._stop_watchdog()
                self._send_frame(OCR_PAGE_FRAME, image)  # blocks while all cores are busy
                self._reset_watchdog()
            self._stop_watchdog()
            (reply,) = receive_request()
        finally:
            self._reset_watchdog()
        if isinstance(reply, InputError):
            raise reply
        return list(reply)

    def _stop_watchdog(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._deadline = 0.0

    def _begin_member(self, name: str, size: int) -> None:
        if name in self._blocked_members:
            raise UnreadableError(self._blocked_members[name])
        if name != self._current_member:
            self._current_member = name
            self._send_frame(MEMBER_FRAME, name.encode())
        self._timeout_seconds = min(
            self._base_timeout_seconds + size / limits.MIN_PARSER_BYTES_PER_SECOND,
            limits.MAX_PARSER_TIMEOUT_SECONDS,
        )
        self._reset_watchdog()

    def _reset_watchdog(self) -> None:
        """Restart the timeout. The watchdog is a C thread, so it fires even without the GIL."""
        deadline = time.monotonic() + self._timeout_seconds
        # A restart creates a thread, so changes of less than 10% are ignored.
        if abs(deadline - self._deadline) > self._timeout_seconds / 10:
            self._deadline = deadline
            faulthandler.dump_traceback_later(self._timeout_seconds, exit=True)

    def _send_frame(self, tag: bytes, payload: bytes) -> None:
        write_frame(self._responses, Frame(tag, payload))
        self._responses.flush()


def serve_parse_requests(responses: IO[bytes]) -> None:
    """The entry point of a parser process: write frames to `responses` until the parent exits."""
    limit_memory(limits.MAX_PARSER_MEMORY_BYTES)
    try:
        while True:
            splits, blocked_members, base_timeout_seconds = receive_request()
            handler = _RequestHandler(responses, blocked_members, base_timeout_seconds)
            page_recognizer.set(handler.recognize_pages)
            for split in splits:
                handler.parse_split(split)
            faulthandler.cancel_dump_traceback_later()
    finally:
        # An uncaught exception would exit with status 1, which the parent reads as a timeout.
        os._exit(_ERROR_EXIT_STATUS)
