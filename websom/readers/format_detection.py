"""The table of supported formats, and format detection by file suffix and by content."""

import re
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple
lazy import bz2
lazy import gzip
lazy import lzma

from websom.errors import InputError
from websom.readers.context import ReadContext
from websom.readers.limits import MAX_FILE_BYTES, MAX_TEXT_BYTES
from websom.readers.records import ReadItem
from websom.readers.tabular.column_names import is_known_column_name
lazy from websom.readers.formats import (
    archive,
    bibliography,
    bibtex,
    calendar,
    compound,
    delimited,
    epub,
    html,
    image,
    json_array,
    json_documents,
    jsonl,
    legacy_office,
    mail,
    odf,
    ooxml,
    outlook,
    parquet,
    pdf,
    plain,
    ris,
    rtf,
    subtitles,
    workbook,
    xml_exports,
)

Reader = Callable[[ReadContext, IO[bytes]], Iterator[ReadItem]]

HEAD_BYTES = 1 << 16  # the length of the prefix that detection examines
STDIN_FORMAT = "stream"  # the format of standard input until it is detected
IMAGE_SUFFIXES = "png jpg jpeg tif tiff bmp gif webp jp2 pbm pgm ppm"


class Format(NamedTuple):
    """A supported file format.

    Attributes:
        load_reader: Returns the reader. Its library is imported only by this call.
        suffixes: The file suffixes, separated by spaces.
        text_ratio: The estimated bytes of text for each byte of the file.
        max_bytes: The maximum file size, or None for a format that is streamed.
        version: The reader version. To make an update read the format's files again, set it to
            one more than the highest version of any format.
    """

    load_reader: Callable[[], Reader]
    suffixes: str
    text_ratio: float = 1.0
    max_bytes: int | None = MAX_TEXT_BYTES
    version: int = 2


FORMATS = {
    "text": Format(lambda: plain.read_plain, "txt text"),
    "markdown": Format(lambda: plain.read_markdown, "md markdown mdown mkd mdx qmd rmd"),
    "rst": Format(lambda: plain.read_plain, "rst rest"),
    "rtf": Format(lambda: rtf.read_rtf, "rtf", 0.2),
    "html": Format(lambda: html.read_html, "html htm xhtml shtml", 0.3),
    "pdf": Format(lambda: pdf.read_pdf, "pdf", 0.1, MAX_FILE_BYTES),
    "docx": Format(lambda: ooxml.read_docx, "docx docm dotx", 0.5, MAX_FILE_BYTES),
    "pptx": Format(lambda: ooxml.read_pptx, "pptx pptm ppsx", 0.05, MAX_FILE_BYTES),
    "doc": Format(lambda: legacy_office.read_doc, "doc", 0.2, MAX_FILE_BYTES),
    "ppt": Format(lambda: legacy_office.read_ppt, "ppt pps", 0.02, MAX_FILE_BYTES),
    "odt": Format(lambda: odf.read_odf, "odt ott", 0.5, MAX_FILE_BYTES),
    "odp": Format(lambda: odf.read_odf, "odp", 0.05, MAX_FILE_BYTES),
    "epub": Format(lambda: epub.read_epub, "epub", 1.0, MAX_FILE_BYTES),
    "mail": Format(lambda: mail.read_mail, "eml mht mhtml nws", 0.5),
    "mbox": Format(lambda: mail.read_mbox, "mbox mbx", 0.3, None),
    "emlx": Format(lambda: mail.read_emlx, "emlx", 0.5),
    "msg": Format(lambda: outlook.read_msg, "msg oft", 0.1, MAX_FILE_BYTES),
    "compound": Format(lambda: compound.read_compound_file, "", 0.1, MAX_FILE_BYTES),
    "notebook": Format(lambda: json_documents.read_notebook, "ipynb", 0.2),
    "keep": Format(lambda: json_documents.read_keep_note, ""),
    "evernote": Format(lambda: xml_exports.read_evernote, "enex", 0.1, None),
    "calendar": Format(lambda: calendar.read_calendar, "ics ical icalendar", 0.3),
    "subtitles": Format(lambda: subtitles.read_subtitles, "srt vtt", 0.5),
    "image": Format(lambda: image.read_image, IMAGE_SUFFIXES, 0.01, MAX_FILE_BYTES),
    "zip": Format(lambda: archive.read_zip, "zip", 2.0, None),
    "tar": Format(lambda: archive.read_tar, "tar", 0.7, None),
    "jsonl": Format(lambda: jsonl.read_jsonl, "jsonl ndjson jsonlines", 1.0, None, version=1),
    "json": Format(lambda: json_array.read_json, "json", 1.0, MAX_FILE_BYTES),
    "csv": Format(lambda: delimited.read_delimited, "csv tsv tab", 1.0, None),
    "workbook": Format(
        lambda: workbook.read_workbook, "xlsx xlsm xlsb xls ods", 3.0, MAX_FILE_BYTES
    ),
    "parquet": Format(lambda: parquet.read_parquet, "parquet pq", 2.0, None),
    "ris": Format(lambda: ris.read_ris, "ris"),
    "bibtex": Format(lambda: bibtex.read_bibtex, "bib bibtex"),
    "pubmed": Format(lambda: bibliography.read_tagged, "nbib"),
    "wos": Format(lambda: bibliography.read_tagged, "ciw"),
    "refworks": Format(lambda: bibliography.read_tagged, ""),
    "endnote": Format(lambda: bibliography.read_tagged, "enw"),
    "reference_xml": Format(lambda: xml_exports.read_references, "", 0.3, MAX_FILE_BYTES),
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, format in FORMATS.items() for suffix in format.suffixes.split()
}
_CONTAINER_FORMATS = ("zip", "tar", "mail", "mbox", "emlx", "msg")
LATEST_READER_VERSION = max(format.version for format in FORMATS.values())

