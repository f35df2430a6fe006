"""The three rankings against the NumPy reference."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import ranking_reference as reference

from websom import Document, Index
from websom.document import Heading
from websom.search.kernels.bm25 import MAX_ACCUMULATED_TERMS
from websom.search.kernels.scoring_inputs import RankingConfig
from websom.search.request import SearchRequest
from websom.search.searcher import Searcher

SYLLABLES = [consonant + vowel for consonant in "bdgklmnprtvz" for vowel in "aiou"]
VOCABULARY = [f"{first}{second}k" for first in SYLLABLES for second in SYLLABLES[::7]]
TOPIC_COUNT = 6
# Stop words, and words that have compounds, parts or exact forms.
SPECIAL_WORDS = ["the", "of", "the", "e-mail", "maxCount", "row_count", "count", "WHO", "Running"]
SPECIAL_QUERIES = [
    "the of",  # only stop words
    "email row_count",
    f"WHO Running max count {VOCABULARY[0]}",
    f"{VOCABULARY[1]} {VOCABULARY[1]} of the {VOCABULARY[0]} {VOCABULARY[1]}",
    f"{VOCABULARY[56]}k {VOCABULARY[57][:4]}",  # a typo and an unfinished word
    "zebra",  # only in metadata
    "narwhal",  # in one document
    f"walrus {VOCABULARY[2]}",  # in one document, which some scenarios delete
    "qqzzxx",  # in no document
]


class HashingEncoder:
    """Sums a fixed random vector for each word."""

    def encode(self, texts):
        return np.array([sum(map(embed_word, ["", *text.split()])) for text in texts])


@cache
def embed_word(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=24)


def sample_text(rng, topic, word_count):
    """Return Zipfian words. Each topic has its own order of frequency."""
    probabilities = np.roll(1 / np.arange(1, len(VOCABULARY) + 1), 56 * (topic % TOPIC_COUNT))
    words = rng.choice(VOCABULARY, word_count, p=probabilities / probabilities.sum())
    special_words = rng.choice(SPECIAL_WORDS, word_count)
    return " ".join(np.where(rng.random(word_count) < 0.1, special_words, words))


def create_short_document(rng, number):
    """Some repeat a word more often than the postings store exactly."""
    title, text = sample_text(rng, number, number % 5), sample_text(rng, number, 5 + number % 70)
    title += f" {VOCABULARY[0]}" * 20 * (number % 97 == 0)
    text += f" {VOCABULARY[56]}" * (number % 250) * (number % 11 == 0)
    text += {7: " walrus", 8: " narwhal"}.get(number, "")
    metadata = {
        "part": number % 3,
        "label": "zebra" if number % 50 == 1 else VOCABULARY[number % 9],
    }
    return Document(f"d{number:04}", text, title, metadata)


def create_long_document(rng, number):
    """Its sections differ in topic. Every fourth document starts with a table of contents."""
    titles = [sample_text(rng, number + section, 3) for section in range(3 + number % 3)]
    entries = [f"{title} ..... {page}" for page, title in enumerate(titles, 1)]
    text, headings = "\n".join(["Contents", *entries, "\n"]) * (number % 4 == 0), []
    for section, title in enumerate(titles):
        headings.append(Heading(len(text), title, level=1 + section % 2))
        text += f"{title}\n\n{sample_text(rng, number + section, rng.integers(15, 200))}\n\n"
    metadata = {"part": number % 3, "label": "zebra" if number % 50 == 0 else "long"}
    title = sample_text(rng, number, 2)
    return Document(f"d{number:04}", text, title, metadata, headings=tuple(headings))


class Scenario(NamedTuple):
    index: Index
    collection: reference.Collection
    parts: np.ndarray  # the metadata field `part`, by doc id
    encoder: HashingEncoder | None

    @classmethod
    def from_index(cls, index, encoder=None):
        snapshot = index.get_searcher().snapshot
        parts = [
            segment.read_stored_fields(doc).metadata.get("part")
            for segment in snapshot.segments
            for doc in range(segment.max_doc)
        ]
        return cls(index, reference.Collection(snapshot), np.array(parts), encoder)

    def rank(self, text, k, mode, part=None, config=reference.DEFAULT_CONFIG):
        """Return the reference's scores by id."""
        searcher, collection = self.index.get_searcher(), self.collection
        query = searcher.prepare_query(text, mode).analyzed
        doc_mask = collection.documents.live_mask & (part is None or self.parts == part)
        if mode == "words":
            ranking = reference.rank_words(collection, query, doc_mask)
        else:
            encoded = self.encoder.encode([text])[0] if self.encoder else np.empty(0)
            rank = reference.rank_map if mode == "map" else reference.rank_hybrid
            ranking = rank(collection, query, doc_mask, k, encoded, config)
        ids = searcher.snapshot.get_ids(np.array(list(ranking), int))
        return dict(zip(ids, ranking.values(), strict=True))

    def search(self, text, k, mode, part=None):
        return self.index.search(text, k, mode, None if part is None else {"part": part})


