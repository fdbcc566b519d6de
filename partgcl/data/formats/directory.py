"""Detects the dataset layout of a directory."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from partgcl.data import store
from partgcl.data.formats import dgl, graphsaint, hsan, linqs, ogb, planetoid
from partgcl.data.graph import Graph
from partgcl.data.options import ReadOptions
from partgcl.errors import InputError
from partgcl.runtime.files import get_format_suffix

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".json")
_DIRECTORY_READERS_BY_MARKER_FILE = {
    "adj_full.npz": graphsaint.read_graphsaint,
    "reddit_data.npz": dgl.read_reddit,
    "train_graph.json": dgl.read_ppi,
}


def find_readers(directory: Path) -> dict[Path, Callable[[], Graph]]:
    """Return a reader for each dataset in ``directory``, keyed by a path that selects only that dataset."""
    if store.is_store(directory):
        return {directory: partial(store.read_store, directory)}
    if ogb.is_ogb_directory(directory):
        return {directory: partial(ogb.read_ogb, directory)}
    readers: dict[Path, Callable[[], Graph]] = {}
    for marker_file, reader in _DIRECTORY_READERS_BY_MARKER_FILE.items():
        if (directory / marker_file).is_file():
            readers[directory] = partial(reader, directory)
    for path in directory.glob("*_adj.npy"):
        readers[path] = partial(hsan.read_hsan, path)
    for path in directory.glob("*.cites"):
        readers[path] = partial(linqs.read_linqs, path, ReadOptions())
    for path in directory.glob("ind.*.graph"):
        readers[path] = partial(planetoid.read_planetoid, directory, path.stem.removeprefix("ind."))
    return readers


def _find_layout_readers(directory: Path) -> dict[Path, Callable[[], Graph]]:
    return find_readers(directory) or find_readers(directory / "raw")


def find_tables(directory: Path, features: Any, labels: Any) -> tuple[Path, Any, Any]:
    """Return the edge table of ``directory``, and its node tables where ``features`` and ``labels`` are None.

    If it has no edge table, or has a dataset layout, the arguments are returned unchanged.
    """
    paths = [path for path in sorted(directory.glob("[!.]*")) if get_format_suffix(path) in _TABLE_SUFFIXES]

    def find_table(flag: str, pattern: str) -> Path | None:
        matches = [path for path in paths if re.search(rf"(^|[-_ ])({pattern})\.", path.name.lower())]
        if len(matches) > 1:
            raise InputError(f"{directory} contains {' and '.join(path.name for path in matches)}. Pass one as {flag}.")
        return matches[0] if matches else None

    edge_path = None if _find_layout_readers(directory) else find_table("--data", "edges|edge_?list|links")
    if edge_path is None:
        return directory, features, labels
    features = find_table("--features", "nodes|vertices|features") if features is None else features
    labels = find_table("--labels", "labels|targets?") if labels is None else labels
    return edge_path, features, labels


def read_directory(directory: Path) -> Graph:
    """Read the only dataset in ``directory``, or in its ``raw`` subdirectory, where PyG stores downloads."""
    readers = _find_layout_readers(directory)
    if len(readers) > 1:
        paths = ", ".join(str(path) for path in sorted(readers))
        raise InputError(f"{directory} contains several datasets. Pass one of: {paths}.")
    if not readers:
        raise InputError(
            f"{directory} is not an OGB dataset (it has no raw/edge.csv.gz), nor a dataset in the GraphSAINT, "
            "Planetoid, LINQS or HSAN layout, and has no table named edges. "
            "For other files, pass the edges as --data, with --features and --labels."
        )
    reader = next(iter(readers.values()))
    return reader()
