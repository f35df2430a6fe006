"""Reads the form values, comments and attached files of a PDF."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from websom.core.encoding import normalize_text
from websom.readers.attachments import Attachment

_TEXTLESS_SUBTYPES = (pdfium_c.FPDF_ANNOT_LINK, pdfium_c.FPDF_ANNOT_POPUP)
_BUTTON_TYPES = (pdfium_c.FPDF_FORMFIELD_CHECKBOX, pdfium_c.FPDF_FORMFIELD_RADIOBUTTON)


def read_annotations(page: Any, attachments: list[Any]) -> list[str]:
    """Read the annotations of a page.

    Args:
        page: An open PdfPage.
        attachments: The PdfAttachment of each file on the page is appended to it.

    Returns:
        The distinct form values and comments.
    """
    texts = []
    for index in range(pdfium_c.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium_c.FPDFPage_GetAnnot(page.raw, index)
        subtype = pdfium_c.FPDFAnnot_GetSubtype(annotation)
        if subtype == pdfium_c.FPDF_ANNOT_WIDGET:
            texts.append(_read_field(page.pdf.formenv, annotation))
        elif subtype not in _TEXTLESS_SUBTYPES:
            texts.append(_read_string(pdfium_c.FPDFAnnot_GetStringValue, annotation, b"Contents"))
            if attachment := pdfium_c.FPDFAnnot_GetFileAttachment(annotation):
                attachments.append(pdfium.PdfAttachment(attachment, page.pdf))
        pdfium_c.FPDFPage_CloseAnnot(annotation)
    return list(dict.fromkeys(filter(None, texts)))


def iter_attachments(pdf: Any, page_attachments: list[Any]) -> Iterator[Attachment]:
    """Yield the files that are attached to the open PdfDocument `pdf`, then `page_attachments`."""
    seen = set()
    for attachment in (*map(pdf.get_attachment, range(pdf.count_attachments())), *page_attachments):
        name = _read_string(pdfium_c.FPDFAttachment_GetName, attachment)
        content: bytes | str
        try:
            content = bytes(attachment.get_data())
        except pdfium.PdfiumError:
            content = "an attachment that is not embedded in the file"
        if (key := (name, hash(content))) not in seen:
            seen.add(key)
            yield name, content


def _read_field(form: Any, widget: Any) -> str:
    """Return the value of a form field, or the label of a checked button. Passwords are omitted."""
    if form is None:  # tools that merge PDFs keep the widgets and drop the form
        is_text = _read_string(pdfium_c.FPDFAnnot_GetStringValue, widget, b"FT") != "Btn"
        pdfium_c.FPDFAnnot_GetNumberValue(widget, b"Ff", number := ctypes.c_float())
        is_text &= not int(number.value) & pdfium_c.FPDF_FORMFLAG_TEXT_PASSWORD
        return _read_string(pdfium_c.FPDFAnnot_GetStringValue, widget, b"V") if is_text else ""
    if pdfium_c.FPDFAnnot_GetFormFieldFlags(form, widget) & pdfium_c.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    value = _read_string(pdfium_c.FPDFAnnot_GetFormFieldValue, form, widget)
    if pdfium_c.FPDFAnnot_GetFormFieldType(form, widget) not in _BUTTON_TYPES:
        return value
    if not pdfium_c.FPDFAnnot_IsChecked(form, widget):
        return ""
    label = _read_string(pdfium_c.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    return f"{label}: {value}" if label else value


def _read_string(get_string: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function whose last parameters are a UTF-16 buffer and its size in bytes."""
    size = get_string(*arguments, None, 0)
    get_string(*arguments, buffer := (pdfium_c.FPDF_WCHAR * (size // 2))(), size)
    return normalize_text(bytes(buffer).decode("utf-16-le", "replace")).strip("\0 \n")
