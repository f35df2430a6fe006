"""The BMU search and the batch update, against reference implementations in float64."""

import re

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from websom import SOM
from websom.concurrency.executor import ThreadExecutor
from websom.core.arrays import make_readonly, normalize_rows
from websom.som import batch_update, bmu_search, simd_kernels
from websom.som.bmu_search import BmuSearch
from websom.som.grid import Grid
from websom.som.samples import Samples, normalize_in_place

grids = st.builds(Grid, st.integers(1, 23), st.integers(1, 23))


def make_random_rows(count, dimensions, cosine, seed):
    rows = np.random.default_rng(seed).standard_normal((count, dimensions), np.float32)
    return normalize_rows(rows) if cosine else rows


def compute_all_scores(rows, codebook, cosine):
    return rows.astype(float) @ codebook.T if cosine else -cdist(rows, codebook, "sqeuclidean")


def run_update(codebook, grid, rows, cells, sigma, cosine):
    codebook, cells = codebook.copy(), np.asarray(cells, np.int32)
    samples = Samples.from_array(rows)
    batch_update.update_codebook(codebook, grid, samples, cells, sigma, cosine, ThreadExecutor())
    return codebook


@settings(max_examples=60)
@given(grids, st.integers(1, 40), st.integers(0, 50), st.integers(1, 6), st.booleans())
def test_exhaustive_search_finds_the_nearest_cells(grid, dimensions, row_count, k, cosine):
    codebook = make_random_rows(grid.cell_count, dimensions, cosine, 1)
    rows = make_random_rows(row_count, dimensions, cosine, 2)
    cells, scores = BmuSearch(codebook, grid, cosine, None).find_bmus(rows, k)
    expected = -np.sort(-compute_all_scores(rows, codebook, cosine))[:, :k]
    assert scores[:, : grid.cell_count] == pytest.approx(expected, abs=1e-4)
    assert (cells[:, grid.cell_count :] == -1).all()


@settings(max_examples=60)
@given(grids, st.integers(1, 40), st.sampled_from([None, 1, 2, 5]), st.booleans())
def test_search_returns_distinct_sorted_cells_with_correct_scores(
    grid, dimensions, beam_width, cosine
):
    codebook = make_random_rows(grid.cell_count, dimensions, cosine, 1)
    rows = make_random_rows(30, dimensions, cosine, 2)
    cells, scores = BmuSearch(codebook, grid, cosine, beam_width).find_bmus(rows, 4)
    reference = compute_all_scores(rows, codebook, cosine)
    for row_cells, row_scores, expected in zip(cells, scores, reference, strict=True):
        row_cells = row_cells[row_cells >= 0]
        assert len(set(row_cells)) == len(row_cells) >= 1
        assert row_scores[: len(row_cells)] == pytest.approx(expected[row_cells], abs=1e-4)
        assert sorted(row_scores, reverse=True) == list(row_scores)


@pytest.fixture(scope="module", params=["cosine", "euclidean"])
def trained_map(request):
    """Clustered samples, and the `BmuSearch` arguments of their map, which has three levels."""
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((60, 24))
    rows = normalize_rows(centers[rng.integers(60, size=8000)] + rng.normal(0, 0.4, (8000, 24)))
    codebook = SOM(61, 67, request.param).fit(rows).codebook_
    return rows[:2000], (codebook, Grid(61, 67), request.param == "cosine")


@pytest.mark.parametrize(("beam_width", "min_recall"), [(4, 0.9), (32, 0.999)])
def test_beam_search_has_high_recall(trained_map, beam_width, min_recall):
    rows, (codebook, grid, cosine) = trained_map
    actual = BmuSearch(codebook, grid, cosine, beam_width).find_bmus(rows).cells[:, 0]
    assert (
        np.mean(actual == compute_all_scores(rows, codebook, cosine).argmax(axis=1)) >= min_recall
    )


def test_result_is_independent_of_batching_and_sample_order(trained_map, monkeypatch):
    rows, arguments = trained_map
    search = BmuSearch(*arguments, 4)
    batch_result = search.find_bmus(rows, 3)
    for row in range(0, 2000, 97):
        np.testing.assert_equal(
            search.find_bmus(rows[row : row + 1], 3),
            [array[row : row + 1] for array in batch_result],
        )
    monkeypatch.setattr(bmu_search, "MAX_CACHED_LEVEL_BYTES", 0)  # forces the sorted pass
    np.testing.assert_equal(search.find_bmus(rows, 3), batch_result)


