"""Measure how often the first hit shows the answer to a question about a long manual.

The manuals are the HTML pages of the Debian packages linux-doc (6.1) and debian-handbook. The
questions in manual_questions.json are model-labelled, and were written without running a search.
Do not tune on those marked `held_out`.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

from data import print_table

from websom import Index

QUESTIONS_PATH = Path(__file__).with_name("manual_questions.json")
SOURCE_BY_COLLECTION = {
    "linux-doc": "linux-doc/html",
    "debian-handbook": "debian-handbook/html/en-US",
}
HIT_COUNT = 10


def contains_answer(text, question):
    """Return whether `text` has one of the answer strings. Case matters, as in `dpkg -S`."""
    text = " ".join(text.split())
    return any(answer in text for answer in question["answers"])


def check_labels(index, question):
    """Exit if a file of `question` is missing or has no answer, as in another package version."""
    for file in question["files"]:
        if file not in index or not contains_answer(index.get(file).text, question):
            raise SystemExit(f"{file} has none of the answers {question['answers']}")


def score_question(index, question):
    """Return the reciprocal rank, whether the first hit's snippet and passage have the answer, and
    that passage's word count. An answer string counts only in one of the question's files.
    """
    hits = index.search(question["question"], k=HIT_COUNT)
    rank = next((rank for rank, hit in enumerate(hits, 1) if hit.id in question["files"]), 0)
    snippet, passage = (hits[0].snippet, hits[0].passage.text) if hits else ("", "")
    has_answer = (rank == 1 and contains_answer(text, question) for text in (snippet, passage))
    return 1 / rank if rank else 0.0, *has_answer, len(passage.split())


def open_index(source, path):
    """Open the index at `path`, or build it from the HTML pages in `source`."""
    return Index.open(path) if Index.exists(path) else Index.build(source, path, include=["*.html"])


def print_results(results):
    """Print the table for a list of (question, result of `score_question`)."""
    groups = {
        "all": results,
        "development": [result for result in results if not result[0]["held_out"]],
        "held out": [result for result in results if result[0]["held_out"]],
    }
    for name in SOURCE_BY_COLLECTION:
        groups[name] = [result for result in results if result[0]["collection"] == name]
    rows = []
    for name, group in groups.items():
        ranks, in_snippet, in_passage, lengths = zip(*(scores for _, scores in group), strict=True)
        counts = ranks.count(1), sum(in_snippet), sum(in_passage)
        rows.append([name, len(group), fmean(ranks), *counts, round(fmean(lengths))])
    header = ["Questions", "Count", f"MRR@{HIT_COUNT}", "File first"]
    print_table([*header, "Answer in snippet", "Answer in passage", "Passage words"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--doc-directory",
        type=Path,
        default=Path("/usr/share/doc"),
        help="the directory that contains both packages' documentation (default: %(default)s)",
    )
    parser.add_argument(
        "--index-directory", type=Path, help="keep the indexes here, and reuse existing ones"
    )
    arguments = parser.parse_args()
    questions = json.loads(QUESTIONS_PATH.read_text(encoding="utf-8"))
    results = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        index_directory = arguments.index_directory or Path(temporary_directory)
        for collection, source in SOURCE_BY_COLLECTION.items():
            index = open_index(arguments.doc_directory / source, index_directory / collection)
            for question in questions:
                if question["collection"] == collection:
                    check_labels(index, question)
                    results.append((question, score_question(index, question)))
    print_results(results)


if __name__ == "__main__":
    main()