def assert_top_k(hits, ranking, k, mode, text):
    """Only documents whose scores are equal within the tolerance may change ranks."""
    tolerance = {"rtol": 2e-5} if mode == "words" else {"atol": 5e-4}
    expected = sorted(ranking.values(), reverse=True)[:k]
    assert len({hit.id for hit in hits}) == len(hits) == len(expected), (text, k)
    for scores in [hit.score for hit in hits], [ranking.get(hit.id, np.nan) for hit in hits]:
        np.testing.assert_allclose(scores, expected, err_msg=f"{text=}, {k=}", **tolerance)


def sample_queries(seed, count):
    rng = np.random.default_rng(seed)
    return [sample_text(rng, topic, rng.choice([1, 2, 3, 5, 8, 30])) for topic in range(count)]


@pytest.fixture(scope="module", params=["short", "short-updated", "long-updated", "encoder"])
def scenario(request, tmp_path_factory):
    """Documents and passages each number under 1,000, so that the IVF search is exhaustive."""
    rng, has_passages = np.random.default_rng(0), not request.param.startswith("short")
    documents = [
        create_long_document(rng, number)
        if has_passages and number % 13 in (0, 3, 6, 9)
        else create_short_document(rng, number)
        for number in range(450)
    ]
    encoder = HashingEncoder() if request.param == "encoder" else None
    is_updated, path = request.param.endswith("updated"), tmp_path_factory.mktemp("ranking")
    index = Index.build(documents[:370] if is_updated else documents, path, encoder=encoder)
    if is_updated:
        index.add(documents[370:])
        index.remove([document.id for document in documents[7::20]])
        assert (index.info()["segments"], index.info()["removed"]) == (2, 23)
    scenario = Scenario.from_index(index, encoder)
    if has_passages:
        assert len(set(scenario.collection.parent_ids)) > reference.MIN_CANDIDATE_DEPTH
        assert len(scenario.collection.parent_ids) < RankingConfig().hybrid_candidate_limit
        assert scenario.collection.passages.navigation_shares.max() > 0.5
    return scenario


@pytest.mark.parametrize("part", [None, 1])
@pytest.mark.parametrize("mode", ["words", "map", "hybrid"])
def test_ranking_equals_the_reference(scenario, mode, part):
    for number, text in enumerate(SPECIAL_QUERIES + sample_queries(part or 0, 18)):
        ranking = scenario.rank(text, 100, mode, part)
        for k in 1, 10, 100:
            assert_top_k(scenario.search(text, k, mode, part), ranking, k, mode, text)
        if number % 5 == 0:  # a larger k retrieves more candidates
            ranking = scenario.rank(text, 150, mode, part)
            assert_top_k(scenario.search(text, 150, mode, part), ranking, 150, mode, text)


