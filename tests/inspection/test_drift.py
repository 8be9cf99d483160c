"""Drift detection on data with and without known drift."""

import numpy as np
import pytest
from model_variants import MODEL_VARIANTS, fit_variant, make_policy_table, parametrize_variants

from vartree import RegressionTree


@pytest.mark.slow
@parametrize_variants
def test_false_positives_are_rare(variant):
    X, y = make_policy_table(30_000, seed=9)
    false_positive_count = 0
    for seed in range(20):
        tree = RegressionTree(**MODEL_VARIANTS[variant], cv=2, min_samples_leaf=20)
        tree.fit(*make_policy_table(500, seed + 10))
        for row_count in (60, 1500):
            rows = slice(seed * row_count, (seed + 1) * row_count)
            verdict = tree.evaluate(X[rows], y[rows]).verdict
            false_positive_count += verdict != "No significant degradation or drift was found."
    assert false_positive_count <= 2


@pytest.mark.slow
@parametrize_variants
def test_value_drift_and_fraction_drift_are_attributed_to_the_leaf(variant):
    tree = fit_variant(variant, max_leaf_nodes=4)
    X, y = make_policy_table(3000, seed=1)
    leaves = tree.apply(X)
    largest_leaf = np.bincount(leaves).argmax()

    shifted = tree.evaluate(X, y + 5 * (leaves == largest_leaf))
    assert [row["node"] for row in shifted.leaves if "level" in row["moved"]] == [largest_leaf]
    assert f"The target has drifted in leaf {largest_leaf}" in shifted.verdict

    if tree.get_n_leaves() > 1:
        row_mask = (leaves != largest_leaf) | (np.arange(len(y)) % 3 == 0)
        subsampled = tree.evaluate(X[row_mask], y[row_mask])
        assert largest_leaf in subsampled.moved
        assert "The proportion of rows" in subsampled.verdict
        assert "The target" not in subsampled.verdict
