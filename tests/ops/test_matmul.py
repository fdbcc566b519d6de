"""Tests of matrix multiplication into a preallocated buffer."""

import pytest
import torch

from partgcl.ops.matmul import matmul


@pytest.mark.parametrize("is_a_transposed", [False, True])
@pytest.mark.parametrize("is_b_transposed", [False, True])
def test_matmul_supports_noncontiguous_operands(is_a_transposed, is_b_transposed):
    a, b = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(0))
    if is_a_transposed:
        a = a.T
    if is_b_transposed:
        b = b.T
    b = b[:, 7:]
    expected = (a.double() @ b.double()).float()
    torch.testing.assert_close(matmul(a, b, torch.empty(10**5)), expected, atol=1e-3, rtol=0)
