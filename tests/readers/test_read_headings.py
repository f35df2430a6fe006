"""Headings and anchors of each document format."""

import gzip
import io
import random

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from read_results import read_file
from reportlab.pdfgen.canvas import Canvas
from sample_files import ODF_URN, make_epub, make_odt, make_pptx, make_zip, save_to_bytes


def list_headings(document):
    """Return (title, level, anchor, the line of the text at the offset) for each heading."""
    offsets = [heading.offset for heading in document.headings]
    assert offsets == sorted(offsets)
    assert "\ufdd0" not in document.text + document.title
    return [
        (title, level, anchor, document.text[offset:].partition("\n")[0])
        for offset, title, level, anchor in document.headings
    ]


@pytest.mark.parametrize(
    ("markup", "anchor"),
    [
        ('<h2 id="own">Setup</h2>', "own"),
        (
            '<section id="sphinx">\n<span id="label"></span><h2>Setup'
            '<a class="headerlink" href="#sphinx">¶</a></h2></section>',
            "sphinx",
        ),
        ('<div id="docbook"><div><div><div><h2>Setup</h2></div></div></div></div>', "docbook"),
        ('<div id="outer"><h2><a id="publican"></a> Setup</h2></div>', "publican"),
        ('<a name="legacy"></a>\n<!-- comment --><h2>Setup</h2>', "legacy"),
        ('<h2 id="sign">Setup <a class="id_link" href="#sign">#</a></h2>', "sign"),
        ('<h2><div>Setup</div></h2><p id="later"></p>', ""),
        (
            '<h2 id="empty"> </h2><p id="other"><b></b></p><nav><h1>Menu</h1></nav><h2>Setup</h2>',
            "other",
        ),
    ],
)
def test_html_heading_has_nearest_anchor(tmp_path, markup, anchor):
    page = f'<meta charset="utf-8"><div id="page"><p>Preface.</p>{markup}<p>Body.</p></div>'
    document = read_file(tmp_path, "page.html", page).single_document
    assert document.text == "Preface.\n\nSetup\n\nBody."
    assert list_headings(document) == [("Setup", 2, anchor, "Setup")]


def test_html_definition_term_needs_an_anchor(tmp_path):
    page = """<h1>The<br>API</h1><dl><dt>Plain</dt><dd>One.</dd>
        <dt id="c.open">\n<b>int</b> open()<br></dt><dd>Opens.</dd>
        <dt id="note">[1]</dt><dd>A footnote.</dd></dl>"""
    document = read_file(tmp_path, "api.html", page).single_document
    assert document.title == "The API"
    assert list_headings(document) == [
        ("The API", 1, "", "The"),
        ("int open()", 7, "c.open", "int open()"),
    ]


def test_html_offsets_are_exact_in_random_pages(tmp_path):
    rng = random.Random(0)
    fillers = ["<p> a\n b </p>", "<pre>  𝔘 x\n</pre>", "<ul><li>é</ul>", "text ", "<br>", "<hr>"]
    wrappers = ["{}", "<ul><li>{}</li></ul>", "<table><tr><td>{}</table>", "<a href='x'>{}</a>"]
    page = "".join(
        "".join(rng.choices(fillers, k=rng.randrange(3)))
        + rng.choice(wrappers).format(f"<h3 id='s{number}'>\n Part <i>{number}</i> </h3>")
        for number in range(200)
    )
    assert list_headings(read_file(tmp_path, "page.html", page).single_document) == [
        (f"Part {number}", 3, f"s{number}", f"Part {number}") for number in range(200)
    ]


def test_epub_offsets_span_chapters(tmp_path):
    book = make_epub(["<h1>One</h1><p>First.</p>", "", "<p>Motto.</p><h2 id='b'>Two</h2>"])
    document = read_file(tmp_path, "book.epub", book).single_document
    assert list_headings(document) == [("One", 1, "", "One"), ("Two", 2, "b", "Two")]


MARKDOWN = """---
abstract: This summary has enough words in it to be indexed together with the body of the page.
---
# The `run` [command](run.md) #

````md
```
# nested
```
````

- item
  ~~~
# comment
  ~~~

<!--
# hidden
-->
#hashtag

    # indented

Options
-------

- item
---

Last
====
###### Deep
```
# unclosed
"""


def test_markdown_headings_skip_code_and_follow_front_matter(tmp_path):
    document = read_file(tmp_path, "page.md", MARKDOWN).single_document
    assert document.text.startswith("This summary")
    assert document.title == "The run command"
    assert list_headings(document) == [
        ("The run command", 1, "", "# The `run` [command](run.md) #"),
        ("Options", 2, "", "Options"),
        ("Last", 1, "", "Last"),
        ("Deep", 6, "", "###### Deep"),
    ]


RST = """=======
 Guide
=======
Usage
=====

Text::

    Literal
    -------

----------

=====  =====
Table  Cell
=====  =====

.. _label:

The :mod:`os` module
~~~~~~~~~~~~~~~~~~~~

A paragraph
::

Limits
======
"""


