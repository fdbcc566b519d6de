"""Matrix multiplication into preallocated memory."""

import torch
from torch import Tensor


def matmul(a: Tensor, b: Tensor, buffer: Tensor | None = None) -> Tensor:
    """Return ``a @ b``, contiguous and without a gradient.

    Args:
        a: [M, K].
        b: [K, N].
        buffer: A flat tensor of at least M * N elements that stores the result. Default: a new allocation.
    """
    shape = (len(a), b.size(1))
    out = a.new_empty(shape) if buffer is None else buffer[: shape[0] * shape[1]].view(shape)
    return torch.mm(a.detach(), b.detach(), out=out)
