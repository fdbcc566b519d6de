"""Graph partitioning. Depends on NumPy and SciPy, and never imports torch."""

from partgcl.partitioners.api import partition
from partgcl.partitioners.assignment import Partition
from partgcl.partitioners.config import PartitionConfig

__all__ = ["Partition", "PartitionConfig", "partition"]
