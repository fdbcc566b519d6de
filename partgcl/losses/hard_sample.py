"""HSCA's self-weighted node loss: InfoNCE that up-weights hard pairs and down-weights easy pairs."""

from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor

from partgcl.errors import InputError, check_choice, check_integer, check_number
from partgcl.losses.edge_term import sum_neighbor_similarities
from partgcl.losses.hard_sample_block import (
    BlockParameters,
    MaskedBlockFunction,
    MaskedNodes,
    SortedBlockFunction,
    SortedNodes,
)
from partgcl.losses.pairwise import (
    LN2,
    BlockFunction,
    get_max_block_rows,
    iter_similarity_blocks,
    pairwise_loss,
    row_blocks,
    select_working_dtype,
)
from partgcl.losses.views import check_views, l2_normalize
from partgcl.ops.padding import check_node_mask, count_real_rows, fill_padding
from partgcl.runtime.device import can_use_host_kernels, copy_to_device
from partgcl.runtime.kernel_check import Example, KernelCheck

Weighting = Literal["none", "M", "W"]


def hard_sample_loss(
    z1: Tensor,
    z2: Tensor,
    group: Tensor,
    confident: Tensor,
    *,
    temperature: float,
    top_k: int | Tensor,
    node_mask: Tensor | None = None,
    beta: float = 2.0,
    deviation_weight: float = 2.0,
    weighting: Weighting = "W",
    topk_positives: bool = True,
    edge_index: Tensor | None = None,
    edge_weight: Tensor | None = None,
    edge_loss_weight: float = 1.0,
    block_rows: int | None = None,
    max_block_bytes: int | None = None,
) -> Tensor:
    """Return HSCA's node loss of two views [B, D], without allocating a 2B x 2B matrix.

    Each of the 2B rows is an anchor, with loss ``-log(sum of e over its positives / sum of e over all other
    rows)`` and ``e = exp(W cos / temperature)``. The weights ``W`` get no gradient. Center the views first
    to obtain the paper's adjusted cosine similarity. On a GPU, no value is read on the host.

    Args:
        z1: The first view [B, D].
        z2: The second view [B, D].
        group: Pseudo-labels [B]. They are only compared for equality.
        confident: A boolean mask [B] of the high-confidence pseudo-labels.
        temperature: Divides every weighted similarity.
        top_k: The number of nearest and of farthest nodes that each anchor selects in its own view, clamped to
            ``(B - 1) // 2``. Nodes that tie across the cutoff are excluded, so the node order does not matter.
            It may be a scalar tensor that holds a whole number. B counts only the real rows here.
        node_mask: A boolean mask [B] of the real rows, which must precede all padding rows. Padding rows do not
            affect the loss, and their gradient is zero. Default: no padding.
        beta: A pair of confident nodes has the weight ``|same group - similarity scaled to [0, 1]| ** beta``.
        deviation_weight: The weight of a pair of unconfident nodes that are near but in different groups, or far
            but in the same group.
        weighting: ``"W"`` applies ``beta`` and ``deviation_weight``, ``"M"`` only ``beta``, and ``"none"`` neither.
        topk_positives: Count the nearest nodes that are in the anchor's group as positives, in addition to the
            same node in the other view.
        edge_index: Edges [2, E] with indices in 0..B-1. Adds the edge term: for each anchor with outgoing edges,
            the log of its denominator minus its mean logit with its targets in the other view.
        edge_weight: Weights [E] for that mean. They get no gradient. An edge of weight 0 counts as absent, and only
            such an edge may have a padding row as an endpoint. Default: equal weights.
        edge_loss_weight: The coefficient of the edge term.
        block_rows: The maximum number of anchors per block. Default: derived from the cache size of the device.
        max_block_bytes: The memory limit for a block and its scratch memory. It reduces the default ``block_rows``,
            to a minimum of 1, and is ignored if ``block_rows`` is given. Default: no limit.
    """
    check_views(z1, z2, min_rows=3)
    check_number("temperature", temperature, 0, exclusive=True)
    check_number("beta", beta, 0)
    check_number("deviation_weight", deviation_weight, 0)
    check_node_mask(node_mask, z1)
    _check_top_k(top_k)
    check_choice("weighting", weighting, get_args(Weighting))
    num_nodes = len(z1)
    _check_pseudo_labels(group, confident, num_nodes)
    dtype = select_working_dtype(z1.dtype, max(deviation_weight, 1) / temperature)

    group, confident = copy_to_device(group, z1.device), copy_to_device(confident, z1.device)
    edge_index = copy_to_device(edge_index, z1.device) if edge_index is not None and edge_loss_weight else None
    views = torch.stack([z1, z2]).to(dtype)  # [2, B, D]
    real_count = count_real_rows(z1, node_mask).clamp_min(1)
    nodes: SortedNodes | MaskedNodes
    if node_mask is None and can_use_host_kernels(z1.device):
        nodes = SortedNodes(int(confident.sum()), min(max(int(top_k), 1), (num_nodes - 1) // 2))
        views, group, edge_index = _sort_confident_first(l2_normalize(views), group, edge_index, confident)
    else:
        nodes = MaskedNodes(confident, real_count, _clamp_top_k(top_k, real_count))
        # Copies of a real row leave the minimum and the maximum logit unchanged.
        views = l2_normalize(fill_padding(views, node_mask, views.detach()[:, :1]))
    b = views.flatten(0, 1)  # [2B, D]
    a = b / (temperature * LN2)  # a @ b.T holds the logits in base 2
    use_kernel = isinstance(nodes, MaskedNodes) and _KERNEL_CHECK.can_run(b, group.dtype)
    blocks = _split_anchors(b, nodes, use_kernel, block_rows, max_block_bytes)
    max_block_rows = get_max_block_rows(blocks)

    denominator_weight = b.new_ones(num_nodes)
    edge_logit_sum: Tensor | float = 0.0
    if edge_index is not None:
        has_edges, similarity_sum = sum_neighbor_similarities(views, edge_index, edge_weight)
        denominator_weight.add_(has_edges, alpha=edge_loss_weight)
        edge_logit_sum = similarity_sum * (edge_loss_weight / temperature)

    range_node_count = nodes.num_confident if isinstance(nodes, SortedNodes) else num_nodes
    has_confident_weights = weighting != "none" and range_node_count > 0
    parameters = BlockParameters(
        group=group,
        denominator_weight=denominator_weight,
        use_topk_positives=topk_positives,
        beta=beta,
        logit_bound=1 / (temperature * LN2),
        logit_range=_compute_logit_range(a, b, range_node_count, max_block_rows) if has_confident_weights else None,
        deviation_weight=deviation_weight if weighting == "W" else 1.0,
    )
    block_fn = _make_block_function(parameters, nodes, use_kernel, max_block_rows)
    loss = (pairwise_loss(a, b, block_fn, blocks) * LN2 - edge_logit_sum) / (2 * real_count)
    return loss.to(torch.promote_types(z1.dtype, torch.float32))


def _check_top_k(top_k: int | Tensor) -> None:
    if not isinstance(top_k, Tensor):
        check_integer("top_k", top_k, 1)
    elif top_k.dim() != 0:
        raise InputError(f"top_k must be an integer or a scalar tensor, but it has shape {list(top_k.shape)}.")


def _check_pseudo_labels(group: Tensor, confident: Tensor, num_nodes: int) -> None:
    if group.shape != (num_nodes,) or confident.shape != (num_nodes,) or confident.dtype != torch.bool:
        raise InputError(
            f"group and confident must have one entry for each of the {num_nodes} nodes, and confident must have "
            f"dtype torch.bool, but group has shape {list(group.shape)} and confident has shape "
            f"{list(confident.shape)} and dtype {confident.dtype}."
        )


def _clamp_top_k(top_k: int | Tensor, real_count: Tensor) -> Tensor:
    """Return ``top_k`` as an int64 scalar on the device of ``real_count``, at most ``(real_count - 1) // 2``."""
    max_top_k = (real_count - 1) // 2
    if isinstance(top_k, Tensor):
        return torch.minimum(copy_to_device(top_k, real_count.device).clamp_min(1), max_top_k).long()
    return max_top_k.clamp_max(top_k)


def _sort_confident_first(
    views: Tensor, group: Tensor, edge_index: Tensor | None, confident: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return ``views``, ``group`` and ``edge_index`` with the nodes reordered. The groups become consecutive floats."""
    order = torch.cat([confident.nonzero(), (~confident).nonzero()])[:, 0]
    _, group = group[order].unique(return_inverse=True)
    if edge_index is not None:
        edge_index = torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))[edge_index]
    return views.index_select(1, order), group.to(views.dtype), edge_index


def _split_anchors(
    b: Tensor, nodes: SortedNodes | MaskedNodes, use_kernel: bool, block_rows: int | None, max_block_bytes: int | None
) -> list[slice]:
    """Split the 2B rows of ``b`` into blocks within one view, in the order that their block function requires."""
    num_nodes = len(b) // 2
    if isinstance(nodes, MaskedNodes):
        copies = 1 if use_kernel else MaskedBlockFunction.BLOCK_COPIES
        return row_blocks([0, num_nodes, 2 * num_nodes], b, block_rows, copies, max_block_bytes)
    bounds = [0, nodes.num_confident, num_nodes, num_nodes + nodes.num_confident, 2 * num_nodes]
    blocks = row_blocks(bounds, b, block_rows, SortedBlockFunction.BLOCK_COPIES, max_block_bytes)
    return sorted(blocks, key=lambda rows: rows.start % num_nodes < nodes.num_confident)


def _make_block_function(
    parameters: BlockParameters, nodes: SortedNodes | MaskedNodes, use_kernel: bool, max_block_rows: int
) -> BlockFunction:
    if isinstance(nodes, SortedNodes):
        return SortedBlockFunction(parameters, nodes, max_block_rows)
    if not use_kernel:
        return MaskedBlockFunction(parameters, nodes, max_block_rows)
    from partgcl.losses.kernels.hard_sample import compute_block_loss

    return partial(compute_block_loss, parameters, nodes)


def _run_example(example: Example, group_dtype: torch.dtype) -> list[Tensor]:
    """Return the loss and the derivative of a block of confident, unconfident and padding anchors."""
    num_nodes = 600  # a row then spans two tiles of the kernel
    rows = slice(2 * num_nodes - 5, 2 * num_nodes)
    block = example.draw_floats(rows.stop - rows.start, 2 * num_nodes)
    parameters = BlockParameters(
        group=example.draw_integers(3, num_nodes).to(group_dtype),
        denominator_weight=example.draw_floats(num_nodes) + 2,
        use_topk_positives=True,
        beta=2.0,
        logit_bound=1.0,
        logit_range=(block.amin(), block.amax()),
        deviation_weight=2.0,
    )
    node_ids = torch.arange(num_nodes, device=example.device)
    nodes = MaskedNodes(
        node_ids % 2 == 0, real_count=node_ids.new_full((), num_nodes - 1), top_k=node_ids.new_full((), 50)
    )
    return [_make_block_function(parameters, nodes, example.use_kernel, len(block))(block, rows).sum(), block]


_KERNEL_CHECK = KernelCheck("hard_sample_loss", _run_example)


def _compute_logit_range(a: Tensor, b: Tensor, node_count: int, block_rows: int) -> tuple[Tensor, Tensor]:
    """Return the minimum of ``a @ b.T`` over pairs of the first ``node_count`` nodes, and its maximum over all pairs.

    ``a`` must be a positive multiple of ``b`` [2B, D].
    """
    max_logit = (a.detach() * b.detach()).sum(dim=1).amax()  # the maximum of a Gram matrix is on its diagonal
    leading_a = _select_leading_nodes(a, node_count)
    leading_b = _select_leading_nodes(b, node_count)
    blocks = row_blocks([0, len(leading_a)], leading_b, block_rows)
    logit_blocks = iter_similarity_blocks(leading_a, leading_b, blocks, is_symmetric=True)
    min_logit = torch.stack([block.amin() for block, _ in logit_blocks]).amin()
    return min_logit, max_logit


def _select_leading_nodes(z: Tensor, node_count: int) -> Tensor:
    """Return the first ``node_count`` rows of both views in ``z`` [2B, D], detached."""
    return z.detach().unflatten(0, (2, -1))[:, :node_count].flatten(0, 1)
