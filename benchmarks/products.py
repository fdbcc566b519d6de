"""Times the default partitioner beside k-way pymetis, on a generated graph of ogbn-products' size. Linux or macOS.

It also prints the process's memory after each step that precedes supervised training. pymetis needs about 18 GB.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pymetis

from partgcl.data import Graph, read_graph
from partgcl.data.demo import demo_graph
from partgcl.methods.supervised.config import SupervisedConfig
from partgcl.runtime.threads import get_thread_limit
from partgcl.training.config import RunConfig
from partgcl.training.plan import Plan

NODE_COUNT = 2_449_029
SAMPLED_EDGE_COUNT = 75_000_000
PART_COUNT = 14_400
MAX_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def write_graph(path: Path, scale: float) -> None:
    """Write the generated graph, with ``scale`` times the nodes and edges."""
    graph = demo_graph(round(scale * NODE_COUNT), round(scale * SAMPLED_EDGE_COUNT), 100, 47)
    np.savez(path, edge_index=graph.edge_index, x=graph.x, y=graph.y, **graph.attributes)


@contextmanager
def measure_step(name: str, wall_seconds: dict[str, float]) -> Iterator[None]:
    """Print the times of the ``with`` body and the memory after it, and record its time in ``wall_seconds``."""
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    yield
    wall_seconds[name] = time.perf_counter() - start_time
    cpu_seconds = time.process_time() - start_cpu_time
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAX_RSS_UNIT_BYTES / 1e9
    resident_gb = psutil.Process().memory_info().rss / 1e9
    print(f"{name:12}{wall_seconds[name]:9.1f}{cpu_seconds:9.1f}{resident_gb:14.2f}{peak_gb:17.2f}", flush=True)


def describe_parts(graph: Graph, assignment: np.ndarray, part_count: int) -> str:
    sizes = np.bincount(assignment, minlength=part_count)
    return f"edge cut {graph.compute_cut_fraction(assignment):.2%}, parts of {sizes.min()} to {sizes.max()} nodes"


def run_benchmark(path: Path, part_count: int, method: SupervisedConfig, *, runs_pymetis: bool) -> None:
    wall_seconds: dict[str, float] = {}
    print(f"{'step':12}{'wall, s':>9}{'CPU, s':>9}{'resident, GB':>14}{'peak so far, GB':>17}")
    with measure_step("reading", wall_seconds):
        graph = read_graph(path)
        adjacency = graph.adjacency
    with measure_step("preparation", wall_seconds):
        plan = Plan.make(graph, RunConfig(partitions=part_count, device="cpu"), method)
    with measure_step("partgcl", wall_seconds):
        assignment = plan.compute_partition().assignment
    print(f"  {describe_parts(graph, assignment, part_count)}, on {get_thread_limit()} thread(s)", flush=True)
    print(*(f"  {note}\n" for note in plan.notes), sep="", end="")
    if not runs_pymetis:
        return

    del plan
    graph.x = None
    dtype = pymetis.zero_copy_dtype()
    metis_adjacency = pymetis.CSRAdjacency(adjacency.indptr.astype(dtype), adjacency.indices.astype(dtype))
    with measure_step("pymetis", wall_seconds):
        peer_assignment = np.asarray(pymetis.part_graph(part_count, metis_adjacency, recursive=False).vertex_part)
    print(f"  {describe_parts(graph, peer_assignment, part_count)}")
    cut_ratio = graph.compute_cut_fraction(assignment) / graph.compute_cut_fraction(peer_assignment)
    speedup = wall_seconds["pymetis"] / wall_seconds["partgcl"]
    print(f"partgcl is {speedup:.1f}x as fast as pymetis, with {cut_ratio:.3f} times its edge cut")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a labeled graph to read instead of the generated one")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the counts of nodes, edges and parts")
    parser.add_argument("--probe", action="store_true", help="include the probe for structural features")
    parser.add_argument("--skip-pymetis", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = arguments.data or Path(directory, "products.npz")
        if not arguments.data:  # in another process, so that the peak memory excludes the generator
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(write_graph, (path, arguments.scale))
        method = SupervisedConfig(structural_features=arguments.probe)
        run_benchmark(path, round(arguments.scale * PART_COUNT), method, runs_pymetis=not arguments.skip_pymetis)


if __name__ == "__main__":
    main()
