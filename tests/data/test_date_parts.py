"""Date parts as features, and validation on later dates."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_helpers import (
    ALL_DATE_PARTS,
    TRIP_GRADES,
    assert_same_tree,
    make_trips_table,
    make_weekend_target,
    partition_frame,
)

from vartree import InputError, RegressionTree, load
from vartree.data.encoding import EncodingOptions, prepare_dataset
from vartree.training.dask_pipeline import fit_partitions
from vartree.training.parameters import FitParameters
from vartree.training.pipeline import fit_model
from vartree.tree.distributed.dask_collections import make_partition_sources
from vartree.tree.search_strategy import SearchStrategy

pytestmark = pytest.mark.usefixtures("no_cluster")

DAYS = pd.Series(pd.date_range("2018-01-01", periods=1100))
TIMEZONES = [None, "UTC", "+05:45", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"]


def get_date_parts(tree):
    return [column.date_part for column in tree.model_.calendar_parts]


def fit_distributed(frame, boundaries):
    """Fit the column "y" on partitions, without collecting the table in memory."""
    partitioned = partition_frame(frame, boundaries)
    sources = make_partition_sources(partitioned, partitioned["y"], None)
    return fit_partitions(sources, FitParameters(), max_cells=0)


@pytest.mark.slow
@given(st.lists(st.integers(-(2**31), 2**33), min_size=1, max_size=20), st.sampled_from(TIMEZONES))
def test_date_parts_use_local_time(epoch_seconds, timezone):
    series = pd.Series(np.array(epoch_seconds, "M8[s]"))
    if timezone:
        series = series.dt.tz_localize("UTC").dt.tz_convert(timezone)
    datetimes = [timestamp.to_pydatetime() for timestamp in series]
    if timezone:
        datetimes = [value.astimezone(value.tzinfo) for value in datetimes]
    expected = [[time.weekday(), time.month - 1, time.day - 1, time.hour] for time in datetimes]

    inputs = [series, datetimes]
    strings = [value.isoformat() for value in datetimes]
    has_offset_seconds = any(re.search(r"[-+]..:..:", text) for text in strings)
    if not has_offset_seconds:
        inputs.append(strings)
    options = EncodingOptions(date_parts=tuple(ALL_DATE_PARTS))
    for values in inputs:
        table = prepare_dataset({"t": values}, epoch_seconds, options=options).table
        assert np.transpose(table.values[1:]).tolist() == expected


@pytest.mark.parametrize(
    ("dates", "expected_parts"),
    [
        (DAYS, ["weekday", "month"]),
        (DAYS[:365], ["weekday"]),
        (DAYS[::7], ["month"]),
        (pd.date_range("2020", periods=72, freq="h"), ["hour"]),
        (pd.date_range("2020", periods=60, freq="10min"), []),
    ],
)
def test_default_fit_adds_parts_that_vary_and_repeat(dates, expected_parts):
    X, y = {"d": dates}, np.arange(len(dates)) % 3
    assert get_date_parts(RegressionTree().fit(X, y)) == expected_parts
    assert get_date_parts(RegressionTree(prune=None).fit(X, y)) == []
    assert get_date_parts(RegressionTree(date_parts=None).fit(X, y)) == []
    assert get_date_parts(RegressionTree(date_parts=["day"], prune=None).fit(X, y)) == ["day"]


def test_uninformative_parts_do_not_change_predictions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"d": DAYS, "x": rng.random(len(DAYS))})
    y = np.sin(6 * X["x"].to_numpy()) + rng.normal(size=len(X)) / 3
    expected = RegressionTree(date_parts=None).fit(X, y).predict(X)
    assert RegressionTree().fit(X, y).predict(X).tolist() == expected.tolist()


@pytest.mark.slow
def test_screening_eliminates_uninformative_parts_of_a_large_table():
    rng = np.random.default_rng(0)
    offsets = pd.to_timedelta(rng.integers(0, 10**8, 60_000), "s")
    timestamps = pd.Series(pd.Timestamp("2020") + offsets)
    X = pd.DataFrame({"d": timestamps, "x": rng.random(60_000)})
    y = make_weekend_target(timestamps) / 30 + np.sin(6 * X["x"].to_numpy())
    expected = ("month of d", "hour of d", "time of d")
    assert RegressionTree().fit(X, y).model_.settings.eliminated_features == expected
    assert fit_distributed(X.assign(y=y), [20_000]).settings.eliminated_features == expected


def test_new_timestamps_are_converted_to_the_training_timezone():
    X, y = make_trips_table(1500, timezone="Asia/Tokyo")
    tree = RegressionTree().fit(X, y)
    X_utc = X.assign(Pickup=X["Pickup"].dt.tz_convert("UTC"))
    assert "hour of Pickup ≥ 17" in tree.to_text()
    assert tree.predict(X_utc).tolist() == tree.predict(X).tolist()


def test_derived_features_match_those_computed_with_pandas():
    X, y = make_trips_table(700)
    pickup = X["Pickup"].dt
    X_derived = X.assign(
        Grade=X["Grade"].cat.codes.mask(X["Grade"].isna()),
        Age=np.ceil(X["Age"] / 5),
        weekday=pickup.day_name(),
        month=pickup.month_name(),
        day=pickup.day,
        hour=pickup.hour,
    )
    params = {"prune": None, "max_depth": 5}
    tree = RegressionTree(date_parts=ALL_DATE_PARTS, round_to={"Age": 5}, **params).fit(X, y)
    expected = RegressionTree(**params).fit(X_derived, y).predict(X_derived)
    assert tree.predict(X) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("date_parts", "message"), [(["year"], "'weekday', 'month'"), ("month", "a list")]
)
def test_invalid_date_parts_are_rejected(date_parts, message):
    with pytest.raises(InputError, match=f"date_parts.*{message}"):
        RegressionTree(date_parts=date_parts).fit(*make_trips_table(30))


@pytest.mark.slow
def test_histogram_search_and_dask_give_the_same_tree():
    X, y = make_trips_table(2500, timezone="Europe/Berlin")
    partitioned = partition_frame(X.assign(Fare=y), [300, 1700])
    params = {
        "prune": None,
        "max_depth": 6,
        "date_parts": ALL_DATE_PARTS,
        "round_to": {"Age": 2.5},
    }
    expected = RegressionTree(**params).fit(X, y)
    assert_same_tree(RegressionTree(**params).fit(partitioned, partitioned["Fare"]), expected)

    parameters = FitParameters(**params)
    dataset = prepare_dataset(X, y, options=parameters.feature_options)
    histogram_tree = RegressionTree()
    histogram_tree.model_ = fit_model(dataset, parameters, strategy=SearchStrategy(1, 1, 0, 0))
    assert_same_tree(histogram_tree, expected)

    default_tree = RegressionTree().fit(partitioned, partitioned["Fare"])
    assert default_tree.to_text() == RegressionTree().fit(X, y).to_text()
    assert default_tree.predict(partitioned).compute().tolist() == default_tree.predict(X).tolist()


def compute_forecast_rmse(X, y, start_rows):
    """Fit on the rows before each of `start_rows`, and test on the next quarter of the table."""
    residuals = []
    for start in start_rows:
        test_rows = slice(start, start + len(y) // 4)
        tree = RegressionTree(min_samples_leaf=10).fit(X[:start], y[:start])
        residuals.append(tree.predict(X[test_rows]) - y[test_rows])
    return np.sqrt(np.mean(np.concatenate(residuals) ** 2))


@pytest.mark.slow
def test_the_future_error_matches_a_forecast(tmp_path):
    X = pd.DataFrame({"d": DAYS})
    y = make_weekend_target(DAYS) + np.arange(1100) // 100 * 3
    tree = RegressionTree(min_samples_leaf=10).fit(X, y)
    scores = tree.validation_scores_["future"]
    assert scores["column"] == "d"
    assert tree.model_.validation.future.held_out_count == 550
    expected_rmse = compute_forecast_rmse(X, y, [550, 632, 715, 797, 880])
    assert scores["rmse"] == pytest.approx(expected_rmse, rel=0.05)

    tree.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").validation_scores_["future"] == scores
    assert tree.pruned(2).validation_scores_["future"]["rmse"] > 1.5 * scores["rmse"]

    tree.model_ = fit_distributed(X.assign(y=y), [400])
    assert tree.model_.validation.future.held_out_count == pytest.approx(220, rel=0.15)
    expected_rmse = compute_forecast_rmse(X, y, [880])
    assert tree.validation_scores_["future"]["rmse"] == pytest.approx(expected_rmse, rel=0.15)


@pytest.mark.slow
def test_encoding_flags_apply_to_fit_predict_and_steps(vartree):
    X, y = make_trips_table(600, timezone="Europe/Berlin")
    frame = X.assign(Fare=y)
    frame.to_csv("all.csv", index=False)
    is_summer = frame["Pickup"].dt.strftime("%z") == "+0200"
    frame[is_summer].to_csv("summer.csv", index=False)
    frame[~is_summer].to_csv("winter.csv", index=False)
    expected = RegressionTree(
        prune=None, max_depth=5, date_parts=["weekday", "hour"], round_to={"Age": 5, "Opens": 1800}
    ).fit(X, y)

    flags = ["--target", "Fare", "--prune", "none", "--max-depth", 5]
    flags += ["--date-parts", "weekday,Hour", "--round-to", "age=5,opens=0:30"]
    ordered_flags = ["--ordered", "Grade=" + ",".join(TRIP_GRADES)]
    for files in (["summer.csv", "winter.csv"], ["all.csv"]):
        output = vartree("fit", *files, *flags, *ordered_flags, "--all", "-o", "model.json").out
        assert output == expected.to_text() + "\n"

    vartree("predict", "model.json", "all.csv", "--explain", "-o", "predictions.csv")
    predictions = pd.read_csv("predictions.csv")["prediction"].to_numpy()
    assert predictions == pytest.approx(expected.predict(X))
    steps = vartree("steps", "all.csv", "--target", "Fare", "--model", "model.json").out
    assert "hour of Pickup" in steps
    assert (
        "'Top'" in vartree("fit", "all.csv", *flags, "--ordered", "Grade=Poor,Good", status=1).err
    )
