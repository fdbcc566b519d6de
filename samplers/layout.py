"""Renumbers a graph so that each part is a contiguous range of nodes and of edges."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from partgcl.runtime.jit import jit_compile
from partgcl.samplers.sorting import sort_with_permutation

SparseFormat = Literal["csr", "csc"]

_MAX_UINT16_PARTS = 1 << 16


@dataclass(frozen=True)
class Layout:
    """The renumbered graph, with the fields of PyG's ``ClusterData.partition``.

    A *position* is a node's or edge's index in the new order. Edges are grouped by their *major* endpoint, which is
    the source (csr) or the target (csc); the other one is the *minor* endpoint. Cut edges are included.

    Attributes:
        indptr: [N + 1]. The node at position i is the major endpoint of the edges ``indptr[i]:indptr[i + 1]``.
        index: [E]. The position of each edge's minor endpoint.
        partptr: [P + 1]. Part i has the node positions ``partptr[i]:partptr[i + 1]``.
        node_perm: [N]. The original index of the node at each position.
        edge_perm: [E]. The original index of the edge at each position.
        sparse_format: ``"csr"`` or ``"csc"``.
    """

    indptr: Tensor
    index: Tensor
    partptr: Tensor
    node_perm: Tensor
    edge_perm: Tensor
    sparse_format: SparseFormat


def build_layout(edge_index: np.ndarray, assignment: np.ndarray, num_parts: int, sparse_format: SparseFormat) -> Layout:
    """Sort the nodes by part, and the edges by the positions of their major and minor endpoints.

    Args:
        edge_index: The edges, int32 or int64 [2, E]. Node ids must be in 0..N-1; they are not checked.
        assignment: Each node's part id [N]. Part ids must be in 0..P-1; they are not checked.
        num_parts: The number of parts, P.
        sparse_format: Group the edges by source (csr) or by target (csc).
    """
    major_row = get_major_row(sparse_format)
    major_ids = np.ascontiguousarray(edge_index[major_row])
    minor_ids = np.ascontiguousarray(edge_index[1 - major_row])
    num_nodes = len(assignment)
    position_bits = (num_nodes - 1).bit_length()

    sorted_part_ids, node_perm = sort_with_permutation(assignment.astype(np.int64), num_parts.bit_length())
    node_positions = np.empty(num_nodes, np.uint32)
    node_positions[node_perm] = np.arange(num_nodes)

    edge_keys = np.empty(len(major_ids), np.int64)
    padded_degrees = np.zeros(num_nodes + 1, np.int64)  # the leading zero makes the cumulative sum an indptr
    _fill_edge_keys(major_ids, minor_ids, node_positions, position_bits, edge_keys, padded_degrees[1:])
    index, edge_perm = sort_with_permutation(edge_keys, 2 * position_bits)
    index &= (1 << position_bits) - 1  # reduces each key to its minor position
    return Layout(
        indptr=torch.from_numpy(padded_degrees.cumsum()),
        index=torch.from_numpy(index),
        partptr=torch.from_numpy(sorted_part_ids.searchsorted(np.arange(num_parts + 1))),
        node_perm=torch.from_numpy(node_perm),
        edge_perm=torch.from_numpy(edge_perm),
        sparse_format=sparse_format,
    )


def get_major_row(sparse_format: SparseFormat) -> int:
    """Return the row of ``edge_index`` that contains the major endpoints."""
    return 0 if sparse_format == "csr" else 1


def compute_minor_part_ids(layout: Layout) -> np.ndarray:
    """Return the part id [E] of each edge's minor endpoint. Reading these dominates a merge, so the dtype is narrow."""
    num_parts = len(layout.partptr) - 1
    dtype = np.uint16 if num_parts <= _MAX_UINT16_PARTS else np.uint32
    node_part_ids = np.arange(num_parts, dtype=dtype).repeat(np.diff(layout.partptr.numpy()))  # [N]
    return node_part_ids.take(layout.index.numpy())


@jit_compile
def _fill_edge_keys(
    major_ids: np.ndarray,
    minor_ids: np.ndarray,
    node_positions: np.ndarray,
    position_bits: int,
    edge_keys: np.ndarray,
    degrees: np.ndarray,
) -> None:
    """Fill ``edge_keys`` [E] with both endpoints' positions, and count each position's edges in ``degrees`` [N]."""
    for edge in range(len(edge_keys)):
        major_position = node_positions[np.uint64(major_ids[edge])]
        edge_keys[edge] = np.int64(major_position) << position_bits | node_positions[np.uint64(minor_ids[edge])]
        degrees[major_position] += 1
