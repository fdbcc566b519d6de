"""DwGCL's topology information gain (TIG): how much label information reaches each node of the full graph."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from partgcl.data.checks import Features
from partgcl.ops.normalization import AdjacencyNormalization, normalize_adjacency
from partgcl.ops.propagation import estimate_propagation_bytes, iterate_hops
from partgcl.ops.row_storage import select_compute_device
from partgcl.preprocessing.scaling import to_dense
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator, split_row_chunks

_ERROR_TOLERANCE = 1e-7
"""The L1 error per class that determines the iteration count in the worst case."""
_CONVERGENCE_TOLERANCE = 2e-6
"""The iteration stops early if the L1 change per class between two checks is below this."""
_MAX_ITERATIONS = 200
_ITERATIONS_PER_CHECK = 8
_CHECK_TABLE_COUNT = 2
"""The difference between two iterates, and the restart term, which has at most one entry per node."""


def build_class_distributions(nodes: np.ndarray, classes: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Return the float32 matrix whose column c is the uniform distribution over the labeled nodes of class c.

    Args:
        nodes: The ids [L] of the labeled nodes.
        classes: Their classes [L].
        shape: (N, K).
    """
    return sp.csr_array((1 / np.bincount(classes)[classes], (nodes, classes)), shape=shape, dtype=np.float32)


def compute_group_pagerank(
    adjacency: sp.csr_array,
    class_distributions: sp.csr_array,
    restart_probability: float,
    allocator: ArrayAllocator = IN_MEMORY,
    budget: MemoryBudget | None = None,
) -> np.ndarray:
    """Return a personalized PageRank for each class, float32 [N, K], by power iteration.

    Args:
        adjacency: Symmetric [N, N].
        class_distributions: The restart distributions [N, K], from ``build_class_distributions``.
        restart_probability: The restart probability per step.
        allocator: Stores the iterates on a CPU.
        budget: The iterations run on its device if they fit. Default: on the CPU.
    """
    normalization = AdjacencyNormalization(0, 1, self_loop_weight=0, scale=1 - restart_probability)
    transition_matrix = normalize_adjacency(adjacency, normalization)
    # A column's change is at most 2 in L1 norm, and each iteration multiplies it by 1 - restart.
    iteration_count = (
        math.ceil(math.log(_ERROR_TOLERANCE / 2) / math.log1p(-restart_probability)) if restart_probability < 1 else 0
    )
    class_count = class_distributions.shape[1]
    byte_count = estimate_propagation_bytes(adjacency, class_count, _CHECK_TABLE_COUNT)
    device = select_compute_device(byte_count, budget, allocator)
    restart = restart_probability * class_distributions.tocoo()
    restart_indices = torch.from_numpy(np.ravel_multi_index(restart.coords, restart.shape)).to(device)
    restart_values = torch.from_numpy(restart.data).to(device, torch.float32)

    checked = torch.from_numpy(to_dense(class_distributions, allocator=allocator)).to(device)
    hops = iterate_hops(transition_matrix, checked, allocator)
    for _ in range(0, min(iteration_count, _MAX_ITERATIONS), _ITERATIONS_PER_CHECK):
        for _ in range(_ITERATIONS_PER_CHECK):
            pagerank = next(hops)
            pagerank.view(-1).index_add_(0, restart_indices, restart_values)
        change = _compute_max_l1_distance(pagerank, checked)
        checked.copy_(pagerank)
        if change < _CONVERGENCE_TOLERANCE:
            break  # a fast-mixing graph converges long before the worst-case bound
    return checked.cpu().numpy()


def _compute_max_l1_distance(left: Tensor, right: Tensor) -> float:
    """Return the largest L1 distance between corresponding columns of two tensors [N, K]."""
    chunk_pairs = zip(split_row_chunks(left), split_row_chunks(right), strict=True)
    distances = [(left_chunk - right_chunk).abs_().sum(dim=0) for left_chunk, right_chunk in chunk_pairs]
    return float(torch.stack(distances).sum(dim=0).max())


def compute_prototype_similarity(
    x: Features, class_distributions: sp.csr_array, allocator: ArrayAllocator = IN_MEMORY
) -> np.ndarray:
    """Return ``(1 + cosine similarity) / 2`` [N, K] between each node's features and each class's mean features.

    Args:
        x: The features [N, F].
        class_distributions: The class distributions [N, K], from ``build_class_distributions``.
        allocator: Stores the result.
    """
    prototypes = normalize(class_distributions.T @ x).T  # [F, K]
    return allocator.map_row_chunks(lambda rows: (1 + to_dense(normalize(rows) @ prototypes).clip(-1, 1)) / 2, x)


def compute_information_gain(z: np.ndarray, conflict_weight: float) -> np.ndarray:
    """Return the TIG [N] of ``z`` [N, K]: a row's maximum, minus ``conflict_weight`` times the mean of the rest."""
    row_max = z.max(axis=1)
    return row_max - conflict_weight * (z.sum(axis=1) - row_max) / (z.shape[1] - 1)


def compute_node_weights(information_gain: np.ndarray, min_weight: float, max_weight: float) -> np.ndarray:
    """Return weights [N] that decrease with the rank of a node's information gain, by cosine annealing.

    Args:
        information_gain: The TIG [N].
        min_weight: The limit of the weight at the highest rank.
        max_weight: The weight of the node with the lowest TIG.
    """
    node_count = len(information_gain)
    weights = np.empty(node_count, dtype=np.float32)
    weights[information_gain.argsort(kind="stable")] = (1 + np.cos(np.pi * np.arange(node_count) / node_count)) / 2
    return min_weight + (max_weight - min_weight) * weights


def scale_columns_by_max(z: np.ndarray, allocator: ArrayAllocator = IN_MEMORY) -> np.ndarray:
    """Divide each column of ``z`` [N, K] by its maximum, if that is positive. ``allocator`` stores the result."""
    column_max = z.max(axis=0)
    divisors = np.where(column_max > 0, column_max, 1)
    return allocator.map_row_chunks(lambda rows: rows / divisors, z)
