"""The benchmark graphs, each in the forms that partgcl and its peers read."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch_geometric.loader as pyg
from torch_geometric.data import Data

import partgcl
from partgcl.data import Graph, read_graph
from partgcl.data.demo import demo_graph
from partgcl.data.pyg import to_data
from partgcl.data.split import make_split
from partgcl.methods import MethodConfig
from partgcl.preprocessing.structural import replace_with_structural_features
from partgcl.training.config import RunConfig
from partgcl.training.fit import build_method
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

_DEFAULT_PART_SIZE = 169
_MIN_DEFAULT_PARTS = 100
_HUB_COUNT = 20
# Far more than are timed, so that schedules stay near their initial values in every timed epoch.
_PLANNED_EPOCHS = 1000


def _generate_small_graph() -> Graph:
    return demo_graph(3000, 15_000, 64, 6)


def _generate_bag_of_words_graph() -> Graph:
    """The features are 4,096 sparse binary columns."""
    graph = demo_graph(20_000, 120_000, 4096, 10)
    return Graph(graph.edge_index, x=sp.csr_array(graph.x > 2.4), y=graph.y, is_synthetic=True)


def _generate_hub_graph() -> Graph:
    """A third of the edges end at one of ``_HUB_COUNT`` nodes."""
    graph = demo_graph(50_000, 600_000, 64, 10)
    targets = graph.edge_index[1, ::3]
    targets[:] = np.random.default_rng(0).integers(_HUB_COUNT, size=len(targets))
    return graph


def _generate_half_isolated_graph() -> Graph:
    """The nodes with even ids have no edge."""
    graph = demo_graph(50_000, 600_000, 64, 10)
    has_odd_endpoints = (graph.edge_index % 2).all(axis=0)
    return Graph(graph.edge_index[:, has_odd_endpoints], x=graph.x, y=graph.y, is_synthetic=True)


GRAPH_GENERATORS: dict[str, Callable[[], Graph]] = {
    "small": _generate_small_graph,
    "words": _generate_bag_of_words_graph,
    "hubs": _generate_hub_graph,
    "isolated": _generate_half_isolated_graph,
}


class Case:
    """A labeled graph with one partition, which both partgcl and the peer of a row use.

    Args:
        source: A key of ``GRAPH_GENERATORS``, or anything that ``read_graph`` accepts.
        num_parts: P. Default: one part per ``_DEFAULT_PART_SIZE`` nodes, and at least ``_MIN_DEFAULT_PARTS``.
        q: The number of parts in a batch.
        device: Where losses and epochs are computed.
    """

    def __init__(self, source: str, num_parts: int | None, q: int, device: torch.device) -> None:
        self.source = source
        self.q = q
        self.device = device
        graph = GRAPH_GENERATORS[source]() if source in GRAPH_GENERATORS else read_graph(source)
        if graph.x is None:
            graph = replace_with_structural_features(graph, use_edge_weight=False)
        split = make_split(graph, 0)
        masks = {"train_mask": split.train, "val_mask": split.val, "test_mask": split.test}
        self.graph = graph.with_labels(graph.y, masks)
        self.num_parts = num_parts or max(_MIN_DEFAULT_PARTS, int(round(graph.num_nodes / _DEFAULT_PART_SIZE, -1)))
        self.batch_count = math.ceil(self.num_parts / q)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.graph.get_counts().items())
        return f"{Path(self.source).name}: {counts}; p = {self.num_parts}, q = {self.q}"

    @property
    def has_sparse_features(self) -> bool:
        return sp.issparse(self.graph.x)

    @cached_property
    def partition(self) -> partgcl.Partition:
        return partgcl.partition(self.graph, self.num_parts)

    @cached_property
    def data(self) -> Data:
        """The graph with dense features, which PyG's layers need."""
        data = to_data(self.graph, directed=False)
        data.x = data.x.to_dense()
        return data

    def build_pyg_cluster_data(self, data: Data) -> pyg.ClusterData:
        """Return PyG's ``ClusterData`` with this case's partition. PyG's own METIS needs a compiled extension."""
        assignment = torch.tensor(self.partition.assignment)

        class PrecomputedClusterData(pyg.ClusterData):
            def _metis(self, *_: Any) -> torch.Tensor:
                return assignment

        return PrecomputedClusterData(data, self.num_parts, log=False)

    def build_pyg_loader(self, data: Data) -> pyg.ClusterLoader:
        return pyg.ClusterLoader(self.build_pyg_cluster_data(data), batch_size=self.q, shuffle=True)

    def build_trainer(self, method_config: MethodConfig) -> Trainer:
        run_config = RunConfig(partitioner=self.partition, q=self.q, epochs=_PLANNED_EPOCHS, device=self.device.type)
        plan = Plan.make(self.graph, run_config, method_config)
        return Trainer(build_method(plan, self.partition))

    def save_graph(self, path: Path) -> None:
        """Write the graph as an ``.npz`` file."""
        graph = self.graph
        if self.has_sparse_features:
            features = {f"x_{name}": getattr(graph.x, name) for name in ("data", "indices", "indptr", "shape")}
        else:
            features = {"x": graph.x}
        np.savez(path, edge_index=graph.edge_index, y=graph.y, **features, **graph.attributes)
