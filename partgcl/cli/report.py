"""``partgcl report``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from partgcl.cli.flags import parse_flags
from partgcl.errors import InputError
from partgcl.runs.directory import REPORT_FILENAME
from partgcl.runtime.files import check_writable
from partgcl.runtime.progress import logger


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """Which runs to report, and where to write."""

    runs: tyro.conf.Positional[tuple[str, ...]] = ()
    """The directories of finished runs."""
    out: str | None = None
    """The output file. Default: report.html in the directory of a single run, or else in the current directory."""
    overwrite: bool = False
    """Replace that file even if it is not a partgcl report."""


def run_command(argv: Sequence[str]) -> None:
    """Write the report of one run, or of several side by side."""
    description = "Write a self-contained HTML report of one run, or of several side by side."
    (options,) = parse_flags("report", description, argv, job=ReportOptions())
    directories = [Path(name).expanduser() for name in options.runs]
    if not directories:
        raise InputError("Name at least one run directory: partgcl report RUN...")
    if options.out:
        path = Path(options.out).expanduser()
    else:
        path = (directories[0] if len(directories) == 1 else Path()) / REPORT_FILENAME
    if path.is_dir():
        path /= REPORT_FILENAME
    check_writable(path)

    from partgcl.report.page import is_report, write_page

    if path.exists() and not options.overwrite and not is_report(path):
        raise InputError(f"{path} exists, and is not a report. Choose another --out, or add --overwrite.")
    write_page(directories, path)
    logger.info(f"saved      {path}")
