"""Reading of CSV, workbooks, RIS and BibTeX: column mapping, ids and type inference."""

import datetime
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from read_results import ReadResult, read_directory, read_file
from sample_files import make_csv, make_workbook

from websom import InputError
from websom.readers import ReadOptions, read_stream

ENGLISH_TEXT = "The printer jams, but only when we print on both sides."
GERMAN_TEXT = 'Die Gebühr für das "Café" wurde zweimal abgebucht; bitte prüfen.'
TICKETS = [
    ["Ticket ID", "Subject", "Description", "Status", "Zip"],
    ["101", "Printer jams", ENGLISH_TEXT, "open", "01234"],
    ["102", "Gebühr", GERMAN_TEXT, "closed", "90210"],
]
TICKETS_CSV = make_csv(TICKETS)


def assert_tickets(result):
    assert not [problem for problem in result.problems if problem.failed]
    assert [(doc.id, doc.title, doc.text, doc.metadata) for doc in result.documents] == [
        (ticket_id, title, text, {"Status": status, "Zip": zip_code})
        for ticket_id, title, text, status, zip_code in TICKETS[1:]
    ]


TICKET_FILES = {
    "plain.csv": TICKETS_CSV,
    "bom.CSV": TICKETS_CSV.encode("utf-8-sig"),
    "windows.csv": TICKETS_CSV.encode("cp1252"),
    "mac.csv": make_csv(TICKETS, lineterminator="\r"),
    "semicolons.csv": make_csv(TICKETS, delimiter=";"),
    "pipes.csv": make_csv(TICKETS, delimiter="|"),
    "sep-directive.csv": "sep=;\n" + make_csv(TICKETS, delimiter=";"),
    "unicode.txt": make_csv(TICKETS, delimiter="\t").encode("utf-16"),
    "unquoted.tsv": "\n".join(map("\t".join, TICKETS)),
    "backslashes.csv": TICKETS_CSV.replace('""', '\\"'),
    "string-formula.csv": TICKETS_CSV.replace("01234", '="01234"'),
    "preamble.csv": "Ticket report,,,,\nMade on:,2024-03-05,,,\n,,,,\n" + TICKETS_CSV,
    "total.csv": TICKETS_CSV + ",,,,\nTotal,,,2,\n\x1a",
    "concatenated.csv": make_csv([*TICKETS[:2], TICKETS[0], TICKETS[2]]),
    "plain.xlsx": make_workbook({"A": TICKETS}),
    "offset.xlsx": make_workbook({"A": [["Report"], [], *([None, *row] for row in TICKETS)]}),
    "tsv-content.xls": make_csv(TICKETS, delimiter="\t"),
}


@pytest.mark.parametrize("name", TICKET_FILES)
def test_dialects_and_encodings_give_the_same_documents(tmp_path, name):
    assert_tickets(read_file(tmp_path, name, TICKET_FILES[name]))


def test_csv_is_read_from_a_stream():
    assert_tickets(
        ReadResult.from_items(read_stream(io.BytesIO(TICKETS_CSV.encode()), ReadOptions()))
    )


def test_column_mapping_is_reported_and_options_override_it(tmp_path):
    notes = read_file(tmp_path, "a.csv", TICKETS_CSV).notes
    assert notes == "id: Ticket ID; title: Subject; text: Description; metadata: Status, Zip"
    options = {"text": ["subject", "STATUS"], "title": "", "id": "zip", "drop": "Description"}
    first = read_file(tmp_path, "a.csv", TICKETS_CSV, **options).documents[0]
    assert (first.id, first.title, first.text) == ("01234", "", "Printer jams\n\nopen")
    assert first.metadata == {"Ticket ID": 101}
    with pytest.raises(InputError, match="--text names 'body', but the columns are Ticket ID, Sub"):
        read_file(tmp_path, "a.csv", TICKETS_CSV, text="body")


def test_empty_rows_multiline_cells_and_large_cells_are_read(tmp_path):
    texts = ["first line\n\nsecond line", "many words " * 300_000 + "zebra", "the end"]
    rows = [["id", "text"], [1, texts[0]], [], [2, texts[1]], ["", ""], [3, texts[2]]]
    result = read_file(tmp_path, "a.csv", make_csv(rows))
    assert (result.ids, result.texts) == (["1", "2", "3"], texts)


