"""Memory budgets and byte sizes."""

import re
from dataclasses import dataclass

from partgcl.errors import InputError

_SIZE_PATTERN = re.compile(r"(?P<number>\d{1,18}(?:\.\d*)?|\.\d+) ?(?:(?P<prefix>[kmgt])(?P<binary>i?)b?|b?)")
_PREFIX_EXPONENTS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
_MIN_SIZE_BYTES = 1000  # a smaller value most likely lacks its unit
_BYTES_PER_MB = 1e6
_BYTES_PER_GB = 1e9


@dataclass(frozen=True)
class MemoryBudget:
    """The device memory that remains after the activations of a training step.

    Args:
        device: The name of the training device, such as ``"cpu"`` or ``"cuda:0"``.
        block_bytes: The limit for one row block of a B x B term with its scratch memory. None means no limit.
        table_bytes: The limit for per-node tables on a GPU.
    """

    device: str = "cpu"
    block_bytes: int | None = None
    table_bytes: int = 0

    def select_device(self, byte_count: int) -> str:
        """Return the device for a method's tables of ``byte_count`` total bytes: ``device`` if they fit, else cpu."""
        return self.device if byte_count <= self.table_bytes else "cpu"


def limit_block_rows(row_bytes: int, requested_rows: int, max_block_bytes: int | None) -> int:
    """Return ``requested_rows``, reduced to fit ``max_block_bytes`` if that is set, but at least 1."""
    if max_block_bytes is None:
        return requested_rows
    return max(1, min(requested_rows, max_block_bytes // max(row_bytes, 1)))


def parse_size(name: str, size: object) -> int:
    """Convert a size to a byte count.

    Args:
        name: The parameter's name, for the error message.
        size: A string such as ``"2GB"`` or ``"512 MiB"``, or an integer byte count.

    Raises:
        InputError: ``size`` is malformed or below 1000 bytes.
    """
    match = _SIZE_PATTERN.fullmatch(str(size).strip().lower())
    if match:
        base = 1024 if match["binary"] else 1000
        byte_count = int(float(match["number"]) * base ** _PREFIX_EXPONENTS[match["prefix"]])
        if byte_count >= _MIN_SIZE_BYTES:
            return byte_count
    raise InputError(f"{name} must be a size with its unit, such as 2GB or 500MB, not {size!r}.")


def format_size(byte_count: float) -> str:
    """Format ``byte_count`` in decimal units: ``1.5 GB``, ``120 MB`` or ``0.25 MB``."""
    if byte_count >= _BYTES_PER_GB:
        return f"{byte_count / _BYTES_PER_GB:,.1f} GB"
    if byte_count >= 10 * _BYTES_PER_MB:
        return f"{byte_count / _BYTES_PER_MB:,.0f} MB"
    return f"{byte_count / _BYTES_PER_MB:.2g} MB"
