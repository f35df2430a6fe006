"""The Rich Text Format reader.

striprtf drops notes and headers, and ignores character formatting. So state markers are inserted
into the markup, pass through it as text, and then select what becomes of the text after them.
"""

import re
import struct
from collections.abc import Iterator
from typing import IO

from striprtf.striprtf import remove_pict_groups, rtf_to_text

from websom.core.encoding import repair_surrogates
from websom.readers.attachments import Attachment
from websom.readers.context import ReadContext
from websom.readers.formats.embedded_files import (
    read_embedded_files,
    read_with_embedded_items,
    unpack_packager_data,
)
from websom.readers.formats.office_text import SUPERSCRIPT_END, SUPERSCRIPT_START, resolve_markers
from websom.readers.records import ReadItem

_DELETED, _SUPERSCRIPT, _SUBDOCUMENT = 1, 2, 4  # state bits; the last: a note, comment or header
_STATE_MARKER = re.compile("\ufdd5([0-7])")
_SUBDOC_WORD = r"(?:footnote|annotation|(?:header|footer)[lrf]?)(?![a-z])"
_TOKEN = re.compile(
    rf"\\[\\{{}}]|(?P<close>\}})|(?P<open>\{{(?:\s*\\\*(?!\s*\\{_SUBDOC_WORD}))?)|(?P<star>\\\*)"
    rf"|\\(?P<subdocument>{_SUBDOC_WORD}) ?|\\(?P<cell>(?:nest)?cell)(?![a-z]) ?"
    r"|\\(?P<word>deleted|super|nosupersub|sub|plain)(?![a-z])(?P<value>\d*) ?"
)
_BITS_BY_WORD = {"deleted": _DELETED, "plain": _DELETED | _SUPERSCRIPT}
_RAW_BYTE = re.compile("[\x80-\xff]")
_OBJECT_DATA = re.compile(r"\\objdata\s+([\da-fA-F\s]+)")


def read_rtf(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the body, notes and headers, then the items of embedded files."""
    # striprtf removes pictures in bulk only if \bin occurs, and otherwise parses each hex digit.
    markup = stream.read().decode("latin-1") + r"\bin0"
    markup = _decode_raw_bytes(remove_pict_groups(markup))  # type: ignore[no-untyped-call]
    marked_markup = _insert_state_markers(_OBJECT_DATA.sub(r"\\objdata ", markup))
    # RTF encodes a character outside the BMP as a surrogate pair.
    marked_text = repair_surrogates(rtf_to_text(marked_markup, errors="replace"))
    first_run, *fields = _STATE_MARKER.split(marked_text.replace("\n", "\n\n"))
    body = [first_run]
    subdocuments: list[str] = []
    for state, run in zip(map(int, fields[::2]), fields[1::2], strict=True):
        if not state & _DELETED:
            run = SUPERSCRIPT_START + run + SUPERSCRIPT_END if state & _SUPERSCRIPT else run
            (subdocuments if state & _SUBDOCUMENT else body).append(run)
    text = resolve_markers("".join(body + subdocuments)).text
    objects = map(_parse_object, _OBJECT_DATA.findall(markup))
    yield from read_with_embedded_items(
        lambda: context.make_document(text), read_embedded_files(context, objects)
    )


def _decode_raw_bytes(markup: str) -> str:
    """Decode the 8-bit bytes of `markup` as UTF-8, or escape them to apply its code page."""
    try:
        return markup.encode("latin-1").decode("utf-8-sig")
    except UnicodeDecodeError:
        return _RAW_BYTE.sub(lambda match: rf"\'{ord(match[0]):x}", markup)


def _insert_state_markers(markup: str) -> str:
    states = [0]  # one for each open group

    def replace_token(token: re.Match[str]) -> str:
        previous_state = states[-1]
        prefix = token[0]
        suffix = ""
        if token["open"]:
            states.append(previous_state)
        elif token["close"] and len(states) > 1:
            states.pop()
        elif token["star"]:  # it marks an optional destination only at the start of a group
            prefix = ""
        elif token["cell"]:
            prefix = r"\par "
        elif token["subdocument"]:
            states[-1] = previous_state & _DELETED | _SUBDOCUMENT
            prefix, suffix = "", r"\par "
        elif word := token["word"]:
            bits = _BITS_BY_WORD.get(word, _SUPERSCRIPT)
            is_set = word in ("deleted", "super") and token["value"] != "0"
            states[-1] = previous_state | bits if is_set else previous_state & ~bits
        marker = f"{{\ufdd5{states[-1]}}}" if states[-1] != previous_state else ""
        return prefix + marker + suffix

    return _TOKEN.sub(replace_token, markup)


def _parse_object(hex_data: str) -> Attachment:
    """Parse an OLE 1.0 object: 8 bytes, then its class, topic, item and data, each with a size."""
    try:
        data, offset, fields = bytes.fromhex("".join(hex_data.split())), 8, []
        for _ in range(4):
            (size,) = struct.unpack_from("<I", data, offset)
            fields.append(data[offset + 4 : offset + 4 + size])
            offset += 4 + size
    except ValueError, struct.error:
        return "", "damaged embedded objects"
    return unpack_packager_data(fields[3]) if fields[0] == b"Package\0" else ("object", fields[3])
