"""The estimators of the built-in methods.

Their keywords are written out so that editors complete them. The defaults, checks and descriptions are those of the
configs, and a test keeps the two in step.
"""

import copy
from typing import Any, Literal, Never

import scipy.sparse as sp
from torch.nn import Module

from partgcl.data import Graph
from partgcl.data.feature_matrix import build_edgeless_graph
from partgcl.data.pyg import to_data
from partgcl.estimators.base import Estimator
from partgcl.methods import DwGCLConfig, HSCAConfig, MethodConfig, SUBLIMEConfig, SupervisedConfig
from partgcl.methods.dwgcl import config as dwgcl
from partgcl.methods.hsca import config as hsca
from partgcl.methods.sublime import config as sublime
from partgcl.nn.config import CutEdges, EncoderSpec, NormName
from partgcl.partitioners.config import Partitioner
from partgcl.runs.results import TrainingResults
from partgcl.runs.saved_model import SavedModel
from partgcl.runtime.state_dict import load_weights, select_submodule_state
from partgcl.training.config import RunConfig


def _get_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the settings among a constructor's ``locals()``. Unknown ones are included, for their error message."""
    settings = {name: value for name, value in arguments.items() if name not in ("self", "unknown")}
    return settings | arguments["unknown"]


class HSCA(Estimator):
    """Clusters a graph's nodes without labels: ``HSCA(clusters=40, partitions=1000, q=20).fit(data).predict()``."""

    config_type = HSCAConfig

    def __init__(
        self,
        *,
        clusters: int | Literal["auto"] | None = HSCAConfig.clusters,
        rescale: bool = HSCAConfig.rescale,
        use_edge_weight: bool = HSCAConfig.use_edge_weight,
        structural_features: bool = HSCAConfig.structural_features,
        feature_width: int = HSCAConfig.feature_width,
        hops: int | None = HSCAConfig.hops,
        output_hops: int | None = HSCAConfig.output_hops,
        width: int = HSCAConfig.width,
        activation: hsca.Activation = HSCAConfig.activation,
        start: hsca.Initialization = HSCAConfig.start,
        learning_rate: float = HSCAConfig.learning_rate,
        sum_gradients: bool = HSCAConfig.sum_gradients,
        centre: bool = HSCAConfig.centre,
        temperature: float | None = HSCAConfig.temperature,
        confident_share: float = HSCAConfig.confident_share,
        beta: float = HSCAConfig.beta,
        deviation_weight: float = HSCAConfig.deviation_weight,
        top_k_share: float | None = HSCAConfig.top_k_share,
        weighting: hsca.Weighting = HSCAConfig.weighting,
        topk_positives: bool = HSCAConfig.topk_positives,
        cluster_loss: bool = HSCAConfig.cluster_loss,
        edge_loss_weight: float | None = HSCAConfig.edge_loss_weight,
        warmup_steps: int = HSCAConfig.warmup_steps,
        refresh_steps: int = HSCAConfig.refresh_steps,
        kmeans_starts: int = HSCAConfig.kmeans_starts,
        kmeans_by_edges: bool = HSCAConfig.kmeans_by_edges,
        mixture: bool = HSCAConfig.mixture,
        louvain_baseline: bool = HSCAConfig.louvain_baseline,
        partitioner: Partitioner = RunConfig.partitioner,
        recursive: bool = RunConfig.recursive,
        resolution: float = RunConfig.resolution,
        weighted_cut: bool = RunConfig.weighted_cut,
        balance_train: bool = RunConfig.balance_train,
        seed: int = RunConfig.seed,
        partitions: int | None = RunConfig.partitions,
        q: int | None = RunConfig.q,
        epochs: int | None = RunConfig.epochs,
        device: str = RunConfig.device,
        memory: str | None = RunConfig.memory,
        **unknown: Never,
    ) -> None:
        self._set_settings(_get_keywords(locals()))


