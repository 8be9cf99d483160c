"""Analyses under a textbook convention, compared with direct calculation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from steps_helpers import format_unwrapped, load_example

from vartree import InputError, RegressionTree


def compute_impurity(y, measure, ddof):
    if measure == "sse":
        return ((y - y.mean()) ** 2).sum()
    variance = y.var(ddof=ddof) if len(y) > 1 else 0.0
    return variance**0.5 if measure == "sd" else variance


def compute_reductions(x, y, measure, ddof):
    """Return the reduction at each midpoint of `x`."""
    values = np.unique(x)
    reductions = {}
    for threshold in (values[:-1] + values[1:]) / 2:
        branches = y[x <= threshold], y[x > threshold]
        impurities = [compute_impurity(branch, measure, ddof) for branch in branches]
        factors = (1, 1) if measure == "sse" else [len(branch) / len(y) for branch in branches]
        reductions[threshold] = compute_impurity(y, measure, ddof) - np.dot(factors, impurities)
    return reductions


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from(["variance", "sdr"]),
    convention=st.sampled_from([("sse", 0), ("sse", 1), ("sd", 1), ("variance", 1)]),
    max_weight=st.sampled_from([1, 3]),
)
def test_reductions_and_best_split_follow_the_convention(seed, criterion, convention, max_weight):
    measure, ddof = convention
    rng = np.random.default_rng(seed)
    X = rng.permuted(np.tile(np.arange(9.0) // 1.5, (2, 1)), axis=1).T
    y = rng.normal(size=9)
    weights = rng.integers(1, max_weight + 1, 9)
    tree = RegressionTree(criterion=criterion, prune=None, max_depth=1).fit(X, y, weights)
    steps = tree.steps(X, y, sample_weight=weights, measure=measure, ddof=ddof)
    [analysis] = steps.nodes

    expected_by_column = {}
    for column in analysis.ranking:
        x = X[:, column.column_index]
        expected = compute_reductions(x.repeat(weights), y.repeat(weights), measure, ddof)
        reductions = {split.threshold: split.reduction for split in column.candidates.splits}
        assert reductions == pytest.approx(expected)
        assert dict(column.candidates.curve) == pytest.approx(expected)
        expected_by_column[column.name] = expected

    fitted_reduction = expected_by_column[analysis.best_column_name][tree.model_.tree.threshold[0]]
    max_reduction = max(max(expected.values()) for expected in expected_by_column.values())
    has_better_split = max_reduction > fitted_reduction + 1e-9
    assert ("would pick another split" in format_unwrapped(steps)) == has_better_split
    if has_better_split:
        column_name, split = analysis.convention_best
        assert expected_by_column[column_name][split.threshold] == pytest.approx(max_reduction)


@pytest.mark.parametrize(
    ("params", "weights", "options", "message"),
    [
        ({}, None, {"measure": "rss"}, "measure .*'rss'"),
        ({}, None, {"ddof": 2}, "ddof .* 2"),
        ({}, [0.5] * 5, {"ddof": 1}, "ddof=1 .* weights"),
        ({"criterion": "poisson"}, None, {"measure": "variance"}, "measure and ddof"),
    ],
)
def test_inapplicable_convention_is_rejected(params, weights, options, message):
    X, y = load_example("houses")
    tree = RegressionTree(prune=None, **params).fit(X, y, weights)
    with pytest.raises(InputError, match=message):
        tree.steps(X, y, sample_weight=weights, **options)
