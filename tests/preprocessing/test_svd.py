"""Dimension reduction by truncated SVD."""

import numpy as np

from partgcl.preprocessing.svd import reduce_dimension


def test_reduction_preserves_the_dot_products_of_low_rank_features():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 4)) @ rng.standard_normal((4, 30))
    reduced = reduce_dimension(x, 6, seed=0)
    assert reduced.shape == (40, 6)
    np.testing.assert_allclose(reduced @ reduced.T, x @ x.T, atol=1e-8)
