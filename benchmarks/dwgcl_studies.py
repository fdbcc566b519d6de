"""Repeats the studies of DwGCL's paper on one graph, and prints each as a table of test accuracy.

python benchmarks/dwgcl_studies.py cora.npz --studies quartiles ablation --splits 5 --set partitions=1
"""

import argparse
import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch_geometric.data import Data

import partgcl

ABLATIONS = {
    "no perturbation": {"perturb": "none"},
    "uniform perturbation": {"perturb": "uniform"},
    "no spreading": {"spread": False},
    "no pairs": {"pairs": "none"},
    "random pairs": {"pairs": "random"},
    "no global distance": {"global_weight": 0},
    "no hop distance": {"hop_weight": 0},
    "no feature distance": {"feature_weight": 0},
    "uniform node weights": {"node_weights": "uniform"},
    "no prototypes": {"prototype": False},
    "no contrast": {"cl_weight": 0},
}
UNIFORM_CONTRAST = {"perturb": "uniform", "pairs": "random", "node_weights": "uniform"}
ENCODERS = ["gcn", "gat", "sage", "cheb", "arma", "feast", "hypergraph", "graphconv"]
DEFAULT_LABELS_PER_CLASS = 20
QUARTILE_NAMES = ["lowest", "second", "third", "highest"]
NEGATIVE_COUNTS = [100, 500, 1500]
FIRST_NEGATIVE_RANKS = [50, 150, 500, 1000]


@dataclass(frozen=True)
class Trial:
    """The results on the test nodes of one split."""

    node_scores: np.ndarray
    """100 for each node that is classified correctly, and 0 for the others."""
    tig: np.ndarray | None
    """Each node's topology information gain. It is None unless the estimator is DwGCL."""


class TrialRunner:
    """Trains each variant once on every split. Split i has seed i, so all rows of all tables share their splits."""

    def __init__(self, data: Data, split_count: int, settings: dict[str, Any]) -> None:
        self._data = data
        self._split_count = split_count
        self._settings = {"labels_per_class": DEFAULT_LABELS_PER_CLASS} | settings
        self._cache: dict[tuple[type, frozenset], list[Trial]] = {}

    def run_trials(self, estimator_type: type = partgcl.DwGCL, **overrides: Any) -> list[Trial]:
        """Return one trial per split, with ``overrides`` applied to the common settings."""
        key = (estimator_type, frozenset(overrides.items()))
        if key not in self._cache:
            self._cache[key] = [self._run_trial(estimator_type, overrides, seed) for seed in range(self._split_count)]
        return self._cache[key]

    def compute_accuracies(self, estimator_type: type = partgcl.DwGCL, **overrides: Any) -> np.ndarray:
        """Return the test accuracy on each split, in percent."""
        return np.array([trial.node_scores.mean() for trial in self.run_trials(estimator_type, **overrides)])

    def _run_trial(self, estimator_type: type, overrides: dict[str, Any], seed: int) -> Trial:
        model = estimator_type(**self._settings | overrides, seed=seed).fit(self._data)
        test_mask = model.split_.test
        is_correct = model.predict() == self._data.y.numpy()
        tig = model.tig_[test_mask] if estimator_type is partgcl.DwGCL else None
        return Trial(100 * is_correct[test_mask], tig)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def format_mean(values: np.ndarray) -> str:
    return f"{np.mean(values):.1f}"


def format_gain(differences: np.ndarray) -> str:
    """Format the mean of paired ``differences``, and its standard error."""
    standard_error = np.std(differences) / max(len(differences) - 1, 1) ** 0.5
    return f"{np.mean(differences):+.1f} ± {standard_error:.1f}"


def print_comparison_row(name: object, baseline: np.ndarray, dwgcl: np.ndarray) -> None:
    print_row(name, format_mean(baseline), format_mean(dwgcl), format_gain(dwgcl - baseline))


