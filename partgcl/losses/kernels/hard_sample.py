"""The block function of HSCA's node loss as one Triton kernel, with one program per anchor."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from partgcl.losses.hard_sample_block import MIN_LOGIT_SPAN, BlockParameters, MaskedNodes
from partgcl.ops.topk_threshold import MAX_BISECTIONS
from partgcl.runtime.device import TRITON_LAUNCH_OPTIONS

_BLOCK_SIZE = 1024

# A kernel can only read globals that are constexpr.
_MIN_LOGIT_SPAN = tl.constexpr(MIN_LOGIT_SPAN)
_BOUND_MARGIN = tl.constexpr(1.01)  # widens the bisection interval, because rounding can exceed logit_bound


def compute_block_loss(parameters: BlockParameters, nodes: MaskedNodes, block: Tensor, rows: slice) -> Tensor:
    """Return the loss [R] of each anchor in ``block`` [R, 2B], and overwrite the block with its derivative.

    This is the fused equivalent of ``MaskedBlockFunction``.
    """
    min_logit, max_logit = parameters.logit_range or (None, None)
    return launch_block_kernel(
        block,
        parameters.group.contiguous(),
        nodes.is_confident.contiguous(),
        parameters.denominator_weight,
        min_logit,
        max_logit,
        nodes.real_count,
        nodes.top_k,
        rows.start,
        float(parameters.beta),
        float(parameters.logit_bound),
        float(parameters.deviation_weight),
        bool(parameters.use_topk_positives),
    )


@torch.library.custom_op("partgcl::hard_sample_block", mutates_args=["block"])
def launch_block_kernel(
    block: Tensor,
    group: Tensor,
    is_confident: Tensor,
    denominator_weight: Tensor,
    min_logit: Tensor | None,
    max_logit: Tensor | None,
    real_count: Tensor,
    top_k: Tensor,
    first_row: int,
    beta: float,
    logit_bound: float,
    deviation_weight: float,
    use_topk_positives: bool,
) -> Tensor:
    """Run ``_hard_sample_kernel`` on contiguous tensors, and return its losses [R]."""
    losses = _allocate_losses(block)
    with torch.cuda.device_of(block):
        _hard_sample_kernel[(len(block),)](
            block_ptr=block,
            losses_ptr=losses,
            group_ptr=group,
            is_confident_ptr=is_confident,
            denominator_weight_ptr=denominator_weight,
            # Without a logit range, the kernel needs valid pointers but does not use their values.
            min_logit_ptr=denominator_weight if min_logit is None else min_logit,
            max_logit_ptr=denominator_weight if max_logit is None else max_logit,
            real_count_ptr=real_count,
            top_k_ptr=top_k,
            first_row=first_row,
            num_nodes=len(group),
            beta=beta,
            logit_bound=logit_bound,
            deviation_weight=deviation_weight,
            use_topk_positives=int(use_topk_positives),
            has_logit_range=int(min_logit is not None),
            MAX_BISECTIONS=MAX_BISECTIONS,
            BLOCK_SIZE=_BLOCK_SIZE,
            **TRITON_LAUNCH_OPTIONS,
        )
    return losses


@launch_block_kernel.register_fake
def _allocate_losses(block: Tensor, *_: object) -> Tensor:
    return block.new_empty(block.size(0))


@triton.jit(do_not_specialize=["first_row", "num_nodes", "use_topk_positives", "has_logit_range"])
def _hard_sample_kernel(
    block_ptr: tl.tensor,
    losses_ptr: tl.tensor,
    group_ptr: tl.tensor,
    is_confident_ptr: tl.tensor,
    denominator_weight_ptr: tl.tensor,
    min_logit_ptr: tl.tensor,
    max_logit_ptr: tl.tensor,
    real_count_ptr: tl.tensor,
    top_k_ptr: tl.tensor,
    first_row: int,
    num_nodes: int,
    beta: float,
    logit_bound: float,
    deviation_weight: float,
    use_topk_positives: int,
    has_logit_range: int,
    MAX_BISECTIONS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Compute the loss of one anchor, and overwrite its row of logits with the derivative. The grid is (R,).

    Args:
        block_ptr: Input and output [R, 2B], contiguous: base-2 logits, replaced by the derivative of the loss.
        losses_ptr: Output [R]: the loss of each anchor, in base 2.
        group_ptr: Pseudo-labels [B].
        is_confident_ptr: The boolean mask [B] of the confident nodes.
        denominator_weight_ptr: The coefficient [B] of each anchor's log-denominator.
        min_logit_ptr: The scalar minimum logit.
        max_logit_ptr: The scalar maximum logit.
        real_count_ptr: The scalar number of real nodes. The loss and the derivative of all later nodes are zero.
        top_k_ptr: The scalar number of nearest and of farthest nodes per anchor.
        first_row: The index of the block's first row among the 2B anchors.
        num_nodes: B.
        beta: The exponent of the weights of confident pairs.
        logit_bound: The upper bound on the absolute value of an unweighted logit.
        deviation_weight: The weight of unconfident pairs whose similarity contradicts their pseudo-labels.
        use_topk_positives: 1 if the nearest nodes in the anchor's group are positives, else 0.
        has_logit_range: 1 if confident pairs are weighted, else 0. If 0, the minimum and maximum are ignored.
        MAX_BISECTIONS: The iteration limit of the top-k threshold search.
        BLOCK_SIZE: The number of columns per loop iteration.
    """
    row = tl.program_id(0)
    view = (first_row + row) // num_nodes
    node = (first_row + row) % num_nodes
    row_ptr = block_ptr + row.to(tl.int64) * 2 * num_nodes
    real_count = tl.load(real_count_ptr).to(tl.int32)
    if node >= real_count:
        for start in range(0, 2 * num_nodes, BLOCK_SIZE):
            columns = start + tl.arange(0, BLOCK_SIZE)
            tl.store(row_ptr + columns, 0.0, mask=columns < 2 * num_nodes)
        tl.store(losses_ptr + row, 0.0)
        return
    top_k = tl.load(top_k_ptr).to(tl.int32)
    is_confident = tl.load(is_confident_ptr + node) != 0

    # Step 1: find the thresholds of the nearest and farthest nodes. The initial values select no node.
    near_threshold = 2 * logit_bound
    far_threshold = -2 * logit_bound
    if (use_topk_positives != 0) | (~is_confident & (deviation_weight != 1)):
        near_threshold = _bisect_threshold(
            row_ptr + view * num_nodes, node, real_count, top_k, logit_bound, 1.0, MAX_BISECTIONS, BLOCK_SIZE
        )
    if ~is_confident & (deviation_weight != 1):
        far_threshold = _bisect_threshold(
            row_ptr + view * num_nodes, node, real_count, top_k, logit_bound, -1.0, MAX_BISECTIONS, BLOCK_SIZE
        )
    min_logit = tl.load(min_logit_ptr)
    inverse_span = 1 / tl.maximum(tl.load(max_logit_ptr) - min_logit, _MIN_LOGIT_SPAN)
    anchor_group = tl.load(group_ptr + node)

    # Step 2: loss = denominator_weight * log2(denominator) - log2(numerator).
    partial_denominators = tl.zeros([BLOCK_SIZE], tl.float32)
    partial_numerators = tl.zeros([BLOCK_SIZE], tl.float32)
    for start in range(0, 2 * num_nodes, BLOCK_SIZE):
        columns = start + tl.arange(0, BLOCK_SIZE)
        logits = tl.load(row_ptr + columns, mask=columns < 2 * num_nodes, other=0.0)
        _weights, exps, is_positive = _compute_pair_terms(
            logits,
            columns,
            group_ptr,
            is_confident_ptr,
            view,
            node,
            num_nodes,
            real_count,
            is_confident,
            anchor_group,
            near_threshold,
            far_threshold,
            min_logit,
            inverse_span,
            beta,
            deviation_weight,
            use_topk_positives,
            has_logit_range,
        )
        partial_denominators += exps
        partial_numerators += tl.where(is_positive, exps, 0.0)
    denominator = tl.sum(partial_denominators)
    numerator = tl.sum(partial_numerators)
    denominator_weight = tl.load(denominator_weight_ptr + node)
    tl.store(losses_ptr + row, denominator_weight * tl.log2(denominator) - tl.log2(numerator))

    # Step 3: d loss / d logit = weight * exp * (denominator_weight / denominator - is_positive / numerator).
    for start in range(0, 2 * num_nodes, BLOCK_SIZE):
        columns = start + tl.arange(0, BLOCK_SIZE)
        logits = tl.load(row_ptr + columns, mask=columns < 2 * num_nodes, other=0.0)
        weights, exps, is_positive = _compute_pair_terms(
            logits,
            columns,
            group_ptr,
            is_confident_ptr,
            view,
            node,
            num_nodes,
            real_count,
            is_confident,
            anchor_group,
            near_threshold,
            far_threshold,
            min_logit,
            inverse_span,
            beta,
            deviation_weight,
            use_topk_positives,
            has_logit_range,
        )
        grad = weights * exps * (denominator_weight / denominator - tl.where(is_positive, 1 / numerator, 0.0))
        tl.store(row_ptr + columns, grad, mask=columns < 2 * num_nodes)


