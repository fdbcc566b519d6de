"""Low-pass filters of node features on the full graph. They run on the device of the features."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.ops.propagation import iterate_hops
from partgcl.ops.row_storage import allocate_rows, map_rows
from partgcl.preprocessing.structural import add_mean_weight_self_loops
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

HOP_RANGES = (range(5), range(5, 41))
"""The hops of the shallow filter and of the deep filter."""
_HUB_EXPONENT = 0.5
_SYMMETRIC_EXPONENT = 0.5
_CHUNK_ROWS = 8192


def build_diffusion_matrix(adjacency: sp.csr_array) -> sp.csr_array:
    """Return the symmetrically normalized adjacency [N, N] with self-loops, after down-weighting the edges of hubs.

    An edge is first divided by the geometric mean of its two degrees, as in diffusion maps (Coifman and Lafon 2006),
    because a deep filter otherwise mixes all communities through their hubs.
    """
    matrix = add_mean_weight_self_loops(adjacency)
    for exponent in (_HUB_EXPONENT, _SYMMETRIC_EXPONENT):
        scale = matrix.sum(axis=1) ** -exponent
        matrix.data *= scale.repeat(np.diff(matrix.indptr)) * scale[matrix.indices]
    return matrix


def filter_at_two_depths(
    matrix: sp.csr_array, x: Tensor, decay: float, allocator: ArrayAllocator = IN_MEMORY
) -> Tensor:
    """Concatenate the L2-normalized sums of ``(decay * matrix) ** hop @ x`` over each of ``HOP_RANGES``.

    Args:
        matrix: The propagation matrix [N, N].
        x: The rows to filter [N, D].
        decay: The factor per hop, from 0 to 1.
        allocator: Stores the result and the intermediate hops.

    Returns:
        [N, 2 D]. The shallow half preserves the boundaries between communities. The deep half, which is multiplied by
        ``decay``, is free of the noise in a node's own row.
    """
    width = x.size(1)
    result = allocate_rows((len(x), len(HOP_RANGES) * width), x.device, allocator)
    powers = chain([x], iterate_hops(matrix, x, allocator=allocator))
    for index, (hops, columns) in enumerate(zip(HOP_RANGES, result.split(width, dim=1), strict=True)):
        for hop in hops:
            columns.add_(next(powers), alpha=decay ** (hop - hops.start))
        for rows in columns.split(_CHUNK_ROWS):
            torch.mul(F.normalize(rows), decay**index, out=rows)
    return result


def compute_mean_hops(decay: float) -> float:
    """Return the mean hop count of ``filter_at_two_depths``, weighted by its coefficients."""
    means = [np.average(hops, weights=decay ** np.arange(len(hops))) for hops in HOP_RANGES]
    return float(np.average(means, weights=decay ** np.arange(len(means))))


def apply_polynomial_filter(
    matrix: sp.csr_array, x: Tensor, coefficients: Sequence[float], allocator: ArrayAllocator = IN_MEMORY
) -> Tensor:
    """Return the sum [N, D] of ``coefficients[hop] * matrix ** hop @ x``, by Horner's rule.

    Args:
        matrix: The propagation matrix [N, N].
        x: The rows to filter [N, D].
        coefficients: One per hop, starting at hop 0.
        allocator: Stores the result and the partial sums.
    """
    total = map_rows(lambda rows: rows * coefficients[-1], x, allocator)
    hops = iterate_hops(matrix, total, allocator)
    for coefficient in reversed(coefficients[:-1]):
        total = next(hops).add_(x, alpha=coefficient)
    return total
