"""Tests writing and reading a graph store, and training on its memory-mapped features."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from support.estimator_cases import BASE_GRAPH, ESTIMATORS, WORD_COUNTS
from support.helpers import ROOT, make_planted_graph
from support.memory_profile import measure_peak_memory

import partgcl
from partgcl import HSCA, SUBLIME, DwGCL, InputError, Supervised
from partgcl.data import Graph, read_graph
from partgcl.data.graph import MASK_NAMES
from partgcl.data.store import write_store
from partgcl.runtime import out_of_core

SPLIT_MASKS = {name: np.arange(BASE_GRAPH.num_nodes) % 3 == index for index, name in enumerate(MASK_NAMES)}
ESTIMATORS = ESTIMATORS | {"deep": clone(ESTIMATORS["supervised"]).set_params(layers=3, residual=True, pair_norm=True)}


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(out_of_core, "CHUNK_BYTES", 4096)


def partition_and_store(graph, part_count=4):
    """Write ``graph`` to the directory ``store``, and return each node's part [N]."""
    assignment = partgcl.partition(graph, part_count).assignment
    write_store(Path("store"), graph, assignment)
    return assignment


@pytest.mark.parametrize("x", [BASE_GRAPH.x, WORD_COUNTS, None], ids=["dense", "sparse", "none"])
def test_store_contains_the_graph_with_nodes_sorted_by_part(x):
    class_names = list("abcd")
    attributes = SPLIT_MASKS | {"edge_weight": np.arange(BASE_GRAPH.edge_index.shape[1]) + 1.0}
    graph = Graph(
        BASE_GRAPH.edge_index,
        x=x,
        y=np.array(class_names)[BASE_GRAPH.y],
        attributes=attributes,
        ids=BASE_GRAPH.node_names + "x",
    )
    assignment = partition_and_store(graph)
    stored = read_graph("store")

    user_rows = stored.user_rows
    assert (stored.assignment == np.sort(assignment)).all()
    assert (stored.assignment == assignment[user_rows]).all()
    assert (stored.weighted_adjacency != graph.weighted_adjacency[user_rows][:, user_rows]).nnz == 0
    assert stored.ids.tolist() == graph.ids[user_rows].tolist()
    assert stored.y.tolist() == graph.y[user_rows].tolist()
    assert stored.class_names == class_names
    assert stored.attributes["val_mask"].tolist() == SPLIT_MASKS["val_mask"][user_rows].tolist()
    if x is None:
        assert stored.x is None
    else:
        assert (sp.csr_array(stored.x) != sp.csr_array(graph.x[user_rows])).nnz == 0


@pytest.mark.parametrize("estimator_name", ESTIMATORS)
def test_out_of_core_training_matches_in_memory_training_in_the_input_node_order(estimator_name):
    partition_and_store(Graph(BASE_GRAPH.edge_index, x=BASE_GRAPH.x, y=BASE_GRAPH.y, attributes=SPLIT_MASKS))
    stored = read_graph("store")
    in_memory_graph = Graph(
        stored.edge_index, x=np.array(stored.x), y=stored.y, attributes=stored.attributes, ids=stored.node_names
    )
    estimator = ESTIMATORS[estimator_name]
    actual = clone(estimator).fit("store")
    expected = clone(estimator).set_params(partitioner=actual.partition_.assignment).fit(in_memory_graph)

    np.testing.assert_allclose(actual.embeddings_[stored.user_rows], expected.embeddings_, atol=2e-3)
    assert (actual.labels_[stored.user_rows] == expected.labels_).mean() > 0.98
    np.testing.assert_allclose(actual.transform(BASE_GRAPH), actual.embeddings_, atol=1e-4)
    np.testing.assert_allclose(actual.transform("store"), actual.embeddings_, atol=1e-4)
    if estimator_name != "infer":  # that mode partitions a k-nearest-neighbor graph instead
        assert (actual.partition_.assignment == stored.assignment).all()


