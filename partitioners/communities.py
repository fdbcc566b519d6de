"""Community detection engines, whose groups have any count and size. See ``api.Engine`` for the arguments."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.config import PartitionConfig

_MAX_LABEL_PROPAGATION_ITERATIONS = 20

if sys.platform == "darwin":  # networkit and torch each bundle an OpenMP runtime, and the second to load would abort
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")


def run_louvain(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's community id [N], computed by networkit's Louvain implementation (PLM)."""
    from networkit.community import PLM

    return _run_networkit_detector(adjacency, rng, lambda graph: PLM(graph, gamma=config.resolution, par="none"))


def run_label_propagation(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's community id [N], computed by networkit's label propagation (PLP)."""
    from networkit.community import PLP

    return _run_networkit_detector(
        adjacency, rng, lambda graph: PLP(graph, maxIterations=_MAX_LABEL_PROPAGATION_ITERATIONS)
    )


def run_python_louvain(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's community id [N], computed by python-louvain."""
    import networkx as nx
    from community import community_louvain

    graph = nx.from_scipy_sparse_array(adjacency.astype(np.int64))
    communities = community_louvain.best_partition(graph, random_state=int(rng.integers(2**32)))
    return np.array([communities[node] for node in range(adjacency.shape[0])])


def run_connected_components(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's connected component id [N]."""
    _, component_ids = sp.csgraph.connected_components(adjacency, directed=False)
    return component_ids


def _run_networkit_detector(
    adjacency: sp.csr_array, rng: np.random.Generator, create_detector: Callable[[Any], Any]
) -> np.ndarray:
    """Run a networkit community detector reproducibly, and return each node's community id [N].

    A detector is deterministic only on one thread, and networkit's seed is global state. So the detector visits
    nodes and breaks ties in id order, and the randomness comes from permuting the ids with ``rng``.
    """
    import networkit as nk

    permuted_ids = rng.permutation(adjacency.shape[0])
    edges = sp.triu(adjacency)  # each edge once: networkit would count both directions
    previous_thread_count = nk.getMaxNumberOfThreads()
    nk.setNumberOfThreads(1)
    try:
        graph = nk.Graph(len(permuted_ids), weighted=adjacency.dtype != bool)
        graph.addEdges(
            (
                edges.data.astype(np.float64),
                (permuted_ids[edges.row].astype(np.uint64), permuted_ids[edges.col].astype(np.uint64)),
            )
        )
        communities = create_detector(graph).run().getPartition()
    finally:
        nk.setNumberOfThreads(previous_thread_count)
    return np.asarray(communities.getVector(), dtype=np.int64)[permuted_ids]
