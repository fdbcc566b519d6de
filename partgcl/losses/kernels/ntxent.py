"""NT-Xent as Triton kernels that keep each tile of logits in registers.

The loss is symmetric in its views, so every kernel runs on a grid of (row tiles, 2): a program processes
``BLOCK_ROWS`` rows of one view against all rows of the other view. The kernels share these parameters:

    z1_ptr, z2_ptr: The input views [B, D], contiguous.
    normalized_ptr: The L2-normalized views [2, B, PADDED_WIDTH], zero-padded, in float16 or float32.
    denominators_ptr: The softmax denominator [2, B] of each row of each view, in float32.
    real_count_ptr: The scalar number of real rows. Later rows count as zero rows without a loss or a gradient.
    num_nodes: B.
    width: D.
    logit_scale: ``1 / (temperature * ln 2)``, which converts a cosine similarity to a base-2 logit.
    positive_weight: The weight of the positive pair in the denominator, 1.0 or 0.0. A single real row uses 1.0.
    BLOCK_ROWS: The number of rows per program.
    BLOCK_COLUMNS: The number of rows of the other view per loop iteration.
    PADDED_WIDTH: D rounded up to a power of 2, and at least 16.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from partgcl.losses.pairwise import LN2
from partgcl.losses.views import MIN_NORM
from partgcl.runtime.device import TRITON_LAUNCH_OPTIONS

_MIN_DOT_SIZE = 16  # the smallest dimension that tl.dot accepts
_NUM_STAGES = 2

# A kernel can only read globals that are constexpr.
_HALF_LN2 = tl.constexpr(LN2 / 2)
_MIN_NORM = tl.constexpr(MIN_NORM)
_GRAD_SCALE = tl.constexpr(2.0**14)  # scales derivatives, which are at most 2, out of float16's subnormal range


class _LaunchConfig(NamedTuple):
    grid: tuple[int, int]
    block_rows: int
    block_columns: int
    num_warps: int


def _select_launch_config(normalized: Tensor) -> _LaunchConfig:
    """Return tile sizes that fit in 99 kB of shared memory, which is what the smallest supported GPUs have."""
    _, num_nodes, padded_width = normalized.shape
    row_bytes = padded_width * normalized.element_size()
    if normalized.dtype == torch.float16:
        block_rows = 64
    elif row_bytes <= 512:
        block_rows = 32
    else:
        block_rows = 16

    if row_bytes <= 256:
        block_columns = 64
    elif row_bytes <= 512:
        block_columns = 32
    else:
        block_columns = 16

    grid = ((num_nodes + block_rows - 1) // block_rows, 2)
    return _LaunchConfig(grid, block_rows, block_columns, num_warps=4 if padded_width <= 128 else 8)


class FusedNTXent(torch.autograd.Function):
    """``nt_xent`` of two views [B, D] on a GPU, without allocating any block of logits.

    ``real_count`` is a scalar tensor, and the rows from that index on are padding. With ``use_float16``, the matmul
    operands are float16, which is as precise as TF32 for rows of unit norm. Sums are always accumulated in float32.
    """

    @staticmethod
    def forward(
        ctx: Any, z1: Tensor, z2: Tensor, real_count: Tensor, temperature: float, with_positive: bool, use_float16: bool
    ) -> Tensor:
        inputs = (z1.contiguous(), z2.contiguous(), real_count)
        ctx.scalars = (float(1 / (temperature * LN2)), 1.0 if with_positive else 0.0)
        losses, normalized, denominators = launch_forward_kernels(*inputs, *ctx.scalars, use_float16)
        ctx.save_for_backward(*inputs, normalized, denominators)
        return losses.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        return *launch_backward_kernel(*ctx.saved_tensors, grad_output, *ctx.scalars), None, None, None, None


@torch.library.custom_op("partgcl::nt_xent_forward", mutates_args=())
def launch_forward_kernels(
    z1: Tensor, z2: Tensor, real_count: Tensor, logit_scale: float, positive_weight: float, use_float16: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the losses, the normalized views and the denominators of contiguous views."""
    losses, normalized, denominators = _allocate_forward_outputs(
        z1, z2, real_count, logit_scale, positive_weight, use_float16
    )
    config = _select_launch_config(normalized)
    arguments = _get_shared_arguments(z1, z2, real_count, normalized, config)
    with torch.cuda.device_of(normalized):
        _normalize_kernel[config.grid](**arguments)
        _forward_kernel[config.grid](
            denominators_ptr=denominators,
            losses_ptr=losses,
            logit_scale=logit_scale,
            positive_weight=positive_weight,
            BLOCK_COLUMNS=config.block_columns,
            **arguments,
        )
    return losses, normalized, denominators


