"""Tests of ``ClusterLoader``."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support.helpers import make_path_graph, make_planted_graph
from support.partitions import make_two_part_clusters
from torch_geometric.data import Data

import partgcl
from partgcl import ClusterData, ClusterLoader


@pytest.mark.parametrize("q", [1, 4, 5, 12])
def test_observed_edge_fraction_matches_edges_seen(q):
    graph = make_planted_graph(240)
    partition = partgcl.partition(graph, 12)
    data = Data(edge_index=torch.tensor(np.stack(graph.adjacency.nonzero())), num_nodes=240)
    clusters = ClusterData(data, 12, partitioner=partition)
    loader = ClusterLoader(clusters, batch_size=q, shuffle=True, generator=torch.Generator().manual_seed(0))
    epoch_edge_counts = [sum(batch.num_edges for batch in loader) for _ in range(300)]
    assert np.mean(epoch_edge_counts) / data.num_edges == pytest.approx(partition.edges_seen(q), abs=0.01)
    if 12 % q == 0:
        expected = 1 - partition.edge_cut + partition.edge_cut * (q - 1) / 11
        assert partition.edges_seen(q) == pytest.approx(expected)


def test_shuffle_regroups_parts_each_epoch_and_is_deterministic_for_a_seed():
    clusters = ClusterData(make_path_graph(100), 20, log=False)

    def run_two_epochs():
        loader = ClusterLoader(clusters, batch_size=5, shuffle=True, generator=torch.Generator().manual_seed(1))
        return [{frozenset(batch.n_id.tolist()) for batch in loader} for _ in range(2)]

    first_epoch, second_epoch = run_two_epochs()
    assert first_epoch != second_epoch
    assert run_two_epochs() == [first_epoch, second_epoch]


def test_workers_pickling_and_deepcopy_give_identical_batches():
    clusters = ClusterData(make_path_graph(60), 6, log=False)
    expected = [batch.to_dict() for batch in ClusterLoader(clusters, batch_size=2)]
    cases = [(clusters, 2), (pickle.loads(pickle.dumps(clusters)), 0), (copy.deepcopy(clusters), 0)]
    for cluster_data, num_workers in cases:
        actual = [batch.to_dict() for batch in ClusterLoader(cluster_data, batch_size=2, num_workers=num_workers)]
        torch.testing.assert_close(actual, expected)


def test_loader_without_batches_warns():
    with pytest.warns(UserWarning, match="no batches"):
        ClusterLoader(make_two_part_clusters(), batch_size=3, drop_last=True)


def test_dataloader_options_are_forwarded():
    clusters = ClusterData(make_path_graph(8), 4, partitioner=torch.arange(8) // 2)

    def load_node_ids(**options):
        return [batch.n_id.tolist() for batch in ClusterLoader(clusters, **options)]

    assert load_node_ids() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert load_node_ids(batch_size=3, drop_last=True) == [[0, 1, 2, 3, 4, 5]]
    assert load_node_ids(batch_sampler=[[3, 0], [1]]) == [[6, 7, 0, 1], [2, 3]]
    assert load_node_ids(sampler=torch.utils.data.DistributedSampler(clusters, 2, 1, shuffle=False)) == [[2, 3], [6, 7]]
    assert load_node_ids(num_workers=1, multiprocessing_context="spawn", persistent_workers=True) == load_node_ids()


def test_collate_fn_and_positional_options_raise_type_error():
    clusters = make_two_part_clusters()
    with pytest.raises(TypeError):
        ClusterLoader(clusters, collate_fn=list)
    with pytest.raises(TypeError):
        ClusterLoader(clusters, 2)
