"""Tests of the replay of steps, with an emulated CUDA graph on the CPU and a real one on a GPU."""

import copy

import pytest
import torch
from support.graph_emulation import EmulatedGraphRecorder
from support.step_cases import ALL_CASES, DEFAULT_CASES, make_case

from partgcl import HSCA, Supervised
from partgcl.methods.hsca.method import HSCAMethod
from partgcl.training import cuda_graph
from partgcl.training.trainer import Trainer

EPOCH_COUNT = 4


def train(estimator, graph):
    trainer = Trainer(estimator.build_module(graph))
    torch.manual_seed(0)
    for _ in range(EPOCH_COUNT):
        trainer.train_epoch()
    return trainer


def assert_same_training(actual, expected, tolerance=1e-3):
    assert actual.history.loss == pytest.approx(expected.history.loss, rel=tolerance)
    assert actual.method.get_metrics() == pytest.approx(expected.method.get_metrics(), rel=10 * tolerance)


@pytest.fixture
def emulate_graphs(monkeypatch, use_portable_kernels):
    """Return a function after whose call a trainer on the CPU captures its steps."""

    def enable():
        use_portable_kernels()
        monkeypatch.setattr(cuda_graph, "GraphRecorder", EmulatedGraphRecorder)

    return enable


@pytest.mark.parametrize(
    ("estimator", "graph"), [*DEFAULT_CASES, make_case(Supervised, q=8), make_case(Supervised, labels_per_class=1)]
)
def test_replayed_training_matches_eager_training(estimator, graph, emulate_graphs, use_portable_kernels, caplog):
    use_portable_kernels()
    expected = train(estimator, graph)
    emulate_graphs()
    actual = train(estimator, graph)
    assert "without CUDA graphs" not in caplog.text
    assert actual.compute_gradients.replay_count >= 2
    assert_same_training(actual, expected)


@pytest.mark.parametrize(("estimator", "graph"), [make_case(Supervised)])
def test_replay_records_the_written_rows_for_other_processes(estimator, graph, emulate_graphs):
    emulate_graphs()
    trainer = Trainer(estimator.build_module(graph))
    batch = next(iter(trainer.loader))
    while not trainer.compute_gradients.replay_count:
        (history,) = trainer.method.model.encoder.history
        history.track_writes()
        trainer.step(batch)
        assert trainer.compute_gradients.is_enabled
    n_id, _ = history.pop_updates()
    assert set(n_id.tolist()) - {graph.num_nodes} == set(batch.n_id.tolist())


def read_on_host(loss, graph):
    return loss * (graph.nodes.sum().item() > 0)


def freeze_host_value(loss, graph):
    return loss * (1 + int(graph.nodes.numpy().sum()) % 97)


@pytest.mark.parametrize(("estimator", "graph"), [make_case(HSCA)])
@pytest.mark.parametrize(("modify_loss", "reason"), [(read_on_host, "capture failed"), (freeze_host_value, "differ")])
def test_faulty_graph_is_logged_and_replaced_by_eager_steps(
    estimator, graph, modify_loss, reason, emulate_graphs, monkeypatch, caplog
):
    compute_step_loss = HSCAMethod.compute_step_loss

    def compute_faulty_loss(method, graph, **settings):
        return modify_loss(compute_step_loss(method, graph, **settings), graph)

    monkeypatch.setattr(HSCAMethod, "compute_step_loss", compute_faulty_loss)
    emulate_graphs()
    actual = train(estimator, graph)
    assert caplog.text.count("without CUDA graphs") == 1
    assert reason in caplog.text
    assert actual.compute_gradients.replay_count == 0
    assert actual.completed_epochs == EPOCH_COUNT


@pytest.mark.gpu
@pytest.mark.parametrize(("estimator", "graph"), ALL_CASES)
def test_gpu_replay_matches_eager_training(estimator, graph, monkeypatch, caplog):
    estimator = copy.copy(estimator).set_params(device="cuda")
    actual = train(estimator, graph)
    assert "without CUDA graphs" not in caplog.text
    assert actual.compute_gradients.replay_count >= 2
    monkeypatch.setattr(cuda_graph, "_MAX_BUCKETS", 0)
    assert_same_training(actual, train(estimator, graph), tolerance=0.02)
