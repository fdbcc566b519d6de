"""Starts test processes from a fork server, which imports torch and PyG once for all of them."""

import multiprocessing
import os
import signal
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from partgcl.cli.main import main

TIMEOUT_SECONDS = 300

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "hypothesis.strategies",
        "partgcl.cli.train",
        "partgcl.methods.hsca.method",
        "partgcl.runs.outputs",
        "partgcl.runs.plot_data",
        "partgcl.training.downstream",
        "pytest",
        "torch._dynamo",  # the first optimizer imports it
    ]
)
_PROCESS_NUMBERS = count()


@contextmanager
def handle_sigint_by_default():
    """Restore the default handler: a shell's background job ignores SIGINT, and its children inherit that."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


class ChildProcess(ExitStack):
    """Runs ``function(*arguments)`` in the current directory and environment. Its result is the exit status.

    As a context manager, it kills the process on exit.
    """

    def __init__(self, *arguments, function=main, environment=None):
        super().__init__()
        self._output_path = Path(f"process-{next(_PROCESS_NUMBERS)}.log").resolve()
        self._process = _CONTEXT.Process(
            target=_run_child, args=(function, arguments, os.environ | (environment or {}), self._output_path)
        )
        self._process.start()
        self.callback(self._process.kill)

    def poll(self):
        """Return the exit status, or None if the process is running."""
        return self._process.exitcode

    def wait(self):
        """Return the exit status, or None after the timeout."""
        self._process.join(TIMEOUT_SECONDS)
        return self.poll()

    def send_signal(self, signal_number):
        os.kill(self._process.pid, signal_number)

    def read_output(self):
        """Return stdout and stderr together."""
        return self._output_path.read_text()


def _run_child(function, arguments, environment, output_path):
    os.environ.clear()
    os.environ.update(environment)
    with output_path.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    with handle_sigint_by_default():
        sys.exit(function(*arguments))
