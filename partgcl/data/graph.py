"""Defines ``Graph``, a validated graph in NumPy and SciPy arrays."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data.checks import (
    NUMERIC_DTYPE_KINDS,
    UNLABELED,
    check_declared_node_count,
    check_edges,
    encode_labels,
    to_edge_index,
    to_edge_weights,
    to_feature_matrix,
)
from partgcl.data.column_types import ColumnType
from partgcl.data.edges import Edges, iterate_internal_masks, iterate_row_blocks
from partgcl.errors import InputError
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator

MASK_NAMES = ("train_mask", "val_mask", "test_mask")


def make_sequential_ids(count: int, start: int = 0) -> np.ndarray:
    """Return ``count`` consecutive integers from ``start`` as an object array of strings, to use as ``Graph.ids``."""
    return np.array([str(number) for number in range(start, start + count)], dtype=object)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The preprocessing applied to a graph before training. A model reapplies it to each graph that it predicts on."""

    edge_weight_scale: float | None = None
    """The divisor of the edge weights, after negative values are clipped to 0. None if weights are not used."""
    weighted_structure: bool = False
    """Whether structural features are computed with the edge weights."""
    appended_structure: bool = False
    """Whether structural features are appended to the input features."""
    fitted: dict[str, Any] | None = None
    """The preprocessing state of a resumed run, if it cannot be fitted again."""


