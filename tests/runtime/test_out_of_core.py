"""Tests of memory-mapped arrays."""

import numpy as np
import psutil
import pytest

from partgcl.runtime.out_of_core import CHUNK_BYTES, MEMORY_MAPPED, release_mapped_pages


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux releases the pages at once")
def test_released_pages_leave_resident_memory_and_keep_their_values():
    array = MEMORY_MAPPED.zeros((CHUNK_BYTES,))
    array[:] = 7
    resident_bytes = psutil.Process().memory_info().rss
    release_mapped_pages(array)
    assert resident_bytes - psutil.Process().memory_info().rss > 0.9 * array.nbytes
    assert (array == 7).all()


def test_copy_on_write_mapping_keeps_its_changes():
    np.save("array.npy", np.zeros(10_000))
    array = np.load("array.npy", mmap_mode="c")
    array[:] = 7
    release_mapped_pages(array[1:])
    assert (array == 7).all()
