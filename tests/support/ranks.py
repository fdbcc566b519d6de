"""Starts the ranks of a distributed run, which connect through the loopback interface."""

import socket
import sys
from contextlib import ExitStack, contextmanager

import torch

from partgcl.cli.main import main
from support.processes import ChildProcess

WORLD_SIZE = 2
LOOPBACK_ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_ranks(*arguments, function=main):
    """Yield a ``ChildProcess`` for each rank, with the variables that ``torchrun`` sets."""
    shared = LOOPBACK_ENVIRONMENT | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port())}
    shared |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(WORLD_SIZE))
    environments = [shared | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)) for rank in range(WORLD_SIZE)]
    with ExitStack() as stack:
        yield [
            stack.enter_context(ChildProcess(function, *arguments, function=_run_on_one_thread, environment=variables))
            for variables in environments
        ]


def run_ranks(*arguments, function=main, expected_statuses=(0, 0)):
    """Run all ranks to their end, assert their exit statuses, and return their outputs."""
    with start_ranks(*arguments, function=function) as processes:
        statuses = tuple(process.wait() for process in processes)
    outputs = [process.read_output() for process in processes]
    assert statuses == expected_statuses, "\n".join(outputs)
    return outputs


def _run_on_one_thread(function, *arguments):
    torch.set_num_threads(1)
    return function(*arguments)
