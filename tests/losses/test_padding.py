"""Tests of the losses on padded batches, and of the fixed-shape code path of a GPU."""

from functools import partial

import pytest
import torch
from support import dense
from support.gpu_comparison import move_tensors
from support.helpers import assert_same_loss, make_views
from support.loss_inputs import make_hard_sample_arguments, make_node_mask, make_pseudo_labels, pad_rows

from partgcl.errors import InputError
from partgcl.losses import cluster_loss, hard_sample_loss, nt_xent

PADDING_COUNT = 9
SETTINGS = {"temperature": 0.4, "top_k": 4}


def assert_padding_is_ignored(padded_loss_fn, reference_fn, views, parameters=()):
    real_count = len(views[0])
    padded_views = [pad_rows(z, PADDING_COUNT) for z in views]
    actual = padded_loss_fn(*padded_views)
    assert_same_loss(actual, reference_fn(*[z[:real_count] for z in padded_views]), [*padded_views, *parameters])
    assert not any(gradient[real_count:].any() for gradient in torch.autograd.grad(actual, padded_views))


@pytest.fixture(params=["host", "portable"])
def select_code_path(request, use_portable_kernels):
    if request.param == "portable":
        use_portable_kernels()


@pytest.mark.usefixtures("select_code_path")
@pytest.mark.parametrize("real_count", [2, 23])
@pytest.mark.parametrize("with_positive", [True, False])
def test_nt_xent_ignores_padding(real_count, with_positive):
    loss_fn = partial(nt_xent, with_positive=with_positive, block_rows=7, kept_blocks=2)
    node_mask = make_node_mask(real_count, PADDING_COUNT)
    assert_padding_is_ignored(partial(loss_fn, node_mask=node_mask), loss_fn, make_views(real_count))


@pytest.mark.parametrize("width", [5, 14, 30], ids=["narrow", "wider than the real rows", "wide"])
def test_cluster_loss_ignores_padding(width):
    head = torch.nn.Linear(width, 3).double()
    loss_fn = partial(cluster_loss, head=head, temperature=0.5, node_mask=make_node_mask(10, PADDING_COUNT))
    reference_fn = partial(dense.cluster_loss, head=head, temperature=0.5)
    assert_padding_is_ignored(loss_fn, reference_fn, make_views(10, width), head.parameters())


@pytest.mark.usefixtures("select_code_path")
@pytest.mark.parametrize(
    ("real_count", "confident_fraction", "settings"),
    [
        (23, 0.5, {}),
        (23, 0, {"deviation_weight": 0.5, "topk_positives": False}),
        (23, 1, {"beta": 0.5}),
        (23, 0.5, {"weighting": "M", "topk_positives": False, "edge_loss_weight": 0.3}),
        (23, 0.5, {"weighting": "none"}),
        (8, 0.5, {"top_k": 99}),
        (3, 0.5, {}),
        (2, 0.5, {}),
    ],
)
def test_hard_sample_loss_ignores_padding(real_count, confident_fraction, settings):
    unpadded, padded = make_hard_sample_arguments(real_count, PADDING_COUNT, confident_fraction)
    settings = {**SETTINGS, **settings}
    loss_fn = partial(hard_sample_loss, block_rows=7, **padded, **settings)
    assert_padding_is_ignored(loss_fn, partial(dense.hard_sample_loss, **unpadded, **settings), make_views(real_count))


def test_padding_does_not_extend_the_range_of_positive_similarities():
    unpadded, padded = make_hard_sample_arguments(12, PADDING_COUNT, confident_fraction=1)
    loss_fn = partial(hard_sample_loss, **padded, **SETTINGS)
    views = [z + 3 for z in make_views(12)]
    assert_padding_is_ignored(loss_fn, partial(dense.hard_sample_loss, **unpadded, **SETTINGS), views)


@pytest.mark.usefixtures("select_code_path")
@pytest.mark.parametrize("top_k", [3, 3.0, 99, 99.0])
def test_top_k_may_be_a_tensor(top_k):
    views = make_views(15)
    labels = make_pseudo_labels(15)
    expected = dense.hard_sample_loss(*views, *labels, temperature=0.4, top_k=int(top_k))
    assert_same_loss(hard_sample_loss(*views, *labels, temperature=0.4, top_k=torch.tensor(top_k)), expected, views)


def test_portable_path_excludes_the_same_ties_as_host(use_portable_kernels):
    views = [torch.nn.functional.one_hot(z.argmax(dim=1)).double().requires_grad_() for z in make_views(24)]
    group, confident = make_pseudo_labels(24)
    expected = hard_sample_loss(*views, group, confident, **SETTINGS)
    use_portable_kernels()
    assert_same_loss(hard_sample_loss(*views, 2**60 - group, confident, **SETTINGS), expected, views)


@pytest.mark.parametrize("real_count", [0, 1])
@pytest.mark.parametrize("name", ["nt_xent", "hard_sample_loss"])
def test_batch_without_negatives_has_zero_loss_and_gradient(name, real_count):
    views = make_views(real_count + PADDING_COUNT)
    node_mask = make_node_mask(real_count, PADDING_COUNT)
    if name == "nt_xent":
        loss = nt_xent(*views, with_positive=False, node_mask=node_mask)
    else:
        loss = hard_sample_loss(*views, *make_pseudo_labels(len(node_mask)), node_mask=node_mask, **SETTINGS)
    for result in (loss, *torch.autograd.grad(loss, views)):
        assert result.abs().max() < 1e-12


@pytest.mark.parametrize("is_padded", [False, True])
def test_losses_run_on_the_meta_device(is_padded):
    arguments = move_tensors(make_hard_sample_arguments(12, 4)[1], "meta")
    node_mask = arguments.pop("node_mask")
    if not is_padded:
        node_mask = None
    views = [torch.empty(16, 5, device="meta", requires_grad=True) for _ in range(2)]
    top_k = torch.empty((), device="meta") if is_padded else 3
    loss = hard_sample_loss(*views, temperature=0.4, top_k=top_k, node_mask=node_mask, **arguments)
    loss = loss + nt_xent(*views, with_positive=False, node_mask=node_mask)
    loss = loss + cluster_loss(*views, torch.nn.Linear(5, 3, device="meta"), node_mask=node_mask)
    assert [gradient.shape for gradient in torch.autograd.grad(loss, views)] == [(16, 5), (16, 5)]


@pytest.mark.parametrize("node_mask", [torch.ones(5), make_node_mask(3, 1), make_node_mask(3, 2).to("meta")])
def test_invalid_node_mask_raises_input_error(node_mask):
    with pytest.raises(InputError, match=r"node_mask must have shape \[5\], dtype torch.bool and device cpu"):
        nt_xent(*make_views(5), node_mask=node_mask)


def test_top_k_with_several_values_raises_input_error():
    with pytest.raises(InputError, match="top_k must be an integer or a scalar tensor"):
        hard_sample_loss(*make_views(5), *make_pseudo_labels(5), temperature=0.4, top_k=torch.ones(2))
