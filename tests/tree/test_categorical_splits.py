"""Categorical splits match the brute-force verifier in reference.py."""

import pytest
from hypothesis import given
from reference import fit_and_verify
from strategies import CATEGORY_COLUMNS, make_case, make_case_strategy, make_parameter_strategy


@pytest.mark.slow
@given(make_case_strategy(CATEGORY_COLUMNS), make_parameter_strategy(["min_samples_leaf"]))
def test_category_and_boolean_splits_are_optimal(case, params):
    fit_and_verify(case, **params)


@pytest.mark.parametrize("criterion", ["variance", "sdr"])
@pytest.mark.parametrize("column_kind", ["12 categories", "13 categories", "40 categories"])
@pytest.mark.parametrize("min_samples_leaf", [1, 28])
def test_level_counts_around_the_exhaustive_search_limit(criterion, column_kind, min_samples_leaf):
    case = make_case(3, 60, [column_kind], missing_fraction=0.05)
    fit_and_verify(case, criterion=criterion, min_samples_leaf=min_samples_leaf, max_depth=1)
