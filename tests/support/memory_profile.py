"""Measures peak memory, for tests and benchmarks."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import torch

from partgcl.methods import METHODS
from partgcl.runtime.host_buffers import free_scratch_buffer
from partgcl.training.config import RunConfig
from partgcl.training.fit import build_method, fit
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

METHOD_SETTINGS = {
    "hsca": {"kmeans_starts": 1, "louvain_baseline": False},
    "supervised": {},
    "dwgcl": {"warmup": 0, "max_hops": 4},
    "sublime": {"task": "none"},
}
_EPOCH_AFTER_WARMUP = 10**6  # HSCA then has pseudo-labels, and DwGCL computes its contrastive loss
_RESIDENT_PARAMETER_COPIES = 4  # the weights, Adam's two moments, and the copy with the best validation score


class _TrainerWithPlan(Trainer):
    """A trainer that stores the plan of its method, from which the minimum budget is computed."""

    def __init__(self, plan, partition):
        super().__init__(build_method(plan, partition))
        self.plan = plan

    def step_on_parts(self, part_ids):
        self.step(self.loader.build_batch(torch.as_tensor(part_ids), step=0))


def _find_allocation_events(events):
    """Yield the allocations and deallocations in the profiler's event trees ``events``."""
    for event in events:
        if event.name == "[memory]":
            yield event
        else:
            yield from _find_allocation_events(event.children)


def measure_torch_peak(function):
    """Return the peak bytes of the CPU tensors that ``function`` allocates, from the profiler's memory events.

    Only deallocations of those tensors are subtracted. The profiler also reports one for any address that was
    allocated during an earlier profile, which would make the result depend on the tests that ran before.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        function()
    events = _find_allocation_events(profile.profiler.kineto_results.experimental_event_tree())
    bytes_by_address = {}
    current_bytes = 0
    peak_bytes = 0
    for event in sorted(events, key=lambda event: event.start_time_ns):
        allocation = event.extra_fields
        if allocation.alloc_size > 0:
            bytes_by_address[allocation.ptr] = allocation.alloc_size
            current_bytes += allocation.alloc_size
            peak_bytes = max(peak_bytes, current_bytes)
        else:
            current_bytes -= bytes_by_address.pop(allocation.ptr, 0)
    return peak_bytes


def measure_gpu_peak(function):
    """Return the peak bytes that ``function`` allocates on the GPU."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    function()
    return torch.cuda.max_memory_allocated() - initial_bytes


def measure_peak_memory(function):
    """Return torch's peak bytes plus those of NumPy, which torch does not record. The two need not coincide."""
    numpy_peak_bytes = 0
    free_scratch_buffer()  # so that a buffer retained by an earlier call is counted

    def run_with_tracemalloc():
        nonlocal numpy_peak_bytes
        tracemalloc.start()
        function()
        _, numpy_peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()

    torch_peak_bytes = measure_torch_peak(run_with_tracemalloc)
    return torch_peak_bytes + numpy_peak_bytes


def build_warm_trainer(graph, config, partition):
    """Return a trainer that is past any warm-up, and has compiled its kernels and allocated its state on one batch.

    Args:
        graph: The graph as it was read.
        config: The method's config.
        partition: A ``Partition`` of ``graph``.
    """
    plan = Plan.make(graph, RunConfig(partitioner=partition, q=2, device="cpu"), config)
    torch.manual_seed(0)
    trainer = _TrainerWithPlan(plan, partition)
    trainer.method.train().on_epoch_start(_EPOCH_AFTER_WARMUP)
    trainer.step_on_parts([0, 1])
    return trainer


def find_worst_batch(plan, partition, q):
    """Return the ids of the ``q`` most expensive parts, and the minimum budget in bytes that is accepted for them."""
    estimate = plan.memory_estimate
    edge_counts = np.bincount(partition.assignment, np.diff(plan.training_graph.adjacency.indptr) + 1)
    part_ids = np.argsort(-estimate.estimate_minimum_bytes(partition.sizes, edge_counts))[:q]
    required_bytes = estimate.estimate_minimum_bytes(partition.sizes[part_ids].sum(), edge_counts[part_ids].sum())
    return part_ids, int(required_bytes) + 1


def measure_fit_at_min_budget(graph, config, partition, q):
    """Like ``measure_step_at_min_budget``, but for a two-epoch fit on a GPU, with its preparation and inference."""
    plan = Plan.make(graph, RunConfig(partitioner=partition, q=q, epochs=2, device="cuda"), config)
    part_ids, budget_bytes = find_worst_batch(plan, partition, q)
    torch._C._cuda_clearCublasWorkspaces()  # so that they are counted
    peak_bytes = measure_gpu_peak(lambda: fit(replace(plan, budget_bytes=budget_bytes), partition))
    return int(partition.sizes[part_ids].sum()), budget_bytes, peak_bytes


def measure_step_at_min_budget(trainer, partition, q):
    """Measure a step on the most expensive batch, under the minimum budget that is accepted for it.

    Args:
        trainer: The result of ``build_warm_trainer``.
        partition: The ``Partition`` that ``trainer`` was built with.
        q: The number of parts in the batch.

    Returns:
        The batch's node count, the budget in bytes, and the peak in bytes.
    """
    method = trainer.method
    part_ids, budget_bytes = find_worst_batch(trainer.plan, partition, q)
    block_bytes = replace(trainer.plan, q=q, budget_bytes=budget_bytes).compute_spare_bytes(partition)
    # The frozen budget is modified in place, because submodules such as SUBLIME's learner hold a reference to it.
    object.__setattr__(method.context.budget, "block_bytes", block_bytes)
    resident_bytes = _RESIDENT_PARAMETER_COPIES * sum(parameter.nbytes for parameter in method.parameters())
    step_bytes = measure_peak_memory(lambda: trainer.step_on_parts(part_ids))
    return int(partition.sizes[part_ids].sum()), budget_bytes, resident_bytes + step_bytes


def measure_budgets(graph, method_name, partition, part_counts, device_type):
    """Yield the result of ``measure_step_at_min_budget``, or on a GPU of a whole fit, for each q of ``part_counts``."""
    config = METHODS[method_name](**METHOD_SETTINGS[method_name])
    trainer = build_warm_trainer(graph, config, partition) if device_type == "cpu" else None
    for q in part_counts:
        if trainer:
            yield measure_step_at_min_budget(trainer, partition, q)
        else:
            yield measure_fit_at_min_budget(graph, config, partition, q)


def format_budget_row(method_name, node_count, budget_bytes, peak_bytes):
    return f"| {method_name} | {node_count:,} | {budget_bytes / 1e6:,.0f} | {peak_bytes / 1e6:,.0f} |"
