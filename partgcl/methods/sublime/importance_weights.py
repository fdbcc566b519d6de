"""Importance weights that correct for how rarely a batch holds a pair of nodes from two different parts."""

import numpy as np
import torch
from torch import Tensor, nn

from partgcl.nn.tables import DenseTable
from partgcl.ops.sparse_matrix import SparseMatrix
from partgcl.runtime.device import copy_to_device

_MAX_WEIGHT = 10.0  # with a larger weight, one pair would dominate a node's other neighbors


class PairImportanceWeights(nn.Module):
    """The inverse of the probability that a pair of nodes shares a batch, clipped at 10.

    Args:
        assignment: Each node's part [N].
        cooccurrence_probability: The probability that two given parts share a batch.
    """

    def __init__(self, assignment: np.ndarray, cooccurrence_probability: float) -> None:
        super().__init__()
        self.cooccurrence_probability = cooccurrence_probability
        self._parts = DenseTable(assignment.astype(np.int32))

    def forward(self, nodes: Tensor, matrix: SparseMatrix) -> Tensor:
        """Return a float32 weight [E] for each entry of ``matrix`` [B, B], whose rows are the global ``nodes`` [B]."""
        parts = copy_to_device(self._parts.pull(nodes.to(self._parts.device)), matrix.device)
        is_cut = parts.index_select(0, matrix.rows) != parts.index_select(0, matrix.columns)
        return torch.where(is_cut, 1 / max(self.cooccurrence_probability, 1 / _MAX_WEIGHT), 1.0)
