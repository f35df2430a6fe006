"""The files that the examples of the manual name."""

import csv
import json
import random

from helpers import make_documents
from reportlab.pdfgen.canvas import Canvas

# Each subject's sentences are combined at random into tickets and abstracts.
_SENTENCES_BY_TEAM = {
    "billing": [
        "I was charged twice for my invoice",
        "The late payment fee on this purchase order is wrong",
        "Please refund the exchange rate fee from my holiday",
        "The audit found an invoice without tax",
    ],
    "cards": [
        "My card has not arrived",
        "The new card is blocked at the cash machine",
        "I lost my card and need a replacement",
        "Contactless stopped working on this card",
    ],
    "accounts": [
        "I forgot my password",
        "The login code never reaches my phone",
        "Close my account and erase the removed files",
        "How do I change the address on my account",
    ],
}
_SENTENCES_BY_SUBJECT = {
    "medicine": [
        "Reminders reduce antibiotic prescribing",
        "Physicians in primary care received feedback",
        "Patients with infections were randomized",
        "A field trial in clinics measured adherence",
    ],
    "ecology": [
        "Otters eat fish along the river bank",
        "Beavers build dams that slow the stream",
        "Filters remove noise from recordings of animals",
        "Trout return to the restored wetland",
    ],
    "space": [
        "A rocket carries the satellite into orbit",
        "The telescope observed a distant comet",
        "Astronauts repaired the solar panels",
        "The probe mapped craters on the moon",
    ],
}
_TRAVEL_POLICY = "To claim travel costs, send the expense form with your receipts."
_FILLER = "Keep this handbook for later reference. " * 12
_TEXT_FILES = {
    "Documents/handbook.md": f"# Handbook\n\n## Travel\n\n{_TRAVEL_POLICY} {_FILLER}\n\n"
    f"## Laptops\n\nEncrypt each partition before you travel. {_FILLER}",
    "Documents/reports/plan.txt": "Travel costs rose, so the expense form has a new limit.",
    "Documents/private/diary.txt": "I dislike filling in the expense form.",
    "notes/otters.md": "# Otters\n\nOtters eat fish.",
    "new.csv": "Ticket ID,Description\n5001,My card has not arrived\n5002,I forgot my password\n",
}


def make_texts(sentences_by_class, count):
    """Return `count` distinct (class, text) pairs. The classes take turns."""
    rng = random.Random(0)
    classes = list(sentences_by_class)
    pairs = []
    for number in range(count):
        name = classes[number % len(classes)]
        pairs.append(
            (name, ". ".join([*rng.sample(sentences_by_class[name], 3), f"Case {number}"]))
        )
    return pairs


def make_tickets():
    """Return ticket rows, of which every fifth has no team."""
    return [
        {
            "Ticket ID": 1001 + number,
            "Description": text,
            "team": team if number % 5 else "",
            "created": f"2024-{1 + number % 12:02}-{1 + number % 28:02}",
        }
        for number, (team, text) in enumerate(make_texts(_SENTENCES_BY_TEAM, 60))
    ]


def make_papers():
    return [
        {
            "id": f"2401.{123 + 333 * number:05}",
            "title": f"Study {number} in {subject}",
            "text": text,
            "year": 2018 + number % 7,
            "label": subject,
        }
        for number, (subject, text) in enumerate(make_texts(_SENTENCES_BY_SUBJECT, 45))
    ]


def make_reference_rows():
    """Return the documents of the index that the reference pages assume."""
    tickets = [
        {
            "id": str(ticket["Ticket ID"]),
            "text": ticket["Description"],
            "team": ticket["team"] or None,
            "label": "exchange_rate" if "exchange" in ticket["Description"] else "other",
            "tag": "tax",
            "year": 2024,
            "date": ticket["created"],
        }
        for ticket in make_tickets()
    ]
    report = {"id": "reports/2024.pdf", "text": _TRAVEL_POLICY}
    papers = [paper | {"library": "SciPy"} for paper in make_papers()]
    return [*tickets, *papers, report, *make_documents(700)]  # enough for two topic levels


def write_sample_files(directory):
    """Write all sample files below `directory`, which serves as the home directory."""
    papers = make_papers()
    queries = [{"_id": "q1", "text": "otters in rivers"}]
    qrels = f"query-id\tcorpus-id\tscore\nq1\t{papers[1]['id']}\t1\n"
    files = _TEXT_FILES | {
        "papers.jsonl": _format_json_lines(papers),
        "scopus.ris": "".join(
            f"TY  - JOUR\nTI  - {paper['title']}\nAB  - {paper['text']}\n"
            f"PY  - {paper['year']}\nER  - \n\n"
            for paper in papers[:25]
        ),
        "pubmed.nbib": "".join(
            f"PMID- {30000000 + number}\nDP  - {paper['year']}\n"
            f"TI  - {paper['title']}\nAB  - {paper['text']}\n\n"
            for number, paper in enumerate(reversed(papers[20:]))
        ),
        "collections/scifact/corpus.jsonl": _format_json_lines(
            {"_id": paper["id"], "title": paper["title"], "text": paper["text"]} for paper in papers
        ),
        "collections/scifact/queries.jsonl": _format_json_lines(queries),
        "collections/scifact/qrels/test.tsv": qrels,
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    _write_csv(directory / "papers.csv", [paper | {"id": f"p{paper['id']}"} for paper in papers])
    _write_csv(directory / "tickets.csv", make_tickets())
    canvas = Canvas(str(directory / "Documents/reports/2024.pdf"))
    canvas.drawString(72, 720, "Travel costs fell in 2024, after the expense form was shortened.")
    canvas.save()


def _format_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def _write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
