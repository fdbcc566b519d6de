"""Prepares a graph's edge weights and feature columns, for training or for a trained model."""

import copy

from partgcl.data.graph import Graph, Preparation
from partgcl.preprocessing.alignment import align_features
from partgcl.preprocessing.edge_weights import clip_edge_weights, compute_mean_weight, divide_edge_weights
from partgcl.preprocessing.structural import STRUCTURAL_FEATURE_NAMES, replace_with_structural_features
from partgcl.preprocessing.structure_augmentation import append_structure


def prepare_graph(graph: Graph, *, use_edge_weight: bool, rescale: bool) -> Graph:
    """Return a copy of ``graph`` for training, with ``preparation`` set to the steps that were applied.

    Args:
        graph: The input graph. If it has no features, the copy has structural features.
        use_edge_weight: Whether to use the graph's ``edge_weight``, if it has one. Negative weights become 0.
        rescale: Whether to scale the mean weight to 1, the weight of a self-loop, so that the unit of the weights has
            no effect.
    """
    graph = copy.copy(graph)
    is_weighted = bool(use_edge_weight) and "edge_weight" in graph.attributes
    weight_scale = None
    if is_weighted:
        graph = clip_edge_weights(graph)
        weight_scale = compute_mean_weight(graph) if rescale else 1.0
        graph = divide_edge_weights(graph, weight_scale)
        graph.notes += ("edge weights are used as similarities: a larger weight is a stronger connection",)
    graph.preparation = Preparation(edge_weight_scale=weight_scale, weighted_structure=is_weighted)
    if graph.x is None:
        graph = replace_with_structural_features(graph, use_edge_weight=is_weighted)
        graph.notes += ("the graph has no features, so structural features were computed from its edges",)
    return graph


def repeat_preparation(
    graph: Graph, preparation: Preparation, feature_count: int, feature_names: list[str] | None
) -> Graph:
    """Return a copy of a new ``graph`` in the form that a model was trained on.

    Args:
        graph: The graph to predict on.
        preparation: The steps that were applied to the training graph.
        feature_count: The number of features in training, without appended structural features.
        feature_names: The names of those features, or None if they had no names.

    Raises:
        InputError: If the graph's edge weights are invalid, or if its features do not match those in training.
    """
    graph = copy.copy(graph)
    if preparation.edge_weight_scale is None:
        graph.attributes = {name: value for name, value in graph.attributes.items() if name != "edge_weight"}
    elif "edge_weight" in graph.attributes:
        graph = divide_edge_weights(clip_edge_weights(graph), preparation.edge_weight_scale)
    else:
        graph.notes += ("the model was trained with edge weights and this graph has none, so each edge has weight 1",)
    graph.preparation = preparation
    if feature_names == STRUCTURAL_FEATURE_NAMES:
        if graph.x is not None:
            graph.notes += ("the model was trained on structural features, so the graph's input features are ignored",)
        return replace_with_structural_features(graph, use_edge_weight=preparation.weighted_structure)
    graph = align_features(graph, feature_count, feature_names)
    return append_structure(graph) if preparation.appended_structure else graph
