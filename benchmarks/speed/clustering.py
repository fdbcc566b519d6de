"""Times a whole HSCA fit, beside NS4GC from the ``pyagc`` package until that reaches the same NMI.

Each runs in a separate process, and is timed after the imports and after reading the graph. NS4GC has the settings of
PyAGC's benchmark for the graph's name. It is scored every few steps outside the timed region, and stopped by the
labels; both favor it. Its batches are random nodes encoded on the whole graph, because PyG's neighbor sampler needs a
compiled extension.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from cases import Case
from sklearn.cluster import KMeans
from table import Row
from torch_geometric.data import Data
from torch_geometric.utils import subgraph

from partgcl import HSCA
from partgcl.evaluation.clustering import score_clustering
from partgcl.runtime.available_memory import measure_peak_memory_mb
from partgcl.runtime.device import CPU


class _Result(NamedTuple):
    seconds: float
    nmi: float
    peak_memory_mb: float


@dataclass(frozen=True)
class _NS4GCSettings:
    feature_mask_probability: float = 0.1
    edge_drop_probability: float = 0.1
    similarity_threshold: float = 0.6
    batch_size: int = 16_384
    max_steps: int = 200


_PUBLISHED_SETTINGS = {
    "cora": _NS4GCSettings(feature_mask_probability=0.2, edge_drop_probability=0.3),
    "amap": _NS4GCSettings(feature_mask_probability=0.0, edge_drop_probability=0.8),
    "coauthor_physics": _NS4GCSettings(
        feature_mask_probability=0.0,
        edge_drop_probability=0.8,
        similarity_threshold=0.2,
        batch_size=18_000,
        max_steps=100,
    ),
}
_SCORING_INTERVAL_STEPS = 5
_TIMEOUT_FACTOR = 25
"""NS4GC is stopped when it has trained this many times as long as HSCA's fit."""


def _run_hsca(source: str) -> _Result:
    graph = Case(source, None, 1, CPU).graph
    start_time = time.perf_counter()
    model = HSCA(device="cpu").fit(graph)
    return _Result(time.perf_counter() - start_time, model.scores_["nmi"], measure_peak_memory_mb())


def _run_ns4gc(source: str, target_nmi: float, timeout_seconds: float) -> _Result:
    """Return the time of all training steps plus the last clustering, and the best NMI."""
    from pyagc.encoders import create_tuned_gnn
    from pyagc.models import NS4GC
    from pyagc.transforms import GSSLTransform

    torch.manual_seed(0)
    case = Case(source, None, 1, CPU)
    data = case.data
    settings = _PUBLISHED_SETTINGS.get(Path(source).stem, _NS4GCSettings())
    transforms = [GSSLTransform(settings.feature_mask_probability, settings.edge_drop_probability) for _ in range(2)]
    model = NS4GC(create_tuned_gnn("gcn", data.num_features, 64, 2), *transforms, s=settings.similarity_threshold)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-5, fused=True)

    training_seconds = 0.0
    clustering_seconds = 0.0
    best_nmi = 0.0
    for step in range(1, settings.max_steps + 1):
        start_time = time.perf_counter()
        _run_ns4gc_step(model, optimizer, data, settings.batch_size)
        training_seconds += time.perf_counter() - start_time
        has_timed_out = training_seconds > timeout_seconds
        if step % _SCORING_INTERVAL_STEPS == 0 or has_timed_out:
            start_time = time.perf_counter()
            with torch.no_grad():
                z = F.normalize(model.embed(data.x, data.edge_index)).numpy()
            labels = KMeans(case.graph.num_classes, n_init=10, random_state=0).fit_predict(z)
            clustering_seconds = time.perf_counter() - start_time
            best_nmi = max(best_nmi, score_clustering(case.graph.y, labels)["nmi"])
            if best_nmi >= target_nmi or has_timed_out:
                break
    return _Result(training_seconds + clustering_seconds, best_nmi, measure_peak_memory_mb())


def _run_ns4gc_step(model: Any, optimizer: torch.optim.Optimizer, data: Data, batch_size: int) -> None:
    nodes = torch.randperm(data.num_nodes)[:batch_size]
    edge_index, _ = subgraph(nodes, data.edge_index, relabel_nodes=True, num_nodes=data.num_nodes)
    optimizer.zero_grad()
    views = [z[nodes] for z in model(data.x, data.edge_index)]
    loss, *_ = model._compute_loss(*views, edge_index)
    loss.backward()
    optimizer.step()


def _run_in_subprocess(function: Callable[..., _Result], *arguments: Any) -> _Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_rows(case: Case) -> Iterator[Row]:
    if not find_spec("pyagc"):
        print("The clustering benchmark is skipped: its peer needs `pip install pyagc`.")
        return
    hsca = _run_in_subprocess(_run_hsca, case.source)
    peer = _run_in_subprocess(_run_ns4gc, case.source, hsca.nmi, _TIMEOUT_FACTOR * hsca.seconds)
    peer_name = "NS4GC" if peer.nmi >= hsca.nmi else "NS4GC, stopped short"
    notes = (
        f"NMI {peer.nmi:.3f} against {hsca.nmi:.3f}; "
        f"the process has {peer.peak_memory_mb:,.0f} MB against {hsca.peak_memory_mb:,.0f}"
    )
    yield Row("a whole clustering job", peer_name, peer.seconds, hsca.seconds, notes=notes)
