"""The linear models whose weighted sum is the direct connections of the network.

They make different errors, so their sum beats each: an SVM or a ridge regression on all inputs,
another on single words if the documents are few, naive Bayes, and the class frequencies.
"""

import numpy as np
from scipy import sparse

from websom.concurrency.thread_pool import raise_if_cancelled
from websom.core.arrays import Array, FloatArray, IntArray
from websom.learn.inputs import InputLayout
from websom.learn.linear import Inputs, LinearSolver
from websom.learn.network import DirectWeights
from websom.learn.objective import Prior
from websom.learn.targets import Task

_MAX_SMALL_DOC_COUNT = 2500
_SVM_COST = 1.0
_RIDGE_COSTS = 0.3, 5.0
# The solver's tolerance and maximum number of scans, for few and for many documents.
_SMALL_STOPPING = (0.05, 10)
_LARGE_STOPPING = (0.3, 1)
_LARGE_BIAS_INPUT = 0.3  # instead of 1, with which the solver would need more scans
_BAYES_SMOOTHING = 0.01
_BIAS_CENTER = 0.9  # the bias is regularized towards this share of the mean target, not zero
# All SVMs together, and all ridge regressions together, have these priors.
_SVM_PRIOR = (4, 3, 0.4)
_RIDGE_PRIOR = (1, 0.6, 0)
_BAYES_PRIOR = (0.1, 0.1, 0)
_BIAS_PRIOR = (0, 0.5, -np.inf)


class LinearModels:
    """Fits the models. Each fit continues from the last one.

    Args:
        task, inputs, targets, layout: As for `train_network`.

    Attributes:
        priors: The prior of each model's coefficient.
    """

    def __init__(
        self, task: Task, inputs: Inputs, targets: FloatArray, layout: InputLayout
    ) -> None:
        self._task, self._inputs, self._targets = task, inputs, targets
        is_small = len(targets) <= _MAX_SMALL_DOC_COUNT
        is_regression = task == "regression"
        self._stopping = _SMALL_STOPPING if is_small or is_regression else _LARGE_STOPPING
        if is_regression:
            signed = np.tile(targets.T, (len(_RIDGE_COSTS), 1))
            costs = np.array(_RIDGE_COSTS)
        else:
            signed = 2 * targets.T - 1
            costs = np.full(targets.shape[1], _SVM_COST)
        self._costs = np.column_stack([costs, costs]).astype(np.float32)
        self._dense_scales = np.ones(inputs.dense.shape[1], np.float32)
        if is_small:
            variants = [inputs, _keep_words(inputs, layout)]
        else:
            self._dense_scales[-1] = _LARGE_BIAS_INPUT
            variants = [inputs._replace(dense=inputs.dense * self._dense_scales)]
        self._solvers = [LinearSolver(variant, signed, is_regression) for variant in variants]
        for solver in self._solvers:
            solver.dense_weights[:, -1] = (
                _BIAS_CENTER * signed.mean(axis=1) / self._dense_scales[-1]
            )

        count = len(variants) * len(signed) // targets.shape[1]
        mean, deviation, minimum = _RIDGE_PRIOR if is_regression else _SVM_PRIOR
        self.priors: list[Prior] = [(mean / count, deviation / count, minimum / count)] * count
        if not is_regression:
            self.priors += _BIAS_PRIOR, _BAYES_PRIOR if task == "single" else _BIAS_PRIOR

    def fit(self, rows: IntArray) -> list[DirectWeights]:
        """Return one model for each of `priors`, fitted to `rows`, which include earlier ones."""
        models = []
        output_count = self._targets.shape[1]
        zeros = np.zeros(output_count, np.float32)
        for solver in self._solvers:
            solver.fit(rows, self._costs, *self._stopping)
            raise_if_cancelled()
            for start in range(0, len(self._costs), output_count):
                outputs = slice(start, start + output_count)
                terms, dense = solver.sparse_weights[outputs], solver.dense_weights[outputs]
                dense = np.pad(dense, [(0, 0), (self._inputs.dense.shape[1] - dense.shape[1], 0)])
                models.append(DirectWeights(terms.T.copy(), zeros, (dense * self._dense_scales).T))
        if self._task == "regression":
            return models
        # Of all rows: leaving a fold out would bias the frequencies against its classes.
        shares = (self._targets.sum(axis=0) + 0.5) / (len(self._targets) + 1)
        if self._task == "multi":
            return [*models, *map(self._create_bias, (np.log(shares / (1 - shares)), zeros + 1))]
        return [*models, self._create_bias(np.log(shares)), self._fit_naive_bayes(rows)]

    def _create_bias(self, values: Array) -> DirectWeights:
        dense = np.zeros((self._inputs.dense.shape[1], len(values)), np.float32)
        dense[-1] = values
        return DirectWeights(dense[:0], np.zeros_like(dense[0]), dense)

    def _fit_naive_bayes(self, rows: IntArray) -> DirectWeights:
        """Return the log-likelihoods of multinomial naive Bayes, without the class priors."""
        matrix = self._inputs.sparse
        class_count = self._targets.shape[1]
        entries = self._targets[rows].argmax(axis=1).astype(np.int32), rows.astype(np.int32)
        ones = np.ones(len(rows), np.float32)
        sums = sparse.csr_array((ones, entries), (class_count, matrix.shape[0])) @ matrix
        totals = sums.sum(axis=1) + _BAYES_SMOOTHING * max(matrix.shape[1], 1)
        sums.data = np.log1p(sums.data / np.float32(_BAYES_SMOOTHING))
        shared = -np.log(totals / totals.mean()).astype(np.float32)
        dense = np.zeros((self._inputs.dense.shape[1], class_count), np.float32)
        return DirectWeights(sums.T.toarray(order="C"), shared, dense)


def sum_models(models: list[DirectWeights], coefficients: FloatArray) -> DirectWeights:
    """Return the weighted sum of the result of `LinearModels.fit`."""
    total = DirectWeights(*(np.zeros(weights.shape, np.float32) for weights in models[0]))
    for model, coefficient in zip(models, coefficients, strict=True):
        for weights, addend in zip(total, model, strict=True):
            if addend.size:
                weights += coefficient * addend
    return total


def _keep_words(inputs: Inputs, layout: InputLayout) -> Inputs:
    """Return `inputs` with empty bigram columns, and without the leading embedding columns."""
    matrix = inputs.sparse.copy()
    bigram_indices = inputs.sparse.indices - layout.word_count
    matrix.data[(bigram_indices >= 0) & (bigram_indices < layout.bigram_count)] = 0
    matrix.eliminate_zeros()
    return Inputs(matrix, inputs.dense[:, layout.embedding_dimensions :].copy())
