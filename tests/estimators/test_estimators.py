import inspect
import json
import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from support.estimator_cases import BASE_GRAPH, ESTIMATORS, RUN_SETTINGS, SUBLIME_SETTINGS, WORD_COUNTS
from support.format_files import CodeExecutingPickle
from torch_geometric.nn import GCN

import partgcl
from partgcl import HSCA, SUBLIME, DwGCL, InputError, Supervised, load_model
from partgcl.cli.main import main
from partgcl.data import Graph
from partgcl.training.config import RunConfig


def make_graph(x=BASE_GRAPH.x):
    return Graph(BASE_GRAPH.edge_index, x=x, y=BASE_GRAPH.y)


@pytest.mark.parametrize("x", [BASE_GRAPH.x, WORD_COUNTS, None], ids=["dense", "sparse", "structural"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_loaded_model_has_the_results_and_predicts_them_again(name, x):
    rng_state = torch.get_rng_state()
    model = clone(ESTIMATORS[name]).fit(make_graph(x))
    model.save("model")
    loaded = load_model("model")
    assert (type(loaded), loaded.scores_, loaded.partition_) == (type(model), model.scores_, model.partition_)
    assert np.array_equal(loaded.embeddings_, model.embeddings_)
    for estimator in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(estimator.predict(), model.labels_)
        assert np.array_equal(estimator.predict(Graph(BASE_GRAPH.edge_index, 200, x=x)), model.labels_)
        np.testing.assert_allclose(estimator.transform(make_graph(x)), model.embeddings_, atol=1e-5)
    assert torch.equal(rng_state, torch.get_rng_state())
    if isinstance(model, SUBLIME):
        assert torch.equal(loaded.graph_.edge_weight, model.graph_.edge_weight)


@pytest.mark.parametrize("name", ["hsca", "supervised", "dwgcl"])
def test_unrelated_new_nodes_change_nothing_for_the_old_ones(name):
    model = clone(ESTIMATORS[name]).set_params(structural_features=False).fit(make_graph())
    grown = Graph(
        np.hstack([BASE_GRAPH.edge_index, BASE_GRAPH.edge_index + 200]),
        x=np.vstack([BASE_GRAPH.x, 9 * BASE_GRAPH.x + 5]),
    )
    np.testing.assert_allclose(model.transform(grown)[:200], model.embeddings_, atol=1e-5)


def test_the_conventions_of_scikit_learn_hold():
    model = HSCA(clusters=3, epochs=1)
    assert (repr(model), model.get_params()["q"]) == ("HSCA(epochs=1, clusters=3)", None)
    for unfitted in (model.predict, lambda: model.save("model"), lambda: check_is_fitted(model)):
        with pytest.raises(NotFittedError):
            unfitted()
    assert model.set_params(clusters=5).fit_predict(make_graph()).max() == 4
    assert (model.get_params()["q"], model.n_features_in_, hasattr(clone(model), "labels_")) == (None, 32, False)
    with pytest.raises(ValueError, match="Invalid parameter"):
        model.set_params(cluster=2)
    named = Supervised(epochs=1).fit(Graph(BASE_GRAPH.edge_index, x=BASE_GRAPH.x), np.array(list("dcba"))[BASE_GRAPH.y])
    assert named.class_names_ == list("abcd")


def test_a_custom_encoder_is_stored_as_weights_only():
    model = Supervised(
        **RUN_SETTINGS, encoder=GCN(32, 8, 2), partitioner=lambda a, p, rng: np.arange(a.shape[0]) % p
    ).fit(make_graph())
    model.save("model")
    with pytest.raises(InputError, match="encoder=module"):
        load_model("model")
    with pytest.raises(InputError, match="do not fit"):
        load_model("model", encoder=GCN(32, 9, 2))
    assert np.array_equal(load_model("model", encoder=GCN(32, 8, 2)).predict(make_graph()), model.labels_)


def test_an_incompatible_graph_raises_input_error():
    model = clone(ESTIMATORS["hsca"]).fit(make_graph())
    for other, message in (
        (make_graph(BASE_GRAPH.x[:, :5]), "32 features, and this graph has 5"),
        (make_graph(None), "has none"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(other)
    with pytest.raises(InputError, match="other ids"):
        model.fit(make_graph(None)).predict(Graph(BASE_GRAPH.edge_index, ids=make_graph().node_names + "x"))
    model.save("model")
    with pytest.raises(InputError, match="same ids, but only"):
        load_model("model").predict(Graph(np.random.default_rng(0).permutation(200)[BASE_GRAPH.edge_index], 200))
    assert len(model.predict(Graph(np.hstack([BASE_GRAPH.edge_index[:, 20:], [[0], [200]]])))) == 201
    with pytest.raises(InputError, match="pairs of the training nodes"):
        SUBLIME(**RUN_SETTINGS, **SUBLIME_SETTINGS, learner="fgp").fit(make_graph()).predict(make_graph())


def test_a_file_that_is_too_new_corrupt_or_pickled_raises_input_error():
    clone(ESTIMATORS["hsca"]).fit(make_graph()).save("model.npz")
    members = dict(np.load("model.npz"))
    content = Path("model.npz").read_bytes()
    np.savez("new.npz", **members | {"checkpoint_format": 99})
    np.savez("pickled.npz", **members | {"1": np.array(CodeExecutingPickle())})
    np.savez("other.npz", x=BASE_GRAPH.x)
    Path("cut.npz").write_bytes(content[:-99])
    largest_member = max(members.values(), key=lambda member: member.nbytes)
    middle = content.index(largest_member.tobytes("A")) + 9
    Path("flipped.npz").write_bytes(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
    causes = {
        "new": "format 99.*Upgrade",
        "pickled": "non-object arrays",
        "other": "not a checkpoint",
        "cut": "corrupt",
    }
    for name, cause in (causes | {"flipped": "CRC", "none": "Cannot read"}).items():
        with pytest.raises(InputError, match=cause):
            load_model(f"{name}.npz")
    assert not Path("ran").exists()


@pytest.mark.parametrize("estimator_type", [HSCA, Supervised, DwGCL, SUBLIME])
def test_the_signature_lists_every_setting_with_its_default(estimator_type):
    parameters = inspect.signature(estimator_type).parameters.values()
    actual = {parameter.name: parameter.default for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY}
    config_fields = [*fields(RunConfig), *fields(estimator_type.config_type)]
    assert actual == {field.name: field.default for field in config_fields}
    with pytest.raises(InputError, match="Did you mean epochs"):
        estimator_type(epoch=1)


def test_the_command_predicts_on_a_grown_table_by_its_column_names(capsys):
    ids = [f"n{i}" for i in range(200)]
    kinds = np.array(["Ant", "Bee", "Cow", "Doe"])[BASE_GRAPH.y]
    nodes = pd.DataFrame({"who": ids, "pay": 1e5 + 1e3 * BASE_GRAPH.x[:, 0], "zip": 100 + BASE_GRAPH.y, "kind": kinds})
    edges = pd.DataFrame(np.array(ids)[BASE_GRAPH.edge_index.T], columns=["from", "to"])
    nodes[:150].to_csv("n.csv", index=False)
    edges[(BASE_GRAPH.edge_index < 150).all(axis=0)].to_csv("e.csv", index=False)
    flags = ["--data", "e.csv", "--features", "n.csv"]
    options = ["--label-column", "kind", "--categorical-columns", "zip", "--method", "supervised", "--no-report"]
    assert main(["train", *flags, *options, "--epochs", "40", "--out", "run"]) == 0
    nodes.loc[199, "zip"] = 5  # a value that the model has not seen
    nodes[::-1][["zip", "kind", "pay", "who"]].to_csv("n.csv", index=False)
    edges.to_csv("e.csv", index=False)
    assert main(["predict", "run", *flags, "--id-column", "who", "--out", "new"]) == 0
    predictions = pd.read_csv("new/predictions.csv").merge(nodes, left_on="node", right_on="who")
    assert len(predictions) == 200
    assert (
        json.loads(Path("new/metrics.json").read_text())["final"]["acc"]
        == (predictions.label == predictions.kind).mean()
        > 0.9
    )
    assert load_model("run").node_ids_.tolist() == ids[:150]
    nodes.drop(columns="pay").to_csv("n.csv", index=False)
    for arguments, cause in (
        ([*flags], "column 'pay'"),
        ([*flags, "--out", "run", "--overwrite"], "would be lost"),
        ([], "--data"),
    ):
        assert main(["predict", "run", *arguments]) == 2
        assert cause in capsys.readouterr().err


def test_a_large_unit_does_not_outweigh_categorical_columns():
    nodes = pd.DataFrame(
        {"id": range(200), "town": np.array(list("abcd"))[BASE_GRAPH.y], "pay": 1e6 + BASE_GRAPH.x[:, 0]}
    )
    edges = pd.DataFrame(BASE_GRAPH.edge_index.T, columns=["src", "dst"])
    data = partgcl.load(edges, features=nodes, labels=BASE_GRAPH.y, categorical_columns="town")
    assert clone(ESTIMATORS["hsca"]).set_params(hops=0).fit(data).scores_["acc"] > 0.7
