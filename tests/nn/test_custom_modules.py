"""Tests of training with a custom module as the encoder."""

import runpy
import sys

import numpy as np
import pytest
import torch
from support.classification import BASE_GRAPH, make_labeled_graph
from support.helpers import ROOT, make_planted_graph
from torch_geometric import nn as pyg

import partgcl
from partgcl import InputError, Supervised
from partgcl.data.pyg import to_data

WEIGHTED_GRAPH = make_labeled_graph(edge_weight=np.random.default_rng(0).integers(1, 9, BASE_GRAPH.edge_index.shape[1]))


def fit_classifier(module, data=None, **overrides):
    settings = {"partitions": 8, "q": 2, "epochs": 8, "learning_rate": 0.02} | overrides
    return Supervised(encoder=module, **settings).fit(make_labeled_graph() if data is None else data)


def get_class_name(value):
    return type(value).__name__


@pytest.mark.parametrize(
    ("out_channels", "settings"), [(4, {}), (12, {}), (4, {"drop_edge": 0.2}), (4, {"inductive": True})], ids=str
)
def test_fit_trains_copy_of_module(out_channels, settings):
    torch.manual_seed(0)
    module = pyg.GCN(32, 16, 2, out_channels, norm="batch_norm")
    initial_parameters = [parameter.clone() for parameter in module.parameters()]
    model = fit_classifier(module, epochs=16, **settings)
    assert model.scores_["test_acc"] > 0.6
    torch.testing.assert_close(list(module.parameters()), initial_parameters)
    data = to_data(make_labeled_graph(np.stack(BASE_GRAPH.adjacency.nonzero())), directed=True)
    torch.testing.assert_close(model.module_(data.x, data.edge_index), torch.from_numpy(model.embeddings_))


def test_lazy_layers_and_single_node_batches_give_finite_loss():
    model = fit_classifier(pyg.GCN(-1, 8, 2, 4, norm="batch_norm"), partitions=400, q=1, epochs=1)
    assert np.isfinite(model.loss_).all()


@pytest.mark.parametrize(
    "layer",
    [
        pyg.GCNConv(32, 4, cached=True),
        pyg.SGConv(32, 4, cached=True),
        pyg.SSGConv(32, 4, 0.1, cached=True),
        pyg.APPNP(2, 0.1, cached=True),
        pyg.GCN2Conv(32, 0.1, cached=True),
        pyg.FAConv(32, cached=True),
        pyg.EGConv(32, 8, cached=True),
        pyg.DNAConv(32, cached=True),
    ],
    ids=get_class_name,
)
def test_cached_layer_raises_input_error_with_its_name(layer):
    module = torch.nn.ModuleDict({"first": layer})
    for entry_point in (partgcl.check_model, fit_classifier, partgcl.infer):
        with pytest.raises(InputError, match=rf"first \({get_class_name(layer)}\) has cached=True"):
            entry_point(module)


@pytest.mark.parametrize(
    "module",
    [pyg.GraphSAGE(32, 4, 2), pyg.GIN(32, 4, 2), pyg.GAT(32, 4, 2), pyg.SAGEConv(32, 4), pyg.GATConv(32, 4)],
    ids=get_class_name,
)
def test_module_that_ignores_edge_weights_trains_unweighted_with_warning(module, caplog):
    actual = fit_classifier(module, WEIGHTED_GRAPH, epochs=1).loss_
    expected = fit_classifier(module, WEIGHTED_GRAPH, epochs=1, use_edge_weight=False).loss_
    assert actual == expected
    assert caplog.text.count("the encoder does not read edge weights") == 1


def test_module_that_reads_edge_weights_receives_them():
    module = pyg.GCN(32, 4, 2)
    unweighted = fit_classifier(module, WEIGHTED_GRAPH, epochs=1, use_edge_weight=False)
    weighted = fit_classifier(module, WEIGHTED_GRAPH, epochs=1, use_edge_weight=True)
    assert unweighted.loss_ != weighted.loss_


@pytest.mark.parametrize(
    ("module", "settings", "expected_message"),
    [
        (pyg.GCN(5, 4, 2), {}, "on 32 features"),
        (torch.nn.Linear(32, 4), {}, r"module\(x, edge_index\)"),
        (pyg.GCN, {}, "encoder must be one of"),
        (pyg.GCN(32, 4, 2), {"cut_edges": "history"}, "cut_edges applies to the built-in"),
        (pyg.GCN(32, 4, 2), {"layers": 3}, "layers applies to the built-in"),
    ],
)
def test_incompatible_module_raises_input_error(module, settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_classifier(module, **settings)


@pytest.mark.parametrize("name", ["own_model", "own_partitioner", "lightning_trainer", "networkx_graph"])
def test_example_reaches_minimum_accuracy(name, monkeypatch):
    if "lightning" in name:
        pytest.importorskip("lightning")
    graph = make_planted_graph(2000)
    train_mask = np.arange(graph.num_nodes) % 2 == 0
    np.savez("g.npz", edge_index=graph.edge_index, x=graph.x, y=graph.y, train_mask=train_mask, test_mask=~train_mask)
    monkeypatch.setattr(sys, "argv", [name, "g.npz"])
    script_globals = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert script_globals["accuracy"] > 0.7
