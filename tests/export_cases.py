"""Fitted trees for the export tests, and the comparison of an export with `predict`."""

import warnings
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from boundary_rows import UNSEEN_CATEGORY, make_boundary_rows
from hypothesis import strategies as st
from strategies import (
    CATEGORY_COLUMNS,
    HIGH_CARDINALITY_COLUMNS,
    METHOD_STRATEGIES,
    NUMERIC_COLUMNS,
    TrainingCase,
    make_case,
    make_case_strategy,
)
from tree_helpers import ALL_DATE_PARTS, make_trips_table

from vartree import DataWarning, RegressionTree, load
from vartree.cli import run_command

INJECTION_STRINGS = ["O'Brien", "R&D <2y", "</script>", "a\\b", "$x$", "order"]
EDGE_CASE_STRINGS = [
    "",
    " ",
    'say "hi"',
    "two\nlines",
    "`%s {0} ?",
    "'''\"\"\"",
    "é 木",
    "Order",
    "end\\",
]

# Test rows deliberately have categories and missing values that the training rows lacked.
ignore_unseen_value_warnings = pytest.mark.filterwarnings(
    "ignore:Column .* (has an unseen|had none in training):vartree.DataWarning"
)

_VERSION_1_DIRECTORY = Path(__file__).parent / "fixtures" / "version1"
_MIXED_COLUMN_TYPES = [
    "real",
    "small integer",
    "extreme",
    "adjacent",
    "date",
    "boolean",
    "6 categories",
    "13 categories",
]
_ALL_COLUMNS = NUMERIC_COLUMNS | CATEGORY_COLUMNS | HIGH_CARDINALITY_COLUMNS
_NUMERIC_CATEGORIES = [-1, 0, 2.5, 3, 10, 1e6]
_NOON = np.datetime64("2024-02-29T12:00:00", "us")


def fit_one_leaf_per_value(values, name="x", **params):
    """Return a tree on one column with distinct targets, and its training rows."""
    rows = pd.DataFrame({name: values})
    return RegressionTree(prune=None, **params).fit(rows, np.arange(len(rows)) + 0.1), rows


def _fit_random_target(columns, **params):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(columns)
    return TrainingCase(X.mask(rng.random(X.shape) < 0.15), rng.normal(size=len(X))).fit(**params)


def _make_special_character_columns(row_count):
    rng = np.random.default_rng(2)
    categories = INJECTION_STRINGS + EDGE_CASE_STRINGS
    columns = {
        name: pd.Series(rng.choice(categories, row_count), dtype="str")
        for name in INJECTION_STRINGS[::2]
    }
    numeric_names = [*INJECTION_STRINGS[1::2], 'a "b"\n`c`']
    return columns | {name: rng.normal(size=row_count) for name in numeric_names}


def _fit_constant_tree(**params):
    return TrainingCase(pd.DataFrame({"x": [1.0, 2.0]}), np.full(2, 0.1)).fit(**params)


def fit_mixed_tree(**params):
    """Fit on every kind of column, with missing values."""
    return make_case(1, 150, _MIXED_COLUMN_TYPES, missing_fraction=0.15).fit(**params)


def fit_special_character_tree(**params):
    """Fit on column names and categories that need escaping."""
    return _fit_random_target(_make_special_character_columns(120), **params)


def _fit_numeric_category_tree(**params):
    rng = np.random.default_rng(3)
    columns = {"code": rng.choice(_NUMERIC_CATEGORIES, 60), "x": rng.normal(size=60)}
    return _fit_random_target(columns, categorical_features=["code"], **params)


def _fit_timestamp_tree():
    """Fit on timestamps that are one microsecond apart, and on timestamps that span 140 years."""
    rng = np.random.default_rng(4)
    close = _NOON + rng.integers(-4, 5, 50)
    far = _NOON + rng.integers(-(2**51), 2**51, 50)
    return _fit_random_target({"close": close, "far": far})


