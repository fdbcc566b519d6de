"""The greedy k-means++ initialization (Arthur and Vassilvitskii 2007)."""

import math

import numpy as np
import torch
from sklearn.cluster import kmeans_plusplus
from torch import Tensor

from partgcl.clustering.blocks import disable_tf32
from partgcl.runtime.device import can_use_host_kernels, copy_to_device


def select_initial_centers(z: Tensor, cluster_count: int, seed: int) -> Tensor:
    """Return ``cluster_count`` rows of ``z`` [N, D]. Except on a CPU, no value is read on the host.

    Each center is the best of a few candidates, which are sampled in proportion to their squared distance from the
    earlier centers.
    """
    if can_use_host_kernels(z.device):
        rows = z.numpy()
        _, ids = kmeans_plusplus(rows - rows.mean(axis=0), cluster_count, random_state=seed)
        return z[ids]
    return z[_select_ids_portably(z - z.mean(dim=0), cluster_count, seed)]


@disable_tf32()
def _select_ids_portably(z: Tensor, cluster_count: int, seed: int) -> Tensor:
    """The random numbers are those of scikit-learn, so the two implementations differ only by rounding."""
    row_count = len(z)
    candidate_count = 2 + int(math.log(cluster_count))
    rng = np.random.RandomState(seed)
    first_id = int(rng.random_sample() * row_count)
    quantiles = torch.from_numpy(rng.random_sample((cluster_count - 1, candidate_count))).to(z.dtype)
    squared_norms = z.square().sum(dim=1)

    def compute_squared_distances(ids: Tensor) -> Tensor:
        return (squared_norms[ids, None] + squared_norms).addmm_(z[ids], z.T, alpha=-2).clamp_min_(0)

    center_ids = [torch.full((1,), first_id, device=z.device)]
    nearest_distances = compute_squared_distances(center_ids[0])[0]
    for step_quantiles in copy_to_device(quantiles, z.device):
        cumulative = nearest_distances.cumsum(dim=0)
        candidates = torch.searchsorted(cumulative, step_quantiles * cumulative[-1]).clamp_max_(row_count - 1)
        distances = compute_squared_distances(candidates).clamp_max_(nearest_distances)
        best = distances.sum(dim=1).argmin(dim=0, keepdim=True)  # a 0-d index would be read on the host
        nearest_distances = distances[best][0]
        center_ids.append(candidates[best])
    return torch.cat(center_ids)
