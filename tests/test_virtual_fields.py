"""Virtual fields, prefixes, typed operands, and phrases against a plain reference."""

import json
import pickle
import random
import re
import unicodedata

import numpy as np
import pytest
from helpers import make_documents

from websom import Document, Index
from websom.search import ConditionError, SearchFilter
from websom.search.facets import create_ordinals_cache

ROWS = {
    "Docs/a.txt": {"source": "Manuals/a.txt", "date": "2024-03-01", "price": 1000, "team": "red"},
    "Docs/é.txt": {"source": "manuals/é/b", "date": "2024-03-13T09:30", "price": 999.5},
    "docs/c": {"source": ["x", "manuals old/c"], "date": "2024-01-03", "price": 1234567},
    "7": {"source": "ÉTÉ/d", "date": "2023-12-31", "price": 1, "_tag": "stored"},
}
A, B, C, D = ROWS


def select_ids(index, where=None, **phrases):
    searcher = index.get_searcher()
    mask = searcher.resolve_filter(SearchFilter.from_arguments(where, **phrases)).mask
    return set(searcher.snapshot.get_ids(np.flatnonzero(mask)))


def count_values(index, get_ordinals, field, where=None):
    mask = index.get_searcher().resolve_filter(SearchFilter.from_arguments(where)).mask
    return dict(get_ordinals(field).compute_facet(mask, 30).values)


def build_table(path):
    return Index.build([Document(id, "An otter.", "", row) for id, row in ROWS.items()], path)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    index = build_table(tmp_path_factory.mktemp("table"))
    index.change_tags({"Keep": [A, B], "1.0": [B, C], "1": D, "review/no": C})
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"_id": [A, 7, "missing", "docs/a.txt"]}, {A, D}),
        ({"_id": unicodedata.normalize("NFD", B)}, {B}),
        ({"_id": []}, set()),
        ([f"_id!={A}", "_id^=Docs/"], {B}),
        ("_tag=keep", {A, B}),
        ("_tag=1", {D}),
        ("_tag=unused", set()),
        (["_tag=keep", "_tag!=1.0"], {A}),
        ({"_tag": {"prefix": "review/"}}, {C}),
        ("_tag^=", {A, B, C, D}),
        ("metadata._tag=stored", {D}),
        ({"source": {"prefix": "manuals/"}}, {A, B}),
        ({"source": {"prefix": "manuals "}}, {C}),
        (["source^=e\u0301te\u0301/", "source^=MANUALS/É"], {B, D}),
        ("source^=manuals/a.txt.bak", set()),
        ("date=1 March 2024", {A}),
        ("date=March 2024", {A, B}),
        ("date<=1/2024", {C, D}),
        ("date>March 1st, 2024", {B}),
        ("date=13/03/2024", {B}),
        ("date=2024/1/3", {C}),
        ("price=1,000", {A}),
        ("price>=1 000", {A, C}),
        ("price<1,234,567.0", {A, B, D}),
    ],
)
def test_condition(table, where, expected):
    assert select_ids(table, where) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("date>=01/03/2024", "ambiguous; write 2024-01-03 or 2024-03-01"),
        ("date=01/03/2024", "ambiguous"),
        ("date=yesterday", "a date such as"),
        ("date<31 February 2024", "a date such as"),
        ("price>1,5", "a number"),
        ("price>0,500", "a number"),
        ("_id>3", "takes in, prefix or ne"),
        ("_topic=otters", "must be a topic's id"),
        ("_topic=99999", "no topic with the id 99999"),
        ("_predicted.team=red", "no predictions are stored for 'team'"),
    ],
)
def test_unsuitable_operand_names_its_field(table, where, message):
    with pytest.raises(ConditionError, match=message) as caught:
        select_ids(table, where)
    assert pickle.loads(pickle.dumps(caught.value)).field == re.split("[<>=]", where)[0]


def test_topic_filter_and_facet_agree_with_the_topics(index):
    first, second, *_ = topics = index.topics()
    assert select_ids(index, {"_topic": [first.id, second.id]}) == {*first.members, *second.members}
    assert select_ids(index, f"_topic!={first.id}") == set(index.ids()) - set(first.members)
    get_ordinals = create_ordinals_cache(index.get_searcher().snapshot, 2)
    assert count_values(index, get_ordinals, "_topic") == {str(t.id): t.size for t in topics}


