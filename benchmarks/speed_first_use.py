"""Time typos and filters against plain searches. No typo or filter is used twice."""

import random
from collections import Counter
from functools import partial

import data
from measuring import call_for_each, time_first_use
from speed_corpora import YEARS
from speed_workspace import TITLES
lazy from typos import WORD_PATTERN, make_random_typo

_TYPO_QUERY_COUNT = 600
_FILTER_QUERY_COUNT = 200


def search_ids(index, query, **options):
    return [hit.id for hit in index.search(query, **options)]


def format_slowdowns(plain_timing, *timings):
    """Return the table cells: microseconds, and each of `timings` over `plain_timing`."""
    return [f"{plain_timing:,.0f}", *(f"{t:,.0f} ({t / plain_timing:.2f})" for t in timings)]


def create_typo_pairs(queries):
    """Yield (query, query with one typo) for each query with a word of four letters or more."""
    rng, used_typos = random.Random(0), set()
    for query in queries:
        words = query.lower().split()
        positions = [i for i, word in enumerate(words) if WORD_PATTERN.fullmatch(word)]
        if positions:
            position = rng.choice(positions)
            words[position] = make_random_typo(words[position], rng)
            if words[position] not in used_typos:
                used_typos.add(words[position])
                yield query.lower(), " ".join(words)


def benchmark_typos(workspace):
    rows = []
    for name in workspace.select_collections():
        search = partial(search_ids, workspace.open_index(name))
        warm_up, *pairs = create_typo_pairs(workspace.sample_short_queries(name))
        clean_queries, typo_queries = zip(*pairs[:_TYPO_QUERY_COUNT], strict=True)
        call_for_each(search, [*warm_up, *clean_queries])
        calls = [[partial(search, q) for q in queries] for queries in (clean_queries, typo_queries)]
        rows.append([TITLES[name], *format_slowdowns(*time_first_use(calls))])
    data.print_table(["A short query, µs", "Clean", "With a typo"], rows)


def count_phrases(documents, word_count):
    """Return the document frequency of each run of `word_count` alphabetic words."""
    frequencies = Counter()
    for document in documents:
        words = document["text"].lower().split()
        runs = zip(*(words[offset:] for offset in range(word_count)), strict=False)
        frequencies.update(list(dict.fromkeys(" ".join(r) for r in runs if "".join(r).isalpha())))
    return frequencies


def create_filters(documents, count):
    """Return `count` distinct sets of `search` options for each type of filter."""
    median_year = YEARS[len(YEARS) // 2]
    # The bounds differ, which defeats the filter cache, but they select the same years.
    bounds = [median_year - (i + 1) / (count + 1) for i in range(count)]
    pairs = [phrase for phrase, frequency in count_phrases(documents, 2).items() if frequency > 1]
    triples = count_phrases(documents, 3).most_common(count)
    rng = random.Random(0)
    return {
        "Plain": [{}] * count,
        "Half pass": [{"where": {"year": {"lt": bound}}} for bound in bounds],
        "A random phrase": [{"require": phrase} for phrase in rng.sample(pairs, count)],
        "A frequent phrase": [{"require": phrase} for phrase, _ in rng.sample(triples, count)],
    }


def benchmark_filters(workspace):
    rows = []
    for name in workspace.select_collections():
        search = partial(search_ids, workspace.open_index(name))
        queries = workspace.sample_short_queries(name)[: _FILTER_QUERY_COUNT + 1]
        filters = create_filters(workspace.load_sample(name)["documents"], len(queries))
        call_lists = [
            [partial(search, q, **options) for q, options in zip(queries, all_options, strict=True)]
            for all_options in filters.values()
        ]
        call_for_each(search, queries)
        for calls in call_lists:
            calls.pop()()  # loads or compiles the kernels
        rows.append([TITLES[name], *format_slowdowns(*time_first_use(call_lists))])
        header = ["A new filter, µs", *filters]
    if rows:
        data.print_table(header, rows)
