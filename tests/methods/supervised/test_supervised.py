"""Tests of supervised node classification."""

import csv
import json
import math
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.classification import BASE_GRAPH, NODE_COUNT, TEST_MASK, VAL_MASK, make_labeled_graph
from support.command import read_directory_contents, save_graph
from support.encoders import ENCODERS
from support.helpers import SHARED_DATA_DIRECTORY, draw_batch, draw_multigraph, requires_shared_data

from partgcl import InputError, Supervised
from partgcl.cli.main import main
from partgcl.data import Graph, read_graph
from partgcl.data.pyg import to_data
from partgcl.data.split import make_split
from partgcl.evaluation.classification import compute_accuracy
from partgcl.methods import SupervisedConfig
from partgcl.training.config import RunConfig, build_configs
from partgcl.training.fit import fit
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

FAST_SETTINGS = {"partitions": 8, "q": 2, "epochs": 8, "width": 16, "learning_rate": 0.02}
NODES = np.arange(NODE_COUNT)


def fit_supervised(graph=None, **overrides):
    return Supervised(**FAST_SETTINGS | overrides).fit(make_labeled_graph() if graph is None else graph)


def compute_fit_result(graph, validation_fn=None, **overrides):
    """Return the ``FitResult``, which has the weights and validation scores that the estimator does not expose."""
    plan = Plan.make(graph, *build_configs(FAST_SETTINGS | overrides, RunConfig, SupervisedConfig))
    return fit(plan, plan.compute_partition(), validation_fn)


@pytest.mark.parametrize(
    "options",
    [
        *({"encoder": name} for name in ENCODERS),
        {"cut_edges": "drop", "precompute_ax": True, "encoder": "concat", "norm": "diag"},
        {"drop_edge": 0.3},
        {"layers": 5, "residual": True, "pair_norm": True},
        {"inductive": True, "balance_train": True},
    ],
    ids=str,
)
def test_training_lowers_loss_and_reaches_min_accuracy(options):
    model = fit_supervised(**options)
    assert model.scores_["test_acc"] == (model.predict() == BASE_GRAPH.y)[TEST_MASK].mean() > 0.6
    assert model.loss_[-1] < model.loss_[0]
    assert model.embeddings_.shape == (NODE_COUNT, 16)


@pytest.mark.parametrize("options", [{"drop_edge": 0.5}, {"dropout": 0.1}, {"weight_decay": 0.1}, {"seed": 1}], ids=str)
def test_run_is_reproducible_and_each_setting_changes_it(options):
    common_options = {"cut_edges": "drop", "epochs": 2}
    default_embeddings = fit_supervised(**common_options).embeddings_
    assert np.array_equal(fit_supervised(**common_options).embeddings_, default_embeddings)
    assert not np.allclose(default_embeddings, fit_supervised(**common_options, **options).embeddings_)


def test_test_labels_do_not_affect_training():
    model = fit_supervised()
    relabeled_model = fit_supervised(make_labeled_graph(y=np.where(TEST_MASK, NODES % 9, BASE_GRAPH.y)))
    assert np.array_equal(model.embeddings_, relabeled_model.embeddings_)
    assert model.scores_["test_acc"] > relabeled_model.scores_["test_acc"]


def test_epoch_with_best_validation_score_is_restored():
    y = np.where(VAL_MASK, (BASE_GRAPH.y + 1) % 4, BASE_GRAPH.y)  # so that training lowers the validation score
    result = compute_fit_result(make_labeled_graph(y=y), learning_rate=0.003)
    assert result.best_epoch < FAST_SETTINGS["epochs"]
    assert compute_accuracy(y[VAL_MASK], result.output.labels[VAL_MASK]) == max(result.history.validation_scores)
    assert result.history.loss == compute_fit_result(make_labeled_graph(), learning_rate=0.003).history.loss


@pytest.mark.parametrize("is_inductive", [False, True])
def test_weights_are_independent_of_test_nodes_only_if_inductive(is_inductive):
    edges_without_test_nodes = BASE_GRAPH.edge_index[:, ~TEST_MASK[BASE_GRAPH.edge_index].any(axis=0)]
    new_test_edges = [[3, 7], [0, 2]]
    modified_graph = make_labeled_graph(
        edge_index=np.concatenate([edges_without_test_nodes, new_test_edges], axis=1),
        x=np.where(TEST_MASK[:, None], 50, BASE_GRAPH.x),
        y=np.where(TEST_MASK, 0, BASE_GRAPH.y),
    )
    state = compute_fit_result(make_labeled_graph(), inductive=is_inductive).state
    modified_state = compute_fit_result(modified_graph, inductive=is_inductive).state
    weight_keys = [key for key in state if key.startswith("model.") and torch.is_tensor(state[key])]
    assert weight_keys
    assert all(torch.equal(state[key], modified_state[key]) for key in weight_keys) == is_inductive


