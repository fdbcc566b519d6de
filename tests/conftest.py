"""Hypothesis profiles and the fixtures that isolate every test."""

import os
import sys
from importlib.util import find_spec

import pytest
import torch
from hypothesis import settings

from partgcl.methods import METHODS
from partgcl.runtime import device
from partgcl.runtime.kernel_check import KernelCheck

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported, which importing PyG can cause


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def disable_cuda_unless_marked(request, monkeypatch):
    """Hide CUDA from tests without the ``gpu`` marker: many expect bit-identical reruns, which only a CPU gives."""
    if not request.node.get_closest_marker("gpu") and torch.cuda.is_available():
        torch.cuda.init()  # must run while the device is still visible to this process
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Give each test its own working directory and cache directory, and disable downloads."""
    monkeypatch.setenv("PARTGCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PARTGCL_MIRROR", "nowhere")  # not a URL, so that no test can reach a real host
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def use_portable_kernels(monkeypatch):
    """Return a function after whose call CPU tensors take the code path of a GPU, until the test ends."""
    return lambda: monkeypatch.setattr(device, "_HOST_KERNEL_DEVICE_TYPES", set())


@pytest.fixture
def require_triton():
    """Skip the test if Triton is missing, unless the ``dev`` extra should have installed it."""
    if find_spec("triton") is None:
        if sys.platform == "linux" and find_spec("importlinter"):
            pytest.fail("Triton is missing, although the dev extra requires it on Linux")
        pytest.skip("Triton is not installed")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def triton_device(request, require_triton, use_portable_kernels, monkeypatch):
    """Return a device whose tensors go to the Triton kernels: a GPU, or the CPU with Triton's interpreter."""
    if request.param == "cpu":
        if os.environ.get("TRITON_INTERPRET") != "1":
            pytest.skip("a process either interprets or compiles the kernels, and this one has a GPU")
        use_portable_kernels()
        monkeypatch.setattr(device, "_is_triton_available", lambda tensor_device: tensor_device.type == "cpu")
    return torch.device(request.param)


@pytest.fixture
def kernel_device(triton_device, monkeypatch):
    """Return ``triton_device``, without the self-check that would hide a wrong kernel. The test must use a kernel."""
    decisions = []

    def can_run_unchecked(self, tensor, *variant):
        decisions.append(device.can_use_triton(tensor))
        return decisions[-1]

    monkeypatch.setattr(KernelCheck, "can_run", can_run_unchecked)
    yield triton_device
    assert any(decisions), "no Triton kernel ran"


@pytest.fixture
def unregister_example_method():
    """Remove the method that importing ``examples/own_method.py`` registers."""
    yield
    METHODS.pop("twoviews", None)
