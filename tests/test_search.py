import copy
import math
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import TOPICS, make_documents
from hypothesis import given
from hypothesis import strategies as st

from websom import Document, Index, InputError, StoreError, UnknownIdError
from websom.search import SearchFilter
from websom.search.kernels.ivf import probe_cells

MODES = ["hybrid", "map", "words"]
WORDS = " ".join(TOPICS.values()).split()
COPIED_TEXT = (
    "The otter swims past the willow and the reed, where the heron waits for a trout all day."
)
EDGE_CASES = {
    "rare": "A rocket with the serial zx81q.",
    "phase2": "The vaccine entered phase 2 at the clinic.",
    "phase3": "The vaccine entered phase 3 at the clinic.",
    "cpp": "A compiler for C++ programs.",
    "c": "A compiler for C programs.",
    "hindi": "मैंने कल एक किताब पढ़ी",
    "hindi-part": "कित ताब क त ब",
    "chinese": "明天召开会议讨论",
    "chinese-part": "议论社会",
    "empty": "",
    "stop": "the of",
    "symbols": "!!!",
    **{f"copy{n}": COPIED_TEXT for n in range(3)},
}


@pytest.fixture(scope="module")
def edge_case_index(tmp_path_factory):
    documents = make_documents(500) + [Document(*entry) for entry in EDGE_CASES.items()]
    with Index.build(documents, tmp_path_factory.mktemp("edge_cases")) as built:
        yield built


def get_ids(hits):
    return [hit.id for hit in hits]


def get_topics(hits):
    return {hit.metadata["topic"] for hit in hits}


@pytest.mark.parametrize("mode", MODES)
def test_a_description_finds_its_topic(index, mode):
    for topic, words in TOPICS.items():
        hits = index.search(" and the ".join(words.split()[:3]), mode=mode)
        assert len(hits) == 10 and get_topics(hits) == {topic}
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("mode", ["hybrid", "map"])
def test_a_document_is_found_that_shares_no_term_with_the_query(index, documents, mode):
    matching_ids = {d.id for d in documents if "physician" in f"{d.title} {d.text}".lower()}
    assert set(get_ids(index.search("physician", 100, "words"))) == matching_ids
    others = [hit for hit in index.search("physician", 100, mode) if hit.id not in matching_ids]
    assert len(others) >= 10 and get_topics(others) == {"health"}
    assert not others[0].matches and others[0].snippet


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_collection_is_searched_and_mapped_without_padding(build_index, count, mode):
    texts = ["An otter swims in the river.", "A rocket flies to the moon.", "Bread needs yeast."]
    index = build_index([Document(str(n), text) for n, text in enumerate(texts[:count])])
    found = get_ids(index.search("otter", 10, mode))
    assert found[0] == "0" and len(set(found)) == len(found) <= count
    assert np.isfinite(index.positions(index.ids())).all()
    assert sum(topic.size for topic in index.topics()) == count


def test_documents_without_words_are_counted_and_assigned(edge_case_index, build_index):
    wordless = [Document(id, EDGE_CASES[id]) for id in ("empty", "stop", "symbols")]
    assert build_index(make_documents(30) + wordless).report.wordless == 3
    assert np.isfinite(edge_case_index.positions(edge_case_index.ids())).all()
    assert not edge_case_index.embed([d.text for d in wordless]).any()
    assert edge_case_index.similar("empty") == []


@pytest.mark.parametrize("mode", ["hybrid", "words"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("zx81q", "rare"),
        ("otter zx81q", "rare"),
        ("phase 2", "phase2"),
        ("phase 3", "phase3"),
        ("C++", "cpp"),
        ("C compiler", "c"),
        ("किताब", "hindi"),
        ("会议", "chinese"),
    ],
)
def test_the_right_document_is_first(edge_case_index, query, expected, mode):
    assert edge_case_index.search(query, mode=mode)[0].id == expected


@pytest.mark.parametrize("mode", MODES)
def test_unknown_words_find_nothing_and_are_ignored(index, mode):
    assert [index.search(query, mode=mode) for query in ("qqzz", "", " ?! ")] == [[], [], []]
    assert get_topics(index.search("qqzz otter", mode=mode)) == {"rivers"}


@pytest.mark.parametrize("mode", ["hybrid", "words"])
def test_a_word_in_every_document_scores_above_zero(build_index, mode):
    index = build_index([Document(d.id, f"{d.text} Zebra.") for d in make_documents(40)])
    hits = index.search("zebra", 50, mode)
    assert len(hits) == 40 and hits[-1].score > 0


