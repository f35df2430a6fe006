"""The public API of `websom.SOM`."""

import io
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.spatial.distance import cdist

from websom import SOM, InputError
from websom.som import estimator

METRICS = ["cosine", "euclidean"]
both_metrics = pytest.mark.parametrize("metric", METRICS)
X = np.random.default_rng(0).integers(1, 100, (400, 6)).astype(np.float64)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_metrics
def test_separate_clusters_map_to_disjoint_cells(metric):
    rng = np.random.default_rng(0)
    cluster = rng.integers(8, size=1000)
    cells = SOM(8, 9, metric).fit_predict(10 * np.eye(8)[cluster] + rng.normal(size=(1000, 8)))
    assert len(set(zip(cells, cluster, strict=True))) == len(set(cells)) > 30


@both_metrics
def test_results_match_their_definitions(metric):
    som = SOM(5, 9, metric).fit(X)
    assert (som.codebook_.shape, som.positions_.shape, som.n_features_in_) == ((45, 6), (45, 2), 6)
    distances = cdist(X, som.codebook_, metric)
    first, second = distances.argsort(axis=1)[:, :2].T
    adjacency = np.isclose(cdist(som.positions_, som.positions_), 1)
    u_matrix = (cdist(som.codebook_, som.codebook_, metric) * adjacency).sum(1) / adjacency.sum(1)
    assert som.predict(X).tolist() == first.tolist()
    assert som.quantization_error(X) == pytest.approx(distances.min(axis=1).mean(), rel=1e-4)
    assert som.score(X) == -som.quantization_error(X)
    assert som.topographic_error(X) == pytest.approx(1 - adjacency[first, second].mean())
    assert som.u_matrix() == pytest.approx(u_matrix.reshape(5, 9), rel=1e-4)


@both_metrics
def test_exact_compares_every_cell_of_a_large_map(metric):
    som = SOM(70, 70, metric).fit(X)
    som.codebook_ = np.random.default_rng(0).permutation(som.codebook_)  # defeats the beam search
    distances = cdist(X, som.codebook_, metric)
    actual = distances[np.arange(len(X)), som.predict(X, exact=True)]
    assert actual == pytest.approx(distances.min(axis=1), abs=1e-4)


def test_smaller_sigma_lowers_quantization_error():
    errors = [SOM(8, 8, sigma=sigma).fit(X).quantization_error(X) for sigma in (0.01, 0.6, 1000)]
    assert errors[0] < errors[1] < errors[2]


@both_metrics
@pytest.mark.parametrize(
    "convert",
    [
        *(
            lambda x, dtype=dtype: x.astype(dtype)
            for dtype in [*"bBhHiIqQefgO", ">f4", ">f8", ">i2"]
        ),
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.array,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    ],
)
def test_result_is_independent_of_dtype_and_memory_layout(convert, metric):
    som, reference = SOM(4, 5, metric).fit(convert(X)), SOM(4, 5, metric).fit(X)
    assert som.codebook_ == pytest.approx(reference.codebook_, rel=1e-6)
    assert som.predict(convert(X)).tolist() == reference.predict(X).tolist()
    assert som.quantization_error(convert(X)) == pytest.approx(
        reference.quantization_error(X), rel=1e-5
    )


@both_metrics
def test_booleans_count_as_zero_and_one(metric):
    from_bools, from_floats = (
        SOM(4, 5, metric).fit(x) for x in (X > 50, (X > 50).astype(np.float32))
    )
    assert np.array_equal(from_bools.codebook_, from_floats.codebook_)


@both_metrics
def test_input_is_not_modified(metric):
    samples = X.astype(np.float32)
    SOM(4, 5, metric).fit(samples).quantization_error(samples)
    assert np.array_equal(samples, X)


