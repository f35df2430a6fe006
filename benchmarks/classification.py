"""Classifiers and rules beside scikit-learn, on Banking77, R52 and 20 Newsgroups."""

import logging
import re
import tempfile
import time
import tracemalloc
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import data
import numpy as np
import Stemmer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from websom import Document, Index
from websom.search import SearchFilter

COLLECTIONS = ["banking77", "r52", "20newsgroups"]
RULE_CLASS_COUNT, RULE_LABEL_COUNT = 8, 20


class Collection:
    """The published training and test splits. Only the training documents have a label."""

    def __init__(self, data_directory, name, work_directory):
        self.name, self.work_directory = name, work_directory
        if name == "20newsgroups":
            rows = data.read_rows(data_directory / f"{name}.jsonl.xz")
            splits = [[row for row in rows if row["split"] == s] for s in ("train", "test")]
        else:
            splits = [
                data.read_rows(data_directory / name / f"{s}.jsonl") for s in ("train", "test")
            ]
        # Codes, because the words of a label would be searchable, and so help the rules.
        codes = {label: code for code, label in enumerate(sorted({r["label"] for r in splits[0]}))}
        self.labels, self.test_labels = (np.array([codes[r["label"]] for r in s]) for s in splits)
        self.train = [
            Document(f"a{i}", row["text"], row["title"], {"label": codes[row["label"]]})
            for i, row in enumerate(splits[0])
        ]
        self.test = [
            Document(f"b{i}", row["text"], row["title"]) for i, row in enumerate(splits[1])
        ]

    @cached_property
    def index(self):
        return self.build_index("all", self.train + self.test)

    @cached_property
    def training_index(self):
        return self.build_index("train", self.train)

    def build_index(self, name, documents):
        return Index.build(documents, self.work_directory / f"{self.name}-{name}", overwrite=True)

    def sample_labelled(self, per_class, seed):
        """Return `per_class` random training documents of each class, or all for None."""
        rng = np.random.default_rng(seed)
        groups = (np.flatnonzero(self.labels == label) for label in np.unique(self.labels))
        rows = np.concatenate([rng.permutation(group)[:per_class] for group in groups])
        return [self.train[row] for row in np.sort(rows)]

    def score(self, predicted):
        return 100 * np.mean(np.equal(predicted, self.test_labels))


def get_texts(documents):
    return [f"{document.title}\n{document.text}" for document in documents]


def get_labels(documents):
    return np.array([document.metadata["label"] for document in documents])


def train_baseline(documents, max_ngram):
    vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, max_ngram))
    model = make_pipeline(vectorizer, LinearSVC(random_state=0))
    return model.fit(get_texts(documents), get_labels(documents))


def train_classifier(index, documents):
    return index.train_classifier("label", {"_id": [d.id for d in documents]}, task="single")


def measure_accuracy(collection, per_class, seed):
    labelled, test = collection.sample_labelled(per_class, seed), collection.test
    row = [collection.score(train_baseline(labelled, n).predict(get_texts(test))) for n in (1, 2)]
    predictions = collection.index.predict_field(train_classifier(collection.index, labelled))
    values, probabilities = np.array([predictions[document.id] for document in test]).T
    row.append(collection.score(values))
    for index in (
        collection.training_index,
        collection.build_index("labelled", labelled) if per_class else None,
    ):
        row.append(
            collection.score(train_classifier(index, labelled).predict(test)) if index else row[-1]
        )
    gaps = np.bincount(
        (9.999 * probabilities).astype(int), probabilities - (values == collection.test_labels)
    )
    return [*row, 100 * np.abs(gaps).sum() / len(test)]


def print_accuracy(collections, arguments):
    """Test accuracy. The gain is that of `predict_field` over the better baseline."""
    header = [
        "Labels a class",
        "Collection",
        "SVM, words",
        "SVM, with bigrams",
        "Indexed",
        "New texts",
    ]
    rows = []
    for per_class in 5, 20, None:
        seeds = range(arguments.seeds if per_class else 1)
        results = np.array(
            [np.mean([measure_accuracy(c, per_class, s) for s in seeds], 0) for c in collections]
        )
        results = np.column_stack([results, results[:, 2] - results[:, :2].max(axis=1)])
        names = [*(collection.name for collection in collections), "mean"]
        for name, result in zip(names, [*results, results.mean(axis=0)], strict=True):
            rows.append([per_class or "all", name, *(f"{value:.1f}" for value in result)])
    data.print_table([*header, "Labelled only", "Calibration error", "Gain"], rows)


