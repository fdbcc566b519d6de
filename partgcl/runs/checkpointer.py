"""Writes a run's partial checkpoint, and resumes from it."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partgcl import schema
from partgcl.partitioners import Partition
from partgcl.runs.archive import PARTIAL_CHECKPOINT, read_section, write_checkpoint
from partgcl.runs.header import RunHeader, RunIdentity, read_latest_header
from partgcl.runtime.files import translate_parse_errors
from partgcl.runtime.interrupts import InterruptFlag
from partgcl.runtime.progress import logger
from partgcl.training.config import RunConfig
from partgcl.training.plan import Plan

if TYPE_CHECKING:
    from partgcl.training.trainer import TrainerState

_MIN_INTERVAL_SECONDS = 10.0
_INTERVAL_TO_WRITE_TIME_RATIO = 50


class CheckpointManager:
    """Manages ``checkpoint.partial.npz`` in a locked run directory.

    Args:
        directory: The run directory.
        config: The settings as given, which are stored at once.
        resume: Continue the run in ``directory``, if it has been planned.
        interval_seconds: The time between checkpoints. Default: max(10 s, 50 x the duration of the last write).
        interrupt: Once it is set, the next step is checkpointed and ends the run.

    Attributes:
        is_finished: Whether the run to resume is already complete.
        notes: The warnings about checkpoints that could not be written.
    """

    def __init__(
        self,
        directory: Path,
        config: Mapping[str, Any],
        *,
        resume: bool,
        interval_seconds: float | None,
        interrupt: InterruptFlag,
    ) -> None:
        self.directory = directory
        self.notes: list[str] = []
        self._path = directory / PARTIAL_CHECKPOINT
        self._interval_seconds = interval_seconds
        self._partition: Partition | None = None
        self._trainer_state: TrainerState | None = None
        self._interrupt = interrupt
        self._next_save_time = 0.0

        stored_header = read_latest_header(directory) if resume else None
        self._resumed_identity = stored_header.identity if stored_header else None
        self.header = stored_header if stored_header and self._resumed_identity else RunHeader(dict(config))
        self.is_finished = self._resumed_identity is not None and not self._path.exists()
        # Another run's checkpoint is kept until this run's input has been validated.
        self._owns_file = not self._path.exists()
        if self._owns_file and not self._resumed_identity:
            write_checkpoint(self._path, {"run": self.header.encode()})

    def restore_batch_config(self, run: RunConfig) -> RunConfig:
        """Return ``run`` with the p and q of the resumed run, which another budget or version might not choose."""
        if not self._resumed_identity:
            return run
        with translate_parse_errors(self.directory, "a run directory"):
            partitions = self._resumed_identity.settings["partitions"]
            q = self._resumed_identity.settings["q"]
        if run.partitions not in (None, partitions) or run.q not in (None, q):
            return run  # ``validate_or_record_plan`` reports the difference
        return replace(run, partitions=partitions, q=q)

    def validate_or_record_plan(self, plan: Plan, config: Mapping[str, Any], run_count: int = 1) -> None:
        """Store the ``plan`` and resolved ``config`` of a new run. If resuming, raise ``InputError`` if they differ."""
        identity = RunIdentity.from_plan(plan, run_count)
        if self._resumed_identity:
            self._resumed_identity.check_matches(identity, self.directory)
            return
        self.header = RunHeader(dict(config), identity)
        self._owns_file = True
        write_checkpoint(self._path, {"run": self.header.encode()})

    def load_or_compute_partition(self, plan: Plan, cache_directory: str | PathLike[str] | None) -> Partition:
        """Return the checkpoint's partition and load its trainer state. Without one, partition the plan's graph."""
        stored_partition = read_section(self._path, "partition") if self._resumed_identity else None
        if stored_partition is None:
            self._partition = plan.compute_partition(cache_directory)
            return self._partition
        from partgcl.runs.state_codec import decode_trainer_state

        with translate_parse_errors(self._path, "a checkpoint"):
            self._partition = Partition(**schema.PARTITION.decode(stored_partition))
            self._trainer_state = decode_trainer_state(read_section(self._path, "progress"), plan.method.name)
        logger.info(f"resumed    in epoch {len(self._trainer_state.history.loss) + 1} of {plan.epochs}")
        return self._partition

    def pop_trainer_state(self) -> "TrainerState | None":
        """Return the state to resume from, and release it."""
        state = self._trainer_state
        self._trainer_state = None
        return state

    def save_if_due(self, get_state: Callable[[], "TrainerState"], *, is_last_step: bool) -> None:
        """Store the trainer's state if that is due. After Ctrl-C, store it and raise ``KeyboardInterrupt``."""
        is_interrupted = self._interrupt.is_set  # a signal that arrives after this line ends the next step
        if is_last_step or is_interrupted or time.monotonic() >= self._next_save_time:
            start_time = time.monotonic()
            self._save(get_state())
            self._schedule_next_save(time.monotonic() - start_time)
        if is_interrupted:
            raise KeyboardInterrupt

    def _save(self, state: "TrainerState") -> None:
        from partgcl.runs.state_codec import encode_trainer_state

        sections = {
            "run": self.header.encode(),
            "partition": schema.PARTITION.encode(self._partition),
            "progress": encode_trainer_state(state, self.header.config["method"]),
        }
        try:
            write_checkpoint(self._path, sections)
        except OSError as error:
            note = f"no checkpoint was written ({error.strerror}); the previous one is kept"
            if note not in self.notes:
                self.notes.append(note)
            logger.warning(f"warning    {note}")

    def _schedule_next_save(self, write_seconds: float) -> None:
        interval_seconds = self._interval_seconds
        if interval_seconds is None:
            interval_seconds = max(_MIN_INTERVAL_SECONDS, _INTERVAL_TO_WRITE_TIME_RATIO * write_seconds)
        self._next_save_time = time.monotonic() + interval_seconds

    def defer_interrupts(self) -> AbstractContextManager[None]:
        """Delay the first Ctrl-C until the end of the step. A second one interrupts at once."""
        self._schedule_next_save(0)
        return self._interrupt.defer_interrupts()

    def delete_if_created(self) -> None:
        """Delete the partial checkpoint, unless a previous run wrote it."""
        if self._owns_file:
            self.delete()

    def delete(self) -> None:
        """Delete the partial checkpoint."""
        self._path.unlink(missing_ok=True)
