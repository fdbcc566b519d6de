"""The modules that ``build_module`` returns, trained outside the built-in trainer."""

import io
import runpy
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.base import clone
from support.helpers import ROOT, make_planted_graph

import partgcl
from partgcl import HSCA, SUBLIME, DwGCL, InputError, Supervised
from partgcl.cli.main import main
from partgcl.data import Graph
from partgcl.methods import HSCAConfig, Method
from partgcl.methods.base import get_method_class
from partgcl.runtime.device import CPU
from partgcl.runtime.seeding import fork_seeded_rng
from partgcl.training.fit import build_method

GRAPH = make_planted_graph(200)
RUN = {"partitions": 6, "q": 2, "epochs": 4, "width": 8}
SUBLIME_SETTINGS = RUN | {"hidden_width": 16, "clusters": 4, "k": 4, "tau": 0.9, "baselines": False}
ESTIMATORS = {
    "hsca": HSCA(**RUN, kmeans_starts=2, refresh_steps=5, feature_width=8),
    "supervised": Supervised(**RUN),
    "dwgcl": DwGCL(**RUN),
    "sublime": SUBLIME(**SUBLIME_SETTINGS),
    "sublime-anchor": SUBLIME(**SUBLIME_SETTINGS, learner="fgp", output_graph="anchor"),
}
train_in_custom_loop = runpy.run_path(str(ROOT / "examples/own_loop.py"))["train"]


def make_graph_without_validation():
    """The trainer then keeps the last weights, as a custom loop does."""
    train_mask = np.arange(GRAPH.num_nodes) % 20 == 0  # some batches have no training node
    masks = {"train_mask": train_mask, "val_mask": np.zeros_like(train_mask), "test_mask": ~train_mask}
    return Graph(GRAPH.edge_index, x=GRAPH.x, y=GRAPH.y, attributes=masks)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_custom_loop_equals_the_builtin_trainer(name):
    graph = make_graph_without_validation()
    expected = clone(ESTIMATORS[name]).fit(graph)
    plan = ESTIMATORS[name]._make_plan(graph, None)
    with fork_seeded_rng(0, CPU):  # one random stream for the weights and the batches, as in fit
        actual = train_in_custom_loop(build_method(plan, expected.partition_))
    assert np.array_equal(actual.embeddings, expected.embeddings_)
    assert np.array_equal(actual.labels, expected.labels_)


@pytest.mark.parametrize("name", ["hsca", "supervised", "dwgcl", "sublime"])
def test_a_module_is_complete_when_built_and_trains_with_any_optimizer(name):
    rng_state = torch.get_rng_state()
    module = ESTIMATORS[name].build_module(GRAPH)
    assert torch.equal(rng_state, torch.get_rng_state())
    keys = list(module.state_dict())
    initial_embeddings = module.predict().embeddings
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    loader = module.build_loader()
    for epoch in range(2):
        module.on_epoch_start(epoch)
        for batch in loader:
            optimizer.zero_grad()
            module.compute_loss(batch.to("cpu")).backward()
            optimizer.step()
    assert not np.allclose(module.predict().embeddings, initial_embeddings, atol=1e-3)
    assert module.training
    assert list(module.state_dict()) == keys


@pytest.mark.parametrize("name", ESTIMATORS)
def test_state_dict_moves_training_to_a_module_with_another_seed(name):
    graph = make_graph_without_validation()
    source = ESTIMATORS[name].build_module(graph)
    train_in_custom_loop(source)
    file = io.BytesIO()
    torch.save(source.state_dict(), file)
    file.seek(0)
    target = clone(ESTIMATORS[name]).set_params(seed=1, partitioner=source.context.partition).build_module(graph)
    target.load_state_dict(torch.load(file, weights_only=True))

    losses = []
    for module in (source, target):
        with fork_seeded_rng(5, CPU):
            losses.append([module.compute_loss(batch).item() for batch in module.build_loader()])
    assert losses[0] == losses[1]
    assert np.array_equal(source.predict().embeddings, target.predict().embeddings)


