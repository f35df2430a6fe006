"""Readers for mail and Usenet posts: single messages, Apple Mail files and mbox files."""

import codecs
import mmap
import re
from collections.abc import Iterator
from dataclasses import replace
from email.message import Message
from typing import IO, Any
lazy import plistlib

from xxhash import xxh3_64_hexdigest

from websom.core.encoding import decode_text
from websom.readers import limits
from websom.readers.attachments import read_attachments, reserve_attachment_name
from websom.readers.context import BudgetExceededError, ReadContext, check_size
from websom.readers.dispatch import convert_exception
from websom.readers.format_detection import MBOX_SEPARATOR
from websom.readers.formats.mime import (
    METADATA_HEADERS,
    MessageContent,
    collect_part,
    parse_date_header,
    parse_headers,
    parse_message,
)
from websom.readers.maildir import DELETED_CAUSE, format_deleted_count
from websom.readers.records import ProblemReason, ReadItem
from websom.readers.tabular.row_ids import compute_content_hash

_FIRST_SEPARATOR = re.compile(MBOX_SEPARATOR)
_NEXT_SEPARATOR = re.compile(b"\n" + MBOX_SEPARATOR)
_ESCAPED_FROM_LINE = re.compile(rb"\n>(>*From )")
_MAX_FIRST_LINE_CHARS = 80
# A client deletes a message by setting a flag in one of these headers, and erases it much later.
_DELETED_BITS = {
    "x-mozilla-status": 0x8,  # nsMsgMessageFlags::Expunged
    "x-mozilla-status2": 0x200000,  # nsMsgMessageFlags::IMAPDeleted
    "x-evolution": 0x2,  # CAMEL_MESSAGE_DELETED, after the message's uid
}
_FLAG_BITS = re.compile(r"(?:[0-9a-f]+-)?([0-9a-f]{4,8})\b", re.IGNORECASE)
_DELETED_STATUS = re.compile(r"[AFNORTU ]*D[AFNORTU ]*")  # of mutt, Pine and Dovecot
_EMLX_DELETED_BIT = 0x2


def read_mail(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for one message, and the items of its attachments."""
    content = stream.read()
    if b"\0" in content[:4]:  # an editor saved it as UTF-16
        content = decode_text(content).encode()
    message = parse_message(content)
    return _read_unless_deleted(context, message, _is_marked_deleted(message))


def read_emlx(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read a file of Apple Mail: a line with a byte count, a message, and a property list."""
    content = stream.read().partition(b"\n")[2]
    flags = 0
    # The byte count is not used, because a conversion of line endings invalidates it.
    if content.rstrip().endswith(b"</plist>"):
        content, declaration, properties = content.rpartition(b"<?xml")
        flags = plistlib.loads(declaration + properties).get("flags", 0)
    return _read_unless_deleted(context, parse_message(content), bool(flags & _EMLX_DELETED_BIT))


def _read_unless_deleted(
    context: ReadContext, message: Message, is_deleted: bool
) -> Iterator[ReadItem]:
    if is_deleted:
        yield context.make_problem(DELETED_CAUSE, False, ProblemReason.DELETED)
    else:
        yield from read_message(context, message)


def read_mbox(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield the items of each message whose "From " line starts in the context's byte range."""
    deleted_count = 0
    # `mailbox` scans the whole file first, and splits at any "From " line in a body.
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mbox:
        for start, stop in _iter_message_spans(mbox, context.start, context.stop or len(mbox)):
            try:
                context.on_begin(f"{context.name}@{start}", stop - start)
                check_size(stop - start, limits.MAX_TEXT_BYTES)
                raw_message = _ESCAPED_FROM_LINE.sub(rb"\n\1", mbox[start:stop]).strip()
                message = parse_message(raw_message)
                if _is_marked_deleted(message):
                    deleted_count += 1
                elif raw_message:
                    yield from read_message(context, message, in_mailbox=True)
            except BudgetExceededError:
                raise
            except Exception as exception:
                error = convert_exception(exception)
                yield context.make_problem(f"the message at byte {start:,}: {error}", error.failed)
    if deleted_count:
        # The offset keeps the equal counts of two input splits apart.
        location = f", from byte {context.start:,} on" if context.start else ""
        cause = format_deleted_count(deleted_count) + location
        yield context.make_problem(cause, False, ProblemReason.DELETED)


def _is_marked_deleted(message: Message) -> bool:
    for name, value in message.raw_items():
        name = name.lower()
        if name in _DELETED_BITS:
            flags = _FLAG_BITS.match(value.strip())
            if flags and int(flags[1], 16) & _DELETED_BITS[name]:
                return True
        elif name in ("status", "x-status"):
            if _DELETED_STATUS.fullmatch(value.strip()):
                return True
        elif name == "x-gmail-labels" and "Trash" in map(str.strip, value.split(",")):
            return True
    return False


def _iter_message_spans(mbox: mmap.mmap, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield the byte range of each message whose separator line starts in `[start, stop)`."""

    def find_separator(position: int) -> tuple[int, int]:
        match = _NEXT_SEPARATOR.search(mbox, position)
        return (match.start() + 1, match.end()) if match else (len(mbox), len(mbox))

    if start:
        separator_start, message_start = find_separator(start - 1)
    else:
        separator_start = 0
        message_start = len(codecs.BOM_UTF8) if mbox[:3] == codecs.BOM_UTF8 else 0
        if first_separator := _FIRST_SEPARATOR.match(mbox, message_start):
            message_start = first_separator.end()
    while separator_start < min(stop, len(mbox)):
        separator_start, next_message_start = find_separator(message_start)
        yield message_start, separator_start
        message_start = next_message_start


def read_message(
    context: ReadContext, message: Message, *, in_mailbox: bool = False
) -> Iterator[ReadItem]:
    """Convert a message of any mail format.

    Args:
        context: The file that contains the message.
        message: Its MIME tree.
        in_mailbox: The file has many messages, so the id gets a content hash.

    Yields:
        A Document for the message, and the items of its attachments.

    Raises:
        UnreadableError: The message has no subject, text or attachment.
    """
    headers = parse_headers(message)
    content = MessageContent()
    collect_part(message, content)
    text = "\n\n".join(content.texts)
    subject = title = headers.get("subject", "")
    used_names: set[str] = set()
    attachments = {
        reserve_attachment_name(name, used_names): payload for name, payload in content.attachments
    }
    metadata: dict[str, Any] = {
        name.replace("-", "_"): headers.get(name) for name in METADATA_HEADERS
    }
    metadata["date"] = parse_date_header(headers.get("date", ""))
    metadata["attachments"] = list(attachments)
    if in_mailbox:
        # The id hashes the indexed content: Message-IDs repeat or are missing, and flags change.
        attachment_hashes = [
            xxh3_64_hexdigest(payload) for payload in attachments.values() if type(payload) is bytes
        ]
        content_hash = compute_content_hash([subject, text, metadata, attachment_hashes])
        metadata["source"] = context.name
        context = context.derive_context(f"{context.name}#{content_hash}")
        title = subject or text.strip().partition("\n")[0][:_MAX_FIRST_LINE_CHARS] or "(no subject)"
    context.format = "post" if "newsgroups" in headers else "mail"
    if content.is_encrypted:
        cause = f"the body of {subject or 'a message'!r} is encrypted"
        yield context.make_problem(cause, failed=False)
    if text or subject or not attachments:
        document = context.make_document(text, title, metadata)
        if subject and document.title != subject:  # never truncated or treated as a placeholder
            document = replace(document, title=subject)
        yield document
    yield from read_attachments(context, attachments.items(), metadata["date"])
