"""Tests ``partgcl train --resume``: an interrupted run must finish with the results of an uninterrupted one."""

import errno
import json
import signal
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support.command import GRAPH, read_directory_contents, save_graph, wait_for_trainer_checkpoint
from support.processes import ChildProcess, handle_sigint_by_default
from support.resuming import before_each_checkpoint, kill_at_batch, read_progress, read_results

from partgcl.cli.main import main
from partgcl.methods import HSCAConfig
from partgcl.runs.archive import PARTIAL_CHECKPOINT
from partgcl.runs.checkpointer import CheckpointManager

BATCH_FLAGS = ["--partitions", "6", "--q", "2"]  # three batches per epoch
OUTPUT_FLAGS = ["--checkpoint-seconds", "0", "--no-report"]  # a checkpoint after every batch
TRAINING_FLAGS = ["--epochs", "4", "--width", "8", *OUTPUT_FLAGS]
HSCA_TRAINING_FLAGS = [*TRAINING_FLAGS, "--kmeans-starts", "1"]
RESUME_ARGUMENTS = ["train", "--resume", "--out", "run"]

HSCA_WITH_REFRESH = "hsca --kmeans-starts 2 --warmup-steps 2 --refresh-steps 4"
HSCA_WITH_GRADIENT_SUMS = "hsca --kmeans-starts 1 --sum-gradients --no-centre"
SUBLIME = "sublime --hidden-width 8 --k 3 --classifier-epochs 3 --tau 0.9"
METHODS = [
    HSCA_WITH_REFRESH,
    HSCA_WITH_GRADIENT_SUMS,
    "supervised --layers 3",
    "supervised --drop-edge 0.3 --inductive",
    "dwgcl",
    SUBLIME,
    f"{SUBLIME} --learner fgp --evaluate-every 1 --bootstrap-steps 6",
]


def build_arguments(method=HSCA_WITH_REFRESH, output_directory="run"):
    """Return the arguments of a new run. If ``output_directory`` is None, ``--out`` is omitted."""
    arguments = ["train", "--data", save_graph(), "--method", *method.split(), *BATCH_FLAGS, *TRAINING_FLAGS]
    return arguments if output_directory is None else [*arguments, "--out", output_directory]


def train_slowly_after_ten_batches(arguments):
    """Run the command, with delays that keep it from finishing before a signal arrives."""
    before_each_checkpoint(pytest.MonkeyPatch(), lambda number: time.sleep(1 if number > 10 else 0))
    return main(arguments)


@pytest.mark.parametrize("method", METHODS)
def test_run_killed_at_any_batch_resumes_to_identical_results(method, monkeypatch):
    assert main(build_arguments(method, "uninterrupted")) == 0
    kill_at_batch(monkeypatch, 1, build_arguments(method))  # before any trainer state is stored
    for batch_number in (3, 2, 5, 3):  # inside an epoch, and at its end
        kill_at_batch(monkeypatch, batch_number, [*RESUME_ARGUMENTS, *OUTPUT_FLAGS])
    completed_epochs, _ = read_progress("run")
    assert completed_epochs > 0
    assert main([*build_arguments(method), "--resume"]) == 0
    assert read_results("run") == read_results("uninterrupted")
    assert list(read_directory_contents("run")) == list(read_directory_contents("uninterrupted"))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])
def test_process_terminated_by_signal_resumes_to_identical_results(signal_number):
    is_interrupt = signal_number == signal.SIGINT
    arguments = [*build_arguments(HSCA_WITH_GRADIENT_SUMS), "--epochs", "10"]
    with ChildProcess(arguments, function=train_slowly_after_ten_batches) as process:
        wait_for_trainer_checkpoint(process, "run")
        process.send_signal(signal_number)
        assert process.wait() == (130 if is_interrupt else -signal_number)
    assert ("partgcl train --resume --out run" in process.read_output()) == is_interrupt
    assert main([*RESUME_ARGUMENTS, "--no-report"]) == 0
    assert main([*arguments, "--checkpoint-seconds", "999", "--out", "uninterrupted"]) == 0
    assert read_results("run") == read_results("uninterrupted")


def test_sigint_checkpoints_the_current_batch(monkeypatch):
    save_if_due = CheckpointManager.save_if_due
    batch_numbers = count(1)

    def interrupt_fifth_batch(self, *args, **kwargs):
        if next(batch_numbers) == 5:
            signal.raise_signal(signal.SIGINT)
        save_if_due(self, *args, **kwargs)

    monkeypatch.setattr(CheckpointManager, "save_if_due", interrupt_fifth_batch)
    with handle_sigint_by_default():
        assert main([*build_arguments(output_directory=None), "--checkpoint-seconds", "999"]) == 130
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert read_progress("runs/g-hsca") == (1, 2)
    assert main(["train", "--resume", "--no-report"]) == 0
    assert Path("runs/g-hsca/embeddings.npy").exists()


