"""The effect of date parts on error and fit time, with informative and with random dates."""

import math

import numpy as np

from benchmarks.harness import (
    THREAD_COUNT,
    format_duration,
    format_metric,
    print_table,
    time_fastest_call,
)
from benchmarks.tables import DEVELOPMENT_TABLES, RealTable, make_test_masks
from benchmarks.workloads import Workload
from vartree import RegressionTree


def make_random_timestamps(row_count):
    seconds = np.random.default_rng(1).integers(0, 3 * 365 * 86_400, row_count)
    return np.datetime64("2021-01-01", "s") + seconds


def compute_test_error(X, y, date_parts):
    squared_error = 0.0
    for is_test in make_test_masks(len(y)):
        tree = RegressionTree(date_parts=date_parts, n_jobs=THREAD_COUNT)
        tree.fit(X[~is_test], y[~is_test])
        squared_error += ((tree.predict(X[is_test]) - y[is_test]) ** 2).sum()
    return squared_error / len(y) / y.var()


def compare_errors(name, X, y, max_ratio=None):
    error_without_parts = compute_test_error(X, y, date_parts=None)
    error_with_parts = compute_test_error(X, y, date_parts="auto")
    return {
        "table": name,
        "without": f"{error_without_parts:.3f}",
        "with": f"{error_with_parts:.3f}",
        "": format_metric(error_with_parts / error_without_parts, at_most=max_ratio),
    }


def measure_errors():
    X, y = RealTable("modeldata", "Chicago", "ridership").load_data()
    yield compare_errors("Chicago ridership, from its date alone", X[["date"]], y)
    for table in DEVELOPMENT_TABLES:
        X, y = table.load_data()
        X = X.assign(t=make_random_timestamps(len(y)))
        yield compare_errors(f"{table.name} + a random time", X, y, max_ratio=1.02)


def time_fit(X, y, date_parts):
    tree = RegressionTree(date_parts=date_parts, n_jobs=THREAD_COUNT)
    return time_fastest_call(lambda: tree.fit(X, y), single_run_above=math.inf).seconds


def measure_times(options):
    matrix, y = Workload(1_000_000, 10, None, "float64").scale_rows(options.scale).make_data()
    timestamps = make_random_timestamps(len(y))
    X = {f"x{index}": column for index, column in enumerate(matrix.T.copy())} | {"t": timestamps}
    is_weekday = np.is_busday(timestamps.astype("M8[D]"))
    y = y + 3 * is_weekday + (timestamps > np.datetime64("2022-06-01"))
    time_without_parts = time_fit(X, y, date_parts=None)
    time_with_parts = time_fit(X, y, date_parts="auto")
    yield {
        "default fit": f"{len(y):,} × 10 and a date",
        "without": format_duration(time_without_parts),
        "with": format_duration(time_with_parts),
        "": format_metric(time_with_parts / time_without_parts, at_most=2),
    }


def run_suite(options):
    if options.is_selected("error"):
        print_table("Calendar parts: error", measure_errors())
    if options.is_selected("time"):
        print_table("Calendar parts: time", measure_times(options))