@pytest.mark.parametrize("name", ["guide.rst", "guide.rst.txt", "guide.rst.gz"])
def test_rst_levels_follow_adornment_order(tmp_path, name):
    content = gzip.compress(RST.encode()) if name.endswith(".gz") else RST
    assert list_headings(read_file(tmp_path, name, content).single_document) == [
        ("Guide", 1, "", "======="),
        ("Usage", 2, "", "Usage"),
        ("The os module", 3, "", "The :mod:`os` module"),
        ("Limits", 2, "", "Limits"),
    ]


def test_redacted_key_keeps_offsets_and_is_in_no_heading(tmp_path):
    key = f"-----BEGIN PRIVATE KEY----- {'QUJD' * 12} -----END PRIVATE KEY-----"
    page = f"<title>Keys</title><h2>{key}</h2><p>{key}</p><h2>Rotation</h2>"
    document = read_file(tmp_path, "keys.html", page).single_document
    redacted, rotation = list_headings(document)
    assert redacted[0] == "[private key left out]"
    assert rotation == ("Rotation", 2, "", "Rotation")


def set_outline_level(element, level):
    element.get_or_add_pPr().append(OxmlElement("w:outlineLvl", {qn("w:val"): str(level)}))


def test_docx_headings_come_from_styles_and_outline_levels(tmp_path):
    source = docx.Document()
    source.styles["Heading 2"].style_id = "berschrift2"
    derived = source.styles.add_style("Kapitel", WD_STYLE_TYPE.PARAGRAPH)
    derived.base_style = source.styles["Heading 3"]
    source.add_paragraph("Vorwort")
    source.add_paragraph("Aufbau", "Heading 2")
    source.add_paragraph("", "Heading 1")
    source.add_paragraph("Punkt", "List Bullet")
    source.add_paragraph("Abgeleitet", derived)
    set_outline_level(source.add_paragraph("Direkt")._p, 3)
    set_outline_level(source.add_paragraph("Textkörper", "Heading 1")._p, 9)
    document = read_file(tmp_path, "text.docx", save_to_bytes(source.save)).single_document
    assert document.text == "Vorwort\n\nAufbau\n\nPunkt\n\nAbgeleitet\n\nDirekt\n\nTextkörper"
    assert list_headings(document) == [
        ("Aufbau", 2, "", "Aufbau"),
        ("Abgeleitet", 3, "", "Abgeleitet"),
        ("Direkt", 4, "", "Direkt"),
    ]


def test_odt_headings_have_outline_levels(tmp_path):
    body = """<text:h>Un</text:h><text:h/><text:p>Texte.</text:p>
        <text:h text:outline-level="3"><text:span>Deux</text:span> mots</text:h>"""
    document = read_file(tmp_path, "text.odt", make_odt(body)).single_document
    assert document.text == "Un\n\nTexte.\n\nDeux mots"
    assert list_headings(document) == [("Un", 1, "", "Un"), ("Deux mots", 3, "", "Deux mots")]


def make_odp(titles, notes):
    slides = "".join(
        f'<page><frame p:class="title"><text-box><p>{title}</p></text-box></frame>'
        f"<notes><p>{notes}</p></notes></page>"
        for title in titles
    )
    content = f"<body><presentation>{slides}</presentation></body>"
    return make_zip({"content.xml": f'<r xmlns:p="{ODF_URN}:presentation:1.0">{content}</r>'})


@pytest.mark.parametrize(("name", "make_slides"), [("a.pptx", make_pptx), ("a.odp", make_odp)])
def test_slide_titles_are_headings(tmp_path, name, make_slides):
    content = make_slides(["Agenda", "", "Budget"], "Speaker notes.")
    document = read_file(tmp_path, name, content).single_document
    assert list_headings(document) == [("Agenda", 1, "", "Agenda"), ("Budget", 1, "", "Budget")]
    assert [heading.offset for heading in document.headings] == list(document.pages[::2])


def test_pdf_bookmarks_are_located_by_title(tmp_path):
    pages = {
        "An intro-\nduction.\nResults are below.\n2.1 RESULTS\nText.": [("Results", 0)],
        "Header\nA title that\nwraps\nText.": [("A title that wraps", 1), ("Absent", 0)],
    }
    canvas = Canvas(buffer := io.BytesIO())
    for page, bookmarks in pages.items():
        text_object = canvas.beginText(40, 800)
        text_object.textLines(page)
        canvas.drawText(text_object)
        for title, level in bookmarks:
            canvas.bookmarkPage(title)
            canvas.addOutlineEntry(title, title, level)
        canvas.showPage()
    canvas.save()
    assert list_headings(read_file(tmp_path, "a.pdf", buffer.getvalue()).single_document) == [
        ("Results", 1, "", "2.1 RESULTS"),
        ("Absent", 1, "", "Header"),
        ("A title that wraps", 2, "", "A title that"),
    ]
