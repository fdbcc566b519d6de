"""Measures how much memory a device has free, and how much this process has used."""

import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from partgcl.runtime.memory import MemoryBudget

if TYPE_CHECKING:
    import torch

_USABLE_GPU_FRACTION = 0.9


def measure_available_bytes(device: "torch.device", local_world_size: int = 1) -> int:
    """Return the bytes that this process can still allocate on ``device``.

    The host's memory is divided equally among ``local_world_size`` processes. Each has a GPU of its own.
    """
    if device.type == "cpu":
        usage = psutil.Process().memory_info()
        used_bytes = usage.rss - getattr(usage, "shared", 0)  # the kernel can reclaim mapped files
        cgroup_headroom = [max(1, limit // local_world_size - used_bytes) for limit in read_cgroup_limits()]
        return min([psutil.virtual_memory().available // local_world_size, *cgroup_headroom])
    import torch

    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return int(_USABLE_GPU_FRACTION * (free_bytes + cached_bytes))


def measure_inference_budget(device: "torch.device") -> MemoryBudget:
    """Return the budget for applying a saved model: on a GPU, half of its free memory for blocks and for tables."""
    if device.type == "cpu":
        return MemoryBudget()
    half_bytes = measure_available_bytes(device) // 2
    return MemoryBudget(str(device), block_bytes=half_bytes, table_bytes=half_bytes)


def read_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and of its ancestors, which psutil does not report."""
    membership = root / "proc/self/cgroup"
    if not membership.is_file():
        return
    for line in membership.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        filename = "memory.limit_in_bytes" if controllers else "memory.max"  # cgroup v1 or v2
        group = Path(name.lstrip("/"))
        for directory in (group, *group.parents):
            with suppress(OSError, ValueError):  # the file is missing, or holds the word max
                yield int((root / "sys/fs/cgroup" / controllers / directory / filename).read_text())


def measure_peak_memory_mb() -> float:
    """Return this process's peak resident size. On Linux, ``getrusage`` would give its parent's if that is larger."""
    if sys.platform == "darwin":
        return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 1)
    kilobytes = Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]
    return round(int(kilobytes) * 1024 / 1e6, 1)
