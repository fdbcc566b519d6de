"""The random engine, a baseline for the other partitioners."""

import numpy as np
import scipy.sparse as sp

from partgcl.partitioners.config import PartitionConfig


def run_random_assignment(
    adjacency: sp.csr_array, num_parts: int, config: PartitionConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return a random group id for each node [N], for ``num_parts`` groups of equal size. See ``api.Engine``."""
    return rng.permutation(adjacency.shape[0]) % num_parts
