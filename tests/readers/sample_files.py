"""Generators for the content of a file in each format. The readers' benchmark uses them too."""

import csv
import io
import json
import tarfile
import zipfile
from email.message import EmailMessage
from html import escape

import docx
import openpyxl
import pptx
import pyarrow
import pyarrow.parquet
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

ODF_URN = "urn:oasis:names:tc:opendocument:xmlns"
DUBLIN_CORE_NAMESPACE = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'
TITLE_ONLY_LAYOUT = 5


def save_to_bytes(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def make_zip(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(members, mode="w:gz"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            encoded = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size = len(encoded)
            archive.addfile(info, io.BytesIO(encoded))
    return buffer.getvalue()


def make_pdf(pages, title="untitled", password=None):
    """Each page is a text with explicit line breaks, or None for a scanned image."""
    canvas = Canvas(buffer := io.BytesIO(), encrypt=password)
    canvas.setTitle(title)
    for page in pages:
        if page is None:
            canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 500, 800)
        else:
            text_object = canvas.beginText(40, 800)
            text_object.textLines(page)
            canvas.drawText(text_object)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def make_docx(paragraphs, title=""):
    document = docx.Document()
    document.core_properties.title = title
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return save_to_bytes(document.save)


def make_pptx(texts, notes=""):
    presentation = pptx.Presentation()
    for text in texts:
        slide = presentation.slides.add_slide(presentation.slide_layouts[TITLE_ONLY_LAYOUT])
        slide.shapes.title.text = text
        if notes:
            slide.notes_slide.notes_text_frame.text = notes
    return save_to_bytes(presentation.save)


def wrap_in_tags(tag, paragraphs):
    return "".join(f"<{tag}>{escape(paragraph)}</{tag}>" for paragraph in paragraphs)


def make_odt(body, title=""):
    namespaces = (
        f'xmlns:office="{ODF_URN}:office:1.0" xmlns:text="{ODF_URN}:text:1.0" '
        f"{DUBLIN_CORE_NAMESPACE}"
    )
    return make_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.text",
            "content.xml": f"<office:document-content {namespaces}><office:body><office:text>"
            f"{body}</office:text></office:body></office:document-content>",
            "meta.xml": f"<office:meta {namespaces}><dc:title>{title}</dc:title></office:meta>",
        }
    )


def make_epub(chapters, title="", extra_members=()):
    """The chapters' file names sort in reverse reading order."""
    names = [f"part {number:04}.xhtml" for number in range(len(chapters), 0, -1)]
    items = "".join(f'<item id="{name}" href="{name.replace(" ", "%20")}"/>' for name in names)
    spine = "".join(f'<itemref idref="{name}"/>' for name in names)
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{}</body></html>'
    return make_zip(
        {
            "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
            "b/book.opf": f"<package {DUBLIN_CORE_NAMESPACE}><dc:title>{title}</dc:title>"
            f"<manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"b/{name}": page.format(body) for name, body in zip(names, chapters, strict=True)},
            **dict(extra_members),
        }
    )


def make_mail(subject, text, html=None, attachments=()):
    message = EmailMessage()
    message["From"] = "Front Desk <desk@example.org>"
    message["Subject"] = subject
    message["Date"] = "Tue, 05 Mar 2024 09:30:00 +0100"
    message.set_content(text)
    if html:
        message.add_alternative(html, subtype="html")
    for name, payload in dict(attachments).items():
        message.add_attachment(payload, "application", "octet-stream", filename=name)
    return message.as_bytes()


def make_mbox(messages):
    separator = b"From desk@example.org Tue Mar  5 09:30:00 2024\n"
    return b"".join(separator + message + b"\n" for message in messages)


def make_csv(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def make_workbook(sheets, hidden=()):
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    return save_to_bytes(workbook.save)


def make_jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def make_parquet(rows):
    table = pyarrow.Table.from_pylist(rows)
    return save_to_bytes(lambda stream: pyarrow.parquet.write_table(table, stream))
