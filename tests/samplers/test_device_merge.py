"""Tests that the merge for device-resident data equals the host's."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.gpu_comparison import GPU
from support.helpers import draw_multigraph, make_planted_graph
from torch_geometric.data import Data

from partgcl import ClusterData, ClusterLoader
from partgcl.data.pyg import to_data, to_graph
from partgcl.samplers.device_merge import DevicePartMerger
from partgcl.samplers.merge import PartMerger

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")


def assert_batches_equal(actual, expected):
    torch.testing.assert_close(actual.to_dict(), expected.to_dict(), rtol=0, atol=0, check_device=False)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    case=draw_multigraph(),
    sparse_format=st.sampled_from(["csr", "csc"]),
    keep_inter_cluster_edges=st.booleans(),
    x_layout=st.sampled_from([torch.strided, torch.sparse_csr, torch.sparse_coo]),
    hypothesis_data=st.data(),
)
def test_batches_equal_those_of_the_host_merge(
    case, sparse_format, keep_inter_cluster_edges, x_layout, hypothesis_data, use_portable_kernels, monkeypatch
):
    graph, num_parts = case
    x = torch.randn(graph.num_nodes, 3).relu()
    data = Data(
        x=x if x_layout == torch.strided else x.to_sparse(layout=x_layout),
        edge_index=torch.tensor(graph.edge_index).long(),
        edge_attr=torch.randn(graph.edge_index.shape[1], 2),
    )
    part_id = st.integers(0, num_parts - 1)
    options = {
        "partitioner": hypothesis_data.draw(
            st.lists(part_id, min_size=len(x), max_size=len(x))
        ),  # may leave parts empty
        "sparse_format": sparse_format,
        "keep_inter_cluster_edges": keep_inter_cluster_edges,
    }
    with monkeypatch.context() as patch:  # from the second example on, the portable kernels are already selected
        patch.setattr("partgcl.samplers.cluster_data.can_use_host_kernels", lambda device: True)
        expected = ClusterData(data, num_parts, **options)
    use_portable_kernels()
    actual = ClusterData(data, num_parts, **options)
    assert isinstance(expected._merger, PartMerger)
    assert isinstance(actual._merger, DevicePartMerger)

    for restore_edges in (True, False):
        part_ids = hypothesis_data.draw(st.lists(part_id, max_size=2 * num_parts))
        assert_batches_equal(actual.merge(part_ids, restore_edges), expected.merge(part_ids, restore_edges))
    index = hypothesis_data.draw(part_id)
    assert_batches_equal(actual[index], expected[index])


@pytest.mark.parametrize("restore_edges", [True, False])
def test_loader_reads_no_value_from_the_device(restore_edges, monkeypatch):
    data = to_data(make_planted_graph(100), directed=False)
    options = {"num_parts": 10, "partitioner": torch.arange(100) % 10}
    expected = ClusterData(data, **options)
    monkeypatch.setattr("partgcl.samplers.cluster_data.to_graph", lambda _, edges_only: to_graph(data))
    actual = ClusterData(data.clone().to("meta"), **options)

    loaders = [ClusterLoader(clusters, batch_size=4, restore_edges=restore_edges) for clusters in (actual, expected)]
    for actual_batch, expected_batch in zip(*loaders, strict=True):
        for key in ("x", "y", "edge_index", "n_id", "e_id"):
            assert actual_batch[key].is_meta
            assert actual_batch[key].shape == expected_batch[key].shape


@pytest.mark.gpu
def test_gpu_batches_equal_host_batches_without_a_synchronization():
    data = to_data(make_planted_graph(), directed=False)
    expected_batches = list(ClusterLoader(ClusterData(data, 10, log=False), batch_size=4))
    loader = ClusterLoader(ClusterData(data.clone().to(GPU), 10, log=False), batch_size=4)
    torch.cuda.set_sync_debug_mode("error")
    try:
        actual_batches = list(loader)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for actual, expected in zip(actual_batches, expected_batches, strict=True):
        assert actual.edge_index.is_cuda
        assert_batches_equal(actual, expected)