class Graph:
    """Validated edges, features and labels. It does not depend on torch.

    Args:
        edge_index: Integer node indices [2, E] or [E, 2].
        num_nodes: The node count N. Default: the row count of ``x`` or ``y``, otherwise the largest index plus 1.
        x: Dense or sparse features [N, F].
        y: Integer or string labels [N], or [N, C] for C label columns.
        attributes, synthetic, ids, allocator: Stored without validation; see below.

    Raises:
        InputError: If ``edge_index``, ``num_nodes``, ``x`` or ``y`` is invalid.

    Attributes:
        edges: ``edge_index`` and ``adjacency``, shared by all shallow copies of the graph.
        num_nodes: The node count N.
        x: float32 [N, F], dense or CSR, or None.
        y: int64 [N] with -1 for unlabeled nodes, or [N, C] for multi-label data, or None.
        attributes: Other arrays by name, such as ``edge_weight`` and the split masks.
        is_synthetic: Whether the graph was generated.
        ids: The user's id for each node, as Python strings [N], or None if nodes are identified by row index.
        class_names: The name of each class, if the labels were strings.
        feature_names: For a table, the name of each column; ``column=value`` for each value of a categorical one.
        column_types: For a table, how each of its columns became features.
        id_dtype: The NumPy type of the ids in the input, if they were typed integers.
        user_rows: For a store, whose nodes are sorted by part, each node's row index in the user's order [N].
        assignment: For a store, each node's part [N].
        reading: One line per input file that states how it was read: its dialect and the role of each column.
        notes: Messages for the user about what the reader inferred or dropped.
        recall: If an approximate nearest-neighbor search built the edges, the fraction of true neighbors it found.
        allocator: Allocates the arrays that are derived from the graph; memory-mapped for a store.
        preparation: Set once the graph has been prepared for training.
    """

    y: np.ndarray | None = None
    class_names: list[str] | None = None
    feature_names: list[str] | None = None
    column_types: dict[str, ColumnType] | None = None
    id_dtype: str | None = None
    user_rows: np.ndarray | None = None
    assignment: np.ndarray | None = None
    reading: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    recall: float | None = None
    preparation: Preparation | None = None

    def __init__(
        self,
        edge_index: Any,
        num_nodes: int | None = None,
        *,
        x: Any = None,
        y: Any = None,
        attributes: Mapping[str, np.ndarray] | None = None,
        is_synthetic: bool = False,
        ids: np.ndarray | None = None,
        allocator: ArrayAllocator = IN_MEMORY,
    ) -> None:
        edge_index = to_edge_index(edge_index)
        if num_nodes is None:
            num_nodes = _infer_node_count(edge_index, x, y)
        self.num_nodes = num_nodes
        self.x = None if x is None else to_feature_matrix(x, num_nodes, allocator=allocator)
        if y is not None:
            self.y, self.class_names = encode_labels(y, num_nodes)
        check_edges(edge_index, num_nodes)
        if x is None and y is None and ids is None:
            check_declared_node_count(num_nodes, edge_index.shape[1])
        self.edges = Edges(edge_index, num_nodes)
        self.allocator = allocator
        self.attributes = dict(attributes or {})
        self.is_synthetic = is_synthetic
        self.ids = ids

    @classmethod
    def from_adjacency(cls, matrix: Any, **graph_kwargs: Any) -> "Graph":
        """Return the graph of an adjacency matrix [N, N]. Its nonzeros become ``edge_weight`` unless all are 1."""
        if np.ndim(matrix) != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in NUMERIC_DTYPE_KINDS:
            raise InputError(
                "An adjacency matrix must be square and contain real numbers, but this one has shape "
                f"{list(np.shape(matrix))} and dtype {matrix.dtype}."
            )
        entries = sp.coo_array(matrix, dtype=np.float64, copy=True)
        entries.eliminate_zeros()
        graph = cls(np.stack(entries.coords), matrix.shape[0], **graph_kwargs)
        if (entries.data != 1).any():
            graph.attributes["edge_weight"] = entries.data
        return graph

    @property
    def node_names(self) -> np.ndarray:
        """``ids`` if set, otherwise each node's row index in the user's order, as strings [N]."""
        if self.ids is not None:
            return self.ids
        names = make_sequential_ids(self.num_nodes)
        return names if self.user_rows is None else names[self.user_rows]

    @property
    def typed_ids(self) -> np.ndarray | None:
        """``ids`` as ``id_dtype`` if each is such an integer, otherwise unchanged."""
        if self.ids is not None and self.id_dtype:
            with suppress(ValueError, OverflowError):
                integers = self.ids.astype(self.id_dtype)
                if np.array_equal(integers.astype(str), self.ids.astype(str)):
                    return integers
        return self.ids

    @property
    def is_stored(self) -> bool:
        """Whether the graph was read from a store."""
        return self.user_rows is not None

    @property
    def edge_index(self) -> np.ndarray:
        """The edges [2, E] as given: direction, duplicates and self-loops are preserved.

        It is int32 if the graph was read from a file. An int32 or int64 array is used without a copy.
        """
        return self.edges.index

    @property
    def adjacency(self) -> sp.csr_array:
        """The symmetric bool adjacency matrix [N, N]; see ``Edges.adjacency``. It is shared, so do not modify it."""
        return self.edges.adjacency

    @cached_property
    def weighted_adjacency(self) -> sp.csr_array:
        """``adjacency`` with float64 ``edge_weight``: duplicates are summed, then the larger direction is used."""
        weights = to_edge_weights(self.attributes.get("edge_weight"), self.edge_index.shape[1])
        directed = sp.csr_array((weights, tuple(self.edge_index)), shape=self.adjacency.shape)
        matrix = self.adjacency.astype(np.float64)
        if matrix.nnz:  # indexing by the entries of adjacency preserves edges of weight 0
            matrix.data = directed.maximum(directed.T)[self.adjacency.nonzero()]
        return matrix

    def get_adjacency(self, use_edge_weight: bool) -> sp.csr_array:
        """Return ``weighted_adjacency`` if ``use_edge_weight`` is set and there are weights, else ``adjacency``."""
        return self.weighted_adjacency if use_edge_weight and "edge_weight" in self.attributes else self.adjacency

    @property
    def num_edges(self) -> int:
        """The number of undirected edges, without self-loops or duplicates."""
        return self.adjacency.nnz // 2

    @property
    def num_features(self) -> int:
        """The column count of ``x``, or 0 if ``x`` is None."""
        return 0 if self.x is None else self.x.shape[1]

    @property
    def num_classes(self) -> int:
        """The number of distinct labels (of label columns, for multi-label data), or 0 if ``y`` is None."""
        if self.y is None:
            return 0
        return self.y.shape[1] if self.y.ndim == 2 else len(np.unique(self.y[self.y != UNLABELED]))

    def get_counts(self) -> dict[str, int]:
        """The four ``num_*`` values, under the keys that ``metrics.json`` and ``partgcl info --json`` use."""
        return {
            "nodes": self.num_nodes,
            "edges": self.num_edges,
            "features": self.num_features,
            "classes": self.num_classes,
        }

    @property
    def fingerprint(self) -> str:
        """A hash of ``adjacency``."""
        return self.edges.fingerprint

    def sample_edges(self, max_edges: int) -> np.ndarray:
        """Return the endpoints [2, E] of at most ``max_edges`` evenly spaced entries of ``adjacency``."""
        adjacency = self.adjacency
        sample_size = min(max_edges, adjacency.nnz)
        entry_indices = np.linspace(0, adjacency.nnz - 1, sample_size).round().astype(np.int64)
        source = adjacency.indptr.searchsorted(entry_indices, "right") - 1
        return np.stack([source, adjacency.indices[entry_indices]])

    def compute_cut_fraction(self, labels: np.ndarray) -> float:
        """Return the fraction of edges whose endpoints have different ``labels`` [N], or 0 if there are no edges."""
        cut_count = sum(np.count_nonzero(~mask) for _, mask in iterate_internal_masks(self.adjacency, labels))
        return float(cut_count / max(self.adjacency.nnz, 1))

    def compute_modularity(self, labels: np.ndarray) -> float:
        """Return Newman's modularity of the clustering ``labels`` [N], or 0 if there are no edges.

        It uses the edge weights if training does.
        """
        use_edge_weight = bool(self.preparation and self.preparation.edge_weight_scale)
        adjacency = self.get_adjacency(use_edge_weight)
        degrees = np.concatenate([block.sum(axis=1) for _, block in iterate_row_blocks(adjacency)])
        volumes = np.bincount(labels, weights=degrees)
        total_volume = volumes.sum()
        if total_volume == 0:
            return 0.0
        internal_weight = sum(block.data[mask].sum() for block, mask in iterate_internal_masks(adjacency, labels))
        return float(internal_weight / total_volume - volumes @ volumes / total_volume**2)

    def subgraph(self, node_mask: np.ndarray) -> "Graph":
        """Return the subgraph induced by ``node_mask`` [N], with its features, labels, masks and edge weights."""
        edge_mask = node_mask[self.edge_index].all(axis=0)
        attributes = {name: mask[node_mask] for name, mask in self._get_split_masks().items()}
        weights = self.attributes.get("edge_weight", ())
        if np.shape(weights)[:1] == edge_mask.shape:
            attributes["edge_weight"] = np.asarray(weights)[edge_mask]
        x = None if self.x is None else self.allocator.take_rows(self.x, np.flatnonzero(node_mask))
        y = None if self.y is None else self.allocator.take_rows(self.y, np.flatnonzero(node_mask))
        edge_index = (np.cumsum(node_mask, dtype=np.int32) - 1)[self.edge_index[:, edge_mask]]
        graph = Graph(
            edge_index,
            int(node_mask.sum()),
            x=x,
            y=y,
            attributes=attributes,
            is_synthetic=self.is_synthetic,
            allocator=self.allocator,
        )
        graph.feature_names = self.feature_names
        graph.column_types = self.column_types
        graph.preparation = self.preparation
        return graph

    def with_labels(self, y: np.ndarray | None, masks: Mapping[str, np.ndarray]) -> "Graph":
        """Return a shallow copy with the labels ``y``, whose only attributes are ``edge_weight`` and ``masks``."""
        graph = copy.copy(self)
        graph.y = y
        graph.attributes = {}
        if "edge_weight" in self.attributes:
            graph.attributes["edge_weight"] = self.attributes["edge_weight"]
        graph.attributes.update(masks)
        return graph

    def with_edges(self, matrix: sp.sparray, recall: float | None = None) -> "Graph":
        """Return a graph with the same nodes, features, labels and masks, and other edges.

        Args:
            matrix: A matrix [N, N] whose nonzero entries become the edges and their weights.
            recall: The recall of the approximate search that built ``matrix``, if any.
        """
        entries = sp.coo_array(matrix, copy=True)
        entries.eliminate_zeros()
        graph = Graph(
            np.stack(entries.coords),
            self.num_nodes,
            attributes=self._get_split_masks() | {"edge_weight": entries.data},
            is_synthetic=self.is_synthetic,
            allocator=self.allocator,
        )
        graph.x = self.x
        graph.y = self.y
        graph.ids = self.ids
        graph.id_dtype = self.id_dtype
        graph.class_names = self.class_names
        graph.feature_names = self.feature_names
        graph.column_types = self.column_types
        graph.user_rows = self.user_rows
        graph.preparation = self.preparation
        graph.recall = recall
        return graph

    def require_features(self) -> Any:
        """Return ``x`` [N, F], which is never None after the graph has been prepared for training."""
        assert self.x is not None, "preparation computes structural features if x is None"
        return self.x

    def _get_split_masks(self) -> dict[str, np.ndarray]:
        return {name: self.attributes[name] for name in MASK_NAMES if name in self.attributes}


def _infer_node_count(edge_index: np.ndarray, x: Any, y: Any) -> int:
    row_counts = [np.shape(array)[0] for array in (x, y) if np.ndim(array) > 0]
    if row_counts:
        return row_counts[0]
    return int(edge_index.max(initial=-1)) + 1
