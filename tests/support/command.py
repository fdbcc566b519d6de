"""Inputs and file helpers for tests that run the ``partgcl`` command."""

import io
import logging
import runpy
import sys
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np

from partgcl.cli.main import main
from partgcl.runs.archive import PARTIAL_CHECKPOINT
from support.helpers import ROOT, make_planted_graph

GRAPH = make_planted_graph(300)
FAST_FLAGS = ["--partitions", "10", "--q", "5", "--epochs", "2", "--width", "8", "--kmeans-starts", "2"]

_HEADER_ONLY_MAX_BYTES = 9000  # a larger partial checkpoint also holds the trainer's state
_POLL_INTERVAL_SECONDS = 0.01


def save_graph(name="g.npz", **changes):
    """Write ``GRAPH`` to the file ``name``, and return ``name``. ``changes`` replace arrays; None omits one."""
    arrays = {"edge_index": GRAPH.edge_index, "x": GRAPH.x, "y": GRAPH.y} | changes
    np.savez(name, **{key: value for key, value in arrays.items() if value is not None})
    return name


def run_train_command(*flags, **changes):
    """Run a short ``partgcl train`` on ``save_graph(**changes)`` in this process, and return its exit status."""
    return main(["train", "--data", save_graph(**changes), *FAST_FLAGS, "--no-report", *flags])


def read_directory_contents(directory):
    """Return the bytes of each file in ``directory``, by file name in sorted order."""
    return {path.name: path.read_bytes() for path in sorted(Path(directory).iterdir())}


def wait_for_trainer_checkpoint(process, directory):
    """Block until ``process`` has checkpointed the trainer's state in ``directory``, or has exited."""
    path = Path(directory, PARTIAL_CHECKPOINT)
    while process.poll() is None:
        if path.exists() and path.stat().st_size > _HEADER_ONLY_MAX_BYTES:
            return
        time.sleep(_POLL_INTERVAL_SECONDS)


def run_benchmark_script(relative_path, *arguments):
    """Return the output of a script in ``benchmarks``. It runs in this process, which has imported torch already."""
    path = str(ROOT / "benchmarks" / relative_path)
    logger = logging.getLogger("partgcl")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.enter_context(patch.object(sys, "argv", [path, *map(str, arguments)]))
        output = stack.enter_context(redirect_stdout(io.StringIO()))
        runpy.run_path(path, run_name="__main__")
    return output.getvalue()
