"""The reader for OpenDocument text and presentations, and the text around a spreadsheet's cells."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import IO, Any

from lxml import etree

from websom.readers.context import ReadContext, UnreadableError, join_pages
from websom.readers.formats.embedded_files import read_embedded_files, read_with_embedded_items
from websom.readers.formats.office_text import (
    SUPERSCRIPT_END,
    SUPERSCRIPT_START,
    has_header_content,
    resolve_markers,
)
from websom.readers.formats.package import Package, resolve_part_name
from websom.readers.headings import (
    BLOCK_SEPARATOR,
    StructuredText,
    format_heading_marker,
    join_texts,
)
from websom.readers.records import ReadItem

_OFFICE, _TEXT, _STYLE, _TABLE, _PRESENTATION = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "text", "style", "table", "presentation")
)
_HREF = "{http://www.w3.org/1999/xlink}href"
# Authors and dates of comments, deleted text, footnote numbers, images, page numbers and ruby.
_IGNORED_TAGS = [
    "{http://purl.org/dc/elements/1.1/}*",
    *("{*}creator-initials", "{*}sender-initials", "{*}date-string", "{*}tracked-changes"),
    *("{*}note-citation", "{*}binary-data", "{*}page-number", "{*}ruby-text"),
]
_HEADER_FIELD_TAGS = [_TEXT + tag for tag in ("sheet-name", "file-name", "page-count", "time")]
_WHITESPACE_BY_TAG = {
    **dict.fromkeys(("p", "h"), BLOCK_SEPARATOR),
    **dict.fromkeys(("s", "frame", "desc"), " "),
    "tab": "\t",
    "line-break": "\n",
}
_SLIDE_TITLE_PATH = (
    f"{{*}}presentation/{{*}}page/{{*}}frame[@{_PRESENTATION}class='title']/{{*}}text-box"
)
_RAISED_POSITION = re.compile(r"super|\+?[1-9]")
_MANIFEST_PART = "META-INF/manifest.xml"
_CONTENT_PART = "content.xml"


def read_odf(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document, then the items of embedded files. Each slide is a page."""
    package = Package(context, stream)
    if _MANIFEST_PART in package and b"encryption-data" in package.read_part(_MANIFEST_PART):
        raise UnreadableError("encrypted")
    content = package.parse_part(_CONTENT_PART)
    styles = package.parse_optional_part("styles.xml")
    body = content.find("{*}body")
    etree.strip_elements(body, *_IGNORED_TAGS, with_tail=False)
    # Footnotes and comments move to the end, so that they do not interrupt their sentences.
    for note in body.findall("{*}text//{*}note-body") + body.findall("{*}text//{*}annotation"):
        etree.SubElement(body, "aside").extend(note)
    _mark_superscripts(content, styles)
    _mark_headings(body)
    _insert_slide_footers(body)
    embedded_items = _expand_objects(context, package, body)
    title, metadata = package.read_properties("meta.xml")
    slides = [_extract_text(slide) for slide in body.iterfind("{*}presentation/{*}page")]
    page_offsets = join_pages([slide.text for slide in slides])[1] if slides else ()
    parts = slides or [_extract_text(body), *map(StructuredText, _extract_headers(styles))]
    text, headings = join_texts(parts)
    yield from package.problems
    yield from read_with_embedded_items(
        lambda: context.make_document(text, title, metadata, page_offsets, headings), embedded_items
    )


