"""``ClusterData``: a graph whose nodes and edges are sorted by part."""

import copy
import operator
import sys
import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, get_args

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from partgcl.data import Graph
from partgcl.data.pyg import to_graph
from partgcl.errors import check_choice
from partgcl.partitioners import Partition, PartitionConfig, cache
from partgcl.partitioners.api import compute_assignment, compute_partition
from partgcl.partitioners.config import Partitioner, check_num_parts
from partgcl.runtime.device import can_use_host_kernels
from partgcl.samplers.attributes import AttributeLevel, infer_attribute_level
from partgcl.samplers.device_merge import DevicePartMerger
from partgcl.samplers.gather import GatherFn, make_gather_fn
from partgcl.samplers.layout import SparseFormat, build_layout
from partgcl.samplers.merge import PartMerger


class _GatherPlan(NamedTuple):
    """How one attribute is copied into a batch. It is rebuilt when the attribute is no longer the object ``value``."""

    value: Any
    level: AttributeLevel
    gather_fn: GatherFn | None  # None for a graph-level attribute


class ClusterData(torch.utils.data.Dataset[Data]):
    """A partitioned graph, with the signature of PyG's ``ClusterData``. Item i is the subgraph of part i.

    Args:
        data: The graph. It is not modified, and may be directed or have self-loops, duplicate edges and isolated
            nodes. Batches are built on the device of its ``edge_index``.
        num_parts: The number of parts.
        recursive: Use METIS's recursive bisection instead of k-way partitioning.
        save_dir: Cache the partition in ``<save_dir>/part_<num_parts>/metis.pt``. It is reused only for the
            same edges and settings.
        filename: The name of the cache file, instead of ``metis.pt``.
        log: Write a line to stderr before and after partitioning.
        keep_inter_cluster_edges: As in PyG, an item then has every edge whose source (csr) or target (csc) is in its
            part, with the other endpoint as an index into the full reordered graph. ``ClusterLoader`` ignores it.
        sparse_format: Group a batch's edges by source (csr) or by target (csc).
        partitioner: A partitioner's name, a ``Partition``, an array of each node's part id [N], or a function
            as for ``partgcl.partition``.
        seed: The partitioner's random seed.
        weighted_cut: Minimize the total ``data.edge_weight`` of the cut edges instead of their count.
        balance_train: Give every part the same number of nodes in ``data.train_mask``, to within one.
        levels: Maps attribute names to ``"node"``, ``"edge"`` or ``"graph"``, overriding the level that is inferred
            from the attribute's length.

    Attributes:
        assignment: Each node's part id [N], in the original node order.
        partition: The reordered graph, with the same fields as in PyG.
        data: The reordered attributes, without ``edge_index``. An attribute set here later also appears in batches.
    """

    def __init__(
        self,
        data: Data,
        num_parts: int,
        recursive: bool = False,
        save_dir: str | PathLike[str] | None = None,
        filename: str | None = None,
        log: bool = True,
        keep_inter_cluster_edges: bool = False,
        sparse_format: SparseFormat = "csr",
        *,
        partitioner: Partitioner = "metis",
        seed: int = 0,
        weighted_cut: bool = False,
        balance_train: bool = False,
        levels: Mapping[str, AttributeLevel] | None = None,
    ) -> None:
        graph = to_graph(data, edges_only=True)
        check_num_parts(num_parts, graph.num_nodes)
        check_choice("sparse_format", sparse_format, get_args(SparseFormat))
        self.num_parts = num_parts
        self.recursive = recursive
        self.keep_inter_cluster_edges = keep_inter_cluster_edges
        self.sparse_format = sparse_format
        self._device = data.edge_index.device
        self._num_nodes = graph.num_nodes
        self._num_edges = graph.edge_index.shape[1]

        self.data = _copy_batchable_attributes(data, graph.num_nodes)
        self._levels = dict(levels or {})
        for key, level in self._levels.items():
            check_choice("A key of levels", key, self.data.keys())
            check_choice(f"The level of {key}", level, get_args(AttributeLevel))
        self._levels |= {key: self._infer_level(key, value) for key, value in self.data.items()}

        config = PartitionConfig(
            partitioner=partitioner.cpu() if isinstance(partitioner, Tensor) else partitioner,
            recursive=recursive,
            weighted_cut=weighted_cut,
            balance_train=balance_train,
            seed=seed,
        )
        if isinstance(partitioner, str):
            cache_path = None
            if save_dir is not None:
                subdirectory = f"part_{num_parts}_recursive" if recursive else f"part_{num_parts}"
                cache_path = Path(save_dir, subdirectory, filename or f"{partitioner}.pt")
            self.assignment = _run_builtin_partitioner(graph, num_parts, config, cache_path, is_verbose=log).assignment
        else:
            self.assignment = compute_assignment(graph, num_parts, config)

        self.partition = build_layout(graph.edge_index, self.assignment, int(num_parts), sparse_format)
        self._merger: PartMerger | DevicePartMerger
        if can_use_host_kernels(self._device):
            self._merger = PartMerger(self.partition)
        else:
            self._merger = DevicePartMerger(self.partition, self._device)
        self._gather_plans: dict[str, _GatherPlan] = {}
        self._reorder_attributes()

    def merge(self, part_ids: Iterable[SupportsIndex], restore_edges: bool = True) -> Data:
        """Return the subgraph induced by the parts ``part_ids``, with the nodes in the order of the parts.

        Duplicate part ids are ignored. If ``restore_edges`` is False, edges between different parts are dropped.
        ``n_id`` [B] and ``e_id`` give each node's and edge's index in the original graph. Time is linear in the
        number of edges that leave the batch's nodes.
        """
        all_part_ids = range(self.num_parts)  # indexing it resolves negative ids and raises IndexError
        unique_part_ids = list(dict.fromkeys(all_part_ids[part_id] for part_id in part_ids))
        node_positions, edge_positions, edge_index = self._merger.merge(unique_part_ids, restore_edges)
        return self._build_subgraph(node_positions, edge_positions, edge_index)

    def __getitem__(self, index: SupportsIndex) -> Data:
        part_id = operator.index(index)
        if not -len(self) <= part_id < len(self):
            raise IndexError(f"Part index {part_id} is out of range for num_parts={len(self)}.")
        if not self.keep_inter_cluster_edges:
            return self.merge([part_id])

        part_id %= len(self)
        node_start, node_stop = self.partition.partptr[part_id : part_id + 2].tolist()
        indptr = self.partition.indptr[node_start : node_stop + 1]
        edge_positions = torch.arange(int(indptr[0]), int(indptr[-1]))
        endpoints = [torch.repeat_interleave(indptr.diff()), self.partition.index[edge_positions]]
        if self.sparse_format == "csc":
            endpoints.reverse()
        return self._build_subgraph(torch.arange(node_start, node_stop), edge_positions, torch.stack(endpoints))

    def __len__(self) -> int:
        return int(self.num_parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.num_parts})"

    def _infer_level(self, key: str, value: Any) -> AttributeLevel:
        dim = self.data.__cat_dim__(key, value)
        return infer_attribute_level(key, value, dim, self._num_nodes, self._num_edges, self._levels.get(key))

    def _reorder_attributes(self) -> None:
        """Permute the node and edge attributes of ``self.data`` into layout order, and add ``n_id`` and ``e_id``."""
        permutations = {"node": self.partition.node_perm, "edge": self.partition.edge_perm}
        for key, value in self.data.to_dict().items():
            level = self._levels[key]
            if level in permutations:
                dim = self.data.__cat_dim__(key, value)
                self.data[key] = make_gather_fn(value, dim, use_dense_output=False)(permutations[level])
            else:
                del self._levels[key]  # so that the level is inferred again if the attribute is replaced
                self._gather_plans[key] = _GatherPlan(value, level, None)
        for key, level in (("n_id", "node"), ("e_id", "edge")):
            if key not in self.data:  # existing ids are preserved, as in PyG's loaders
                self.data[key] = permutations[level].to(self._device)
                self._levels[key] = level

    def _create_gather_plan(self, key: str, value: Any) -> _GatherPlan:
        level = self._infer_level(key, value)
        if level == "graph":
            return _GatherPlan(value, level, None)
        gather_fn = make_gather_fn(value, self.data.__cat_dim__(key, value), use_dense_output=True)
        return _GatherPlan(value, level, gather_fn)

    def _build_subgraph(self, node_positions: Tensor, edge_positions: Tensor, edge_index: Tensor) -> Data:
        """Return a batch with ``edge_index`` and the attributes at the given indices into the layout."""
        batch = copy.copy(self.data)
        batch_attributes = batch._store._mapping  # bypasses the setter: a new copy has no cache to invalidate
        for key, value in self.data._store._mapping.items():
            plan = self._gather_plans.get(key)
            if plan is None or plan.value is not value:
                plan = self._create_gather_plan(key, value)
                self._gather_plans[key] = plan
            if plan.gather_fn is not None:
                batch_attributes[key] = plan.gather_fn(node_positions if plan.level == "node" else edge_positions)
        if "num_nodes" in batch_attributes:
            batch_attributes["num_nodes"] = len(node_positions)
        batch_attributes["edge_index"] = edge_index.to(self._device)
        return batch


