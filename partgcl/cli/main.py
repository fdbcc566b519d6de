"""The entry point of the ``partgcl`` command."""

import argparse
import io
import logging
import os
import re
import resource
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version

from partgcl.errors import InputError
from partgcl.runtime.progress import logger

_COMMAND_SUMMARIES = {
    "train": "train a method on partition batches and write a run directory",
    "predict": "apply a run's model to a new or extended graph",
    "report": "write an HTML report for one run, or a comparison of several",
    "partition": "partition a graph and report the edge cut",
    "convert": "write a graph as a memory-mapped store",
    "info": "count a graph's nodes, edges, features and classes",
}
_TORCH_OUT_OF_MEMORY_PATTERN = r"can't allocate memory|out of memory"

_EXIT_SUCCESS = 0
_EXIT_SYSTEM_ERROR = 1
_EXIT_INPUT_ERROR = 2
_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and print expected errors without a traceback.

    Args:
        argv: The command-line arguments. Default: ``sys.argv[1:]``.

    Returns:
        The exit status: 0 on success, 1 for an out-of-memory or OS error, 2 for invalid input, 130 if interrupted.
    """
    arguments, command_argv = _build_parser().parse_known_args(argv)
    _configure_process()
    try:
        with _log_to_stdout():
            import_module(f"partgcl.cli.{arguments.command}").run_command(command_argv)
    except InputError as error:
        return _report_error(str(error), _EXIT_INPUT_ERROR)
    except MemoryError as error:
        return _report_error(f"Out of memory. {error}", _EXIT_SYSTEM_ERROR)
    except RuntimeError as error:
        if not re.search(_TORCH_OUT_OF_MEMORY_PATTERN, str(error)):
            raise
        return _report_error(f"Out of memory. {str(error).splitlines()[0]}", _EXIT_SYSTEM_ERROR)
    except OSError as error:
        return _report_error(_append_notes(str(error), error), _EXIT_SYSTEM_ERROR)
    except KeyboardInterrupt as error:
        return _report_error(_append_notes("Interrupted.", error), _EXIT_INTERRUPTED)
    return _EXIT_SUCCESS


def _build_parser() -> argparse.ArgumentParser:
    """Return a parser for the subcommand name only. Each subcommand parses its own flags."""
    parser = argparse.ArgumentParser("partgcl", description="Train on graphs that are too large for one batch.")
    parser.add_argument("--version", action="version", version=f"partgcl {version('partgcl')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMAND_SUMMARIES.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    return parser


def _configure_process() -> None:
    data_limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if data_limit != resource.RLIM_INFINITY:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # pyarrow's default pool reserves 1 GB up front
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may not cover the characters of node ids
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing PyG emits this warning on Python 3.14.
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is", FutureWarning)


@contextmanager
def _log_to_stdout() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stdout)
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _append_notes(message: str, error: BaseException) -> str:
    """Return ``message`` followed by the notes that ``add_note`` attached to ``error``."""
    return " ".join([message, *getattr(error, "__notes__", ())])


def _report_error(message: str, exit_status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return exit_status