def _fit_deep_tree():
    """Fit 500 levels. Each splits off the largest target, alternately to the left and right."""
    index = np.arange(501)
    case = TrainingCase(pd.DataFrame({"x": index * (-1.0) ** index}), 4.0 ** (index - 250))
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # x resembles a row number
        return case.fit()


def _fit_wide_tree():
    case = make_case(
        5, 8000, ["real", "real", "date", "boolean", "6 categories"], missing_fraction=0.05
    )
    return case.fit(max_leaf_nodes=5000)


EXAMPLE_TREES = {
    "mixed": fit_mixed_tree,
    "mixed multiway": partial(fit_mixed_tree, categorical_split="multiway"),
    "no missing values": lambda: make_case(
        6, 60, ["real", "date", "boolean", "6 categories"]
    ).fit(),
    "special characters": fit_special_character_tree,
    "special characters multiway": partial(
        fit_special_character_tree, categorical_split="multiway"
    ),
    "numeric categories": _fit_numeric_category_tree,
    "numeric categories multiway": partial(
        _fit_numeric_category_tree, categorical_split="multiway"
    ),
    "timestamps": _fit_timestamp_tree,
    "one leaf": _fit_constant_tree,
    "500 levels": _fit_deep_tree,
    "5,000 leaves": _fit_wide_tree,
}
"""Functions that return a fitted `RegressionTree` with constant leaves, by name."""


def _make_signal_case(X):
    """Return a case whose target depends on every column and on its missing values.

    All effects are reversed and doubled in the rows where the first column is missing.
    """
    rng = np.random.default_rng(0)
    y = rng.normal(size=len(X)) * 0.05
    is_reversed = X.iloc[:, 0].isna().to_numpy()
    for name in X:
        ranks = pd.factorize(X[name], sort=True)[0]
        effect = np.where(ranks < 0, rng.normal(), ranks / max(ranks.max(), 1))
        y += effect * np.where(is_reversed, -2, 1) * rng.uniform(0.5, 1.5)
    return TrainingCase(X, y)


def _fit_linear_tree(columns, missing_fraction=0.15, max_leaf_nodes=4, **params):
    X = pd.DataFrame(columns)
    X = X.mask(np.random.default_rng(0).random(X.shape) < missing_fraction)
    return _make_signal_case(X).fit(leaves="linear", max_leaf_nodes=max_leaf_nodes, **params)


def _fit_linear_mixed_tree(**params):
    return _fit_linear_tree(make_case(1, 600, _MIXED_COLUMN_TYPES).X, **params)


def _fit_linear_numeric_category_tree():
    rng = np.random.default_rng(3)
    columns = {"x": rng.normal(size=400), "code": rng.choice(_NUMERIC_CATEGORIES, 400)}
    return _fit_linear_tree(columns, categorical_features=["code"], max_leaf_nodes=2)


def _fit_linear_offset_tree():
    """Fit on columns far from zero, so that slopes have positive and negative origins."""
    rng = np.random.default_rng(4)
    columns = {
        "high": 1e9 + rng.random(400),
        "low": -1e9 + rng.random(400),
        "close": _NOON + rng.integers(0, 999, 400),
        "far": _NOON - rng.integers(0, 2**54, 400),
    }
    return _fit_linear_tree(columns)


def _fit_linear_hinge_tree(link):
    """Fit a target that needs logarithms, hinges on either side, and threshold indicators."""
    rng = np.random.default_rng(5)
    X = pd.DataFrame(rng.uniform(0, 100, (1500, 4)), columns=["rise", "fall", "up", "down"])
    X["ratio"] = rng.lognormal(3, 1, 1500)
    X["k"] = rng.choice(list("abc"), 1500)
    X["day"] = np.datetime64("2020-01-01", "us") + rng.integers(0, 900, 1500).astype("m8[D]")
    y = np.maximum(X.rise - 60, 0) / 40 + np.maximum(30 - X.fall, 0) / 30 * (X.k == "a")
    y += (X.up > 80) * 0.5 + (X.down < 20) * 0.5 + np.log(X.ratio) / 2 + rng.normal(0, 0.02, 1500)
    y += (X.day - X.day.min()).dt.days.clip(400) / 900
    if link == "log":
        y = np.exp(y)
    case = TrainingCase(X.mask(rng.random(X.shape) < 0.02), y.to_numpy())
    return case.fit(leaves="linear", link=link, max_terms=24)


