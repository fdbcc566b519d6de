"""``Partition``: an assignment of a graph's nodes to parts."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from partgcl.data import Graph
from partgcl.data.checks import to_int64_array
from partgcl.errors import InputError, make_version_error
from partgcl.runtime.files import read_arrays, write_atomically

FORMAT_VERSION = 1
# The keys of a partition file. They are part of the file format, and do not follow the field names of Partition.
_STORED_KEYS = ("partition_format", "assignment", "num_parts", "edge_cut", "fingerprint", "settings")


def check_assignment(values: Any, num_nodes: int, num_parts: int) -> np.ndarray:
    """Return ``values`` as an int64 array [N] of part ids.

    Raises:
        InputError: ``values`` is not ``num_nodes`` integers from 0 to ``num_parts - 1``.
    """
    assignment = to_int64_array("The assignment", values)
    if assignment.shape != (num_nodes,):
        raise InputError(f"The assignment has shape {list(assignment.shape)}, but the graph has {num_nodes:,} nodes.")
    if assignment.min() < 0 or assignment.max() >= num_parts:
        raise InputError(
            f"The assignment has part ids from {assignment.min()} to {assignment.max()}, "
            f"but {num_parts} parts are numbered 0 to {num_parts - 1}."
        )
    return assignment


@dataclass(frozen=True, eq=False, repr=False)
class Partition:
    """An immutable assignment of a graph's nodes to parts."""

    assignment: np.ndarray
    """Each node's part id: read-only int64 [N]."""
    num_parts: int
    """The number of parts, P."""
    edge_cut: float
    """The fraction of undirected edges, excluding self-loops and duplicates, with endpoints in different parts."""
    fingerprint: str
    """The hash of the partitioned graph."""
    settings: str = ""
    """The partitioner's settings, as JSON."""

    def __post_init__(self) -> None:
        assignment = np.array(self.assignment, dtype=np.int64)
        assignment.flags.writeable = False
        object.__setattr__(self, "assignment", assignment)

    @classmethod
    def of(cls, graph: Graph, assignment: Any, num_parts: int, settings: str = "") -> Self:
        """Create a partition of ``graph``: validate ``assignment`` [N] and compute its edge cut."""
        part_ids = check_assignment(assignment, graph.num_nodes, num_parts)
        return cls(
            assignment=part_ids,
            num_parts=int(num_parts),
            edge_cut=graph.compute_cut_fraction(part_ids),
            fingerprint=graph.fingerprint,
            settings=settings,
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each part: read-only int64 [P]."""
        sizes = np.bincount(self.assignment, minlength=self.num_parts)
        sizes.flags.writeable = False
        return sizes

    def chance_together(self, q: int) -> float:
        """Return the probability that two given parts are in the same batch in an epoch, with ``q`` parts per batch."""
        if self.num_parts <= 1:
            return 1.0
        full_batch_count, remainder = divmod(self.num_parts, q)
        same_batch_pair_count = full_batch_count * q * (q - 1) + remainder * (remainder - 1)
        return same_batch_pair_count / (self.num_parts * (self.num_parts - 1))

    def edges_seen(self, q: int) -> float:
        """Return the expected fraction of edges that are in some batch of an epoch, with ``q`` parts per batch."""
        return 1 - self.edge_cut * (1 - self.chance_together(q))

    def check_fits(self, graph: Graph, num_parts: int | None, name: str) -> None:
        """Raise ``InputError`` unless this partition matches ``graph`` and, if it is not None, ``num_parts``.

        ``name`` identifies the partition in the error message.
        """
        if self.fingerprint != graph.fingerprint or len(self.assignment) != graph.num_nodes:
            raise InputError(
                f"{name} was made for another graph ({len(self.assignment):,} nodes): it does not match the nodes "
                f"and edges of this graph ({graph.num_nodes:,} nodes). Run `partgcl partition` again."
            )
        if num_parts not in (None, self.num_parts):
            raise InputError(f"{name} has {self.num_parts:,} parts, but partitions is {num_parts:,}.")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the partition to ``path`` atomically, as a ``.npz`` archive without pickled objects."""
        with write_atomically(Path(path)) as file:
            np.savez(
                file,
                partition_format=FORMAT_VERSION,
                assignment=self.assignment.astype(np.int32),
                num_parts=self.num_parts,
                edge_cut=self.edge_cut,
                fingerprint=self.fingerprint,
                settings=self.settings,
            )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file written by ``save`` or ``partgcl partition --out``.

        Raises ``InputError`` if the file is corrupt, has a newer format version, or has a missing or unknown key.
        """
        arrays = read_arrays(Path(path))
        try:
            # A newer format may have other keys, so its version error takes precedence.
            version = int(arrays.get("partition_format", FORMAT_VERSION))
            if version <= FORMAT_VERSION:
                _check_stored_keys(arrays)
                num_parts = int(arrays["num_parts"])
                num_nodes = len(arrays["assignment"])
                return cls(
                    assignment=check_assignment(arrays["assignment"], num_nodes, min(num_parts, num_nodes)),
                    num_parts=num_parts,
                    edge_cut=float(arrays["edge_cut"]),
                    fingerprint=str(arrays["fingerprint"]),
                    settings=str(arrays["settings"]),
                )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a partition file: {str(error).rstrip('.')}. Create one with `partgcl partition --out`."
            ) from error
        raise make_version_error(path, "partition", version, FORMAT_VERSION)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Partition)
            and self.num_parts == other.num_parts
            and self.fingerprint == other.fingerprint
            and np.array_equal(self.assignment, other.assignment)
        )

    def __hash__(self) -> int:
        return hash((self.num_parts, self.fingerprint))

    def __repr__(self) -> str:
        return f"Partition(nodes={len(self.assignment)}, num_parts={self.num_parts}, edge_cut={self.edge_cut:.3f})"


def _check_stored_keys(keys: Collection[str]) -> None:
    """Raise ``ValueError`` unless ``keys`` are exactly the keys of a partition file."""
    missing_keys = [key for key in _STORED_KEYS if key not in keys]
    if missing_keys:
        raise ValueError(f"missing keys {missing_keys}")
    unknown_keys = [key for key in keys if key not in _STORED_KEYS]
    if unknown_keys:
        raise ValueError(f"unknown keys {unknown_keys}")
