"""The part of a supervised method that prediction needs."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from partgcl import schema
from partgcl.data import Graph
from partgcl.methods.output import Output
from partgcl.nn.builtin_encoder import BuiltinEncoder
from partgcl.nn.config import NetworkConfig
from partgcl.nn.encoder import Encoder
from partgcl.nn.module_encoder import ModuleEncoder
from partgcl.nn.tables import place_tables
from partgcl.ops.row_storage import map_rows
from partgcl.runtime.available_memory import measure_inference_budget
from partgcl.runtime.state_dict import StateDict, convert_to_arrays, convert_to_tensors, get_extra_state, load_weights


class Classifier(nn.Module):
    """An encoder that outputs logits, with the classes that its columns stand for.

    Args:
        encoder: Maps a graph to logits [N, C].
        classes: The class [C] of each column.
        is_multilabel: Whether each column is an independent binary label.
        temperature: Divides the logits before they become probabilities.
    """

    def __init__(self, encoder: Encoder, classes: np.ndarray, is_multilabel: bool, temperature: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.classes = classes
        self.is_multilabel = is_multilabel
        self.temperature = temperature

    @classmethod
    def from_state_dict(
        cls, config: NetworkConfig, state: StateDict, graph: Graph, device: torch.device, temperature: float
    ) -> Self:
        """Return a stored classifier in evaluation mode, bound to ``graph``."""
        stored = schema.CLASSIFIER.decode(get_extra_state(state))
        class_count = len(stored["classes"])
        encoder_state = get_extra_state(state, "encoder")
        encoder: Encoder
        if config.has_module:
            encoder = ModuleEncoder(config, graph, class_count, device, extra_state=encoder_state)
        else:
            encoder = BuiltinEncoder(config, graph, class_count, device, is_full_batch=True, extra_state=encoder_state)
        classifier = cls(encoder, stored["classes"], stored["is_multilabel"], temperature)
        load_weights(classifier, state)
        place_tables(classifier, measure_inference_budget(device), encoder.estimate_inference_bytes)
        return classifier.eval()

    def get_extra_state(self) -> StateDict:
        return convert_to_tensors(schema.CLASSIFIER.pack(classes=self.classes, is_multilabel=self.is_multilabel))

    def set_extra_state(self, state: StateDict) -> None:
        stored = schema.CLASSIFIER.decode(convert_to_arrays(state))
        self.classes = stored["classes"]
        self.is_multilabel = stored["is_multilabel"]

    def predict(self, graph: Graph) -> Output:
        """Classify every node. The confidence is the probability of the class, or of the least certain label."""
        embeddings, decisions = self.encoder.infer(graph, self._decide)
        confidence = decisions[:, 0].cpu().contiguous().numpy()
        labels = self._to_labels(decisions, graph)
        return Output(embeddings.cpu().float().numpy(), labels, confidence, classes=self.classes)

    def predict_labels(self, graph: Graph) -> np.ndarray:
        """Return the labels of ``predict``."""
        return self._to_labels(self.encoder.infer_outputs(graph, self._decide), graph)

    def _decide(self, logits: Tensor) -> Tensor:
        """Return the confidence in column 0, followed by the index of the class or by each label's 0 or 1."""
        logits = logits.float() / self.temperature
        if self.is_multilabel:
            return torch.column_stack([logits.abs().amin(dim=1).sigmoid(), logits > 0])
        largest, indices = logits.max(dim=1)
        return torch.column_stack([(largest - logits.logsumexp(dim=1)).exp(), indices])

    def _to_labels(self, decisions: Tensor, graph: Graph) -> np.ndarray:
        values = map_rows(lambda rows: rows[:, 1:].long(), decisions.cpu(), graph.allocator).numpy()
        return values if self.is_multilabel else self.classes[values[:, 0]]
