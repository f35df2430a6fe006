"""Reader for RIS, the export format of reference managers and citation databases."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

import rispy

from websom.readers.context import ReadContext
from websom.readers.formats.bibliography import create_reference_row, read_references
from websom.readers.formats.export_note import NOTE_COLUMN, NOTE_PREFIX
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.rows import NumberedRow

# Variants of the tag syntax "XX  - ". Copying from a web page or a mail introduces no-break spaces
# and en dashes, or collapses the two spaces.
_TYPOGRAPHIC_TAG = re.compile(r"\n([A-Z][A-Z0-9])(?!  -(?!\xa0))[ \xa0]{2}[-–][ \xa0]?")
_SINGLE_SPACE_TAG = re.compile(r"\n([A-Z][A-Z0-9]) [-–](?: |(?=\n))")
COLUMN_BY_TAG = rispy.TAG_KEY_MAPPING | {
    **dict.fromkeys(("TI", "T1"), "title"),
    **dict.fromkeys(("AB", "N2"), "abstract"),
    **dict.fromkeys(("AU", "A1"), "authors"),
    **dict.fromkeys(("PY", "Y1"), "year"),
    **dict.fromkeys(("JO", "JF", "T2"), "journal"),
    "TY": "type",
    "ID": "key",
    "UR": "url",
    "N1": "remarks",
    "AD": "addresses",
    "BT": "booktitle",
}


def read_ris(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read a RIS file.

    Args:
        context: The file that is being read.
        stream: Its content.

    Yields:
        A Document for each reference, Notes and Problems.

    Raises:
        DecodingError: The content is binary.
        InputError: The file was given explicitly, and lacks a column that an option names.
        UnreadableError: The file is empty, or lacks such a column.
    """
    text, notes = context.read_text(stream)
    yield from notes
    yield from read_references(context, _parse_records(text))


def convert_fields(fields: Iterable[tuple[str, str]]) -> Row:
    """Return the row of a record with these (tag, value) lines, whose tags are all known."""
    entry: Row = {}
    for tag, value in fields:
        entry.setdefault(COLUMN_BY_TAG[tag], []).append(value)
    return _convert_entry(entry | {"type": entry["type"][0]})


def _parse_records(text: str) -> Iterator[NumberedRow]:
    # rispy drops a record without an end tag, so each is parsed separately with one appended.
    # It also drops the repeats of a tag, so every tag is declared as a list.
    parser = rispy.RisParser(
        mapping=COLUMN_BY_TAG, list_tags=set(COLUMN_BY_TAG), delimiter_tags_mapping={}
    )
    text = "\n" + text.replace("\ufeff", "")
    tag_variant = _SINGLE_SPACE_TAG if "\nTY - " in text[:1000] else _TYPOGRAPHIC_TAG
    preamble, *records = tag_variant.sub(r"\n\1  - ", text).split("\nTY  -")
    line_number = 1 + preamble.count("\n")
    if not records and preamble.strip():
        yield 1, "no RIS record; expected a line such as 'TY  - JOUR'"
    for record in records:
        yield line_number, _convert_entry(parser.parse(f"TY  -{record}\nER  - ")[0])
        line_number += 1 + record.count("\n")


def _convert_entry(entry: Row) -> Row:
    entry.update(entry.pop("unknown_tag", {}))
    if (remarks := entry.get("remarks")) and remarks[-1].startswith(NOTE_PREFIX + "{"):
        entry[NOTE_COLUMN] = [remarks.pop().removeprefix(NOTE_PREFIX)]
    row = create_reference_row({"type": [entry.pop("type")]} | entry)
    # A RIS date is "2020/03/05/", and any of its parts may be empty.
    if "date" in row:
        row["date"] = row["date"].rstrip("/").replace("/", "-")
    return row
