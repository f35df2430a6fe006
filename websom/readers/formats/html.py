"""The HTML reader, and the text extraction that mail, EPUB and table cells share."""

import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import IO

from selectolax.lexbor import LexborHTMLParser, LexborNode

from websom.readers.context import ReadContext
from websom.readers.headings import StructuredText, format_heading_marker, resolve_heading_markers
from websom.readers.records import ReadItem
from websom.readers.tabular.dates import parse_property_date

_IGNORED_TAGS = "script style template noscript svg iframe select rt"
_BLOCK_TAGS = """p div h1 h2 h3 h4 h5 h6 ul ol dl table section article aside header footer main
    figure figcaption caption address details summary form fieldset legend center hr blockquote"""
# Layout markers are inserted into the tree as text, so that one library call extracts everything.
_PARAGRAPH_BREAK, _LINE_BREAK, _PREFORMATTED, _QUOTE_START, _QUOTE_END = "\x01\x02\x03\x04\x05"
_ANY_MARKER = re.compile("[\x01-\x05]")
# For each tag, the markers before and after its element, or None to remove the element.
_MARKERS_BY_TAG = {
    **dict.fromkeys(_IGNORED_TAGS.split()),
    **dict.fromkeys(_BLOCK_TAGS.split(), (_PARAGRAPH_BREAK, _PARAGRAPH_BREAK)),
    **dict.fromkeys(("br", "li", "tr", "dt", "dd"), (_LINE_BREAK, "")),
    **dict.fromkeys(("td", "th", "button", "label", "sup"), (" ", "")),
    "pre": (_PARAGRAPH_BREAK + _PREFORMATTED, _PARAGRAPH_BREAK),
}
_MAIL_MARKERS_BY_TAG = _MARKERS_BY_TAG | {
    "div": (_LINE_BREAK, _LINE_BREAK),  # mail clients wrap each line in a div
    "blockquote": (_PARAGRAPH_BREAK + _QUOTE_START, _PARAGRAPH_BREAK + _QUOTE_END),
}
_MAX_QUOTE_DEPTH = 8
_NAVIGATION_SELECTOR = "nav,[role=navigation],.headerlink"
# The navigation of DocBook, Publican, Texinfo and common site themes, which predates <nav>.
_SITE_NAVIGATION_SELECTOR = (
    ".navheader,.navfooter,.docnav,.nav-panel,.navbar,.breadcrumb,.breadcrumbs,.skip-link,#banner"
)
_NAV_START_TAG = re.compile(r"<nav(?=[\s>])", re.IGNORECASE)
_NAV_END_TAG = re.compile(r"</nav\s*>", re.IGNORECASE)
_FOOTER_SELECTOR = "footer,.footer,#footer,[role=contentinfo]"
_SITE_NOTICE = re.compile(r"©|copyright|all rights reserved|powered by|created using", re.I)
_MAX_SITE_TEXT_LENGTH = 600  # without whitespace
_DECLARED_CHARSET = re.compile(
    rb"<!--.*?-->|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*[\"']?\s*([\w:.-]+)",
    re.IGNORECASE | re.DOTALL,
)
_MAX_DECLARATION_OFFSET = 8192
_SELF_CLOSING_RAW_TEXT_TAG = re.compile(
    r"<(title|script|style|textarea|iframe)\b[^<>]*/>", re.IGNORECASE
)
# A definition term with an anchor, as in an API reference, is a section below any heading.
_LEVEL_BY_TAG = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6, "dt": 7}
_MAX_ANCHOR_DISTANCE = 12  # in nodes before the heading
_MAX_SEARCHED_NODES = 100  # an unclosed heading can contain the rest of the page
_NON_SPACE = re.compile(r"\S")
_PERMALINK_SIGNS = frozenset("¶#§🔗⚓\u200b")
_LETTER = re.compile(r"[^\W\d_]")
_DATE_META_NAMES = ("date", "dc.date", "dcterms.date", "article:published_time")


