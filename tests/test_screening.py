"""Ranking by examples, and the state of a review."""

import json
import random

import pytest
from helpers import TOPICS, make_documents

from websom import Document, InputError, UnknownIdError


def get_topic_ids(documents, topic):
    return [document.id for document in documents if document.metadata["topic"] == topic]


def test_one_positive_ranks_its_topic_first_and_reaches_every_document(index, documents):
    positive, *expected = get_topic_ids(documents, "space")
    hits = index.rank_by_examples(positive, k=10**9)
    assert sorted(hit.id for hit in hits) == sorted(set(index.ids()) - {positive})
    assert {hit.id for hit in hits[: len(expected)]} == set(expected)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert index.rank_by_examples([positive, positive]) == hits[:10]
    assert json.loads(json.dumps(hits[0].to_dict()))["snippet"]


def test_negatives_move_their_words_down(index, documents):
    texts = {d.id: f"{d.title} {d.text}".lower() for d in documents}
    ids = get_topic_ids(documents, "space")
    positives = [id for id in ids if "comet" not in texts[id]][:15]
    negatives = [id for id in ids if "comet" in texts[id]][:15]
    hits = index.rank_by_examples(positives, negatives, k=len(index))
    assert not {hit.id for hit in hits} & {*positives, *negatives}
    assert not any("comet" in texts[hit.id] for hit in hits[:10])
    assert index.rank_by_examples(positives[::-1], iter(negatives[::-1]), k=len(index)) == hits


def test_filters_select_hits_and_keep_their_scores(index, documents):
    positive = get_topic_ids(documents, "music")[0]
    ranking = index.rank_by_examples(positive, k=len(index))
    filters = {"where": "year>=2020", "require": "piano", "exclude": "drum"}
    selected = {hit.id for hit in index.search("piano", len(index), "words", **filters)}
    hits = index.rank_by_examples(positive, k=len(index), **filters)
    assert hits and hits == [hit for hit in ranking if hit.id in selected]
    assert index.rank_by_examples(positive, where={"year": 1900}) == []


def test_the_ranking_follows_updates(build_index):
    documents = make_documents(60)
    index = build_index(documents)
    positive, removed = get_topic_ids(documents, "baking")[:2]
    index.rank_by_examples(positive)
    index.remove([removed])
    index.add([Document("copy", index.get(positive).text), Document("blank", "...")])
    ids = [hit.id for hit in index.rank_by_examples(positive, k=100)]
    assert ids[0] == "copy" and "blank" in ids and removed not in ids and len(ids) == 60
    with pytest.raises(UnknownIdError):
        index.rank_by_examples(removed)


def test_tiny_collections(build_index):
    index = build_index([Document("a", "otter river"), Document("b", "the")])
    assert [hit.id for hit in index.rank_by_examples("a")] == ["b"]
    assert [hit.id for hit in index.rank_by_examples("b")] == ["a"]
    assert index.rank_by_examples("a", "b") == []
    index.remove(["a", "b"])
    assert index.get_review_state({}).to_dict()["hits"] == []


def test_a_large_collection_is_ranked_by_rare_words_and_completely(build_index):
    rng, words = random.Random(0), " ".join(TOPICS.values()).split()
    documents = [Document(f"d{i}", " ".join(rng.sample(words, 5))) for i in range(31_000)]
    documents += [Document(f"rare{i}", f"axolotl gills {rng.choice(words)}") for i in range(4)]
    index = build_index(documents)
    top_hits = index.rank_by_examples("rare0", k=3)
    assert {hit.id for hit in top_hits} == {"rare1", "rare2", "rare3"}
    hits = index.rank_by_examples("rare0", k=len(index))
    assert len(hits) == len(index) - 1 and [h.id for h in hits[:3]] == [h.id for h in top_hits]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "positive_ids must contain at least one id"),
        (([1],), "positive_ids must contain only strings, got int"),
        ((["d0x0000"], ["d0x0000"]), "'d0x0000' is in both"),
        ((["d0x0000"], [], 0), "k must be an integer"),
        ((["d0x0000"], [], 5, {"colour": "red"}), "colour"),
    ],
)
def test_invalid_examples(index, arguments, message):
    with pytest.raises(InputError, match=message):
        index.rank_by_examples(*arguments)


