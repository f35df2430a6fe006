"""MIME parsing: the decoded headers, texts and attachments of a message."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import collapse_rfc2231_value, parsedate_to_datetime
from typing import cast, override

from websom.core.encoding import DecodingError, decode_text, is_utf8, repair_surrogates
from websom.readers.attachments import Attachment
lazy from websom.readers.formats import html

_SOFT_LINE_BREAK = re.compile(r"(?<!\n--) \n>*")  # of format=flowed; "-- " starts a signature
METADATA_HEADERS = ("from", "to", "cc", "newsgroups", "organization", "message-id")
_PARSED_HEADERS = {*METADATA_HEADERS, "subject", "date"}
ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_FORWARDED_TYPES = ("message/rfc822", "message/global")
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?: ?=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.I)
_URL = re.compile(r"https?://\S+")
_MAX_PLACEHOLDER_CHARS = 2000  # a shorter alternative may only refer to the HTML version


@dataclass
class MessageContent:
    """The content of a MIME tree."""

    texts: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    is_encrypted: bool = False


class _MimePart(Message):
    """Keeps a transfer-encoded forwarded message as a payload: `email` would parse it undecoded."""

    @override
    def get_content_maintype(self) -> str:
        main_type = super().get_content_maintype()
        if main_type == "message":
            transfer_encoding = str(self["content-transfer-encoding"]).strip().lower()
            if transfer_encoding in ("base64", "quoted-printable"):
                return "application"
        return main_type


def parse_message(content: bytes) -> Message:
    """Parse a MIME message, with the policy compat32: it is several times faster than `default`."""
    return message_from_bytes(content.removeprefix(codecs.BOM_UTF8).lstrip(), _MimePart)


def parse_headers(message: Message) -> dict[str, str]:
    """Return the first value of each of `_PARSED_HEADERS`, by lower-case name."""
    headers: dict[str, str] = {}
    for name, value in message.raw_items():
        if (name := name.lower()) in _PARSED_HEADERS and name not in headers:
            headers[name] = _decode_header(value, message)
    return headers


def _decode_header(value: str, message: Message) -> str:
    """Decode raw 8-bit bytes and RFC 2047 encoded words, and collapse whitespace."""
    if not value.isascii():
        raw_value = value.encode("utf-8", "surrogateescape")
        value = _decode_text(
            raw_value, None if is_utf8(raw_value) else message.get_content_charset()
        )
    value = " ".join(value.split())
    if "=?" not in value:
        return value
    return repair_surrogates(_ENCODED_WORDS.sub(_decode_encoded_words, value))


def _decode_text(content: bytes, charset: str | None) -> str:
    """Decode a header or a body. An undetectable encoding must not cost the whole message."""
    try:
        return decode_text(content, declared=charset or "ascii")
    except DecodingError:
        return decode_text(content, "utf-8")


def _decode_encoded_words(match: re.Match[str]) -> str:
    with suppress(HeaderParseError):
        return "".join(
            _decode_text(word, (charset or "").partition("*")[0])  # RFC 2231: "utf-8*en"
            for word, charset in decode_header(match[0])
        )
    return match[0]


def parse_date_header(value: str) -> str:
    """Return the Date header `value` in ISO 8601, or "" if it is invalid."""
    try:
        return parsedate_to_datetime(value).isoformat()
    except ValueError, OverflowError:
        return ""


def collect_part(part: Message, content: MessageContent) -> None:
    """Add the texts and attachments of the MIME tree `part` to `content`."""
    mime_type = part.get_content_type()
    if mime_type in ENCRYPTED_TYPES:
        content.is_encrypted = True
    elif part.is_multipart() or mime_type in _FORWARDED_TYPES:
        if part.is_multipart():
            children = cast(list[Message], part.get_payload())
        else:
            children = [parse_message(cast(bytes, part.get_payload(decode=True)))]
        if mime_type == "multipart/alternative":
            _collect_alternatives(children, content)
            return
        for child in children:
            if mime_type in _FORWARDED_TYPES:
                content.texts.append(_format_forwarded_headers(child))
            collect_part(child, content)
    elif not mime_type.endswith("-signature"):
        payload = cast(bytes, part.get_payload(decode=True) or b"")
        file_name = _parse_file_name(part)
        is_body_type = (
            mime_type.startswith(("text/", "multipart/")) and mime_type != "text/calendar"
        )
        default_name = f"attachment.{mime_type.partition('/')[2][:20]}"
        if not payload.strip() and "x-apple-content-length" in part:
            cause = "Apple Mail stores it separately, in its Attachments directory"
            content.attachments.append((file_name or default_name, cause))
        elif file_name or not is_body_type:
            content.attachments.append((file_name or default_name, payload))
        elif text := _decode_body(part, mime_type, payload):
            content.texts.append(text)


def _collect_alternatives(alternatives: list[Message], content: MessageContent) -> None:
    """Keep the first alternative (plain text), unless it is short and another is twice as long."""
    chosen_texts: list[str] = []
    for part in alternatives:
        chosen_chars = _count_text_chars(chosen_texts)
        is_replaceable = chosen_chars < _MAX_PLACEHOLDER_CHARS
        if is_replaceable or part.is_multipart():  # a multipart may contain attachments
            alternative = MessageContent(attachments=content.attachments)
            collect_part(part, alternative)
            is_longer = 2 * chosen_chars < _count_text_chars(alternative.texts)
            if not chosen_texts or (is_replaceable and is_longer):
                chosen_texts = alternative.texts
    content.texts += chosen_texts


def _count_text_chars(texts: list[str]) -> int:
    return sum(len(_URL.sub("", text)) for text in texts)


def _format_forwarded_headers(message: Message) -> str:
    headers = parse_headers(message)
    return "\n".join(
        f"{name.title()}: {headers[name]}" for name in ("from", "subject") if name in headers
    )


def _parse_file_name(part: Message) -> str:
    """Return the file name of an attachment, or "" if `part` declares none."""
    for header, parameter in (("content-disposition", "filename"), ("content-type", "name")):
        raw_value = next((value for name, value in part.raw_items() if name.lower() == header), "")
        if "name" in raw_value.lower():
            # Parsed in a separate Message, because `part` would replace each non-ASCII byte.
            scratch = Message()
            scratch[header] = raw_value if raw_value.isascii() else _decode_header(raw_value, part)
            if value := scratch.get_param(parameter, header=header):
                path = collapse_rfc2231_value(value)
                return _decode_header(path, part) if path.isascii() else path
    return ""


def _decode_body(part: Message, mime_type: str, payload: bytes) -> str:
    text = _decode_text(payload, part.get_content_charset())
    if mime_type == "text/html":
        return html.extract_text(html.parse_html(text), is_mail=True)
    if " \n" in text and str(part.get_param("delsp")).lower() == "yes":
        text = _SOFT_LINE_BREAK.sub("", text)  # with delsp=yes, it may be inside a word
    return text.strip("\n") if text.strip() else ""
