"""Reads ``--partition-file``: an assignment written by another program, or a saved ``Partition``."""

import warnings
from pathlib import Path

import numpy as np

from partgcl.data.checks import to_int64_array
from partgcl.errors import InputError
from partgcl.partitioners.assignment import Partition

_ASSIGNMENT_SUFFIXES = (".npy", ".txt", ".csv")


def read_partition(path: Path) -> Partition | np.ndarray:
    """Read each node's part id [N] from a ``.npy``, ``.txt`` or ``.csv`` file, or a ``Partition`` from any other."""
    suffix = path.suffix.lower()
    if suffix not in _ASSIGNMENT_SUFFIXES:
        return Partition.load(path)
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # NumPy only warns about an empty file
            if suffix == ".npy":
                part_ids = np.load(path, allow_pickle=False)
            else:
                part_ids = np.loadtxt(path, encoding="utf-8-sig", quotechar='"')
    except (OSError, ValueError, EOFError, UserWarning) as error:
        raise InputError(
            f"{path} must contain each node's part id, one integer per line, with no header: {error}"
        ) from error
    return to_int64_array(str(path), part_ids)