def test_caches_follow_another_writer(build_index):
    index = build_index(make_documents(12))
    writer, (first, second, *_) = Index.open(index.path), index.ids()
    get_ordinals = create_ordinals_cache(index.get_searcher().snapshot, 2)
    assert count_values(index, get_ordinals, "_tag") == {}
    assert not index.search("otter", where="_tag=a")
    writer.change_tags({"a": [first, second], "b": first})
    assert index.search("otter", where="_tag=a")[0].id == first
    assert count_values(index, get_ordinals, "_tag") == {"a": 2, "b": 1}
    assert count_values(index, get_ordinals, "_tag", "topic=space") == {"a": 1}
    writer.remove_tag("a", first)
    assert select_ids(index, "_tag=a") == {second}


def test_prediction_never_covers_a_real_value_or_a_new_text(tmp_path):
    index = build_table(tmp_path)
    snapshot = index.get_searcher().snapshot
    doc_ids, values = snapshot.get_doc_ids([A, B, C, D]), ["blue", "red", "red", "red"]
    snapshot.annotations.set_predictions("team", doc_ids, values, np.array([1, 0.9, 0.7, 0.2]))
    assert select_ids(index, "team=red") == {A}
    assert select_ids(index, "_predicted.team=blue") == set()
    assert select_ids(index, ["_predicted.team=red", "_probability.team>=0.7"]) == {B, C}
    assert count_values(index, create_ordinals_cache(snapshot, 1), "_predicted.team") == {"red": 3}
    index.add([Document(B, "Another otter."), Document(C, "An otter.", "", {"team": "blue"})])
    assert select_ids(index, "_predicted.team=red") == {D}


def test_predictions_of_several_labels_numbers_and_tags(tmp_path):
    index = build_table(tmp_path)
    snapshot = index.get_searcher().snapshot
    for field, ids, values, probabilities in [
        ("labels", [B, B, C], ["x", "y", "y"], [0.9, 0.6, 0.8]),
        ("hours", [B, C], ["12.5", "3"], [np.nan, np.nan]),
        ("_tag", [B, C], ["keep", "keep"], [0.5, 0.5]),
    ]:
        snapshot.annotations.set_predictions(
            field, snapshot.get_doc_ids(ids), values, probabilities
        )
    index.change_tags({"keep": B, "other": C})
    index.add(Document("labelled", "An otter.", "", {"labels": ["x", "y"]}))
    index.compact()
    assert select_ids(index, "_predicted.labels=y") == {B, C}
    assert select_ids(index, "_predicted.hours>4") == {B}
    assert select_ids(index, "_predicted._tag=keep") == {C}
    (row,) = map(json.loads, index.export(None, where={"_id": B}, format="jsonl"))
    assert {name: row[name] for name in row if name.startswith("_pr")} == {
        "_predicted.hours": 12.5,
        "_predicted.labels": ["x", "y"],
        "_probability.labels": [0.9, 0.6],
    }


def test_phrases_match_a_reference_with_two_code_tokens(build_index):
    rng = random.Random(0)
    common = ["ab", "AB", "Ab", "aB", "áb", "cd", "ef"]
    rare = [f"w{number}" for number in range(34_000)]  # so that every kind of code occurs
    words = rare + rng.choices(common, k=20_000)
    rng.shuffle(words)
    fields, start = [], 0
    while start < len(words):
        fields.append(words[start : (start := start + rng.randint(1, 90))])
    pairs = list(zip(fields[::2], fields[1::2], strict=False))

    def join_words(field):
        return "".join(word + rng.choice("   -") for word in field)

    documents = [Document(f"d{n}", join_words(b), join_words(a)) for n, (a, b) in enumerate(pairs)]
    index = build_index(documents, language="none", stopwords="none", map_size=(4, 4))
    lines = {
        f"d{n}": f" {' '.join(title)} | {' '.join(text)} ".lower().replace("á", "a")
        for n, (title, text) in enumerate(pairs)
    }
    for _ in range(100):
        start = rng.randrange(len(words) - 6)
        phrase = words[start : start + rng.randint(2, 5)]
        if rng.random() < 0.3:
            phrase[rng.randrange(len(phrase))] = rng.choice(common)
        needle = f" {' '.join(phrase)} ".lower().replace("á", "a")
        expected = {id for id, line in lines.items() if needle in line}
        assert select_ids(index, require=" ".join(phrase)) == expected, phrase
