"""Tests of the tied-covariance Gaussian mixture that refines a clustering."""

import numpy as np
import torch

from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.tied_gaussian import fit_discriminant


def test_mixture_misassigns_fewer_nodes_than_kmeans_on_imbalanced_clusters():
    y = torch.arange(4000) // 3700
    noise = torch.from_numpy(np.random.default_rng(0).standard_normal((4000, 2))).float()
    z = noise + 4 * y[:, None] * torch.tensor([1, 0])
    kmeans_labels = (z[:, 0] > 2).long()  # the boundary of k-means is the midpoint of the two means
    metric, centers = fit_discriminant(z, kmeans_labels.numpy(), 2)
    mixture_labels, _ = assign_to_centers(z, centers, metric)
    assert (mixture_labels != y).sum() < 0.6 * (kmeans_labels != y).sum()


def test_mixture_does_not_empty_a_singleton_cluster():
    z = torch.randn(1000, 2, generator=torch.Generator().manual_seed(0))
    initial_labels = (np.arange(1000) == 0).astype(np.int64)
    metric, centers = fit_discriminant(z, initial_labels, 2)
    labels, _ = assign_to_centers(z, centers, metric)
    assert len(labels.unique()) == 2