def run_gain_study(runner: TrialRunner) -> None:
    """Compare DwGCL with supervised training, and with itself without the contrastive loss."""
    dwgcl = runner.compute_accuracies()
    print_header("Rival", "Its accuracy", "DwGCL", "Gain")
    print_comparison_row("supervised", runner.compute_accuracies(partgcl.Supervised), dwgcl)
    print_comparison_row("no contrast", runner.compute_accuracies(cl_weight=0), dwgcl)


def run_quartile_study(runner: TrialRunner) -> None:
    """Break the gain down by the test nodes' topology information gain."""
    quartiles_by_split = [
        np.array_split(trial.tig.argsort(kind="stable"), len(QUARTILE_NAMES)) for trial in runner.run_trials()
    ]

    def compute_quartile_accuracies(trials: list[Trial]) -> np.ndarray:
        rows = [
            [trial.node_scores[nodes].mean() for nodes in quartiles]
            for trial, quartiles in zip(trials, quartiles_by_split, strict=True)
        ]
        return np.array(rows).T  # [quartiles, splits]

    supervised = compute_quartile_accuracies(runner.run_trials(partgcl.Supervised))
    uniform = compute_quartile_accuracies(runner.run_trials(**UNIFORM_CONTRAST))
    dwgcl = compute_quartile_accuracies(runner.run_trials())
    print_header("TIG quartile", *QUARTILE_NAMES)
    print_row("supervised", *map(format_mean, supervised))
    print_row("gain of uniform contrast", *map(format_gain, uniform - supervised))
    print_row("gain of DwGCL", *map(format_gain, dwgcl - supervised))


def run_ablation_study(runner: TrialRunner) -> None:
    """Remove or simplify one component at a time."""
    dwgcl = runner.compute_accuracies()
    print_header("Variant", "Accuracy", "Change")
    for name, overrides in ({"DwGCL": {}} | ABLATIONS).items():
        accuracies = runner.compute_accuracies(**overrides)
        print_row(name, format_mean(accuracies), format_gain(accuracies - dwgcl))


def run_sweep(runner: TrialRunner, *, title: str, setting: str, values: Sequence[Any], default: Any) -> None:
    """Compare DwGCL with supervised training for each of the ``values`` of ``setting``."""
    print_header(title, "Supervised", "DwGCL", "Gain")
    for value in values:
        overrides = {} if value == default else {setting: value}  # the default reuses the cached trials
        supervised = runner.compute_accuracies(partgcl.Supervised, **overrides)
        print_comparison_row(value, supervised, runner.compute_accuracies(**overrides))


def run_negatives_study(runner: TrialRunner) -> None:
    """Vary the range of distance ranks from which negatives are taken."""
    print_header("First negative's rank", *(f"{count:,} negatives" for count in NEGATIVE_COUNTS))
    for rank in FIRST_NEGATIVE_RANKS:
        accuracies = [runner.compute_accuracies(neg_beg=rank, neg_end=rank + count) for count in NEGATIVE_COUNTS]
        print_row(rank, *map(format_mean, accuracies))


STUDIES = {
    "gain": run_gain_study,
    "quartiles": run_quartile_study,
    "ablation": run_ablation_study,
    "encoders": partial(run_sweep, title="Encoder", setting="encoder", values=ENCODERS, default="gcn"),
    "labels": partial(
        run_sweep,
        title="Labels per class",
        setting="labels_per_class",
        values=[5, 20, 40],
        default=DEFAULT_LABELS_PER_CLASS,
    ),
    "depth": partial(run_sweep, title="Layers", setting="layers", values=[2, 3, 4, 6, 8], default=2),
    "negatives": run_negatives_study,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--splits", type=int, default=10, help="the number of random splits")
    parser.add_argument("--set", nargs="*", default=[], help="TOML settings for every run")
    arguments = parser.parse_args()
    logging.getLogger("partgcl").setLevel(logging.ERROR)  # each run would log a note about its split
    runner = TrialRunner(
        partgcl.load(arguments.graph, sparse=True), arguments.splits, tomllib.loads("\n".join(arguments.set))
    )
    for name in arguments.studies:
        STUDIES[name](runner)


if __name__ == "__main__":
    main()
