"""Correlations of features and of structural positions across edges."""

from support.preprocessing_inputs import NODE_COUNT, PLANTED_GRAPH, RANDOM_EDGE_INDEX, sample_normal

from partgcl.data import Graph
from partgcl.preprocessing.edge_signal import measure_feature_signals, measure_structure_correlation
from partgcl.preprocessing.scaling import fit_scaler


def test_feature_signal_is_zero_for_noise_and_positive_for_community_features():
    noise = sample_normal(NODE_COUNT, 20)
    adjacency = PLANTED_GRAPH.adjacency
    assert measure_feature_signals(noise, fit_scaler(noise), adjacency) == {"amounts": 0}
    assert measure_feature_signals(PLANTED_GRAPH.x, fit_scaler(PLANTED_GRAPH.x), adjacency)["amounts"] > 1


def test_structure_correlation_is_zero_for_random_edges_and_positive_for_communities():
    assert measure_structure_correlation(Graph(RANDOM_EDGE_INDEX).adjacency) == 0
    assert measure_structure_correlation(PLANTED_GRAPH.adjacency) > 0.2
