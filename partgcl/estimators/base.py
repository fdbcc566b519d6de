"""The base class of the estimators."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from partgcl.data import Graph, read_graph
from partgcl.errors import InputError
from partgcl.methods import METHODS, MethodConfig, Output
from partgcl.methods.base import Method
from partgcl.preprocessing.structure_augmentation import remove_appended_structure
from partgcl.runs.archive import write_checkpoint
from partgcl.runs.results import TrainingResults
from partgcl.runs.saved_model import SavedModel, find_model_file
from partgcl.runtime.device import resolve_device
from partgcl.runtime.progress import logger
from partgcl.runtime.seeding import fork_seeded_rng
from partgcl.training.config import RunConfig, build_configs, get_setting_names
from partgcl.training.downstream import fit_with_downstream
from partgcl.training.fit import build_method
from partgcl.training.plan import CUSTOM, Plan

_ESTIMATOR_CLASSES: dict[str, type["Estimator"]] = {}


class _NotFittedInputError(InputError, NotFittedError):
    pass


class Estimator(BaseEstimator):
    """Trains the method of ``config_type``. Its keywords are the flags of ``partgcl train``, with underscores.

    ``data`` is a PyG ``Data``, or anything else that ``partgcl.load`` accepts.

    Attributes:
        embeddings_: float32 [N, D], in the graph's node order.
        labels_: Each node's predicted label [N].
        confidence_: Each node's confidence [N], from 0 to 1.
        node_ids_: The user's id of each node [N], or None if nodes are identified by their row.
        class_names_: The name of each of a classifier's labels, or None if the classes were numbers.
        scores_: The scores of a classifier on the validation and test nodes, or of a clustering.
        baseline_scores_: The same for each of the method's baselines, by name.
        loss_: The mean loss of each epoch.
        partition_: The ``Partition`` that batches were drawn from.
        settings_: Every setting, with those that depend on the graph filled in.
        column_types_: How each column of a table became features, or None. Pass it to ``load`` for new data.
        n_features_in_: The number of feature columns.
    """

    config_type: type[MethodConfig]

    def __init_subclass__(cls, **options: Any) -> None:
        """Register the method's name for ``load_model`` and for the command."""
        super().__init_subclass__(**options)
        if "config_type" not in vars(cls):
            return
        config_type = cls.config_type
        name = config_type.name
        registered = METHODS.get(name, config_type)
        if registered is not config_type and registered.__module__.startswith("partgcl."):
            raise InputError(f"The method {name} is built in. Give {config_type.__name__} another name.")
        METHODS[name] = config_type
        _ESTIMATOR_CLASSES[name] = cls
        if "__init__" not in vars(cls) and cls.__init__.__module__.startswith("partgcl."):
            # A built-in estimator's signature has the defaults of another config.
            cls.__init__ = Estimator.__init__  # type: ignore[method-assign]

    def __init__(self, **settings: Any) -> None:
        self._set_settings(settings)

    def _set_settings(self, settings: Mapping[str, Any]) -> None:
        build_configs(settings, RunConfig, self.config_type)  # raises an error where the mistake was made
        self.__dict__.update(self._get_defaults(), **settings)

    @classmethod
    def _get_defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for config in (RunConfig, cls.config_type) for field in fields(config)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return every setting as it was given."""
        return {name: getattr(self, name) for name in self._get_defaults()}

    def fit(self, data: Any, y: Any = None) -> Self:
        """Partition ``data`` and train on it. Labels ``y``, an array or a table, replace its own."""
        plan = self._make_plan(data, y)
        partition = plan.compute_partition()
        result = fit_with_downstream(plan, partition)
        _log_notes(result.notes)
        graph = None if plan.graph.is_stored else remove_appended_structure(plan.graph)
        self._set_fitted(SavedModel.from_fit(plan, result), TrainingResults.from_fit(plan, partition, result), graph)
        self.settings_ = plan.settings
        return self

    def build_module(self, data: Any, y: Any = None) -> Method:
        """Partition ``data`` and return the untrained method as a ``torch.nn.Module``, for a custom training loop.

        ``seed`` decides the partition and the initial weights. Schedules are relative to ``epochs``, whose resolved
        value is ``module.context.epochs``. The estimator itself is not changed.
        """
        plan = self._make_plan(data, y)
        partition = plan.compute_partition()
        with fork_seeded_rng(int(plan.run.seed), resolve_device(plan.run.device)):
            module = build_method(plan, partition)
        _log_notes(module.notes)
        return module

    def _make_plan(self, data: Any, y: Any) -> Plan:
        graph = self._read_graph(data, y)
        plan = Plan.make(graph, *build_configs(self.get_params(), RunConfig, self.config_type))
        _log_notes(plan.notes)
        return plan

    def _read_graph(self, data: Any, y: Any = None, **options: Any) -> Graph:
        return read_graph(data, labels=y, **options)

    def _set_fitted(self, model: SavedModel, results: TrainingResults, graph: Graph | None) -> None:
        """Set the fitted attributes. ``graph`` is None for a loaded model, and for one trained on a store."""
        self._model = model
        self._results = results
        self._fitted_encoder = getattr(self, "encoder", None)
        self.embeddings_ = results.output.embeddings
        self.labels_ = results.output.labels
        self.confidence_ = results.output.confidence
        self.node_ids_ = results.node_ids
        self.class_names_ = model.class_names
        self.scores_ = results.scores
        self.baseline_scores_ = results.baseline_scores
        self.loss_ = results.loss
        self.partition_ = results.partition
        self.settings_ = model.settings
        self.column_types_ = model.input_schema.column_types
        self.n_features_in_ = model.input_schema.feature_count

    def _check_fitted(self) -> None:
        if not hasattr(self, "_model"):
            raise _NotFittedInputError(f"This {type(self).__name__} is not trained yet. Call fit(data) first.")

    def _compute_output(self, data: Any) -> Output:
        self._check_fitted()
        if data is None:
            return self._results.output
        input_schema = self._model.input_schema
        graph = self._read_graph(data, column_types=input_schema.column_types)
        graph = input_schema.prepare_graph(graph)
        _log_notes(graph.notes)
        return self._model.predict(graph, self.get_params()["device"], self._fitted_encoder).to_user_order(graph)

    def predict(self, data: Any = None) -> np.ndarray:
        """Return each node's label [N]: on the fitted graph, or on ``data``, which has the same feature columns."""
        self._check_fitted()
        if self._results.output.labels is None:
            raise InputError("Only a graph was learned. For labels, give the data y, or set clusters.")
        return np.asarray(self._compute_output(data).labels)

    def transform(self, data: Any = None) -> np.ndarray:
        """Return the embeddings [N, D]: on the fitted graph, or on ``data``, which has the same feature columns."""
        return self._compute_output(data).embeddings

    def fit_predict(self, data: Any, y: Any = None) -> np.ndarray:
        """Train, and return each node's label."""
        return self.fit(data, y).predict()

    def fit_transform(self, data: Any, y: Any = None) -> np.ndarray:
        """Train, and return each node's embedding."""
        return self.fit(data, y).transform()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model and its results to one file, atomically, for ``partgcl.load_model``."""
        self._check_fitted()
        write_checkpoint(Path(path).expanduser(), {"model": self._model.encode(), "results": self._results.encode()})

    def __repr__(self) -> str:
        defaults = self._get_defaults()
        changed = [
            f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def load_model(path: str | PathLike[str], *, encoder: Any = None) -> Estimator:
    """Return the estimator that ``save`` wrote, or that of a run directory. Loading runs no code from the file.

    For that reason a model with a custom module needs ``encoder``, a new module of the same architecture.
    """
    path = Path(path).expanduser()
    model = SavedModel.read(path)
    results = TrainingResults.read(find_model_file(path))
    config = model.build_config(encoder)
    run_settings = {name: model.settings[name] for name in get_setting_names(RunConfig)}
    run_settings["device"] = "auto"
    if run_settings["partitioner"] == CUSTOM:
        run_settings["partitioner"] = results.partition
    estimator_type = _ESTIMATOR_CLASSES[config.name]
    estimator = estimator_type.__new__(estimator_type)  # not validated: its partitioner may not be installed
    estimator.__dict__.update(run_settings | vars(config))
    estimator._set_fitted(model, results, None)
    return estimator


def _log_notes(notes: Iterable[str]) -> None:
    for note in notes:
        logger.warning(f"partgcl: {note}.")
