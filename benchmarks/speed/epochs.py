"""Times a training epoch, beside PyG's layers and the dense reference losses on PyG's loader."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import scipy.sparse as sp
import torch
import torch.nn.functional as F
from cases import Case
from lower_bound import estimate_lower_bound
from measure import Workload, compare_peak_memory, is_on_gpu, measure_median_seconds
from support_modules import dense
from table import Row
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE
from torch_geometric.utils import dropout_edge, to_dense_adj, to_torch_csr_tensor

from partgcl.methods import DwGCLConfig, HSCAConfig, SUBLIMEConfig, SupervisedConfig
from partgcl.methods.dwgcl.pair_sampling import get_rank_ranges
from partgcl.preprocessing.scaling import to_dense
from partgcl.training.step import compute_eager_gradients
from partgcl.training.trainer import Trainer

LossFn = Callable[[Data], Tensor]

PYG_MODELS = {"gcn": GCN, "sage": GraphSAGE}
_MAX_DENSE_CPU_BATCHES = 2
_DWGCL_MAX_HOPS = 4
_PEER_EDGE_DROP_PROBABILITY = 0.01


def get_edge_index(data: Data) -> Tensor:
    return data.edge_index


def build_csr_adjacency(data: Data) -> Tensor:
    """PyG's layers expect the transposed adjacency. The graph is symmetric, so it is its own transpose."""
    return to_torch_csr_tensor(data.edge_index, size=data.num_nodes)


ADJACENCY_FORMATS = {"`edge_index`": get_edge_index, "CSR": build_csr_adjacency}
"""The two inputs that PyG's layers accept, by their name in the table."""


def build_peer_epoch(case: Case, data: Data, model: nn.Module, compute_loss: LossFn, batch_count: int) -> Workload:
    """Return a workload that trains ``model`` on the first ``batch_count`` batches of PyG's loader over ``data``."""
    loader = case.build_pyg_loader(data)
    optimizer = torch.optim.Adam(model.to(case.device).parameters(), fused=True)

    def train_epoch() -> None:
        for batch in islice(loader, batch_count):
            optimizer.zero_grad()
            compute_loss(batch.to(case.device, non_blocking=True)).backward()
            optimizer.step()

    return train_epoch


def compute_cross_entropy(logits: Tensor, batch: Data) -> Tensor:
    """Return the mean over the batch's training nodes, or 0 if it has none."""
    y = batch.y[batch.train_mask]
    return F.cross_entropy(logits[batch.train_mask], y, reduction="sum") / max(len(y), 1)


def measure_supervised(case: Case, encoder: str) -> Iterator[Row]:
    """The peer is PyG's model with the faster of the two adjacency formats."""
    model = PYG_MODELS[encoder](case.data.num_features, 256, 3, case.graph.num_classes, dropout=0.5)

    def compute_loss(build_adjacency: Callable[[Data], Tensor], batch: Data) -> Tensor:
        return compute_cross_entropy(model(batch.x, build_adjacency(batch)), batch)

    peer_epochs = [
        build_peer_epoch(case, case.data, model, partial(compute_loss, build_adjacency), case.batch_count)
        for build_adjacency in ADJACENCY_FORMATS.values()
    ]
    partgcl_epochs = {
        cut_edges: case.build_trainer(SupervisedConfig(encoder=encoder, layers=3, cut_edges=cut_edges)).train_epoch
        for cut_edges in ("drop", "history")
    }
    times = measure_median_seconds([*peer_epochs, *partgcl_epochs.values()])
    peer_times = times[: len(peer_epochs)]
    partgcl_times = times[len(peer_epochs) :]
    peer_seconds, format_name = min(zip(peer_times, ADJACENCY_FORMATS, strict=True))

    for (cut_edges, train_epoch), seconds in zip(partgcl_epochs.items(), partgcl_times, strict=True):
        notes = []
        if cut_edges == "history":
            notes.append("PyG drops cut edges")
        if case.has_sparse_features:
            notes.append("PyG's features are dense")
        name = f"a 3 x 256 `{encoder}` epoch, `{cut_edges}`"
        lower_bound = estimate_lower_bound(train_epoch)
        yield Row(name, f"PyG, {format_name}", peer_seconds, seconds, lower_bound, "; ".join(notes))


def compare_with_dense(
    case: Case, data: Data, model: nn.Module, compute_loss: LossFn, trainers: dict[str, Trainer]
) -> Iterator[Row]:
    """Yield a row for an epoch of each of ``trainers``, beside training ``model`` on ``data`` with a dense loss.

    The dense losses are slow, so on a CPU their epoch is extrapolated from its first batches. On a GPU the peer is the
    faster of the eager and the compiled loss. Memory is the peak of one eager step.
    """
    batch_count = case.batch_count if is_on_gpu() else min(_MAX_DENSE_CPU_BATCHES, case.batch_count)
    peer_losses = {"dense": compute_loss}
    if is_on_gpu():
        peer_losses["dense, `torch.compile`"] = torch.compile(compute_loss, dynamic=True)
    peer_epochs = [build_peer_epoch(case, data, model, loss, batch_count) for loss in peer_losses.values()]
    times = measure_median_seconds([*peer_epochs, *(trainer.train_epoch for trainer in trainers.values())])
    measured_peer_seconds, peer_name = min(zip(times, peer_losses, strict=False))
    peer_seconds = measured_peer_seconds * case.batch_count / batch_count

    peer_step = build_peer_epoch(case, data, model, peer_losses[peer_name], 1)
    for (name, trainer), seconds in zip(trainers.items(), times[len(peer_epochs) :], strict=True):
        step = partial(compute_eager_gradients, trainer.method, next(iter(trainer.loader)))
        notes = compare_peak_memory(peer_step, step)
        if batch_count < case.batch_count:
            notes += f"; the peer's time from {batch_count} of {case.batch_count} batches"
        yield Row(name, peer_name, peer_seconds, seconds, estimate_lower_bound(trainer.train_epoch), notes)


