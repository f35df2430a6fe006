"""When a review can stop: a hypergeometric test that the target recall has not been reached.

The test is that of Callaghan and Müller-Hansen, "Statistical stopping criteria for automated
screening in systematic reviews" (2020). It treats the latest decisions as a random sample of the
documents that were unread before them. A ranking finds more than a random sample does, so the
test is conservative.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.stats import hypergeom

from websom.core.arrays import BoolArray

StopLevel = Literal["continue", "likely", "confident"]

_LIKELY_P_VALUE, _CONFIDENT_P_VALUE = 0.5, 0.05
_MAX_WINDOW_COUNT = 200  # samples of the latest decisions that are tested


@dataclass(frozen=True, slots=True)
class StopAdvice:
    """Whether a review has reached its target recall.

    Attributes:
        level: "continue"; "likely" if `p_value` is below 0.5; "confident" if it is below 0.05.
        can_stop: Whether `level` is not "continue".
        p_value: If the target were missed, the probability that documents read at random would
            have held as few finds as the latest decisions did.
        target_recall: The share of all relevant documents that the review should find.
        irrelevant_run_length: The number of irrelevant documents since the last find.
        explanation: The same in a few sentences, for the person who reviews.
    """

    level: StopLevel
    can_stop: bool
    p_value: float
    target_recall: float
    irrelevant_run_length: int
    explanation: str


def advise_stopping(is_relevant: BoolArray, unread_count: int, target_recall: float) -> StopAdvice:
    """Test whether the review has found `target_recall` of the relevant documents.

    Args:
        is_relevant: The outcome of each document that was read, in order.
        unread_count: The number of the other documents.
        target_recall: Above 0, and at most 1.
    """
    find_indices = np.flatnonzero(is_relevant)
    found_count = len(find_indices)
    run_length = len(is_relevant) - (int(find_indices[-1]) + 1 if found_count else 0)
    # The fewest unread relevant documents with which the recall is below the target.
    missed_count = math.floor(found_count / target_recall + 1e-9) + 1 - found_count
    target = f"{target_recall * 100:g}% of the relevant documents"
    if not unread_count:
        p_value, reason = 0.0, "Every document has been read."
    elif not found_count:
        p_value, reason = 1.0, "No relevant document has been found yet."
    elif missed_count > unread_count:
        p_value = 0.0
        reason = f"That holds even if every unread document ({unread_count:,}) is relevant."
    else:
        # The best sample with a given number of finds starts just after the find before them.
        sizes = len(is_relevant) - np.append(find_indices[::-1] + 1, 0)[:_MAX_WINDOW_COUNT]
        finds = np.arange(len(sizes))
        p_values = hypergeom.cdf(finds, unread_count + sizes, finds + missed_count, sizes)
        best = int(p_values.argmin())
        p_value = float(p_values[best])
        reason = _describe_sample(int(sizes[best]), best, missed_count, unread_count, p_value)
    level: StopLevel = "continue"
    advice = f"Keep going: it is too early to tell whether you have found {target}."
    if p_value < _CONFIDENT_P_VALUE:
        level = "confident"
        advice = f"You can stop: you have very likely found {target}."
    elif p_value < _LIKELY_P_VALUE:
        level = "likely"
        advice = f"You have probably found {target}. Read on to be surer."
    explanation = f"{advice} {reason}" if unread_count else reason
    return StopAdvice(level, level != "continue", p_value, target_recall, run_length, explanation)


def _describe_sample(
    size: int, find_count: int, missed_count: int, unread_count: int, p_value: float
) -> str:
    if not size:
        return "The last document was relevant."
    percentage = "under 1%" if p_value < 0.01 else f"{math.floor(p_value * 100)}%"
    return (
        f"Relevant among the last {size:,} read: {find_count or 'none'}. "
        f"To miss the target, {missed_count:,} or more of the {unread_count:,} unread would have "
        f"to be relevant, and then reading at random would find so few {percentage} of the time."
    )