def test_unlabeled_batch_skips_the_update_and_epoch_loss_is_weighted_by_label_count():
    # Part 0 has 40 training nodes, part 1 has one, and the other six parts have none.
    graph = make_labeled_graph(train_mask=(NODES < 40) | (NODES == 50), val_mask=NODES > 300, test_mask=None)
    options = {"partitioner": NODES // 50, "epochs": 1, "dropout": 0, "learning_rate": 1e-12}
    trainer = Trainer(Supervised(**FAST_SETTINGS | options | {"q": 1}).build_module(graph))
    trainer.train_epoch()
    [optimizer] = trainer.optimizers
    assert {int(optimizer.state[parameter]["step"]) for parameter in trainer.method.parameters()} == {2}
    assert trainer.history.loss == pytest.approx(fit_supervised(graph, q=8, **options).loss_)
    unlabeled_batch = trainer.loader.build_batch(torch.tensor([5]), step=0)
    assert trainer.method.compute_loss(unlabeled_batch).item() == 0


def test_multilabel_training_with_unknown_labels():
    y = np.stack([BASE_GRAPH.y < 2, BASE_GRAPH.y % 2, BASE_GRAPH.y == 3], axis=1).astype(int)
    partial_y = np.where(np.random.default_rng(0).random(y.shape) < 0.6, -1, y)
    model = fit_supervised(make_labeled_graph(y=partial_y), epochs=20)
    assert model.predict().shape == (NODE_COUNT, 3)
    assert compute_accuracy(y, model.predict()) > 0.8
    assert model.scores_["test_acc"] > 0.75


def test_predictions_preserve_noncontiguous_class_ids():
    actual = fit_supervised(make_labeled_graph(y=BASE_GRAPH.y * 10**9 + 7)).predict()
    expected = fit_supervised().predict() * 10**9 + 7
    assert np.array_equal(actual, expected)


def test_edge_direction_duplicates_self_loops_and_input_type_do_not_affect_embeddings():
    self_loop = [[4], [4]]
    edge_index = np.concatenate([BASE_GRAPH.edge_index[::-1], BASE_GRAPH.edge_index[:, :50], self_loop], axis=1)
    data = to_data(make_labeled_graph(edge_index), directed=True)
    assert np.array_equal(fit_supervised(data).embeddings_, fit_supervised().embeddings_)


@settings(max_examples=40)
@given(case=draw_multigraph(), encoder=st.sampled_from(ENCODERS), cut_edges=st.sampled_from(["drop", "history"]))
def test_outputs_are_finite_on_multigraphs(case, encoder, cut_edges):
    multigraph, part_count = case
    nodes = np.arange(multigraph.num_nodes + 2)
    graph = Graph(multigraph.edge_index, len(nodes), x=nodes[:, None] % 3, y=nodes % 2)
    model = fit_supervised(
        graph, partitions=part_count, q=1, epochs=1, encoder=encoder, cut_edges=cut_edges, pair_norm=True
    )
    assert np.isfinite(model.embeddings_).all()
    assert math.isfinite(model.loss_[0])


def test_missing_split_is_stratified_and_logged(caplog):
    y = np.where(NODES < 20, -1, BASE_GRAPH.y)
    y[-1] = 9  # a class with one node
    graph = Graph(BASE_GRAPH.edge_index, x=BASE_GRAPH.x, y=y)
    split = fit_supervised(graph, epochs=0).split_
    assert "stratified" in caplog.text
    assert np.array_equal(split.train.astype(int) + split.val + split.test, y >= 0)
    assert split.train[-1]
    class_sizes = np.bincount(y[y >= 0])
    for mask, fraction in ((split.train, 0.6), (split.val, 0.2), (split.test, 0.2)):
        assert np.abs(np.bincount(y[mask], minlength=10) - fraction * class_sizes).max() <= 1
    assert np.array_equal(make_split(graph, seed=0).test, split.test)
    assert not np.array_equal(make_split(graph, seed=1).test, split.test)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (make_labeled_graph(y=None), {}, "no labels"),
        (make_labeled_graph(y=np.zeros(NODE_COUNT)), {}, "1 class"),
        (make_labeled_graph(y=np.full((NODE_COUNT, 2), 2)), {}, "0, 1, or -1"),
        (make_labeled_graph(train_mask=np.zeros(NODE_COUNT)), {}, "No training node"),
        (make_labeled_graph(train_mask=np.ones(NODE_COUNT)), {}, "must be distinct"),
        (make_labeled_graph(train_mask=np.ones((NODE_COUNT, 10))), {}, "keep one column"),
        (make_labeled_graph(train_mask=None, train_idx=np.array([NODE_COUNT])), {}, "node ids from 0 to 399"),
        (make_labeled_graph(), {"encoder": "gat", "width": 6}, "multiple of 4"),
        (make_labeled_graph(), {"encoder": "sage", "norm": "row"}, "norm applies"),
        (make_labeled_graph(), {"encoder": "mlp"}, "encoder must be one of"),
        (make_labeled_graph(), {"drop_edge": 0.1, "cut_edges": "history"}, "cannot be combined with.*cut_edges"),
        (make_labeled_graph(), {"dropout": 1}, "dropout"),
    ],
)
def test_invalid_input_raises_before_partitioning(graph, options, message, monkeypatch):
    monkeypatch.setattr(Plan, "compute_partition", lambda *_: pytest.fail("Plan.compute_partition was called"))
    with pytest.raises(InputError, match=message):
        fit_supervised(graph, **options)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_cli_writes_the_split_and_config_reproduces_the_predictions(is_multilabel, capsys):
    y = np.stack([BASE_GRAPH.y < 2, BASE_GRAPH.y % 2], axis=1) if is_multilabel else BASE_GRAPH.y
    graph_path = save_graph(edge_index=BASE_GRAPH.edge_index, x=BASE_GRAPH.x, y=y)
    assert main(["train", "--method", "supervised", "--data", graph_path, "--epochs", "20", "--out", "run"]) == 0
    assert "has no split" in capsys.readouterr().out

    rows = list(csv.DictReader(Path("run/predictions.csv").read_text().splitlines()))
    test_mask = np.array([row["split"] == "test" for row in rows])
    if is_multilabel:
        labels = np.array([[label in row["label"].split() for label in ("0", "1")] for row in rows])
    else:
        labels = np.array([int(row["label"]) for row in rows])
    final_scores = json.loads(Path("run/metrics.json").read_text())["final"]
    assert final_scores["test_acc"] == compute_accuracy(y[test_mask].astype(int), labels[test_mask]) > 0.6

    assert main(["train", "--config", "run/config.toml", "--out", "rerun"]) == 0
    assert read_directory_contents("rerun")["predictions.csv"] == read_directory_contents("run")["predictions.csv"]


