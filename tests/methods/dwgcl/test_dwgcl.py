"""Tests of the DwGCL method and estimator."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.classification import BASE_GRAPH, NODE_COUNT, TRAIN_MASK, make_labeled_graph
from support.command import read_directory_contents, run_benchmark_script, save_graph
from support.encoders import ENCODERS
from support.helpers import SHARED_DATA_DIRECTORY, draw_batch, draw_multigraph, requires_shared_data
from torch_geometric.nn import GCN, GraphSAGE

from partgcl import DwGCL, InputError, Supervised
from partgcl.cli.main import main
from partgcl.data import Graph, read_graph

SUPERVISED_SETTINGS = {"partitions": 4, "q": 2, "epochs": 10, "width": 16, "learning_rate": 0.02}
FAST_SETTINGS = SUPERVISED_SETTINGS | {"sigma": 6, "pos_end": 5, "neg_beg": 30, "neg_end": 130}
NON_DEFAULT_SETTINGS = {
    "perturb": "uniform",
    "spread": False,
    "pairs": "random",
    "node_weights": "uniform",
    "prototype": False,
    "global_weight": 0,
    "hop_weight": 0,
    "feature_weight": 0,
    "mu1": 0,
    "mu2": 0,
    "mask_rate": 0,
    "warmup": 0,
    "restart": 0.5,
    "tig_lambda": 5,
    "temperature": 2,
    "max_hops": 1,
    "sharpen": 4,
    "anchors": 50,
    "w_min": 2,
}
MULTILABEL_Y = np.eye(4, dtype=int)[BASE_GRAPH.y]


def fit_dwgcl(graph=None, **overrides):
    return DwGCL(**FAST_SETTINGS | overrides).fit(make_labeled_graph() if graph is None else graph)


def build_dwgcl_method(graph=None, **overrides):
    """Return the untrained method, and seed the global generator from which it samples batches and perturbations."""
    torch.manual_seed(0)
    return DwGCL(**FAST_SETTINGS | overrides).build_module(make_labeled_graph() if graph is None else graph)


def read_split_column(run_directory):
    lines = Path(run_directory, "predictions.csv").read_text().splitlines()
    return [row["split"] for row in csv.DictReader(lines)]


def test_component_without_training_nodes_has_zero_information_gain():
    is_in_first_component = np.arange(NODE_COUNT) < 300
    source, target = BASE_GRAPH.edge_index
    edge_index = BASE_GRAPH.edge_index[:, is_in_first_component[source] == is_in_first_component[target]]
    method = build_dwgcl_method(make_labeled_graph(edge_index, train_mask=TRAIN_MASK & is_in_first_component))
    assert (method.tig[~is_in_first_component] == 0).all()
    assert method.tig[is_in_first_component].max() > 0


def test_node_weights_decrease_with_information_gain_for_any_partition():
    model = fit_dwgcl(epochs=0)
    repartitioned_model = fit_dwgcl(epochs=0, partitions=9, partitioner="random")
    assert (model.tig_ == repartitioned_model.tig_).all()
    assert (model.node_weights_ == repartitioned_model.node_weights_).all()
    sorted_weights = model.node_weights_[model.tig_.argsort(kind="stable")]
    assert (np.diff(sorted_weights) <= 0).all()
    assert (sorted_weights[0], sorted_weights[-1]) == pytest.approx((3, 1), abs=1e-3)


def test_batch_of_all_parts_has_the_full_batch_pairs():
    def select_pairs(part_count):
        method = build_dwgcl_method(partitions=part_count, q=part_count, anchors=10, partitioner="random", warmup=0)
        method.compute_loss(draw_batch(method))
        return method._full_batch_pairs

    expected = select_pairs(part_count=1)
    actual = select_pairs(part_count=7)
    torch.testing.assert_close(vars(actual), vars(expected))
    assert len(expected.anchors) == NODE_COUNT


def test_held_out_labels_do_not_affect_training():
    model = fit_dwgcl()
    relabeled_model = fit_dwgcl(make_labeled_graph(y=np.where(TRAIN_MASK, BASE_GRAPH.y, 7 - BASE_GRAPH.y)))
    assert model.loss_ == relabeled_model.loss_
    assert (model.tig_ == relabeled_model.tig_).all()


def test_zero_contrastive_weight_equals_supervised_training():
    actual = fit_dwgcl(cl_weight=0, weight_decay=0)
    expected = Supervised(**SUPERVISED_SETTINGS).fit(make_labeled_graph())
    assert actual.loss_ == expected.loss_
    assert (actual.embeddings_ == expected.embeddings_).all()


@pytest.mark.parametrize(("perturb", "is_zero"), [("none", True), ("tig", False)])
def test_self_consistency_term_is_zero_only_without_perturbation(perturb, is_zero):
    method = build_dwgcl_method(perturb=perturb, pairs="none", dropout=0, warmup=0)
    batch = draw_batch(method)
    loss = method.compute_loss(batch)
    logits = method.model.encoder(method.adjacency.select_batch(batch))
    cross_entropy = F.cross_entropy(logits, method.targets.pull(batch.n_id), ignore_index=-1)
    assert (abs((loss - cross_entropy).item()) < 1e-6) == is_zero


def test_contrastive_weight_ramps_up_after_warmup():
    method = build_dwgcl_method(cl_weight=2, epochs=10)
    weights = []
    for epoch in (0, 2, 4, 6, 9):
        method.on_epoch_start(epoch)
        weights.append(method.get_contrastive_weight(step=0))
    assert weights == pytest.approx([0, 0, 1, 2, 2])


@pytest.mark.parametrize(
    "options",
    [
        *({"encoder": name} for name in ENCODERS),
        {"cut_edges": "drop"},
        {"drop_edge": 0.3},
        {"inductive": True},
        {"partitions": 1, "q": 1},
        {"anchors": 20},
    ],
    ids=str,
)
def test_training_reaches_min_accuracy(options):
    assert fit_dwgcl(epochs=30, **options).scores_["test_acc"] > 0.6


@pytest.mark.parametrize("use_edge_weight", [False, True])
@pytest.mark.parametrize("make_matrix", [np.array, sp.csr_array])
def test_custom_module_trains_without_mutating_the_features(use_edge_weight, make_matrix):
    module = GCN(32, 16, 2) if use_edge_weight else GraphSAGE(32, 16, 2, 4)
    graph = make_labeled_graph(
        x=make_matrix(BASE_GRAPH.x.copy()), edge_weight=np.linspace(1, 2, BASE_GRAPH.edge_index.shape[1])
    )
    options = FAST_SETTINGS | {"encoder": module, "use_edge_weight": use_edge_weight}
    del options["width"]  # it applies only to the built-in encoders
    model = DwGCL(**options, perturb="tig").fit(graph)
    unperturbed_model = DwGCL(**options, perturb="none").fit(graph)
    assert model.scores_["test_acc"] > 0.6
    assert model.loss_ != unperturbed_model.loss_
    assert (sp.csr_array(graph.x).toarray() == BASE_GRAPH.x).all()


def test_deep_network_trains_with_default_weight_decay():
    model = fit_dwgcl(layers=8, labels_per_class=10, width=32, epochs=40, learning_rate=0.01)
    assert model.scores_["test_acc"] > 0.6


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"layers": 2}, 0.25 / 200), ({"layers": 4}, 0.25 / 200 / 16), ({"encoder": GCN(32, 8, 4)}, 0.25 / 200 / 16)],
    ids=["two-layers", "four-layers", "custom-four-layers"],
)
def test_default_weight_decay_decreases_with_depth(options, expected):
    model = DwGCL(**options, epochs=0).fit(make_labeled_graph())
    assert model.settings_["weight_decay"] == pytest.approx(expected)


def test_run_is_reproducible_and_each_setting_changes_the_loss():
    default_loss = fit_dwgcl(epochs=2).loss_
    ineffective_settings = [
        name
        for name, value in NON_DEFAULT_SETTINGS.items()
        if fit_dwgcl(epochs=2, **{name: value}).loss_ == default_loss
    ]
    assert not ineffective_settings
    assert fit_dwgcl(epochs=2).loss_ == default_loss


@settings(max_examples=40)
@given(case=draw_multigraph(), encoder=st.sampled_from(ENCODERS), is_sparse=st.booleans(), data=st.data())
def test_outputs_are_finite_on_multigraphs(case, encoder, is_sparse, data):
    multigraph, part_count = case
    node_count = multigraph.num_nodes + 2
    density = 0.02 if is_sparse else 0.5
    x = np.random.default_rng(node_count).random((node_count, 40)) < density
    y = np.r_[np.full(node_count - 2, -1), 0, 1]  # most batches have no label, and the labeled nodes are isolated
    model = fit_dwgcl(
        Graph(multigraph.edge_index, x=x, y=y),
        partitions=part_count,
        q=data.draw(st.integers(1, part_count)),
        cut_edges=data.draw(st.sampled_from(["drop", "history"])),
        epochs=2,
        warmup=0,
        encoder=encoder,
    )
    assert np.isfinite([*model.loss_, *model.embeddings_.flat, *model.confidence_, *model.tig_]).all()


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (Graph(BASE_GRAPH.edge_index, x=BASE_GRAPH.x), {}, "no labels"),
        (make_labeled_graph(y=np.full(NODE_COUNT, -1)), {"labels_per_class": 5}, "no labels"),
        (make_labeled_graph(y=MULTILABEL_Y), {}, "one class for each node"),
        (make_labeled_graph(y=MULTILABEL_Y), {"labels_per_class": 5}, "one class for each node"),
        (make_labeled_graph(y=np.zeros(NODE_COUNT, int)), {}, "1 class"),
        (make_labeled_graph(), {"labels_per_class": NODE_COUNT}, "no node to test"),
        (make_labeled_graph(), {"labels_per_class": 0}, "labels_per_class"),
        (make_labeled_graph(), {"mu1": 0.5, "mu2": 1.5}, "mu2 must be below"),
        (make_labeled_graph(), {"neg_beg": 2}, "neg_beg"),
        (make_labeled_graph(), {"w_min": 4}, "w_max"),
        (make_labeled_graph(), {"precompute_ax": True}, "no setting named precompute_ax"),
        (make_labeled_graph(), {"global_weight": 0, "hop_weight": 0, "feature_weight": 0}, "feature_weight are all 0"),
    ],
)
def test_invalid_input_raises_input_error(graph, options, message):
    with pytest.raises(InputError, match=message):
        fit_dwgcl(graph, **options)


def test_class_without_training_nodes_is_logged_and_never_predicted(caplog):
    model = fit_dwgcl(make_labeled_graph(train_mask=TRAIN_MASK & (BASE_GRAPH.y != 2)))
    assert "such as 2, have no training node" in caplog.text
    assert set(model.predict()) == {0, 1, 3}
    assert np.isfinite(model.loss_).all()


def test_cli_uses_the_same_split_as_supervised_and_config_reproduces_the_embeddings():
    flags = ["--data", save_graph(), "--labels-per-class", "10", "--partitions", "4", "--q", "2", "--epochs", "4"]
    for method_name in ("dwgcl", "supervised"):
        assert main(["train", *flags, "--method", method_name, "--out", method_name]) == 0
    split_column = read_split_column("dwgcl")
    assert split_column == read_split_column("supervised")
    assert split_column.count("train") == 40
    assert 0 < json.loads(Path("dwgcl/metrics.json").read_text())["same_class_negatives"] < 0.3
    assert main(["train", "--config", "dwgcl/config.toml", "--out", "rerun"]) == 0
    assert read_directory_contents("rerun")["embeddings.npy"] == read_directory_contents("dwgcl")["embeddings.npy"]


def test_studies_script_prints_all_tables():
    flags = ["--splits", "1", "--set", "epochs=2", "width=8"]
    output = run_benchmark_script("dwgcl_studies.py", save_graph(), *flags)
    assert output.count("|---|\n") == 7
    assert "nan" not in output


@requires_shared_data
def test_dwgcl_outperforms_supervised_on_cora():
    graph = read_graph(SHARED_DATA_DIRECTORY / "cora.npz")
    options = {"labels_per_class": 20, "partitions": 80, "epochs": 20}

    def compute_mean_accuracy(estimator_type):
        return np.mean([estimator_type(**options, seed=seed).fit(graph).scores_["test_acc"] for seed in range(3)])

    assert compute_mean_accuracy(DwGCL) > compute_mean_accuracy(Supervised) + 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"cut_edges": "drop"}, {"encoder": "gat"}], ids=str)
def test_gpu_training_reaches_min_accuracy(options):
    assert fit_dwgcl(device="cuda", **options).scores_["test_acc"] > 0.6
