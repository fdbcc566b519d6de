"""A trained model, which can be stored and applied to another graph."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from partgcl import schema
from partgcl.data.column_types import decode_column_types, encode_column_types
from partgcl.data.graph import Graph, Preparation
from partgcl.errors import InputError
from partgcl.methods import METHODS, MethodConfig, Output
from partgcl.methods.base import get_method_class
from partgcl.preprocessing.input_schema import InputSchema
from partgcl.runs.archive import FINAL_CHECKPOINT, PARTIAL_CHECKPOINT, read_section
from partgcl.runs.state_codec import decode_method_state, encode_method_state
from partgcl.runtime.device import resolve_device
from partgcl.runtime.files import translate_parse_errors
from partgcl.runtime.seeding import fork_seeded_rng
from partgcl.runtime.state_dict import StateDict
from partgcl.training.config import RunConfig, get_setting_names
from partgcl.training.downstream import with_classifier_labels, with_learned_edges
from partgcl.training.fit import FitResult
from partgcl.training.plan import CUSTOM, Plan


@dataclass(frozen=True)
class SavedModel:
    """Everything that prediction needs."""

    method: str
    settings: dict[str, Any]
    """The plan's ``serializable_settings``."""
    state: StateDict
    """The method's ``state_dict`` without its node tables."""
    classifier_state: StateDict | None
    """The same for the downstream classifier, if there is one."""
    is_classifier: bool
    """Whether the predicted labels are classes instead of clusters."""
    class_names: list[str] | None
    """The name of each class, if the labels were text."""
    input_schema: InputSchema

    @classmethod
    def from_fit(cls, plan: Plan, result: FitResult) -> Self:
        """Return the model that ``plan`` trained."""
        return cls(
            method=plan.method.name,
            settings=plan.serializable_settings,
            state=result.state,
            classifier_state=result.classifier_state,
            is_classifier=plan.split is not None,
            class_names=plan.graph.class_names if plan.split else None,
            input_schema=InputSchema.from_graph(plan.graph),
        )

    def build_config(self, encoder: Any = None) -> MethodConfig:
        """Return the method's settings. ``encoder`` replaces a custom module, whose code is not stored."""
        config_type = METHODS[self.method]
        settings = {name: self.settings[name] for name in get_setting_names(config_type)}
        if settings.get("encoder") == CUSTOM:
            if encoder is None:
                raise InputError(
                    "This model has a custom encoder, whose code is not stored. "
                    "Pass a new module of the same architecture: partgcl.load_model(path, encoder=module)."
                )
            settings["encoder"] = encoder
        return config_type(**settings)

    def predict(self, graph: Graph, device_name: str, encoder: Any = None) -> Output:
        """Return the output on a ``graph`` from ``input_schema.prepare_graph``. Its labels are not read."""
        config = self.build_config(encoder)
        device = resolve_device(device_name)
        graph = graph.with_labels(None, {})
        with fork_seeded_rng(0, device), torch.no_grad():
            output = get_method_class(config).predict_from_state(config, self.state, graph, device)
            downstream = config.get_downstream_classifier(1)
            if self.classifier_state and downstream:
                classifier_output = get_method_class(downstream.config).predict_from_state(
                    downstream.config, self.classifier_state, with_learned_edges(graph, output), device
                )
                output = with_classifier_labels(output, classifier_output)
        output.check_finite()
        return output

    def encode(self) -> dict[str, Any]:
        """Return the section ``model`` of a checkpoint."""
        preparation = self.input_schema.preparation
        stored_preparation = schema.PREPARATION.pack(
            edge_weight_scale=preparation.edge_weight_scale,
            weighted_structure=preparation.weighted_structure,
            appended_structure=preparation.appended_structure,
        )
        column_types = encode_column_types(self.input_schema.column_types)
        return schema.SAVED_MODEL.encode(
            self,
            state=encode_method_state(self.state, self.method),
            classifier_state=self.classifier_state and encode_method_state(self.classifier_state, self.method),
            input_schema=schema.INPUT_SCHEMA.encode(
                self.input_schema, preparation=stored_preparation, column_types=column_types
            ),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the model from a file or a run directory, or raise ``InputError``."""
        stored = read_section(find_model_file(path), "model")
        if stored is None:
            raise InputError(f"{path} holds an unfinished run. Continue it with partgcl train --resume.")
        with translate_parse_errors(path, "a saved model"):
            values = schema.SAVED_MODEL.decode(stored)
            method = values["method"]
            if method not in METHODS:
                raise InputError(f"{path} is a model of the method {method}. Import the file that defines it first.")
            setting_names = get_setting_names(RunConfig) + get_setting_names(METHODS[method])
            schema.check_keys("model settings", values["settings"], setting_names)
            values["state"] = decode_method_state(values["state"], method)
            if values["classifier_state"]:
                values["classifier_state"] = decode_method_state(values["classifier_state"], method)
            inputs = schema.INPUT_SCHEMA.decode(values["input_schema"])
            inputs["preparation"] = Preparation(**schema.PREPARATION.decode(inputs["preparation"]))
            inputs["column_types"] = decode_column_types(inputs["column_types"])
            values["input_schema"] = InputSchema(**inputs)
        return cls(**values)


def find_model_file(path: Path) -> Path:
    """Return ``path``, or its final checkpoint if it is a run directory."""
    if not path.is_dir():
        return path
    if (path / FINAL_CHECKPOINT).is_file():
        return path / FINAL_CHECKPOINT
    if (path / PARTIAL_CHECKPOINT).is_file():
        raise InputError(f"The run in {path} is not finished. Continue it with: partgcl train --resume --out {path}")
    checkpoints = sorted(path.glob(f"*/{FINAL_CHECKPOINT}"))
    if checkpoints:
        raise InputError(f"{path} holds several runs. Name one, such as {checkpoints[0].parent}.")
    raise InputError(f"{path} holds no {FINAL_CHECKPOINT}, so it has no model. Train it again.")
