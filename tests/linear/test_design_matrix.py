"""Encoding columns of every kind and scale, independently of row order."""

import numpy as np
import pandas as pd
import pytest
from linear_cases import make_additive_table, make_linear_estimator
from tree_helpers import make_shop_table

PERTURBATIONS = {
    "collinear": lambda X: X.assign(Copy=X["Size"] * 0.0929, Sum=X["Size"] + X["Age"], One=1.0),
    "badly scaled": lambda X: X.assign(Size=X["Size"] * 1e-12, Age=X["Age"] + 1e12),
    "infinite": lambda X: X.assign(Size=X["Size"].mask(X["Size"] > 2980, np.inf)),
    "outlier": lambda X: X.assign(Size=X["Size"].mask(X.index == 7, 1e9)),
    "missing": lambda X: X.assign(Age=X["Age"].mask(X.index % 40 == 0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("perturb_table", PERTURBATIONS.values(), ids=PERTURBATIONS)
def test_perturbed_columns_keep_median_error_low(perturb_table):
    X, y = make_additive_table()
    X_test, expected = make_additive_table(seed=1, noise_sd=0)
    fitted = make_linear_estimator().fit(perturb_table(X), y)
    errors = fitted.predict(perturb_table(X_test)) - expected
    assert np.isfinite(errors).all()
    assert np.median(abs(errors)) < 2000


def test_calendar_parts_and_ordered_categories_get_terms():
    rng = np.random.default_rng(0)
    levels = ["Poor", "Fair", "Good", "Fine"]
    X = pd.DataFrame({"Date": pd.date_range("2020-01-01", periods=900)})
    states = rng.choice(levels, 900, p=[0.4, 0.3, 0.2, 0.1])
    X["State"] = pd.Categorical(states, levels, ordered=True)
    y = np.arange(900) / 90 - 5 * (X.Date.dt.day_of_week > 4) + 3 * (X.State >= "Good")
    text = make_linear_estimator().fit(X, y + rng.normal(0, 0.1, 900)).to_text()
    for part in ("Sat, Sun", "Good, Fine", "Date (curve)", "later rows (by Date)"):
        assert part in text


@pytest.mark.slow
@pytest.mark.parametrize("link", ["identity", "log"])
def test_fit_is_invariant_to_row_order_and_thread_count(link):
    row_count = 12_000
    rng = np.random.default_rng(0)
    table = make_shop_table(row_count)
    X, y = table.drop(columns="y"), abs(table["y"].to_numpy())
    weights = rng.integers(1, 4, row_count)

    def fit_and_format(order, n_jobs):
        folds = order % 2
        cv = [(folds == fold, folds != fold) for fold in (0, 1)]
        estimator = make_linear_estimator(link=link, cv=cv, n_jobs=n_jobs, max_terms=20)
        return estimator.fit(X.iloc[order], y[order], weights[order]).get_effects()

    expected = fit_and_format(np.arange(row_count), n_jobs=1)
    assert fit_and_format(rng.permutation(row_count), n_jobs=2) == expected
