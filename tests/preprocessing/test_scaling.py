"""Column scaling by type."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.preprocessing_inputs import sample_normal

from partgcl.data import Graph
from partgcl.preprocessing.scaling import MAX_SPARSE_DENSITY, fit_input_scaler, fit_scaler, to_dense
from partgcl.preprocessing.svd import reduce_dimension


def scale_features(x):
    return fit_scaler(x)(x)


@pytest.mark.parametrize("width", [30, 300])
@pytest.mark.parametrize("density", [0.05, 1.0])
def test_storage_format_does_not_change_the_scaled_features(density, width):
    sparse_x = sp.random_array((50, width), density=density, rng=0, dtype=np.float32).tocsr()
    dense_x = sparse_x.toarray()
    from_sparse = reduce_dimension(scale_features(sparse_x), 8, seed=0)
    from_dense = reduce_dimension(scale_features(dense_x), 8, seed=0)
    assert np.array_equal(from_sparse, from_dense)
    assert np.array_equal(dense_x, sparse_x.toarray())


def test_wide_signed_features_stay_sparse():
    x = sp.random_array((50, 10**5), density=1e-4, rng=0).tocsr()
    x.data -= 0.5
    assert scale_features(x).nnz == x.nnz


def test_amounts_are_invariant_to_scale_and_offset():
    x = sample_normal(50, 3)
    transformed = x * np.float32([1e30, 1e-20, 5]) + np.float32([0, 0, 7])
    np.testing.assert_allclose(scale_features(transformed), scale_features(x), atol=1e-4)


def test_mixed_columns_are_scaled_by_type():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.05, (500, 200))
    amount = 5e4 + 1e4 * sample_normal(500)
    x = np.column_stack([counts[:, :100], amount, counts[:, 100:]]).astype(np.float32)
    scaler = fit_scaler(x)
    assert scaler.amounts.tolist() == [100]
    assert len(scaler.terms) == 200
    terms = to_dense(scaler(x))[:, scaler.get_output_slices()["terms"]]
    np.testing.assert_allclose(np.linalg.norm(terms, axis=1), counts.any(axis=1), atol=1e-5)

    indicators = np.eye(40)[rng.integers(40, size=500)]
    scaled = to_dense(scale_features(np.column_stack([amount, indicators]).astype(np.float32)))
    assert scaled[:, 0].mean() == pytest.approx(0, abs=1e-4)
    assert scaled[:, 0].std() == pytest.approx(1, abs=1e-4)
    assert np.array_equal(scaled[:, 2:], indicators)


@pytest.mark.parametrize("outlier", [99_999, -1e30])
def test_scaling_is_robust_to_one_outlier(outlier):
    x = 20 + sample_normal(600, 1)
    x_with_outlier = np.vstack([np.float32([[outlier]]), x[1:]])
    np.testing.assert_allclose(scale_features(x_with_outlier)[1:], scale_features(x)[1:], atol=0.1)


@pytest.mark.parametrize("density", [0.02, 0.35])
def test_terms_are_centered_unless_the_output_is_sparse(density):
    x = np.random.default_rng(0).random((300, 200)) < density
    scaler = fit_input_scaler(Graph([], 300, x=x), rescale=True)
    scaled = scaler(x.astype(np.float32))
    is_sparse = density < MAX_SPARSE_DENSITY
    is_centered = np.abs(scaled.mean(axis=0)).max() <= 1e-5
    assert sp.issparse(scaled) == is_sparse
    assert is_centered != is_sparse


def test_heavy_tailed_amount_is_scaled_logarithmically():
    normal = sample_normal(2000, 1)
    scaled = scale_features(np.exp(3 * normal))
    assert np.corrcoef(scaled[:, 0], normal[:, 0])[0, 1] > 0.98


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 30), st.integers(1, 4)),
        elements=st.floats(-(2.0**100), 2.0**100, width=32),
    )
)
def test_scaling_is_finite_and_monotonic_in_each_amount(x):
    scaler = fit_scaler(x)
    scaled = to_dense(scaler(x))
    assert np.isfinite(scaled).all()
    for output_index, input_index in enumerate(scaler.amounts):
        assert (np.diff(scaled[x[:, input_index].argsort(), output_index]) >= -1e-5).all()
