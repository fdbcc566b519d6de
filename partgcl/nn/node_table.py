"""Per-node training state."""

import numpy as np
import torch
from torch import Tensor, nn

from partgcl.nn.tables import Table
from partgcl.runtime.device import CPU, copy_to_device
from partgcl.runtime.out_of_core import IN_MEMORY, ArrayAllocator


class NodeTable(Table):
    """A buffer with one row for each node of the training graph. It starts as zeros and is updated in place.

    As a submodule of a method, it is saved in checkpoints, synchronized between processes, and left out of the saved
    model. ``Module.to`` does not move it: it stays on ``device``.

    Args:
        num_nodes: N. The storage has N + 1 rows; the last is reserved for padding.
        row_shape: The shape of one row, such as ``(D,)``. Default: a scalar per node.
        dtype: The type of the values.
        device: Where the table is stored. See ``MemoryBudget.select_device``.
        allocator: Allocates the table if ``device`` is the CPU.
        affects_output: Whether predictions read the table, so that it must be copied with the best weights.
    """

    storage: Tensor

    def __init__(
        self,
        num_nodes: int,
        row_shape: tuple[int, ...] = (),
        dtype: torch.dtype = torch.float32,
        *,
        device: torch.device | str = CPU,
        allocator: ArrayAllocator = IN_MEMORY,
        affects_output: bool = False,
    ) -> None:
        super().__init__()
        self.affects_output = affects_output
        shape = (num_nodes + 1, *row_shape)
        if torch.device(device).type == "cpu":
            byte_rows = allocator.zeros((num_nodes + 1, int(np.prod(row_shape)) * dtype.itemsize), np.uint8)
            storage = torch.from_numpy(byte_rows).view(dtype).view(shape)
        else:
            storage = torch.zeros(shape, dtype=dtype, device=device)
        self.register_buffer("storage", storage)
        self._written_ids: list[Tensor] | None = None

    @property
    def values(self) -> Tensor:
        """A view [N, ...] of all nodes' rows. After writing to it, call ``mark_written``."""
        return self.storage[:-1]

    def pull(self, n_id: Tensor) -> Tensor:
        """Return a copy [B, ...] of the rows of the nodes ``n_id`` [B], on the table's device."""
        return self.storage.index_select(0, n_id.to(self.storage.device))

    def push(self, n_id: Tensor, rows: Tensor) -> None:
        """Overwrite the rows of the nodes ``n_id`` [B] with ``rows`` [B, ...]. No gradient flows through the table."""
        self.apply_updates(n_id, rows)
        self.mark_written(n_id)

    def push_all(self, rows: Tensor) -> None:
        """Overwrite every node's row with ``rows`` [N, ...]."""
        self.values.copy_(rows.detach())
        self.mark_written(torch.arange(len(self.values), device=self.storage.device))

    def mark_written(self, n_id: Tensor) -> None:
        """Record that the rows ``n_id`` [B] have changed, if writes are being tracked."""
        if self._written_ids is not None:
            self._written_ids.append(n_id)

    def track_writes(self) -> None:
        """Start recording the written rows for ``pop_updates``."""
        self._written_ids = []

    def pop_updates(self) -> tuple[Tensor, Tensor] | None:
        """Return the ids [M] and rows [M, ...] written since the last call, on the table's device, or None."""
        if not self._written_ids:
            return None
        n_id = torch.cat([copy_to_device(ids, self.storage.device) for ids in self._written_ids]).long()
        self._written_ids.clear()
        return n_id, self.pull(n_id)

    def apply_updates(self, n_id: Tensor, rows: Tensor) -> None:
        """Write the result of another table's ``pop_updates``. Unlike ``push``, it does not record the rows."""
        device = self.storage.device
        self.storage.index_copy_(0, n_id.to(device), rows.detach().to(device, self.storage.dtype))


def find_node_tables(module: nn.Module) -> dict[str, NodeTable]:
    """Return the tables among the submodules of ``module``, by the ``state_dict`` key of their storage."""
    return {f"{name}.storage": child for name, child in module.named_modules() if isinstance(child, NodeTable)}
