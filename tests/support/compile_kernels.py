"""Compiles the Triton kernels without a GPU, and prints the result of each compilation as a line of JSON.

Usage: ``python compile_kernels.py [--all-tile-shapes] CAPABILITY...``, with ``TRITON_INTERPRET`` unset. It calls
the package's own launch functions, so each kernel gets the argument types and the options that it gets on a GPU.
"""

import argparse
import json
from functools import partialmethod
from typing import NamedTuple

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from partgcl.losses.kernels.hard_sample import launch_block_kernel
from partgcl.losses.kernels.ntxent import launch_backward_kernel, launch_forward_kernels
from partgcl.ops.kernels.coo_matmul import launch_dots_kernel, launch_multiply_kernel

WARP_SIZE = 32


class CompileOnlyDriver(NamedTuple):
    """The part of Triton's driver that compilation needs."""

    capability: int

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, WARP_SIZE)

    def get_current_device(self):
        return self.capability  # Triton caches the target per device

    def get_current_stream(self, device):
        return 0


def compile_without_launch(kernel, run, *arguments, **options):
    compiled = run(kernel, *arguments, **{**options, "warmup": True})
    result = {
        "name": compiled.name,
        "capability": compiled.metadata.target.arch,
        "shared_bytes": compiled.metadata.shared,
        "binary_bytes": len(compiled.asm["cubin"]),
    }
    print(json.dumps(result))


def launch_kernels(nt_xent_variants, coo_widths):
    count = torch.tensor(8)
    indices = torch.arange(8)
    values = torch.ones(8)
    launch_block_kernel(
        torch.ones(8, 16), indices, indices > 3, values, values[0], values[0], count, count, 0, 2.0, 1.0, 2.0, True
    )
    for width, use_float16 in nt_xent_variants:
        z = torch.ones(8, width)
        _, normalized, denominators = launch_forward_kernels(z, z, count, 1.0, 1.0, use_float16)
        launch_backward_kernel(z, z, count, normalized, denominators, values[0], 1.0, 1.0)
    for width in coo_widths:
        x = torch.ones(8, width)
        launch_multiply_kernel(indices, indices, values, x, len(x))
        launch_dots_kernel(indices, indices, x, x)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("capabilities", type=int, nargs="+")
    parser.add_argument("--all-tile-shapes", action="store_true")
    arguments = parser.parse_args()
    JITFunction.run = partialmethod(compile_without_launch, JITFunction.run)
    for capability in arguments.capabilities:
        driver.set_active(CompileOnlyDriver(capability))
        if arguments.all_tile_shapes:
            widths = [3, 32, 64, 100, 256]
            launch_kernels([(width, use_float16) for width in widths for use_float16 in (False, True)], [1, *widths])
        else:
            launch_kernels([(32, True)], [64])


if __name__ == "__main__":
    main()
