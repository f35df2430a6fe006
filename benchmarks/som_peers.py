"""Other SOM trainers, each with its best settings and the same PCA initialization.

A trainer takes (vectors, side, initial_sigma, final_sigma) and returns a row-major codebook.
"""

import contextlib
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from som_vectors import normalize_rows

EPOCHS = 10
ROW_HEIGHT = 3**0.5 / 2


def get_positions(side, is_hexagonal):
    row, col = np.divmod(np.arange(side * side), side)
    return np.stack([col + row % 2 / 2, row * ROW_HEIGHT] if is_hexagonal else [col, row], axis=1)


def initialize_with_pca(vectors, side):
    subsample = vectors[:: max(len(vectors) // 2048, 1)]
    centered = subsample - subsample.mean(axis=0)
    variances, components = np.linalg.eigh(centered.T @ centered / len(subsample))
    positions = get_positions(side, True)
    positions = (positions - positions.mean(axis=0)) / positions.std(axis=0)
    return normalize_rows(
        subsample.mean(axis=0) + positions @ (components[:, -2:] * variances[-2:] ** 0.5).T
    )


def extrapolate_sigma(initial_sigma, final_sigma):
    """Return the target for a schedule that reaches its target one epoch after the last."""
    return initial_sigma * (final_sigma / initial_sigma) ** (EPOCHS / (EPOCHS - 1))


def compute_gaussian_matrix(coordinates, sigma):
    squared_distances = np.subtract.outer(coordinates, coordinates) ** 2
    weights = np.exp(-0.5 * np.minimum(squared_distances / sigma**2, 60)).astype("f4")
    weights[weights < 1e-9] = 0  # denormal numbers would slow BLAS
    return weights


def train_with_websom(vectors, side, initial_sigma, final_sigma):
    from websom import SOM

    return SOM(side, side, sigma=final_sigma).fit(vectors).codebook_


def train_with_numpy(vectors, side, initial_sigma, final_sigma):
    """Use BLAS for the BMUs, a sparse product for the sums, and a separable convolution."""
    import scipy.sparse

    row, col = np.divmod(np.arange(side * side), side)
    half_col = 2 * col + row % 2
    codebook = initialize_with_pca(vectors, side)
    samples, ones = np.arange(len(vectors)), np.ones(len(vectors), "f4")
    blocks = np.array_split(vectors, max(len(vectors) * len(codebook) // 2**22, 1))
    scores = np.empty((len(blocks[0]), len(codebook)), "f4")
    for sigma in np.geomspace(initial_sigma, final_sigma, EPOCHS):
        bmus = [
            np.matmul(block, codebook.T, out=scores[: len(block)]).argmax(axis=1)
            for block in blocks
        ]
        slots = (row * 2 * side + half_col)[np.concatenate(bmus)]
        sums = scipy.sparse.csr_array((ones, (slots, samples)), (2 * side**2, len(ones))) @ vectors
        vertical = compute_gaussian_matrix(np.arange(side) * ROW_HEIGHT, sigma)
        horizontal = compute_gaussian_matrix(np.arange(2 * side) / 2, sigma)
        convolved = horizontal @ (vertical @ sums.reshape(side, -1)).reshape(side, 2 * side, -1)
        codebook = normalize_rows(convolved[row, half_col])
    return codebook


def train_with_fastersom(vectors, side, initial_sigma, final_sigma):
    """On unit vectors its Euclidean metric is faster than its cosine one, and fits better."""
    import fastersom
    import torch

    torch.set_flush_denormal(True)
    return (
        fastersom.SOM(
            side,
            side,
            EPOCHS,
            initial_sigma,
            extrapolate_sigma(initial_sigma, final_sigma),
            init=initialize_with_pca(vectors, side),
            device="cpu",
            batch_size=2**22 // side**2,
        )
        .fit(vectors)
        .weights_
    )


def train_with_xpysom(vectors, side, initial_sigma, final_sigma):
    with contextlib.redirect_stdout(io.StringIO()):  # it warns that there is no GPU
        from xpysom import XPySom

    # Without compact support, the Gaussian's denormal tail slows BLAS down. Its radius is `sigma`.
    som = XPySom(
        side,
        side,
        vectors.shape[1],
        sigma=3 * initial_sigma,
        sigmaN=3 * extrapolate_sigma(initial_sigma, final_sigma),
        std_coeff=1 / 3,
        compact_support=True,
        n_parallel=2**21 // side**2,
        xp=np,
    )
    som._weights = initialize_with_pca(vectors, side).reshape(side, side, -1)
    som.train(vectors, EPOCHS)
    return som.get_weights().reshape(side * side, -1)


def train_with_somoclu(vectors, side, initial_sigma, final_sigma):
    with contextlib.redirect_stdout(io.StringIO()):
        import somoclu

    som = somoclu.Somoclu(side, side, initialize_with_pca(vectors, side), std_coeff=1 / 3)
    som.train(
        vectors,
        EPOCHS,
        3 * initial_sigma,
        3 * extrapolate_sigma(initial_sigma, final_sigma),
        "exponential",
        1,
        1,
    )
    return som.codebook.reshape(side * side, -1)


def train_with_minisom(vectors, side, initial_sigma, final_sigma):
    """Run one online pass, which is faster than one epoch of its batch mode."""
    from minisom import MiniSom

    som = MiniSom(side, side, vectors.shape[1], initial_sigma, 1.0, random_seed=0)
    som._weights = initialize_with_pca(vectors, side).reshape(side, side, -1)
    som._sigma_decay_function = lambda _, step, steps: (
        initial_sigma * (final_sigma / initial_sigma) ** (step / steps)
    )
    som.train(vectors, len(vectors), random_order=True)
    return som.get_weights().reshape(side * side, -1)


class Trainer(NamedTuple):
    train: Callable
    is_hexagonal: bool


# The libraries run on square grids: their hexagonal ones are slower, or missing.
TRAINERS = {
    "websom": Trainer(train_with_websom, True),
    "numpy": Trainer(train_with_numpy, True),
    "fastersom": Trainer(train_with_fastersom, False),
    "xpysom": Trainer(train_with_xpysom, False),
    "somoclu": Trainer(train_with_somoclu, False),
    "minisom": Trainer(train_with_minisom, False),
}
