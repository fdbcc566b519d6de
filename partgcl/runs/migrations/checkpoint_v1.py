"""Converts checkpoints of format 1, which release 0.5.0 wrote, to format 2. All keys here are stored ones."""

from typing import Any

import numpy as np

BUILTIN_METHODS = ("hsca", "supervised", "dwgcl", "sublime")


def migrate_section(name: str, section: Any) -> Any:
    """Return the section ``name`` in format 2."""
    if name == "run":
        return _migrate_header(section)
    if name == "model":
        return _migrate_model(section)
    return section


def _migrate_header(header: dict[str, Any]) -> dict[str, Any]:
    """A run that had not been planned has trained nothing, so it starts with the current preprocessing."""
    if "identity" not in header:
        return header
    identity = header["identity"]
    settings = identity["settings"]
    added = _get_added_settings(settings["method"])
    config = header["config"] | added
    if config.get("clusters") == "auto":  # the estimate has changed
        config["clusters"] = settings["clusters"]
    return {"config": config, "identity": identity | {"settings": settings | added}, "preprocessing_format": 1}


def _get_added_settings(method: str) -> dict[str, Any]:
    added = {"structural_features": False} if method in BUILTIN_METHODS else {}
    return added | {"use_edge_weight": False} if method == "hsca" else added


def _migrate_model(model: dict[str, Any]) -> dict[str, Any]:
    method = model["method"]
    state = model["state"]
    settings = model["settings"] | _get_added_settings(method)
    if method == "hsca":
        _migrate_hsca_state(state["fitted"], settings)
    elif method == "sublime" and state:
        state["scaler"] = migrate_scaler(state["scaler"])
    elif method in ("supervised", "dwgcl"):
        _migrate_classifier_state(state, settings)
    if model["classifier"]:
        _migrate_classifier_state(model["classifier"], settings)
    preparation = {
        "edge_weight_scale": get_edge_weight_scale(settings),
        "weighted_structure": False,
        "appended_structure": False,
    }
    return model | {"settings": settings, "preparation": preparation}


def _migrate_classifier_state(state: dict[str, Any], settings: dict[str, Any]) -> None:
    if state["fitted"]:
        state["fitted"]["scaler"] = migrate_scaler(state["fitted"]["scaler"])
    else:  # a custom module
        state["fitted"] = {"weighted": settings["use_edge_weight"]}


def _migrate_hsca_state(fitted: dict[str, Any], settings: dict[str, Any]) -> None:
    fitted["scaler"] = migrate_scaler(fitted["scaler"])
    fitted["coefficients"] = fitted.pop("mix", None) or [0] * settings["hops"] + [1]
    fitted["assigns_inputs"] = not fitted.pop("edges_tell", True)
    if settings["hops"] is None and settings["output_hops"] is None and not fitted["coefficients"][0]:
        fitted["output_hops"] = 2


def get_edge_weight_scale(settings: dict[str, Any]) -> float | None:
    """Format 1 used edge weights only on request, unscaled, and never for structural features."""
    return 1.0 if settings.get("use_edge_weight") else None


def migrate_scaler(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had linear TF-IDF for all columns, or z-scores without clipping for all but the ``indicators``."""
    identity = {
        **dict.fromkeys(["amounts", "indicators", "terms"], np.empty(0, np.int64)),
        **dict.fromkeys(["unit", "is_logarithmic", "bounds", "moments", "idf", "term_unit", "offset"]),
        "amount_divisor": 1.0,
        "sparse_output": False,
        "gain": 1.0,
    }
    idf = stored.get("rarity")
    if idf is not None:
        return identity | {"terms": np.arange(len(idf)), "idf": idf, "sparse_output": True}
    moments = stored.get("moments")
    if moments is None:
        return identity
    is_indicator = stored.get("indicators")
    count = moments.shape[1]
    return identity | {
        "amounts": np.arange(count) if is_indicator is None else np.flatnonzero(~is_indicator),
        "indicators": np.arange(0) if is_indicator is None else np.flatnonzero(is_indicator),
        "unit": moments[0],
        "is_logarithmic": np.zeros(count, bool),
        "bounds": np.repeat(np.array([[-np.inf], [np.inf]], np.float32), count, axis=1),
        "moments": moments[1:],
        "sparse_output": is_indicator is not None,
    }
