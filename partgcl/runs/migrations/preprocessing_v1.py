"""Repeats the preprocessing of release 0.5.0 for its unfinished runs, whose checkpoints did not store it."""

import copy
from typing import Any

import numpy as np

from partgcl import schema
from partgcl.data.graph import Graph, Preparation
from partgcl.methods import HSCAConfig, MethodConfig, SupervisedConfig
from partgcl.preprocessing.scaling import MAX_SPARSE_DENSITY, to_dense
from partgcl.preprocessing.structural import replace_with_structural_features
from partgcl.runs.migrations.checkpoint_v1 import get_edge_weight_scale, migrate_scaler
from partgcl.runtime.out_of_core import split_row_chunks

_DEFAULT_FILTER = [1, 1, 1, 1]


def prepare_graph_as_in_v1(graph: Graph, config: MethodConfig, seed: int) -> Graph:
    """Return ``graph`` with the preprocessing that a run of format 1 began with.

    Format 1 did not store the filter that an unfinished HSCA run had selected. The run continues with the default
    one of that release, the sum of hops 0 to 3.
    """
    graph = replace_with_structural_features(graph, use_edge_weight=False) if graph.x is None else copy.copy(graph)
    training_graph = graph
    if isinstance(config, SupervisedConfig) and config.inductive:
        split = config.make_split(graph, seed)
        training_graph = graph.subgraph(~(split.val | split.test))
    max_count_density = 0.5 if isinstance(config, HSCAConfig) else MAX_SPARSE_DENSITY
    scaler = _fit_scaler(training_graph, max_count_density) if getattr(config, "rescale", False) else {}
    fitted: dict[str, Any] = {"scaler": schema.SCALER.decode(migrate_scaler(scaler))}
    if isinstance(config, HSCAConfig):
        fitted["coefficients"] = _DEFAULT_FILTER if config.hops is None else [0] * config.hops + [1]
    graph.preparation = Preparation(edge_weight_scale=get_edge_weight_scale(vars(config)), fitted=fitted)
    return graph


def _fit_scaler(graph: Graph, max_count_density: float) -> dict[str, Any]:
    """Return a scaler as format 1 stored it."""
    from sklearn.preprocessing import StandardScaler

    x = graph.require_features()
    chunks = split_row_chunks(x)
    nonzero_counts: Any = sum((chunk != 0).sum(axis=0) for chunk in chunks)
    is_indicator = nonzero_counts == sum((chunk == 1).sum(axis=0) for chunk in chunks)
    has_amounts_and_categories = any("=" in name for name in graph.feature_names or ()) and not is_indicator.all()
    density = nonzero_counts.sum() / (x.shape[0] * x.shape[1])
    if not has_amounts_and_categories and density < (max_count_density if x.min() >= 0 else 0.01):
        return {"rarity": np.log((1 + x.shape[0]) / (1 + nonzero_counts)) + 1}
    columns = ~is_indicator if has_amounts_and_categories else slice(None)
    max_magnitudes = np.max([np.abs(to_dense(chunk[:, columns])).max(axis=0) for chunk in chunks], axis=0)
    max_magnitudes[max_magnitudes < 1e-30] = 1
    scaler = StandardScaler()
    for chunk in chunks:
        scaler.partial_fit(to_dense(chunk[:, columns]) / max_magnitudes)
    moments = np.array([max_magnitudes, scaler.mean_, scaler.scale_], np.float32)
    return {"moments": moments, "indicators": is_indicator if has_amounts_and_categories else None}
