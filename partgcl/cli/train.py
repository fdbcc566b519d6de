"""``partgcl train``."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partgcl.cli.summaries import (
    describe_batches,
    describe_graph,
    describe_note,
    describe_partition,
    describe_scores,
    describe_split,
)
from partgcl.cli.train_flags import parse_run_settings
from partgcl.data import Graph
from partgcl.partitioners import Partition
from partgcl.runs.directory import REPORT_FILENAME
from partgcl.runs.execute import run_main_rank, run_worker_rank
from partgcl.runs.settings import RunSettings
from partgcl.runtime.distributed import join_process_group
from partgcl.runtime.progress import logger
from partgcl.training.plan import Plan

if TYPE_CHECKING:
    from partgcl.training.fit import FitResult


def run_command(argv: Sequence[str]) -> None:
    """Validate the settings, then partition, train, and write the run directory."""
    start_time = time.perf_counter()
    with join_process_group() as distributed:
        if distributed.is_main_process:
            settings = parse_run_settings(argv)
            run_main_rank(settings, distributed, _ConsoleObserver(settings, distributed.world_size, start_time))
        else:
            logger.setLevel(logging.WARNING)
            run_worker_rank(distributed)


class _ConsoleObserver:
    """Prints each stage of a run, and writes its report."""

    def __init__(self, settings: RunSettings, world_size: int, start_time: float) -> None:
        self._source = settings.source
        self._options = settings.options
        self._world_size = world_size
        self._start_time = start_time

    def on_already_finished(self, directory: Path) -> None:
        logger.info(f"finished   {directory} has nothing left to train")
        self._start_time = time.perf_counter()

    def on_planned(self, graph: Graph, plan: Plan) -> None:
        logger.info(describe_graph(self._source.data, graph, plan.graph.notes))
        if plan.split:
            logger.info(describe_split(plan.split))

    def on_partitioned(self, plan: Plan, partition: Partition) -> None:
        origin = "stored" if plan.run.is_precomputed else plan.run.partitioner_name
        logger.info(describe_partition(self._options.partition_file or origin, partition))
        line = describe_batches(partition, plan.q)
        if plan.method.uses_history and partition.edges_seen(plan.q) < 1:
            line += ", and reads the rest from history"
        logger.info(line)
        if self._world_size > 1:
            logger.info(f"processes  {self._world_size}, each with one batch of a step")

    def on_saved(self, directory: Path, plan: Plan, result: "FitResult", metrics: dict[str, Any]) -> None:
        from partgcl.runtime.device import resolve_device

        for note in result.notes:
            logger.info(describe_note(note))
        for name in result.baselines:
            logger.info(f"{name:11}{describe_scores(metrics[name])}  ({plan.method.describe_baseline(name)})")
        if result.output.graph is not None:
            edge_count = result.output.graph.nnz // 2
            logger.info(
                f"learned    {edge_count:,} weighted edges in graph.csv ({plan.method.describe_learned_graph()})"
            )
        if result.history.validation_scores:
            epochs = f"epoch {result.best_epoch} of {plan.epochs}"
        else:
            epochs = "1 epoch" if plan.epochs == 1 else f"{plan.epochs} epochs"
        scores = describe_scores(metrics["final"]) or "not scored"
        logger.info(f"{self._options.method:11}{scores}  ({epochs} on {resolve_device(plan.run.device)})")
        self._write_report(directory)
        seconds = time.perf_counter() - self._start_time
        logger.info(f"saved      {directory}  ({seconds:.0f} s, {metrics['peak_memory_mb']:,.0f} MB at peak)")
        self._start_time = time.perf_counter()

    def on_averaged(self, directory: Path, metrics: dict[str, Any]) -> None:
        for group, stds in reversed(metrics["spread"].items()):
            if stds:
                title = self._options.method if group == "final" else group
                scores = "  ".join(f"{name} {mean:.3f} ± {stds[name]:.3f}" for name, mean in metrics[group].items())
                logger.info(f"{title:11}{scores}  (mean of {self._options.runs} runs)")
        self._write_report(directory)
        logger.info(f"saved      {directory}")

    def _write_report(self, directory: Path) -> None:
        if self._options.report:
            from partgcl.report.page import write_page

            write_page([directory], directory / REPORT_FILENAME)
