"""Measures the peak memory of each method's training step at the minimum budget, for growing batches.

The budget is the smallest that the run accepts. Memory is the peak of torch's allocations plus that of NumPy's,
including the weights and Adam's moments. On a GPU it is ``torch.cuda.max_memory_allocated`` over a fit of two epochs.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import partgcl
from partgcl.data import read_graph
from partgcl.methods import METHODS

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # the profiler is shared with the tests
memory_profile = import_module("support.memory_profile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo")
    parser.add_argument("--partitions", type=int, default=1000)
    parser.add_argument("--q", type=int, nargs="+", default=[20, 80, 296])
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    graph = read_graph(arguments.data)
    partition = partgcl.partition(graph, arguments.partitions)

    print("| Method | Nodes in the batch | Budget, MB | Peak, MB |")
    for name in arguments.methods:
        for row in memory_profile.measure_budgets(graph, name, partition, arguments.q, arguments.device):
            print(memory_profile.format_budget_row(name, *row), flush=True)


if __name__ == "__main__":
    main()
