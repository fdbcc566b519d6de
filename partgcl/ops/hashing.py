"""Counter-based random numbers. A value depends on its key and the seed alone, so padding does not change it."""

import torch
from torch import Tensor

_MAX_SEED = 2**62
_HASH_ROUNDS = 2
_HASH_SHIFT = 31
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_UNIFORM_BITS = 24  # the precision of float32


def draw_seed(device: torch.device) -> Tensor:
    """Return a scalar seed from torch's global generator of ``device``."""
    return torch.randint(_MAX_SEED, (), device=device)


def hash_keys(keys: Tensor, seed: Tensor | None = None) -> Tensor:
    """Return a pseudorandom int64 for each of the int64 ``keys``. Default ``seed``: a new one."""
    hashes = keys ^ (draw_seed(keys.device) if seed is None else seed)
    for _ in range(_HASH_ROUNDS):
        hashes.bitwise_xor_(hashes >> _HASH_SHIFT).mul_(_HASH_MULTIPLIER)
    return hashes


def draw_uniform(keys: Tensor, seed: Tensor | None = None) -> Tensor:
    """Return a float32 in [0, 1) for each of the int64 ``keys``. Default ``seed``: a new one."""
    high_bits = hash_keys(keys, seed).bitwise_right_shift_(64 - _UNIFORM_BITS)
    return high_bits.float().mul_(2.0**-_UNIFORM_BITS).add_(0.5)


def draw_permutation(size: int, device: torch.device, mask: Tensor | None = None) -> Tensor:
    """Return ``0..size-1`` in random order. The indices at which ``mask`` [size] is False come last."""
    hashes = hash_keys(torch.arange(size, device=device))
    if mask is not None:
        hashes.masked_fill_(~mask, torch.iinfo(torch.int64).max)
    return hashes.argsort()
