"""The stopping rules match the brute-force verifier in reference.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import fit_and_verify
from strategies import (
    STOPPING_STRATEGIES,
    TrainingCase,
    make_case,
    make_case_strategy,
    make_parameter_strategy,
)


@pytest.mark.slow
@pytest.mark.parametrize("rule", STOPPING_STRATEGIES)
@given(
    case=make_case_strategy(targets=["real", "two values", "integer", "tenths"], max_rows=24),
    data=st.data(),
)
def test_each_stopping_rule_alone(rule, case, data):
    params = data.draw(make_parameter_strategy([], **{rule: STOPPING_STRATEGIES[rule]}))
    fit_and_verify(case, **params)


@pytest.mark.slow
@given(make_case_strategy(), make_parameter_strategy())
def test_stopping_rules_in_combination(case, params):
    fit_and_verify(case, **params)


def test_min_coef_variation_never_stops_a_node_with_zero_mean():
    case = TrainingCase(pd.DataFrame({"x": [1, 2]}), np.array([-1.0, 1.0]))
    assert fit_and_verify(case, min_coef_variation=1e6).get_n_leaves() == 2


@pytest.mark.parametrize("criterion", ["variance", "sdr"])
def test_constant_target_is_not_split(criterion):
    case = make_case(0, 50, ["real", "6 categories"], weights="wide range")
    case = case.replace_fields(y=np.full(50, 0.1))
    assert fit_and_verify(case, criterion=criterion).model_.tree.mean.tolist() == [0.1]
