"""Tests ``partgcl train`` in two processes that connect through the loopback interface."""

import os
import signal
import subprocess
import sys
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import torch
from support.command import GRAPH, save_graph, wait_for_trainer_checkpoint
from support.processes import TIMEOUT_SECONDS, handle_sigint_by_default
from support.ranks import LOOPBACK_ENVIRONMENT, WORLD_SIZE, find_free_port, run_ranks
from support.resuming import read_progress, read_results

from partgcl.cli.main import main
from partgcl.methods import SupervisedConfig
from partgcl.training import fit
from partgcl.training.config import RunConfig
from partgcl.training.plan import Plan
from partgcl.training.trainer import Trainer

METHOD_FLAGS = ["--method", "supervised", "--width", "8", "--no-report"]
BATCH_FLAGS = ["--partitions", "6", "--q", "2"]  # three batches, which are two steps, per epoch


def build_arguments(*flags):
    return ["train", "--data", save_graph(), *METHOD_FLAGS, *BATCH_FLAGS, "--epochs", "6", "--out", "run", *flags]


def train_until_signal(arguments, signal_number, ranks):
    """Run the command. Each of ``ranks`` receives the signal at the start of the fifth step."""
    step = Trainer.step
    step_numbers = count(1)

    def step_after_signal(trainer, batch):
        if next(step_numbers) == 5 and int(os.environ["RANK"]) in ranks:
            signal.raise_signal(signal_number)
        return step(trainer, batch)

    with patch.object(Trainer, "step", step_after_signal):
        return main(arguments)


def test_killed_or_interrupted_run_resumes_to_identical_results():
    arguments = build_arguments("--checkpoint-seconds", "0")
    main_output, _ = run_ranks(
        arguments, signal.SIGKILL, [1], function=train_until_signal, expected_statuses=(1, -signal.SIGKILL)
    )
    assert "Another process of the run has ended" in main_output
    assert read_progress("run") == (1, 3)

    # Only the worker is interrupted, as on a second machine, and no periodic checkpoint is due.
    arguments = ["train", "--resume", "--out", "run", "--no-report", "--checkpoint-seconds", "999"]
    run_ranks(arguments, signal.SIGINT, [1], function=train_until_signal, expected_statuses=(130, 130))
    assert read_progress("run") == (4, 2)

    resumed_output, _ = run_ranks(arguments)
    uninterrupted_output, _ = run_ranks(build_arguments("--out", "uninterrupted"))
    assert resumed_output.count("\nresumed ") == 1
    assert uninterrupted_output.count("\nresumed ") == 0
    assert resumed_output.count("\nsaved ") == uninterrupted_output.count("\nsaved ") == 1
    assert read_results("run") == read_results("uninterrupted")


def test_ctrl_c_under_torchrun_writes_a_checkpoint():
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(WORLD_SIZE)]
    command += ["--master-addr", "127.0.0.1", "--master-port", str(find_free_port())]
    command += ["-m", "partgcl", *build_arguments("--epochs", "100000", "--checkpoint-seconds", "1")]
    environment = os.environ | LOOPBACK_ENVIRONMENT
    with (
        handle_sigint_by_default(),
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as launcher,
    ):
        try:
            wait_for_trainer_checkpoint(launcher, "run")
            periodic_progress = read_progress("run")
        finally:
            launcher.send_signal(signal.SIGINT)
        _, stderr = launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert "Interrupted. Continue with: partgcl train --resume --out run" in stderr
    assert read_progress("run") > periodic_progress


def train_with_one_gpu(arguments):
    """Run the command as if the machine had one GPU. The processes still connect through gloo alone."""
    init_process_group = torch.distributed.init_process_group
    with (
        patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 1, set_device=lambda index: None),
        patch("torch.distributed.init_process_group", lambda backend, timeout: init_process_group("gloo")),
    ):
        status = main(arguments)
    sys.stderr.flush()
    os._exit(status)  # the group is left open, as it would be with NCCL


def test_more_ranks_than_gpus_are_refused_before_the_graph_is_read(tmp_path):
    arguments = ["train", "--data", "missing.npz", "--out", "run"]
    main_output, _ = run_ranks(arguments, function=train_with_one_gpu, expected_statuses=(2, 1))
    assert "2 process(es) and 1 CUDA device(s). Set --nproc-per-node to 1, or pass --device cpu." in main_output
    assert not (tmp_path / "run").exists()


def train_and_print_plan(arguments, available_bytes_by_rank):
    build_method = fit.build_method

    def print_plan_and_build_method(plan, *others):
        print(f"plan: p={plan.partitions} q={plan.q} budget={plan.budget_bytes}")
        return build_method(plan, *others)

    memory = SimpleNamespace(available=available_bytes_by_rank[int(os.environ["RANK"])])
    with patch("psutil.virtual_memory", lambda: memory), patch.object(fit, "build_method", print_plan_and_build_method):
        return main(arguments)


def test_ranks_on_one_machine_divide_its_memory_and_share_one_plan():
    arguments = ["train", "--data", save_graph(), *METHOD_FLAGS, "--epochs", "1"]
    outputs = run_ranks(arguments, [600_000, 580_000], function=train_and_print_plan)
    main_plan, worker_plan = (output.partition("plan: ")[2].splitlines()[0] for output in outputs)
    assert main_plan == worker_plan
    assert main_plan.endswith("budget=290000")

    expected = Plan.make(GRAPH, RunConfig(device="cpu", memory="300KB"), SupervisedConfig(width=8))
    assert expected.partitions > 1
    assert main_plan.startswith(f"p={expected.partitions} q={expected.q} ")
