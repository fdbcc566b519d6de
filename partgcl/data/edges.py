"""Defines ``Edges``, the edge arrays that all shallow copies of a ``Graph`` share."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import xxhash

BLOCK_ENTRIES = 1 << 22


class Edges:
    """A validated edge index and the values that are derived from it, each computed at most once.

    Args:
        index: The edges as given, int32 or int64 [2, E].
        num_nodes: The node count N.
    """

    def __init__(self, index: np.ndarray, num_nodes: int) -> None:
        self.index = index
        self.num_nodes = num_nodes

    @cached_property
    def adjacency(self) -> sp.csr_array:
        """The symmetric bool adjacency matrix [N, N], without self-loops or duplicates, with sorted indices.

        Its indices are int32 unless it has 2**31 or more entries.
        """
        source, target = self.index.astype(np.int32, copy=False)
        # A self-loop is an explicit zero, which the sum drops.
        directed = sp.csr_array((source != target, (source, target)), shape=(self.num_nodes, self.num_nodes))
        del source, target
        adjacency = directed + directed.T
        adjacency.sort_indices()
        return adjacency

    @cached_property
    def fingerprint(self) -> str:
        """A hash of ``adjacency``. Partition files and stores contain it, so its definition must not change."""
        digest = xxhash.xxh3_128(self.adjacency.indptr.astype("<i8").data)
        digest.update(self.adjacency.indices.astype("<i4", copy=False).data)
        return digest.hexdigest()


def iterate_row_blocks(matrix: sp.csr_array) -> Iterator[tuple[slice, sp.csr_array]]:
    """Yield consecutive row ranges of about ``BLOCK_ENTRIES`` entries, each with its rows of ``matrix``.

    The blocks bound the temporaries of a pass over all edges. A smaller ``matrix`` is yielded itself.
    """
    row_count = matrix.shape[0]
    inner_bounds = matrix.indptr.searchsorted(np.arange(BLOCK_ENTRIES, matrix.nnz, BLOCK_ENTRIES))
    for start, stop in pairwise(sorted({0, *inner_bounds.tolist(), row_count})):
        yield slice(start, stop), matrix if stop - start == row_count else matrix[start:stop]


def iterate_internal_masks(matrix: sp.csr_array, labels: np.ndarray) -> Iterator[tuple[sp.csr_array, np.ndarray]]:
    """Yield each row block of ``matrix`` [N, N], and the mask of its entries whose endpoints have equal ``labels``."""
    labels = labels.astype(np.int32)
    for rows, block in iterate_row_blocks(matrix):
        yield block, labels[rows].repeat(np.diff(block.indptr)) == labels[block.indices]
