"""The part of HSCA that prediction needs."""

from typing import Self

import torch
from torch import Tensor, nn

from partgcl import schema
from partgcl.clustering.assignment import assign_to_centers
from partgcl.data import Graph
from partgcl.methods.hsca.config import HSCAConfig
from partgcl.methods.hsca.features import FilterAfterEncoders, FilterBeforeEncoders, Pipeline
from partgcl.methods.output import Output
from partgcl.nn.encoder import get_module_device
from partgcl.nn.tables import DenseTable
from partgcl.ops.row_storage import allocate_rows
from partgcl.runtime.available_memory import measure_inference_budget
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.state_dict import (
    StateDict,
    convert_to_arrays,
    convert_to_tensors,
    get_extra_state,
    load_weights,
)

_CHUNK_ROWS = 8192


class HSCAModel(nn.Module):
    """Two linear encoders, the fixed transforms around them, and the cluster centers.

    Args:
        config: The resolved settings.
        graph: The graph that ``pipeline`` was applied to.
        pipeline: The fixed transforms.
        budget: Decides where a pipeline that is loaded later computes.

    Attributes:
        x: The encoders' input [N, F].
        centers: The cluster centers [K, ...], or None until they are fitted.
        metric: The linear map into the space of ``centers``, or None for the embedding space itself.
    """

    def __init__(self, config: HSCAConfig, graph: Graph, pipeline: Pipeline, budget: MemoryBudget) -> None:
        super().__init__()
        self.config = config
        self._graph = graph
        self._budget = budget
        self._set_pipeline(pipeline)
        # A deep filter amplifies a constant offset far more than any signal, so encoders before it have no bias.
        self.encoders = nn.ModuleList(
            nn.Linear(self.x.size(1), config.width, bias=pipeline.filters_first) for _ in range(2)
        )
        self.centers: Tensor | None = None
        self.metric: Tensor | None = None

    @classmethod
    def from_state_dict(cls, config: HSCAConfig, state: StateDict, graph: Graph, device: torch.device) -> Self:
        """Return a stored model, bound to ``graph``."""
        budget = measure_inference_budget(device)
        pipeline = _load_pipeline(config, graph, schema.HSCA_MODEL.decode(get_extra_state(state)), budget)
        model = cls(config, graph, pipeline, budget).to(device)
        load_weights(model, state)
        return model

    def _set_pipeline(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.inputs = DenseTable(pipeline.x)

    @property
    def x(self) -> Tensor:
        return self.inputs.values

    def get_extra_state(self) -> StateDict:
        state = schema.HSCA_MODEL.pack(
            filters_first=self.pipeline.filters_first,
            pipeline=self.pipeline.get_state(),
            centers=self.centers,
            metric=self.metric,
        )
        return convert_to_tensors(state)

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.HSCA_MODEL.decode(convert_to_arrays(state))
        is_same_type = stored["filters_first"] == self.pipeline.filters_first
        if not (is_same_type and self.pipeline.try_load_state(stored["pipeline"])):
            self._set_pipeline(_load_pipeline(self.config, self._graph, stored, self._budget))
        self.centers = convert_to_tensors(stored["centers"])
        self.metric = convert_to_tensors(stored["metric"])

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the two encodings [B, D] of input rows ``x`` [B, F], on the device of the weights."""
        x = copy_to_device(x, get_module_device(self))
        if self.config.activation == "sigmoid":
            return [encoder(x).sigmoid() for encoder in self.encoders]
        return [encoder(x) for encoder in self.encoders]

    def compute_embeddings(self, *, fit: bool) -> Tensor:
        """Return all nodes' embeddings [N, D], as ``Pipeline.compute_embeddings`` does."""
        width = self.config.width
        device = self.pipeline.select_embedding_device(width)
        encodings = allocate_rows((self._graph.num_nodes, width), device, self._graph.allocator)
        for rows, out in zip(self.x.split(_CHUNK_ROWS), encodings.split(_CHUNK_ROWS), strict=True):
            out.copy_(self.pipeline.combine_views(*self(rows)))
        return self.pipeline.compute_embeddings(encodings, fit=fit)

    def assign_clusters(self, embeddings: Tensor) -> Output:
        """Return the output for ``embeddings`` [N, D] with the stored centers."""
        assert self.centers is not None, "the centers must be fitted"
        pipeline = self.pipeline
        points = pipeline.compute_embeddings(pipeline.x, fit=False) if pipeline.clusters_inputs else embeddings
        labels, margins = assign_to_centers(points, self.centers, self.metric)
        return Output(embeddings.cpu().numpy(), labels.cpu().numpy(), margins.cpu().numpy())


def _load_pipeline(config: HSCAConfig, graph: Graph, stored: StateDict, budget: MemoryBudget) -> Pipeline:
    pipeline_type = FilterBeforeEncoders if stored["filters_first"] else FilterAfterEncoders
    return pipeline_type(config, graph, stored["pipeline"], budget=budget)
