"""Character encoding detection, and conversion between bytes and text."""

import codecs
import re
from contextlib import suppress

lazy import chardet

from websom.errors import WebsomError

# Only common encodings: each additional candidate lowers the accuracy on short texts.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-2", "koi8-r", "mac-roman"),
    *("cp932", "euc_jis_2004", "iso2022_jp_2", "gb18030", "big5hkscs", "cp949"),
)
# Programs declare these encodings but use their supersets.
_SUPERSET_BY_CODEC = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "shift_jis": "cp932",
    "euc_jp": "euc_jis_2004",
    "iso2022_jp": "iso2022_jp_ext",
    "euc_kr": "cp949",
}
_ENCODING_BY_BOM = {  # the mark of UTF-32 LE starts with that of UTF-16 LE
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MIN_CONFIDENCE = 0.05
_MAX_UNCERTAIN_BYTE_RATIO = 0.3  # with fewer non-ASCII bytes, a wrong guess leaves readable text
_MIN_UTF8_EVIDENCE = 10  # the multibyte characters that overrule a declared non-Latin encoding
_NON_ASCII_BYTES = bytes(range(0x80, 0x100))
_ANSI_CODE = re.compile(r"\x1b\[[\d;]*[mK]")


class DecodingError(WebsomError):
    """The bytes are not text in any candidate encoding."""

    def __init__(self, message: str = "not text, and not a known format") -> None:
        super().__init__(message)


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8. Each lone surrogate (from JSON or a file name) becomes "?"."""
    return text.encode(errors="replace")


def detect_encoding(content: bytes, given: str | None = None, declared: str | None = None) -> str:
    """Return the given, marked or declared encoding of `content`, or else the detected one.

    Multibyte UTF-8 sequences count as a mark, since one stray byte makes the detector reject UTF-8.

    Args:
        content: The bytes, or a sample of them.
        given: The codec that the user or the format prescribes. It always applies.
        declared: The charset label in the content or its container. It is ignored if it is
            unknown, or invalid for most of the non-ASCII characters.

    Raises:
        DecodingError: `content` is binary, or the detector has no confident answer.
    """
    if given:
        return given
    for bom, encoding in _ENCODING_BY_BOM.items():
        if content.startswith(bom):
            return encoding
    codec, valid_count, invalid_count = "", 0, 0
    with suppress(LookupError, ValueError):
        name = codecs.lookup(declared or "").name
        name = _SUPERSET_BY_CODEC.get(name, name)
        codec, (valid_count, invalid_count) = name, _count_non_ascii_characters(content, name)
    if is_utf8(content, 1 if codec in ("", "ascii", "cp1252") else _MIN_UTF8_EVIDENCE):
        return "utf-8"
    if codec and invalid_count <= max(valid_count, codec not in ("ascii", "utf-8")):
        return codec
    guess = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_CANDIDATE_ENCODINGS,
        compat_names=False,
    )
    if guess["encoding"] is None:
        raise DecodingError
    ascii_ratio = len(content.translate(None, _NON_ASCII_BYTES)) / max(len(content), 1)
    if guess["confidence"] < _MIN_CONFIDENCE and 1 - ascii_ratio > _MAX_UNCERTAIN_BYTE_RATIO:
        raise DecodingError("its encoding cannot be detected; specify --encoding")
    return guess["encoding"]


def is_utf8(content: bytes, min_count: int = 1) -> bool:
    """Return whether `content` has `min_count` multibyte UTF-8 characters, and few stray bytes."""
    if content.isascii() or b"\0" in content:
        return False
    valid_count, invalid_count = _count_non_ascii_characters(content, "utf-8")
    return valid_count >= max(min_count, 2 * invalid_count)


def _count_non_ascii_characters(content: bytes, codec: str) -> tuple[int, int]:
    """Return the numbers of non-ASCII characters and of invalid sequences in `content`."""
    text = _decode_bytes(content, codec)
    invalid_count = text.count("\ufffd")
    if invalid_count and codec == "utf-8":
        invalid_count -= content.count("\ufffd".encode())
    return len(text) - len(text.encode("ascii", "ignore")) - invalid_count, invalid_count


def decode_text(content: bytes, given: str | None = None, declared: str | None = None) -> str:
    """Decode `content` in the encoding from `detect_encoding`, which takes the same arguments.

    Returns:
        The text, as `normalize_text` returns it. Each invalid sequence becomes U+FFFD.

    Raises:
        DecodingError: As in `detect_encoding`.
    """
    return normalize_text(_decode_bytes(content, detect_encoding(content, given, declared)))


def _decode_bytes(content: bytes, codec: str) -> str:
    return content.decode(codec, "websom.cp50220" if codec.startswith("iso2022_jp") else "replace")


def _decode_windows_jis_character(error: UnicodeError) -> tuple[str, int]:
    """Decode a character that Windows adds to ISO-2022-JP, such as U+2460, as Shift JIS."""
    assert isinstance(error, UnicodeDecodeError)
    code = error.object[error.start : error.end]
    if len(code) != 2 or not all(0x21 <= byte <= 0x7E for byte in code):
        return "\ufffd", error.end
    row, cell = code
    lead = (row + 1) // 2 + (0x70 if row <= 0x5E else 0xB0)
    trail = cell + (0x1F + (cell >= 0x60) if row % 2 else 0x7E)
    return bytes((lead, trail)).decode("cp932", "replace")[0], error.end


codecs.register_error("websom.cp50220", _decode_windows_jis_character)


def normalize_text(text: str) -> str:
    """Remove the byte order mark and ANSI codes from `text`, and convert line endings to LF."""
    text = strip_ansi_codes(text.removeprefix("\ufeff"))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def strip_ansi_codes(text: str) -> str:
    """Remove ANSI color codes, whose final letter would be tokenized with the next word."""
    return _ANSI_CODE.sub("", text) if "\x1b" in text else text


def repair_surrogates(text: str) -> str:
    """Combine surrogate pairs, and replace lone surrogates, which UTF-8 cannot encode."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
