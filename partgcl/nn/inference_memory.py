"""Estimates the memory of ``infer``, so that a caller can select its device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from partgcl.nn.chunked_inference import count_live_messages, find_layers
from partgcl.nn.model_checks import evaluation_mode

_NODE_TABLES = 6
"""The tensors with a row per node that a layer holds at once. Each layer's output may also be kept."""
_MESSAGE_TABLES = 4
"""The tensors with a row per message: both endpoints' rows, the messages, and an intermediate."""
_ATTENTION_COPIES = 3
"""Attention coefficients [E, heads] exist for all edges: by chunk, concatenated, and in the order of the edges."""
_BYTES_PER_EDGE = 128
"""The edges and their weights, a layer's copy with self-loops, and the scratch memory of sorting them by target."""
_PROBE_NODE_COUNT = 11
_PROBE_EDGE_COUNT = 26
"""Both counts and their sum are unusual as a width, so a tensor's shape tells whether its rows are nodes or edges."""


class _RowSizeRecorder(TorchFunctionMode):
    """Records the largest bytes per node and per edge of the tensors that are computed from the features ``x``."""

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self._x = x
        self.node_bytes = 0
        self.edge_bytes = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result is not self._x and result.layout == torch.strided:
            if _PROBE_NODE_COUNT in result.shape:
                self.node_bytes = max(self.node_bytes, result.nbytes // _PROBE_NODE_COUNT)
            for edge_count in (_PROBE_EDGE_COUNT, _PROBE_EDGE_COUNT + _PROBE_NODE_COUNT):
                if edge_count in result.shape and result.is_floating_point():
                    self.edge_bytes = max(self.edge_bytes, result.nbytes // edge_count)
        return result


def estimate_inference_bytes(
    model: nn.Module, node_count: int, edge_count: int, feature_count: int, *, use_edge_weight: bool = False
) -> int:
    """Estimate the peak device memory of ``infer(model, x, edge_index)``, with its inputs and without the parameters.

    The widths of the model's rows and messages are measured by running it on a graph of 11 nodes.

    Args:
        model: A module that is called as ``model(x, edge_index)``.
        node_count: N.
        edge_count: E, the number of columns of ``edge_index``.
        feature_count: F, the width of the float32 features ``x``.
        use_edge_weight: Whether the model also gets ``edge_weight``.
    """
    recorder = _measure_row_sizes(model, feature_count, use_edge_weight)
    layers = find_layers(model)
    head_count = max((getattr(layer, "heads", 1) for layer in layers), default=1)
    edge_count += node_count  # the self-loops that a layer may add
    bytes_per_node = torch.float32.itemsize * feature_count + (_NODE_TABLES + len(layers)) * recorder.node_bytes
    bytes_per_edge = _BYTES_PER_EDGE + _ATTENTION_COPIES * torch.float32.itemsize * head_count
    message_bytes = _MESSAGE_TABLES * recorder.edge_bytes * count_live_messages(model, node_count, edge_count)
    return bytes_per_node * node_count + bytes_per_edge * edge_count + message_bytes


@torch.no_grad()
def _measure_row_sizes(model: nn.Module, feature_count: int, use_edge_weight: bool) -> _RowSizeRecorder:
    device = next(model.parameters(), torch.empty(0)).device
    x = torch.ones(_PROBE_NODE_COUNT, feature_count, device=device)
    edge_ids = torch.arange(_PROBE_EDGE_COUNT, device=device)
    # Distinct edges without self-loops, so that a layer that removes either keeps the count.
    edge_index = torch.stack([edge_ids, edge_ids + 1 + edge_ids // _PROBE_NODE_COUNT]) % _PROBE_NODE_COUNT
    options = {"edge_weight": x.new_ones(_PROBE_EDGE_COUNT)} if use_edge_weight else {}
    recorder = _RowSizeRecorder(x)
    with evaluation_mode(model), recorder:
        model(x, edge_index, **options)
    return recorder
