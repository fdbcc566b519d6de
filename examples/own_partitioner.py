"""A custom partitioner is one function. This one splits a bandwidth-reducing node order into equal ranges.

python examples/own_partitioner.py [GRAPH]
"""

import sys

import numpy as np
import scipy.sparse as sp

import partgcl


def partition_by_bandwidth(adjacency: sp.csr_array, num_parts: int, rng: np.random.Generator) -> np.ndarray:
    """Return each node's group [N]. partgcl rebalances the groups if their number or sizes do not fit ``num_parts``."""
    order = sp.csgraph.reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    ranks = order.argsort()
    return ranks * num_parts // len(ranks)


data = partgcl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
for partitioner in (partition_by_bandwidth, "metis", "random"):
    print(getattr(partitioner, "__name__", partitioner), partgcl.partition(data, 100, partitioner))

model = partgcl.Supervised(partitioner=partition_by_bandwidth, epochs=20).fit(data)
accuracy = model.scores_["test_acc"]
print(f"test accuracy {accuracy:.3f}")
