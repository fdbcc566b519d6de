"""The dense reference for the nearest-neighbor searches."""

import numpy as np
import scipy.sparse as sp


def compute_dense_similarities(x):
    """Return all dot products [N, N] of the rows of ``x``, with -inf on the diagonal."""
    x = sp.csr_array(x).toarray()
    similarities = x @ x.T
    np.fill_diagonal(similarities, -np.inf)
    return similarities
