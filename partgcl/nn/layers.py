"""The built-in layers. Each computes the same function as its PyG counterpart, with any ``Aggregation``."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import FeaStConv, GATConv

from partgcl.nn.aggregation import Aggregation, apply_weight
from partgcl.nn.config import ATTENTION_ENCODERS, ATTENTION_HEADS, NetworkConfig
from partgcl.ops.indexing import is_false_on_host
from partgcl.ops.normalization import ROW_STOCHASTIC, SYMMETRIC, AdjacencyNormalization
from partgcl.ops.sparse_matrix import Rows

_NORMALIZATION_BY_ENCODER = {
    "sage": AdjacencyNormalization(1, 0, self_loop_weight=0),
    "gin": AdjacencyNormalization(0, 0),
    "cheb": AdjacencyNormalization(0.5, 0.5, self_loop_weight=0, scale=-1),  # the scaled Laplacian, with lambda_max = 2
    "arma": AdjacencyNormalization(0.5, 0.5, self_loop_weight=0),
    "hypergraph": AdjacencyNormalization(1, 0, self_loop_weight=0),
    "graphconv": AdjacencyNormalization(0, 0, self_loop_weight=0),
}


def get_normalization(config: NetworkConfig) -> AdjacencyNormalization:
    """Return the normalization that turns the adjacency into the encoder's propagation matrix ``P``."""
    normalization_by_name = {
        "sym": SYMMETRIC,
        "row": ROW_STOCHASTIC,
        "diag": AdjacencyNormalization(1, 0, diagonal_enhancement=config.diag_lambda),
        "boost": AdjacencyNormalization(1, 0, diagonal_offset=1),
    }
    return _NORMALIZATION_BY_ENCODER.get(str(config.encoder), normalization_by_name[config.norm])


def _create_weight(in_channels: int, out_channels: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_channels, out_channels)))


class LinearGraphConv(nn.Module):
    """Computes ``post_transform(P X W + X V + b)``, where ``P`` is the propagation matrix.

    Args:
        in_channels: The input width. If None, the layer has neither ``W`` nor ``V``.
        out_channels: The width before ``post_transform``.
        has_root_weight: Whether the layer has ``V``.
        has_bias: Whether the layer has ``b``.
        post_transform: A row-wise module. Default: the identity.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        *,
        has_root_weight: bool = False,
        has_bias: bool = True,
        post_transform: nn.Module | None = None,
    ) -> None:
        super().__init__()
        # These attribute names are state_dict keys in checkpoints.
        self.weight = _create_weight(in_channels, out_channels) if in_channels else None
        self.root = _create_weight(in_channels, out_channels) if in_channels and has_root_weight else None
        self.bias = nn.Parameter(torch.zeros(out_channels)) if has_bias else None
        self.then = post_transform or nn.Identity()

    def forward(self, x: Rows, aggregation: Aggregation) -> Tensor:
        """Return the output for the target nodes of ``aggregation``, whose input rows are ``x`` [B, in_channels]."""
        return self.update_targets(x, aggregation.aggregate(x, self.weight))

    def update_targets(self, x: Rows | None, aggregated: Tensor) -> Tensor:
        """Return the output, given ``aggregated = P X W`` [B, out_channels], which is overwritten.

        ``x`` may be None if the layer has no ``V``.
        """
        if self.root is not None:
            assert x is not None
            if isinstance(x, Tensor):
                aggregated.addmm_(x, self.root)
            else:
                aggregated.add_(apply_weight(x, self.root))
        if self.bias is not None:
            aggregated.add_(self.bias)
        return self.then(aggregated)


class AttentionConv(nn.Module):
    """PyG's ``GATConv`` or ``FeaStConv``, with its neighbors supplied by an ``Aggregation``.

    Args:
        encoder_name: ``"gat"`` or ``"feast"``.
        in_channels: The input width.
        out_channels: The output width, over all heads.
        is_last: Whether this is the output layer, in which ``GATConv`` has one head.
        projection_channels: The width to which a linear map projects sparse features first, so that they are never
            converted to dense. None for a dense input.
    """

    def __init__(
        self, encoder_name: str, in_channels: int, out_channels: int, *, is_last: bool, projection_channels: int | None
    ) -> None:
        super().__init__()
        self.weight = _create_weight(in_channels, projection_channels) if projection_channels else None
        conv_channels = projection_channels or in_channels
        if encoder_name == "gat":
            head_count = 1 if is_last else ATTENTION_HEADS
            self.conv = GATConv(conv_channels, out_channels // head_count, head_count, add_self_loops=False)
        else:
            self.conv = FeaStConv(conv_channels, out_channels, add_self_loops=False)

    def forward(self, x: Rows, aggregation: Aggregation) -> Tensor:
        """Return the output for the target nodes of ``aggregation``, whose input rows are ``x`` [B, in_channels]."""
        sources, matrix = aggregation.gather_sources(x, self.weight)
        target_count = x.shape[0]
        targets = sources[:target_count]
        is_absent = matrix.values == 0
        if is_false_on_host(is_absent.any()):
            return self.conv((sources, targets), torch.stack([matrix.columns, matrix.rows]))
        # Absent entries are redirected to an additional target, which is discarded.
        edge_index = torch.stack([matrix.columns, matrix.rows.masked_fill(is_absent, target_count)])
        return self.conv((sources, F.pad(targets, (0, 0, 0, 1))), edge_index)[:target_count]


def build_layer_hops(
    config: NetworkConfig, in_channels: int, out_channels: int, *, is_last: bool, has_sparse_input: bool
) -> list[nn.Module]:
    """Return one layer of ``config.encoder``, as a list of modules that each aggregate over one hop.

    Args:
        config: Selects the layer type and the hidden width.
        in_channels: The input width.
        out_channels: The output width.
        is_last: Whether this is the output layer.
        has_sparse_input: Whether the input is sparse.
    """
    encoder_name = str(config.encoder)
    if encoder_name in ATTENTION_ENCODERS:
        projection_channels = config.width if has_sparse_input else None
        return [
            AttentionConv(
                encoder_name, in_channels, out_channels, is_last=is_last, projection_channels=projection_channels
            )
        ]
    if encoder_name == "hypergraph":  # each node's neighbors form a hyperedge: one hop into the hyperedges, one back
        return [LinearGraphConv(in_channels, out_channels, has_bias=False), LinearGraphConv(None, out_channels)]
    if encoder_name == "concat":
        norm = None if is_last else nn.LayerNorm(out_channels)
        return [LinearGraphConv(in_channels, out_channels, has_root_weight=True, has_bias=False, post_transform=norm)]
    if encoder_name == "gin":
        mlp = nn.Sequential(nn.LayerNorm(config.width), nn.ReLU(), nn.Linear(config.width, out_channels))
        return [LinearGraphConv(in_channels, config.width, post_transform=mlp)]
    return [LinearGraphConv(in_channels, out_channels, has_root_weight=encoder_name != "gcn")]
