"""Tests of the comparison that precedes the first use of a Triton kernel."""

import pytest
import torch
from support import dense
from support.coo_inputs import ROW_COUNT, make_coo_operands

from partgcl.losses import hard_sample, ntxent
from partgcl.ops import coo_matmul
from partgcl.runtime import kernel_check
from partgcl.runtime.kernel_check import KernelCheck

TENSOR = torch.ones(1)


@pytest.fixture
def assume_triton(monkeypatch):
    monkeypatch.setattr("partgcl.runtime.device._is_triton_available", lambda device: True)


def make_check(kernel):
    """Return a check of ``kernel`` against ``torch.square``, and the list of the variants it was run for."""
    variants = []

    def run_example(example, *variant):
        x = example.draw_floats(20).requires_grad_()
        if example.use_kernel:
            variants.append(variant)
        result = kernel(x) if example.use_kernel else x.square()
        return [result, *torch.autograd.grad(result.sum(), x)]

    return KernelCheck("square", run_example), variants


def raise_compiler_error(x):
    raise RuntimeError("out of shared memory")


@pytest.mark.usefixtures("assume_triton")
@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda x: 1.01 * x * x, "result 0 has a relative error of 0.01"),
        (lambda x: x * x.detach(), "result 1 has a relative error of 0.5"),
        (lambda x: x * torch.nan, "relative error of nan"),
        (lambda x: (x * x)[None], "shape [1, 20]"),
        (raise_compiler_error, "RuntimeError: out of shared memory"),
    ],
)
def test_wrong_kernel_is_refused_and_logged_once(kernel, reason, caplog):
    check, variants = make_check(kernel)
    assert [check.can_run(TENSOR, width) for width in (1, 1, 2)] == [False, False, False]
    assert variants == [(1,)]
    (message,) = caplog.messages
    assert "square" in message
    assert reason in message


@pytest.mark.usefixtures("assume_triton")
def test_each_variant_is_compared_once(caplog):
    check, variants = make_check(lambda x: x * x)
    assert all(check.can_run(TENSOR, width) for width in (1, 2, 1))
    assert not check.can_run(TENSOR.double(), 1)
    assert variants == [(1,), (2,)]
    assert not caplog.messages


@pytest.mark.usefixtures("assume_triton")
@pytest.mark.parametrize(
    "make_context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")]
)
def test_comparison_is_independent_of_caller_state(make_context):
    check, _ = make_check(lambda x: (x[:, None, None] @ x[:, None, None]).flatten())
    random_state = torch.get_rng_state()
    with make_context():
        assert check.can_run(TENSOR)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.usefixtures("assume_triton")
def test_only_compared_variants_run_during_capture(monkeypatch):
    check, variants = make_check(lambda x: x * x)
    assert check.can_run(TENSOR, 1)
    with monkeypatch.context() as capture:
        capture.setattr(kernel_check, "is_capturing", lambda device: True)
        assert check.can_run(TENSOR, 1)
        assert not check.can_run(TENSOR, 2)
        assert variants == [(1,)]
    assert check.can_run(TENSOR, 2)


def test_operation_uses_plain_torch_if_its_kernel_is_wrong(triton_device, monkeypatch, caplog):
    from partgcl.ops.kernels.coo_matmul import launch_multiply_kernel

    def multiply_transposed(rows, columns, *operands):
        return launch_multiply_kernel(columns, rows, *operands)

    monkeypatch.setattr("partgcl.ops.kernels.coo_matmul.launch_multiply_kernel", multiply_transposed)
    monkeypatch.setattr(coo_matmul, "_MULTIPLY_CHECK", KernelCheck("multiply_coo", coo_matmul._run_multiply_example))
    rows, columns, values, x, _ = make_coo_operands(30, 5)
    operands = (rows, columns, values, x)
    actual = coo_matmul.multiply_coo(*(tensor.to(triton_device) for tensor in operands), ROW_COUNT)
    torch.testing.assert_close(actual.cpu(), dense.multiply_coo(*operands, ROW_COUNT).float())
    assert "multiply_coo is replaced by plain torch, because its result 0 has a relative error" in caplog.text


@pytest.mark.parametrize(
    ("check", "variant"),
    [
        pytest.param(coo_matmul._MULTIPLY_CHECK, (torch.float32, 64), id="multiply_coo"),
        pytest.param(coo_matmul._DOTS_CHECK, (torch.float32, 64), id="compute_coo_dots"),
        pytest.param(hard_sample._KERNEL_CHECK, (torch.int64,), id="hard_sample_loss"),
        pytest.param(ntxent._KERNEL_CHECK, (torch.float32, 64, True), id="nt_xent"),
    ],
)
def test_every_kernel_passes_its_check(triton_device, check, variant):
    assert check.can_run(TENSOR.to(triton_device), *variant)