@both_metrics
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-100, 2.0**100, 2.0**1000])
def test_result_is_scale_invariant(metric, scale):
    som, reference = SOM(4, 5, metric).fit(X * scale), SOM(4, 5, metric).fit(X)
    assert som.predict(X * scale).tolist() == reference.predict(X).tolist()
    unit = scale if metric == "euclidean" else 1
    assert som.quantization_error(X * scale) / unit == pytest.approx(
        reference.quantization_error(X)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_euclidean_codebook_stays_within_data_range(dtype):
    largest = np.finfo(dtype).max
    codebook = SOM(1, 4, "euclidean").fit(np.array([[largest], [0], [0]], dtype)).codebook_
    assert 0 <= codebook.min() < codebook.max() <= largest


def test_euclidean_result_is_translation_invariant():
    cells = SOM(4, 5, "euclidean").fit_predict(X + 1e12)
    assert cells.tolist() == SOM(4, 5, "euclidean").fit_predict(X).tolist()


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    st.sampled_from(["f2", "f4", "f8", "i1", "u8"]).flatmap(
        lambda dtype: arrays(
            dtype,
            array_shapes(min_dims=2, max_dims=2),
            elements={"allow_nan": False, "allow_infinity": False},
        )
    ),
    st.integers(1, 11),
    st.integers(1, 11),
    st.sampled_from(METRICS),
)
def test_finite_input_gives_finite_codebook(array, rows, cols, metric):
    som = SOM(rows, cols, metric).fit(array)
    assert np.isfinite(som.codebook_).all()
    assert set(som.predict(array)) <= set(range(rows * cols))
    assert 0 <= som.topographic_error(array) <= 1


@both_metrics
def test_single_cell_map_and_empty_input(metric):
    som = SOM(1, 1, metric).fit(X)
    assert (som.topographic_error(X), som.u_matrix().tolist()) == (0, [[0]])
    assert som.predict(X[:0]).shape == (0,)
    with pytest.raises(InputError, match="no samples"):
        som.quantization_error(X[:0])


def test_no_samples_by_cells_matrix_is_allocated():
    rows = np.random.default_rng(0).standard_normal((50_000, 8), np.float32)
    SOM(2, 2).fit(X)  # JIT compilation
    peak = measure_peak_bytes(lambda: SOM(100, 100).fit(rows).predict(rows, exact=True))
    assert peak < 50_000 * 10_000 / 10


@both_metrics
def test_memory_mapped_int8_input_is_streamed_with_the_same_result(metric, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).integers(-128, 128, (60_000, 256), np.int8)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", "r")
    in_memory, streamed = SOM(9, 9, metric), SOM(9, 9, metric)
    cells = in_memory.fit_predict(rows)
    monkeypatch.setattr(estimator, "MAX_IN_MEMORY_VALUES", 0)
    monkeypatch.setenv("WEBSOM_THREADS", "2")  # each thread allocates a chunk
    assert measure_peak_bytes(lambda: streamed.fit_predict(mapped)) < rows.nbytes
    assert np.array_equal(streamed.codebook_, in_memory.codebook_)
    assert np.array_equal(streamed.predict(mapped), cells)


def make_array_containing(value):
    array = np.ones((200_000, 6))
    array[[150_001, 190_000], [4, 0]] = value
    return array


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (make_array_containing(np.nan), "NaN, first in row 150001, column 4"),
        (make_array_containing(-np.inf), "infinity, first in row 150001, column 4"),
        ([[1, 2, 3, 4, 5, None]], "NaN, first in row 0, column 5"),
        (X[0], r"shape \(samples, features\), got \(6,\)"),
        (X[None], r"got \(1, 400, 6\)"),
        (X[:, :0], r"got \(400, 0\)"),
        (X * 1j, "real numbers, got dtype complex128"),
        ([["a"]], "real numbers, got dtype <U1"),
        ([[1, 2], [3]], "a 2-D array of real numbers"),
        ([[10**400]], "a 2-D array of real numbers"),
        (scipy.sparse.csr_array(X), "sparse"),
        (np.ma.masked_less(X, 5), "masked"),
    ],
)
def test_invalid_input_raises_input_error(array, message):
    som = SOM(2, 2).fit(X)
    for method in som.fit, som.predict, som.quantization_error, som.topographic_error:
        with pytest.raises(InputError, match=message):
            method(array)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rows": 0}, "rows must"),
        ({"cols": 2.5}, "cols must"),
        ({"rows": 10**5, "cols": 10**5}, "rows x cols must .* 16,777,216"),
        ({"metric": "manhattan"}, "metric must"),
        ({"random_state": -1}, "random_state must"),
        ({"epochs": 0}, "epochs must"),
        *(({"sigma": sigma}, "sigma must") for sigma in (0, 1e-300, 1e300, np.nan, "1")),
    ],
)
def test_fit_rejects_invalid_parameters(params, message):
    som = SOM(**{"rows": 2, "cols": 2, **params})
    with pytest.raises(InputError, match=message):
        som.fit(X)


