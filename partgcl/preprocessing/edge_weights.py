"""Converts a graph's edge weights to non-negative similarities."""

import copy

import numpy as np

from partgcl.data import Graph
from partgcl.data.checks import to_edge_weights
from partgcl.errors import InputError

_REMEDY = "To ignore the weights, pass --no-use-edge-weight (use_edge_weight=False in Python)."


def clip_edge_weights(graph: Graph) -> Graph:
    """Return a copy of ``graph`` with its negative weights set to 0, and with a note if it had any.

    Raises:
        InputError: If ``edge_weight`` is invalid, or if the graph has edges and none has a positive weight.
    """
    weights = np.asarray(graph.attributes["edge_weight"])
    is_signed = weights.dtype.kind in "if"
    negative_count = np.count_nonzero(weights < 0) if is_signed else 0
    if negative_count:
        weights = weights.clip(min=0)
    try:
        weights = to_edge_weights(weights, graph.edge_index.shape[1])
    except InputError as error:
        raise InputError(f"{error} {_REMEDY}") from error
    graph = _replace_weights(graph, weights)
    if graph.num_edges and not graph.weighted_adjacency.data.any():
        raise InputError(f"No edge has a positive edge_weight, and weights are interpreted as similarities. {_REMEDY}")
    if negative_count:
        graph.notes += (f"{negative_count:,} edge(s) have a negative weight, which counts as 0: they pass no messages",)
    return graph


def compute_mean_weight(graph: Graph) -> float:
    """Return the mean of the positive weights of the undirected edges, or 1 if there are none."""
    weights = graph.weighted_adjacency.data
    return float(weights.sum() / np.count_nonzero(weights)) if weights.any() else 1.0


def divide_edge_weights(graph: Graph, divisor: float) -> Graph:
    """Return ``graph`` with its weights divided by ``divisor``. The argument is not modified."""
    return graph if divisor == 1 else _replace_weights(graph, graph.attributes["edge_weight"] / divisor)


def _replace_weights(graph: Graph, weights: np.ndarray) -> Graph:
    graph = copy.copy(graph)
    graph.attributes = graph.attributes | {"edge_weight": weights}
    vars(graph).pop("weighted_adjacency", None)  # invalidates the cached property
    return graph
