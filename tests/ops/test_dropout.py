"""Tests of feature dropout and edge dropout."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import make_path_edges

from partgcl.data import Graph
from partgcl.ops.dropout import drop_edges, drop_entries, relu_dropout_
from partgcl.ops.sparse_matrix import SparseMatrix

PATH = SparseMatrix.from_scipy(Graph(make_path_edges(2000).numpy()).adjacency)


@pytest.mark.parametrize("drop_probability", [0.1, 0.5])
def test_relu_dropout_drops_fraction_of_positive_values_and_preserves_their_mean(drop_probability):
    torch.manual_seed(0)
    negative_count = 301
    x = torch.ones(333, 602).index_fill(1, torch.arange(negative_count), -1).requires_grad_()
    output = relu_dropout_(x.clone().T, drop_probability)
    assert not output[:negative_count].any()
    assert (output[negative_count:] == 0).float().mean().item() == pytest.approx(drop_probability, abs=0.01)
    assert output[negative_count:].mean().item() == pytest.approx(1, abs=0.02)
    assert torch.equal(torch.autograd.grad(output.sum(), x)[0].T, output)
    assert not torch.equal(relu_dropout_(x.clone().T, drop_probability), output)


@given(seed=st.integers(0, 1000))
def test_both_directions_of_an_edge_are_dropped_together(seed):
    torch.manual_seed(seed)
    dropped = drop_edges(PATH, 0.3).to_scipy()
    assert (dropped != dropped.T).nnz == 0
    assert dropped.sum() / len(PATH.values) == pytest.approx(0.7, abs=0.06)


def test_drop_entries_preserves_mean_and_does_not_modify_input():
    torch.manual_seed(0)
    adjacency = SparseMatrix.from_scipy(sp.csr_array(np.ones((100, 100), np.float32)))
    dropped = drop_entries(adjacency, 0.8).to_scipy().toarray()
    assert np.unique(dropped).tolist() == [0, 1.25]
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    assert (adjacency.values == 1).all()
