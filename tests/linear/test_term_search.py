"""The terms and splits that the search selects, and the constraints that it respects."""

import numpy as np
import pandas as pd
import pytest
from linear_cases import (
    compute_rmse,
    make_additive_table,
    make_interaction_table,
    make_linear_estimator,
)
from tree_helpers import make_shop_table

from vartree import RegressionTree


def test_selects_only_informative_terms_with_least_squares_coefficients():
    X, y = make_additive_table()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    (formula,) = make_linear_estimator().fit(X, y, weights).model_.tree.formulas
    inputs = np.c_[X[["Size", "Age"]], np.ones(len(y))]
    expected = np.linalg.lstsq(inputs * weights[:, None] ** 0.5, y * weights**0.5)[0]
    assert [term.coefficient for term in formula.terms] == pytest.approx(expected[:2], rel=0.01)


@pytest.mark.parametrize("criterion", ["variance", "sdr"])
def test_splits_on_slope_change_rather_than_mean_change(criterion):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 3))
    y = 20 * X[:, 0] + np.where(X[:, 2] > 0.3, 5, -5) * X[:, 1] + rng.normal(0, 0.3, 1500)
    tree = make_linear_estimator(criterion=criterion, prune="1se").fit(X, y).model_.tree
    assert len(tree.leaves) == 2
    assert tree.column[0] == 2
    assert tree.threshold[0] == pytest.approx(0.3, abs=0.01)


def test_finds_difference_of_correlated_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)) * 20 + rng.normal(size=(300, 6))
    y = X[:, 1] - X[:, 4] + rng.normal(0, 0.1, 300)
    assert make_linear_estimator().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.98


def test_finds_hinge_and_its_knot():
    X, _ = make_additive_table()
    noise = np.random.default_rng(1).normal(0, 3000, len(X))
    y = 500 * np.maximum(X["Size"].to_numpy() - 2000, 0) + noise - 1e5
    (formula,) = make_linear_estimator().fit(X, y).model_.tree.formulas
    assert formula.terms[0].hinge == "above"
    assert formula.terms[0].origin == pytest.approx(2000, abs=60)


@pytest.mark.slow
def test_linear_leaves_have_fewer_terms_and_lower_error_than_means():
    train, test = make_shop_table(2500), make_shop_table(2500, seed=1)
    linear = make_linear_estimator().fit(train, train["y"])
    means = RegressionTree(leaves="mean").fit(train, train["y"])
    assert compute_rmse(linear, test, test["y"]) < 0.92 * compute_rmse(means, test, test["y"])
    assert linear.get_n_terms() < means.get_n_terms() / 2
    for estimator in (linear, linear.pruned(1)):
        lower, upper = estimator.predict_interval(test).T
        assert 0.87 < np.mean((lower <= test["y"]) & (test["y"] <= upper)) < 0.94


def test_target_outlier_does_not_distort_slopes():
    X, y = make_additive_table()
    y[X["Size"].idxmax()] = 1e8
    formula = make_linear_estimator(prune=None, max_depth=1).fit(X, y).model_.tree.formulas[0]
    assert [term.coefficient for term in formula.terms] == pytest.approx([87.5, -310], rel=0.05)


def test_large_target_offset_does_not_change_slopes():
    X, y = make_additive_table()

    def fit_coefficients(offset):
        (formula,) = make_linear_estimator(link="identity").fit(X, y + offset).model_.tree.formulas
        return [term.coefficient for term in formula.terms]

    assert fit_coefficients(1e13) == pytest.approx(fit_coefficients(0), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("seed", range(4))
def test_monotonic_constraints_hold_on_non_monotonic_data(seed, link):
    rng = np.random.default_rng(seed)
    levels = list("abcdef")
    X = pd.DataFrame(rng.uniform(1, 9, (1500, 3)), columns=["up", "down", "free"])
    X["grade"] = pd.Categorical(rng.choice(levels, 1500), levels, ordered=True)
    y = 30 + X.up * (X.free - 3) / 2 + 3 * np.sin(X.up) - X.down + 2 * np.cos(2 * X.down)
    y += np.array([0, 3, 1, 5, 4, 8])[X.grade.cat.codes] + rng.normal(0, 0.3, 1500)
    constraints = {"up": 1, "down": -1, "grade": 1}
    fitted = make_linear_estimator(link=link, monotonic_cst=constraints, cv=2).fit(X, y)
    grids = {"up": np.linspace(-5, 15, 60), "down": np.linspace(-5, 15, 60), "grade": levels}
    for estimator in (fitted, fitted.pruned(1)):
        for name, sign in constraints.items():
            curves = [estimator.predict(X[:200].assign(**{name: value})) for value in grids[name]]
            assert (sign * np.diff(curves, axis=0)).min() >= 0
            assert np.ptp(curves, axis=0).max() > 1


@pytest.mark.slow
@pytest.mark.parametrize("max_terms", [1, 2, 5, 9, 23])
@pytest.mark.parametrize("prune", ["auto", None])
def test_term_count_approaches_but_never_exceeds_max_terms(max_terms, prune):
    table = make_shop_table(2500)
    fitted = make_linear_estimator(max_terms=max_terms, prune=prune).fit(table, table["y"])
    assert 0.7 * max_terms <= fitted.get_n_terms() <= max_terms


@pytest.mark.filterwarnings("ignore:.*min_coef_variation:vartree.DataWarning")
@pytest.mark.parametrize(
    "params",
    [{"min_impurity_decrease": 1e9}, {"min_samples_leaf": 1001}, {"min_coef_variation": 5}],
)
def test_stopping_rules_prevent_splits(params):
    fitted = make_linear_estimator(prune=None, **params).fit(*make_interaction_table())
    assert fitted.get_n_leaves() == 1


@pytest.mark.slow
def test_gamma_fit_does_not_diverge_on_rows_whose_size_is_mistyped():
    rng = np.random.default_rng(0)
    X = rng.uniform(4, 9, (8000, 1)) + rng.normal(0, 0.02, (8000, 3))
    y = X.mean(axis=1) ** 5 * rng.gamma(100, 0.01, len(X))
    X[y.argsort()[-400::40]] = 0
    fitted = make_linear_estimator(criterion="gamma", prune=None).fit(X, y)
    ratios = (fitted.predict(X) / y)[X[:, 0] > 0]
    assert np.median(abs(ratios - 1)) < 0.1
    assert ratios.min() > 0.4
