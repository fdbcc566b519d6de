"""Clusters a level by size-constrained label propagation (Meyerhenke, Sanders and Schulz, 2014)."""

import numpy as np

from partgcl.partitioners.level import NO_LABEL, UNLIMITED_SIZE, Level
from partgcl.runtime.jit import jit_compile_nogil

_MAX_ROUNDS = 3
_MIN_MOVED_FRACTION = 0.01
_GROUPS_PER_ROUND = 16
_MIN_SHRINK_FACTOR = 2


def cluster_nodes(level: Level, max_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return each node's cluster, int32 [N] with consecutive ids from 0. No merge exceeds ``max_size`` input nodes.

    The nodes of a group choose their moves in parallel from the same labels, and one thread then applies the moves.
    So the result does not depend on the thread count. Groups are visited by ascending degree.
    """
    labels = np.arange(level.num_nodes, dtype=np.int32)
    sizes = level.node_sizes.copy()
    order = np.argsort(level.degrees * rng.uniform(1, 2, level.num_nodes), kind="stable")
    groups = [np.sort(nodes) for nodes in np.array_split(order, _GROUPS_PER_ROUND)]
    for _ in range(_MAX_ROUNDS):
        moved_count = 0
        for nodes in groups:
            moves = level.find_moves(nodes, labels, sizes, max_size, int(rng.integers(2**31)))
            moved_count += _join_clusters(nodes, moves.targets, moves.gains, level.node_sizes, max_size, labels, sizes)
        if moved_count < _MIN_MOVED_FRACTION * level.num_nodes:
            break
    if np.count_nonzero(sizes) * _MIN_SHRINK_FACTOR > level.num_nodes:
        singletons = np.flatnonzero(sizes[labels] == level.node_sizes)
        favorites = level.find_moves(singletons, labels, sizes, UNLIMITED_SIZE, 0).targets
        open_clusters = np.full(level.num_nodes + 1, NO_LABEL, np.int32)
        _merge_singletons(singletons, favorites, max_size, labels, sizes, open_clusters)
    return (np.cumsum(sizes > 0, dtype=np.int32) - 1)[labels]


@jit_compile_nogil
def _join_clusters(
    nodes: np.ndarray,
    targets: np.ndarray,
    gains: np.ndarray,
    node_sizes: np.ndarray,
    max_size: int,
    labels: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Apply each move of positive gain whose target is neither empty nor full, and return their count."""
    moved_count = 0
    for index in range(len(nodes)):
        node = nodes[index]
        target = targets[index]
        if gains[index] > 0 and 0 < sizes[target] <= max_size - node_sizes[node]:
            sizes[labels[node]] -= node_sizes[node]
            sizes[target] += node_sizes[node]
            labels[node] = target
            moved_count += 1
    return moved_count


@jit_compile_nogil
def _merge_singletons(
    singletons: np.ndarray,
    favorites: np.ndarray,
    max_size: int,
    labels: np.ndarray,
    sizes: np.ndarray,
    open_clusters: np.ndarray,
) -> None:
    """Merge the singletons that have the same favorite cluster, such as a hub's leaves, and the isolated nodes.

    ``open_clusters`` [N + 1] has the cluster that is being filled for each favorite, and last for ``NO_LABEL``.
    """
    for index in range(len(singletons)):
        label = labels[singletons[index]]
        target = open_clusters[favorites[index]]
        if target != NO_LABEL and sizes[target] + sizes[label] <= max_size:
            sizes[target] += sizes[label]
            sizes[label] = 0
            labels[singletons[index]] = target
        else:
            open_clusters[favorites[index]] = label
