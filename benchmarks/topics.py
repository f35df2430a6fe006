"""Topic quality: label coverage, NMI beside k-means, survival of a retraining, and trend errors."""

import tempfile
import time
from pathlib import Path

import data
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from websom import Document, Index
from websom.explore.trends import detect_changes
from websom.indexing.regions import build_regions
from websom.store.pending_commit import PendingCommit

COLLECTIONS = {
    "arXiv": ["arxiv.jsonl.xz"],
    "20 Newsgroups": ["20newsgroups.jsonl.xz"],
    "Wikipedia": ["wiki-schools-lead.jsonl.xz"],
    "Banking77": ["banking77/train.jsonl", "banking77/test.jsonl"],
}
KMEANS_SEED_COUNT = 3
TREND_RUN_COUNT = 500


def read_documents(directory, name, step):
    """Return every `step`-th document of a collection, and the class of each."""
    rows = [row for file in COLLECTIONS[name] for row in data.read_rows(directory / file)][::step]
    documents = [
        Document(f"{n:07}", row["text"], row.get("title", "")) for n, row in enumerate(rows)
    ]
    return documents, [row["label"] for row in rows]


def compute_coverages(index):
    """Return, for each top-level topic, the share of its members with a phrase of its label."""
    coverages = []
    for topic in index.topics():
        uncovered = index.topics(where={"_topic": topic.id}, exclude=topic.label.split(", "))
        coverages.append(1 - sum(rest.size for rest in uncovered) / topic.size)
    return coverages


def measure_labels(documents, classes, path):
    """Print the labels. Return the coverage, the NMIs, the largest share and the stage's time."""
    start = time.process_time()
    index = Index.build(documents, path, overwrite=True)
    build_seconds = time.process_time() - start
    topics, coverages = index.topics(), compute_coverages(index)
    data.print_table(
        ["Documents", "Coverage", "Label"],
        [[t.size, coverage, t.label] for t, coverage in zip(topics, coverages, strict=True)],
    )
    snapshot = index.get_searcher().snapshot
    doc_ids = snapshot.get_doc_ids([document.id for document in documents])
    doc_topics = snapshot.regions.cell_regions[0][snapshot.cells[doc_ids]]
    vectors = snapshot.get_vectors(doc_ids)
    kmeans_scores = [
        normalized_mutual_info_score(
            classes, KMeans(len(topics), random_state=seed).fit_predict(vectors)
        )
        for seed in range(KMEANS_SEED_COUNT)
    ]
    commit = PendingCommit(snapshot.directory, snapshot.manifest).replace_manifest(
        regions_file=None
    )
    start = time.process_time()
    build_regions(commit, snapshot.document_map)
    return (
        float(np.mean(coverages)),
        min(coverages),
        normalized_mutual_info_score(classes, doc_topics),
        float(np.mean(kmeans_scores)),
        topics[0].size / len(documents),
        (time.process_time() - start) / build_seconds,
    )


def measure_survival(documents, added_fraction, path):
    """Name the topics, add the last documents and retrain. Count the names that still apply."""
    base_count = round(len(documents) / (1 + added_fraction))
    index = Index.build(documents[:base_count], path, overwrite=True)
    before = {topic.id: set(topic.members) for topic in index.topics()}
    for topic_id in before:
        index.rename_topic(topic_id, f"topic {topic_id}")
    index.add(documents[base_count:])
    index.retrain()
    ids = [topic_id for _, topic_id in index.get_topic_names() if topic_id is not None]
    topics = list(map(index.atlas().get_topic, ids))
    kept = [
        len(before[t.id] & set(t.members)) / len(before[t.id]) for t in topics if t.id in before
    ]
    return f"{len(kept)} of {len(before)}", float(np.mean(kept)), min(kept)


def measure_trends(factors, burst_size):
    """Return the shares of runs that find the planted change, and that find any other."""
    rng = np.random.default_rng(0)
    totals, shares = np.geomspace(100, 1000, len(factors)), np.geomspace(1, 5, 16)
    rates = np.outer(shares / shares.sum(), totals) / burst_size
    rates[8] *= factors
    found_count = false_count = 0
    for _ in range(TREND_RUN_COUNT):
        changes = detect_changes(rng.poisson(rates) * burst_size)
        is_found = (changes.directions != 0) | changes.spike_mask.any(axis=1)
        if np.ptp(factors):
            found_count, is_found[8] = found_count + is_found[8], False
        false_count += is_found.any()
    return float(found_count / TREND_RUN_COUNT), float(false_count / TREND_RUN_COUNT)


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("part", choices=["labels", "survival", "trends"])
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th document")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        if arguments.part == "labels":
            header = ["Collection", "Mean coverage", "Lowest", "NMI", "k-means NMI"]
            header += ["Largest topic", "Share of the build's CPU time"]
            rows = [
                [
                    name,
                    *measure_labels(
                        *read_documents(arguments.data, name, arguments.step), root / name
                    ),
                ]
                for name in COLLECTIONS
            ]
        elif arguments.part == "survival":
            documents, _ = read_documents(arguments.data, "arXiv", arguments.step)
            header = ["Added", "Names kept", "Members kept, mean", "Lowest"]
            rows = [
                [f"{fraction:.0%}", *measure_survival(documents, fraction, root / str(fraction))]
                for fraction in (0.1, 1.0)
            ]
        else:
            plans = {
                "Nothing": [1] * 24,
                "x1.5 for the last 6 periods": [1] * 18 + [1.5] * 6,
                "x2 for the last 2 periods": [1] * 22 + [2] * 2,
                "x4 in period 12": [1] * 12 + [4] + [1] * 11,
            }
            header = ["Planted", "Found", "Other finding", "Found, in bursts of 4", "Other finding"]
            rows = [
                [name, *measure_trends(factors, 1), *measure_trends(factors, 4)]
                for name, factors in plans.items()
            ]
    data.print_table(header, rows)


if __name__ == "__main__":
    main()
