"""Bounds the memory and sets the precision of the distance computations of a clustering."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from partgcl.runtime.device import can_use_host_kernels

_HOST_BLOCK_ENTRIES = 1 << 20
_DEVICE_BLOCK_ENTRIES = 1 << 22
_LIVE_BLOCK_COUNT = 4
_ROW_COPIES = 7
"""The embeddings, and the samples and residuals of them, each of which has at most N rows."""
_BYTES_PER_NODE = 96
"""Labels and distances, with the scratch memory of sorting them."""
_COVARIANCE_COPIES = 4


def estimate_clustering_bytes(node_count: int, width: int) -> int:
    """Return an upper bound on the device memory of clustering float32 embeddings [node_count, width], with them."""
    entry_count = (
        _ROW_COPIES * node_count * width + _COVARIANCE_COPIES * width**2 + _LIVE_BLOCK_COUNT * _DEVICE_BLOCK_ENTRIES
    )
    return torch.float32.itemsize * entry_count + _BYTES_PER_NODE * node_count


def get_block_rows(z: Tensor, center_count: int) -> int:
    """Return the number R of rows of ``z`` [N, D] for which blocks [R, D] and [R, center_count] are within bounds."""
    block_entries = _HOST_BLOCK_ENTRIES if can_use_host_kernels(z.device) else _DEVICE_BLOCK_ENTRIES
    return max(1, block_entries // max(z.size(1), center_count))


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Multiply CUDA matrices in full float32: a distance from dot products loses most of TF32's 10 mantissa bits."""
    matmul = torch.backends.cuda.matmul
    if matmul.fp32_precision != "tf32":
        yield
        return
    # torch raises if its legacy flag is read while it disagrees with fp32_precision, so both are set and restored.
    try:
        legacy_precision = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller has set only fp32_precision
        legacy_precision = "highest"
    matmul.allow_tf32 = False
    try:
        yield
    finally:
        if legacy_precision == "medium":
            torch.set_float32_matmul_precision(legacy_precision)
        else:
            matmul.allow_tf32 = legacy_precision == "high"
            matmul.fp32_precision = "tf32"
