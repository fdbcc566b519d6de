"""Lloyd's iterations of k-means, in row blocks on the device of the rows.

On a CPU they use torch's threads, and add in a fixed order. scikit-learn adds its threads' partial sums in the order in
which they finish, so its result is not reproducible with more than two threads.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from partgcl.clustering.blocks import disable_tf32, get_block_rows
from partgcl.runtime.device import can_use_host_kernels

_RELATIVE_TOLERANCE = 1e-4
"""The iterations stop at a sum of squared center shifts of this fraction of the columns' mean variance."""
_DEVICE_ITERATIONS_PER_CHECK = 4
"""A check for convergence and for empty clusters waits for the device."""


@disable_tf32()
def run_lloyd(z: Tensor, centers: Tensor, max_iterations: int) -> Tensor:
    """Return the centers [K, D] after convergence, or after ``max_iterations``.

    The center of an empty cluster moves to the row that is farthest from its own center.

    Args:
        z: The rows [N, D].
        centers: The initial centers [K, D], on the device of ``z``. They are not modified.
        max_iterations: The maximum number of updates.
    """
    tolerance = _RELATIVE_TOLERANCE * _compute_mean_variance(z)
    iterations_per_check = 1 if can_use_host_kernels(z.device) else _DEVICE_ITERATIONS_PER_CHECK
    for iteration in range(max_iterations):
        previous = centers
        means, is_empty = _average_blocks(_iterate_assignments(z, previous), previous)
        centers = torch.where(is_empty[:, None], previous, means)
        if iteration % iterations_per_check and iteration < max_iterations - 1:
            continue
        is_shift_small = (centers - previous).square().sum() <= tolerance
        empty_count, has_converged = torch.stack([is_empty.sum(), is_shift_small.long()]).tolist()
        if empty_count:
            centers[is_empty] = z[compute_squared_errors(z, previous).topk(empty_count).indices]
        elif has_converged:
            break
    return centers


@disable_tf32()
def compute_labels(z: Tensor, centers: Tensor) -> Tensor:
    """Return the index, int64 [N], of the nearest of ``centers`` [K, D] to each row of ``z`` [N, D]."""
    return torch.cat([labels for _, labels in _iterate_assignments(z, centers)])


@disable_tf32()
def compute_squared_errors(z: Tensor, centers: Tensor) -> Tensor:
    """Return the squared distance [N] of each row of ``z`` [N, D] to the nearest of ``centers`` [K, D]."""
    blocks = _iterate_assignments(z, centers)
    return torch.cat([centers.index_select(0, labels).sub_(rows).square_().sum(dim=1) for rows, labels in blocks])


def compute_means(z: Tensor, labels: Tensor, cluster_count: int) -> Tensor:
    """Return the mean [K, D] of ``z`` [N, D] in each cluster, on the device of ``z``. It is zero for an empty cluster.

    Args:
        z: The rows [N, D].
        labels: Their clusters, int64 [N], on any device.
        cluster_count: K.
    """
    block_rows = get_block_rows(z, cluster_count)
    blocks = zip(z.split(block_rows), labels.to(z.device).split(block_rows), strict=True)
    return _average_blocks(blocks, z.new_empty((cluster_count, z.size(1))))[0]


def _iterate_assignments(z: Tensor, centers: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield blocks of rows [R, D], and the index [R] of each row's nearest center."""
    # With c = center - origin, |row - center|^2 = c . (c + 2 origin) - 2 row . c + a constant. Measuring from the
    # centers' mean avoids cancellation if the rows are far from 0, without a centered copy of them.
    origin = centers.mean(dim=0)
    offsets = centers - origin
    biases = (offsets * (centers + origin)).sum(dim=1)
    for rows in z.split(get_block_rows(z, len(centers))):
        scores = torch.addmm(biases, rows, offsets.T, alpha=-2)
        if can_use_host_kernels(z.device):  # NumPy's argmin is vectorized, and torch's is not
            yield rows, torch.from_numpy(scores.numpy().argmin(axis=1))
        else:
            yield rows, scores.argmin(dim=1)


def _average_blocks(blocks: Iterable[tuple[Tensor, Tensor]], like: Tensor) -> tuple[Tensor, Tensor]:
    """Return the cluster means of blocks of rows and labels, shaped ``like`` [K, D], and which clusters are empty."""
    sums = torch.zeros_like(like)
    counts = like.new_zeros(len(like), dtype=torch.int64)
    for rows, labels in blocks:
        sums += torch.zeros_like(like).index_add_(0, labels, rows)  # a partial sum per block limits the rounding error
        counts.index_add_(0, labels, torch.ones_like(labels))  # bincount would read the largest label on the host
    return sums / counts.clamp_min(1)[:, None], counts == 0


def _compute_mean_variance(z: Tensor) -> Tensor:
    mean = z.mean(dim=0)
    return torch.stack([(rows - mean).square_().sum() for rows in z.split(get_block_rows(z, 1))]).sum() / z.numel()
