"""Louvain communities, as a clustering baseline that reads no features."""

import numpy as np
import scipy.sparse as sp

from partgcl.methods.output import Output
from partgcl.partitioners.communities import run_louvain
from partgcl.partitioners.config import PartitionConfig


def compute_louvain_baseline(adjacency: sp.csr_array, rng: np.random.Generator) -> dict[str, Output]:
    """Return the baseline by its name, or nothing for a graph without edges. Louvain chooses its own cluster count."""
    if not adjacency.nnz:
        return {}
    return {"louvain": Output.without_embeddings(run_louvain(adjacency, 0, PartitionConfig(), rng))}
