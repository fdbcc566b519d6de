"""Executes a run: reads its graph, trains, and writes its directory. It imports torch only once the input is valid."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from partgcl.data import Graph
from partgcl.errors import InputError
from partgcl.methods import MethodConfig
from partgcl.partitioners import Partition
from partgcl.partitioners.assignment import check_assignment
from partgcl.partitioners.assignment_file import read_partition
from partgcl.runs.archive import FINAL_CHECKPOINT, PARTIAL_CHECKPOINT, encode_sections
from partgcl.runs.checkpointer import CheckpointManager
from partgcl.runs.directory import DEFAULT_RUNS_DIRECTORY, read_metrics, write_run
from partgcl.runs.header import RunHeader, compute_graph_hashes
from partgcl.runs.lock import create_output_directory, lock_output_directory
from partgcl.runs.migrations.preprocessing_v1 import prepare_graph_as_in_v1
from partgcl.runs.settings import GraphSource, RunSettings
from partgcl.runtime.distributed import DistributedContext
from partgcl.runtime.files import get_cache_directory
from partgcl.training.config import RunConfig
from partgcl.training.plan import Plan

if TYPE_CHECKING:
    from partgcl.training.fit import FitResult


class RunObserver(Protocol):
    """Receives the result of each stage of a run, in this order."""

    def on_already_finished(self, directory: Path) -> None:
        """The run to resume is complete. No other call follows for it."""

    def on_planned(self, graph: Graph, plan: Plan) -> None:
        """``graph`` is the graph as it was read."""

    def on_partitioned(self, plan: Plan, partition: Partition) -> None:
        """Training starts next."""

    def on_saved(self, directory: Path, plan: Plan, result: "FitResult", metrics: dict[str, Any]) -> None:
        """One seed's files are written."""

    def on_averaged(self, directory: Path, metrics: dict[str, Any]) -> None:
        """The mean over several seeds is written."""


@dataclass(frozen=True)
class _WorkerJob:
    """What rank 0 broadcasts before each fit. A worker reads only the graph from its own disk."""

    source: GraphSource
    run: RunConfig
    method: MethodConfig
    partition: Partition
    header: RunHeader


def run_main_rank(settings: RunSettings, distributed: DistributedContext, observer: RunObserver) -> None:
    """Execute the run, in a single process or as rank 0. The other ranks must call ``run_worker_rank``."""
    distributed.check_device(settings.run.device)
    options = settings.options
    default_directory = DEFAULT_RUNS_DIRECTORY / f"{settings.source.name}-{options.method}"
    with create_output_directory(options.out, default_directory) as directory:
        try:
            with _open_run(directory, settings, distributed) as checkpoints:
                train = _train_one_seed if options.runs == 1 else _train_seeds
                train(settings, settings.source.read, checkpoints, distributed, observer)
        except (KeyboardInterrupt, OSError) as error:
            if (directory / PARTIAL_CHECKPOINT).exists():
                error.add_note(f"Continue with: partgcl train --resume --out {shlex.quote(str(directory))}")
            raise
    distributed.broadcast_object(None)  # ends the workers


def run_worker_rank(distributed: DistributedContext) -> None:
    """Take part in each fit that rank 0 announces."""
    from partgcl.training.fit import fit_worker

    graph: Graph | None = None
    while True:
        job: Any = distributed.broadcast_object(None)
        if job is None:
            return
        graph = graph or job.source.read()
        restored_graph = _restore_preprocessing(graph, job.header, job.run, job.method)
        plan = Plan.make(restored_graph, job.run, job.method, distributed.world_size, distributed.local_world_size)
        if compute_graph_hashes(plan.graph) != job.header.identity.graph_hashes:
            raise InputError(f"Rank {distributed.rank} reads another graph from {job.source.data} than rank 0 does.")
        plan = _apply_common_budget(plan, distributed)
        with distributed.interrupt.defer_interrupts():  # rank 0 needs this process to complete the step
            try:
                fit_worker(plan, job.partition, distributed)
            except ConnectionError:
                if not distributed.interrupt.is_set:
                    raise


def _start_workers(
    source: GraphSource, plan: Plan, partition: Partition, header: RunHeader, distributed: DistributedContext
) -> None:
    """Send the resolved settings, so that no worker chooses p, q or a type of device for itself."""
    from partgcl.runtime.device import resolve_device

    run = replace(plan.run, device=str(resolve_device(plan.run.device)))
    distributed.broadcast_object(_WorkerJob(GraphSource(**source.to_config()), run, plan.method, partition, header))


def _apply_common_budget(plan: Plan, distributed: DistributedContext) -> Plan:
    """Return ``plan`` with the smallest budget of all processes, so that all place their tables on the same devices."""
    budget_bytes = min(plan.budget_bytes, sys.maxsize)
    return replace(plan, budget_bytes=min(values[0] for values in distributed.all_gather_integers([budget_bytes])))


