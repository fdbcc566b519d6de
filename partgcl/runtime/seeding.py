"""Seeds random number generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def fork_seeded_rng(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch on the CPU and on ``device``, and restore the caller's random state on exit."""
    cuda_devices = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cuda_devices):
        torch.default_generator.manual_seed(seed)
        for cuda_device in cuda_devices:
            with torch.cuda.device(cuda_device):
                torch.cuda.manual_seed(seed)
        yield


def create_numpy_generator() -> np.random.Generator:
    """Return a NumPy generator that is seeded from torch's, so that one seed decides both."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
