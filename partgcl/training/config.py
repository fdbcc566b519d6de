"""The settings of a run that do not depend on its method."""

import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from partgcl.data.checks import to_int64_array
from partgcl.errors import InputError, check_integer
from partgcl.methods import METHODS
from partgcl.methods.config import DEFAULT_Q, MethodConfig
from partgcl.partitioners import Partition
from partgcl.partitioners.config import PartitionConfig, check_num_parts
from partgcl.runtime.memory import parse_size

_TARGET_BATCH_COUNT = 50
"""Enough batches to learn from, and few enough that a small graph trains quickly."""
MAX_DEFAULT_BATCH_NODES = 3400
"""Larger batches improve quality little."""
_MAX_DEFAULT_PARTS = 8000
"""METIS slows down with the number of parts, so a method's larger ``default_q`` applies only up to this."""


@dataclass(frozen=True, kw_only=True)
class BatchConfig(PartitionConfig):
    """How to partition a graph and draw batches from it."""

    partitions: int | None = None
    """The number of parts, p. Default: such that a batch has about 600 to 3,400 nodes, or up to 14,000 for
    supervised training on a GPU."""
    q: int | None = None
    """The number of parts merged into one batch. Default: min(20, p). If p is not set either, a method may choose more
    and smaller parts, up to q=160."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("partitions", "q"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.partitions is not None and self.q is not None and self.q > self.partitions:
            raise InputError(
                f"q={self.q} parts cannot be drawn from {self.partitions} partitions. "
                f"Choose q from 1 to {self.partitions}, or raise partitions."
            )

    def resolve_batch_size(
        self,
        num_nodes: int,
        method_type: type[MethodConfig] = MethodConfig,
        max_batch_nodes: float = math.inf,
        max_default_batch_nodes: int = MAX_DEFAULT_BATCH_NODES,
    ) -> Self:
        """Return the settings with ``partitions`` and ``q`` filled in.

        Args:
            num_nodes: The number of nodes that are partitioned.
            method_type: Gives the preferred batch size and q.
            max_batch_nodes: Values that are filled in keep an average batch within this size.
            max_default_batch_nodes: The batch size that the default number of partitions aims for on a large graph.

        Raises:
            InputError: If there are more partitions than nodes.
        """
        default_q = DEFAULT_Q
        if self.partitions is not None:
            partitions = self.partitions
        elif isinstance(self.partitioner, Partition):
            partitions = self.partitioner.num_parts
        elif self.is_precomputed:
            partitions = int(to_int64_array("The assignment", self.partitioner).max(initial=0)) + 1
        else:
            partitions, default_q = self._choose_partitions(
                num_nodes, method_type, max_batch_nodes, max_default_batch_nodes
            )
        check_num_parts(partitions, num_nodes)
        max_q = max_batch_nodes * partitions / num_nodes
        return replace(self, partitions=partitions, q=self.q or max(1, int(min(default_q, partitions, max_q))))

    def _choose_partitions(
        self, num_nodes: int, method_type: type[MethodConfig], max_batch_nodes: float, max_default_batch_nodes: int
    ) -> tuple[int, int]:
        """Return the default number of parts, and the default q that goes with it."""
        batch_nodes = max(num_nodes / _TARGET_BATCH_COUNT, method_type.default_batch_nodes)
        batch_count = max(1, round(num_nodes / min(batch_nodes, max_default_batch_nodes)))
        default_q = DEFAULT_Q
        # The budget must hold the most expensive batch, and with small parts that one has all the hubs.
        if 2 * num_nodes / batch_count <= max_batch_nodes:
            default_q = min(method_type.default_q, max(DEFAULT_Q, _MAX_DEFAULT_PARTS // batch_count))
        batch_count = max(batch_count, math.ceil(num_nodes / max_batch_nodes))
        partitions = 1 if batch_count == 1 and self.q is None else batch_count * (self.q or default_q)
        return max(min(partitions, num_nodes), self.q or 1), default_q


@dataclass(frozen=True, kw_only=True)
class RunConfig(BatchConfig):
    """How to batch a graph and train on it."""

    epochs: int | None = None
    """The number of passes over all parts. 0 gives the untrained model. Default: chosen by the method."""
    device: str = "auto"
    """cpu, cuda or cuda:N. auto selects a CUDA device if there is one."""
    memory: str | None = None
    """The memory limit of a training step on the device, such as 2GB. It sizes the losses' blocks, and p and q if
    they are not set. Default: the device's free memory."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs is not None:
            check_integer("epochs", self.epochs, 0)
        if self.memory is not None:
            parse_size("memory", self.memory)
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", str(self.device)):
            raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")


def get_setting_names(config_type: type) -> list[str]:
    """Return the names of the fields of a config class."""
    return [field.name for field in fields(config_type)]


def build_configs(settings: Mapping[str, Any], *config_types: type) -> list[Any]:
    """Return an instance of each of ``config_types`` from flat ``settings``. An unknown name raises ``InputError``."""
    owners = {name: config_type for config_type in config_types for name in get_setting_names(config_type)}
    for name in settings.keys() - owners:
        methods = [method for method, config_type in METHODS.items() if name in get_setting_names(config_type)]
        if methods:
            hint = f" It belongs to the method {' or '.join(methods)}."
        else:
            hint = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, owners, n=1))
        raise InputError(f"There is no setting named {name}.{hint}")
    return [
        config_type(**{name: value for name, value in settings.items() if owners[name] is config_type})
        for config_type in config_types
    ]
