"""Reads GraphSAINT's layout: ``adj_full.npz``, and if present ``feats.npy``, ``class_map.json`` and ``role.json``."""

import json
from pathlib import Path

import numpy as np

from partgcl.data.checks import UNLABELED, encode_labels
from partgcl.data.formats.npz import read_scipy_matrix
from partgcl.data.graph import Graph
from partgcl.data.split import index_to_mask
from partgcl.runtime.files import read_bytes, read_matrix, translate_parse_errors

_ROLE_KEYS_BY_MASK = {"train_mask": "tr", "val_mask": "va", "test_mask": "te"}


def read_graphsaint(directory: Path) -> Graph:
    """Read a dataset directory. For multi-label data, each class in ``class_map.json`` is a list of 0 and 1."""
    features_path = directory / "feats.npy"
    class_map_path = directory / "class_map.json"
    role_path = directory / "role.json"
    graph = Graph.from_adjacency(
        read_scipy_matrix(directory / "adj_full.npz"), x=read_matrix(features_path) if features_path.exists() else None
    )
    if class_map_path.exists():
        graph.y = _read_labels(class_map_path, graph.num_nodes)
    if role_path.exists():
        graph.attributes.update(_read_split_masks(role_path, graph.num_nodes))
    return graph


def _read_labels(path: Path, num_nodes: int) -> np.ndarray:
    with translate_parse_errors(path, "a JSON object that maps nodes to classes", RecursionError):
        class_map = json.loads(read_bytes(path))
        node_indices = np.array([int(node) for node in class_map])
        classes = np.array(list(class_map.values()))
        index_to_mask(node_indices, num_nodes, path)  # called only to validate the indices
        encoded_classes, _ = encode_labels(classes, len(classes))
        y = np.full((num_nodes, *classes.shape[1:]), UNLABELED)
        y[node_indices] = encoded_classes.reshape(classes.shape)
        labels, _ = encode_labels(y, num_nodes)
        return labels


def _read_split_masks(path: Path, num_nodes: int) -> dict[str, np.ndarray]:
    with translate_parse_errors(path, "a JSON object that maps tr, va and te to nodes", RecursionError):
        nodes_by_role = json.loads(read_bytes(path))
        return {name: index_to_mask(nodes_by_role[key], num_nodes, path) for name, key in _ROLE_KEYS_BY_MASK.items()}
