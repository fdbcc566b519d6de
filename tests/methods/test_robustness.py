"""Tests of every method on inputs with a common defect: noise columns, outliers, signed weights, tiny components."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.helpers import SHARED_DATA_DIRECTORY, requires_shared_data

import partgcl
from partgcl import HSCA, SUBLIME, DwGCL, InputError, Supervised
from partgcl.cli.main import main
from partgcl.data import Graph, read_graph

NODE_COUNT = 600
CLASS_COUNT = 4
LABELS = np.arange(NODE_COUNT) % CLASS_COUNT
ESTIMATOR_TYPES = {"hsca": HSCA, "supervised": Supervised, "dwgcl": DwGCL, "sublime": SUBLIME}
# For tests of accuracy. HSCA trains with its defaults; the Louvain baseline does not affect its output.
ACCURACY_SETTINGS = {
    "hsca": {"louvain_baseline": False},
    "supervised": {"width": 64},
    "dwgcl": {"width": 64, "epochs": 60},
    "sublime": {"epochs": 10, "hidden_width": 64, "width": 32, "baselines": False},
}
# Overrides for tests whose assertions do not depend on accuracy.
FAST_SETTINGS = {
    "hsca": {"epochs": 1, "width": 16, "kmeans_starts": 1},
    "supervised": {"epochs": 1},
    "dwgcl": {"epochs": 1},
    "sublime": {"epochs": 1},
}
parametrize_methods = pytest.mark.parametrize("method_name", ESTIMATOR_TYPES)


def sample_edges(labels, edge_count, intra_class_fraction, seed=0):
    """Return an edge table. ``intra_class_fraction`` of the edges are sampled within a class, and the rest uniformly.

    The label of node ``i`` must be ``i`` modulo the number of classes.
    """
    rng = np.random.default_rng(seed)
    class_count = labels.max() + 1
    sources, random_targets = rng.integers(len(labels), size=(2, edge_count))
    intra_class_targets = random_targets - random_targets % class_count + labels[sources]
    targets = np.where(rng.random(edge_count) < intra_class_fraction, intra_class_targets, random_targets)
    return pd.DataFrame({"source": sources, "target": targets})


def make_weighted_edges(intra_class_weight=5.0, inter_class_weight=0.1):
    """Return the edge table and the labels of a random graph in which only the weights depend on the three classes."""
    labels = np.arange(150) % 3
    edges = sample_edges(labels, 3000, intra_class_fraction=0)
    edges["weight"] = np.where(labels[edges.source] == labels[edges.target], intra_class_weight, inter_class_weight)
    return edges, labels


def make_node_table(**columns):
    return pd.DataFrame({"id": range(NODE_COUNT), **columns})


def make_categorical_table():
    """Return two numeric noise columns, and two columns whose 24 categories encode the class with probability 0.9."""
    categories_per_class = 6
    rng = np.random.default_rng(1)

    def sample_categories(prefix):
        classes = np.where(rng.random(NODE_COUNT) < 0.9, LABELS, rng.integers(CLASS_COUNT, size=NODE_COUNT))
        categories = categories_per_class * classes + rng.integers(categories_per_class, size=NODE_COUNT)
        return [f"{prefix}{category}" for category in categories]

    return make_node_table(
        income=rng.lognormal(10.5, 0.5, NODE_COUNT).round(),
        age=rng.integers(18, 80, NODE_COUNT),
        town=sample_categories("t"),
        job=sample_categories("j"),
    )


HIGH_HOMOPHILY_EDGES = sample_edges(LABELS, 3000, intra_class_fraction=0.8)
LOW_HOMOPHILY_EDGES = sample_edges(LABELS, 1200, intra_class_fraction=0.5)
CATEGORICAL_TABLE = make_categorical_table()
NOISE_TABLE = CATEGORICAL_TABLE[["id", "age"]]


def build_estimator(method_name, **overrides):
    return ESTIMATOR_TYPES[method_name](**ACCURACY_SETTINGS[method_name] | overrides)


def fit_estimator(method_name, edges, features=None, labels=LABELS, **overrides):
    return build_estimator(method_name, **overrides).fit(read_graph(edges, features, labels))


def get_accuracy(model):
    return model.scores_.get("test_acc") or model.scores_["acc"]


def run_train_command(edges, features, *flags):
    edges.to_csv("edges.csv", index=False)
    features.assign(label=LABELS).to_csv("nodes.csv", index=False)
    arguments = ["train", "--data", "edges.csv", "--features", "nodes.csv", "--epochs", "3", "--out", "run", *flags]
    assert main(arguments) == 0


@parametrize_methods
def test_communities_are_recovered_with_a_noise_column(method_name):
    model = fit_estimator(method_name, HIGH_HOMOPHILY_EDGES, NOISE_TABLE)
    assert get_accuracy(model) >= 0.95
    if method_name == "supervised":
        assert model.scores_["test_acc"] >= model.baseline_scores_["baseline"]["test_acc"]


def test_sublime_clusters_communities_with_a_noise_column():
    model = fit_estimator("sublime", HIGH_HOMOPHILY_EDGES, NOISE_TABLE, clusters=CLASS_COUNT)
    assert model.scores_["nmi"] > 0.9


@parametrize_methods
@pytest.mark.parametrize(
    "features", [CATEGORICAL_TABLE, pd.get_dummies(CATEGORICAL_TABLE, dtype=int)], ids=["strings", "one-hot"]
)
def test_numeric_noise_does_not_dominate_categorical_columns(method_name, features):
    assert get_accuracy(fit_estimator(method_name, LOW_HOMOPHILY_EDGES, features)) >= 0.87


@parametrize_methods
def test_one_outlier_does_not_lower_accuracy(method_name):
    class_means = 20 + 4 * np.column_stack([LABELS % 2, LABELS // 2])
    values = class_means + np.random.default_rng(2).normal(size=(NODE_COUNT, 2))
    clean_table = make_node_table(c0=values[:, 0], c1=values[:, 1])
    outlier_table = clean_table.copy()
    outlier_table.loc[7, "c0"] = 99_999
    expected = get_accuracy(fit_estimator(method_name, LOW_HOMOPHILY_EDGES, clean_table))
    actual = get_accuracy(fit_estimator(method_name, LOW_HOMOPHILY_EDGES, outlier_table))
    assert actual >= max(expected - 0.02, 0.8)


@pytest.mark.parametrize("method_name", ["hsca", "sublime"])
def test_two_node_components_do_not_form_a_cluster(method_name):
    labels = np.arange(NODE_COUNT) % 2
    community_edges = sample_edges(labels, 3000, intra_class_fraction=0.8).to_numpy().T
    disjoint_edges = np.arange(NODE_COUNT, 2 * NODE_COUNT).reshape(2, -1)
    graph = Graph(np.hstack([community_edges, disjoint_edges]), y=np.concatenate([labels, np.full(NODE_COUNT, -1)]))
    assert build_estimator(method_name, clusters=2).fit(graph).scores_["nmi"] > 0.95


@parametrize_methods
@pytest.mark.parametrize("inter_class_weight", [0.1, -3.0], ids=["positive", "signed"])
def test_edge_weights_are_used_by_default(method_name, inter_class_weight, caplog):
    edges, labels = make_weighted_edges(inter_class_weight=inter_class_weight)
    assert get_accuracy(fit_estimator(method_name, edges, labels=labels)) == 1
    assert ("have a negative weight, which counts as 0" in caplog.text) == (inter_class_weight < 0)


def compute_hsca_embeddings(edges, labels, **overrides):
    settings = FAST_SETTINGS["hsca"] | {"epochs": 3} | overrides
    return fit_estimator("hsca", edges, labels=labels, **settings).embeddings_


def test_edge_weights_are_ignored_without_use_edge_weight():
    edges, labels = make_weighted_edges()
    actual = compute_hsca_embeddings(edges, labels, use_edge_weight=False)
    expected = compute_hsca_embeddings(edges.drop(columns="weight"), labels, use_edge_weight=False)
    assert np.array_equal(actual, expected)


def test_edge_weight_scale_does_not_affect_embeddings():
    edges, labels = make_weighted_edges()
    actual = compute_hsca_embeddings(edges.assign(weight=edges.weight * 2**20), labels)
    assert np.array_equal(actual, compute_hsca_embeddings(edges, labels))


def test_graph_without_positive_edge_weights_raises_input_error():
    edges, labels = make_weighted_edges(intra_class_weight=-1.0, inter_class_weight=-2.0)
    with pytest.raises(InputError, match=r"No edge has a positive edge_weight.*--no-use-edge-weight"):
        fit_estimator("hsca", edges, labels=labels)


@pytest.mark.parametrize("community_count", [3, 20])
def test_auto_clusters_selects_and_logs_the_community_count(community_count, caplog):
    labels = np.arange(1200) % community_count
    edges = sample_edges(labels, 8400, intra_class_fraction=0.86)
    model = fit_estimator("hsca", edges, labels=labels, clusters="auto")
    assert model.settings_["clusters"] == community_count
    assert model.scores_["nmi"] > 0.98
    assert f"clusters=auto selected {community_count}." in caplog.text


@pytest.mark.parametrize(
    "corrupt_values",
    [{3: "", 400: ""}, {3: "N/A", 400: "N/A"}, {3: "typo"}],
    ids=["empty", "not-available", "typo"],
)
@pytest.mark.parametrize("encode_label", [str.upper, {"cat": "7", "dog": "3", "owl": "5"}.get], ids=["copy", "recoded"])
def test_label_copy_with_missing_values_or_typos_is_excluded_from_features(corrupt_values, encode_label):
    labels = np.random.default_rng(0).choice(["cat", "dog", "owl"], NODE_COUNT)
    leaked_column = [corrupt_values.get(node, encode_label(label)) for node, label in enumerate(labels)]
    NOISE_TABLE.assign(kind=leaked_column).to_csv("features.csv", index=False)
    graph = read_graph(LOW_HOMOPHILY_EDGES, "features.csv", make_node_table(label=labels))
    assert graph.feature_names == ["age"]
    assert build_estimator("supervised", epochs=20).fit(graph).scores_["test_acc"] < 0.45


@parametrize_methods
def test_predict_raises_if_all_categories_of_a_column_are_unseen(method_name):
    model = fit_estimator(method_name, LOW_HOMOPHILY_EDGES, CATEGORICAL_TABLE, **FAST_SETTINGS[method_name])
    renamed_table = CATEGORICAL_TABLE.assign(town=CATEGORICAL_TABLE.town.str.replace("t", "town "))
    with pytest.raises(InputError, match="No category of the column 'town' occurred in training"):
        model.predict(read_graph(LOW_HOMOPHILY_EDGES, renamed_table))


@parametrize_methods
@pytest.mark.parametrize("features", [None, NOISE_TABLE], ids=["featureless", "noise"])
def test_predict_raises_on_an_unrelated_graph_if_trained_on_structural_features(method_name, features):
    model = fit_estimator(method_name, HIGH_HOMOPHILY_EDGES, features, **FAST_SETTINGS[method_name])
    unrelated_edges = sample_edges(LABELS, 3000, intra_class_fraction=0.8, seed=1)
    for id_offset in (0, 500):
        shifted_features = None if features is None else features.assign(id=features.id + id_offset)
        graph = read_graph(unrelated_edges + id_offset, shifted_features)
        with pytest.raises(InputError, match="structural features, which are valid only for the same graph"):
            model.predict(graph)


def test_predict_on_few_rows_uses_the_column_types_from_training():
    run_train_command(LOW_HOMOPHILY_EDGES, CATEGORICAL_TABLE, "--method", "supervised", "--no-report")
    rows = CATEGORICAL_TABLE.drop_duplicates("job")[:8]
    rows.to_csv("rows.csv", index=False)
    assert not any(name.startswith("job=") for name in read_graph("rows.csv").feature_names)
    assert main(["predict", "run", "--data", "rows.csv", "--out", "predicted"]) == 0
    model = partgcl.load_model("run")
    expected = model.transform(read_graph(CATEGORICAL_TABLE))[rows.index]
    np.testing.assert_allclose(np.load("predicted/embeddings.npy"), expected, atol=1e-5)
    np.testing.assert_allclose(model.transform(rows), expected, atol=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        ["--clusters", "auto", "--kmeans-starts", "1"],
        ["--method", "supervised", "--encoder", "gat"],
        ["--method", "sublime", "--clusters", "4", "--exact-limit", "50", "--k", "3"],
    ],
    ids=["hsca", "supervised", "sublime"],
)
def test_printed_notes_are_stored_in_metrics_and_report(flags, capsys):
    edges = HIGH_HOMOPHILY_EDGES.assign(weight=np.arange(len(HIGH_HOMOPHILY_EDGES)) % 50 - 1)
    run_train_command(edges, NOISE_TABLE, *flags, "--width", "16")
    output_lines = capsys.readouterr().out.splitlines()
    printed_notes = [line.removeprefix("note").strip() for line in output_lines if line.startswith("note")]
    metrics = json.loads(Path("run/metrics.json").read_text())
    report_html = Path("run/report.html").read_text()
    assert len(printed_notes) >= 4
    assert printed_notes == [note for note in metrics["notes"] if note in printed_notes]
    for note in metrics["notes"]:
        assert any(note in line for line in output_lines)
        assert note.replace("'", "&#39;") in report_html
    if "--clusters" in flags:
        louvain_nmi = metrics["louvain"]["nmi"]
        assert any(line.startswith("louvain") and f"nmi {louvain_nmi:.3f}" in line for line in output_lines)
        assert louvain_nmi > 0.6


@requires_shared_data
@pytest.mark.parametrize(
    "features",
    [None, SHARED_DATA_DIRECTORY.parent / "cases" / "tables" / "lastfm_noise.csv"],
    ids=["featureless", "noise"],
)
def test_hsca_outperforms_louvain_on_lastfm(features):
    directory = SHARED_DATA_DIRECTORY / "raw" / "lastfm_asia"
    model = HSCA().fit(read_graph(directory / "lastfm_asia_edges.csv", features, directory / "lastfm_asia_target.csv"))
    assert model.scores_["nmi"] > max(model.baseline_scores_["louvain"]["nmi"], 0.62)
