"""Measure the AUROC of outlier scores beside LocalOutlierFactor, and time outliers and duplicates.

Each task mixes 2% of documents from another collection, or from held-out classes, into a sample.
The peer gets the best of three TF-IDF settings for each task.
"""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import data
import numpy as np
from measuring import get_peak_memory_mb, run_in_subprocess
from screening import build_index
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from websom import Index

_FILES = {
    "arXiv": "arxiv.jsonl.xz",
    "20 Newsgroups": "20newsgroups.jsonl.xz",
    "Wikipedia": "wiki-schools-lead.jsonl.xz",
    "R52": "r52/train.jsonl",
    "Banking77": "banking77/train.jsonl",
    "SciFact": "scifact/corpus.jsonl",
}
_FOREIGN_TASKS = [
    ("arXiv", "SciFact"),
    ("SciFact", "arXiv"),
    ("20 Newsgroups", "Wikipedia"),
    ("Wikipedia", "20 Newsgroups"),
    ("R52", "20 Newsgroups"),
]
_PEER_SETTINGS = {}, {"sublinear_tf": True}, {"sublinear_tf": True, "stop_words": "english"}
_INLIER_COUNT, _NEW_INLIER_COUNT, _OUTLIER_COUNT = 3000, 500, 60


def iter_tasks(data_directory):
    """Yield (name, inlier rows, outlier rows)."""
    rows = {name: data.read_rows(data_directory / path) for name, path in _FILES.items()}
    for name, foreign in _FOREIGN_TASKS:
        yield f"{name} + {foreign}", rows[name], rows[foreign]
    for name in list(_FILES)[:5]:
        labels = [label for label, _ in Counter(row["label"] for row in rows[name]).most_common()]
        held_out = set(labels[3::5])
        inliers = [row for row in rows[name] if row["label"] not in held_out]
        yield (
            f"{name}, held-out classes",
            inliers,
            [r for r in rows[name] if r["label"] in held_out],
        )


def get_texts(rows):
    return [f"{row.get('title') or ''}\n{row['text']}" for row in rows]


def evaluate_task(inliers, outliers, directory):
    """Return the AUROC of WEBSOM and of the peer: for indexed documents, and for new texts."""
    rng = random.Random(1)
    inliers = rng.sample(inliers, min(_INLIER_COUNT + _NEW_INLIER_COUNT, len(inliers)))
    outliers = rng.sample(outliers, 2 * _OUTLIER_COUNT)
    rows = inliers[_NEW_INLIER_COUNT:] + outliers[:_OUTLIER_COUNT]
    new_texts = get_texts(inliers[:_NEW_INLIER_COUNT] + outliers[_OUTLIER_COUNT:])
    with build_index(rows, directory) as index:
        ranking = sorted(index.find_outliers(len(rows)), key=lambda outlier: int(outlier.id))
        websom_results = (
            list(map(float, ranking)),
            list(map(float, index.score_outliers(new_texts))),
        )
    peers = []
    for settings in _PEER_SETTINGS:
        vectorizer = TfidfVectorizer(**settings)
        model = LocalOutlierFactor(metric="cosine", novelty=True)
        model.fit(vectorizer.fit_transform(get_texts(rows)))
        new_scores = model.score_samples(vectorizer.transform(new_texts))
        peers.append((-model.negative_outlier_factor_, -new_scores))

    def compute_auroc(scores):
        return roc_auc_score(np.arange(len(scores)) >= len(scores) - _OUTLIER_COUNT, scores)

    return [
        auroc
        for i in range(2)
        for auroc in (
            compute_auroc(websom_results[i]),
            max(compute_auroc(peer[i]) for peer in peers),
        )
    ]


def time_method(index_path, name):
    """Return a table row: the CPU seconds of two calls, and the peak memory."""
    index = Index.open(index_path)
    arguments = [index.search("model", 1)[0].id] if name == "rank_by_examples" else []
    seconds = []
    for _ in range(1 if name == "find_duplicates" else 2):
        start = time.process_time()
        getattr(index, name)(*arguments)
        seconds.append(f"{time.process_time() - start:.2f}")
    return name, len(index), ", then ".join(seconds), round(get_peak_memory_mb())


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--index", type=Path, help="only time the methods on this index")
    arguments = parser.parse_args()
    if arguments.index:
        names = "rank_by_examples", "find_outliers", "find_duplicates"
        table = [run_in_subprocess(time_method, arguments.index, name) for name in names]
        data.print_table(["Method", "Documents", "CPU seconds", "Peak MB"], table)
        return
    with tempfile.TemporaryDirectory() as directory:
        tasks = iter_tasks(arguments.data)
        table = [[name, *evaluate_task(*rows, directory)] for name, *rows in tasks]
    table.append(["Mean", *np.mean([row[1:] for row in table], axis=0)])
    data.print_table(["Task", "WEBSOM", "LOF", "WEBSOM, new texts", "LOF, new texts"], table)


if __name__ == "__main__":
    main()
