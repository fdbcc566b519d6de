"""``partgcl predict``."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

from partgcl.cli.flags import parse_flags
from partgcl.cli.summaries import describe_graph, describe_scores
from partgcl.data import Graph
from partgcl.data.column_types import ColumnType
from partgcl.errors import InputError
from partgcl.runs.archive import FINAL_CHECKPOINT, PARTIAL_CHECKPOINT
from partgcl.runs.directory import DEFAULT_RUNS_DIRECTORY, write_run
from partgcl.runs.header import RunHeader
from partgcl.runs.lock import create_output_directory, lock_output_directory
from partgcl.runs.settings import GraphSource
from partgcl.runtime.progress import logger
from partgcl.training.config import RunConfig

_NON_LABEL_OPTIONS = ("source_column", "target_column", "weight_column", "id_column", "bipartite")
_INHERITED_OPTIONS = (*_NON_LABEL_OPTIONS, "label_column", "unlabeled", "list_separator", "ignore_columns")


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """Which model to apply, and where to write."""

    run: tyro.conf.Positional[str] = ""
    """A run directory, or a model that was saved from Python."""
    out: str | None = None
    """The output directory. Default: a new one under runs/."""
    overwrite: bool = False
    """Replace the predictions in that directory."""
    device: str = "auto"
    """cpu, cuda or cuda:N. auto selects a CUDA device if there is one."""

    def __post_init__(self) -> None:
        RunConfig(device=self.device)  # validates it


def run_command(argv: Sequence[str]) -> None:
    """Read a graph, and write a trained model's predictions for its nodes."""
    description = "Apply a trained model to a new or grown graph."
    source, options = parse_flags("predict", description, argv, graph=GraphSource(), job=PredictOptions())
    if not options.run or not _has_data_flag(argv):
        raise InputError("Name a run and a graph: partgcl predict RUN --data GRAPH.")

    from partgcl.evaluation.tasks import ClusteringTask, TransferTask
    from partgcl.runs.outputs import build_output_writers
    from partgcl.runs.results import get_ids_in_user_order
    from partgcl.runs.saved_model import SavedModel, find_model_file

    model_path = find_model_file(Path(options.run).expanduser())
    model = SavedModel.read(model_path)
    checkpoint_names = (FINAL_CHECKPOINT, PARTIAL_CHECKPOINT)
    if options.out and any(Path(options.out, name).expanduser().exists() for name in checkpoint_names):
        raise InputError(f"{options.out} holds a training run, whose results would be lost. Choose another --out.")
    with (
        create_output_directory(options.out, DEFAULT_RUNS_DIRECTORY / f"{source.name}-predicted") as directory,
        lock_output_directory(directory, overwrite=options.overwrite, inputs=source.paths),
    ):
        graph = _read_with_training_options(source, model_path, model.input_schema.column_types)
        prepared = model.input_schema.prepare_graph(graph)
        logger.info(describe_graph(source.data, graph, prepared.notes))
        output = model.predict(prepared, options.device)
        if model.is_classifier:
            scores = TransferTask(prepared, model.class_names).score(output)
        else:
            scores = ClusteringTask(prepared.y, prepared).score(output)
        node_ids = get_ids_in_user_order(graph)
        writers = build_output_writers(output.to_user_order(graph), node_ids, model.class_names, None)
        write_run(directory, None, {"final": scores, "notes": prepared.notes, "graph": graph.get_counts()}, writers)
    logger.info(f"{model.method:11}{describe_scores(scores) or 'not scored'}")
    logger.info(f"saved      {directory}")


def _has_data_flag(argv: Sequence[str]) -> bool:
    """``--data`` has a default, which ``predict`` must not use."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--data")
    flags, _ = parser.parse_known_args(argv)
    return bool(flags.data)


def _read_with_training_options(
    source: GraphSource, model_path: Path, column_types: dict[str, ColumnType] | None
) -> Graph:
    """Read with the run's column options where flags set no others: all of them, else the non-label ones, else none."""
    header = RunHeader.read(model_path)
    config = header.config if header else {}
    inherited = {
        name: config[name]
        for name in _INHERITED_OPTIONS
        if config.get(name) not in (None, []) and getattr(source, name) in (None, ())
    }
    notes: tuple[str, ...] = ()
    for fallback_names in (_NON_LABEL_OPTIONS, (), ()):
        try:
            graph = replace(source, **inherited).read(column_types=column_types)
            break
        except InputError:
            if not inherited:
                raise
        dropped_flags = [f"--{name.replace('_', '-')}" for name in inherited if name not in fallback_names]
        if dropped_flags:
            notes += (f"the files cannot be read with the run's {', '.join(dropped_flags)}, so that is ignored",)
        inherited = {name: value for name, value in inherited.items() if name in fallback_names}
    graph.notes += notes
    return graph
