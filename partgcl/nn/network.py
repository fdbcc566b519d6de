"""Stacks the built-in layers into a network."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from partgcl.nn.config import NetworkConfig
from partgcl.nn.layers import build_layer_hops
from partgcl.ops.dropout import relu_dropout_
from partgcl.ops.padding import compute_node_mean


class Network(nn.Module):
    """Graph layers with ReLU and dropout between them.

    Args:
        config: The architecture.
        in_channels: F, the input width.
        out_channels: The output width.
        has_sparse_input: Whether the input is sparse.

    Attributes:
        hops: The one-hop modules of all layers, in order.
        hop_input_widths: The input width of each hop.
    """

    def __init__(self, config: NetworkConfig, in_channels: int, out_channels: int, *, has_sparse_input: bool) -> None:
        super().__init__()
        self.config = config
        self.out_channels = out_channels
        self.hops = nn.ModuleList()
        self.hop_input_widths: list[int] = []
        self._hop_indices_by_layer: list[range] = []
        hidden_widths = [config.width] * (config.layers - 1)
        widths = [in_channels, *hidden_widths, out_channels]
        for layer_index, (layer_in_channels, layer_out_channels) in enumerate(pairwise(widths)):
            first_hop_index = len(self.hops)
            self.hops += build_layer_hops(
                config,
                layer_in_channels,
                layer_out_channels,
                is_last=layer_index == config.layers - 1,
                has_sparse_input=has_sparse_input and layer_index == 0,
            )
            self._hop_indices_by_layer.append(range(first_hop_index, len(self.hops)))
            self.hop_input_widths += [layer_in_channels] + [layer_out_channels] * (len(self.hops) - first_hop_index - 1)

    def forward(
        self, x: Any, run_hop: Callable[[int, Any], Tensor], node_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Run all layers.

        Args:
            x: The features [B, F] of a batch or of a full graph.
            run_hop: ``run_hop(i, x)`` applies ``hops[i]`` to ``x``. The operations between hops have no parameters, so
                they run on the device of its result.
            node_mask: bool [B]: False for the padding, which PairNorm's statistics leave out.

        Returns:
            The last hidden representation [B, D], which is the output if there is one layer, and the output.
        """
        drop_probability = self.config.dropout if self.training else 0.0
        hidden = None
        *hidden_layers, output_layer = self._hop_indices_by_layer
        for hop_indices in hidden_layers:
            for hop_index in hop_indices:
                x = run_hop(hop_index, x)
            if self.config.pair_norm:
                x = _apply_pair_norm(x, node_mask)
            if self.config.residual:
                hidden = x.relu_() if hidden is None else _clone_if_requires_grad(x.relu_()).add_(hidden)
                # The sum is non-negative, so the second ReLU does not change it.
                x = relu_dropout_(hidden.clone(), drop_probability) if drop_probability else hidden
            else:
                x = relu_dropout_(x, drop_probability)
                hidden = x
        for hop_index in output_layer:
            x = run_hop(hop_index, x)
        if hidden is None:
            hidden = x
        return hidden, x


def _clone_if_requires_grad(x: Tensor) -> Tensor:
    """Return a tensor that may be overwritten. Inference skips the copy, because ``x`` may have a row per node."""
    return x.clone() if x.requires_grad else x


def _apply_pair_norm(x: Tensor, node_mask: Tensor | None) -> Tensor:
    x = _clone_if_requires_grad(x).sub_(compute_node_mean(x, node_mask))
    mean_square = compute_node_mean(torch.linalg.vector_norm(x, dim=1).square(), node_mask) / x.size(1)
    return _clone_if_requires_grad(x).mul_(torch.rsqrt(mean_square + 1e-12))
