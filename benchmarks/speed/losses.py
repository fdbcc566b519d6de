"""Times each loss with its gradient on one batch, beside dense implementations."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from cases import Case
from lower_bound import estimate_lower_bound
from measure import Workload, compare_peak_memory, is_on_gpu, measure_median_seconds
from support_modules import dense
from table import Row
from torch import Tensor
from torch_geometric.data import Data

import partgcl
from partgcl.methods import HSCAConfig

LossFn = Callable[[Tensor, Tensor], Tensor]

_NT_XENT_WIDTHS = (64, 256)
_NT_XENT_TEMPERATURE = 0.2


def masked_nt_xent(z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
    """InfoNCE in each direction, with dense masks of the positive and negative pairs, as PyGCL computes it."""
    positive_mask = torch.eye(len(z1), device=z1.device)
    total = 0
    for anchors, samples in ((z1, z2), (z2, z1)):
        logits = F.normalize(anchors) @ F.normalize(samples).T / temperature
        denominators = (logits.exp() * (positive_mask + (1 - positive_mask))).sum(dim=1, keepdim=True)
        log_probabilities = logits - denominators.log()
        total -= ((log_probabilities * positive_mask).sum(dim=1) / positive_mask.sum(dim=1)).mean()
    return total / 2


def compare_losses(
    name: str, batch: Data, width: int, peer_losses: dict[str, LossFn], partgcl_loss: LossFn
) -> Iterator[Row]:
    """Check that the losses agree on two random views [B, ``width``] of ``batch``, and yield a row for each peer."""
    views = [torch.randn(batch.num_nodes, width, device=batch.x.device, requires_grad=True) for _ in range(2)]
    for peer_loss in peer_losses.values():
        torch.testing.assert_close(partgcl_loss(*views), peer_loss(*views), rtol=1e-4, atol=0)

    def build_step(loss: LossFn) -> Workload:
        return lambda: torch.autograd.grad(loss(*views), views)

    peer_steps = {peer_name: build_step(loss) for peer_name, loss in peer_losses.items()}
    step = build_step(partgcl_loss)
    *peer_times, seconds = measure_median_seconds([*peer_steps.values(), step])
    for (peer_name, peer_step), peer_seconds in zip(peer_steps.items(), peer_times, strict=True):
        lower_bound = estimate_lower_bound(step)
        notes = compare_peak_memory(peer_step, step)
        yield Row(f"{name}, d = {width}", peer_name, peer_seconds, seconds, lower_bound, notes)


def measure_hard_sample_loss(case: Case, batch: Data) -> Iterator[Row]:
    """The pseudo-labels are random. partgcl reads them from the host, as in training, and the peer from the device."""
    config = HSCAConfig().resolve(case.graph)
    group = torch.randint(config.clusters, (batch.num_nodes,))
    is_confident = torch.rand(batch.num_nodes) < config.confident_share
    settings = {
        "top_k": round(config.top_k_share * batch.num_nodes),
        "temperature": config.temperature,
        "edge_index": batch.edge_index,
        "edge_loss_weight": 2.0,
    }
    partgcl_loss = partial(partgcl.losses.hard_sample_loss, group=group, confident=is_confident, **settings)
    dense_loss = partial(
        dense.hard_sample_loss, group=group.to(case.device), confident=is_confident.to(case.device), **settings
    )
    peer_losses = {"dense": dense_loss}
    if is_on_gpu():
        peer_losses["dense, `torch.compile`"] = torch.compile(dense_loss)
    yield from compare_losses("HSCA's loss", batch, config.width, peer_losses, partgcl_loss)


def measure_nt_xent(batch: Data, width: int) -> Iterator[Row]:
    torch.compiler.reset()  # so that each shape gets its own kernels
    implementations = {
        "dense cross-entropy": dense.nt_xent,
        "dense masks": masked_nt_xent,
        "dense, `torch.compile`": torch.compile(dense.nt_xent, dynamic=False),
    }
    peer_losses = {name: partial(loss, temperature=_NT_XENT_TEMPERATURE) for name, loss in implementations.items()}
    partgcl_loss = partial(partgcl.losses.nt_xent, temperature=_NT_XENT_TEMPERATURE)
    yield from compare_losses("NT-Xent", batch, width, peer_losses, partgcl_loss)


def measure_rows(case: Case) -> Iterator[Row]:
    cluster_data = partgcl.ClusterData(case.data, case.num_parts, partitioner=case.partition)
    batch = cluster_data.merge(torch.randperm(case.num_parts)[: case.q]).to(case.device)
    del cluster_data  # it holds a copy of the graph
    yield from measure_hard_sample_loss(case, batch)
    for width in _NT_XENT_WIDTHS:
        yield from measure_nt_xent(batch, width)
