"""Trends: each topic's counts by period, and a test of whether its share of them has changed.

All tests compare a topic with the other documents of the same periods, so neither the growth of
the whole nor an incomplete last period makes a trend. docs/topics.md describes the method.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from websom.core.arrays import Array, BoolArray, IntArray
from websom.explore.timeline import DocumentDates, Interval, Timeline
from websom.explore.topics import Topic, TopicTree

Direction = Literal["growing", "steady", "declining"]

_FALSE_DISCOVERY_RATE = 0.05
_SPIKE_ERROR_RATE = 0.01  # the probability of any false spike, over all topics and periods
_MIN_GROWTH = 1.2  # a smaller change of share is steady, however certain it is
_MIN_SPIKE_RATIO = 2
_DISPERSION_PRIOR_DOF = 2  # shrinks a dispersion that few periods estimate toward 1
_WINDOW_RATIO = 1.5  # between the lengths of successive recent windows


@dataclass(frozen=True)
class TopicTrend:
    """One topic over time.

    Attributes:
        topic: The topic, with its size among the selected documents.
        counts: Its documents in each period.
        direction: "growing" or "declining" if its share has changed beyond chance, else "steady".
        since: The first day of the recent window that differs most from the time before it.
            None if fewer than two periods have documents.
        growth: Its share of the documents in that window, divided by its share before.
        score: The evidence for the change, as a signed z-score.
        q_value: The lowest false discovery rate at which the change counts.
        spikes: The first days of the single periods in which its share was far above its others.
    """

    topic: Topic
    counts: list[int]
    direction: Direction
    since: str | None
    growth: float
    score: float
    q_value: float
    spikes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the topic's JSON object, without members, and with the fields of the trend."""
        trend = {key: value for key, value in vars(self).items() if key != "topic"}
        return self.topic.to_dict(members=False) | trend


@dataclass(frozen=True)
class Trends(Timeline):
    """A timeline, split by topic.

    Attributes:
        topics: The topics that have a dated document: growing, steady, then declining, each group
            by descending score.
    """

    topics: list[TopicTrend]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of `websom trends --json`."""
        return super().to_dict() | {"topics": [trend.to_dict() for trend in self.topics]}


class ShareChanges(NamedTuple):
    """The result of `detect_changes`. Each array has one row for each topic."""

    directions: IntArray  # 1, 0 or -1
    window_starts: IntArray  # a period index, or -1
    growths: Array
    scores: Array
    q_values: Array
    spike_mask: BoolArray  # by topic and period


class _Sums(NamedTuple):
    """The sufficient statistics of a set of periods, for each topic."""

    hits: Array  # the topic's documents
    totals: Array  # all documents
    squares: Array  # the sum of hits^2 / total over the periods

    def sum_periods(self) -> _Sums:
        return _Sums(*(values.sum(axis=1, keepdims=True) for values in self))

    def subtract(self, other: _Sums) -> _Sums:
        return _Sums(*map(np.subtract, self, other, strict=True))

    def compute_chi_square(self) -> Array:
        """Return Pearson's statistic for the hypothesis of one share in all of these periods."""
        shares = self.hits / self.totals
        variances = np.maximum(shares * (1 - shares), 1e-9)
        return np.asarray((self.squares - self.hits * shares).clip(0) / variances)


def compute_trends(
    tree: TopicTree,
    dates: DocumentDates,
    interval: Interval = "month",
    doc_mask: BoolArray | None = None,
    level: int = 0,
) -> Trends:
    """Count each topic's documents by period, and rank the topics by growth.

    Args:
        tree: The topics.
        dates: The documents' dates, of the same commit.
        interval: As for `DocumentDates.assign_periods`.
        doc_mask: By doc id, the documents to count. By default, all live ones.
        level: The level of the topics.

    Returns:
        The trends.

    Raises:
        InputError: `interval` or `level` is invalid, or there are more than 10,000 periods.
    """
    tree = tree if doc_mask is None else tree.restrict_to_mask(doc_mask)
    topics = {topic.id: topic for topic in tree.get_level_topics(level)}
    timeline, doc_ids, period_indices = dates.assign_periods(interval, doc_mask)
    doc_topics = tree.cell_topics[level][tree.snapshot.cells[doc_ids]]
    topic_ids, rows = np.unique(doc_topics, return_inverse=True)
    periods = timeline.periods
    shape = (len(topic_ids), len(timeline.periods))
    bins = rows * shape[1] + period_indices
    counts = np.bincount(bins, minlength=shape[0] * shape[1]).reshape(shape)
    changes = detect_changes(counts)
    directions: dict[int, Direction] = {1: "growing", 0: "steady", -1: "declining"}
    trends = [
        TopicTrend(
            topic=topics[topic_ids[row]],
            counts=counts[row].tolist(),
            direction=directions[changes.directions[row]],
            since=periods[start] if (start := changes.window_starts[row]) >= 0 else None,
            growth=round(float(changes.growths[row]), 3),
            score=round(float(changes.scores[row]), 2),
            q_value=float(f"{changes.q_values[row]:.3g}"),
            spikes=[periods[index] for index in np.flatnonzero(changes.spike_mask[row])],
        )
        for row in np.lexsort((-changes.scores, -changes.directions))
    ]
    return Trends(**vars(timeline), topics=trends)


