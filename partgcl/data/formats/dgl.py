"""Reads the Reddit and PPI datasets in the layouts that DGL publishes."""

import json
from pathlib import Path

import numpy as np

from partgcl.data.formats.npz import read_scipy_matrix
from partgcl.data.graph import MASK_NAMES, Graph
from partgcl.runtime.files import read_arrays, read_bytes, read_matrix, translate_parse_errors

_PPI_SUBSETS = ("train", "valid", "test")
"""The file name prefixes, in the order of ``MASK_NAMES``."""


def read_reddit(directory: Path) -> Graph:
    """Read ``reddit_graph.npz`` and ``reddit_data.npz``, whose ``node_types`` 1, 2 and 3 define the split."""
    with translate_parse_errors(directory, "the Reddit dataset"):
        arrays = read_arrays(directory / "reddit_data.npz")
        masks = {name: arrays["node_types"] == node_type for node_type, name in enumerate(MASK_NAMES, start=1)}
        adjacency = read_scipy_matrix(directory / "reddit_graph.npz")
        return Graph(np.stack(adjacency.coords), x=arrays["feature"], y=arrays["label"], attributes=masks)


def read_ppi(directory: Path) -> Graph:
    """Return the disjoint union of the training, validation and test graphs, with a split mask for each."""
    features = [read_matrix(directory / f"{subset}_feats.npy") for subset in _PPI_SUBSETS]
    labels = [read_matrix(directory / f"{subset}_labels.npy") for subset in _PPI_SUBSETS]
    with translate_parse_errors(directory, "the PPI dataset"):
        node_counts = [len(x) for x in features]
        edge_lists = []
        node_offset = 0
        for subset, node_count in zip(_PPI_SUBSETS, node_counts, strict=True):
            links = json.loads(read_bytes(directory / f"{subset}_graph.json"))["links"]
            edge_lists.append(np.array([(link["source"], link["target"]) for link in links]) + node_offset)
            node_offset += node_count
        subset_ids = np.arange(len(_PPI_SUBSETS)).repeat(node_counts)
        masks = {name: subset_ids == subset_id for subset_id, name in enumerate(MASK_NAMES)}
        edge_index = np.concatenate(edge_lists).T
        return Graph(edge_index, x=np.concatenate(features), y=np.concatenate(labels), attributes=masks)
