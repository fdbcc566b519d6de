"""Tests of DwGCL's perturbation sampling, and of the encoders on perturbed batches."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.encoders import (
    ENCODERS,
    GRAPH,
    SPARSE_GRAPH,
    assert_close,
    build_encoder,
    compute_gradients,
    compute_outputs,
    make_batches,
)
from support.helpers import draw_multigraph, make_path_edges, make_planted_graph

from partgcl.data import Graph
from partgcl.methods.dwgcl.augmentation import sample_perturbation
from partgcl.nn.config import ATTENTION_ENCODERS
from partgcl.ops.sparse_matrix import SparseMatrix, to_dense_rows

SETTINGS = {"sigma": 15, "max_add": 10, "max_rm": 3, "mask_rate": 0.15, "spread": True}
MAX_CHANGED_EDGES_PER_CENTER = (SETTINGS["max_add"] - 1) + (SETTINGS["max_rm"] - 1)  # both bounds are exclusive
PATH_ADJACENCY = Graph(make_path_edges(5).numpy()).adjacency
PART_COUNT = 4


def make_perturbation(adjacency, seed=0, sampling_weights=None, **overrides):
    """``adjacency`` is a SciPy matrix or a ``SparseMatrix``."""
    if sp.issparse(adjacency):
        adjacency = SparseMatrix.from_scipy(adjacency)
    if sampling_weights is None:
        sampling_weights = np.ones(adjacency.shape[0])
    torch.manual_seed(seed)
    return sample_perturbation(adjacency, torch.from_numpy(sampling_weights), **SETTINGS | overrides)


def get_centers(perturbation):
    return perturbation.candidates[: perturbation.is_center.sum()].numpy()


@given(
    case=draw_multigraph(),
    sigma=st.integers(0, 20),
    spread=st.booleans(),
    seed=st.integers(0, 99),
)
def test_only_edges_incident_to_centers_change(case, sigma, spread, seed):
    graph, _ = case
    adjacency = graph.adjacency
    original = adjacency.toarray()
    sampling_weights = np.ones(graph.num_nodes)
    perturbation = make_perturbation(adjacency, seed, sampling_weights, sigma=sigma, spread=spread)
    perturbed = perturbation.adjacency.to_dense().numpy()
    assert (adjacency.toarray() == original).all()
    assert (sampling_weights == 1).all()
    assert (perturbed == perturbed.T).all()
    assert np.isin(perturbed, (0, 1)).all()
    assert not perturbed.diagonal().any()

    centers = get_centers(perturbation)
    changed_entries = np.argwhere(perturbed != original)
    max_changed_entries = sigma**2 + 2 * MAX_CHANGED_EDGES_PER_CENTER if sigma else 0
    assert np.isin(changed_entries, centers).any(axis=1).all()
    assert len(set(centers)) == len(centers)
    assert len(changed_entries) >= sigma**2 or len(centers) == len(perturbation.candidates)
    assert perturbation.is_center[centers].all()
    assert len(changed_entries) <= max_changed_entries


def test_default_perturbation_reaches_sigma_on_a_sparse_graph():
    adjacency = make_planted_graph(300).adjacency
    for seed in range(20):
        perturbed = make_perturbation(adjacency, seed).adjacency.to_scipy()
        assert sp.linalg.norm(perturbed - adjacency) >= SETTINGS["sigma"]


@pytest.mark.parametrize("node_count", [1, 2, 6])
def test_sampling_terminates_on_a_complete_graph(node_count):
    perturbation = make_perturbation(sp.csr_array(1 - np.eye(node_count)), sigma=1000)
    assert sorted(get_centers(perturbation)) == list(range(node_count))
    assert perturbation.adjacency.to_dense().max() <= 1


def test_first_center_is_distributed_by_the_sampling_weights():
    sample_count = 1000
    weights = np.array([1, 2, 0, 3, 4.0])
    centers = [make_perturbation(PATH_ADJACENCY, seed, weights, sigma=1).candidates[0] for seed in range(sample_count)]
    np.testing.assert_allclose(np.bincount(centers) / sample_count, weights / weights.sum(), atol=0.045)


@pytest.mark.parametrize(("spread", "damping_factors"), [(True, [0.1, 0.3, 0.5, 1]), (False, [1, 1, 1, 1])])
def test_second_center_is_damped_by_hop_count_from_the_first(spread, damping_factors):
    sample_count = 800
    weights = np.array([1e9, 1, 1, 1, 1])  # so that node 0 is the first center
    centers = [
        make_perturbation(PATH_ADJACENCY, seed, weights, max_add=1, max_rm=1, spread=spread).candidates[1]
        for seed in range(sample_count)
    ]
    expected = np.divide(damping_factors, sum(damping_factors))
    np.testing.assert_allclose(np.bincount(centers)[1:] / sample_count, expected, atol=0.05)


@pytest.mark.parametrize("make_matrix", [torch.tensor, lambda x: SparseMatrix.from_scipy(sp.csr_array(x))])
def test_only_features_of_centers_are_masked(make_matrix):
    perturbation = make_perturbation(make_planted_graph(300).adjacency)
    x = make_matrix(np.ones((300, 200), np.float32))
    x = to_dense_rows(perturbation.mask_features(x)).numpy()
    assert (np.delete(x, get_centers(perturbation), axis=0) == 1).all()
    assert np.unique(x).tolist() == [0, 1]
    assert 1 - x[get_centers(perturbation)].mean() == pytest.approx(SETTINGS["mask_rate"], abs=0.03)


@pytest.mark.parametrize("encoder_name", ENCODERS)
@pytest.mark.parametrize("graph", [GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize(("cut_edges", "q"), [("history", 2), ("drop", 2), ("history", PART_COUNT)])
def test_perturbed_batch_matches_encoder_on_the_perturbed_graph(encoder_name, graph, cut_edges, q):
    has_halo = cut_edges == "history" and q < PART_COUNT
    layers = 1 if has_halo else 2  # deeper layers would read unperturbed values from history
    if layers == 1 and encoder_name == "hypergraph":
        pytest.skip("one hypergraph layer aggregates over two hops")
    encoder = build_encoder(graph, is_perturbed=True, encoder=encoder_name, layers=layers, cut_edges=cut_edges)
    batch = make_batches(encoder, PART_COUNT, q)[0]
    perturbation = make_perturbation(batch.inner, sigma=6, mask_rate=1)

    nodes = batch.nodes.numpy()
    perturbed_adjacency = graph.adjacency.toarray() if cut_edges == "history" else np.zeros(graph.adjacency.shape)
    perturbed_adjacency[np.ix_(nodes, nodes)] = perturbation.adjacency.to_dense()
    masked_x = sp.csr_array(graph.x).toarray()
    masked_x[nodes[get_centers(perturbation)]] = 0
    perturbed_graph = Graph(np.argwhere(perturbed_adjacency).T, x=masked_x)
    reference_encoder = build_encoder(perturbed_graph, encoder=encoder_name, layers=layers)
    reference_encoder.network.load_state_dict(encoder.network.state_dict())

    unperturbed_output = encoder(batch)
    actual = encoder(batch, perturbation)
    expected = compute_outputs(reference_encoder, 1, 1)[nodes]
    assert_close(actual, expected)
    assert_close(
        compute_gradients(actual, encoder.parameters()), compute_gradients(expected, reference_encoder.parameters())
    )
    assert_close(encoder(batch), unperturbed_output)


@pytest.mark.parametrize("encoder_name", ENCODERS)
def test_empty_perturbation_matches_unperturbed_batch_with_history(encoder_name):
    edge_weight = np.random.default_rng(0).integers(4, size=GRAPH.edge_index.shape[1])
    graph = Graph(GRAPH.edge_index, x=GRAPH.x, attributes={"edge_weight": edge_weight})
    use_edge_weight = encoder_name not in ATTENTION_ENCODERS
    encoder = build_encoder(graph, is_perturbed=True, encoder=encoder_name, layers=3, use_edge_weight=use_edge_weight)
    batch = make_batches(encoder, PART_COUNT, 2)[0]
    expected = encoder(batch)
    actual = encoder(batch, make_perturbation(batch.inner, sigma=0))
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, encoder.parameters()), compute_gradients(expected, encoder.parameters()))


@pytest.mark.parametrize("encoder_name", ["gcn", "sage"])
def test_both_passes_together_match_separate_passes(encoder_name):
    encoder = build_encoder(SPARSE_GRAPH, is_perturbed=True, encoder=encoder_name)
    batch = make_batches(encoder, PART_COUNT, 2)[0]
    perturbation = make_perturbation(batch.inner, sigma=6, mask_rate=1)
    expected = torch.cat([encoder(batch), encoder(batch, perturbation)])
    actual = torch.cat(encoder.run_clean_and_perturbed(batch, perturbation))
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, encoder.parameters()), compute_gradients(expected, encoder.parameters()))
