"""``Level``: one graph of the multilevel hierarchy, and the parallel operations on its edges."""

import threading
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from partgcl.runtime.jit import jit_compile_nogil
from partgcl.runtime.threads import RangePool

NO_LABEL = -1
UNLIMITED_SIZE = 2**62


class Moves(NamedTuple):
    """The best move of each of M nodes."""

    targets: np.ndarray
    """The other label to which the node has the highest edge weight, or ``NO_LABEL``: int32 [M]."""
    gains: np.ndarray
    """The decrease of the cut if only this node moves: float32 [M]."""
    internal_weights: np.ndarray
    """The node's edge weight to its own label: float32 [M]."""


class Level:
    """A symmetric graph without self-loops, in which a node represents one or more input nodes.

    Args:
        indptr: The row offsets [N + 1].
        indices: The neighbors [E], in any order.
        weights: The positive edge weights, float32 [E], or an empty array if all are 1.
        node_sizes: The number of input nodes in each node, int64 [N].
        pool: Runs the loops over the edges.
    """

    def __init__(
        self, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, node_sizes: np.ndarray, pool: RangePool
    ) -> None:
        self.indptr = indptr.astype(np.int64, copy=False)
        self.indices = indices.view()
        self.indices.flags.writeable = False  # Numba would compile separately for a memory-mapped, read-only array
        self.weights = weights
        self.node_sizes = node_sizes
        self.pool = pool
        self.num_nodes = len(node_sizes)
        self.degrees = np.diff(self.indptr)
        self._max_degree = int(self.degrees.max())
        self._thread_state = threading.local()

    @classmethod
    def from_adjacency(cls, adjacency: sp.csr_array, pool: RangePool) -> "Level":
        """Return the finest level. It shares the indices of ``adjacency``."""
        weights = np.empty(0, np.float32) if adjacency.dtype == bool else adjacency.data.astype(np.float32)
        return cls(adjacency.indptr, adjacency.indices, weights, np.ones(adjacency.shape[0], np.int64), pool)

    @property
    def csr_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``indptr``, ``indices`` and ``weights``."""
        return self.indptr, self.indices, self.weights

    def sum_sizes(self, labels: np.ndarray, label_count: int) -> np.ndarray:
        """Return the number of input nodes with each label: int64 [label_count]."""
        return np.bincount(labels, self.node_sizes, label_count).astype(np.int64)

    def find_moves(
        self, nodes: np.ndarray, labels: np.ndarray, label_sizes: np.ndarray, max_size: int, salt: int
    ) -> Moves:
        """Return the best move of each of ``nodes`` to an adjacent label that would not exceed ``max_size``.

        Args:
            nodes: int64 [M].
            labels: Each node's cluster or part, int32 [N].
            label_sizes: The result of ``sum_sizes``.
            max_size: The maximum size of a label after a move.
            salt: Seeds the hash that breaks ties.
        """
        moves = Moves(
            np.empty(len(nodes), np.int32), np.empty(len(nodes), np.float32), np.empty(len(nodes), np.float32)
        )

        def find_in_range(indices: slice) -> None:
            _find_moves(
                *self.csr_arrays,
                self.node_sizes,
                nodes[indices],
                labels,
                label_sizes,
                max_size,
                salt,
                *self._get_accumulator(len(label_sizes), self._max_degree),
                *(array[indices] for array in moves),
            )

        self.pool.map_ranges(find_in_range, self.degrees[nodes])
        return moves

    def contract(self, clusters: np.ndarray) -> "Level":
        """Return the level with one node for each cluster. ``clusters`` is int32 [N], with consecutive ids from 0."""
        cluster_count = int(clusters.max()) + 1
        members = np.argsort(clusters, kind="stable")
        member_offsets = np.concatenate([[0], np.bincount(clusters).cumsum()])
        volumes = np.bincount(clusters, self.degrees).astype(np.int64)
        indptr = np.zeros(cluster_count + 1, np.int64)

        def merge_rows(indices: np.ndarray, weights: np.ndarray) -> None:
            def merge_range(rows: slice) -> None:
                accumulator = self._get_accumulator(cluster_count, volumes[rows].max(initial=0))
                _merge_rows(
                    *self.csr_arrays, clusters, members, member_offsets, int(rows.start), int(rows.stop),
                    *accumulator, indptr, indices, weights,
                )  # fmt: skip

            self.pool.map_ranges(merge_range, volumes)

        merge_rows(np.empty(0, np.int32), np.empty(0, np.float32))
        indptr.cumsum(out=indptr)
        indices = np.empty(indptr[-1], np.int32)
        weights = np.empty(indptr[-1], np.float32)
        if len(indices):
            merge_rows(indices, weights)
        return Level(indptr, indices, weights, self.sum_sizes(clusters, cluster_count), self.pool)

    def _get_accumulator(self, label_count: int, max_edge_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return this thread's weight of each label, which is zero between rows, and a buffer for a row's labels."""
        state = self._thread_state
        if len(getattr(state, "label_weights", ())) < label_count:
            state.label_weights = np.zeros(label_count, np.float32)
        return state.label_weights, np.empty(max_edge_count, np.uint32)


