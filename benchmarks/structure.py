"""Compares SUBLIME's graph with its two baselines by a GCN's mean test accuracy.

python benchmarks/structure.py cora.npz wine --config examples/sublime-paper-cora-refine.toml --set partitions=80
"""

import argparse
import time
import tomllib
from pathlib import Path

import numpy as np

import partgcl


def get_test_accuracies(model: partgcl.SUBLIME) -> list[float]:
    """Return the test accuracy in percent on each baseline's graph, and then on the learned graph."""
    return [100 * scores["test_acc"] for scores in (*model.baseline_scores_.values(), model.scores_)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--set", nargs="*", default=[], help="TOML settings that override --config")
    arguments = parser.parse_args()
    settings = tomllib.loads(arguments.config.read_text()) if arguments.config else {}
    settings |= tomllib.loads("\n".join(arguments.set))
    settings.pop("method", None)

    print("| Graph | Given or plain neighbours | Untrained | SUBLIME | Seconds |")
    for source in arguments.graphs:
        data = partgcl.load(source, sparse=True)
        start_time = time.perf_counter()
        accuracies = np.array(
            [get_test_accuracies(partgcl.SUBLIME(**settings, seed=seed).fit(data)) for seed in range(arguments.seeds)]
        )
        seconds_per_seed = (time.perf_counter() - start_time) / arguments.seeds
        cells = [f"{column.mean():.2f} ± {column.std():.2f}" for column in accuracies.T]
        print(f"| {Path(source).stem} | {' | '.join(cells)} | {seconds_per_seed:.0f} |", flush=True)


if __name__ == "__main__":
    main()