def _fit_linear_nested_tree():
    """Fit nested splits, with terms at each depth."""
    X = make_case(
        7, 3000, ["real", "real", "real", "6 categories", "boolean"], missing_fraction=0.03
    ).X
    a, b, c = (X[name].rank(pct=True).fillna(0.5) for name in ("c0", "c1", "c2"))
    y = a + X.c3.isin(["k01", "k04"]) * (3 * b + (c > 0.5) * 9 * a) + X.c4.fillna(False) * 4 * c
    return TrainingCase(X, y.to_numpy(float)).fit(leaves="linear", max_terms=30)


LINEAR_EXAMPLE_TREES = {
    "mixed": _fit_linear_mixed_tree,
    "many leaves": _fit_linear_nested_tree,
    "log_link": partial(_fit_linear_hinge_tree, "log"),
    "hinges": partial(_fit_linear_hinge_tree, "identity"),
    "version 1": partial(load, _VERSION_1_DIRECTORY / "linear.json"),
    "clip bounds": partial(load, _VERSION_1_DIRECTORY / "clipped.json"),
    "no missing values": partial(_fit_linear_mixed_tree, missing_fraction=0),
    "one formula": partial(_fit_linear_mixed_tree, min_samples_split=1000),
    "special characters": lambda: _fit_linear_tree(_make_special_character_columns(600)),
    "numeric categories": _fit_linear_numeric_category_tree,
    "large offsets": _fit_linear_offset_tree,
    "no terms": partial(_fit_constant_tree, leaves="linear"),
}
"""Functions that return a fitted `RegressionTree` with linear leaves, by name."""


@cache
def get_example(name):
    """Return one of `EXAMPLE_TREES` and its boundary rows. Callers must not modify them."""
    tree = EXAMPLE_TREES[name]()
    return tree, make_boundary_rows(tree)


@cache
def get_linear_example(name):
    """Return one of `LINEAR_EXAMPLE_TREES` and its boundary rows. Callers must not modify them."""
    tree = LINEAR_EXAMPLE_TREES[name]()
    return tree, make_boundary_rows(tree)


def _parametrize_names(names, slow_names):
    params = [
        pytest.param(name, marks=pytest.mark.slow if name in slow_names else ()) for name in names
    ]
    return pytest.mark.parametrize("name", params)


parametrize_examples = _parametrize_names(EXAMPLE_TREES, {"500 levels", "5,000 leaves"})
parametrize_linear_examples = _parametrize_names(
    LINEAR_EXAMPLE_TREES, {"many leaves", "log_link", "hinges", "no missing values", "one formula"}
)


@cache
def fit_with_missing_codes(leaves):
    """Return a tree fitted with --na, rows with those codes, and the same rows with NaN instead."""
    X = make_case(1, 400, ["real", "date", "6 categories"], missing_fraction=0.2).X.set_axis(
        list("xdk"), axis=1
    )
    coded_rows = X.fillna({"x": -99.9, "d": pd.Timestamp("9999-12-31"), "k": "unknown"})
    with TemporaryDirectory() as directory:
        table_path = f"{directory}/table.csv"
        model_path = f"{directory}/model.json"
        coded_rows.assign(y=_make_signal_case(X).y).to_csv(table_path, index=False)
        options = ["--target", "y", "--leaves", leaves, "--max-depth", "4"]
        options += ["--na", "-99.9", "--na", "31/12/9999", "--na", "unknown"]
        assert run_command(["fit", table_path, *options, "-o", model_path]) == 0
        return load(model_path), coded_rows, X