def measure_hsca(case: Case) -> Iterator[Row]:
    """Both sides have the same smoothed features and pseudo-labels, and neither refreshes them."""
    trainer = case.build_trainer(HSCAConfig(kmeans_starts=1, warmup_steps=0, refresh_steps=10**9))
    trainer.train_epoch()
    method = trainer.method
    config = method.config
    data = copy.copy(case.data)
    data.x = method.model.x.cpu()
    data.pseudo_labels = method.pseudo_labels.values.cpu()
    data.is_confident = method.is_confident.values.cpu()
    model = copy.deepcopy(nn.ModuleList([method.model.encoders, method.cluster_head]))
    encoders, cluster_head = model
    edge_loss_weight = method.edge_loss_weight

    def compute_loss(batch: Data) -> Tensor:
        views = [F.normalize(encoder(batch.x)) for encoder in encoders]
        centered_views = [z - z.mean(dim=0) for z in views]
        node_loss = dense.hard_sample_loss(
            *centered_views,
            batch.pseudo_labels,
            batch.is_confident,
            top_k=round(config.top_k_share * batch.num_nodes),
            temperature=config.temperature,
            edge_index=batch.edge_index,
            edge_loss_weight=edge_loss_weight,
        )
        return node_loss + dense.cluster_loss(*views, cluster_head, temperature=1.0)

    yield from compare_with_dense(case, data, model, compute_loss, {"an HSCA epoch": trainer})


def build_hop_adjacency(batch: Data) -> Tensor | sp.csr_array:
    """Return the adjacency [B, B] in the form in which the dense reference counts hops on this device."""
    if is_on_gpu():
        return to_dense_adj(batch.edge_index, max_num_nodes=batch.num_nodes)[0].half()
    ones = torch.ones(batch.edge_index.size(1)).numpy()
    return sp.csr_array((ones, tuple(batch.edge_index.int().numpy())), (batch.num_nodes, batch.num_nodes))


def measure_dwgcl(case: Case) -> Iterator[Row]:
    """Both sides drop cut edges and search four hops. The peer's perturbation is a cheap edge dropout."""
    settings = {"warmup": 0, "cut_edges": "drop"}
    trainer = case.build_trainer(DwGCLConfig(**settings, anchors=case.graph.num_nodes))
    method = trainer.method
    config = method.config
    data = copy.copy(case.data)
    data.profiles = method._profiles.values.cpu()
    data.weights = torch.from_numpy(method.node_weights)
    model = GCN(data.num_features, config.width, config.layers, case.graph.num_classes, dropout=config.dropout)

    def compute_loss(batch: Data) -> Tensor:
        clean_logits = model(batch.x, batch.edge_index)
        perturbed_edge_index, _ = dropout_edge(batch.edge_index, _PEER_EDGE_DROP_PROBABILITY)
        perturbed_logits = model(batch.x, perturbed_edge_index)
        positives, negatives = dense.select_dwgcl_pairs(
            dense.compute_dwgcl_distance(build_hop_adjacency(batch), batch.profiles, batch.x, _DWGCL_MAX_HOPS),
            *get_rank_ranges(config, batch.num_nodes),
        )
        contrastive_loss = dense.distribution_loss(
            perturbed_logits, clean_logits, batch.weights, positives, negatives, config.mu1, config.mu2
        )
        return compute_cross_entropy(clean_logits, batch) + contrastive_loss

    trainers = {
        "a DwGCL epoch, every node an anchor": trainer,
        "the same with the default sample of anchors": case.build_trainer(DwGCLConfig(**settings)),
    }
    yield from compare_with_dense(case, data, model, compute_loss, trainers)


def measure_sublime(case: Case) -> Iterator[Row]:
    """The peer stores no anchor between batches."""
    trainer = case.build_trainer(SUBLIMEConfig(task="none"))
    method = trainer.method
    config = method.config
    learner = method.model.learner
    data = copy.copy(case.data)
    data.x = torch.from_numpy(to_dense(method.model.x.to_host_array()))
    data.learner_x = torch.from_numpy(to_dense(learner._x.to_host_array()))
    modules = (learner.weights, learner.biases, method.model.encoder.network.hops, method.projector)
    model = nn.ModuleList(copy.deepcopy(module) for module in modules)
    learner_weights, learner_biases, layers, projector = model

    def compute_loss(batch: Data) -> Tensor:
        adjacency = to_dense_adj(batch.edge_index, max_num_nodes=batch.num_nodes)[0]
        anchor = dense.normalize_symmetric(adjacency.fill_diagonal_(1))
        embeddings = dense.compute_sublime_embeddings(
            config.learner, batch.learner_x, None, learner_weights, learner_biases, torch.tanh
        )
        learned = dense.build_sublime_graph(dense.build_knn_graph(embeddings, config.k))
        torch.lerp(learned.detach(), anchor, config.tau)  # the cost of the anchor's update
        return dense.sublime_loss(
            batch.x,
            learned,
            anchor,
            layers,
            projector,
            config.temperature,
            config.mask_l,
            config.drop_edge,
            config.dropout,
        )

    yield from compare_with_dense(case, data, model, compute_loss, {"a SUBLIME epoch": trainer})


def measure_rows(case: Case) -> Iterator[Row]:
    for encoder in PYG_MODELS:
        yield from measure_supervised(case, encoder)
    yield from measure_hsca(case)
    yield from measure_dwgcl(case)
    yield from measure_sublime(case)
