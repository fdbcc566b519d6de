"""Collective operations among the processes of a data-parallel run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from partgcl.errors import InputError
from partgcl.runtime.interrupts import InterruptFlag

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

# Workers wait while rank 0 reads, partitions or validates. A dead process is detected at once, by its socket.
_COLLECTIVE_TIMEOUT = timedelta(days=2)


class HostResources(NamedTuple):
    """The number of the run's processes on a machine, and of its visible CUDA devices."""

    process_count: int
    gpu_count: int


@dataclass(frozen=True)
class DistributedContext:
    """This process's position in the run. Each rank takes one batch of a step, and all apply the same update.

    Only rank 0, the main process, runs ``on_epoch_start``, validates, predicts and writes files.
    """

    rank: int = 0
    world_size: int = 1
    hosts: tuple[HostResources, ...] = ()
    """The machine of each rank. If empty, no two ranks are known to share one."""
    interrupt: InterruptFlag = field(default_factory=InterruptFlag, compare=False)
    """Each step shares it among the processes."""

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    @property
    def is_distributed(self) -> bool:
        return self.world_size > 1

    @property
    def local_world_size(self) -> int:
        """The number of the run's processes on this machine."""
        return self.hosts[self.rank].process_count if self.hosts else 1

    def check_device(self, name: str) -> None:
        """Raise ``InputError`` if the setting ``device=name`` leaves a process without a GPU of its own."""
        if not self.hosts or name == "cpu" or (name == "auto" and not self.hosts[0].gpu_count):
            return
        for rank, (process_count, gpu_count) in enumerate(self.hosts):
            if process_count > gpu_count:
                remedy = f"Set --nproc-per-node to {gpu_count}, or pass" if gpu_count else "Pass"
                raise InputError(
                    f"Each process needs its own GPU, but the machine of rank {rank} has {process_count} process(es) "
                    f"and {gpu_count} CUDA device(s). {remedy} --device cpu."
                )
            if process_count > 1 and name.startswith("cuda:"):
                raise InputError(
                    f"device={name} puts {process_count} processes on one GPU. Pass --device cuda, which gives each "
                    "its own, and select the GPUs with CUDA_VISIBLE_DEVICES."
                )

    def broadcast_object(self, value: T) -> T:
        """Return the ``value`` of rank 0."""
        if not self.is_distributed:
            return value
        import torch
        import torch.distributed as dist

        objects = [value]
        with _translate_collective_errors():
            dist.broadcast_object_list(objects, 0, device=torch.device("cpu"))
        return objects[0]

    def all_gather_integers(self, values: Sequence[int]) -> list[list[int]]:
        """Return the ``values`` of every process, ordered by rank. All must pass the same number of values.

        They are exchanged between the hosts, so this does not wait for a GPU.
        """
        if not self.is_distributed:
            return [list(values)]
        import torch

        local = torch.tensor(values, dtype=torch.int64)
        return [tensor.tolist() for tensor in self.all_gather_rows(local, [len(values)] * self.world_size)]

    def all_gather_rows(self, rows: "Tensor", row_counts: Sequence[int]) -> list["Tensor"]:
        """Return the ``rows`` [M, ...] of every process, ordered by rank.

        Args:
            rows: The dtype, the shape of a row and the type of the device must be the same in all processes.
            row_counts: Each rank's M.
        """
        import torch
        import torch.distributed as dist

        shape = (max(row_counts), *rows.shape[1:])
        padded = rows.new_zeros(shape)
        padded[: len(rows)] = rows
        gathered = rows.new_empty((self.world_size, *shape))
        if padded.numel():
            # The tensors are sent as bytes, because neither backend supports every dtype.
            outputs = gathered.view(self.world_size, -1).view(torch.uint8).unbind()
            with _translate_collective_errors():
                dist.all_gather(list(outputs), padded.view(-1).view(torch.uint8))
        return [gathered[rank, :row_count] for rank, row_count in enumerate(row_counts)]

    def all_reduce(self, tensor: "Tensor") -> None:
        """Replace ``tensor`` by its sum over the processes."""
        import torch.distributed as dist

        with _translate_collective_errors():
            dist.all_reduce(tensor)


SINGLE_PROCESS = DistributedContext()


@contextmanager
def _translate_collective_errors(message: str = "Another process of the run has ended.") -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(f"{message} ({str(error).splitlines()[0]})") from error


@contextmanager
def join_process_group() -> Iterator[DistributedContext]:
    """Join the processes that ``torchrun`` started, if any. CPU tensors use gloo, and CUDA tensors use NCCL."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "MASTER_ADDR" not in os.environ:
        yield DistributedContext()
        return
    import torch
    import torch.distributed as dist

    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpu_count:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpu_count)  # surplus ranks can train on the CPU
    with _translate_collective_errors("The processes could not connect."):
        dist.init_process_group("cpu:gloo,cuda:nccl" if gpu_count else "gloo", timeout=_COLLECTIVE_TIMEOUT)
    try:
        context = DistributedContext(dist.get_rank(), dist.get_world_size())
        hosts = context.all_gather_integers(HostResources(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), gpu_count))
        yield replace(context, hosts=tuple(HostResources(*host) for host in hosts))
    except BaseException:
        if not gpu_count:  # NCCL's shutdown can wait for the other ranks, which are still waiting for this one
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()
