"""Stores the per-node tensors of a computation on the whole graph: on the training device, in memory or on disk."""

from collections.abc import Callable

import torch
from torch import Tensor

from partgcl.runtime.device import CPU
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator


def select_compute_device(byte_count: int, budget: MemoryBudget | None, allocator: ArrayAllocator) -> torch.device:
    """Return the device for a computation between training steps.

    Args:
        byte_count: The computation's peak memory on the device.
        budget: Its device is selected if ``byte_count`` fits. None selects the CPU.
        allocator: The graph's allocator. A memory-mapped graph stays on the CPU.
    """
    if budget is None or allocator.memory_mapped:
        return CPU
    return torch.device(budget.select_device(byte_count))


def allocate_rows(shape: tuple[int, ...], device: torch.device, allocator: ArrayAllocator) -> Tensor:
    """Return float32 zeros on ``device``. On the CPU, ``allocator`` stores them."""
    if device.type == "cpu":
        return torch.from_numpy(allocator.zeros(shape))
    return torch.zeros(shape, dtype=torch.float32, device=device)


def map_rows(function: Callable[[Tensor], Tensor], x: Tensor, allocator: ArrayAllocator = IN_MEMORY) -> Tensor:
    """Return ``function(x)`` for a row-wise ``function``. On the CPU, ``allocator`` stores the result."""
    if not x.is_cpu:
        return function(x)
    return torch.from_numpy(allocator.concatenate_chunks(x.shape, lambda rows: function(x[rows]).numpy()))
