"""The settings of a run that writes a run directory."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from partgcl.data import Graph, read_graph
from partgcl.data.column_types import ColumnType
from partgcl.data.options import ReadFlags
from partgcl.data.sources import is_path
from partgcl.errors import InputError, check_field_choices, check_integer, check_number
from partgcl.methods import DEFAULT_METHOD_NAME, MethodConfig
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator
from partgcl.training.config import RunConfig

_MAX_RUNS = 1000


@dataclass(frozen=True, kw_only=True)
class _GraphFiles:
    data: str = "demo"
    """A graph file or directory (an edge list, .npz, .mtx, .gml, .graphml, OGB...), a table, or a data set name such as
    cora, ogbn-arxiv or wine. demo is a synthetic graph of ogbn-arxiv's size."""
    features: str | None = None
    """A node table, joined by id, whose columns become features and optionally labels; or a .npy matrix."""
    labels: str | None = None
    """A table of node ids and classes; or a .npy array."""


@dataclass(frozen=True, kw_only=True)
class GraphSource(ReadFlags, _GraphFiles):
    """The input graph. A column is selected by its name or, in a file without a header, by its number from 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_path("data", self.data, "a path or a name")
        _check_path("features", self.features)
        _check_path("labels", self.labels)

    def read(self, allocator: ArrayAllocator = IN_MEMORY, column_types: dict[str, ColumnType] | None = None) -> Graph:
        """Read the graph. A memory-mapped ``allocator`` keeps a ``.npy`` feature matrix on disk.

        ``column_types`` are those of the model that the graph is read for.
        """
        options = {field.name: getattr(self, field.name) for field in fields(ReadFlags)}
        return read_graph(
            self.data, self.features, self.labels, allocator=allocator, column_types=column_types, **options
        )

    @property
    def paths(self) -> list[str | None]:
        return [self.data, self.features, self.labels]

    @property
    def name(self) -> str:
        """A short name of the graph."""
        return Path(self.data).expanduser().resolve().name.removeprefix("ind.").split(".")[0] or "graph"

    def to_config(self) -> dict[str, Any]:
        """Return the settings with absolute paths."""
        return vars(self) | {
            "data": _to_absolute(self.data) if is_path(self.data) else self.data,
            "features": _to_absolute(self.features),
            "labels": _to_absolute(self.labels),
        }


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """What to run, and where to write it."""

    method: str = DEFAULT_METHOD_NAME
    """The method. Pass it together with --help to list its settings."""
    config: str | None = None
    """A TOML file of settings, such as a run's config.toml. Flags override it."""
    partition_file: str | None = None
    """A partition that partgcl partition --out saved, or a .npy, .txt or .csv file with each node's part."""
    out: str | None = None
    """The run directory. Default: a new one under runs/."""
    overwrite: bool = False
    """Replace the run in that directory."""
    resume: bool = False
    """Continue the run in that directory, with its settings. Without --out, the latest unfinished one in runs/."""
    checkpoint_seconds: float | None = None
    """The interval between checkpoints. Default: max(10 s, 50 x the duration of the last write)."""
    runs: int = 1
    """The number of seeds. Each trains in a subdirectory, and the scores' mean and standard deviation are reported."""
    report: bool = True
    """Write report.html."""
    cache: bool = True
    """Cache partitions in the user's cache directory, or in $PARTGCL_CACHE."""

    def __post_init__(self) -> None:
        _check_path("partition_file", self.partition_file)
        _check_path("out", self.out)
        check_field_choices(self)
        if self.checkpoint_seconds is not None:
            check_number("checkpoint_seconds", self.checkpoint_seconds, 0)
        check_integer("runs", self.runs, 1, _MAX_RUNS)


@dataclass(frozen=True)
class RunSettings:
    """All settings of ``partgcl train``."""

    source: GraphSource
    options: TrainOptions
    run: RunConfig
    method: MethodConfig

    def to_config(self, resolved: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the flat settings that repeat the run: as given, or with a plan's ``resolved`` values."""
        options = self.options
        config = self.source.to_config()
        config |= {"method": options.method, "partition_file": _to_absolute(options.partition_file)}
        if options.runs > 1:
            config["runs"] = options.runs
        config |= resolved or vars(self.run) | vars(self.method)
        return config | {"partitioner": self.run.partitioner}


def _check_path(name: str, value: object, expected: str = "a path") -> None:
    if not isinstance(value, str | None) or value == "":
        raise InputError(f"{name} must be {expected}, not {value!r}.")


def _to_absolute(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().resolve())
