"""Tests that each method's step has fixed shapes, reads nothing on the host, and ignores padding."""

import copy

import pytest
import torch
from support.gpu_comparison import GPU
from support.step_cases import ALL_CASES, DEFAULT_CASES, build_trained_module, make_case

from partgcl import HSCA, SUBLIME, DwGCL, Supervised
from partgcl.nn.node_table import find_node_tables
from partgcl.nn.tables import count_table_bytes, move_tables
from partgcl.runtime.memory import MemoryBudget

META = torch.device("meta")
FULL_BATCH_CASES = [
    make_case(Supervised, q=8),
    make_case(DwGCL, q=8, max_hops=3),
    make_case(SUBLIME, q=8, learner="fgp"),
]


def build_padded_batch(module):
    unpadded = module.build_loader().build_batch(torch.arange(module.context.q), step=1)
    return unpadded, module.batcher.pad(unpadded)


def run_step(module, batch):
    """Return the loss, the gradients, and the node tables after the step, each row's entries in ascending order."""
    torch.manual_seed(1)
    loss = module.compute_loss(batch)
    loss.backward()
    tables = [
        table.values.float().sort().values
        for table in find_node_tables(module).values()
        if table.values.is_floating_point()
    ]
    return loss, [parameter.grad for parameter in module.parameters()], tables, module.get_metrics()


@pytest.mark.parametrize(("estimator", "graph"), ALL_CASES + FULL_BATCH_CASES)
def test_step_runs_on_the_meta_device(estimator, graph):
    module = build_trained_module(estimator, graph)
    _, batch = build_padded_batch(module)
    move_tables(module.to(META), META)
    loss = module.compute_loss(batch.to(META))
    loss.backward()
    assert (loss.shape, loss.device) == ((), META)
    assert all(parameter.grad.is_meta for parameter in module.parameters())


@pytest.mark.parametrize(
    ("estimator", "graph"),
    [
        make_case(HSCA),
        make_case(Supervised, "sparse", cut_edges="drop", encoder="gat"),
        make_case(DwGCL, "sparse", cut_edges="drop"),
        make_case(SUBLIME, learner="gnn", tau=1),
    ],
)
def test_step_copies_each_batch_from_tables_on_the_host(estimator, graph):
    """A meta tensor cannot be copied back, so these cases have no history and do not update the anchor."""
    module = build_trained_module(estimator, graph).to(META)
    batch, _ = build_padded_batch(module)
    module.compute_loss(batch).backward()
    assert module.adjacency.device.type == "cpu"
    assert all(parameter.grad.is_meta for parameter in module.parameters())


@pytest.mark.parametrize(
    ("estimator", "graph"), [make_case(Supervised), make_case(Supervised, "sparse", encoder="gat")]
)
def test_inference_runs_on_the_device_of_the_tables(estimator, graph):
    module = estimator.build_module(graph).eval()
    move_tables(module.to(META), META)
    outputs = module.model.encoder.infer_outputs(module.graph)
    assert (outputs.shape, outputs.device) == ((graph.num_nodes, graph.num_classes), META)


@pytest.mark.parametrize(("estimator", "graph"), ALL_CASES)
def test_padded_portable_step_matches_unpadded_host_step(estimator, graph, use_portable_kernels):
    module = build_trained_module(estimator, graph)
    unpadded, padded = build_padded_batch(module)
    assert len(padded.n_id) > len(unpadded.n_id)
    assert padded.edge_capacity > unpadded.edge_capacity or not unpadded.edge_capacity
    expected = run_step(copy.deepcopy(module), unpadded)
    use_portable_kernels()
    torch.testing.assert_close(run_step(module, padded), expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("estimator", "graph"), DEFAULT_CASES)
@pytest.mark.parametrize("fits", [False, True])
def test_tables_are_placed_together_only_if_all_fit(estimator, graph, fits):
    module = estimator.build_module(graph)
    required_bytes = count_table_bytes(module) + module.estimate_inference_bytes()
    object.__setattr__(module.context, "budget", MemoryBudget("meta", table_bytes=required_bytes - (not fits)))
    module.place_tables()
    devices = {buffer.device.type for buffer in module.buffers() if buffer.numel() >= graph.num_nodes}
    assert devices == {"meta" if fits else "cpu"}


@pytest.mark.gpu
@pytest.mark.parametrize(("estimator", "graph"), ALL_CASES)
def test_gpu_step_does_not_synchronize(estimator, graph, request):
    module = build_trained_module(copy.copy(estimator).set_params(device="cuda"), graph)
    assert module.adjacency.device.type == GPU.type
    _, batch = build_padded_batch(module)
    module.compute_loss(batch).backward()  # the kernels check themselves on first use
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    module.compute_loss(batch).backward()
