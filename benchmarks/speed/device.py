"""Checks and benchmarks the device path, and prints the tables of docs/gpu.md. It uses a GPU if there is one.

python benchmarks/speed/device.py --data ogbn-arxiv

The exit status is 1 if a test fails, a budget is exceeded, or a section raises an error or misses the time limit.
"""

import argparse
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import accuracy
import epochs
import sampling
import torch
from cases import Case
from support_modules import memory_profile
from table import HEADER

from partgcl.runtime.device import resolve_device

_ROOT = Path(__file__).resolve().parents[2]
_CPU_TESTS = ["tests/methods/test_fixed_shape.py", "tests/training/test_cuda_graph.py", "tests/losses/kernels"]
_GPU_TESTS = ["-m", "gpu"]
_GPU_TEST_PROCESSES = 6
_GPU_TIME_LIMIT_SECONDS = 450
_BUDGET_HEADER = "| Method | Nodes in the batch | Budget, MB | Peak, MB |\n|---|---|---|---|"

Section = Callable[[], Iterator[object]]


def run_tests(selection: list[str], timeout_seconds: float | None) -> Iterator[str]:
    """Yield pytest's summary line, or raise an error if a test fails."""
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", *selection],
        cwd=_ROOT,
        stdout=subprocess.PIPE,
        text=True,
        timeout=timeout_seconds,
    )
    if result.returncode:
        raise AssertionError(result.stdout)
    yield f"Tests: {result.stdout.splitlines()[-1]}"


def check_budget(case: Case, method_name: str, part_counts: list[int]) -> Iterator[str]:
    """Yield a row for a batch of each of ``part_counts`` parts, and raise an error if a peak exceeds its budget."""
    rows = memory_profile.measure_budgets(case.graph, method_name, case.partition, part_counts, case.device.type)
    for node_count, budget_bytes, peak_bytes in rows:
        yield memory_profile.format_budget_row(method_name, node_count, budget_bytes, peak_bytes)
        assert peak_bytes <= budget_bytes, f"{method_name} exceeds its budget"


def run_sections(sections: dict[str, Section], deadline: float) -> list[str]:
    """Print the lines of each section, and return the names of those that failed or could not start in time."""
    failures = []
    for name, section in sections.items():
        if time.monotonic() > deadline:
            failures.append(f"{name} (not started within the time limit)")
            continue
        try:
            for line in section():
                print(line, flush=True)
        except Exception:  # one failure must not hide the other results
            traceback.print_exc()
            failures.append(name)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="demo", help="any --data of partgcl, with labels")
    parser.add_argument("--partitions", type=int, help="default: one part per 169 nodes, and at least 100 parts")
    parser.add_argument("--q", type=int, default=20)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--tests", nargs="+", help="test paths; default: those of the device path")
    parser.add_argument("--full-batch-epochs", type=int, default=accuracy.FULL_BATCH_EPOCHS)
    arguments = parser.parse_args()
    start_time = time.monotonic()
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")  # PyG's calls to torch cause them
    device = resolve_device(arguments.device)
    is_gpu = device.type == "cuda"
    deadline = start_time + _GPU_TIME_LIMIT_SECONDS if is_gpu else float("inf")

    selection = arguments.tests or (_GPU_TESTS if is_gpu else _CPU_TESTS)
    if is_gpu and find_spec("xdist"):
        selection = [*selection, "-n", str(_GPU_TEST_PROCESSES)]
    timeout_seconds = _GPU_TIME_LIMIT_SECONDS / 3 if is_gpu else None
    failures = run_sections({"tests": partial(run_tests, selection, timeout_seconds)}, deadline)

    torch.manual_seed(0)
    case = Case(arguments.data, arguments.partitions, arguments.q, device)
    if is_gpu:
        torch.set_float32_matmul_precision("high")
    hardware = f"{torch.cuda.get_device_name()}, TF32" if is_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"\n{hardware}, torch {torch.__version__}; {case}\n\n{HEADER}")
    speed_sections: dict[str, Section] = {
        "sampling": lambda: iter([sampling.measure_epoch(case)]),
        "GCN": partial(epochs.measure_supervised, case, "gcn"),
        "HSCA": partial(epochs.measure_hsca, case),
        "DwGCL": partial(epochs.measure_dwgcl, case),
        "SUBLIME": partial(epochs.measure_sublime, case),
        "accuracy": partial(accuracy.measure_rows, case, arguments.full_batch_epochs),
    }
    failures += run_sections(speed_sections, deadline)

    print(f"\n{_BUDGET_HEADER}")
    part_counts = [case.q, case.num_parts] if is_gpu else [case.q]
    names = memory_profile.METHOD_SETTINGS
    failures += run_sections(
        {f"{name}'s budget": partial(check_budget, case, name, part_counts) for name in names}, deadline
    )

    print(f"\nTotal: {time.monotonic() - start_time:.0f} s")
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
