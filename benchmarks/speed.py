"""The speed of WEBSOM and its peers, on the same data in the same run."""

import sys
import tempfile
import time
import traceback
from pathlib import Path

import data
import server
import speed_builds
import speed_features
import speed_first_use
import speed_queries
import speed_vectors
import threads
from speed_workspace import COLLECTIONS, Workspace

DEFAULT_BENCHMARKS = {
    "builds": speed_builds.benchmark_builds,
    "queries": speed_queries.benchmark_top_10,
    "sentences": speed_queries.benchmark_sentences,
    "many": speed_queries.benchmark_search_many,
    "typos": speed_first_use.benchmark_typos,
    "filters": speed_first_use.benchmark_filters,
    "http": server.benchmark_workspace_searches,
    "features": speed_features.benchmark_features,
    "processes": speed_features.benchmark_startup,
    "stages": threads.benchmark_build_stages,
}
BENCHMARKS = DEFAULT_BENCHMARKS | {
    "cache": Workspace.fill_cache,
    "bm25s-build": speed_builds.benchmark_bm25s_builds,
    "umap": speed_builds.benchmark_umap_builds,
    "faiss": speed_vectors.benchmark_vector_search,
    "som-threads": threads.benchmark_som_threads,
}


def parse_arguments():
    parser = data.create_parser(__doc__)
    parser.add_argument(
        "--only",
        choices=BENCHMARKS,
        nargs="+",
        default=DEFAULT_BENCHMARKS,
        help=f"default: {' '.join(DEFAULT_BENCHMARKS)}. cache only fills the work directory",
    )
    parser.add_argument("--on", choices=COLLECTIONS, nargs="+", default=COLLECTIONS)
    parser.add_argument("--work", type=Path, help="cache the corpora and the peers' indexes here")
    parser.add_argument("--indexes", type=Path, help="keep WEBSOM's indexes here, and reuse them")
    return parser.parse_args()


def main():
    """Print the tables to stdout and progress to stderr. A failure does not stop the others."""
    arguments, failed_names = parse_arguments(), []
    with tempfile.TemporaryDirectory() as temporary:
        directories = [path or Path(temporary) for path in (arguments.work, arguments.indexes)]
        for directory in directories:
            directory.mkdir(parents=True, exist_ok=True)
        workspace = Workspace(arguments.data, *directories, arguments.on)
        for name in arguments.only:
            start = time.perf_counter()
            try:
                BENCHMARKS[name](workspace)
            except Exception:
                traceback.print_exc()
                failed_names.append(name)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if failed_names:
        sys.exit(f"these benchmarks failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
