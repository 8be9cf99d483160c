"""Transformations of the input that must not change the tree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import TrainingCase, make_case, make_case_strategy, make_parameter_strategy

from vartree import RegressionTree

SPLIT_FIELDS = [
    "child_count",
    "column",
    "threshold",
    "training_missing_branch",
    "route_count",
    "route_category",
    "route_branch",
]
ALL_FIELDS = [*SPLIT_FIELDS, "row_count", "weight", "mean", "sd", "stop_reason"]
SCALE_INVARIANT_RULES = ["max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf"]
WEIGHT_AWARE_RULES = ["max_depth", "max_leaf_nodes", "min_impurity_decrease", "min_coef_variation"]
MODERATE_WEIGHTS = ["none", "integer", "some zero", "real"]


def assert_fields_equal(first, second, fields=SPLIT_FIELDS):
    first_tree, second_tree = first.model_.tree, second.model_.tree
    for field in fields:
        assert_array_equal(getattr(first_tree, field), getattr(second_tree, field), err_msg=field)


def shuffle_rows(case):
    return case.take_rows(np.random.default_rng(0).permutation(len(case.y)))


@pytest.mark.slow
@given(make_case_strategy(), make_parameter_strategy())
def test_row_order(case, params):
    fields = [*SPLIT_FIELDS, "row_count", "stop_reason"]
    assert_fields_equal(case.fit(**params), shuffle_rows(case).fit(**params), fields)


@pytest.mark.slow
@given(
    make_case_strategy(targets=["two values", "integer"], weights=MODERATE_WEIGHTS),
    make_parameter_strategy(SCALE_INVARIANT_RULES),
    st.sampled_from([(1, 1e12), (-1, 0), (0.1, 0), (-3.7, 11.3), (1e-250, 0), (1e250, 0)]),
)
def test_affine_transform_of_the_target(case, params, transform):
    scale, shift = transform
    transformed = case.replace_fields(y=case.y * scale + shift)
    assert_fields_equal(case.fit(**params), transformed.fit(**params))


@pytest.mark.slow
@given(
    make_case_strategy(weights=["integer", "real"]),
    make_parameter_strategy(),
    st.sampled_from([0.1, 7, 1e-200, 1e200]),
)
def test_scaling_the_weights(case, params, scale):
    original = case.fit(**params)
    scaled = case.replace_fields(weights=case.weights * scale).fit(**params)
    assert_fields_equal(original, scaled, [*SPLIT_FIELDS, "missing_branch"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vartree.DataWarning")  # a level may have zero weight
@given(
    make_case_strategy(targets=["real", "two values", "integer"], weights=["integer", "some zero"]),
    make_parameter_strategy(WEIGHT_AWARE_RULES),
)
def test_integer_weights_equal_repeated_rows(case, params):
    rows = np.repeat(np.arange(len(case.y)), case.weights.astype(int))
    weighted = case.fit(**params)
    repeated = case.take_rows(rows).replace_fields(weights=None).fit(**params)
    assert_array_equal(weighted.apply(case.X), repeated.apply(case.X))
    assert_fields_equal(weighted, repeated, ["child_count", "column", "threshold", "weight"])
    assert_allclose(weighted.predict(case.X), repeated.predict(case.X), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int16])
@pytest.mark.parametrize("order", ["C", "F"])
def test_dtype_and_memory_order(dtype, order):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-500, 500, (3000, 4)), rng.normal(size=3000)
    expected = TrainingCase(X.astype(float), y).fit()
    actual = TrainingCase(np.array(X, dtype, order=order), y).fit()
    assert_fields_equal(actual, expected, ALL_FIELDS)


def test_strided_view():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 8))[::-2, ::2], rng.normal(size=300)
    assert_fields_equal(TrainingCase(X, y).fit(), TrainingCase(X.copy(), y).fit(), ALL_FIELDS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "weights", "params"),
    [
        (8_000, "none", {}),
        (8_000, "real", {"criterion": "sdr", "categorical_split": "multiway"}),
        (50_000, "none", {"max_depth": 10}),
        (50_000, "some zero", {"max_leaf_nodes": 60, "min_samples_leaf": 20}),
        (50_000, "real", {"criterion": "sdr", "max_depth": 6}),
    ],
)
def test_thread_count_and_row_order_on_large_tables(row_count, weights, params):
    columns = ["real", "float32", "small integer", "clustered", "date", "6 categories", "boolean"]
    case = make_case(
        0, row_count, columns, missing_fraction=0.05, target="integer", weights=weights
    )
    case = case.replace_fields(y=case.y + 4 * (case.X["c0"] > 0.3).to_numpy())
    expected = case.fit(n_jobs=1, **params)
    for n_jobs in (2, 5):
        assert_fields_equal(case.fit(n_jobs=n_jobs, **params), expected, ALL_FIELDS)
    assert_fields_equal(shuffle_rows(case).fit(**params), expected)


def test_row_order_does_not_break_ties_between_levels_with_equal_means():
    level_targets = [[5, -4, 8], [8, 1, 6, -3], [6, 2, 1, 3], [2, 4], [-2, 8], [-4, -2, -2, 3]]
    levels = np.repeat(list("abcdef"), list(map(len, level_targets)))
    y = np.concatenate(level_targets)
    weights = np.append(np.ones(18), 1e18)
    estimator = RegressionTree(prune=None, max_depth=1, min_samples_leaf=4)
    partitions = set()
    for seed in range(50):
        rows = np.random.default_rng(seed).permutation(len(y))
        estimator.fit({"k": levels[rows]}, y[rows], weights[rows])
        partitions.add(tuple(estimator.model_.tree.route_branch))
    assert len(partitions) == 1
