"""Fits batches into the memory budget."""

import numpy as np

from partgcl.data import Graph
from partgcl.errors import InputError
from partgcl.methods import MemoryEstimate, MethodConfig
from partgcl.partitioners import Partition
from partgcl.runtime.available_memory import measure_available_bytes
from partgcl.runtime.memory import format_size, parse_size
from partgcl.training.config import MAX_DEFAULT_BATCH_NODES, RunConfig

_MAX_PART_IMBALANCE = 2
"""No partitioner makes a part larger than this multiple of the mean."""
_GPU_FIXED_BYTES = 200_000_000
"""cuBLAS's workspaces, 32 MiB for each of two passes on two streams, a sparse product's chunk, and rounding."""
_GPU_BYTES_PER_EDGE = 200
"""A fixed-shape step keeps the edges that it has removed, pads them by up to half, and sorts them."""
_GPU_BLOCK_FACTOR = 16
"""A GPU is underused unless the smallest blocks have this many times more rows."""
_GPU_MAX_DEFAULT_BATCH_NODES = 14_000
"""The largest batch size at which supervised accuracy was compared with that of the CPU's default."""


def estimate_step_memory(config: MethodConfig, graph: Graph, run: RunConfig) -> MemoryEstimate:
    """Return the memory of a step on the training ``graph``, on the device of ``run``."""
    from partgcl.runtime.device import resolve_device

    estimate = config.estimate_memory(graph)
    if resolve_device(run.device).type == "cpu":
        return estimate
    return MemoryEstimate(
        fixed=estimate.fixed + _GPU_FIXED_BYTES,
        per_node=estimate.per_node + estimate.gpu_per_node,
        per_edge=estimate.per_edge + _GPU_BYTES_PER_EDGE,
        per_pair=estimate.per_pair * _GPU_BLOCK_FACTOR,
    )


def get_budget_bytes(run: RunConfig, local_world_size: int = 1) -> int:
    """Return the bytes that a step may use: ``run.memory``, or this process's share of what is free on the device."""
    if run.memory is not None:
        return parse_size("memory", run.memory)
    from partgcl.runtime.device import resolve_device

    return measure_available_bytes(resolve_device(run.device), local_world_size)


def compute_max_batch_nodes(estimate: MemoryEstimate, budget_bytes: int, graph: Graph) -> int:
    """Return the size of a batch of average-degree nodes that fits even if its parts are as large as they can be."""
    edges_per_node = 1 + graph.adjacency.nnz / graph.num_nodes
    bytes_per_node = estimate.estimate_minimum_bytes(1, edges_per_node) - estimate.fixed
    return max(1, int((budget_bytes - estimate.fixed) / bytes_per_node / _MAX_PART_IMBALANCE))


def get_max_default_batch_nodes(estimate: MemoryEstimate, run: RunConfig) -> int:
    """Return the default batch size on a large graph.

    On a GPU, each step has a fixed cost, so fewer and larger batches shorten an epoch. With a B x B term, they would
    lengthen it: the pairs of an epoch cost N x B.
    """
    from partgcl.runtime.device import resolve_device

    if estimate.per_pair or resolve_device(run.device).type == "cpu":
        return MAX_DEFAULT_BATCH_NODES
    return _GPU_MAX_DEFAULT_BATCH_NODES


def check_one_part_fits(estimate: MemoryEstimate, budget_bytes: int, graph: Graph, num_parts: int) -> None:
    """Raise ``InputError`` if an average part exceeds the budget. This needs no partition, so it fails early."""
    node_counts = np.array([graph.num_nodes / num_parts])
    _check_batch_fits(estimate, budget_bytes, node_counts, node_counts + graph.adjacency.nnz / num_parts)


def compute_spare_bytes(estimate: MemoryEstimate, budget_bytes: int, graph: Graph, partition: Partition, q: int) -> int:
    """Return the bytes that the most expensive batch of ``q`` parts leaves for blocks, or raise ``InputError``."""
    edge_counts = np.bincount(partition.assignment, np.diff(graph.adjacency.indptr) + 1, partition.num_parts)
    largest = np.argsort(-estimate.estimate_minimum_bytes(partition.sizes, edge_counts))[:q]
    node_counts = partition.sizes[largest]
    edge_counts = edge_counts[largest]
    _check_batch_fits(estimate, budget_bytes, node_counts, edge_counts)
    return int(budget_bytes - estimate.estimate_bytes_without_blocks(node_counts.sum(), edge_counts.sum()))


def _check_batch_fits(
    estimate: MemoryEstimate, budget_bytes: int, node_counts: np.ndarray, edge_counts: np.ndarray
) -> None:
    """The counts [q] are those of the batch's parts, the most expensive first."""
    required_bytes = estimate.estimate_minimum_bytes(node_counts.cumsum(), edge_counts.cumsum())
    if required_bytes[-1] <= budget_bytes:
        return
    max_q = np.count_nonzero(required_bytes <= budget_bytes)
    if max_q:
        remedy = f"q={max_q:,} would fit."
    elif estimate.fixed < budget_bytes:
        remedy = "Not even one part fits: raise partitions or memory."
    else:
        remedy = f"The model alone needs {format_size(estimate.fixed)}: reduce its width, or raise memory."
    raise InputError(
        f"A batch of q={len(node_counts):,} parts, with {node_counts.sum():,.0f} nodes, needs "
        f"{format_size(required_bytes[-1])}, and the memory budget is {format_size(budget_bytes)}. {remedy}"
    )
