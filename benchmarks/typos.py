"""Ranking quality and query time with typos and unfinished words. All sampling is seeded."""

import random
import re
import time
from collections import defaultdict
from pathlib import Path

import data
import numpy as np
from ranking import open_row_index

from websom.evaluation.metrics import compute_metrics
from websom.search import Searcher, SearchRequest

WORDS_PER_TYPO = 8
TITLE_COUNT = 150
KEYBOARD_ROWS = "qwertyuiop", "asdfghjkl", "zxcvbnm"
LETTERS = "".join(KEYBOARD_ROWS)
WORD_PATTERN = re.compile(r"[A-Za-z]{4,}")


def make_random_typo(word, rng):
    """Apply one uniformly drawn edit, which shares nothing with the product's error model."""
    i, letter = rng.randrange(len(word) - 1), rng.choice(LETTERS)
    j = i + rng.randrange(2)
    deletion, insertion = word[:j] + word[j + 1 :], word[:j] + letter + word[j:]
    substitution = word[:j] + letter + word[j + 1 :]
    transposition = word[:i] + word[i + 1] + word[i] + word[i + 2 :]
    typo = rng.choice([deletion, insertion, substitution, transposition])
    return typo if typo != word else make_random_typo(word, rng)


def read_misspellings(path):
    """Read `misspelling->word` lines, as in codespell's dictionary.txt. Return them by word."""
    misspellings = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        misspelling, _, words = line.partition("->")
        misspellings[words.partition(",")[0]].append(misspelling)
    return dict(misspellings)


def add_typos(text, rng, misspellings=None):
    """Mistype one word in WORDS_PER_TYPO, and at least one: at random, or from `misspellings`."""
    words = text.lower().split()
    positions = [
        position
        for position, word in enumerate(words)
        if WORD_PATTERN.fullmatch(word) and (misspellings is None or word in misspellings)
    ]
    for position in rng.sample(
        positions, min(max(len(words) // WORDS_PER_TYPO, 1), len(positions))
    ):
        word = words[position]
        words[position] = (
            rng.choice(misspellings[word]) if misspellings else make_random_typo(word, rng)
        )
    return " ".join(words)


def truncate_last_word(text):
    """Cut the last word of `text` to 60% of its length, and at least three letters."""
    head, _, word = text.rstrip(" .?").rpartition(" ")
    return f"{head} {word[: max(3, len(word) * 3 // 5)]}".strip()


def search_rows(index, texts, fuzzy):
    """Return the (row, score) pairs of the top 10 for each of `texts`."""
    results = index.get_searcher().search_many(SearchRequest("", 10, fuzzy=fuzzy), texts)
    return [[(int(hit.id.removeprefix("row")), hit.score) for hit in hits] for hits in results]


def evaluate_collection(directory, index_directory, misspellings):
    """Return nDCG@10 without and with `fuzzy`, for each type of query."""
    documents, queries, qrels = data.load_judged_collection(directory)
    index, rng = open_row_index(documents, index_directory), random.Random(0)
    query_sets = {
        "clean": list(queries.values()),
        "random typos": [add_typos(text, rng) for text in queries.values()],
        "unfinished": list(map(truncate_last_word, queries.values())),
    }
    if misspellings:
        query_sets["real typos"] = [add_typos(text, rng, misspellings) for text in queries.values()]

    def compute_ndcg(texts, fuzzy):
        run = {
            query_id: [(documents[row]["id"], score) for row, score in hits]
            for query_id, hits in zip(queries, search_rows(index, texts, fuzzy), strict=True)
        }
        return compute_metrics(run, qrels)["ndcg@10"]

    return {
        (name, fuzzy): compute_ndcg(texts, fuzzy)
        for name, texts in query_sets.items()
        for fuzzy in (False, True)
    }


def evaluate_quality(arguments):
    misspellings = arguments.misspellings and read_misspellings(arguments.misspellings)
    names = [*data.ENGLISH_COLLECTIONS, "wands", "cosqa"]
    results = [
        evaluate_collection(arguments.data / name, arguments.indexes / name, misspellings)
        for name in names
    ]
    six = results[: len(data.ENGLISH_COLLECTIONS)]
    means = {key: np.mean([result[key] for result in six]) for key in results[0]}
    rows = [
        [
            *key,
            *(result[key] for result in results),
            f"{mean:.4f}",
            f"{1 - mean / means['clean', True]:.1%}",
        ]
        for key, mean in means.items()
    ]
    data.print_table(["Queries", "fuzzy", *names, "The six", "Lost"], rows)


def evaluate_titles(index, rows):
    """Search for the first half of a title's characters, and for its first word unfinished."""
    numbers = random.Random(0).sample(range(len(rows)), TITLE_COUNT)
    titles = [rows[number]["title"] for number in numbers]
    query_sets = {
        "half a title": [title[: len(title) // 2] for title in titles],
        "half its longest word": [
            truncate_last_word(max(title.split(), key=len)) for title in titles
        ],
    }
    table = []
    for name, texts in query_sets.items():
        for fuzzy in False, True:
            results = search_rows(index, texts, fuzzy)
            found = [number in dict(hits) for number, hits in zip(numbers, results, strict=True)]
            table.append([name, fuzzy, results.count([]), sum(found)])
    data.print_table([f"{TITLE_COUNT} queries", "fuzzy", "No hit", "In the top 10"], table)


def evaluate_speed(index, rows):
    """Print the median CPU time of a query, with an empty word cache and with a filled one."""
    rng, snapshot = random.Random(0), index.get_searcher().snapshot
    clean = [" ".join(row["title"].split()[:6]) for row in rng.sample(rows, 1000)]
    query_sets = {
        "clean": clean,
        "one typo": [add_typos(text, rng) for text in clean],
        "unfinished": list(map(truncate_last_word, clean)),
        "10,000 random characters": [
            "".join(rng.choices(LETTERS + "   ", k=10_000)) for _ in range(9)
        ],
    }

    def measure_queries(searcher, texts, fuzzy):
        seconds = []
        for text in texts:
            start = time.thread_time()
            searcher.search(SearchRequest(text, fuzzy=fuzzy))
            seconds.append(time.thread_time() - start)
        return round(1e6 * np.median(seconds))

    table = []
    for name, texts in query_sets.items():
        measure_queries(Searcher(snapshot, None), texts, True)  # loads the kernels and the pages
        searcher = Searcher(snapshot, None)
        table.append(
            [name, *(measure_queries(searcher, texts, fuzzy) for fuzzy in (True, True, False))]
        )
    data.print_table(["Microseconds", "First time", "Repeated", "Repeated, fuzzy=False"], table)


def main():
    benchmarks = ["quality", "titles", "speed"]
    parser = data.create_parser(__doc__)
    parser.add_argument("indexes", type=Path, help="the directory in which indexes are cached")
    parser.add_argument("--only", choices=benchmarks, nargs="+", default=benchmarks)
    parser.add_argument(
        "--misspellings", type=Path, help="codespell's dictionary.txt, for real typos"
    )
    arguments = parser.parse_args()
    if "quality" in arguments.only:
        evaluate_quality(arguments)
    for benchmark, name, evaluate in (
        ("titles", "wiki-schools-lead", evaluate_titles),
        ("titles", "arxiv", evaluate_titles),
        ("speed", "arxiv", evaluate_speed),
    ):
        if benchmark in arguments.only:
            rows = data.read_rows(arguments.data / f"{name}.jsonl.xz")
            print(name)
            evaluate(open_row_index(rows, arguments.indexes / name), rows)


if __name__ == "__main__":
    main()
