"""The EPUB reader."""

from collections.abc import Iterator
from typing import IO

from websom.core.encoding import decode_text
from websom.readers.context import ReadContext, UnreadableError
from websom.readers.formats import html
from websom.readers.formats.package import Package, resolve_part_name
from websom.readers.headings import join_texts
from websom.readers.records import ReadItem

_CONTAINER_PART = "META-INF/container.xml"
_OPF_TYPE = "application/oebps-package+xml"
_ENCRYPTION_PART = "META-INF/encryption.xml"


def read_epub(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the chapters in spine order, and a Problem for each missing one."""
    package = Package(context, stream)
    # A container may list other renditions, such as a PDF, before the package document.
    rootfiles = package.parse_part(_CONTAINER_PART).iter("{*}rootfile")
    opf_part = min(rootfiles, key=lambda entry: entry.get("media-type") != _OPF_TYPE).get(
        "full-path"
    )
    opf = package.parse_part(opf_part)
    part_by_id = {
        item.get("id"): resolve_part_name(opf_part, item.get("href"))
        for item in opf.iter("{*}item")
    }
    chapters = [part_by_id.get(entry.get("idref"), "") for entry in opf.iter("{*}itemref")]
    if _ENCRYPTION_PART in package:  # a book without DRM has it too, for obfuscated fonts
        references = package.parse_part(_ENCRYPTION_PART).iter("{*}CipherReference")
        if any(resolve_part_name("", entry.get("URI")) in chapters for entry in references):
            raise UnreadableError("encrypted")
    texts = []
    for chapter in dict.fromkeys(chapters):
        if chapter in package:
            content = package.read_part(chapter)
            markup = decode_text(content, declared=html.find_declared_charset(content))
            texts.append(html.extract_structured_text(html.parse_html(markup)))
        else:
            yield context.make_problem(f"damaged: its chapter {chapter} is missing")
    title, metadata = package.read_properties(opf_part)
    yield from package.problems
    text, headings = join_texts(part for part in texts if part.text)
    yield context.make_document(text, title, metadata, headings=headings)
