"""Interrupts a run at a chosen checkpoint."""

import json
from itertools import count
from pathlib import Path

import pytest

from partgcl.cli.main import main
from partgcl.runs import checkpointer
from partgcl.runs.archive import PARTIAL_CHECKPOINT, read_section
from support.command import read_directory_contents


class Killed(BaseException):
    pass


def before_each_checkpoint(monkeypatch, callback):
    """Call ``callback`` with the number of each checkpoint of the trainer's state, counted from 1."""
    write_checkpoint = checkpointer.write_checkpoint
    numbers = count(1)

    def write_after_callback(path, sections):
        if "progress" in sections:
            callback(next(numbers))
        write_checkpoint(path, sections)

    monkeypatch.setattr(checkpointer, "write_checkpoint", write_after_callback)


def kill_at_batch(monkeypatch, batch_number, arguments):
    """Run the command, which must checkpoint every batch, and kill it before that batch's checkpoint is written."""

    def kill(number):
        if number == batch_number:
            raise Killed

    with monkeypatch.context() as patch:
        before_each_checkpoint(patch, kill)
        with pytest.raises(Killed):
            main(arguments)


def read_progress(directory):
    """Return the number of completed epochs, and of completed batches in the next, in the partial checkpoint."""
    progress = read_section(Path(directory, PARTIAL_CHECKPOINT), "progress")
    return len(progress["curves"]["loss"]), progress["epoch"]["done"]


def read_results(directory):
    """Return a run's output files, and its metrics without times and memory."""
    metrics = json.loads(Path(directory, "metrics.json").read_text())
    contents = read_directory_contents(directory)
    files = {name: content for name, content in contents.items() if name.endswith((".npy", ".csv", ".toml"))}
    return files, {name: value for name, value in metrics.items() if not name.endswith(("seconds", "_mb"))}
