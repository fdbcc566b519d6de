"""Runs a compiled loop on several threads, within the user's thread limit."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

_Result = TypeVar("_Result")

_MIN_EDGES_PER_TASK = 1 << 15
_TASKS_PER_THREAD = 4


def get_thread_limit() -> int:
    """Return the minimum of the CPU affinity's size, ``OMP_NUM_THREADS`` and, if it is imported, torch's limit."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    outermost_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost_limit.isdecimal() and int(outermost_limit):
        limits.append(int(outermost_limit))
    if "torch" in sys.modules:
        limits.append(sys.modules["torch"].get_num_threads())
    return min(limits)


class RangePool:
    """A context manager that maps a function over index ranges. No thread outlives it, so a later fork is safe."""

    def __init__(self) -> None:
        self._thread_count = get_thread_limit()
        self._executor = ThreadPoolExecutor(self._thread_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def map_ranges(self, function: Callable[[slice], _Result], edge_counts: np.ndarray) -> list[_Result]:
        """Return ``function(range)`` for consecutive ranges of ``0..M-1`` with about equal sums of ``edge_counts`` [M].

        The ranges depend on the thread count, so the result for an index must not depend on its range.
        """
        total_edges = int(edge_counts.sum())
        task_count = min(_TASKS_PER_THREAD * self._thread_count, total_edges // _MIN_EDGES_PER_TASK)
        if self._thread_count == 1 or task_count < 2:
            return [function(slice(0, len(edge_counts)))]
        inner_bounds = edge_counts.cumsum().searchsorted(np.arange(1, task_count) * total_edges // task_count)
        ranges = [slice(start, stop) for start, stop in pairwise([0, *inner_bounds, len(edge_counts)])]
        return list(self._executor.map(function, ranges))