@pytest.mark.parametrize("query", ["re: budget (draft", 'budget "', "NOT budget*", "-budget\0"])
def test_nothing_in_a_query_is_syntax(index, query):
    assert get_topics(index.search(query)) == {"money"}


@given(query=st.text(st.characters(exclude_categories=[])), mode=st.sampled_from(MODES))
def test_any_text_is_a_query(edge_case_index, query, mode):
    hits = edge_case_index.search(f"{query} zx81q otter", mode=mode)
    assert hits and all(math.isfinite(hit.score) for hit in hits)


@pytest.fixture(scope="module")
def segmented_index(tmp_path_factory):
    """An index of several segments with deletions, all term frequencies, and the live ids."""
    rng, vocabulary = random.Random(0), [f"w{n}" for n in range(300)]
    word_weights = [1 / (n + 1) for n in range(300)]
    term_freqs = {
        f"d{n:04}": rng.choices(vocabulary, word_weights, k=rng.randint(1, 40)) for n in range(3400)
    }
    documents = [Document(id, " ".join(words)) for id, words in term_freqs.items()]
    rng.shuffle(documents)
    with Index.build(documents[:2500], tmp_path_factory.mktemp("segmented")) as index:
        index.add(documents[2500:3300])
        index.add(documents[3300:])
        index.remove([document.id for document in documents[::9]])
        assert index.info()["segments"] > 1 and index.info()["removed"]
        yield index, {id: Counter(words) for id, words in term_freqs.items()}, set(index.ids())


def compute_bm25(term_freqs, query):
    lengths = {id: bag.total() for id, bag in term_freqs.items()}
    mean, scores = sum(lengths.values()) / len(term_freqs), Counter()
    for word in query:
        counts = {id: bag[word] for id, bag in term_freqs.items() if word in bag}
        idf = math.log(1 + (len(term_freqs) - len(counts) + 0.5) / (len(counts) + 0.5))
        for id, count in counts.items():
            scores[id] += idf * count / (count + 1.5 * (0.25 + 0.75 * lengths[id] / mean))
    return scores


@given(
    word_ids=st.lists(st.integers(0, 9) | st.integers(0, 310), min_size=1, max_size=12),
    k=st.sampled_from([1, 3, 10, 100, 5000]),
)
def test_words_mode_gives_the_top_k_of_unpruned_bm25(segmented_index, word_ids, k):
    index, term_freqs, live_ids = segmented_index
    query = [f"w{word_id}" for word_id in word_ids]
    scores = compute_bm25({id: term_freqs[id] for id in live_ids}, query)
    hits = index.search(" ".join(query), k, "words")
    assert len(set(get_ids(hits))) == len(hits)
    expected = sorted(scores.values(), reverse=True)[:k]
    assert [scores[hit.id] for hit in hits] == pytest.approx(expected, rel=1e-5)
    assert [hit.score for hit in hits] == pytest.approx(expected, rel=1e-5)


@given(
    data=st.data(), mode=st.sampled_from(MODES), k=st.integers(1, 99), use_segments=st.booleans()
)
def test_the_order_is_the_same_for_any_k_up_to_100(
    index, segmented_index, data, mode, k, use_segments
):
    index, words = (
        (segmented_index[0], [f"w{n}" for n in range(60)]) if use_segments else (index, WORDS)
    )
    query = " ".join(data.draw(st.lists(st.sampled_from(words), min_size=1, max_size=4)))
    assert index.search(query, k, mode) == index.search(query, 100, mode)[:k]


def test_a_vector_search_scores_only_about_its_candidate_limit(index):
    (vector,) = index.embed("otter river")
    searcher = index.get_searcher()
    doc_set = searcher.resolve_filter(SearchFilter())
    cell_counts = doc_set.cell_counts[probe_cells(doc_set.coarse_quantizers, 0, vector, 60)]
    assert 60 <= cell_counts.sum() < 60 + cell_counts.max() < len(index) / 4
    exhaustive = index.search_vector(vector)
    assert len(set(index.search_vector(vector, candidates=60)) & set(exhaustive)) >= 8
    assert len(index.search_vector(vector, candidates=1)) == 10
    assert index.search_vector(vector, candidates=10**30) == exhaustive


@pytest.mark.parametrize("mode", MODES)
def test_search_many_and_threads_agree_with_single_searches(index, mode):
    def search_as_dicts(query):
        return [hit.to_dict() for hit in index.search(query, mode=mode)]

    queries = [*WORDS, "qqzz", ""]
    expected = list(map(search_as_dicts, queries))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(search_as_dicts, queries)) == expected
    many = index.search_many(iter(queries), mode=mode)
    assert [[hit.to_dict() for hit in hits] for hits in many] == expected


