"""Multilevel partitioning: parallel coarsening, METIS on the coarsest graph, and parallel refinement.

METIS coarsens by matching, which at best halves the nodes and removes few edges of a graph with hubs, and its k-way
mode repeats a serial bisection of at least 30 nodes per part. Label propagation reaches a graph of a few nodes per
part in two or three levels, and only that graph's heaviest edges are given to METIS.
"""

import math

import numpy as np
import scipy.sparse as sp

from partgcl.data.edges import iterate_row_blocks
from partgcl.partitioners.coarsening import cluster_nodes
from partgcl.partitioners.level import Level
from partgcl.partitioners.metis import call_metis
from partgcl.partitioners.refinement import refine_parts
from partgcl.runtime.threads import RangePool

_MAX_PART_SIZE_RATIO = 1.03  # the default of k-way METIS
_MIN_CLUSTERS_PER_PART = 4
_MIN_CLUSTER_COUNT = 1000
_MAX_CLUSTER_GROWTH = 16
"""A cluster has at most this multiple of the mean node size of its level."""
_MAX_COARSEST_RATIO = 4
"""Coarsening stops when the mean node size is the maximum cluster size divided by this value."""
_MAX_REMAINING_NODE_FRACTION = 0.9
_MIN_KEPT_EDGES_PER_NODE = 8
_MIN_KEPT_EDGE_FRACTION = 0.02
_TIE_BREAKING_NOISE = 0.01


def partition_multilevel(adjacency: sp.csr_array, num_parts: int, rng: np.random.Generator) -> np.ndarray:
    """Return each node's part, int32 [N], with at most 1.03 times the mean size. It is the same for any thread count.

    See ``api.Engine`` for the arguments. Like METIS, it can leave a part empty.
    """
    mean_size = adjacency.shape[0] / num_parts
    max_size = max(math.ceil(mean_size), int(_MAX_PART_SIZE_RATIO * mean_size))
    with RangePool() as pool:
        level, finer_levels = _coarsen(Level.from_adjacency(adjacency, pool), num_parts, rng)
        edge_budget = max(_MIN_KEPT_EDGES_PER_NODE * level.num_nodes, int(_MIN_KEPT_EDGE_FRACTION * adjacency.nnz / 2))
        parts = call_metis(
            _sparsify(level, edge_budget, rng), num_parts, use_recursive=True, rng=rng, node_sizes=level.node_sizes
        )
        parts = refine_parts(level, parts.astype(np.int32), num_parts, max_size, rng)
        while finer_levels:
            level, clusters = finer_levels.pop()
            parts = refine_parts(level, parts[clusters], num_parts, max_size, rng)
    return parts


def _coarsen(level: Level, num_parts: int, rng: np.random.Generator) -> tuple[Level, list[tuple[Level, np.ndarray]]]:
    """Return the coarsest level, and each finer level with its nodes' indices in the next one, finest first."""
    input_node_count = level.num_nodes
    min_cluster_count = max(_MIN_CLUSTERS_PER_PART * num_parts, _MIN_CLUSTER_COUNT)
    finer_levels: list[tuple[Level, np.ndarray]] = []
    while True:
        max_size = min(input_node_count // min_cluster_count, _MAX_CLUSTER_GROWTH * input_node_count // level.num_nodes)
        clusters = cluster_nodes(level, max_size, rng)
        finer_levels.append((level, clusters))
        level = level.contract(clusters)
        has_stalled = level.num_nodes > _MAX_REMAINING_NODE_FRACTION * len(clusters)
        if has_stalled or level.num_nodes <= _MAX_COARSEST_RATIO * min_cluster_count:
            return level, finer_levels


def _sparsify(level: Level, edge_budget: int, rng: np.random.Generator) -> sp.csr_array:
    """Return the symmetric matrix of the ``edge_budget`` edges that are heaviest relative to their endpoints' sizes."""
    indptr = level.indptr.astype(sp.get_index_dtype(maxval=len(level.indices)))  # SciPy would widen the indices
    shape = (level.num_nodes, level.num_nodes)
    size_roots = np.sqrt(level.node_sizes, dtype=np.float32)
    kept = [np.empty(0, dtype) for dtype in (np.float32, np.float32, np.int32, np.int32)]
    for rows, block in iterate_row_blocks(sp.csr_array((level.weights, level.indices, indptr), shape=shape)):
        upper = sp.triu(block, rows.start)
        sources = upper.row + np.int32(rows.start)
        scores = upper.data / (size_roots[sources] * size_roots[upper.col])
        scores *= 1 + _TIE_BREAKING_NOISE * rng.random(len(scores), np.float32)
        kept = [np.concatenate(pair) for pair in zip(kept, (scores, upper.data, sources, upper.col), strict=True)]
        scores = kept[0]
        if len(scores) > edge_budget:
            is_kept = scores >= np.partition(scores, -edge_budget)[-edge_budget]
            kept = [array[is_kept] for array in kept]
    _, weights, sources, targets = kept
    upper = sp.csr_array((weights, (sources, targets)), shape=shape)
    return upper + upper.T
