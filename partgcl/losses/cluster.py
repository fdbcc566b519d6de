"""HSCA's cluster loss."""

from torch import Tensor, nn

from partgcl.losses.ntxent import nt_xent
from partgcl.losses.views import l2_normalize
from partgcl.ops.padding import check_node_mask, fill_padding

_MIN_SQUARED_NORM = 1e-24  # the square of views.MIN_NORM


def cluster_loss(
    z1: Tensor, z2: Tensor, head: nn.Module, temperature: float = 1.0, *, node_mask: Tensor | None = None
) -> Tensor:
    """Return the NT-Xent loss between the clusters of two views.

    Each view is pooled to its D x D second moment matrix with L2-normalized rows. A cluster is a column of the
    row-wise softmax of ``head``'s output, and its positive is the same cluster in the other view.

    Args:
        z1: The first view [B, D].
        z2: The second view [B, D].
        head: Maps D columns to K cluster logits.
        temperature: Divides the cosine similarities between clusters.
        node_mask: A boolean mask [B] of the real rows, which must precede all padding rows. Padding rows do not
            affect the loss, and their gradient is zero. Default: no padding.
    """
    check_node_mask(node_mask, z1)
    assignments1 = _compute_cluster_logits(z1, head, node_mask).softmax(dim=1)  # [D, K]
    assignments2 = _compute_cluster_logits(z2, head, node_mask).softmax(dim=1)
    return nt_xent(assignments1.T, assignments2.T, temperature)


def _compute_cluster_logits(z: Tensor, head: nn.Module, node_mask: Tensor | None) -> Tensor:
    """Return ``head`` applied to the row-normalized second moment matrix of ``z``, as [D, K]."""
    z = fill_padding(z, node_mask)
    if len(z) >= z.size(1) or type(head) is not nn.Linear or head.bias is None:
        return head(l2_normalize(z.T @ z / len(z)))  # the normalization cancels the divisor
    # If B < D, as with the paper's presets, a linear head is cheaper to evaluate without forming the D x D matrix.
    squared_norms = (z @ z.T @ z * z).sum(dim=0)[:, None]  # [D, 1], of the rows of z.T @ z
    projected = z.T @ (z @ head.weight.T)  # [D, K]
    return projected * squared_norms.where(squared_norms > _MIN_SQUARED_NORM, 1.0).rsqrt() + head.bias
