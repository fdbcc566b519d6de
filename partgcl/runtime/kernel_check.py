"""Compares a Triton kernel with its plain torch version before its first use in a process."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from partgcl.runtime.device import CPU, can_use_triton, is_capturing
from partgcl.runtime.progress import logger

_TOLERANCE = 2e-3  # of the relative L2 error, plus the rounding error of a result's dtype. It admits float16 operands


class Example(NamedTuple):
    """Tells an example function which implementation to run, and supplies the same random inputs to both."""

    use_kernel: bool
    device: torch.device
    generator: torch.Generator

    def draw_floats(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return values that are uniform from -1 to 1."""
        return (2 * torch.rand(shape, generator=self.generator, dtype=torch.float32) - 1).to(dtype).to(self.device)

    def draw_integers(self, stop: int, *shape: int) -> Tensor:
        """Return int64 values that are uniform in ``0..stop-1``."""
        return torch.randint(stop, shape, generator=self.generator).to(self.device)


class KernelCheck:
    """Decides whether a Triton kernel runs. After one mismatch or error, it stays disabled in this process.

    Args:
        name: The operation's name, for the log message.
        run_example: Takes an ``Example`` and the variant, and returns the results for a small input. It should
            import the kernel itself, so that an import error also counts as a failure.
    """

    def __init__(self, name: str, run_example: Callable[..., Sequence[Tensor]]) -> None:
        self._name = name
        self._run_example = run_example
        self._passed_variants: set[Hashable] = set()
        self._has_failed = False

    def can_run(self, tensor: Tensor, *variant: Hashable) -> bool:
        """Return whether the kernel supports ``tensor`` and has passed the comparison on its device.

        The comparison synchronizes, so it does not run during stream capture, where an unchecked kernel is refused.

        Args:
            tensor: The kernel's main operand.
            variant: The values that select a compiled form of the kernel. Each combination is compared once.
        """
        if self._has_failed or not can_use_triton(tensor):
            return False
        key = (tensor.device, variant)
        if key not in self._passed_variants and not is_capturing(tensor.device):
            # Grad mode, inference mode, autocast, saved tensor hooks and the default device are thread-local, so a
            # new thread has none of the caller's.
            with _allow_synchronization(tensor.device), ThreadPoolExecutor(max_workers=1) as executor:
                failure = executor.submit(self._find_failure, tensor.device, variant).result()
            if failure is None:
                self._passed_variants.add(key)
            else:
                self._has_failed = True
                logger.warning("The Triton kernel of %s is replaced by plain torch, because %s", self._name, failure)
        return key in self._passed_variants

    def _find_failure(self, device: torch.device, variant: Sequence[Hashable]) -> str | None:
        """Return why the kernel is unusable, or None. The plain version runs on the CPU, which never uses TF32."""
        try:
            # The caller may be autograd's thread for `device`, which cannot run a backward pass while it waits.
            with torch.autograd.set_multithreading_enabled(False):
                actual_results = self._run_example(Example(True, device, torch.Generator().manual_seed(0)), *variant)
                expected_results = self._run_example(Example(False, CPU, torch.Generator().manual_seed(0)), *variant)
            for index, (actual, expected) in enumerate(zip(actual_results, expected_results, strict=True)):
                if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                    return f"its result {index} has shape {list(actual.shape)} and dtype {actual.dtype}."
                error = _compute_relative_error(actual.detach(), expected.detach())
                if not error <= _TOLERANCE + torch.finfo(expected.dtype).eps:  # also true for NaN
                    return f"its result {index} has a relative error of {error:.2g}."
        except Exception as error:  # compilers and drivers have no common exception type
            return f"it raised {type(error).__name__}: {error}"
        return None


def _compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.cpu().double() - expected).norm() / expected.double().norm())


@contextmanager
def _allow_synchronization(device: torch.device) -> Iterator[None]:
    """Suspend ``torch.cuda.set_sync_debug_mode``, under which reading the results would count as a failure."""
    debug_mode = torch.cuda.get_sync_debug_mode() if device.type == "cuda" else 0
    if debug_mode:
        torch.cuda.set_sync_debug_mode(0)
    try:
        yield
    finally:
        if debug_mode:
            torch.cuda.set_sync_debug_mode(debug_mode)
