"""Node features that are computed from the edges alone."""

import copy
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xxhash

from partgcl.data.graph import Graph
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, split_row_chunks
from partgcl.runtime.threads import RangePool

POSITION_COLUMNS = 128
STRUCTURAL_FEATURE_NAMES = [*(f"structure[{i}]" for i in range(POSITION_COLUMNS)), "degree", "neighbours' degree"]
"""Checkpoints store these strings and are recognized by them, so their spelling must not change."""
STRUCTURAL_FEATURE_COUNT = len(STRUCTURAL_FEATURE_NAMES)
_WALK_STEPS = 6
_CHUNK_ROWS = 4096


class RandomWalk(NamedTuple):
    """A lazy random walk on a graph."""

    transition_matrix: sp.csr_array
    """float32 [N, N], with rows that sum to 1."""
    degree: np.ndarray
    """Each node's total weight, including its self-loop [N]."""


def add_mean_weight_self_loops(adjacency: sp.csr_array, nodes: np.ndarray | None = None) -> sp.csr_array:
    """Return the float32 matrix with a self-loop of the mean weight of each node's edges, or 1 if it has none.

    If ``nodes`` [M] is given, only their rows [M, N] are computed.
    """
    matrix = (adjacency if nodes is None else adjacency[nodes]).astype(np.float32)
    matrix.eliminate_zeros()
    edge_counts = np.diff(matrix.indptr)
    loop_weights = np.where(edge_counts > 0, matrix.sum(axis=1) / edge_counts.clip(min=1), 1)
    offsets = np.arange(matrix.shape[0] + 1, dtype=np.int32)
    loop_columns = offsets[:-1] if nodes is None else nodes.astype(np.int32)
    return matrix + sp.csr_array((loop_weights.astype(np.float32), loop_columns, offsets), shape=matrix.shape)


def build_random_walk(adjacency: sp.csr_array) -> RandomWalk:
    """Return the walk on the symmetric ``adjacency`` [N, N] with ``add_mean_weight_self_loops``."""
    matrix = add_mean_weight_self_loops(adjacency)
    degree = matrix.sum(axis=1)
    matrix.data *= (1 / degree).repeat(np.diff(matrix.indptr))
    return RandomWalk(matrix, degree)


def compute_positions(signs: np.ndarray, walk: RandomWalk, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
    """Average random signs over a lazy random walk, and L2-normalize each row (after FastRP, Chen et al. 2019).

    Args:
        signs: Random values of -1 and 1, [N, D].
        walk: The result of ``build_random_walk``.
        allocator: Stores the result and each step of the walk.

    Returns:
        The positions [N, D]. Those of one community point in the same direction.
    """
    transition_matrix, degree = walk
    x = allocator.concatenate_chunks(signs.shape, lambda rows: signs[rows] / np.sqrt(degree[rows, None]))
    x -= degree @ x / degree.sum()  # the stationary component
    for _ in range(_WALK_STEPS):
        x = _multiply_in_chunks(transition_matrix, x, allocator)
    for chunk in split_row_chunks(x):
        chunk /= np.linalg.norm(chunk, axis=1, keepdims=True).clip(min=1e-12)
    return x


def compute_structural_features(graph: Graph, *, use_edge_weight: bool) -> np.ndarray:
    """Return each node's position, its log degree and its neighbors' mean log degree: float32 [N, 130].

    The signs are a hash of the node's id, so it keeps about the same features when the graph is reordered or grows.

    Args:
        graph: The graph. Its ``allocator`` stores the result.
        use_edge_weight: Whether to use the graph's ``edge_weight``, if it has one.
    """
    walk = build_random_walk(graph.get_adjacency(use_edge_weight))
    positions = compute_positions(_hash_to_signs(graph.node_names), walk, allocator=graph.allocator)
    log_degree = np.log(walk.degree)
    degree_features = np.column_stack([log_degree, walk.transition_matrix @ log_degree])
    del walk
    return graph.allocator.concatenate_chunks(
        positions.shape, lambda rows: np.hstack([positions[rows], degree_features[rows]])
    )


def replace_with_structural_features(graph: Graph, *, use_edge_weight: bool) -> Graph:
    """Return a copy of ``graph`` whose features are replaced by ``compute_structural_features``."""
    graph = copy.copy(graph)
    graph.x = compute_structural_features(graph, use_edge_weight=use_edge_weight)
    graph.feature_names = STRUCTURAL_FEATURE_NAMES
    graph.column_types = None
    return graph


def _hash_to_signs(node_names: np.ndarray) -> np.ndarray:
    """Return the 128 bits of each name's hash as -1 and 1: int8 [N, 128]."""
    digests = b"".join(xxhash.xxh3_128_digest(name.encode(errors="replace")) for name in node_names)
    return np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(len(node_names), -1).view(np.int8) * 2 - 1


def _multiply_in_chunks(matrix: sp.csr_array, x: np.ndarray, allocator: ArrayAllocator) -> np.ndarray:
    """SciPy releases the GIL, and a row's sum does not depend on its chunk."""
    result = allocator.zeros(x.shape, np.result_type(matrix.dtype, x.dtype))

    def multiply_rows(rows: slice) -> None:
        for start in range(rows.start, rows.stop, _CHUNK_ROWS):
            chunk = slice(start, min(start + _CHUNK_ROWS, rows.stop))
            result[chunk] = matrix[chunk] @ x

    with RangePool() as pool:
        pool.map_ranges(multiply_rows, np.diff(matrix.indptr))
    return result
