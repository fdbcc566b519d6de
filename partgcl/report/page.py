"""Writes one self-contained HTML page about one run or several."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from partgcl.report.figures import get_group_color
from partgcl.report.gallery import render_run_figures, render_training_curves
from partgcl.report.run_record import RunRecord
from partgcl.report.tables import build_score_table, build_settings_table, build_summary_table
from partgcl.runtime.files import translate_parse_errors, write_atomically

_GENERATOR_TAG = b'<meta name="generator" content="partgcl">'
_HEADER_BYTES = 1000


def is_report(path: Path) -> bool:
    """Return whether ``write_page`` wrote the file ``path``."""
    with path.open("rb") as file:
        return _GENERATOR_TAG in file.read(_HEADER_BYTES)


def write_page(directories: Sequence[Path], output_path: Path) -> None:
    """Write the report of the runs in ``directories``, atomically.

    Args:
        directories: One run directory, or several to compare. A run with several seeds is shown by its mean scores,
            and if it is the only run also by each seed's scores and curves.
        output_path: The HTML file to write.

    Raises:
        InputError: If a directory does not hold a finished training run, or its files are corrupt.
    """
    is_single_run = len(directories) == 1
    runs = [RunRecord.read(path, path.resolve().name if is_single_run else str(path)) for path in directories]
    with translate_parse_errors(", ".join(map(str, directories)), "the directory of a run"):
        seed_names = runs[0].metrics.get("runs", ()) if is_single_run else ()
        seed_runs = [RunRecord.read(directories[0] / name, name) for name in seed_names]
        html = _render_html(runs, seed_runs)
    with write_atomically(output_path) as file:
        file.write(html.encode(errors="replace"))


def _render_html(runs: Sequence[RunRecord], seed_runs: Sequence[RunRecord]) -> str:
    is_comparison = len(runs) > 1
    compared_runs = runs if is_comparison else seed_runs
    loader = jinja2.PackageLoader("partgcl.report", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("page.html").render(
        runs=runs,
        is_comparison=is_comparison,
        score_table=build_score_table(runs, seed_runs),
        summary_rows=build_summary_table(runs),
        comparison_figures=render_training_curves(compared_runs),
        sections=[
            (run, render_run_figures(run, is_only_run=not is_comparison)) for run in runs if not run.is_multi_seed
        ],
        settings_rows=build_settings_table(runs),
        get_group_color=get_group_color,
    )
