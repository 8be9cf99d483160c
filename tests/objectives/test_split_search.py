"""Under every criterion and monotonic constraints, each search finds the optimal splits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loss_cases import (
    ALL_CRITERIA,
    COLUMN_KINDS,
    DIRECTIONS_STRATEGY,
    NON_SQUARED_CRITERIA,
    make_monotonic_constraints,
    make_targets_valid,
)
from reference import fit_and_verify
from strategies import METHOD_STRATEGIES, STOPPING_STRATEGIES, make_case_strategy
from tree_helpers import assert_same_tree, partition_frame

from vartree import RegressionTree
from vartree.data.encoding import prepare_dataset
from vartree.training.dask_pipeline import fit_partitions
from vartree.training.parameters import FitParameters
from vartree.training.pipeline import fit_model
from vartree.tree.distributed.cluster import ClusterCapacity
from vartree.tree.distributed.dask_collections import make_partition_sources
from vartree.tree.search_strategy import SearchStrategy

GROWTH_PARAMS_STRATEGY = st.fixed_dictionaries(
    {"categorical_split": METHOD_STRATEGIES["categorical_split"]},
    optional={
        name: strategy
        for name, strategy in STOPPING_STRATEGIES.items()
        if name != "min_coef_variation"
    },
)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", NON_SQUARED_CRITERIA)
@given(
    make_case_strategy(
        COLUMN_KINDS,
        targets=["real", "integer", "two values", "large offset"],
        weights=["none", "integer", "some zero", "real"],
        max_rows=22,
    ),
    GROWTH_PARAMS_STRATEGY,
)
def test_splits_are_optimal(criterion, case, params):
    fit_and_verify(make_targets_valid(case, criterion), **NON_SQUARED_CRITERIA[criterion], **params)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ALL_CRITERIA)
@given(
    make_case_strategy(COLUMN_KINDS, ["real", "integer"], ["none", "integer", "real"], max_rows=22),
    GROWTH_PARAMS_STRATEGY,
    DIRECTIONS_STRATEGY,
)
@settings(max_examples=60)
def test_splits_are_optimal_under_monotonic_constraints(criterion, case, params, directions):
    case = make_targets_valid(case, criterion)
    constraints = make_monotonic_constraints(case, directions)
    fit_and_verify(case, monotonic_cst=constraints, **ALL_CRITERIA[criterion], **params)


@pytest.mark.slow
@pytest.mark.usefixtures("no_cluster")
@pytest.mark.parametrize(
    ("criterion", "is_constrained"), [("gamma", False), ("poisson", True), ("variance", True)]
)
@given(
    make_case_strategy(COLUMN_KINDS, ["real", "integer"], ["none", "real"], max_rows=80),
    DIRECTIONS_STRATEGY,
    st.sampled_from([2, 7, 4096]),
)
@settings(max_examples=25)
def test_histogram_and_dask_searches_match_the_sorted_search(
    criterion, is_constrained, case, directions, subsample_size
):
    case = make_targets_valid(case, criterion)
    params = ALL_CRITERIA[criterion] | {"max_depth": 4}
    if is_constrained:
        params["monotonic_cst"] = make_monotonic_constraints(case, directions)
    expected = case.fit(**params)
    parameters = FitParameters(prune=None, **params)
    actual = RegressionTree()

    always_bin = SearchStrategy(
        min_columns_to_bin=1,
        min_cells_to_bin=0,
        rows_per_histogram=0,
        bin_scan_cost=0,
        subsample_size=subsample_size,
    )
    dataset = prepare_dataset(case.X, case.y, case.weights, options=parameters.feature_options)
    actual.model_ = fit_model(dataset, parameters, strategy=always_bin)
    assert_same_tree(actual, expected)

    weights = 1.0 if case.weights is None else case.weights
    frame = partition_frame(case.X.assign(y=case.y, w=weights), [9, 40])
    actual.model_ = fit_partitions(
        make_partition_sources(frame[list(case.X)], frame["y"], frame["w"]),
        parameters,
        capacity=ClusterCapacity(6, 10**9),
        strategy=SearchStrategy(subsample_size=subsample_size),
    )
    assert_same_tree(actual, expected)
    assert actual.predict(case.X) == pytest.approx(expected.predict(case.X), rel=1e-9)
