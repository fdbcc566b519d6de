"""Runs a custom PyG module on batches."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from partgcl import schema
from partgcl.data import Graph
from partgcl.data.pyg import to_tensor
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.nn.chunked_inference import infer
from partgcl.nn.config import NetworkConfig
from partgcl.nn.encoder import Encoder, RowFn, get_module_device
from partgcl.nn.inference_memory import estimate_inference_bytes
from partgcl.nn.model_checks import infer_output_dim, reads_edge_weight, run_on_batch
from partgcl.nn.perturbation import Perturbation
from partgcl.nn.tables import FeatureTable, create_feature_table
from partgcl.ops.dropout import drop_edges
from partgcl.ops.sparse_matrix import move_rows, to_dense_rows
from partgcl.preprocessing.network_input import to_network_input
from partgcl.runtime.device import CPU
from partgcl.runtime.state_dict import StateDict

_HEAD_CHUNK_ROWS = 8192


def build_input_data(graph: Graph, use_edge_weight: bool = False) -> Data:
    """Return what a PyG module reads of ``graph``.

    Args:
        graph: A graph with features.
        use_edge_weight: If True and the graph has weights, add ``edge_weight`` [E] and omit edges of weight 0.

    Returns:
        A ``Data`` with ``x`` [N, F] and ``edge_index`` [2, E], which has both directions and no self-loops.
    """
    adjacency = graph.get_adjacency(use_edge_weight)
    edge_index = torch.from_numpy(np.stack(adjacency.nonzero(), dtype=np.int64))
    data = Data(to_tensor(graph.require_features()), edge_index)
    if use_edge_weight and "edge_weight" in graph.attributes:
        data.edge_weight = torch.from_numpy(adjacency.data[adjacency.data != 0].astype(np.float32))
    return data


class ModuleEncoder(Encoder):
    """A copy of a custom module, followed by a linear layer unless its output already has ``out_channels`` columns.

    Args:
        config: Its ``encoder`` is the module.
        graph: The training graph.
        out_channels: The width C of the output.
        device: Where the weights are stored.
        extra_state: A stored extra state. Default: test whether the module reads edge weights.
    """

    def __init__(
        self,
        config: NetworkConfig,
        graph: Graph,
        out_channels: int,
        device: torch.device,
        *,
        extra_state: StateDict | None = None,
    ) -> None:
        super().__init__()
        assert isinstance(config.encoder, nn.Module)
        self.config = config
        self._graph = graph
        self.module = copy.deepcopy(config.encoder).to(device)
        width = infer_output_dim(self.module, graph.num_features, device, use_edge_weight=False)
        self.output_head = nn.Identity() if width == out_channels else nn.Linear(width, out_channels).to(device)
        if extra_state is None:
            is_weighted = config.use_edge_weight and "edge_weight" in graph.attributes
            self.reads_edge_weight = is_weighted and reads_edge_weight(self.module, graph.num_features, device)
        else:
            self.set_extra_state(extra_state)
        self._x = create_feature_table(
            to_network_input(graph.require_features(), sp.issparse(graph.x), graph.allocator)
        )
        self._adjacency = AdjacencyTable(graph.get_adjacency(config.use_edge_weight))
        self._inference_data: tuple[Graph, Data] | None = None

    def get_extra_state(self) -> StateDict:
        return schema.MODULE_ENCODER.pack(reads_edge_weight=self.reads_edge_weight)

    def set_extra_state(self, state: StateDict) -> None:
        self.reads_edge_weight = schema.MODULE_ENCODER.decode(state)["reads_edge_weight"]

    @property
    def x(self) -> FeatureTable:
        return self._x

    @property
    def adjacency(self) -> AdjacencyTable:
        return self._adjacency

    def estimate_inference_bytes(self) -> int:
        node_count, feature_count = self._x.shape
        edge_count = len(self._adjacency.indices)
        return estimate_inference_bytes(
            self.module, node_count, edge_count, feature_count, use_edge_weight=self.reads_edge_weight
        )

    def infer(self, graph: Graph, reduce_outputs: RowFn | None = None) -> tuple[Tensor, Tensor]:
        # The tables are on a GPU only if inference on the training graph fits there too.
        storage_device = self._x.device if graph is self._graph else CPU
        if self._inference_data is None or self._inference_data[0] is not graph:  # validation repeats one graph
            self._inference_data = (graph, build_input_data(graph, self.config.use_edge_weight).to(storage_device))
        data = self._inference_data[1]
        options: dict[str, Any] = {}
        if self.reads_edge_weight:
            options["edge_weight"] = data.edge_weight if "edge_weight" in data else torch.ones(data.num_edges)
        embeddings = infer(self.module, data.x, data.edge_index, device=storage_device, **options)
        device = get_module_device(self)
        outputs = (self.output_head(rows.to(device)) for rows in embeddings.split(_HEAD_CHUNK_ROWS))
        reduced = map(reduce_outputs, outputs) if reduce_outputs else outputs
        return embeddings, torch.cat([rows.to(storage_device) for rows in reduced])

    def forward(self, graph: BatchGraph, perturbation: Perturbation | None = None) -> Tensor:
        assert graph.node_mask is None, "a custom module may compute batch statistics, so it gets no padding"
        device = get_module_device(self)
        x = to_dense_rows(self._x.pull(graph.nodes))
        adjacency = graph.inner
        if perturbation:
            x = to_dense_rows(perturbation.mask_features(x))
            adjacency = perturbation.adjacency
        if self.training and self.config.drop_edge:
            adjacency = drop_edges(adjacency, self.config.drop_edge)
        adjacency = adjacency.remove_zeros().to(device)
        options = {"edge_weight": adjacency.values} if self.reads_edge_weight else {}
        edge_index = torch.stack([adjacency.rows, adjacency.columns])
        return self.output_head(run_on_batch(self.module, move_rows(x, device), edge_index, **options))
