"""Runs the epochs of a method. It can stop and resume between any two steps."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from partgcl.errors import InputError
from partgcl.methods.base import Method
from partgcl.methods.output import NON_FINITE_REMEDY
from partgcl.nn.node_table import find_node_tables
from partgcl.runtime.distributed import SINGLE_PROCESS, DistributedContext
from partgcl.runtime.state_dict import EXTRA_STATE_KEY, StateDict, load_weights
from partgcl.training.cuda_graph import select_gradient_fn
from partgcl.training.step import BatchLoss, run_step
from partgcl.training.synchronization import broadcast_state

ValidationFn = Callable[[Method, int], float | None]
"""Returns a method's validation score after the epoch of the given index, or None to skip that epoch."""


@dataclass
class TrainingHistory:
    """One entry per epoch. The last two lists have one per validation."""

    loss: list[float] = field(default_factory=list)
    epoch_seconds: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    validation_seconds: list[float] = field(default_factory=list)


@dataclass
class EpochState:
    """An epoch in progress."""

    part_order: Tensor
    """The parts [P], of which each q make a batch."""
    completed_batches: int = 0
    weighted_losses: list[Tensor] = field(default_factory=list)
    total_weight: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class TrainerState:
    """Everything that training has changed, between two steps."""

    method_state: StateDict
    best_state: StateDict
    best_epoch: int
    optimizer_states: list[dict[int, Any]]
    """For each optimizer, the state of each parameter by its index."""
    epoch: EpochState
    history: TrainingHistory
    cpu_rng_state: Tensor
    cuda_rng_state: Tensor | None
    is_complete: bool = True
    """If False, as after a migration, a key that the two states lack keeps the value that the method was built with."""


