"""The CPU time of a filtered search over that of a plain one, and the time of tag changes."""

import argparse
import random
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import data

from websom import Index

_QUERY_COUNT, _ROUND_COUNT = 60, 5
_FREQUENT_PHRASES = ["in this paper", "state of the art", "large language models"]


def measure_ratios(index, queries, mode, cases):
    """Return the microseconds of a plain search, and each case's ratio to it, in the best round.

    A case gives the filter arguments for each query.
    """
    cases = {"plain": lambda _: {}} | cases
    seconds = {name: [] for name in cases}
    for _ in range(_ROUND_COUNT):
        for name, get_filter in cases.items():
            start = time.process_time()
            for position, query in enumerate(queries):
                index.search(query, mode=mode, **get_filter(position))
            seconds[name].append(time.process_time() - start)
    plain = min(seconds.pop("plain"))
    return [round(plain / len(queries) * 1e6), *(f"{min(s) / plain:.2f}" for s in seconds.values())]


def benchmark_filters(index, field, values):
    """Each query has another filter, and there are more of them than the cache holds."""
    rng = random.Random(0)
    queries = [index.get(id).title for id in rng.sample(index.ids(), _QUERY_COUNT)]
    titles = [query.split() for query in queries]
    phrases = [" ".join(words[max(len(words) - rng.randint(2, 3), 0) :]) for words in titles]
    cases = {
        "`where`, first use": lambda n: {"where": {field: [*values, f"unused {n}"]}},
        "`where`, cached": lambda _: {"where": {field: values}},
        "A title's last 2 or 3 words, first use": lambda n: {"require": phrases[n]},
    }
    for phrase in _FREQUENT_PHRASES:  # spaces make it another cache key
        cases[f'"{phrase}", first use'] = lambda n, phrase=phrase: {"require": phrase + " " * n}
    cases['"in this paper", cached'] = lambda _: {"require": "in this paper"}
    columns = [measure_ratios(index, queries, mode, cases) for mode in ("hybrid", "words")]
    share = index.export(None, where={field: values}, format="csv").doc_count / len(index)
    print(f"{share:.0%} of {len(index):,} documents pass `where`.")
    rows = zip(["Plain search, µs", *cases], *columns, strict=True)
    data.print_table(["Ratio to a plain search", "hybrid", "words"], rows)


def benchmark_tags(index):
    ids, rows = index.ids(), []
    search = partial(index.search, index.get(ids[0]).text[:80])

    def measure_step(name, function):
        start, cpu_start = time.perf_counter(), time.process_time()
        function()
        seconds = time.perf_counter() - start, time.process_time() - cpu_start
        rows.append([name, *(f"{value * 1000:,.1f}" for value in seconds)])

    search(where={"_id": ids[0]})
    measure_step(f"Tag {len(ids):,} documents", lambda: index.add_tag("all", ids))
    measure_step("The first search on that tag", lambda: search(where="_tag=all"))
    measure_step("Untag one", lambda: index.remove_tag("all", ids[0]))
    measure_step("The next search on that tag", lambda: search(where="_tag=all"))
    measure_step("Give one another tag", lambda: index.add_tag("keep", ids[0]))
    measure_step("The next search on that tag", lambda: search(where="_tag=keep"))
    measure_step("Undo the bulk change", lambda: index.undo_tag_change(1))
    data.print_table(["Step", "ms", "CPU ms"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["filters", "tags"])
    parser.add_argument("index", type=Path, help="an index directory, which is not changed")
    parser.add_argument("--field", default="label")
    parser.add_argument("--values", nargs="+", default=["cs.CV", "cs.LG"])
    arguments = parser.parse_args()
    if arguments.benchmark == "filters":
        benchmark_filters(Index.open(arguments.index), arguments.field, arguments.values)
        return
    with tempfile.TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("annotations.*")
        benchmark_tags(
            Index.open(shutil.copytree(arguments.index, Path(directory, "i"), ignore=ignore))
        )


if __name__ == "__main__":
    main()
