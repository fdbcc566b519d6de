"""Reads the layout of HSAN and related methods: ``NAME_adj.npy``, ``NAME_feat.npy`` and ``NAME_label.npy``."""

from pathlib import Path

from partgcl.data.graph import Graph
from partgcl.runtime.files import read_matrix


def read_hsan(adjacency_path: Path) -> Graph:
    """Read a dense adjacency matrix [N, N], and the features and labels in the same directory if they exist."""
    prefix = adjacency_path.name.removesuffix("adj.npy")
    features_path = adjacency_path.with_name(f"{prefix}feat.npy")
    labels_path = adjacency_path.with_name(f"{prefix}label.npy")
    x = read_matrix(features_path) if features_path.exists() else None
    y = read_matrix(labels_path) if labels_path.exists() else None
    return Graph.from_adjacency(read_matrix(adjacency_path), x=x, y=y)