def read_html(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document, with the author and date from the page's meta tags."""
    content = stream.read()
    markup, notes = context.read_text(io.BytesIO(content), find_declared_charset(content))
    tree = parse_html(markup)
    _remove_site_text(tree)
    meta = {
        (tag.attrs.get("name") or tag.attrs.get("property") or "").lower(): tag.attrs.get("content")
        for tag in (tree.head.css("meta") if tree.head else ())
    }
    dates = (parse_property_date(meta[name]) for name in _DATE_META_NAMES if name in meta)
    metadata = {"author": meta.get("author"), "date": next(filter(None, dates), "")}
    title = _get_element_text(tree, "head title")
    text, headings = extract_structured_text(tree)
    title = title or _get_element_text(tree, "h1")  # after extraction has removed the navigation
    yield context.make_document(text, title, metadata, headings=headings)
    yield from notes


def find_declared_charset(content: bytes) -> str | None:
    """Return the charset label of the meta tag or the XML declaration in `content`, or None."""
    labels = _DECLARED_CHARSET.findall(content, 0, _MAX_DECLARATION_OFFSET)
    label = next(filter(None, labels), b"").decode().lower()
    return label if label and not label.startswith(("utf-16", "utf-32")) else None  # it is ASCII


def parse_html(markup: str) -> LexborHTMLParser:
    """Parse HTML or XHTML `markup` into a tree."""
    # An HTML parser treats XHTML's <title/> as unclosed, and the whole page as its content.
    markup = _SELF_CLOSING_RAW_TEXT_TAG.sub("", markup)
    if len(_NAV_START_TAG.findall(markup)) > len(_NAV_END_TAG.findall(markup)):
        markup = _NAV_START_TAG.sub("<nav unclosed ", markup)
    return LexborHTMLParser(markup)


def _remove_site_text(tree: LexborHTMLParser) -> None:
    """Remove the link bars of a page, and a short footer with the site's legal notice."""
    for node in reversed(tree.css(f"{_SITE_NAVIGATION_SELECTOR},{_FOOTER_SELECTOR}")):
        if node.css_matches(_FOOTER_SELECTOR):
            is_short = _count_characters(node) <= _MAX_SITE_TEXT_LENGTH
            if is_short and _SITE_NOTICE.search(node.text()) and not node.css_first("h1,h2,main"):
                node.decompose(recursive=False)
        elif node.css_first("a"):
            _remove_navigation(node)


def _remove_navigation(node: LexborNode) -> None:
    """Remove `node`, or only its leading links if it is unclosed and so contains the content."""
    link_length = sum(map(_count_characters, node.css("a")))
    text_length = _count_characters(node) - link_length
    has_paragraphs = text_length > link_length and node.css_first("p,pre")
    is_long = text_length > max(_MAX_SITE_TEXT_LENGTH, link_length // 4)
    if not (has_paragraphs or is_long or node.css_first("main,article,[role=main],[unclosed]")):
        node.decompose(recursive=False)
        return
    for child in list(node.iter()):
        if _count_characters(child) > sum(map(_count_characters, child.css("a"))):
            break
        child.decompose(recursive=False)


def _count_characters(node: LexborNode) -> int:
    return sum(map(len, node.text().split()))


def extract_structured_text(tree: LexborHTMLParser) -> StructuredText:
    """Extract the text as `extract_text` does, with its headings and their anchors."""
    return resolve_heading_markers(_extract_text(tree, _MARKERS_BY_TAG, mark_headings=True))


def extract_text(tree: LexborHTMLParser, *, is_mail: bool = False) -> str:
    """Extract the visible text, without navigation.

    Args:
        tree: The parsed page. It is modified.
        is_mail: Treat each div as a line, and prefix the lines of a blockquote with ">".

    Returns:
        The paragraphs, separated by blank lines.
    """
    markers_by_tag = _MAIL_MARKERS_BY_TAG if is_mail else _MARKERS_BY_TAG
    return _extract_text(tree, markers_by_tag, mark_headings=False)


def _extract_text(
    tree: LexborHTMLParser,
    markers_by_tag: Mapping[str, tuple[str, str] | None],
    *,
    mark_headings: bool,
) -> str:
    if (body := tree.body) is None:
        return ""
    for node in reversed(body.css(_NAVIGATION_SELECTOR)):
        if node.tag == "a":
            node.decompose(recursive=False)
        else:
            _remove_navigation(node)
    # One traversal is three times as fast as a CSS selector that lists these tags.
    nodes = [(node, tag) for node in body.traverse() if (tag := node.tag or "") in markers_by_tag]
    if mark_headings:
        # In reverse, so that the search for an anchor meets no marker of an earlier heading.
        for node, tag in reversed(nodes):
            if tag in _LEVEL_BY_TAG:
                _mark_heading(node, tag)
    for node, tag in nodes:
        if not (markers := markers_by_tag[tag]):
            node.decompose(recursive=False)
            continue
        before, after = markers
        node.insert_before(before)
        if after:
            node.insert_after(after)
    return "\n\n".join(_iter_paragraphs(body.text()))


def _mark_heading(node: LexborNode, tag: str) -> None:
    """Insert a heading marker into `node` if it starts a section, and remove its permalink sign."""
    anchor = next(filter(None, map(_get_anchor, islice(node.traverse(), _MAX_SEARCHED_NODES))), "")
    if tag == "dt" and not (anchor and _has_text(node, _LETTER)):  # or a footnote's number
        return
    for link in [child for child in node.iter() if child.tag == "a"]:
        sign = link.first_child
        is_sign = (
            sign and sign.is_text_node and not sign.next and sign.text().strip() in _PERMALINK_SIGNS
        )
        if sign and is_sign and "#" in (link.attrs.get("href") or ""):
            sign.decompose()
    if (first_child := node.first_child) and _has_text(node):
        marker = format_heading_marker(_LEVEL_BY_TAG[tag], anchor or _find_preceding_anchor(node))
        first_child.insert_before(_PARAGRAPH_BREAK + marker)
        node.insert_after(_PARAGRAPH_BREAK)


def _find_preceding_anchor(node: LexborNode) -> str:
    """Return the anchor of a section that starts with `node`, or of an empty element before it."""
    sibling_anchor = ""
    for _ in range(_MAX_ANCHOR_DISTANCE):
        if previous := node.prev:
            node = previous
            if node.is_comment_node:
                continue
            if _has_text(node):
                break
            sibling_anchor = sibling_anchor or _get_anchor(node)
        elif (parent := node.parent) and parent.tag != "body":
            node = parent
            if anchor := _get_anchor(node):
                return anchor
        else:
            break
    return sibling_anchor


def _has_text(node: LexborNode, pattern: re.Pattern[str] = _NON_SPACE) -> bool:
    """Return whether `pattern` occurs in `node` or its first descendants."""
    nodes = islice(node.traverse(include_text=True), _MAX_SEARCHED_NODES)
    return any(pattern.search(descendant.text_content or "") for descendant in nodes)


def _get_anchor(node: LexborNode) -> str:
    if not node.is_element_node:
        return ""
    return node.id or (node.tag == "a" and node.attrs.get("name")) or ""


def _iter_paragraphs(marked_text: str) -> Iterator[str]:
    quote_depth = 0
    for block in marked_text.split(_PARAGRAPH_BREAK):
        if not block or block.isspace():
            continue
        if block[0] in (_QUOTE_START, _QUOTE_END):
            quote_depth += 1 if block[0] == _QUOTE_START else -1
            block = block[1:]
        if block[:1] == _PREFORMATTED:
            block = block[1:].replace(_LINE_BREAK, "\n").strip("\n").rstrip()
        elif _LINE_BREAK in block:
            lines = (" ".join(line.split()) for line in block.split(_LINE_BREAK))
            # A signature delimiter keeps its trailing space.
            block = "\n".join("-- " if line == "--" else line for line in lines if line)
        else:
            block = " ".join(block.split()) if "\n" in block or "\t" in block else block.strip()
        if block and quote_depth > 0:
            prefix = ">" * min(quote_depth, _MAX_QUOTE_DEPTH) + " "
            block = prefix + block.replace("\n", "\n" + prefix)
        if block:
            yield block


def _get_element_text(tree: LexborHTMLParser, selector: str) -> str:
    node = tree.css_first(selector)
    text = resolve_heading_markers(node.text()).text if node else ""
    return _ANY_MARKER.sub(" ", text).strip()
