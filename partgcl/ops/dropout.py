"""Dropout of activations and of edges."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from partgcl.ops.hashing import draw_seed, draw_uniform
from partgcl.ops.indexing import encode_pairs, encode_undirected_pairs
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile

_BYTE_VALUE_COUNT = 256
_BYTES_PER_DRAW = 8


def relu_dropout_(x: Tensor, drop_probability: float) -> Tensor:
    """Apply ReLU followed by dropout, which rescales the retained values to preserve the mean. May overwrite ``x``.

    On a CPU, each value consumes one random byte, so ``drop_probability`` is rounded to a multiple of 1/256. torch's
    own sampling would take as long as the layer's matrix multiplication. The backward pass derives the mask from
    the output, so no other tensor is saved.
    """
    if can_use_host_kernels(x.device) and drop_probability:
        return _ReluDropout.apply(x.contiguous(), round(drop_probability * _BYTE_VALUE_COUNT))
    return F.dropout(x.relu_(), drop_probability)


class _ReluDropout(torch.autograd.Function):
    """In-place ReLU and dropout on a CPU. A value is dropped if its random byte is less than ``threshold``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, threshold: int) -> Tensor:
        bit_generator = np.random.SFC64(int(draw_seed(x.device)))
        values = x.detach().view(-1).numpy()
        ctx.scale = values.dtype.type(_BYTE_VALUE_COUNT / (_BYTE_VALUE_COUNT - threshold))
        draw_count = (x.numel() + _BYTES_PER_DRAW - 1) // _BYTES_PER_DRAW
        random_bytes = bit_generator.random_raw(draw_count).view(np.uint8)
        _apply_relu_dropout(values, random_bytes, np.uint8(threshold), ctx.scale)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (output,) = ctx.saved_tensors
        # With alpha = 0, ELU's derivative is `scale` where the output is positive and 0 elsewhere. This computes
        # the gradient in one multithreaded pass.
        grad_input = torch.ops.aten.elu_backward(
            grad_output, alpha=0, scale=float(ctx.scale), input_scale=1, is_result=True, self_or_result=output
        )
        return grad_input, None


@jit_compile
def _apply_relu_dropout(values: np.ndarray, random_bytes: np.ndarray, threshold: int, scale: float) -> None:
    for i in range(len(values)):
        is_retained = (random_bytes[i] >= threshold) & (values[i] > 0)
        # Multiplying by the mask needs no branch and, unlike assigning 0, propagates NaN.
        values[i] = values[i] * scale * is_retained


def drop_edges(adjacency: SparseMatrix, drop_probability: float) -> SparseMatrix:
    """Drop the edges of a symmetric ``adjacency`` at random, both directions together, without rescaling."""
    # The random value is a hash of the unordered pair, because finding each edge's reverse would need a sort.
    keys = encode_undirected_pairs(adjacency.rows, adjacency.columns)
    return adjacency.select_entries(draw_uniform(keys) >= drop_probability)


def drop_entries(matrix: SparseMatrix, keep_probability: Tensor | float) -> SparseMatrix:
    """Drop each entry of a coalesced ``matrix`` independently, and rescale the others to preserve the expected value.

    ``keep_probability`` is one positive probability for all entries, or one per entry [E].
    """
    is_kept = draw_uniform(encode_pairs(matrix.rows, matrix.columns)) < keep_probability
    return matrix.with_values(matrix.values / keep_probability).select_entries(is_kept)
