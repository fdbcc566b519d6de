"""Runs a built-in or custom partitioner."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from partgcl.data.checks import to_int64_array
from partgcl.data.graph import Graph
from partgcl.data.sources import ensure_graph
from partgcl.data.split import get_train_mask
from partgcl.errors import InputError
from partgcl.partitioners import cache
from partgcl.partitioners.assignment import Partition, check_assignment
from partgcl.partitioners.balance import split_and_pack
from partgcl.partitioners.config import PartitionConfig, Partitioner, PartitionerName, check_num_parts
from partgcl.partitioners.metis import quantize_edge_weights

if TYPE_CHECKING:
    from torch_geometric.data import Data

Engine = Callable[[sp.csr_array, int, PartitionConfig, np.random.Generator], np.ndarray]
"""A built-in partitioner: ``(adjacency, num_parts, config, rng)`` to each node's group id [N].

``adjacency`` [N, N] is symmetric, has no self-loops or duplicate edges, and is boolean or has integer weights.
The groups may have any count and size; ``split_and_pack`` turns them into ``num_parts`` balanced parts.
"""

# Engines are "module:function" strings, so that only the selected one is imported.
PARTITIONERS: dict[PartitionerName, str] = {
    "metis": "metis_engine:run_metis",
    "kaminpar": "kaminpar:run_kaminpar",
    "louvain": "communities:run_louvain",
    "python-louvain": "communities:run_python_louvain",
    "lpa": "communities:run_label_propagation",
    "graclus": "graclus:run_graclus",
    "components": "communities:run_connected_components",
    "random": "random_assignment:run_random_assignment",
}


def partition(
    data: "Data | Graph",
    num_parts: int,
    partitioner: Partitioner = "metis",
    seed: int = 0,
    *,
    recursive: bool = False,
    resolution: float = 1.0,
    weighted_cut: bool = False,
    balance_train: bool = False,
    cache_dir: str | PathLike[str] | None = None,
) -> Partition:
    """Split a graph into exactly ``num_parts`` non-empty parts, each at most twice the mean part size.

    Args:
        data: The graph. The partitioner receives a symmetric copy without self-loops or duplicate edges.
        num_parts: The number of parts, from 1 to N.
        partitioner: The name of a built-in partitioner, or a function ``(adjacency, num_parts, rng)`` that returns
            each node's group id [N]; the groups of either are then balanced. An array of each node's part id [N],
            or a ``Partition``, is used unchanged.
        seed: The random seed. The same seed gives the same partition.
        recursive: ``metis`` only: use recursive bisection instead of k-way partitioning.
        resolution: ``louvain`` only: a higher value gives more and smaller communities before balancing.
        weighted_cut: Minimize the total ``edge_weight`` of the cut edges instead of their count.
        balance_train: Give every part the same number of training nodes, to within one.
        cache_dir: The directory that caches a built-in partitioner's result, keyed by a hash of the graph and all
            settings. Default: no cache.
    """
    config = PartitionConfig(
        partitioner=partitioner,
        recursive=recursive,
        resolution=resolution,
        weighted_cut=weighted_cut,
        balance_train=balance_train,
        seed=seed,
    )
    graph = ensure_graph(data, edges_only=True)
    check_num_parts(num_parts, graph.num_nodes)
    return load_or_compute_partition(graph, num_parts, config, cache_dir)


def load_or_compute_partition(
    graph: Graph, num_parts: int, config: PartitionConfig, cache_dir: str | PathLike[str] | None
) -> Partition:
    """Return the result of ``compute_partition``, cached in ``cache_dir`` if that is set.

    Only built-in partitioners are cached.
    """
    if cache_dir is None or not isinstance(config.partitioner, str):
        return compute_partition(graph, num_parts, config)
    settings = cache.serialize_settings(graph, num_parts, config)
    path = cache.get_entry_path(Path(cache_dir).expanduser(), graph, settings)
    return cache.load_or_compute(path, graph, settings, partial(compute_partition, graph, num_parts, config))


def compute_partition(graph: Graph, num_parts: int, config: PartitionConfig) -> Partition:
    """Partition ``graph`` without using the cache. ``num_parts`` must have passed ``check_num_parts``."""
    settings = cache.serialize_settings(graph, num_parts, config)
    return Partition.of(graph, compute_assignment(graph, num_parts, config), num_parts, settings)


def compute_assignment(graph: Graph, num_parts: int, config: PartitionConfig) -> np.ndarray:
    """Return each node's part id [N]. Cheaper than ``compute_partition``, which also measures the edge cut."""
    partitioner = config.partitioner
    if isinstance(partitioner, Partition):
        if partitioner.num_parts != num_parts:
            raise InputError(f"num_parts={num_parts}, but the given Partition has {partitioner.num_parts} parts.")
        partitioner = partitioner.assignment
    if not isinstance(partitioner, str) and not callable(partitioner):
        return check_assignment(partitioner, graph.num_nodes, num_parts)
    if num_parts == 1:
        return np.zeros(graph.num_nodes, dtype=np.int64)

    adjacency = quantize_edge_weights(graph.weighted_adjacency) if config.weighted_cut else graph.adjacency
    rng = np.random.default_rng(config.seed)
    if isinstance(partitioner, str):
        engine: Engine = resolve_name(f"partgcl.partitioners.{PARTITIONERS[partitioner]}")
        groups = engine(adjacency, num_parts, config, rng)
    else:
        groups = to_int64_array("The partitioner's result", partitioner(adjacency.copy(), num_parts, rng))
        if groups.shape != (graph.num_nodes,):
            raise InputError(
                f"The partitioner must return a group id for each of {graph.num_nodes:,} nodes, "
                f"but its result has shape {list(groups.shape)}."
            )

    assignment = split_and_pack(adjacency, groups, num_parts, rng)
    if config.balance_train:
        from partgcl.partitioners.train_balance import balance_training_nodes

        assignment = balance_training_nodes(adjacency, assignment, num_parts, get_train_mask(graph))
    return assignment
