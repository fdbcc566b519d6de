"""The keys of the checkpoint format. They are written out here so that renaming Python code cannot change a file.

In each table the left side is the Python name and the right side is the stored key. Edit the left side freely.
A change on the right side needs a new ``CHECKPOINT_VERSION`` and a step in ``runs/migrations``. Settings are stored
under their public keywords, which never change.
"""

from collections.abc import Collection, Mapping
from typing import Any

from partgcl.errors import InputError

CHECKPOINT_VERSION = 4


def check_keys(description: str, actual: Collection[str], expected: Collection[str]) -> None:
    """Raise ``InputError`` unless the stored ``description`` has exactly the ``expected`` keys."""
    missing = sorted(set(expected) - set(actual))
    unknown = sorted(set(actual) - set(expected))
    problems = [
        f"{kind} key(s) {', '.join(keys)}" for kind, keys in (("missing", missing), ("unknown", unknown)) if keys
    ]
    if problems:
        raise InputError(
            f"The stored {description} has {' and '.join(problems)}. "
            "The file is corrupt, or its class has changed since it was written."
        )


class Record:
    """A stored dictionary with a fixed set of keys.

    Args:
        description: Names the record in error messages.
        **stored_keys: The stored key of each Python name.
    """

    def __init__(self, description: str, /, **stored_keys: str) -> None:
        self.description = description
        self.stored_keys = stored_keys

    def pack(self, **values: Any) -> dict[str, Any]:
        """Return the stored form of ``values``, which are given by their Python names."""
        assert values.keys() == self.stored_keys.keys(), f"the schema of the {self.description} is out of date"
        return {self.stored_keys[name]: value for name, value in values.items()}

    def encode(self, instance: Any, **overrides: Any) -> dict[str, Any]:
        """Return the stored form of a dataclass ``instance``. ``overrides`` replace the values of some fields."""
        values = {name: getattr(instance, name) for name in instance.__dataclass_fields__}
        return self.pack(**values | overrides)

    def decode(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values of ``stored`` by their Python names, or raise ``InputError`` if its keys differ."""
        check_keys(self.description, stored, self.stored_keys.values())
        return {name: stored[key] for name, key in self.stored_keys.items()}


# The section "model".
SAVED_MODEL = Record(
    "model",
    method="method",
    settings="settings",
    state="state",
    classifier_state="classifier",
    is_classifier="is_classifier",
    class_names="class_names",
    input_schema="inputs",
)
INPUT_SCHEMA = Record(
    "input schema",
    feature_count="num_features",
    feature_names="feature_names",
    column_types="column_types",
    preparation="preparation",
    sampled_ids="sampled_ids",
    sampled_edges="sampled_edges",
)
# A graph store has this record too.
COLUMN_TYPE = Record("column type", name="name", kind="kind", parameter="parameter", means="means")
PREPARATION = Record(
    "graph preparation",
    edge_weight_scale="edge_weight_scale",
    weighted_structure="weighted_structure",
    appended_structure="appended_structure",
)

# The section "results". A partial checkpoint has the partition as a section of its own.
RESULTS = Record(
    "results",
    output="output",
    node_ids="ids",
    partition="partition",
    split="split",
    loss="loss",
    scores="scores",
    baseline_scores="baseline_scores",
)
OUTPUT = Record(
    "output",
    embeddings="embeddings",
    labels="labels",
    confidence="confidence",
    graph="graph",
    classes="classes",
    node_values="node_values",
)
PARTITION = Record(
    "partition",
    assignment="assignment",
    num_parts="num_parts",
    edge_cut="edge_cut",
    fingerprint="fingerprint",
    settings="settings",
)
SPLIT = Record("split", train="train", val="val", test="test", note="note")

# The section "run".
RUN_HEADER = Record("run header", config="config", identity="identity", preprocessing_version="preprocessing_format")
RUN_IDENTITY = Record("run identity", settings="settings", graph_hashes="graph")

# The section "progress". The history also goes into metrics.json.
TRAINER_STATE = Record(
    "trainer state",
    method_state="method",
    best_state="best_weights",
    best_epoch="kept_epoch",
    optimizer_states="optimizers",
    epoch="epoch",
    history="curves",
    cpu_rng_state="random",
    cuda_rng_state="cuda_random",
    is_complete="complete",
)
EPOCH_STATE = Record(
    "epoch state",
    part_order="order",
    completed_batches="done",
    weighted_losses="losses",
    total_weight="weight",
    seconds="seconds",
)
TRAINING_HISTORY = Record(
    "training history",
    loss="loss",
    epoch_seconds="epoch_seconds",
    validation_scores="val_acc",
    validation_seconds="validation_seconds",
)

# The extra state of modules, inside a state_dict.
SCALER = Record(
    "feature scaler",
    amounts="amounts",
    indicators="indicators",
    terms="terms",
    unit="unit",
    is_logarithmic="is_logarithmic",
    bounds="bounds",
    moments="moments",
    amount_divisor="amount_divisor",
    idf="idf",
    term_unit="term_unit",
    sparse_output="sparse_output",
    offset="offset",
    gain="gain",
)
PROJECTION = Record(
    "feature projection", scaler="scaler", matrix="matrix", offset="offset", position_weight="position_weight"
)
BUILTIN_ENCODER = Record("encoder state", scaler="scaler", is_sparse="sparse")
MODULE_ENCODER = Record("custom encoder state", reads_edge_weight="weighted")
CLASSIFIER = Record("classifier state", classes="classes", is_multilabel="multilabel")
DWGCL_TRAINING = Record("DwGCL state", negative_count="negatives", same_class_negative_count="same_class_negatives")
HSCA_MODEL = Record(
    "HSCA model", filters_first="filters_first", pipeline="pipeline", centers="centers", metric="metric"
)
HSCA_FILTER_AFTER = Record(
    "HSCA pipeline",
    projection="projection",
    edge_reliability="edge_reliability",
    embedding_mean="embedding_mean",
    embedding_axes="embedding_axes",
)
HSCA_FILTER_BEFORE = Record(
    "HSCA pipeline",
    scaler="scaler",
    components="components",
    coefficients="coefficients",
    mean="mean",
    rms_norm="rms_norm",
    clusters_inputs="clusters_inputs",
)
HSCA_TRAINING = Record(
    "HSCA state",
    next_refresh_step="next_refresh_step",
    top_k_scale="top_k_scale",
    has_refreshed="has_refreshed",
    rng_state="rng",
)
SUBLIME_MODEL = Record("SUBLIME model", scaler="scaler", is_sparse="sparse", components="components", centers="centers")
SUBLIME_ANCHOR = Record("SUBLIME anchor", initial_weight="gamma", pending_decay="pending_decay")

# The dotted components of the state_dict keys of the built-in methods.
_STATE_DICT_COMPONENTS = {
    "_extra_state": "_extra_state",
    "anchor": "anchor",
    "bias": "bias",
    "biases": "biases",
    "cluster_head": "head",
    "conv": "conv",
    "current_epoch": "epoch",
    "encoder": "encoder",
    "encoders": "encoders",
    "gradient_sums": "gradient_sums",
    "history": "history",
    "hops": "hops",
    "is_confident": "confident",
    "is_output_fitted": "output_fitted",
    "learner": "learner",
    "model": "model",
    "module": "module",
    "neighbor_ids": "neighbor_ids",
    "neighbor_weights": "neighbor_weights",
    "network": "network",
    "omega": "omega",
    "output_head": "output_head",
    "projector": "projector",
    "pseudo_labels": "pseudo_labels",
    "root": "root",
    "storage": "rows",
    "then": "then",
    "weight": "weight",
    "weights": "weights",
}
_FOREIGN_MODULES = ("conv", "module")
"""The stored names of a PyG layer and of a custom module. The keys below them are not this project's."""


def encode_state_keys(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ``state_dict`` of a built-in method with its stored keys."""
    return {_translate_key(key, _STATE_DICT_COMPONENTS): value for key, value in state.items()}


def decode_state_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Invert ``encode_state_keys``, or raise ``InputError`` for an unknown key."""
    python_names = {key: name for name, key in _STATE_DICT_COMPONENTS.items()}
    return {_translate_key(key, python_names): value for key, value in stored.items()}


def _translate_key(key: str, names: Mapping[str, str]) -> str:
    components = key.split(".")
    for index, component in enumerate(components):
        if component.isdigit():
            continue
        if component not in names:
            raise InputError(f"The model state has the unknown key {key}. The file is corrupt or was edited.")
        components[index] = names[component]
        if component in _FOREIGN_MODULES or names[component] in _FOREIGN_MODULES:
            break
    return ".".join(components)
