"""Readers for DOCX and PPTX: Office Open XML packages, which are ZIP archives of XML parts."""

import re
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import IO, Any

from websom.document import Document
from websom.readers.context import ReadContext, join_pages
from websom.readers.formats.embedded_files import read_embedded_files, read_with_embedded_items
from websom.readers.formats.office_text import resolve_markers
from websom.readers.formats.ooxml_parts import (
    CHUNK_MARKER,
    OoxmlPackage,
    extract_marked_text,
    get_attribute,
    get_relationship_id,
    has_text,
    remove_ignored_elements,
)
from websom.readers.headings import StructuredText, join_texts
from websom.readers.records import ReadItem

_PROPERTIES_PART = "docProps/core.xml"
# Word stores the English names of its built-in styles in every language.
_HEADING_STYLE_NAME = re.compile(r"heading ?([1-9])|title", re.IGNORECASE)
_BODY_LEVEL = 10  # the one-based outline level of a paragraph that is no heading
_MAX_STYLE_DEPTH = 20
_TITLE_PLACEHOLDER_TYPES = ("title", "ctrTitle")


def read_docx(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the body and its related parts, then the items of embedded files."""
    package = OoxmlPackage(context, stream)
    main_part = package.find_main_part(default="word/document.xml")
    texts = yield from _read_body(context, package, main_part)
    texts += dict.fromkeys(package.extract_related_texts(main_part))
    text, headings = join_texts(part for part in texts if part.text)
    title, metadata = package.read_properties(_PROPERTIES_PART)
    yield from read_with_embedded_items(
        lambda: context.make_document(text, title, metadata, headings=headings),
        package.read_remaining_items(),
    )


def read_pptx(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document with a page for each slide, then the items of embedded files."""
    package = OoxmlPackage(context, stream)
    main_part = package.find_main_part(default="ppt/presentation.xml")
    relationships = package.read_relationships(main_part, ("slide",))
    slides = []
    for entry in package.parse_part(main_part).iterfind("{*}sldIdLst/{*}sldId"):
        slide_part = relationships[get_relationship_id(entry)].target_part
        root = package.parse_part(slide_part)
        remove_ignored_elements(root)
        body = resolve_markers(extract_marked_text(root, _find_slide_titles(root)))
        texts = [body, *package.extract_related_texts(slide_part)]
        slides.append(join_texts(part for part in texts if part.text))
    title, metadata = package.read_properties(_PROPERTIES_PART)
    text, page_offsets = join_pages([slide.text for slide in slides])
    headings = join_texts(slides).headings
    yield from read_with_embedded_items(
        lambda: context.make_document(text, title, metadata, page_offsets, headings),
        package.read_remaining_items(),
    )


def _read_body(
    context: ReadContext, package: OoxmlPackage, main_part: str
) -> Generator[ReadItem, None, list[StructuredText]]:
    """Return the body's texts in order, and yield the Problems and Notes of its altChunks.

    An altChunk element inserts the text of another part, such as an HTML or RTF file, in the body.
    """
    root = package.parse_part(main_part)
    remove_ignored_elements(root)
    style_by_id = _load_styles(package, main_part, root)
    superscript_styles = {
        style_id
        for style_id, style in style_by_id.items()
        if get_attribute(style.find("{*}rPr/{*}vertAlign"), "val") == "superscript"
    }
    level_by_paragraph = _find_docx_headings(root, style_by_id)
    marked_text = extract_marked_text(root, level_by_paragraph, superscript_styles)
    first_section, *sections = marked_text.split(CHUNK_MARKER)
    texts = [resolve_markers(first_section)]
    chunks = package.read_relationships(main_part, ("aFChunk", "afChunk")) if sections else {}
    for element, section in zip(root.iter("{*}altChunk"), sections, strict=False):
        chunk = chunks.get(get_relationship_id(element))
        file = package.read_embedded_file(chunk.target_part if chunk else "")
        for item in read_embedded_files(context, [file]):
            if isinstance(item, Document):
                texts.append(StructuredText(item.text, item.headings))
            else:
                yield item
        texts.append(resolve_markers(section))
    return texts


def _load_styles(package: OoxmlPackage, main_part: str, root: Any) -> dict[str, Any]:
    """Return the style elements by id. They are not parsed if `root` refers to none."""
    if next(root.iter("{*}pStyle", "{*}rStyle"), None) is None:
        return {}
    return {
        get_attribute(style, "styleId"): style
        for relationship in package.read_relationships(main_part, ("styles",)).values()
        for style in package.parse_optional_part(relationship.target_part).iterfind("{*}style")
    }


def _find_slide_titles(slide: Any) -> dict[Any, int]:
    """Return level 1 for the first paragraph of each title placeholder."""
    return {
        paragraph: 1
        for shape in slide.iter("{*}sp")
        if (placeholder := shape.find("{*}nvSpPr/{*}nvPr/{*}ph")) is not None
        and placeholder.get("type") in _TITLE_PLACEHOLDER_TYPES
        and (paragraph := next(filter(has_text, shape.iter("{*}p")), None)) is not None
    }


def _find_docx_headings(root: Any, style_by_id: dict[str, Any]) -> dict[Any, int]:
    """Return the level of each paragraph that has an outline level, directly or by its style."""
    level_by_paragraph = {}
    get_style_level = _create_style_level_getter(style_by_id)
    # The schema puts outlineLvl after pStyle, so direct formatting overrides the style.
    for setting in root.iter("{*}pStyle", "{*}outlineLvl"):
        if setting.tag.endswith("pStyle"):
            level = get_style_level(get_attribute(setting, "val"))
        else:
            level = _parse_outline_level(setting)
        level_by_paragraph[setting.getparent().getparent()] = level
    return {element: level for element, level in level_by_paragraph.items() if level < _BODY_LEVEL}


def _create_style_level_getter(style_by_id: dict[str, Any]) -> Callable[[str], int]:
    """Return a function from a style id to its outline level, which follows inheritance."""

    @cache
    def get_style_level(style_id: str) -> int:
        for _ in range(_MAX_STYLE_DEPTH):
            if (style := style_by_id.get(style_id)) is None:
                return _parse_style_name(style_id)
            if (setting := style.find("{*}pPr/{*}outlineLvl")) is not None:
                return _parse_outline_level(setting)
            level = _parse_style_name(get_attribute(style.find("{*}name"), "val"))
            if level < _BODY_LEVEL:
                return level
            style_id = get_attribute(style.find("{*}basedOn"), "val")
        return _BODY_LEVEL

    return get_style_level


def _parse_style_name(name: str) -> int:
    match = _HEADING_STYLE_NAME.fullmatch(name)
    return int(match[1] or 1) if match else _BODY_LEVEL


def _parse_outline_level(setting: Any) -> int:
    value = get_attribute(setting, "val")
    return int(value) + 1 if value.isdecimal() else _BODY_LEVEL