TRIPS_VARIANTS = {
    "mean": {"max_leaf_nodes": 120},
    "multiway": {"max_leaf_nodes": 120, "categorical_split": "multiway", "criterion": "sdr"},
    "linear": {"max_leaf_nodes": 6, "leaves": "linear"},
}
_EDGE_CASE_TIMESTAMPS = [
    "0001-01-02",
    "1900-03-01",
    "1969-12-31 23:59:59.999999",
    "2000-02-29 16:59:59.999999",
    "2023-03-26 01:30",
    "2023-10-29 00:30",
    "2100-07-31 15:30",
    "9999-12-30 23:59:59.999999",
]


@cache
def get_trips_example(variant="mean", timezone=None):
    """Return a tree on calendar parts, ordered categories, times and rounded thresholds, and rows.

    The rows are new, and include extreme dates and an unseen category.
    """
    params = {"date_parts": ALL_DATE_PARTS, "round_to": {"Age": 2.5}} | TRIPS_VARIANTS[variant]
    tree = RegressionTree(prune=None, **params).fit(*make_trips_table(1500, timezone=timezone))
    rows = make_trips_table(500, 1, timezone)[0].astype({"Grade": object})
    texts = _EDGE_CASE_TIMESTAMPS[2:] if timezone else _EDGE_CASE_TIMESTAMPS
    timestamps = pd.Series(np.array(texts * 20, "M8[us]"))
    if timezone:
        timestamps = timestamps.dt.tz_localize("UTC")
    rows.loc[: len(timestamps) - 1, "Pickup"] = timestamps
    rows.loc[::9, "Grade"] = UNSEEN_CATEGORY
    return tree, rows


def format_trip_times(rows):
    """Return `rows` with its times of day and durations as text."""

    def format_duration(duration):
        sign = "-" if duration < pd.Timedelta(0) else ""
        seconds = abs(duration.total_seconds())
        return f"{sign}{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:06.3f}"

    times = rows["Opens"].map(lambda time: time.strftime("%H:%M"), na_action="ignore")
    return rows.assign(Opens=times, Took=rows["Took"].map(format_duration, na_action="ignore"))


def make_linear_tree_strategy():
    """Return a Hypothesis strategy for small fitted trees with linear leaves."""

    def fit_case(case, target_scale, params):
        y = _make_signal_case(case.X).y * target_scale
        return case.replace_fields(y=y).fit(leaves="linear", **params)

    return st.builds(
        fit_case,
        make_case_strategy(_ALL_COLUMNS, max_rows=150),
        st.sampled_from([1.0, -1e6, 1e-200, 1e200]),
        st.fixed_dictionaries(METHOD_STRATEGIES | {"max_leaf_nodes": st.integers(2, 5)}),
    )


def make_tree_strategy():
    """Return a Hypothesis strategy for small fitted trees with constant leaves."""
    return st.builds(
        lambda case, params: case.fit(**params),
        make_case_strategy(_ALL_COLUMNS, max_rows=40),
        st.fixed_dictionaries(METHOD_STRATEGIES),
    )


def assert_same_predictions(actual, tree, rows):
    """Compare with `tree.predict` exactly, unless shared terms may be summed in another order."""
    expected = tree.predict(rows)
    nodes = tree.model_.tree
    if nodes.is_linear and nodes.has_common_clip_bounds:
        target_scale = max(abs(nodes.mean[0]), nodes.sd[0])
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12 * target_scale)
    else:
        np.testing.assert_array_equal(actual, expected)


def run_exported_python(tree, rows):
    """Return the predictions of `tree.to_python()` for the data frame `rows`."""
    namespace = {}
    exec(tree.to_python(), namespace)
    return [namespace["predict"](row) for row in rows.to_dict("records")]
