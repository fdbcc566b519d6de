"""Tests of the device choice for a computation on the whole graph."""

import pytest

from partgcl.ops.row_storage import select_compute_device
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.out_of_core import IN_MEMORY, MEMORY_MAPPED


@pytest.mark.parametrize(
    ("byte_count", "allocator", "expected"),
    [(10, IN_MEMORY, "cuda"), (11, IN_MEMORY, "cpu"), (1, MEMORY_MAPPED, "cpu")],
)
def test_device_is_selected_only_for_a_graph_in_memory_that_fits(byte_count, allocator, expected):
    assert select_compute_device(byte_count, MemoryBudget("cuda", table_bytes=10), allocator).type == expected