class Supervised(Estimator):
    """Classifies nodes from the labeled ones: ``Supervised(encoder="sage", layers=3).fit(data).predict()``.

    Attributes:
        split_: The masks ``train``, ``val`` and ``test`` that were used.
        classes_: The class of each output column.
        module_: The trained copy of a custom module, or None with a built-in encoder.
    """

    config_type: type[MethodConfig] = SupervisedConfig

    def __init__(
        self,
        *,
        encoder: EncoderSpec = SupervisedConfig.encoder,
        layers: int = SupervisedConfig.layers,
        width: int = SupervisedConfig.width,
        dropout: float = SupervisedConfig.dropout,
        norm: NormName = SupervisedConfig.norm,
        diag_lambda: float = SupervisedConfig.diag_lambda,
        residual: bool = SupervisedConfig.residual,
        pair_norm: bool = SupervisedConfig.pair_norm,
        drop_edge: float = SupervisedConfig.drop_edge,
        renormalise: bool = SupervisedConfig.renormalise,
        cut_edges: CutEdges | None = SupervisedConfig.cut_edges,
        precompute_ax: bool = SupervisedConfig.precompute_ax,
        use_edge_weight: bool = SupervisedConfig.use_edge_weight,
        rescale: bool = SupervisedConfig.rescale,
        labels_per_class: int | None = SupervisedConfig.labels_per_class,
        learning_rate: float = SupervisedConfig.learning_rate,
        weight_decay: float | None = SupervisedConfig.weight_decay,
        inductive: bool = SupervisedConfig.inductive,
        structural_features: bool = SupervisedConfig.structural_features,
        partitioner: Partitioner = RunConfig.partitioner,
        recursive: bool = RunConfig.recursive,
        resolution: float = RunConfig.resolution,
        weighted_cut: bool = RunConfig.weighted_cut,
        balance_train: bool = RunConfig.balance_train,
        seed: int = RunConfig.seed,
        partitions: int | None = RunConfig.partitions,
        q: int | None = RunConfig.q,
        epochs: int | None = RunConfig.epochs,
        device: str = RunConfig.device,
        memory: str | None = RunConfig.memory,
        **unknown: Never,
    ) -> None:
        self._set_settings(_get_keywords(locals()))

    def _set_fitted(self, model: SavedModel, results: TrainingResults, graph: Graph | None) -> None:
        super()._set_fitted(model, results, graph)
        self.split_ = results.split
        self.classes_ = results.output.classes
        self.module_ = None
        if isinstance(self._fitted_encoder, Module):
            self.module_ = copy.deepcopy(self._fitted_encoder).eval()
            load_weights(self.module_, select_submodule_state(model.state, "model.encoder.module"))


class DwGCL(Supervised):
    """Classifies nodes from few labels: ``DwGCL(labels_per_class=20).fit(data).predict()``.

    It has the attributes of ``Supervised``, and two with a value for each node of the training graph.

    Attributes:
        tig_: The topology information gain, which is low where little label information arrives.
        node_weights_: The weight in the contrastive loss.
    """

    config_type = DwGCLConfig

    def __init__(
        self,
        *,
        encoder: EncoderSpec = DwGCLConfig.encoder,
        layers: int = DwGCLConfig.layers,
        width: int = DwGCLConfig.width,
        dropout: float = DwGCLConfig.dropout,
        norm: NormName = DwGCLConfig.norm,
        diag_lambda: float = DwGCLConfig.diag_lambda,
        residual: bool = DwGCLConfig.residual,
        pair_norm: bool = DwGCLConfig.pair_norm,
        drop_edge: float = DwGCLConfig.drop_edge,
        renormalise: bool = DwGCLConfig.renormalise,
        cut_edges: CutEdges | None = DwGCLConfig.cut_edges,
        use_edge_weight: bool = DwGCLConfig.use_edge_weight,
        rescale: bool = DwGCLConfig.rescale,
        labels_per_class: int | None = DwGCLConfig.labels_per_class,
        learning_rate: float = DwGCLConfig.learning_rate,
        weight_decay: float | None = DwGCLConfig.weight_decay,
        inductive: bool = DwGCLConfig.inductive,
        structural_features: bool = DwGCLConfig.structural_features,
        cl_weight: float = DwGCLConfig.cl_weight,
        warmup: float = DwGCLConfig.warmup,
        mu1: float = DwGCLConfig.mu1,
        mu2: float = DwGCLConfig.mu2,
        temperature: float = DwGCLConfig.temperature,
        restart: float = DwGCLConfig.restart,
        prototype: bool = DwGCLConfig.prototype,
        tig_lambda: float = DwGCLConfig.tig_lambda,
        node_weights: dwgcl.NodeWeightKind = DwGCLConfig.node_weights,
        w_min: float = DwGCLConfig.w_min,
        w_max: float = DwGCLConfig.w_max,
        pairs: dwgcl.PairKind = DwGCLConfig.pairs,
        global_weight: float = DwGCLConfig.global_weight,
        hop_weight: float = DwGCLConfig.hop_weight,
        feature_weight: float = DwGCLConfig.feature_weight,
        max_hops: int | None = DwGCLConfig.max_hops,
        pos_end: int = DwGCLConfig.pos_end,
        neg_beg: int = DwGCLConfig.neg_beg,
        neg_end: int = DwGCLConfig.neg_end,
        anchors: int = DwGCLConfig.anchors,
        perturb: dwgcl.PerturbationKind = DwGCLConfig.perturb,
        spread: bool = DwGCLConfig.spread,
        sharpen: float = DwGCLConfig.sharpen,
        sigma: float = DwGCLConfig.sigma,
        max_add: int = DwGCLConfig.max_add,
        max_rm: int = DwGCLConfig.max_rm,
        mask_rate: float = DwGCLConfig.mask_rate,
        partitioner: Partitioner = RunConfig.partitioner,
        recursive: bool = RunConfig.recursive,
        resolution: float = RunConfig.resolution,
        weighted_cut: bool = RunConfig.weighted_cut,
        balance_train: bool = RunConfig.balance_train,
        seed: int = RunConfig.seed,
        partitions: int | None = RunConfig.partitions,
        q: int | None = RunConfig.q,
        epochs: int | None = RunConfig.epochs,
        device: str = RunConfig.device,
        memory: str | None = RunConfig.memory,
        **unknown: Never,
    ) -> None:
        self._set_settings(_get_keywords(locals()))

    def _set_fitted(self, model: SavedModel, results: TrainingResults, graph: Graph | None) -> None:
        super()._set_fitted(model, results, graph)
        self.tig_ = results.output.node_values["tig"]
        self.node_weights_ = results.output.node_values["node_weights"]


