"""Times layer-wise inference of a 3 x 256 GCN, beside one full-graph forward pass of PyG's."""

from collections.abc import Iterator
from functools import partial

import torch
from cases import Case
from epochs import ADJACENCY_FORMATS
from lower_bound import estimate_lower_bound
from measure import compare_peak_memory, measure_median_seconds
from table import Row
from torch_geometric.nn import GCN

from partgcl.methods import SupervisedConfig


@torch.no_grad()
def measure_rows(case: Case) -> Iterator[Row]:
    """Both sides have cached their normalized adjacency before they are timed."""
    data = case.data
    method = case.build_trainer(SupervisedConfig(layers=3)).method.eval()
    infer = partial(method.model.encoder.infer, method.context.training_graph)
    peers = {}
    for format_name, build_adjacency in ADJACENCY_FORMATS.items():
        model = GCN(data.num_features, 256, 3, case.graph.num_classes, cached=True).eval()
        peers[f"PyG, {format_name}"] = partial(model, data.x, build_adjacency(data))

    *peer_times, seconds = measure_median_seconds([*peers.values(), infer])
    for (peer_name, peer_infer), peer_seconds in zip(peers.items(), peer_times, strict=True):
        lower_bound = estimate_lower_bound(infer)
        notes = compare_peak_memory(peer_infer, infer)
        yield Row("layer-wise inference", peer_name, peer_seconds, seconds, lower_bound, notes)
