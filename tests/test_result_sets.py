"""Which documents a query returns, and what their scores and the query's cost depend on."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import TOPICS, make_documents

from websom import Document, Index
from websom.analysis.analyzer import Analyzer
from websom.search.request import SEARCH_MODES, SearchFilter, SearchRequest

QUERIES = ["otter in the river", "yeast dough report", "the budget for a rocket launch", "violn"]


def make_mixed_documents():
    """Short documents, and long ones with passages."""
    documents = make_documents(180)
    for seed, topic in enumerate([*TOPICS, *TOPICS], start=1):
        paragraphs = [document.text for document in make_documents(20 + seed, seed, [topic])]
        documents.append(Document(f"long{seed}", "\n\n".join(paragraphs), "", {"topic": topic}))
    return documents


def get_scores(index, query, mode):
    return {hit.id: hit.score for hit in index.search(query, len(index), mode)}


@pytest.fixture(scope="module")
def mixed_index(tmp_path_factory):
    documents = make_mixed_documents()
    index = Index.build(documents[20:], tmp_path_factory.mktemp("index"))
    index.add(documents[:20])
    index.remove([document.id for document in documents[::13]])
    assert len({passage.text for passage in get_passages(index, "otter")}) > 1
    return index


def get_passages(index, query):
    return [hit.passage for hit in index.search_passages(query, 200) if hit.id.startswith("long")]


def test_scores_do_not_depend_on_removed_documents(build_index):
    documents = make_mixed_documents()
    index = build_index(documents)
    # Mostly of two topics, so that document frequencies and mean lengths both change.
    removed_ids = {d.id for d in documents if d.metadata["topic"] == "rivers" and d.id[-1] != "6"}
    removed_ids |= {d.id for d in documents[2::12]}
    removed_ids |= {"long2", "long10", "d0x0001", "d0x0003", "d0x0004", "d0x0005"}
    assert len(removed_ids) >= len(documents) / 4
    index.remove(removed_ids)
    assert len(index.get_searcher().snapshot.live_docs) == len(documents)  # nothing was merged
    scores = {(q, mode): get_scores(index, q, mode) for q in QUERIES for mode in SEARCH_MODES}

    fresh_index = build_index([d for d in documents if d.id not in removed_ids])
    index.compact()
    assert len(index.get_searcher().snapshot.live_docs) == len(fresh_index)
    for (query, mode), actual in scores.items():
        expected = get_scores(fresh_index if mode == "words" else index, query, mode)
        assert expected or (query, mode) == ("violn", "words")
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-6), (query, mode)


@pytest.mark.parametrize("mode", SEARCH_MODES)
@pytest.mark.parametrize(
    ("query", "topic", "other_topic"),
    [("otter", "rivers", "music"), ("rocket orbit", "space", "baking"), ("tax", "money", "health")],
)
def test_a_filter_that_passes_only_unrelated_documents_lists_none(
    mixed_index, mode, query, topic, other_topic
):
    assert len(mixed_index.search(query, 5, mode, where={"topic": topic})) == 5
    assert mixed_index.search(query, 5, mode, where={"topic": other_topic}) == []


@pytest.mark.parametrize("mode", SEARCH_MODES)
@pytest.mark.parametrize("where", [None, {"topic": ["rivers", "music"]}, {"year": 2016}])
@pytest.mark.parametrize("query", [*QUERIES, "the", "report", "qqqqzzzz"])
def test_hits_are_the_best_of_the_matching_documents(mixed_index, query, where, mode):
    searcher = mixed_index.get_searcher()
    request = SearchRequest(query, 10**6, mode, SearchFilter.from_arguments(where))
    matches = set(np.flatnonzero(searcher.match_documents(request)).tolist())
    assert sorted(hit.doc_id for hit in searcher.search(request)) == sorted(matches)
    for k in (1, 10):
        doc_ids = {hit.doc_id for hit in searcher.search(replace(request, k=k))}
        assert doc_ids <= matches
        assert len(doc_ids) == min(k, len(matches))


@pytest.mark.parametrize("mode", SEARCH_MODES)
def test_query_analysis_does_not_repeat_for_each_hit(mixed_index, monkeypatch, mode):
    analyzed_words, analyze_word = [], Analyzer.analyze_word

    def record_word(analyzer, word):
        analyzed_words.append(word)
        return analyze_word(analyzer, word)

    def count_analyses(k):
        analyzed_words.clear()
        searcher = Index.open(mixed_index.path).get_searcher()
        request = SearchRequest("otter rocket dough zeppelin", k, mode)
        hits = searcher.build_response(request, explain=True)["hits"]
        assert len(hits) == k
        assert all(hit["explanation"] and hit["snippet"] for hit in hits)
        return analyzed_words.count("zeppelin")

    monkeypatch.setattr(Analyzer, "analyze_word", record_word)
    assert count_analyses(40) == count_analyses(1) > 0


@pytest.mark.parametrize("mode", ["hybrid", "map"])
def test_a_common_word_alone_makes_no_result(build_index, mode):
    documents = [replace(d, text=f"{d.text} Draft.") for d in make_documents(1200)]
    index = build_index(documents)
    hits = index.search("otter draft", len(index), mode)
    assert {hit.metadata["topic"] for hit in hits} == {"rivers"}
    assert len(index.search("draft", len(index), mode)) == len(index)
    assert len(index.search("otter draft", len(index), "words")) == len(index)


def test_near_documents_are_listed_when_bm25_retrieves_only_a_common_word(build_index):
    documents = [
        d if d.metadata["topic"] == "rivers" else replace(d, text=f"{d.text} Draft.")
        for d in make_documents(1500)
    ]
    hits = build_index(documents).search("otter draft", exclude="otter")
    assert [hit.metadata["topic"] for hit in hits] == ["rivers"] * 10