@jit_compile_nogil
def _accumulate_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    node: int,
    label_weights: np.ndarray,
    adjacent_labels: np.ndarray,
    adjacent_count: int,
) -> int:
    """Add the edges of ``node`` to ``label_weights``, and their labels to ``adjacent_labels``. Return its new length.

    In separate loops, no address depends on a load that misses the cache, so the misses overlap. Unsigned indices
    omit Numba's check for negative ones.
    """
    first_edge = np.uint64(indptr[node])
    first_slot = np.uint64(adjacent_count)
    degree = indptr[node + 1] - indptr[node]
    for offset in range(np.uint64(degree)):
        adjacent_labels[first_slot + offset] = labels[np.uint32(indices[first_edge + offset])]
    is_weighted = len(weights) > 0
    for offset in range(np.uint64(degree)):
        weight = weights[first_edge + offset] if is_weighted else np.float32(1)
        label_weights[adjacent_labels[first_slot + offset]] += weight
    return adjacent_count + degree


@jit_compile_nogil
def _find_moves(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node_sizes: np.ndarray,
    nodes: np.ndarray,
    labels: np.ndarray,
    label_sizes: np.ndarray,
    max_size: int,
    salt: int,
    label_weights: np.ndarray,
    adjacent_labels: np.ndarray,
    targets: np.ndarray,
    gains: np.ndarray,
    internal_weights: np.ndarray,
) -> None:
    """Fill the last three arrays, the fields of ``Moves``."""
    for index in range(len(nodes)):
        node = nodes[index]
        adjacent_count = _accumulate_row(
            indptr, indices, weights, labels, node, label_weights, adjacent_labels, np.int64(0)
        )
        internal_weights[index] = label_weights[labels[node]]
        label_weights[labels[node]] = 0
        max_target_size = max_size - node_sizes[node]
        best_label = NO_LABEL
        best_weight = np.float32(0)
        best_hash = 1 << 32  # the node's own label and repeated ones have weight 0, and never win
        for offset in range(adjacent_count):
            label = adjacent_labels[offset]
            weight = label_weights[label]
            label_weights[label] = 0
            if weight >= best_weight:
                label_hash = ((label + salt) * 0x9E3779B1 ^ node * 0x85EBCA6B) * 0x2545F4914F6CDD1D >> 32 & 0xFFFFFFFF
                if (weight > best_weight or label_hash > best_hash) and label_sizes[label] <= max_target_size:
                    best_label = label
                    best_weight = weight
                    best_hash = label_hash
        targets[index] = best_label
        gains[index] = best_weight - internal_weights[index]


@jit_compile_nogil
def _merge_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    members: np.ndarray,
    member_offsets: np.ndarray,
    start: int,
    stop: int,
    label_weights: np.ndarray,
    adjacent_labels: np.ndarray,
    coarse_indptr: np.ndarray,
    coarse_indices: np.ndarray,
    coarse_weights: np.ndarray,
) -> None:
    """Write the coarse rows ``start:stop``. If ``coarse_indices`` is empty, store only their lengths."""
    is_counting = len(coarse_indices) == 0
    for cluster in range(start, stop):
        adjacent_count = np.int64(0)
        for member in range(member_offsets[cluster], member_offsets[cluster + 1]):
            adjacent_count = _accumulate_row(
                indptr, indices, weights, clusters, members[member], label_weights, adjacent_labels, adjacent_count
            )
        row_length = 0
        for offset in range(adjacent_count):
            label = adjacent_labels[offset]
            if label != cluster and label_weights[label] > 0:
                if not is_counting:
                    coarse_indices[coarse_indptr[cluster] + row_length] = label
                    coarse_weights[coarse_indptr[cluster] + row_length] = label_weights[label]
                row_length += 1
            label_weights[label] = 0
        if is_counting:
            coarse_indptr[cluster + 1] = row_length
