"""Tests of the classification of attributes as node-level, edge-level or graph-level."""

import pytest
import torch
from support.helpers import make_path_graph
from support.partitions import make_two_part_clusters
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import RandomLinkSplit

from partgcl import ClusterData, InputError


def test_levels_overrides_ambiguous_attribute_length():
    cycle = Data(x=torch.ones(4, 1), edge_index=torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]), w=torch.arange(4))
    with pytest.warns(UserWarning, match="level of w is ambiguous"):
        assert ClusterData(cycle, 2, partitioner=[0, 0, 1, 1])[1].w.tolist() == [2, 3]
    for level, expected in (("edge", [2]), ("graph", [0, 1, 2, 3])):
        assert ClusterData(cycle, 2, partitioner=[0, 0, 1, 1], levels={"w": level})[1].w.tolist() == expected


def test_declared_level_with_wrong_length_raises():
    with pytest.raises(InputError, match="length must be 10"):
        make_two_part_clusters(levels={"x": "edge"})


def test_full_graph_attributes_warn_or_raise():
    with pytest.warns(UserWarning, match="adj_t"):
        assert "adj_t" not in make_two_part_clusters(make_path_graph(6, adj_t=torch.eye(6)))[0]
    with pytest.warns(UserWarning, match="train_idx"):
        make_two_part_clusters(make_path_graph(6, train_idx=torch.tensor([0, 5])))
    graph_batch = Batch.from_data_list([make_path_graph(3), make_path_graph(3)])
    with pytest.warns(UserWarning, match="ptr"):
        assert make_two_part_clusters(graph_batch)[0].batch.tolist() == [1, 1, 1]
    with pytest.raises(InputError, match="edge_label_index"):
        make_two_part_clusters(make_path_graph(6, edge_label_index=torch.tensor([[0], [5]])))


def test_random_link_split_output_raises():
    train_data, _, _ = RandomLinkSplit(is_undirected=True)(make_path_graph(40))
    with pytest.raises(InputError, match="edge_label_index"):
        ClusterData(train_data, 2)
