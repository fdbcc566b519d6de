"""Writes the files of a run directory together, and reads its metrics."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import tomli_w

from partgcl.errors import InputError, check_format_version
from partgcl.runs.archive import FINAL_CHECKPOINT
from partgcl.runs.migrations.run_files import migrate_metrics
from partgcl.runtime.files import read_bytes, translate_parse_errors, write_atomically

FORMAT_VERSION = 1
"""The version of ``config.toml`` and ``metrics.json``. A file without one has version 1."""
SCORE_GROUPS = ("final", "baseline", "louvain", "untrained")
"""The keys of ``metrics.json`` that hold scores."""
DEFAULT_RUNS_DIRECTORY = Path("runs")
REPORT_FILENAME = "report.html"
RESULT_FILENAMES = (
    "embeddings.npy",
    "predictions.csv",
    "predictions.parquet",
    "graph.csv",
    "graph.parquet",
    FINAL_CHECKPOINT,
    REPORT_FILENAME,
)

FileWriter = Callable[[BinaryIO], object]


def write_run(
    directory: Path, config: Mapping[str, Any] | None, metrics: Mapping[str, Any], writers: Mapping[str, FileWriter]
) -> None:
    """Write a run's files. No existing file is replaced until all new ones are complete.

    Args:
        directory: The run directory.
        config: The content of ``config.toml``, or None for no such file.
        metrics: The content of ``metrics.json``.
        writers: A function that writes each other file, by its name.
    """
    stale_filenames = _find_previous_results(directory) - writers.keys()
    version = {"format_version": FORMAT_VERSION}
    text = json.dumps(version | dict(metrics) | {"files": [*writers, REPORT_FILENAME]}, indent=2, allow_nan=False)
    writers = {**writers, "metrics.json": lambda file: file.write(text.encode() + b"\n")}
    if config is not None:
        settings = version | {name: value for name, value in config.items() if value not in (None, ())}
        writers["config.toml"] = lambda file: tomli_w.dump(settings, file)
    with ExitStack() as stack:
        for filename, write in writers.items():
            file = stack.enter_context(write_atomically(directory / filename))
            write(file)
            file.flush()
    for filename in stale_filenames:
        (directory / filename).unlink(missing_ok=True)


def _find_previous_results(directory: Path) -> set[str]:
    """Return the result files that a previous run wrote. Any other file of such a name belongs to the user."""
    try:
        metrics = read_metrics(directory)
    except InputError:
        return set()
    return set(RESULT_FILENAMES) & set(metrics["files"])


def read_metrics(directory: Path) -> dict[str, Any]:
    """Return the content of a finished run's ``metrics.json``."""
    path = directory / "metrics.json"
    if not path.is_file():
        raise InputError(f"{directory} is not the directory of a finished run: it has no metrics.json.")
    with translate_parse_errors(path, "the metrics of a run"):
        metrics = json.loads(read_bytes(path))
        check_format_version(path, "metrics", metrics.get("format_version", 1), FORMAT_VERSION)
        if not isinstance(metrics["final"], dict):
            raise ValueError("final is not a JSON object")
    return migrate_metrics(metrics)
