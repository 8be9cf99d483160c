"""`refit`."""

import numpy as np
import pytest
from model_variants import (
    check_all_outputs,
    check_monotonic_constraints,
    compute_rmse,
    fit_variant,
    get_node_mask,
    get_selected_row,
    make_policy_table,
    parametrize_variants,
)

from vartree import DataWarning, RegressionTree
from vartree.model.conditions import get_node_conditions
from vartree.objectives import get_objective


@pytest.mark.slow
@parametrize_variants
def test_refit_keeps_the_conditions_and_updates_values_and_intervals(variant, tmp_path):
    X, y = make_policy_table(2500, seed=1)
    X_test, y_test = make_policy_table(4000, seed=2)
    tree = fit_variant(variant)
    refitted = tree.refit(X, 2 * y)
    assert get_node_conditions(refitted.model_) == get_node_conditions(tree.model_)
    assert refitted.model_.tree.row_count[0] == 2500
    if variant in ("variance", "multiway", "poisson", "gamma"):
        leaf_means = (2 * y).groupby(tree.apply(X)).transform("mean")
        assert refitted.predict(X) == pytest.approx(leaf_means)
    assert compute_rmse(refitted, X_test, 2 * y_test) < 2.04 * compute_rmse(tree, X_test, y_test)

    evaluation = refitted.evaluate(X_test, 2 * y_test)
    assert 0.86 < evaluation.coverage < 0.94
    loss_name = get_objective(refitted.model_.settings).loss_name
    (errors,) = (row for row in evaluation.errors if row["measure"] == loss_name)
    assert errors["cross_validated"] == pytest.approx(errors["new_rows"], rel=0.12)
    check_all_outputs(refitted, X, 2 * y, tmp_path)
    check_monotonic_constraints(tree.refit(X, y.max() + 1 - y), variant)


def test_refitted_coefficients_match_weighted_least_squares():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 9, (800, 2))
    weights = rng.uniform(0.2, 3, 800)
    y = X @ [1, 5] + rng.normal(size=800)
    tree = RegressionTree(leaves="linear").fit(X, X @ [3, -2])
    design = np.c_[X, np.ones(800)]
    coefficients = np.linalg.lstsq(design * weights[:, None] ** 0.5, y * weights**0.5)[0]
    assert tree.refit(X, y, weights).predict(X) == pytest.approx(design @ coefficients, abs=0.05)


def test_refit_on_the_training_rows_does_not_understate_the_error():
    tree = fit_variant("variance", prune=0.02, min_samples_leaf=3)
    original_row = get_selected_row(tree)
    refitted_row = get_selected_row(tree.refit(*make_policy_table()))
    assert original_row["train_rmse"] < 0.8 * original_row["cv_rmse"]
    assert refitted_row["cv_rmse"] == pytest.approx(original_row["cv_rmse"], rel=0.01)


@pytest.mark.slow
@parametrize_variants
def test_empty_leaf_keeps_its_value_and_is_reported(variant, tmp_path):
    X, y = make_policy_table(seed=1)
    tree = fit_variant(variant, first_split="town", date_parts=None)
    is_omitted = get_node_mask(tree, X, 1)
    empty_leaf = tree.apply(X)[is_omitted][0]
    with pytest.warns(DataWarning, match=rf"Lea(f|ves) .*\b{empty_leaf}\b.* no rows"):
        refitted = tree.refit(X[~is_omitted], y[~is_omitted])
    predictions = refitted.predict(X[is_omitted])
    expected = tree.predict(X[is_omitted])
    if not refitted.model_.tree.is_linear and variant != "monotonic":
        assert predictions.tolist() == expected.tolist()
    assert predictions == pytest.approx(expected, rel=0.5)
    loaded = check_all_outputs(refitted, X[~is_omitted], y[~is_omitted], tmp_path)
    assert "got no rows" in loaded.to_text()
    assert refitted.plot().axes
    assert refitted.evaluate(X, y).moved


def test_refitted_poisson_rate_is_positive():
    X, y = make_policy_table()
    refitted = fit_variant("poisson").refit(X, y.where(X.age > 50, 0))
    assert refitted.predict(X).min() > 0