# For each suffix of an unsupported document format, the format to convert it to.
_SUGGESTED_CONVERSIONS = {
    "pages": "DOCX",
    "numbers": "XLSX",
    "key": "PPTX",
    "wpd": "DOCX",
    "pst": "mbox",
    "ost": "mbox",
    "fodt": "ODT",
    "fodp": "ODP",
    "fods": "ODS",
}

_COMPRESSION_SUFFIXES = ("gz", "bz2", "xz")
_COMPRESSED_TAR_SUFFIXES = ("tgz", "tbz", "tbz2", "txz")

_MAGIC = re.compile(  # each group is named after its format
    rb"(?P<pdf>%PDF-\d)|(?P<zip>PK\x03\x04)|(?P<rtf>\{\\rtf)|(?P<parquet>PAR1\x15)"
    rb"|(?P<compound>\xd0\xcf\x11\xe0)|(?P<tar>.{257}ustar[\0 ])"
    rb"|(?:\xef\xbb\xbf)?\s*+(?:(?P<html>(?:<\?xml[^>]*>\s*)?(?i:<!doctype html|<html))"
    rb"|(?P<bibtex>@[A-Za-z]+\{[^\s,]+,))",
    re.DOTALL,
)
# Exports are often saved under another format's suffix. These patterns match `_extract_ascii`.
_REFERENCES_START = re.compile(
    r"(?P<ris>(?:(?:Provider|Database|Content): ?.*\s+)*TY  ?- )|(?P<pubmed>PMID ?- ?\d)"
    r"|(?P<wos>FN .*\s+VR \d|PT\t(?:[A-Z][A-Z0-9]\t){3}|PT [A-Z]\r?\n[A-Z]{2} )"
    r"|(?P<refworks>RT [A-Z][\w ,/]+\r?\n(?:SR|ID|A1|T1) )|(?P<endnote>%0 [A-Z].*\n%\S )"
)
_REFERENCE_FORMATS = tuple(_REFERENCES_START.groupindex)
_EXPORT_START = re.compile(
    r"(?P<calendar>(?i:BEGIN:VCALENDAR))|(?P<emlx>\d+ *\r?\n[!-9;-~]+: (?=(?s:.*)\nSubject:))"
    r"|(?P<subtitles>WEBVTT\s|\d+\s+\d+:\d\d:\d\d,\d+ --> )"
    r"|(?:<[?!][^>]*>\s*)*+<(?:(?P<evernote>en-export)"
    r"|(?P<reference_xml>PubmedArticleSet|xml>\s*<records>\s*<record>))"
)
_KEEP_NOTE = re.compile(rb'"(?:textContent|listContent|userEditedTimestampUsec)"\s*:')
_SIGNATURE_BYTES = 4096
# Unescaped "From " lines are common in bodies, so a time and a following header are required.
MBOX_SEPARATOR = rb"From (?:[^\r\n]{0,300}\d:\d\d[^\r\n]{0,40}|-? ?)\r?\n(?=>?[!-9;-~]{1,80}:)"
_MBOX_START = re.compile(rb"\s*" + MBOX_SEPARATOR)
_MAIL_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?((?:[!-9;-~]{1,80}+:.*\n(?:[ \t]+\S.*\n)*+){2,})")
_SENDER_HEADER = re.compile(
    rb"^(?:from:.*(?:\n[ \t].*)?[@!]|message-id:|newsgroups:)", re.IGNORECASE | re.MULTILINE
)
_SUBJECT_HEADER = re.compile(rb"^(?:subject|received):", re.IGNORECASE | re.MULTILINE)
_JSON_START = re.compile(r'(?P<object>\{)|\[\s*[{"\]]')
_JSON_DOCUMENT_START = re.compile(r"\[\s*\{|\{\s*\n\s*\"")  # an array, or an indented object
_JSON_LINES_START = re.compile(r"\{.*\}[ \t\r]*\n\s*\{")


def get_suffix(name: str) -> str:
    """Return the last suffix of the path `name`, in lower case and without the dot, or ""."""
    stem, _, suffix = name.rpartition("/")[2].rpartition(".")
    return suffix.lower() if stem else ""


def strip_compression_suffix(name: str) -> str:
    """Return `name` without a final .gz, .bz2 or .xz."""
    return name.rpartition(".")[0] if get_suffix(name) in _COMPRESSION_SUFFIXES else name


