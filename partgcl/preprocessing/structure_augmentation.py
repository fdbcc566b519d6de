"""Appends structural features to a graph whose input features do not reflect its communities."""

import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from partgcl.data.graph import Graph, Preparation
from partgcl.preprocessing.edge_signal import (
    STANDARD_ERRORS,
    STRUCTURE_SIGNAL_SCALE,
    measure_feature_signals,
    measure_structure_correlation,
)
from partgcl.preprocessing.scaling import fit_scaler
from partgcl.preprocessing.structural import (
    STRUCTURAL_FEATURE_COUNT,
    STRUCTURAL_FEATURE_NAMES,
    add_mean_weight_self_loops,
    compute_structural_features,
)
from partgcl.runtime.out_of_core import MEMORY_MAPPED, ArrayAllocator

_MAX_RESIDENT_BYTES = 1 << 30
_MIN_STRUCTURE_TO_FEATURE_RATIO = 0.25
_MAX_PROBED_FEATURE_SIGNAL = 30
_MAX_PROBE_NODES = 1000
_MAX_PROBE_WIDTH = 32
_MIN_RELATIVE_ERROR_REDUCTION = 0.1


def append_structure_if_features_are_weak(graph: Graph) -> Graph:
    """Append structural features if their edge signal exceeds a quarter of the input features'. No labels are read."""
    adjacency = _get_structure_adjacency(graph)
    required_signal = _MIN_STRUCTURE_TO_FEATURE_RATIO * _measure_total_signal(graph)
    if required_signal >= STRUCTURE_SIGNAL_SCALE:  # even a correlation of 1 would not exceed it
        return graph
    structure_signal = STRUCTURE_SIGNAL_SCALE * measure_structure_correlation(adjacency, allocator=graph.allocator)
    return append_structure(graph) if structure_signal > required_signal else graph


def append_structure_if_probe_improves(graph: Graph) -> Graph:
    """Append structural features if they significantly lower a linear probe's error rate on the training nodes."""
    train_mask = graph.attributes["train_mask"]
    if train_mask.sum() < 2 or _measure_total_signal(graph) > _MAX_PROBED_FEATURE_SIGNAL:
        return graph
    assert graph.y is not None, "a graph with a split has labels"
    nodes = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(train_mask))[:_MAX_PROBE_NODES])
    neighbor_weights = add_mean_weight_self_loops(_get_structure_adjacency(graph), nodes)
    feature_inputs = _build_probe_inputs(_reduce_input_features(graph), nodes, neighbor_weights)
    structure = _compute_structure(graph)
    structure_inputs = _build_probe_inputs(structure, nodes, neighbor_weights)

    baseline_errors = _compute_probe_errors(feature_inputs, graph.y[nodes])
    extended_errors = _compute_probe_errors(np.hstack([feature_inputs, structure_inputs]), graph.y[nodes])
    reductions = baseline_errors - extended_errors
    noise_level = STANDARD_ERRORS * reductions.std() / len(reductions) ** 0.5
    required_reduction = max(_MIN_RELATIVE_ERROR_REDUCTION * baseline_errors.mean(), noise_level)
    return _append_columns(graph, structure) if reductions.mean() > required_reduction else graph


def append_structure(graph: Graph) -> Graph:
    """Return a copy of ``graph`` with structural features after its input features."""
    return _append_columns(graph, _compute_structure(graph))


def _compute_structure(graph: Graph) -> np.ndarray:
    return compute_structural_features(graph, use_edge_weight=_get_preparation(graph).weighted_structure)


def _append_columns(graph: Graph, structure: np.ndarray) -> Graph:
    x = graph.require_features()
    graph = copy.copy(graph)
    if sp.issparse(x):
        graph.x = sp.hstack([x, sp.csr_array(structure)], format="csr")
    else:
        graph.x = _stack_columns(x, structure, graph.allocator)
    if graph.feature_names:
        graph.feature_names = [*graph.feature_names, *STRUCTURAL_FEATURE_NAMES]
    graph.preparation = replace(_get_preparation(graph), appended_structure=True)
    graph.notes += ("the features correlate weakly with the graph's communities, so structural features were added",)
    return graph


def _stack_columns(x: np.ndarray, structure: np.ndarray, allocator: ArrayAllocator) -> np.ndarray:
    """Training reads only tables that are derived from the result, so a large one is kept on disk if there is room."""
    shape = (len(x), x.shape[1] + STRUCTURAL_FEATURE_COUNT)

    def stack_rows(rows: slice) -> np.ndarray:
        return np.hstack([x[rows], structure[rows]])

    if x.nbytes + structure.nbytes > _MAX_RESIDENT_BYTES:
        with suppress(OSError):
            return MEMORY_MAPPED.concatenate_chunks(shape, stack_rows)
    return allocator.concatenate_chunks(shape, stack_rows)


def remove_appended_structure(graph: Graph) -> Graph:
    """Return ``graph`` with only its input features. The argument is not modified."""
    if not _get_preparation(graph).appended_structure:
        return graph
    graph = copy.copy(graph)
    graph.x = graph.require_features()[:, :-STRUCTURAL_FEATURE_COUNT]
    if graph.feature_names:
        graph.feature_names = graph.feature_names[:-STRUCTURAL_FEATURE_COUNT]
    return graph


def has_structure(graph: Graph) -> bool:
    """Return whether some or all of the graph's features are structural."""
    return graph.feature_names == STRUCTURAL_FEATURE_NAMES or _get_preparation(graph).appended_structure


def _get_preparation(graph: Graph) -> Preparation:
    return graph.preparation or Preparation()


def _get_structure_adjacency(graph: Graph) -> sp.csr_array:
    return graph.get_adjacency(_get_preparation(graph).weighted_structure)


def _measure_total_signal(graph: Graph) -> float:
    x = graph.require_features()
    adjacency = _get_structure_adjacency(graph)
    return sum(measure_feature_signals(x, fit_scaler(x), adjacency).values())


def _reduce_input_features(graph: Graph) -> np.ndarray:
    from partgcl.preprocessing.svd import reduce_dimension  # deferred, because it imports scikit-learn

    x = graph.require_features()
    scaler = fit_scaler(x)
    return reduce_dimension(scaler(x, allocator=graph.allocator), _MAX_PROBE_WIDTH, seed=0, allocator=graph.allocator)


def _build_probe_inputs(x: np.ndarray, nodes: np.ndarray, neighbor_weights: sp.csr_array) -> np.ndarray:
    """Concatenate ``x[nodes]`` with the means of their neighborhoods, and scale the total variance to 1."""
    means = neighbor_weights @ x / neighbor_weights.sum(axis=1)[:, None]
    inputs = np.hstack([x[nodes], means], dtype=np.float64)
    return inputs / max(inputs.var(axis=0).sum(), 1e-12) ** 0.5


def _compute_probe_errors(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's leave-one-out error under a ridge classifier."""
    from sklearn.linear_model import RidgeCV

    is_multilabel = labels.ndim == 2
    targets = labels == 1 if is_multilabel else labels[:, None] == np.unique(labels)
    penalties = np.logspace(-4, 1, 6) * len(inputs) ** 0.5
    # With a scorer, ``cv_results_`` holds the leave-one-out predictions [nodes, targets, penalties].
    ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(inputs, targets.astype(np.float64))
    best_penalty_index = penalties.tolist().index(ridge.alpha_)
    scores = ridge.cv_results_.reshape(*targets.shape, -1)[..., best_penalty_index]
    if is_multilabel:
        return ((scores > 0.5) != targets).mean(axis=1)
    return (scores.argmax(axis=1) != targets.argmax(axis=1)).astype(np.float64)
