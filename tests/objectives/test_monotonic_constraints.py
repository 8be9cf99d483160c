"""Monotonic constraints under every criterion."""

import re

import numpy as np
import pandas as pd
import pytest
from loss_cases import ALL_CRITERIA, make_criterion_table

from vartree import InputError, RegressionTree


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ALL_CRITERIA)
def test_predictions_are_monotonic_at_every_tree_size(criterion):
    X, y = make_criterion_table(1500, criterion)
    towns = list("gfedcbaz")
    X["town"] = pd.Categorical(X["town"], towns, ordered=True)
    constraints = {"size": 1, "opened": 1, "town": -1, "late": 1}
    grids = {name: np.sort(X[name].dropna().sample(25, random_state=0)) for name in constraints}
    grids["town"] = towns
    estimator = RegressionTree(
        monotonic_cst=constraints, prune=0.0, min_samples_leaf=5, **ALL_CRITERIA[criterion]
    ).fit(X, y)
    assert estimator.get_n_leaves() > 30
    assert not estimator.model_.calendar_parts
    for subtree in (estimator, estimator.pruned(20), estimator.pruned(5)):
        for name, direction in constraints.items():
            curves = [subtree.predict(X[:200].assign(**{name: value})) for value in grids[name]]
            assert (np.diff(curves, axis=0) * direction >= 0).all()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"c": 1}, "no order"),
        ({"X": 1}, "Did you mean 'x'"),
        ([1], "2 columns"),
        ({"x": 2}, "1, 0 or -1"),
    ],
)
def test_invalid_constraints_raise_input_error(constraints, message):
    X = {"x": [1, 2, 3], "c": list("abc")}
    with pytest.raises(InputError, match=message):
        RegressionTree(monotonic_cst=constraints).fit(X, [1, 2, 3])


def test_steps_marks_candidates_that_violate_the_constraint():
    X, y = {"x": [1, 2, 3, 4], "z": [4, 3, 2, 1]}, [9, 1, 2, 6]
    estimator = RegressionTree(prune=None, monotonic_cst={"x": 1}).fit({"x": X["x"]}, y)
    text = estimator.steps(X, y).to_text()
    assert re.search(r"x ≤ 1.5 .* violates constraint\n.*\n.*x ≤ 3.5 .* best", text)


def test_steps_reports_a_column_whose_candidates_all_violate_the_constraint():
    X, y = {"x": [1, 2, 3, 4], "z": [4, 3, 2, 1]}, [4, 3, 2, 1]
    text = RegressionTree(prune=None, monotonic_cst=[1, 0]).fit(X, y).steps(X, y).to_text()
    assert "No cut of this column is allowed" in text.replace("\n", " ")
    assert "Split on z" in text
