"""``partgcl convert``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from partgcl.cli.flags import parse_flags
from partgcl.cli.summaries import describe_graph, describe_partition
from partgcl.data.store import is_store, write_store
from partgcl.errors import InputError
from partgcl.partitioners.api import load_or_compute_partition
from partgcl.runs.settings import GraphSource
from partgcl.runtime.files import check_writable, get_cache_directory
from partgcl.runtime.out_of_core import MEMORY_MAPPED
from partgcl.runtime.progress import logger
from partgcl.training.config import BatchConfig


@dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """Where to write the store."""

    out: str | None = None
    """The store's directory."""
    overwrite: bool = False
    """Replace the store in that directory."""
    cache: bool = True
    """Cache partitions in the user's cache directory, or in $PARTGCL_CACHE."""


def run_command(argv: Sequence[str]) -> None:
    """Partition a graph, and store it with its nodes in part order."""
    description = "Write a graph as a memory-mapped store, on which training needs no memory for the features."
    source, config, options = parse_flags(
        "convert", description, argv, graph=GraphSource(), batches=BatchConfig(), files=ConvertOptions()
    )
    if not options.out:
        raise InputError("Name the store's directory with --out.")
    directory = Path(options.out).expanduser().resolve()
    check_writable(directory / "store.json")
    if directory.is_dir() and any(directory.iterdir()) and not (options.overwrite and is_store(directory)):
        alternative = ", or add --overwrite" if is_store(directory) else ""
        raise InputError(f"{options.out} is not empty. Choose another --out{alternative}.")

    graph = source.read(MEMORY_MAPPED)
    config = config.resolve_batch_size(graph.num_nodes)
    logger.info(describe_graph(source.data, graph))
    cache_directory = get_cache_directory("partitions") if options.cache else None
    partition = load_or_compute_partition(graph, config.partitions, config, cache_directory)
    logger.info(describe_partition(config.partitioner_name, partition))
    write_store(directory, graph, partition.assignment)
    logger.info(f"saved      {options.out}")
