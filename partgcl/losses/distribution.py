"""DwGCL's contrastive loss between class distributions."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from partgcl.ops.padding import compute_node_mean

# Bounds the KL divergence to a negative whose distribution is nearly one-hot, which the loss maximizes.
_MIN_LOG_PROBABILITY = math.log(1e-8)


@dataclass(frozen=True)
class ContrastivePairs:
    """The positive and negative nodes of each anchor. All indices are local to the batch."""

    anchors: Tensor
    """[num_anchors]: all rows of the batch, or a uniform sample of them."""
    positives: Tensor
    """[num_anchors, num_positives]."""
    negatives: Tensor
    """[num_anchors, num_negatives]."""
    anchor_mask: Tensor | None = None
    """bool [num_anchors]: False for padding."""


def distribution_loss(
    logits: Tensor,
    target_logits: Tensor,
    weights: Tensor,
    pairs: ContrastivePairs | None,
    mu1: float,
    mu2: float,
    node_mask: Tensor | None = None,
) -> Tensor:
    """Return the mean of ``w_i (KL(a_i | t_i) + mu1 mean_pos KL(a_i | t_j) - mu2 mean_neg KL(a_i | t_j))``.

    A mean of KL terms needs only the mean of ``log t_j``, so memory is linear in the number of pairs.

    Args:
        logits: [B, K]. Their softmax is ``a``.
        target_logits: [B, K]. Their softmax is ``t``, which gets no gradient.
        weights: The node weights ``w`` [B].
        pairs: The positives and negatives of each anchor. None or an empty set contributes 0.
        mu1: The coefficient of the positive term.
        mu2: The coefficient of the negative term.
        node_mask: bool [B]: False for padding.
    """
    log_probs = logits.log_softmax(dim=1)
    target_log_probs = target_logits.detach().log_softmax(dim=1).clamp_min_(_MIN_LOG_PROBABILITY)
    loss = _compute_weighted_kl(log_probs, target_log_probs, weights, node_mask)
    if pairs is None:
        return loss

    anchors = pairs.anchors
    anchor_log_probs = log_probs.index_select(0, anchors)
    anchor_weights = weights[anchors]
    for indices, coefficient in ((pairs.positives, mu1), (pairs.negatives, -mu2)):
        if indices.numel():
            mean_log_probs = F.embedding_bag(indices, target_log_probs, mode="sum") / indices.size(1)
            loss = loss + coefficient * _compute_weighted_kl(
                anchor_log_probs, mean_log_probs, anchor_weights, pairs.anchor_mask
            )
    return loss


def _compute_weighted_kl(log_probs: Tensor, target_log_probs: Tensor, weights: Tensor, mask: Tensor | None) -> Tensor:
    return compute_node_mean((log_probs.exp() * (log_probs - target_log_probs)).sum(dim=1) * weights, mask)
