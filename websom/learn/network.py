"""A feed-forward network: direct connections from all inputs, and a cascade of hidden units.

As in cascade-correlation (Fahlman and Lebiere, 1990), each block of hidden units reads the inputs
and all earlier blocks, and is frozen before the next is added.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from websom.core.arrays import FloatArray, IntArray
from websom.learn.linear import Inputs


class DirectWeights(NamedTuple):
    """Connections from the inputs to the outputs.

    Attributes:
        sparse, dense: Shape (columns, outputs). `sparse` has no rows if it is all zero.
        shared: Shape (outputs,). It is added to each row of `sparse`, which so stays mostly zero.
    """

    sparse: FloatArray
    shared: FloatArray
    dense: FloatArray

    def compute_scores(self, inputs: Inputs) -> FloatArray:
        scores: FloatArray = inputs.dense @ self.dense
        if len(self.sparse):
            scores += inputs.sparse @ self.sparse
        if self.shared.any():
            scores += inputs.sparse.sum(axis=1)[:, None] * self.shared
        return scores


class HiddenBlock(NamedTuple):
    """Rectified linear units. `weights` is (visible columns + earlier units, units)."""

    weights: FloatArray
    output_weights: FloatArray

    def compute_activations(self, visible: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(visible @ self.weights, 0))


class Network(NamedTuple):
    """The whole model.

    Attributes:
        direct: The direct connections.
        hidden_columns: The sparse columns that hidden units read, after all dense ones.
        blocks: The hidden units, in the order in which they were added.
    """

    direct: DirectWeights
    hidden_columns: IntArray
    blocks: Sequence[HiddenBlock]

    def compute_scores(self, inputs: Inputs) -> FloatArray:
        """Return the values before the output activation, as (documents, outputs)."""
        scores = self.direct.compute_scores(inputs)
        for block, activations in zip(
            self.blocks, self._compute_hidden_activations(inputs), strict=True
        ):
            scores += activations @ block.output_weights
        return scores

    def compute_gradient(self, row: Inputs, contrast: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Differentiate `compute_scores(row) @ contrast` for one document.

        Returns:
            The gradient by each stored entry of `row.sparse`, and by each dense column.
        """
        columns = row.sparse.indices
        direct = self.direct
        by_entry = direct.sparse[columns] @ contrast + direct.shared @ contrast
        by_dense = direct.dense @ contrast
        if not self.blocks:
            return by_entry, by_dense
        by_visible = np.zeros(sum(self.blocks[-1].weights.shape), np.float32)
        for block, activations in zip(
            self.blocks[::-1], self._compute_hidden_activations(row)[::-1], strict=True
        ):
            start, unit_count = block.weights.shape
            by_unit = by_visible[start : start + unit_count] + block.output_weights @ contrast
            by_visible[:start] += block.weights @ (by_unit * (activations[0] > 0))
        _, entries, hidden = np.intersect1d(columns, self.hidden_columns, return_indices=True)
        by_entry[entries] += by_visible[len(by_dense) + hidden]
        return by_entry, by_dense + by_visible[: len(by_dense)]

    def _compute_hidden_activations(self, inputs: Inputs) -> list[FloatArray]:
        if not self.blocks:
            return []
        layers = [select_visible(inputs, self.hidden_columns)]
        for block in self.blocks:
            layers.append(block.compute_activations(np.hstack(layers)))
        return layers[1:]


def select_visible(inputs: Inputs, hidden_columns: IntArray) -> FloatArray:
    """Return the inputs of the first block of hidden units."""
    return np.hstack([inputs.dense, inputs.sparse[:, hidden_columns].toarray()])
