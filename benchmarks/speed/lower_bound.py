"""Estimates a workload's minimum time on this CPU, from its matmul FLOPs and its gathered bytes."""

from functools import cache
from typing import Any

import torch
from measure import Workload, is_on_gpu, measure_seconds
from torch.utils._python_dispatch import TorchDispatchMode

from partgcl.ops.matmul import matmul

_REPEATS = 10
_MATRIX_SIZE = 2048
_COPIED_FLOATS = 1 << 26
_MATMUL_OPERATORS = ("mm", "addmm", "addmm_", "_linear_pointwise")


@cache
def measure_peak_flops() -> float:
    """Return the highest float32 FLOP/s of a large matmul."""
    matrix = torch.randn(_MATRIX_SIZE, _MATRIX_SIZE)
    buffer = torch.empty(_MATRIX_SIZE**2)
    seconds = min(measure_seconds(lambda: matmul(matrix, matrix, buffer)) for _ in range(_REPEATS))
    return 2 * _MATRIX_SIZE**3 / seconds


@cache
def measure_copy_bandwidth() -> float:
    """Return the highest bytes per second of a copy between arrays that are larger than the cache."""
    source, target = torch.ones(2, _COPIED_FLOATS)
    seconds = min(measure_seconds(lambda: target.copy_(source)) for _ in range(_REPEATS))
    return source.nbytes / seconds


class _OperationCounter(TorchDispatchMode):
    """Counts the FLOPs of dense matmuls, and the bytes that gathers and scatters copy."""

    flop_count = 0
    copied_bytes = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = function.overloadpacket.__name__
        if name in _MATMUL_OPERATORS:
            left = args[1] if name.startswith("addmm") else args[0]
            if left.layout == torch.strided:
                self.flop_count += 2 * left.numel() * result.size(1)
        elif name.startswith("_embedding_bag") and "backward" not in name:
            table, indices, *_ = args
            read_bytes = len(indices.unique()) * table[0].nbytes  # each row is read at least once
            self.copied_bytes += max(result[0].nbytes, read_bytes)
        elif name == "index_copy_":
            _, _, _, source = args
            self.copied_bytes += source.nbytes
        elif name == "index_select":
            self.copied_bytes += result.nbytes
        return result


def estimate_lower_bound(workload: Workload) -> float | None:
    """Return the seconds of the dense matmuls at peak FLOP/s plus the gathers as plain copies, or None on a GPU."""
    if is_on_gpu():
        return None
    with _OperationCounter() as counter:
        workload()
    return counter.flop_count / measure_peak_flops() + counter.copied_bytes / measure_copy_bandwidth()
