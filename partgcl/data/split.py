"""Splits the labeled nodes into training, validation and test sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from partgcl.data.checks import UNLABELED, to_int64_array
from partgcl.data.graph import Graph
from partgcl.errors import InputError

_KEY_PREFIXES_BY_SUBSET = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}
SPLIT_KEYS = [
    f"{prefix}_{suffix}"
    for prefixes in _KEY_PREFIXES_BY_SUBSET.values()
    for prefix in prefixes
    for suffix in ("mask", "idx", "index")
]
"""The lowercase names of the attributes that define a split."""

_TEST_FRACTION = 0.2
_VALIDATION_FRACTION = 0.2
_VALIDATION_FRACTION_AFTER_TEST = 0.25
"""Of the 80% of labeled nodes that remain after the test set is sampled, which is 20% of all."""
_MAX_VALIDATION_NODES_PER_CLASS = 30


@dataclass(frozen=True)
class Split:
    """Three disjoint bool masks [N] of labeled nodes."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    note: str = ""
    """A message for the user: which sets were sampled, and which classes have too few nodes."""


def find_split_mask(graph: Graph, subset: str) -> np.ndarray | None:
    """Return one set of the split that ``graph.attributes`` defines, whether as a mask or as node indices.

    Args:
        graph: The graph.
        subset: "train", "val" or "test".

    Returns:
        A bool mask [N], or None if no attribute defines ``subset``.

    Raises:
        InputError: If the attribute is neither a valid mask nor a list of valid node indices.
    """
    for key, values in graph.attributes.items():
        prefix = key.lower().partition("_")[0]
        if key.lower() in SPLIT_KEYS and prefix in _KEY_PREFIXES_BY_SUBSET[subset]:
            return _attribute_to_mask(key, np.asarray(values), graph.num_nodes)
    return None


def _attribute_to_mask(key: str, values: np.ndarray, num_nodes: int) -> np.ndarray:
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if key.lower().endswith("_mask") or values.dtype == bool:
        if values.shape != (num_nodes,) or not np.isin(values, (0, 1)).all():
            raise InputError(
                f"{key} must contain one boolean for each of the {num_nodes:,} nodes, but it has shape "
                f"{list(values.shape)} and dtype {values.dtype}. If it contains several splits, keep one column."
            )
        return values.astype(bool)
    if values.ndim != 1 or not np.isin(values, np.arange(num_nodes)).all():
        raise InputError(f"{key} must be a list of node ids from 0 to {num_nodes - 1}.")
    return np.isin(np.arange(num_nodes), values)


def index_to_mask(node_indices: Any, num_nodes: int, source: object) -> np.ndarray:
    """Validate ``node_indices`` and return them as a bool mask [N]. ``source`` identifies their file in errors."""
    node_indices = to_int64_array(str(source), node_indices)
    invalid_indices = node_indices[(node_indices < 0) | (node_indices >= num_nodes)]
    if len(invalid_indices):
        raise InputError(
            f"{source} references node {invalid_indices[0]}, which does not exist: the graph has {num_nodes:,} nodes."
        )
    mask = np.zeros(num_nodes, dtype=bool)
    mask[node_indices] = True
    return mask


def get_train_mask(graph: Graph) -> np.ndarray:
    """Return the graph's training mask [N] for ``balance_train``. Raise ``InputError`` if it has none."""
    mask = find_split_mask(graph, "train")
    if mask is None:
        raise InputError("Training nodes cannot be balanced: the graph has no train_mask.")
    return mask


def make_split(graph: Graph, seed: int) -> Split:
    """Return the graph's split, completed by stratified sampling if the training or validation set is missing.

    A graph without a split gets 60% / 20% / 20%. If a partial split has no training set, all remaining labeled nodes
    are used. If it has no validation set, 20% of the training nodes are moved to it.

    Raises:
        InputError: If the graph has no labels, its sets overlap, or no training node is labeled.
    """
    y, is_labeled = _require_labels(graph)
    given_masks = _find_given_masks(graph)
    train = given_masks.get("train", False) & is_labeled
    val = given_masks.get("val", False) & is_labeled
    test = given_masks.get("test", False) & is_labeled
    _check_disjoint(train, val, test)

    rng = np.random.default_rng(seed)
    classes = y if y.ndim == 1 else _find_rarest_labels(y)
    notes = []
    if not given_masks:
        test = _sample_stratified(is_labeled, classes, _TEST_FRACTION, rng)
        val = _sample_stratified(is_labeled & ~test, classes, _VALIDATION_FRACTION_AFTER_TEST, rng)
        train = is_labeled & ~val & ~test
        notes.append(f"the graph has no split, so a stratified split was sampled with seed {seed}")
    else:
        if "train" not in given_masks:
            train = is_labeled & ~val & ~test
            notes.append("the graph has no training nodes, so all other labeled nodes are used for training")
        if "val" not in given_masks:
            val = _sample_stratified(train, classes, _VALIDATION_FRACTION, rng)
            train = train & ~val
            notes.append(
                f"the graph has no validation nodes, so {_VALIDATION_FRACTION:.0%} of the training nodes "
                f"were sampled for validation with seed {seed}"
            )
    if not train.any():
        raise InputError("No training node has a label. Check train_mask and y.")
    if y.ndim == 1:
        unseen_classes = np.setdiff1d(y[is_labeled], y[train])
        if len(unseen_classes):
            notes.append(
                f"{len(unseen_classes):,} class(es), such as {unseen_classes[0]}, "
                "have no training node and are never predicted"
            )
    return Split(train, val, test, "; ".join(notes))


