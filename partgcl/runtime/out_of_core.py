"""Allocates the arrays that have a row per node: in memory, or on disk for a graph that is larger than memory."""

import math
import mmap
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from partgcl.runtime.files import get_cache_directory

CHUNK_BYTES = 1 << 24
_SAMPLE_CHUNK_COUNT = 4


@dataclass(frozen=True)
class ArrayAllocator:
    """Decides where per-node arrays are stored, so that one implementation serves both cases.

    Args:
        memory_mapped: If True, arrays larger than ``CHUNK_BYTES`` are memory-mapped temporary files and are computed
            one chunk of rows at a time. If False, they are plain arrays that are computed in one chunk.
        always_chunked: Compute plain arrays in chunks too, which bounds the temporaries.
    """

    memory_mapped: bool = False
    always_chunked: bool = False

    @property
    def is_chunked(self) -> bool:
        return self.memory_mapped or self.always_chunked

    def zeros(self, shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
        """Return a writable array of zeros. Its backing file, if any, is deleted with it."""
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        if not self.memory_mapped or byte_count <= CHUNK_BYTES:
            return np.zeros(shape, dtype)
        directory = get_cache_directory("scratch")
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as file:
            # A full disk raises OSError here. In a sparse file it would raise SIGBUS on a later write.
            for start in range(0, byte_count, CHUNK_BYTES):
                file.write(bytes(min(CHUNK_BYTES, byte_count - start)))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))

    def get_row_slices(self, shape: tuple[int, ...]) -> list[slice]:
        """Return the chunks in which a float32 array of ``shape`` is computed. There is at least one."""
        row_bytes = 4 * math.prod(shape[1:]) or 1
        chunk_rows = max(1, CHUNK_BYTES // row_bytes if self.is_chunked else shape[0])
        return [slice(start, start + chunk_rows) for start in range(0, max(shape[0], 1), chunk_rows)]

    def concatenate_chunks(self, shape: tuple[int, ...], compute_chunk: Callable[[slice], Any]) -> Any:
        """Stack ``compute_chunk(rows)`` over ``get_row_slices(shape)``. Sparse results stay in memory."""
        first_rows, *other_rows = self.get_row_slices(shape)
        first_chunk = compute_chunk(first_rows)
        if not other_rows:
            return first_chunk
        if sp.issparse(first_chunk):
            return sp.vstack([first_chunk, *map(compute_chunk, other_rows)], format="csr")
        result = self.zeros((shape[0], *first_chunk.shape[1:]), first_chunk.dtype)
        result[first_rows] = first_chunk
        for rows in other_rows:
            result[rows] = compute_chunk(rows)
        return result

    def map_row_chunks(self, function: Callable[[Any], Any], x: Any) -> Any:
        """Return ``function(x)`` for a row-wise ``function`` of a NumPy or SciPy array ``x`` [N, ...]."""
        if not self.is_chunked:
            return function(x)
        return self.concatenate_chunks(x.shape, lambda rows: function(x[rows]))

    def take_rows(self, x: Any, indices: np.ndarray) -> Any:
        """Return ``x[indices]`` for row ``indices`` [M]."""
        if sp.issparse(x):
            return x[indices]
        return self.concatenate_chunks((len(indices), *x.shape[1:]), lambda rows: x[indices[rows]])

    def sample_rows(self, x: Any, min_row_count: int, seed: int) -> Any:
        """Return rows of ``x`` that fit in memory: all, or if ``x`` is on disk, a sample that fills four chunks."""
        if not self.memory_mapped or sp.issparse(x):
            return x
        row_count = max(_SAMPLE_CHUNK_COUNT * CHUNK_BYTES // x[0].nbytes, min_row_count)
        if len(x) <= row_count:
            return x
        return x[np.sort(np.random.default_rng(seed).choice(len(x), row_count, replace=False))]


IN_MEMORY = ArrayAllocator()
MEMORY_MAPPED = ArrayAllocator(memory_mapped=True)


def release_mapped_pages(array: Any) -> None:
    """Remove a file-backed ``array`` from the process's resident memory. A later read maps its pages again."""
    while isinstance(array, np.ndarray):
        # A copy-on-write mapping would lose its changes.
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
            array.base.madvise(mmap.MADV_DONTNEED)
        array = array.base


def split_row_chunks(x: Any) -> list[Any]:
    """Return views of the row chunks of ``x``, which bound a reduction's temporaries. A sparse ``x`` is one chunk."""
    return [x] if sp.issparse(x) else [x[rows] for rows in MEMORY_MAPPED.get_row_slices(x.shape)]
