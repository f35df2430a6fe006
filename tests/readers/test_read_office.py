"""The secondary parts of office documents: notes, charts, headers and embedded files."""

import io
import struct
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from read_results import ReadResult, read_directory, read_file, read_path, write_files
from sample_files import (
    ODF_URN,
    make_csv,
    make_docx,
    make_epub,
    make_odt,
    make_pptx,
    make_zip,
    save_to_bytes,
)

from websom.readers import list_files, plan_splits, read_splits
from websom.readers.tabular.row_ids import FloatIdOptions

WORD_NAMESPACES = 'xmlns="urn:word" xmlns:r="urn:relationships"'
ODF_NAMESPACES = 'xmlns:xlink="http://www.w3.org/1999/xlink" ' + " ".join(
    f'xmlns:{name}="{ODF_URN}:{name}:1.0"' for name in ("office", "text", "style", "draw")
)
FIXTURES = Path(__file__).with_name("fixtures")  # saved by LibreOffice 7.4
REMARK = "The figures were revised after the second survey of the growers."


def make_word_package(body, related_parts=()):
    """Each related part is a (relationship type, name, content) tuple. Its name is also its id."""
    relationships = "".join(
        f'<Relationship Id="{name}" Type="urn:/{part_type}" Target="{name}"/>'
        for part_type, name, _ in related_parts
    )
    return make_zip(
        {
            "word/document.xml": f"<document {WORD_NAMESPACES}>{body}</document>",
            "word/_rels/document.xml.rels": f"<Relationships>{relationships}</Relationships>",
            **{f"word/{name}": content for _, name, content in related_parts},
        }
    )


def make_paragraph(text):
    return f"<p><r><t>{text}</t></r></p>"


@pytest.mark.parametrize(
    ("before", "superscript", "after", "expected"),
    [
        ("study", "12", ".", "study 12."),
        ("", "1", "Department", "1 Department"),
        ("Smith", "a,b", "", "Smith a,b"),
        ("10", "6", " cells", "10 6 cells"),
        ("21", "st", " May", "21st May"),
        ("5 km", "2", "", "5 km2"),
        ("Ca", "2+", " ions", "Ca2+ ions"),
    ],
)
def test_superscript_is_separated_unless_part_of_word(
    tmp_path, before, superscript, after, expected
):
    document = docx.Document()
    paragraph = document.add_paragraph(before)
    for character in superscript:
        paragraph.add_run(character).font.superscript = True
    paragraph.add_run(after)
    presentation = pptx.Presentation(io.BytesIO(make_pptx([""])))
    paragraph = presentation.slides[0].shapes.title.text_frame.paragraphs[0]
    for text, baseline in ((before, "0"), (superscript, "30000"), (after, "-25000")):
        run = paragraph.add_run()
        run.text = text
        run.font._element.set("baseline", baseline)
    odf_content = (
        f'<c {ODF_NAMESPACES}><office:automatic-styles><style:style style:name="T">'
        '<style:text-properties style:text-position="super 58%"/></style:style>'
        f'</office:automatic-styles><office:body><text:p>{before}<text:span text:style-name="T">'
        f"{superscript}</text:span>{after}</text:p></office:body></c>"
    )
    files = {
        "a.docx": save_to_bytes(document.save),
        "a.pptx": save_to_bytes(presentation.save),
        "a.odt": make_zip({"content.xml": odf_content}),
        "a.rtf": rf"{{\rtf1 {before}{{\super {superscript}}}{after}}}",
    }
    assert read_directory(tmp_path, files).texts == [expected] * len(files)


def test_docx_symbol_is_decoded(tmp_path):
    body = '<p><r><t>5 </t><sym font="Symbol" char="F06D"/><t>g</t></r></p>'
    assert read_file(tmp_path, "a.docx", make_word_package(body)).texts == ["5 µg"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("c.html", "<p>Middle</p>"), ("c.rtf", r"{\rtf1 Middle}"), ("c.dat", make_docx(["Middle"]))],
    ids=["html", "rtf", "docx"],
)
def test_docx_chunk_is_read_in_position(tmp_path, name, content):
    body = f'{make_paragraph("First")}<altChunk r:id="{name}"/>{make_paragraph("Last")}'
    package = make_word_package(body, [("aFChunk", name, content)])
    assert read_file(tmp_path, "a.docx", package).texts == ["First\n\nMiddle\n\nLast"]


