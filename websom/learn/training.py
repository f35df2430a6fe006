"""Train the network: direct connections first, then hidden units while they help on held-out data.

The direct weights are a sum of linear models, and each block of hidden units is one more term. The
coefficients of that sum are fitted to held-out scores, which also calibrates the probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import FloatArray, HashArray, IntArray, select_top_k
from websom.learn.cascade import Cascade
from websom.learn.inputs import InputLayout
from websom.learn.linear import Inputs
from websom.learn.linear_models import LinearModels, sum_models
from websom.learn.network import HiddenBlock, Network
from websom.learn.objective import Prior, compute_losses, decide_labels, fit_coefficients
from websom.learn.targets import Task

_FOLD_COUNT = 5
_MIN_HELD_OUT_COUNT = 1000  # further folds are held out in turn until there are as many documents
_MAX_HELD_OUT_COUNT = 5000
_INTERACTION_BLOCK_SIZE = 16
_BLOCK_SIZES = (64, 64, 128)
_HIDDEN_TERM_COUNT = 256
_MIN_HIDDEN_DOC_COUNT = 50
# A block must lower the held-out loss by this fraction, and by this many standard errors.
_MIN_LOSS_REDUCTION, _MIN_STANDARD_ERRORS = 0.02, 2
_MIN_CONTINUING_REDUCTION = 0.2  # after a smaller one, the next block is rarely accepted
_MIN_CONTRIBUTION = {"single": 4e-3, "multi": 4e-3, "regression": 1e-4}  # of a weight to a score
_BLOCK_PRIOR = 0, 0.5, 0  # see `fit_coefficients`


class TrainingResult(NamedTuple):
    """The network, and the scores of some documents from networks that did not train on them."""

    network: Network
    held_out_rows: IntArray
    held_out_scores: FloatArray


class _Fold(NamedTuple):
    training_rows: IntArray
    held_out_rows: IntArray


def train_network(
    task: Task, inputs: Inputs, targets: FloatArray, groups: HashArray, layout: InputLayout
) -> TrainingResult:
    """Train, calibrate and prune a network.

    Args:
        task: The kind of outputs.
        inputs: The training documents.
        targets: Shape (documents, outputs): 0 or 1, or a standardized number.
        groups: Documents with an equal hash, such as copies, are held out together.
        layout: The meaning of the columns of `inputs`.

    Returns:
        The network, whose direct connections are fitted to all documents.
    """
    folds = _split_folds(task, targets, groups)
    held_out_rows = np.concatenate([fold.held_out_rows for fold in folds])
    fold_scores = []
    for fold in folds:
        models = LinearModels(task, inputs, targets, layout)
        held_out = inputs.select(fold.held_out_rows)
        fold_scores.append(
            [model.compute_scores(held_out) for model in models.fit(fold.training_rows)]
        )
    stack = _Stack(task, np.concatenate(fold_scores, axis=1), targets[held_out_rows], models.priors)

    term_count = layout.word_count + layout.bigram_count
    term_sums = np.bincount(inputs.sparse.indices, inputs.sparse.data, inputs.sparse.shape[1])
    hidden_columns = np.append(
        np.sort(select_top_k(term_sums[:term_count], _HIDDEN_TERM_COUNT)),
        term_count + np.sort(select_top_k(term_sums[term_count:], _HIDDEN_TERM_COUNT)),
    )
    blocks = []
    if len(targets) >= _MIN_HIDDEN_DOC_COUNT and stack.error_count:
        arguments = task, inputs, targets, hidden_columns, layout.embedding_dimensions
        blocks = _grow_blocks(stack, [Cascade(*arguments, *fold) for fold in folds])

    final_models = models.fit(np.arange(len(targets)))
    model_coefficients, block_coefficients = np.split(stack.coefficients, [len(final_models)])
    direct = sum_models(final_models, model_coefficients)
    doc_freqs = np.bincount(inputs.sparse.indices, minlength=len(term_sums))
    mean_values = (term_sums / doc_freqs.clip(1)).astype(np.float32)
    direct.sparse[np.abs(direct.sparse) * mean_values[:, None] < _MIN_CONTRIBUTION[task]] = 0
    blocks = [
        block._replace(output_weights=coefficient * block.output_weights)
        for block, coefficient in zip(blocks, block_coefficients, strict=True)
    ]
    return TrainingResult(Network(direct, hidden_columns, blocks), held_out_rows, stack.total)


def _split_folds(task: Task, targets: FloatArray, groups: HashArray) -> list[_Fold]:
    """Return stratified folds. A class with one group of documents is never held out."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    strata = np.zeros(len(first_rows), np.int64)
    if task != "regression":  # a document's stratum is its rarest class
        strata = (targets[first_rows] / targets.sum(axis=0)).argmax(axis=1)
    fold_count = max(_FOLD_COUNT, math.ceil(len(targets) / _MAX_HELD_OUT_COUNT))
    group_folds = np.empty(len(strata), np.int64)
    group_folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % fold_count
    if task == "single":
        group_folds[np.bincount(strata)[strata] < 2] = -1
    row_folds = group_folds[group_ids]
    is_too_few = np.count_nonzero(row_folds >= 0) < len(targets) / 2 or len(strata) < 2
    if is_too_few and len(strata) < len(targets):  # a class is mostly copies of one text
        return _split_folds(task, targets, np.arange(len(targets), dtype=np.uint64))
    folds: list[_Fold] = []
    for fold_id in np.unique(row_folds[row_folds >= 0]):
        if sum(len(fold.held_out_rows) for fold in folds) < _MIN_HELD_OUT_COUNT:
            is_held_out = row_folds == fold_id
            folds.append(_Fold(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)))
    return folds


