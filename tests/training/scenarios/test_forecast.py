import numpy as np
import pandas as pd
import pytest
from dependent_rows import compute_rmse, compute_widths, find_covered_rows, make_series

import vartree
from vartree import RegressionTree


@pytest.mark.parametrize("pattern", ["trend", "random walk", "yearly"])
@pytest.mark.slow
def test_stated_error_and_coverage_hold_on_later_rows(pattern):
    log_ratios, coverages = [], []
    for seed in range(12 if pattern == "random walk" else 2):
        X, y, later_X, later_y = make_series(pattern, seed)
        tree = RegressionTree().fit(X, y)
        stated = tree.validation_scores_["future"]
        assert stated["column"] == "day"
        log_ratios.append(np.log(stated["rmse"] / compute_rmse(tree, later_X, later_y)))
        coverages.append(find_covered_rows(tree, later_X, later_y).mean())
    assert abs(np.mean(log_ratios)) < np.log(1.35)
    assert np.mean(coverages) > 0.82


def test_error_and_width_grow_with_the_horizon():
    X, y, later_X, _ = make_series("trend")
    tree = RegressionTree().fit(X, y)
    assert list(tree.validation_scores_) == ["future", "random"]
    near, far = tree.validation_scores_["future"]["horizons"]
    assert near["to"] < 31 < far["from"] < far["to"] == 250
    assert far["rmse"] > 3 * near["rmse"]
    widths = compute_widths(tree, later_X.assign(x=0.5))
    assert (np.diff(widths) >= 0).all()
    assert widths[-1] > 3 * widths[0]
    assert compute_widths(tree, X).mean() < 8


def test_integer_years_are_times():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": np.repeat(np.arange(1990, 2015), 30), "x": rng.random(750)})
    y = 2.0 * (X["year"] - 1990) + rng.normal(0, 2, 750)
    is_earlier = X["year"] < 2010
    tree = RegressionTree().fit(X[is_earlier], y[is_earlier])
    real_rmse = compute_rmse(tree, X[~is_earlier], y[~is_earlier])
    assert tree.validation_scores_["future"]["rmse"] == pytest.approx(real_rmse, rel=0.2)
    assert find_covered_rows(tree, X[~is_earlier], y[~is_earlier]).mean() > 0.85


def test_year_of_construction_is_not_the_time_if_there_is_a_date_of_sale():
    X, _, _, _ = make_series("trend")
    rng = np.random.default_rng(0)
    X = X.assign(built=rng.integers(1900, 2020, len(X)))
    tree = RegressionTree().fit(X, 20.0 * (X["built"] > 1980) + rng.normal(0, 5, len(X)))
    assert tree.model_.required_indices == [2]
    assert tree.validation_scores_["future"]["column"] == "day"


def test_measurements_in_the_range_of_years_are_not_times():
    rng = np.random.default_rng(0)
    weights = rng.uniform(1800, 2000, (300, 1))
    tree = RegressionTree().fit(weights, weights[:, 0] + rng.normal(0, 30, 300))
    assert list(tree.validation_scores_) == ["random"]


def make_temperatures():
    days = pd.date_range("2012-01-01", "2021-12-31")
    rng = np.random.default_rng(0)
    weather = np.convolve(rng.normal(size=len(days)), 0.9 ** np.arange(50))[: len(days)]
    y = -8 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365.25) + weather
    X = pd.DataFrame({"day": days})
    return X[:-365], y[:-365], X[-365:], y[-365:]


@pytest.mark.slow
def test_tree_from_time_ordered_folds_is_kept_if_it_forecasts_better():
    X, y, later_X, later_y = make_temperatures()
    automatic = RegressionTree().fit(X, y)
    assert automatic.model_.validation.is_time_order_automatic
    assert "selected on time-ordered folds" in automatic.to_text()
    assert compute_rmse(automatic, later_X, later_y) < 3.5

    shuffled = RegressionTree(cv=5).fit(X, y)
    assert shuffled.model_.validation.scheme == "shuffled"
    assert compute_rmse(shuffled, later_X, later_y) > 6
    assert shuffled.validation_scores_["future"]["rmse"] > 5


@pytest.mark.slow
def test_alpha_from_the_table_of_time_ordered_folds_gives_that_tree():
    X, y, _, _ = make_temperatures()
    for row in RegressionTree().fit(X, y).pruning_table_[:6]:
        tree = RegressionTree(prune=row["alpha"]).fit(X, y)
        assert tree.get_n_leaves() == row["leaves"]
        assert tree.validation_scores_["future"]["rmse"] == pytest.approx(row["cv_rmse"])