def has_compression_suffix(name: str) -> bool:
    """Return whether `name` denotes a compressed file or a compressed tar archive."""
    suffix = get_suffix(name)
    return suffix in _COMPRESSION_SUFFIXES or suffix in _COMPRESSED_TAR_SUFFIXES


def format_unsupported_cause(name: str) -> str:
    """Return advice if the suffix of `name` denotes an unsupported document format, else ""."""
    conversion = _SUGGESTED_CONVERSIONS.get(get_suffix(name))
    return f"this format is not supported; export or save it as {conversion}" if conversion else ""


def detect_decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    """Return the `open` function for the magic number in `head`, or None if it has none.

    The suffix is not sufficient, because browsers decompress downloads without renaming them.
    """
    if head.startswith(b"\x1f\x8b"):
        return gzip.open
    if head.startswith(b"BZh"):
        return bz2.open
    if head.startswith(b"\xfd7zXZ\x00"):
        return lzma.open
    return None


def get_reader_version(name: str) -> int:
    """Return the reader version for the file `name`; the latest if it can contain any format."""
    format = detect_format_by_name(name)
    is_specific = format in FORMATS and format not in _CONTAINER_FORMATS
    return FORMATS[format].version if is_specific else LATEST_READER_VERSION


def detect_format_by_name(name: str) -> str:
    """Return the format that the suffix of `name` denotes, or "" if it is unknown."""
    if get_suffix(name) in _COMPRESSED_TAR_SUFFIXES:
        return "tar"
    return _FORMAT_BY_SUFFIX.get(get_suffix(strip_compression_suffix(name)), "")


def detect_format_by_content(suffix_format: str, head: bytes) -> str:
    """Detect an unknown format, and correct the suffixes that are often wrong.

    Args:
        suffix_format: The result of `detect_format_by_name`, or `STDIN_FORMAT`.
        head: The first bytes of the decompressed content.

    Returns:
        A key of `FORMATS`.

    Raises:
        InputError: Standard input has a format that can only be read from a file.
    """
    if suffix_format == STDIN_FORMAT:
        return _detect_stdin_format(head)
    if suffix_format in ("json", "jsonl"):
        return _detect_json_format(suffix_format, head)
    if suffix_format in ("msg", "subtitles") and not _has_own_signature(suffix_format, head):
        suffix_format = ""  # other programs use these suffixes too
    if suffix_format in ("", "text", "csv", "bibtex", *_REFERENCE_FORMATS):
        start = _extract_ascii(head[:_SIGNATURE_BYTES])
        match = _REFERENCES_START.match(start)
        # A file named like a table is parsed in the calling process, which lxml must not crash.
        if match := match or (None if suffix_format == "csv" else _EXPORT_START.match(start)):
            return match.lastgroup or ""
    if suffix_format not in ("", "text", "mail"):
        return suffix_format
    if _MBOX_START.match(head):
        return "mbox"
    headers = _MAIL_HEADERS.match(head)
    if headers and _SENDER_HEADER.search(headers[1]) and _SUBJECT_HEADER.search(headers[1]):
        return "mail"
    magic = _MAGIC.match(head)
    if magic and not suffix_format:
        return magic.lastgroup or ""
    if suffix_format == "mail":
        return "mail"
    return "csv" if _is_tab_separated(head) else "text"


def _has_own_signature(format: str, head: bytes) -> bool:
    if format == "msg":
        return head.startswith(b"\xd0\xcf\x11\xe0")
    return "-->" in _extract_ascii(head)


def _is_tab_separated(head: bytes) -> bool:
    """Recognize a table that a spreadsheet exported as .txt, by its known column names."""
    if head.find(b"\t", 0, 200) < 0:
        return False
    header, _, rows = _extract_ascii(head[:_SIGNATURE_BYTES]).partition("\n")
    known_column_count = sum(map(is_known_column_name, header.split("\t")))
    return known_column_count >= 2 and "\t" in rows.partition("\n")[0]


def _detect_stdin_format(head: bytes) -> str:
    """Standard input is parsed in this process, so only text formats of records are accepted."""
    if json_start := _JSON_START.match(_extract_ascii(head)):
        return _detect_json_format("jsonl", head) if json_start["object"] else "json"
    format = detect_format_by_content("", head)
    if format in ("bibtex", *_REFERENCE_FORMATS):
        return format
    if format not in ("text", "csv"):
        raise InputError(f"standard input looks like {format}; save it to a file and pass its path")
    return "csv"


def _detect_json_format(suffix_format: str, head: bytes) -> str:
    text = _extract_ascii(head)
    if suffix_format == "jsonl":
        return "json" if _JSON_DOCUMENT_START.match(text) else "jsonl"
    if _JSON_LINES_START.match(text):
        return "jsonl"
    is_keep_note = text.startswith("{") and '"isTrashed"' in text and _KEEP_NOTE.search(head)
    return "keep" if is_keep_note else "json"


def _extract_ascii(head: bytes) -> str:
    """Drop NUL and non-ASCII bytes. This preserves the syntax characters of UTF-16 too."""
    return head.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