@requires_shared_data
def test_default_accuracy_on_citeseer_with_isolated_and_padding_nodes():
    model = Supervised(partitions=100, q=10, epochs=5).fit(read_graph(SHARED_DATA_DIRECTORY / "citeseer.npz"))
    assert np.isfinite(model.embeddings_).all()
    assert model.scores_["test_acc"] > 0.67


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"cut_edges": "drop"}, {"encoder": "gat"}], ids=str)
def test_gpu_loss_matches_cpu_loss(options):
    expected = fit_supervised(device="cpu", dropout=0, epochs=2, **options).loss_
    actual = fit_supervised(device="cuda", dropout=0, epochs=2, **options).loss_
    assert actual == pytest.approx(expected, rel=0.02)


def test_baseline_is_a_majority_vote_of_training_neighbors():
    nodes = np.arange(9)
    masks = {"train_mask": nodes < 5, "val_mask": nodes == 5, "test_mask": nodes > 5}
    # Node 6 has a majority, node 7 a tie, and node 8 no training neighbor.
    edge_index = [[6, 6, 6, 7, 7, 8], [0, 3, 4, 0, 3, 5]]
    graph = Graph(edge_index, x=np.eye(9), y=[7, 7, 7, 2, 2, 2, 2, 7, 7], attributes=masks)
    assert Supervised(epochs=1).fit(graph).baseline_scores_["baseline"]["test_acc"] == 1


@pytest.mark.parametrize("batch_options", [{"partitions": 1}, {"partitions": 4, "q": 2}], ids=str)
def test_edge_dropout_without_renormalization_is_unbiased(batch_options):
    estimator = Supervised(layers=1, drop_edge=0.5, renormalise=False, **batch_options)
    method = estimator.build_module(make_labeled_graph())
    torch.manual_seed(0)
    batch = method.adjacency.select_batch(draw_batch(method))
    encoder = method.model.encoder
    with torch.no_grad():
        samples = torch.stack([encoder(batch) for _ in range(400)])
        expected = encoder.eval()(batch)
    assert (samples.mean(dim=0) - expected).norm() < 0.07 * (samples[0] - expected).norm()


def test_fit_frees_historical_embeddings_and_gradients():
    history_refs = []
    gradient_refs = []

    def record_weak_references(method, epoch):
        history_refs.extend(weakref.ref(table.storage) for table in method.model.encoder.history)
        gradient_refs.extend(weakref.ref(parameter.grad) for parameter in method.parameters())

    result = compute_fit_result(make_labeled_graph(), record_weak_references, cut_edges="history")
    assert history_refs
    assert gradient_refs
    assert all(reference() is None for reference in history_refs + gradient_refs)
    assert not any("history" in key for key in result.state)
