"""Reduces a run to the small arrays that its report plots. They are the section ``sketch`` of its checkpoint."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.methods import Output
from partgcl.partitioners import Partition
from partgcl.training.fit import FitResult
from partgcl.training.plan import Plan

_EMBEDDING_SAMPLE_SIZE = 1000
_SIMILARITY_SAMPLE_SIZE = 150
_MAX_GROUPS = 40
_REPRESENTATIVE_COUNT = 5
_ACCURACY_BIN_COUNT = 10
_WEIGHT_BIN_COUNT = 40


def build_plot_data(plan: Plan, partition: Partition, result: FitResult) -> dict[str, Any]:
    """Return a sample of the embeddings, the part sizes, and the summaries that the output's labels allow."""
    graph = plan.graph
    output = result.output
    sample_size = min(_EMBEDDING_SAMPLE_SIZE, graph.num_nodes)
    sample = np.random.default_rng(0).choice(graph.num_nodes, sample_size, replace=False)
    plot_data: dict[str, Any] = {
        "embeddings": output.embeddings[sample],
        "part_sizes": partition.sizes,
        "baselines": {name: plan.method.describe_baseline(name) for name in result.baselines},
    }
    labels = output.labels if output.labels is not None and output.labels.ndim == 1 else None
    if labels is not None and output.confidence is not None:
        groups = _summarize_groups(graph, labels, output.confidence, graph.class_names if plan.split else None)
        plot_data["groups"] = groups
        plot_data["sample_groups"] = _find_indices(labels[sample], groups["labels"])
        if graph.y is not None and graph.y.ndim == 1:
            is_scored = _get_scored_mask(plan)
            if is_scored.any():
                plot_data["confusion"] = _compute_confusion(plan, graph.y[is_scored], labels[is_scored], groups)
    if output.graph is not None:
        plot_data["edge_weights"] = _compute_weight_histograms(plan.training_graph, output.graph)
    elif plan.split:
        plot_data["accuracy_by"] = _compute_binned_accuracy(plan, output)
    elif labels is not None:
        plot_data["similarity"] = _compute_similarities(output.embeddings, labels, sample[:_SIMILARITY_SAMPLE_SIZE])
    return plot_data


def _find_largest_groups(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the most frequent labels and their counts, in descending order."""
    values, counts = np.unique(labels, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_GROUPS]
    return values[order], counts[order]


def _find_indices(labels: np.ndarray, shown_labels: np.ndarray) -> np.ndarray:
    """Return the index of each of ``labels`` in ``shown_labels``, or -1."""
    order = shown_labels.argsort()
    indices = order[np.searchsorted(shown_labels, labels, sorter=order).clip(max=len(shown_labels) - 1)]
    return np.where(shown_labels[indices] == labels, indices, -1)


def _get_label_names(labels: np.ndarray, class_names: list[str] | None) -> list[str]:
    return [class_names[label] if class_names else str(label) for label in labels]


def _summarize_groups(
    graph: Graph, labels: np.ndarray, confidence: np.ndarray, class_names: list[str] | None
) -> dict[str, Any]:
    """A group's representatives are the nodes of highest degree in its more confident half."""
    shown_labels, sizes = _find_largest_groups(labels)
    degree = np.diff(graph.adjacency.indptr)
    node_names = graph.node_names
    representatives = []
    for label in shown_labels:
        nodes = np.flatnonzero(labels == label)
        nodes = nodes[np.argsort(-confidence[nodes], kind="stable")[: max(_REPRESENTATIVE_COUNT, len(nodes) // 2)]]
        nodes = nodes[np.argsort(-degree[nodes], kind="stable")[:_REPRESENTATIVE_COUNT]]
        representatives.append([node_names[node] for node in nodes])
    return {
        "labels": shown_labels,
        "names": _get_label_names(shown_labels, class_names),
        "sizes": sizes,
        "typical": representatives,
        "total": len(np.unique(labels)),
    }


def _get_scored_mask(plan: Plan) -> np.ndarray:
    if plan.split:
        return plan.split.test if plan.split.test.any() else plan.split.val
    return np.asarray(plan.graph.y != UNLABELED)


def _compute_confusion(plan: Plan, y: np.ndarray, labels: np.ndarray, groups: dict[str, Any]) -> dict[str, Any]:
    classes, _ = _find_largest_groups(y)
    columns = classes if plan.split else groups["labels"]
    cells = np.stack([_find_indices(y, classes), _find_indices(labels, columns)])
    counts = np.zeros((len(classes), len(columns)), dtype=np.int64)
    np.add.at(counts, tuple(cells[:, (cells >= 0).all(axis=0)]), 1)
    row_names = _get_label_names(classes, plan.graph.class_names)
    if plan.split:
        return {"counts": counts, "rows": row_names, "columns": row_names, "of": "predicted class"}
    order = counts.argmax(axis=0).argsort(kind="stable")  # sorts the clusters by their majority class
    column_names = _get_label_names(columns[order], None)
    return {"counts": counts[:, order], "rows": row_names, "columns": column_names, "of": "cluster"}


def _compute_similarities(embeddings: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    z = embeddings[nodes[labels[nodes].argsort(kind="stable")]] - embeddings[nodes].mean(axis=0)
    z = z / np.linalg.norm(z, axis=1, keepdims=True).clip(min=1e-12)
    return (z @ z.T).astype(np.float16)


def _compute_binned_accuracy(plan: Plan, output: Output) -> dict[str, Any] | None:
    """Return the accuracy in quantile bins of the method's ``accuracy_breakdown``, or else of the confidence."""
    y = np.asarray(plan.graph.y)
    breakdown = plan.method.accuracy_breakdown
    if breakdown and len(output.node_values[breakdown.value_key]) != len(y):  # an inductive run has fewer
        breakdown = None
    values = output.node_values[breakdown.value_key] if breakdown else output.confidence
    nodes = np.flatnonzero(_get_scored_mask(plan))
    if values is None or not len(nodes):
        return None
    bins = np.array_split(nodes[values[nodes].argsort(kind="stable")], min(_ACCURACY_BIN_COUNT, len(nodes)))
    is_correct = ((np.asarray(output.labels) == y) | (y == UNLABELED)).reshape(len(y), -1).all(axis=1)

    def average_by_bin(array: np.ndarray) -> list[float]:
        return [array[bin_nodes].mean() for bin_nodes in bins]

    binned: dict[str, Any] = {"values": average_by_bin(values), "accuracy": average_by_bin(is_correct)}
    if breakdown:
        binned |= {
            "weights": average_by_bin(output.node_values[breakdown.weight_key]),
            "title": breakdown.title,
            "caption": breakdown.caption,
            "value_label": breakdown.value_label,
            "weight_label": breakdown.weight_label,
        }
    return binned


def _compute_weight_histograms(initial: Graph, learned: sp.csr_array) -> dict[str, np.ndarray]:
    upper = sp.triu(learned, format="csr")
    max_weight = max(float(upper.data.max(initial=0)), 1e-6)
    total_counts, bins = np.histogram(upper.data, _WEIGHT_BIN_COUNT, (0, max_weight))
    kept_counts, _ = np.histogram(upper.multiply(initial.adjacency).data, bins)
    return {"bins": bins, "kept": kept_counts, "added": total_counts - kept_counts}
