import json
import operator
import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import TOPICS, make_documents
from hypothesis import given
from hypothesis import strategies as st

from websom import Document, Index, InputError
from websom.cli import main

MODES = ["hybrid", "map", "words"]
ROWS = {
    "a": ("The river bank was steep.", {"n": 1, "day": "2024-01-31", "tag": ["x", "y"]}),
    "b": ("A bank by the river.", {"n": 1.5, "day": "2024-02-29T23:59:59", "tag": ["y"]}),
    "c": ("Rivers banks, and rm -rf.", {"n": "12", "day": date(2024, 3, 1), "open": True}),
    "d": ("RIVER\nBANK of the Gebühr café", {"n": -3, "day": "2023-12-31T23:30:00-01:00"}),
    "e": ("明天召开会议讨论", {"who": {"name": "Ann = Lee"}, "open": False, "big": 2**60 + 1}),
    "f": ("to be or not to be " + "z" * 200 + " end", {"day": "9999-12-31", "big": 2**60}),
}


@pytest.fixture(scope="module")
def typed_index(tmp_path_factory):
    rows = [Document(id, text, "Otter", metadata) for id, (text, metadata) in ROWS.items()]
    index = Index.build(rows[:3], tmp_path_factory.mktemp("small"))
    index.add(rows[3:])
    return index


