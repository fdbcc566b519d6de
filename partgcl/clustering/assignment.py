"""Assigns embeddings to cluster centers, with a confidence for each assignment.

The results are on the device of the embeddings. The centers and the metric may be on any device.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from partgcl.clustering.blocks import disable_tf32, get_block_rows


@disable_tf32()
def assign_to_centers(z: Tensor, centers: Tensor, metric: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Find each node's nearest center.

    Args:
        z: The embeddings [N, D].
        centers: [K, D], or [K, D'] in the space of ``z @ metric``. K is at least 2.
        metric: A linear map [D, D'] that is applied to ``z`` first. Default: the identity.

    Returns:
        The index [N] of the nearest center, and the margin [N]. The margin is 1 minus the ratio of the distances to
        the two nearest centers: 1 at a center, and 0 on a decision boundary.
    """
    nearest_two = [chunk.topk(2, largest=False) for chunk in _iterate_distances(z, centers, metric)]
    nearest_distances, second_distances = torch.cat([chunk.values for chunk in nearest_two]).T
    labels = torch.cat([chunk.indices for chunk in nearest_two])[:, 0]
    return labels, (second_distances - nearest_distances) / second_distances.clamp_min(1e-12)


@disable_tf32()
def select_confident_nodes(z: Tensor, centers: Tensor, fraction: float) -> Tensor:
    """Return a mask, bool [N], of the ``ceil(fraction * N)`` nodes with the lowest uncertainty.

    A node's uncertainty is the softmax of its squared distances to the centers, taken at its nearest center.

    Args:
        z: The embeddings [N, D].
        centers: The cluster centers [K, D].
        fraction: The fraction of the nodes to select.
    """
    uncertainty = torch.cat(
        [chunk.square_().log_softmax(dim=1).amin(dim=1) for chunk in _iterate_distances(z, centers)]
    )
    confident_count = math.ceil(fraction * len(z))
    is_confident = z.new_zeros(len(z), dtype=torch.bool)
    return is_confident.index_fill_(0, uncertainty.argsort(stable=True)[:confident_count], True)


def _iterate_distances(z: Tensor, centers: Tensor, metric: Tensor | None = None) -> Iterator[Tensor]:
    """Yield the distances [R, K] of successive chunks of rows."""
    centers = centers.to(z.device)
    metric = None if metric is None else metric.to(z.device)
    for rows in z.split(get_block_rows(z, max(centers.shape))):
        yield torch.cdist(rows if metric is None else rows @ metric, centers)
