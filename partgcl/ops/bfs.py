"""Multi-source breadth-first search with one bit per source (Then et al., VLDB 2014)."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import CPU, can_use_host_kernels
from partgcl.runtime.jit import jit_compile

UNREACHED = -1

_MAX_HOPS = 30_000
_BITSET_SIZE = 64


def compute_hop_counts(adjacency: SparseMatrix, sources: Tensor, depth: int | None = None) -> Tensor:
    """Return the shortest-path length in hops from each source to each node.

    Args:
        adjacency: A symmetric graph [N, N] with positive weights, which are ignored.
        sources: Node indices [S].
        depth: The maximum number of hops to search. Default: no limit; that search always runs on the host.

    Returns:
        An int16 tensor [S, N], with ``UNREACHED`` for nodes that are not within ``depth`` hops.
    """
    if can_use_host_kernels(sources.device):
        return _search_with_bitsets(adjacency, sources, _MAX_HOPS if depth is None else depth)
    if depth is None:
        return _search_with_bitsets(adjacency.remove_zeros().to(CPU), sources.cpu(), _MAX_HOPS).to(sources.device)

    reached = torch.eq(torch.arange(adjacency.shape[0], device=sources.device)[:, None], sources).float()  # [N, S]
    reached_level_count = reached.clone()  # for how many of the levels 0..depth a node is within reach
    for _ in range(depth):
        reached = (adjacency @ reached).add_(reached).sign_()
        reached_level_count += reached
    hop_counts = (depth + 1 - reached_level_count).masked_fill_(reached == 0, UNREACHED)
    return hop_counts.T.to(torch.int16, memory_format=torch.contiguous_format)


def _search_with_bitsets(adjacency: SparseMatrix, sources: Tensor, depth: int) -> Tensor:
    hop_counts = np.full((len(sources), adjacency.shape[0]), UNREACHED, dtype=np.int16)
    csr = adjacency.pattern.compressed
    _run_bitset_bfs(csr.indptr.numpy(), csr.indices.numpy(), sources.numpy(), depth, hop_counts)
    return torch.from_numpy(hop_counts)


@jit_compile
def _run_bitset_bfs(
    indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray, depth: int, hop_counts: np.ndarray
) -> None:
    """Fill ``hop_counts`` [S, N], 64 sources at a time. Bit b of each bitset stands for ``sources[start + b]``."""
    num_nodes = hop_counts.shape[1]
    one = np.uint64(1)
    visited_bits = np.empty(num_nodes, np.uint64)  # indexed by node
    incoming_bits = np.zeros(num_nodes, np.uint64)  # indexed by node: the sources that arrive at this level
    frontier_bits = np.empty(num_nodes, np.uint64)  # indexed like `frontier`: the sources to pass on
    frontier = np.empty(num_nodes, np.int64)
    candidates = np.empty(num_nodes + 1, np.int64)  # the nodes that have incoming bits
    for start in range(0, len(sources), _BITSET_SIZE):
        visited_bits[:] = 0
        candidate_count = 0
        for bit, source in enumerate(sources[start : start + _BITSET_SIZE]):
            candidates[candidate_count] = source
            candidate_count += incoming_bits[source] == 0
            incoming_bits[source] |= one << np.uint64(bit)

        # Both lists are appended to by writing unconditionally and adding a condition to the length, because a
        # branch would often be mispredicted.
        for level in range(depth + 1):
            frontier_size = 0
            for node in candidates[:candidate_count]:
                new_bits = incoming_bits[node] & ~visited_bits[node]
                incoming_bits[node] = 0
                frontier[frontier_size] = node
                frontier_bits[frontier_size] = new_bits
                visited_bits[node] |= new_bits
                frontier_size += new_bits != 0
                while new_bits:
                    hop_counts[start + np.int64(trailing_zeros(new_bits)), node] = level
                    new_bits &= new_bits - one
            if frontier_size == 0 or level == depth:
                break
            candidate_count = 0
            for i in range(frontier_size):
                for neighbor in indices[indptr[frontier[i]] : indptr[frontier[i] + 1]]:
                    candidates[candidate_count] = neighbor
                    candidate_count += incoming_bits[neighbor] == 0
                    incoming_bits[neighbor] |= frontier_bits[i]
