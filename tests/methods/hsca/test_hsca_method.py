"""Tests of the loss, the pseudo-labels and the optimizer of ``HSCAMethod``."""

import numpy as np
import pytest
import torch
from support.helpers import draw_batch, make_planted_graph

from partgcl import HSCA
from partgcl.losses import cluster_loss
from partgcl.samplers.node_batches import NodeBatcher
from partgcl.training.trainer import Trainer

GRAPH = make_planted_graph(200)


def build_hsca_method(graph=GRAPH, **settings):
    """Return the method at the start of epoch 0. An epoch has one step, so epoch and step indices are equal."""
    method = HSCA(partitions=1, width=16, **settings).build_module(graph)
    method.on_epoch_start(0)
    return method


def build_full_batch(method, part_count=1):
    """Return all nodes as one batch, merged from ``part_count`` parts in reverse order."""
    assignment = np.arange(method.graph.num_nodes) % part_count
    return NodeBatcher(assignment, method.adjacency.row_lengths).merge(range(part_count)[::-1])


def test_zero_hops_without_rescaling_leaves_features_unchanged():
    graph = make_planted_graph()
    method = build_hsca_method(graph, hops=0, rescale=False)
    assert np.array_equal(method.model.x, graph.x)


def test_batch_of_all_parts_has_the_full_batch_loss():
    method = build_hsca_method()
    actual = method.compute_loss(build_full_batch(method, part_count=7))
    expected = method.compute_loss(build_full_batch(method))
    torch.testing.assert_close(actual, expected)


def test_gradients_reach_every_parameter_and_no_node_state():
    method = build_hsca_method(make_planted_graph(201))
    method.compute_loss(build_full_batch(method)).backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in method.parameters())
    node_state = (method.model.x, method.pseudo_labels.values, method.is_confident.values)
    assert not any(tensor.requires_grad for tensor in node_state)
    assert method.is_confident.values.sum() == 101


def test_disabling_cluster_loss_removes_exactly_that_term():
    method = build_hsca_method()
    ablated_method = build_hsca_method(cluster_loss=False)
    batch = build_full_batch(method)
    cluster_term = cluster_loss(*method.compute_views(torch.arange(GRAPH.num_nodes)), method.cluster_head)
    torch.testing.assert_close(method.compute_loss(batch), ablated_method.compute_loss(batch) + cluster_term)


@pytest.mark.parametrize(
    "settings",
    [{"weighting": "M"}, {"weighting": "none"}, {"topk_positives": False}, {"edge_loss_weight": 0}, {"beta": 1}],
    ids=str,
)
def test_each_loss_setting_changes_the_loss(settings):
    default_method = build_hsca_method()
    batch = build_full_batch(default_method)
    default_loss = default_method.compute_loss(batch).item()
    changed_loss = build_hsca_method(**settings).compute_loss(batch).item()
    assert default_loss != pytest.approx(changed_loss, rel=1e-5)


def test_pseudo_labels_start_after_warmup_steps():
    method = build_hsca_method(warmup_steps=5)
    assert not method.pseudo_labels.values.any()
    assert not method.is_confident.values.any()
    method.on_epoch_start(5)
    assert len(method.pseudo_labels.values.unique()) == 4
    assert method.is_confident.values.sum() == 100


def test_pseudo_labels_are_recomputed_after_refresh_steps():
    sentinel = -1  # the table is updated in place, and a refresh could write the same labels again
    method = build_hsca_method(refresh_steps=10)
    method.pseudo_labels.values.fill_(sentinel)
    method.on_epoch_start(9)
    assert (method.pseudo_labels.values == sentinel).all()
    method.on_epoch_start(10)
    assert (method.pseudo_labels.values != sentinel).all()


def test_sum_gradients_matches_a_loop_without_zero_grad():
    graph = make_planted_graph(60)
    settings = {"partitions": 1, "width": 4, "centre": False}
    trainer = Trainer(HSCA(sum_gradients=True, **settings).build_module(graph))
    reference_method = HSCA(**settings).build_module(graph)
    [reference_optimizer], _ = reference_method.configure_optimizers()
    batch = draw_batch(reference_method)
    for _ in range(4):
        trainer.step(batch)
        reference_method.compute_loss(batch).backward()
        reference_optimizer.step()
    torch.testing.assert_close(list(trainer.method.parameters()), list(reference_method.parameters()))
