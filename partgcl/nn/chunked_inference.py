"""Exact inference for any PyG model, without holding a message for every edge."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from partgcl.nn.model_checks import check_model, evaluation_mode

_MIN_CHUNK_EDGES = 1 << 16


class _EdgeChunk(NamedTuple):
    """The target nodes ``start`` to ``stop - 1``, and the indices of the edges that end at them."""

    start: int
    stop: int
    edge_ids: Tensor


class _EdgeSplitter:
    """Caches the chunks of the last ``edge_index``: layers usually share one, and splitting it sorts all edges."""

    def __init__(self) -> None:
        self._edge_index: Tensor | None = None
        self._key: tuple[str, int] | None = None
        self._chunks: list[_EdgeChunk] = []

    def split(self, edge_index: Any, flow: str) -> list[_EdgeChunk]:
        """Return the non-empty chunks for a layer's ``flow``, or an empty list if chunking would not save memory."""
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided or not edge_index.numel():
            return []  # a sparse adjacency is multiplied without messages
        key = None if edge_index.is_inference() else (flow, edge_index._version)  # a change in place increments it
        if key is None or key != self._key or edge_index is not self._edge_index:
            self._edge_index, self._key, self._chunks = edge_index, key, []  # frees the previous ones first
            self._chunks = _split_edges_by_target(edge_index, flow)
        return self._chunks


@torch.no_grad()
def infer(model: nn.Module, *inputs: Any, device: torch.device | str = "cpu", **options: Any) -> Any:
    """Return ``model(*inputs, **options)`` on a full graph, in evaluation mode, without memory for every message.

    Each PyG layer passes its messages for one range of target nodes at a time, so the result is exact and the memory
    is a few N x F arrays instead of E x F.

    Args:
        model: A module built from PyG layers. It is moved to ``device`` for the call, and then moved back.
        *inputs: The model's positional arguments. If the first is a CSR tensor, it is converted to dense, as the
            features of a batch are.
        device: The device that computes.
        **options: The model's keyword arguments.

    Raises:
        InputError: If a layer has ``cached=True``.
    """
    check_model(model)
    original_device = next(model.parameters(), torch.empty(0)).device
    if inputs and isinstance(inputs[0], Tensor) and inputs[0].layout == torch.sparse_csr:
        inputs = (inputs[0].to(device).to_dense(), *inputs[1:])

    def move_to_device(value: Any) -> Any:
        if isinstance(value, Data):
            return copy.copy(value).to(device)
        return value.to(device) if isinstance(value, Tensor) else value

    with ExitStack() as stack:
        stack.callback(model.to, original_device)
        stack.enter_context(evaluation_mode(model.to(device)))
        splitter = _EdgeSplitter()
        for layer in find_layers(model):
            if not _reads_source_ids(layer):
                stack.enter_context(_patch_method(layer, "propagate", _propagate_in_chunks, splitter))
                stack.enter_context(_patch_method(layer, "edge_updater", _update_edges_in_chunks, splitter))
        return model(*map(move_to_device, inputs), **{name: move_to_device(value) for name, value in options.items()})


def count_live_messages(model: nn.Module, node_count: int, edge_count: int) -> int:
    """Return the largest number of messages that a layer of ``model`` holds at once in ``infer``."""
    layers = find_layers(model)
    if not layers or any(map(_reads_source_ids, layers)):
        return edge_count
    return min(edge_count, 2 * _get_chunk_edges(node_count))  # a chunk holds all edges of each of its targets


def find_layers(model: nn.Module) -> list[MessagePassing]:
    """Return the submodules that pass messages."""
    return [layer for layer in model.modules() if isinstance(layer, MessagePassing)]


def _reads_source_ids(layer: MessagePassing) -> bool:
    """Return whether a hook receives the source ids. It may count them, and would get wrong degrees from a chunk."""
    hooks = (layer.message, layer.aggregate, layer.update, layer.edge_update)
    return any({"edge_index", "edge_index_j"} & inspect.signature(hook).parameters.keys() for hook in hooks)