def make_few_label_split(graph: Graph, labels_per_class: int, seed: int) -> Split:
    """Sample ``labels_per_class`` training and 30 validation nodes per class, and test on the other labeled nodes.

    The graph's own split is not used. A class with too few nodes fills the training set first, and gives at most half
    of its remaining nodes to the validation set.

    Raises:
        InputError: If the graph has no labels or is multi-label, or if no node would be left to test.
    """
    y, is_labeled = _require_labels(graph)
    if y.ndim == 2:
        raise InputError(f"labels_per_class needs one class for each node, but y has {y.shape[1]:,} label columns.")
    rank_in_class, class_size = _sample_class_ranks(is_labeled, y, np.random.default_rng(seed))
    if labels_per_class >= class_size.max():
        raise InputError(
            f"labels_per_class={labels_per_class} leaves no node to test: "
            f"the largest class has {class_size.max():,} nodes."
        )
    validation_size = np.minimum(_MAX_VALIDATION_NODES_PER_CLASS, (class_size - labels_per_class) // 2)
    train = is_labeled & (rank_in_class < labels_per_class)
    val = is_labeled & ~train & (rank_in_class < labels_per_class + validation_size)
    test = is_labeled & ~train & ~val

    notes = [f"{labels_per_class:,} training nodes per class were sampled with seed {seed}"]
    if any(key.lower() in SPLIT_KEYS for key in graph.attributes):
        notes.append("the graph's own split is not used")
    untested_classes = np.unique(y[is_labeled & (class_size <= labels_per_class)])
    if len(untested_classes):
        notes.append(f"{len(untested_classes):,} class(es), such as {untested_classes[0]}, have no node left to test")
    return Split(train, val, test, "; ".join(notes))


def _require_labels(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return ``graph.y`` and the mask [N] of labeled nodes. Raise ``InputError`` if no node is labeled."""
    y = graph.y
    if y is not None:
        is_labeled = (y != UNLABELED).reshape(len(y), -1).any(axis=1)
        if is_labeled.any():
            return y, is_labeled
    raise InputError("The graph has no labels y to train on. To cluster it, use the default method.")


def _find_given_masks(graph: Graph) -> dict[str, np.ndarray]:
    masks = {subset: find_split_mask(graph, subset) for subset in _KEY_PREFIXES_BY_SUBSET}
    return {subset: mask for subset, mask in masks.items() if mask is not None}


def _check_disjoint(train: np.ndarray, val: np.ndarray, test: np.ndarray) -> None:
    overlapping_nodes = np.flatnonzero((train & val) | (train & test) | (val & test))
    if len(overlapping_nodes):
        raise InputError(
            f"The train, validation and test nodes must be distinct, but {len(overlapping_nodes):,} are in more than "
            f"one set; the first is node {overlapping_nodes[0]}."
        )


def _find_rarest_labels(y: np.ndarray) -> np.ndarray:
    """Return, for multi-label ``y`` [N, C], the column of each node's least frequent positive label [N]."""
    label_counts = (y > 0).sum(axis=0)
    return np.where(y > 0, label_counts, len(y) + 1).argmin(axis=1)


def _sample_stratified(
    candidate_mask: np.ndarray, classes: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask [N] with ``fraction`` of each class's candidates. scikit-learn rejects a class with one node."""
    rank_in_class, class_size = _sample_class_ranks(candidate_mask, classes, rng)
    return rank_in_class < np.round(fraction * class_size)


def _sample_class_ranks(
    candidate_mask: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's rank [N] in a random order of its class's candidates, and their number [N].

    Both are 0 outside ``candidate_mask``.
    """
    nodes = rng.permutation(np.flatnonzero(candidate_mask))
    nodes = nodes[np.argsort(classes[nodes], kind="stable")]
    _, class_offsets, class_counts = np.unique(classes[nodes], return_index=True, return_counts=True)
    rank_in_class = np.zeros(len(candidate_mask), dtype=np.int64)
    rank_in_class[nodes] = np.arange(len(nodes)) - class_offsets.repeat(class_counts)
    class_size = np.zeros(len(candidate_mask), dtype=np.int64)
    class_size[nodes] = class_counts.repeat(class_counts)
    return rank_in_class, class_size
