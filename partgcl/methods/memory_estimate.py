"""Upper bounds on the memory of a training step. They hold a margin over what ``benchmarks/memory.py`` measures."""

from dataclasses import dataclass
from typing import Any, Self

import scipy.sparse as sp

from partgcl.data import Graph
from partgcl.nn.config import ATTENTION_ENCODERS, NetworkConfig

BYTES_PER_FLOAT = 4
BYTES_PER_PARAMETER = 5 * BYTES_PER_FLOAT
"""A weight, its gradient, Adam's two moments, and the copy with the best validation score."""
BYTES_PER_EDGE = 60
"""An edge's indices and values, in all the formats that a step converts them to."""
MIN_BLOCK_ROWS = 16

_BYTES_PER_SPARSE_ENTRY = 10 * BYTES_PER_FLOAT
_MATRICES_PER_LAYER = {"gcn": 1, "hypergraph": 1, "gin": 3}
_DEFAULT_MATRICES_PER_LAYER = 2


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory of a step in bytes, as a linear function of the size of its batch."""

    fixed: float = 0
    """Independent of the batch."""
    per_node: float = 0
    per_edge: float = 0
    per_pair: float = 0
    """For each entry of a row block [R, B] of a B x B term."""
    gpu_per_node: float = 0
    """Added to ``per_node`` on a GPU."""

    def __add__(self, other: Self) -> "MemoryEstimate":
        return MemoryEstimate(
            self.fixed + other.fixed,
            self.per_node + other.per_node,
            self.per_edge + other.per_edge,
            self.per_pair + other.per_pair,
            self.gpu_per_node + other.gpu_per_node,
        )

    def estimate_bytes_without_blocks(self, node_count: Any, edge_count: Any) -> Any:
        """Return the bytes of a step apart from its row blocks. The counts may be arrays."""
        return self.fixed + self.per_node * node_count + self.per_edge * edge_count

    def estimate_minimum_bytes(self, node_count: Any, edge_count: Any) -> Any:
        """Return the bytes of a step with blocks of ``MIN_BLOCK_ROWS`` rows, the smallest that run efficiently."""
        return self.estimate_bytes_without_blocks(node_count, edge_count) + self.per_pair * MIN_BLOCK_ROWS * node_count


def estimate_feature_bytes(graph: Graph) -> float:
    """Return an upper bound on one node's network input, in the dense or the sparse format, whichever is smaller."""
    x = graph.require_features()
    entries_per_row = x.nnz / x.shape[0] if sp.issparse(x) and x.min() >= 0 else x.shape[1]
    return min(BYTES_PER_FLOAT * (x.shape[1] + 1), _BYTES_PER_SPARSE_ENTRY * entries_per_row)


def estimate_densified_bytes(graph: Graph) -> float:
    """Return how much one node's network input grows if it is converted to dense, as a GPU does to compare rows."""
    return BYTES_PER_FLOAT * (graph.num_features + 1) - estimate_feature_bytes(graph)


def estimate_network_memory(config: NetworkConfig, graph: Graph, out_channels: int, passes: int = 1) -> MemoryEstimate:
    """Return the memory of a network's forward passes with their gradients.

    Args:
        config: The network. The width of a custom module is inferred from the shapes of its weights.
        graph: The training graph.
        out_channels: The width of the output.
        passes: The number of forward passes in a step.
    """
    in_channels = graph.num_features + 1
    layer_count = config.depth + 1
    dense_feature_bytes = BYTES_PER_FLOAT * in_channels
    if isinstance(config.encoder, str):
        width = config.width
        matrix_count = _MATRICES_PER_LAYER.get(config.encoder, _DEFAULT_MATRICES_PER_LAYER)
        parameter_count = matrix_count * width * (in_channels + (layer_count - 2) * width + out_channels)
        feature_bytes = estimate_feature_bytes(graph)
    else:
        # Lazy parameters, which have ``materialize``, have no shape yet.
        shapes = [weight.shape for weight in config.encoder.parameters() if not hasattr(weight, "materialize")]
        width = max([min(shape) for shape in shapes if len(shape) == 2], default=config.width)
        matrix_count = _DEFAULT_MATRICES_PER_LAYER
        parameter_count = sum(shape.numel() for shape in shapes)
        feature_bytes = dense_feature_bytes

    activation_copies = matrix_count + 1
    if config.pair_norm:
        activation_copies += 1
    if config.residual:
        activation_copies += 2
    node_bytes = 2 * feature_bytes + BYTES_PER_FLOAT * (activation_copies * layer_count * width + 6 * out_channels)

    edge_bytes: float = BYTES_PER_EDGE
    if feature_bytes < dense_feature_bytes:
        edge_bytes += feature_bytes / 3  # the sum of the neighbors' sparse features
    if config.encoder in ATTENTION_ENCODERS:
        edge_bytes += feature_bytes  # the rows of the halo
    if config.encoder in ATTENTION_ENCODERS or config.has_module:
        edge_bytes += BYTES_PER_FLOAT * 2 * layer_count * max(width, out_channels)  # one message per edge and layer
    return MemoryEstimate(BYTES_PER_PARAMETER * parameter_count, passes * node_bytes, passes * edge_bytes)
