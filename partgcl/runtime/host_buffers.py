"""Allocates large CPU tensors with few page faults."""

import math
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

HUGE_PAGE_MIN_BYTES = 1 << 22
"""The size from which NumPy requests huge pages. Filling a new torch allocation takes three times as long as a copy."""
_MAX_SCRATCH_SIZE_RATIO = 2  # a scratch buffer larger than this multiple of the request is reallocated
_thread_local = threading.local()


def allocate_huge_pages(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Return an uninitialized CPU tensor backed by a NumPy allocation."""
    byte_count = math.prod(shape) * dtype.itemsize
    return _view_as_tensor(np.empty(byte_count, np.uint8), shape, dtype)


def get_scratch_buffer(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Return an uninitialized CPU tensor whose memory may be reused by the next call on the same thread."""
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count < HUGE_PAGE_MIN_BYTES:
        return torch.empty(tuple(shape), dtype=dtype)
    capacity = len(getattr(_thread_local, "buffer", ()))
    if not byte_count <= capacity <= _MAX_SCRATCH_SIZE_RATIO * byte_count:
        free_scratch_buffer()
        _thread_local.buffer = np.empty(byte_count, np.uint8)
    return _view_as_tensor(_thread_local.buffer[:byte_count], shape, dtype)


def free_scratch_buffer() -> None:
    """Release the memory that ``get_scratch_buffer`` retains for the current thread."""
    _thread_local.buffer = ()


def _view_as_tensor(buffer: np.ndarray, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(buffer).view(dtype).view(*shape)