def test_a_review_finds_everything_and_then_advises_stopping(index, documents):
    relevant, decisions, levels = set(get_topic_ids(documents, "health")), {}, []
    while (state := index.get_review_state(decisions)).stop.level != "confident":
        assert not state.stop.can_stop or state.relevant_count >= 0.95 * len(relevant)
        levels.append(state.stop.level)
        decisions |= {hit.id: hit.id in relevant for hit in state.hits}
    assert set(levels) == {"continue", "likely"} and levels == sorted(levels)
    assert state.relevant_count == 100 and len(decisions) < 350
    assert state.curve[-1] == (len(decisions), 100) and state.curve[-2][0] <= 120


def test_a_review_starts_with_documents_from_the_whole_map(index):
    state = index.get_review_state([], k=30)
    assert {hit.metadata["topic"] for hit in state.hits} == set(TOPICS)
    assert (state.curve, state.stop.can_stop) == ([(0, 0)], False)
    assert index.get_review_state({state.hits[0].id: False}, k=29).hits == state.hits[1:]


def test_counts_cover_the_filter_and_the_last_decision(index, documents):
    a, b, c, d, e = get_topic_ids(documents, "money")[:5]
    outside = get_topic_ids(documents, "music")[0]
    decisions = [(a, "relevant"), (b, True), (c, "skipped"), (outside, True), (a, "irrelevant")]
    decisions += [(d, "relevant"), (e, False)]
    state = index.get_review_state(decisions, k=200, where={"topic": "money"})
    values = json.loads(json.dumps(state.to_dict()))
    assert values == state.to_dict() | {"hits": values["hits"]}
    counts = [
        values[f"{name}_count"] for name in ("relevant", "irrelevant", "skipped", "undecided")
    ]
    assert counts == [2, 2, 1, 95] and state.document_count == 100
    assert state.curve == [(0, 0), (1, 1), (3, 2), (4, 2)]
    assert state.stop.irrelevant_run_length == 1
    ranking = index.rank_by_examples([b, d, outside], [a, e], 200, {"topic": "money"})
    assert state.hits == [hit for hit in ranking if hit.id != c]


def test_the_p_value_is_hypergeometric(index):
    ids = index.ids()
    decisions = [(id, position < 20) for position, id in enumerate(ids[:420])]
    stop = index.get_review_state(decisions).stop
    # 20 of 21 is above 95%, so 2 must be missed, and both must be among the 180 of 580 unread.
    assert stop.p_value == pytest.approx(180 / 580 * 179 / 579) and stop.level == "likely"
    assert "last 400 read: none" in stop.explanation
    assert "2 or more of the 180 unread" in stop.explanation
    assert index.get_review_state(decisions, target_recall=1).stop.p_value == pytest.approx(18 / 58)
    assert index.get_review_state(dict.fromkeys(ids, False)).stop.level == "confident"
    skipped = dict.fromkeys(ids, "skipped") | {ids[0]: True}
    assert not index.get_review_state(skipped).stop.can_stop


@pytest.mark.parametrize(
    ("decisions", "target_recall", "message"),
    [
        ({"d0x0000": "yes"}, 0.95, "the decision on 'd0x0000' must be 'relevant'"),
        ({"d0x0000": []}, 0.95, "the decision on 'd0x0000'"),
        (["d0x0000"], 0.95, r"must contain \(id, decision\) pairs"),
        (None, 0.95, "decisions must be a dict"),
        ({7: True}, 0.95, "id must be a string"),
        ({}, 95, "target_recall must be above 0 and at most 1, got 95"),
        ({}, "0.9", "target_recall"),
    ],
)
def test_invalid_reviews(index, decisions, target_recall, message):
    with pytest.raises(InputError, match=message):
        index.get_review_state(decisions, target_recall=target_recall)