def test_each_parameter_of_the_hybrid_ranking_has_its_own_role(scenario):
    """Several defaults are equal, which would hide a parameter that is used for another."""
    rng, searcher = np.random.default_rng(0), scenario.index.get_searcher()
    config = RankingConfig(
        *(v * rng.uniform(0.5, 1.2) if isinstance(v, float) else v for v in RankingConfig())
    )
    searcher = Searcher(searcher.snapshot, searcher.encoder, config)
    for text in sample_queries(2, 8):
        ranking = scenario.rank(text, 100, "hybrid", config=config)
        assert_top_k(searcher.search(SearchRequest(text, 100)), ranking, 100, "hybrid", text)


def create_counted_documents(rng, tfs):
    """Return one document for each row of `tfs`, in which the word `w<column>` has that tf."""
    words = np.array([f"w{column}" for column in range(tfs.shape[1])])
    return [
        Document(f"d{doc:05}", " ".join(rng.permutation(words.repeat(row))), "", {"part": part})
        for doc, (row, part) in enumerate(
            zip(tfs, rng.geometric(0.7, len(tfs)).tolist(), strict=True)
        )
    ]


def assert_pruning_is_exact(scenario, text, part, ks):
    """Each top k is a prefix of the full ranking, which orders equal scores by doc id."""
    doc_count = len(scenario.index)
    hits = scenario.search(text, doc_count, "words", part)
    assert_top_k(hits, scenario.rank(text, doc_count, "words", part), doc_count, "words", text)
    entries = [(-hit.score, hit.doc_id) for hit in hits]
    assert entries == sorted(entries)
    for k in ks:
        assert scenario.search(text, k, "words", part) == hits[:k], (text, part, k)


def test_words_mode_is_the_top_k_of_the_full_ranking(build_index):
    """Tiny documents, many of them equal, in several tiles of blocks of dense postings."""
    rng, term_count = np.random.default_rng(0), 150
    tfs = rng.poisson(1 / np.arange(1, term_count + 1), (5600, term_count))
    tfs[rng.integers(5600, size=200), rng.integers(8, size=200)] = rng.integers(12, 20, size=200)
    tfs[~tfs.any(axis=1), 0] = 1
    tfs[::3] = tfs[rng.integers(40, size=len(tfs[::3]))]
    documents = create_counted_documents(rng, tfs)
    index = build_index(documents[:5000])
    index.add(documents[5000:])
    index.remove([document.id for document in documents[::37]])
    assert index.info()["segments"] == 2
    scenario = Scenario.from_index(index)
    for trial in range(36):
        max_term = (4, 20, term_count)[trial % 3]  # dense terms, both kinds, mostly sparse ones
        terms = rng.integers(max_term, size=rng.choice([1, 2, 3, 6, 20, 200]))
        part = (None, 1, 3, 5)[trial % 4]  # all documents, 70%, 6% and 0.6%
        ks = 1, 10, int(rng.integers(11, 400))
        assert_pruning_is_exact(scenario, " ".join(f"w{term}" for term in terms), part, ks)


@pytest.mark.parametrize(
    ("doc_count", "term_count", "absence_probability"),
    [
        (300, 40, 0.08),  # tfs beyond the four bits of dense postings
        (100, MAX_ACCUMULATED_TERMS + 300, 0.7),
    ],
)
def test_words_mode_is_exact_beyond_the_limits_of_the_accumulators(
    build_index, doc_count, term_count, absence_probability
):
    rng = np.random.default_rng(0)
    tfs = rng.geometric(absence_probability, (doc_count, term_count)) - 1
    scenario = Scenario.from_index(build_index(create_counted_documents(rng, tfs)))
    for fraction in 0.1, 0.5, 1:
        query_tfs = (rng.random(term_count) < fraction) * rng.integers(1, 4, term_count)
        terms = [*np.arange(term_count).repeat(query_tfs), 1]
        assert_pruning_is_exact(scenario, " ".join(f"w{term}" for term in terms), None, [1, 10])
