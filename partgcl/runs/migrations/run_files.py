"""Converts ``config.toml`` and ``metrics.json`` of earlier formats."""

from typing import Any


def migrate_settings(settings: dict[str, Any], method: object) -> dict[str, Any]:
    """Drop the settings that ``method`` no longer has. They could only have their default value."""
    if method == "dwgcl" and settings.get("precompute_ax") is False:
        return {name: value for name, value in settings.items() if name != "precompute_ax"}
    return settings


def migrate_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Add the list of the run's ``files``, which the earliest runs did not record."""
    return {"files": ["graph.csv"] if "anchor_drift" in metrics else []} | metrics
