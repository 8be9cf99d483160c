"""The rows, confidence intervals and importances of effects."""

import numpy as np
import pandas as pd
import pytest
from linear_cases import make_linear_estimator


def get_entries(fitted, column):
    return {row["value"]: row for row in fitted.get_effects() if row["column"] == column}


def test_rows_and_interval_of_a_level_match_a_two_sample_comparison():
    rng = np.random.default_rng(0)
    is_rare = np.arange(1000) < 200
    y = 3 * is_rare + rng.normal(size=1000)
    X = pd.DataFrame({"kind": np.where(is_rare, "rare", "common")})
    entries = get_entries(make_linear_estimator().fit(X, y), "kind")
    assert [entries[kind]["rows"] for kind in ("common", "rare")] == [800, 200]
    difference = y[is_rare].mean() - y[~is_rare].mean()
    margin = 1.96 * np.sqrt(1 / 200 + 1 / 800) * np.std(y - 3 * is_rare)
    actual = [entries["rare"][key] for key in ("ci_low", "effect", "ci_high")]
    assert actual == pytest.approx([difference - margin, difference, difference + margin], abs=0.02)


def test_interval_of_a_relativity_follows_from_its_events():
    rng = np.random.default_rng(0)
    is_urban, exposure = rng.random(20_000) < 0.3, rng.uniform(0.5, 1, 20_000)
    claims = rng.poisson(exposure * np.where(is_urban, 0.2, 0.1))
    X = pd.DataFrame({"zone": np.where(is_urban, "urban", "rural")})
    fitted = make_linear_estimator(criterion="poisson").fit(X, claims, exposure=exposure)
    urban = get_entries(fitted, "zone")["urban"]
    expected = 2 * 1.96 * np.sqrt(1 / claims[is_urban].sum() + 1 / claims[~is_urban].sum())
    assert np.log(urban["ci_high"] / urban["ci_low"]) == pytest.approx(expected, rel=0.1)


def test_rare_flag_with_an_extreme_factor_has_the_importance_of_its_loss():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"warmth": rng.normal(size=4000), "closed": rng.random(4000) < 0.03})
    y = rng.poisson(100 * np.exp(0.8 * X.warmth) * ~X.closed)
    importances = make_linear_estimator(link="log").fit(X, y).feature_importances_
    assert 0.01 < importances[1] < 0.15
