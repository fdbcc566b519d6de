"""Validation and normalization of the two views of a contrastive loss."""

import torch
from torch import Tensor

from partgcl.errors import InputError

MIN_NORM = 1e-12
"""A row whose L2 norm does not exceed this value is treated as a zero row and is not scaled."""


def l2_normalize(z: Tensor) -> Tensor:
    """Scale the last axis of ``z`` to unit L2 norm. A zero row stays zero and has a bounded gradient."""
    norm = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
    return z / torch.where(norm > MIN_NORM, norm, 1.0)


def check_views(z1: Tensor, z2: Tensor, min_rows: int) -> None:
    """Raise ``InputError`` unless ``z1`` and ``z2`` have the same shape [B, D] with ``B >= min_rows``."""
    if z1.dim() != 2 or z1.shape != z2.shape or len(z1) < min_rows:
        raise InputError(
            f"z1 and z2 must have the same shape [B, D] with B >= {min_rows}, "
            f"but their shapes are {list(z1.shape)} and {list(z2.shape)}."
        )
