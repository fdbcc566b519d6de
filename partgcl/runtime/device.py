"""Device selection and GPU-specific settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from partgcl.errors import InputError

CPU = torch.device("cpu")
TRITON_LAUNCH_OPTIONS = {"enable_fp_fusion": True}
"""Launch options for every Triton kernel. Triton 3.9 warns unless ``enable_fp_fusion`` is passed."""
_MIN_TRITON_COMPUTE_CAPABILITY = (8, 0)
_HOST_KERNEL_DEVICE_TYPES = {"cpu"}


@contextmanager
def enable_tf32(device: torch.device) -> Iterator[None]:
    """Use TF32 for matrix multiplications on a CUDA ``device``, unless the caller has already set a precision."""
    matmul = torch.backends.cuda.matmul
    if device.type != "cuda" or matmul.fp32_precision != "none":
        yield
        return
    matmul.allow_tf32 = True  # sets both fp32_precision and torch's legacy flag; matmul raises if they disagree
    try:
        yield
    finally:
        matmul.allow_tf32 = False
        matmul.fp32_precision = "none"


def can_use_host_kernels(device: torch.device) -> bool:
    """Return whether an operation on ``device`` may use Numba or SciPy, and shapes that depend on values.

    Otherwise it must use its portable implementation, in plain torch. Tests run that on a CPU too.
    """
    return device.type in _HOST_KERNEL_DEVICE_TYPES


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return ``tensor`` on ``device``. A copy from the host to a CUDA device is pinned and does not block the host."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_capturing(device: torch.device) -> bool:
    """Return whether the current stream of ``device`` is being captured in a CUDA graph."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def can_use_triton(tensor: Tensor) -> bool:
    """Return whether Triton supports the device and dtype of ``tensor``. A ``KernelCheck`` also tests the kernel."""
    return tensor.dtype != torch.float64 and _is_triton_available(tensor.device)


@cache
def _is_triton_available(device: torch.device) -> bool:
    """Return whether Triton works on ``device``.

    PyTorch includes Triton only on Linux, and Triton's driver requires a C compiler and the Python headers.
    """
    if device.type != "cuda" or torch.version.hip:
        return False
    if torch.cuda.get_device_capability(device) < _MIN_TRITON_COMPUTE_CAPABILITY:
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()
    except Exception:  # a compiler failure has no specific exception type
        return False
    return True


def resolve_device(name: str) -> torch.device:
    """Return the device for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``. Raises ``InputError`` if it is unavailable."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        device_count = torch.cuda.device_count()
        if (device.index or 0) >= device_count:
            raise InputError(
                f"The device {name} is not available: PyTorch detects {device_count} CUDA device(s). Use cpu or auto."
            )
    return device
