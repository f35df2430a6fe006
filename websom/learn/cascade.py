"""Train candidate blocks of hidden units on one fold of the training documents."""

import math

import numpy as np

from websom.concurrency.thread_pool import raise_if_cancelled
from websom.core.arrays import FloatArray, IntArray, select_top_k
from websom.learn.linear import Inputs
from websom.learn.network import HiddenBlock, select_visible
from websom.learn.objective import apply_activation
from websom.learn.targets import Task

_MAX_DOC_COUNT = 30_000
_SPARSE_INPUT_SIZE = 0.5  # of a typical entry; the embedding has unit norm
_EPOCH_COUNT = 5
_MIN_STEP_COUNT = 120
_MAX_BATCH_SIZE, _MIN_BATCH_SIZE = 256, 32
_LEARNING_RATE = 0.025
_INITIAL_DEVIATION = 0.1
_MOMENTUM, _SQUARE_DECAY = 0.9, 0.99  # Adam's betas
# The search for pairs of inputs that interact.
_MAX_SCREENED_DOC_COUNT, _MAX_SCREENED_OUTPUT_COUNT = 3000, 6
_MAX_PAIR_COUNT, _MIN_PAIR_Z_SCORE = 8, 4.5


class Cascade:
    """The hidden units of one fold.

    Args:
        task, inputs, targets: As for `train_network`.
        hidden_columns: The sparse columns that the units read.
        embedding_dimensions: The number of leading dense columns that are the embedding.
        training_rows, held_out_rows: The fold.

    Attributes:
        blocks: The accepted blocks.
    """

    def __init__(
        self,
        task: Task,
        inputs: Inputs,
        targets: FloatArray,
        hidden_columns: IntArray,
        embedding_dimensions: int,
        training_rows: IntArray,
        held_out_rows: IntArray,
    ) -> None:
        rows = np.random.default_rng(0).permutation(training_rows)[:_MAX_DOC_COUNT]
        self._task = task
        self._targets = targets[rows]
        self._visible = select_visible(
            inputs.select(np.append(rows, held_out_rows)), hidden_columns
        )
        self._embedding_dimensions = embedding_dimensions
        self._bias_column = inputs.dense.shape[1] - 1
        # The factor that brings each column to a common scale.
        self._scales = np.ones(self._visible.shape[1], np.float32)
        self._scales[:embedding_dimensions] = _compute_scale(
            self._visible[:, :embedding_dimensions]
        )
        entries = self._visible[:, self._bias_column + 1 :]
        means = entries.sum(axis=0) / np.count_nonzero(entries, axis=0).clip(1)
        self._scales[self._bias_column + 1 :] = _SPARSE_INPUT_SIZE / np.where(means, means, 1)
        self.blocks: list[HiddenBlock] = []

    @property
    def all_columns(self) -> IntArray:
        """The inputs and the accepted units."""
        return np.arange(len(self._scales))

    def find_interacting_columns(self) -> IntArray:
        """Return the terms and metadata whose products correlate with a linear model's residual.

        Among hundreds of other inputs, back-propagation would not find such a pair.

        Returns:
            The columns of the significant pairs and the bias; none if there is no such pair.
        """
        targets = self._targets[:_MAX_SCREENED_DOC_COUNT]
        if targets.shape[1] > _MAX_SCREENED_OUTPUT_COUNT:
            return np.empty(0, np.int64)
        targets = targets[:, 1:] if self._task == "single" and targets.shape[1] == 2 else targets
        first = self._embedding_dimensions
        values = self._visible[: len(targets), first:].copy()
        values[:, self._bias_column + 1 - first :] = values[:, self._bias_column + 1 - first :] > 0
        values, targets = values - values.mean(axis=0), targets - targets.mean(axis=0)
        gram = values.T @ values + len(values) / 100 * np.eye(values.shape[1], dtype=np.float32)
        z_scores = np.zeros_like(gram)
        for residual in (targets - values @ np.linalg.solve(gram, values.T @ targets)).T:
            weighted = values * residual[:, None]
            variances = (weighted**2).T @ values**2
            z_scores = np.maximum(z_scores, np.abs(weighted.T @ values) / np.sqrt(variances + 1e-9))
        flat = np.triu(z_scores).ravel()
        pairs = select_top_k(flat, _MAX_PAIR_COUNT)
        pairs = pairs[flat[pairs] >= max(_MIN_PAIR_Z_SCORE, flat.max() / 2)]
        columns = first + np.concatenate(np.divmod(pairs, len(gram)))
        return np.union1d(columns, [self._bias_column]) if len(pairs) else columns

    def train_candidate(self, unit_count: int, columns: IntArray) -> tuple[HiddenBlock, FloatArray]:
        """Return a block that reads `columns`, and its own scores of the held-out documents."""
        training, held_out = np.split(self._visible, [len(self._targets)])
        scaled = training.take(columns, axis=1) * self._scales[columns]
        trained = _train_block(self._task, scaled, self._targets, unit_count)
        weights = np.zeros((len(self._scales), unit_count), np.float32)
        weights[columns] = trained.weights * self._scales[columns, None]
        block = HiddenBlock(weights, trained.output_weights)
        return block, block.compute_activations(held_out) @ block.output_weights

    def add_block(self, block: HiddenBlock) -> None:
        """Accept a candidate, whose units become inputs of later ones."""
        activations = block.compute_activations(self._visible)
        scales = np.full(activations.shape[1], _compute_scale(activations), np.float32)
        self._visible = np.hstack([self._visible, activations])
        self._scales = np.append(self._scales, scales)
        self.blocks.append(block)


def _compute_scale(rows: FloatArray) -> float:
    """Return the factor that gives `rows` a mean squared norm of 1."""
    return 1 / (math.sqrt(np.vecdot(rows, rows).mean()) or 1)


def _train_block(
    task: Task, visible: FloatArray, targets: FloatArray, unit_count: int
) -> HiddenBlock:
    """Train hidden units to predict `targets`, by back-propagation with Adam.

    They do not fit the residual of the direct connections, which is near zero on training data.
    """
    rng = np.random.default_rng(unit_count)
    doc_count = len(visible)
    batch_size = min(
        max(doc_count * _EPOCH_COUNT // _MIN_STEP_COUNT, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE
    )
    step_count = max(_EPOCH_COUNT * doc_count // batch_size, _MIN_STEP_COUNT)
    epoch_count = step_count * batch_size // doc_count + 1
    order = np.concatenate([rng.permutation(doc_count) for _ in range(epoch_count)])
    weights = rng.standard_normal((visible.shape[1], unit_count), np.float32)
    weights *= np.float32(_INITIAL_DEVIATION)
    parameters = weights, np.zeros((unit_count, targets.shape[1]), np.float32)
    moments = [(np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in parameters]
    for step in range(1, step_count + 1):
        raise_if_cancelled()
        rows = order[(step - 1) * batch_size : step * batch_size]
        batch = visible[rows]
        hidden = np.maximum(batch @ weights, 0)
        errors = apply_activation(task, hidden @ parameters[1]) - targets[rows]
        gradients = batch.T @ ((errors @ parameters[1].T) * (hidden > 0)), hidden.T @ errors
        rate = _LEARNING_RATE * min(1, 2.02 - 2 * step / step_count)
        rate *= (1 - _SQUARE_DECAY**step) ** 0.5 / (1 - _MOMENTUM**step)
        for parameter, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARE_DECAY) * (gradient * gradient - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-6)
    return HiddenBlock(weights, parameters[1])
