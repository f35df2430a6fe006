"""Bibliographic exports, notes, notebooks, calendars, subtitles, and ambiguous suffixes."""

import base64
import json

import pytest
from read_results import read_directory, read_file
from sample_files import make_zip

TITLE = "Otter diets in upland rivers"
ABSTRACT = "We sampled nine rivers and found that eels dominate the winter diet."
WRAPPED = ABSTRACT.replace(" found", "\n      found")
# For each format: the preamble, a record with the placeholder NUMBER, and the end of the file.
TEXT_EXPORTS = {
    "pubmed": (
        "",
        f"PMID- NUMBER\nDP  - 2020 Mar\nTI  - {TITLE}\nAB  - {WRAPPED}\nAU  - Ek A\nAU  - Li B\n"
        "AID - 10.1/x [doi]\n\n",
        "",
    ),
    "wos": (
        "FN Clarivate Analytics Web of Science\nVR 1.0\n",
        f"PT J\nAU Ek A\n   Li B\nTI {TITLE}\nAB {WRAPPED}\nPY 2020\nDI 10.1/x\nUT NUMBER\nER\n\n",
        "EF",
    ),
    "wos_tabbed": (
        "PT\tAU\tTI\tSO\tAB\tPY\tDI\tUT\n",
        f'J\tEk A; Li B\t{TITLE}\t"Mammals\t{ABSTRACT}\t2020\t10.1/x\tNUMBER\t\n',
        "",
    ),
    "refworks": (
        "",
        f"RT Journal Article\nID NUMBER\nA1 Ek A\nA1 Li B\nT1 {TITLE}\nYR 2020\nAB {ABSTRACT}\n"
        "DO 10.1/x\n\n",
        "",
    ),
    "endnote": (
        "",
        f"%0 Journal Article\n%T {TITLE}\n%A Ek A\n%A Li B\n%D 2020\n%X {ABSTRACT}\n%R 10.1/x\n"
        "%M NUMBER\n\n",
        "",
    ),
    "ris": (
        "Provider: A publisher\nContent: text/plain\n\n",
        f"TY  - BOOK\nID  - NUMBER\nBT  - {TITLE}\nAU  - Ek A\nAU  - Li B\nDA  - 2020/03/05/\n"
        f"AB  - {ABSTRACT}\nDO  - 10.1/x\nER  - \n",
        "",
    ),
}
XML_EXPORTS = {
    "endnote": (
        '<?xml version="1.0"?><xml><records>',
        "<record><rec-number>NUMBER</rec-number><contributors><authors><author>Ek A</author>"
        f"<author>Li B</author></authors></contributors><titles><title><style>{TITLE[:3]}</style>"
        f"<style>{TITLE[3:]}</style></title></titles><dates><year>2020</year></dates><abstract>"
        f"{ABSTRACT}</abstract><electronic-resource-num>10.1/x</electronic-resource-num></record>",
        "</records></xml>",
    ),
    "pubmed": (
        '<?xml version="1.0"?>\n<!DOCTYPE PubmedArticleSet SYSTEM "pubmed.dtd"><PubmedArticleSet>',
        "<PubmedArticle><MedlineCitation><PMID>NUMBER</PMID><Article><PubDate><Year>2020</Year>"
        f"</PubDate><ArticleTitle>{TITLE}</ArticleTitle><AbstractText>{ABSTRACT}</AbstractText>"
        "<Author><LastName>Ek A</LastName></Author><Author><CollectiveName>Li B</CollectiveName>"
        "</Author></Article></MedlineCitation><PubmedData><ArticleIdList><ArticleId IdType='doi'>"
        "10.1/x</ArticleId></ArticleIdList></PubmedData></PubmedArticle>",
        "</PubmedArticleSet>",
    ),
}


def make_export(preamble, record, end):
    return preamble + record.replace("NUMBER", "71") + record.replace("NUMBER", "72") + end


def assert_references(result, expected_count):
    assert not result.problems
    assert len(set(result.ids)) == expected_count
    for document in result.documents:
        assert (document.title, document.text) == (TITLE, ABSTRACT)
        values = [document.metadata[name] for name in ("authors", "year", "doi")]
        assert values == [["Ek A", "Li B"], 2020, "10.1/x"]


