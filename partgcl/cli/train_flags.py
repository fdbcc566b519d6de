"""Collects the settings of ``partgcl train``. Flags override a config file, which overrides a resumed run."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from partgcl.cli.config_file import normalize_case, read_config
from partgcl.cli.flags import parse_flags
from partgcl.errors import InputError, check_choice
from partgcl.methods import METHODS
from partgcl.partitioners.api import PARTITIONERS
from partgcl.runs.archive import PARTIAL_CHECKPOINT
from partgcl.runs.directory import DEFAULT_RUNS_DIRECTORY, read_metrics
from partgcl.runs.header import read_latest_header
from partgcl.runs.lock import is_unused_directory
from partgcl.runs.migrations.run_files import migrate_settings
from partgcl.runs.settings import GraphSource, RunSettings, TrainOptions
from partgcl.training.config import RunConfig, build_configs


def parse_run_settings(argv: Sequence[str]) -> RunSettings:
    """Parse the flags that decide the other flags and their defaults, then all of ``argv``."""
    parser = argparse.ArgumentParser("partgcl train", add_help=False, allow_abbrev=False)
    for name in ("config", "method", "out", "data"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--resume", action="store_true")
    flags, _ = parser.parse_known_args(argv)

    settings = read_config(Path(flags.config)) if flags.config else {}
    if flags.resume or settings.get("resume") is True:
        settings = _read_resumed_settings(flags, settings) | settings
    method = flags.method or settings.get("method", TrainOptions.method)
    check_choice("method", method, METHODS)
    config_types = (GraphSource, TrainOptions, RunConfig, METHODS[method])
    settings = normalize_case(migrate_settings(settings, method), config_types)
    try:
        check_choice("partitioner", settings.get("partitioner", RunConfig.partitioner), PARTITIONERS)
        defaults = build_configs(settings, *config_types)
    except InputError as error:
        raise InputError(f"{flags.config or settings['out']}: {error}") from error
    groups = dict(zip(("graph", "job", "training", method), defaults, strict=True))
    description = "Train a method on partition batches, and write a run directory."
    return RunSettings(*parse_flags("train", description, argv, **groups))


def _read_resumed_settings(flags: argparse.Namespace, file_settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the run to resume, with its directory as ``out``.

    A run that was killed before it stored its settings starts again from the given ones.
    """
    out = flags.out or file_settings.get("out")
    method = flags.method or file_settings.get("method")
    directory = _find_latest_unfinished_run() if out is None else Path(str(out)).expanduser()
    header = read_latest_header(directory)
    if header:
        stored = {name: value for name, value in header.config.items() if value is not None}
    elif is_unused_directory(directory):
        if not (flags.data or file_settings or method):
            raise InputError(f"{directory} holds no run to resume. Start one with the same command, without --resume.")
        stored = {}
    elif (directory / "metrics.json").exists() and "runs" in read_metrics(directory):
        stored = read_config(directory / "config.toml")
    else:
        raise InputError(f"{directory} holds no checkpoint to resume from.")
    if method and stored.get("method", method) != method:
        raise InputError(f"{directory} was trained with other settings: method was {stored['method']} and is {method}.")
    return stored | {"out": str(directory)}


def _find_latest_unfinished_run() -> Path:
    checkpoints = list(DEFAULT_RUNS_DIRECTORY.glob(f"*/{PARTIAL_CHECKPOINT}"))
    if not checkpoints:
        raise InputError(
            f"There is no unfinished run in {DEFAULT_RUNS_DIRECTORY}/ to resume. Name its directory with --out."
        )
    return max(checkpoints, key=lambda path: path.stat().st_mtime).parent
