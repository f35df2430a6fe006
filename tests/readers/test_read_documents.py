"""Formats that yield one document for each file: encodings, titles, metadata and passages."""

import gzip
import os
import unicodedata

import docx
import pytest
from docx.oxml import parse_xml
from hypothesis import given
from hypothesis import strategies as st
from read_results import ReadResult, read_file, read_path, write_files
from sample_files import make_docx, make_epub, make_odt, make_pdf, make_pptx, save_to_bytes

from websom import Document
from websom.readers import ReadOptions, read_objects

GERMAN_TEXT = "Die Gebühr für das Café beträgt fünf Euro."
WORD_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


@pytest.mark.parametrize("text", ["Gebühr", GERMAN_TEXT])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encoding_is_detected(tmp_path, text, encoding):
    result = read_file(tmp_path, "fee.txt", text.encode(encoding))
    assert result.single_document.text == text
    assert ("--encoding" in result.notes) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Плата за обслуживание была списана дважды в этом месяце.", "cp1251"),
        ("明日の会議は午後三時から始まります。資料を持ってきてください。", "cp932"),
        ("明天召开会议讨论今年的预算和工作计划。", "gb18030"),
        (unicodedata.normalize("NFD", GERMAN_TEXT), "utf-8"),
    ],
)
def test_non_latin_encodings_and_decomposed_text_are_preserved(tmp_path, text, encoding):
    assert read_file(tmp_path, "a.txt", text.encode(encoding)).single_document.text == text


def test_encoding_option_overrides_detection(tmp_path):
    result = read_file(tmp_path, "a.txt", "Gebühr".encode("cp850"), encoding="cp850")
    assert result.texts == ["Gebühr"]


def test_line_endings_and_ansi_codes_are_normalized(tmp_path):
    assert (
        read_file(tmp_path, "a.txt", "a\r\n\x1b[32mb\x1b[0m\rc").single_document.text == "a\nb\nc"
    )