@pytest.mark.parametrize("format", TEXT_EXPORTS)
def test_references_are_detected_whatever_the_suffix(tmp_path, format):
    content = make_export(*TEXT_EXPORTS[format])
    files = dict.fromkeys(("a", "a.txt", "a.ris", "a.nbib", "a.tsv"), content)
    files["windows.txt"] = content.replace("\n", "\r\n").encode("utf-16")
    assert_references(read_directory(tmp_path, files), 12)


@pytest.mark.parametrize("format", XML_EXPORTS)
def test_xml_references(tmp_path, format):
    files = dict.fromkeys(("a.xml", "a.txt", "a.ris"), make_export(*XML_EXPORTS[format]))
    assert_references(read_directory(tmp_path, files), 6)


def test_pubmed_doi_in_the_location_tag(tmp_path):
    content = make_export(*TEXT_EXPORTS["pubmed"]).replace("AID -", "LID -")
    assert_references(read_file(tmp_path, "a.nbib", content), 2)


def test_pasted_pubmed_export(tmp_path):
    content = make_export(*TEXT_EXPORTS["pubmed"]).replace("  - ", " \xa0– ")
    assert_references(read_file(tmp_path, "a.nbib", content), 2)


def test_truncated_xml_keeps_its_complete_references(tmp_path):
    result = read_file(tmp_path, "a.xml", make_export(*XML_EXPORTS["endnote"])[:-40])
    assert result.ids == ["71"]
    assert "the rest of the file is not read" in result.causes["a.xml"]


def test_refworks_table_has_titles(tmp_path):
    content = f"Reference Type\tTitle Primary\tAbstract\nJournal Article\t{TITLE}\t{ABSTRACT}\n"
    result = read_directory(tmp_path, {"a.tsv": content, "a.txt": content})
    assert [document.title for document in result.documents] == [TITLE, TITLE]


def test_other_xml_needs_include(tmp_path):
    files = {"pom.xml": "<project>Build settings</project>"}
    assert "--include" in read_directory(tmp_path, files).causes["pom.xml"]
    assert read_directory(tmp_path, files, include=("*.xml",)).ids == ["pom.xml"]


def test_iwork_files_get_advice_and_keys_stay_secret(tmp_path):
    package = make_zip({"Index/Document.iwa": b"\0"})
    files = dict.fromkeys(("a.key", "a.pages", "a.numbers", "b.pages/Index.zip"), package)
    result = read_directory(tmp_path, files | {"api.key": "hunter2"}, include=("*",))
    assert not result.documents
    assert {file: cause.split()[-1] for file, cause in result.causes.items()} == {
        "a.key": "PPTX",
        "a.pages": "DOCX",
        "a.numbers": "XLSX",
        "b.pages": "DOCX",
        "api.key": "secrets",
    }


def test_evernote_notes(tmp_path):
    note = (
        "<note><title>Presentation</title><content><![CDATA[<?xml version='1.0'?><en-note>"
        "<h1>Plan</h1><div><en-todo/>Fix the tap</div>%s</en-note>]]></content>"
        "<created>20240305T100000Z</created><tag>home</tag>%s</note>"
    )
    resource = (
        f"<resource><data>{base64.b64encode(b'The quote.').decode()}</data>"
        "<resource-attributes><file-name>q.txt</file-name></resource-attributes></resource>"
    )
    notes = note % ("", resource) + note % ("<en-crypt cipher='AES'>c2VjcmV0</en-crypt>", "")
    result = read_file(tmp_path, "a.enex", f"<en-export>{notes}</en-export>")
    first, attachment, second = result.documents
    assert first.id != second.id
    assert first.text == second.text == "Plan\n\nFix the tap"
    assert (first.title, first.headings[0].title) == ("Presentation", "Plan")
    assert (first.metadata["date"], first.metadata["tags"]) == ("2024-03-05", ["home"])
    assert (attachment.id, attachment.text) == (f"{first.id}/q.txt", "The quote.")
    assert result.causes["a.enex"].endswith("encrypted")


