"""The input vectors of the SOM benchmarks, and an exhaustive reference search."""

import data
import numpy as np


def normalize_rows(rows):
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(norms > 0, norms, 1)).astype(np.float32)


def compute_lsa_vectors(path, dimensions):
    """Return the texts in `path` as TF-IDF reduced by SVD, at unit length."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [f"{row['title']} {row['text']}" for row in data.read_rows(path)]
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, stop_words="english").fit_transform(texts)
    return normalize_rows(TruncatedSVD(dimensions, random_state=0).fit_transform(tfidf))


def blend_vectors(vectors, count):
    """Return `count` synthetic vectors. Each mixes a real one with two from its k-means cluster."""
    from sklearn.cluster import MiniBatchKMeans

    rng = np.random.default_rng(0)
    clusters = MiniBatchKMeans(64, random_state=0).fit_predict(vectors)
    members, cluster_sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    cluster_starts = np.cumsum(cluster_sizes) - cluster_sizes
    seeds = rng.integers(len(vectors), size=count)
    starts, sizes = cluster_starts[clusters[seeds]], cluster_sizes[clusters[seeds]]
    blended = vectors[seeds]
    for _ in range(2):
        weights = rng.random((count, 1), np.float32)
        blended += weights * vectors[members[starts + rng.integers(sizes)]]
    return normalize_rows(blended)


def prepare_vectors(name, data_directory, cache_directory):
    """Return the path of the vectors called `name`, computing them if they are not cached."""
    factories = {
        "newsgroups": lambda: compute_lsa_vectors(data_directory / "20newsgroups.jsonl.xz", 256),
        "arxiv": lambda: compute_lsa_vectors(data_directory / "arxiv.jsonl.xz", 128),
        "blended": lambda: blend_vectors(
            np.load(prepare_vectors("arxiv", data_directory, cache_directory)), 500_000
        ),
    }
    path = cache_directory / f"som-{name}.npy"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        np.save(path, factories[name]())
    return path


def find_two_nearest_cells(vectors, codebook):
    """Return each unit vector's two nearest cells and its top cosine, by exhaustive search."""
    cells, similarities = [], []
    for block in np.array_split(vectors, max(len(vectors) * len(codebook) // 2**27, 1)):
        scores, rows = block @ codebook.T, np.arange(len(block))
        bmus = scores.argmax(axis=1)
        similarities.append(scores[rows, bmus])
        scores[rows, bmus] = -2
        cells.append(np.stack([bmus, scores.argmax(axis=1)], axis=1))
    return np.concatenate(cells), np.concatenate(similarities)