@pytest.mark.parametrize("name", ["hsca", "supervised", "dwgcl", "sublime"])
def test_predict_accepts_another_graph(name):
    module = clone(ESTIMATORS[name]).set_params(structural_features=False).build_module(GRAPH)
    order = np.random.default_rng(0).permutation(GRAPH.num_nodes)
    permuted = Graph(order.argsort()[GRAPH.edge_index], x=GRAPH.x[order])
    np.testing.assert_allclose(module.predict(permuted).embeddings, module.predict().embeddings[order], atol=1e-3)
    with pytest.raises(InputError, match="32 features"):
        module.predict(Graph(GRAPH.edge_index, x=GRAPH.x[:, :5]))


def test_predict_returns_a_store_in_the_user_order():
    np.savez("graph.npz", edge_index=GRAPH.edge_index, x=GRAPH.x, y=GRAPH.y)
    assert main(["convert", "--data", "graph.npz", "--partitions", "6", "--out", "store"]) == 0
    estimator = Supervised(**RUN, structural_features=False)
    actual = estimator.build_module("store").predict().embeddings
    np.testing.assert_allclose(actual, estimator.build_module("graph.npz").predict().embeddings, atol=1e-4)


def test_a_module_sees_only_training_labels():
    graph = make_graph_without_validation()
    assert ESTIMATORS["hsca"].build_module(graph).graph.y is None
    y = ESTIMATORS["dwgcl"].build_module(graph).graph.y
    assert np.array_equal(y >= 0, graph.attributes["train_mask"])


def test_the_loader_skips_batches_that_are_too_small():
    assignment = np.minimum(np.arange(GRAPH.num_nodes), 2)  # two parts have one node
    module = partgcl.HSCA(partitioner=assignment, q=1, kmeans_starts=1).build_module(GRAPH)
    assert [batch.num_nodes for batch in module.build_loader()] == [GRAPH.num_nodes - 2]


@pytest.mark.parametrize("name", ["hsca", "supervised", "dwgcl", "sublime"])
def test_an_epoch_visits_every_node_if_the_last_parts_are_empty(name):
    assignment = np.arange(GRAPH.num_nodes) % 4  # of 6 parts
    module = clone(ESTIMATORS[name]).set_params(partitioner=assignment).build_module(GRAPH)
    batches = list(module.build_loader())
    assert sorted(torch.cat([batch.n_id for batch in batches]).tolist()) == list(range(GRAPH.num_nodes))
    assert all(module.compute_loss(batch).isfinite() for batch in batches)


def test_a_method_class_is_found_by_its_config():
    class DerivedConfig(HSCAConfig):
        name = "derived"

    assert get_method_class(DerivedConfig()).__name__ == "HSCAMethod"
    with pytest.raises(InputError, match="HSCAConfig is built in"):

        class Replacement(Method):
            config_type = HSCAConfig


@pytest.mark.parametrize("name", ["hsca", "sublime"])
def test_predict_numbers_the_clusters_of_another_graph_like_the_last_fit(name):
    source = ESTIMATORS[name].build_module(GRAPH)
    expected = source.predict().labels
    restored = ESTIMATORS[name].build_module(GRAPH)
    restored.load_state_dict(source.state_dict())
    for module in (source, source, restored):
        assert np.array_equal(module.predict(GRAPH).labels, expected)


def test_summed_gradients_are_applied_when_the_optimizer_gets_a_closure():
    def train(uses_closure):
        module = clone(ESTIMATORS["hsca"]).set_params(sum_gradients=True).build_module(GRAPH)
        (optimizer,), _ = module.configure_optimizers()
        with fork_seeded_rng(0, CPU):
            for batch in module.build_loader():
                closure = partial(compute_gradients, module, batch)
                if uses_closure:
                    optimizer.step(closure)
                else:
                    closure()
                    optimizer.step()
        return module.model.encoders[0].weight

    def compute_gradients(module, batch):
        module.zero_grad()
        module.compute_loss(batch).backward()

    assert torch.equal(train(uses_closure=True), train(uses_closure=False))


def test_a_loss_in_evaluation_mode_leaves_the_anchor_unchanged():
    module = ESTIMATORS["sublime"].build_module(GRAPH)
    batch = next(iter(module.build_loader()))
    module.eval().compute_loss(batch)
    assert not module.anchor.neighbor_weights.values.any()
    module.train().compute_loss(batch)
    assert module.anchor.neighbor_weights.values.any()
