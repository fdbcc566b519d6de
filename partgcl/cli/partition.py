"""``partgcl partition``: partitions a graph and reports the edge cut."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from partgcl.cli.flags import parse_flags
from partgcl.cli.summaries import describe_batches, describe_graph, describe_partition
from partgcl.data import Graph
from partgcl.errors import InputError
from partgcl.partitioners.api import PARTITIONERS, compute_partition, load_or_compute_partition
from partgcl.partitioners.config import PartitionConfig, PartitionerName, is_installed
from partgcl.runs.settings import GraphSource
from partgcl.runtime.files import check_writable, get_cache_directory
from partgcl.runtime.progress import logger
from partgcl.training.config import BatchConfig


@dataclass(frozen=True, kw_only=True)
class PartitionOptions:
    """Output and cache options."""

    compare: bool = False
    """Print the run time and quality metrics of every installed partitioner except the slow python-louvain."""
    out: Path | None = None
    """Save the partition to this file, for partgcl train --partition-file and partgcl.Partition.load."""
    overwrite: bool = False
    """Replace the --out file if it exists."""
    cache: bool = True
    """Cache partitions in $PARTGCL_CACHE or, if that is unset, in the user's cache directory."""


def run_command(argv: Sequence[str]) -> None:
    """Partition a graph, and print its edge cut and the expected fraction of edges in an epoch's batches."""
    description = "Split a graph into parts, and report the edge cut."
    source, config, options = parse_flags(
        "partition", description, argv, graph=GraphSource(), batches=BatchConfig(), files=PartitionOptions()
    )
    output_path = None
    if options.out is not None:
        output_path = options.out.expanduser()
        _check_output_path(output_path, options)

    graph = source.read()
    config = config.resolve_batch_size(graph.num_nodes)
    logger.info(describe_graph(source.data, graph))
    if options.compare:
        _compare_partitioners(graph, config)
        return

    cache_directory = get_cache_directory("partitions") if options.cache else None
    partition = load_or_compute_partition(graph, config.partitions, config, cache_directory)
    logger.info(describe_partition(config.partitioner_name, partition))
    logger.info(describe_batches(partition, config.q))
    if output_path is not None:
        partition.save(output_path)
        logger.info(f"saved      {output_path}")


def _check_output_path(output_path: Path, options: PartitionOptions) -> None:
    if options.compare:
        raise InputError("--compare computes several partitions, but --out stores only one. Remove one of the flags.")
    if output_path.exists() and not options.overwrite:
        raise InputError(f"{output_path} exists. Choose another --out, or add --overwrite.")
    check_writable(output_path)


def _compare_partitioners(graph: Graph, config: BatchConfig) -> None:
    """Print one table row per partitioner. The cache is not used, and the times exclude loading the engine."""
    from partgcl.evaluation.partitions import compute_label_entropy

    assert config.partitions is not None
    assert config.q is not None
    logger.info(f"batches    {config.q} of {config.partitions:,} parts; balance is max part size / mean part size")
    logger.info("partitioner  seconds  edge cut  balance  edges seen  label entropy")
    _ = graph.adjacency  # a cached property, built here so that the first partitioner's time excludes it
    for name in PARTITIONERS:
        is_selected = name == config.partitioner
        if not is_installed(name) or (name == "python-louvain" and not is_selected):
            continue
        engine_config = config if is_selected else replace(config, partitioner=name, recursive=False, resolution=1)
        _warm_up_engine(name)
        start_time = time.perf_counter()
        partition = compute_partition(graph, config.partitions, engine_config)
        elapsed_seconds = time.perf_counter() - start_time

        balance = partition.sizes.max() / partition.sizes.mean()
        entropy = compute_label_entropy(graph.y, partition, config.q, config.seed)
        entropy_text = "-" if entropy is None else f"{entropy:.2f} bits"
        logger.info(
            f"{name:14}{elapsed_seconds:6.2f}{partition.edge_cut:10.1%}{balance:9.2f}"
            f"{partition.edges_seen(config.q):12.1%}{entropy_text:>15}"
        )


def _warm_up_engine(name: PartitionerName) -> None:
    """Trigger the engine's imports and JIT compilation by partitioning a four-node path graph."""
    compute_partition(Graph([[0, 1, 2], [1, 2, 3]]), 2, PartitionConfig(partitioner=name))
