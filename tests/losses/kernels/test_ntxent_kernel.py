"""Tests of the fused NT-Xent kernels against the dense reference."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from support import dense
from support.gpu_comparison import GPU, compute_relative_errors
from support.helpers import make_views
from support.loss_inputs import make_node_mask, pad_rows

from partgcl.losses import nt_xent
from partgcl.runtime.device import enable_tf32


def assert_kernel_matches_dense(device, real_count, padding_count, width, with_positive, use_tf32):
    node_mask = make_node_mask(real_count, padding_count).to(device) if padding_count else None
    loss_fn = partial(nt_xent, with_positive=with_positive, node_mask=node_mask)

    def compute_reference(z1, z2):
        return dense.nt_xent(z1[:real_count], z2[:real_count], 0.2, with_positive)

    z, noise = make_views(real_count, width)
    views = [pad_rows(view, padding_count) for view in (z, z + noise)]
    with enable_tf32(GPU) if use_tf32 else nullcontext():
        errors = compute_relative_errors(loss_fn, compute_reference, views, device)
    assert (errors < (5e-3 if use_tf32 else 1e-4)).all()


@pytest.mark.parametrize(
    ("real_count", "padding_count", "width", "with_positive", "use_tf32"),
    [(2, 0, 3, False, False), (70, 30, 20, True, False), (65, 0, 64, False, True), (40, 30, 256, True, True)],
)
def test_kernel_matches_dense(kernel_device, real_count, padding_count, width, with_positive, use_tf32):
    assert_kernel_matches_dense(kernel_device, real_count, padding_count, width, with_positive, use_tf32)


@pytest.mark.gpu
@pytest.mark.parametrize("triton_device", ["cuda"], indirect=True)
@pytest.mark.parametrize(("real_count", "padding_count", "width"), [(65, 0, 64), (701, 67, 100), (333, 0, 256)])
@pytest.mark.parametrize("with_positive", [True, False])
@pytest.mark.parametrize("use_tf32", [False, True])
def test_kernel_matches_dense_for_every_tile_shape(
    kernel_device, real_count, padding_count, width, with_positive, use_tf32
):
    assert_kernel_matches_dense(kernel_device, real_count, padding_count, width, with_positive, use_tf32)


def test_kernel_matches_torch_with_zero_rows_and_low_temperature(kernel_device):
    def compute_loss(z1, z2):  # the reference call is in float64, which no kernel supports
        is_nonzero = torch.arange(len(z1), device=z1.device) > 2
        return nt_xent(z1 * is_nonzero[:, None], z2, 0.02)

    assert (compute_relative_errors(compute_loss, compute_loss, make_views(30, 8), kernel_device) < 1e-4).all()


@pytest.mark.parametrize("real_count", [0, 1])
def test_batch_without_negatives_has_zero_loss_and_gradient(kernel_device, real_count):
    views = [z.to(kernel_device) for z in make_views(real_count + 5, dtype=torch.float32)]
    loss = nt_xent(*views, with_positive=False, node_mask=make_node_mask(real_count, 5).to(kernel_device))
    gradients = torch.stack(torch.autograd.grad(loss, views))
    assert loss.abs() < 1e-5
    assert gradients.abs().max() < 1e-5
    assert not gradients[:, real_count:].any()


def test_operators_have_fake_implementations(require_triton):
    from partgcl.losses.kernels.ntxent import FusedNTXent

    views = [torch.empty(6, 5, device="meta", requires_grad=True) for _ in range(2)]
    loss = FusedNTXent.apply(*views, torch.empty((), dtype=torch.int64, device="meta"), 0.2, True, True)
    assert [gradient.shape for gradient in torch.autograd.grad(loss, views)] == [(6, 5), (6, 5)]


@pytest.mark.gpu
def test_fallback_without_triton_matches_dense(monkeypatch):
    monkeypatch.setattr("partgcl.runtime.device._is_triton_available", lambda device: False)
    assert_kernel_matches_dense(GPU, 90, 10, 8, with_positive=True, use_tf32=False)