@given(
    st.lists(st.text('ab ,;"\t\n', max_size=12).map("x{}x".format), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_cells_round_trip_through_csv(tmp_path, texts, delimiter):
    content = make_csv([("id", "text"), *enumerate(texts)], delimiter=delimiter)
    assert read_file(tmp_path, "a.csv", content).texts == texts


def test_zotero_export_is_mapped(tmp_path):
    row = {
        "Key": "AB12CD34",
        "Item Type": "journalArticle",
        "Publication Year": "2021",
        "Author": "Roe, A.; Doe, B.",
        "Title": "Paper jams",
        "ISSN": "0012-3456",
        "Publication Title": "Journal of the theory and practice of printing",
        "Abstract Note": ENGLISH_TEXT,
        "Date": "2021-03",
        "Date Added": "2024-03-05 09:30:00",
        "Pages": "1-12",
        "Notes": "<div><p>Read this again before the next meeting.</p></div>",
        "Manual Tags": "paper; jams",
        "Type": "",
    }
    content = make_csv([row, row.values()], quoting=1).encode("utf-8-sig")
    document = read_file(tmp_path, "My Library.csv", content).single_document
    assert (document.id, document.title) == ("AB12CD34", "Paper jams")
    assert document.text == f"{ENGLISH_TEXT}\n\nRead this again before the next meeting."
    names = ("Publication Year", "Date Added", "Pages", "ISSN")
    values = [document.metadata[name] for name in names]
    assert values == [2021, "2024-03-05T09:30:00", "1-12", "0012-3456"]


def test_source_column_takes_precedence_over_file_metadata(tmp_path):
    row = {
        "Authors": "Roe A.; Doe B.",
        "Author(s) ID": "57190000001; 57190000002",
        "Title": "Paper jams",
        "Year": "2021",
        "Source title": "Printing",
        "Cited by": "12",
        "Affiliations": "Department of paper and ink, University of the North, on the hill",
        "Abstract": ENGLISH_TEXT,
        "References": "Roe A., On the jamming of paper in printers, (2001)",
        "Document Type": "Article",
        "Source": "Scopus",
        "EID": "2-s2.0-85100000001",
    }
    document = read_directory(
        tmp_path, {"scopus.csv": make_csv([row, row.values()])}
    ).single_document
    assert (document.id, document.text) == ("scopus.csv#2-s2.0-85100000001", ENGLISH_TEXT)
    assert (document.metadata["Source"], document.metadata["Cited by"]) == ("Scopus", 12)
    assert (document.file, document.metadata["type"]) == ("scopus.csv", "csv")
    assert "source" not in document.metadata


def test_duplicate_text_columns_are_concatenated(tmp_path):
    rows = [
        ["Summary", "Issue key", "Issue id", "Created", "Description", "Comment", "Comment"],
        [
            "Jam",
            "HD-1",
            "10001",
            "05/Mar/24 2:30 PM",
            ENGLISH_TEXT,
            "We sent a new roller.",
            "It works now.",
        ],
    ]
    document = read_file(tmp_path, "a.csv", make_csv(rows)).single_document
    assert (document.id, document.title) == ("HD-1", "Jam")
    assert document.text == f"{ENGLISH_TEXT}\n\nWe sent a new roller.\n\nIt works now."
    assert document.metadata == {"Issue id": 10001, "Created": "2024-03-05T14:30:00"}


def read_column(tmp_path, cells, delimiter=",", **options):
    """Read `cells` as a metadata column of a CSV file. Return its values and the notes."""
    rows = [
        ("text", "value"),
        *((f"{ENGLISH_TEXT} {index}", cell) for index, cell in enumerate(cells)),
    ]
    result = read_file(tmp_path, "a.csv", make_csv(rows, delimiter=delimiter), **options)
    return result.get_column("value"), result.notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2.5", "n/a", ""], [1, -2.5, None, None]),
        (["1,234.50", "(3.25)"], [1234.5, -3.25]),
        (["1.234,50", "7,5"], [1234.5, 7.5]),
        (["$5.00", "$1,200.00"], [5, 1200]),
        (["TRUE", "false"], [True, False]),
        (["03/04/2024", "25/04/2024"], ["2024-04-03", "2024-04-25"]),
        (["03/04/2024", "4/25/2024"], ["2024-03-04", "2024-04-25"]),
        (["5 March 2024", "Mar 6, 2024", "2024/3/7"], ["2024-03-05", "2024-03-06", "2024-03-07"]),
    ],
)
def test_column_type_is_inferred(tmp_path, cells, expected):
    assert read_column(tmp_path, cells)[0] == expected


@pytest.mark.parametrize(
    "cells", [["007", "12"], ["+4915112345678"], ["12345678901234567890"], ["1.13.10", "2.20.11"]]
)
def test_identifier_columns_stay_strings(tmp_path, cells):
    assert read_column(tmp_path, cells)[0] == cells


def test_ambiguous_dates_and_numbers_stay_strings_with_a_note(tmp_path):
    dates = ["01/02/2024", "03/04/2024"]
    values, notes = read_column(tmp_path, dates)
    assert values == dates
    assert "01/02/2024 could have the day or the month first" in notes
    assert read_column(tmp_path, dates, day_first=True)[0] == ["2024-02-01", "2024-04-03"]
    values, notes = read_column(tmp_path, ["1.234", "5.678"], ";")
    assert values == ["1.234", "5.678"]
    assert "decimals or thousands" in notes


def test_content_hash_id_is_independent_of_row_position(tmp_path):
    original = read_file(tmp_path, "a.csv", make_csv([["text"], [ENGLISH_TEXT], [GERMAN_TEXT]]))
    reordered = read_file(
        tmp_path, "a.csv", make_csv([["text"], ["new"], [GERMAN_TEXT], [ENGLISH_TEXT]])
    )
    assert original.texts == [ENGLISH_TEXT, GERMAN_TEXT]
    assert reordered.ids[1:] == original.ids[::-1]