@triton.jit
def _compute_pair_terms(
    logits: tl.tensor,
    columns: tl.tensor,
    group_ptr: tl.tensor,
    is_confident_ptr: tl.tensor,
    view: int,
    node: int,
    num_nodes: int,
    real_count: int,
    is_confident: tl.tensor,
    anchor_group: int,
    near_threshold: float,
    far_threshold: float,
    min_logit: float,
    inverse_span: float,
    beta: float,
    deviation_weight: float,
    use_topk_positives: int,
    has_logit_range: int,
) -> tl.tuple:
    """Evaluate one tile of an anchor's row. Parameters not listed here are those of ``_hard_sample_kernel``.

    Args:
        logits: The unweighted logits [BLOCK_SIZE].
        columns: Their column indices [BLOCK_SIZE]. Indices from 2B on are out of bounds.
        view: The anchor's view, 0 or 1.
        node: The anchor's node index.
        real_count: The number of real nodes.
        is_confident: Whether the anchor is confident.
        anchor_group: The anchor's pseudo-label.
        near_threshold: The anchor's nearest nodes have logits above this value.
        far_threshold: The anchor's farthest nodes have logits below this value.
        min_logit: The minimum of all logits.
        inverse_span: ``1 / (max_logit - min_logit)``.

    Returns:
        The weights, ``exp2(weights * logits)`` with 0 for padding and for the anchor itself, and the mask of
        positives, each [BLOCK_SIZE].
    """
    column_nodes = tl.where(columns < num_nodes, columns, columns - num_nodes)
    is_own_view = (columns >= num_nodes) == (view == 1)
    is_valid = (column_nodes < real_count) & ~(is_own_view & (column_nodes == node))
    is_same_group = tl.load(group_ptr + column_nodes, mask=is_valid, other=0) == anchor_group
    is_confident_column = tl.load(is_confident_ptr + column_nodes, mask=is_valid, other=0) != 0
    weights = tl.zeros_like(logits) + 1
    if ~is_confident:
        is_unconfident_pair = is_own_view & ~is_confident_column
        is_deviating = is_unconfident_pair & tl.where(is_same_group, logits < far_threshold, logits > near_threshold)
        weights = tl.where(is_deviating, deviation_weight, 1.0)
    elif (has_logit_range != 0) & (beta != 0):
        difference = tl.abs(is_same_group.to(tl.float32) - (logits - min_logit) * inverse_span)
        weights = tl.where(is_confident_column, tl.exp2(beta * tl.log2(difference)), 1.0)
    is_topk_positive = (use_topk_positives != 0) & is_same_group & (logits > near_threshold)
    is_positive = tl.where(is_own_view, is_topk_positive, column_nodes == node)
    exps = tl.where(is_valid, tl.exp2(weights * logits), 0.0)
    return weights, exps, is_positive