@pytest.mark.parametrize("is_finished", [False, True])
def test_changed_graph_or_settings_are_rejected_without_modifying_the_run(is_finished, monkeypatch, capsys):
    if is_finished:
        assert main(build_arguments()) == 0
    else:
        kill_at_batch(monkeypatch, 3, build_arguments())
    original_contents = read_directory_contents("run")
    flags_by_message = {
        "edges differ": ["--data", save_graph("edges.npz", edge_index=GRAPH.edge_index[:, 9:])],
        "features differ": ["--data", save_graph("features.npz", x=GRAPH.x + 1)],
        "labels differ": ["--data", save_graph("labels.npz", y=GRAPH.y[::-1])],
        "seed was 0 and is 1": ["--seed", "1"],
        "epochs was 4 and is 5": ["--epochs", "5"],
        "runs was 1 and is 2": ["--runs", "2"],
        "method was hsca": ["--method", "dwgcl"],
        "does not exist": ["--data", "missing.npz"],
    }
    for expected_message, flags in flags_by_message.items():
        assert main([*RESUME_ARGUMENTS, *flags]) == 2
        assert expected_message in capsys.readouterr().err

    assert main(build_arguments()) == 2
    assert ("--resume" in capsys.readouterr().err) != is_finished
    assert main([*build_arguments(), "--overwrite", "--clusters", "999"]) == 2
    assert read_directory_contents("run") == original_contents

    assert main([*RESUME_ARGUMENTS, "--data", save_graph("renamed.npz"), "--no-report"]) == 0
    assert (read_directory_contents("run") == original_contents) == is_finished


def test_resume_requires_a_checkpoint_or_the_original_arguments():
    Path("unrelated").mkdir()
    Path("unrelated/embeddings.npy").touch()
    for flags in ([], ["--out", "missing"], ["--out", "unrelated", "--data", save_graph()]):
        assert main(["train", "--resume", *flags]) == 2
    assert main([*build_arguments(), "--resume"]) == 0  # as for a run that was killed before it wrote any file


def test_full_disk_preserves_the_previous_checkpoint(monkeypatch, capsys):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert main(build_arguments(output_directory="uninterrupted")) == 0
    with monkeypatch.context() as patch:

        def fail_from_third_checkpoint(checkpoint_number):
            if checkpoint_number == 3:
                patch.setattr("os.fsync", raise_disk_full)

        before_each_checkpoint(patch, fail_from_third_checkpoint)
        assert main(build_arguments()) == 1
    captured = capsys.readouterr()
    assert "the previous one is kept" in captured.out
    assert "No space left on device" in captured.err
    assert list(read_directory_contents("run")) == [PARTIAL_CHECKPOINT]
    assert read_progress("run") == (0, 2)
    assert main([*build_arguments(), "--resume"]) == 0
    assert read_results("run") == read_results("uninterrupted")


def test_multi_seed_run_resumes_and_reports_mean_and_std(monkeypatch, capsys):
    kill_at_batch(monkeypatch, 15, [*build_arguments(), "--runs", "3", "--seed", "4"])
    assert main(RESUME_ARGUMENTS) == 0
    nmi_scores = []
    for seed in (4, 5, 6):
        _, seed_metrics = read_results(f"run/seed-{seed}")
        nmi_scores.append(seed_metrics["final"]["nmi"])
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["final"]["nmi"] == pytest.approx(np.mean(nmi_scores))
    assert metrics["spread"]["final"]["nmi"] == pytest.approx(np.std(nmi_scores, ddof=1))
    assert f"nmi {np.mean(nmi_scores):.3f} ± " in capsys.readouterr().out
    assert "±" in Path("run/report.html").read_text()

    assert main([*RESUME_ARGUMENTS, "--no-report"]) == 0
    assert main([*build_arguments(output_directory="single-seed"), "--seed", "5"]) == 0
    assert read_results("single-seed") == read_results("run/seed-5")


@pytest.mark.parametrize("q_flags", [[], ["--q", "3"]], ids=["default q", "explicit q"])
def test_multi_seed_run_resumes_with_its_stored_partitions_and_q(q_flags, monkeypatch):
    arguments = ["train", "--data", save_graph(), *HSCA_TRAINING_FLAGS, *q_flags, "--runs", "3", "--out", "run"]
    with monkeypatch.context() as patch:
        patch.setattr(HSCAConfig, "default_batch_nodes", GRAPH.num_nodes // 2)
        patch.setattr(HSCAConfig, "default_q", 3)
        kill_at_batch(monkeypatch, 10, arguments)
    assert main(RESUME_ARGUMENTS) == 0
    for seed in range(3):
        assert "partitions = 6\nq = 3\n" in Path(f"run/seed-{seed}/config.toml").read_text()


def test_finished_seeds_are_detected_after_the_default_batch_size_changes(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(HSCAConfig, "default_batch_nodes", GRAPH.num_nodes // 2)
        assert main(["train", "--data", save_graph(), *HSCA_TRAINING_FLAGS, "--runs", "2", "--out", "run"]) == 0
    assert main(RESUME_ARGUMENTS) == 0
    assert capsys.readouterr().out.count("nothing left to train") == 2
