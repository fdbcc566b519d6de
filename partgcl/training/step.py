"""One optimizer step, in one process or several."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch_geometric.data import Data

from partgcl.methods.base import Method
from partgcl.runtime.device import enable_tf32
from partgcl.runtime.distributed import SINGLE_PROCESS, DistributedContext
from partgcl.training.synchronization import synchronize_step


class BatchLoss(NamedTuple):
    """A batch's detached loss, and its weight in the epoch's mean."""

    loss: Tensor
    weight: int


GradientFn: TypeAlias = Callable[[Data], BatchLoss]
"""Returns a batch's loss, and sets each parameter's ``grad`` to that loss's gradient, or to None if there is none."""


def compute_eager_gradients(method: Method, batch: Data) -> BatchLoss:
    """Run the forward and backward passes. With ``method`` bound, this is a ``GradientFn``.

    The host waits for the device only if ``batch.loss_weight`` is a tensor on that device.
    """
    return BatchLoss(backpropagate(method, lambda: method.compute_loss(batch)), get_batch_weight(batch))


def backpropagate(method: Method, compute_loss: Callable[[], Tensor]) -> Tensor:
    """Replace the gradients of ``method`` by those of ``compute_loss()``, and return that loss, detached."""
    method.zero_grad()
    with torch.enable_grad(), enable_tf32(method.context.device):
        loss = compute_loss()
        loss.backward()
    return loss.detach()


def get_batch_weight(batch: Data) -> int:
    return int(batch.get("loss_weight", 1))


def run_step(
    method: Method,
    batch: Data | None,
    compute_gradients: GradientFn,
    optimizers: Sequence[Optimizer],
    distributed: DistributedContext = SINGLE_PROCESS,
) -> list[BatchLoss]:
    """Update the weights from one batch in each process.

    Args:
        method: The method, in training mode.
        batch: This process's batch, or None if it has none in this step.
        compute_gradients: Runs the forward and backward passes of ``method``.
        optimizers: The method's optimizers.
        distributed: The processes that share the step.

    Returns:
        The losses of all processes whose batch has a positive weight.
    """
    local = BatchLoss(torch.empty(0), 0) if batch is None else compute_gradients(batch)
    if not local.weight:
        method.zero_grad()  # optimizers skip parameters without a gradient

    losses = [local]
    if distributed.is_distributed:
        losses_and_weights = synchronize_step(method, local.loss, local.weight, method.context.device, distributed)
        losses = [BatchLoss(loss, weight) for loss, weight in losses_and_weights]
    for optimizer in optimizers:
        optimizer.step()
    return [batch_loss for batch_loss in losses if batch_loss.weight]