def test_embedded_files_are_read_or_listed(tmp_path):
    parts = [
        ("package", "inner.docx", make_docx(["Inner"])),
        ("package", "film.mp4", b"\0" * 9),
        ("footer", "footer1.xml", "<ftr><p>"),
    ]
    result = read_file(tmp_path, "a.docx", make_word_package(make_paragraph("Outer"), parts))
    assert (result.ids, result.texts) == (["a.docx", "a.docx/inner.docx"], ["Outer", "Inner"])
    assert [problem.cause for problem in result.problems] == [
        "its part word/footer1.xml is damaged or too large",
        "film.mp4: not a document format",
    ]


def test_embedded_file_is_read_if_its_container_has_no_text(tmp_path):
    package = make_word_package("", [("package", "inner.docx", make_docx(["Inner"]))])
    assert read_directory(tmp_path, {"a.docx": package}).texts == ["Inner"]


def test_pptx_chart_has_each_label_once_and_no_values(tmp_path):
    presentation = pptx.Presentation(io.BytesIO(make_pptx(["Sales"])))
    data = CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Skis", (1.5, 2.5))
    data.add_series("Sleds", (3.5, 4.5))
    presentation.slides[0].shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    document = read_file(tmp_path, "a.pptx", save_to_bytes(presentation.save)).single_document
    assert document.text.split("\n\n") == ["Sales", "Skis", "North", "South", "Sleds"]


def test_xlsx_comments_and_headers_of_visible_sheets_form_one_document(tmp_path):
    workbook = openpyxl.Workbook()
    sheet, hidden_sheet = workbook.active, workbook.create_sheet("Old")
    sheet.append(["id", "text"])
    sheet.append(["7", REMARK])
    sheet["B2"].comment = Comment("Ask the owner", "Ann")
    sheet.oddHeader.left.text, sheet.oddHeader.left.font = "R&&D budget", "Arial,Bold"
    sheet.oddFooter.center.text = "Page &P of &N"
    hidden_sheet.sheet_state, hidden_sheet["A1"].comment = "hidden", Comment("Secret", "Ann")
    result = read_file(tmp_path, "a.xlsx", save_to_bytes(workbook.save))
    assert (result.ids, result.texts) == (["7", "a.xlsx"], [REMARK, "Ask the owner\n\nR&D budget"])


def test_odt_includes_dates_charts_and_displayed_footers(tmp_path):
    styles = (
        "<style:footer><text:p>Harbour board</text:p><text:p>Page <text:page-number>1"
        '</text:page-number></text:p></style:footer><style:header style:display="false">'
        "<text:p>Unused</text:p></style:header>"
    )
    body = (
        f"<text:p {ODF_NAMESPACES}>Due <text:date>3 May</text:date><office:annotation><dc:date>2020"
        "</dc:date><text:p>Late</text:p></office:annotation>"
        '<draw:object xlink:href="./Object 1"/></text:p>'
    )
    package = io.BytesIO(make_odt(body))
    with zipfile.ZipFile(package, "a") as archive:
        archive.writestr(
            "styles.xml",
            f"<s {ODF_NAMESPACES}><office:master-styles><style:master-page>{styles}"
            "</style:master-page></office:master-styles></s>",
        )
        archive.writestr("Object 1/content.xml", "<c><body><chart><p>Tides</p></chart></body></c>")
    document = read_file(tmp_path, "a.odt", package.getvalue()).single_document
    assert document.text.split("\n\n") == ["Due 3 May", "Tides", "Late", "Harbour board"]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (r"It is {\deleted\revauthdel1 9{\b 0}}{\revised 5} euros", "It is 5 euros"),
        (r"a \deleted b \deleted0 c \deleted d \plain e", "a c e"),
        (r"a {\deleted b{\footnote\plain\deleted c}}d", "a d"),
        (r"{\f0\*\cs7\cf0 Visible}{\*\unknown hidden}", "Visible"),
        (r"One{\*\footnote Note} sentence{\footer Foot}", "One sentence\n\nNote\n\nFoot"),
        (r"Text{\*\atnauthor Ann}{\*\annotation Why?}", "Text\n\nWhy?"),
        (r"left\cell right\cell\row", "left\n\nright"),
        (r"\\deleted \{a\}", r"\deleted {a}"),
    ],
)
def test_rtf_formatting_selects_text(tmp_path, markup, expected):
    assert read_file(tmp_path, "a.rtf", rf"{{\rtf1 {markup}}}").single_document.text == expected


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_rtf_with_unescaped_bytes_is_decoded(tmp_path, encoding):
    content = r"{\rtf1\ansicpg1251 Москва}".encode(encoding)
    assert read_file(tmp_path, "a.rtf", content).texts == ["Москва"]


