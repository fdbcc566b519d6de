"""Tests of the NT-Xent loss."""

import math

import pytest
import torch
from support import dense
from support.helpers import assert_same_loss, make_views, measure_largest_allocation

from partgcl.errors import InputError
from partgcl.losses import nt_xent


@pytest.mark.parametrize("block_rows", [1, 7, 64, None])
@pytest.mark.parametrize("temperature", [0.05, 0.2, 2.0])
def test_blocks_match_dense_in_value_and_gradient(block_rows, temperature):
    views = make_views(23)
    assert_same_loss(nt_xent(*views, temperature, block_rows=block_rows), dense.nt_xent(*views, temperature), views)


def test_float32_matches_dense_over_several_default_blocks():
    views = make_views(1500, 16, torch.float32)
    assert_same_loss(nt_xent(*views), dense.nt_xent(*views, 0.2), views)


def test_denominator_includes_positive_pair():
    assert nt_xent(torch.eye(4), torch.eye(4), 0.5).item() == pytest.approx(math.log(1 + 3 / math.e**2))


def test_gradient_matches_dense_with_one_detached_view():
    z1, z2 = make_views(9)
    assert_same_loss(nt_xent(z1.detach(), z2), dense.nt_xent(z1.detach(), z2, 0.2), [z2])
    assert_same_loss(nt_xent(z1, z2.detach()), dense.nt_xent(z1, z2.detach(), 0.2), [z1])


def test_backward_applies_incoming_gradient():
    views = make_views(9)
    assert_same_loss(nt_xent(*views).square() * -3, dense.nt_xent(*views, 0.2).square() * -3, views)


def test_loss_is_zero_for_single_node():
    assert nt_xent(*make_views(1)).item() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("dtype", "temperature"),
    [(torch.float32, 0.01), (torch.float32, 0.05), (torch.float16, 0.05), (torch.bfloat16, 0.05)],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_low_temperature_neither_overflows_nor_cancels(dtype, temperature, sign):
    z = torch.eye(4, dtype=dtype, requires_grad=True)
    loss = nt_xent(z, sign * z, temperature)
    loss.backward()
    expected = dense.nt_xent(z.double(), sign * z.double(), temperature)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-5)
    assert z.grad.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_zero_embedding_has_a_bounded_gradient(dtype):
    z = torch.diag(torch.tensor([0, 1, 1, 1], dtype=dtype)).requires_grad_()
    loss = nt_xent(z, torch.eye(4, dtype=dtype))
    loss.backward()
    assert loss.isfinite()
    assert z.grad.abs().max() < 10


def test_autocast_does_not_change_loss():
    views = make_views(40, dtype=torch.float32)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = nt_xent(*views)
    assert_same_loss(loss, nt_xent(*views), views)


def test_large_blocks_match_dense_under_autocast():
    views = make_views(1000, 64, torch.float32)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = nt_xent(*views, block_rows=400)
    assert_same_loss(loss, dense.nt_xent(*views, 0.2), views)


def test_largest_allocation_is_linear_in_batch_size():
    num_nodes = 500
    block_rows = 16
    default_cached_block_count = 12
    views = make_views(num_nodes, 4, torch.float32)
    row_bytes = num_nodes * torch.float32.itemsize
    largest_bytes = measure_largest_allocation(lambda: nt_xent(*views, block_rows=block_rows).backward())
    assert largest_bytes <= default_cached_block_count * block_rows * row_bytes
    assert measure_largest_allocation(lambda: dense.nt_xent(*views, 0.2).backward()) >= num_nodes * row_bytes


@pytest.mark.parametrize(
    ("shapes", "temperature", "expected_message"),
    [
        (((3, 2), (4, 2)), 0.2, "same shape"),
        (((0, 2), (0, 2)), 0.2, "B >= 1"),
        (((3, 2), (3, 2)), 0, "temperature"),
        (((3, 2), (3, 2)), 1e-4, "too low"),
    ],
)
def test_invalid_arguments_raise_input_error(shapes, temperature, expected_message):
    with pytest.raises(InputError, match=expected_message):
        nt_xent(*map(torch.ones, shapes), temperature)


def test_reusing_block_cache_does_not_corrupt_earlier_gradient():
    views = make_views(900, seed=1)
    other_views = make_views(900, seed=2)
    with torch.inference_mode():
        nt_xent(*[z.detach() for z in other_views])
    loss = nt_xent(*views)
    nt_xent(*other_views)
    assert_same_loss(loss, dense.nt_xent(*views, 0.2), views)
