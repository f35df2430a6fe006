"""Write a synthetic collection of real sentences, sampled within their category.

Pseudo-words replace some real words, so that the vocabulary grows with the collection size, as a
real one does (Heaps' law).
"""

import random
import re
from collections import defaultdict
from pathlib import Path

import data

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
DEFAULT_SENTENCE_RANGE, SHORT_SENTENCE_RANGE = (3, 8), (2, 4)


def generate_pseudo_word(rng):
    """Draw a rank from a Pareto distribution, and encode it in syllables."""
    rank, word = int(100 * rng.paretovariate(0.45)), ""
    while rank:
        rank, syllable = divmod(rank, len(_SYLLABLES))
        word += _SYLLABLES[syllable]
    return word + "x"


def generate_rows(data_directory, doc_count, sentence_range=DEFAULT_SENTENCE_RANGE):
    """Yield `doc_count` rows, from a fixed seed."""
    rng, sentences, titles = random.Random(0), defaultdict(list), defaultdict(list)
    for name in ("arxiv", "20newsgroups", "wiki-schools-lead"):
        for row in data.read_rows(data_directory / f"{name}.jsonl.xz"):
            parts = re.split(r"(?<=[.!?]) ", " ".join(row["text"].split()))
            sentences[row["label"]] += [part for part in parts if 30 < len(part) < 400]
            titles[row["label"]].append(row["title"])
    # One entry per source document, which preserves the label distribution.
    labels = [label for label in titles for _ in titles[label] if sentences[label]]
    for index in range(doc_count):
        label = rng.choice(labels)
        words = " ".join(rng.choices(sentences[label], k=rng.randint(*sentence_range))).split()
        for _ in range(len(words) // 30 + 1):
            words[rng.randrange(len(words))] = generate_pseudo_word(rng)
        title = rng.choice(titles[label])
        yield {"_id": f"s{index}", "title": title, "text": " ".join(words), "label": label}


def write_collection(data_directory, path, doc_count, sentence_range=DEFAULT_SENTENCE_RANGE):
    """Write the rows of `generate_rows` to `path` as JSON Lines."""
    data.write_rows(path, generate_rows(data_directory, doc_count, sentence_range))


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("count", type=int, help="the number of documents")
    parser.add_argument("--short", action="store_true", help="two to four sentences per document")
    arguments = parser.parse_args()
    sentence_range = SHORT_SENTENCE_RANGE if arguments.short else DEFAULT_SENTENCE_RANGE
    write_collection(arguments.data, arguments.output, arguments.count, sentence_range)


if __name__ == "__main__":
    main()
