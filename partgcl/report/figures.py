"""Draws the figures of a report. Each is a separate SVG image, so a user's text in it cannot become markup."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "partgcl",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_FIGURE_SIZE_INCHES = (5, 3.7)
_OMITTED_SVG_METADATA = dict.fromkeys(("Date", "Creator", "Type"))
# Adjacent entries of these colormaps are shades of one hue, so the even entries come first.
_PALETTE = [
    matplotlib.colors.to_hex(matplotlib.colormaps[name](index))
    for name in ("tab20", "tab20b")
    for index in (*range(0, 20, 2), *range(1, 20, 2))
]
_NEUTRAL_COLOR = "#c8c8c8"

_MAX_TICK_LABEL_LENGTH = 22
_MAX_LEGEND_LABEL_LENGTH = 40
_MAX_POINTS_WITH_MARKERS = 29
_MAX_HISTOGRAM_BINS = 30
_MIN_TSNE_POINTS = 5
_MIN_TSNE_RANGE = 1e-12
_MAX_TSNE_PERPLEXITY = 30
_MAX_POINTS_WITH_LARGE_MARKERS = 200
_MAX_CLASSES_WITH_LARGE_FONT = 20
_MAX_CLASSES_WITH_COUNTS = 12
_MAX_HORIZONTAL_LABEL_LENGTH = 2
_MAX_FRACTION_WITH_BLACK_TEXT = 0.6


@dataclass(frozen=True)
class ReportFigure:
    """A rendered figure. ``uri`` is a data URI of an SVG image."""

    title: str
    caption: str
    uri: str


def get_group_color(group_index: int) -> str:
    """Return the hex color of a group. A negative ``group_index`` stands for all groups that are not listed."""
    return _PALETTE[group_index] if group_index >= 0 else _NEUTRAL_COLOR


def render_figure(title: str, caption: str, draw: Callable[..., None], *arguments: Any) -> ReportFigure:
    """Return the figure that ``draw(axes, *arguments)`` draws."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser renders the text, so glyphs that matplotlib's font lacks are no problem.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=_FIGURE_SIZE_INCHES)
        draw(figure.subplots(), *arguments)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", bbox_inches="tight", metadata=_OMITTED_SVG_METADATA)
    return ReportFigure(title, caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def _format_labels(names: Sequence[str], max_length: int = _MAX_TICK_LABEL_LENGTH) -> list[str]:
    """Replace unprintable characters with spaces, and truncate each name to ``max_length``."""
    labels = ["".join(character if character.isprintable() else " " for character in name) for name in names]
    return [label if len(label) <= max_length else label[: max_length - 1] + "…" for label in labels]


def draw_curves(axes: Axes, series: Mapping[str, Sequence[float]], x_label: str, y_label: str) -> None:
    """Draw each non-empty entry of ``series`` as a line over x = 1, 2, ..."""
    lines = {}
    for index, (name, values) in enumerate(series.items()):
        if values:
            color = get_group_color(index % len(_PALETTE))
            marker = "o" if len(values) <= _MAX_POINTS_WITH_MARKERS else None
            (lines[name],) = axes.plot(np.arange(len(values)) + 1, values, color=color, marker=marker, markersize=3)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(series) > 1:
        axes.legend(lines.values(), _format_labels(list(lines), _MAX_LEGEND_LABEL_LENGTH))


def draw_part_sizes(axes: Axes, sizes: np.ndarray) -> None:
    """Draw a histogram of the parts' node counts ``sizes`` [P]."""
    bin_count = min(_MAX_HISTOGRAM_BINS, np.ptp(sizes) + 1)
    bin_edges = np.linspace(sizes.min() - 0.5, sizes.max() + 0.5, bin_count + 1)
    axes.hist(sizes, bin_edges.tolist(), rwidth=0.9)
    axes.set(xlabel="nodes in a part", ylabel="parts")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))


