"""The features and adjacency of one graph, in the form that a built-in network reads."""

import numpy as np
from torch import nn

from partgcl.data import Graph
from partgcl.nn.config import ATTENTION_ENCODERS, NetworkConfig
from partgcl.nn.layers import get_normalization
from partgcl.nn.layerwise_inference import ChunkedGraph
from partgcl.nn.propagation_matrix import PropagationMatrix
from partgcl.nn.tables import DenseTable, FeatureTable, create_feature_table
from partgcl.ops.normalization import normalize_adjacency
from partgcl.preprocessing.network_input import scale_features, to_network_input
from partgcl.preprocessing.scaling import Scaler

_CHUNK_BYTES = 1 << 22


class EncoderInputs(nn.Module):
    """Scaled features and the normalized adjacency, as tables on the host.

    Args:
        config: The network's settings.
        graph: The graph to read.
        scaler: Transforms its features.
        is_sparse: Whether the features are stored as CSR. None selects the faster format.
        aggregate_dense: Whether to compute ``aggregated_x`` if the features are dense.
        aggregate_sparse: The same if they are sparse.

    Attributes:
        x: The scaled features [N, F].
        matrix: The normalized adjacency [N, N].
        aggregated_x: ``matrix @ x`` [N, F], or None.
    """

    def __init__(
        self,
        config: NetworkConfig,
        graph: Graph,
        scaler: Scaler,
        is_sparse: bool | None,
        *,
        aggregate_dense: bool = False,
        aggregate_sparse: bool = False,
    ) -> None:
        super().__init__()
        self.graph = graph
        self.scaler = scaler
        features = scale_features(graph, scaler, is_sparse)
        self.is_sparse = not isinstance(features, np.ndarray)
        self.x = create_feature_table(features)

        adjacency = graph.get_adjacency(config.use_edge_weight)
        if config.encoder in ATTENTION_ENCODERS and adjacency.dtype != bool:
            adjacency = adjacency > 0
        normalization = get_normalization(config)
        self.matrix = PropagationMatrix(adjacency, normalization)

        self.aggregated_x: FeatureTable | None = None
        if aggregate_dense and isinstance(self.x, DenseTable):
            x = self.x.values
            chunks = ChunkedGraph(self.matrix, graph.allocator, max_rows=max(1, _CHUNK_BYTES // x[0].nbytes))
            self.aggregated_x = DenseTable(chunks.concatenate(lambda chunk: chunks.select_rows(chunk).matrix @ x))
        elif aggregate_sparse and self.is_sparse:
            product = normalize_adjacency(adjacency, normalization) @ features
            self.aggregated_x = create_feature_table(to_network_input(product, allocator=graph.allocator))
