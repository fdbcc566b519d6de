"""Tests data-parallel training with two gloo processes that connect through the loopback interface."""

import os
from contextlib import chdir
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support.helpers import make_planted_graph
from support.ranks import WORLD_SIZE, run_ranks
from torch.distributed import distributed_c10d as c10d
from torch.utils.data import DistributedSampler
from torch_geometric.nn import GCN

from partgcl import ClusterData, ClusterLoader
from partgcl.data import Graph
from partgcl.data.pyg import to_data
from partgcl.methods import DwGCLConfig, HSCAConfig, SUBLIMEConfig, SupervisedConfig
from partgcl.nn.node_table import NodeTable, find_node_tables
from partgcl.runtime.distributed import SINGLE_PROCESS, join_process_group
from partgcl.runtime.state_dict import EXTRA_STATE_KEY, convert_to_arrays
from partgcl.training.config import RunConfig
from partgcl.training.fit import build_method
from partgcl.training.plan import Plan
from partgcl.training.synchronization import synchronize_step
from partgcl.training.trainer import Trainer

EPOCH_COUNT = 3
NODE_COUNT = 150

ASSIGNMENT = np.arange(NODE_COUNT) % 5
MASKS = {"train_mask": ASSIGNMENT < 2, "val_mask": ASSIGNMENT == 2}  # three of the five parts have no training node
BASE_GRAPH = make_planted_graph(NODE_COUNT)
GRAPH = Graph(BASE_GRAPH.edge_index, x=BASE_GRAPH.x, y=BASE_GRAPH.y, attributes=MASKS)
CONFIGS = {
    "hsca": HSCAConfig(width=8, kmeans_starts=1, warmup_steps=0, refresh_steps=1),
    "supervised": SupervisedConfig(width=8, layers=3),
    "dwgcl": DwGCLConfig(width=8),
    "sublime": SUBLIMEConfig(hidden_width=8, width=4, k=3, tau=0.9, task="none"),
    "fgp": SUBLIMEConfig(hidden_width=8, width=4, k=3, tau=0.9, task="none", learner="fgp"),
}
FIRST_STEP_PARTS_BY_RANK = [[0, 3], [1]]


def build_trainer(config_name, distributed):
    run_config = RunConfig(partitioner=ASSIGNMENT, q=1, epochs=EPOCH_COUNT, device="cpu")
    plan = Plan.make(GRAPH, run_config, CONFIGS[config_name], distributed.world_size)
    torch.manual_seed(0)
    method = build_method(plan, plan.compute_partition(), distributed.world_size)
    return Trainer(method, distributed=distributed)


def build_first_batch(trainer, rank):
    return trainer.loader.build_batch(torch.tensor(FIRST_STEP_PARTS_BY_RANK[rank]), step=0)


def copy_gradients(module):
    """Return a dense copy of each parameter's gradient, or None where it has none."""
    return [None if parameter.grad is None else parameter.grad.to_dense().clone() for parameter in module.parameters()]


def train_builtin_method(config_name, distributed):
    trainer = build_trainer(config_name, distributed)
    batch = build_first_batch(trainer, distributed.rank)
    # Every object collective of torch serializes through this function.
    with patch.object(c10d, "_object_to_tensor", wraps=c10d._object_to_tensor) as serialize:
        trainer.step(batch)
        step_pickle_count = serialize.call_count
        distributed.broadcast_object(None)
    first_step_gradients = copy_gradients(trainer.method)
    for _ in range(EPOCH_COUNT):  # an epoch has five batches, so rank 1 is idle in its last step
        trainer.train_epoch()
    return {
        "gradients": first_step_gradients,
        "state": trainer.method.state_dict(),
        "loss": trainer.history.loss,
        "pickle_counts": (step_pickle_count, serialize.call_count),
    }


def synchronize_handmade_step(distributed):
    """Each rank has other gradients, and writes another number of rows. Both write the padding row, 4."""
    rank = distributed.rank
    module = torch.nn.Module()
    for name in ("dense", "dense_in_one_rank", "sparse", "sparse_in_one_rank", "mixed", "unused"):
        module.register_parameter(name, torch.nn.Parameter(torch.zeros(3, 2)))
    ones = torch.ones(3, 2)
    module.dense.grad = (rank + 1) * ones
    dense_gradient_address = module.dense.grad.data_ptr()
    module.sparse.grad = torch.sparse_coo_tensor([[0, 2, 2][: rank + 2]], ones[: rank + 2], (3, 2))
    module.mixed.grad = ones.to_sparse() if rank else ones.clone()
    if rank:
        module.dense_in_one_rank.grad = ones.clone()
        module.sparse_in_one_rank.grad = torch.eye(3, 2).to_sparse()

    module.rows = NodeTable(4, (1,), torch.int16)
    module.flags = NodeTable(4, dtype=torch.bool)
    module.rows.track_writes()
    module.flags.track_writes()
    n_id = torch.tensor([[0, 4], [2, 3, 4, 4]][rank])
    module.rows.push(n_id, torch.full((len(n_id), 1), rank + 1))
    if rank:
        module.flags.push(torch.tensor([1]), torch.tensor([True]))

    losses = synchronize_step(module, torch.tensor(10.0 + rank), [1, 3][rank], torch.device("cpu"), distributed)
    return {
        "losses": [(float(loss), weight) for loss, weight in losses],
        "gradients": {name: parameter.grad for name, parameter in module.named_parameters()},
        "is_in_place": module.dense.grad.data_ptr() == dense_gradient_address,
        "tables": [module.rows.storage[:, 0].tolist(), module.flags.storage.tolist()],
        "pending_update": module.rows.pop_updates(),
    }


