"""Tests of propagation with a sparse adjacency."""

from unittest import mock

import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from support.code_paths import DEVICE_CODE_PATHS, select_code_path
from support.helpers import draw_multigraph

from partgcl.ops import propagation
from partgcl.ops.normalization import ROW_STOCHASTIC, SYMMETRIC, normalize_adjacency
from partgcl.ops.propagation import propagate


@given(draw_multigraph())
def test_propagation_matches_dense_matrix_power(case):
    graph, part_count = case
    hop_count = part_count % 4
    adjacency = torch.tensor(graph.adjacency.toarray()) + torch.eye(graph.num_nodes)
    degree = adjacency.sum(dim=1)
    x = torch.arange(2.0 * graph.num_nodes).view(-1, 2)
    for normalization, dense_matrix in (
        (SYMMETRIC, adjacency / (degree[:, None] * degree).sqrt()),
        (ROW_STOCHASTIC, adjacency / degree[:, None]),
    ):
        matrix = normalize_adjacency(graph.adjacency, normalization)
        torch.testing.assert_close(propagate(matrix, x, hop_count), dense_matrix.matrix_power(hop_count) @ x)


@pytest.mark.parametrize("code_path", DEVICE_CODE_PATHS)
def test_portable_propagation_matches_host_and_copies_the_matrix_once(code_path, use_portable_kernels):
    matrix = sp.random_array((40, 40), density=0.05, rng=0, dtype="float32").tocsr()  # has empty rows
    x = torch.randn(3, 40, generator=torch.Generator().manual_seed(0)).T
    expected = propagate(matrix, x, 3)
    device = select_code_path(code_path, use_portable_kernels)
    with mock.patch.object(propagation, "to_sparse_tensor", wraps=propagation.to_sparse_tensor) as convert:
        actual = propagate(matrix, x.to(device), 3)
    convert.assert_called_once_with(matrix, actual.device)
    torch.testing.assert_close(actual.cpu(), expected)