def detect_changes(counts: IntArray) -> ShareChanges:
    """Test each topic for a recent change of its share, and each period for a spike.

    Args:
        counts: The number of documents, by topic and period.

    Returns:
        For each topic, the recent window with the strongest evidence. Its p-value is corrected for
        the windows (Bonferroni), and then for the topics (Benjamini-Hochberg).
    """
    topic_count = len(counts)
    spike_mask = np.zeros(counts.shape, np.bool_)
    periods = np.flatnonzero(counts.sum(axis=0))
    if (period_count := len(periods)) < 2:
        zeros = np.zeros(topic_count, np.int64)
        ones = np.ones(topic_count)
        return ShareChanges(zeros, zeros - 1, ones, ones - 1, ones, spike_mask)
    hits = counts[:, periods].astype(float)
    totals = hits.sum(axis=0, keepdims=True)
    each = _Sums(hits, totals, hits**2 / totals)
    scores, ratios = _compare_shares(each, each.sum_periods().subtract(each), period_count)
    min_score = -special.ndtri(_SPIKE_ERROR_RATE / hits.size)
    spike_mask[:, periods] = is_spike = (scores > min_score) & (ratios >= _MIN_SPIKE_RATIO)
    # A spike that has passed is neither growth, nor a level from which the topic has declined.
    is_tested = np.ones(hits.shape, np.bool_)
    is_tested[:, 1:-1] = ~is_spike[:, 1:-1] | (ratios[:, 2:] ** 2 > ratios[:, 1:-1])
    each = _Sums(*(values * is_tested for values in each))

    lengths = np.unique(np.ceil(_WINDOW_RATIO ** np.arange(30)).astype(np.int64))
    lengths = lengths[lengths <= max(2 * period_count // 3, 1)]
    recent = _Sums(*(values[:, ::-1].cumsum(axis=1)[:, lengths - 1] for values in each))
    scores, ratios = _compare_shares(recent, each.sum_periods().subtract(recent), period_count)
    best = np.arange(topic_count), np.abs(scores).argmax(axis=1)
    scores, growths = scores[best], ratios[best]
    q_values = _compute_q_values(2 * len(lengths) * special.ndtr(-np.abs(scores)))
    is_change = (q_values <= _FALSE_DISCOVERY_RATE) & (np.fmax(growths, 1 / growths) >= _MIN_GROWTH)
    directions = np.sign(scores).astype(np.int64) * is_change
    window_starts = periods[-lengths[best[1]]]
    return ShareChanges(directions, window_starts, growths, scores, q_values, spike_mask)


def _compare_shares(window: _Sums, rest: _Sums, period_count: int) -> tuple[Array, Array]:
    """Return the z-score and the ratio of a topic's share in `window` to that in `rest`.

    The score is the signed root of the G statistic of the 2x2 table, with a continuity correction.
    Documents arrive in bursts, such as mail threads, so it is divided by the root of the dispersion
    within the two parts, as in a quasi-binomial model. A small topic's dispersion is
    uncertain, so it is taken to be at least that of the median document's topic.
    """
    hits, total = window.hits + rest.hits, window.totals + rest.totals
    chi_squares = window.compute_chi_square() + rest.compute_chi_square()
    dispersions = (chi_squares + _DISPERSION_PRIOR_DOF) / (period_count - 2 + _DISPERSION_PRIOR_DOF)
    typical = np.quantile(dispersions, 0.5, axis=0, weights=hits[:, 0], method="inverted_cdf")
    dispersions = np.maximum(dispersions, typical).clip(1)
    expected = hits * window.totals / total
    excess = window.hits - expected
    excess = np.sign(excess) * (np.abs(excess) - dispersions / 2).clip(0)
    statistics = np.zeros(excess.shape)
    for sign, cell in (
        (1, expected),
        (-1, hits - expected),
        (-1, window.totals - expected),
        (1, rest.totals - hits + expected),
    ):
        statistics += 2 * special.kl_div((cell + sign * excess).clip(0), cell.clip(1e-12))
    scores = np.sign(excess) * np.sqrt(statistics.clip(0) / dispersions)
    # One document, shared in proportion to the totals, keeps the ratio finite.
    ratios = (window.hits / window.totals + 1 / total) / (rest.hits / rest.totals + 1 / total)
    return scores, ratios


def _compute_q_values(p_values: Array) -> Array:
    """Adjust p-values by Benjamini-Hochberg. Importing `scipy.stats` for it would take a second."""
    order = np.argsort(-p_values, kind="stable")
    adjusted = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    return np.asarray(np.minimum.accumulate(adjusted).clip(max=1)[np.argsort(order)])
