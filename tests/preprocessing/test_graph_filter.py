"""Tests of the polynomial graph filters."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from hypothesis import given
from support.helpers import draw_multigraph

from partgcl.preprocessing.graph_filter import (
    HOP_RANGES,
    apply_polynomial_filter,
    build_diffusion_matrix,
    filter_at_two_depths,
)


@given(draw_multigraph())
def test_two_depth_filter_matches_dense_definition(case):
    graph, part_count = case
    decay = part_count % 3 / 2
    matrix = torch.tensor(graph.adjacency.toarray()) + torch.eye(graph.num_nodes)
    for _ in range(2):
        matrix = matrix / torch.outer(matrix.sum(dim=1), matrix.sum(dim=1)).sqrt()
    x = torch.arange(1.0, 2 * graph.num_nodes + 1).view(-1, 2)

    def apply_dense_filter(hops):
        return F.normalize(sum(decay ** (hop - hops.start) * matrix.matrix_power(hop) @ x for hop in hops))

    shallow_hops, deep_hops = HOP_RANGES
    expected = torch.cat([apply_dense_filter(shallow_hops), decay * apply_dense_filter(deep_hops)], dim=1)
    actual = filter_at_two_depths(build_diffusion_matrix(graph.adjacency), x, decay)
    torch.testing.assert_close(actual, expected)


def test_polynomial_filter_is_weighted_sum_of_matrix_powers():
    matrix = sp.random_array((30, 30), density=0.2, rng=0, dtype=np.float32).tocsr()
    x = torch.randn(30, 3, generator=torch.Generator().manual_seed(0))
    expected = 0.5 * x + 2 * torch.from_numpy(matrix.toarray()).matrix_power(2) @ x
    torch.testing.assert_close(apply_polynomial_filter(matrix, x, [0.5, 0, 2]), expected)
