"""Train and predict at the published size: 6,840,568 vectors of 500 values on 1,002,240 cells.

The vectors are synthetic. They are stored as 8-bit numbers in a file that is memory-mapped.
Run `generate` once, then `run`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import get_peak_memory_mb
from som_vectors import find_two_nearest_cells, normalize_rows

from websom import SOM
from websom.concurrency.thread_pool import parallel_map_chunks

SAMPLES, DIMENSIONS, ROWS, COLS = 6_840_568, 500, 960, 1044
SAMPLES_PER_TOPIC, TOPICS_PER_FIELD, FIELDS_PER_AREA, FACETS = 400, 30, 25, 8
PEER_EPOCHS = 10


def generate_vectors(path, count):
    """Write a three-level hierarchy of clusters: topics of uneven size, in fields, in areas.

    A vector is the sum of five parts of equal length: the random centers of its area, field and
    topic, a mix of its topic's facets, and noise in all dimensions.
    """
    rng = np.random.default_rng(0)
    topic_count = max(count // SAMPLES_PER_TOPIC, 1)
    field = np.arange(topic_count) // TOPICS_PER_FIELD
    centers = sum(
        rng.standard_normal((groups[-1] + 1, DIMENSIONS), np.float32)[groups]
        for groups in (np.arange(topic_count), field, field // FIELDS_PER_AREA)
    )
    facets = rng.standard_normal((4096, DIMENSIONS), np.float32) / FACETS**0.5
    topic_facets = rng.integers(len(facets), size=(FACETS, topic_count))
    sizes = rng.lognormal(size=topic_count)
    sample_topics = rng.choice(topic_count, count, p=sizes / sizes.sum())
    temporary_path = path.with_suffix(".part")
    out = np.lib.format.open_memmap(temporary_path, "w+", np.int8, (count, DIMENSIONS))

    def generate_chunk(chunk):
        rng, topic = np.random.default_rng([1, chunk.start]), sample_topics[chunk]
        rows = centers[topic] + rng.standard_normal((len(topic), DIMENSIONS), np.float32)
        for facet in topic_facets[:, topic]:
            rows += facets[facet] * rng.standard_normal((len(topic), 1), np.float32)
        out[chunk] = np.rint(rows * (127 / np.abs(rows).max(axis=1, keepdims=True)))

    parallel_map_chunks(generate_chunk, count, 256)
    out.flush()
    temporary_path.rename(path)


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def compute_topographic_error(som, nearest):
    first, second = som.positions_[nearest.T]
    return np.mean(np.linalg.norm(first - second, axis=1) > 1.5)


def run_benchmark(path, rows, cols, sigma, evaluation_count):
    def print_row(name, value):
        print(f"| {name} | {value} |", flush=True)

    vectors = np.load(path, "r")
    SOM(80, 80).fit(vectors[:100]).predict(vectors[:100])  # JIT compilation
    print("| Figure | Value |\n|---|---|")
    print_row("Synthetic 8-bit vectors", "{:,} x {}".format(*vectors.shape))
    print_row("Cells", f"{rows * cols:,}")
    som, fit_seconds = time_call(SOM(rows, cols, sigma=sigma).fit, vectors)
    print_row("Training", f"{fit_seconds:.0f} s")
    cells, predict_seconds = time_call(som.predict, vectors)
    print_row("Predicting every vector", f"{predict_seconds:.0f} s")
    print_row(
        "Peak memory",
        f"{get_peak_memory_mb() / 1000:.1f} GB, with {vectors.nbytes / 1e9:.1f} GB of mapped file",
    )
    indices = np.sort(
        np.random.default_rng(0).choice(len(vectors), evaluation_count, replace=False)
    )
    sample = normalize_rows(vectors[indices].astype(np.float32))
    nearest, similarities = find_two_nearest_cells(sample, som.codebook_)
    print_row(
        f"Exact BMUs, of {evaluation_count:,}", f"{np.mean(nearest[:, 0] == cells[indices]):.1%}"
    )
    print_row("Quantization error", f"{1 - similarities.mean():.4f}")
    print_row("Topographic error", f"{compute_topographic_error(som, nearest):.3f}")
    small_som = SOM(100, 100, sigma=sigma).fit(vectors)
    error = compute_topographic_error(
        small_som, find_two_nearest_cells(sample, small_som.codebook_)[0]
    )
    print_row("Topographic error of a 10,000-cell map", f"{error:.3f}")

    # A lower bound for any exhaustive trainer: only the matrix products, in blocks that suit BLAS.
    block, scores = sample[:1024], np.empty((len(sample[:1024]), 4096), np.float32)
    chunks = [som.codebook_[start : start + 4096] for start in range(0, rows * cols - 4095, 4096)]
    _, seconds = time_call(lambda: [np.matmul(block, chunk.T, out=scores) for chunk in chunks])
    epoch_seconds = seconds * len(vectors) * rows * cols / (scores.size * len(chunks))
    print_row(
        f"Exhaustive BLAS, {PEER_EPOCHS} epochs, extrapolated from {len(block):,} vectors",
        f"{PEER_EPOCHS * epoch_seconds / 3600:.1f} h",
    )
    print_row(
        "Its ratio to training and predicting",
        f"{PEER_EPOCHS * epoch_seconds / (fit_seconds + predict_seconds):.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["generate", "run"])
    parser.add_argument("--scale", type=float, default=1, help="of the vectors and of the cells")
    parser.add_argument("--sigma", type=float, default=SOM(1, 1).sigma, help="of both maps")
    parser.add_argument("--judged", type=int, default=5000, help="vectors to search exhaustively")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "websom-som")
    options = parser.parse_args()
    if options.scale < 0.01:
        parser.error("--scale must be at least 0.01")
    count = round(SAMPLES * options.scale)
    path = options.cache / f"som-synthetic-{count}.npy"
    if options.step == "run":
        if not path.exists():
            parser.error(f"{path} is missing; run the generate step first")
        rows, cols = (round(side * options.scale**0.5) for side in (ROWS, COLS))
        run_benchmark(path, rows, cols, options.sigma, options.judged)
    elif not path.exists():
        options.cache.mkdir(parents=True, exist_ok=True)
        generate_vectors(path, count)


if __name__ == "__main__":
    main()
