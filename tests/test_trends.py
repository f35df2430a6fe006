"""Trends: counts by period, planted growth and spikes, and the rate of false findings."""

import json
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import TOPICS, make_documents

from websom import Document, Index
from websom.cli import main
from websom.errors import InputError
from websom.explore.timeline import find_date_fields
from websom.explore.trends import detect_changes

TOPIC_COUNT, PERIOD_COUNT = 64, 24


@pytest.fixture(scope="module")
def dated_index(tmp_path_factory):
    """The whole grows through 2024. Only "space" is concentrated in its last two months."""
    rng, documents = np.random.default_rng(0), []
    for position, document in enumerate(make_documents(1200)):
        is_late = document.metadata["topic"] == "space" and rng.random() < 0.7
        day = rng.integers(305, 366) if is_late else int(366 * rng.random() ** 0.6)
        dates = {"date": str(date(2024, 1, 1) + timedelta(int(day)))} if position >= 10 else {}
        documents.append(replace(document, metadata=document.metadata | dates))
    return Index.build(documents, tmp_path_factory.mktemp("index"))


def draw_counts(rng, topic_weights=1.0, final_total=3000):
    """Draw counts in which the whole grows tenfold, and the last period is incomplete."""
    totals = np.geomspace(final_total / 10, final_total, PERIOD_COUNT)
    totals[-1] /= 5
    shares = np.geomspace(1, 20, TOPIC_COUNT)
    return rng.poisson(np.outer(shares / shares.sum(), totals) * topic_weights)


@pytest.mark.parametrize("final_total", [30, 3000, 300_000])
@pytest.mark.parametrize("burst_size", [1, 4])
def test_constant_shares_seldom_give_a_finding(final_total, burst_size):
    rng = np.random.default_rng(1)
    runs = [detect_changes(draw_counts(rng, 1, final_total) * burst_size) for _ in range(100)]
    assert sum(run.directions.any() for run in runs) <= 5
    assert sum(run.spike_mask.any() for run in runs) <= 5


@pytest.mark.parametrize(
    ("factors", "direction"),
    [
        ([1] * 20 + [3] * 4, 1),
        ([1] * 23 + [10], 1),
        (np.geomspace(1, 4, PERIOD_COUNT), 1),
        ([1] * 18 + [0.3] * 6, -1),
    ],
    ids=["step", "last period", "gradual", "decline"],
)
def test_a_planted_change_is_the_only_finding(factors, direction):
    weights = np.ones((TOPIC_COUNT, PERIOD_COUNT))
    weights[40] = factors
    changes = detect_changes(draw_counts(np.random.default_rng(2), weights))
    assert changes.directions.tolist() == [direction * (row == 40) for row in range(TOPIC_COUNT)]


def test_a_past_spike_is_reported_but_is_not_growth():
    weights = np.ones((TOPIC_COUNT, PERIOD_COUNT))
    weights[40, 12] = 6
    changes = detect_changes(draw_counts(np.random.default_rng(3), weights))
    assert np.argwhere(changes.spike_mask).tolist() == [[40, 12]]
    assert changes.directions[40] == 0


@pytest.mark.parametrize("counts", [[[5]], [[5, 0, 9]], [[1, 0], [0, 1]], [[3], [4]]])
def test_too_little_evidence_is_steady(counts):
    changes = detect_changes(np.array(counts))
    assert not changes.directions.any() and not changes.spike_mask.any()
    assert np.isfinite([changes.growths, changes.scores, changes.q_values]).all()


def test_the_planted_subject_ranks_first(dated_index):
    trends = dated_index.get_trends("date")
    growing = [trend for trend in trends.topics if trend.direction == "growing"]
    assert growing and growing == trends.topics[: len(growing)]
    assert growing[0].since == "2024-11-01" and growing[0].growth > 2
    for trend in growing:
        assert trend.topic.keywords[0].lower().split()[0] in TOPICS["space"].split()
    others = dated_index.get_trends("date", where="topic!=space")
    assert {trend.direction for trend in others.topics} == {"steady"}


@pytest.mark.parametrize("interval", ["day", "week", "month", "quarter", "year", "auto"])
def test_counts_equal_those_of_a_date_filter(dated_index, interval):
    trends = dated_index.get_trends("date", interval, "year>=2018", exclude="otter", level=1)
    topics = dated_index.topics(1, "year>=2018", exclude="otter")
    assert sum(trends.counts) + trends.undated_count == sum(topic.size for topic in topics)
    assert np.sum([trend.counts for trend in trends.topics], axis=0).tolist() == trends.counts
    assert interval != "week" or date.fromisoformat(trends.periods[0]).weekday() == 0
    for index in 0, len(trends.periods) // 2, -1:
        days = [f"date>={trends.periods[index]}", f"date<={trends.period_ends[index]}"]
        topics = dated_index.topics(1, ["year>=2018", *days], exclude="otter")
        counts = Counter({trend.topic.id: trend.counts[index] for trend in trends.topics})
        assert +counts == {topic.id: topic.size for topic in topics}


def test_a_field_of_years_is_counted_by_year(index):
    trends = index.get_trends()
    assert (trends.field, trends.interval, trends.counts) == ("year", "year", [60] * 10)
    assert trends.period_labels == list(map(str, range(2015, 2025)))
    assert index.get_trends(where="year>2030").to_dict()["topics"] == []


def test_the_automatic_interval_is_no_finer_than_the_dates(build_index):
    days = [f"2024-{month:02}-01" for month in range(1, 13)]
    index = build_index([Document(day, "otter", metadata={"date": day}) for day in days])
    assert index.get_trends(interval="auto").periods == days


def test_invalid_arguments_name_the_cause(dated_index, build_index):
    assert find_date_fields(dated_index.get_searcher().snapshot) == ["year", "date"]
    with pytest.raises(InputError, match="the date fields are year, date"):
        dated_index.get_trends("topic")
    with pytest.raises(InputError, match="interval must be"):
        dated_index.get_trends("date", "decade")
    with pytest.raises(InputError, match="there is none"):
        build_index([Document("a", "otter")]).get_trends()
    days = "0001-01-01", "9999-12-31T23:59:59"
    wide = build_index([Document(day, "otter", metadata={"date": day}) for day in days])
    with pytest.raises(InputError, match="the limit is 10,000"):
        wide.get_trends("date")
    assert len(wide.get_trends("date", "auto").periods) == 9999


def test_the_command_prints_the_trends(dated_index):
    arguments = ["trends", "date", "--index", str(dated_index.path)]
    lines = CliRunner().invoke(main, arguments).stdout.splitlines()
    assert "2024-01 to 2024-12" in lines[0] and "growing: share x" in lines[1]
    printed = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert printed == json.loads(json.dumps(dated_index.get_trends("date").to_dict()))
