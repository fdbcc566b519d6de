"""Tests of gathering node and edge attributes into batches."""

import numpy as np
import pytest
import torch
from support.helpers import make_path_edges, make_path_graph
from support.partitions import make_two_part_clusters
from torch_geometric.data import Data

from partgcl import ClusterData, ClusterLoader


def test_tensor_list_and_array_attributes_are_gathered():
    data = make_path_graph(
        6, weight=torch.arange(10), pos_edge_index=make_path_edges(6), name=list("abcdef"), rank=np.arange(6)
    )
    part = make_two_part_clusters(data)[0]
    assert part.weight.tolist() == [6, 7, 8, 9]
    assert part.name == ["d", "e", "f"]
    assert part.rank.tolist() == [3, 4, 5]
    assert torch.equal(part.pos_edge_index, part.n_id[part.edge_index])


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize(
    ("layout", "expected_batch_layout"), [(torch.sparse_csr, torch.strided), (torch.sparse_coo, torch.sparse_coo)]
)
def test_sparse_features_are_stored_sparse_and_only_csr_batches_are_dense(layout, expected_batch_layout):
    x = torch.randn(6, 4).relu()
    x[1] = 0  # an empty row
    clusters = make_two_part_clusters(Data(x=x.to_sparse(layout=layout), edge_index=make_path_edges(6)))
    assert clusters.data.x.layout == layout
    for batch in ClusterLoader(clusters):
        assert batch.x.layout == expected_batch_layout
        assert torch.equal(batch.x.to_dense(), x[batch.n_id])


def test_bfloat16_attribute_above_huge_page_threshold_is_gathered():
    x = torch.randn(3000, 800).bfloat16()
    clusters = ClusterData(Data(x=x, edge_index=torch.tensor([[0], [1]])), 3, partitioner="random", log=False)
    batch = clusters.merge([2, 0, 1])
    assert torch.equal(batch.x, x[batch.n_id])