@pytest.mark.parametrize(
    "estimator",
    [
        HSCA(feature_width=8, width=8, kmeans_starts=1),
        Supervised(width=8, rescale=False),
        DwGCL(width=8, inductive=True, max_hops=2),
        SUBLIME(
            learner_width=8, hidden_width=8, width=8, k=2, classifier_width=8, classifier_epochs=1, baselines=False
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_peak_memory_is_below_a_quarter_of_the_stored_features(estimator, monkeypatch):
    monkeypatch.setattr(out_of_core, "CHUNK_BYTES", 1 << 19)
    estimator.set_params(epochs=1, q=1).fit(BASE_GRAPH)  # compiles the kernels
    graph = make_planted_graph(4000)
    partition_and_store(Graph(graph.edge_index[:, ::4], x=np.tile(graph.x, 250), y=graph.y), part_count=40)
    feature_bytes = Path("store/x.npy").stat().st_size
    assert measure_peak_memory(lambda: estimator.fit("store")) < feature_bytes / 4
    assert not list(Path("cache/scratch").iterdir())


def test_truncated_inconsistent_or_newer_store_is_rejected():
    partition_and_store(BASE_GRAPH)
    feature_path = Path("store/x.npy")
    feature_path.write_bytes(feature_path.read_bytes()[:-4])
    with pytest.raises(InputError, match="corrupt"):
        read_graph("store")
    np.save(feature_path, BASE_GRAPH.x[1:])
    with pytest.raises(InputError, match="inconsistent"):
        read_graph("store")
    Path("store/store.json").write_text('{"store_format": 4}')
    with pytest.raises(InputError, match=r"store format 4.*Upgrade"):
        read_graph("store")


@pytest.mark.parametrize(
    ("file_name", "value"), [("indices", 0), ("indices", -1), ("indices", 10**6), ("indptr", 10**6)]
)
def test_corrupt_adjacency_is_rejected(file_name, value):
    partition_and_store(BASE_GRAPH)
    path = f"store/graph.{file_name}.npy"
    array = np.load(path)
    array[1] = value
    np.save(path, array)
    with pytest.raises(InputError, match="corrupt"):
        read_graph("store")


def test_edges_of_a_store_are_mapped_and_not_loaded():
    edge_index = np.random.default_rng(0).integers(2000, size=(2, 200_000))
    write_store(Path("store"), Graph(edge_index), np.arange(2000) % 4)
    peak_bytes = measure_peak_memory(lambda: read_graph("store").adjacency)
    assert peak_bytes < 4 * edge_index.shape[1]  # each of the two edge arrays has 8 bytes per edge


def test_overwriting_a_store_replaces_its_edge_files():
    partition_and_store(BASE_GRAPH)
    write_store(Path("store"), Graph([[0], [1]]), np.array([0, 1]))
    assert read_graph("store").num_edges == 1


@pytest.mark.parametrize("store_name", ["store-1", "store-3"])
def test_stored_sample_is_readable(store_name):
    graph = read_graph(ROOT / "tests/stored/graph.npz")
    stored = read_graph(ROOT / "tests/stored" / store_name)
    assert np.array_equal(stored.x, graph.x[stored.user_rows])
    assert np.array_equal(stored.user_rows[stored.edge_index], graph.edge_index)
    assert (stored.adjacency != graph.adjacency[stored.user_rows][:, stored.user_rows]).nnz == 0


def test_interrupt_between_the_two_renames_preserves_the_previous_store(monkeypatch):
    graph = make_planted_graph(60)
    write_store(Path("store"), graph, np.arange(60) % 2)
    original_rename = Path.rename

    def interrupt_staging_rename(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return original_rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupt_staging_rename)
    with pytest.raises(KeyboardInterrupt):
        write_store(Path("store"), graph, np.arange(60) % 3)
    assert read_graph("store").assignment.max() == 1
