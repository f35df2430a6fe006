"""The output activation and the loss of each task, and the calibration of scores."""

import numpy as np
from scipy import special
lazy from scipy import optimize

from websom.core.arrays import Array, FloatArray
from websom.learn.targets import Task

type Prior = tuple[float, float, float]  # see `fit_coefficients`


def apply_activation(task: Task, scores: Array) -> Array:
    """Return the outputs for `scores` of shape (documents, outputs).

    For every task, the gradient of the loss by the scores is the outputs minus the targets.
    """
    if task == "single":
        return special.softmax(scores, axis=1)
    return special.expit(scores) if task == "multi" else scores


def compute_losses(task: Task, scores: Array, targets: Array) -> Array:
    """Return each document's cross-entropy, or half of its squared error."""
    if task == "single":
        maxima = scores.max(axis=1, keepdims=True)
        shifted = scores - maxima
        return np.asarray(np.log(np.exp(shifted).sum(axis=1)) - np.vecdot(shifted, targets))
    if task == "multi":
        return np.asarray((np.logaddexp(0, scores) - scores * targets).sum(axis=1))
    return np.asarray(0.5 * (scores - targets)[:, 0] ** 2)


def decide_labels(task: Task, scores: Array) -> Array:
    """Return for each document and class whether it is predicted."""
    if task == "multi":
        return scores > 0
    return np.asarray(scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1]))


def compute_confidences(task: Task, probabilities: Array) -> Array:
    """Return the probability that a document's predicted label, or set of labels, is right."""
    if task == "multi":
        return np.asarray(np.maximum(probabilities, 1 - probabilities).prod(axis=1))
    return np.asarray(probabilities.max(axis=1))


def fit_coefficients(
    task: Task, scores: FloatArray, targets: FloatArray, priors: Array, start: Array | None = None
) -> FloatArray:
    """Find the sum of several models' held-out scores that has the lowest loss.

    With one model this is temperature scaling, or Platt scaling; with more it is also stacking.

    Args:
        task: Selects the loss.
        scores: Shape (models, documents, outputs).
        targets: Shape (documents, outputs).
        priors: Shape (models, 3): the mean, the standard deviation and the lower bound of a normal
            prior on each coefficient, which decides where the documents are few.
        start: The coefficients to start from, instead of the means.

    Returns:
        The coefficient of each model.
    """
    means, deviations, lower_bounds = priors.T
    flat_scores = scores.reshape(len(scores), -1)

    def compute_objective(standardized: Array) -> tuple[float, Array]:
        coefficients = (means + deviations * standardized).astype(np.float32)
        total = (coefficients @ flat_scores).reshape(targets.shape)
        loss = compute_losses(task, total, targets).sum(dtype=np.float64)
        gradient = deviations * (flat_scores @ (apply_activation(task, total) - targets).ravel())
        penalty = standardized @ standardized / 2
        return (loss + penalty) / len(targets), (gradient + standardized) / len(targets)

    solution = optimize.minimize(
        compute_objective,
        np.zeros(len(means)) if start is None else (start - means) / deviations,
        method="L-BFGS-B",
        jac=True,
        bounds=optimize.Bounds((lower_bounds - means) / deviations, np.inf),
        options={"ftol": 1e-5, "gtol": 1e-4, "maxfun": 60},
    )
    return np.asarray(means + deviations * solution.x, np.float32)
