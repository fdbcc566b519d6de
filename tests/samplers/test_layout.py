"""Tests of the renumbering of a graph by part."""

import numpy as np
import torch

from partgcl.samplers.layout import build_layout


def test_int32_inputs_give_the_layout_of_int64_inputs():
    node_count = 70_000  # two positions need more than 32 bits
    rng = np.random.default_rng(0)
    edge_index = rng.integers(node_count, size=(2, 1000))
    assignment = rng.integers(5, size=node_count)
    actual = build_layout(edge_index.astype(np.int32), assignment.astype(np.int32), 5, "csr")
    expected = build_layout(edge_index, assignment, 5, "csr")
    for name in ("indptr", "index", "partptr", "node_perm", "edge_perm"):
        torch.testing.assert_close(getattr(actual, name), getattr(expected, name))
