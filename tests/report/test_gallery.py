"""Tests that figure labels follow from the stored data, and not from a method's settings."""

import pytest

from partgcl.report import gallery
from partgcl.report.run_record import RunRecord


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch):
    """Make ``render_figure`` return its arguments."""
    monkeypatch.setattr(gallery, "render_figure", lambda *arguments: arguments)


@pytest.mark.parametrize(("score_count", "expected_label"), [(4, "epoch"), (2, "evaluation")])
def test_validation_axis_counts_evaluations_if_epochs_were_skipped(score_count, expected_label):
    validated = RunRecord("a", {}, {"loss": [1.0] * 4, "val_acc": [0.5] * score_count}, {})
    unvalidated = RunRecord("b", {}, {"loss": [1.0] * 4, "val_acc": []}, {})
    _, (*_, x_label, _) = gallery.render_training_curves([validated, unvalidated])
    assert x_label == expected_label


def test_accuracy_breakdown_has_the_stored_title_and_caption():
    bins = {"weights": [1.0], "title": "Degree", "caption": "By degree."}
    run = RunRecord("a", {}, {}, {"accuracy_by": bins})
    ((title, caption, *_),) = gallery.render_run_figures(run, is_only_run=True)
    assert (title, caption) == ("Degree", "By degree.")
