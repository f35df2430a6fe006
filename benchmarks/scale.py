"""Build, open and search 200,000 and 2,000,000 short synthetic documents."""

import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import data
import synthetic
from measuring import time_per_item
from speed_builds import build_websom, measure_build
from speed_queries import search_ids
from speed_workspace import Workspace

from websom import Index

SMALL_DOC_COUNT, LARGE_DOC_COUNT = 200_000, 2_000_000


def measure_collection(source, queries):
    """Build an index beside `source`, and return its metrics by name."""
    path = source.with_suffix(".index")
    seconds, memory_gb = measure_build(build_websom, source, path)
    index = Index.open(path)
    cold_search_timing = time_per_item(lambda query: Index.open(path).search(query), queries[:5])
    metrics = {
        "Source, MB": source.stat().st_size / 1e6,
        "Index, MB": index.info()["bytes"] / 1e6,
        "Cells of the document map": index.get_searcher().snapshot.document_map.grid.cell_count,
        "Build, s": seconds,
        "Peak memory, GB": memory_gb,
        "Open, ms": time_per_item(Index.open, [path] * 5) / 1000,
        "Open and search, ms": cold_search_timing / 1000,
    }
    for mode in ("map", "words", "hybrid"):
        timing = time_per_item(partial(search_ids, index, mode), queries)
        metrics[f"A short query, {mode}, ms"] = timing / 1000
    return metrics


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--work", type=Path, help="keep sources and indexes in this directory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work_directory = arguments.work or Path(temporary)
        small_source = work_directory / f"short{SMALL_DOC_COUNT}.jsonl"
        large_source = work_directory / f"short{LARGE_DOC_COUNT}.jsonl"
        if not large_source.exists():
            synthetic.write_collection(
                arguments.data, large_source, LARGE_DOC_COUNT, synthetic.SHORT_SENTENCE_RANGE
            )
        with large_source.open("rb") as lines:
            small_source.write_bytes(b"".join(islice(lines, SMALL_DOC_COUNT)))
        workspace = Workspace(arguments.data, work_directory, work_directory, [])
        queries = workspace.sample_arxiv_queries()["short"]
        small = measure_collection(small_source, queries)
        large = measure_collection(large_source, queries)
    rows = [
        [name, f"{small[name]:,.2f}", f"{large[name]:,.2f}", f"{large[name] / small[name]:,.2f}"]
        for name in large
    ]
    data.print_table(["", f"{SMALL_DOC_COUNT:,}", f"{LARGE_DOC_COUNT:,}", "Ratio"], rows)


if __name__ == "__main__":
    main()
