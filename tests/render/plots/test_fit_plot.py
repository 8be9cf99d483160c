"""The plot of predictions and data, checked through its Matplotlib artists."""

import numpy as np
import pandas as pd
import pytest
from render_cases import fit_unpruned, make_interaction_table, read_svg_text

from vartree import RegressionTree, load

X, Y = make_interaction_table()


@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_one_column_gives_a_prediction_line_over_the_points(leaves):
    tree = RegressionTree(leaves=leaves).fit(X[["a"]], Y)
    (ax,) = tree.plot_fit(X, Y).axes
    assert np.array_equal(ax.collections[0].get_offsets(), np.c_[X.a, Y])
    line_x, line_y = ax.lines[0].get_data()
    midpoints = (line_x[::2] + line_x[1::2]) / 2
    assert line_y[::2] == pytest.approx(tree.predict({"a": midpoints}))
    assert set(tree.model_.tree.threshold[tree.model_.tree.splits]) <= set(line_x)


@pytest.mark.parametrize("leaf_count", [1, 2, 9])
def test_two_columns_give_the_partition_of_the_plane(leaf_count):
    tree = fit_unpruned(X[["a", "b"]], Y).pruned(leaf_count)
    mesh = tree.plot_fit(X, Y).axes[0].collections[0]
    corners = np.asarray(mesh.get_coordinates())
    for fraction in (1e-6, 1 - 1e-6):  # just inside two opposite corners of each cell
        points = fraction * corners[1:, 1:] + (1 - fraction) * corners[:-1, :-1]
        expected = tree.predict(pd.DataFrame(points.reshape(-1, 2), columns=["a", "b"]))
        assert mesh.get_array().ravel().tolist() == expected.tolist()


@pytest.mark.slow
def test_three_columns_give_actual_against_predicted(tmp_path):
    tree = RegressionTree().fit(X, Y)
    (ax,) = tree.plot_fit(X, Y, tmp_path / "fit.svg", title="My $title$").axes
    predictions = tree.predict(X)
    assert np.array_equal(ax.collections[0].get_offsets(), np.c_[predictions, Y])
    text = read_svg_text(tmp_path / "fit.svg")
    rmse = np.sqrt(np.mean((predictions - Y) ** 2))
    assert f"RMSE {rmse:.3g} on these 300 rows" in text
    assert "My $title$" in text
    assert f"On new rows: RMSE {tree.validation_scores_['random']['rmse']:.3g}" in text


def test_calendar_parts_are_evaluated_at_each_date():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=140)})
    y = 10.0 * (days.day.dt.day_of_week >= 5).to_numpy()
    figure = RegressionTree().fit(days, y).plot_fit(days, y)
    assert figure.axes[0].lines[0].get_ydata()[::2].tolist() == y.tolist()


def test_loaded_model_labels_the_categories_of_an_unused_column(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3, 4], "k": ["$a$", "b", None, "b"]})
    y = [0, 0, 9, 9]
    fit_unpruned(table, y).save(tmp_path / "model.json")
    ax = load(tmp_path / "model.json").plot_fit(table, y).axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$a$", "b", "missing"]
