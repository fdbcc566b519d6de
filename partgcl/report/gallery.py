"""Selects the figures of a report, and gives each its title and caption."""

from collections.abc import Mapping, Sequence
from typing import Any

from partgcl.report import figures
from partgcl.report.figures import ReportFigure, render_figure
from partgcl.report.run_record import RunRecord


def render_training_curves(runs: Sequence[RunRecord]) -> list[ReportFigure]:
    """Return the loss and the validation accuracy, with one line per run. A figure without data is omitted."""
    losses = {run.name: run.metrics.get("loss", []) for run in runs}
    validation_scores = {run.name: run.metrics.get("val_acc", []) for run in runs}
    rendered = []
    if any(losses.values()):
        caption = "The mean over each epoch's batches."
        rendered.append(render_figure("Loss", caption, figures.draw_curves, losses, "epoch", "loss"))
    if any(validation_scores.values()):
        has_skipped_epochs = any(0 < len(scores) < len(losses[name]) for name, scores in validation_scores.items())
        x_label = "evaluation" if has_skipped_epochs else "epoch"
        caption = "The weights of the best epoch are selected."
        rendered.append(
            render_figure("Validation", caption, figures.draw_curves, validation_scores, x_label, "accuracy")
        )
    return rendered


def render_run_figures(run: RunRecord, *, is_only_run: bool) -> list[ReportFigure]:
    """Return a figure for each entry of the run's plot data.

    If ``is_only_run``, the training curves and the part sizes follow. A comparison draws the curves of all runs
    together instead.
    """
    plot_data = run.plot_data
    rendered = []
    if "embeddings" in plot_data:
        rendered.append(_render_embeddings(plot_data))
    for key, render in (
        ("confusion", _render_confusion),
        ("similarity", _render_similarity),
        ("accuracy_by", _render_binned_accuracy),
        ("edge_weights", _render_edge_weights),
    ):
        if plot_data.get(key) is not None:
            rendered.append(render(plot_data[key]))
    if is_only_run:
        rendered += render_training_curves([run])
        part_sizes = plot_data.get("part_sizes", ())
        if len(part_sizes) > 1:
            rendered.append(render_figure("Partition", "The sizes of the parts.", figures.draw_part_sizes, part_sizes))
    return rendered


def _render_embeddings(plot_data: Mapping[str, Any]) -> ReportFigure:
    embeddings = plot_data["embeddings"]
    groups = plot_data.get("sample_groups")
    coloring = "" if groups is None else ", colored by group"
    caption = f"t-SNE of {len(embeddings):,} nodes{coloring}."
    return render_figure("Embeddings", caption, figures.draw_embedding_map, embeddings, groups)


def _render_confusion(confusion: Any) -> ReportFigure:
    caption = "Held-out nodes for a classifier, otherwise all labeled nodes. Colors are normalized per row."
    return render_figure("Confusion", caption, figures.draw_confusion, confusion)


def _render_similarity(cosines: Any) -> ReportFigure:
    caption = "Cosine similarities within a centered sample. Well-separated clusters are blocks on the diagonal."
    return render_figure("Similarity", caption, figures.draw_similarity, cosines)


def _render_binned_accuracy(bins: Any) -> ReportFigure:
    if "weights" in bins:
        return render_figure(bins["title"], bins["caption"], figures.draw_accuracy_breakdown, bins)
    caption = "Held-out nodes. On the dashed line, confidence is a calibrated probability."
    return render_figure("Confidence", caption, figures.draw_calibration, bins)


def _render_edge_weights(histograms: Any) -> ReportFigure:
    caption = "Kept edges are also in the given graph, or in the k-nearest-neighbor graph. Added edges are new."
    return render_figure("The learned graph", caption, figures.draw_edge_weights, histograms)
