"""Reduces wide features by truncated SVD."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from partgcl.data.checks import Features
from partgcl.preprocessing.scaling import to_dense
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_MIN_ROWS_PER_COMPONENT = 8
_POWER_ITERATIONS = 3


def fit_svd_components(x: Features, width: int, seed: int, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray | None:
    """Return the leading right singular vectors [F, width] of ``x``, or None if F <= ``width``.

    Args:
        x: The features [N, F].
        width: The number of components.
        seed: Seeds the randomized SVD and the row sample.
        allocator: If it is memory-mapped, the components of a dense ``x`` are fitted on a sample of the rows.
    """
    if x.shape[1] <= width:
        return None
    x = allocator.sample_rows(x, _MIN_ROWS_PER_COMPONENT * width, seed)
    _, _, right_vectors = randomized_svd(x, width, n_iter=_POWER_ITERATIONS, random_state=seed)
    return right_vectors.T


def project_features(x: Features, components: np.ndarray | None, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
    """Return ``x @ axes`` [N, D] as a dense array.

    Args:
        x: The features [N, F].
        components: The components [F, D] from ``fit_svd_components``. If None, ``x`` is only converted to dense.
        allocator: Stores the result.
    """
    if components is None:
        return to_dense(x, allocator=allocator)
    return allocator.map_row_chunks(lambda rows: rows @ components, x)


def reduce_dimension(x: Features, width: int, seed: int, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
    """Return dense features [N, min(F, width)]. The arguments are those of ``fit_svd_components``."""
    components = fit_svd_components(x, width, seed, allocator=allocator)
    return project_features(x, components, allocator=allocator)
