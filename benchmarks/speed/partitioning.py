"""Times the partitioners, beside direct calls of pymetis and python-louvain."""

from collections.abc import Callable, Iterator
from functools import partial

import networkx as nx
import numpy as np
import pymetis
from cases import Case
from community import community_louvain
from measure import measure_median_seconds, measure_seconds
from table import Row

import partgcl
from partgcl.partitioners import PartitionConfig
from partgcl.partitioners.communities import run_louvain
from partgcl.partitioners.config import is_installed


def _compute_assignment(case: Case, partitioner: str) -> np.ndarray:
    return partgcl.partition(case.graph, case.num_parts, partitioner).assignment


def _time_partitioners(
    partitioners: dict[str, Callable[[], np.ndarray]],
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Return the median seconds and the assignment [N] of each of ``partitioners``, by name."""
    assignments = {}

    def run_partitioner(name: str) -> None:
        assignments[name] = partitioners[name]()

    times = measure_median_seconds([partial(run_partitioner, name) for name in partitioners])
    return dict(zip(partitioners, times, strict=True)), assignments


def _time_python_louvain(case: Case) -> tuple[float, np.ndarray]:
    """Return the seconds of one run, without the conversion to networkx, and the communities [N]."""
    graph = nx.from_scipy_sparse_array(case.graph.adjacency.astype(np.int64))
    communities = {}
    seconds = measure_seconds(lambda: communities.update(community_louvain.best_partition(graph, random_state=0)))
    return seconds, np.array([communities[node] for node in range(case.graph.num_nodes)])


def measure_rows(case: Case) -> Iterator[Row]:
    graph = case.graph
    adjacency = graph.adjacency
    metis_adjacency = pymetis.CSRAdjacency(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64))
    balanced_names = [name for name in ("metis", "kaminpar") if is_installed(name)]
    partitioners = {
        "pymetis": lambda: np.array(pymetis.part_graph(case.num_parts, metis_adjacency, recursive=False).vertex_part),
        "louvain": lambda: run_louvain(adjacency, case.num_parts, PartitionConfig(), np.random.default_rng(0)),
        **{name: partial(_compute_assignment, case, name) for name in balanced_names},
    }
    seconds, assignments = _time_partitioners(partitioners)

    peer_cut = graph.compute_cut_fraction(assignments["pymetis"])
    for name in balanced_names:
        notes = f"cut {peer_cut:.1%} against {graph.compute_cut_fraction(assignments[name]):.1%}"
        yield Row(f"partitioning, `{name}`", "pymetis k-way", seconds["pymetis"], seconds[name], notes=notes)

    peer_seconds, peer_communities = _time_python_louvain(case)
    peer_modularity = graph.compute_modularity(peer_communities)
    notes = f"modularity {peer_modularity:.3f} against {graph.compute_modularity(assignments['louvain']):.3f}"
    yield Row("`louvain` before balancing", "python-louvain, one run", peer_seconds, seconds["louvain"], notes=notes)
