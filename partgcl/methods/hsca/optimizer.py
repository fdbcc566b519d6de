"""The optimizer of HSAN's reference code, which never zeroes its gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn


class GradientSummingAdam(torch.optim.Adam):
    """Adam on the sum of all gradients so far.

    Args:
        parameters: The parameters to update.
        gradient_sums: A module with one buffer for each parameter, in the same order, which holds its sum.
        learning_rate: Adam's learning rate.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], gradient_sums: nn.Module, learning_rate: float) -> None:
        super().__init__(parameters, learning_rate, fused=True)
        self._gradient_sums = gradient_sums

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Run ``closure``, in which Lightning computes the gradients, then add the earlier gradients and update."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for parameter, total in zip(self.param_groups[0]["params"], self._gradient_sums.buffers(), strict=True):
            if parameter.grad is not None:
                parameter.grad.copy_(total.add_(parameter.grad))
        super().step()
        return loss