def test_rtf_packaged_file_is_read(tmp_path):
    def prefix_size(data):
        return struct.pack("<I", len(data)) + data

    native = b"\2\0n.txt\0C:\\n.txt\0\0\0\3\0" + prefix_size(b"C:\\t\0") + prefix_size(b"Inner")
    data = bytes(8) + b"".join(map(prefix_size, (b"Package\0", b"", b"", native)))
    result = read_file(tmp_path, "a.rtf", rf"{{\rtf1 Outer{{\object{{\*\objdata {data.hex()}}}}}}}")
    assert (result.ids, result.texts) == (["a.rtf", "a.rtf/n.txt"], ["Outer", "Inner"])


def test_epub_with_pdf_rendition_and_self_closing_title_is_read(tmp_path):
    members = {
        "META-INF/container.xml": '<c><rootfile full-path="a.pdf" media-type="application/pdf"/>'
        '<rootfile full-path="b/book.opf" media-type="application/oebps-package+xml"/></c>',
        "b/part 0001.xhtml": "<html><head><title/></head><body><p>Chapter</p></body></html>",
    }
    assert read_file(tmp_path, "a.epub", make_epub([""], "", members)).texts == ["Chapter"]


@pytest.mark.parametrize(
    "content",
    [r"{\rtf1 Otters}", "<html><p>Otters</p></html>", make_docx(["Otters"])],
    ids=["rtf", "html", "docx"],
)
def test_other_format_with_doc_suffix_is_read(tmp_path, content):
    assert read_file(tmp_path, "a.doc", content).texts == ["Otters"]


def test_rows_with_only_a_label_are_indexed(tmp_path):
    rows = [["Country", "Tonnes", "Remarks"], ["Chile", 1, REMARK], ["Peru", 2, ""], ["Total", 3]]
    result = read_directory(tmp_path, {"a.csv": make_csv(rows)})
    assert [document.title for document in result.documents] == ["Chile", "Peru"]
    assert result.get_column("Country") == ["Chile", "Peru"]


def test_rows_with_only_a_category_are_indexed(tmp_path):
    rows = [["Team", "Score", "Remarks"], ["Sales", 1, REMARK], *(["Sales", n, ""] for n in (2, 3))]
    assert read_file(tmp_path, "a.csv", make_csv(rows)).texts == [REMARK, "Sales", "Sales"]


def test_doc_includes_secondary_text_but_not_deletions():
    document = read_path(FIXTURES / "report.doc.gz").single_document
    assert document.text.split("\n\n") == [
        *("Fees", "The study 12 costs 5000 euros in Köln and Москва.", "Before after."),
        *("Box text", "Footnote text", "Comment text", "Harbour header", "Harbour footer"),
    ]
    assert [heading.title for heading in document.headings] == ["Fees"]


def test_ppt_has_pages_notes_and_comments():
    result = read_path(FIXTURES / "slides.ppt.gz")
    assert result.texts == ["Tides\n\nMoorings\n\nSpeak up", "Check this"]
    assert result.documents[0].pages == (0, 7)


@pytest.mark.parametrize("name", ["sheet.xls.gz", "sheet.ods.gz"])
def test_workbook_annotations_of_visible_sheets_are_read(name):
    paragraphs = read_path(FIXTURES / name).single_document.text.split("\n\n")
    assert sorted(paragraphs) == ["Harbour board", "Tonnes", "Unaudited", "Проверить"]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["1001.0", "1002.0", "1003"], ["1001", "1002", "1003"]),
        (["1.0", "1.1"], ["1.0", "1.1"]),
        (["1", "1.0"], ["1", "1.0"]),
    ],
)
def test_integer_ids_written_as_floats_are_normalized(tmp_path, ids, expected):
    rows = [["id", "text"], *([row_id, REMARK] for row_id in ids)]
    assert read_file(tmp_path, "a.csv", make_csv(rows)).ids == expected


def test_float_ids_of_format_1_source_are_kept(tmp_path):
    path = write_files(tmp_path, {"a.csv": f"id,text\n1001.0,{REMARK}\n"}) / "a.csv"
    (file,), _ = list_files(path, FloatIdOptions())
    splits = plan_splits(file, FloatIdOptions(), True, 1 << 20)
    assert ReadResult.from_items(read_splits(splits)).ids == ["1001.0"]
