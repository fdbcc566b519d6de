"""Builds batches from a partition, independently of any model or loss."""

from partgcl.samplers.cluster_data import ClusterData
from partgcl.samplers.loader import ClusterLoader

__all__ = ["ClusterData", "ClusterLoader"]
