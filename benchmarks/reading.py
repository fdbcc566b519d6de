"""Measures the time and memory of each reader at two sizes, beside the usual reader of its format.

Each measurement runs in a new process, after a read of a small file has imported the modules.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from partgcl.data import read_graph
from partgcl.runtime.available_memory import measure_peak_memory_mb

_EDGES_PER_NODE = 10
_WARMUP_SIZE = 200


def make_edges(size: int) -> pd.DataFrame:
    endpoints = np.random.default_rng(0).integers(size // _EDGES_PER_NODE, size=(size, 2))
    return pd.DataFrame(endpoints, columns=["source", "target"])


def write_graph(write: Callable[[nx.Graph, Path], Any], size: int, path: Path) -> None:
    write(nx.from_pandas_edgelist(make_edges(size)), path)


def write_json(convert: Callable[[nx.Graph], Any], graph: nx.Graph, path: Path) -> None:
    path.write_text(json.dumps(convert(graph)))


def write_sif(size: int, path: Path) -> None:
    make_edges(size).assign(relation="pp").to_csv(
        path, sep="\t", header=False, index=False, columns=["source", "relation", "target"]
    )


def write_matrix(size: int, path: Path) -> None:
    """Write a matrix of ``10 * size`` cells."""
    node_count = int((10 * size) ** 0.5)
    upper = np.triu(np.random.default_rng(0).random((node_count, node_count)) < 0.1, 1)
    pd.DataFrame((upper + upper.T).astype(int)).to_csv(path)


def write_ogb(size: int, path: Path) -> None:
    """Write ``100 * size`` edges."""
    (path / "raw").mkdir(parents=True)
    edges = make_edges(100 * size).to_numpy().T
    counts = {"num_nodes_list": [edges.max() + 1], "num_edges_list": [edges.shape[1]]}
    np.savez(path / "raw/data.npz", edge_index=edges, **counts)


def write_node_table(size: int, path: Path) -> None:
    """Write ``size`` rows of free text, a date and a tag list."""
    rng = np.random.default_rng(0)
    columns = {
        "title": [" ".join(f"w{word}" for word in row) for row in rng.zipf(1.3, (size, 10)) % 20_000],
        "date": pd.to_datetime(rng.integers(20_000, size=size), unit="D").strftime("%d %b %Y"),
        "tags": ["|".join(f"t{tag}" for tag in row) for row in rng.integers(100, size=(size, 3))],
    }
    pd.DataFrame(columns).to_csv(path, index_label="id")


def read_ogb_arrays(path: Path) -> dict[str, np.ndarray]:
    return dict(np.load(path / "raw/data.npz"))


def read_json(convert: Callable[[Any], nx.Graph], path: Path) -> nx.Graph:
    return convert(json.loads(path.read_text()))


def read_with_pandas(read: Callable[[Path], pd.DataFrame], path: Path) -> Any:
    """Read an edge table and index its ids."""
    return pd.factorize(read(path).to_numpy().ravel())


FORMATS: dict[str, tuple[Callable[[int, Path], Any], Callable[[Path], Any] | None]] = {
    "edges.csv": (
        lambda size, path: make_edges(100 * size).to_csv(path, index=False),
        partial(read_with_pandas, pd.read_csv),
    ),
    "edges.xlsx": (
        lambda size, path: make_edges(size).to_excel(path, index=False),
        partial(read_with_pandas, pd.read_excel),
    ),
    "matrix.csv": (write_matrix, partial(pd.read_csv, index_col=0)),
    "nodes.csv": (write_node_table, None),
    "graph.sif": (write_sif, None),
    "graph.adjlist": (partial(write_graph, nx.write_adjlist), nx.read_adjlist),
    "graph.gexf": (partial(write_graph, nx.write_gexf), nx.read_gexf),
    "graph.graphml": (partial(write_graph, nx.write_graphml), nx.read_graphml),
    "graph.net": (partial(write_graph, nx.write_pajek), nx.read_pajek),
    "graph.json": (
        partial(write_graph, partial(write_json, nx.node_link_data)),
        partial(read_json, nx.node_link_graph),
    ),
    "graph.cyjs": (
        partial(write_graph, partial(write_json, nx.cytoscape_data)),
        partial(read_json, nx.cytoscape_graph),
    ),
    "ogb": (write_ogb, read_ogb_arrays),
}
"""The writer and the peer's reader, by file name."""


def measure_read(read: Callable[[Path], Any], warmup_path: Path, path: Path) -> tuple[float, float]:
    """Return the seconds of ``read(path)``, and the MB by which it raises the process's peak memory."""
    read(warmup_path)
    initial_mb = measure_peak_memory_mb()
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start, measure_peak_memory_mb() - initial_mb


def measure_in_new_process(*arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_read, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="the edge or row count of the larger file")
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    arguments = parser.parse_args()
    print(
        "| File | Seconds | MB | Time at 10x the size | Memory at 10x | Peer's seconds | Speed |\n" + "|---" * 7 + "|"
    )
    for name in arguments.only:
        write, peer_read = FORMATS[name]
        with tempfile.TemporaryDirectory() as directory:
            paths = [Path(directory, f"{index}-{name}") for index in range(3)]
            for size, path in zip((_WARMUP_SIZE, arguments.size // 10, arguments.size), paths, strict=True):
                write(size, path)
            small_seconds, small_mb = measure_in_new_process(read_graph, paths[0], paths[1])
            seconds, mb = measure_in_new_process(read_graph, paths[0], paths[2])
            peer_seconds = peer_read and measure_in_new_process(peer_read, paths[0], paths[2])[0]
        peer = f"{peer_seconds:.2f} | {peer_seconds / seconds:.1f}x" if peer_seconds else " | "
        growth = f"{seconds / small_seconds:.1f}x | {mb / max(small_mb, 1):.1f}x"
        print(f"| {name} | {seconds:.2f} | {mb:.0f} | {growth} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