class Trainer:
    """Trains a method through its public interface.

    Args:
        method: The method to train.
        seed: With several processes, each batch is seeded from this and its index.
        distributed: The processes that train together.

    Attributes:
        best_epoch: The number, counted from 1, of the last epoch with the best validation score.
        best_state: The state after that epoch. It is empty until the first validation.
    """

    def __init__(self, method: Method, seed: int = 0, distributed: DistributedContext = SINGLE_PROCESS) -> None:
        self.method = method
        self.loader = method.build_loader()
        self.optimizers, self.schedulers = method.configure_optimizers()
        self.compute_gradients = select_gradient_fn(method)
        self.history = TrainingHistory()
        self.best_epoch = method.context.epochs
        self.best_state: StateDict = {}
        self._seed = seed
        self._distributed = distributed
        self._epoch: EpochState | None = None
        if distributed.is_distributed:
            for table in find_node_tables(method).values():
                table.track_writes()

    @property
    def completed_epochs(self) -> int:
        return len(self.history.loss)

    @property
    def completed_batches(self) -> int:
        """The number of batches since the start of training, over all processes."""
        return self.completed_epochs * len(self.loader) + (self._epoch.completed_batches if self._epoch else 0)

    @torch.no_grad()
    def train_epoch(self, on_step_end: Callable[[], object] = lambda: None) -> None:
        """Run the next epoch, or the remainder of a restored one, and call ``on_step_end`` after each step."""
        start_time = time.perf_counter()
        if self._epoch is None:
            self._epoch = self._start_epoch()
        epoch = self._epoch
        world_size = self._distributed.world_size
        batch_parts = epoch.part_order.split(self.loader.q)
        self.method.train()
        while epoch.completed_batches < len(batch_parts):
            batch_index = epoch.completed_batches + self._distributed.rank
            batch = None
            if batch_index < len(batch_parts):
                batch = self.loader.build_batch(batch_parts[batch_index], epoch.completed_batches // world_size)
            for loss, weight in self.step(batch):
                epoch.weighted_losses.append(loss * weight)
                epoch.total_weight += weight
            epoch.completed_batches = min(epoch.completed_batches + world_size, len(batch_parts))
            epoch.seconds += time.perf_counter() - start_time
            on_step_end()
            start_time = time.perf_counter()

        mean_loss = float(torch.stack(epoch.weighted_losses).sum()) / epoch.total_weight
        if not math.isfinite(mean_loss):
            raise InputError(f"The loss is not finite in epoch {self.completed_epochs + 1}. {NON_FINITE_REMEDY}")
        self.history.loss.append(mean_loss)
        self.history.epoch_seconds.append(epoch.seconds + time.perf_counter() - start_time)
        self._epoch = None

    def _start_epoch(self) -> EpochState:
        if self._distributed.is_main_process:
            self.method.eval().on_epoch_start(self.completed_epochs)
        broadcast_state(self.method, self._distributed)
        return EpochState(self._distributed.broadcast_object(self.loader.shuffle_parts()))

    @torch.no_grad()
    def step(self, batch: Data | None) -> list[BatchLoss]:
        """Update the weights and the learning rates. See ``run_step``."""
        if self._distributed.is_distributed:  # so that no process has a random state of its own to checkpoint
            torch.manual_seed(self.get_batch_seed(self.completed_batches + self._distributed.rank))
        losses = run_step(self.method, batch, self.compute_gradients, self.optimizers, self._distributed)
        for scheduler in self.schedulers:
            scheduler.step()
        return losses

    def get_batch_seed(self, batch_index: int) -> int:
        """Return the seed of a batch in a distributed run."""
        return int(np.random.SeedSequence([self._seed, batch_index]).generate_state(1)[0])

    @torch.no_grad()
    def validate(self, validation_fn: ValidationFn) -> None:
        """Score the epoch that just ended, and copy the state if the score is the best so far."""
        start_time = time.perf_counter()
        score = validation_fn(self.method.eval(), self.completed_epochs - 1)
        if score is None:
            return
        self.history.validation_scores.append(score)
        if score == max(self.history.validation_scores):
            self.best_state = self._copy_prediction_state()
            self.best_epoch = self.completed_epochs
        self.history.validation_seconds.append(time.perf_counter() - start_time)

    def load_best_state(self) -> None:
        """Restore the weights of ``best_epoch``, if there was a validation."""
        if self.best_state:
            load_weights(self.method, self.best_state, self._get_training_only_keys())

    def _copy_prediction_state(self) -> StateDict:
        omitted_keys = self._get_training_only_keys()
        return copy.deepcopy({key: value for key, value in self.method.state_dict().items() if key not in omitted_keys})

    def _get_training_only_keys(self) -> set[str]:
        """The root's extra state describes the training run, so it is never rolled back."""
        tables = find_node_tables(self.method)
        return {EXTRA_STATE_KEY, *(key for key, table in tables.items() if not table.affects_output)}

    def get_state(self) -> TrainerState:
        """Return the state after the last step. It shares memory with the trainer."""
        assert self._epoch is not None, "an epoch must be in progress"
        device = self.method.context.device
        return TrainerState(
            method_state=self.method.state_dict(),
            best_state=self.best_state,
            best_epoch=self.best_epoch,
            optimizer_states=[optimizer.state_dict()["state"] for optimizer in self.optimizers],
            epoch=self._epoch,
            history=self.history,
            cpu_rng_state=torch.get_rng_state(),
            cuda_rng_state=torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        )

    def load_state(self, state: TrainerState) -> None:
        """Resume from a ``state`` of the same plan."""
        device = self.method.context.device
        load_weights(self.method, state.method_state, () if state.is_complete else self.method.state_dict())
        self.best_state = state.best_state
        if state.best_state and not state.is_complete:
            self.best_state = self._copy_prediction_state() | state.best_state
        self.best_epoch = state.best_epoch
        self.history = state.history
        self._epoch = replace(state.epoch, weighted_losses=[loss.to(device) for loss in state.epoch.weighted_losses])

        self._advance_schedulers()
        for optimizer, optimizer_state in zip(self.optimizers, state.optimizer_states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
        torch.set_rng_state(state.cpu_rng_state)
        if device.type == "cuda" and state.cuda_rng_state is not None:
            torch.cuda.set_rng_state(state.cuda_rng_state, device)

    def _advance_schedulers(self) -> None:
        """Replay the completed steps, because a scheduler's own ``state_dict`` changes between torch versions."""
        assert self._epoch is not None
        context = self.method.context
        steps_in_epoch = math.ceil(self._epoch.completed_batches / context.world_size)
        for scheduler in self.schedulers:
            scheduler.optimizer.step()  # there are no gradients yet; a scheduler warns unless this comes first
            for _ in range(self.completed_epochs * context.steps_per_epoch + steps_in_epoch):
                scheduler.step()
