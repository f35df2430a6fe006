"""The cost of incremental updates and of filtered searches."""

import random
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import data
from measuring import time_call

from websom import Index
from websom.evaluation.metrics import compute_metrics


def measure_latencies(searches, rows):
    """Return each search's median milliseconds over 300 titles, interleaved, after a warm-up."""
    queries = [row["title"] for row in random.Random(0).sample(rows, 300)]
    timings = [[time_call(partial(search, query)) for search in searches] for query in queries * 2]
    return [1000 * median(column) for column in zip(*timings[len(queries) :], strict=True)]


def benchmark_one_percent(data_directory, work_directory):
    """Time three ways to add the last 1% of a collection, relative to a full build."""
    rows = data.read_rows(data_directory / "arxiv.jsonl.xz")
    split = len(rows) - len(rows) // 100
    initial_rows, new_rows = rows[:split], rows[split:]
    Index.build(rows[:500], work_directory / "warm-up").add(rows[500:600])
    full_source = data.write_rows(work_directory / "full.jsonl", rows)
    build_seconds = time_call(partial(Index.build, full_source, work_directory / "full"))
    print(f"full build of {len(rows):,}: {build_seconds:.2f} s")
    source = data.write_rows(work_directory / "initial.jsonl", initial_rows)
    new_source = data.write_rows(work_directory / "new.jsonl", new_rows)
    index = Index.build(source, work_directory / "index")
    initial_files = {path: path.read_bytes() for path in index.path.iterdir()}

    def time_update(name, update):
        timings = []
        for _ in range(3):
            for path, content in initial_files.items():
                path.write_bytes(content)
            index.check()
            timings.append(time_call(update))
            assert all(row["_id"] in index for row in new_rows[:3])
        seconds = median(timings)
        print(f"1% by {name}: {seconds:.3f} s, {seconds / build_seconds:.1%} of the build")

    time_update("add", partial(index.add, new_rows))
    time_update("a new file", partial(index.update, new_source))
    data.write_rows(source, new_rows, "a")
    time_update("rows appended to the source file", index.update)


def benchmark_single_additions(data_directory, work_directory):
    """Time 1,000 single additions, then compare search latency with that of a full build."""
    rows = data.read_rows(data_directory / "arxiv.jsonl.xz")
    for doc_count in 5000, 50_000:
        split = doc_count - 1000
        baseline = Index.build(rows[:doc_count], work_directory / f"baseline{doc_count}")
        updated = Index.build(rows[:split], work_directory / f"updated{doc_count}")
        add_ms = [1000 * time_call(partial(updated.add, row)) for row in rows[split:doc_count]]
        print(
            f"{doc_count:,}: add median {median(add_ms):.1f} ms, maximum {max(add_ms):.0f} ms; "
            f"{updated.info()['segments']} segments against {baseline.info()['segments']}"
        )
        for mode in "hybrid", "map", "words":
            searches = [partial(index.search, mode=mode) for index in (updated, baseline)]
            updated_ms, baseline_ms = measure_latencies(searches, rows[:doc_count])
            ratio = updated_ms / baseline_ms
            print(f"  {mode}: {updated_ms:.3f} ms against {baseline_ms:.3f} ms, {ratio:.2f}x")


def benchmark_growth(data_directory, work_directory):
    """Compare nDCG@10 after one build, after updates of 10% each, and with stale maps.

    The stale maps are trained on 81% of the documents, the least that avoids retraining.
    """
    for name in data.ENGLISH_COLLECTIONS:
        rows, queries, qrels = data.load_judged_collection(data_directory / name)
        doc_counts = [len(rows)]
        while doc_counts[0] > 10:
            doc_counts.insert(0, max(int(doc_counts[0] / 1.1), 10))
        schedules = {
            "one build": [len(rows)],
            "incremental": doc_counts,
            "stale maps": [int(0.81 * len(rows)), len(rows)],
        }
        for schedule, (initial_count, *update_counts) in schedules.items():
            source = data.write_rows(work_directory / "rows.jsonl", rows[:initial_count])
            index = Index.build(source, work_directory / name / schedule)
            for doc_count in update_counts:
                data.write_rows(source, rows[:doc_count])
                index.update()
            results = zip(queries, index.search_many(queries.values()), strict=True)
            run = {query_id: [(hit.id, hit.score) for hit in hits] for query_id, hits in results}
            print(
                f"{name}, {schedule}: nDCG@10 {compute_metrics(run, qrels)['ndcg@10']:.4f}, "
                f"{len(update_counts)} updates, {index.map_version} trainings",
                flush=True,
            )


def benchmark_unchanged(data_directory, work_directory):
    """Time change detection over many small files, with no change and with one."""
    rows = data.read_rows(data_directory / "arxiv.jsonl.xz")
    Index.build(rows[:500], work_directory / "warm-up")
    for file_count, is_file_list in (5000, True), (5000, False), (50_000, False):
        directory = work_directory / str(file_count)
        paths = [directory / str(n // 1000) / f"{n}.txt" for n in range(file_count)]
        for n, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(rows[n % len(rows)]["text"])
        sources = paths if is_file_list else directory
        index_path = work_directory / f"index{file_count}{is_file_list}"
        build_seconds = time_call(partial(Index.build, sources, index_path))
        index = Index.open(index_path)
        unchanged_seconds = median(time_call(index.update) for _ in range(3))
        paths[0].write_text("An edited file.")
        print(
            f"{file_count:,} files, {'each a source' if is_file_list else 'in one directory'}: "
            f"build {build_seconds:.2f} s, no change {unchanged_seconds:.2f} s, "
            f"one edit {time_call(index.update):.2f} s"
        )


def benchmark_filters(data_directory, work_directory):
    rows = data.read_rows(data_directory / "arxiv.jsonl.xz")
    filters = {
        "none": {},
        "equal, 1 in 1,000": {"where": {"bucket": 7}},
        "a range of dates, half": {"where": {"day": {"gte": "2010"}}},
        "a range on a unique number, half": {"where": {"value": {"lt": 0.5}}},
        "require a word": {"require": "model"},
        "require a phrase": {"require": "neural network"},
        "exclude a phrase of stop words": {"exclude": "of the"},
    }
    for doc_count in len(rows) // 10, len(rows):
        rng = random.Random(0)
        for row in rows:
            day = f"{rng.randint(2000, 2019)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
            row |= {"bucket": rng.randrange(1000), "day": day, "value": rng.random()}
        sample = rng.sample(rows, doc_count)
        index = Index.build(sample, work_directory / str(doc_count))
        for name, options in filters.items():
            (latency,) = measure_latencies([partial(index.search, **options)], sample)
            print(f"{doc_count:,} documents, {name}: {latency:.2f} ms")


BENCHMARKS = {
    "one_percent": benchmark_one_percent,
    "single_additions": benchmark_single_additions,
    "growth": benchmark_growth,
    "unchanged": benchmark_unchanged,
    "filters": benchmark_filters,
}


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    arguments = parser.parse_args()
    for name in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as temporary:
            BENCHMARKS[name](arguments.data, Path(temporary))


if __name__ == "__main__":
    main()
