"""Exact nearest-neighbor search."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from support.similarity import compute_dense_similarities

from partgcl.ops import nearest
from partgcl.preprocessing import knn


@given(row_count=st.integers(1, 200), k=st.integers(1, 40), block_rows=st.integers(1, 70), is_sparse=st.booleans())
def test_exact_search_matches_sorted_dense_similarities(row_count, k, block_rows, is_sparse):
    x = sp.random_array((row_count, 12), density=0.3, rng=row_count, dtype=np.float32).tocsr()  # has ties, zero rows
    x.data -= 0.3
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(nearest, "_TILE_COLUMNS", 77)
        actual = knn.find_nearest(x if is_sparse else x.toarray(), k, block_rows=block_rows)
    k = min(k, row_count - 1)
    similarities = compute_dense_similarities(x)
    actual_ids = actual.indices.reshape(row_count, k)
    actual_values = actual.data.reshape(row_count, k)
    np.testing.assert_allclose(actual_values, -np.sort(-similarities)[:, :k], atol=1e-6)
    np.testing.assert_allclose(actual_values, np.take_along_axis(similarities, actual_ids, 1), atol=1e-6)
    assert (np.diff(np.sort(actual_ids)) > 0).all()


def test_ties_go_to_the_lower_index_across_tiles(monkeypatch):
    monkeypatch.setattr(nearest, "_TILE_COLUMNS", 40)
    x = np.random.default_rng(0).integers(3, size=(150, 4)).astype(np.float32)
    expected = np.argsort(-compute_dense_similarities(x), kind="stable")[:, :7]
    queries = np.array([90, 3])
    assert np.array_equal(knn.find_nearest(x, 7, block_rows=16).indices.reshape(-1, 7), expected)
    assert np.array_equal(knn.find_nearest(x, 7, queries).indices.reshape(-1, 7), expected[queries])
