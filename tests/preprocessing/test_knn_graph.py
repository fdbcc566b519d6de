"""The k-nearest-neighbor graph and its recall estimate."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize
from support.code_paths import DEVICE_CODE_PATHS, make_budget, select_code_path
from support.helpers import measure_largest_allocation
from support.similarity import compute_dense_similarities

from partgcl.preprocessing.knn_graph import build_knn_graph


@pytest.mark.parametrize("is_wide_and_sparse", [False, True])
def test_approximate_search_reports_its_true_recall_and_is_deterministic(is_wide_and_sparse):
    if is_wide_and_sparse:
        x = sp.random_array((450, 900), density=0.03, rng=0).tocsr().astype(np.float32)
    else:
        x = np.random.default_rng(0).normal(size=(450, 30)).astype(np.float32)
    approximate, actual_recall = build_knn_graph(x, 5, exact_limit=100)
    exact, exact_recall = build_knn_graph(x, 5, exact_limit=450)
    assert exact_recall is None
    expected_recall = (approximate > 0).multiply(exact > 0).sum() / exact.nnz
    assert actual_recall > 0.5
    assert actual_recall == pytest.approx(expected_recall, abs=0.005)
    expected_values = compute_dense_similarities(normalize(x))[approximate.tocoo().coords]
    np.testing.assert_allclose(approximate.data, expected_values, atol=1e-6)
    repeated, _ = build_knn_graph(x, 5, exact_limit=100)
    assert (approximate != repeated).nnz == 0


def test_approximate_search_handles_zero_and_duplicate_rows():
    x = np.repeat(np.float32([[0, 0], [1, 2]]), 150, axis=0)
    actual, _ = build_knn_graph(x, 5, exact_limit=1)
    assert np.isfinite(actual.data).all()
    assert not (actual > 0).diagonal().any()
    assert not (actual > 0)[:150].nnz


@pytest.mark.parametrize("code_path", DEVICE_CODE_PATHS)
@pytest.mark.parametrize("make_matrix", [np.array, sp.csr_array])
def test_device_search_is_exact_above_exact_limit(code_path, make_matrix, use_portable_kernels):
    x = make_matrix(np.random.default_rng(0).normal(size=(450, 30)).astype(np.float32))
    expected, _ = build_knn_graph(x, 5, exact_limit=450)
    budget = make_budget(select_code_path(code_path, use_portable_kernels))
    actual, recall = build_knn_graph(x, 5, 100, budget)
    assert recall is None
    np.testing.assert_allclose(actual.toarray(), expected.toarray(), atol=1e-5)


def test_device_search_respects_the_block_limit(use_portable_kernels):
    x = np.random.default_rng(0).normal(size=(450, 8)).astype(np.float32)
    use_portable_kernels()
    assert measure_largest_allocation(lambda: build_knn_graph(x, 5, 450, make_budget("cpu", 100_000))) <= 100_000
