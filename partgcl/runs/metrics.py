"""Builds the content of ``metrics.json``."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from partgcl import schema
from partgcl.runs.directory import SCORE_GROUPS
from partgcl.runs.results import TrainingResults
from partgcl.runtime.available_memory import measure_peak_memory_mb
from partgcl.training.fit import FitResult
from partgcl.training.plan import Plan


def build_run_metrics(plan: Plan, fit: FitResult, results: TrainingResults, notes: Sequence[str]) -> dict[str, Any]:
    """Return the metrics of one run."""
    return {
        "final": results.scores,
        "baseline": {},
        **results.baseline_scores,
        "notes": list(notes),
        "synthetic_data": plan.graph.is_synthetic,
        "partitioner": "given" if plan.run.is_precomputed else plan.run.partitioner_name,
        "edge_cut": results.partition.edge_cut,
        "edges_seen": results.partition.edges_seen(plan.q),
        "graph": plan.graph.get_counts(),
        "kept_epoch": fit.best_epoch,
        **fit.metrics,
        **schema.TRAINING_HISTORY.encode(fit.history),
        "peak_memory_mb": measure_peak_memory_mb(),
    }


def average_metrics(runs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the mean scores of ``runs``, and under ``spread`` their sample standard deviations."""
    first_run = next(iter(runs.values()))
    groups = [group for group in SCORE_GROUPS if all(group in run for run in runs.values())]

    def reduce_scores(statistic: Callable[[list[float]], float]) -> dict[str, Any]:
        return {
            group: {name: statistic([run[group][name] for run in runs.values()]) for name in first_run[group]}
            for group in groups
        }

    return reduce_scores(statistics.fmean) | {
        "spread": reduce_scores(statistics.stdev),
        "runs": list(runs),
        "notes": list(dict.fromkeys(note for run in runs.values() for note in run.get("notes", ()))),
        "synthetic_data": first_run["synthetic_data"],
    }
