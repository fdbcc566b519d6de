"""Repeats the studies of SUBLIME's paper on one graph: tables of test accuracy, and a heat map (with matplotlib).

python benchmarks/sublime_studies.py cora.npz --studies deleted added --seeds 3 --set epochs=100
"""

import argparse
import copy
import logging
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch_geometric
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import negative_sampling, to_dense_adj, to_undirected

import partgcl

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EDGE_FRACTIONS = (0.2, 0.4, 0.6, 0.8)
HEAT_MAP_CLASS_COUNT = 2
HEAT_MAP_GROUP_SIZE = 10
HEAT_MAP_FILENAME = "sublime-heat-map.png"


@dataclass(frozen=True)
class Experiment:
    """The graph, the seeds and the settings that all studies share."""

    data: Data
    seeds: range
    settings: dict[str, Any]

    def fit_model(self, data: Data, seed: int, **overrides: Any) -> partgcl.SUBLIME:
        return partgcl.SUBLIME(**self.settings | overrides, seed=seed).fit(data)

    def compute_mean_accuracy(self, **overrides: Any) -> float:
        accuracies = [
            self.fit_model(self.data, seed, baselines=False, **overrides).scores_["test_acc"] for seed in self.seeds
        ]
        return float(np.mean(accuracies))


def print_header(*columns: object) -> None:
    print(f"\n| {' | '.join(map(str, columns))} |")
    print("|---" * len(columns) + "|")


def print_row(name: str, accuracies: Iterable[float]) -> None:
    cells = [f"{100 * accuracy:.1f}" for accuracy in accuracies]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def delete_random_edges(data: Data, fraction: float) -> Data:
    """Return a copy of ``data`` without a random ``fraction`` of its undirected edges."""
    edges = _get_unique_edges(data)
    deleted_count = round(fraction * edges.size(1))
    return _replace_edges(data, edges[:, torch.randperm(edges.size(1))[deleted_count:]])


def add_random_edges(data: Data, fraction: float) -> Data:
    """Return a copy of ``data`` with ``fraction`` times its undirected edge count of additional random edges."""
    edges = _get_unique_edges(data)
    added_edges = negative_sampling(data.edge_index, data.num_nodes, round(fraction * edges.size(1)))
    return _replace_edges(data, torch.cat([edges, added_edges], dim=1))


def _get_unique_edges(data: Data) -> Tensor:
    source, target = data.edge_index
    return data.edge_index[:, source < target]


def _replace_edges(data: Data, edges: Tensor) -> Data:
    data = copy.copy(data)
    data.edge_index = to_undirected(edges, num_nodes=data.num_nodes)
    return data


def run_robustness_study(experiment: Experiment, *, title: str, perturb_edges: Callable[[Data, float], Data]) -> None:
    """Compare SUBLIME with its baselines on graphs that ``perturb_edges`` changes by each of ``EDGE_FRACTIONS``."""
    print_header(title, "GCN on the damaged graph", "Untrained learner", "SUBLIME")
    for fraction in EDGE_FRACTIONS:
        accuracies = []
        for seed in experiment.seeds:
            torch_geometric.seed_everything(seed)
            model = experiment.fit_model(perturb_edges(experiment.data, fraction), seed)
            accuracies.append([scores["test_acc"] for scores in (*model.baseline_scores_.values(), model.scores_)])
        print_row(f"{fraction:.0%}", np.mean(accuracies, axis=0))


def run_sweep(experiment: Experiment, *, title: str, setting_names: Sequence[str], values: Sequence[float]) -> None:
    """Print the mean accuracy with all of ``setting_names`` set to each of ``values``."""
    accuracies = [experiment.compute_mean_accuracy(**dict.fromkeys(setting_names, value)) for value in values]
    print_header(title, *values)
    print_row("accuracy", accuracies)


def save_heat_map(experiment: Experiment) -> None:
    """Draw the given and the learned weights among some training and test nodes of the largest classes."""
    from matplotlib.figure import Figure

    data = experiment.data
    learned = experiment.fit_model(data, 0, baselines=False, output_graph="learned").graph_
    largest_classes = data.y[data.y >= 0].bincount().topk(HEAT_MAP_CLASS_COUNT).indices.tolist()
    groups = {
        f"class {label}\n{subset}": (learned[f"{subset}_mask"] & (data.y == label)).nonzero()[:HEAT_MAP_GROUP_SIZE, 0]
        for label in largest_classes
        for subset in ("train", "test")
    }
    figure = Figure(figsize=(8, 4), layout="constrained")
    given_axes, learned_axes = figure.subplots(1, 2)
    _draw_edge_weights(given_axes, "given", data, groups)
    _draw_edge_weights(learned_axes, "learned", learned, groups)
    figure.savefig(HEAT_MAP_FILENAME, dpi=80)


def _draw_edge_weights(axes: "Axes", title: str, graph: Data, groups: dict[str, Tensor]) -> None:
    nodes = torch.cat(list(groups.values()))
    edges_only = Data(edge_index=graph.edge_index, edge_weight=graph.edge_weight, num_nodes=graph.num_nodes)
    subgraph = edges_only.subgraph(nodes)
    weights = to_dense_adj(subgraph.edge_index, edge_attr=subgraph.edge_weight, max_num_nodes=len(nodes))[0]
    axes.imshow(weights, cmap="Blues")
    axes.set_title(title)

    group_sizes = np.array([len(group) for group in groups.values()])
    group_ends = group_sizes.cumsum()
    group_centers = group_ends - (group_sizes + 1) / 2
    axes.set_xticks(group_centers, groups)
    axes.set_yticks(group_centers, groups)
    for boundary in group_ends[:-1] - 0.5:
        axes.axhline(boundary, color="gray", linewidth=0.5)
        axes.axvline(boundary, color="gray", linewidth=0.5)


STUDIES = {
    "deleted": partial(run_robustness_study, title="Edges deleted", perturb_edges=delete_random_edges),
    "added": partial(run_robustness_study, title="Edges added", perturb_edges=add_random_edges),
    "tau": partial(run_sweep, title="tau", setting_names=["tau"], values=[1, 0.9999, 0.999, 0.99, 0.9]),
    "k": partial(run_sweep, title="k", setting_names=["k"], values=[2, 5, 10, 20, 40]),
    "masking": partial(run_sweep, title="Masked share", setting_names=["mask_l", "mask_a"], values=[0, 0.3, 0.6, 0.9]),
    "heat_map": save_heat_map,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--set", nargs="*", default=[], help="TOML settings for every run")
    arguments = parser.parse_args()
    logging.getLogger("partgcl").setLevel(logging.ERROR)  # each run would log a note about its split
    settings = tomllib.loads("\n".join(arguments.set))
    experiment = Experiment(partgcl.load(arguments.graph, sparse=True), range(arguments.seeds), settings)
    for name in arguments.studies:
        STUDIES[name](experiment)


if __name__ == "__main__":
    main()
