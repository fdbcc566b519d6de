"""The configuration of a graph network. This module does not import torch."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, TypeAlias

from partgcl.errors import InputError, check_field_choices, check_integer, check_number

EncoderName = Literal["gcn", "sage", "gat", "gin", "concat", "cheb", "arma", "feast", "hypergraph", "graphconv"]
NormName = Literal["sym", "row", "diag", "boost"]
CutEdges = Literal["drop", "history"]
ATTENTION_ENCODERS = ("gat", "feast")
ATTENTION_HEADS = 4
MAX_WIDTH = 8192
_MAX_LAYERS = 128
_MAX_DIAG_LAMBDA = 1000
_MAX_DROP_PROBABILITY = 0.99
_CUSTOM_MODULE_FIELDS = ("encoder", "drop_edge", "use_edge_weight", "rescale")
"""The fields that also apply to a custom module."""

if TYPE_CHECKING:
    from torch.nn import Module

    EncoderSpec: TypeAlias = EncoderName | Module
else:
    EncoderSpec = EncoderName  # a command-line flag can only hold a name


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The architecture of a message-passing network, and how it runs on a batch."""

    encoder: EncoderSpec = "gcn"
    """The layer type. In Python, it can also be a custom module that is called as module(x, edge_index)."""
    layers: int = 2
    """The number of layers, including the output layer."""
    width: int = 256
    """The number of channels of the hidden layers."""
    dropout: float = 0.5
    """The probability that a hidden value is set to zero in training."""
    norm: NormName = "sym"
    """The adjacency normalization, for gcn and concat only. sym is symmetric and row is row-stochastic; diag is row
    with diagonal enhancement; boost is row plus the identity matrix."""
    diag_lambda: float = 1.0
    """With norm diag, the diagonal is multiplied by 1 + diag_lambda."""
    residual: bool = False
    """Add a residual connection around each hidden layer after the first."""
    pair_norm: bool = False
    """Apply PairNorm: center each hidden layer's output, and scale the mean square of its values to 1."""
    drop_edge: float = 0.0
    """The probability that an edge is dropped in a training step."""
    renormalise: bool = True
    """With drop_edge, normalize the adjacency after dropping edges. Otherwise the entries of the normalized adjacency,
    including self-loops, are dropped independently, and the remaining entries are scaled up."""
    cut_edges: CutEdges | None = None
    """How neighbors outside a batch are handled: drop ignores them, and history reads their last stored embeddings.
    Default: drop with drop_edge or a custom module, otherwise history."""
    precompute_ax: bool = False
    """With cut_edges drop, precompute the first layer's aggregation over all neighbors. With history, the first layer
    always aggregates over all neighbors."""
    use_edge_weight: bool = True
    """Weight messages by the graph's edge_weight, if it has one and the encoder supports it. A negative weight counts
    as 0."""
    rescale: bool = True
    """Scale each feature column by its type, and edge weights to a mean of 1. A custom module gets both unscaled."""

    def __post_init__(self) -> None:
        check_field_choices(self, skip=["encoder"] if self.has_module else [])
        check_integer("layers", self.layers, 1, _MAX_LAYERS)
        check_integer("width", self.width, 1, MAX_WIDTH)
        check_number("diag_lambda", self.diag_lambda, 0, _MAX_DIAG_LAMBDA)
        check_number("dropout", self.dropout, 0, _MAX_DROP_PROBABILITY)
        check_number("drop_edge", self.drop_edge, 0, _MAX_DROP_PROBABILITY)
        if self.has_module:
            self._check_custom_module_fields()
        self._check_field_combinations()

    def _check_custom_module_fields(self) -> None:
        for field in fields(NetworkConfig):
            if field.name in _CUSTOM_MODULE_FIELDS:
                continue
            # A custom module always drops cut edges, so cut_edges="drop" is accepted.
            if getattr(self, field.name) not in (field.default, "drop"):
                raise InputError(f"{field.name} applies to the built-in encoders, not to a custom module.")

    def _check_field_combinations(self) -> None:
        if self.norm != "sym" and self.encoder not in ("gcn", "concat"):
            raise InputError(f"norm applies to the encoders gcn and concat; {self.encoder} has a fixed normalization.")
        if self.diag_lambda != 1 and self.norm != "diag":
            raise InputError(f"diag_lambda applies to norm=diag, not to norm={self.norm}.")
        if self.drop_edge and (self.precompute_ax or self.cut_edges == "history"):
            raise InputError(
                f"drop_edge={self.drop_edge} changes the edges at each step, so it cannot be combined with "
                "precompute_ax or cut_edges=history."
            )
        if self.encoder in ATTENTION_ENCODERS and self.precompute_ax:
            raise InputError(f"encoder={self.encoder} learns attention weights, so it does not support precompute_ax.")
        if self.encoder in ATTENTION_ENCODERS and not self.renormalise:
            raise InputError(
                f"encoder={self.encoder} always normalizes over the remaining edges, so renormalise must be true."
            )
        if self.encoder == "gat" and self.width % ATTENTION_HEADS:
            raise InputError(
                f"encoder=gat has {ATTENTION_HEADS} heads, so width must be a multiple of {ATTENTION_HEADS}, "
                f"not {self.width}."
            )

    def check_module(self) -> None:
        """Raise ``InputError`` if the encoder is a custom module that would silently give wrong results on batches."""
        if not isinstance(self.encoder, str):
            from partgcl.nn.model_checks import check_model

            check_model(self.encoder)

    @property
    def has_module(self) -> bool:
        """Whether the encoder is a custom module."""
        return hasattr(self.encoder, "named_modules") and not isinstance(self.encoder, type)

    @property
    def depth(self) -> int:
        """The number of layers. For a custom module, the number of its message-passing layers."""
        if isinstance(self.encoder, str):
            return self.layers
        return sum(hasattr(module, "propagate") for module in self.encoder.modules())

    @property
    def resolved_cut_edges(self) -> CutEdges:
        """``cut_edges``, or its default if it is None."""
        if self.cut_edges:
            return self.cut_edges
        return "drop" if self.drop_edge or self.has_module else "history"