def test_invalid_usage_raises_input_error():
    som = SOM(2, 2)
    for call, message in [
        (lambda: som.predict(X), "not fitted"),
        (som.u_matrix, "not fitted"),
        (lambda: som.fit(X[:0]), "no samples"),
        (lambda: som.set_params(size=3), "no parameter 'size'"),
        (lambda: som.fit(X).predict(X[:, :5]), "5 features, expected 6"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    som.codebook_ = som.codebook_[:3]
    with pytest.raises(InputError, match=r"must have the shape \(4, 6\)"):
        som.predict(X)


def test_random_state_none_gives_different_maps():
    rows = np.random.default_rng(0).normal(size=(300, 40))
    first, second = (SOM(6, 6, random_state=None).fit(rows).codebook_ for _ in range(2))
    assert not np.array_equal(first, second)


@both_metrics
def test_fitted_state_survives_pickling_and_set_params(metric):
    som = SOM(4, 5, metric).fit(X)
    copy = pickle.loads(pickle.dumps(som)).set_params(rows=9, metric="other")
    assert copy.predict(X).tolist() == som.predict(X).tolist()


@both_metrics
def test_pickle_references_no_websom_class_except_som(metric):
    references = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            references.add(f"{module}.{name}")
            return super().find_class(module, name)

    som = SOM(4, 5, metric).fit(X)
    copy = RecordingUnpickler(io.BytesIO(pickle.dumps(som))).load()
    assert {name for name in references if "websom" in name} == {"websom.som.estimator.SOM"}
    assert copy.quantization_error(X) == som.quantization_error(X)
    assert np.array_equal(copy.u_matrix(), som.u_matrix())


def test_unfitted_estimator_stays_unfitted_after_pickling():
    copy = pickle.loads(pickle.dumps(SOM(4, 5, epochs=2)))
    assert copy.get_params() == SOM(4, 5, epochs=2).get_params()
    with pytest.raises(InputError, match="not fitted"):
        copy.predict(X)


def test_sklearn_clone_pipeline_and_grid_search():
    pytest.importorskip("sklearn", minversion="1.6")
    from sklearn.base import clone
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    copy = clone(SOM(3, 4, "euclidean", 5, epochs=2).fit(X))
    assert repr(copy) == (
        "SOM(rows=3, cols=4, metric='euclidean', random_state=5, epochs=2, sigma=0.6)"
    )
    assert not hasattr(copy, "codebook_")
    search = GridSearchCV(make_pipeline(StandardScaler(), copy), {"som__rows": [1, 6]}, cv=2).fit(X)
    assert search.best_params_ == {"som__rows": 6}
    assert search.predict(X).max() == 23


@pytest.mark.filterwarnings("ignore::UserWarning")
@both_metrics
def test_check_estimator_passes_except_for_error_types_and_messages(metric):
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    results = checks.check_estimator(SOM(3, 3, metric), on_fail=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    assert {result["check_name"] for result in results if result["status"] == "failed"} <= {
        "check_complex_data",
        "check_dtype_object",
        "check_estimators_empty_data_messages",
        "check_estimators_unfitted",
        "check_fit2d_predict1d",
        "check_n_features_in_after_fitting",
    }
