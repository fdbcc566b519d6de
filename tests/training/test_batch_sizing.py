"""Tests of how batches are fitted into the memory budget."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.command import save_graph
from support.memory_cases import DENSE_GRAPH, METHOD_CONFIGS, SPARSE_GRAPH, make_partition
from support.memory_profile import build_warm_trainer, measure_step_at_min_budget
from torch_geometric.nn import GAT

from partgcl import HSCA, InputError
from partgcl.cli.main import main
from partgcl.data import Graph
from partgcl.methods import HSCAConfig, SupervisedConfig
from partgcl.training import batch_sizing
from partgcl.training.config import RunConfig
from partgcl.training.plan import Plan


def assert_peak_is_within_minimum_budget(graph, config):
    """Also assert that the estimate, which is the minimum budget, is less than 5 times the peak."""
    partition = make_partition()
    trainer = build_warm_trainer(graph, config, partition)
    _, budget_bytes, peak_bytes = measure_step_at_min_budget(trainer, partition, 16)
    assert budget_bytes / 5 < peak_bytes <= budget_bytes


def resolve_batch_size(**settings):
    """Return the partition count and q that are planned for ``DENSE_GRAPH``."""
    plan = Plan.make(DENSE_GRAPH, RunConfig(**settings), HSCAConfig())
    plan.compute_spare_bytes(plan.compute_partition())  # raises InputError if a batch does not fit
    return SimpleNamespace(partitions=plan.partitions, q=plan.q)


def plan_scaled_down_graph(config, device, node_count, memory, monkeypatch):
    """Return the plan for a graph with one edge, as if there were a GPU, with default batch sizes divided by 100."""
    for name in ("MAX_DEFAULT_BATCH_NODES", "_GPU_MAX_DEFAULT_BATCH_NODES"):
        monkeypatch.setattr(batch_sizing, name, getattr(batch_sizing, name) // 100)
    monkeypatch.setattr(type(config), "default_batch_nodes", config.default_batch_nodes // 100)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    y = np.arange(node_count) % 2
    graph = Graph(np.array([[0], [1]]), x=y[:, None].astype(np.float32), y=y)
    return Plan.make(graph, RunConfig(device=device, memory=memory), config)


@pytest.mark.parametrize("graph", [DENSE_GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize("config", METHOD_CONFIGS, ids=lambda config: config.name)
def test_peak_memory_of_step_is_within_minimum_accepted_budget(config, graph):
    assert_peak_is_within_minimum_budget(graph, config)


@pytest.mark.parametrize("graph", [DENSE_GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
def test_peak_memory_of_custom_module_is_within_minimum_accepted_budget(graph):
    assert_peak_is_within_minimum_budget(graph, SupervisedConfig(encoder=GAT(graph.num_features, 32, 2)))


def test_budget_error_names_largest_q_that_fits(capsys):
    flags = ["train", "--data", save_graph(), "--partitions", "30", "--epochs", "1", "--no-report"]
    flags += ["--memory", "2.5 MB"]
    assert main([*flags, "--q", "30"]) == 2
    max_q = int(re.search(r"q=(\d+) would fit", capsys.readouterr().err)[1])
    assert main([*flags, "--q", str(max_q)]) == 0
    assert main([*flags, "--q", str(max_q + 1)]) == 2
    for memory, expected_message in (("10KB", "model alone"), ("2", "with its unit")):
        assert main([*flags, "--memory", memory]) == 2
        assert expected_message in capsys.readouterr().err


def test_budget_determines_unspecified_partitions_and_q():
    assert resolve_batch_size() == resolve_batch_size(memory="1GiB") == SimpleNamespace(partitions=800, q=160)
    limited = resolve_batch_size(memory="10MB")
    assert limited.q == 20
    assert limited.partitions > 100
    assert resolve_batch_size(memory="10MB", q=4).partitions > resolve_batch_size(q=4).partitions
    assert resolve_batch_size(memory="10MB", partitions=50).q < 20


@pytest.mark.parametrize(
    ("config", "device", "node_count", "memory", "expected_batch_count"),
    [
        (SupervisedConfig(), "cpu", 8500, "1GB", 250),
        (SupervisedConfig(), "cuda", 8500, "1GB", 61),
        (SupervisedConfig(), "cuda", 1000, "1GB", 50),
        (HSCAConfig(clusters=2, width=8), "cuda", 8500, "1GB", 250),
    ],
    ids=["cpu", "gpu", "gpu with a small graph", "gpu with a pairwise loss"],
)
def test_default_batches_are_larger_only_on_a_gpu_without_a_pairwise_loss(
    config, device, node_count, memory, expected_batch_count, monkeypatch
):
    assert (
        plan_scaled_down_graph(config, device, node_count, memory, monkeypatch).batches_per_epoch
        == expected_batch_count
    )


def test_larger_gpu_batches_stay_within_the_budget(monkeypatch):
    assert 61 < plan_scaled_down_graph(SupervisedConfig(), "cuda", 8500, "203MB", monkeypatch).batches_per_epoch < 250


def test_default_budget_is_available_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**7))
    with pytest.raises(InputError, match="budget is 10 MB"):
        HSCA(partitions=2, device="cpu").fit(DENSE_GRAPH)


def test_default_budget_is_below_cgroup_limit(monkeypatch):
    monkeypatch.setattr("partgcl.runtime.available_memory.read_cgroup_limits", lambda: [3 * 10**9, 10**15])
    assert Plan.make(DENSE_GRAPH, RunConfig(device="cpu"), HSCAConfig()).budget_bytes < 3 * 10**9


def test_loss_does_not_depend_on_block_size():
    settings = {"partitions": 4, "q": 2, "epochs": 1, "width": 8, "kmeans_starts": 1}
    actual = HSCA(**settings, memory="12MB").fit(DENSE_GRAPH).loss_
    expected = HSCA(**settings).fit(DENSE_GRAPH).loss_
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
