"""The settings of SUBLIME."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from partgcl.data import Graph
from partgcl.data.checks import Features
from partgcl.data.split import Split
from partgcl.errors import InputError, check_field_choices, check_integer, check_number
from partgcl.methods.cluster_count import MAX_CLUSTERS, resolve_cluster_count
from partgcl.methods.config import DownstreamClassifier, MethodConfig
from partgcl.methods.memory_estimate import (
    BYTES_PER_EDGE,
    BYTES_PER_FLOAT,
    BYTES_PER_PARAMETER,
    MemoryEstimate,
    estimate_densified_bytes,
    estimate_feature_bytes,
    estimate_network_memory,
)
from partgcl.methods.supervised.config import SupervisedConfig
from partgcl.nn.config import ATTENTION_ENCODERS, MAX_WIDTH, EncoderSpec, NetworkConfig
from partgcl.preprocessing.network_input import scale_features
from partgcl.preprocessing.scaling import fit_input_scaler
from partgcl.preprocessing.structure_augmentation import append_structure_if_features_are_weak
from partgcl.runtime.memory import MemoryBudget

Mode = Literal["refine", "infer"]
TaskName = Literal["classify", "cluster", "none"]
LearnerName = Literal["att", "mlp", "gnn", "fgp"]
Activation = Literal["relu", "tanh"]
Denominator = Literal["with_positive", "without_positive"]
FgpPairs = Literal["sparse", "all"]
OutputGraph = Literal["learned", "anchor", "mix"]

_MAX_ALL_PAIRS_NODES = 5000
_DEFAULT_STEPS = 400
_FULL_BATCH_CLASSIFIER_EPOCHS = 100
_MIN_CLASSIFIER_EPOCHS = 20
_REQUIRED_TASKS = {"evaluate_every": "classify", "labels_per_class": "classify", "clusters": "cluster"}


@dataclass(frozen=True, kw_only=True)
class SUBLIMEConfig(MethodConfig):
    """SUBLIME: refines a graph, or learns one for a table. Labels are used only for evaluation."""

    name: ClassVar[str] = "sublime"

    mode: Mode | None = None
    """refine starts from the given edges, infer from the features alone. Default: refine if there are edges."""
    output_graph: OutputGraph = "mix"
    """The graph that is saved and evaluated. mix blends the learned graph with the given one, or in inference with the
    k-nearest-neighbor graph."""
    eta: float | None = None
    """The weight of the learned graph in the mix. Default: 0.5 in inference; 0.25 in refinement, or less if the
    features are much noisier than the edges."""
    rescale: bool = True
    """Scale each feature column by its type, and edge weights to a mean of 1. A custom module gets both unscaled."""
    use_edge_weight: bool = True
    """Use the given graph's edge_weight, if it has one. A negative weight counts as 0."""
    structural_features: bool = True
    """In refinement, append structural features if the graph's features are weakly correlated across edges. Ignored
    with a custom module."""

    learner: LearnerName | None = None
    """att learns a weight per feature, mlp is an MLP, gnn also reads the given edges, and fgp has a parameter per node
    pair. Default: mlp in refinement, att in inference."""
    act: Activation = "tanh"
    """The activation function between the learner's two layers."""
    k: int = 10
    """The number of neighbors that the learner proposes for each node."""
    learner_width: int = 256
    """mlp and gnn only: wider features are reduced to this many columns by truncated SVD."""
    fgp_pairs: FgpPairs = "sparse"
    """fgp only: sparse has the given edges and the k nearest nodes by features and by random walks; all has every pair
    of at most 5,000 nodes."""
    exact_limit: int = 400_000
    """Above this number of nodes, the neighbor search on the whole graph is approximate, unless it fits on a GPU."""

    encoder: EncoderSpec = "gcn"
    """The layer type. In Python, also a module that is called as module(x, edge_index, edge_weight=...)."""
    hidden_width: int = 256
    """The encoder's hidden dimension."""
    width: int = 64
    """The dimension of the embeddings and of their projections."""
    dropout: float = 0.5
    """The dropout probability of the encoder's hidden layer."""
    mask_l: float = 0.6
    """The fraction of feature columns that are masked in the learner view."""
    mask_a: float = 0.6
    """The fraction of feature columns that are masked in the anchor view."""
    drop_edge: float = 0.25
    """The probability that a view drops an entry of its adjacency."""
    temperature: float = 0.5
    """The temperature of the NT-Xent loss."""
    denominator: Denominator = "with_positive"
    """Whether the loss's denominator includes the positive pair. The authors' code excludes it."""
    learning_rate: float = 0.002
    """Adam's learning rate."""
    tau: float = 0.9999
    """The decay of the anchor's moving average. 1 disables bootstrapping."""
    bootstrap_steps: int = 1
    """The number of steps between two updates of the anchor (the paper's c)."""
    anchor_cap: int | None = None
    """The maximum number of learned entries in a row of the anchor. Default: 4 k."""

    task: TaskName | None = None
    """The task that evaluates the graph. Default: cluster if clusters is set, else classify if there are labels."""
    clusters: int | None = None
    """The number of clusters. Default: the number of classes in the labels."""
    baselines: bool = True
    """Also evaluate the given graph (in inference, the k-nearest-neighbor graph) and the untrained learner's graph."""
    evaluate_every: int | None = None
    """Train a classifier after every so many epochs, and keep the graph with the best validation accuracy. Default:
    keep the last graph, which no label has affected."""
    labels_per_class: int | None = None
    """Sample this many training nodes and 30 validation nodes per class. Default: the graph's own split."""
    classifier_width: int = 64
    """The hidden dimension of the two-layer GCN classifier that evaluates a graph."""
    classifier_epochs: int | None = None
    """The classifier's epochs. Default: max(20, 100 / sqrt(batches per epoch))."""
    classifier_drop_edge: float = 0.0
    """The probability that a step of the classifier drops an entry of its normalized adjacency."""
    classifier_whole: bool = False
    """Train the classifier in full batch instead of on the run's batches."""
    classifier_decay: float | None = None
    """The classifier's L2 penalty. Default: 0.25 / the number of training nodes."""

    def __post_init__(self) -> None:
        check_field_choices(self, skip=["encoder"])
        for name in ("k", "learner_width", "hidden_width", "width", "classifier_width"):
            check_integer(name, getattr(self, name), 1, MAX_WIDTH)
        for name in ("exact_limit", "bootstrap_steps"):
            check_integer(name, getattr(self, name), 1)
        for name in ("anchor_cap", "evaluate_every", "classifier_epochs"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.clusters is not None:
            check_integer("clusters", self.clusters, 2, MAX_CLUSTERS)
        for name in ("dropout", "mask_l", "mask_a", "drop_edge", "classifier_drop_edge"):
            check_number(name, getattr(self, name), 0, 0.99)
        if self.eta is not None:
            check_number("eta", self.eta, 0, 1)
        check_number("tau", self.tau, 0, 1)
        if self.classifier_decay is not None:
            check_number("classifier_decay", self.classifier_decay, 0, 1000)
        check_number("temperature", self.temperature, 0.01)
        check_number("learning_rate", self.learning_rate, 0, 1000, exclusive=True)
        if self.encoder in ATTENTION_ENCODERS:
            raise InputError(
                f"The encoder {self.encoder} ignores edge weights, so the learner would get no gradient. "
                "Use another, such as gcn, sage or gin."
            )
        # Constructing these two validates their settings.
        _ = self.network
        _ = self._classifier

    @property
    def network(self) -> NetworkConfig:
        """The settings of the encoder."""
        if isinstance(self.encoder, str):
            return NetworkConfig(encoder=self.encoder, width=self.hidden_width, dropout=self.dropout)
        return NetworkConfig(encoder=self.encoder)

    @property
    def _classifier(self) -> SupervisedConfig:
        return SupervisedConfig(
            width=self.classifier_width,
            drop_edge=self.classifier_drop_edge,
            renormalise=False,
            weight_decay=self.classifier_decay,
            learning_rate=0.01,
            labels_per_class=self.labels_per_class,
            rescale=self.rescale,
            use_edge_weight=True,
        )

    def _resolve_task(self, graph: Graph) -> TaskName:
        if self.task:
            return self.task
        if self.clusters:
            return "cluster"
        return "classify" if graph.num_classes else "none"

    def make_split(self, graph: Graph, seed: int) -> Split | None:
        return self._classifier.make_split(graph, seed) if self._resolve_task(graph) == "classify" else None

    def get_downstream_classifier(self, batches_per_epoch: int) -> DownstreamClassifier | None:
        if self.task != "classify":
            return None
        batch_count = 1 if self.classifier_whole else batches_per_epoch
        default_epochs = max(_MIN_CLASSIFIER_EPOCHS, round(_FULL_BATCH_CLASSIFIER_EPOCHS / batch_count**0.5))
        return DownstreamClassifier(
            config=replace(self._classifier, labels_per_class=None),  # the split has already been sampled
            epochs=self.classifier_epochs or default_epochs,
            interval_epochs=self.evaluate_every,
            is_full_batch=self.classifier_whole,
        )

    def add_structural_features(self, graph: Graph) -> Graph:
        is_enabled = self.structural_features and self.mode != "infer" and not self.network.has_module
        return append_structure_if_features_are_weak(graph) if is_enabled else graph

    def resolve(self, graph: Graph) -> Self:
        mode = self.mode or ("refine" if graph.num_edges else "infer")
        learner = self.learner or ("mlp" if mode == "refine" else "att")
        task = self._resolve_task(graph)
        if mode == "refine" and not graph.num_edges:
            raise InputError("There are no edges to refine. Use the mode infer.")
        if mode == "infer" and learner == "gnn":
            raise InputError("The learner gnn needs given edges, and the mode refine.")
        if self.fgp_pairs == "all" and (learner != "fgp" or graph.num_nodes > _MAX_ALL_PAIRS_NODES):
            raise InputError(
                f"fgp_pairs all needs the learner fgp and at most {_MAX_ALL_PAIRS_NODES:,} nodes; this is "
                f"{learner} on {graph.num_nodes:,}. Use fgp_pairs sparse."
            )
        for name, required_task in _REQUIRED_TASKS.items():
            if getattr(self, name) and task != required_task:
                raise InputError(f"{name} applies to the task {required_task}, not to {task}.")
        if task == "classify":
            self._classifier.resolve(graph)
        self.network.check_module()
        clusters = resolve_cluster_count(self.clusters, graph) if task == "cluster" else None
        anchor_cap = self.anchor_cap or 4 * self.k
        return replace(self, mode=mode, learner=learner, task=task, clusters=clusters, anchor_cap=anchor_cap)

    def estimate_memory(self, graph: Graph) -> MemoryEstimate:
        learner_channels = min(graph.num_features + 1, self.learner_width)
        input_bytes = estimate_feature_bytes(graph) if self.learner == "att" else BYTES_PER_FLOAT * learner_channels
        if self.learner == "fgp":
            proposed_per_node = graph.num_nodes if self.fgp_pairs == "all" else 4 * self.k
            learner_parameters = graph.num_nodes * proposed_per_node / 2 + graph.adjacency.nnz
        else:
            proposed_per_node = 2 * self.k
            learner_parameters = 2 * learner_channels**2
        entries_per_node = 1 + proposed_per_node + (self.anchor_cap or 0)  # in the adjacencies of the two views

        densified_bytes = estimate_densified_bytes(graph) if self.learner == "att" else 0

        encoder = estimate_network_memory(self.network, graph, self.width, passes=2)
        entry_bytes = encoder.per_edge if self.network.has_module else BYTES_PER_EDGE
        learner_and_loss = MemoryEstimate(
            fixed=BYTES_PER_PARAMETER * (learner_parameters + 2 * self.width**2),
            per_node=8 * input_bytes + 20 * BYTES_PER_FLOAT * self.width + entry_bytes * entries_per_node,
            per_edge=BYTES_PER_EDGE,
            per_pair=2 * BYTES_PER_FLOAT,
            gpu_per_node=2 * entry_bytes * entries_per_node + 8 * densified_bytes,  # it sorts the entries
        )
        return replace(encoder, per_edge=entry_bytes) + learner_and_loss

    def build_training_graph(self, graph: Graph) -> Graph:
        """In inference this is the k-nearest-neighbor graph of the features. The given edges are not read.

        It is searched on the host, so that a run finds the same graph when it resumes on another device.
        """
        if self.mode == "refine":
            return graph
        return self.build_neighbor_graph(graph, scale_features(graph, fit_input_scaler(graph, self.rescale)))

    def build_neighbor_graph(self, graph: Graph, features: Features, budget: MemoryBudget | None = None) -> Graph:
        """Return ``graph`` with an edge from each node to its k nearest by the cosine of ``features`` [N, F].

        The search runs on the device of ``budget`` if it fits. Default: on the CPU.
        """
        from partgcl.preprocessing.knn_graph import build_knn_graph

        cosines, recall = build_knn_graph(features, self.k, self.exact_limit, budget, graph.allocator)
        return graph.with_edges(cosines > 0, recall)

    def describe_baseline(self, name: str) -> str:
        if name == "louvain":
            return "Louvain, on the edges alone"
        if name == "untrained":
            return "on the untrained learner's graph"
        return "on the given graph" if self.mode == "refine" else f"on the {self.k}-nearest-neighbor graph"

    def describe_learned_graph(self) -> str:
        return self.output_graph

    def get_default_epochs(self, steps_per_epoch: int) -> int:
        return max(2, round(_DEFAULT_STEPS / steps_per_epoch))