def extract_sheet_annotations(
    context: ReadContext, stream: IO[bytes], sheet_names: Collection[str]
) -> tuple[list[str], Iterator[ReadItem]]:
    """Return the comments, shapes, charts and headers of an ODS file, and its embedded items.

    Args:
        context: The file that is being read.
        stream: Its seekable content.
        sheet_names: The sheets to include.
    """
    package = Package(context, stream)
    annotations = etree.Element("annotations")
    # Most spreadsheets have neither, and a tree of their cells would be large.
    if package.contains_bytes(_CONTENT_PART, (b":annotation", b"<draw:")):
        for sheet in package.parse_optional_part(_CONTENT_PART).iterfind("{*}body/*/{*}table"):
            if sheet.get(f"{_TABLE}name") in sheet_names:
                annotations.extend(sheet.findall("{*}shapes"))
                for cell in sheet.iter(f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"):
                    annotations.extend([child for child in cell if not child.tag.startswith(_TEXT)])
    etree.strip_elements(annotations, *_IGNORED_TAGS, with_tail=False)
    embedded_items = _expand_objects(context, package, annotations)
    styles = package.parse_optional_part("styles.xml")
    etree.strip_elements(styles, f"{_TEXT}date", f"{_TEXT}title", with_tail=False)  # placeholders
    texts = [_extract_text(annotations).text, *_extract_headers(styles)]
    return texts, chain(package.problems, embedded_items)


def _expand_objects(context: ReadContext, package: Package, root: Any) -> Iterator[ReadItem]:
    """Insert the charts and other OpenDocument objects. Return the items of all other objects."""
    file_parts = []
    for element in list(root.iter("{*}object", "{*}object-ole")):
        part = resolve_part_name("", element.get(_HREF, ""))
        if part in package:
            file_parts.append(part)
        elif part:
            body = package.parse_optional_part(f"{part}/{_CONTENT_PART}").findall("{*}body")
            element.extend(body)
            # In a chart, descriptions are cell addresses, and numbers are the plotted values.
            etree.strip_elements(element, "{*}desc", *_IGNORED_TAGS, with_tail=False)
            for cell in element.findall(f"*/{{*}}chart//*[@{_OFFICE}value-type='float']"):
                cell.clear()
    return read_embedded_files(context, map(package.read_embedded_file, file_parts))


def _extract_headers(styles: Any) -> list[str]:
    """Return the distinct paragraphs of the displayed headers and footers."""
    texts = []
    for region in styles.iterfind("{*}master-styles/{*}master-page/*"):
        is_header = etree.QName(region).localname.startswith(("header", "footer"))
        if is_header and region.get(f"{_STYLE}display") != "false":
            for paragraph in list(region.iter("{*}p", "{*}h")):
                has_page_number = paragraph.find(".//{*}page-number") is not None
                ignored_tags = (*_IGNORED_TAGS, *_HEADER_FIELD_TAGS)
                etree.strip_elements(paragraph, *ignored_tags, with_tail=False)
                text = _extract_text(paragraph).text
                paragraph.clear()  # so that the paragraphs of its text boxes are not repeated
                if has_header_content(text, has_page_number=has_page_number):
                    texts += text.split(BLOCK_SEPARATOR)
    return list(dict.fromkeys(texts))


def _insert_slide_footers(body: Any) -> None:
    for region in ("header", "footer"):
        declarations = body.iterfind(f"{{*}}presentation/{{*}}{region}-decl")
        text_by_name = {entry.get(f"{_PRESENTATION}name"): entry.text for entry in declarations}
        for slide in body.iterfind("{*}presentation/{*}page"):
            name = slide.get(f"{_PRESENTATION}use-{region}-name")
            etree.SubElement(slide, "p").text = text_by_name.get(name)


def _mark_superscripts(content: Any, styles: Any) -> None:
    style_names = {
        properties.getparent().get(f"{_STYLE}name")
        for container in (*content.findall("{*}automatic-styles"), *styles.findall("{*}styles"))
        for properties in container.iter("{*}text-properties")
        if _RAISED_POSITION.match(properties.get(f"{_STYLE}text-position", ""))
    }
    for span in content.iter("{*}span") if style_names else ():
        if span.get(f"{_TEXT}style-name") in style_names:
            span.text = SUPERSCRIPT_START + (span.text or "")
            span.tail = SUPERSCRIPT_END + (span.tail or "")


def _mark_headings(body: Any) -> None:
    """Insert a marker into each heading of a text, and into the title of each slide."""
    titles = body.iterfind(_SLIDE_TITLE_PATH)
    for element in [*body.iter("{*}h"), *titles]:
        if any(text.strip() for text in element.itertext()):
            level = element.get(f"{_TEXT}outline-level", "")
            marker = format_heading_marker(int(level) if level.isdecimal() else 1)
            element.text = marker + (element.text or "")


def _extract_text(root: Any) -> StructuredText:
    for element in root.iter(*(f"{{*}}{tag}" for tag in _WHITESPACE_BY_TAG)):
        whitespace = _WHITESPACE_BY_TAG[element.tag.rpartition("}")[2]]
        element.text = whitespace + (element.text or "")
        if whitespace == BLOCK_SEPARATOR:  # a paragraph continues after a nested text box
            element.tail = whitespace + (element.tail or "")
    return resolve_markers(etree.tostring(root, method="text", encoding="unicode"))
