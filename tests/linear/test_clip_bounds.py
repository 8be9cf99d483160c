"""Clipping extreme feature values, unless they continue the trend."""

import numpy as np
import pandas as pd
import pytest
from linear_cases import compute_rmse, make_additive_table, make_linear_estimator

from vartree import DataWarning


def test_extreme_feature_values_give_bounded_predictions():
    X, y = make_additive_table()
    extreme_rows = pd.DataFrame({"Size": [1e9, -np.inf, np.nan], "Age": [-1e300, np.inf, np.nan]})
    fitted = make_linear_estimator().fit(X, y)
    with pytest.warns(DataWarning, match="'Size'|'Age'"):
        predictions = fitted.predict(extreme_rows)
    assert (abs(predictions - y.mean()) < 0.8 * np.ptp(y)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vartree.DataWarning")
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("sigma", "train_count"), [(1, 300), (1, 2000), (1.5, 2000), (2, 2000)])
def test_long_tail_that_follows_trend_is_not_clipped(sigma, train_count, sign):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = sign * rng.lognormal(0, sigma, (train_count + 3000, 2))
        y = 3 * X[:, 0] + rng.normal(size=len(X))
        fitted = make_linear_estimator().fit(X[:train_count], y[:train_count])
        assert compute_rmse(fitted, X[train_count:], y[train_count:]) < 1.1
