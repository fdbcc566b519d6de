"""Formats the tables of a report."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from partgcl.report.run_record import RunRecord
from partgcl.runs.directory import SCORE_GROUPS

_FINAL_GROUP = "final"

PropertyRow = tuple[str, list[str]]
"""A property's name, and its value in each run."""


@dataclass(frozen=True)
class ScoreRow:
    """The formatted scores of a run's final model, or of one of its baselines."""

    title: str
    is_final: bool
    cells: list[str]


@dataclass(frozen=True)
class ScoreTable:
    """Rows with one cell for each of ``score_names``."""

    score_names: list[str]
    rows: list[ScoreRow]


def build_score_table(runs: Sequence[RunRecord], seed_runs: Sequence[RunRecord]) -> ScoreTable:
    """Return the final and baseline scores of ``runs``, followed by the final scores of ``seed_runs``."""
    score_names = list(dict.fromkeys(name for run in (*runs, *seed_runs) for name in run.metrics[_FINAL_GROUP]))
    run_groups = [(run, group) for run in runs for group in SCORE_GROUPS]
    run_groups += [(run, _FINAL_GROUP) for run in seed_runs]
    rows = [_build_score_row(run, group, score_names) for run, group in run_groups if run.metrics.get(group)]
    return ScoreTable(score_names, rows)


def _build_score_row(run: RunRecord, group: str, score_names: Sequence[str]) -> ScoreRow:
    standard_deviations = run.metrics.get("spread", {}).get(group)
    cells = {name: f"{score:.3f}" for name, score in run.metrics[group].items()}
    if standard_deviations:
        cells = {name: f"{cell} ± {standard_deviations[name]:.3f}" for name, cell in cells.items()}
    return ScoreRow(_format_row_title(run, group), group == _FINAL_GROUP, [cells.get(name, "") for name in score_names])


def _format_row_title(run: RunRecord, group: str) -> str:
    if group == _FINAL_GROUP:
        return f"{run.name}: {run.config.get('method')}"
    description = run.plot_data.get("baselines", {}).get(group)
    return f"{group}, {description}" if description else group


def build_summary_table(runs: Sequence[RunRecord]) -> list[PropertyRow]:
    """Return the graph size, the partition statistics and the training cost of each run."""
    return _build_property_rows([_summarize_run(run) for run in runs])


def build_settings_table(runs: Sequence[RunRecord]) -> list[PropertyRow]:
    """Return all settings of a single run, or the settings that differ between several."""
    rows = _build_property_rows([run.config for run in runs])
    if len(runs) == 1:
        return rows
    return [(name, values) for name, values in rows if len(set(values)) > 1]


def _build_property_rows(columns: Sequence[Mapping[str, Any]]) -> list[PropertyRow]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [(name, [str(column.get(name, "")) for column in columns]) for name in names]


def _summarize_run(run: RunRecord) -> dict[str, str]:
    metrics = run.metrics
    if run.is_multi_seed:
        return {"runs": f"{len(metrics['runs'])}; scores are the mean ± the standard deviation"}

    summary = {name: f"{count:,}" for name, count in metrics.get("graph", {}).items()}
    partitioner = metrics.get("partitioner", run.config["partitioner"])
    summary["parts"] = f"{run.config['partitions']:,} ({partitioner}), {run.config['q']:,} per batch"
    summary["edge cut"] = f"{metrics['edge_cut']:.1%}"
    summary["edges seen per epoch"] = f"{metrics['edges_seen']:.1%}"
    part_sizes = run.plot_data.get("part_sizes")
    if part_sizes is not None:
        summary["largest / mean part size"] = f"{part_sizes.max() / part_sizes.mean():.2f}"

    summary["selected epoch"] = f"{metrics['kept_epoch']:,} of {len(metrics['loss']):,}"
    epoch_seconds = metrics["epoch_seconds"]
    if epoch_seconds:
        summary["training time"] = f"{sum(epoch_seconds):,.1f} s; {statistics.median(epoch_seconds):.3g} s per epoch"
    summary["peak memory"] = f"{metrics['peak_memory_mb']:,.0f} MB"
    return summary
