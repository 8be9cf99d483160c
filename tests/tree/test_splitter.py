"""Every node has the optimal split, according to the brute-force verifier in reference.py."""

import pytest
from hypothesis import given
from reference import fit_and_verify
from strategies import (
    CATEGORY_COLUMNS,
    NUMERIC_COLUMNS,
    make_case,
    make_case_strategy,
    make_parameter_strategy,
)

TIE_PRONE_TARGETS = ["two values", "integer", "tenths"]


@pytest.mark.slow
@given(make_case_strategy(NUMERIC_COLUMNS, weights=["none"]), make_parameter_strategy([]))
def test_numeric_and_date_splits_are_optimal(case, params):
    fit_and_verify(case, **params)


@pytest.mark.slow
@given(
    make_case_strategy(
        ["small integer", *CATEGORY_COLUMNS], TIE_PRONE_TARGETS, ["none", "integer"]
    ),
    make_parameter_strategy([]),
)
def test_ties_between_duplicate_columns_follow_the_tie_breaking_rule(case, params):
    duplicated = case.X.join(case.X.add_suffix(" copy"))
    fit_and_verify(case.replace_fields(X=duplicated), **params)


@pytest.mark.slow
@given(
    make_case_strategy(weights=["wide range", "outliers"]),
    make_parameter_strategy(["min_samples_leaf"]),
)
def test_splits_are_optimal_with_weights_of_very_different_magnitudes(case, params):
    fit_and_verify(case, **params)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["variance", "sdr"])
@pytest.mark.parametrize("weights", ["none", "real"])
def test_splits_are_optimal_with_hundreds_of_rows(criterion, weights):
    case = make_case(
        1,
        300,
        ["real", "clustered", "small integer", "6 categories"],
        missing_fraction=0.1,
        weights=weights,
    )
    fit_and_verify(case, criterion=criterion, max_depth=2)
