"""The KL divergence loss over positive and negative pairs."""

import pytest
import torch
import torch.nn.functional as F
from support import dense
from support.helpers import assert_same_loss, make_views
from support.pair_inputs import CONFIG

from partgcl.losses.distribution import ContrastivePairs, distribution_loss
from partgcl.methods.dwgcl.pair_sampling import get_rank_ranges, sample_random_pairs

NODE_COUNT = 30
POSITIVE_WEIGHT = 0.5
NEGATIVE_WEIGHT = 0.25


def make_pairs(node_count=NODE_COUNT):
    torch.manual_seed(0)
    return sample_random_pairs(get_rank_ranges(CONFIG, node_count), node_count, torch.arange(node_count))


def compute_loss(logits, target, weights, pairs):
    return distribution_loss(logits, target, weights, pairs, POSITIVE_WEIGHT, NEGATIVE_WEIGHT)


def test_loss_matches_the_dense_reference_and_the_target_has_no_gradient():
    logits, target = make_views(NODE_COUNT)
    weights = torch.rand(NODE_COUNT).double()
    pairs = make_pairs()
    target.data[0, 0] = 100  # large enough to reach the clamp
    actual = compute_loss(logits, target, weights, pairs)
    expected = dense.distribution_loss(
        logits, target, weights, pairs.positives.long(), pairs.negatives.long(), POSITIVE_WEIGHT, NEGATIVE_WEIGHT
    )
    assert_same_loss(actual, expected, [logits])
    assert torch.autograd.grad(actual, target, allow_unused=True) == (None,)


def test_mean_loss_over_anchor_subsets_equals_the_full_loss():
    logits, target = make_views(NODE_COUNT)
    weights = torch.rand(NODE_COUNT).double()
    pairs = make_pairs()
    subsets = [ContrastivePairs(pairs.anchors[i::3], pairs.positives[i::3], pairs.negatives[i::3]) for i in range(3)]
    actual = sum(compute_loss(logits, target, weights, subset) for subset in subsets) / len(subsets)
    expected = compute_loss(logits, target, weights, pairs)
    assert_same_loss(actual, expected, [logits])


def test_closed_form_solution_minimizes_the_loss():
    target = make_views(NODE_COUNT)[0].detach().log_softmax(dim=1)
    weights = torch.ones(NODE_COUNT).double()
    pairs = make_pairs()
    positive_term = POSITIVE_WEIGHT * target[pairs.positives].mean(dim=1)
    negative_term = NEGATIVE_WEIGHT * target[pairs.negatives].mean(dim=1)
    optimum = ((target + positive_term - negative_term) / (1 + POSITIVE_WEIGHT - NEGATIVE_WEIGHT)).requires_grad_()
    min_loss = compute_loss(optimum, target, weights, pairs)
    assert torch.autograd.grad(min_loss, optimum)[0].abs().max() < 1e-12
    for _ in range(10):
        assert compute_loss(optimum + 0.1 * torch.randn_like(optimum), target, weights, pairs) > min_loss


@pytest.mark.parametrize("node_count", [1, 2, 3])
def test_loss_is_finite_for_tiny_batches_with_saturated_targets(node_count):
    logits = torch.randn(node_count, 3, requires_grad=True)
    target = 1e4 * F.one_hot(torch.arange(node_count), 3).float()
    loss = compute_loss(1e3 * logits, target, torch.ones(node_count), make_pairs(node_count))
    assert loss.isfinite()
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()
