"""Converts the states of methods and trainers to and from their stored form."""

from typing import Any

import torch

from partgcl import schema
from partgcl.methods import BUILTIN_METHOD_NAMES
from partgcl.runtime.state_dict import StateDict, convert_to_tensors
from partgcl.training.trainer import EpochState, TrainerState, TrainingHistory


def encode_method_state(state: StateDict, method: str) -> StateDict:
    """Return a ``state_dict`` of ``method`` with its stored keys. A custom method's keys are stored as they are."""
    return schema.encode_state_keys(state) if method in BUILTIN_METHOD_NAMES else state


def decode_method_state(stored: StateDict, method: str) -> StateDict:
    """Invert ``encode_method_state``."""
    return schema.decode_state_keys(stored) if method in BUILTIN_METHOD_NAMES else stored


def encode_trainer_state(state: TrainerState, method: str) -> dict[str, Any]:
    """Return the section ``progress`` of a checkpoint."""
    losses = state.epoch.weighted_losses
    return schema.TRAINER_STATE.encode(
        state,
        method_state=encode_method_state(state.method_state, method),
        best_state=encode_method_state(state.best_state, method),
        epoch=schema.EPOCH_STATE.encode(state.epoch, weighted_losses=torch.stack(losses) if losses else torch.empty(0)),
        history=schema.TRAINING_HISTORY.encode(state.history),
    )


def decode_trainer_state(stored: dict[str, Any], method: str) -> TrainerState:
    """Invert ``encode_trainer_state``."""
    values = schema.TRAINER_STATE.decode(convert_to_tensors(stored))
    values["method_state"] = decode_method_state(values["method_state"], method)
    values["best_state"] = decode_method_state(values["best_state"], method)
    # JSON has turned the parameter indices into strings.
    values["optimizer_states"] = [
        {int(index): state for index, state in optimizer_state.items()}
        for optimizer_state in values["optimizer_states"]
    ]
    epoch = schema.EPOCH_STATE.decode(values["epoch"])
    epoch["weighted_losses"] = list(epoch["weighted_losses"])
    values["epoch"] = EpochState(**epoch)
    values["history"] = TrainingHistory(**schema.TRAINING_HISTORY.decode(values["history"]))
    return TrainerState(**values)
