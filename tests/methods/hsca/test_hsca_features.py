"""Tests of HSCA's filters and clustering on each code path."""

import numpy as np
import pytest
import torch
from sklearn.metrics import normalized_mutual_info_score
from support.code_paths import DEVICE_CODE_PATHS, make_budget, select_code_path
from support.helpers import make_planted_graph

from partgcl.clustering.assignment import assign_to_centers
from partgcl.clustering.graph_kmeans import GraphSample, cluster_with_edges
from partgcl.methods.hsca.config import HSCAConfig
from partgcl.methods.hsca.features import fit_pipeline


def embed_and_cluster(config, graph, budget):
    pipeline = fit_pipeline(config, graph, 0, budget)
    embeddings = pipeline.compute_embeddings(pipeline.x, fit=True)
    rng = np.random.default_rng(0)
    sample = GraphSample(pipeline.adjacency, graph.num_classes, 1, 1, rng)
    metric, centers = cluster_with_edges(embeddings, graph.num_classes, 1, rng, sample, use_mixture=config.mixture)
    return embeddings, assign_to_centers(embeddings, centers, metric)[0].cpu().numpy()


@pytest.mark.parametrize("code_path", DEVICE_CODE_PATHS)
@pytest.mark.parametrize("settings", [{}, {"hops": 2, "output_hops": 1, "mixture": False}], ids=["after", "before"])
def test_portable_embeddings_and_clusters_match_host(code_path, settings, use_portable_kernels):
    config = HSCAConfig(**settings)
    graph = make_planted_graph()
    expected, expected_labels = embed_and_cluster(config, graph, None)
    device = select_code_path(code_path, use_portable_kernels)
    actual, actual_labels = embed_and_cluster(config, graph, make_budget(device))
    assert actual.device.type == device.type
    # Dot products do not depend on the signs of the principal axes.
    torch.testing.assert_close((actual @ actual.T).cpu(), expected @ expected.T, atol=1e-3, rtol=0)
    assert normalized_mutual_info_score(expected_labels, actual_labels) > 0.95
