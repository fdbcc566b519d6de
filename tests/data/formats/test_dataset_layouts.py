"""Tests that every layout with features and labels is read as the same graph."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import torch
from support.format_files import ADJACENCY, FEATURES, LABELS, save_gnn_benchmark
from torch_geometric.data import Data, InMemoryDataset

import partgcl
from partgcl.data import read_graph

# Each prepare_* function returns the positional arguments of read_graph.


def prepare_scipy_files():
    sp.save_npz("adjacency.npz", ADJACENCY)
    scipy.io.mmwrite("features.mtx", sp.coo_array(FEATURES))
    return "adjacency.npz", "features.mtx", LABELS


def prepare_gnn_benchmark_file():
    save_gnn_benchmark("benchmark.npz")
    return ("benchmark.npz",)


def prepare_hsan_files():
    np.save("toy_adj.npy", ADJACENCY.toarray())
    np.save("toy_feat.npy", FEATURES)
    np.save("toy_label.npy", LABELS)
    return (".",)


def prepare_graphsaint_files():
    sp.save_npz("adj_full.npz", ADJACENCY)
    np.save("feats.npy", FEATURES)
    Path("class_map.json").write_text(json.dumps({"3": 0, "2": 1, "1": 1, "0": 0}))
    Path("role.json").write_text(json.dumps({"tr": [0, 1], "va": [2], "te": [3]}))
    return (".",)


def prepare_linqs_files():
    Path("toy.cites").write_text("31\t5\n5\t9\n")
    Path("toy.content").write_text("31\t0\t1\tAI\n5\t2\t3\tDB\n9\t4\t5\tDB\n2\t6\t7\tAI\n")
    return ("toy.cites",)


def prepare_pyg_data_file():
    torch.save(partgcl.load(*prepare_linqs_files()), "data.pt")
    return ("data.pt",)


def prepare_pyg_processed_file():
    edge_index = torch.tensor(np.array(ADJACENCY.nonzero())).long()
    InMemoryDataset.save([Data(torch.tensor(FEATURES), edge_index, y=torch.tensor(LABELS))], "data.pt")
    return ("data.pt",)


def prepare_in_memory_arrays():
    return ADJACENCY, FEATURES, LABELS


@pytest.mark.parametrize(
    "prepare_inputs",
    [
        prepare_scipy_files,
        prepare_gnn_benchmark_file,
        prepare_hsan_files,
        prepare_graphsaint_files,
        prepare_linqs_files,
        prepare_pyg_data_file,
        prepare_pyg_processed_file,
        prepare_in_memory_arrays,
    ],
)
def test_each_layout_is_read_as_the_same_graph(prepare_inputs):
    graph = read_graph(*prepare_inputs())
    assert (graph.adjacency != (ADJACENCY > 0)).nnz == 0
    assert sp.csr_array(graph.x).toarray().tolist() == FEATURES.tolist()
    assert graph.y.tolist() == LABELS.tolist()
    assert not Path("ran").exists()