@launch_forward_kernels.register_fake
def _allocate_forward_outputs(
    z1: Tensor, z2: Tensor, real_count: Tensor, logit_scale: float, positive_weight: float, use_float16: bool
) -> tuple[Tensor, Tensor, Tensor]:
    num_nodes, width = z1.shape
    padded_width = max(_MIN_DOT_SIZE, triton.next_power_of_2(int(width)))
    normalized = z1.new_empty((2, num_nodes, padded_width), dtype=torch.float16 if use_float16 else torch.float32)
    losses = z1.new_empty((2, num_nodes), dtype=torch.float32)
    return losses, normalized, torch.empty_like(losses)


@torch.library.custom_op("partgcl::nt_xent_backward", mutates_args=())
def launch_backward_kernel(
    z1: Tensor,
    z2: Tensor,
    real_count: Tensor,
    normalized: Tensor,
    denominators: Tensor,
    grad_output: Tensor,
    logit_scale: float,
    positive_weight: float,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of both views, from the inputs and outputs of ``launch_forward_kernels``."""
    grad_z1, grad_z2 = _allocate_gradients(z1, z2)
    config = _select_launch_config(normalized)
    with torch.cuda.device_of(normalized):
        _backward_kernel[config.grid](
            denominators_ptr=denominators,
            grad_output_ptr=grad_output,
            grad_z1_ptr=grad_z1,
            grad_z2_ptr=grad_z2,
            logit_scale=logit_scale,
            positive_weight=positive_weight,
            BLOCK_COLUMNS=config.block_columns,
            **_get_shared_arguments(z1, z2, real_count, normalized, config),
        )
    return grad_z1, grad_z2


@launch_backward_kernel.register_fake
def _allocate_gradients(z1: Tensor, z2: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return torch.empty_like(z1), torch.empty_like(z2)


def _get_shared_arguments(
    z1: Tensor, z2: Tensor, real_count: Tensor, normalized: Tensor, config: _LaunchConfig
) -> dict[str, Any]:
    """Return the keyword arguments and launch options that all three kernels take."""
    return {
        "z1_ptr": z1,
        "z2_ptr": z2,
        "normalized_ptr": normalized,
        "real_count_ptr": real_count,
        "num_nodes": len(z1),
        "width": z1.size(1),
        "BLOCK_ROWS": config.block_rows,
        "PADDED_WIDTH": normalized.size(2),
        "num_stages": _NUM_STAGES,
        "num_warps": config.num_warps,
        **TRITON_LAUNCH_OPTIONS,
    }


@triton.jit
def _compute_offsets(rows: tl.tensor, row_count: int, width: int, PADDED_WIDTH: tl.constexpr) -> tl.tuple:
    """Return the offsets and the bounds mask, each [len(rows), PADDED_WIDTH], in a matrix [row_count, width]."""
    columns = tl.arange(0, PADDED_WIDTH)[None, :]
    offsets = rows[:, None].to(tl.int64) * width + columns
    mask = (rows[:, None] < row_count) & (columns < width)
    return offsets, mask


@triton.jit
def _load_and_normalize(
    z1_ptr: tl.tensor,
    z2_ptr: tl.tensor,
    view: int,
    rows: tl.tensor,
    real_count: int,
    width: int,
    PADDED_WIDTH: tl.constexpr,
) -> tl.tuple:
    """Return ``l2_normalize`` of ``rows`` of the input ``view`` (0 or 1) in float32, and their inverse norms."""
    offsets, mask = _compute_offsets(rows, real_count, width, PADDED_WIDTH)
    z_ptr = z1_ptr if view == 0 else z2_ptr
    z = tl.load(z_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    norm = tl.sqrt(tl.sum(z * z, axis=1))
    inverse_norm = 1 / tl.where(norm > _MIN_NORM, norm, 1.0)
    return z * inverse_norm[:, None], inverse_norm


@triton.jit
def _load_tile(
    normalized_ptr: tl.tensor, view: int, rows: tl.tensor, num_nodes: int, PADDED_WIDTH: tl.constexpr
) -> tl.tensor:
    """Return ``normalized[view, rows]``, with zeros for rows that are out of bounds."""
    offsets, mask = _compute_offsets(view * num_nodes + rows, (view + 1) * num_nodes, PADDED_WIDTH, PADDED_WIDTH)
    return tl.load(normalized_ptr + offsets, mask=mask, other=0.0)


@triton.jit
def _compute_negative_exps(
    row_tile: tl.tensor,
    column_tile: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    real_count: int,
    logit_scale: float,
) -> tl.tensor:
    """Return ``exp2(logits)`` [BLOCK_ROWS, BLOCK_COLUMNS], with 0 for positive pairs and padding columns."""
    exps = tl.exp2(tl.dot(row_tile, tl.trans(column_tile), input_precision="tf32x3") * logit_scale)
    is_negative = (columns[None, :] < real_count) & (columns[None, :] != rows[:, None])
    return tl.where(is_negative, exps, 0.0)


@triton.jit(do_not_specialize=["num_nodes"])
def _normalize_kernel(
    z1_ptr: tl.tensor,
    z2_ptr: tl.tensor,
    normalized_ptr: tl.tensor,
    real_count_ptr: tl.tensor,
    num_nodes: int,
    width: int,
    BLOCK_ROWS: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
) -> None:
    """Write the L2-normalized views to ``normalized_ptr``. The module docstring lists the parameters."""
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    view = tl.program_id(1)
    real_count = tl.load(real_count_ptr).to(tl.int32)
    offsets, mask = _compute_offsets(view * num_nodes + rows, (view + 1) * num_nodes, PADDED_WIDTH, PADDED_WIDTH)
    output_ptrs = normalized_ptr + offsets
    normalized, _ = _load_and_normalize(z1_ptr, z2_ptr, view, rows, real_count, width, PADDED_WIDTH)
    tl.store(output_ptrs, normalized, mask=mask)


@triton.jit(do_not_specialize=["num_nodes"])
def _forward_kernel(
    z1_ptr: tl.tensor,
    z2_ptr: tl.tensor,
    normalized_ptr: tl.tensor,
    real_count_ptr: tl.tensor,
    denominators_ptr: tl.tensor,
    losses_ptr: tl.tensor,
    num_nodes: int,
    width: int,
    logit_scale: float,
    positive_weight: float,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
) -> None:
    """Compute the denominator and the loss of each row. The module docstring lists the other parameters.

    Args:
        denominators_ptr: Output [2, B].
        losses_ptr: Output [2, B]: the loss of each row divided by ``2 * real_count``, which sum to the mean loss.
    """
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    view = tl.program_id(1)
    real_count = tl.load(real_count_ptr).to(tl.int32)
    positive_weight = tl.where(real_count > 1, positive_weight, 1.0)

    # Step 1: sum the exponentials of the negative pairs.
    row_tile = _load_tile(normalized_ptr, view, rows, num_nodes, PADDED_WIDTH)
    partial_sums = tl.zeros([BLOCK_ROWS, BLOCK_COLUMNS], tl.float32)
    for start in range(0, real_count, BLOCK_COLUMNS):
        columns = start + tl.arange(0, BLOCK_COLUMNS)
        column_tile = _load_tile(normalized_ptr, 1 - view, columns, num_nodes, PADDED_WIDTH)
        partial_sums += _compute_negative_exps(row_tile, column_tile, rows, columns, real_count, logit_scale)

    # Step 2: compute the logit of the positive pair from the inputs, in float32.
    z1, _ = _load_and_normalize(z1_ptr, z2_ptr, 0, rows, real_count, width, PADDED_WIDTH)
    z2, _ = _load_and_normalize(z1_ptr, z2_ptr, 1, rows, real_count, width, PADDED_WIDTH)
    positive_logit = logit_scale * tl.sum(z1 * z2, axis=1)

    # Step 3: loss = log2(denominator) - positive_logit, converted to base e and divided by 2 * real_count.
    denominator = tl.sum(partial_sums, axis=1) + positive_weight * tl.exp2(positive_logit)
    tl.store(denominators_ptr + view * num_nodes + rows, denominator, mask=rows < num_nodes)
    output_ptrs = losses_ptr + view * num_nodes + rows
    loss = (tl.log2(denominator) - positive_logit) * (_HALF_LN2 / tl.maximum(real_count, 1))
    tl.store(output_ptrs, tl.where(rows < real_count, loss, 0.0), mask=rows < num_nodes)


@triton.jit(do_not_specialize=["num_nodes"])
def _backward_kernel(
    z1_ptr: tl.tensor,
    z2_ptr: tl.tensor,
    normalized_ptr: tl.tensor,
    real_count_ptr: tl.tensor,
    denominators_ptr: tl.tensor,
    grad_output_ptr: tl.tensor,
    grad_z1_ptr: tl.tensor,
    grad_z2_ptr: tl.tensor,
    num_nodes: int,
    width: int,
    logit_scale: float,
    positive_weight: float,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
) -> None:
    """Compute the gradients of both views. The module docstring lists the other parameters.

    Up to a constant factor, the derivative of the loss with respect to logit (i, j) is
    ``exp_ij * (1 / row_denominator_i + 1 / column_denominator_j)``, minus 2 if i = j.

    Args:
        grad_output_ptr: The scalar gradient of the loss.
        grad_z1_ptr: Output [B, D]: the gradient of ``z1``.
        grad_z2_ptr: Output [B, D]: the gradient of ``z2``.
    """
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    view = tl.program_id(1)
    real_count = tl.load(real_count_ptr).to(tl.int32)
    positive_weight = tl.where(real_count > 1, positive_weight, 1.0)

    # Step 1: accumulate the gradient of the negative pairs, multiplied by _GRAD_SCALE.
    row_tile = _load_tile(normalized_ptr, view, rows, num_nodes, PADDED_WIDTH)
    grad = tl.zeros([BLOCK_ROWS, PADDED_WIDTH], tl.float32)
    row_denominators_ptr = denominators_ptr + view * num_nodes
    column_denominators_ptr = denominators_ptr + (1 - view) * num_nodes
    row_factor = _GRAD_SCALE / tl.load(row_denominators_ptr + rows, mask=rows < real_count, other=float("inf"))
    for start in range(0, real_count, BLOCK_COLUMNS):
        columns = start + tl.arange(0, BLOCK_COLUMNS)
        column_tile = _load_tile(normalized_ptr, 1 - view, columns, num_nodes, PADDED_WIDTH)
        column_factor = _GRAD_SCALE / tl.load(column_denominators_ptr + columns, mask=columns < real_count, other=1.0)
        exps = _compute_negative_exps(row_tile, column_tile, rows, columns, real_count, logit_scale)
        grad_logits = exps * (row_factor[:, None] + column_factor[None, :])
        grad = tl.dot(grad_logits.to(column_tile.dtype), column_tile, acc=grad, input_precision="tf32x3")

    # Step 2: remove the scale and add the gradient of the positive pair, in float32.
    z, inverse_norm = _load_and_normalize(z1_ptr, z2_ptr, view, rows, real_count, width, PADDED_WIDTH)
    positive_z, _ = _load_and_normalize(z1_ptr, z2_ptr, 1 - view, rows, real_count, width, PADDED_WIDTH)
    positive_factor = row_factor / _GRAD_SCALE
    positive_factor += 1 / tl.load(column_denominators_ptr + rows, mask=rows < real_count, other=1.0)
    grad /= _GRAD_SCALE
    positive_logit = logit_scale * tl.sum(z * positive_z, axis=1)
    grad_positive_logit = positive_weight * tl.exp2(positive_logit) * positive_factor - 2
    grad += positive_z * grad_positive_logit[:, None]

    # Step 3: backpropagate through the normalization. The loss does not depend on the norm of a row.
    grad -= z * tl.sum(z * grad, axis=1)[:, None]
    grad_factor = inverse_norm * (tl.load(grad_output_ptr) * logit_scale * (_HALF_LN2 / tl.maximum(real_count, 1)))
    offsets, mask = _compute_offsets(rows, num_nodes, width, PADDED_WIDTH)
    grad_z_ptr = grad_z1_ptr if view == 0 else grad_z2_ptr
    tl.store(grad_z_ptr + offsets, tl.where(rows[:, None] < real_count, grad * grad_factor[:, None], 0.0), mask=mask)
