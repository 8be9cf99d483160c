"""`round_to` restricts thresholds to the multiples of a step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_helpers import make_trips_table

from vartree import InputError, RegressionTree


def sum_squared_deviations(values):
    return values.var() * len(values)


@given(
    st.lists(st.integers(-3000, 3000), min_size=2, max_size=30),
    st.sampled_from([0.01, 0.1, 0.25, 0.3, 1, 5, 7]),
    st.integers(0, 99),
)
@pytest.mark.slow
def test_threshold_is_the_best_multiple_of_the_step(hundredths, step, seed):
    x = np.array(hundredths) / 100
    y = np.random.default_rng(seed).normal(size=len(x))
    tree = RegressionTree(prune=None, max_depth=1, round_to={0: step}).fit(x[:, None], y)

    step_counts = (np.round(x / step) + np.array([[-1], [0], [1]])).ravel().tolist()
    multiples = [round(step_count * step, 2) for step_count in step_counts]
    left_masks = [x <= multiple for multiple in multiples if x.min() <= multiple < x.max()]
    errors = [
        sum_squared_deviations(y[is_left]) + sum_squared_deviations(y[~is_left])
        for is_left in left_masks
    ]
    expected_error = min(errors, default=sum_squared_deviations(y))
    assert ((tree.predict(x[:, None]) - y) ** 2).sum() == pytest.approx(expected_error)
    if left_masks:
        threshold = tree.model_.tree.threshold[0]
        assert threshold == round(round(threshold / step) * step, 2)


def test_linear_leaves_give_a_rounded_column_bands():
    X = np.random.default_rng(0).uniform(0, 40, (600, 1))
    tree = RegressionTree(leaves="linear", round_to={"x0": 10}).fit(X, 3 * X[:, 0])
    predictions = tree.predict(np.array([[1], [10], [11], [20], [21], [30], [31], [40]]))
    assert predictions == pytest.approx(np.repeat([15, 45, 75, 105], 2), abs=2)
    assert (predictions[::2] == predictions[1::2]).all()


@pytest.mark.parametrize(
    ("round_to", "message"),
    [
        ({"age": 5}, "'age'.*'Age'"),
        ({"Grade": 5}, "'Grade'.*category"),
        ({"Age": 0}, "positive"),
        (5, "positive"),
    ],
)
def test_invalid_round_to_is_rejected(round_to, message):
    with pytest.raises(InputError, match=f"round_to.*{message}"):
        RegressionTree(round_to=round_to).fit(*make_trips_table(30))
