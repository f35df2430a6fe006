"""Reader for Outlook MSG files ([MS-OXMSG]), which are converted to MIME trees."""

import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.message import MIMEMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.parser import HeaderParser
from email.utils import format_datetime, quote
from typing import IO, Any

import olefile
lazy import compressed_rtf
lazy from striprtf.striprtf import rtf_to_text

from websom.core.encoding import decode_text, repair_surrogates
from websom.readers.context import ReadContext
from websom.readers.formats.mail import read_message
from websom.readers.formats.mime import ENCRYPTED_TYPES, parse_message
from websom.readers.records import ReadItem

# Property ids, from [MS-OXPROPS].
_SUBJECT, _TRANSPORT_HEADERS, _MESSAGE_ID = 0x0037, 0x007D, 0x1035
_PLAIN_BODY, _RTF_BODY, _HTML_BODY = 0x1000, 0x1009, 0x1013
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_TIMES = (0x0039, 0x0E06, 0x3007)  # of submission, delivery and creation
_SENDER_NAMES = (0x0042, 0x0C1A)
_SENDER_ADDRESSES = (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_DISPLAY_NAME = 0x3001
_RECIPIENT_TYPE = 0x0C15
_RECIPIENT_ADDRESSES = (0x39FE, 0x3003)
_ATTACHMENT_DATA, _ATTACHMENT_MIME_TYPE = 0x3701, 0x370E
_ATTACHMENT_NAMES = (0x3707, 0x3704, _DISPLAY_NAME)
# The bytes before the first fixed-size property, in each kind of storage.
_ROOT_HEADER_BYTES, _EMBEDDED_HEADER_BYTES, _CHILD_HEADER_BYTES = 32, 24, 8
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
_CHARSET_BY_CODE_PAGE = {  # where the codec is not called "cp" and the number
    **{28590 + part: f"iso8859-{part}" for part in range(1, 16)},
    **dict.fromkeys((50220, 50221, 50222), "iso2022_jp"),
    20866: "koi8-r",
    21866: "koi8-u",
    51932: "euc_jp",
    51949: "euc_kr",
    54936: "gb18030",
}
_SPECIALS = set(',;:()@"')  # a display name with one of these must be quoted
_WINDOWS_CODE_PAGES = range(874, 1259)


class _Storage:
    """The properties of a message, a recipient or an attachment.

    Attributes:
        numbers: The fixed-size properties by id, as 8-byte integers.
        charset: The encoding of 8-bit strings, or None if it must be detected.
    """

    def __init__(self, ole: Any, path: str, header_bytes: int, charset: str | None = None) -> None:
        self._ole, self._path = ole, path
        table = self._read_stream("__properties_version1.0")[header_bytes:]
        entries = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        self.numbers = {  # the upper half of a 32-bit integer (type 3) is undefined
            id: value & 0xFFFFFFFF if type_code == 3 else value for type_code, id, value in entries
        }
        code_pages = (self.numbers.get(id, 0) for id in (_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE))
        self.charset = next((f"cp{n}" for n in code_pages if n in _WINDOWS_CODE_PAGES), charset)

    def read_bytes(self, property_id: int) -> bytes:
        return self._read_stream(f"__substg1.0_{property_id:04X}0102")

    def read_string(self, *property_ids: int) -> str:
        """Return the first of the properties that is not empty, or ""."""
        for property_id in property_ids:
            if content := self._read_stream(f"__substg1.0_{property_id:04X}001F"):
                text = decode_text(content, "utf-16-le")
            else:
                content = self._read_stream(f"__substg1.0_{property_id:04X}001E")
                text = decode_text(content.rstrip(b"\0"), declared=self.charset)
            if text := text.strip("\0 \n"):
                return text
        return ""

    def iter_children(self, kind: str) -> Iterator[_Storage]:
        """Yield the recipients (`kind` is "recip") or the attachments ("attach")."""
        entry = self._ole.root
        for name in self._path.lower().split("/")[:-1]:
            entry = entry.kids_dict[name]
        for child in entry.kids:
            if child.name.startswith(f"__{kind}_version1.0_"):
                path = f"{self._path}{child.name}/"
                yield _Storage(self._ole, path, _CHILD_HEADER_BYTES, self.charset)

    def open_embedded_message(self) -> _Storage | None:
        path = f"{self._path}__substg1.0_{_ATTACHMENT_DATA:04X}000D/"
        if not self._ole.exists(path + "__properties_version1.0"):
            return None
        return _Storage(self._ole, path, _EMBEDDED_HEADER_BYTES, self.charset)

    def _read_stream(self, name: str) -> bytes:
        path = self._path + name
        return self._ole.openstream(path).read() if self._ole.exists(path) else b""


def read_msg(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for the message, and the items of its attachments."""
    with olefile.OleFileIO(stream) as ole:
        message = _convert_message(_Storage(ole, "", _ROOT_HEADER_BYTES))
    return read_message(context, message)


def _convert_message(storage: _Storage) -> Message:
    message = MIMEMultipart()
    transport_headers = HeaderParser().parsestr(storage.read_string(_TRANSPORT_HEADERS))
    recipients = list(storage.iter_children("recip"))
    filetime = next(filter(None, map(storage.numbers.get, _TIMES)), 0)
    time = _FILETIME_EPOCH + timedelta(seconds=filetime // 10**7)
    headers = {
        "subject": storage.read_string(_SUBJECT),
        "from": _format_address(storage, _SENDER_NAMES, _SENDER_ADDRESSES),
        "message-id": storage.read_string(_MESSAGE_ID),
        "date": transport_headers["date"] or (format_datetime(time) if filetime else ""),
    }
    for recipient_type, name in enumerate(("to", "cc"), start=1):
        headers[name] = ", ".join(
            _format_address(recipient, (_DISPLAY_NAME,), _RECIPIENT_ADDRESSES)
            for recipient in recipients
            if recipient.numbers.get(_RECIPIENT_TYPE, 1) & 0xF == recipient_type
        )
    for name, value in headers.items():
        # An Exchange account may have its SMTP address only in the transport headers.
        if name in ("from", "to", "cc") and "@" not in value:
            value = transport_headers[name] or value
        if value:
            message[name] = value
    message.attach(_convert_body(storage))
    for attachment in storage.iter_children("attach"):
        message.attach(_convert_attachment(attachment))
    return message


def _format_address(
    storage: _Storage, name_ids: tuple[int, ...], address_ids: tuple[int, ...]
) -> str:
    """Format a mailbox as in a header. An Exchange directory name is not an address."""
    name = storage.read_string(*name_ids).partition(" <")[0].strip("'\"")
    address = next((text for text in map(storage.read_string, address_ids) if "@" in text), "")
    address = address.rpartition("<")[2].removesuffix(">")
    if not address or name in ("", address):
        return address or name
    return f'"{quote(name)}" <{address}>' if _SPECIALS & set(name) else f"{name} <{address}>"


def _convert_body(storage: _Storage) -> Message:
    plain_text = storage.read_string(_PLAIN_BODY)
    code_page = storage.numbers.get(_INTERNET_CODE_PAGE, 0)
    charset = _CHARSET_BY_CODE_PAGE.get(code_page, f"cp{code_page}")
    markup = storage.read_string(_HTML_BODY)
    if not markup and (content := storage.read_bytes(_HTML_BODY).rstrip(b"\0")):
        markup = decode_text(content, declared=charset)
    if not (plain_text or markup) and (content := storage.read_bytes(_RTF_BODY)):
        rtf_markup = compressed_rtf.decompress(content).rstrip(b"\0").decode("cp1252", "replace")
        plain_text = repair_surrogates(rtf_to_text(rtf_markup, errors="replace"))
    parts = [MIMEText(plain_text, "plain", "utf-8"), MIMEText(markup, "html", "utf-8")]
    return MIMEMultipart("alternative", _subparts=parts)


def _convert_attachment(storage: _Storage) -> Message:
    if embedded := storage.open_embedded_message():
        return MIMEMessage(_convert_message(embedded))
    content = storage.read_bytes(_ATTACHMENT_DATA)
    mime_type = storage.read_string(_ATTACHMENT_MIME_TYPE).lower()
    if mime_type == "multipart/signed":  # S/MIME keeps the whole MIME tree in one attachment
        return parse_message(content)
    part = MIMEApplication(content)
    if mime_type in ENCRYPTED_TYPES:
        part.set_type(mime_type)
    name = storage.read_string(*_ATTACHMENT_NAMES) or "attachment"
    part.add_header("content-disposition", "attachment", filename=("utf-8", "", name))
    return part
