"""Selects nodes by their rank in a weighted sum of three distances."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partgcl.ops.bfs import UNREACHED
from partgcl.ops.rank_select import select_rank_ranges
from partgcl.runtime.device import can_use_host_kernels
from partgcl.runtime.jit import jit_compile


class DistanceTerms(NamedTuple):
    """The three terms [R, B] of the distance from R anchors to every node."""

    divergence: Tensor
    hops: Tensor
    cosine: Tensor


def select_by_distance_(
    terms: DistanceTerms,
    scales: Tensor,
    anchors: Tensor,
    node_mask: Tensor | None,
    range_start: int,
    outputs: tuple[Tensor, Tensor],
) -> None:
    """Write each anchor's nearest nodes, and those from the rank ``range_start`` on. Ties go to the lower index.

    Args:
        terms: The distances. ``terms.divergence`` is overwritten.
        scales: float32 [4]: the factor on each term, and the hop count that replaces ``UNREACHED``.
        anchors: The node [R] of each row, which is never selected.
        node_mask: bool [B]: False for padding, which is never selected.
        range_start: The first rank of the second output.
        outputs: Two int32 tensors with R rows, whose widths are the lengths of the two ranges.
    """
    nearest_out, range_out = outputs
    if can_use_host_kernels(anchors.device) and node_mask is None:
        _sum_terms(*(term.numpy() for term in terms), *scales.numpy())
        select_rank_ranges(
            terms.divergence.numpy(), anchors.numpy(), range_start, nearest_out.numpy(), range_out.numpy()
        )
        return

    divergence_scale, hop_scale, cosine_scale, unreached_hops = scales
    distances = terms.divergence.mul_(divergence_scale)
    distances.addcmul_(torch.where(terms.hops == UNREACHED, unreached_hops, terms.hops), hop_scale)
    distances.addcmul_(terms.cosine, cosine_scale).abs_()
    distances.scatter_(1, anchors[:, None], torch.inf)
    if node_mask is not None:
        distances.masked_fill_(~node_mask, torch.inf)
    ranking = distances.argsort(dim=1, stable=True)
    nearest_out.copy_(ranking[:, : nearest_out.size(1)])
    range_out.copy_(ranking[:, range_start : range_start + range_out.size(1)])


@jit_compile
def _sum_terms(
    divergence: np.ndarray,
    hops: np.ndarray,
    cosine: np.ndarray,
    divergence_scale: float,
    hop_scale: float,
    cosine_scale: float,
    unreached_hops: float,
) -> None:
    for row in range(divergence.shape[0]):
        for column in range(divergence.shape[1]):
            hop_count = unreached_hops if hops[row, column] == UNREACHED else np.float32(hops[row, column])
            distance = (
                divergence_scale * divergence[row, column] + hop_scale * hop_count + cosine_scale * cosine[row, column]
            )
            divergence[row, column] = abs(distance)  # rounding can make it negative
