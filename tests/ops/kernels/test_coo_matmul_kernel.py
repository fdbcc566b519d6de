"""Tests of the Triton kernels for a sparse matrix in coordinate format, against the dense reference."""

import pytest
import torch
from support import dense
from support.coo_inputs import ROW_COUNT, make_coo_operands

from partgcl.ops.coo_matmul import compute_coo_dots, multiply_coo


@pytest.mark.parametrize(
    ("entry_count", "width", "dtype"),
    [(1, 1, torch.float32), (300, 5, torch.float32), (40, 130, torch.float32), (70, 64, torch.float16)],
)
def test_kernels_match_dense(kernel_device, entry_count, width, dtype):
    operands = make_coo_operands(entry_count, width, dtype)
    rows, columns, values, a, b = operands
    expected = [dense.multiply_coo(rows, columns, values, b, ROW_COUNT), dense.compute_coo_dots(rows, columns, a, b)]
    rows, columns, values, a, b = (tensor.to(kernel_device) for tensor in operands)
    actual = [multiply_coo(rows, columns, values, b, ROW_COUNT), compute_coo_dots(rows, columns, a, b)]
    torch.testing.assert_close(actual, [result.to(kernel_device, dtype) for result in expected])


def test_kernel_skips_zero_values(kernel_device):
    rows, columns, values, x = (
        torch.tensor(data, device=kernel_device) for data in ([0, 0], [0, 1], [3.0, 0], [[2.0], [torch.nan]])
    )
    assert multiply_coo(rows, columns, values, x, 1).item() == 6


@pytest.mark.gpu
@pytest.mark.parametrize("triton_device", ["cuda"], indirect=True)
def test_offsets_beyond_32_bits(kernel_device):
    x = torch.empty(2**23 + 1, 256, dtype=torch.float16, device=kernel_device)  # 4.3 GB
    x[-1] = 2
    last_row = torch.tensor([len(x) - 1], device=kernel_device)
    assert (multiply_coo(torch.zeros_like(last_row), last_row, x.new_ones(1), x, 1) == 2).all()
    assert compute_coo_dots(last_row, last_row, x, x).item() == 4 * 256


def test_operators_have_fake_implementations(require_triton):
    from partgcl.ops.kernels.coo_matmul import launch_dots_kernel, launch_multiply_kernel

    rows, columns, values, a, b = (tensor.to("meta") for tensor in make_coo_operands(20, 5))
    assert launch_multiply_kernel(rows, columns, values, b, ROW_COUNT).shape == (ROW_COUNT, 5)
    assert launch_dots_kernel(rows, columns, a, b).shape == (20,)