@triton.jit
def _bisect_threshold(
    logits_ptr: tl.tensor,
    node: int,
    real_count: int,
    k: int,
    logit_bound: float,
    sign: float,
    MAX_BISECTIONS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> tl.tensor:
    """Return the threshold of ``find_topk_threshold`` for one row. Values that bisection cannot separate are ties.

    Args:
        logits_ptr: The anchor's logits [B] within its own view.
        node: The anchor's own column, which is ignored.
        real_count: The columns from this index on are ignored.
        k: The number of logits to select.
        logit_bound: The upper bound on the absolute value of a logit.
        sign: 1.0 selects the largest logits, and -1.0 the smallest.
        MAX_BISECTIONS: The iteration limit.
        BLOCK_SIZE: The number of columns per loop iteration.
    """
    low = -_BOUND_MARGIN * logit_bound
    high = _BOUND_MARGIN * logit_bound
    iteration = 0
    while iteration < MAX_BISECTIONS:
        middle = (low + high) / 2
        partial_counts = tl.zeros([BLOCK_SIZE], tl.int32)
        for start in range(0, real_count, BLOCK_SIZE):
            columns = start + tl.arange(0, BLOCK_SIZE)
            is_valid = (columns < real_count) & (columns != node)
            logits = tl.load(logits_ptr + columns, mask=is_valid, other=0.0)
            partial_counts += (is_valid & (sign * logits > middle)).to(tl.int32)
        count = tl.sum(partial_counts)
        low = tl.where(count > k, middle, low)
        high = tl.where(count > k, high, middle)
        iteration = tl.where(count == k, MAX_BISECTIONS, iteration + 1)  # Triton has no break statement
    return sign * high
