"""Tests of HSCA's node loss."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from support import dense
from support.helpers import assert_same_loss, make_views, measure_largest_allocation
from support.loss_inputs import make_pseudo_labels, make_random_edges

from partgcl.errors import InputError
from partgcl.losses import cluster_loss, hard_sample_loss

SETTINGS = {"temperature": 0.4, "top_k": 4}
INFONCE_SETTINGS = {**SETTINGS, "weighting": "none", "topk_positives": False}


@pytest.mark.parametrize("block_rows", [7, 64])
@pytest.mark.parametrize("weighting", ["none", "M", "W"])
@pytest.mark.parametrize("topk_positives", [False, True])
@pytest.mark.parametrize("edge_index", [None, make_random_edges(23, 30)], ids=["no edges", "edges"])
def test_blocks_match_dense_for_every_ablation(block_rows, weighting, topk_positives, edge_index):
    views = make_views(23)
    labels = make_pseudo_labels(23)
    settings = {**SETTINGS, "weighting": weighting, "topk_positives": topk_positives, "edge_index": edge_index}
    actual = hard_sample_loss(*views, *labels, block_rows=block_rows, **settings)
    assert_same_loss(actual, dense.hard_sample_loss(*views, *labels, **settings), views)


def test_weighted_edge_term_matches_dense():
    views = make_views(23)
    labels = make_pseudo_labels(23)
    edge_index = make_random_edges(23, 60)
    edge_weight = torch.linspace(0.1, 9, edge_index.size(1), dtype=torch.float64)
    settings = {**SETTINGS, "edge_index": edge_index, "edge_weight": edge_weight}
    expected = dense.hard_sample_loss(*views, *labels, **settings)
    assert_same_loss(hard_sample_loss(*views, *labels, **settings), expected, views)


@hypothesis_settings(max_examples=hypothesis_settings().max_examples // 4)
@given(
    num_nodes=st.integers(3, 40),
    seed=st.integers(0, 1000),
    confident_fraction=st.sampled_from([0, 0.1, 0.5, 0.9, 1]),
    block_rows=st.integers(1, 45),
    num_edges=st.integers(0, 60),
    settings=st.fixed_dictionaries(
        {
            "temperature": st.sampled_from([0.1, 0.4, 2.0]),
            "top_k": st.integers(1, 50),
            "beta": st.sampled_from([0, 1, 2, 2.5, 5]),
            "deviation_weight": st.sampled_from([0.5, 1, 2, 3]),
            "edge_loss_weight": st.sampled_from([0, 0.3, 1]),
        }
    ),
)
def test_blocks_match_dense_on_random_batches(num_nodes, seed, confident_fraction, block_rows, num_edges, settings):
    views = make_views(num_nodes, seed=seed)
    labels = make_pseudo_labels(num_nodes, seed, confident_fraction)
    edge_index = make_random_edges(num_nodes, num_edges)
    actual = hard_sample_loss(*views, *labels, edge_index=edge_index, block_rows=block_rows, **settings)
    assert_same_loss(actual, dense.hard_sample_loss(*views, *labels, edge_index=edge_index, **settings), views)
    assert hard_sample_loss(*views, *labels, edge_index=None, **settings) >= 0


def test_loss_without_weights_or_topk_positives_equals_infonce():
    views = make_views(11)
    normalized = F.normalize(torch.cat(views))
    logits = (normalized @ normalized.T / 0.4).fill_diagonal_(-torch.inf)
    expected = F.cross_entropy(logits, torch.arange(22).roll(11))
    assert_same_loss(hard_sample_loss(*views, *make_pseudo_labels(11), **INFONCE_SETTINGS), expected, views)


def test_anchor_is_excluded_from_its_denominator():
    settings = {**INFONCE_SETTINGS, "temperature": 0.5}
    loss = hard_sample_loss(torch.eye(4), torch.eye(4), *make_pseudo_labels(4), **settings)
    assert loss.item() == pytest.approx(math.log(1 + 6 / math.e**2))


def test_identical_embeddings_give_log_of_denominator_term_count():
    z = torch.ones(9, 3)
    loss = hard_sample_loss(z, z, *make_pseudo_labels(9), **INFONCE_SETTINGS)
    assert loss.item() == pytest.approx(math.log(2 * 9 - 1))


def test_weightings_coincide_only_for_neutral_parameters():
    views = make_views(20)
    group, confident = make_pseudo_labels(20)

    def compute_loss(confident=confident, **settings):
        return hard_sample_loss(*views, group, confident, **SETTINGS, **settings).item()

    assert compute_loss(beta=0, deviation_weight=1) == pytest.approx(compute_loss(weighting="none"))
    assert compute_loss(deviation_weight=1) == pytest.approx(compute_loss(weighting="M"))
    assert compute_loss(torch.zeros_like(confident), weighting="M") == pytest.approx(compute_loss(weighting="none"))
    assert len({round(compute_loss(weighting=weighting), 4) for weighting in ("none", "M", "W")}) == 3


def test_reference_masks_satisfy_paper_invariants():
    num_nodes = 30
    top_k = 4
    normalized = F.normalize(torch.cat(make_views(num_nodes)))
    group, confident = make_pseudo_labels(num_nodes)
    weight, is_positive, is_deviating = dense.compute_hsca_masks(
        normalized @ normalized.T, group, confident, top_k, weighting="M"
    )
    group = group.repeat(2)
    confident = confident.repeat(2)
    assert 0 <= weight.min() < weight.max() <= 1
    assert not weight.requires_grad
    assert not (is_deviating & (confident[:, None] | confident)).any()
    assert 0 < is_deviating.sum(dim=1).max() <= 2 * top_k
    assert not is_positive.diagonal().any()
    assert 1 <= is_positive.sum(dim=1).min() < is_positive.sum(dim=1).max() <= top_k + 1
    assert not (is_positive & (group[:, None] != group)).any()


@pytest.mark.parametrize("has_ties", [False, True])
def test_losses_are_invariant_to_label_values_view_order_and_node_order(has_ties):
    z1, z2 = make_views(24)
    group, confident = make_pseudo_labels(24)
    edge_index = make_random_edges(24, 40)
    if has_ties:  # the similarities of one-hot rows tie exactly
        z1 = F.one_hot(z1.argmax(dim=1)).double()
        z2 = F.one_hot(z2.argmax(dim=1)).double()
    head = torch.nn.Linear(5, 3).double()
    order = torch.randperm(24, generator=torch.Generator().manual_seed(0))

    def compute_losses(z1, z2, group, confident, edge_index):
        return hard_sample_loss(z1, z2, group, confident, edge_index=edge_index, **SETTINGS), cluster_loss(z1, z2, head)

    expected = compute_losses(z1, z2, group, confident, edge_index)
    torch.testing.assert_close(compute_losses(z1, z2, 2**60 - group, confident, edge_index), expected)
    torch.testing.assert_close(compute_losses(z2, z1, group, confident, edge_index), expected)
    permuted = compute_losses(z1[order], z2[order], group[order], confident[order], order.argsort()[edge_index])
    torch.testing.assert_close(permuted, expected)


@pytest.mark.parametrize("temperature", [0.1, 0.01])
def test_loss_is_finite_with_low_temperature_and_zero_rows(temperature):
    is_nonzero = torch.arange(12) > 2
    views = [(z * is_nonzero[:, None]).detach().requires_grad_() for z in make_views(12, dtype=torch.float32)]
    loss = hard_sample_loss(
        *views, *make_pseudo_labels(12), temperature=temperature, top_k=99, edge_index=make_random_edges(12, 4)
    )
    assert loss.isfinite()
    assert all(gradient.abs().max() < 10 / temperature for gradient in torch.autograd.grad(loss, views))


def test_largest_allocation_is_linear_in_batch_size():
    num_nodes = 300
    block_rows = 32
    views = make_views(num_nodes, 4, torch.float32)
    labels = make_pseudo_labels(num_nodes)
    settings = {**SETTINGS, "edge_index": make_random_edges(num_nodes, 900), "block_rows": block_rows}
    block_bytes = block_rows * 2 * num_nodes * torch.float32.itemsize
    largest_bytes = measure_largest_allocation(lambda: hard_sample_loss(*views, *labels, **settings).backward())
    assert largest_bytes <= 2 * block_bytes


def test_invalid_arguments_raise_input_error():
    with pytest.raises(InputError, match="B >= 3"):
        hard_sample_loss(*make_views(2), *make_pseudo_labels(2), **SETTINGS)
    with pytest.raises(InputError, match="each of the 5 nodes"):
        hard_sample_loss(*make_views(5), *make_pseudo_labels(4), **SETTINGS)


@pytest.mark.gpu
def test_gpu_matches_cpu_in_float64():
    views = make_views(300)
    labels = make_pseudo_labels(300)
    edge_index = make_random_edges(300, 900)
    gpu_views = [view.cuda() for view in views]
    actual = hard_sample_loss(*gpu_views, *labels, edge_index=edge_index.cuda(), **SETTINGS)
    assert_same_loss(actual.cpu(), hard_sample_loss(*views, *labels, edge_index=edge_index, **SETTINGS), views)
