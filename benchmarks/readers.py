"""Measure each reader's overhead over its parsing library (the baseline), on the same files."""

import csv
import email
import gc
import json
import mailbox
import sys
import tarfile
import tempfile
import textwrap
import timeit
import zipfile
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bibtexparser
import chardet
import msgspec
import pyarrow.parquet
import pypdfium2
import rispy
from data import create_parser, read_rows
from lxml import etree
from python_calamine import CalamineWorkbook
from selectolax.lexbor import LexborHTMLParser
from striprtf.striprtf import rtf_to_text

from websom.readers import Problem, ReadOptions, list_files, plan_splits, read_splits
from websom.readers.dispatch import read_split

sys.path.append(str(Path(__file__).parents[1] / "tests" / "readers"))
import sample_files

RECORD_COUNT = 20_000
UNLIMITED_SPLIT_BYTES = 1 << 40


class Case(NamedTuple):
    """One row of the result table."""

    name: str
    library: str
    read_baseline: Callable[[Path], Iterable]
    suffix: str
    make_contents: Callable[[], Iterable[str | bytes]]  # the content of each input file


def decode_bytes(content):
    return content.decode(chardet.detect(content)["encoding"], "replace")


def iter_zip_members(path, prefix):
    with zipfile.ZipFile(path) as archive:
        yield from (archive.read(name) for name in archive.namelist() if name.startswith(prefix))


def iter_message_text(message):
    yield message["subject"]
    for part in message.walk():
        yield (part.get_payload(decode=True) or b"").decode(part.get_content_charset("ascii"))


# The baselines: the shortest library call that returns the text or the rows.


def read_text(path):
    yield decode_bytes(path.read_bytes())


def read_html(path):
    yield LexborHTMLParser(decode_bytes(path.read_bytes())).text()


def read_rtf(path):
    yield rtf_to_text(path.read_text("cp1252"))


def read_pdf(path):
    with pypdfium2.PdfDocument(path) as document:
        yield from (page.get_textpage().get_text_range() for page in document)


def read_zipped_xml(prefix, path):
    return ("".join(etree.fromstring(xml).itertext()) for xml in iter_zip_members(path, prefix))


def read_epub(path):
    chapters = iter_zip_members(path, "b/p")
    return (LexborHTMLParser(chapter.replace(b"<title/>", b"")).text() for chapter in chapters)


def read_eml(path):
    return iter_message_text(email.message_from_bytes(path.read_bytes()))


def read_mbox(path):
    return (list(iter_message_text(message)) for message in mailbox.mbox(path))


def read_zip(path):
    return map(decode_bytes, iter_zip_members(path, ""))


def read_tar(path):
    with tarfile.open(path) as archive:
        yield from (decode_bytes(archive.extractfile(member).read()) for member in archive)


def read_jsonl(decode, path):
    with path.open("rb") as lines:
        yield from map(decode, lines)


def read_json(path):
    return msgspec.json.decode(path.read_bytes())


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as lines:
        yield from csv.DictReader(lines)


def read_workbook(path):
    workbook = CalamineWorkbook.from_path(path)
    return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()


def read_parquet(path):
    return pyarrow.parquet.read_table(path).to_pylist()


def read_ris(path):
    return rispy.loads(decode_bytes(path.read_bytes()))


def read_bibtex(path):
    return bibtexparser.parse_string(decode_bytes(path.read_bytes())).entries


def make_html(texts):
    return f"<!doctype html><title>Abstracts</title>{sample_files.wrap_in_tags('p', texts)}"


def make_rtf(texts):
    return r"{\rtf1\ansi " + "\\par\n".join(filter(str.isascii, texts[:20])) + "}"


def make_pdf(texts):
    return sample_files.make_pdf([textwrap.fill(text, 80) for text in texts[:30]])


def make_pptx(texts):
    return sample_files.make_pptx(texts[:20])


def make_odt(texts):
    return sample_files.make_odt(sample_files.wrap_in_tags("text:p", texts))


def make_epub(texts):
    chapters = [sample_files.wrap_in_tags("p", texts[start::5]) for start in range(5)]
    return sample_files.make_epub(chapters)


def make_ris(rows):
    template = "TY  - JOUR\nID  - {_id}\nTI  - {title}\nPY  - {year}\nAB  - {text}\nER  - \n"
    return "".join(template.format(**row) for row in rows[:3000])


def make_bibtex(rows):
    entries = []
    for row in rows[:4000]:
        if set(row["title"] + row["text"]).isdisjoint("@{}"):
            fields = (f"{name} = {{{row[name]}}}" for name in ("title", "year", "text"))
            entries.append(f"@article{{{row['_id']},\n" + ",\n".join(fields) + "}\n")
    return "".join(entries)


def make_short_jsonl(texts):
    return sample_files.make_jsonl(
        {"id": str(index), "text": texts[index % len(texts)][:160], "label": "cs"}
        for index in range(300_000)
    )