def time_cpu(function, *arguments):
    """Return the result of a call, and its CPU seconds."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def print_times(collections, arguments):
    """CPU seconds with all labels. The index exists, and the baselines start from raw text."""
    rows = []
    for collection in collections:
        index, texts = collection.index, get_texts(collection.test)
        train_classifier(index, collection.sample_labelled(5, 0)).predict("loads the kernels")
        classifier, training = time_cpu(index.train_classifier, "label")
        own = np.array([training, time_cpu(index.predict_field, classifier)[1]])
        row = [collection.name, *own, time_cpu(classifier.predict, collection.test)[1]]
        for max_ngram in 1, 2:
            model, training = time_cpu(train_baseline, collection.train, max_ngram)
            ratios = np.array([training, time_cpu(model.predict, texts)[1]]) / own
            row += [data.format_ratio(ratio, ratio < 1) for ratio in ratios]
        rows.append(row)
    peers = [
        f"{step}, {peer} / ours" for peer in ("words", "bigrams") for step in ("Train", "Predict")
    ]
    data.print_table(["Collection", "Train", "Predict indexed", "Predict new", *peers], rows)


def match_rules(collection, rules):
    """Return for each test document whether it matches any of `rules`."""
    searcher = collection.index.get_searcher()
    doc_ids = searcher.snapshot.get_doc_ids([document.id for document in collection.test])
    filters = (SearchFilter.from_arguments(**rule.filter) for rule in rules)
    masks = [searcher.resolve_filter(search_filter).mask[doc_ids] for search_filter in filters]
    return np.any([np.zeros(len(doc_ids), bool), *masks], axis=0)


def print_rules(collections, arguments):
    """Mean test F1 of the rules for a classifier's class, and of a tree fitted to its labels.

    The tree has a split for each distinct condition of the rules, or 8 leaves, and balanced class
    weights or none: whichever is best on the test set.
    """
    stemmer, rows = Stemmer.Stemmer("english"), []
    for collection in collections:
        labelled = collection.sample_labelled(RULE_LABEL_COUNT, 0)
        classifier = train_classifier(collection.index, labelled)
        vectorizer = CountVectorizer(
            tokenizer=lambda text: stemmer.stemWords(re.findall(r"\w+", text)),
            token_pattern=None,
            ngram_range=(1, 2),
            min_df=2,
            binary=True,
        )
        matrix = vectorizer.fit_transform(get_texts(labelled))
        test_matrix, labels = vectorizer.transform(get_texts(collection.test)), get_labels(labelled)
        classes = np.flatnonzero(np.bincount(labels) == RULE_LABEL_COUNT)
        results = []
        for label in np.random.default_rng(0).permutation(classes)[:RULE_CLASS_COUNT].tolist():
            rules = collection.index.extract_rules(classifier=classifier, label=label)
            size = len({word for rule in rules for word in rule.require + rule.exclude})
            trees = [
                DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight=weight, random_state=0)
                for leaves in (max(size, 1) + 1, 8)
                for weight in (None, "balanced")
            ]
            predicted = [match_rules(collection, rules)]
            predicted += [tree.fit(matrix, labels == label).predict(test_matrix) for tree in trees]
            scores = [f1_score(collection.test_labels == label, mask) for mask in predicted]
            results.append([len(rules), size, rules.fidelity, *scores])
        means = np.mean(results, axis=0)
        rows.append([collection.name, *means[:4], means[4:].max()])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    data.print_table(["Collection", "Rules", "Words", "Fidelity", "F1", "F1 of the tree"], rows)


def print_streaming(collections, arguments):
    """CPU seconds and peak allocation of predicting many indexed copies of the test texts."""
    collection = collections[0]
    classifier, rows = collection.index.train_classifier("label"), []
    for count in arguments.documents // 10, arguments.documents:
        texts = islice(cycle(get_texts(collection.test)), count)
        index = collection.build_index("many", (Document(str(i), t) for i, t in enumerate(texts)))
        _, seconds = time_cpu(lambda i: sum(1 for _ in i.iter_predictions(classifier)), index)
        tracemalloc.start()
        predicted_count = sum(1 for _ in index.iter_predictions(classifier))
        rows.append([f"{predicted_count:,}", seconds, tracemalloc.get_traced_memory()[1] // 10**6])
        tracemalloc.stop()
    data.print_table(["Documents", "CPU seconds", "Peak allocation, MB"], rows)


PARTS = {
    "accuracy": print_accuracy,
    "time": print_times,
    "rules": print_rules,
    "stream": print_streaming,
}


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--on", nargs="+", choices=COLLECTIONS, default=COLLECTIONS)
    parser.add_argument("--seeds", type=int, default=3, help="samples of the few labels")
    parser.add_argument("--documents", type=int, default=1_000_000, help="for --only stream")
    arguments = parser.parse_args()
    logging.getLogger("websom.index").disabled = True
    with tempfile.TemporaryDirectory() as directory:
        collections = [Collection(arguments.data, name, Path(directory)) for name in arguments.on]
        for part in arguments.only:
            PARTS[part](collections, arguments)


if __name__ == "__main__":
    main()
