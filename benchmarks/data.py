"""Collection loading, argument parsing and table output shared by the benchmarks."""

import argparse
import json
import lzma
from pathlib import Path

ENGLISH_COLLECTIONS = ["cisi", "cranfield", "cacm", "npl", "scifact", "nfcorpus"]
LABELED_COLLECTIONS = ["20newsgroups", "arxiv", "wiki-schools-lead"]


def create_parser(description):
    """Return an argument parser with the positional argument `data`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that contains the collections")
    return parser


def read_rows(path):
    """Read a JSON Lines file, optionally xz-compressed."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def write_rows(path, rows, mode="w"):
    """Write a JSON Lines file and return `path`."""
    with path.open(mode) as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def load_judged_collection(directory):
    """Return the documents (id, title and text), judged queries and qrels of a BEIR directory."""
    qrels = {}
    for line in (directory / "qrels" / "test.tsv").read_text().splitlines()[1:]:
        query_id, document_id, relevance = line.split("\t")
        qrels.setdefault(query_id, {})[document_id] = int(relevance)
    documents = [
        {"id": row["_id"], "title": row.get("title", ""), "text": row["text"]}
        for row in read_rows(directory / "corpus.jsonl")
    ]
    queries = {row["_id"]: row["text"] for row in read_rows(directory / "queries.jsonl")}
    return documents, {query_id: queries[query_id] for query_id in qrels}, qrels


def format_ratio(ratio, is_loss=False):
    """Return `ratio` as a table cell, in bold if it is a loss."""
    return f"**{ratio:.2f}**" if is_loss else f"{ratio:.2f}"


def print_table(header, rows):
    """Print a Markdown table, with floats rounded to three decimals."""
    for row in header, ["---"] * len(header), *rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
