"""`SOM`: the self-organizing map as a scikit-learn compatible estimator."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from websom.concurrency.executor import ThreadExecutor
from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import Array, FloatArray, IntArray
from websom.errors import InputError
from websom.som.bmu_search import BmuSearch
from websom.som.grid import Grid
from websom.som.samples import (
    Samples,
    Scaler,
    convert_in_chunks,
    convert_to_unit_rows,
    get_chunk_size,
    validate_samples,
)
from websom.som.training import TrainingSchedule, train_codebook
from websom.validation import validate_int

# A larger input is not copied to float32, but converted chunk by chunk in every epoch.
MAX_IN_MEMORY_VALUES = 2**24
_MAX_EXHAUSTIVE_CELLS = 4096
_PREDICT_BEAM_WIDTH = 32
_MAX_CELLS = 2**24
_MAX_EPOCHS = 100_000
_MIN_SIGMA, _MAX_SIGMA = 0.01, 1000
_DEFAULT_SCHEDULE = TrainingSchedule()


class SOM:
    """A hexagonal batch self-organizing map. Parameters are validated by `fit`.

    Args:
        rows: The number of grid rows. Cell ids are row-major.
        cols: The number of grid columns.
        metric: "cosine" or "euclidean".
        random_state: The seed. One seed gives one map at any thread count. None draws a seed.
        epochs: Epochs at the full grid size, after the map has grown to it.
        sigma: The standard deviation of the last epoch's neighborhood, in cells. A larger one
            gives a smoother map; a smaller one fits the data more closely.

    Attributes:
        codebook_: Shape (cells, features): unit vectors for "cosine", else in the units of `X`.
        positions_: Shape (cells, 2): the (x, y) of each cell. Adjacent cells are 1 apart.
        n_features_in_: The number of features seen by `fit`.
    """

    codebook_: Array
    positions_: FloatArray
    n_features_in_: int

    def __init__(
        self,
        rows: int,
        cols: int,
        metric: Literal["cosine", "euclidean"] = "cosine",
        random_state: int | None = 0,
        *,
        epochs: int = _DEFAULT_SCHEDULE.epochs,
        sigma: float = _DEFAULT_SCHEDULE.final_sigma,
    ) -> None:
        self.rows = rows
        self.cols = cols
        self.metric = metric
        self.random_state = random_state
        self.epochs = epochs
        self.sigma = sigma

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train the map.

        Args:
            X: Shape (samples, features), of any real dtype. A large array is read in chunks, so a
                memory map may be larger than memory.
            y: Ignored.

        Returns:
            This estimator.

        Raises:
            InputError: A parameter is invalid, or `X` is empty or not a finite, dense 2-D array.
        """
        grid, schedule, rng = self._validate_params()
        array = validate_samples(X)
        _check_not_empty(array)
        scaler = None if self.metric == "cosine" else Scaler.from_samples(array)
        samples = _create_samples(array, scaler)
        codebook: Array = train_codebook(
            samples.read_all_rows() if samples.value_count <= MAX_IN_MEMORY_VALUES else samples,
            grid,
            cosine=scaler is None,
            schedule=schedule,
            rng=rng,
        )
        if scaler:
            dtype = np.result_type(array.dtype, np.float32)
            codebook = convert_in_chunks(codebook, scaler.inverse_transform, dtype)
        self._grid, self._scaler = grid, scaler
        self.codebook_, self.positions_ = codebook, grid.get_positions()
        self.n_features_in_ = array.shape[1]
        return self

    def predict(self, X: ArrayLike, *, exact: bool = False) -> IntArray:
        """Find each sample's best-matching unit (BMU), which is its nearest cell.

        Args:
            X: Shape (samples, features).
            exact: Whether to scan every cell. Otherwise a map of over 4,096 cells uses a beam
                search, which occasionally returns a slightly more distant cell.

        Returns:
            The cell id of each sample.

        Raises:
            InputError: The map is not fitted, or `X` is invalid.
        """
        return self._find_bmus(self._validate_input(X), 1, exact)[:, 0]

    def fit_predict(self, X: ArrayLike, y: object = None) -> IntArray:
        """Return `fit(X).predict(X)`. `y` is ignored, and the errors are those of `fit`."""
        return self.fit(X).predict(X)

    def quantization_error(self, X: ArrayLike, *, exact: bool = False) -> float:
        """Measure how closely the codebook fits the data.

        Args:
            X: Shape (samples, features).
            exact: As in `predict`.

        Returns:
            The mean distance from a sample to its BMU. Cosine distance is 1 - cosine similarity.

        Raises:
            InputError: The map is not fitted, or `X` is empty or invalid.
        """
        array = self._validate_input(X)
        bmus = self._find_bmus(array, 1, exact)[:, 0]
        return _compute_mean(lambda rows: self._compute_distances(array[rows], bmus[rows]), array)

    def topographic_error(self, X: ArrayLike, *, exact: bool = False) -> float:
        """Measure how well the map preserves neighborhoods.

        Args:
            X: Shape (samples, features).
            exact: As in `predict`.

        Returns:
            The fraction of samples whose two nearest cells are not adjacent.

        Raises:
            InputError: The map is not fitted, or `X` is empty or invalid.
        """
        array = self._validate_input(X)
        first, second = self._find_bmus(array, 2, exact).T

        def find_errors(rows: slice) -> Array:
            # On a map of one cell, `second` is -1, which matches the missing neighbors.
            return np.asarray((second[rows] != self._grid.get_neighbors(first[rows]).T).all(axis=0))

        return _compute_mean(find_errors, array)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return `-quantization_error(X)`, because model selection maximizes. `y` is ignored."""
        return -self.quantization_error(X)

    def u_matrix(self) -> Array:
        """Compute the unified distance matrix.

        Returns:
            Shape (rows, cols): the mean distance from each cell's vector to its neighbors' vectors.

        Raises:
            InputError: The map is not fitted.
        """
        self._check_fitted()

        def compute_chunk(cells: slice) -> Array:
            neighbors = self._grid.get_neighbors(np.arange(cells.start, cells.stop)).T
            weights = (neighbors >= 0) / np.maximum((neighbors >= 0).sum(axis=0), 1)
            vectors = self.codebook_[cells]
            distances = [self._compute_distances(vectors, direction) for direction in neighbors]
            return np.asarray((weights * distances).sum(axis=0))

        chunk_size = get_chunk_size(self.n_features_in_)
        chunks = parallel_map_chunks(compute_chunk, self._grid.cell_count, chunk_size)
        return np.concatenate(chunks).reshape(self._grid)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name. `deep` is ignored: nothing is nested."""
        return {name: getattr(self, name) for name in inspect.signature(SOM).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. They take effect at the next `fit`.

        Args:
            **params: Any of the constructor's arguments.

        Returns:
            This estimator.

        Raises:
            InputError: A name is not a parameter.
        """
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"SOM has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        return f"SOM({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"

    def __getstate__(self) -> dict[str, Any]:
        """Return only built-in values and arrays, so that a pickle names no internal class."""
        state = vars(self).copy()
        for name in "_grid", "_scaler":
            if state.get(name):
                state[name] = tuple(state[name])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_grid" in state:
            self._grid = Grid(*state["_grid"])
            self._scaler = Scaler(*fields) if (fields := state.get("_scaler")) else None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def _validate_params(self) -> tuple[Grid, TrainingSchedule, np.random.Generator]:
        grid = Grid(validate_int("rows", self.rows), validate_int("cols", self.cols))
        validate_int("rows x cols", grid.cell_count, maximum=_MAX_CELLS)
        if self.metric not in ("cosine", "euclidean"):
            raise InputError(f"metric must be 'cosine' or 'euclidean', got {self.metric!r}")
        if not (isinstance(self.sigma, Real) and _MIN_SIGMA <= float(self.sigma) <= _MAX_SIGMA):
            raise InputError(
                f"sigma must be a number from {_MIN_SIGMA} to {_MAX_SIGMA}, got {self.sigma!r}"
            )
        epochs = validate_int("epochs", self.epochs, maximum=_MAX_EPOCHS)
        seed = self.random_state
        if seed is not None:
            seed = validate_int("random_state", seed, minimum=0)
        return grid, TrainingSchedule(epochs, float(self.sigma)), np.random.default_rng(seed)

    def _check_fitted(self) -> None:
        if not hasattr(self, "_grid"):
            raise InputError("this SOM is not fitted yet; call fit(X) first")
        if self.codebook_.shape != (shape := (self._grid.cell_count, self.n_features_in_)):
            raise InputError(f"codebook_ must have the shape {shape}, got {self.codebook_.shape}")

    def _validate_input(self, X: ArrayLike) -> Array:
        self._check_fitted()
        return validate_samples(X, self.n_features_in_)

    def _find_bmus(self, array: Array, k: int, exact: bool) -> IntArray:
        scaler = self._scaler
        is_exhaustive = exact or self._grid.cell_count <= _MAX_EXHAUSTIVE_CELLS
        search = BmuSearch(
            convert_in_chunks(self.codebook_, scaler.transform) if scaler else self.codebook_,
            self._grid,
            cosine=scaler is None,
            beam_width=None if is_exhaustive else _PREDICT_BEAM_WIDTH,
        )
        return search.find_bmus_in_chunks(_create_samples(array, scaler), k, ThreadExecutor()).cells

    def _compute_distances(self, rows: Array, cells: IntArray) -> Array:
        """Return the distance from each of `rows` to the corresponding one of `cells`."""
        if self._scaler:
            # Scaled by the largest difference, so that the squares neither overflow nor underflow.
            differences = np.abs(np.subtract(rows, self.codebook_[cells], dtype=np.float64))
            scales = differences.max(axis=1)
            differences /= np.where(scales > 0, scales, 1)[:, None]
            return np.asarray(np.linalg.norm(differences, axis=1) * scales)
        similarities = np.einsum("ij,ij->i", convert_to_unit_rows(rows), self.codebook_[cells])
        return np.asarray(np.maximum(1 - similarities, 0), np.float64)


def _create_samples(array: Array, scaler: Scaler | None) -> Samples:
    """Return `array` in the codebook's space: scaled if Euclidean, normalized if cosine."""
    return Samples.from_array(array, scaler.transform if scaler else convert_to_unit_rows)


def _check_not_empty(array: Array) -> None:
    if not len(array):
        raise InputError("X has no samples")


def _compute_mean(compute_values: Callable[[slice], Array], array: Array) -> float:
    """Return the mean of one value for each row of `array`, computed chunk by chunk."""
    _check_not_empty(array)
    row_count = len(array)
    partial_means = parallel_map_chunks(
        lambda rows: math.fsum(compute_values(rows) / row_count),
        row_count,
        get_chunk_size(array.shape[1]),
    )
    return sum(partial_means)
