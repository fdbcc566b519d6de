"""Caches partitions on disk, so that a graph is partitioned only once."""

import json
import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

import xxhash

from partgcl.data import Graph
from partgcl.data.split import get_train_mask
from partgcl.errors import InputError
from partgcl.partitioners.assignment import Partition
from partgcl.partitioners.config import PartitionConfig

# Increment this when a change alters any partitioner's output, to invalidate the existing cache entries.
_CACHE_REVISION = 2


def serialize_settings(graph: Graph, num_parts: int, config: PartitionConfig) -> str:
    """Return every input that determines a partition, except the graph's edges, as canonical JSON."""
    settings = {field.name: getattr(config, field.name) for field in fields(PartitionConfig)}
    settings |= {
        "partitioner": config.partitioner_name,
        "resolution": float(config.resolution),
        "num_parts": num_parts,
        "revision": _CACHE_REVISION,
    }
    if config.weighted_cut:
        settings["weighted_cut"] = xxhash.xxh3_128_hexdigest(graph.weighted_adjacency.data.data)
    if config.balance_train:
        settings["balance_train"] = xxhash.xxh3_128_hexdigest(get_train_mask(graph).tobytes())
    return json.dumps(settings, sort_keys=True, default=int)


def get_entry_path(cache_directory: Path, graph: Graph, settings: str) -> Path:
    """Return the path of the cache entry for ``graph`` and the serialized ``settings``."""
    cache_key = xxhash.xxh3_128_hexdigest((graph.fingerprint + settings).encode())
    return cache_directory / f"{cache_key}.npz"


def load_or_compute(path: Path, graph: Graph, settings: str, compute_fn: Callable[[], Partition]) -> Partition:
    """Return the partition cached at ``path``; on a cache miss, compute it and save it there.

    A failed write only costs time in a later run, so it emits a warning instead of raising.

    Args:
        path: The cache entry. It is a miss if it is missing or corrupt, or does not match ``graph`` and ``settings``.
        graph: The graph to partition.
        settings: The result of ``serialize_settings``.
        compute_fn: Computes the partition. It is called only on a miss.
    """
    partition = _load_matching_entry(path, graph, settings)
    if partition is not None:
        return partition
    partition = compute_fn()
    try:
        partition.save(path)
    except OSError as error:
        warnings.warn(f"The partition was not cached in {path.parent}: {error.strerror}.", stacklevel=2)
    return partition


def _load_matching_entry(path: Path, graph: Graph, settings: str) -> Partition | None:
    try:
        partition = Partition.load(path)
    except InputError:
        return None
    is_match = partition.fingerprint == graph.fingerprint and partition.settings == settings
    return partition if is_match else None
