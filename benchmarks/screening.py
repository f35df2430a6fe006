"""Simulate reviews, and measure the work saved, the stopping advice and the time of a decision.

As in ASReview, a run starts from one random relevant and one irrelevant document, which are not
counted, and retrains after each decision. Work saved is WSS@95: 95 minus the percentage of the
documents that were read to reach 95% recall. The peer is a scikit-learn model with the parameters
of ASReview's default SVM.
"""

import math
import random
import tempfile
import time
from collections import Counter
from functools import partial

import data
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from websom import Document, Index

_PUBLISHED_WORK_SAVED = {"ace": 82.9, "nudging": 71.7, "wilson": 83.4}  # ASReview, naive Bayes
_PSEUDO_REVIEW_SOURCES = "r52/train.jsonl", "20newsgroups.jsonl.xz", "wiki-schools-lead.jsonl.xz"
_PSEUDO_REVIEW_SIZE, _PSEUDO_REVIEW_COUNT = 2500, 5
_LATE_BATCH_SIZE = 10  # decisions between two rankings, once the recall is reached


def build_index(rows, directory):
    """Index the title and the text of `rows`, with their positions as ids."""
    documents = [Document(str(i), r["text"], r.get("title") or "") for i, r in enumerate(rows)]
    return Index.build(documents, directory, overwrite=True)


def rank_with_websom(index, decisions, k):
    state = index.get_review_state([(str(row), label) for row, label in decisions.items()], k)
    return [int(hit.id) for hit in state.hits], state.stop.level


def rank_with_peer(matrix, decisions, k):
    rows, labels = list(decisions), np.array(list(decisions.values()))
    weights = np.where(labels, 1, labels.sum() / (9.2 * (~labels).sum()))
    model = LinearSVC(C=0.024, random_state=0)
    model.fit(matrix[rows], labels, sample_weight=weights / weights.mean())
    scores = model.decision_function(matrix)
    scores[rows] = -np.inf
    return np.argsort(-scores)[: min(k, len(scores) - len(rows))].tolist(), None


def simulate_review(rank, labels, seed, batch_size):
    """Return WSS@95, and (recall, share read) at the first "likely" and "confident" advice."""
    rng = np.random.default_rng(seed)
    decisions = {int(rng.choice(np.flatnonzero(labels == label))): label for label in (True, False)}
    needed_count, stops = 1 + math.ceil(0.95 * (labels.sum() - 1)), {}
    while "confident" not in stops:
        found_count = sum(decisions.values())
        rows, level = rank(
            decisions, batch_size if found_count < needed_count else _LATE_BATCH_SIZE
        )
        if level is None and found_count >= needed_count:
            break
        for name in {"likely": [level], "confident": ["likely", level]}.get(level, []):
            stops.setdefault(name, (found_count / labels.sum(), len(decisions) / len(labels)))
        decisions |= {row: bool(labels[row]) for row in rows}
    outcomes = np.append(list(decisions.values()), np.delete(labels, list(decisions)))
    read_count = np.flatnonzero(outcomes)[needed_count - 1] + 1 - 2
    return 95 - 100 * read_count / (len(labels) - 2), stops


def evaluate_collection(rows, runs, batch_size, directory):
    """Return a table row for `runs`, which are (labels, seed) pairs."""
    texts = [f"{row.get('title') or ''} {row['text']}" for row in rows]
    matrix = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95).fit_transform(
        texts
    )
    with build_index(rows, directory) as index:
        websom_results, peers = (
            [simulate_review(rank, labels, seed, batch_size) for labels, seed in runs]
            for rank in (partial(rank_with_websom, index), partial(rank_with_peer, matrix))
        )
    cells = [
        f"{np.mean([saved for saved, _ in results]):.1f}" for results in (websom_results, peers)
    ]
    for level in "likely", "confident":
        recalls, shares = np.transpose([stops[level] for _, stops in websom_results])
        cells.append(f"{recalls.mean():.1%} ({recalls.min():.1%}) after {shares.mean():.0%}")
    return cells


def time_decisions(rows, directory):
    """Print the CPU time of the first ranking, and of later ones, for 10,000 documents."""
    with build_index(rows[:10_000], directory) as index:
        table = []
        for decision_count in 2, 2, 100, 1000, 5000:
            decisions = {
                row: rows[row]["label"] == rows[0]["label"] for row in range(decision_count)
            }
            start = time.process_time()
            rank_with_websom(index, decisions, 10)
            table.append([decision_count, round(1000 * (time.process_time() - start))])
    data.print_table(["Decisions (the first row builds the cache)", "CPU ms"], table)


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="runs of each systematic review")
    parser.add_argument("--time-only", action="store_true", help="skip the simulations")
    arguments, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory:
        for name, published in {} if arguments.time_only else _PUBLISHED_WORK_SAVED.items():
            rows = data.read_rows(arguments.data / f"screen-{name}" / "corpus.jsonl")
            labels = np.array([int(row["label"]) == 1 for row in rows])
            runs = [(labels, seed) for seed in range(arguments.seeds)]
            table.append([name, str(published), *evaluate_collection(rows, runs, 1, directory)])
        for name in () if arguments.time_only else _PSEUDO_REVIEW_SOURCES:
            rows = random.Random(1).sample(
                data.read_rows(arguments.data / name), _PSEUDO_REVIEW_SIZE
            )
            classes = np.array([row["label"] for row in rows])
            rare = [
                label for label, count in sorted(Counter(classes).items()) if 20 <= count <= 130
            ]
            runs = [(classes == label, 0) for label in rare[:_PSEUDO_REVIEW_COUNT]]
            table.append([name, "", *evaluate_collection(rows, runs, 5, directory)])
        if table:
            stop_columns = [f'Recall (lowest) at "{level}"' for level in ("likely", "confident")]
            data.print_table(["Review", "Published", "WEBSOM", "SVM", *stop_columns], table)
        rows = data.read_rows(arguments.data / "arxiv.jsonl.xz")
        build_index(rows[:50], directory).rank_by_examples("0")  # loads the kernels
        time_decisions(rows, directory)


if __name__ == "__main__":
    main()
