"""The text and relationships of Office Open XML parts.

Tags match in any namespace, which covers Word, PowerPoint, Excel and their Strict variants.
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any, NamedTuple

from lxml import etree

from websom.readers.context import ReadContext
from websom.readers.formats.embedded_files import read_embedded_files
from websom.readers.formats.office_text import SUPERSCRIPT_END, SUPERSCRIPT_START, resolve_markers
from websom.readers.formats.package import Package, resolve_part_name
from websom.readers.headings import BLOCK_SEPARATOR, StructuredText, format_heading_marker
from websom.readers.records import ReadItem

CHUNK_MARKER = "\ufdd4"  # the position of an altChunk element

_IGNORED_TAGS = [
    f"{{*}}{tag}"
    for tag in (
        *("del", "moveFrom", "rPrChange", "pPrChange"),  # the state before a tracked change
        *("Fallback", "tabs", "tabLst", "rt", "rPh", "fld"),  # copies, tab stops, ruby and fields
        *("numCache", "numLit", "numDim"),  # the plotted values of a chart
    )
]
_TEXT_BY_TAG = {
    **dict.fromkeys(("p", "comment", "cm", "threadedComment", "v", "pt"), BLOCK_SEPARATOR),
    **dict.fromkeys(("tab", "ptab"), "\t"),
    **dict.fromkeys(("br", "cr"), "\n"),
    **dict.fromkeys(("t", "text", "sym"), ""),
    "noBreakHyphen": "-",
    "altChunk": CHUNK_MARKER,
}
_CONTENT_TAGS = [f"{{*}}{tag}" for tag in _TEXT_BY_TAG]
_TAGS_WITH_TEXT = frozenset(("t", "text", "v", "pt"))
# The relationship types of the parts whose text follows that of their source, in this order.
_TEXT_PART_TYPES = (
    *("drawing", "diagramData", "chart", "chartEx", "chartUserShapes", "footnotes", "endnotes"),
    *("notesSlide", "comments", "threadedComment", "header", "footer"),
)
_EMBEDDED_PART_TYPES = ("package", "oleObject")
_SYMBOL_FONT = dict(  # by the code in the Symbol font
    zip(
        b"abcdefghijklmnopqrstuvwxyzDFGLPQSWXY-<=>+\xa3\xb0\xb1\xb3\xb4\xb9\xbb\xae",
        "αβχδεφγηιϕκλµνοπθρστυϖωξψζΔΦΓΛΠΘΣΩΞΨ-<=>+≤°±≥\u00d7≠≈→",
        strict=True,
    )
)


class Relationship(NamedTuple):
    """A reference to another part. `type` is the last segment of its type URI."""

    type: str
    target_part: str


class OoxmlPackage(Package):
    """A Package whose parts refer to each other through relationships. Arguments are the same."""

    def __init__(self, context: ReadContext, stream: IO[bytes]) -> None:
        super().__init__(context, stream)
        self._visited_parts: set[str] = set()
        self._embedded_parts: list[str] = []

    def find_main_part(self, default: str) -> str:
        """Return the name of the main part, or `default` if the package declares none."""
        relationships = self.read_relationships("", ("officeDocument",)).values()
        return next((relationship.target_part for relationship in relationships), default)

    def read_relationships(self, part: str, types: Collection[str]) -> dict[str, Relationship]:
        """Return the internal relationships of `part` that have one of `types`, by id."""
        directory, base_name = posixpath.split(part)
        root = self.parse_optional_part(posixpath.join(directory, "_rels", f"{base_name}.rels"))
        relationships = {}
        for element in root.iter("{*}Relationship"):
            relationship_type = element.get("Type").rpartition("/")[2]
            if relationship_type in types and element.get("TargetMode") != "External":
                target_part = resolve_part_name(part, element.get("Target"))
                relationships[element.get("Id")] = Relationship(relationship_type, target_part)
        return relationships

    def extract_related_texts(self, part: str) -> list[StructuredText]:
        """Return the texts of the charts, notes, comments and similar parts reachable from `part`.

        Each part is visited once. Embedded files are recorded for `read_remaining_items`.
        """
        texts = []
        types = (*_TEXT_PART_TYPES, *_EMBEDDED_PART_TYPES)
        relationships = self.read_relationships(part, types).values()
        for part_type, target in sorted(relationships, key=lambda r: (types.index(r.type), r)):
            if target in self._visited_parts:
                continue
            self._visited_parts.add(target)
            if part_type in _EMBEDDED_PART_TYPES:
                if "/charts/" not in part:  # a chart's workbook repeats its labels
                    self._embedded_parts.append(target)
                continue
            root = self.parse_optional_part(target)
            _remove_threaded_comment_copies(root)
            text = extract_text(root).text
            if part_type.startswith("chart"):  # each series repeats the categories
                text = BLOCK_SEPARATOR.join(dict.fromkeys(text.split(BLOCK_SEPARATOR)))
            texts += [StructuredText(text), *self.extract_related_texts(target)]
        return [text for text in texts if text.text]

    def read_remaining_items(self) -> Iterator[ReadItem]:
        """Yield the Problems of the visited parts, and the items of their embedded files."""
        yield from self.problems
        files = map(self.read_embedded_file, self._embedded_parts)
        yield from read_embedded_files(self._context, files)


def remove_ignored_elements(root: Any) -> None:
    """Remove deleted, duplicated and generated content from the part `root`."""
    etree.strip_elements(root, *_IGNORED_TAGS, with_tail=False)


def extract_text(root: Any) -> StructuredText:
    """Return the text of the part `root`, which is modified."""
    remove_ignored_elements(root)
    return resolve_markers(extract_marked_text(root, {}))


def extract_marked_text(
    root: Any, level_by_paragraph: Mapping[Any, int], superscript_styles: Collection[str] = ()
) -> str:
    """Return the text of a part, as the input of `resolve_markers`.

    Args:
        root: The root element, after `remove_ignored_elements`. It is modified.
        level_by_paragraph: The level of each paragraph element that is a heading.
        superscript_styles: The ids of the character styles that are superscripts.
    """
    # A text box nests paragraphs in another one. An empty paragraph separates what follows it.
    for text_box in root.iter("{*}txbxContent"):
        etree.SubElement(text_box, "p")
    _mark_superscripts(root, superscript_styles)
    fragments = []
    for element in root.iter(*_CONTENT_TAGS):
        tag = element.tag.rpartition("}")[2]
        fragments.append(_TEXT_BY_TAG[tag])
        if tag in _TAGS_WITH_TEXT:
            fragments.append(element.text or "")
        elif tag == "sym":
            fragments.append(_decode_symbol(element))
        elif element in level_by_paragraph and has_text(element):
            fragments.append(format_heading_marker(level_by_paragraph[element]))
    return "".join(fragments)


def has_text(paragraph: Any) -> bool:
    """Return whether the element `paragraph` has text other than whitespace."""
    return any(text.strip() for text in paragraph.itertext("{*}t"))


def get_attribute(element: Any, name: str) -> str:
    """Return the attribute `name` in any namespace, or "" if it or `element` is missing."""
    items = () if element is None else element.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), "")


def get_relationship_id(element: Any) -> str:
    """Return the `r:id` attribute of `element`, which may also have an unqualified `id`."""
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def _mark_superscripts(root: Any, superscript_styles: Collection[str]) -> None:
    runs = {
        setting.getparent().getparent()
        for setting in root.iter("{*}vertAlign", *(["{*}rStyle"] if superscript_styles else []))
        if (value := get_attribute(setting, "val")) == "superscript" or value in superscript_styles
    }
    for baseline in root.xpath("descendant::*/@baseline") if "word" not in root.tag else ():
        if baseline[:1] not in "-0":  # DrawingML's offset, which is negative for a subscript
            runs.add(baseline.getparent().getparent())
    for run in runs:
        for text in run.iterchildren("{*}t"):
            text.text = SUPERSCRIPT_START + (text.text or "") + SUPERSCRIPT_END


def _decode_symbol(element: Any) -> str:
    """Return the character of a `w:sym`. A dingbat becomes a space."""
    if not (code := get_attribute(element, "char")):  # DrawingML's `a:sym` only names a font
        return ""
    is_symbol_font = get_attribute(element, "font") == "Symbol"
    return _SYMBOL_FONT.get(int(code, 16) & 0xFF, " ") if is_symbol_font else " "


def _remove_threaded_comment_copies(root: Any) -> None:
    """Excel repeats each thread, after a compatibility notice, as a comment by "tc=<id>"."""
    authors = enumerate(root.iterfind("{*}authors/{*}author"))
    author_ids = {str(index) for index, author in authors if (author.text or "").startswith("tc=")}
    for comment in root.findall("{*}commentList/{*}comment"):
        if comment.get("authorId") in author_ids:
            comment.clear()