def test_document_has_path_type_and_date(tmp_path):
    write_files(tmp_path, {"sub/NOTES": "otters live here"})
    os.utime(tmp_path / "sub/NOTES", (0, 1_709_640_000))
    document = read_path(tmp_path).single_document
    assert (document.id, document.file) == ("sub/NOTES", "sub/NOTES")
    assert document.metadata == {"source": "sub/NOTES", "type": "text", "date": "2024-03-05"}


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("a.txt", "Travel rules\n\nAsk first.", "Travel rules"),
        ("a.rst", ".. _top:\n\n======\nOtters\n======\n\nText.", "Otters"),
        ("a.md", "```\n# a comment\n```\n# The *real* [one](x.html)\n", "The real one"),
        ("river_notes.txt", "They live here,\nand there.", "river notes"),
        ("0042.txt", "They live here,\nand there.", "They live here,"),
        ("budget.pdf", make_pdf(["Some words."], "Microsoft Word - draft.doc"), "budget"),
        ("a.html", "<h1>Heading</h1><p>Text.", "Heading"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_title_is_inferred(tmp_path, name, content, title):
    assert read_file(tmp_path, name, content).single_document.title == title


@pytest.mark.parametrize(
    "front_matter",
    [
        "---\ntitle: 1984\ntags: [a, no]\nzip: 01234\npages: 12\ndate: 2020-01-02\ntype: memo\n---",
        '+++\ntitle = "1984"\ntags = ["a", "no"]\nzip = "01234"\npages = 12\n'
        'date = 2020-01-02\ntype = "memo"\n+++',
    ],
)
def test_front_matter_becomes_metadata_and_overrides_built_in_fields(tmp_path, front_matter):
    document = read_file(tmp_path, "a.md", f"{front_matter}\nBody.").single_document
    assert (document.title, document.text) == ("1984", "Body.")
    assert document.metadata == {
        "source": "a.md",
        "type": "memo",
        "date": "2020-01-02",
        "tags": ["a", "no"],
        "zip": "01234",
        "pages": 12,
    }


@pytest.mark.parametrize(
    "front_matter", ["title: [open", "a: &a [x, x]\nb: [*a, *a]", "just words"]
)
def test_invalid_front_matter_is_kept_as_text(tmp_path, front_matter):
    result = read_file(tmp_path, "a.md", f"---\n{front_matter}\n---\nBody.")
    assert front_matter in result.single_document.text
    assert "front matter" in result.notes


def test_html_yields_visible_text(tmp_path):
    page = """<head><title>Rules &amp; fees</title><meta name="date" content="2021-06-07">
        <style>p {}</style></head><nav><ul><li>menu</ul></nav><div role="navigation">more</div>
        <h1>Fees<a class="headerlink">¶</a></h1><p>re<b>im</b>burse
        now</p><script>hidden()</script><ul><li>one<li>two</ul>
        <table><tr><td>left<td>right</table><pre>a\n  b</pre>"""
    document = read_file(tmp_path, "a.HTM", page).single_document
    assert document.text == "Fees\n\nreimburse now\n\none\ntwo\n\nleft right\n\na\n  b"
    assert (document.title, document.metadata["date"]) == ("Rules & fees", "2021-06-07")


def test_pdf_is_dehyphenated_except_for_compounds(tmp_path):
    page = "Ask for reim-\nbursement of a well-known fee, as is well-\nknown to all."
    text = read_file(tmp_path, "a.pdf", make_pdf([page])).single_document.text
    assert "reimbursement" in text
    assert text.count("well-known") == 2


def test_pdf_page_offsets_are_correct_in_documents_and_passages(tmp_path):
    content = make_pdf([f"This is sheet {number}." for number in range(1, 211)], "Handbook")
    document = read_file(tmp_path, "a.pdf", content).single_document
    assert (document.title, len(document.pages)) == ("Handbook", 210)
    assert document.text[document.pages[199] :].startswith("This is sheet 200.")
    passages = read_file(tmp_path, "a.pdf", content, split=12).documents
    (passage,) = (passage for passage in passages if "sheet 200." in passage.text)
    assert passage.text[passage.pages[200 - passage.first_page] :].startswith("This is sheet 200.")


def test_scanned_pdf_pages_are_reported(tmp_path):
    result = read_file(tmp_path, "a.pdf", make_pdf(["Typed words.", None]))
    assert "Typed words." in result.single_document.text
    assert result.causes["a.pdf"].endswith("scanned: 2")


def test_docx_includes_tables_insertions_and_headers_but_not_deletions(tmp_path):
    document = docx.Document()
    document.core_properties.title, document.core_properties.author = "Rules", "Finance"
    paragraph = document.add_paragraph("re")
    paragraph.add_run("imburse").bold = True
    for change in (
        f'<w:ins {WORD_NAMESPACE}><w:r><w:t xml:space="preserve"> inserted</w:t></w:r></w:ins>',
        f"<w:del {WORD_NAMESPACE}><w:r><w:delText>deleted</w:delText></w:r></w:del>",
    ):
        paragraph._p.append(parse_xml(change))
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "left", "right"
    document.sections[0].header.paragraphs[0].text = "Heading"
    parsed = read_file(tmp_path, "a.docx", save_to_bytes(document.save)).single_document
    assert parsed.text == "reimburse inserted\n\nleft\n\nright\n\nHeading"
    assert (parsed.title, parsed.metadata["author"]) == ("Rules", "Finance")


def test_pptx_slides_are_ordered_pages_with_notes(tmp_path):
    content = make_pptx([f"Topic {number}" for number in range(12)], notes="Speak up")
    document = read_file(tmp_path, "a.pptx", content).single_document
    assert document.text[document.pages[10] : document.pages[11]] == "Topic 10\n\nSpeak up\n\n"


def test_odt_footnotes_do_not_interrupt_sentences(tmp_path):
    body = (
        "<text:tracked-changes><text:p>deleted</text:p></text:tracked-changes><text:h>Fees</text:h>"
        "<text:p>re<text:span>im</text:span>burse<text:note><text:note-citation>1"
        "</text:note-citation><text:note-body><text:p>Aside</text:p></text:note-body></text:note>"
        "<text:s/>now</text:p>"
    )
    document = read_file(tmp_path, "a.odt", make_odt(body, "Rules")).single_document
    assert (document.title, document.text) == ("Rules", "Fees\n\nreimburse now\n\nAside")


def test_epub_chapters_are_in_spine_order(tmp_path):
    content = make_epub(["<p>First</p>", "<p>Gebühr</p>"], "A book")
    document = read_file(tmp_path, "a.epub", content).single_document
    assert (document.title, document.text) == ("A book", "First\n\nGebühr")


def test_rtf_escapes_are_decoded(tmp_path):
    content = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}Geb\'fchr\par \u1055?\u1088?}"
    assert read_file(tmp_path, "a.rtf", content).single_document.text == "Gebühr\n\nПр"


@pytest.mark.parametrize(
    ("name", "content", "expected_type"),
    [
        ("download", make_pdf(["otters"]), "pdf"),
        ("download", make_docx(["otters"]), "docx"),
        ("download", "<!DOCTYPE html><p>otters", "html"),
        ("old.doc", r"{\rtf1 otters}", "rtf"),
        ("a.pdf.gz", gzip.compress(make_pdf(["otters"])), "pdf"),
        ("unpacked.txt.gz", "otters", "text"),
    ],
    ids=range(6),
)
def test_format_is_detected_from_content(tmp_path, name, content, expected_type):
    document = read_file(tmp_path, name, content).single_document
    assert (document.text, document.metadata["type"]) == ("otters", expected_type)


def split_text(text, max_words):
    return ReadResult.from_items(
        read_objects([Document("a", text, "T")], ReadOptions(split=max_words))
    )


def test_passages_end_at_paragraph_boundaries_and_have_a_parent():
    result = split_text("a b c\n\nd e.\n\nf g h\n\ni", 6)
    assert result.texts == ["a b c\n\nd e.", "f g h\n\ni"]
    assert result.ids == ["a#p1", "a#p2"]
    assert {(passage.parent, passage.title) for passage in result.documents} == {("a", "T")}


@given(st.text("ab .\n", max_size=200), st.integers(1, 20))
def test_passages_preserve_all_words_and_respect_max_words(text, max_words):
    passages = [passage.split() for passage in split_text(text, max_words).texts]
    assert [word for passage in passages for word in passage] == text.split()
    assert max(map(len, passages)) <= max_words
