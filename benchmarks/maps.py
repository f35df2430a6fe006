"""The 10-nearest-neighbor label accuracy of document map positions, compared with UMAP's."""

import tempfile

import data
import numpy as np
from sklearn.neighbors import NearestNeighbors
from umap import UMAP

from websom import Document, Index

NEIGHBOR_COUNT = 10


def compute_knn_accuracy(points, labels):
    """Return the leave-one-out accuracy. The nearest neighbor among tied labels breaks the tie."""
    _, neighbors = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(points).kneighbors()
    votes = labels[neighbors]
    vote_counts = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    predicted = votes[np.arange(len(votes)), vote_counts.argmax(axis=1)]
    return np.mean(predicted == labels)


def compare_layouts(rows):
    """Return the accuracy of the document map, of the better UMAP layout, and of the vectors."""
    documents = [Document(f"row{n:07}", row["text"], row["title"]) for n, row in enumerate(rows)]
    _, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    ids = [document.id for document in documents]
    with tempfile.TemporaryDirectory() as directory:
        index = Index.build(documents, directory)
        snapshot = index.get_searcher().snapshot
        vectors, positions = snapshot.get_vectors(snapshot.get_doc_ids(ids)), index.positions(ids)
    models = (UMAP(metric="cosine", compatibility_layout=enabled) for enabled in (True, False))
    return (
        compute_knn_accuracy(positions, labels),
        max(compute_knn_accuracy(model.fit_transform(vectors), labels) for model in models),
        compute_knn_accuracy(vectors, labels),
    )


def main():
    directory = data.create_parser(__doc__).parse_args().data
    rows = [
        [name, *compare_layouts(data.read_rows(directory / f"{name}.jsonl.xz"))]
        for name in data.LABELED_COLLECTIONS
    ]
    data.print_table(["Collection", "WEBSOM's map", "UMAP, the better layout", "Vectors"], rows)


if __name__ == "__main__":
    main()
