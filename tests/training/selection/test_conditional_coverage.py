"""Intervals must hold for each kind of row, and not only on average."""

import numpy as np
import pandas as pd
import pytest
from dependent_rows import compute_widths, find_covered_rows

from vartree import RegressionTree

ROW_COUNT = 5000
TRAIN, TEST = slice(ROW_COUNT), slice(ROW_COUNT, None)
OPTIONS = [{}, {"leaves": "linear"}, {"criterion": "poisson"}]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return rng.random((2 * ROW_COUNT, 3))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.slow
def test_zero_inflated_target_is_covered_in_every_decile(options, X, rng):
    y = (rng.random(len(X)) < 0.02 + 0.9 * X[:, 0] ** 2) * rng.gamma(8, 10 + 20 * X[:, 1])
    tree = RegressionTree(**options).fit(X[TRAIN], y[TRAIN])
    is_covered = find_covered_rows(tree, X[TEST], y[TEST])
    deciles = np.split(tree.predict(X[TEST]).argsort(), 10)
    assert min(is_covered[rows].mean() for rows in deciles) > 0.84
    assert is_covered.mean() < 0.97


def test_bands_follow_errors_that_no_power_of_the_prediction_describes(X, rng):
    noise_sd = np.where(abs(X[:, 0] - 0.5) < 0.1, 5.0, 0.5)
    y = 100 * (X[:, 0] - 0.5) + noise_sd * rng.normal(size=len(X))
    with pytest.warns(UserWarning, match="leakage"):
        tree = RegressionTree(leaves="linear").fit(X[TRAIN], y[TRAIN])
    is_covered = find_covered_rows(tree, X[TEST], y[TEST])
    for sd in (0.5, 5.0):
        assert 0.8 < is_covered[noise_sd[TEST] == sd].mean() < 0.96


@pytest.mark.parametrize("options", OPTIONS)
def test_rare_events_are_covered_in_the_riskiest_rows(options, X, rng):
    is_risky = X[:, 0] > 0.98
    y = rng.poisson(0.01 + 0.7 * is_risky)
    tree = RegressionTree(**options).fit(X[TRAIN], y[TRAIN])
    assert find_covered_rows(tree, X[TEST], y[TEST])[is_risky[TEST]].mean() > 0.88


@pytest.mark.parametrize("criterion", ["poisson", "variance", "gamma"])
def test_coverage_holds_at_every_exposure(criterion, X, rng):
    exposure = rng.choice([0.1, 1.0, 20.0], len(X))
    rates = 1 + 3 * (X[:, 0] > 0.5)
    y = rng.gamma(10 * exposure, rates) if criterion == "gamma" else rng.poisson(rates * exposure)
    tree = RegressionTree(criterion=criterion).fit(X[TRAIN], y[TRAIN], exposure=exposure[TRAIN])
    is_covered = find_covered_rows(tree, X[TEST], (y / exposure)[TEST], exposure=exposure[TEST])
    for value in (0.1, 1.0):
        assert is_covered[exposure[TEST] == value].mean() > 0.86
    assert 0.86 < is_covered[exposure[TEST] == 20].mean() < 0.95
    at_mean = compute_widths(tree, X[:9], exposure=exposure[TRAIN].mean())
    assert compute_widths(tree, X[:9]) == pytest.approx(at_mean)


def test_exposure_is_rejected_if_the_fit_had_none(X, rng):
    tree = RegressionTree().fit(X[:100], rng.normal(size=100))
    with pytest.raises(ValueError, match="without an exposure"):
        tree.predict_interval(X[:5], exposure=2.0)


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize("change", [{"size": np.nan}, {"type": "new"}, {"type": None}])
@pytest.mark.slow
def test_values_that_training_never_had_are_covered(change, leaves, X, rng):
    frame = pd.DataFrame({"size": X[:, 0], "type": rng.choice(list("abcde"), len(X))})
    effects = frame["type"].map({"a": 0, "b": 3, "c": 6, "d": -3, "e": 9}).to_numpy()
    y = 10 * X[:, 0] + effects + rng.normal(size=len(X))
    tree = RegressionTree(leaves=leaves).fit(frame[TRAIN], y[TRAIN])
    with pytest.warns(UserWarning, match=next(iter(change))):
        is_covered = find_covered_rows(tree, frame[TEST].assign(**change), y[TEST])
    assert 0.84 < is_covered.mean() < 0.97
