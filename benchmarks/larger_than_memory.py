"""Converts and trains on generated features that are four times the process's memory limit. Linux only.

The limit is RLIMIT_DATA, which counts the heap and private mappings, and not the pages of memory-mapped files.
"""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from partgcl.data.demo import demo_graph

EDGES_PER_NODE = 7
CHUNK_ROWS = 4096


def write_inputs(directory: Path, node_count: int, column_count: int) -> None:
    """Write the demo graph, with its features mapped to ``column_count`` columns by a random matrix."""
    graph = demo_graph(node_count, EDGES_PER_NODE * node_count)
    np.savez(directory / "graph.npz", edge_index=graph.edge_index, y=graph.y, **graph.attributes)
    projection = np.random.default_rng(0).standard_normal((graph.num_features, column_count), dtype=np.float32)
    x = np.lib.format.open_memmap(directory / "x.npy", "w+", np.float32, (node_count, column_count))
    for start in range(0, node_count, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        x[rows] = graph.x[rows] @ projection


def time_command(command: list[str], directory: Path, limit_gb: float) -> None:
    """Run a partgcl ``command`` in ``directory`` under the memory limit, and print its duration."""
    limit_bytes = int(limit_gb * 1e9)
    start_time = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "partgcl", *command, "--no-cache"],
        cwd=directory,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes)),
    )
    print(f"{' '.join(command)}: {time.perf_counter() - start_time:.0f} s under a cap of {limit_gb} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=1.2, help="the memory limit, in GB")
    parser.add_argument("--nodes", type=int, default=300_000)
    parser.add_argument("--methods", nargs="+", default=["supervised", "hsca"])
    parser.add_argument("--epochs", default="2")
    arguments = parser.parse_args()
    column_count = math.ceil(int(arguments.cap * 1e9) / arguments.nodes)  # one float32 for each byte of the limit

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_inputs(directory, arguments.nodes, column_count)
        command = ["convert", "--data", "graph.npz", "--features", "x.npy", "--out", "store"]
        time_command(command, directory, arguments.cap)
        (directory / "x.npy").unlink()
        for method in arguments.methods:
            command = ["train", "--data", "store", "--method", method, "--epochs", arguments.epochs]
            time_command(command, directory, arguments.cap)


if __name__ == "__main__":
    main()
