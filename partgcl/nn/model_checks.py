"""Checks that a custom PyG model works on batches."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from partgcl.errors import InputError


def check_model(model: nn.Module, weighted_batch: Data | None = None) -> None:
    """Raise ``InputError`` if a model would silently give wrong results on batches.

    Args:
        model: No layer may have ``cached=True``, because it would reuse the edges of its first batch.
        weighted_batch: A batch with ``x``, ``edge_index`` and ``edge_weight``. If it is given, the model must also
            accept ``edge_weight``, and its output must depend on it.
    """
    for name, layer in model.named_modules():
        if getattr(layer, "cached", False) is True:
            description = f"The layer {name}" if name else "The model"
            raise InputError(
                f"{description} ({type(layer).__name__}) has cached=True, so every batch would use "
                "the edges of the first batch. Construct it with cached=False."
            )
    if weighted_batch is not None and not _depends_on_edge_weight(model, weighted_batch):
        raise InputError(
            f"{type(model).__name__} ignores edge weights, or its forward method has no edge_weight argument. "
            "Use a layer that supports edge_weight, such as GCNConv or GraphConv."
        )


def infer_output_dim(module: nn.Module, feature_count: int, device: torch.device, *, use_edge_weight: bool) -> int:
    """Return an encoder's output width, by running it on two connected nodes. This initializes its lazy layers.

    Args:
        module: The encoder, which is called as ``module(x, edge_index)``.
        feature_count: F, the number of input features.
        device: The device of ``module``.
        use_edge_weight: Whether the encoder must also accept ``edge_weight`` and depend on it.

    Raises:
        InputError: If ``check_model`` or the call fails, or if the output is not a tensor with one row per node.
    """
    batch = _make_two_node_graph(feature_count, device)
    options = {"edge_weight": batch.edge_weight} if use_edge_weight else {}
    try:
        check_model(module, batch if use_edge_weight else None)
        with evaluation_mode(module):
            output = module(batch.x, batch.edge_index, **options)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"Calling the encoder as module(x, edge_index) on {feature_count:,} features failed: {error}"
        ) from error
    if not isinstance(output, Tensor) or output.dim() != 2 or len(output) != batch.num_nodes:
        raise InputError("The encoder must return one tensor of shape [num_nodes, out_channels].")
    return output.size(1)


def reads_edge_weight(module: nn.Module, feature_count: int, device: torch.device) -> bool:
    """Return whether ``module``, run on ``feature_count`` features, accepts ``edge_weight`` and depends on it."""
    return _depends_on_edge_weight(module, _make_two_node_graph(feature_count, device))


def run_on_batch(module: nn.Module, x: Tensor, edge_index: Tensor, **options: Tensor) -> Tensor:
    """Call an encoder. A single node runs in evaluation mode, because BatchNorm raises an error for it in training."""
    with evaluation_mode(module) if len(x) == 1 else nullcontext():
        return module(x, edge_index, **options)


@contextmanager
def evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Put a model in evaluation mode, and restore the previous mode of each submodule on exit."""
    previous_modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, is_training in previous_modes:
            module.training = is_training


def _make_two_node_graph(feature_count: int, device: torch.device) -> Data:
    edge_index = torch.tensor([[0, 1], [1, 0]])
    return Data(torch.ones(2, feature_count), edge_index, edge_weight=torch.ones(2)).to(device)


def _depends_on_edge_weight(model: nn.Module, batch: Data) -> bool:
    try:
        inspect.signature(model.forward).bind(batch.x, batch.edge_index, edge_weight=batch.edge_weight)
    except TypeError:
        return False
    edge_weight = batch.edge_weight.detach().clone().requires_grad_()
    with torch.enable_grad(), evaluation_mode(model):
        output = model(batch.x, batch.edge_index, edge_weight=edge_weight)
        if not output.requires_grad:
            return False
        gradient = torch.autograd.grad(output.sum(), edge_weight, allow_unused=True)[0]
    return gradient is not None
