"""Evaluates a loss over a matrix of dot products in row blocks.

A loss supplies a *block function*. It receives R rows of ``a @ b.T``, returns their partial loss (as a scalar or
per row), and overwrites the block with the derivative of that partial loss. The derivative is accumulated into the
gradients of ``a`` and ``b`` before the next block is computed, so the full matrix is never stored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from partgcl.errors import InputError, check_integer
from partgcl.ops.matmul import matmul
from partgcl.runtime.memory import limit_block_rows

BlockFunction = Callable[[Tensor, slice], Tensor]
BlockIterator = Iterator[tuple[Tensor, slice]]

# Blocks hold logits in base 2, because exp2 is about twice as fast as exp.
LN2 = math.log(2)

# Exponentials are summed without subtracting the maximum, so logits must stay well below log(largest float).
MAX_FLOAT32_LOGIT = 60.0
MAX_FLOAT64_LOGIT = 650.0

_MIN_GPU_BLOCK_ROWS = 512
_GPU_L2_CACHE_FRACTION = 5 / 8

_MIN_CPU_BLOCK_ROWS = 64  # matrix multiplication is slower with fewer rows
_CPU_L2_CACHE_MULTIPLE = 4  # a block of a few times the per-core L2 caches still fits in the shared cache
_MAX_CPU_CACHE_COUNT = 8
_MIN_CPU_L2_BYTES = 512 << 10
_MAX_CPU_L2_BYTES = 1 << 20


def select_working_dtype(dtype: torch.dtype, max_logit: float) -> torch.dtype:
    """Return ``dtype`` promoted to float32 or float64, so that sums of ``exp(+-max_logit)`` keep full precision.

    Raises:
        InputError: If ``max_logit`` is too large for float64.
    """
    if max_logit > MAX_FLOAT64_LOGIT:
        raise InputError(
            f"temperature is too low: logits can reach {max_logit:g}, which exceeds the limit of "
            f"{MAX_FLOAT64_LOGIT:g}. Increase temperature."
        )
    return torch.promote_types(dtype, torch.float32 if max_logit <= MAX_FLOAT32_LOGIT else torch.float64)


@cache
def _get_cpu_l2_bytes() -> int:
    reported_bytes = int(torch.cpu.get_capabilities().get("l2_cache_size", 0))
    return min(max(reported_bytes, _MIN_CPU_L2_BYTES), _MAX_CPU_L2_BYTES)


def _get_default_block_rows(b: Tensor, copies: int, max_block_bytes: int | None) -> int:
    row_bytes = max(len(b), 1) * b.element_size()
    if b.device.type == "cuda":
        min_rows = _MIN_GPU_BLOCK_ROWS
        target_bytes = int(torch.cuda.get_device_properties(b.device).L2_cache_size * _GPU_L2_CACHE_FRACTION)
    else:
        min_rows = _MIN_CPU_BLOCK_ROWS
        cache_count = min(torch.get_num_threads(), _MAX_CPU_CACHE_COUNT)
        target_bytes = _CPU_L2_CACHE_MULTIPLE * _get_cpu_l2_bytes() * cache_count
    requested_rows = max(min_rows, target_bytes // row_bytes)
    return limit_block_rows(copies * row_bytes, requested_rows, max_block_bytes)


def row_blocks(
    bounds: Sequence[int], b: Tensor, block_rows: int | None = None, copies: int = 1, max_block_bytes: int | None = None
) -> list[slice]:
    """Split the rows from ``bounds[0]`` to ``bounds[-1]`` into slices of nearly equal length.

    Args:
        bounds: Ascending row offsets. No slice crosses one of them.
        b: The right operand [B, D] of the blocks ``a[rows] @ b.T``. Only its length, dtype and device are used.
        block_rows: The maximum number of rows per block. Default: derived from the cache size of the device.
        copies: The number of block-sized tensors that the caller holds at a time.
        max_block_bytes: Reduces the default ``block_rows``, to a minimum of 1, so that ``copies`` blocks fit in
            this many bytes. Ignored if ``block_rows`` is given. Default: no limit.
    """
    if block_rows is None:
        block_rows = _get_default_block_rows(b, copies, max_block_bytes)
    check_integer("block_rows", block_rows, 1)
    blocks: list[slice] = []
    for start, stop in pairwise(bounds):
        row_count = stop - start
        block_count = (row_count + block_rows - 1) // block_rows
        offsets = [start + row_count * index // block_count for index in range(block_count)]
        blocks += [slice(block_start, block_stop) for block_start, block_stop in pairwise([*offsets, stop])]
    return blocks


def get_max_block_rows(blocks: Sequence[slice]) -> int:
    """Return the row count of the largest of ``blocks``, or 0 if there are none."""
    return max((rows.stop - rows.start for rows in blocks), default=0)


def iter_similarity_blocks(
    a: Tensor, b: Tensor, blocks: Sequence[slice], *, is_symmetric: bool = False
) -> BlockIterator:
    """Yield ``(a[rows] @ b.T, rows)`` for each slice, without a gradient. Each block overwrites the previous one.

    Args:
        a: The left operand [M, D].
        b: The right operand [B, D].
        blocks: Row slices of ``a``.
        is_symmetric: Omit the columns before ``rows.start``, which are redundant if ``a @ b.T`` is symmetric.
    """
    buffer = a.new_empty(get_max_block_rows(blocks) * len(b))
    for rows in blocks:
        columns = b[rows.start :] if is_symmetric else b
        yield matmul(a[rows], columns.T, buffer), rows


class _PairwiseLoss(torch.autograd.Function):
    """Computes the gradients during the forward pass, so that the backward pass only scales them."""

    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, block_fn: BlockFunction, blocks: BlockIterator, is_grad_enabled: bool
    ) -> Tensor:
        grad_a = a.new_zeros(a.shape) if is_grad_enabled and a.requires_grad else None
        grad_b = b.new_zeros(b.shape) if is_grad_enabled and b.requires_grad else None
        partial_losses = []
        for block, rows in blocks:
            partial_losses.append(block_fn(block, rows))
            if grad_a is not None:
                grad_a[rows] = matmul(block, b)
            if grad_b is not None:
                grad_b.addmm_(block.T, a[rows].detach())
            del block
        ctx.save_for_backward(grad_a, None if grad_b is None else grad_b.contiguous())
        return torch.hstack(partial_losses).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        grad_a, grad_b = ctx.saved_tensors
        if grad_a is not None:
            grad_a = grad_a * grad_output
        if grad_b is not None:
            grad_b = grad_b * grad_output
        return grad_a, grad_b, None, None, None


def pairwise_loss(
    a: Tensor, b: Tensor, visit: BlockFunction, blocks: Sequence[slice], kept: Sequence[Tensor] = ()
) -> Tensor:
    """Return the sum of ``visit(a[rows] @ b.T, rows)`` over ``blocks``, differentiable once in ``a`` and ``b``.

    Memory use is one block plus the two gradients.

    Args:
        a: The left operand [M, D].
        b: The right operand [B, D].
        visit: The block function. It returns the partial loss of a block [R, B], as a scalar or per row, and must
            overwrite the block with the derivative of that loss.
        blocks: Row slices of ``a``, as returned by ``row_blocks``.
        kept: The leading blocks, if they were cached in an earlier pass over the matrix. They are passed to
            ``visit`` unchanged instead of being recomputed.
    """
    cached_blocks = zip(kept, blocks, strict=False)
    computed_blocks = iter_similarity_blocks(a, b, blocks[len(kept) :])
    return _PairwiseLoss.apply(a, b, visit, chain(cached_blocks, computed_blocks), torch.is_grad_enabled())
