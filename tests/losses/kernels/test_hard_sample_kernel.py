"""Tests of the fused kernel of HSCA's node loss against the dense reference and the CPU implementation."""

from functools import partial

import pytest
import torch
from support import dense
from support.gpu_comparison import GPU, compute_relative_errors, move_tensors
from support.helpers import make_views
from support.loss_inputs import make_hard_sample_arguments, make_pseudo_labels, pad_rows

from partgcl.losses import hard_sample_loss

# The kernel computes a power as exp2(beta * log2(base)), and NumPy warns in the interpreter if the base is 0.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero encountered in log2")

SETTINGS = {"temperature": 0.4, "top_k": 2}


def assert_kernel_matches_dense(device, real_count, padding_count, confident_fraction, block_rows=None, **settings):
    unpadded, padded = make_hard_sample_arguments(real_count, padding_count, confident_fraction)
    settings = {**SETTINGS, **settings}
    loss_fn = partial(hard_sample_loss, block_rows=block_rows, **move_tensors(padded, device), **settings)

    def compute_reference(z1, z2):
        return dense.hard_sample_loss(z1[:real_count], z2[:real_count], **unpadded, **settings)

    views = [pad_rows(z, padding_count) for z in make_views(real_count, 8)]
    assert (compute_relative_errors(loss_fn, compute_reference, views, device) < 1e-3).all()


@pytest.mark.parametrize(
    ("real_count", "padding_count", "settings"),
    [
        (9, 3, {"beta": 0.5, "block_rows": 5}),
        (7, 0, {"weighting": "M", "topk_positives": False}),
        (5, 1, {"weighting": "none", "top_k": 99}),
        (7, 1, {"beta": 0, "deviation_weight": 3, "topk_positives": False}),
    ],
)
def test_kernel_matches_dense(kernel_device, real_count, padding_count, settings, monkeypatch):
    if kernel_device.type == "cpu":  # the interpreter is too slow for a batch that spans several full-size tiles
        monkeypatch.setattr("partgcl.losses.kernels.hard_sample._BLOCK_SIZE", 8)
    assert_kernel_matches_dense(kernel_device, real_count, padding_count, 0.5, **settings)


@pytest.mark.gpu
@pytest.mark.parametrize("triton_device", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("real_count", "padding_count", "block_rows", "confident_fraction"),
    [(3, 0, None, 0.5), (41, 0, 7, 0), (41, 23, 7, 1), (1100, 180, None, 0.4)],
)
@pytest.mark.parametrize(("weighting", "beta"), [("none", 2), ("M", 0), ("W", 2), ("W", 0.5)])
@pytest.mark.parametrize("topk_positives", [False, True])
def test_kernel_matches_dense_for_every_ablation(
    kernel_device, real_count, padding_count, block_rows, confident_fraction, weighting, beta, topk_positives
):
    settings = {"top_k": 6, "weighting": weighting, "beta": beta, "topk_positives": topk_positives}
    assert_kernel_matches_dense(kernel_device, real_count, padding_count, confident_fraction, block_rows, **settings)


def test_kernel_excludes_the_same_ties_as_torch(kernel_device):
    def compute_loss(z1, z2):  # the reference call is in float64, which no kernel supports
        return hard_sample_loss(z1.repeat(2, 1), z2.repeat(2, 1), *make_pseudo_labels(6), **SETTINGS)

    assert (compute_relative_errors(compute_loss, compute_loss, make_views(3, 8), kernel_device) < 1e-3).all()


def test_operator_has_a_fake_implementation(require_triton):
    from partgcl.losses.kernels.hard_sample import launch_block_kernel

    block, node_values, scalar = (torch.empty(shape, device="meta") for shape in [(4, 12), (6,), ()])
    losses = launch_block_kernel(block, *[node_values] * 3, *[scalar] * 4, 0, 2.0, 1.0, 2.0, True)
    assert (losses.shape, losses.dtype) == ((4,), torch.float32)


@pytest.mark.gpu
def test_fallback_without_triton_matches_dense(monkeypatch):
    monkeypatch.setattr("partgcl.runtime.device._is_triton_available", lambda device: False)
    assert_kernel_matches_dense(GPU, 90, 10, 0.5)