def _copy_batchable_attributes(data: Data, num_nodes: int) -> Data:
    """Return a shallow copy of ``data`` without ``edge_index`` or other attributes valid only for the full graph."""
    full_graph_keys = ["adj", "adj_t"]
    if isinstance(data, Batch):
        attributes = Data(**data.to_dict())
        full_graph_keys.append("ptr")
    else:
        attributes = copy.copy(data)
    del attributes.edge_index
    for key in full_graph_keys:
        if key in attributes:
            warnings.warn(f"{key} is valid only for the full graph, so it is omitted from batches.", stacklevel=3)
            del attributes[key]
    if "x" not in attributes:
        attributes.num_nodes = num_nodes
    return attributes


def _run_builtin_partitioner(
    graph: Graph, num_parts: int, config: PartitionConfig, cache_path: Path | None, *, is_verbose: bool
) -> Partition:
    """Return the partition, cached at ``cache_path`` if that is set. A cache hit prints nothing."""

    def compute_with_logging() -> Partition:
        if is_verbose:
            print(f"Partitioning with {config.partitioner}...", file=sys.stderr)
        partition = compute_partition(graph, num_parts, config)
        if is_verbose:
            print(f"Done: {partition.edge_cut:.1%} of the edges are cut.", file=sys.stderr)
        return partition

    if cache_path is None:
        return compute_with_logging()
    settings = cache.serialize_settings(graph, num_parts, config)
    return cache.load_or_compute(cache_path, graph, settings, compute_with_logging)
