"""Converts checkpoints of format 2 to format 3, in which a method's state is its ``state_dict``.

All keys here are stored ones. Format 2 did not store the fitted transforms of an unfinished run. Its state is marked
as incomplete, so the trainer keeps the ones that it has fitted again on the same graph.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from partgcl.methods import METHODS
from partgcl.runs.migrations.checkpoint_v1 import BUILTIN_METHODS
from partgcl.runs.migrations.run_files import migrate_settings
from partgcl.training.config import RunConfig

Stored = dict[str, Any]

_INFORMATION_GAIN_LABELS = {
    "title": "Label information",
    "caption": "Held-out nodes. Nodes with a lower information gain have a larger weight in the contrastive loss.",
    "value_label": "nodes, from least to most label information",
    "weight_label": "weight in the contrastive loss",
}


def migrate_section(name: str, section: Stored, read_section: Callable[[str], Any]) -> Stored:
    """Return the section ``name`` in format 3. ``read_section`` returns another section as it is stored."""
    if name == "run":
        return _migrate_header(section)
    if name == "model":
        return _migrate_model(section)
    if name == "results":
        return _migrate_results(section)
    if name == "progress":
        return _migrate_progress(section, read_section("run")["identity"]["settings"]["method"])
    if name == "sketch" and "weights" in (section.get("accuracy_by") or ()):
        return section | {"accuracy_by": section["accuracy_by"] | _INFORMATION_GAIN_LABELS}
    return section


def _complete_settings(settings: Stored, method: str) -> Stored:
    """Earlier formats omitted the settings that were added after a file was written. Those have their defaults."""
    config_types = (RunConfig, METHODS[method]) if method in METHODS else (RunConfig,)
    defaults = {field.name: field.default for config_type in config_types for field in fields(config_type)}
    return defaults | migrate_settings(settings, method)


def _migrate_header(header: Stored) -> Stored:
    method = header["config"]["method"]
    identity = header.get("identity")
    if identity:
        identity = identity | {"settings": _complete_settings(identity["settings"], method)}
    return {
        "config": migrate_settings(header["config"], method),
        "identity": identity,
        "preprocessing_format": header.get("preprocessing_format", 2),
    }


def _migrate_results(results: Stored) -> Stored:
    node_values = dict(results.pop("details"))
    classes = node_values.pop("classes", None)
    return results | {"output": results["output"] | {"classes": classes, "node_values": node_values}}


def _add_prefix(prefix: str, weights: Stored) -> Stored:
    return {f"{prefix}.{key}": value for key, value in weights.items()}


def _migrate_model(model: Stored) -> Stored:
    method = model["method"]
    settings = _complete_settings(model["settings"], method)
    state = model["state"]
    is_classifier = bool(model["classifier"]) or "classes" in state
    if method == "hsca":
        settings["output_hops"] = state["fitted"].get("output_hops", settings["output_hops"])
        state = _migrate_hsca_model(state)
    elif method == "sublime":
        state = _migrate_sublime_model(state, settings["encoder"] == "own")
    elif method in BUILTIN_METHODS:
        state = _migrate_classifier(state)
    else:
        state = _migrate_custom_state(state.pop("weights", {}), state, epoch=0)
    preparation = {key: value for key, value in model["preparation"].items() if key != "fitted"}
    return {
        "method": method,
        "settings": settings,
        "state": state,
        "classifier": model["classifier"] and _migrate_classifier(model["classifier"]),
        "is_classifier": is_classifier,
        "class_names": model["class_names"],
        "inputs": {
            "num_features": model["num_features"],
            "feature_names": model["feature_names"],
            "preparation": preparation,
            "sampled_ids": model["some_ids"],
            "sampled_edges": model.get("some_edges") or [],
        },
    }


def _migrate_custom_state(weights: Stored, other_entries: Stored, epoch: int) -> Stored:
    """A custom method receives everything but its weights in ``set_extra_state``."""
    state = weights | {"current_epoch": np.array(epoch), "is_output_fitted": np.array(False)}
    return state | {"_extra_state": other_entries} if other_entries else state


def _migrate_hsca_model(state: Stored) -> Stored:
    fitted = state["fitted"]
    filters_first = "coefficients" in fitted
    pipeline = fitted
    if filters_first:
        pipeline = {
            "scaler": fitted["scaler"],
            "components": fitted["axes"],
            "coefficients": fitted["coefficients"],
            "mean": fitted.get("centre"),
            "rms_norm": fitted.get("spread"),
            "clusters_inputs": fitted.get("assigns_inputs", False),
        }
    extra_state = {
        "filters_first": filters_first,
        "pipeline": pipeline,
        "centers": state["centres"],
        "metric": state.get("metric"),
    }
    return _add_prefix("model.encoders", state["weights"]) | {"model._extra_state": extra_state}


def _migrate_classifier(state: Stored) -> Stored:
    weights = {_replace_prefix(key, "head.", "output_head."): value for key, value in state["weights"].items()}
    return _add_prefix("model.encoder", weights) | {
        "model.encoder._extra_state": state["fitted"],
        "model._extra_state": {"classes": state["classes"], "multilabel": state["several"]},
    }


def _migrate_sublime_model(state: Stored, has_custom_module: bool) -> Stored:
    if not state:  # the model cannot predict
        return {}
    encoder = state["encoder"]
    if has_custom_module:
        encoder = {_replace_prefix(key, "network.", "module."): value for key, value in encoder.items()}
    extra_state = {
        "scaler": state["scaler"],
        "sparse": state["sparse"],
        "components": state["axes"],
        "centers": state["centres"],
    }
    weights = _add_prefix("model.encoder", encoder) | _add_prefix("model.learner", state["learner"])
    return weights | {"model._extra_state": extra_state}


def _replace_prefix(key: str, old: str, new: str) -> str:
    return new + key.removeprefix(old) if key.startswith(old) else key


def _migrate_progress(progress: Stored, method: str) -> Stored:
    epoch = len(progress["curves"]["loss"])
    weights = progress.pop("weights")
    training_state = progress["method"]
    best_weights = progress["best_weights"]
    del progress["steps"]
    if method not in BUILTIN_METHODS:
        state = _migrate_custom_state(weights, training_state, epoch)
        best_weights = best_weights and _migrate_custom_state(best_weights, {}, epoch)
    else:
        state = _migrate_weights(weights, method, epoch) | _migrate_training_state(training_state, method)
        best_weights = best_weights and _migrate_weights(best_weights, method, epoch)
    return progress | {"method": state, "best_weights": best_weights, "complete": False}


def _to_table(rows: np.ndarray) -> np.ndarray:
    """A node table has one more row, for padding."""
    return np.concatenate([rows, np.zeros_like(rows[:1])])


def _migrate_weights(weights: Stored, method: str, epoch: int) -> Stored:
    state: Stored = {"epoch": np.array(epoch)}
    for key, value in weights.items():
        if key == "anchor._extra_state":
            state["anchor.neighbor_ids.rows"] = _to_table(value["ids"])
            state["anchor.neighbor_weights.rows"] = _to_table(value["values"])
            state[key] = {"gamma": value["gamma"], "pending_decay": 1.0}
        elif key.startswith(("encoder", "learner")):
            state[f"model.{key}"] = value
        else:
            state[_replace_prefix(key, "_gradient_sums.", "gradient_sums.")] = value
    return state


def _migrate_training_state(stored: Stored, method: str) -> Stored:
    if method == "hsca":
        extra_state = {
            "next_refresh_step": stored["due"],
            "top_k_scale": stored["list_scale"],
            "has_refreshed": len(stored["earlier"]) > 1,
            "rng": stored["rng"],
        }
        return {
            "pseudo_labels.rows": _to_table(stored["group"]),
            "confident.rows": _to_table(stored["confident"]),
            "_extra_state": extra_state,
        }
    history = stored.get("history", [])
    state: Stored = {f"model.encoder.history.{index}.rows": _to_table(rows) for index, rows in enumerate(history)}
    if method == "dwgcl":
        other_class, same_class = stored["negatives"].tolist()
        state["_extra_state"] = {"negatives": other_class + same_class, "same_class_negatives": same_class}
    return state
