"""A stored key that is unknown or missing is an error, never a silent default."""

import copy
from pathlib import Path

import pytest
from support.helpers import ROOT, make_planted_graph

import partgcl
from partgcl import InputError, schema
from partgcl.data import Graph
from partgcl.nn.config import EncoderName
from partgcl.runs.archive import read_section, write_checkpoint

STORED = ROOT / "tests" / "stored"


def iterate_dict_paths(value, path=()):
    """Yield the path of each dict with fixed keys."""
    if isinstance(value, dict) and path[-1:] not in [("scores",), ("baseline_scores",), ("node_values",)]:
        yield path
        for key, child in value.items():
            yield from iterate_dict_paths(child, (*path, key))


def is_training_state(path):
    """Prediction reads only the extra state of the submodule ``model``."""
    return path[:2] == ("model", "state") and len(path) > 2 and not path[2].startswith("model.")


def get_at_path(value, path):
    for key in path:
        value = value[key]
    return value


def load_and_predict(sections):
    write_checkpoint(Path("edited.npz"), sections)
    partgcl.load_model("edited.npz").transform(STORED / "weighted-graph.npz")


@pytest.mark.parametrize("method", ["hsca", "dwgcl", "sublime"])
def test_an_unknown_or_missing_key_in_any_record_raises_input_error(method):
    path = STORED / f"{method}-{schema.CHECKPOINT_VERSION}.npz"
    sections = {name: read_section(path, name) for name in ("model", "results")}
    load_and_predict(sections)
    paths = [path for path in iterate_dict_paths(sections) if path and not is_training_state(path)]
    assert len(paths) >= 10
    for dict_path in paths:
        edited = copy.deepcopy(sections)
        get_at_path(edited, dict_path)["renamed"] = 1
        with pytest.raises(InputError, match=r"unknown key.*renamed"):
            load_and_predict(edited)

        edited = copy.deepcopy(sections)
        record = get_at_path(edited, dict_path)
        key = next((key for key in record if key.startswith("model.")), next(iter(record)))
        del record[key]
        with pytest.raises(InputError, match=key.removeprefix("model.")):
            load_and_predict(edited)


@pytest.mark.parametrize("encoder", EncoderName.__args__)
def test_every_state_dict_key_of_an_encoder_has_a_stored_name(encoder):
    graph = make_planted_graph(60)
    estimator = partgcl.Supervised(encoder=encoder, width=8, partitions=2, q=1, structural_features=False)
    state = estimator.build_module(Graph(graph.edge_index, x=graph.x, y=graph.y)).state_dict()
    assert list(schema.decode_state_keys(schema.encode_state_keys(state))) == list(state)
