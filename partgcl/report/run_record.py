"""Reads what a report shows from a run directory."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from partgcl.errors import InputError
from partgcl.runs.archive import FINAL_CHECKPOINT, read_section
from partgcl.runs.directory import read_metrics
from partgcl.runtime.files import read_bytes, translate_parse_errors

_PATH_SETTINGS = ("data", "features", "labels", "partition_file")
_PLOT_DATA_SECTION = "sketch"


@dataclass(frozen=True)
class RunRecord:
    """The stored results of one run, or the mean results of a run with several seeds."""

    name: str
    """The name that the report shows."""
    config: dict[str, Any]
    """The content of ``config.toml``, with each path reduced to its last component."""
    metrics: dict[str, Any]
    """The content of ``metrics.json``."""
    plot_data: dict[str, Any]
    """The result of ``build_plot_data``. It is empty if the directory has no checkpoint."""

    @classmethod
    def read(cls, directory: Path, name: str) -> Self:
        """Return the record of ``directory``, or raise ``InputError`` if it holds no finished training run."""
        metrics = read_metrics(directory)
        return cls(name, _read_config(directory), metrics, _read_plot_data(directory))

    @property
    def notes(self) -> list[str]:
        """The run's notes. Release 0.5.0 stored them only in the plot data."""
        return self.metrics.get("notes", self.plot_data.get("notes", []))

    @property
    def is_multi_seed(self) -> bool:
        """Whether the metrics are means over the runs in the subdirectories ``metrics["runs"]``."""
        return "runs" in self.metrics


def _read_config(directory: Path) -> dict[str, Any]:
    path = directory / "config.toml"
    if not path.is_file():
        raise InputError(f"{directory} is not the directory of a training run: it has no config.toml.")
    with translate_parse_errors(path, "a TOML file"):
        config = tomllib.loads(read_bytes(path).decode())
    config.pop("format_version", None)
    # A report may be shared, so it must not reveal the user's directories.
    for name in _PATH_SETTINGS:
        if name in config:
            config[name] = Path(str(config[name])).name
    return config


def _read_plot_data(directory: Path) -> dict[str, Any]:
    path = directory / FINAL_CHECKPOINT
    if not path.is_file():
        return {}
    return read_section(path, _PLOT_DATA_SECTION) or {}
