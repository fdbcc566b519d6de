"""Tests of one optimizer step with a replaced gradient function."""

import pytest
import torch
from torch_geometric.data import Data

from partgcl.training.step import BatchLoss, run_step


@pytest.mark.parametrize(("weight", "expected_value", "expected_loss_count"), [(3, -2, 1), (0, 0, 0)])
def test_step_applies_the_given_gradients_unless_the_weight_is_zero(weight, expected_value, expected_loss_count):
    module = torch.nn.ParameterList([torch.zeros(())])

    def compute_gradients(batch):
        module[0].grad = torch.tensor(2.0)
        return BatchLoss(torch.empty((), device="meta"), weight)  # reading this loss on the host would raise

    losses = run_step(module, Data(), compute_gradients, [torch.optim.SGD(module.parameters(), lr=1)])
    assert module[0].item() == expected_value
    assert len(losses) == expected_loss_count
