"""The default engine: METIS, on a coarsened graph where it would be slow on the input."""

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.config import PartitionConfig
from partgcl.partitioners.metis import call_metis

# k-way METIS uses its seed only during coarsening, which it skips for smaller parts. The ids are then permuted instead.
_MIN_NODES_PER_PART_FOR_SEED = 64
# On fewer edges, METIS takes about as long as loading the compiled loops.
_MIN_MULTILEVEL_EDGES = 1 << 19
# Smaller parts leave no room for clusters.
_MIN_MULTILEVEL_PART_SIZE = 8
# With large parts and a low mean degree, as on a mesh, k-way METIS takes linear time and is the faster one.
_MIN_LARGE_PART_SIZE = 200
_MAX_LOW_DEGREE = 32


def run_metis(adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator) -> np.ndarray:
    """Return each node's group id [N], for at most ``num_parts`` balanced groups with a low edge cut.

    See ``api.Engine`` for the arguments.
    """
    num_nodes = adjacency.shape[0]
    if not config.recursive and is_multilevel_faster(num_nodes, adjacency.nnz // 2, num_parts):
        from partgcl.partitioners.multilevel import partition_multilevel  # deferred, because it imports Numba

        return partition_multilevel(adjacency, num_parts, rng)
    node_perm = np.arange(num_nodes)
    if num_nodes < _MIN_NODES_PER_PART_FOR_SEED * num_parts:
        node_perm = rng.permutation(node_perm)
        adjacency = adjacency[node_perm][:, node_perm]
    groups = np.empty_like(node_perm)
    groups[node_perm] = call_metis(adjacency, num_parts, use_recursive=config.recursive, rng=rng)
    return groups


def is_multilevel_faster(num_nodes: int, num_edges: int, num_parts: int) -> bool:
    """Return whether ``partition_multilevel`` is expected to be faster than k-way METIS, even on one thread."""
    part_size = num_nodes / num_parts
    if num_edges < _MIN_MULTILEVEL_EDGES or part_size < _MIN_MULTILEVEL_PART_SIZE:
        return False
    return part_size < _MIN_LARGE_PART_SIZE or 2 * num_edges > _MAX_LOW_DEGREE * num_nodes