class _Stack:
    """The held-out scores of the models so far, and their best sum."""

    def __init__(
        self, task: Task, scores: FloatArray, targets: FloatArray, priors: list[Prior]
    ) -> None:
        self.task, self._scores, self._targets, self._priors = task, scores, targets, priors
        self.coefficients = fit_coefficients(task, scores, targets, np.array(priors))
        self.total: FloatArray = np.tensordot(self.coefficients, scores, 1)

    @property
    def mean_loss(self) -> float:
        return float(compute_losses(self.task, self.total, self._targets).mean())

    @property
    def error_count(self) -> int:
        """The number of wrong decisions. For regression, every document counts."""
        return len(self.total) if self.task == "regression" else self._count_errors(self.total)

    def try_add(self, new_scores: FloatArray) -> bool:
        """Add a model if it lowers the loss significantly without more errors. Return whether."""
        task, targets = self.task, self._targets
        scores = np.append(self._scores, [new_scores], 0)
        priors = [*self._priors, _BLOCK_PRIOR]
        start = np.append(self.coefficients, 0)
        coefficients = fit_coefficients(task, scores, targets, np.array(priors), start)
        total = np.tensordot(coefficients, scores, 1)
        losses = compute_losses(task, self.total, targets)
        gains = losses - compute_losses(task, total, targets)
        standard_error = gains.std() / math.sqrt(len(gains))
        min_gain = max(_MIN_LOSS_REDUCTION * losses.mean(), _MIN_STANDARD_ERRORS * standard_error)
        if not gains.mean() > min_gain:
            return False
        if task != "regression" and self._count_errors(total) >= self.error_count:
            return False
        self._scores, self._priors, self.coefficients = scores, priors, coefficients
        self.total = total
        return True

    def _count_errors(self, scores: FloatArray) -> int:
        return int(np.count_nonzero(decide_labels(self.task, scores) != self._targets))


def _grow_blocks(stack: _Stack, cascades: list[Cascade]) -> list[HiddenBlock]:
    """Add blocks to `stack` until one helps little. Return those of the last fold's cascade."""

    def try_blocks(unit_count: int, columns: list[IntArray]) -> None:
        candidates = parallel_map(
            lambda pair: pair[0].train_candidate(unit_count, pair[1]),
            zip(cascades, columns, strict=True),
        )
        if stack.try_add(np.concatenate([scores for _, scores in candidates])):
            for cascade, (block, _) in zip(cascades, candidates, strict=True):
                cascade.add_block(block)

    interacting_columns = parallel_map(Cascade.find_interacting_columns, cascades)
    if len(interacting_columns[-1]):
        try_blocks(_INTERACTION_BLOCK_SIZE, interacting_columns)
    for unit_count in _BLOCK_SIZES:
        loss = stack.mean_loss
        try_blocks(unit_count, [cascade.all_columns for cascade in cascades])
        if stack.mean_loss > (1 - _MIN_CONTINUING_REDUCTION) * loss:
            break
    return cascades[-1].blocks
