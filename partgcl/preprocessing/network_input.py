"""Builds a network's input: scaled features, in the dense or the sparse format."""

import numpy as np
import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.data.checks import Features
from partgcl.preprocessing.scaling import MAX_SPARSE_DENSITY, Scaler, to_dense
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, release_mapped_pages, split_row_chunks


def to_network_input(x: Features, sparse: bool | None = None, allocator: ArrayAllocator = IN_MEMORY) -> Features:
    """Return ``x`` as a CSR array with sorted indices, or as a writable dense array.

    Args:
        x: The features [N, F].
        sparse: Whether to return CSR. Default: the format in which a matrix multiplication is faster.
        allocator: Stores a dense copy, if one is needed.
    """
    if sparse is None:
        nonzero_count = sum((chunk != 0).sum() for chunk in split_row_chunks(x))
        sparse = nonzero_count < MAX_SPARSE_DENSITY * x.shape[0] * x.shape[1]
    if not sparse:
        x = to_dense(x, allocator=allocator)
        return x if x.flags.writeable else allocator.map_row_chunks(np.array, x)
    x = allocator.map_row_chunks(sp.csr_array, x)
    # The index order is the summation order, whose rounding can break a tie.
    return x if x.has_sorted_indices else x.sorted_indices()


def scale_features(graph: Graph, scaler: Scaler, is_sparse: bool | None = None) -> Features:
    """Return the scaled features [N, F] of ``graph``. ``is_sparse`` selects the format; default: the faster one."""
    scaled = scaler(graph.require_features(), graph.allocator)
    release_mapped_pages(graph.x)
    return to_network_input(scaled, is_sparse, graph.allocator)
