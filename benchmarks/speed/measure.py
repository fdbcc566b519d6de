"""Measures the time and the peak memory of workloads."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from support_modules import memory_profile

Workload = Callable[[], object]

_MIN_ROUNDS = 3
_MAX_ROUNDS = 30
_TIME_BUDGET_SECONDS = 4.0
_MIN_MB_WITHOUT_DECIMALS = 20


def is_on_gpu() -> bool:
    """Return whether the benchmark runs on a GPU. Only ``--device cuda`` initializes CUDA."""
    return torch.cuda.is_initialized()


def measure_seconds(workload: Workload) -> float:
    """Return the wall time of one call."""
    start_time = time.perf_counter()
    workload()
    if is_on_gpu():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def measure_median_seconds(workloads: Sequence[Workload]) -> list[float]:
    """Return each workload's median time, after a warm-up round. They alternate, so machine drift affects all alike."""
    for workload in workloads:
        measure_seconds(workload)
    rounds: list[list[float]] = []
    total_seconds = 0.0
    while len(rounds) < _MIN_ROUNDS or (len(rounds) < _MAX_ROUNDS and total_seconds < _TIME_BUDGET_SECONDS):
        rounds.append([measure_seconds(workload) for workload in workloads])
        total_seconds += sum(rounds[-1])
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def compare_peak_memory(peer_workload: Workload, partgcl_workload: Workload) -> str:
    """Return a note with both peaks: of torch's allocations plus NumPy's, or of those on the GPU."""
    measure_peak_bytes = memory_profile.measure_gpu_peak if is_on_gpu() else memory_profile.measure_peak_memory
    peer_mb = measure_peak_bytes(peer_workload) / 1e6
    partgcl_mb = measure_peak_bytes(partgcl_workload) / 1e6
    decimals = 1 if partgcl_mb < _MIN_MB_WITHOUT_DECIMALS else 0
    return f"{peer_mb:,.0f} MB against {partgcl_mb:,.{decimals}f}"