@contextmanager
def _open_run(directory: Path, settings: RunSettings, distributed: DistributedContext) -> Iterator[CheckpointManager]:
    """The partial checkpoint is deleted when the run completes, and when a new run's input is invalid."""
    options = settings.options
    with lock_output_directory(directory, overwrite=options.overwrite or options.resume, inputs=settings.source.paths):
        checkpoints = CheckpointManager(
            directory,
            settings.to_config(),
            resume=options.resume,
            interval_seconds=options.checkpoint_seconds,
            interrupt=distributed.interrupt,
        )
        try:
            yield checkpoints
        except InputError:
            checkpoints.delete_if_created()
            raise
        checkpoints.delete()


def _train_one_seed(
    settings: RunSettings,
    read_graph: Callable[[], Graph],
    checkpoints: CheckpointManager,
    distributed: DistributedContext,
    observer: RunObserver,
) -> None:
    graph = read_graph()
    settings = replace(settings, run=checkpoints.restore_batch_config(settings.run))
    plan = _make_plan(settings, graph, checkpoints.header, distributed)
    config = settings.to_config(plan.settings)
    checkpoints.validate_or_record_plan(plan, config)
    if checkpoints.is_finished:
        observer.on_already_finished(checkpoints.directory)
        return
    observer.on_planned(graph, plan)
    del graph  # frees its features if the plan has others
    cache_directory = get_cache_directory("partitions") if settings.options.cache else None
    partition = checkpoints.load_or_compute_partition(plan, cache_directory)
    observer.on_partitioned(plan, partition)

    from partgcl.training.downstream import fit_with_downstream

    if distributed.is_distributed:
        _start_workers(settings.source, plan, partition, checkpoints.header, distributed)
        plan = _apply_common_budget(plan, distributed)
    result = fit_with_downstream(plan, partition, checkpoints, distributed)
    metrics = _save_run(plan, partition, result, config, checkpoints)
    observer.on_saved(checkpoints.directory, plan, result, metrics)


def _train_seeds(
    settings: RunSettings,
    read_graph: Callable[[], Graph],
    checkpoints: CheckpointManager,
    distributed: DistributedContext,
    observer: RunObserver,
) -> None:
    graph = read_graph()
    settings = replace(settings, run=checkpoints.restore_batch_config(settings.run))
    run_count = settings.options.runs
    plan = _make_plan(settings, graph, checkpoints.header, distributed)
    checkpoints.validate_or_record_plan(plan, settings.to_config(), run_count)
    del plan
    metrics_by_run = {}
    for seed in range(settings.run.seed, settings.run.seed + run_count):
        directory = checkpoints.directory / f"seed-{seed}"
        options = replace(settings.options, runs=1)
        seed_settings = replace(settings, options=options, run=replace(settings.run, seed=seed))
        with _open_run(directory, seed_settings, distributed) as seed_checkpoints:
            _train_one_seed(seed_settings, lambda: graph, seed_checkpoints, distributed, observer)
        metrics_by_run[directory.name] = read_metrics(directory)

    from partgcl.runs.metrics import average_metrics

    metrics = average_metrics(metrics_by_run)
    write_run(checkpoints.directory, settings.to_config(), metrics, {})
    observer.on_averaged(checkpoints.directory, metrics)


def _save_run(
    plan: Plan, partition: Partition, result: "FitResult", config: dict[str, Any], checkpoints: CheckpointManager
) -> dict[str, Any]:
    """Write the run's files, and return its metrics."""
    from partgcl.runs.metrics import build_run_metrics
    from partgcl.runs.outputs import build_output_writers
    from partgcl.runs.plot_data import build_plot_data
    from partgcl.runs.results import TrainingResults
    from partgcl.runs.saved_model import SavedModel

    model = SavedModel.from_fit(plan, result)
    results = TrainingResults.from_fit(plan, partition, result)
    metrics = build_run_metrics(plan, result, results, [*plan.notes, *result.notes, *checkpoints.notes])
    sections = {
        "run": checkpoints.header.encode(),
        "sketch": build_plot_data(plan, partition, result),
        "model": model.encode(),
        "results": results.encode(),
    }
    members = encode_sections(sections)
    writers = build_output_writers(results.output, results.node_ids, model.class_names, results.split)
    writers[FINAL_CHECKPOINT] = lambda file: np.savez(file, **members)
    write_run(checkpoints.directory, config, metrics, writers)
    return metrics


def _restore_preprocessing(graph: Graph, header: RunHeader, run: RunConfig, method: MethodConfig) -> Graph:
    return prepare_graph_as_in_v1(graph, method, run.seed) if header.preprocessing_version == 1 else graph


def _make_plan(settings: RunSettings, graph: Graph, header: RunHeader, distributed: DistributedContext) -> Plan:
    run = settings.run
    graph = _restore_preprocessing(graph, header, run, settings.method)
    partition_file = settings.options.partition_file
    process_counts = (distributed.world_size, distributed.local_world_size)
    if not partition_file:
        return Plan.make(graph, run, settings.method, *process_counts)
    partition = read_partition(Path(partition_file).expanduser())
    plan = Plan.make(graph, replace(run, partitioner=partition), settings.method, *process_counts)
    if isinstance(partition, Partition):
        partition.check_fits(plan.training_graph, run.partitions, partition_file)
    else:
        check_assignment(partition, plan.training_graph.num_nodes, plan.partitions)
    return plan
