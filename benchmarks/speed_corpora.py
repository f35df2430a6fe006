"""Write the corpora of the speed benchmarks, and read them as the peers' input."""

import gzip
import random
import string
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import data
import msgspec
import synthetic

lazy from websom import Document
lazy from websom.analysis.passages import find_passage_starts
lazy from websom.readers import ReadOptions, list_files, plan_splits, read_splits

SYNTHETIC_DOC_COUNT = 500_000
YEARS = range(2000, 2020)
_MANUAL_DIRECTORIES = [
    "/usr/share/doc/linux-doc/html",
    "/usr/share/doc/python3-doc/html",
    "/usr/share/doc/postgresql-doc-15/html",
    "/usr/share/doc/debian-handbook/html/en-US",
]
_DICTIONARY_PATHS = ["/usr/share/dictd/gcide", "/usr/share/dictd/foldoc"]
_DICTD_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


def read_manual_pages():
    """Yield a Document, with its headings, for each HTML page of the Debian manuals."""
    options = ReadOptions(include=("*.html",))
    for directory in map(Path, _MANUAL_DIRECTORIES):
        files, _ = list_files(directory.resolve(strict=True), options)
        splits = [split for file in files for split in plan_splits(file, options, False, 1 << 30)]
        for item in read_splits(splits):
            if isinstance(item, Document):
                yield replace(item, id=f"{directory}/{item.id}")


def decode_dictd_number(digits):
    return sum(_DICTD_DIGITS.index(digit) << 6 * i for i, digit in enumerate(reversed(digits)))


def read_dictionary_rows():
    """Yield a row for each entry of the dictd dictionaries. Several headwords can share one."""
    for path in map(Path, _DICTIONARY_PATHS):
        content, headwords = gzip.decompress(path.with_suffix(".dict.dz").read_bytes()), {}
        for line in path.with_suffix(".index").read_text(errors="replace").splitlines():
            headword, *span = line.split("\t")[:3]
            headwords.setdefault(tuple(map(decode_dictd_number, span)), headword)
        for (start, length), headword in sorted(headwords.items()):
            text = " ".join(content[start : start + length].decode(errors="replace").split())
            yield {"_id": f"{path.name}{start}", "title": headword, "text": text}


def write_corpus(name, data_directory, path):
    """Write corpus `name` to `path` as JSON Lines. Rows get a random `year` to filter on."""
    if name == "manuals":
        path.write_bytes(msgspec.json.Encoder().encode_lines(read_manual_pages()))
        return
    if name == "dictionaries":
        rows = read_dictionary_rows()
    elif name == "synthetic":
        rows = synthetic.generate_rows(data_directory, SYNTHETIC_DOC_COUNT)
    else:
        rows = data.read_rows(data_directory / f"{name}.jsonl.xz")
    rng = random.Random(0)
    data.write_rows(path, (row | {"year": rng.choice(YEARS)} for row in rows))


def iter_documents(source):
    """Yield the id, title and text of each row in the JSON Lines file `source`."""
    with source.open("rb") as lines:
        for row in map(msgspec.json.decode, lines):
            yield {"id": row["_id"], "title": row["title"], "text": row["text"]}


def load_manual_pages(source):
    """Return the Documents that `write_corpus` wrote for the manuals."""
    return msgspec.json.Decoder(Document).decode_lines(source.read_bytes())


def iter_passages(documents):
    """Yield the id, title and text of each passage into which WEBSOM divides `documents`."""
    for document in documents:
        starts = find_passage_starts(document, len(document.text.encode()))
        for start, stop in pairwise([*starts, None]):
            text = document.text[start:stop]
            yield {"id": f"{document.id}#{start}", "title": document.title, "text": text}
