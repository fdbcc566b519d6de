"""Progress reporting. Log messages and progress bars are disabled until the ``partgcl`` logger is set to INFO."""

import logging
import sys

from tqdm import tqdm

logger = logging.getLogger("partgcl")


def is_progress_visible() -> bool:
    """Return whether the logger is enabled for INFO and stderr is a terminal."""
    return logger.isEnabledFor(logging.INFO) and sys.stderr.isatty()


def create_progress_bar(description: str, total: int, unit: str) -> tqdm:
    """Return a progress bar that is erased when closed, and disabled unless ``is_progress_visible()``."""
    return tqdm(
        desc=description, total=total, unit=unit, leave=False, disable=not is_progress_visible(), dynamic_ncols=True
    )
