"""Compares supervised settings by mean test accuracy. Each --run is a row: TOML settings, separated by spaces.

python benchmarks/classification.py cora.npz --set partitions=100 q=4 --run 'cut_edges="drop"' 'partitions=1 q=1'
"""

import argparse
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from partgcl.data import Graph, read_graph
from partgcl.methods import SupervisedConfig
from partgcl.training.config import RunConfig, build_configs
from partgcl.training.fit import fit
from partgcl.training.plan import Plan


def run_trial(graph: Graph, settings: dict[str, Any]) -> tuple[float, float, int, float]:
    """Train once, and return the validation accuracy, the test accuracy, the best epoch and the seconds."""
    start_time = time.perf_counter()
    plan = Plan.make(graph, *build_configs(settings, RunConfig, SupervisedConfig))
    result = fit(plan, plan.compute_partition())
    scores = plan.task.score(result.output)
    return scores["val_acc"], scores["test_acc"], result.best_epoch, time.perf_counter() - start_time


def format_cells(trials: list[tuple[float, float, int, float]]) -> str:
    """Return the means over ``trials``, with the standard deviation of the test accuracy."""
    val_accuracy, test_accuracy, best_epoch, seconds = np.mean(trials, axis=0)
    _, test_std, _, _ = np.std(trials, axis=0)
    test_cell = f"{100 * test_accuracy:.2f} ± {100 * test_std:.2f}"
    return f"{100 * val_accuracy:.2f} | {test_cell} | {best_epoch:.0f} | {seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--set", nargs="*", default=[], help="TOML settings for every row")
    parser.add_argument("--run", nargs="+", default=[""], help="the TOML settings of each row")
    arguments = parser.parse_args()
    common_settings = tomllib.loads("\n".join(arguments.set))

    print("| Graph | Settings | Validation | Test | Kept epoch | Seconds |")
    for source in arguments.graphs:
        graph = read_graph(source)
        for row_settings in arguments.run:
            settings = common_settings | tomllib.loads("\n".join(row_settings.split()))
            trials = [run_trial(graph, settings | {"seed": seed}) for seed in arguments.seeds]
            print(f"| {Path(source).stem} | {row_settings} | {format_cells(trials)} |", flush=True)


if __name__ == "__main__":
    main()
