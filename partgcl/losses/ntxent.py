"""The symmetric NT-Xent loss."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from partgcl.errors import check_integer, check_number
from partgcl.losses.pairwise import (
    LN2,
    get_max_block_rows,
    iter_similarity_blocks,
    pairwise_loss,
    row_blocks,
    select_working_dtype,
)
from partgcl.losses.views import check_views, l2_normalize
from partgcl.ops.matmul import matmul
from partgcl.ops.padding import check_node_mask, count_real_rows, fill_padding
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.host_buffers import get_scratch_buffer
from partgcl.runtime.kernel_check import Example, KernelCheck
from partgcl.runtime.memory import limit_block_rows

_MAX_FUSED_WIDTH = 256
_WORKING_BLOCK_COUNT = 2  # the current block and one scratch block


def nt_xent(
    z1: Tensor,
    z2: Tensor,
    temperature: float = 0.2,
    *,
    node_mask: Tensor | None = None,
    block_rows: int | None = None,
    kept_blocks: int = 12,
    with_positive: bool = True,
    max_block_bytes: int | None = None,
) -> Tensor:
    """Return the symmetric cross-view InfoNCE loss of two views [B, D], in memory linear in B.

    With ``s_ij = cos(z1_i, z2_j) / temperature``, the loss is the mean over i of
    ``(logsumexp_j s_ij + logsumexp_j s_ji) / 2 - s_ii``. Negatives come from the other view only, and the loss is 0
    for B = 1. Sums are accumulated in float32 or wider for every input dtype. On a GPU, a fused kernel that
    allocates no blocks is used if D <= 256 and ``block_rows`` is None.

    Args:
        z1: The first view [B, D].
        z2: The second view [B, D].
        temperature: Divides the cosine similarities.
        node_mask: A boolean mask [B] of the real rows, which must precede all padding rows. Padding rows do not
            affect the loss, and their gradient is zero. Default: no padding.
        block_rows: The maximum number of rows per block. Default: derived from the cache size of the device.
        kept_blocks: On a CPU, the number of blocks, of a few megabytes each, that are cached between the two passes
            over the matrix instead of being recomputed. The thread retains their memory for its next call.
        with_positive: Include the positive pair in the denominator. SUBLIME's reference code excludes it. It is
            always included if there is only one real row.
        max_block_bytes: The memory limit for a block, its scratch memory and the cached blocks together. It reduces
            the default ``block_rows``, to a minimum of 1, and the number of cached blocks. An explicit
            ``block_rows`` is not reduced. Default: no limit.
    """
    check_views(z1, z2, min_rows=1)
    check_node_mask(node_mask, z1)
    check_number("temperature", temperature, 0, exclusive=True)
    check_integer("kept_blocks", kept_blocks, 0)
    dtype = select_working_dtype(z1.dtype, 1 / temperature)
    use_float16 = torch.backends.cuda.matmul.fp32_precision == "tf32"
    if block_rows is None and _can_use_fused_kernel(z1, z2, dtype, use_float16):
        return _compute_fused(z1, z2, temperature, node_mask, with_positive, use_float16)
    return _compute_in_blocks(
        z1, z2, temperature, node_mask, with_positive, dtype, block_rows, kept_blocks, max_block_bytes
    )


def _compute_fused(
    z1: Tensor, z2: Tensor, temperature: float, node_mask: Tensor | None, with_positive: bool, use_float16: bool
) -> Tensor:
    from partgcl.losses.kernels.ntxent import FusedNTXent

    return FusedNTXent.apply(z1, z2, count_real_rows(z1, node_mask), temperature, with_positive, use_float16)


def _compute_in_blocks(
    z1: Tensor,
    z2: Tensor,
    temperature: float,
    node_mask: Tensor | None,
    with_positive: bool,
    dtype: torch.dtype,
    block_rows: int | None = None,
    kept_blocks: int = 0,
    max_block_bytes: int | None = None,
) -> Tensor:
    real_count = count_real_rows(z1, node_mask)
    a = l2_normalize(fill_padding(z1, node_mask).to(dtype)) / (temperature * LN2)  # a @ b.T holds the logits in base 2
    b = l2_normalize(fill_padding(z2, node_mask).to(dtype))
    blocks = row_blocks([0, len(z1)], b, block_rows, copies=_WORKING_BLOCK_COUNT, max_block_bytes=max_block_bytes)
    cached_block_count = _limit_cached_blocks(b, blocks, kept_blocks, max_block_bytes)
    excludes_positive = None if with_positive else real_count > 1
    block_fn = _NTXentBlockFunction(a, b, blocks, cached_block_count, node_mask, excludes_positive)
    anchor_count = 2 * (len(z1) if node_mask is None else real_count.clamp_min(1).to(dtype))
    loss = pairwise_loss(a, b, block_fn, blocks, block_fn.cached_blocks) * (LN2 / anchor_count)
    return loss.to(torch.promote_types(z1.dtype, torch.float32))


def _can_use_fused_kernel(z1: Tensor, z2: Tensor, working_dtype: torch.dtype, use_float16: bool) -> bool:
    has_supported_shape = len(z1) > 1 and 1 < z1.size(1) <= _MAX_FUSED_WIDTH
    has_supported_dtype = z1.dtype == z2.dtype and working_dtype == torch.float32
    return has_supported_shape and has_supported_dtype and _KERNEL_CHECK.can_run(z1, z1.dtype, z1.size(1), use_float16)


def _run_example(example: Example, dtype: torch.dtype, width: int, use_float16: bool) -> list[Tensor]:
    """Return the loss and its gradients for a padded batch that spans several tiles of the kernels."""
    z1, z2 = (example.draw_floats(80, width, dtype=dtype).requires_grad_() for _ in range(2))
    node_mask = torch.arange(len(z1), device=example.device) < 70
    if example.use_kernel:
        loss = _compute_fused(z1, z2, 0.5, node_mask, with_positive=True, use_float16=use_float16)
    else:
        loss = _compute_in_blocks(z1, z2, 0.5, node_mask, with_positive=True, dtype=torch.float32)
    return [loss, *torch.autograd.grad(loss, [z1, z2], torch.full_like(loss, len(z1)))]


_KERNEL_CHECK = KernelCheck("nt_xent", _run_example)


def _limit_cached_blocks(b: Tensor, blocks: Sequence[slice], requested_count: int, max_block_bytes: int | None) -> int:
    """Return how many blocks to cache, such that they and the working blocks fit in ``max_block_bytes``."""
    if not can_use_host_kernels(b.device):
        return 0
    block_bytes = get_max_block_rows(blocks) * len(b) * b.element_size()
    total_count = limit_block_rows(block_bytes, requested_count + _WORKING_BLOCK_COUNT, max_block_bytes)
    return min(max(total_count - _WORKING_BLOCK_COUNT, 0), len(blocks))


class _NTXentBlockFunction:
    """The block function of NT-Xent, for base-2 logits ``a @ b.T``.

    The derivative of an entry depends on the sum of its whole column, so the constructor makes a first pass over
    the matrix to compute the sums. It stores the first ``cached_block_count`` blocks, already exponentiated, in
    ``cached_blocks``.

    The rows of ``a`` and ``b`` outside ``node_mask`` must be zero. If the boolean scalar ``excludes_positive`` is
    given and true, the sums omit the diagonal.
    """

    def __init__(
        self,
        a: Tensor,
        b: Tensor,
        blocks: Sequence[slice],
        cached_block_count: int,
        node_mask: Tensor | None,
        excludes_positive: Tensor | None,
    ) -> None:
        self.cached_blocks: list[Tensor] = []
        self._cached_rows = blocks[:cached_block_count]
        self._is_padding = None if node_mask is None else ~node_mask
        self._excludes_positive = excludes_positive
        self._positive_logits = a.new_empty(len(a))
        self._row_sums = a.new_empty(len(a))
        self._column_sums = b.new_zeros(len(b))
        self._accumulate_sums(a, b, blocks)
        if self._is_padding is not None:  # the positive logit of a padding row is 0, so its loss is log(1) - 0
            self._row_sums.masked_fill_(self._is_padding, 1)
            self._column_sums.masked_fill_(self._is_padding, 1)
        self._inverse_row_sums = self._row_sums.reciprocal()
        self._inverse_column_sums = self._column_sums.reciprocal()
        self._scratch = b.new_empty(get_max_block_rows(blocks), len(b))

    def __call__(self, block: Tensor, rows: slice) -> Tensor:
        """Return the partial loss of ``block`` [R, B], and overwrite the block with its derivative."""
        if rows not in self._cached_rows:
            self._exponentiate_(block, rows)
        # The round trip through exp2 rounds the logits as the sums are rounded, so B = 1 gives exactly 0.
        positive_logits = self._positive_logits[rows].exp2().log2()
        partial_loss = (self._row_sums[rows].log2() + self._column_sums[rows].log2() - 2 * positive_logits).sum()
        block *= torch.add(
            self._inverse_row_sums[rows, None], self._inverse_column_sums, out=self._scratch[: len(block)]
        )
        block.diagonal(rows.start).sub_(2)
        return partial_loss

    def _accumulate_sums(self, a: Tensor, b: Tensor, blocks: Sequence[slice]) -> None:
        cached_block_count = len(self._cached_rows)
        buffer_shape = (cached_block_count, get_max_block_rows(blocks) * len(b))
        buffers = get_scratch_buffer(buffer_shape, b.dtype).unbind() if cached_block_count else ()
        blocks_to_cache = (
            (matmul(a[rows], b.T, buffer), rows) for rows, buffer in zip(self._cached_rows, buffers, strict=True)
        )
        remaining_blocks = iter_similarity_blocks(a, b, blocks[cached_block_count:])
        for block, rows in chain(blocks_to_cache, remaining_blocks):
            self._exponentiate_(block, rows)
            self._column_sums += block.sum(dim=0)
            torch.sum(block, dim=1, out=self._row_sums[rows])
            if len(self.cached_blocks) < cached_block_count:
                self.cached_blocks.append(block)

    def _exponentiate_(self, block: Tensor, rows: slice) -> None:
        """Record the positive logits of ``block``, then exponentiate it in place."""
        diagonal = block.diagonal(rows.start)
        self._positive_logits[rows] = diagonal
        # Subtracting the excluded terms from the sums instead could cause catastrophic cancellation.
        if self._excludes_positive is not None:
            diagonal.masked_fill_(self._excludes_positive, -torch.inf)
        if self._is_padding is not None:
            block.masked_fill_(self._is_padding[rows, None] | self._is_padding, -torch.inf)
        block.exp2_()
