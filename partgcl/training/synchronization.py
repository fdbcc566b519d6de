"""Keeps a method's state equal in all processes of a run."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from partgcl.nn.node_table import NodeTable, find_node_tables
from partgcl.runtime.distributed import DistributedContext
from partgcl.runtime.state_dict import StateDict, load_weights, move_to_cpu

TableUpdates: TypeAlias = dict[str, tuple[Tensor, Tensor]]
"""The ids and rows that were written to each ``NodeTable``, by its ``state_dict`` key."""


class _GradientFormat(NamedTuple):
    """What another process must know to receive a gradient. All fields are 0 for a gradient that is None."""

    is_dense: int = 0
    sparse_dim: int = 0
    entry_count: int = 0
    """The number of stored entries of a sparse gradient."""


def get_state_without_tables(module: nn.Module) -> StateDict:
    """Return the ``state_dict`` of ``module`` without its node tables."""
    tables = find_node_tables(module)
    return {key: value for key, value in module.state_dict().items() if key not in tables}


def pop_table_updates(module: nn.Module) -> TableUpdates:
    """Return what this process has written to the tables of ``module`` since the last call."""
    updates = {key: table.pop_updates() for key, table in find_node_tables(module).items()}
    return {key: update for key, update in updates.items() if update is not None}


def apply_table_updates(module: nn.Module, updates: TableUpdates) -> None:
    """Repeat another process's writes, without recording them as this process's own."""
    tables = find_node_tables(module)
    for key, (n_id, rows) in updates.items():
        tables[key].apply_updates(n_id, rows)


def broadcast_state(module: nn.Module, distributed: DistributedContext) -> None:
    """Give every process the state of rank 0. Of the node tables, only the newly written rows are sent."""
    if not distributed.is_distributed:
        return
    if distributed.is_main_process:
        updates = {key: (n_id.cpu(), rows.cpu()) for key, (n_id, rows) in pop_table_updates(module).items()}
        distributed.broadcast_object((move_to_cpu(get_state_without_tables(module)), updates))
        return
    placeholder: tuple[StateDict, TableUpdates] = ({}, {})
    state, updates = distributed.broadcast_object(placeholder)
    load_weights(module, state, find_node_tables(module))
    apply_table_updates(module, updates)


@torch.no_grad()
def synchronize_step(
    module: nn.Module, loss: Tensor, weight: int, device: torch.device, distributed: DistributedContext
) -> list[tuple[Tensor, int]]:
    """Average the gradients of ``module`` over the processes, and exchange the rows written to its tables.

    The hosts first exchange the integers that decide which collectives follow and their sizes, so no value is read
    from a GPU unless a gradient is sparse. Sparse gradients stay sparse, and one that is None everywhere stays None.

    Args:
        module: Each of its tables and parameters is on the same type of device in all processes.
        loss: This process's scalar loss. It is not read if ``weight`` is 0.
        weight: The weight of this process's gradients in the average.
        device: Where the dense gradients are summed.
        distributed: The processes that share the step.

    Returns:
        Each rank's loss and weight.
    """
    parameters = list(module.parameters())
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
    updates = {table: table.pop_updates() for table in find_node_tables(module).values()}

    header = [int(distributed.interrupt.is_set), weight]
    header += [0 if update is None else len(update[0]) for update in updates.values()]
    header += [value for parameter in parameters for value in _get_gradient_format(parameter.grad)]
    columns = zip(*distributed.all_gather_integers(header), strict=True)  # each has a value for each rank
    if any(next(columns)):
        distributed.interrupt.is_set = True
    weights = next(columns)
    for table, update in updates.items():
        _exchange_table_rows(table, update, next(columns), distributed)

    scale = weight / max(sum(weights), 1)
    dense_parameters = []
    for parameter in parameters:
        is_dense, sparse_dims, entry_counts = (next(columns) for _ in _GradientFormat._fields)
        if any(is_dense):
            dense_parameters.append(parameter)
        elif any(sparse_dims):
            _sum_sparse_gradient(parameter, scale, max(sparse_dims), entry_counts, distributed)
    losses = _sum_dense_gradients(dense_parameters, scale, loss if weight else None, device, distributed)
    return list(zip(losses, weights, strict=True))


def _get_gradient_format(gradient: Tensor | None) -> _GradientFormat:
    if gradient is None:
        return _GradientFormat()
    if gradient.is_sparse:
        return _GradientFormat(sparse_dim=gradient.sparse_dim(), entry_count=len(gradient.values()))
    return _GradientFormat(is_dense=1)


def _exchange_table_rows(
    table: NodeTable, update: tuple[Tensor, Tensor] | None, row_counts: Sequence[int], distributed: DistributedContext
) -> None:
    """Every process applies all updates in rank order, so a row that several wrote ends up equal in all of them."""
    if not any(row_counts):
        return
    n_id, rows = update or (table.storage.new_empty(0, dtype=torch.int64), table.storage[:0])
    ids_by_rank = distributed.all_gather_rows(n_id, row_counts)
    rows_by_rank = distributed.all_gather_rows(rows, row_counts)
    for rank_ids, rank_rows in zip(ids_by_rank, rows_by_rank, strict=True):
        table.apply_updates(rank_ids, rank_rows)


def _sum_sparse_gradient(
    parameter: Tensor, scale: float, sparse_dim: int, entry_counts: Sequence[int], distributed: DistributedContext
) -> None:
    """Replace the coalesced gradient of ``parameter`` by the sum of ``scale * gradient`` over the processes."""
    if parameter.grad is None:
        indices = parameter.new_empty((0, sparse_dim), dtype=torch.int64)
        values = parameter.new_empty((0, *parameter.shape[sparse_dim:]))
    else:
        indices = parameter.grad.indices().T
        values = scale * parameter.grad.values()
    all_indices = torch.cat(distributed.all_gather_rows(indices, entry_counts))
    all_values = torch.cat(distributed.all_gather_rows(values, entry_counts))
    total = torch.sparse_coo_tensor(all_indices.T, all_values, parameter.shape, check_invariants=False)
    parameter.grad = total.coalesce()


def _sum_dense_gradients(
    parameters: Sequence[Tensor],
    scale: float,
    loss: Tensor | None,
    device: torch.device,
    distributed: DistributedContext,
) -> Tensor:
    """Replace each gradient, in place, by the sum of ``scale * gradient`` over the processes.

    Returns:
        Each rank's loss [world_size], or 0 where it has none. The same all-reduce carries them.
    """
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        elif parameter.grad.is_sparse:
            parameter.grad = parameter.grad.to_dense()
        gradients.append(parameter.grad)

    dtype = reduce(torch.promote_types, (gradient.dtype for gradient in gradients), torch.float32)
    loss_slots = torch.zeros(distributed.world_size, dtype=dtype, device=device)
    buffer = torch.cat([loss_slots, *(gradient.flatten().to(device) for gradient in gradients)]).mul_(scale)
    losses, *totals = buffer.split([len(loss_slots), *(gradient.numel() for gradient in gradients)])
    if loss is not None:
        losses[distributed.rank] = loss
    distributed.all_reduce(buffer)
    for gradient, total in zip(gradients, totals, strict=True):
        gradient.copy_(total.view(gradient.shape))
    return losses
