"""The KaMinPar engine, an optional dependency that reaches k-way METIS's edge cut in less time."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.config import PartitionConfig

_MAX_IMBALANCE = 0.03
_THREAD_COUNT = 1  # KaMinPar is deterministic only on one thread

_PARHIP_WORD_BYTES = 8
# Flag bits in the first word of a ParHIP header.
_PARHIP_NO_EDGE_WEIGHTS = 0b01
_PARHIP_NO_NODE_WEIGHTS = 0b10


def run_kaminpar(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's group id [N], for at most ``num_parts`` balanced groups. See ``api.Engine``.

    In a graph without edges, each node is its own group.
    """
    import kaminpar

    if not adjacency.nnz:
        return np.arange(adjacency.shape[0])
    with tempfile.TemporaryDirectory() as directory:  # KaMinPar loads graphs only from files
        path = Path(directory, "graph.parhip")
        _write_parhip(path, adjacency)
        graph = kaminpar.load_graph(str(path), kaminpar.GraphFileFormat.PARHIP)
    kaminpar.reseed(int(rng.integers(2**31)))
    partitioner = kaminpar.KaMinPar(_THREAD_COUNT, kaminpar.fast_context())
    return np.asarray(partitioner.compute_partition(graph, int(num_parts), eps=_MAX_IMBALANCE), dtype=np.int64)


def _write_parhip(path: Path, adjacency: sp.csr_array) -> None:
    """Write 64-bit words: a three-word header, each row's byte offset, the neighbor ids, and any edge weights."""
    num_nodes = adjacency.shape[0]
    is_weighted = adjacency.dtype != bool
    flags = _PARHIP_NO_NODE_WEIGHTS
    if not is_weighted:
        flags |= _PARHIP_NO_EDGE_WEIGHTS
    header = [flags, num_nodes, adjacency.nnz]
    row_offsets = _PARHIP_WORD_BYTES * (len(header) + num_nodes + 1 + adjacency.indptr.astype(np.int64))
    sections = [header, row_offsets, adjacency.indices]
    if is_weighted:
        sections.append(adjacency.data)
    with path.open("wb") as file:
        for section in sections:
            file.write(np.asarray(section, dtype=np.uint64).data)
