"""Runs a built-in network on batches, with their cut edges dropped or read from historical embeddings."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from partgcl import schema
from partgcl.data import Graph
from partgcl.nn.aggregation import (
    Aggregation,
    HaloAggregation,
    HistoryAggregation,
    PrecomputedAggregation,
    SharedAggregation,
    SparseHaloAggregation,
    SubgraphAggregation,
    TableAggregation,
    should_project_first,
)
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.nn.config import ATTENTION_ENCODERS, NetworkConfig
from partgcl.nn.encoder import Encoder, RowFn, get_module_device
from partgcl.nn.encoder_inputs import EncoderInputs
from partgcl.nn.layerwise_inference import LayerwiseInference, estimate_layerwise_bytes
from partgcl.nn.model_checks import evaluation_mode
from partgcl.nn.network import Network
from partgcl.nn.node_table import NodeTable
from partgcl.nn.perturbation import Perturbation
from partgcl.nn.tables import FeatureTable
from partgcl.ops.dropout import drop_edges, drop_entries
from partgcl.ops.sparse_matrix import Rows, SparseMatrix, move_rows
from partgcl.preprocessing.scaling import Scaler, fit_input_scaler
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.state_dict import StateDict, are_states_equal, convert_to_arrays, convert_to_tensors


class BuiltinEncoder(Encoder):
    """One of the named encoders. Its tables are built on the host; call ``reset_history`` once they are placed.

    Args:
        config: The network's settings.
        graph: The training graph.
        out_channels: The width C of the output.
        device: Where the weights are stored.
        is_full_batch: Whether every batch is the whole graph, so that no history is allocated.
        is_perturbed: Whether ``forward`` will get perturbations or ``x`` will be read. Otherwise the features are
            freed if the first layer reads only their aggregation.
        extra_state: A stored extra state, whose scaler is used. The encoder can then only infer. Default: fit a scaler.

    Attributes:
        history: For each hop after the first, its latest input for every node.
    """

    def __init__(
        self,
        config: NetworkConfig,
        graph: Graph,
        out_channels: int,
        device: torch.device,
        *,
        is_full_batch: bool = False,
        is_perturbed: bool = False,
        extra_state: StateDict | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self._uses_attention = config.encoder in ATTENTION_ENCODERS
        self._uses_history = config.resolved_cut_edges == "history"
        sees_all_neighbors = config.precompute_ax or self._uses_history or (is_full_batch and not config.drop_edge)
        self._aggregates_dense = extra_state is None and sees_all_neighbors and not self._uses_attention
        self._aggregates_sparse = self._aggregates_dense and not is_full_batch  # a full batch projects them first
        self._is_perturbed = is_perturbed
        self.reads_edge_weight = not self._uses_attention
        if extra_state is None:
            self._bind(graph, fit_input_scaler(graph, config.rescale), None)
        else:
            self._bind(graph, *_decode_extra_state(extra_state))
        self.network = Network(config, self.x.shape[1], out_channels, has_sparse_input=self.inputs.is_sparse).to(device)
        self._free_unread_features()
        widths = self.network.hop_input_widths[1:] if self._uses_history and not is_full_batch else []
        self.history = nn.ModuleList(
            NodeTable(graph.num_nodes, (width,), allocator=graph.allocator) for width in widths
        )

    def _bind(self, graph: Graph, scaler: Scaler, is_sparse: bool | None) -> None:
        self.inputs = EncoderInputs(
            self.config,
            graph,
            scaler,
            is_sparse,
            aggregate_dense=self._aggregates_dense,
            aggregate_sparse=self._aggregates_sparse,
        )
        self._other_inputs: tuple[EncoderInputs, ...] = ()  # a tuple, so that it is not a submodule
        self._full_batch_cache: tuple[Rows, list[Aggregation]] | None = None

    def _free_unread_features(self) -> None:
        """A first layer without a root weight reads only ``P X``, unless inference projects ``X`` first."""
        inputs = self.inputs
        first_hop = self.network.hops[0]
        if self._is_perturbed or inputs.aggregated_x is None or inputs.is_sparse or first_hop.root is not None:
            return
        if not should_project_first(False, cast(Tensor, first_hop.weight)):
            inputs.x = inputs.aggregated_x

    def get_extra_state(self) -> StateDict:
        scaler = schema.SCALER.encode(self.inputs.scaler)
        return convert_to_tensors(schema.BUILTIN_ENCODER.pack(scaler=scaler, is_sparse=self.inputs.is_sparse))

    def set_extra_state(self, state: StateDict) -> None:
        if not are_states_equal(state, self.get_extra_state()):
            self._bind(self.inputs.graph, *_decode_extra_state(state))

    @property
    def x(self) -> FeatureTable:
        return self.inputs.x

    @property
    def adjacency(self) -> AdjacencyTable:
        return self.inputs.matrix.adjacency

    @property
    def _history_tables(self) -> Sequence[NodeTable]:
        return cast(Sequence[NodeTable], self.history)

    def estimate_inference_bytes(self) -> int:
        return estimate_layerwise_bytes(self.network, self.x.shape[0], len(self.adjacency.indices))

    def reset_history(self) -> None:
        if self.history:
            with evaluation_mode(self.network):
                self._prepare_inference(self.inputs.graph).write_hop_inputs([t.values for t in self._history_tables])

    def update_history(self, graph: BatchGraph) -> None:
        if self._uses_history:
            with torch.no_grad():
                self(graph)

    def free_history(self) -> None:
        for table in self._history_tables:
            table.storage = table.storage.new_empty(0)  # the trainer may still refer to the table

    def infer(self, graph: Graph, reduce_outputs: RowFn | None = None) -> tuple[Tensor, Tensor]:
        return self._prepare_inference(graph).run(reduce_outputs)

    def infer_outputs(self, graph: Graph, reduce_outputs: RowFn | None = None) -> Tensor:
        return self._prepare_inference(graph).compute_outputs(reduce_outputs)

    def _prepare_inference(self, graph: Graph) -> LayerwiseInference:
        inputs = self.inputs
        if graph is not inputs.graph:
            if not self._other_inputs or self._other_inputs[0].graph is not graph:  # validation repeats one graph
                self._other_inputs = ()
                self._other_inputs = (EncoderInputs(self.config, graph, inputs.scaler, inputs.is_sparse),)
            (inputs,) = self._other_inputs
        return LayerwiseInference(self.network, inputs.x, inputs.matrix, inputs.aggregated_x, graph.allocator)

    def run_clean_and_perturbed(self, graph: BatchGraph, perturbation: Perturbation | None) -> tuple[Tensor, Tensor]:
        if not self.inputs.is_sparse or self.inputs.aggregated_x is None:
            return super().run_clean_and_perturbed(graph, perturbation)
        precomputed = SharedAggregation(self._pull_aggregated_x(graph))  # the halo of the second pass reads it too
        return self(graph, None, precomputed), self(graph, perturbation, precomputed)

    def _pull_aggregated_x(self, graph: BatchGraph) -> Aggregation:
        assert self.inputs.aggregated_x is not None
        rows = self.inputs.aggregated_x.pull(graph.nodes)
        return PrecomputedAggregation(move_rows(rows, get_module_device(self.network)))

    def forward(
        self, graph: BatchGraph, perturbation: Perturbation | None = None, precomputed: Aggregation | None = None
    ) -> Tensor:
        inputs = self.inputs
        device = get_module_device(self.network)
        if graph.is_whole_graph and not perturbation and not self.config.drop_edge:
            x, aggregations = self._get_full_batch(device)
            return self._run_network(x, aggregations, None).index_select(0, copy_to_device(graph.nodes, device))

        x = inputs.x.pull(graph.nodes)
        if perturbation:
            if self._uses_history and not graph.is_whole_graph:
                aggregations = self._aggregate_with_halo(graph, perturbation.adjacency, x, precomputed, device)
            else:
                aggregations = self._aggregate_without_cut_edges(perturbation.adjacency, device)
            return self._run_network(move_rows(perturbation.mask_features(x), device), aggregations, graph.node_mask)

        if self._uses_history:
            rows = inputs.matrix.select_rows(graph)
            later_hops = (HistoryAggregation(rows, table, graph.nodes) for table in self._history_tables)
            aggregations = [TableAggregation(rows, inputs.x), *later_hops]
        else:
            aggregations = self._aggregate_without_cut_edges(graph.inner, device)
        x = move_rows(x, device)
        if inputs.aggregated_x is inputs.x:
            aggregations[0] = PrecomputedAggregation(x)
        elif inputs.aggregated_x is not None:
            aggregations[0] = precomputed or self._pull_aggregated_x(graph)
        return self._run_network(x, aggregations, graph.node_mask)

    def _run_network(self, x: Rows, aggregations: list[Aggregation], node_mask: Tensor | None) -> Tensor:
        _, outputs = self.network(x, lambda hop, rows: self.network.hops[hop](rows, aggregations[hop]), node_mask)
        return outputs

    def _get_full_batch(self, device: torch.device) -> tuple[Rows, list[Aggregation]]:
        """Return the input and the aggregations of the whole graph, in node order. They are built once."""
        if self._full_batch_cache is None or self._full_batch_cache[0].device != device:
            inputs = self.inputs
            all_rows = slice(None)
            aggregations = self._aggregate_without_cut_edges(self.adjacency.slice_rows(all_rows), device)
            x = move_rows(inputs.x.slice_rows(all_rows), device)
            if inputs.aggregated_x is not None:
                aggregations[0] = PrecomputedAggregation(move_rows(inputs.aggregated_x.slice_rows(all_rows), device))
            self._full_batch_cache = (x, aggregations)
        return self._full_batch_cache

    def _aggregate_without_cut_edges(self, adjacency: SparseMatrix, device: torch.device) -> list[Aggregation]:
        config = self.config
        drop_probability = config.drop_edge if self.training else 0
        if drop_probability and config.renormalise:
            adjacency = drop_edges(adjacency, drop_probability)
        matrix = self.inputs.matrix.normalization.apply(adjacency)
        if drop_probability and not config.renormalise:
            matrix = drop_entries(matrix, 1 - drop_probability)
        return [SubgraphAggregation(matrix.to(device))] * len(self.network.hops)

    def _aggregate_with_halo(
        self, graph: BatchGraph, perturbed: SparseMatrix, x: Rows, precomputed: Aggregation | None, device: torch.device
    ) -> list[Aggregation]:
        """Use the ``perturbed`` inner edges and read the halo from history. The degrees include the perturbation."""
        inputs = self.inputs
        normalization = inputs.matrix.normalization
        scales = normalization.compute_scales(perturbed.sum_rows() + graph.cut.sum_rows())
        inner = SubgraphAggregation(normalization.apply(perturbed, scales).to(device))
        cut_rows = inputs.matrix.select_cut_rows(graph, scales.row)
        tables: list[FeatureTable | NodeTable] = [inputs.x, *self._history_tables]
        aggregations: list[Aggregation] = [
            HaloAggregation(inner, TableAggregation(cut_rows, table)) for table in tables
        ]
        if inputs.is_sparse and inputs.aggregated_x is not None:
            unperturbed_scales = inputs.matrix.get_scales(graph.nodes)
            aggregations[0] = SparseHaloAggregation(
                inner,
                unperturbed_inner=SubgraphAggregation(normalization.apply(graph.inner, unperturbed_scales).to(device)),
                unperturbed_x=move_rows(x, device),
                precomputed=precomputed or self._pull_aggregated_x(graph),
                halo_scale=copy_to_device((scales.row / unperturbed_scales.row).nan_to_num_(0, 0, 0), device),
            )
        return aggregations


def _decode_extra_state(state: StateDict) -> tuple[Scaler, bool]:
    values = schema.BUILTIN_ENCODER.decode(convert_to_arrays(state))
    return Scaler(**schema.SCALER.decode(values["scaler"])), values["is_sparse"]
