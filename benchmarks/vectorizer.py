"""Compare `FingerprintVectorizer` with TF-IDF as the features of a linear SVM, on Banking77."""

import time
from collections import Counter

from data import create_parser, print_table, read_rows
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from websom import FingerprintVectorizer

VECTORIZERS = {
    "TF-IDF, words": TfidfVectorizer(sublinear_tf=True),
    "TF-IDF, words and bigrams": TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
    "fingerprint": FingerprintVectorizer(),
    "fingerprint, stop words kept": FingerprintVectorizer(stopwords="none"),
    "embedding": FingerprintVectorizer(output="embedding"),
}


def select_first_rows(labels, count):
    """Return the indices of the first `count` rows of each label."""
    seen = Counter()
    return [row for row, label in enumerate(labels) if seen.update([label]) or seen[label] <= count]


def main():
    directory = create_parser(__doc__).parse_args().data / "banking77"
    (texts, labels), (test_texts, test_labels) = (
        zip(*((row["text"], row["label"]) for row in read_rows(directory / name)), strict=True)
        for name in ("train.jsonl", "test.jsonl")
    )
    FingerprintVectorizer().fit_transform(texts[:100])  # loads the kernels
    rows = []
    for name, vectorizer in VECTORIZERS.items():
        start_time = time.process_time()
        features, test_features = vectorizer.fit_transform(texts), vectorizer.transform(test_texts)
        row = [name, f"{time.process_time() - start_time:.2f}"]
        for count in 5, len(texts):
            selected = select_first_rows(labels, count)
            model = LinearSVC(random_state=0).fit(features[selected], [labels[i] for i in selected])
            row.append(f"{model.score(test_features, test_labels):.1%}")
        rows.append(row)
    print_table(["features", "CPU seconds", "5 labels a class", "all labels"], rows)


if __name__ == "__main__":
    main()