def build_document_cases(records):
    """Return the cases for the formats with one document per file or member."""
    texts = [record["text"] for record in records]
    text_groups = [texts[start : start + 100] for start in range(0, 3000, 100)]
    text_files = {
        f"{start}.txt": "\n\n".join(texts[start : start + 5]) for start in range(0, 5000, 5)
    }

    def map_groups(make_content, copy_count=1):
        return lambda: map(make_content, text_groups * copy_count)

    def make_markdown_files():
        return ("# Notes\n" + text for text in text_files.values())

    def make_mails():
        return [
            sample_files.make_mail(record["title"], record["text"]) for record in records[:1000]
        ]

    read_docx = partial(read_zipped_xml, "word/document.xml")
    read_pptx = partial(read_zipped_xml, "ppt/slides/s")
    read_odt = partial(read_zipped_xml, "content.xml")
    return [
        Case("Text", "chardet", read_text, "txt", text_files.values),
        Case("Markdown", "chardet", read_text, "md", make_markdown_files),
        Case("HTML", "chardet, selectolax", read_html, "html", map_groups(make_html, 5)),
        Case("RTF", "striprtf", read_rtf, "rtf", map_groups(make_rtf)),
        Case("PDF", "pypdfium2", read_pdf, "pdf", map_groups(make_pdf)),
        Case("DOCX", "zipfile, lxml", read_docx, "docx", map_groups(sample_files.make_docx)),
        Case("PPTX", "zipfile, lxml", read_pptx, "pptx", map_groups(make_pptx)),
        Case("ODT", "zipfile, lxml", read_odt, "odt", map_groups(make_odt)),
        Case("EPUB", "zipfile, selectolax", read_epub, "epub", map_groups(make_epub)),
        Case(".eml", "email", read_eml, "eml", make_mails),
        Case("mbox", "mailbox", read_mbox, "mbox", lambda: [sample_files.make_mbox(make_mails())]),
        Case(
            "zip", "zipfile, chardet", read_zip, "zip", lambda: [sample_files.make_zip(text_files)]
        ),
        Case(
            "tar.gz",
            "tarfile, chardet",
            read_tar,
            "tar.gz",
            lambda: [sample_files.make_tar(text_files)],
        ),
    ]


def build_row_cases(records):
    """Return the cases for the formats with one document per row. Each has one input file."""
    rows = [
        {name: record[name] for name in ("_id", "title", "text", "label")}
        | {"year": 2000 + index % 25}
        for index, record in enumerate(records)
    ]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]

    def defer_file(make_content, content_input):
        return lambda: [make_content(content_input)]

    read_with_msgspec = partial(read_jsonl, msgspec.json.decode)
    read_with_json = partial(read_jsonl, json.loads)
    jsonl_file = defer_file(sample_files.make_jsonl, rows)
    short_jsonl_file = defer_file(make_short_jsonl, [row["text"] for row in rows])
    workbook_file = defer_file(sample_files.make_workbook, {"A": grid})
    parquet_file = defer_file(sample_files.make_parquet, rows)
    return [
        Case("JSON Lines", "msgspec", read_with_msgspec, "jsonl", jsonl_file),
        Case("JSON Lines, short rows", "msgspec", read_with_msgspec, "jsonl", short_jsonl_file),
        Case("JSON Lines, short rows", "json", read_with_json, "jsonl", short_jsonl_file),
        Case("JSON", "msgspec", read_json, "json", defer_file(json.dumps, rows)),
        Case("CSV", "csv", read_csv, "csv", defer_file(sample_files.make_csv, grid)),
        Case("XLSX", "python-calamine", read_workbook, "xlsx", workbook_file),
        Case("Parquet", "pyarrow", read_parquet, "parquet", parquet_file),
        Case("RIS", "chardet, rispy", read_ris, "ris", defer_file(make_ris, rows)),
        Case("BibTeX", "chardet, bibtexparser", read_bibtex, "bib", defer_file(make_bibtex, rows)),
    ]


def measure_ms(read, inputs):
    """Return the time to exhaust `read` on each input, with garbage collection enabled."""

    def read_all():
        for reader_input in inputs:
            deque(read(reader_input), maxlen=0)

    return 1e3 * timeit.timeit(read_all, gc.enable, number=1)


def print_comparison(name, library, read_baseline, directory, repeat_count, include=()):
    """Time the baseline, the reader in this process, and the reader through the process pool."""
    options = ReadOptions(include=include)
    files, _ = list_files(directory, options)
    is_explicit = len(files) == 1
    splits = [
        split
        for file in files
        for split in plan_splits(file, options, is_explicit, UNLIMITED_SPLIT_BYTES)
    ]
    items = (item for split in splits for item in read_split(split))
    failures = [item for item in items if isinstance(item, Problem) and item.failed]
    assert not failures, failures[0]

    variants = [
        (read_baseline, [Path(file.path) for file in files]),
        (read_split, splits),
        (read_splits, [splits]),
    ]
    rounds = [[measure_ms(*variant) for variant in variants] for _ in range(repeat_count)]
    baseline_ms, reader_ms, pool_ms = map(min, zip(*rounds, strict=True))
    size_mb = sum(file.size for file in files) / 1e6
    print(
        f"| {name} | {library} | {len(files):,} | {size_mb:.1f} | {baseline_ms:,.0f} "
        f"| {reader_ms:,.0f} | {reader_ms / baseline_ms - 1:+.0%} | {pool_ms:,.0f} |",
        flush=True,
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="format names, as in the first column")
    parser.add_argument("--pages", type=Path, help="a directory of real HTML pages to read as well")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    records = read_rows(arguments.data / "arxiv.jsonl.xz")[:RECORD_COUNT]
    print("| Format | Library | Files | MB | Baseline | Reader | Overhead | Reader, in a build |")
    print("|---" * 8 + "|")
    for case in [*build_document_cases(records), *build_row_cases(records)]:
        if arguments.only and case.name not in arguments.only:
            continue
        with tempfile.TemporaryDirectory() as directory:
            for index, content in enumerate(case.make_contents()):
                path = Path(directory, f"file {index}.{case.suffix}")
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            print_comparison(
                case.name, case.library, case.read_baseline, Path(directory), arguments.repeats
            )
    if arguments.pages:
        print_comparison(
            "HTML, real pages",
            "chardet, selectolax",
            read_html,
            arguments.pages,
            arguments.repeats,
            include="*.html",
        )


if __name__ == "__main__":
    main()
