"""Scores HSCA's final model on labeled graphs, as means over seeds. Each --run is a row of TOML settings.

python benchmarks/clustering.py cora.npz amap.npz --run '' epochs=0 'partitioner="random" q=5'
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans

import partgcl
from partgcl.data import Graph, read_graph
from partgcl.evaluation.clustering import score_clustering


def compute_raw_kmeans_nmi(graph: Graph, seed: int) -> float:
    """Return the NMI of k-means on the raw features."""
    x = graph.x
    if sp.issparse(x):  # scikit-learn accepts only 32-bit indices
        x = sp.csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)
    labels = KMeans(graph.num_classes, n_init=10, random_state=seed).fit_predict(x)
    return score_clustering(graph.y, labels)["nmi"]


def get_scores(model: partgcl.HSCA) -> list[float]:
    """Return the cluster count, the accuracy, and the NMI of the model, of its k-means baseline and of Louvain."""
    baseline_nmis = [model.baseline_scores_.get(name, {}).get("nmi", np.nan) for name in ("baseline", "louvain")]
    return [len(set(model.labels_)), model.scores_["acc"], model.scores_["nmi"], *baseline_nmis]


def format_cells(trials: list[list[float]]) -> list[str]:
    """Return the means over ``trials`` from ``get_scores``, with the standard deviation of the NMI."""
    cluster_count, accuracy, nmi, baseline_nmi, louvain_nmi = np.mean(trials, axis=0)
    _, _, nmi_std, _, _ = np.std(trials, axis=0)
    nmi_cell = f"{nmi:.3f} ± {nmi_std:.3f}"
    return [f"{cluster_count:g}", f"{accuracy:.3f}", nmi_cell, f"{baseline_nmi:.3f}", f"{louvain_nmi:.3f}"]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--run", nargs="+", default=[""], help="the TOML settings of each row")
    parser.add_argument("--raw", action="store_true", help="add a column for k-means on the raw features")
    parser.add_argument("--no-features", action="store_true", help="ignore the graphs' features")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)

    raw_columns = ["Raw NMI"] if arguments.raw else []
    print_row("Graph", "Settings", "Clusters", "ACC", "NMI", "Baseline NMI", "Louvain NMI", *raw_columns)
    for source in arguments.graphs:
        graph = read_graph(source)
        if arguments.no_features:
            graph.x = None
            graph.feature_names = None
        raw_cells = []
        if arguments.raw:
            raw_nmi = np.mean([compute_raw_kmeans_nmi(graph, seed) for seed in seeds])
            raw_cells.append(f"{raw_nmi:.3f}")
        for row_settings in arguments.run:
            settings = tomllib.loads("\n".join(row_settings.split()))
            trials = [get_scores(partgcl.HSCA(**settings, seed=seed).fit(graph)) for seed in seeds]
            print_row(Path(source).stem, row_settings, *format_cells(trials), *raw_cells)


if __name__ == "__main__":
    main()