def get_matching_ids(index, **filters):
    return "".join(sorted(hit.id for hit in index.search("otter", mode="words", **filters)))


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({}, "abcdef"),
        ({"n": 1}, "a"),
        ({"n": 1.0}, "a"),
        ({"n": "1.50"}, "b"),
        ({"n": 12}, "c"),
        ({"n": [1, -3]}, "ad"),
        ({"n": np.array([1, -3])}, "ad"),
        ({"n": {1: 0, 12: 0}.keys()}, "ac"),
        ({"n": []}, ""),
        ({"n": {"gt": 1, "lte": 12}}, "bc"),
        ({"n": {"ne": 1}}, "bcdef"),
        ({"n": {"lt": np.float32(0)}}, "d"),
        ({"big": 2**60 + 1}, "e"),
        ({"tag": "y"}, "ab"),
        ({"tag": {"in": "y", "ne": "x"}}, "b"),
        ({"tag": "y", "n": {"gt": 1}}, "b"),
        ({"open": True}, "c"),
        ({"who.name": "Ann = Lee"}, "e"),
        ({"day": 2024}, "abc"),
        ({"day": 9999}, "f"),
        ({"day": ["2024", "2024-01"]}, "abc"),
        ({"day": "2024-02"}, "b"),
        ({"day": date(2024, 2, 29)}, "b"),
        ({"day": {"lte": "2024-02-29"}}, "abd"),
        ({"day": {"gt": "2024-02"}}, "cf"),
        ({"day": {"lt": datetime(2024, 1, 1, 1, tzinfo=UTC)}}, "d"),
        ({"day": {"gte": np.datetime64("2024-03-01", "ns")}}, "cf"),
        ("open=false", "e"),
        ("who.name = Ann = Lee", "e"),
        (["n=1", "n=12"], "ac"),
        (["n>=1", "n<12"], "ab"),
        (["n!=1", "n!=12", "day<2025"], "bd"),
    ],
)
def test_where(typed_index, where, ids):
    assert get_matching_ids(typed_index, where=where) == ids


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"yaer": 1}, "no field 'yaer'; the fields are big, day, n, open, tag, who.name"),
        ({"n": {"above": 1}}, "takes gt, gte"),
        ({"n": {"gt": []}}, "one value"),
        ({"n": {"gt": "many"}}, "a number"),
        ({"n": {"gt": float("nan")}}, "a number"),
        ({"n": None}, "text, numbers and dates"),
        ({"day": {"gt": "2024-13"}}, "a date"),
        ({"tag": {"gt": 1}}, "no ranges"),
        ("n", "not a condition"),
        ("n" + " " * 100_000 + "1", "not a condition"),
        ("n=>1", "write >="),
        (7, "not a condition"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_invalid_condition_names_its_cause(typed_index, where, message):
    with pytest.raises(InputError, match=re.escape(message)):
        get_matching_ids(typed_index, where=where)


@pytest.mark.parametrize(
    ("phrase", "ids"),
    [
        ("river", "abcd"),
        ("river bank", "ad"),
        ("bank river", ""),
        ("rivers banks", "c"),
        ("by the river", "b"),
        ("otter the", ""),  # a phrase does not span two fields
        ("gebuhr CAFE", "d"),
        ("会议", "e"),
        ("开会议", "e"),
        ("议会", ""),
        ("to be or not to be", "f"),
        ("z" * 200 + " end", "f"),
        ("qqzz", ""),
    ],
    ids=lambda value: value[:20],
)
def test_require_and_exclude(typed_index, phrase, ids):
    assert get_matching_ids(typed_index, require=phrase) == ids
    assert get_matching_ids(typed_index, exclude=[phrase]) == "".join(sorted(set(ROWS) - set(ids)))


def test_a_phrase_needs_words(typed_index):
    with pytest.raises(InputError, match="words"):
        get_matching_ids(typed_index, require="!!!")


def test_a_query_has_no_operators(typed_index):
    assert typed_index.search("rm -rf fails")[0].id == "c"
    assert {hit.id for hit in typed_index.search("river -bank NOT steep", mode="words")} >= set(
        "abcd"
    )


@pytest.mark.parametrize("mode", MODES)
def test_a_selective_filter_applies_before_the_cut_to_k(build_index, mode):
    rare = [
        Document(f"rare{n}", d.text + " otter", d.title, {"shelf": "top"})
        for n, d in enumerate(make_documents(12, seed=1, topics=["money"]))
    ]
    index = build_index([*make_documents(7000), *rare])
    for filters in {"where": {"shelf": "top"}}, {"require": ["otter", "top"]}:
        hits = index.search("otter in the river", mode=mode, **filters)
        assert [hit.id[:4] for hit in hits] == ["rare"] * 10
    assert len(index.similar("d0x0000", where={"shelf": "top"})) == 10


def test_removed_documents_pass_no_filter(build_index):
    index = build_index([Document(id, "otter river", metadata={"n": 1}) for id in "abcd"])
    index.remove("a")
    assert (
        get_matching_ids(index, where={"n": 1}) == get_matching_ids(index, exclude="qqzz") == "bcd"
    )


def test_the_cli_applies_filters(typed_index):
    def run_search(*options):
        return CliRunner().invoke(
            main, ["search", "otter", "--index", str(typed_index.path), *options]
        )

    result = run_search(
        "--where", "n>=1", "--require", "river", "--exclude", "river bank", "--json"
    )
    assert sorted(hit["id"] for hit in json.loads(result.stdout)["hits"]) == ["b", "c"]
    result = run_search("--where", "yaer=1")
    assert result.exit_code == 1
    assert len(result.stderr.splitlines()) == 1


_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_DAYS = [date(2023, 11, 20) + timedelta(7 * n) for n in range(60)]


@pytest.fixture(scope="module")
def dated_index(tmp_path_factory):
    rows = [Document(f"{day}", "otter", metadata={"day": day}) for day in _DAYS]
    return Index.build(rows, tmp_path_factory.mktemp("dated"))


@given(
    st.sampled_from([*_COMPARISONS, "in", "ne"]),
    st.dates(date(2023, 1, 1), date(2025, 12, 31)) | st.sampled_from(_DAYS),
    st.sampled_from([4, 7, 10]),
)
def test_periods_compare_like_iso_prefixes(dated_index, operator_name, day, length):
    compare, bound = (
        {**_COMPARISONS, "in": operator.eq, "ne": operator.ne}[operator_name],
        str(day)[:length],
    )
    hits = dated_index.search("otter", k=100, mode="words", where={"day": {operator_name: bound}})
    assert {hit.id for hit in hits} == {str(d) for d in _DAYS if compare(str(d)[:length], bound)}


@given(st.data())
def test_phrases_agree_with_a_linear_scan(index, documents, data):
    def split_words(text):
        return re.findall(r"\w+", text.lower())

    source = split_words(data.draw(st.sampled_from(documents)).text)
    start = data.draw(st.integers(0, len(source) - 4))
    phrase = f" {' '.join(source[start : start + data.draw(st.integers(2, 4))])} "
    expected_ids = {
        document.id
        for document in documents
        if any(
            phrase in f" {' '.join(split_words(part))} " for part in (document.title, document.text)
        )
    }
    hits = index.search(" ".join(TOPICS.values()), k=600, mode="words", require=phrase)
    assert {hit.id for hit in hits} == expected_ids
