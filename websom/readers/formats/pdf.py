"""The PDF reader, based on PDFium."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import IO, Any

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from websom.readers.attachments import read_attachments
from websom.readers.context import ReadContext, UnreadableError, join_pages
from websom.readers.formats.pdf_annotations import iter_attachments, read_annotations
from websom.readers.formats.pdf_bookmarks import locate_bookmarks, read_bookmarks
from websom.readers.formats.pdf_hyphenation import dehyphenate_pages
from websom.readers.formats.pdf_layout import PageText
from websom.readers.headings import BLOCK_SEPARATOR
from websom.readers.ocr import OCR_DPI, OCR_HINT, compute_scale, encode_page, page_recognizer
from websom.readers.records import ReadItem
from websom.readers.tabular.column_names import format_name_list
from websom.readers.tabular.dates import parse_property_date
from websom.readers.titles import choose_title

_PDF_DATE = re.compile(r"^(?:D:)?(\d{4})(\d\d)(\d\d).*")
_ENCRYPTION_ERRORS = (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY)
_MAX_LISTED_PAGES = 10
_POINTS_PER_INCH = 72
_MIN_OUTLINED_GLYPHS = 100  # some print drivers draw each glyph as a path
_MAX_STAMP_CHARS, _MAX_WATERMARK_CHARS = 400, 60
_MIN_SCAN_COVERAGE = 0.5  # the fraction of a stamped page that its images cover
_MARGIN_FRACTION = 0.12
# Missing spaces are sought harder on the first pages, and after a page that has some.
_FULLY_PROBED_PAGES, _MAX_PROBE_COUNT = 3, 8


@dataclass
class _Page:
    text: str = ""
    annotations: list[str] = field(default_factory=list)
    is_scanned: bool = False
    has_missing_spaces: bool = False
    is_damaged: bool = False


def read_pdf(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document with pages and headings, Problems for unread pages, and attachments."""
    try:
        pdf = pdfium.PdfDocument(stream)
    except pdfium.PdfiumError as error:
        is_encrypted = error.err_code in _ENCRYPTION_ERRORS
        raise UnreadableError("encrypted" if is_encrypted else "damaged: not a valid PDF") from None
    with closing(pdf):
        if pdf.get_formtype() == pdfium_c.FORMTYPE_XFA_FULL:
            yield context.make_problem("the values of an XFA form; print it to a new PDF", False)
        elif pdf.get_formtype() == pdfium_c.FORMTYPE_ACRO_FORM:
            pdf.init_forms()
        attachments: list[Any] = []
        pages: list[_Page] = []
        for index in range(len(pdf)):
            needs_full_probe = index < _FULLY_PROBED_PAGES or pages[-1].has_missing_spaces
            pages.append(
                _read_page(pdf, index, attachments, _MAX_PROBE_COUNT if needs_full_probe else 1)
            )
        if context.options.ocr:
            _recognize_scans(pdf, pages, context.options.ocr)
        date = parse_property_date(_PDF_DATE.sub(r"\1-\2-\3", _read_property(pdf, "CreationDate")))
        yield from _convert_pages(context, pdf, pages, date)
        yield from read_attachments(context, iter_attachments(pdf, attachments), date)


def _convert_pages(
    context: ReadContext, pdf: Any, pages: list[_Page], date: str
) -> Iterator[ReadItem]:
    if damaged := _format_page_numbers([page.is_damaged for page in pages]):
        yield context.make_problem(f"damaged pages: {damaged}")
    scanned = _format_page_numbers([page.is_scanned for page in pages])
    advice = "tesseract failed on" if context.options.ocr else OCR_HINT
    if not _has_content(pages):
        yield context.make_problem(f"scanned; {advice} it" if scanned else "no text")
        return
    if scanned:
        cause = f"{advice} the pages that are images, perhaps scanned: {scanned}"
        yield context.make_problem(cause, failed=bool(context.options.ocr))
    page_texts = [
        BLOCK_SEPARATOR.join(filter(None, (text, *page.annotations)))
        for text, page in zip(dehyphenate_pages([page.text for page in pages]), pages, strict=True)
    ]
    text, page_offsets = join_pages(page_texts)
    headings = locate_bookmarks(read_bookmarks(pdf), page_texts, page_offsets)
    # The first paragraph of a page is often a running header, so it is not taken for a title.
    head, _ = join_pages([page.replace(BLOCK_SEPARATOR, "\n") for page in page_texts[:3]])
    title = choose_title(_read_property(pdf, "Title"), head, context.name)
    metadata = {"author": _read_property(pdf, "Author"), "date": date}
    yield context.make_document(text, title, metadata, page_offsets, headings)


