"""Decoding, HTML navigation, unquoted TSV and two-digit years."""

import codecs
import json
import random

import pytest
from read_results import read_directory, read_file

from websom.readers.tabular.dates import parse_date
from websom.readers.tabular.text import is_html_fragment

GERMAN = "Die Prüfung der Verträge für das nächste Jahr ist abgeschlossen."
RUSSIAN = "Договор аренды подписан вчера вечером."
PROSE = "Walruses rest on the ice."


@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
def test_a_stray_byte_in_utf8_costs_one_character(tmp_path, bom):
    content = bom + GERMAN.encode() + b" \xff end"
    assert read_file(tmp_path, "a.txt", content).texts == [f"{GERMAN} \ufffd end"]


def test_a_stray_byte_in_json_costs_one_character(tmp_path):
    content = json.dumps([{"text": f"{GERMAN} ?"}], ensure_ascii=False).encode()
    assert read_file(tmp_path, "a.json", content.replace(b"?", b"\xff")).texts == [
        f"{GERMAN} \ufffd"
    ]


@pytest.mark.parametrize("text", [GERMAN, PROSE * 3])
def test_a_late_stray_byte_keeps_every_row(tmp_path, text):
    rows = [f"{number},{text}".encode() for number in range(20_000)]
    rows[18_000] += b"\x81"
    texts = read_file(tmp_path, "a.csv", b"\n".join([b"id,text", *rows])).texts
    assert texts.pop(18_000)[:-1] == text
    assert texts == [text] * 19_999


@pytest.mark.parametrize("encoding", ["iso-8859-5", "utf-8"])
def test_html_charset_applies_unless_the_page_was_converted_to_utf8(tmp_path, encoding):
    page = f'<!-- <meta charset="koi8-r"> --><meta charset="iso-8859-5"><p>{RUSSIAN}'
    assert read_file(tmp_path, "a.html", page.encode(encoding)).texts == [RUSSIAN]


def test_an_undetectable_encoding_is_listed(tmp_path):
    content = bytes(random.Random(0).choices(range(128, 256), k=2000))
    result = read_directory(tmp_path, {"a.txt": content})
    assert not result.documents
    assert "encoding cannot be detected" in result.causes["a.txt"]


@pytest.mark.parametrize(
    "body",
    [
        '<div class="navheader"><a href="a">Prev</a> Chapter 2 <a href="b">Next</a></div>{}',
        '{}<div class="footer">© 2020 Example. <a href="d">Please donate.</a></div>',
        '<nav><a href="a">Home</a> <a href="b">A link that is longer than the text</a>{}',
        '<div role="navigation"><ul><li><a href="a">Home</a></ul>{}',
        "<footer>{}</footer>",
        "<title/>{}",
    ],
)
def test_navigation_is_removed_and_content_is_kept(tmp_path, body):
    assert read_file(tmp_path, "a.html", body.format(f"<p>{PROSE}</p>")).texts == [PROSE]


@pytest.mark.parametrize("text", ["<main><dd>a</dd></main>", " <b>a</b> b", "<!-- c --><p>a"])
def test_html_fragment_may_start_with_any_tag(text):
    assert is_html_fragment(text)


@pytest.mark.parametrize("text", ["<ann> hello <bob>", "<a@example.org> wrote", "use <b>a</b>"])
def test_text_with_angle_brackets_is_not_html(text):
    assert not is_html_fragment(text)


def test_quotes_in_unquoted_tsv_do_not_join_rows(tmp_path):
    texts = ['"An open quote', "a plain row", 'a length of 12"']
    content = "id\ttext\n" + "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert read_file(tmp_path, "a.tsv", content).texts == texts


def test_two_digit_years_cover_1950_to_2049():
    assert parse_date("01/02/55", day_first=True) == "1955-02-01"
    assert parse_date("01/02/49", day_first=True) == "2049-02-01"