def draw_embedding_map(axes: Axes, embeddings: np.ndarray, groups: np.ndarray | None) -> None:
    """Draw a t-SNE of ``embeddings`` [N, D], colored by the group indices ``groups`` [N] if there are any."""
    points = _project_to_plane(embeddings)
    if groups is None:
        groups = np.zeros(len(points), dtype=np.int64)
    colors = [get_group_color(group) for group in groups]
    marker_area = 25 if len(points) <= _MAX_POINTS_WITH_LARGE_MARKERS else 9
    axes.scatter(points[:, 0], points[:, 1], marker_area, colors, linewidths=0)
    axes.set_axis_off()


def _project_to_plane(embeddings: np.ndarray) -> np.ndarray:
    """Return t-SNE coordinates [N, 2], or the first two columns if there are too few or only identical points."""
    from sklearn.manifold import TSNE

    points = np.pad(embeddings, ((0, 0), (0, 1)))  # so that there are two columns even if D is 1
    if len(points) >= _MIN_TSNE_POINTS and np.ptp(points, axis=0).max() > _MIN_TSNE_RANGE:
        perplexity = min(_MAX_TSNE_PERPLEXITY, (len(points) - 1) / 3)
        tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0)
        return tsne.fit_transform(points / np.ptp(points))
    return points[:, :2]


def draw_confusion(axes: Axes, confusion: Mapping[str, Any]) -> None:
    """Draw the plot data's ``confusion`` matrix, with colors normalized per row."""
    counts = confusion["counts"]
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")

    class_count = max(counts.shape)
    font_size = 9 if class_count <= _MAX_CLASSES_WITH_LARGE_FONT else 5
    column_labels = _format_labels(confusion["columns"])
    rotation = 90 if max(map(len, column_labels)) > _MAX_HORIZONTAL_LABEL_LENGTH else 0
    axes.set_xticks(range(len(column_labels)), column_labels, fontsize=font_size, rotation=rotation)
    axes.set_yticks(range(len(counts)), _format_labels(confusion["rows"]), fontsize=font_size)
    axes.set(xlabel=confusion["of"], ylabel="true class")

    if class_count <= _MAX_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(counts):
            color = "white" if fractions[row, column] > _MAX_FRACTION_WITH_BLACK_TEXT else "black"
            axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=color, fontsize=7)


def draw_similarity(axes: Axes, cosines: np.ndarray) -> None:
    """Draw a square matrix of ``cosines``, whose nodes are sorted by cluster."""
    image = axes.imshow(cosines.astype(np.float32), cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
    axes.set(xticks=[], yticks=[], xlabel="nodes, by cluster")
    axes.figure.colorbar(image, label="cosine")


def draw_calibration(axes: Axes, bins: Mapping[str, Any]) -> None:
    """Draw the accuracy of each of ``bins`` over its mean confidence."""
    axes.plot([0, 1], [0, 1], color=_NEUTRAL_COLOR, linestyle="--")
    axes.plot(bins["values"], bins["accuracy"], marker="o")
    axes.set(xlabel="confidence", ylabel="accuracy")


def draw_accuracy_breakdown(axes: Axes, bins: Mapping[str, Any]) -> None:
    """Draw the accuracy and the mean weight of each of ``bins``, with the labels that the method stored."""
    ranks = np.arange(len(bins["values"])) + 1
    axes.bar(ranks, bins["weights"], color=_NEUTRAL_COLOR, label=bins["weight_label"])
    axes.plot(ranks, bins["accuracy"], marker="o", label="accuracy")
    axes.set(xlabel=bins["value_label"], xticks=ranks)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def draw_edge_weights(axes: Axes, histograms: Mapping[str, np.ndarray]) -> None:
    """Draw the weight ``histograms`` of a learned graph's kept and added edges."""
    for name in ("kept", "added"):
        counts = histograms[name]
        axes.stairs(counts, histograms["bins"], fill=True, alpha=0.6, label=f"{name}: {counts.sum():,} edges")
    axes.set(xlabel="weight", ylabel="edges")
    axes.legend()
