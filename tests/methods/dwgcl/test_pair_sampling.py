"""DwGCL's selection of positive and negative pairs."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import dense
from support.helpers import make_planted_graph, measure_largest_allocation
from support.pair_inputs import (
    ADJACENCY,
    ALL_NODES,
    CONFIG,
    NODE_COUNT,
    PLANTED_GRAPH,
    PROFILES,
    SPARSE_X,
    select_pairs,
)

from partgcl.methods import DwGCLConfig
from partgcl.methods.dwgcl.pair_sampling import get_rank_ranges, sample_random_pairs

RANKS = {"pos_end": CONFIG.pos_end, "neg_beg": CONFIG.neg_beg, "neg_end": CONFIG.neg_end}
TERM_WEIGHT_NAMES = ("global_weight", "hop_weight", "feature_weight")


def select_reference_pairs(distance):
    return dense.select_dwgcl_pairs(distance, *RANKS.values())


def assert_nodes_are_distinct(pairs):
    nodes = torch.cat([pairs.anchors[:, None], pairs.positives, pairs.negatives], dim=1).sort().values
    assert (nodes.diff() > 0).all()


@pytest.mark.parametrize("block_rows", [1, 7, 64, None])
@pytest.mark.parametrize("max_hops", [None, 2, 100])
@pytest.mark.parametrize("x", [PLANTED_GRAPH.x, SPARSE_X], ids=["dense", "sparse"])
@pytest.mark.parametrize("profile_scale", [1, 1e-4])
def test_pair_distances_match_the_dense_reference(block_rows, max_hops, x, profile_scale):
    profiles = 0.5 + profile_scale * PROFILES.astype(np.float64)  # a small scale tests for cancellation error
    pairs = select_pairs(CONFIG, ADJACENCY, profiles, x, ALL_NODES, max_hops=max_hops, block_rows=block_rows)
    features = torch.tensor(sp.csr_array(x).toarray()).double()
    distance = dense.compute_dwgcl_distance(ADJACENCY, torch.tensor(profiles), features, max_hops)
    actual = [distance.gather(1, nodes.long()).sort().values for nodes in (pairs.positives, pairs.negatives)]
    expected = [distance.gather(1, nodes) for nodes in select_reference_pairs(distance)]
    torch.testing.assert_close(actual, expected, atol=2e-6, rtol=0)
    positive_distances, negative_distances = actual
    assert (positive_distances[:, -1] <= negative_distances[:, 0] + 2e-6).all()
    assert_nodes_are_distinct(pairs)


@pytest.mark.parametrize("weight_name", TERM_WEIGHT_NAMES)
def test_single_term_determines_the_ranking_with_ties_to_the_lower_index(weight_name):
    term_weights = dict.fromkeys(TERM_WEIGHT_NAMES, 0.0) | {weight_name: 1.0}
    config = DwGCLConfig(**RANKS, **term_weights)
    pairs = select_pairs(config, ADJACENCY, PROFILES, PLANTED_GRAPH.x, ALL_NODES, max_hops=None)
    distance = dense.compute_dwgcl_distance(
        ADJACENCY, torch.tensor(PROFILES), torch.tensor(PLANTED_GRAPH.x).double(), None, list(term_weights.values())
    )
    min_agreement = 0.9999 if weight_name == "hop_weight" else 0.99  # hop counts have no rounding error
    for actual, expected in zip((pairs.positives, pairs.negatives), select_reference_pairs(distance), strict=True):
        assert (actual == expected.sort().values).float().mean() > min_agreement


def test_all_zero_terms_do_not_affect_the_ranking():
    equal_rows = np.tile(np.float32([0.3, 0.7, 0.1]), (NODE_COUNT, 1))
    actual = select_pairs(CONFIG, ADJACENCY, equal_rows, equal_rows, ALL_NODES, max_hops=None)
    hop_distance = dense.compute_dwgcl_distance(
        ADJACENCY, torch.tensor(equal_rows), torch.tensor(equal_rows), None, (0, 1, 0)
    )
    _, expected_negatives = select_reference_pairs(hop_distance)
    assert (actual.negatives == expected_negatives.sort().values).all()


@pytest.mark.parametrize(
    ("node_count", "expected"),
    [
        (5000, (50, 150, 650)),
        (651, (50, 150, 650)),
        (326, (25, 75, 325)),
        (5, (1, 1, 4)),
        (2, (1, 1, 1)),
        (1, (0, 0, 0)),
    ],
)
def test_rank_ranges_scale_down_for_a_small_batch(node_count, expected):
    assert get_rank_ranges(DwGCLConfig(), node_count) == expected


def test_random_pairs_are_distinct_and_uniform():
    torch.manual_seed(0)
    anchors = torch.tensor([3, 50])
    samples = [sample_random_pairs(get_rank_ranges(CONFIG, 100), 100, anchors) for _ in range(2000)]
    assert samples[0].positives.shape == (2, 5)
    assert samples[0].negatives.shape == (2, 50)
    for pairs in samples[:20]:
        assert_nodes_are_distinct(pairs)
    frequencies = np.bincount(np.concatenate([pairs.negatives[0] for pairs in samples])) / len(samples)
    np.testing.assert_allclose(np.delete(frequencies, 3), 50 / 99, atol=0.05)


def test_peak_memory_is_subquadratic_in_the_batch_size():
    node_count = 6000
    graph = make_planted_graph(node_count)
    profiles = np.random.default_rng(0).random((node_count, 4), dtype=np.float32)
    anchors = np.arange(node_count)
    select_pairs(CONFIG, ADJACENCY, PROFILES, PLANTED_GRAPH.x, ALL_NODES, max_hops=4)  # compiles the Numba kernels
    inputs = (CONFIG, graph.adjacency, profiles, graph.x, anchors)
    tracemalloc.start()
    largest_torch_bytes = measure_largest_allocation(lambda: select_pairs(*inputs, max_hops=4))
    _, peak_numpy_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(largest_torch_bytes, peak_numpy_bytes) < node_count**2
