"""Tests the reader of Open Graph Benchmark directories."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from support.format_files import DIRECTED_EDGE_INDEX, DIRECTED_FEATURES, DIRECTED_LABELS, CodeExecutingPickle

import partgcl
from partgcl import InputError
from partgcl.data import read_graph

VALID_TABLES = {
    "raw/edge": "0,1\n1,2\n2,3\n",
    "raw/num-node-list": "5\n",
    "raw/num-edge-list": "3\n",
    "raw/node-feat": "1,0\n0,2.0\n0,0\n3,0\n0,4\n",
    "raw/node-label": "0\n1\nnan\n1\n0\n",
    "split/time/train": "0\n4\n",
    "split/time/valid": "1\n",
    "split/time/test": "3\n",
}


def write_tables(directory, tables):
    for name, text in tables.items():
        path = directory / f"{name}.csv.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize("subdirectory", ["", "raw"])
def test_dataset_is_read_from_its_root_or_raw_directory(tmp_path, subdirectory):
    write_tables(tmp_path / "dataset", VALID_TABLES)
    data = partgcl.load(tmp_path / "dataset" / subdirectory, directed=True)
    assert data.edge_index.tolist() == DIRECTED_EDGE_INDEX.tolist()
    assert data.x.tolist() == DIRECTED_FEATURES.tolist()
    assert data.y.tolist() == DIRECTED_LABELS.tolist()
    assert data.train_mask.nonzero().ravel().tolist() == [0, 4]
    assert data.val_mask.nonzero().ravel().tolist() == [1]
    assert data.test_mask.nonzero().ravel().tolist() == [3]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"raw/edge": "0,1\n1,2\n"}, "num-edge-list declares 3"),
        ({"raw/edge": "source,target\n0,1\n"}, "no header"),
        ({"raw/edge": "0,1\n1\n2,3\n"}, "corrupt"),
        ({"raw/num-node-list": "5\n4\n"}, "2 graphs"),
        ({"raw/node-feat": "1,0\n0,\n0,0\n3,0\n0,4\n"}, "NaN"),
        ({"split/time/test": "7\n"}, "node 7"),
    ],
)
def test_invalid_table_raises_input_error(tmp_path, overrides, expected_message):
    write_tables(tmp_path / "dataset", VALID_TABLES | overrides)
    with pytest.raises(InputError, match=expected_message):
        read_graph(tmp_path / "dataset")


def write_binary_dataset(**overrides):
    write_tables(Path("dataset"), {name: text for name, text in VALID_TABLES.items() if name.startswith("split")})
    Path("dataset/raw").mkdir()
    arrays = {
        "edge_index": DIRECTED_EDGE_INDEX,
        "num_nodes_list": [5],
        "num_edges_list": [3],
        "node_feat": DIRECTED_FEATURES,
        "node_year": np.arange(5)[:, None],
    }
    np.savez_compressed("dataset/raw/data.npz", **arrays | overrides)
    np.savez_compressed("dataset/raw/node-label.npz", node_label=[[0], [1], [np.nan], [1], [0]])


@pytest.mark.parametrize("path", ["dataset", "dataset/raw", "dataset/raw/data.npz"])
def test_binary_layout_is_read(path):
    write_binary_dataset()
    graph = read_graph(path)
    assert graph.edge_index.tolist() == DIRECTED_EDGE_INDEX.tolist()
    assert graph.x.tolist() == DIRECTED_FEATURES.tolist()
    assert graph.y.tolist() == DIRECTED_LABELS.tolist()
    assert graph.attributes["node_year"].tolist() == [0, 1, 2, 3, 4]
    assert np.flatnonzero(graph.attributes["train_mask"]).tolist() == [0, 4]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"num_nodes_list": [2, 3]}, "2 graphs"),
        ({"num_edges_list": [4]}, "declares 4"),
        ({"node_feat": np.array(CodeExecutingPickle())}, "non-object arrays"),
    ],
)
def test_invalid_binary_layout_raises_input_error(overrides, expected_message):
    write_binary_dataset(**overrides)
    with pytest.raises(InputError, match=expected_message):
        read_graph("dataset")
    assert not Path("ran").exists()


@pytest.mark.parametrize("file_name", ["edge_index_dict.npz", "triplet-type-list.csv.gz"])
def test_heterogeneous_dataset_raises_input_error(file_name):
    Path("raw").mkdir()
    Path("raw", file_name).touch()
    with pytest.raises(InputError, match="heterogeneous"):
        read_graph(".")


def test_ambiguous_split_is_dropped_with_a_note():
    write_tables(Path("dataset"), VALID_TABLES | {"split/random/train": "1\n"})
    assert "split was dropped" in read_graph("dataset").notes[0]