@contextmanager
def _patch_method(
    layer: MessagePassing, name: str, run_in_chunks: Callable[..., Any], splitter: _EdgeSplitter
) -> Iterator[None]:
    """Temporarily route the layer's method ``name`` through ``run_in_chunks`` when its edges span several chunks."""
    original_method = getattr(layer, name)
    is_instance_attribute = name in vars(layer)

    def run_method(edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        chunks = splitter.split(edge_index, layer.flow)
        if len(chunks) <= 1:
            return original_method(edge_index, *args, **kwargs)
        return run_in_chunks(layer, partial(_call_on_edges, original_method, edge_index, args, kwargs), chunks)

    setattr(layer, name, run_method)
    try:
        yield
    finally:
        delattr(layer, name)
        if is_instance_attribute:
            setattr(layer, name, original_method)


def _get_chunk_edges(node_count: int) -> int:
    return max(node_count, _MIN_CHUNK_EDGES)  # about N, because each chunk allocates an N x F output


def _split_edges_by_target(edge_index: Tensor, flow: str) -> list[_EdgeChunk]:
    """It reads two results on the host, and none if there are too few edges to split."""
    targets = edge_index[1] if flow == "source_to_target" else edge_index[0]
    edge_count = len(targets)
    if edge_count <= 2 * _MIN_CHUNK_EDGES:
        return []
    node_count = int(edge_index.max()) + 1
    chunk_edges = _get_chunk_edges(node_count)
    if edge_count <= 2 * chunk_edges:
        return []
    sorted_targets, edge_ids = targets.sort(stable=True)
    start_nodes = sorted_targets[chunk_edges::chunk_edges].contiguous()
    inner_boundaries = torch.stack([start_nodes, torch.searchsorted(sorted_targets, start_nodes)], dim=1).tolist()
    boundaries = [[0, 0], *inner_boundaries, [node_count, edge_count]]
    return [
        _EdgeChunk(start, stop, edge_ids[first_edge:stop_edge])
        for (start, first_edge), (stop, stop_edge) in pairwise(boundaries)
        if first_edge < stop_edge
    ]


def _call_on_edges(method: Callable[..., Any], edge_index: Tensor, args: Any, kwargs: Any, edge_ids: Tensor) -> Tensor:
    """Call ``method`` on the edges ``edge_ids``. Each tensor argument with E rows is treated as an edge attribute."""

    def select_edges(value: Any) -> Any:
        is_edge_attribute = isinstance(value, Tensor) and value.shape[:1] == edge_index.shape[1:]
        return value[edge_ids] if is_edge_attribute else value

    chunk_args = [select_edges(value) for value in args]
    chunk_kwargs = {name: select_edges(value) for name, value in kwargs.items()}
    return method(edge_index[:, edge_ids], *chunk_args, **chunk_kwargs)


def _propagate_in_chunks(layer: MessagePassing, propagate: Callable[[Tensor], Any], chunks: list[_EdgeChunk]) -> Any:
    result = propagate(chunks[-1].edge_ids)  # it has a row for every node, which is correct for nodes without edges
    for start, stop, edge_ids in chunks[:-1]:
        for output, chunk_output in zip(tree_leaves(result), tree_leaves(propagate(edge_ids)), strict=True):
            rows = chunk_output.transpose(0, layer.node_dim)[start:stop]
            output.transpose(0, layer.node_dim)[start : start + len(rows)] = rows
    return result


def _update_edges_in_chunks(
    layer: MessagePassing, update_edges: Callable[[Tensor], Any], chunks: list[_EdgeChunk]
) -> Any:
    inverse_permutation = torch.cat([chunk.edge_ids for chunk in chunks]).argsort()
    chunk_outputs = [update_edges(chunk.edge_ids) for chunk in chunks]
    return tree_map(lambda *tensors: torch.cat(tensors)[inverse_permutation], *chunk_outputs)
