"""Tests of the subgraphs that result from merging parts."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import draw_multigraph, make_path_edges, make_planted_graph
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import subgraph, to_dense_adj

from partgcl import ClusterData, ClusterLoader
from partgcl.data.pyg import to_data


@given(case=draw_multigraph(), sparse_format=st.sampled_from(["csr", "csc"]), hypothesis_data=st.data())
def test_batches_are_induced_subgraphs_that_cover_each_node_once(case, sparse_format, hypothesis_data):
    graph, num_parts = case
    num_nodes = graph.num_nodes
    edge_index = torch.tensor(graph.edge_index)
    data = Data(
        x=torch.randn(num_nodes, 3),
        y=torch.arange(num_nodes),
        edge_index=edge_index,
        edge_attr=torch.randn(edge_index.size(1), 2),
    )
    clusters = ClusterData(data, num_parts, log=False, sparse_format=sparse_format, partitioner="random")
    batch_size = hypothesis_data.draw(st.integers(1, num_parts))
    batches = list(ClusterLoader(clusters, batch_size=batch_size, shuffle=True))

    assert sorted(torch.cat([batch.n_id for batch in batches]).tolist()) == list(range(num_nodes))
    sorted_row = 0 if sparse_format == "csr" else 1
    for batch in batches:
        expected_edge_index, expected_edge_attr, edge_mask = subgraph(
            batch.n_id, edge_index, data.edge_attr, relabel_nodes=True, num_nodes=num_nodes, return_edge_mask=True
        )
        original_order = batch.e_id.argsort()
        assert torch.equal(batch.e_id[original_order], edge_mask.nonzero()[:, 0])
        assert torch.equal(batch.edge_index[:, original_order], expected_edge_index)
        assert torch.equal(batch.edge_attr[original_order], expected_edge_attr)
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.y, batch.n_id)
        assert (batch.edge_index[sorted_row].diff() >= 0).all()


def test_restore_edges_false_gives_block_diagonal_adjacency():
    data = to_data(make_planted_graph(100), directed=False)
    clusters = ClusterData(data, 10, log=False)
    assignment = torch.tensor(clusters.assignment)
    is_same_part = assignment[:, None] == assignment
    block_diagonal = torch.where(is_same_part, to_dense_adj(data.edge_index, max_num_nodes=100)[0], 0)
    for batch in ClusterLoader(clusters, batch_size=4, shuffle=True, restore_edges=False):
        actual = to_dense_adj(batch.edge_index, max_num_nodes=batch.num_nodes)[0]
        assert torch.equal(actual, block_diagonal[batch.n_id][:, batch.n_id])


@pytest.mark.parametrize(("component_count", "q"), [(1, 4), (4, 1)], ids=["q = p", "parts are components"])
def test_gcn_output_and_gradients_match_full_graph_when_no_edge_is_dropped(component_count, q):
    component_size = 40 // component_count
    component_edges = [make_path_edges(component_size) + component_size * i for i in range(component_count)]
    data = Data(x=torch.randn(40, 3), edge_index=torch.cat(component_edges, dim=1))
    model = GCN(3, 8, num_layers=2)
    clusters = ClusterData(data, 4, partitioner=torch.arange(40) // 10)

    def compute_gradients(output):
        return torch.autograd.grad(output.square().sum(), list(model.parameters()))

    actual = torch.zeros(40, 8)
    for batch in ClusterLoader(clusters, batch_size=q, shuffle=True):
        actual = actual.index_add(0, batch.n_id, model(batch.x, batch.edge_index))
    expected = model(data.x, data.edge_index)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(compute_gradients(actual), compute_gradients(expected))


def test_empty_part_and_batch_without_edges_are_valid():
    data = Data(x=torch.ones(3, 1), edge_index=torch.tensor([[0, 1], [1, 0]]))
    batches = list(ClusterLoader(ClusterData(data, 3, partitioner=[0, 0, 2])))
    assert [batch.num_nodes for batch in batches] == [2, 0, 1]
    assert [batch.edge_index.shape for batch in batches] == [(2, 2), (2, 0), (2, 0)]
