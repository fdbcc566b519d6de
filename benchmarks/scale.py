"""Times each stage of each method on the demo graph and on one ten times its size, with batches of the same size.

Partitioning is timed once, and shared by the methods.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

import partgcl
from partgcl.data import Graph
from partgcl.data.demo import demo_graph
from partgcl.data.split import Split
from partgcl.methods import METHODS, Output
from partgcl.runs.directory import write_run
from partgcl.runs.outputs import build_output_writers
from partgcl.training.config import RunConfig
from partgcl.training.fit import build_method
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

NODE_COUNT = 169_343
EDGE_COUNT = 1_250_000
PART_COUNT = 1000
PARTS_PER_BATCH = 20
WARMUP_SIZE_DIVISOR = 25
EXPORT_REPEATS = 3
METHOD_SETTINGS = {"sublime": {"task": "none"}, "dwgcl": {"warmup": 0}}


@contextmanager
def record_seconds(seconds_by_stage: dict[str, float], stage: str) -> Iterator[None]:
    """Store the duration of the ``with`` block under ``stage``."""
    start_time = time.perf_counter()
    yield
    seconds_by_stage[stage] = time.perf_counter() - start_time


def time_export(output: Output, split: Split | None) -> float:
    """Return the seconds that writing ``output`` takes. It is the minimum of several, because disk speed varies."""
    durations = []
    for _ in range(EXPORT_REPEATS):
        with tempfile.TemporaryDirectory() as directory:
            start_time = time.perf_counter()
            write_run(Path(directory), None, {}, build_output_writers(output, None, None, split))
            durations.append(time.perf_counter() - start_time)
    return min(durations)


@torch.no_grad()
def time_stages(graph: Graph, partition: partgcl.Partition, method_name: str) -> dict[str, float]:
    """Return the seconds of each stage.

    HSCA's epoch is the first after its warm-up, so it has pseudo-labels and includes their refresh. SUBLIME's
    inference includes its neighbor search.
    """
    seconds_by_stage: dict[str, float] = {}
    with record_seconds(seconds_by_stage, "preparation"):
        run_config = RunConfig(partitioner=partition, q=PARTS_PER_BATCH, device="cpu")
        method_config = METHODS[method_name](**METHOD_SETTINGS.get(method_name, {}))
        plan = Plan.make(graph, run_config, method_config)
        method = build_method(plan, partition)
        trainer = Trainer(method)

    warmup_steps = getattr(plan.method, "warmup_steps", 0)
    with record_seconds(seconds_by_stage, "epoch"):
        if warmup_steps:
            method.on_epoch_start(math.ceil(warmup_steps / plan.batches_per_epoch))
        trainer.train_epoch()

    with record_seconds(seconds_by_stage, "inference"):
        output = method.eval().compute_output(method.graph, fit=True)
    recall = method.get_metrics().get("export_recall")
    if recall:
        print(f"The search among {graph.num_nodes:,} nodes has a recall of {recall:.1%}.")

    seconds_by_stage["export"] = time_export(output, plan.split)
    return seconds_by_stage


def print_row(method_name: str, stage: str, small_seconds: float, large_seconds: float) -> None:
    ratio = large_seconds / small_seconds
    print(f"| {method_name} | {stage} | {small_seconds:.2f} | {large_seconds:.2f} | {ratio:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factor", type=int, default=10, help="the size of the large graph, relative to the small one")
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--repeats", type=int, default=1, help="the two sizes alternate; each stage reports its median")
    parser.add_argument("--cache", help="a cache directory for the partitions; a cached one is timed as it is read")
    parser.add_argument("--touch", type=float, default=0, help="GB to allocate and free first, if malloc retains them")
    arguments = parser.parse_args()
    np.ones(int(arguments.touch * 1e9), np.uint8)  # causes the page faults before anything is timed

    inputs = []
    partitioning_seconds: dict[str, float] = {}
    for size, factor in (("small", 1), ("large", arguments.factor)):
        graph = demo_graph(factor * NODE_COUNT, factor * EDGE_COUNT)
        with record_seconds(partitioning_seconds, size):
            partition = partgcl.partition(graph, factor * PART_COUNT, cache_dir=arguments.cache)
        inputs.append((graph, partition))
    print(f"| Method | Stage | Seconds | At {arguments.factor} times the size | Ratio |")
    print_row("all", "partitioning", partitioning_seconds["small"], partitioning_seconds["large"])

    warmup_graph = demo_graph(NODE_COUNT // WARMUP_SIZE_DIVISOR, EDGE_COUNT // WARMUP_SIZE_DIVISOR)
    for name in arguments.methods:
        warmup_partition = partgcl.partition(warmup_graph, PART_COUNT // WARMUP_SIZE_DIVISOR)
        time_stages(warmup_graph, warmup_partition, name)  # loads the libraries and the compiled kernels
        rounds = [
            [time_stages(graph, partition, name) for graph, partition in inputs] for _ in range(arguments.repeats)
        ]
        for stage in rounds[0][0]:
            median_seconds = np.median([(small[stage], large[stage]) for small, large in rounds], axis=0)
            print_row(name, stage, *median_seconds)


if __name__ == "__main__":
    main()
