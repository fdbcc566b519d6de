"""Runs a test on each implementation of an operation."""

import pytest
import torch

from partgcl.runtime.memory import MemoryBudget

CODE_PATHS = ["host", "portable", pytest.param("cuda", marks=pytest.mark.gpu)]
DEVICE_CODE_PATHS = CODE_PATHS[1:]


def select_code_path(code_path, use_portable_kernels):
    """Return the device of one of ``CODE_PATHS``. ``use_portable_kernels`` is the fixture of that name."""
    if code_path == "portable":
        use_portable_kernels()
    return torch.device("cuda" if code_path == "cuda" else "cpu")


def make_budget(device, block_bytes=None):
    """Return a budget in which every table of a test fits on ``device``."""
    return MemoryBudget(str(device), block_bytes, table_bytes=1 << 30)
