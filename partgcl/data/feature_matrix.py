"""Converts an array to a graph: an adjacency matrix, or a feature matrix, whose graph has no edges."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.graph import Graph
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

_MIN_MATRIX_SIZE = 3


def resembles_adjacency(matrix: Any) -> bool:
    """Return whether a dense matrix is square and symmetric or zero on its diagonal, which features are not."""
    if (
        np.ndim(matrix) != 2
        or not _MIN_MATRIX_SIZE <= len(matrix) == matrix.shape[1]
        or matrix.dtype.kind not in "biuf"
    ):
        return False
    diagonal = matrix.diagonal()
    if np.count_nonzero(matrix) == np.count_nonzero(diagonal):  # one-hot features
        return False
    # A small matrix may be symmetric by chance.
    has_evidence = len(matrix) > _MIN_MATRIX_SIZE + 1 or (diagonal == diagonal[0]).all()
    return not diagonal.any() or bool(has_evidence and np.allclose(matrix, matrix.T))


def convert_array(array: Any, file_format: str | None, allocator: ArrayAllocator = IN_MEMORY) -> Graph:
    """Return the graph of an adjacency matrix, or of a feature matrix. Without a ``file_format``, its values decide."""
    if file_format == "matrix" or (file_format is None and not sp.issparse(array) and resembles_adjacency(array)):
        graph = Graph.from_adjacency(array)
        if file_format is None:
            graph.notes = (
                "the array is read as an adjacency matrix; if it contains features, set the format to table",
            )
        return graph
    graph = build_edgeless_graph(array, allocator=allocator)
    if file_format is None and array.shape == (graph.num_nodes, graph.num_nodes):
        graph.notes += ("the array is read as features; if it is an adjacency matrix, set the format to matrix",)
    return graph


def build_edgeless_graph(x: Any, y: Any = None, allocator: ArrayAllocator = IN_MEMORY) -> Graph:
    """Return a graph without edges that has one node per row of ``x`` [N, F], and the optional labels ``y`` [N]."""
    graph = Graph(np.empty((2, 0), dtype=np.int64), x=x, y=y, allocator=allocator)
    is_possible_edge_index = x.dtype.kind in "iu" and 2 in x.shape
    if is_possible_edge_index:
        graph.notes = ("each row of the array is read as a node; if it contains edges, set the format to edges",)
    return graph
