"""End-to-end tests of the HSCA estimator."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from sklearn.cluster import KMeans
from support.command import run_benchmark_script
from support.helpers import ROOT, SHARED_DATA_DIRECTORY, draw_multigraph, make_planted_graph, requires_shared_data

import partgcl
from partgcl import HSCA, InputError
from partgcl.data import Graph
from partgcl.data.demo import demo_graph
from partgcl.data.pyg import to_data
from partgcl.evaluation.clustering import score_clustering
from partgcl.methods import HSCAConfig

FAST_SETTINGS = {"partitions": 12, "q": 4, "epochs": 2, "width": 16, "kmeans_starts": 2, "warmup_steps": 1}


def fit_hsca(graph, **overrides):
    return HSCA(**FAST_SETTINGS | overrides).fit(graph)


def compute_nmi(y, labels):
    return score_clustering(y, labels)["nmi"]


def make_blob_graph(signal_scale, edge_type, class_count=5):
    """Return a graph whose features are Gaussian blobs, one per class.

    Args:
        signal_scale: The standard deviation of the class means. That of the noise is 1.
        edge_type: "homophilous" for edges mostly within classes, "heterophilous" for edges between classes, or
            "random".
        class_count: The number of classes.
    """
    node_count = 1500
    feature_count = 40
    rng = np.random.default_rng(0)
    y = np.arange(node_count) % class_count
    class_means = signal_scale * rng.standard_normal((class_count, feature_count))
    x = class_means[y] + rng.standard_normal((node_count, feature_count))
    candidate_edges = rng.integers(node_count, size=(2, 40 * node_count))
    is_intra_class = y[candidate_edges[0]] == y[candidate_edges[1]]
    edge_masks = {
        "homophilous": is_intra_class | (rng.random(len(is_intra_class)) < 0.03),
        "heterophilous": ~is_intra_class,
        "random": np.ones_like(is_intra_class),
    }
    edge_index = candidate_edges[:, edge_masks[edge_type]]
    return Graph(edge_index[:, : 6 * node_count], x=x, y=y)


def test_training_improves_on_random_initialization():
    graph = make_planted_graph(1200)
    options = {"partitions": 20, "q": 5, "start": "random", "width": 4, "learning_rate": 0.01, "hops": 2}
    untrained = HSCA(epochs=0, **options).fit(graph)
    trained = HSCA(epochs=30, **options).fit(graph)
    assert trained.loss_[-1] < trained.loss_[0]
    assert compute_nmi(graph.y, trained.predict()) - compute_nmi(graph.y, untrained.predict()) > 0.03


def test_seed_determines_the_result_and_global_rng_state_is_preserved():
    data = to_data(make_planted_graph(), directed=False)
    rng_state = torch.get_rng_state()
    model = fit_hsca(data)
    assert torch.equal(rng_state, torch.get_rng_state())
    torch.manual_seed(99)
    with torch.no_grad():
        same_seed_model = fit_hsca(data)
        other_seed_model = fit_hsca(data, seed=1)
    assert np.array_equal(model.embeddings_, same_seed_model.embeddings_)
    assert np.array_equal(model.predict(), same_seed_model.predict())
    assert not np.array_equal(model.embeddings_, other_seed_model.embeddings_)


def test_ground_truth_labels_do_not_affect_embeddings():
    graph = make_planted_graph()
    expected = fit_hsca(graph, clusters=4).embeddings_
    for y in (np.random.default_rng(0).permutation(graph.y), None):
        actual = fit_hsca(Graph(graph.edge_index, x=graph.x, y=y), clusters=4).embeddings_
        assert np.array_equal(actual, expected)


def test_edge_direction_duplicates_and_self_loops_do_not_affect_embeddings():
    graph = make_planted_graph()
    self_loops = [[3, 4], [3, 4]]
    edge_index = np.concatenate([graph.edge_index[::-1], graph.edge_index[:, :50], self_loops], axis=1)
    actual = fit_hsca(Graph(edge_index, x=graph.x, y=graph.y)).embeddings_
    assert np.array_equal(actual, fit_hsca(graph).embeddings_)


@pytest.mark.parametrize("edge_type", ["random", "heterophilous"])
def test_defaults_match_kmeans_on_features_if_edges_are_not_homophilous(edge_type):
    graph = make_blob_graph(0.3, edge_type)
    kmeans_nmi = compute_nmi(graph.y, KMeans(5, n_init=10, random_state=0).fit_predict(graph.x))
    model = HSCA().fit(graph)
    assert model.scores_["nmi"] > kmeans_nmi - 0.03
    assert np.array_equal(model.predict(graph), model.labels_)
    assert HSCA(hops=2).fit(graph).scores_["nmi"] < kmeans_nmi - 0.1


@pytest.mark.parametrize("signal_scale", [0, 0.1])
def test_communities_are_recovered_with_uninformative_features(signal_scale):
    assert HSCA().fit(make_blob_graph(signal_scale, "homophilous")).scores_["nmi"] > 0.9


@pytest.mark.parametrize(
    "mixing_matrix",
    [np.eye(128), np.random.default_rng(0).standard_normal((128, 300))],
    ids=["independent", "correlated"],
)
def test_untrained_model_filters_out_per_node_feature_noise(mixing_matrix):
    graph = demo_graph(5000, 35_000, 128, 8)
    model = HSCA(epochs=0).fit(Graph(graph.edge_index, x=graph.x @ mixing_matrix, y=graph.y))
    assert model.scores_["nmi"] > 0.8


@pytest.mark.parametrize(("edge_type", "class_count"), [("homophilous", 3), ("homophilous", 7), ("random", 4)])
def test_cluster_count_is_estimated_without_labels(edge_type, class_count):
    graph = make_blob_graph(1, edge_type, class_count)
    labels = HSCA(clusters="auto", epochs=1).fit(Graph(graph.edge_index, x=graph.x)).predict()
    assert len(np.unique(labels)) == class_count


def test_untrained_model_does_not_depend_on_the_partition():
    graph = make_planted_graph()
    metis_model = fit_hsca(graph, epochs=0, partitioner="metis")
    random_model = fit_hsca(graph, epochs=0, partitioner="random")
    assert metis_model.partition_ != random_model.partition_
    assert np.array_equal(metis_model.embeddings_, random_model.embeddings_)


@settings(max_examples=40)
@given(draw_multigraph())
def test_outputs_are_finite_on_multigraphs_with_zero_rows_and_empty_clusters(case):
    graph, part_count = case
    node_count = graph.num_nodes + 3
    x = np.zeros((node_count, 3), dtype=np.float32)
    x[::3, 0] = 1
    can_batch_two_parts = node_count >= HSCAConfig.min_batch_nodes * math.ceil(part_count / 2)
    q = min(2, part_count) if can_batch_two_parts else part_count
    model = HSCA(
        clusters=min(node_count, 6), partitions=part_count, q=q, epochs=2, width=4, temperature=0.1, kmeans_starts=1
    )
    model.fit(Graph(graph.edge_index, x=x))
    assert np.isfinite(model.loss_).all()
    assert np.isfinite(model.embeddings_).all()
    assert ((model.confidence_ >= 0) & (model.confidence_ <= 1)).all()


def test_single_numeric_feature_separates_three_clusters():
    y = np.arange(300) % 3
    x = 100 + y + 0.1 * np.random.default_rng(0).standard_normal(300)
    graph = Graph([np.arange(297), np.arange(3, 300)], x=x, y=y)
    assert score_clustering(y, HSCA(epochs=20).fit(graph).predict())["acc"] == 1


def test_predict_before_fit_raises_input_error():
    with pytest.raises(InputError, match="Call fit"):
        HSCA().predict()


@pytest.mark.parametrize("preset_path", sorted((ROOT / "examples").glob("hsca-*.toml")), ids=lambda path: path.stem)
def test_paper_preset_trains_with_finite_loss(preset_path):
    preset = tomllib.loads(preset_path.read_text())
    del preset["method"]
    model = HSCA(**preset | {"epochs": 2}).fit(make_planted_graph(100))
    assert model.embeddings_.shape == (100, preset["width"])
    assert np.isfinite(model.loss_).all()


@requires_shared_data
def test_default_nmi_on_citeseer():
    data = partgcl.load(SHARED_DATA_DIRECTORY / "citeseer.npz")
    labels = HSCA(partitions=100, q=20).fit(data).predict()
    assert compute_nmi(data.y.numpy(), labels) > 0.43


@pytest.mark.gpu
def test_gpu_loss_matches_cpu_loss():
    graph = make_planted_graph()
    expected = fit_hsca(graph, device="cpu").loss_
    actual = fit_hsca(graph, device="cuda").loss_
    assert actual == pytest.approx(expected, rel=1e-2)


def test_paper_benchmark_runs_and_its_best_epoch_scores_at_least_the_final_epoch():
    graph = make_planted_graph(80)
    np.savez("bat.npz", edge_index=graph.edge_index, x=graph.x, y=graph.y)
    flags = ["--runs", "1", "--studies", "results", "ablations", "--set", "epochs=11", "width=8", "kmeans_starts=1"]
    rows = [line.split("|") for line in run_benchmark_script("hsca_paper.py", "bat.npz", *flags).splitlines()[1:]]
    assert len(rows) == 6
    for row in rows:
        final_score = float(row[3].split()[0])
        best_score = float(row[4].split()[0])
        assert final_score <= best_score
    assert Path("hsca-bat-tsne.png").is_file()