def run_custom_ddp_loop():
    cluster_data = ClusterData(to_data(GRAPH, directed=False), 6, log=False)
    model = torch.nn.parallel.DistributedDataParallel(GCN(32, 4, 2))
    node_ids = []
    for batch in ClusterLoader(cluster_data, batch_size=2, sampler=DistributedSampler(cluster_data)):
        model(batch.x, batch.edge_index).sum().backward()
        node_ids += batch.n_id.tolist()
    return model, node_ids


def run_scenarios():
    """Run every scenario as one of the processes, and save the results to ``<rank>.pt``."""
    with join_process_group() as distributed:
        results = {config_name: train_builtin_method(config_name, distributed) for config_name in CONFIGS}
        results["handmade"] = synchronize_handmade_step(distributed)
        ddp_model, node_ids = run_custom_ddp_loop()
        results["custom_loop"] = {"node_ids": node_ids, "gradients": copy_gradients(ddp_model)}
        torch.save(results, f"{distributed.rank}.pt")
        dist.barrier()
        os._exit(0)  # the destructor of DistributedDataParallel sometimes deadlocks on gloo


@pytest.fixture(scope="module")
def results_by_rank(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("ranks")), patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        run_ranks(function=run_scenarios)
        return [torch.load(f"{rank}.pt") for rank in range(WORLD_SIZE)]


@pytest.mark.parametrize("config_name", CONFIGS)
def test_all_reduced_gradient_equals_the_single_process_gradient(config_name, results_by_rank):
    trainer = build_trainer(config_name, SINGLE_PROCESS)
    method = trainer.method
    initial_rows = {table: table.values.clone() for table in find_node_tables(method).values()}
    weighted_losses = []
    total_weight = 0
    for rank in range(WORLD_SIZE):
        torch.manual_seed(trainer.get_batch_seed(rank))
        batch = build_first_batch(trainer, rank)
        loss = method.compute_loss(batch)
        weight = int(batch.get("loss_weight", 1))
        weighted_losses.append(weight * loss)
        total_weight += weight
        for table, rows in initial_rows.items():  # every batch of a step reads the tables from before that step
            table.push_all(rows)
    (sum(weighted_losses) / total_weight).backward()

    expected = copy_gradients(method)
    for results in results_by_rank:
        torch.testing.assert_close(results[config_name]["gradients"], expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("config_name", CONFIGS)
def test_ranks_have_identical_state_after_uneven_and_unlabeled_batches(config_name, results_by_rank):
    main_results, worker_results = (results[config_name] for results in results_by_rank)
    expected_state = convert_to_arrays(main_results["state"])
    actual_state = convert_to_arrays(worker_results["state"])
    if config_name == "dwgcl":  # each rank counts the negatives of its own batches, for a metric of rank 0
        del expected_state[EXTRA_STATE_KEY], actual_state[EXTRA_STATE_KEY]
    np.testing.assert_equal(actual_state, expected_state)
    for key, value in main_results["state"].items():  # assert_equal accepts NaN on both sides
        assert not (torch.is_tensor(value) and value.isnan().any()), key
    assert worker_results["loss"] == main_results["loss"]
    assert np.isfinite(main_results["loss"]).all()


def test_distributed_sampler_assigns_each_node_to_one_rank_in_a_custom_loop(results_by_rank):
    main_results, worker_results = (results["custom_loop"] for results in results_by_rank)
    assert sorted(main_results["node_ids"] + worker_results["node_ids"]) == list(range(NODE_COUNT))
    torch.testing.assert_close(worker_results["gradients"], main_results["gradients"])


@pytest.mark.parametrize("config_name", CONFIGS)
def test_step_pickles_nothing(config_name, results_by_rank):
    main_counts, worker_counts = (results[config_name]["pickle_counts"] for results in results_by_rank)
    assert main_counts == (0, 1)  # the broadcast after the step shows that a call would be counted
    assert worker_counts == (0, 0)


@pytest.mark.parametrize("rank", range(WORLD_SIZE))
def test_gradients_are_averaged_by_weight_and_keep_their_layout(rank, results_by_rank):
    results = results_by_rank[rank]["handmade"]
    ones = torch.ones(3, 2)
    expected = {
        "dense": 1.75 * ones,
        "dense_in_one_rank": 0.75 * ones,
        "sparse": (torch.tensor([[1], [0], [1.75]]) * ones).to_sparse(1),
        "sparse_in_one_rank": (0.75 * torch.eye(3, 2)).to_sparse(),
        "mixed": ones,
        "unused": None,
    }
    torch.testing.assert_close(results["gradients"], expected)
    assert results["losses"] == [(10, 1), (11, 3)]
    assert results["is_in_place"]


@pytest.mark.parametrize("rank", range(WORLD_SIZE))
def test_table_rows_are_exchanged_once_and_the_last_rank_wins(rank, results_by_rank):
    results = results_by_rank[rank]["handmade"]
    assert results["tables"] == [[1, 0, 2, 2, 2], [False, True, False, False, False]]
    assert results["pending_update"] is None
