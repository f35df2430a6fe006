"""The rows that all bibliographic formats share, and readers for the tagged and tabbed exports.

The formats are PubMed's MEDLINE, Web of Science, RefWorks and EndNote's tagged format.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import IO, NamedTuple

from rispy.config import WOK_TAG_KEY_MAPPING

from websom.document import Document
from websom.readers.context import ReadContext
from websom.readers.formats.export_note import NOTE_COLUMN, restore_document
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.rows import NumberedRow, RowConverter

_LIST_COLUMNS = ("authors", "keywords", "addresses", "mesh_keywords", "author_full_names")
_YEAR = re.compile(r"(?<!\d)\d{4}")


def _parse_pairs(pairs: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in pairs.split())


class _Dialect(NamedTuple):
    """A tagged format. A line without a tag continues the previous value.

    Attributes:
        tag_pattern: Matches a line break and the tag that follows, which is its only group.
        start_tag: The first tag of a record.
        column_by_tag: Column names. Any other tag is its own column name.
        multiline_tags: The tags for which each line is a separate value.
        semicolon_tags: The tags whose values are separated by semicolons.
    """

    tag_pattern: re.Pattern[str]
    start_tag: str
    column_by_tag: Mapping[str, str]
    multiline_tags: tuple[str, ...] = ()
    semicolon_tags: tuple[str, ...] = ()


_TWO_LETTER_TAG = re.compile(r"\n([A-Z][A-Z0-9])(?: |$)", re.MULTILINE)
_DIALECT_BY_FORMAT = {
    "pubmed": _Dialect(
        re.compile(r"\n([A-Z]{2,4}) {0,2}[-–](?: |$)", re.MULTILINE),
        "PMID",
        _parse_pairs(
            """PMID=pmid TI=title BTI=booktitle AB=abstract OAB=abstract AU=authors CN=authors
            FAU=author_full_names AD=addresses DP=publication_date JT=journal PT=type LA=language
            TA=journal_abbreviation OT=keywords MH=mesh_keywords VI=volume IP=number PG=pages
            IS=issn AID=article_ids LID=article_ids PMC=pmcid SO=reference CI=rights GR=funding
            COIS=author_conflicts"""
        ),
    ),
    "wos": _Dialect(
        _TWO_LETTER_TAG,
        "PT",
        WOK_TAG_KEY_MAPPING
        | _parse_pairs(
            """PT=type UT=uid TI=title SO=journal PY=year DE=keywords C1=addresses
            AF=author_full_names C3=affiliations RI=author_researcher_ids OI=author_orcids
            WC=category_keywords SC=research_area_keywords WE=journal_indexes"""
        ),
        multiline_tags=("AU", "AF", "BA", "BF", "BE", "CA", "GP", "C1", "CR"),
        semicolon_tags=("AU", "AF", "DE"),
    ),
    "refworks": _Dialect(
        _TWO_LETTER_TAG,
        "RT",
        _parse_pairs(
            """RT=type ID=key T1=title T2=booktitle AB=abstract A1=authors A2=editors YR=year
            FD=publication_date JF=journal JO=journal_abbreviation K1=keywords VO=volume IS=number
            SP=start_page OP=end_page DO=doi SN=issn UL=url LK=link PB=publisher AD=addresses
            NO=remarks LA=language"""
        ),
        semicolon_tags=("K1",),
    ),
    "endnote": _Dialect(
        re.compile(r"\n%(\S)(?: |$)", re.MULTILINE),
        "0",
        _parse_pairs(
            """0=type T=title B=booktitle X=abstract A=authors E=editors D=year 8=publication_date
            J=journal K=keywords V=volume N=number P=pages R=doi @=issn U=url I=publisher
            +=addresses Z=remarks G=language M=accession_number"""
        ),
        multiline_tags=("K",),
    ),
}
_WOS_END_TAGS = ("ER", "EF", "FN", "VR")  # FN and VR start the next of concatenated exports


def read_references(context: ReadContext, rows: Iterable[NumberedRow]) -> Iterator[ReadItem]:
    """Convert the `rows` of a bibliography, numbered by line. A title alone makes a Document."""
    restored: list[Document] = []
    other_rows = _restore_exported_rows(context, rows, restored)
    if (first_row := next(other_rows, None)) or not restored:
        converter = RowConverter(context, "line", is_untyped=True, requires_text=False)
        yield from converter.read_rows(chain(filter(None, [first_row]), other_rows))
    yield from restored


def _restore_exported_rows(
    context: ReadContext, rows: Iterable[NumberedRow], restored: list[Document]
) -> Iterator[NumberedRow]:
    """Append the records that WEBSOM exported to `restored`, and yield the other rows."""
    options = context.options
    has_column_options = any((options.id, options.title, options.text, options.drop))
    file_metadata = {} if context.is_explicit else {"source": context.name, "type": context.format}
    for line_number, row in rows:
        document = None
        if isinstance(row, dict) and (note := row.pop(NOTE_COLUMN, "")) and not has_column_options:
            document = restore_document(row, note)
        if document is None:
            yield line_number, row
        else:
            metadata = {**file_metadata, **document.metadata}
            restored.append(replace(document, metadata=metadata, file=context.file))


def create_reference_row(values_by_column: Mapping[str, list[str]]) -> Row:
    """Merge the repeated values of each column, and derive a missing title, year or DOI."""
    row: Row = {}
    for name, values in values_by_column.items():
        if values := list(dict.fromkeys(filter(None, values))):
            separator = " " if name in ("title", "abstract") else "; "
            row[name] = values if name in _LIST_COLUMNS else separator.join(values)
    for name in ("booktitle", "short_title"):
        if name in row:
            row.setdefault("title", row[name])
    for name in ("year", "publication_date", "date"):
        if year := _YEAR.search(row.get(name, "")):
            row["year"] = year[0]
            break
    for article_id in values_by_column.get("article_ids", ()):
        if article_id.endswith(" [doi]"):
            row["doi"] = article_id.removesuffix(" [doi]")
    return row


def read_tagged(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for each reference of an export in the format `context.format`."""
    text, notes = context.read_text(stream)
    yield from notes
    dialect = _DIALECT_BY_FORMAT[context.format]
    # Concatenated exports have several byte order marks, and pasted ones have no-break spaces.
    text = text.replace("\ufeff", "").replace("\xa0", " ")
    parse = _parse_tabbed if text.lstrip().startswith("PT\t") else _parse_tagged
    yield from read_references(context, parse(text, dialect))