def test_keep_notes(tmp_path):
    note = {"isTrashed": False, "title": "Shopping", "userEditedTimestampUsec": 17 * 10**14}
    files = {
        "list.json": note | {"listContent": [{"text": "cardamom"}, {"text": "oat milk"}]},
        "text.json": note | {"textContent": "Tea", "labels": [{"name": "home"}]},
        "trash.json": note | {"textContent": "Coffee", "isTrashed": True},
        "wrapper.json": {"notes": [note | {"text": "Buy a kettle for the office."}]},
    }
    result = read_directory(tmp_path, {name: json.dumps(value) for name, value in files.items()})
    assert result.texts == ["cardamom\noat milk", "Tea", "Buy a kettle for the office."]
    assert result.documents[1].metadata["tags"] == ["home"]
    assert result.documents[1].metadata["date"] == "2023-11-14"
    assert result.causes == {"trash.json": "in the trash of Google Keep"}


def test_notebook_has_cells_and_text_outputs(tmp_path):
    outputs = [{"text": ["0.93\n"]}, {"data": {"image/png": "AAAA", "text/plain": "<Figure>"}}]
    cells = [
        {"cell_type": "code", "source": "# setup\nfit()", "outputs": outputs},
        {"cell_type": "markdown", "source": ["# Churn\n", "A survival model."]},
    ]
    result = read_directory(tmp_path, {"a.ipynb": json.dumps({"cells": cells})})
    document = result.single_document
    assert document.text == "# setup\nfit()\n\n0.93\n\n# Churn\nA survival model."
    (heading,) = document.headings
    assert (document.title, heading.offset) == ("Churn", document.text.index("# Churn"))
    assert result.causes == {"a.ipynb": "outputs that are not text: 1"}


def test_calendar_entries_are_independent(tmp_path):
    content = (
        b"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:u1\r\nSUMMARY:Caf\xc3\r\n \xa9\r\n"
        b"DTSTART;TZID=Europe/Berlin:20240305T090000\r\nLOCATION:Gate 4\r\n"
        b"DESCRIPTION:Bring the reim\r\n bursement form\\, signed.\\nThanks\r\n"
        b"ATTENDEE;CN=Bo:mailto:bo@example.org\r\n"
        b"BEGIN:VALARM\r\nDESCRIPTION:Reminder\r\nEND:VALARM\r\nEND:VEVENT\r\n"
        b"BEGIN:VEVENT\r\nUID:u2\r\nSUMMARY:No end\r\n"
        b"BEGIN:VEVENT\r\nUID:u1\r\nRECURRENCE-ID;VALUE=DATE:20240312\r\nDTSTART:soon\r\n"
        b"SUMMARY:Moved\r\nDESCRIPTION:<b>New</b> room\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    )
    result = read_file(tmp_path, "a.ics", content)
    assert result.ids == ["a.ics#u1", "a.ics#u1@2024-03-12"]
    assert result.texts == ["Bring the reimbursement form, signed.\nThanks\n\nGate 4", "New room"]
    event = result.documents[0]
    assert (event.title, event.metadata["date"]) == ("Café", "2024-03-05T09:00:00+01:00")
    assert event.metadata["attendees"] == ["Bo <bo@example.org>"]
    assert result.causes == {"a.ics": "entry 2 is not valid iCalendar"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:03,000\n{\\an8}A <i>purchase</i>\n\n"
            "2\n00:00:03,000 --> 00:00:05,000\norder.\n\n3\n00:00:09,000 --> 00:00:10,000\nYes.\n",
            "A purchase order.\n\nYes.",
        ),
        ("a.srt", "00:00:01,000 --> 00:00:03,000\nNo numbers\n", "No numbers"),
        (
            "a.vtt",
            "WEBVTT\n\n00:01.000 --> 00:03.000\nthe<00:00:01.200><c> heat</c>\n\n"
            "00:03.000 --> 00:04.000\nthe heat\npump\n",
            "the heat pump",
        ),
        (
            "a.txt",
            "WEBVTT\n\nid/1\n00:01.000 --> 00:02.000\n<v Ada>R&amp;D</v>\n\n"
            "id/2\n00:02.000 --> 00:03.000\n<v Bo>Yes</v>\n",
            "Ada: R&D\n\nBo: Yes",
        ),
    ],
)
def test_subtitles_are_running_text(tmp_path, name, content, expected):
    assert read_file(tmp_path, name, content).texts == [expected]
