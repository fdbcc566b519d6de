"""Tests of the merging of clusters into groups."""

import itertools

import numpy as np
import pytest

from partgcl.clustering.agglomeration import ClusterStatistics

CLUSTER_COUNT = 7
GROUP_COUNT = 3


@pytest.mark.parametrize("edge_reliability", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(3))
def test_merges_and_moves_maximize_recomputed_objective(seed, edge_reliability):
    rng = np.random.default_rng(seed)
    labels = np.arange(70) % CLUSTER_COUNT
    z = rng.standard_normal((CLUSTER_COUNT, 3))[labels] + rng.standard_normal((70, 3))
    edge_labels = np.hstack([rng.integers(CLUSTER_COUNT, size=(2, 60)), np.tile(labels, (2, 1))])
    clusters = np.arange(CLUSTER_COUNT)

    def compute_statistics(groups):
        return ClusterStatistics.from_sample(z, groups[labels], groups[edge_labels], CLUSTER_COUNT, edge_reliability)

    _, after_first_merge, *_, after_last_merge = compute_statistics(clusters).iterate_merges(GROUP_COUNT)
    merges = [np.where(clusters == second, first, clusters) for first, second in itertools.combinations(clusters, 2)]
    expected = max(compute_statistics(groups).objective for groups in merges)
    assert compute_statistics(after_first_merge).objective == pytest.approx(expected)
    assert len(set(after_last_merge)) == GROUP_COUNT

    improved = compute_statistics(clusters).improve_groups(clusters % GROUP_COUNT)
    moves = [np.where(clusters == cluster, group, improved) for cluster in clusters for group in range(GROUP_COUNT)]
    expected = max(compute_statistics(groups).objective for groups in moves if len(set(groups)) == GROUP_COUNT)
    assert compute_statistics(improved).objective == pytest.approx(expected)
