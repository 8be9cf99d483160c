"""The equations and explanations in a worked calculation."""

import json

import numpy as np
import pytest
from steps_helpers import MEALS_PARAMS, fit_and_compute_steps, format_unwrapped, load_example

from vartree import RegressionTree


def test_equations_are_expanded_for_a_small_node():
    text = format_unwrapped(fit_and_compute_steps(*load_example("houses")))
    assert "mean = (30 + 40 + 50 + 65 + 80) / 5 = 53" in text
    assert "3/5 × 66.6667 + 2/5 × 56.25 = 62.5 reduction = 316 − 62.5 = 253.5" in text


def test_answer_key_has_the_data_preview_and_every_node():
    X, y = load_example("houses")
    steps = RegressionTree(prune=None).fit(X, y).steps(X, y, node="all", measure="sse")
    assert [analysis.node for analysis in steps.nodes] == [0, 1, 3, 4, 7, 8, 2, 5, 6]
    assert json.loads(steps.to_json())["table"]["rows"][1] == ["2", "1,000", "40"]
    assert "total SSE = 200 + 112.5 = 312.5" in steps.to_text()
    assert "1{,}580 - 312.5 = 1{,}267.5" in steps.to_latex()


def test_large_node_has_no_data_preview():
    X = np.linspace(0, 1, 600)[:, None]
    assert fit_and_compute_steps(X, X[:, 0]).table is None


@pytest.mark.parametrize(
    ("params", "node", "expected_text"),
    [
        ({}, 3, "One row cannot be split"),
        ({"max_depth": 1}, 1, "at depth 1, and max_depth = 1"),
        ({"min_samples_split": 4}, 1, "has 3 rows, under min_samples_split = 4"),
        ({"min_samples_leaf": 2}, 1, "min_samples_leaf = 2 need 4 rows"),
        ({"min_coef_variation": 0.15}, 2, "CV of 10.34% is below min_coef_variation = 15%"),
        ({"min_impurity_decrease": 25}, 2, "0.4 × 56.25 = 22.5 That is below min_impurity"),
        ({"max_leaf_nodes": 2}, 1, "0.6 × 50 = 30 The budget of max_leaf_nodes = 2"),
        ({"prune": 100.0}, 2, "mean squared error by at most alpha = 30 for each leaf"),
    ],
)
def test_leaf_states_its_stop_reason(params, node, expected_text):
    steps = fit_and_compute_steps(*load_example("houses"), node, **params)
    assert expected_text in format_unwrapped(steps)


def test_leaf_states_that_the_sample_sd_would_not_stop():
    X, y = [[1], [2]], [91, 109]
    steps = RegressionTree(prune=None, min_coef_variation=0.1).fit(X, y).steps(X, y, ddof=1)
    text = format_unwrapped(steps)
    assert "/ (2 − 1) = 162" in text
    assert "CV of 12.73% is not below" in text


def test_ties_and_unsplittable_columns_are_reported():
    steps = fit_and_compute_steps({"a": [1, 2, 3], "b": [3, 2, 1], "c": [7, 7, 7]}, [0, 1, 0])
    [analysis] = steps.nodes
    assert [column.is_tied for column in analysis.ranking] == [False, True]
    assert analysis.unsplittable_columns == ("c",)
    text = format_unwrapped(steps)
    assert "tie among 2, which goes to the lowest threshold" in text
    assert "ties with b" in text
    assert "two different values: c" in text


def test_splits_that_exceed_the_leaf_budget_are_reported():
    steps = fit_and_compute_steps(*load_example("meals"), max_leaf_nodes=2, **MEALS_PARAMS)
    text = format_unwrapped(steps)
    assert "Split on Packed" in text
    assert "Meal Type, Spicy would rank higher" in text


def test_high_cardinality_columns_are_penalized_or_eliminated():
    rng = np.random.default_rng(0)
    areas = rng.integers(0, 12, 400)
    X = {
        "id": [f"r{row}" for row in range(400)],
        "area": [f"a{area}" for area in areas],
        "x": rng.random(400),
    }
    steps = fit_and_compute_steps(X, areas % 3 + rng.normal(size=400), prune="auto")
    area_column, numeric_column = steps.nodes[0].ranking
    assert (area_column.name, numeric_column.name) == ("area", "x")
    assert 0.8 < area_column.penalty_factor < 1
    assert numeric_column.penalty_factor == 1
    text = format_unwrapped(steps)
    assert "with no gain on held-out rows: id." in text
    assert "best 5 of 399 candidates" in text
