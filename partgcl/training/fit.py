"""Builds a plan's method, trains it, and collects its results."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import torch

from partgcl.evaluation.tasks import ClassificationTask
from partgcl.methods.base import Method, get_method_class
from partgcl.methods.context import TrainingContext
from partgcl.methods.output import Output
from partgcl.partitioners import Partition
from partgcl.runtime.device import resolve_device
from partgcl.runtime.distributed import SINGLE_PROCESS, DistributedContext
from partgcl.runtime.memory import MemoryBudget
from partgcl.runtime.progress import create_progress_bar
from partgcl.runtime.seeding import fork_seeded_rng
from partgcl.runtime.state_dict import StateDict, move_to_cpu
from partgcl.training.plan import Plan
from partgcl.training.synchronization import get_state_without_tables
from partgcl.training.trainer import Trainer, TrainerState, TrainingHistory, ValidationFn


class Checkpointer(Protocol):
    """Stores the trainer's state during ``fit``."""

    def pop_trainer_state(self) -> TrainerState | None:
        """Return the state to resume from, if there is one."""

    def save_if_due(self, get_state: Callable[[], TrainerState], *, is_last_step: bool) -> None:
        """Store the state if a checkpoint is due. It is called after each step."""

    def defer_interrupts(self) -> AbstractContextManager[None]:
        """Delay Ctrl-C until the next ``save_if_due``."""


@dataclass(frozen=True)
class FitResult:
    """The results of a method with the weights of ``best_epoch``. It holds no device memory."""

    output: Output
    baselines: dict[str, Output]
    state: StateDict
    """The method's ``state_dict`` without its node tables."""
    history: TrainingHistory
    best_epoch: int
    metrics: dict[str, float]
    notes: tuple[str, ...]
    classifier_state: StateDict | None = None
    """The state of the downstream classifier that gave ``output`` its labels, if there is one."""


@torch.no_grad()
def build_method(plan: Plan, partition: Partition, world_size: int = 1) -> Method:
    """Construct the plan's method, with weights from torch's global generator.

    Raises:
        InputError: If a batch of ``partition`` could exceed the memory budget.
    """
    device = resolve_device(plan.run.device)
    spare_bytes = plan.compute_spare_bytes(partition)
    if device.type == "cpu":
        budget = MemoryBudget(block_bytes=spare_bytes)
    else:
        budget = MemoryBudget(str(device), block_bytes=spare_bytes // 2, table_bytes=spare_bytes // 2)
    graph = plan.mask_labels(plan.graph)
    context = TrainingContext(
        training_graph=graph if plan.training_graph is plan.graph else plan.mask_labels(plan.training_graph),
        partition=partition,
        q=int(plan.q),
        epochs=plan.epochs,
        device=device,
        budget=budget,
        world_size=world_size,
    )
    return get_method_class(plan.method)(plan.method, graph, context)


def build_validation_fn(plan: Plan, method: Method) -> ValidationFn | None:
    """Return the validation of a classifier, or None if the method reads no labels or there are no validation nodes."""
    task = plan.task
    if not plan.method.reads_labels or not isinstance(task, ClassificationTask) or not task.split.val.any():
        return None
    graph = plan.method.build_validation_graph(method.graph)

    def validate(method: Method, epoch: int) -> float:
        return task.score_validation(method.compute_labels(graph)[graph.attributes["val_mask"]])

    return validate


def fit(
    plan: Plan,
    partition: Partition,
    validation_fn: ValidationFn | None = None,
    checkpointer: Checkpointer | None = None,
    distributed: DistributedContext = SINGLE_PROCESS,
) -> FitResult:
    """Train and predict. The result depends on the plan's seed, and the caller's random state is unchanged.

    Args:
        plan: What to train.
        partition: The partition of the plan's training graph.
        validation_fn: Selects the best epoch. Default: ``build_validation_fn``.
        checkpointer: Stores the progress, and may hold a state to resume from.
        distributed: The other processes must call ``fit_worker``.
    """
    with _train(plan, partition, validation_fn, checkpointer, distributed) as trainer:
        trainer.load_best_state()
        method = trainer.method.eval()
        method.on_train_end()
        output = method.compute_output(method.graph, fit=True)
        output.check_finite()
        return FitResult(
            output=output,
            baselines=method.compute_baselines(),
            state=move_to_cpu(get_state_without_tables(method)),
            history=trainer.history,
            best_epoch=trainer.best_epoch,
            metrics=method.get_metrics(),
            notes=method.notes,
        )


def fit_worker(plan: Plan, partition: Partition, distributed: DistributedContext) -> None:
    """Train on this process's batches of the ``fit`` that rank 0 runs."""
    with _train(plan, partition, None, None, distributed):
        pass


@contextmanager
def _train(
    plan: Plan,
    partition: Partition,
    validation_fn: ValidationFn | None,
    checkpointer: Checkpointer | None,
    distributed: DistributedContext,
) -> Iterator[Trainer]:
    """Run all epochs, then yield the trainer with the random state still seeded and gradients disabled."""
    seed = int(plan.run.seed)
    total_batches = plan.epochs * plan.batches_per_epoch
    with (
        fork_seeded_rng(seed, resolve_device(plan.run.device)),
        torch.no_grad(),
        create_progress_bar("preparing", 0, "batch") as progress_bar,
    ):
        trainer = Trainer(build_method(plan, partition, distributed.world_size), seed, distributed)
        if validation_fn is None and distributed.is_main_process:
            validation_fn = build_validation_fn(plan, trainer.method)
        state = distributed.broadcast_object(checkpointer.pop_trainer_state() if checkpointer else None)
        if state:
            trainer.load_state(state)
        del state  # it holds a copy of the node tables
        progress_bar.set_description("training")
        progress_bar.reset(total_batches)

        def on_step_end() -> None:
            progress_bar.update(trainer.completed_batches - progress_bar.n)
            if checkpointer:
                checkpointer.save_if_due(trainer.get_state, is_last_step=trainer.completed_batches == total_batches)

        with checkpointer.defer_interrupts() if checkpointer else nullcontext():
            while trainer.completed_epochs < plan.epochs:
                trainer.train_epoch(on_step_end)
                if validation_fn:
                    trainer.validate(validation_fn)
                progress_bar.set_postfix(epoch=trainer.completed_epochs, loss=trainer.history.loss[-1], refresh=False)
        progress_bar.set_description("predicting")
        yield trainer
