"""Which effects the search finds, and which it must not find."""

import numpy as np
import pandas as pd
import pytest
from linear_cases import compute_rmse, make_additive_table, make_linear_estimator

from vartree import InputError, RegressionTree


def list_columns(fitted):
    return {row["column"] for row in fitted.get_effects()}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_each_term_adds_one_group_of_enough_rows(seed):
    rng = np.random.default_rng(seed)
    codes = rng.geometric(0.12, 2000)
    y = rng.normal(0, 3, codes.max() + 1)[codes] + rng.normal(size=len(codes))
    fitted = make_linear_estimator(max_terms=10).fit(pd.DataFrame({"zone": codes.astype(str)}), y)
    group_rows = pd.DataFrame(fitted.get_effects()).groupby("effect")["rows"].sum()
    group_rows = group_rows[group_rows > 0]
    assert 5 < len(group_rows) <= fitted.get_n_terms()
    assert group_rows.min() >= 10


@pytest.mark.slow
@pytest.mark.parametrize("link", ["identity", "log"])
def test_few_outliers_get_no_term_and_are_named(link):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(1, 3, 2000), "basement": rng.gamma(4, 0.25, 2000)})
    y = 100 * X.area.to_numpy() + rng.normal(0, 10, 2000)
    X.iloc[:3], y[:3] = [[3, 3.4], [3, 3.5], [3, 3.6]], 100
    fitted = make_linear_estimator(link=link).fit(X, y)
    assert fitted.predict(X[:3]) == pytest.approx(300, rel=0.1)
    assert {row.location.split()[1] for row in fitted.model_.worst_rows} == {"1", "2", "3"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_weak_factor_of_rare_events_is_found(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((45_000, 4)), columns=list("abcd"))
    X["young"] = rng.random(len(X)) < 0.3
    claims = rng.poisson(np.where(X.young, 0.033, 0.02))
    assert "young" in list_columns(make_linear_estimator(criterion="poisson").fit(X, claims))


@pytest.mark.slow
def test_unpruned_fit_has_the_most_terms():
    X, y = make_additive_table(noise_sd=30_000)
    counts = [
        make_linear_estimator(prune=rule, link="identity").fit(X, y).get_n_terms()
        for rule in (None, "min")
    ]
    assert counts[0] >= counts[1]


@pytest.mark.slow
def test_thousands_of_categories_do_as_well_as_with_mean_leaves():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 4000, 50_000)
    X = pd.DataFrame({"postcode": np.char.add("p", codes.astype(str)), "x": rng.random(len(codes))})
    y = rng.normal(0, 3, 4000)[codes] + 3 * X.x.to_numpy() + rng.normal(size=len(codes))
    linear, mean = (
        compute_rmse(estimator.fit(X[:40_000], y[:40_000]), X[40_000:], y[40_000:])
        for estimator in (make_linear_estimator(link="identity"), RegressionTree())
    )
    assert linear < mean


@pytest.mark.slow
def test_default_stops_at_100_terms_and_says_so():
    X = np.random.default_rng(0).normal(size=(1500, 130))
    fitted = make_linear_estimator().fit(X, X.sum(axis=1))
    assert fitted.get_n_terms() == 100
    assert "--max-terms" in fitted.to_text().split("Cross-validated")[-1]


@pytest.mark.parametrize("prune", ["auto", None])
def test_required_features_get_effects_though_they_are_noise(prune):
    X, y = make_additive_table()
    X["Color"] = np.random.default_rng(1).choice(["red", "green", "blue"], len(X))
    fitted = make_linear_estimator(required_features=["Color", 2], max_terms=4, prune=prune).fit(
        X, y
    )
    assert list_columns(fitted) == {"Size", "Noise", "Color"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"required_features": ["Sise"]}, "Size"),
        ({"required_features": "Size"}, "a list of columns"),
        ({"required_features": ["Size", "Age"], "max_terms": 2}, "Raise max_terms"),
        ({"required_features": ["Constant"]}, "'Constant' can have no effect"),
        ({"required_features": ["Size"], "leaves": "mean"}, "needs leaves='linear'"),
        ({"max_depth": 0, "first_split": "Size"}, "max_depth of at least 1"),
    ],
)
def test_impossible_requests_are_refused(params, message):
    X, y = make_additive_table(100)
    with pytest.raises(InputError, match=message):
        RegressionTree(**{"leaves": "linear"} | params).fit(X.assign(Constant=1.0), y)


@pytest.mark.parametrize("prune", ["auto", None])
@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_depth_of_zero_allows_no_split(leaves, prune):
    X, y = make_additive_table(200)
    fitted = RegressionTree(leaves=leaves, max_depth=0, prune=prune).fit(X, y * X.Age)
    assert fitted.get_n_leaves() == 1
    assert (fitted.get_n_terms() > 1) == (leaves == "linear")
