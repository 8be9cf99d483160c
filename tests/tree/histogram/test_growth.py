"""The histogram search must grow the same tree as the sorted search."""

from dataclasses import fields
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import (
    COLUMN_GENERATORS,
    STOPPING_STRATEGIES,
    TrainingCase,
    make_case,
    make_case_strategy,
    make_parameter_strategy,
)

from vartree.data.encoding import prepare_dataset
from vartree.training.parameters import FitParameters
from vartree.training.pipeline import fit_model
from vartree.tree import growth
from vartree.tree.search_strategy import SearchStrategy

ALWAYS_SORT = SearchStrategy(min_columns_to_bin=10**9)
ALWAYS_BIN = SearchStrategy(
    min_columns_to_bin=1, min_cells_to_bin=1, rows_per_histogram=0, bin_scan_cost=0
)


def fit_tree(case, strategy, prune=None, **params):
    dataset = prepare_dataset(case.X, case.y, case.weights, "auto")
    return fit_model(dataset, FitParameters(prune=prune, **params), strategy=strategy).tree


def spy_on_sort_rows():
    return mock.patch.object(growth, "sort_rows", wraps=growth.sort_rows)


def assert_trees_equal(actual, expected):
    for field in fields(expected):
        np.testing.assert_array_equal(
            getattr(actual, field.name), getattr(expected, field.name), field.name
        )


@pytest.mark.slow
@settings(max_examples=4 * settings().max_examples)
@given(
    make_case_strategy(COLUMN_GENERATORS, max_rows=120),
    make_parameter_strategy(STOPPING_STRATEGIES),
    st.sampled_from([1, 3, 8, 20, 4096]),  # a small subsample gives few, wide bins
)
def test_every_node_matches_the_sorted_search(case, params, subsample_size):
    with spy_on_sort_rows() as sort_rows:
        tree = fit_tree(case, ALWAYS_BIN._replace(subsample_size=subsample_size), **params)
    assert_trees_equal(tree, fit_tree(case, ALWAYS_SORT, **params))
    assert sort_rows.call_count <= 1  # the match must not come from falling back to sorting


@pytest.mark.parametrize("criterion", ["variance", "sdr"])
@pytest.mark.parametrize("weights", ["none", "real", "wide range"])
@pytest.mark.parametrize("target", ["real", "two values", "two scales", "large offset"])
@pytest.mark.slow
def test_trees_match_when_small_nodes_switch_to_the_sorted_search(criterion, weights, target):
    column_types = ["real", "small integer", "clustered", "40 categories", "float32", "date"]
    case = make_case(5, 6000, column_types, missing_fraction=0.1, target=target, weights=weights)
    signal = (case.X["c0"] > 0.3) + 2 * (case.X["c4"].fillna(0) * 4).round() + (case.X["c3"] < "k1")
    case = case.replace_fields(y=case.y + signal.to_numpy(float))
    params = {"criterion": criterion, "max_depth": 7, "min_samples_leaf": 3}
    strategy = ALWAYS_BIN._replace(rows_per_histogram=4, bin_scan_cost=2)
    assert_trees_equal(fit_tree(case, strategy, **params), fit_tree(case, ALWAYS_SORT, **params))


@pytest.mark.slow
@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.parametrize("prune", [None, "auto"])
@pytest.mark.parametrize("category_count", [254, 255, 900])
def test_trees_match_with_more_categories_than_bins(categorical_split, prune, category_count):
    row_count = 4000
    rng = np.random.default_rng(category_count)
    codes = np.arange(row_count) % category_count
    X = pd.DataFrame({"k": pd.Series(codes).astype(str).mask(rng.random(row_count) < 0.05)})
    X["x"] = rng.random(row_count)
    y = 9 * X["x"] + rng.normal(size=category_count)[codes] * 2 + rng.normal(size=row_count)
    case = TrainingCase(X, y.to_numpy())
    params = {"categorical_split": categorical_split, "max_depth": 6, "min_samples_leaf": 4}
    expected = fit_tree(case, ALWAYS_SORT, prune, cv=2, **params)
    assert_trees_equal(fit_tree(case, ALWAYS_BIN, prune, cv=2, **params), expected)


@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.parametrize("max_leaf_nodes", [2, 9, 60])
def test_best_first_trees_match_when_small_nodes_switch_to_the_sorted_search(
    categorical_split, max_leaf_nodes
):
    case = make_case(
        2,
        4000,
        ["real", "6 categories", "40 categories", "date"],
        missing_fraction=0.1,
        weights="real",
    )
    y = case.y + (case.X["c0"] > 0.3) + 2 * (case.X["c2"] < "k1").to_numpy(float)
    case = case.replace_fields(y=y)
    params = {"max_leaf_nodes": max_leaf_nodes, "categorical_split": categorical_split}
    strategy = ALWAYS_BIN._replace(rows_per_histogram=8, bin_scan_cost=2)
    assert strategy.should_use_histograms(4000, 4, FitParameters(**params).to_settings(4000))
    assert_trees_equal(fit_tree(case, strategy, **params), fit_tree(case, ALWAYS_SORT, **params))


@pytest.mark.slow
def test_a_large_table_uses_histograms_by_default_with_any_thread_count():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400_000, 8)))
    y = (10 * np.sin(3 * X[0] * X[1]) + 5 * X[2]).to_numpy() + rng.normal(size=len(X))
    case = TrainingCase(X, y)
    expected = fit_tree(case, ALWAYS_SORT, max_depth=5)
    with spy_on_sort_rows() as sort_rows:
        for n_jobs in (1, 3):
            assert_trees_equal(case.fit(max_depth=5, n_jobs=n_jobs).model_.tree, expected)
    assert not sort_rows.called
