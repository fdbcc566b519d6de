"""Tests of SUBLIME's anchor graph."""

import io

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sublime_inputs import (
    FULL_BATCH,
    GRAPH,
    NODE_COUNT,
    build_dense_view_graphs,
    build_initial_anchor,
    build_trainer,
    to_dense,
)
from support.encoders import assert_close
from support.helpers import draw_batch

from partgcl.methods.sublime.anchor import Anchor
from partgcl.nn.batch_graph import AdjacencyTable, BatchGraph
from partgcl.ops.sparse_matrix import SparseMatrix


def select_nodes(anchor, nodes):
    node_count = len(anchor.neighbor_ids.values)
    return BatchGraph(AdjacencyTable(sp.csr_array((node_count, node_count))), torch.tensor(nodes), None, 0)


def update_anchor(anchor, nodes, learned, decay):
    anchor.update(select_nodes(anchor, nodes), SparseMatrix.from_scipy(sp.csr_array(learned)), decay)


def get_dense_residual(anchor):
    return anchor.get_residual_rows(torch.arange(len(anchor.neighbor_ids.values))).to_dense()[:, :-1].numpy()


def sort_off_diagonal_entries(matrix):
    """Return each row of ``matrix`` in descending order, with its diagonal entry set to 0."""
    return np.sort(matrix - np.diag(matrix.diagonal()))[:, ::-1]


@pytest.mark.parametrize(("tau", "bootstrap_steps"), [(1, 1), (0, 1), (0.7, 1), (0.7, 2)])
def test_full_batch_anchor_matches_dense_moving_average(tau, bootstrap_steps):
    settings = {"tau": tau, "bootstrap_steps": bootstrap_steps, "anchor_cap": NODE_COUNT, "learning_rate": 0.05}
    trainer = build_trainer(**settings, **FULL_BATCH)
    method = trainer.method
    batch = draw_batch(method)
    expected = build_initial_anchor(to_dense(GRAPH.adjacency))
    for epoch_count in range(1, 6):
        if epoch_count % bootstrap_steps == 0:
            learned, _ = build_dense_view_graphs(method, batch)
            expected = tau * expected + (1 - tau) * learned
        trainer.train_epoch()
        method.anchor.apply_pending_decay()
        _, actual = build_dense_view_graphs(method, batch)
        assert_close(actual, expected)
        assert method.anchor.initial_weight == pytest.approx(tau ** (epoch_count // bootstrap_steps))


@pytest.mark.parametrize(("bootstrap_steps", "expected_weight"), [(1, 0.9**16), (8, 0.9**2)])
def test_mini_batch_anchor_decays_per_step(bootstrap_steps, expected_weight):
    trainer = build_trainer(tau=0.9, bootstrap_steps=bootstrap_steps, partitions=8, anchor_cap=3)
    for _ in range(4):
        trainer.train_epoch()
    anchor = trainer.method.anchor
    anchor.apply_pending_decay()
    assert anchor.initial_weight == pytest.approx(expected_weight)
    assert np.count_nonzero(get_dense_residual(anchor), axis=1).max() == 4  # anchor_cap and the diagonal


@pytest.mark.parametrize("is_portable", [False, True])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(max_row_entries=st.integers(1, 12), seed=st.integers(0, 99))
def test_update_keeps_diagonal_and_largest_entries_and_changes_no_other_row(
    is_portable, use_portable_kernels, max_row_entries, seed
):
    if is_portable:
        use_portable_kernels()
    rng = np.random.default_rng(seed)
    anchor = Anchor(12, max_row_entries)
    for _ in range(4):
        nodes = rng.permutation(12)[:7]
        learned = rng.integers(3, size=(7, 7)).astype(np.float32) / 4 + np.eye(7, dtype=np.float32) / 64  # has ties
        expected = get_dense_residual(anchor)
        expected[nodes] *= 0.5
        expected[np.ix_(nodes, nodes)] += 0.5 * learned

        update_anchor(anchor, nodes, learned, 0.5)
        actual = get_dense_residual(anchor)
        assert (actual.diagonal() == expected.diagonal()).all()
        assert ((actual == expected) | (actual == 0)).all()
        actual_sorted = sort_off_diagonal_entries(actual)
        expected_sorted = sort_off_diagonal_entries(expected)
        assert (actual_sorted[:, :max_row_entries] == expected_sorted[:, :max_row_entries]).all()
        assert not actual_sorted[:, max_row_entries:].any()


def test_batch_anchor_is_rescaled_for_entries_outside_batch():
    learned = np.random.default_rng(0).random((6, 6), np.float32)
    anchor = Anchor(6, 6)
    update_anchor(anchor, np.arange(6), learned, 0.75)
    nodes = np.array([4, 0, 3])
    actual = anchor(select_nodes(anchor, nodes), SparseMatrix.from_diagonal(torch.ones(3)), 0.75)

    residual = 0.25 * learned[np.ix_(nodes, nodes)]
    scale = np.sqrt(0.25 * learned[nodes].sum(axis=1) / residual.sum(axis=1))
    scaled = scale[:, None] * residual * scale
    np.testing.assert_allclose(actual.to_dense(), 0.75 * np.eye(3) + (scaled + scaled.T) / 2, rtol=1e-5)


@pytest.mark.parametrize("is_decay_pending", [False, True])
def test_state_dict_restores_anchor_with_weights_only(is_decay_pending):
    restored = build_trainer(tau=0.9).method
    trainer = build_trainer(tau=0.9)
    trainer.train_epoch()
    trained = trainer.method
    if not is_decay_pending:
        trained.on_epoch_start(1)
    buffer = io.BytesIO()
    torch.save(trained.state_dict(), buffer)
    buffer.seek(0)
    restored.load_state_dict(torch.load(buffer, weights_only=True))

    trained.on_epoch_start(1)
    restored.on_epoch_start(1)
    batch = draw_batch(trained)
    assert restored.anchor.initial_weight == pytest.approx(0.81)
    assert_close(build_dense_view_graphs(restored, batch), build_dense_view_graphs(trained, batch))
