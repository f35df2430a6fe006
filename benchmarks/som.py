"""Train one map with WEBSOM and with other libraries, and print time, memory and errors."""

import statistics
import tempfile
import time
import warnings
from pathlib import Path

import data
import numpy as np
from measuring import get_peak_memory_mb, run_in_subprocess
from som_peers import ROW_HEIGHT, TRAINERS, get_positions
from som_vectors import find_two_nearest_cells, normalize_rows, prepare_vectors

GRID_SIDES = {"newsgroups": 48, "arxiv": 96, "blended": 128}
MAX_EVALUATION_SAMPLES = 100_000


def compute_errors(vectors, codebook, is_hexagonal):
    """Return the quantization and topographic errors, by a search independent of the trainer.

    On a square grid, all eight surrounding cells count as neighbors.
    """
    vectors = vectors[:: -(-len(vectors) // MAX_EVALUATION_SAMPLES)]
    nearest, similarities = find_two_nearest_cells(vectors, normalize_rows(codebook))
    first, second = get_positions(round(len(codebook) ** 0.5), is_hexagonal)[nearest.T]
    return 1 - similarities.mean(), np.mean(np.linalg.norm(first - second, axis=1) > 1.5)


def measure_trainer(name, path, side, initial_sigma, final_sigma, time_limit):
    """Return seconds, peak MB and errors. A run that would exceed `time_limit` is extrapolated."""
    trainer, vectors = TRAINERS[name], np.load(path)
    sigmas = initial_sigma, final_sigma
    if not trainer.is_hexagonal:
        # A square cell has a larger area. These sigmas cover the same number of cells.
        sigmas = [sigma / ROW_HEIGHT**0.5 for sigma in sigmas]

    def time_training(sample_count):
        start = time.perf_counter()
        codebook = trainer.train(vectors[:sample_count], side, *sigmas)
        return time.perf_counter() - start, codebook

    warnings.simplefilter("ignore")  # XPySom warns of empty cells and of the warm-up map's size
    trainer.train(vectors[:300], 12, *sigmas)  # imports and JIT compilation
    if name != "websom":
        # Extrapolate from two sizes whose times differ by much more than the timing noise.
        count, previous, current = 256, time_training(64)[0], time_training(256)[0]
        while current - previous < 1.5 and 4 * count < len(vectors):
            count, previous, current = 4 * count, current, time_training(4 * count)[0]
        estimate = current + (current - previous) / (0.75 * count) * (len(vectors) - count)
        if estimate > time_limit:
            return estimate, None, None
    seconds, codebook = time_training(len(vectors))
    peak_mb = get_peak_memory_mb()
    repeats = [time_training(len(vectors))[0] for _ in range(min(int(5 / seconds), 8))]
    errors = compute_errors(vectors, codebook, trainer.is_hexagonal)
    return statistics.median([seconds, *repeats]), peak_mb, errors


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--vectors", choices=GRID_SIDES, default="newsgroups")
    parser.add_argument("--peers", nargs="*", choices=TRAINERS, default=list(TRAINERS)[1:])
    parser.add_argument("--first-widths", nargs="+", type=float, default=[4], help="initial sigmas")
    parser.add_argument("--last-width", type=float, default=0.6, help="final sigma of all trainers")
    parser.add_argument("--limit", type=float, default=150, help="seconds for one training run")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "websom-som")
    options = parser.parse_args()
    path = run_in_subprocess(prepare_vectors, options.vectors, options.data, options.cache)
    side = GRID_SIDES[options.vectors]
    print("{:,} x {} on {side}x{side}".format(*np.load(path, "r").shape, side=side))
    print("| Trainer | Seconds | Ratio | Peak MB | Quantization error | Topographic error |")
    print("|---|---|---|---|---|---|")
    peer_runs = [(peer, sigma) for peer in options.peers for sigma in options.first_widths]
    baseline_seconds = None
    for name, initial_sigma in [("websom", 0), *peer_runs]:
        seconds, peak_mb, errors = run_in_subprocess(
            measure_trainer, name, path, side, initial_sigma, options.last_width, options.limit
        )
        baseline_seconds = baseline_seconds or seconds
        label = f"{name}, from sigma {initial_sigma:g}" if initial_sigma else name
        details = "(extrapolated) | |"
        if errors:
            details = "{:.0f} | {:.4f} | {:.3f}".format(peak_mb, *errors)
        ratio = seconds / baseline_seconds
        print(f"| {label} | {seconds:.2f} | {ratio:.1f} | {details} |", flush=True)


if __name__ == "__main__":
    main()
