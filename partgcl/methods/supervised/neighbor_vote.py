"""The baseline of node classification: a majority vote of each node's training neighbors."""

import numpy as np
import scipy.sparse as sp

from partgcl.data.edges import iterate_row_blocks
from partgcl.ops.spmm import get_row_indices


def predict_by_neighbor_vote(adjacency: sp.csr_array, y: np.ndarray, train_mask: np.ndarray) -> np.ndarray:
    """Return the class [N] with the largest weight among each node's training neighbors.

    Ties, and nodes without a training neighbor, get the class with the most training nodes.

    Args:
        adjacency: The vote weights [N, N].
        y: The classes [N]. Only those of the training nodes are read.
        train_mask: bool [N].
    """
    train_nodes = np.flatnonzero(train_mask)
    classes, class_indices, class_sizes = np.unique(y[train_nodes], return_inverse=True, return_counts=True)
    ones = np.ones(len(train_nodes), np.float32)
    one_hot = sp.csr_array(
        (ones, (train_nodes.astype(np.int32), class_indices.astype(np.int32))), (len(y), len(classes))
    )
    winners = np.full(len(y), class_sizes.argmax())
    for rows, block in iterate_row_blocks(adjacency):
        votes = block @ one_hot  # [rows, C]
        # Within each row, the winning entry sorts last.
        order = np.lexsort((class_sizes[votes.indices], votes.data, get_row_indices(votes)))
        has_votes = np.diff(votes.indptr) > 0
        winners[rows][has_votes] = votes.indices[order[votes.indptr[1:][has_votes] - 1]]
    return classes[winners]