def _parse_tagged(text: str, dialect: _Dialect) -> Iterator[NumberedRow]:
    preamble, *tokens = dialect.tag_pattern.split("\n" + text)
    line_number = start_line_number = 1 + preamble.count("\n")
    fields: list[tuple[str, str]] = []
    for tag, value in zip(tokens[::2], tokens[1::2], strict=True):
        if tag == dialect.start_tag:
            if fields:
                yield start_line_number, _convert_fields(fields, dialect)
            fields = [(tag, value)]
            start_line_number = line_number
        elif fields and tag not in _WOS_END_TAGS:
            fields.append((tag, value))
        line_number += 1 + value.count("\n")
    if fields:
        yield start_line_number, _convert_fields(fields, dialect)
    else:
        yield 1, f"no record; expected a line with the tag {dialect.start_tag}"


def _parse_tabbed(text: str, dialect: _Dialect) -> Iterator[NumberedRow]:
    """Parse Web of Science's table, whose header has the tags. Its cells are never quoted."""
    tags: list[str] = []
    for line_number, line in enumerate(text.split("\n"), start=1):
        cells = line.rstrip().split("\t")
        if cells[0] == dialect.start_tag:
            tags = cells
        elif len(cells) > len(tags) > 0:
            yield line_number, f"expected at most {len(tags)} cells, got {len(cells)}"
        elif any(cells):
            yield line_number, _convert_fields(zip(tags, cells, strict=False), dialect)


def _convert_fields(fields: Iterable[tuple[str, str]], dialect: _Dialect) -> Row:
    values_by_column: dict[str, list[str]] = defaultdict(list)
    for tag, value in fields:
        values = value.split("\n") if tag in dialect.multiline_tags else [value]
        if tag in dialect.semicolon_tags:
            values = ";".join(values).split(";")
        column = dialect.column_by_tag.get(tag, tag)
        values_by_column[column] += (" ".join(value.split()) for value in values)
    return create_reference_row(values_by_column)
