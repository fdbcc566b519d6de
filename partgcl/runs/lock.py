"""Reserves an output directory for one run, against concurrent runs and against overwriting."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from partgcl.errors import InputError
from partgcl.runs.archive import PARTIAL_CHECKPOINT
from partgcl.runs.directory import RESULT_FILENAMES
from partgcl.runtime.files import TEMPORARY_FILE_PATTERN

_LOCK_FILENAME = ".running"


@contextmanager
def create_output_directory(requested: str | None, default: Path) -> Iterator[Path]:
    """Yield the ``requested`` path, or else a new directory: ``default``, ``default-2``, ``default-3``...

    ``mkdir`` reserves the name, so concurrent runs get one each. A new directory is removed if it stays empty.
    """
    if requested:
        yield Path(requested).expanduser()
        return
    for number in count(1):
        directory = default if number == 1 else default.with_name(f"{default.name}-{number}")
        try:
            directory.mkdir(parents=True)
            break
        except OSError as error:
            if not os.path.lexists(directory):
                raise _make_unusable_error(directory, error) from error
    try:
        yield directory
    finally:
        with suppress(OSError):
            directory.rmdir()


@contextmanager
def lock_output_directory(directory: Path, *, overwrite: bool, inputs: Iterable[str | None] = ()) -> Iterator[None]:
    """Lock ``directory`` until the context or the process ends. If it is new and stays empty, it is removed.

    Args:
        directory: It is created if it does not exist.
        overwrite: Accept a directory that is not empty.
        inputs: The paths of the run's input files.

    Raises:
        InputError: If the directory is locked, not writable or not empty, or a result would replace an input.
    """
    input_paths = [Path(name).expanduser().resolve() for name in inputs if name]
    for path in input_paths:
        if path.parent == directory.resolve() and path.name in RESULT_FILENAMES:
            raise InputError(f"The results in {directory} could replace the input {path.name}. Choose another --out.")

    is_new = not directory.exists()
    lock_path = directory / _LOCK_FILENAME
    lock = FileLock(lock_path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another run is using {directory}. Choose another --out.") from error
    except OSError as error:
        raise _make_unusable_error(directory, error) from error
    try:
        for path in directory.glob(TEMPORARY_FILE_PATTERN):
            path.unlink()
        if not overwrite and not is_unused_directory(directory):
            resume = " --resume to continue its run, or" if (directory / PARTIAL_CHECKPOINT).exists() else ""
            raise InputError(
                f"{directory} is not empty. Choose another --out, or add{resume} --overwrite to replace its run."
            )
        yield
    finally:
        lock_path.unlink(missing_ok=True)
        lock.release()
        if is_new:
            with suppress(OSError):
                directory.rmdir()


def is_unused_directory(directory: Path) -> bool:
    """Return whether ``directory`` is missing, or holds only the lock and temporary files of a killed run."""
    if not directory.is_dir():
        return True
    return all(path.name == _LOCK_FILENAME or path.match(TEMPORARY_FILE_PATTERN) for path in directory.iterdir())


def _make_unusable_error(directory: Path, error: OSError) -> InputError:
    return InputError(f"Cannot use {directory} as the run directory: {error.strerror}.")
