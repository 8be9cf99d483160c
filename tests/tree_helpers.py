"""Shared test tables, Dask partitioning, and a comparison of fitted trees."""

from itertools import pairwise

import numpy as np
import pandas as pd
from msgspec import structs

from vartree import RegressionTree

TRIP_GRADES = ["Poor", "Fair", "O'Kay", "Unused", "Good", "Top"]
ALL_DATE_PARTS = ["weekday", "month", "day", "hour"]

_EXACT_TREE_FIELDS = (
    "child_count",
    "column",
    "threshold",
    "training_missing_branch",
    "route_category",
    "route_branch",
    "row_count",
    "stop_reason",
)


def make_shop_table(row_count, seed=0):
    """Return a frame with every column kind, missing values and the target `y`.

    The category "z" occurs only in the last 3% of the rows.
    """
    rng = np.random.default_rng(seed)
    is_last_rows = np.arange(row_count) > 0.97 * row_count
    first_day = np.datetime64("2020-01-01", "us")
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(5, 1, row_count),
            "staff": rng.integers(1, 6, row_count),
            "town": pd.Series(rng.choice(list("abcdefg"), row_count)).mask(is_last_rows, "z"),
            "opened": first_day + rng.integers(0, 900, row_count).astype("m8[D]"),
            "late": rng.random(row_count) < 0.3,
        }
    )
    y = np.log(frame["size"]) * frame["staff"] + 4 * frame["town"].isin(["b", "z"])
    y += 3 * (frame["opened"] > "2021-03-01") + 2 * frame["late"] + rng.normal(size=row_count)
    for name in ("size", "town"):
        frame[name] = frame[name].mask(rng.random(row_count) < 0.1)
    return frame.assign(y=y)


def make_trips_table(row_count, seed=0, timezone=None):
    """Return X and y. X has a timestamp whose every date part affects y, an ordered category, a
    time, a duration and a number, all with missing values."""
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2019-01-01", tz=timezone).as_unit("us")
    grades = rng.choice([grade for grade in TRIP_GRADES if grade != "Unused"], row_count)
    pickup_seconds = rng.integers(0, 1500 * 86_400, row_count)
    opening_minutes = rng.integers(0, 1440, row_count)
    duration_milliseconds = rng.integers(-9 * 10**6, 9 * 10**8, row_count)
    X = pd.DataFrame(
        {
            "Pickup": start + pd.to_timedelta(pickup_seconds, "s"),
            "Grade": pd.Categorical(grades, TRIP_GRADES, ordered=True),
            "Opens": pd.to_datetime(opening_minutes, unit="m").time,
            "Took": pd.to_timedelta(duration_milliseconds, "ms").as_unit("us"),
            "Age": rng.uniform(-20, 80, row_count).round(1),
        }
    )
    pickup = X["Pickup"].dt
    y = 4 * (pickup.day_of_week > 4) + 3 * (pickup.month > 10) + 3 * (pickup.hour >= 17)
    y = y + pickup.day / 8
    y += 3 * (X["Grade"] >= "Good") + 2 * (X["Opens"].astype(str) > "14:30") + X["Age"] / 20
    y += X["Took"].dt.total_seconds() / 3e5 + rng.normal(size=row_count) / 2
    return X.mask(rng.random(X.shape) < 0.06), y.rename("Fare")


def make_weekend_target(dates):
    """Return a target that is 10 on weekends and 0 otherwise, plus standard normal noise."""
    return 10.0 * (dates.dt.day_of_week > 4) + np.random.default_rng(0).normal(size=len(dates))


def fit_row_index_tree(values, **params):
    """Fit an unpruned tree on the column "x" that predicts each value's index in `values`."""
    return RegressionTree(prune=None, **params).fit({"x": values}, np.arange(len(values)))


def partition_frame(frame, boundaries):
    """Return a Dask frame with a new partition at each row index in `boundaries`.

    A repeated boundary creates an empty partition.
    """
    import dask.dataframe as dd

    starts = sorted(min(boundary, len(frame)) for boundary in boundaries)
    row_ranges = list(pairwise([0, *starts, len(frame)]))
    return dd.from_map(lambda row_range: frame.iloc[slice(*row_range)], row_ranges, meta=frame[:0])


def _get_comparable_columns(estimator):
    """Return the columns without the format fields that only the file reader always records."""
    return [
        structs.replace(
            column,
            parse_format=structs.replace(column.parse_format, is_percent=None, window_start=None),
        )
        for column in estimator.model_.columns
    ]


def assert_same_tree(actual, expected):
    """Assert that two estimators have identical splits, and statistics equal within 1e-9."""
    assert _get_comparable_columns(actual) == _get_comparable_columns(expected)
    actual_tree, expected_tree = actual.model_.tree, expected.model_.tree
    for name in _EXACT_TREE_FIELDS:
        np.testing.assert_array_equal(
            getattr(actual_tree, name), getattr(expected_tree, name), err_msg=name
        )
    np.testing.assert_allclose(actual_tree.weight, expected_tree.weight, rtol=1e-9)
    np.testing.assert_allclose(actual_tree.sd, expected_tree.sd, rtol=1e-9)
    tolerance = 1e-9 * (abs(expected_tree.mean) + expected_tree.sd)
    assert (abs(actual_tree.mean - expected_tree.mean) <= tolerance).all()
