"""Tests of the portable products with a sparse matrix in coordinate format."""

import pytest
import torch
from support import dense
from support.coo_inputs import ROW_COUNT, make_coo_operands

from partgcl.errors import InputError
from partgcl.ops import coo_matmul
from partgcl.ops.coo_matmul import compute_coo_dots, multiply_coo


@pytest.mark.parametrize("entry_count", [0, 1, 100])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_chunks_match_dense(entry_count, dtype, monkeypatch):
    monkeypatch.setattr(coo_matmul, "_CHUNK_ELEMENT_COUNT", 35)
    rows, columns, values, a, b = make_coo_operands(entry_count, 5, dtype)
    expected_product = dense.multiply_coo(rows, columns, values, b, ROW_COUNT).to(dtype)
    torch.testing.assert_close(multiply_coo(rows, columns, values, b, ROW_COUNT), expected_product)
    expected_dots = dense.compute_coo_dots(rows, columns, a, b).to(dtype)
    torch.testing.assert_close(compute_coo_dots(rows, columns, a, b), expected_dots)


def test_zero_values_are_skipped():
    x = torch.tensor([[2.0], [torch.nan]])
    assert multiply_coo(torch.tensor([0, 0]), torch.tensor([0, 1]), torch.tensor([3.0, 0]), x, 1).item() == 6


def test_mismatched_shapes_raise_input_error():
    rows, columns, values, a, b = make_coo_operands(4, 5)
    with pytest.raises(InputError, match=r"same shape \[E\]"):
        multiply_coo(rows, columns, values[1:], b, ROW_COUNT)
    with pytest.raises(InputError, match="same number of columns, not 5 and 4"):
        compute_coo_dots(rows, columns, a, b[:, 1:])


def test_products_run_on_the_meta_device_without_a_gradient():
    rows, columns, *operands = (tensor.to("meta") for tensor in make_coo_operands(100, 5))
    values, a, b = (tensor.requires_grad_() for tensor in operands)
    results = [multiply_coo(rows, columns, values, b, ROW_COUNT), compute_coo_dots(rows, columns, a, b)]
    assert [(result.shape, result.requires_grad) for result in results] == [((ROW_COUNT, 5), False), ((100,), False)]
