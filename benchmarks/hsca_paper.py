"""Repeats the experiments of HSCA's paper with its presets. A graph file has the name of its preset, such as bat.npz.

The final model is the result. The last column is the label-picked best, as HSAN reports it: the clustering with the
highest ACC among the baseline, each refresh of the pseudo-labels and the final model. Selecting it needs the labels.

python benchmarks/hsca_paper.py citeseer.npz amap.npz bat.npz eat.npz uat.npz
"""

import argparse
import tomllib
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from partgcl.data import read_graph
from partgcl.evaluation.clustering import score_clustering
from partgcl.methods import HSCAConfig
from partgcl.report.figures import draw_embedding_map
from partgcl.training.config import RunConfig, build_configs
from partgcl.training.fit import fit
from partgcl.training.plan import Plan

PRESET_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"
BASE_ABLATION = {"topk_positives": False, "cluster_loss": False}
STUDIES: dict[str, dict[str, dict[str, Any]]] = {
    "results": {"HSCA": {}},
    "ablations": {
        "B": BASE_ABLATION | {"weighting": "none"},
        "B+M": BASE_ABLATION | {"weighting": "M"},
        "B+W": BASE_ABLATION,
        "B+M+P": {"weighting": "M", "cluster_loss": False},
        "B+W+P": {"cluster_loss": False},
    },
    "K": {f"K / n = {fraction}": {"top_k_share": fraction} for fraction in (0.01, 0.02, 0.03, 0.05, 0.1, 0.15)},
    "T": {f"T = {temperature}": {"temperature": temperature} for temperature in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)},
    "tau": {f"tau = {fraction}": {"confident_share": fraction} for fraction in (0.1, 0.3, 0.5, 0.7, 0.9)},
    "beta": {f"beta = {beta}": {"beta": beta} for beta in range(1, 6)},
}
"""The overrides of each variant, by study and by row name."""


def run_trial(graph_path: Path, settings: dict[str, Any], figure_path: Path | None) -> np.ndarray:
    """Train once, and save a t-SNE of the embeddings if ``figure_path`` is given.

    Returns:
        ACC, NMI, ARI and F1 in percent [2, 4]: of the final model, and of the label-picked best.
    """
    graph = read_graph(graph_path)
    plan = Plan.make(graph, *build_configs(settings, RunConfig, HSCAConfig))
    pseudo_label_history: list[np.ndarray] = []

    def record_pseudo_labels(method: Any, epoch: int) -> None:
        pseudo_labels = method.pseudo_labels.values.numpy(force=True)
        if not pseudo_label_history or not np.array_equal(pseudo_labels, pseudo_label_history[-1]):
            pseudo_label_history.append(pseudo_labels.copy())  # the table is updated in place

    result = fit(plan, plan.compute_partition(), validation_fn=record_pseudo_labels)
    if figure_path:
        figure = Figure()
        draw_embedding_map(figure.subplots(), result.output.embeddings, graph.y)
        figure.savefig(figure_path)
    candidates = [result.output.labels, result.baselines["baseline"].labels, *pseudo_label_history]
    scores = [list(score_clustering(graph.y, labels).values()) for labels in candidates]
    return 100 * np.array([scores[0], max(scores)])  # ACC comes first, so it decides the maximum


def submit_trials(graph_path: Path, arguments: argparse.Namespace, pool: Executor) -> list[tuple[str, list[Future]]]:
    """Return each variant's name with its pending trials. Variants with equal settings share their trials."""
    preset = tomllib.loads((PRESET_DIRECTORY / f"hsca-paper-{graph_path.stem}.toml").read_text())
    del preset["method"]
    preset |= tomllib.loads("\n".join(arguments.set))

    futures_by_settings: dict[frozenset, list[Future]] = {}
    variants = []
    for study in arguments.studies:
        for name, overrides in STUDIES[study].items():
            settings = preset | overrides
            key = frozenset(settings.items())
            if key not in futures_by_settings:
                figure_paths_by_seed = {} if overrides else {0: arguments.out / f"hsca-{graph_path.stem}-tsne.png"}
                futures_by_settings[key] = [
                    pool.submit(run_trial, graph_path, settings | {"seed": seed}, figure_paths_by_seed.get(seed))
                    for seed in range(arguments.runs)
                ]
            variants.append((name, futures_by_settings[key]))
    return variants


def format_cell(scores: np.ndarray) -> str:
    """Format the mean and the standard deviation of each column of ``scores`` [runs, 4]."""
    return " / ".join(f"{column.mean():.1f} ± {column.std():.1f}" for column in scores.T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+", type=Path)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--runs", type=int, default=10, help="the number of seeds")
    parser.add_argument("--set", nargs="*", default=[], help="TOML settings that override the presets")
    parser.add_argument("--out", type=Path, default=Path(), help="the output directory for each graph's t-SNE")
    parser.add_argument("--jobs", type=int, default=1, help="the number of parallel runs; they can share one GPU")
    arguments = parser.parse_args()

    print("| Graph | Variant | Final model: ACC / NMI / ARI / F1 | Label-picked best |")
    pool = ProcessPoolExecutor(arguments.jobs, get_context("spawn")) if arguments.jobs > 1 else ThreadPoolExecutor(1)
    with pool:
        submitted = [(path, submit_trials(path, arguments, pool)) for path in arguments.graphs]
        for path, variants in submitted:
            for name, futures in variants:
                final_scores, best_scores = np.stack([future.result() for future in futures], axis=1)
                print(
                    f"| {path.stem} | {name} | {format_cell(final_scores)} | {format_cell(best_scores)} |", flush=True
                )


if __name__ == "__main__":
    main()
