"""The block functions of HSCA's node loss, in plain torch operations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from partgcl.ops.topk_threshold import find_padded_topk_thresholds, find_topk_threshold

MIN_LOGIT_SPAN = 1e-12
"""The lower bound on ``max_logit - min_logit``, which avoids a division by zero if all logits are equal."""

WeightedRegion = tuple[Tensor, Tensor]
"""A view of a block, and the weights of its logits."""


@dataclass(frozen=True, kw_only=True)
class BlockParameters:
    """The inputs that all blocks of one ``hard_sample_loss`` call share. Logits are in base 2."""

    group: Tensor
    """Pseudo-labels [B], on the device of the blocks."""
    denominator_weight: Tensor
    """The coefficient [B] of each anchor's log-denominator: 1, plus ``edge_loss_weight`` if it has edges."""
    use_topk_positives: bool
    """Whether the nearest nodes in the anchor's group are positives."""
    beta: float
    """The exponent of the weights of confident pairs."""
    logit_bound: float
    """The upper bound on the absolute value of an unweighted logit."""
    logit_range: tuple[Tensor, Tensor] | None
    """The minimum and maximum logit as scalar tensors, or None if confident pairs are not weighted."""
    deviation_weight: float
    """The weight of unconfident pairs whose similarity contradicts their pseudo-labels. 1 disables that rule."""


class SortedNodes(NamedTuple):
    """Describes a batch without padding whose confident nodes come first, by values on the host."""

    num_confident: int
    top_k: int
    """The number of nearest and of farthest nodes per anchor, at most ``(B - 1) // 2``."""


class MaskedNodes(NamedTuple):
    """Describes a batch that may end in padding, by values on the device."""

    is_confident: Tensor
    """A boolean mask [B]."""
    real_count: Tensor
    """An int64 scalar of at least 1. The nodes from this index on are padding."""
    top_k: Tensor
    """An int64 scalar: the number of nearest and of farthest nodes per anchor, at most ``(real_count - 1) // 2``."""


class _Block(NamedTuple):
    """The logits of R anchors of one view, with their scratch memory."""

    nodes: slice
    both_views: Tensor  # [R, 2, B]
    own_view: Tensor  # [R, B], like all below
    other_view: Tensor
    same_group: Tensor
    nearest: Tensor
    weight_buffer: Tensor


class _TorchBlockFunction(ABC):
    """The block function for ``pairwise_loss``, for blocks of at most ``max_block_rows`` anchors of one view.

    Masks are stored as floats of 0 and 1, because torch compares and multiplies those with SIMD instructions.
    """

    def __init__(self, parameters: BlockParameters, max_block_rows: int, buffer_count: int) -> None:
        self._parameters = parameters
        # Rows 0 and 1 hold two masks [R, B], row 2 the deviation weights, and the last two the confident weights.
        self._scratch = parameters.denominator_weight.new_empty(buffer_count, max_block_rows * len(parameters.group))

    def __call__(self, logits: Tensor, rows: slice) -> Tensor:
        """Return the partial loss of ``logits`` [R, 2B], and overwrite them with its derivative."""
        parameters = self._parameters
        block = self._split_block(logits, rows)
        first_node = block.nodes.start
        torch.eq(parameters.group[block.nodes, None], parameters.group, out=block.same_group)
        weighted_regions = self._compute_weights(block)
        for region, weights in weighted_regions:
            region *= weights

        logits.exp2_()
        block.own_view.diagonal(first_node).zero_()  # an anchor is not in its own denominator
        cross_view_exp = block.other_view.diagonal(first_node).clone()  # [R]
        self._zero_padding_columns(block)
        denominator = logits.sum(dim=1)
        numerator = cross_view_exp
        if parameters.use_topk_positives:
            topk_positive_exp = block.nearest.mul_(block.same_group).mul_(block.own_view)  # [R, B]
            numerator = cross_view_exp + topk_positive_exp.sum(dim=1)
        denominator_weight = parameters.denominator_weight[block.nodes]

        # d loss / d logit = weight * exp * (denominator_weight / denominator - is_positive / numerator)
        logits *= (denominator_weight / denominator)[:, None]
        block.other_view.diagonal(first_node).sub_(cross_view_exp / numerator)
        if parameters.use_topk_positives:
            block.own_view.addcmul_(topk_positive_exp, numerator.reciprocal()[:, None], value=-1)
        for region, weights in weighted_regions:
            region *= weights
        losses = denominator_weight * denominator.log2() - numerator.log2()
        self._zero_padding_rows(block, losses)
        return losses.sum()

    @abstractmethod
    def _compute_weights(self, block: _Block) -> list[WeightedRegion]:
        """Fill ``block.nearest`` if it is needed, and return the regions outside which all weights are 1."""

    def _zero_padding_columns(self, block: _Block) -> None:  # noqa: B027 (a batch without padding needs no override)
        """Zero the columns of padding nodes."""

    def _zero_padding_rows(self, block: _Block, losses: Tensor) -> None:  # noqa: B027
        """Zero the rows and the ``losses`` [R] of padding anchors."""

    def _split_block(self, logits: Tensor, rows: slice) -> _Block:
        row_count = len(logits)
        num_nodes = len(self._parameters.group)
        view, first_node = divmod(rows.start, num_nodes)
        both_views = logits.view(row_count, 2, num_nodes)
        buffers = self._scratch[:3, : row_count * num_nodes].view(3, row_count, num_nodes)
        nodes = slice(first_node, first_node + row_count)
        return _Block(nodes, both_views, both_views[:, view], both_views[:, 1 - view], *buffers)

    def _mark_nearest(self, block: _Block, near_threshold: Tensor) -> None:
        torch.gt(block.own_view, near_threshold, out=block.nearest)
        block.nearest.diagonal(block.nodes.start).zero_()  # an anchor is not among its own nearest nodes

    def _compute_deviation_weights(self, block: _Block, columns: slice, far_threshold: Tensor) -> WeightedRegion:
        """Weight ``columns`` of the anchors' own view as unconfident pairs."""
        logits = block.own_view[:, columns]
        out = block.weight_buffer[:, columns]
        farthest = torch.lt(logits, far_threshold, out=out)
        # With 0/1 masks, lerp selects `farthest` within the anchor's group and `nearest` outside it.
        is_deviating = torch.lerp(block.nearest[:, columns], farthest, block.same_group[:, columns], out=out)
        return logits, torch.add(out.new_ones(()), is_deviating, alpha=self._parameters.deviation_weight - 1, out=out)

    def _compute_confident_weights(
        self, block: _Block, columns: slice, logit_range: tuple[Tensor, Tensor]
    ) -> WeightedRegion:
        """Weight ``columns`` of both views as confident pairs, by ``|logit scaled to [0, 1] - same_group| ** beta``."""
        logits = block.both_views[:, :, columns]
        min_logit, max_logit = logit_range
        scale = (max_logit - min_logit).clamp_min(MIN_LOGIT_SPAN).reciprocal()
        offset = torch.sub(-min_logit * scale, block.same_group[:, None, columns])
        weights = self._scratch[-2:].view(-1)[: logits.numel()].view(logits.shape)
        torch.addcmul(offset, logits, scale, out=weights)
        if self._parameters.beta != 2:  # squaring makes the absolute value redundant
            weights.abs_()
        return logits, weights.pow_(self._parameters.beta)


