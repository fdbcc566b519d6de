"""A change to a batch's edges and features around a few sampled nodes, its *centers*."""

from dataclasses import dataclass

import torch
from torch import Tensor

from partgcl.ops.hashing import draw_uniform
from partgcl.ops.indexing import compact_on_host, encode_pairs
from partgcl.ops.sparse_matrix import Rows, SparseMatrix


@dataclass(frozen=True)
class Perturbation:
    """An augmentation of a batch. Node indices are local to the batch."""

    adjacency: SparseMatrix
    """The batch's inner edges [B, B] after the perturbation."""
    candidates: Tensor
    """The node indices [C] in the order in which they were sampled. The centers are a prefix of them."""
    is_center: Tensor
    """bool [B]."""
    mask_probability: float
    """The probability that a feature of a center is set to zero."""

    def mask_features(self, x: Rows) -> Rows:
        """Return a copy of ``x`` [B, F] in which each feature of each center is zero with ``mask_probability``."""
        if isinstance(x, SparseMatrix):
            entries = torch.arange(len(x.values), device=x.device)
            entries, rows, columns = compact_on_host(self.is_center.index_select(0, x.rows), entries, x.rows, x.columns)
            return x.with_values(
                x.values.index_copy(0, entries, x.values[entries] * self._sample_kept_features(rows, columns))
            )
        is_kept = self._sample_kept_features(self.candidates[:, None], torch.arange(x.size(1), device=x.device))
        return x.index_copy(0, self.candidates, x[self.candidates] * is_kept)

    def _sample_kept_features(self, rows: Tensor, columns: Tensor) -> Tensor:
        return (draw_uniform(encode_pairs(rows, columns)) >= self.mask_probability) | ~self.is_center[rows]
