"""The header of a checkpoint: how the run was started, and what a resumed run must match."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import xxhash

from partgcl import schema
from partgcl.data import Graph
from partgcl.errors import InputError
from partgcl.preprocessing.structure_augmentation import remove_appended_structure
from partgcl.runs.archive import FINAL_CHECKPOINT, PARTIAL_CHECKPOINT, read_section
from partgcl.runtime.files import translate_parse_errors
from partgcl.runtime.out_of_core import split_row_chunks
from partgcl.training.plan import Plan

PREPROCESSING_VERSION = 2
_MACHINE_SETTINGS = ("device", "memory")


@dataclass(frozen=True)
class RunIdentity:
    """The settings and the graph that decide a run's results. The device and the memory budget are not among them."""

    settings: dict[str, Any]
    graph_hashes: dict[str, str]

    @classmethod
    def from_plan(cls, plan: Plan, run_count: int) -> Self:
        """Return the identity of ``plan``, trained with ``run_count`` seeds."""
        settings = {name: value for name, value in plan.serializable_settings.items() if name not in _MACHINE_SETTINGS}
        return cls(settings | {"method": plan.method.name, "runs": run_count}, compute_graph_hashes(plan.graph))

    def check_matches(self, current: Self, directory: Path) -> None:
        """Raise ``InputError`` unless ``current`` can resume this run, which is stored in ``directory``."""
        settings = {name: value for name, value in self.settings.items() if name not in _MACHINE_SETTINGS}
        schema.check_keys("run settings", settings, current.settings)
        schema.check_keys("graph hashes", self.graph_hashes, current.graph_hashes)
        changed_settings = [
            f"{name} was {settings[name]} and is {value}"
            for name, value in current.settings.items()
            if settings[name] != value
        ]
        changed_arrays = [name for name, value in current.graph_hashes.items() if self.graph_hashes[name] != value]
        is_resampled_split = changed_arrays == ["split"] and changed_settings  # a sampled split follows the seed
        if changed_arrays and not is_resampled_split:
            raise InputError(f"{directory} was trained on another graph: its {' and '.join(changed_arrays)} differ.")
        if changed_settings:
            raise InputError(f"{directory} was trained with other settings: {'; '.join(changed_settings)}.")


@dataclass(frozen=True)
class RunHeader:
    """The section ``run`` of a checkpoint."""

    config: dict[str, Any]
    """The settings that repeat the run, as in ``config.toml``."""
    identity: RunIdentity | None = None
    """None until the run has been planned."""
    preprocessing_version: int = PREPROCESSING_VERSION

    def encode(self) -> dict[str, Any]:
        """Return the stored form."""
        return schema.RUN_HEADER.encode(self, identity=self.identity and schema.RUN_IDENTITY.encode(self.identity))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the header of the checkpoint ``path``, or None for a model that was saved from Python."""
        stored = read_section(path, "run")
        if stored is None:
            return None
        with translate_parse_errors(path, "a checkpoint"):
            values = schema.RUN_HEADER.decode(stored)
            values["config"] = dict(values["config"])
            if values["identity"] is not None:
                values["identity"] = RunIdentity(**schema.RUN_IDENTITY.decode(values["identity"]))
        return cls(**values)


def read_latest_header(directory: Path) -> RunHeader | None:
    """Return the header of the partial checkpoint in ``directory``, else of the final one, else None."""
    for filename in (PARTIAL_CHECKPOINT, FINAL_CHECKPOINT):
        if (directory / filename).is_file():
            return RunHeader.read(directory / filename)
    return None


def compute_graph_hashes(graph: Graph) -> dict[str, str]:
    """Return a hash of each component of ``graph`` that decides a run's results. Checkpoints store them."""
    x = remove_appended_structure(graph).require_features()
    attributes = graph.attributes
    if sp.issparse(x):
        x.sum_duplicates()  # later SciPy calls do this in place, which must not change the hash
    components = {
        "features": [x.data, x.indices.astype("<i8"), x.indptr.astype("<i8")] if sp.issparse(x) else [x],
        "labels": [] if graph.y is None else [graph.y],
        "ids": [] if graph.ids is None else [np.frombuffer("\0".join(graph.ids).encode(), np.uint8)],
        "weights": [np.asarray(attributes["edge_weight"], "<f8")] if "edge_weight" in attributes else [],
        "split": [np.asarray(attributes[name]) for name in sorted(attributes) if name.endswith("_mask")],
    }
    return {"edges": graph.fingerprint} | {name: _hash_arrays(arrays) for name, arrays in components.items()}


def _hash_arrays(arrays: list[np.ndarray]) -> str:
    digest = xxhash.xxh3_128()
    for array in arrays:
        for chunk in split_row_chunks(array):
            digest.update(np.ascontiguousarray(chunk).data)
    return digest.hexdigest()
