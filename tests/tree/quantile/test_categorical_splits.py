"""Categorical splits under the quantile losses."""

import numpy as np
import pandas as pd
import pytest
from loss_cases import NON_SQUARED_CRITERIA
from reference import fit_and_verify
from strategies import TrainingCase, make_case

pytestmark = pytest.mark.parametrize("criterion", ["absolute_error", "quantile"])


def test_few_levels_are_searched_exhaustively(criterion):
    case = make_case(0, 150, ["6 categories"], missing_fraction=0.1, weights="real")
    fit_and_verify(case, max_depth=2, **NON_SQUARED_CRITERIA[criterion])


def test_many_levels_are_cut_in_the_order_of_their_quantiles(criterion):
    params = NON_SQUARED_CRITERIA[criterion]
    quantile = params.get("quantile", 0.5)
    case = make_case(1, 400, ["40 categories"])
    levels = case.X["c0"]
    level_quantiles = {
        level: np.quantile(case.y[levels == level], quantile, method="inverted_cdf")
        for level in set(levels)
    }
    numeric_case = TrainingCase(pd.DataFrame({"c0": levels.map(level_quantiles)}), case.y)
    actual = case.fit(max_depth=1, **params).predict(case.X)
    expected = numeric_case.fit(max_depth=1, **params).predict(numeric_case.X)
    assert actual.tolist() == expected.tolist()
