"""Filters and facets on addresses, letter case, dates as written, and large integers."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from websom import Document, Index

RECIPIENTS = "Bob Reed <bob@example.org>, carol@example.org"
METADATA = {
    "a": {"to": RECIPIENTS, "tag": ["Tax", "tax"], "date": "2024-03-31T20:00:00-07:00"},
    "b": {"to": "Moss, Carol <Carol@Example.org>", "tag": "TAX", "date": "2024-04-01T01:00+0530"},
    "c": {"to": "Team: dan@example.org, root;", "tag": "cafe\u0301", "date": "2024-03-31"},
    "d": {"newsgroups": "sci.space,sci.astro", "tag": "Café", "big": 2**60},
    "e": {"tag": "write to bob@example.org today", "big": 2**60 + 1},
}


@pytest.fixture(scope="module")
def mail_index(tmp_path_factory):
    documents = [Document(id, "otter", metadata=metadata) for id, metadata in METADATA.items()]
    index = Index.build(documents[:3], tmp_path_factory.mktemp("mail"))
    index.add(documents[3:])
    return index


def get_matching_ids(index, where):
    return sorted(hit.id for hit in index.search("otter", k=100, mode="words", where=where))


@pytest.mark.parametrize(
    ("where", "expected_ids"),
    [
        ("to=carol@example.org", "ab"),
        ("to!=carol@example.org", "cde"),
        ("to=bob reed", "a"),
        ("to=Bob Reed <bob@example.org>", "a"),
        ({"to": RECIPIENTS}, "a"),
        ("to=dan@example.org", "c"),
        ("to=ob@example.org", ""),
        ("tag=bob@example.org", ""),
        ("newsgroups=sci.astro", "d"),
        ("tag=tAx", "ab"),
        ("tag=CAFÉ", "cd"),
        ("date=2024-03-31", "ac"),
        ("date>=2024-04", "b"),
        ("date=2024-04-01T03:00Z", "a"),
        (["date>=2024-04-01", "date<2024-03-31T20:00Z"], "b"),
        ({"big": {"gt": 2**60}}, "e"),
        (f"big<={2**60}", "d"),
    ],
)
def test_filter_matches(mail_index, where, expected_ids):
    assert get_matching_ids(mail_index, where) == list(expected_ids)


@pytest.mark.parametrize(
    ("field", "expected_counts"),
    [("to", [2, 1, 1, 1]), ("tag", [2, 2, 1]), ("date", [2, 1]), ("newsgroups", [1, 1])],
)
def test_facet_agrees_with_filter(mail_index, field, expected_counts):
    (facet,) = mail_index.atlas().compute_facets(fields=[field])
    assert [count for _, count in facet.values] == expected_counts
    for value, count in facet.values:
        assert len(get_matching_ids(mail_index, {field: value})) == count


def test_day_uses_the_written_date_and_instant_uses_the_zone(build_index):
    rng, start = random.Random(0), datetime(2024, 3, 30, tzinfo=UTC)
    times = {
        f"{number:02}": (start + timedelta(hours=rng.uniform(0, 48))).astimezone(
            timezone(timedelta(minutes=15 * rng.randint(-48, 56)))
        )
        for number in range(40)
    }
    index = build_index([Document(id, "otter", metadata={"date": t}) for id, t in times.items()])
    for bound in list(times.values())[:10]:
        same_day_ids = [id for id, time in times.items() if time.date() == bound.date()]
        assert get_matching_ids(index, {"date": bound.date()}) == same_day_ids
        later_ids = [id for id, time in times.items() if time > bound]
        assert get_matching_ids(index, {"date": {"gt": bound}}) == later_ids