def test_similar_gives_the_same_topic_without_the_document_itself(index, documents):
    for document in documents[:6]:
        hits = index.similar(document.id, 20)
        assert len(hits) == 20 and document.id not in get_ids(hits)
        assert get_topics(hits) == {document.metadata["topic"]}


def test_embed_and_search_vector_share_one_space(build_index):
    documents = [Document(d.id, d.text) for d in make_documents(60)]
    index = build_index(documents)
    vectors = index.embed([document.text for document in documents])
    assert vectors.dtype == np.float32 and vectors.shape == (60, index.info()["dimensions"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    for document, vector in zip(documents, vectors, strict=True):
        (hit,) = index.search_vector(vector, 1)
        assert (hit.id, hit.score) == (document.id, pytest.approx(1, abs=0.02))
    assert get_ids(index.search_vector((vectors[0] * 1e30).tolist(), 1)) == [documents[0].id]
    assert index.search_vector(vectors[0] * 0) == []
    assert index.embed([]).shape == (0, vectors.shape[1])


def test_a_fingerprint_is_a_histogram_over_the_word_map(index):
    otter, rocket = index.fingerprint("otter"), index.fingerprint("rocket")
    assert otter.shape == (math.prod(index.info()["word_map_size"]),)
    assert np.count_nonzero(otter) == 1 and otter.argmax() != rocket.argmax()
    assert index.fingerprint("the otter, an otter and a rocket").sum() == pytest.approx(1)
    assert not index.fingerprint("qqzz").any()


def test_positions_keep_a_topic_together(index, documents):
    positions = index.positions([document.id for document in documents])
    labels = np.array([document.metadata["topic"] for document in documents])
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 1e9 * np.eye(
        len(positions)
    )
    assert (labels[distances.argmin(axis=1)] == labels).mean() > 0.95
    hit = index.search("otter")[0]
    assert hit.position == tuple(index.positions(hit.id)[0])


def test_a_words_neighbors_come_from_its_topic(index):
    neighbors = index.words("Otters", 5)
    assert len(neighbors) == 5
    off_topic = {word.lower() for word, _ in neighbors} - set(TOPICS["rivers"].split()[1:])
    assert len(off_topic) <= 1  # a cell can hold words of two topics
    assert "otter" not in off_topic
    assert neighbors == sorted(neighbors, key=lambda neighbor: -neighbor.similarity)


def test_an_explanation_names_matched_and_related_words(index):
    hit = index.search("otter")[0]
    explanation = index.explain("otters qqzz violin", hit.id)
    assert explanation.matched == ["otters"] and explanation.similarity > 0 and explanation.related
    document = index.get(hit.id)
    for pair in explanation.related:
        assert pair.word in f"{document.title} {document.text}"
    assert explanation.related[0].query_word == "otters"


@pytest.mark.parametrize(
    ("query", "corrected"),
    [("a telescpoe, (in orbit)", "a telescope, (in orbit)"), ("otter", None), ("qqzz", None)],
)
def test_suggestions(index, query, corrected):
    assert index.suggest(query) == corrected


def test_grouping_shows_copies_once(edge_case_index):
    plain, grouped = (
        edge_case_index.search(COPIED_TEXT),
        edge_case_index.search(COPIED_TEXT, group=True),
    )
    assert get_ids(plain)[:3] == ["copy0", "copy1", "copy2"] and plain[0].count == 1
    assert [hit.count for hit in grouped] == [3] + [1] * 9
    assert get_ids(edge_case_index.similar("copy0", 2)) == ["copy1", "copy2"]
    assert not {"copy1", "copy2"} & set(get_ids(edge_case_index.similar("copy0", group=True)))


def test_grouping_shows_the_passages_of_a_text_once(build_index):
    long = " ".join(f"The narwhal dives to {depth} metres." for depth in range(60))
    index = build_index([Document("long", long), Document("short", "A narwhal.")], split=50)
    passages = len(index) - 1
    assert len(index.search("narwhal", 100)) == passages + 1 > 3
    assert sorted(hit.count for hit in index.search("narwhal", group=True)) == [1, passages]


@pytest.mark.parametrize(
    ("padding", "surface_form", "query"),
    [
        ("Some words of\n\tpadding stand here. ", "Narwhals", "narwhal"),
        ("Übermäßig größere Änderungen 🦦 ", "Gebu\u0308hr", "gebühr"),
        ("достопримечательности переосмысливаются ", "Книга", "книга"),
        ("विश्वविद्यालयों अंतर्राष्ट्रीय ", "किताब", "किताब"),
        ("明天召开讨论", "会议室", "会议室"),
    ],
)
def test_a_snippet_marks_its_match_and_cuts_no_word(build_index, padding, surface_form, query):
    gap = " " * padding.endswith(" ")
    texts = [
        f"{padding * n}{'x' * (n % 7)}{gap}{surface_form}{gap}{'y' * n}{gap}{padding * 60}"
        for n in range(30)
    ]
    index = build_index(
        [Document(str(n), text) for n, text in enumerate(texts)], language="english"
    )
    hits = index.search(query, 30, "words")
    assert len(hits) == 30
    for hit in hits:
        assert [hit.snippet[start:stop] for start, stop in hit.matches] == [surface_form]
        assert hit.snippet.endswith("…") and len(hit.snippet) < 400
        whole = " ".join(texts[int(hit.id)].split())
        assert f"{gap}{hit.snippet.strip('…')}{gap}" in f" {whole} "


def test_a_snippet_shows_the_window_with_most_of_the_query(build_index):
    padding = " ".join(f"word{n}" for n in range(200))
    text = f"An otter. {padding}. Here the otter meets a heron. {padding}"
    (hit,) = build_index([Document("a", text)]).search("otter heron")
    assert hit.snippet.startswith("…Here the otter meets a heron.")


def test_a_hit_names_the_page_of_its_match(build_index):
    pages = [f"{'Füße ' * 100}{word} " for word in ("otter", "rocket", "violin")]
    starts = tuple(len("".join(pages[:n])) for n in range(3))
    index = build_index(
        [Document("a", "".join(pages), pages=starts, first_page=5), Document("b", "tax")]
    )
    found = [index.search(word)[0].page for word in ("otter", "rocket", "violin", "tax")]
    assert found == [5, 6, 7, None]


def test_hits_and_indexes_pickle(index):
    hits = index.search("otter")
    for copies in (
        pickle.loads(pickle.dumps(hits)),
        copy.deepcopy(copy.deepcopy(hits)),
        pickle.loads(pickle.dumps(index)).search("otter"),
    ):
        assert copies == hits
        assert [hit.to_dict() for hit in copies] == [hit.to_dict() for hit in hits]


def test_a_closed_index_raises_and_its_hits_stay_readable(index):
    with Index.open(index.path) as other:
        hit = other.search("otter")[0]
    other.close()
    assert hit.to_dict() == index.search("otter")[0].to_dict()
    for use in (len, Index.check, lambda closed: closed.search("otter")):
        with pytest.raises(StoreError, match="closed"):
            use(other)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda index: index.search("otter", 0), "k must be"),
        (lambda index: index.search("otter", 2.5), "k must be"),
        (lambda index: index.search("otter", True), "k must be"),
        (lambda index: index.search("otter", mode="fuzzy"), "mode must be"),
        (lambda index: index.search(None), "query must be a string"),
        (lambda index: index.search("otter " * 20_000), "at most 100,000 characters"),
        (lambda index: index.search_many(["otter", 1]), "texts must contain only strings"),
        (lambda index: index.search_vector([1.0, 2.0]), "2 dimensions"),
        (lambda index: index.search_vector("otter"), "real numbers"),
        (lambda index: index.search_vector(index.embed("otter") * np.nan), "NaN"),
        (lambda index: index.embed([None]), "texts must contain only strings"),
        (lambda index: index.fingerprint(b"otter"), "text must contain only strings"),
        (lambda index: index.words("qqzz"), "no document holds it"),
        (lambda index: index.words("the"), "stop word"),
        (lambda index: index.get(7), "id must be a string"),
    ],
)
def test_an_invalid_argument_is_named(index, call, cause):
    with pytest.raises(InputError, match=cause):
        call(index)


def test_an_unknown_id_is_named(index):
    for call in (index.get, index.similar, index.positions, lambda id: index.explain("otter", id)):
        with pytest.raises(UnknownIdError, match="no document has the id 'nobody'"):
            call("nobody")
    assert "nobody" not in index and 7 not in index and "d0x0000" in index


def test_a_huge_k_costs_no_more_than_the_collection(index):
    assert 100 <= len(index.search("otter", 10**15)) <= len(index)
    assert len(index.similar("d0x0000", 10**15, group=True)) == len(index) - 1
    assert len(index.words("otter", 10**15)) == index.info()["map_words"] - 1
