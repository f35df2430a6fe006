"""The quality of a classifier on held-out documents, as JSON values."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from websom.core.arrays import Array, IntArray
from websom.learn.objective import apply_activation, compute_confidences, decide_labels
from websom.learn.targets import Label, Task

_THRESHOLDS = 0.5, 0.7, 0.8, 0.9, 0.95, 0.99
_CALIBRATION_BIN_COUNT = 10
_MAX_CONFUSION_COUNT = 10


def compute_class_metrics(
    task: Task, classes: Sequence[Label], class_sizes: IntArray, scores: Array, targets: Array
) -> dict[str, Any]:
    """Evaluate held-out `scores` against `targets`, both of shape (documents, classes).

    Returns:
        The keys that docs/learning.md lists. A ratio whose denominator is 0 is None.
    """
    predicted = decide_labels(task, scores)
    actual = targets > 0
    is_correct = (predicted == actual).all(axis=1)
    confidences = compute_confidences(task, apply_activation(task, scores.astype(np.float64)))
    counts = [mask.sum(axis=0).tolist() for mask in (predicted & actual, predicted, actual)]
    class_metrics = [
        {
            "value": label,
            "documents": size,
            "held_out": support,
            "precision": _compute_ratio(hit_count, predicted_count),
            "recall": _compute_ratio(hit_count, support),
            "f1": _compute_ratio(2 * hit_count, predicted_count + support),
        }
        for label, size, hit_count, predicted_count, support in zip(
            classes, class_sizes.tolist(), *counts, strict=True
        )
    ]
    bins = (
        (confidences * _CALIBRATION_BIN_COUNT).astype(np.int64).clip(0, _CALIBRATION_BIN_COUNT - 1)
    )
    calibration_gaps = np.abs(np.bincount(bins, confidences - is_correct))
    return {
        "accuracy": float(is_correct.mean()),
        "baseline_accuracy": max(Counter(map(bytes, actual)).values()) / len(actual),
        "macro_f1": float(np.mean([entry["f1"] for entry in class_metrics if entry["held_out"]])),
        "micro_f1": 2 * sum(counts[0]) / (sum(counts[1]) + sum(counts[2])),
        "calibration_error": float(calibration_gaps.sum() / len(actual)),
        "classes": class_metrics,
        "confusions": _list_confusions(classes, predicted, actual),
        "thresholds": [
            {
                "probability": threshold,
                "coverage": float((confidences >= threshold).mean()),
                "accuracy": _compute_ratio(
                    int(is_correct[confidences >= threshold].sum()),
                    int((confidences >= threshold).sum()),
                ),
            }
            for threshold in _THRESHOLDS
        ],
    }


def compute_regression_metrics(predicted: Array, actual: Array) -> dict[str, Any]:
    """Return the errors of held-out predictions, beside that of always predicting the median."""
    errors = predicted - actual
    unexplained = _compute_ratio(float(np.mean(errors**2)), float(actual.var()))
    return {
        "r2": None if unexplained is None else 1 - unexplained,
        "mean_absolute_error": float(np.abs(errors).mean()),
        "root_mean_squared_error": float(np.sqrt(np.mean(errors**2))),
        "baseline_mean_absolute_error": float(np.abs(actual - np.median(actual)).mean()),
    }


def _list_confusions(
    classes: Sequence[Label], predicted: Array, actual: Array
) -> list[dict[str, Any]]:
    """Return the most frequent pairs of a false negative and a false positive in one document."""
    false_negatives, false_positives = actual & ~predicted, predicted & ~actual
    rows = false_negatives.any(axis=1) & false_positives.any(axis=1)
    missed, added = (mask[rows].astype(np.float32) for mask in (false_negatives, false_positives))
    counts = (missed.T @ added).astype(np.int64)
    pairs = sorted(np.argwhere(counts).tolist(), key=lambda pair: -counts[*pair])
    return [
        {"actual": classes[i], "predicted": classes[j], "documents": int(counts[i, j])}
        for i, j in pairs[:_MAX_CONFUSION_COUNT]
    ]


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
