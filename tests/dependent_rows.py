"""Simulated tables whose rows depend on one another, and measurements of a tree on them."""

import numpy as np
import pandas as pd

DAY_COUNT = 1000


def make_series(pattern, seed=0):
    """Return X and y for `DAY_COUNT` training days, then X and y for the next quarter as many."""
    rng = np.random.default_rng(seed)
    days = np.arange(DAY_COUNT * 5 // 4)
    X = pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=len(days)), "x": rng.random(len(days))}
    )
    signals = {
        "trend": 0.05 * days,
        "random walk": rng.normal(size=len(days)).cumsum(),
        "yearly": 8 * np.sin(2 * np.pi * days / 365.25),
        "weekly": 10.0 * (days % 7 == 3),
    }
    y = signals[pattern] + 5 * X["x"].to_numpy() + rng.normal(size=len(days))
    return X[:DAY_COUNT], y[:DAY_COUNT], X[DAY_COUNT:], y[DAY_COUNT:]


def make_customers(seed=0, first_id=0, customer_count=200, visit_count=8):
    """Return X and y. Each seed draws other visits, but a customer's own traits stay the same."""
    traits = np.random.default_rng(first_id)
    ids = np.repeat(np.arange(customer_count), visit_count)
    effects = traits.normal(0, 8, customer_count)[ids]
    rng = np.random.default_rng([seed, first_id, 1])
    X = pd.DataFrame(
        {
            "age": traits.integers(20, 80, customer_count)[ids],
            "income": traits.normal(50, 10, customer_count).round(3)[ids],
            "customer": [f"c{first_id + index}" for index in ids],
            "x": rng.random(len(ids)),
        }
    )
    return X, effects + 5 * X["x"].to_numpy() + rng.normal(size=len(ids))


def compute_rmse(tree, X, y):
    return np.sqrt(np.mean((tree.predict(X) - y) ** 2))


def find_covered_rows(tree, X, y, **options):
    lower, upper = tree.predict_interval(X, **options).T
    return (lower <= y) & (y <= upper)


def compute_widths(tree, X, **options):
    return np.diff(tree.predict_interval(X, **options))[:, 0]
