"""File I/O that rejects pickled objects, reports corrupt files as ``InputError``, and writes atomically."""

import codecs
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
import platformdirs

from partgcl.errors import InputError

COMPRESSION_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd"}
TEMPORARY_FILE_PATTERN = f".{'[0-9a-f]' * 32}.tmp"
"""A glob pattern for the temporary files that ``write_atomically`` leaves if its process is killed."""

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_CORRUPT_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    SyntaxError,
    TokenError,
    OSError,
)
_PARSE_ERRORS = (*_CORRUPT_FILE_ERRORS, LookupError, TypeError, AttributeError, OverflowError)
# The compression methods that NumPy writes. Other codecs raise exception types that are not handled here.
_NPZ_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def read_arrays(path: Path, name_filter: Callable[[str], bool] = lambda name: True) -> dict[str, np.ndarray]:
    """Return the arrays of a ``.npz`` archive whose names pass ``name_filter``.

    Raises:
        InputError: The file is unreadable or corrupt, or a selected array is pickled and so could execute code.
    """
    arrays = {}
    with open_archive(path) as archive:
        for name in filter(name_filter, archive):
            member = archive[name]
            if isinstance(member, np.ndarray):
                arrays[name] = member
    return arrays


@contextmanager
def open_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    """Open a ``.npz`` archive. Errors caused by a corrupt archive, also in the ``with`` body, become ``InputError``."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip
            if any(member.compress_type not in _NPZ_COMPRESSION_TYPES for member in archive.zip.infolist()):
                raise ValueError("it uses a compression method that NumPy does not write")
            yield archive
    except (*_CORRUPT_FILE_ERRORS, MemoryError) as error:  # a header can declare an arbitrarily large shape
        raise InputError(f"{path} is corrupt, or is not a .npz archive of non-object arrays: {error}.") from error


def read_matrix(path: Path, *, memory_mapped: bool = False) -> np.ndarray:
    """Return the array of a ``.npy`` file: memory-mapped if ``mapped`` is True, otherwise an in-memory copy.

    The file is always mapped first, which rejects pickled objects and a declared shape that exceeds the file size.
    """
    try:
        return np.array(np.lib.format.open_memmap(path, mode="r"), copy=not memory_mapped)
    except (*_CORRUPT_FILE_ERRORS, OverflowError) as error:
        raise InputError(f"{path} is corrupt, or is not a .npy file of a numeric array: {error}.") from error


def read_bytes(path: Path, encoding: str = "utf-8") -> bytes:
    """Return a text file's content as UTF-8 without a byte-order mark. Decompresses ``.gz``, ``.bz2`` and ``.zst``."""
    import pyarrow as pa

    codec = COMPRESSION_CODECS.get(path.suffix.lower())
    try:
        with pa.input_stream(path, codec) if codec else path.open("rb") as file:
            content = file.read()
        if encoding != "utf-8":
            content = content.decode(encoding).encode()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {path} with --encoding {encoding}: {error}.") from error
    return content.removeprefix(codecs.BOM_UTF8)


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of ``path``, ignoring a compression suffix: ``.csv`` for ``edges.CSV.gz``."""
    if path.suffix.lower() in COMPRESSION_CODECS:
        path = path.with_suffix("")
    return path.suffix.lower()


def find_workbook(path: Path) -> Path | None:
    """Return the workbook file if ``path`` is one or names one of its sheets, as in ``book.xlsx/Edges``."""
    return next(
        (file for file in (path, path.parent) if file.suffix.lower() in _WORKBOOK_SUFFIXES and file.is_file()), None
    )


@contextmanager
def translate_parse_errors(path: object, format_description: str, *extra_errors: type[Exception]) -> Iterator[None]:
    """Convert the exceptions that a parser raises for a malformed file into an ``InputError`` that names the file.

    Args:
        path: The file being parsed.
        format_description: The expected format, as a noun phrase such as ``"a checkpoint"``.
        *extra_errors: Parser-specific exception types to convert as well.
    """
    handled_errors: tuple[type[Exception], ...] = (*_PARSE_ERRORS, *extra_errors)
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Name its encoding, as in --encoding cp1252.") from error
    except handled_errors as error:
        raise InputError(f"{path} is corrupt, or is not {format_description}: {str(error).rstrip('.')}.") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces ``path`` only if the ``with`` body completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # a full disk may not be reported before this call
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def get_cache_directory(subdirectory: str) -> Path:
    """Return ``subdirectory`` of ``$PARTGCL_CACHE`` or, if that is unset, of the user's cache directory."""
    return Path(os.environ.get("PARTGCL_CACHE") or platformdirs.user_cache_path("partgcl")) / subdirectory


def check_writable(path: Path) -> None:
    """Raise ``InputError`` if ``write_atomically`` could not create ``path``. Call it before any slow work."""
    existing_ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory.")
    if not existing_ancestor.is_dir() or not os.access(existing_ancestor, os.W_OK):
        raise InputError(f"Cannot write {path}: {existing_ancestor} is not a writable directory.")
