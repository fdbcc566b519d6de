"""Classifies a graph's attributes as node-level, edge-level or graph-level."""

import warnings
from typing import Any, Literal

import numpy as np
from torch import Tensor

from partgcl.errors import InputError

AttributeLevel = Literal["node", "edge", "graph"]

_NODE_ATTRIBUTE_KEYS = ("x", "y", "pos", "batch", "n_id")


def infer_attribute_level(
    key: str, value: Any, dim: Any, num_nodes: int, num_edges: int, declared_level: AttributeLevel | None
) -> AttributeLevel:
    """Classify an attribute by its length, as PyG does. Emits a warning if the result is ambiguous.

    Args:
        key: The attribute's name.
        value: The attribute's value.
        dim: The dimension along which the length is measured, from ``Data.__cat_dim__``.
        num_nodes: The number of nodes in the full graph.
        num_edges: The number of edges in the full graph.
        declared_level: The level declared by the user, if any. It overrides the inference.

    Raises:
        InputError: The length contradicts ``declared_level``, or the attribute is an undeclared ``edge_label_index``.
    """
    length = _get_length(value, dim)
    if declared_level is not None:
        expected_length = {"node": num_nodes, "edge": num_edges}.get(declared_level, length)
        if length != expected_length:
            raise InputError(
                f"{key} is declared at {declared_level} level, so its length must be {expected_length}, not {length}."
            )
        return declared_level
    if key.endswith("edge_label_index"):
        raise InputError(
            f"{key} contains pairs of global node ids, which are invalid in a batch. Sample the pairs from each "
            f"batch's edge_index, or pass levels={{{key!r}: 'graph'}} and map them through batch.n_id."
        )
    if length == num_nodes == num_edges:
        if "edge" in key and not isinstance(value, list | tuple):
            return "edge"
        is_node_key = key in _NODE_ATTRIBUTE_KEYS or "node" in key or key.endswith("_mask")
        if not is_node_key:
            warnings.warn(
                f"The level of {key} is ambiguous, because num_nodes and num_edges are both {length}. It is treated "
                f"as a node attribute; pass levels={{{key!r}: 'edge'}} or 'node' to declare its level.",
                stacklevel=2,
            )
    if length == num_nodes:
        return "node"
    if length == num_edges:
        return "edge"
    if length is not None and key.endswith(("_idx", "_index")):
        warnings.warn(
            f"{key} appears to contain global ids, and is passed to batches unchanged. Use a mask instead, "
            f"or pass levels={{{key!r}: 'graph'}} to keep this behavior without the warning.",
            stacklevel=2,
        )
    return "graph"


def _get_length(value: Any, dim: Any) -> int | None:
    """Return the length of a sequence, or of an array along ``dim``; None for any other value."""
    if isinstance(value, list | tuple):
        return len(value)
    if isinstance(value, Tensor | np.ndarray) and value.ndim and isinstance(dim, int):
        return int(value.shape[dim])
    return None