def test_duplicate_values_in_an_inferred_id_column_give_distinct_ids(tmp_path):
    result = read_file(
        tmp_path, "a.csv", make_csv([["Ticket", "Body"], [7, ENGLISH_TEXT], [7, GERMAN_TEXT]])
    )
    assert len(set(result.ids)) == 2


def test_first_row_is_data_if_there_is_no_header(tmp_path):
    assert read_file(tmp_path, "a.csv", make_csv([[5, ENGLISH_TEXT], [1, GERMAN_TEXT]])).texts == [
        ENGLISH_TEXT,
        GERMAN_TEXT,
    ]


def test_free_text_after_the_sample_is_added_to_the_text(tmp_path):
    sampled_rows = ([number, "words", ""] for number in range(1100))
    rows = [["title", "text", "outcome"], *sampled_rows, ["t", "w", ENGLISH_TEXT]]
    assert ENGLISH_TEXT in read_file(tmp_path, "a.csv", make_csv(rows)).texts[-1]


def test_malformed_rows_are_reported_and_later_rows_are_read(tmp_path):
    content = 'id,text\n1,"never closed\n2,second row\n3,one,too many\n4,last row\n'
    result = read_file(tmp_path, "a.csv", content)
    assert result.ids == ["2", "4"]
    assert [problem.cause[:17] for problem in result.problems] == [
        "line 2: a quote i",
        "line 4: 3 cells f",
    ]


def test_unbalanced_quotes_on_every_line_abort_with_a_problem(tmp_path):
    result = read_file(tmp_path, "a.csv", "id,text\n1,first row\n" + '2",b,"c\n' * 20_000)
    assert result.texts == ["first row"]
    assert "the rest is not read" in result.causes["a.csv"]


def test_numeric_table_is_one_document_in_a_directory_and_an_error_if_explicit(tmp_path):
    content = "Region,Sales\nNorth,1\nSouth,2\n"
    assert (
        read_directory(tmp_path, {"a.csv": content}).single_document.text
        == "Region · Sales\nNorth\nSouth"
    )
    with pytest.raises(
        InputError, match="no text column among Region, Sales; specify one with --text"
    ):
        read_file(tmp_path, "a.csv", "Region,Sales\n1,1\n2,2\n")


def test_visible_sheets_are_read_and_a_cover_sheet_changes_no_id(tmp_path):
    invoices = [
        ["id", "text", "due", "paid"],
        [1, ENGLISH_TEXT, datetime.date(2024, 3, 5), 0.1 + 0.2],
    ]
    sheets = {"Cover": [["Exported on Monday"]], "A": TICKETS, "B": invoices, "Secret": invoices}
    result = read_file(tmp_path, "a.xlsx", make_workbook(sheets, hidden=["Secret"]))
    assert result.ids[1:] == ["101", "102", "B#1"]
    assert result.documents[-1].metadata == {"due": "2024-03-05", "paid": 0.3}
    assert result.causes == {"a.xlsx": "the sheet Secret is hidden"}


RIS_CONTENT = (
    "TY  - JOUR\nT1  - Paper jams\nAU  - Roe, A.\nAU  - Doe, B.\nPY  - 2021///\n"
    "AB  - It jams\nin two lines.\nKW  - paper\nER  - \n\nTY  - BOOK\nTI  - No end tag\n"
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ris", RIS_CONTENT),
        ("savedrecs.txt", RIS_CONTENT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.ris", "Provider: a database\n\n" + RIS_CONTENT),
        ("a.ris", RIS_CONTENT.replace("  - ", " - ")),
        ("a.ris", RIS_CONTENT.replace("AB  - ", "AB\xa0\xa0–\xa0")),
    ],
    ids=range(5),
)
def test_ris_variants_give_the_same_documents(tmp_path, name, content):
    first, second = read_file(tmp_path, name, content).documents
    assert (first.title, first.text) == ("Paper jams", "It jams in two lines.")
    assert first.metadata == {
        "type": "JOUR",
        "authors": ["Roe, A.", "Doe, B."],
        "year": 2021,
        "keywords": ["paper"],
    }
    assert second.title == "No end tag"


def test_bibtex_converts_latex_and_reports_malformed_entries(tmp_path):
    content = r"""@string{jp = "Printing"}
        @Article{roe21, Title = {The {DNA} of Geb{\"u}hren}, journal = jp, year = 2021,
          author = {Ro\'e, A. and {Ink and Paper Ltd}}, abstract = {Up 5\% in \emph{all} cases.}}
        @book{broken, title = {Never closed
        @book{last, title = "Last"}"""
    result = read_file(tmp_path, "a.bib", content)
    first = result.documents[0]
    assert result.ids == ["roe21", "last"]
    assert (first.title, first.text) == ("The DNA of Gebühren", "Up 5% in all cases.")
    assert first.metadata == {
        "type": "article",
        "journal": "Printing",
        "year": 2021,
        "author": ["Roé, A.", "Ink and Paper Ltd"],
    }
    assert result.causes["a.bib"].startswith("line 4: not a valid BibTeX entry")
