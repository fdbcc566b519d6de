"""Distributes the training nodes evenly over the parts."""

import numpy as np
import scipy.sparse as sp

from partgcl.data.edges import iterate_internal_masks
from partgcl.runtime.jit import jit_compile

_UNASSIGNED = -1


def balance_training_nodes(
    adjacency: sp.csr_array, assignment: np.ndarray, num_parts: int, train_mask: np.ndarray
) -> np.ndarray:
    """Reassign nodes so that the parts differ by at most one in size and in training node count.

    A part that exceeds its capacity loses the nodes with the lowest edge weight inside the part. Each of them moves
    to the part with free capacity to which it has the highest edge weight.

    Args:
        adjacency: The symmetric adjacency matrix [N, N].
        assignment: Each node's part id [N]. It is not modified.
        num_parts: The number of parts.
        train_mask: Whether each node is a training node [N].

    Returns:
        Each node's new part id [N].
    """
    num_nodes = len(train_mask)
    part_sizes = _divide_evenly(num_nodes, num_parts)
    train_counts = _divide_evenly(train_mask.sum(), num_parts)
    capacity = np.stack([part_sizes - train_counts, train_counts])  # [2, P]

    internal_weights = np.concatenate(
        [
            sp.csr_array((block.data * is_internal, block.indices, block.indptr), shape=block.shape).sum(axis=1)
            for block, is_internal in iterate_internal_masks(adjacency, assignment)
        ]
    )
    priority_order = np.argsort(-internal_weights, kind="stable")
    return _reassign_excess_nodes(
        adjacency.indptr,
        adjacency.indices,
        adjacency.data,
        assignment.copy(),
        train_mask.astype(np.int64),
        priority_order,
        capacity,
    )


def _divide_evenly(total: int, num_parts: int) -> np.ndarray:
    """Return counts [P] that sum to ``total`` and differ by at most one."""
    return np.bincount(np.arange(total) % num_parts, minlength=num_parts)


@jit_compile
def _reassign_excess_nodes(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    assignment: np.ndarray,
    node_types: np.ndarray,
    priority_order: np.ndarray,
    capacity: np.ndarray,
) -> np.ndarray:
    """Update ``assignment`` [N] in place to satisfy ``capacity`` [2, P], and return it.

    ``node_types`` [N] selects the row of ``capacity``: 1 for a training node, otherwise 0.
    """
    for node in priority_order:
        if capacity[node_types[node], assignment[node]]:
            capacity[node_types[node], assignment[node]] -= 1
        else:
            assignment[node] = _UNASSIGNED

    weight_to_part = np.zeros(capacity.shape[1])  # all zero between nodes
    first_free_part = np.zeros(2, np.int64)  # for each node type
    for node in priority_order[assignment[priority_order] == _UNASSIGNED]:
        node_type = node_types[node]
        free_capacity = capacity[node_type]
        while not free_capacity[first_free_part[node_type]]:
            first_free_part[node_type] += 1
        best_part = first_free_part[node_type]
        neighbor_parts = assignment[indices[indptr[node] : indptr[node + 1]]]
        for offset, part in enumerate(neighbor_parts):
            if part != _UNASSIGNED and free_capacity[part]:
                weight_to_part[part] += weights[indptr[node] + offset]
                if weight_to_part[part] > weight_to_part[best_part]:
                    best_part = part
        for part in neighbor_parts:
            weight_to_part[part] = 0
        assignment[node] = best_part
        free_capacity[best_part] -= 1
    return assignment