class SUBLIME(Estimator):
    """Refines a graph, or learns one for a table, without labels: ``SUBLIME().fit(data).graph_``.

    Here a SciPy array is a feature matrix, whatever its shape. ``baseline_scores_`` has ``baseline`` for the given
    graph (in inference, the k-nearest-neighbor graph), and ``untrained`` for the untrained learner's.

    Attributes:
        graph_: The learned graph as a PyG ``Data``: ``edge_index`` in both directions and without self-loops,
            ``edge_weight`` on a scale where a self-loop weighs 1, and after ``fit`` the features, labels and masks.
    """

    config_type = SUBLIMEConfig

    def __init__(
        self,
        *,
        mode: sublime.Mode | None = SUBLIMEConfig.mode,
        output_graph: sublime.OutputGraph = SUBLIMEConfig.output_graph,
        eta: float | None = SUBLIMEConfig.eta,
        rescale: bool = SUBLIMEConfig.rescale,
        use_edge_weight: bool = SUBLIMEConfig.use_edge_weight,
        structural_features: bool = SUBLIMEConfig.structural_features,
        learner: sublime.LearnerName | None = SUBLIMEConfig.learner,
        act: sublime.Activation = SUBLIMEConfig.act,
        k: int = SUBLIMEConfig.k,
        learner_width: int = SUBLIMEConfig.learner_width,
        fgp_pairs: sublime.FgpPairs = SUBLIMEConfig.fgp_pairs,
        exact_limit: int = SUBLIMEConfig.exact_limit,
        encoder: EncoderSpec = SUBLIMEConfig.encoder,
        hidden_width: int = SUBLIMEConfig.hidden_width,
        width: int = SUBLIMEConfig.width,
        dropout: float = SUBLIMEConfig.dropout,
        mask_l: float = SUBLIMEConfig.mask_l,
        mask_a: float = SUBLIMEConfig.mask_a,
        drop_edge: float = SUBLIMEConfig.drop_edge,
        temperature: float = SUBLIMEConfig.temperature,
        denominator: sublime.Denominator = SUBLIMEConfig.denominator,
        learning_rate: float = SUBLIMEConfig.learning_rate,
        tau: float = SUBLIMEConfig.tau,
        bootstrap_steps: int = SUBLIMEConfig.bootstrap_steps,
        anchor_cap: int | None = SUBLIMEConfig.anchor_cap,
        task: sublime.TaskName | None = SUBLIMEConfig.task,
        clusters: int | None = SUBLIMEConfig.clusters,
        baselines: bool = SUBLIMEConfig.baselines,
        evaluate_every: int | None = SUBLIMEConfig.evaluate_every,
        labels_per_class: int | None = SUBLIMEConfig.labels_per_class,
        classifier_width: int = SUBLIMEConfig.classifier_width,
        classifier_epochs: int | None = SUBLIMEConfig.classifier_epochs,
        classifier_drop_edge: float = SUBLIMEConfig.classifier_drop_edge,
        classifier_whole: bool = SUBLIMEConfig.classifier_whole,
        classifier_decay: float | None = SUBLIMEConfig.classifier_decay,
        partitioner: Partitioner = RunConfig.partitioner,
        recursive: bool = RunConfig.recursive,
        resolution: float = RunConfig.resolution,
        weighted_cut: bool = RunConfig.weighted_cut,
        balance_train: bool = RunConfig.balance_train,
        seed: int = RunConfig.seed,
        partitions: int | None = RunConfig.partitions,
        q: int | None = RunConfig.q,
        epochs: int | None = RunConfig.epochs,
        device: str = RunConfig.device,
        memory: str | None = RunConfig.memory,
        **unknown: Never,
    ) -> None:
        self._set_settings(_get_keywords(locals()))

    def _read_graph(self, data: Any, y: Any = None, **options: Any) -> Graph:
        return super()._read_graph(build_edgeless_graph(data) if sp.issparse(data) else data, y, **options)

    def _set_fitted(self, model: SavedModel, results: TrainingResults, graph: Graph | None) -> None:
        super()._set_fitted(model, results, graph)
        nodes = graph or Graph([], len(results.output.embeddings))
        self.graph_ = to_data(nodes.with_edges(results.output.graph), directed=True)
        self.graph_.node_id = results.node_ids
