"""The padding rows of a fixed-shape batch.

``node_mask`` is a boolean tensor [B] that is True for the real rows, which precede all padding rows. None means that
there is no padding. Nothing here reads a value on the host.
"""

import torch
from torch import Tensor

from partgcl.errors import InputError


def check_node_mask(node_mask: Tensor | None, z: Tensor) -> None:
    """Raise ``InputError`` unless ``node_mask`` is None, or a boolean mask of the rows of ``z`` on its device."""
    if node_mask is None:
        return
    if node_mask.shape != (len(z),) or node_mask.dtype != torch.bool or node_mask.device != z.device:
        raise InputError(
            f"node_mask must have shape [{len(z)}], dtype torch.bool and device {z.device}, but it has shape "
            f"{list(node_mask.shape)}, dtype {node_mask.dtype} and device {node_mask.device}."
        )


def count_real_rows(z: Tensor, node_mask: Tensor | None) -> Tensor:
    """Return the number of real rows of ``z`` [B, ...] as an int64 scalar on its device."""
    if node_mask is None:
        return z.new_full((), len(z), dtype=torch.int64)
    return node_mask.sum()


def fill_padding(z: Tensor, node_mask: Tensor | None, value: Tensor | float = 0.0) -> Tensor:
    """Return ``z`` [..., B, D] with its padding rows replaced by ``value``. Their gradient is exactly zero."""
    return z if node_mask is None else torch.where(node_mask[:, None], z, value)


def compute_node_mean(x: Tensor, node_mask: Tensor | None) -> Tensor:
    """Return the mean over the real rows of ``x`` [B, ...]."""
    if node_mask is None:
        return x.mean(dim=0)
    return (x * node_mask.view(-1, *[1] * (x.dim() - 1))).sum(dim=0) / node_mask.sum()
