"""A custom method in one file. It contrasts two augmented views of each batch, and clusters the embeddings.

Running the file gives the whole command, with flags, checkpoints, the memory budget and the report:

python examples/own_method.py train --method twoviews --data graph.npz --drop 0.3

Importing it gives the estimator ``TwoViews``, which saves and loads like the built-in ones.
"""

import sys
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from sklearn.cluster import KMeans
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import dropout_edge, mask_feature

import partgcl
from partgcl import methods
from partgcl.cli.main import main
from partgcl.data import Graph
from partgcl.errors import check_integer, check_number


@dataclass(frozen=True, kw_only=True)
class TwoViewsConfig(methods.MethodConfig):
    """Contrasts two augmented views of a batch."""

    name: ClassVar[str] = "twoviews"

    clusters: int | None = None
    """The number of clusters. Default: the number of classes in the labels."""
    width: int = 64
    """The embedding dimension."""
    drop: float = 0.2
    """The probability that a view drops an edge or a feature column."""

    def __post_init__(self) -> None:
        check_integer("width", self.width, 1)
        check_number("drop", self.drop, 0, 0.9)

    def resolve(self, graph: Graph) -> Self:
        return replace(self, clusters=methods.resolve_cluster_count(self.clusters, graph))

    def estimate_memory(self, graph: Graph) -> methods.MemoryEstimate:
        row_bytes = methods.BYTES_PER_FLOAT * (graph.num_features + self.width)
        fixed = methods.BYTES_PER_PARAMETER * row_bytes * self.width
        return methods.MemoryEstimate(fixed, per_node=8 * row_bytes, per_edge=60 + 32 * self.width, per_pair=8)

    def get_default_epochs(self, steps_per_epoch: int) -> int:
        return max(2, 200 // steps_per_epoch)


class TwoViewsMethod(methods.Method):
    config_type = TwoViewsConfig

    def __init__(self, config: TwoViewsConfig, graph: Graph, context: methods.TrainingContext) -> None:
        super().__init__(config, graph, context)
        self.encoder = GCN(graph.num_features, config.width, num_layers=2).to(context.device)
        self.centers = torch.empty(0)

    def get_extra_state(self) -> dict[str, torch.Tensor]:
        return {"centres": self.centers}

    def set_extra_state(self, state: dict[str, torch.Tensor]) -> None:
        self.centers = state["centres"]

    def encode_view(self, batch: Data) -> torch.Tensor:
        x, _ = mask_feature(batch.x, self.config.drop)
        edge_index, _ = dropout_edge(batch.edge_index, self.config.drop)
        return self.encoder(x.to(self.device), edge_index.to(self.device))

    def compute_loss(self, batch: Data) -> torch.Tensor:
        views = [self.encode_view(batch) for _ in range(2)]
        return partgcl.losses.nt_xent(*views, temperature=0.5, max_block_bytes=self.context.budget.block_bytes)

    def compute_output(self, graph: Graph, *, fit: bool) -> methods.Output:
        data = methods.build_input_data(graph)
        z = torch.nn.functional.normalize(partgcl.infer(self.encoder, data.x, data.edge_index))
        if fit:
            kmeans = KMeans(self.config.clusters, n_init=5, random_state=0).fit(z.numpy())
            self.centers = torch.from_numpy(kmeans.cluster_centers_)
        return methods.Output(z.numpy(), torch.cdist(z, self.centers).argmin(dim=1).numpy())


class TwoViews(partgcl.Estimator):
    config_type = TwoViewsConfig


if __name__ == "__main__":
    sys.exit(main())