@pytest.mark.parametrize("row_count", [3, 100])
@pytest.mark.parametrize("layout", [np.asfortranarray, np.float64, make_readonly])
def test_search_accepts_any_memory_layout(trained_map, layout, row_count):
    rows, (codebook, grid, cosine) = trained_map
    np.testing.assert_equal(
        BmuSearch(layout(codebook), grid, cosine, 4).find_bmus(layout(rows[:row_count])),
        BmuSearch(codebook, grid, cosine, 4).find_bmus(rows[:row_count]),
    )


def test_search_rejects_mismatched_shapes():
    codebook = make_random_rows(20, 5, True, 0)
    with pytest.raises(ValueError, match=r"must have 25 rows .* got shape \(20, 5\)"):
        BmuSearch(codebook, Grid(5, 5), True, 4)
    for row_count in 1, 100:
        with pytest.raises(ValueError, match=rf"shape \(n, 5\), got \({row_count}, 6\)"):
            BmuSearch(codebook, Grid(4, 5), True, 4).find_bmus(
                make_random_rows(row_count, 6, True, 0)
            )


@settings(max_examples=60)
@given(grids, st.integers(2, 40), st.floats(0.2, 12), st.booleans())
def test_update_computes_the_gaussian_weighted_mean(grid, dimensions, sigma, cosine):
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(grid.cell_count), rng.integers(1, 4, grid.cell_count))
    rows = make_random_rows(len(cells), dimensions, False, 1) + 3
    weights = np.exp(-0.5 * (cdist(grid.get_positions(), grid.get_positions(cells)) / sigma) ** 2)
    means = weights @ rows / weights.sum(axis=1, keepdims=True)
    actual = run_update(np.zeros(means.shape, np.float32), grid, rows, cells, sigma, cosine)
    # The tolerance allows for the truncation of the Gaussian.
    assert np.abs(actual - (normalize_rows(means) if cosine else means)).max() < 0.02


@pytest.mark.parametrize("cosine", [True, False])
def test_update_changes_only_cells_within_the_truncation_radius(cosine):
    grid, codebook = Grid(12, 12), make_random_rows(144, 3, cosine, 0)
    rows = make_random_rows(2, 3, cosine, 1)
    actual = run_update(codebook, grid, rows, [65, -1], 0.6, cosine)
    distances = cdist(grid.get_positions(), grid.get_positions()[[65]])[:, 0]
    assert np.abs(actual[distances < 2.05] - rows[0]).max() < 1e-6
    assert np.array_equal(actual[distances > 3], codebook[distances > 3])


@pytest.mark.parametrize("row_count", [4095, 4096, 4097, 8192, 1_000_000])
def test_blocked_summation_loses_neither_samples_nor_precision(row_count):
    rng = np.random.default_rng(0)
    cells = rng.permutation(np.repeat([0, 10, 20], [row_count, 5, 9000]))
    rows = (1000.1 + 50 * cells[:, None] + rng.random((len(cells), 1))).astype(np.float32)
    actual = run_update(np.zeros((21, 1), np.float32), Grid(1, 21), rows, cells, 0.3, False)
    means = [rows[cells == cell].mean(dtype=float) for cell in (0, 10, 20)]
    assert actual[::10, 0] == pytest.approx(means, rel=2e-5)


@pytest.mark.parametrize(
    ("kernel", "min_loop_count"),
    [
        (simd_kernels.scan_tiles, 2),
        (simd_kernels.pack_tiles, 3),
        (batch_update.accumulate_rows, 1),
        (batch_update.convolve_band, 4),
        (normalize_in_place, 2),
    ],
)
def test_hot_loops_vectorize(kernel, min_loop_count):
    SOM(3, 3).fit(np.eye(3))
    uncached = numba.jit(**kernel.targetoptions)(kernel.py_func)  # cached code cannot be inspected
    uncached.compile(signature := kernel.signatures[0])
    blocks = re.findall(r"^([\w.]+):(.*?)\n\n", uncached.inspect_llvm(signature), re.M | re.S)
    vector_loops = [
        label
        for label, code in blocks
        if re.search(r"\bf(add|mul|div).* <\d+ x (float|double)>", code)
        and not label.startswith(("vec.epilog", "middle"))
        and " = phi " in code
    ]
    assert len(vector_loops) >= min_loop_count
    packed = r"\bv?(fn?madd\d+|mul|add)p[sd]\b|\bf(mla|mul|add)(\s+v\d+)?\.(4s|2d)"  # x86, ARM
    assert re.search(packed, uncached.inspect_asm(signature))
