"""Times each command with its default settings, beside the imports that every PyG program needs."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases import Case
from measure import measure_seconds
from table import Row

from partgcl.methods import METHODS

_IMPORT_REPEATS = 3


def _time_python(directory: Path, *arguments: str) -> float:
    """Return the seconds of one interpreter run, with ``directory`` as its working and cache directory."""
    command = [sys.executable, *arguments]
    environment = os.environ | {"PARTGCL_CACHE": str(directory)}
    return measure_seconds(
        lambda: subprocess.run(command, cwd=directory, env=environment, check=True, stdout=subprocess.DEVNULL)
    )


def _summarize_run(run_directory: Path) -> str:
    """Return the peak memory and the main score of a training run, or "" if ``run_directory`` holds none."""
    path = run_directory / "metrics.json"
    if not path.is_file():
        return ""
    metrics = json.loads(path.read_text())
    score_name = "nmi" if "nmi" in metrics["final"] else "test_acc"
    scores = f"{score_name} {metrics['final'][score_name]:.3f}, baseline {metrics['baseline'][score_name]:.3f}"
    return f"{metrics['peak_memory_mb']:,.0f} MB; {scores}"


def measure_rows(case: Case) -> Iterator[Row]:
    """Run each command once. Numba's kernels are cached by any earlier run; the partition is not cached."""
    flags_by_command = {
        "info": "--data graph.npz",
        "partition": f"--data graph.npz --partitions {case.num_parts} --no-cache",
        "convert": "--data graph.npz --out store --no-cache",
        **{f"train --method {name}": f"--data graph.npz --out {name} --no-cache" for name in METHODS},
        "predict": "hsca --data graph.npz",
        "report": " ".join(METHODS),
    }
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        case.save_graph(directory / "graph.npz")
        import_seconds = statistics.median(
            _time_python(directory, "-c", "import torch, torch_geometric") for _ in range(_IMPORT_REPEATS)
        )
        for command, flags in flags_by_command.items():
            seconds = _time_python(directory, "-m", "partgcl", *command.split(), *flags.split())
            notes = _summarize_run(directory / command.split()[-1])  # a run directory has its method's name
            yield Row(f"`partgcl {command}`", "importing torch and PyG", import_seconds, seconds, notes=notes)