def _format_page_numbers(mask: list[bool]) -> str:
    numbers = [str(number) for number, is_selected in enumerate(mask, 1) if is_selected]
    return format_name_list(numbers, _MAX_LISTED_PAGES) if numbers else ""


def _has_content(pages: list[_Page]) -> bool:
    """Return whether there is any text but a stamp that is repeated or names a scanner."""
    if any(page.annotations or (page.text and not page.is_scanned) for page in pages):
        return True
    stamps = [re.sub(r"\d+", "", page.text).lower() for page in pages if page.text]
    return len(set(stamps)) > 1 or (len(stamps) == 1 and "scan" not in stamps[0])


def _read_property(pdf: Any, name: str) -> str:
    try:
        return str(pdf.get_metadata_value(name)).strip("\0 ")
    except UnicodeDecodeError:
        return ""


def _read_page(pdf: Any, index: int, attachments: list[Any], probe_count: int) -> _Page:
    try:
        with closing(pdf[index]) as page:
            text_page = page.get_textpage()
            page_text = PageText(text_page, probe_count)
            text = page_text.extract_text()
            is_scanned = len(text) <= _MAX_STAMP_CHARS and _is_scanned(page, text_page, text)
            return _Page(
                text, read_annotations(page, attachments), is_scanned, page_text.has_missing_spaces
            )
    except pdfium.PdfiumError:
        return _Page(is_damaged=True)


def _is_scanned(page: Any, text_page: Any, text: str) -> bool:
    """Return whether the content of `page` is a picture, and `text` at most a stamp on it."""
    objects = list(page.get_objects())
    images = [item for item in objects if item.type == pdfium_c.FPDF_PAGEOBJ_IMAGE]
    if not text:
        return bool(images) or len(objects) >= _MIN_OUTLINED_GLYPHS
    left, bottom, right, top = page.get_bbox()
    width, height = right - left, top - bottom
    if sum(map(_compute_area, images)) < _MIN_SCAN_COVERAGE * width * height:
        return False
    render_modes = map(pdfium_c.FPDFTextObj_GetTextRenderMode, objects)
    if pdfium_c.FPDF_TEXTRENDERMODE_INVISIBLE in render_modes:
        return False  # the text layer of an earlier OCR
    if len(text) <= _MAX_WATERMARK_CHARS and page.get_width() < page.get_height():  # not a slide
        return True
    x_margin, y_margin = _MARGIN_FRACTION * width, _MARGIN_FRACTION * height
    body = left + x_margin, bottom + y_margin, right - x_margin, top - y_margin
    return not text_page.get_text_bounded(*body).strip()


def _compute_area(image: Any) -> float:
    """Return the area of an image object on its page, through the forms that contain it."""
    area = 1.0
    while image is not None:
        matrix = image.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        image = image.container
    return area


def _recognize_scans(pdf: Any, pages: list[_Page], models: str) -> None:
    """Add the recognized text to each scanned page, and clear `is_scanned` unless OCR fails."""
    scans = {index: page for index, page in enumerate(pages) if page.is_scanned}
    texts = page_recognizer.get()(models, len(scans), (_render_page(pdf, i) for i in scans))
    for page, text in zip(scans.values(), texts, strict=True):
        if text is not None:
            stamp = [line for line in page.text.splitlines() if line not in text]
            page.text = BLOCK_SEPARATOR.join([text, *stamp]).strip()
            page.is_scanned = False


def _render_page(pdf: Any, index: int) -> bytes:
    with closing(pdf[index]) as page:
        scale = compute_scale(page.get_width(), page.get_height(), OCR_DPI / _POINTS_PER_INCH)
        bitmap = page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
        return encode_page(bitmap.to_pil())
