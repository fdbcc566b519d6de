"""Generates the built-in ``demo`` graph."""

import numpy as np

from partgcl.data.graph import MASK_NAMES, Graph

_CLASS_RANK_OFFSET = 4
"""The size of class c is proportional to 1 / (c + offset)."""
_MEAN_TOPIC_SIZE = 100
_POPULARITY_PARETO_SHAPE = 1.4
_MAX_PARETO_SAMPLE = 5000
_MIN_POPULARITY = 0.2
_EDGE_SCOPE_PROBABILITIES = (0.4, 0.2, 0.4)
"""The probability that an edge's target is sampled from the source's topic, its class, or the whole graph."""
_CLASS_MEAN_SCALE = 0.14
_TOPIC_MEAN_SCALE = 0.08
_SPLIT_PROBABILITIES = (0.54, 0.17, 0.29)
"""In the order of ``MASK_NAMES``."""


def demo_graph(
    num_nodes: int = 169_343, num_edges: int = 1_250_000, num_features: int = 128, num_classes: int = 40, seed: int = 0
) -> Graph:
    """Return a synthetic graph, by default of ogbn-arxiv's size.

    It is a degree-corrected stochastic block model. Classes have unequal sizes and consist of small topics. An edge's
    target is sampled from the source's topic, its class or the whole graph, in proportion to a heavy-tailed
    popularity. Features are the sum of a weak class mean, a weak topic mean and Gaussian noise.

    Args:
        num_nodes: The node count N.
        num_edges: The number of edges to sample. Self-loops and duplicates among them are dropped.
        num_features: The feature count F.
        num_classes: The number of classes to sample labels from.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    class_weights = 1 / (np.arange(num_classes) + _CLASS_RANK_OFFSET)
    y = np.sort(rng.choice(num_classes, num_nodes, p=class_weights / class_weights.sum()))
    is_topic_start = (rng.random(num_nodes) < 1 / _MEAN_TOPIC_SIZE) | (np.diff(y, prepend=0) > 0)
    topics = np.cumsum(is_topic_start)
    source, target = _sample_edges(y, topics, num_edges, rng)

    permutation = rng.permutation(num_nodes)  # makes node ids independent of classes
    y = y[permutation]
    topics = topics[permutation]
    new_ids = np.argsort(permutation)
    edge_keys = np.sort((new_ids[source] * num_nodes + new_ids[target])[source != target])
    is_first_occurrence = np.diff(edge_keys, prepend=-1) > 0
    edge_index = np.stack(np.divmod(edge_keys[is_first_occurrence], num_nodes))

    x = rng.standard_normal((num_nodes, num_features), dtype=np.float32)
    for groups, scale in ((y, _CLASS_MEAN_SCALE), (topics, _TOPIC_MEAN_SCALE)):
        group_means = scale * rng.standard_normal((groups.max() + 1, num_features), dtype=np.float32)
        x += group_means[groups]
    split_ids = rng.choice(len(MASK_NAMES), num_nodes, p=_SPLIT_PROBABILITIES)
    masks = {name: split_ids == split_id for split_id, name in enumerate(MASK_NAMES)}
    return Graph(edge_index, x=x, y=y, attributes=masks, is_synthetic=True)


def _sample_edges(
    y: np.ndarray, topics: np.ndarray, num_edges: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return sources [E] and targets [E]. ``y`` [N] and ``topics`` [N] are sorted, so each scope is a range of ids."""
    num_nodes = len(y)
    popularity = np.minimum(rng.pareto(_POPULARITY_PARETO_SHAPE, num_nodes), _MAX_PARETO_SAMPLE) + _MIN_POPULARITY
    cumulative_popularity = np.concatenate([[0], np.cumsum(popularity)])  # [N + 1]

    source = rng.integers(num_nodes, size=num_edges)
    edge_scopes = rng.choice(len(_EDGE_SCOPE_PROBABILITIES), num_edges, p=_EDGE_SCOPE_PROBABILITIES)
    groups_by_scope = (topics, y, np.zeros_like(y))
    range_starts = np.stack([np.searchsorted(groups, groups, "left") for groups in groups_by_scope])  # [3, N]
    range_stops = np.stack([np.searchsorted(groups, groups, "right") for groups in groups_by_scope])  # [3, N]
    lower_bounds = cumulative_popularity[range_starts[edge_scopes, source]]
    upper_bounds = cumulative_popularity[range_stops[edge_scopes, source]]
    target = np.searchsorted(cumulative_popularity[1:-1], rng.uniform(lower_bounds, upper_bounds), "right")
    return source, target
