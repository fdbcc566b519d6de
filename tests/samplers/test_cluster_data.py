"""Tests of ``ClusterData``."""

import subprocess
import sys

import pytest
import torch
from support.helpers import make_path_edges, make_path_graph
from support.partitions import TWO_PART_ASSIGNMENT, make_star_graph, make_two_part_clusters
from torch_geometric import loader as pyg_loader
from torch_geometric.data import Data, HeteroData

import partgcl
from partgcl import ClusterData, ClusterLoader, InputError


@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
@pytest.mark.parametrize("keep_inter_cluster_edges", [False, True])
def test_items_batches_and_layout_match_pyg(sparse_format, keep_inter_cluster_edges):
    class FixedAssignmentClusterData(pyg_loader.ClusterData):
        def _metis(self, edge_index, num_nodes):
            return torch.tensor(TWO_PART_ASSIGNMENT)

    data = make_path_graph(
        6, edge_attr=torch.arange(10.0), y=torch.arange(12).view(6, 2), note="unchanged", scale=torch.tensor(2.0)
    )
    options = {"sparse_format": sparse_format, "keep_inter_cluster_edges": keep_inter_cluster_edges}
    clusters = make_two_part_clusters(data, **options)
    pyg_clusters = FixedAssignmentClusterData(data, 2, log=False, **options)
    for field in ("indptr", "index", "partptr", "node_perm", "edge_perm"):
        assert torch.equal(getattr(clusters.partition, field), getattr(pyg_clusters.partition, field))

    actual_batches = [*clusters, *ClusterLoader(clusters, batch_size=2, sampler=[1, 0])]
    expected_batches = [*pyg_clusters, *pyg_loader.ClusterLoader(pyg_clusters, batch_size=2, sampler=[1, 0])]
    for actual, expected in zip(actual_batches, expected_batches, strict=True):
        assert set(actual.keys()) == {*expected.keys(), "n_id", "e_id"}
        assert actual.note == "unchanged"
        expected_tensors = {key: value for key, value in expected if key != "note"}
        torch.testing.assert_close({key: actual[key] for key in expected_tensors}, expected_tensors)
    assert repr(clusters) == "ClusterData(2)"
    assert len(clusters) == 2
    assert clusters.data.edge_index is None


def test_indexing_follows_sequence_semantics():
    clusters = make_two_part_clusters()
    assert clusters[-1].n_id.tolist() == [0, 1, 2]
    assert clusters[torch.tensor(1)].n_id.tolist() == [0, 1, 2]
    for index in (2, -3):
        with pytest.raises(IndexError):
            clusters[index]
    with pytest.raises(IndexError):
        clusters.merge([0, 5])


def test_merge_ignores_duplicate_part_ids():
    assert make_two_part_clusters().merge([1, 0, 1]).n_id.tolist() == [0, 1, 2, 3, 4, 5]


def test_num_nodes_is_inferred_from_y_without_x():
    with pytest.warns(UserWarning, match="num_nodes"):
        clusters = ClusterData(Data(edge_index=torch.tensor([[0], [1]]), y=torch.arange(3)), 2, partitioner=[0, 0, 1])
    assert [(part.num_nodes, part.y.tolist()) for part in clusters] == [(2, [0, 1]), (1, [2])]


@pytest.mark.parametrize(
    ("data", "options", "expected_message"),
    [
        (HeteroData(), {}, "to_homogeneous"),
        (Data(adj_t=torch.eye(6)), {}, "adj_t"),
        (make_path_graph(6), {"sparse_format": "coo"}, "sparse_format"),
        (make_path_graph(6), {"partitioner": [0, 1]}, "6 nodes"),
        (make_path_graph(6), {"partitioner": [0, 1, 2, 0, 0, 0]}, "numbered 0 to 1"),
        (make_path_graph(6), {"partitioner": partgcl.partition(make_path_graph(6), 3)}, "has 3 parts"),
    ],
)
def test_invalid_input_raises_input_error(data, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ClusterData(data, 2, **options)


def test_batches_are_copies_that_preserve_subclass_and_gradients():
    class CustomData(Data):
        pass

    data = CustomData(x=torch.ones(6, 1), edge_index=make_path_edges(6), z=torch.ones(6, requires_grad=True))
    clusters = make_two_part_clusters(data)
    part = clusters[0]
    part.x.zero_()
    part.n_id.zero_()
    part.edge_index.zero_()
    part.z.sum().backward()
    assert type(part) is CustomData
    assert clusters[0].x.sum() == 3
    assert clusters[0].n_id.tolist() == [3, 4, 5]
    assert data.z.grad.tolist() == [0, 0, 0, 1, 1, 1]
    assert set(data.keys()) == {"x", "edge_index", "z"}


def test_attribute_set_after_construction_appears_in_batches():
    clusters = make_two_part_clusters()
    for scale in (1, 10):
        clusters.data.score = scale * torch.arange(6)
        assert clusters[1].score.tolist() == [3 * scale, 4 * scale, 5 * scale]


def test_save_dir_cache_is_reused_only_for_the_same_graph(tmp_path, capsys):
    for data in (make_path_graph(6), make_star_graph(), make_path_graph(8)):
        for sparse_format, is_cache_miss in (("csr", True), ("csc", False)):
            batch = ClusterData(data, 2, save_dir=tmp_path, sparse_format=sparse_format).merge([0, 1])
            assert torch.equal(batch.n_id[batch.edge_index][:, batch.e_id.argsort()], data.edge_index)
            assert bool(capsys.readouterr().err) == is_cache_miss
    assert [path.name for path in (tmp_path / "part_2").iterdir()] == ["metis.pt"]


def test_compiled_pyg_extensions_are_not_required():
    program = """
import sys

sys.modules.update(pyg_lib=None, torch_sparse=None, torch_scatter=None, dgl=None)

import torch
import partgcl
from torch_geometric.data import Data

data = Data(edge_index=torch.tensor([[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]), num_nodes=6)
print([part.num_nodes for part in partgcl.ClusterData(data, 2)])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "[3, 3]\n"
