"""Linear models on sparse and dense inputs: a squared-hinge SVM, and ridge regression.

The solver is dual coordinate descent with shrinking (Hsieh et al., 2008), as in LIBLINEAR. Unlike
scikit-learn's wrapper of that, it reads dense columns with SIMD, solves the outputs on separate
threads, fits a subset of rows without copying them, and continues from an earlier solution.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import FloatArray, IntArray
from websom.core.jit import compile_kernel, prefetch, to_unsigned
from websom.learn.features import SparseMatrix, get_csr_arrays

_MAX_EPOCHS = 200
_TOLERANCE = 0.1  # of the largest projected gradient in an epoch
_SHRINKING_MARGIN = 0.1
_INITIAL_NEGATIVES_PER_POSITIVE = 3
_PREFETCH_DISTANCE = 2  # rows
_LINE_ELEMENTS = 16  # of four bytes, in a cache line


class Inputs(NamedTuple):
    """One row for each document. The last column of `dense` is a constant, for the bias."""

    sparse: SparseMatrix
    dense: FloatArray

    @classmethod
    def concatenate(cls, parts: list[Inputs]) -> Inputs:
        matrices, dense_parts = zip(*parts, strict=True)
        return cls(sparse.vstack(matrices, format="csr"), np.concatenate(dense_parts))

    def select(self, rows: IntArray | slice) -> Inputs:
        return Inputs(self.sparse[rows], self.dense[rows])


class LinearSolver:
    """Minimizes |w|² / 2 + sum(cost * loss) for each output. Each fit continues from the last.

    Args:
        inputs: The training rows.
        targets: Shape (outputs, rows): -1 or 1, or any number for regression.
        is_regression: Use the squared error, instead of the squared hinge loss.

    Attributes:
        sparse_weights, dense_weights: Shape (outputs, columns): the solution.
    """

    def __init__(self, inputs: Inputs, targets: FloatArray, is_regression: bool = False) -> None:
        self._inputs, self._is_regression = inputs, is_regression
        self._targets = np.ascontiguousarray(targets, np.float32)
        self._duals = np.zeros_like(self._targets)
        self.sparse_weights = np.zeros((len(targets), inputs.sparse.shape[1]), np.float32)
        self.dense_weights = np.zeros((len(targets), inputs.dense.shape[1]), np.float32)

    def fit(
        self,
        rows: IntArray,
        costs: FloatArray,
        tolerance: float = _TOLERANCE,
        max_scans: int = _MAX_EPOCHS,
    ) -> None:
        """Fit all outputs.

        Args:
            rows: The rows to fit. They must include those of each earlier fit.
            costs: Shape (outputs, 2): the cost of a row with a negative and a positive target.
            tolerance: The largest violation of the optimality conditions that may remain.
            max_scans: Stop when the active rows have converged after this many passes over all.
        """
        matrix, dense = self._inputs
        offsets, columns, values = get_csr_arrays(matrix)
        squared_norms = np.vecdot(dense, dense)
        is_filled = np.diff(offsets) > 0
        squared_norms[is_filled] += np.add.reduceat(values**2, offsets[:-1][is_filled])
        order = np.random.default_rng(0).permutation(rows).astype(np.int64)

        def fit_output(output: int) -> None:
            is_active = self._targets[output][order] > 0
            if self._is_regression or self._duals[output].any():
                is_active[:] = True
            else:  # a few negatives give a solution under which most others need no update
                is_active[: _INITIAL_NEGATIVES_PER_POSITIVE * (1 + is_active.sum())] = True
            _descend_dual(
                (offsets, columns, values, dense, squared_norms),
                self._targets[output],
                (0.5 / costs[output]).astype(np.float32),
                self._is_regression,
                tolerance,
                max_scans,
                np.append(order[is_active], order[~is_active]),
                int(is_active.sum()),
                self._duals[output],
                self.sparse_weights[output],
                self.dense_weights[output],
            )

        parallel_map(fit_output, range(len(self._targets)))


@compile_kernel
def _descend_dual(
    inputs: tuple[IntArray, IntArray, FloatArray, FloatArray, FloatArray],
    targets: FloatArray,
    diagonals: FloatArray,
    is_regression: bool,
    tolerance: float,
    max_scans: int,
    order: IntArray,
    active_count: int,
    duals: FloatArray,
    sparse_weights: FloatArray,
    dense_weights: FloatArray,
) -> None:
    """Update `duals` and the weights, which stay equal to the sum of `duals` times the rows.

    `order[:active_count]` holds the rows that are not shrunk. Once those have converged, an epoch
    over all rows verifies the rest. `diagonals` is 1 / (2 * cost) by the sign of the target.
    """
    offsets, columns, values, dense, squared_norms = inputs
    scan_count = 0
    random_state = np.uint64(1)
    for _ in range(_MAX_EPOCHS):
        is_complete = active_count == len(order)
        max_violation = np.float32(0)
        kept_count = 0
        scan_count += is_complete
        for position in range(active_count):
            upcoming = order[min(position + _PREFETCH_DISTANCE, active_count - 1)]
            for j in range(0, len(dense_weights), _LINE_ELEMENTS):
                prefetch(dense, upcoming * len(dense_weights) + j)
            for j in range(offsets[upcoming], offsets[upcoming + 1], _LINE_ELEMENTS):
                prefetch(columns, j)
                prefetch(values, j)
            row = to_unsigned(order[position])
            start, stop = to_unsigned(offsets[row]), to_unsigned(offsets[row + to_unsigned(1)])
            score = np.float32(0)
            for j in range(len(dense_weights)):
                score += dense[row, j] * dense_weights[j]
            for entry in range(start, stop):
                score += values[entry] * sparse_weights[columns[entry]]
            target = targets[row]
            diagonal = diagonals[int(targets[row] > 0)]
            gradient = score - target + diagonal * duals[row]
            step = -gradient / (squared_norms[row] + diagonal)
            if not is_regression and (duals[row] + step) * target < 0:
                step = -duals[row]
                if step == 0 and gradient * target > _SHRINKING_MARGIN:
                    continue
            # Insert the row at a random position among the kept ones: a Fisher-Yates shuffle.
            random_state = random_state * np.uint64(6364136223846793005) + np.uint64(1)
            other = (random_state >> np.uint64(32)) * np.uint64(kept_count + 1) >> np.uint64(32)
            order[position] = order[kept_count]
            order[kept_count] = order[other]
            order[other] = row
            kept_count += 1
            if step != 0:
                max_violation = max(max_violation, abs(step) * (squared_norms[row] + diagonal))
                duals[row] += step
                for j in range(len(dense_weights)):
                    dense_weights[j] += step * dense[row, j]
                for entry in range(start, stop):
                    sparse_weights[columns[entry]] += step * values[entry]
        if max_violation > tolerance:
            active_count = kept_count
        elif is_complete or scan_count >= max_scans:
            break
        else:
            active_count = len(order)
