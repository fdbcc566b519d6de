"""Calls the METIS library, through pymetis."""

import numpy as np
import pymetis
import scipy.sparse as sp

# With fewer nodes per part, METIS leaves parts empty and prints warnings to stdout. split_and_pack splits further.
_MIN_NODES_PER_PART = 4
_MIN_SEED = 2  # METIS treats the seeds 0 and 1 as identical
_MAX_EDGE_WEIGHT = 10_000


def call_metis(
    adjacency: sp.csr_array,
    num_parts: int,
    *,
    use_recursive: bool,
    rng: np.random.Generator,
    node_sizes: np.ndarray | None = None,
) -> np.ndarray:
    """Call the METIS library.

    Args:
        adjacency: The adjacency matrix [N, N], boolean or weighted. METIS crashes on a directed graph, a self-loop,
            or a weight that is not a positive integer.
        num_parts: The maximum number of groups.
        use_recursive: Use recursive bisection instead of k-way partitioning.
        rng: The source of METIS's seed.
        node_sizes: The positive integers [N] whose sum is balanced. Default: 1 for each node.

    Returns:
        Each node's group id [N].

    Raises:
        MemoryError: METIS failed.
    """
    num_nodes = adjacency.shape[0]
    if not adjacency.nnz:
        return np.arange(num_nodes) * num_parts // num_nodes
    metis_dtype = pymetis.zero_copy_dtype()  # int64 in pymetis's wheels, often int32 with a system METIS
    group_count = min(int(num_parts), max(2, num_nodes // _MIN_NODES_PER_PART))
    try:
        result = pymetis.part_graph(
            group_count,
            pymetis.CSRAdjacency(adjacency.indptr.astype(metis_dtype), adjacency.indices.astype(metis_dtype)),
            vweights=None if node_sizes is None else node_sizes.astype(metis_dtype),
            eweights=None if adjacency.dtype == bool else adjacency.data.astype(metis_dtype),
            recursive=bool(use_recursive),
            options=pymetis.Options(seed=int(rng.integers(_MIN_SEED, 2**31))),
        )
    except RuntimeError as error:  # the error has no cause; the input is validated, so assume an allocation failure
        raise MemoryError(f"METIS failed on {adjacency.nnz // 2:,} edges.") from error
    return np.asarray(result.vertex_part, dtype=np.int64)


def quantize_edge_weights(adjacency: sp.csr_array) -> sp.csr_array:
    """Scale the weights to positive integers whose sum fits METIS's integer type. METIS crashes on any others."""
    max_weight_sum = np.iinfo(pymetis.zero_copy_dtype()).max
    max_output_weight = min(_MAX_EDGE_WEIGHT, max_weight_sum // max(adjacency.nnz, 1))
    max_input_weight = adjacency.data.max(initial=0) or 1
    weights = np.rint(adjacency.data / max_input_weight * max_output_weight).clip(min=1)
    return sp.csr_array((weights.astype(np.int64), adjacency.indices, adjacency.indptr), shape=adjacency.shape)
