"""Checks that span several charts: column types, the gain plot of `steps`, and the commands."""

import numpy as np
import pytest
from hypothesis import given, settings
from render_cases import PENGUINS_PATH, fit_unpruned, make_interaction_table, read_svg_text
from strategies import COLUMN_GENERATORS, make_case_strategy
from tree_helpers import make_trips_table

from vartree import InputError

PLOTTABLE_COLUMN_KINDS = [kind for kind in COLUMN_GENERATORS if kind != "extreme"]


@pytest.mark.slow
@settings(max_examples=25)
@given(make_case_strategy(PLOTTABLE_COLUMN_KINDS, ["real", "integer"], ["none", "some zero"], 30))
def test_any_table_can_be_plotted(case):
    case = case.replace_fields(X=case.X.iloc[:, :2])
    tree = case.fit(max_depth=2)
    figures = [tree.plot_fit(case.X, case.y, sample_weight=case.weights)]
    if tree.get_depth():
        figures.append(tree.steps(case.X, case.y, sample_weight=case.weights).plot())
    for figure in figures:
        figure.draw_without_rendering()
        ax = figure.axes[0]
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()


@pytest.mark.slow
def test_times_and_ordered_categories_can_be_plotted():
    X, y = make_trips_table(300)
    for name in X:
        tree = fit_unpruned(X[[name]], y, max_depth=2)
        assert tree.plot_fit(X, y).axes[0].get_xlabel() == name
        assert name in tree.steps(X, y).plot().axes[0].get_xlabel()


def test_gain_plot_peaks_at_the_best_threshold():
    X, y = make_interaction_table()
    tree = fit_unpruned(X, y, max_depth=1)
    steps = tree.steps(X, y)
    for ax, column in zip(steps.plot().axes, steps.nodes[0].ranking, strict=True):
        points = ax.lines[0].get_xydata()
        peak = points[points[:, 1].argmax()]
        assert peak == pytest.approx([column.best.threshold, column.best.reduction], rel=1e-4)
    with pytest.raises(InputError, match="no splits to compare"):
        tree.steps(X, y, 1).plot()


@pytest.mark.slow
def test_commands_save_each_plot(vartree):
    data_arguments = (PENGUINS_PATH, "--target", "body_mass_g")
    vartree("fit", *data_arguments, "-o", "model.json")
    for arguments, expected in (
        (("--title", "Birds"), "Birds Regression tree with 4 leaves"),
        ((PENGUINS_PATH,), "body_mass_g by species and sex"),
        (("--pruning",), "this tree: 4 leaves"),
    ):
        vartree("plot", "model.json", *arguments, "-o", "plot.svg")
        text = read_svg_text("plot.svg")
        assert expected in text
        assert "On new rows: RMSE 320" in text

    vartree("steps", *data_arguments, "--node", 0, "--plot", "plot.svg")
    assert "threshold on flipper_length_mm" in read_svg_text("plot.svg")

    conflict = vartree("plot", "model.json", PENGUINS_PATH, "--pruning", "-o", "plot.svg", status=1)
    assert "Give one" in conflict.err