def test_times_need_not_be_a_column():
    X, y, later_X, _ = make_series("trend")
    as_column = RegressionTree().fit(X, y, times=X["day"])
    assert as_column.model_.validation.scheme == "time-ordered"
    assert list(as_column.validation_scores_) == ["future", "random"]
    separate = RegressionTree().fit(X[["x"]], y, times=X["day"])
    assert separate.validation_scores_["future"]["column"] == "day"
    # Every row then counts as a later one.
    assert compute_widths(separate, X).mean() == pytest.approx(
        compute_widths(separate, later_X).mean(), rel=0.1
    )


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["a"] * 30, "numbers or dates"),
        ([1.0] * 29, "30 values"),
        ([*range(29), None], "missing"),
        ([7] * 30, "same time"),
    ],
)
def test_invalid_times_are_rejected(times, message):
    with pytest.raises(ValueError, match=message):
        RegressionTree().fit(np.arange(30.0)[:, None] / 7, np.arange(30.0) % 4, times=times)


def test_baseline_is_seasonal_naive_where_that_is_harder_to_beat():
    X, y, _, _ = make_series("weekly")
    tree = RegressionTree().fit(X, y)
    errors = []
    for start in (500, 575, 650, 725, 800):
        held_out = y[start : start + 250]
        errors += list(held_out - np.resize(y[start - 7 : start], len(held_out)))
    expected = np.sqrt(np.mean(np.square(errors)))
    future = tree.validation_scores_["future"]
    assert (
        future["baseline_rmse"]
        <= expected * (1 + 1e-9)
        < tree.validation_scores_["random"]["baseline_rmse"]
    )
    assert future["baseline_rmse"] > 0.8 * expected


@pytest.mark.parametrize("link", ["identity", "log"])
def test_linear_trend_continues_past_the_training_dates(link, tmp_path):
    X, _, later_X, _ = make_series("trend")
    days = np.arange(1250)
    signal = 100 + days if link == "identity" else 100 * np.exp(days / 500)
    y = signal + np.random.default_rng(0).normal(0, 20, 1250)
    RegressionTree(leaves="linear", link=link).fit(X[["day"]], y[:1000]).save(tmp_path / "m.json")
    tree = vartree.load(tmp_path / "m.json")
    assert tree.predict(later_X) == pytest.approx(signal[1000:], rel=0.02)
    real_rmse = compute_rmse(tree, later_X, y[1000:])
    assert tree.validation_scores_["future"]["rmse"] == pytest.approx(real_rmse, rel=0.25)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_linear_leaves_do_not_extrapolate_the_end_of_a_random_walk(seed):
    X, y, _, _ = make_series("random walk", seed)
    tree = RegressionTree(leaves="linear", max_terms=25).fit(X, y)
    mondays = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2029-01-01"]), "x": 0.5})
    first, second = tree.predict(mondays)
    assert abs(second - first) < y.std() / 2
    assert abs(second - y[-20:].mean()) < 2 * y.std()


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize("typo", ["2202-03-01", "9999-12-31"])
@pytest.mark.slow
def test_mistyped_date_does_not_end_the_training_period(typo, leaves):
    X, y, later_X, later_y = make_series("trend")
    X = X.astype({"day": "datetime64[us]"})
    X.loc[700, "day"] = pd.Timestamp(typo)
    tree = RegressionTree(leaves=leaves).fit(X, y)
    assert tree.validation_scores_["future"]["horizons"][-1]["to"] < 260
    assert find_covered_rows(tree, later_X, later_y).mean() > 0.8
    if leaves == "linear":
        assert compute_rmse(tree, later_X, later_y) < 2


def test_pruned_copy_states_its_own_errors():
    X, y, later_X, later_y = make_series("trend")
    tree = RegressionTree().fit(X, y)
    stump = tree.pruned(2)
    assert (
        stump.validation_scores_["future"]["rmse"] > 1.5 * tree.validation_scores_["future"]["rmse"]
    )
    assert stump.validation_scores_["future"]["horizons"] == []
    assert find_covered_rows(stump, later_X, later_y).mean() > 0.8


def test_refit_keeps_wide_intervals_for_later_rows_but_states_no_error_for_them():
    X, y, later_X, later_y = make_series("trend")
    refitted = RegressionTree().fit(X, y).refit(X, y)
    assert list(refitted.validation_scores_) == ["random"]
    assert find_covered_rows(refitted, later_X, later_y).mean() > 0.85
