"""The numerator of the edge term of HSCA's node loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.ops.coo_matmul import multiply_coo
from partgcl.runtime.device import can_use_host_kernels, copy_to_device


def sum_neighbor_similarities(views: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """Compare each node of the L2-normalized ``views`` [2, B, D] with its targets. Edges of weight 0 are ignored.

    Returns:
        A mask [B] of the nodes that have outgoing edges, and the sum over all anchors of the weighted mean cosine
        similarity between the anchor and its targets in the other view.
    """
    source = edge_index[0]
    if edge_weight is None:
        weights = views.new_ones(len(source))
    else:
        weights = copy_to_device(edge_weight.detach(), views.device).to(views.dtype)
    degree = views.new_zeros(views.size(1)).index_add_(0, source, weights)

    # The sum equals <views[0], S views[1]> for a symmetric sparse matrix S. The gradient of each view is S times the
    # other view, so these two products need no backward pass.
    values = (weights / degree[source]).nan_to_num_(0).repeat(2)
    products = _multiply_views(edge_index.flatten(), edge_index.flip(0).flatten(), values, views.detach())
    doubled_sum = (views * torch.stack(products[::-1])).sum()
    similarity_sum = torch.sub(doubled_sum, doubled_sum.detach(), alpha=0.5)  # halves the value, not the gradient
    return degree > 0, similarity_sum


def _multiply_views(rows: Tensor, columns: Tensor, values: Tensor, views: Tensor) -> list[Tensor]:
    """Return the product [B, D] of a sparse matrix [B, B] in coordinate format with each of ``views`` [2, B, D]."""
    num_nodes = views.size(1)
    if not can_use_host_kernels(views.device):
        return [multiply_coo(rows, columns, values, z, num_nodes) for z in views]
    rows, order = rows.sort(stable=True)
    row_offsets = torch.searchsorted(rows, torch.arange(num_nodes))
    columns, values = columns[order], values[order]
    return [F.embedding_bag(columns, z, row_offsets, mode="sum", per_sample_weights=values) for z in views]
