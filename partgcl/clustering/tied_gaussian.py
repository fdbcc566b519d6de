"""Refits the decision boundaries of a clustering with a Gaussian mixture that has one shared covariance.

scikit-learn's ``GaussianMixture(covariance_type="tied")`` scores about the same, but is many times slower.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.blocks import disable_tf32
from partgcl.clustering.lloyd import compute_means

_MAX_ITERATIONS = 3
_RIDGE = 0.01
"""The regularization of the covariance, as a fraction of its trace."""


@disable_tf32()
def fit_discriminant(z: Tensor, labels: np.ndarray, cluster_count: int) -> tuple[Tensor | None, Tensor]:
    """Fit the mixture by hard expectation-maximization, stopping before an iteration that would empty a cluster.

    Args:
        z: The embeddings, float32 [N, D]. The products with them run on their device, and the rest on the CPU.
        labels: The initial clusters [N].
        cluster_count: K.

    Returns:
        A ``metric`` [D, D + 1] and ``centers`` [K, D + 1], such that the center nearest to ``z @ metric`` is the most
        probable one. The metric whitens the within-cluster covariance. Its last column is zero, and a center's offset
        along that axis encodes its prior. If the first iteration would empty a cluster, the metric is None and the
        centers [K, D] are the means of ``labels``. Both are on the CPU.
    """
    assignment = torch.from_numpy(labels).to(z.device)
    result: tuple[Tensor | None, Tensor] = (None, compute_means(z, assignment, cluster_count).cpu())
    cluster_sizes = assignment.cpu().bincount(minlength=cluster_count).double()
    for _ in range(_MAX_ITERATIONS):
        means = compute_means(z, assignment, cluster_count)
        residuals = means[assignment].sub_(z)
        variances, eigenvectors = torch.linalg.eigh((residuals.T @ residuals).cpu().double() / len(z))
        whitening = (eigenvectors * (variances + _RIDGE * variances.sum() + 1e-10).rsqrt()).float()
        prior_offsets = (2 * (cluster_sizes.max() / cluster_sizes.clamp_min(1e-100)).log()).sqrt().float()
        metric = F.pad(whitening, (0, 1))
        centers = torch.column_stack([means.cpu() @ whitening, prior_offsets])
        assignment = assign_to_centers(z, centers, metric)[0].contiguous()
        cluster_sizes = assignment.cpu().bincount(minlength=cluster_count).double()
        if not cluster_sizes.all():
            break
        result = (metric, centers)
    return result
