"""Tests that every reader rejects an implausible declared size before it allocates memory for it."""

from pathlib import Path

import pytest
import scipy.sparse as sp
import torch
from support.format_files import save_npz
from torch_geometric.data import Data

from partgcl import InputError
from partgcl.data import read_graph

pytestmark = pytest.mark.parametrize("count", [10**12, 2 * 10**9])


def assert_count_is_rejected(path):
    with pytest.raises(InputError, match=r"declares|exceeds max|num_nodes must be from 1 to"):
        read_graph(path)


@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n{count} {count} 1\n1 2\n"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 {count}\n1 2\n"),
        ("g.mtx", "%%MatrixMarket matrix array real general\n{count} {count}\n1\n"),
        ("g.graph", "{count} 1\n2\n1\n"),
        ("g.net", "*Vertices {count}\n*Edges\n1 2\n"),
    ],
)
def test_huge_count_in_text_header_raises_input_error(file_name, template, count):
    Path(file_name).write_text(template.format(count=count))
    assert_count_is_rejected(file_name)


def test_huge_node_id_in_npz_raises_input_error(count):
    assert_count_is_rejected(save_npz(edge_index=[[0], [count]]))


def test_huge_num_nodes_in_npz_raises_input_error(count):
    assert_count_is_rejected(save_npz(edge_index=[[0], [1]], num_nodes=count))


def test_huge_scipy_shape_raises_input_error(count):
    sp.save_npz("g.npz", sp.coo_array(([1], ([0], [1])), shape=(count, count)))
    assert_count_is_rejected("g.npz")


def test_huge_num_nodes_in_torch_file_raises_input_error(count):
    torch.save(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=count), "g.pt")
    assert_count_is_rejected("g.pt")
