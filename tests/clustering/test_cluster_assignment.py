"""Tests of the assignment of nodes to cluster centers."""

import math

import pytest
import torch

from partgcl.clustering.assignment import assign_to_centers, select_confident_nodes


@pytest.mark.parametrize("fraction", [0.001, 1 - 0.9, 0.5, 0.999])
def test_confident_nodes_have_lowest_uncertainty_as_defined_in_paper(fraction):
    z, centers = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)).split([33, 7])
    is_confident = select_confident_nodes(z, centers, fraction)
    uncertainty = ((z[:, None] - centers) ** 2).sum(dim=2).softmax(dim=1).amin(dim=1)
    assert is_confident.sum() == math.ceil(fraction * len(z))
    assert is_confident[uncertainty.argsort()[: is_confident.sum()]].all()


def test_margin_is_one_at_center_and_zero_at_boundary():
    _, margins = assign_to_centers(torch.tensor([[0.0], [1.0], [2.0]]), torch.tensor([[0.0], [4.0], [9.0]]))
    assert margins.tolist() == pytest.approx([1, 2 / 3, 0])
