"""The settings that determine a partition."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, TypeAlias

from partgcl.errors import InputError, check_field_choices, check_integer, check_number

PartitionerName = Literal["metis", "kaminpar", "louvain", "python-louvain", "lpa", "graclus", "components", "random"]

if TYPE_CHECKING:
    from collections.abc import Callable

    import numpy as np
    import scipy.sparse as sp
    from numpy.typing import NDArray
    from torch import Tensor

    from partgcl.partitioners.assignment import Partition

    PartitionerFn: TypeAlias = Callable[[sp.csr_array, int, np.random.Generator], NDArray]
    Partitioner: TypeAlias = PartitionerName | PartitionerFn | Partition | NDArray | Tensor
else:
    Partitioner = PartitionerName  # flags are generated from the runtime type, and a flag can only be a name


@dataclass(frozen=True, kw_only=True)
class PartitionConfig:
    """Graph partitioning settings."""

    partitioner: Partitioner = "metis"
    """The partitioning algorithm. metis uses all cores on a large graph; kaminpar is an optional dependency;
    python-louvain is the slow reference implementation of louvain."""
    recursive: bool = False
    """metis only: bisect the whole graph recursively, on one thread. Compared with k-way METIS it is faster, and its
    edge cut is higher for large parts and lower for small parts."""
    resolution: float = 1.0
    """louvain only: a higher value gives more and smaller communities before balancing."""
    weighted_cut: bool = False
    """Minimize the total edge_weight of the cut edges instead of their count."""
    balance_train: bool = False
    """Give every part the same number of training nodes, at the cost of a higher edge cut."""
    seed: int = 0
    """The seed of all random number generators."""

    def __post_init__(self) -> None:
        # A value of these types cannot be a function or an assignment, so it must be a valid name.
        is_name_expected = isinstance(self.partitioner, str | int | float | dict | None)
        check_field_choices(self, skip=[] if is_name_expected else ["partitioner"])
        check_number("resolution", self.resolution, 0, exclusive=True)
        check_integer("seed", self.seed, 0)
        name = self.partitioner_name
        if self.recursive and name != "metis":
            raise InputError(f"recursive applies only to the partitioner metis, not to {name}.")
        if self.resolution != 1 and name != "louvain":
            # python-louvain accepts a resolution, but its community count does not increase with it.
            raise InputError(f"resolution applies only to the partitioner louvain, not to {name}.")
        if (self.weighted_cut or self.balance_train) and self.is_precomputed:
            raise InputError(
                "weighted_cut and balance_train do not apply to a precomputed assignment, which is used unchanged."
            )
        if not is_installed(name):
            raise InputError(f"The partitioner {name} is not installed. Install it with: pip install {name}")

    @property
    def is_precomputed(self) -> bool:
        """Whether ``partitioner`` is a precomputed assignment rather than a name or a function."""
        return not isinstance(self.partitioner, str) and not callable(self.partitioner)

    @property
    def partitioner_name(self) -> str:
        """The name of a built-in partitioner, or a description of any other. It is stored in ``Partition.settings``."""
        if isinstance(self.partitioner, str):
            return self.partitioner
        return "a given assignment" if self.is_precomputed else "a function"


def is_installed(name: str) -> bool:
    """Return whether the library of the partitioner ``name`` is installed. Only kaminpar is optional."""
    return name != "kaminpar" or find_spec(name) is not None


def check_num_parts(num_parts: int, num_nodes: int) -> None:
    """Raise ``InputError`` unless ``num_parts`` is an integer from 1 to ``num_nodes``."""
    check_integer(f"The number of partitions of a graph of {num_nodes:,} nodes", num_parts, 1)
    if num_parts > num_nodes:
        raise InputError(
            f"A graph of {num_nodes:,} nodes cannot be split into {num_parts:,} partitions. "
            f"Choose a value from 1 to {num_nodes:,}."
        )
