"""Compares a loss on the GPU with a reference on the CPU."""

import numpy as np
import torch

GPU = torch.device("cuda")

_GRAD_OUTPUT = 3  # not 1, so that a backward pass that ignores its incoming gradient fails the comparison


def compute_relative_errors(loss_fn, reference_fn, views, device=GPU):
    """Return the relative L2 errors of a loss and of its gradient for each view.

    Args:
        loss_fn: Evaluated on float32 copies of ``views`` on ``device``.
        reference_fn: Evaluated on ``views``.
        views: Two float64 CPU tensors [B, D] that require a gradient.
        device: The GPU, or the CPU if Triton's interpreter runs the kernels.
    """
    gpu_views = [view.detach().float().to(device).requires_grad_() for view in views]
    actual_loss = _GRAD_OUTPUT * loss_fn(*gpu_views)
    expected_loss = _GRAD_OUTPUT * reference_fn(*views)
    actual_results = [actual_loss.detach(), *torch.autograd.grad(actual_loss, gpu_views)]
    expected_results = [expected_loss.detach(), *torch.autograd.grad(expected_loss, views)]
    pairs = zip(actual_results, expected_results, strict=True)
    return np.array([float((actual.cpu() - expected).norm() / expected.norm()) for actual, expected in pairs])


def move_tensors(arguments, device):
    """Return the dictionary of tensors ``arguments`` on ``device``."""
    return {name: tensor.to(device) for name, tensor in arguments.items()}
