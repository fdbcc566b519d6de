"""Draws the README's figure from a real partition and batch of a small generated graph."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch_geometric.data import Data

import partgcl
from partgcl.data.demo import demo_graph

NODE_COUNT = 1600
PART_COUNT = 16
BATCH_PART_IDS = [2, 7, 12]
BLOCK_COUNT = 6
SHOWN_BLOCK_INDEX = 2
SMOOTHING_STEPS = 2
WITHIN_PART_COLOR = "#0b5cad"
BETWEEN_PARTS_COLOR = "#e0590b"
NEUTRAL_COLOR = "#c4c9d0"
OUTPUT_PATH = Path(__file__).with_name("batches.png")


def draw_adjacency(axes: Axes, graph: Data, clusters: partgcl.ClusterData, marker_area: float) -> None:
    """Draw each edge of ``graph`` as a dot, which is colored if both endpoints are in ``BATCH_PART_IDS``."""
    endpoint_parts = clusters.assignment[graph.n_id[graph.edge_index]]  # [2, E]
    is_in_batch = np.isin(endpoint_parts, BATCH_PART_IDS).all(axis=0)
    batch_colors = np.where(endpoint_parts[0] == endpoint_parts[1], WITHIN_PART_COLOR, BETWEEN_PARTS_COLOR)
    axes.scatter(*graph.edge_index, s=marker_area, c=np.where(is_in_batch, batch_colors, NEUTRAL_COLOR), linewidths=0)
    axes.set(xlim=(0, graph.num_nodes), ylim=(graph.num_nodes, 0))


def draw_similarity_blocks(axes: Axes, batch: Data) -> None:
    """Outline the row blocks of the batch's similarity matrix [B, B], and fill one of them."""
    z = batch.x.numpy().copy()
    for _ in range(SMOOTHING_STEPS):
        np.add.at(z, batch.edge_index[0], z[batch.edge_index[1]])
    z /= np.linalg.norm(z, axis=1, keepdims=True)

    node_count = len(z)
    block_rows = node_count // BLOCK_COUNT
    shown_rows = slice(SHOWN_BLOCK_INDEX * block_rows, (SHOWN_BLOCK_INDEX + 1) * block_rows)
    similarity = np.full((node_count, node_count), np.nan)
    similarity[shown_rows] = z[shown_rows] @ z.T
    axes.imshow(similarity, cmap="Blues", vmin=0, vmax=1)
    for block_index in range(BLOCK_COUNT):
        corner = (-1, block_index * block_rows)
        axes.add_patch(Rectangle(corner, node_count + 1, block_rows, fill=False, edgecolor=NEUTRAL_COLOR))


def main() -> None:
    data = partgcl.load(demo_graph(NODE_COUNT, 5 * NODE_COUNT, num_classes=8))
    clusters = partgcl.ClusterData(data, PART_COUNT, log=False)
    sorted_graph = clusters.merge(range(PART_COUNT))
    batch = clusters.merge(BATCH_PART_IDS)

    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    graph_axes, batch_axes, loss_axes = figure.subplots(1, 3)
    draw_adjacency(graph_axes, sorted_graph, clusters, marker_area=0.7)
    draw_adjacency(batch_axes, batch, clusters, marker_area=5)
    draw_similarity_blocks(loss_axes, batch)
    for axes, title, caption in (
        (graph_axes, "Split the graph into p parts", "the edges, with nodes sorted by part"),
        (batch_axes, "Merge q of them into a batch", "orange: the restored edges between parts"),
        (loss_axes, "Compute its B x B loss in blocks", "the full matrix is never allocated"),
    ):
        axes.set(title=title, xlabel=caption, xticks=[], yticks=[], aspect="equal")
    figure.savefig(OUTPUT_PATH, dpi=110)


if __name__ == "__main__":
    main()
