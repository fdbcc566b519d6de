"""Times building the sampler from a given partition, and drawing an epoch of batches with dense features."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
import torch_geometric.loader as pyg
from cases import Case
from lower_bound import measure_copy_bandwidth
from measure import is_on_gpu, measure_median_seconds
from table import Row
from torch.utils.data import DataLoader
from torch_geometric.data import Data

import partgcl


def count_edges(loader: DataLoader, device: torch.device) -> int:
    """Draw an epoch of batches, and transfer those that are not on ``device``."""
    if device.type == "cpu":
        return sum(batch.num_edges for batch in loader)
    return sum(batch.to(device, non_blocking=True).num_edges for batch in loader)


def count_bytes(data: Data) -> int:
    return sum(value.nbytes for _, value in data if isinstance(value, torch.Tensor))


def measure_epoch(case: Case) -> Row:
    """Time one pass over the loader of each side's ``ClusterData``. partgcl's graph is on the case's device."""

    def build_loader(loader_type: type[DataLoader], cluster_data: object) -> DataLoader:
        return loader_type(cluster_data, batch_size=case.q, shuffle=True, generator=torch.Generator().manual_seed(0))

    peer_loader = build_loader(pyg.ClusterLoader, case.build_pyg_cluster_data(case.data))
    data = copy.copy(case.data).to(case.device)
    loader = build_loader(partgcl.ClusterLoader, partgcl.ClusterData(data, case.num_parts, partitioner=case.partition))
    count_peer_edges, count_partgcl_edges = (partial(count_edges, each, case.device) for each in (peer_loader, loader))
    assert count_peer_edges() == count_partgcl_edges(), "the two loaders must yield the same number of edges"
    peer_seconds, seconds = measure_median_seconds([count_peer_edges, count_partgcl_edges])
    lower_bound = None if is_on_gpu() else sum(map(count_bytes, loader)) / measure_copy_bandwidth()
    return Row("a sampling epoch", "PyG `ClusterLoader`", peer_seconds, seconds, lower_bound)


def measure_rows(case: Case) -> Iterator[Row]:
    build_peer_data = partial(case.build_pyg_cluster_data, case.data)
    build_partgcl_data = partial(partgcl.ClusterData, case.data, case.num_parts, partitioner=case.partition)
    yield measure_epoch(case)

    peer_seconds, seconds = measure_median_seconds([build_peer_data, build_partgcl_data])
    lower_bound = count_bytes(case.data) / measure_copy_bandwidth()
    yield Row("building from a partition", "PyG `ClusterData`", peer_seconds, seconds, lower_bound)
