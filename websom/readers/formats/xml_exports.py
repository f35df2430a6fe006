"""Readers for XML files that hold many records: EndNote, PubMed and Evernote exports."""

import base64
import re
from collections.abc import Iterator
from typing import IO, Any

from lxml import etree

from websom.readers.context import ReadContext
from websom.readers.formats.entries import Entry, read_entries
from websom.readers.records import ReadItem
from websom.readers.tabular.row_ids import compute_content_hash
from websom.readers.tabular.rows import NumberedRow
lazy from websom.readers.formats import bibliography, html

# For each record element, the XPath of each column.
_PATHS_BY_RECORD_TAG = {
    "record": {
        "key": "rec-number",
        "type": "ref-type/@name",
        "title": "titles/title",
        "abstract": "abstract",
        "authors": "contributors/authors/author",
        "editors": "contributors/secondary-authors/author",
        "year": "dates/year",
        "publication_date": "dates/pub-dates/date",
        "journal": "titles/secondary-title | periodical/full-title",
        "short_title": "titles/short-title",
        "keywords": "keywords/keyword",
        "doi": "electronic-resource-num",
        "url": "urls//url",
        "addresses": "auth-address",
        "remarks": "notes | research-notes",
        "accession_number": "accession-num",
        **{tag: tag for tag in ("volume", "number", "pages", "publisher", "isbn", "language")},
    },
    "PubmedArticle": {
        "pmid": "*/PMID",
        "type": ".//PublicationType",
        "title": "*/Article/ArticleTitle | */ArticleTitle",
        "booktitle": "*/Book/BookTitle",
        "abstract": ".//AbstractText",
        "authors": ".//Author",
        "addresses": ".//Affiliation",
        "year": ".//PubDate/Year | .//PubDate/MedlineDate",
        "journal": ".//Journal/Title",
        "keywords": ".//Keyword",
        "mesh_keywords": ".//DescriptorName",
        "doi": "*/ArticleIdList/ArticleId[@IdType='doi']",
        "volume": ".//JournalIssue/Volume",
        "number": ".//JournalIssue/Issue",
        "pages": ".//MedlinePgn",
        "language": ".//Language",
    },
}
_PATHS_BY_RECORD_TAG["PubmedBookArticle"] = _PATHS_BY_RECORD_TAG["PubmedArticle"]
_ENCRYPTED_SECTION = re.compile(r"<en-crypt\b[^<]*</en-crypt>")


def read_references(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for each reference of an EndNote or PubMed XML file."""
    return bibliography.read_references(context, _iter_reference_rows(stream))


def read_evernote(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield a Document for each note of an ENEX file, and the items of its attachments."""
    return read_entries(context, map(_convert_note, _iter_elements(stream, "note")))


def _iter_elements(stream: IO[bytes], *tags: str) -> Iterator[Any]:
    """Yield each element with one of `tags`, and release it. Entities are not resolved."""
    for _, element in etree.iterparse(stream, tag=tags, resolve_entities=False, huge_tree=True):
        yield element
        element.clear()


def _iter_reference_rows(stream: IO[bytes]) -> Iterator[NumberedRow]:
    try:
        for record in _iter_elements(stream, *_PATHS_BY_RECORD_TAG):
            values_by_column = {
                column: [_extract_value(node) for node in record.xpath(path)]
                for column, path in _PATHS_BY_RECORD_TAG[record.tag].items()
            }
            yield record.sourceline, bibliography.create_reference_row(values_by_column)
    except etree.XMLSyntaxError as error:
        yield error.lineno or 1, f"the rest of the file is not read: {error.msg}"


def _extract_value(node: Any) -> str:
    if isinstance(node, str):  # an attribute
        return str(node)
    if node.tag == "Author":
        return ", ".join(node.xpath("(LastName | ForeName | CollectiveName)/text()"))
    return " ".join("".join(node.itertext()).split())


def _convert_note(note: Any) -> Entry:
    markup, encrypted_count = _ENCRYPTED_SECTION.subn("", note.findtext("content", ""))
    title = note.findtext("title", "")
    created = note.findtext("created", "").strip()
    return Entry(
        key=compute_content_hash([title, created]),  # an export has no note ids
        title=title,
        body=html.extract_structured_text(html.parse_html(markup)),
        metadata={
            "date": re.sub(r"^(\d{4})(\d\d)(\d\d)T.*", r"\1-\2-\3", created),
            "author": note.findtext("note-attributes/author"),
            "url": note.findtext("note-attributes/source-url"),
            "tags": [tag.text for tag in note.iterfind("tag") if tag.text],
        },
        attachments=[
            *map(_convert_resource, note.iterfind("resource")),
            *[("section", "encrypted")] * encrypted_count,
        ],
    )


def _convert_resource(resource: Any) -> tuple[str, bytes | str]:
    subtype = resource.findtext("mime", "").rpartition("/")[2]
    name = resource.findtext("resource-attributes/file-name") or f"attachment.{subtype}"
    try:
        return name, base64.b64decode(resource.findtext("data", ""))
    except ValueError:
        return name, "damaged: not valid Base64"
