"""Documents as RIS and BibTeX records, which WEBSOM's readers restore.

Metadata goes to the format's own fields where it has them, and tags become keywords. The rest goes
to a note: see `readers.formats.export_note`.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xxhash import xxh3_64_hexdigest

from websom.core.encoding import encode_utf8
from websom.explore.export.records import Record
from websom.readers.formats import bibtex, ris
from websom.readers.formats.export_note import (
    NOTE_COLUMN,
    NOTE_PREFIX,
    collapse_whitespace,
    format_note,
)
from websom.search.fields import TAG_FIELD

_Fields = dict[str, list[str]]

# Where several RIS types have one BibTeX type, the last is its inverse.
_BIBTEX_TYPES = {
    **dict.fromkeys(("EJOUR", "MGZN", "NEWS", "JOUR"), "article"),
    **dict.fromkeys(("EBOOK", "EDBOOK", "BOOK"), "book"),
    **dict.fromkeys(("ECHAP", "CHAP"), "incollection"),
    **dict.fromkeys(("CPAPER", "CONF"), "inproceedings"),
    "THES": "phdthesis",
    "RPRT": "techreport",
    "UNPB": "unpublished",
    "PAMP": "booklet",
    "ELEC": "online",
    "PAT": "patent",
    "DATA": "dataset",
    "COMP": "software",
    "GEN": "misc",
}
_RIS_TYPES = {bibtex_type: ris_type for ris_type, bibtex_type in _BIBTEX_TYPES.items()} | {
    "conference": "CONF",
    "proceedings": "CONF",
    "inbook": "CHAP",
    "mastersthesis": "THES",
    "thesis": "THES",
    "report": "RPRT",
    "manual": "RPRT",
}
_RIS_TAGS = {column: tag for tag, column in ris.COLUMN_BY_TAG.items()} | {
    "authors": "AU",
    "year": "PY",
    "journal": "JO",
    "editors": "A2",
    "isbn": "SN",
}
# These have a role of their own in a record, so metadata of the same name goes to the note.
_RESERVED_NAMES = {"type", "title", "abstract", "key", "id", "citekey", NOTE_COLUMN}
_RESERVED_RIS_TAGS = {"TY", "ID", "TI", "T1", "AB", "N2", "ER", "UK"}
_STANDARD_NAMES = {
    **dict.fromkeys(("author", "author names"), "authors"),
    **dict.fromkeys(("editor", "secondary_authors"), "editors"),
    **dict.fromkeys(("keyword", "author keywords"), "keywords"),
    **dict.fromkeys(("source title", "publication title", "journal/book"), "journal"),
    **dict.fromkeys(("publication year", "publication_year"), "year"),
    "issue": "number",
    "link": "url",
}
_LIST_NAMES = ("authors", "editors", "keywords", "addresses")
_DATE_NAMES = ("date", "publication_date", "published")
_ISO_DATE = re.compile(r"\d{4}(?:-\d\d){0,2}(?=T|\Z)", re.ASCII)
_RIS_TYPE = re.compile(r"[A-Z]{3,7}")
_BIBTEX_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_CITEKEY = re.compile(r"[a-z0-9_:./+-]{1,200}", re.ASCII | re.IGNORECASE)
_CITEKEY_SEPARATORS = re.compile(r"[^A-Za-z0-9]+")
_PAGE_RANGE = re.compile(r"(\w+) ?[-–]+ ?(\w+)")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_"}
    | {character: f"\\{name}{{}}" for name, character in bibtex.LITERAL_COMMANDS.items()}
)
_REPEATED_HYPHEN = re.compile("-(?=-)")


def iter_ris_records(records: Iterable[Record]) -> Iterator[str]:
    """Yield the RIS record of each of `records`, with the CRLF line ends of the specification."""
    for record in records:
        document = record.document
        fields = _collect_fields(record)
        type_name = str(document.metadata.get("type", ""))
        if not _RIS_TYPE.fullmatch(type_name):
            type_name = _RIS_TYPES.get(type_name.lower(), "JOUR" if "journal" in fields else "GEN")
        if "start_page" not in fields and (pages := fields.pop("pages", None)):
            bounds = _PAGE_RANGE.fullmatch(pages[0])
            fields |= (
                {"start_page": [bounds[1]], "end_page": [bounds[2]]}
                if bounds
                else {"start_page": pages}
            )
        if (date := _ISO_DATE.match(fields.get("date", [""])[0])) is not None:
            fields["date"] = [date[0].replace("-", "/")]
        pairs = [("TY", type_name), ("ID", document.id), ("TI", document.title)]
        for name, values in fields.items():
            if (tag := _RIS_TAGS.get(name)) and tag not in _RESERVED_RIS_TAGS:
                pairs += [(tag, value) for value in values]
        pairs = [
            (tag, collapse_whitespace(value)) for tag, value in [*pairs, ("AB", document.text)]
        ]
        pairs = [(tag, value) for tag, value in pairs if value]
        note = format_note(document, ris.convert_fields(pairs), record.annotations)
        pairs += ("N1", NOTE_PREFIX + note), ("ER", "")
        yield "".join(f"{tag}  - {value}\r\n" for tag, value in pairs) + "\r\n"


def iter_bibtex_records(records: Iterable[Record]) -> Iterator[str]:
    """Yield the BibTeX entry of each of `records`."""
    used_keys: set[int] = set()  # as hashes, which take less memory
    for record in records:
        document = record.document
        fields = _collect_fields(record)
        type_name = str(document.metadata.get("type", ""))
        if (entry_type := _BIBTEX_TYPES.get(type_name, type_name.lower())) not in _RIS_TYPES:
            entry_type = "article" if "journal" in fields else "misc"
        if "pages" not in fields and "start_page" in fields:
            fields["pages"] = ["–".join(fields.pop("start_page") + fields.pop("end_page", []))]
        if date := _ISO_DATE.match(fields.get("date", [""])[0]):
            fields["date"] = [date[0]]
        title, text = collapse_whitespace(document.title), collapse_whitespace(document.text)
        latex_fields = [("title", _escape_latex(title))]
        latex_fields += [
            _format_bibtex_field(name, values)
            for name, values in fields.items()
            if _BIBTEX_NAME.fullmatch(name)
        ]
        latex_fields = [
            pair for pair in [*latex_fields, ("abstract", _escape_latex(text))] if pair[1]
        ]
        key = _reserve_citekey(document.id, used_keys)
        row = bibtex.convert_fields(entry_type, key, latex_fields)
        latex_fields.append((NOTE_COLUMN, format_note(document, row, record.annotations)))
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in latex_fields)
        yield f"@{entry_type}{{{key},\n{lines}}}\n\n"


def _collect_fields(record: Record) -> _Fields:
    """Return the plain values of the metadata by standard name, with a year and the tags."""
    fields: _Fields = {}
    for stored_name, value in record.document.metadata.items():
        name = _STANDARD_NAMES.get(stored_name.lower(), stored_name.lower())
        if name in _LIST_NAMES and isinstance(value, str):
            value = value.split(";")
        elements = value if isinstance(value, list) else [value]
        if name not in _RESERVED_NAMES and all(type(e) in (str, int, float) for e in elements):
            texts = [text for element in elements if (text := collapse_whitespace(str(element)))]
            if texts:
                fields.setdefault(name, texts)
    if "year" not in fields and (year := _find_year(fields)):
        fields["year"] = [year]
    if tags := record.annotations[TAG_FIELD]:
        keywords = [*fields.get("keywords", ()), *map(collapse_whitespace, tags)]
        fields["keywords"] = list(dict.fromkeys(keywords))
    return fields


def _find_year(fields: Mapping[str, list[Any]]) -> str | None:
    dates = (_ISO_DATE.match(fields[name][0]) for name in _DATE_NAMES if name in fields)
    return next((date[0][:4] for date in dates if date), None)


def _format_bibtex_field(name: str, values: list[str]) -> tuple[str, str]:
    if name in ("authors", "editors"):
        people = (
            f"{{{p}}}" if re.search(r"(?i)\band\b", p) else p for p in map(_escape_latex, values)
        )
        return name.removesuffix("s"), " and ".join(people)
    text = ("; " if any("," in value for value in values) else ", ").join(values)
    if name in bibtex.VERBATIM_FIELDS:
        return name, re.sub(r"[{}\\]", lambda match: f"%{ord(match[0]):02X}", text)
    return name, _escape_latex(text).replace("–", "--") if name == "pages" else _escape_latex(text)


def _escape_latex(text: str) -> str:
    return _REPEATED_HYPHEN.sub("-{}", text.translate(_LATEX_ESCAPES))


def _reserve_citekey(id: str, used_keys: set[int]) -> str:
    """Return `id` if it is a valid key, or else a stable substitute. BibTeX ignores case."""
    if not _CITEKEY.fullmatch(id) or hash(id.lower()) in used_keys:
        unaccented = unicodedata.normalize("NFKD", id).encode("ascii", "ignore").decode()
        stem = _CITEKEY_SEPARATORS.sub("-", unaccented).strip("-")[:60] or "document"
        id = f"{stem}-{xxh3_64_hexdigest(encode_utf8(id))[:12]}"
    used_keys.add(hash(id.lower()))
    return id
