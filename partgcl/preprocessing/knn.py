"""Exact k-nearest-neighbor search on a whole feature matrix, with a sparse matrix as its result."""

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from partgcl.data.checks import Features
from partgcl.ops.nearest import find_nearest_dots, search_on_host
from partgcl.ops.topk import build_neighbor_matrix


def find_nearest(
    x: Features,
    k: int,
    rows: np.ndarray | None = None,
    *,
    block_rows: int | None = None,
    max_block_bytes: int | None = None,
) -> sp.csr_array:
    """Return the result of ``search_on_host`` as a matrix [Q, N], with the entries of each row in descending order."""
    return search_on_host(x, k, rows, block_rows=block_rows, max_block_bytes=max_block_bytes).to_csr(x.shape[0])


def find_nearest_on_device(x: Tensor, k: int, max_block_bytes: int | None = None) -> sp.csr_array:
    """Compute ``find_nearest`` for all rows on the device of ``x``.

    Args:
        x: Dense float32 [N, F].
        k: The number of neighbors per row. It is capped at N - 1.
        max_block_bytes: The memory limit for a tile. Default: no limit.
    """
    dots, ids = find_nearest_dots(x, k, max_block_bytes=max_block_bytes)
    return build_neighbor_matrix(dots.cpu().numpy(), ids.cpu().numpy(), len(x))