class SortedBlockFunction(_TorchBlockFunction):
    """The block function on a CPU. The anchors of a block must be either all confident or all unconfident.

    Each block then has one weighting rule, for one rectangular region. The minimum in ``logit_range`` only has to
    cover the confident pairs if the unconfident blocks come first, because they update it in place.
    """

    BLOCK_COPIES = 3
    """The memory of a block and its scratch memory, as a multiple of the block's size."""

    def __init__(self, parameters: BlockParameters, nodes: SortedNodes, max_block_rows: int) -> None:
        super().__init__(parameters, max_block_rows, buffer_count=4)  # the two kinds of weights share row 2
        self._nodes = nodes

    def _compute_weights(self, block: _Block) -> list[WeightedRegion]:
        parameters = self._parameters
        num_confident = self._nodes.num_confident
        is_confident = block.nodes.start < num_confident
        has_deviation_weights = not is_confident and parameters.deviation_weight != 1
        if not is_confident and parameters.logit_range is not None:
            min_logit, _ = parameters.logit_range
            min_logit.clamp_(max=block.both_views.amin())
        if parameters.use_topk_positives or has_deviation_weights:
            self._mark_nearest(block, self._find_threshold(block, largest=True))
        if has_deviation_weights:
            far_threshold = self._find_threshold(block, largest=False)
            return [self._compute_deviation_weights(block, slice(num_confident, None), far_threshold)]
        if is_confident and parameters.logit_range is not None:
            return [self._compute_confident_weights(block, slice(num_confident), parameters.logit_range)]
        return []

    def _find_threshold(self, block: _Block, *, largest: bool) -> Tensor:
        bound = self._parameters.logit_bound
        return find_topk_threshold(block.own_view, block.nodes.start, self._nodes.top_k, bound, largest=largest)


class MaskedBlockFunction(_TorchBlockFunction):
    """The block function with fixed shapes, for any device. It applies both weighting rules, each under a mask."""

    BLOCK_COPIES = 10
    """The memory of a block, its scratch memory and the workspace of a sort, as a multiple of the block's size."""

    def __init__(self, parameters: BlockParameters, nodes: MaskedNodes, max_block_rows: int) -> None:
        super().__init__(parameters, max_block_rows, buffer_count=5)
        self._nodes = nodes
        self._is_padding = torch.arange(len(parameters.group), device=parameters.group.device) >= nodes.real_count

    def _compute_weights(self, block: _Block) -> list[WeightedRegion]:
        parameters = self._parameters
        is_confident = self._nodes.is_confident
        weighted_regions = []
        if parameters.use_topk_positives or parameters.deviation_weight != 1:
            near_threshold, far_threshold = find_padded_topk_thresholds(
                block.own_view, block.nodes.start, self._nodes.top_k, self._nodes.real_count
            )
            self._mark_nearest(block, near_threshold)
        if parameters.deviation_weight != 1:
            region, weights = self._compute_deviation_weights(block, slice(None), far_threshold)
            weighted_regions.append((region, weights.masked_fill_(is_confident[block.nodes, None] | is_confident, 1)))
        if parameters.logit_range is not None:
            region, weights = self._compute_confident_weights(block, slice(None), parameters.logit_range)
            is_confident_pair = is_confident[block.nodes, None, None] & is_confident
            weighted_regions.append((region, weights.masked_fill_(~is_confident_pair, 1)))
        return weighted_regions

    def _zero_padding_columns(self, block: _Block) -> None:
        block.both_views.masked_fill_(self._is_padding, 0)

    def _zero_padding_rows(self, block: _Block, losses: Tensor) -> None:
        block.both_views.masked_fill_(self._is_padding[block.nodes, None, None], 0)
        losses.masked_fill_(self._is_padding[block.nodes], 0)
