"""Times every code path beside its peer and its lower bound (the floor), and prints a table for each graph.

python benchmarks/speed --data small words hubs isolated cora.npz --only sampling losses
"""

import argparse
import warnings
from importlib import import_module

import torch
from cases import GRAPH_GENERATORS, Case
from lower_bound import measure_copy_bandwidth, measure_peak_flops
from table import HEADER

BENCHMARKS = ("reading", "partitioning", "sampling", "losses", "epochs", "inference", "commands", "clustering")
"""The modules of this directory that define ``measure_rows(case)``."""
CUDA_BENCHMARKS = ("sampling", "losses", "epochs")


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/speed", description=__doc__)
    parser.add_argument(
        "--data", nargs="+", default=[*GRAPH_GENERATORS, "demo"], help="generated graphs, or any --data of partgcl"
    )
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--partitions", type=int, help="default: one part per 169 nodes, and at least 100 parts")
    parser.add_argument("--q", type=int, default=20)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda times only sampling, losses, epochs"
    )
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")  # PyG's calls to torch cause them

    print(
        f"torch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}; "
        f"products {measure_peak_flops() / 1e9:.0f} GFLOP/s, copies {measure_copy_bandwidth() / 1e9:.1f} GB/s"
    )
    benchmarks = arguments.only
    if device.type == "cuda":
        print(f"{torch.cuda.get_device_name()}, with TF32 on both sides")
        torch.set_float32_matmul_precision("high")
        benchmarks = [name for name in benchmarks if name in CUDA_BENCHMARKS]

    for source in arguments.data:
        torch.manual_seed(0)
        case = Case(source, arguments.partitions, arguments.q, device)
        print(f"\n{case}\n\n{HEADER}")
        for name in benchmarks:
            for row in import_module(name).measure_rows(case):
                print(row, flush=True)


if __name__ == "__main__":
    main()
