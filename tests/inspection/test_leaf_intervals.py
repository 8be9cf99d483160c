"""Cached bounds, compared with those that are computed for each row."""

import numpy as np
import pandas as pd
import pytest
from model_variants import fit_variant, make_policy_table, parametrize_variants

from benchmarks.verdict_cases import VERDICT_CASES
from vartree import DataWarning
from vartree.api.prediction import encode_rows
from vartree.inspection.leaf_intervals import CachingIntervalPredictor
from vartree.model.prediction import gather_leaf_values
from vartree.model.row_context import read_row_context


def compute_cached_bounds(tree, X):
    model = tree.model_
    table = encode_rows(model, X, 1, lambda _: None)
    predictor = CachingIntervalPredictor(model, 0.9)
    context = read_row_context(model, X)
    leaves, missing_mask = gather_leaf_values(model.tree, table, None)
    return predictor.compute_cached_bounds(table, leaves, missing_mask, tree.predict(X), context)


@parametrize_variants
def test_bounds_of_unseen_values_are_not_cached(variant):
    tree = fit_variant(variant)
    X, _ = make_policy_table(200, seed=1)
    X.loc[:9, "town"] = "new"
    X.loc[20:29, "size"] = np.nan
    with pytest.warns(DataWarning):
        assert np.array_equal(compute_cached_bounds(tree, X), tree.predict_interval(X))


@pytest.mark.filterwarnings("ignore::vartree.DataWarning")
def test_bounds_of_new_groups_and_later_rows_are_not_cached():
    tree, batches = VERDICT_CASES["panel with an ID column"](0)
    X = batches["20 known and 3 new groups"][0].X
    assert np.array_equal(compute_cached_bounds(tree, X), tree.predict_interval(X))

    tree, batches = VERDICT_CASES["trend"](0)
    X = batches["a year"][0].X
    X = X.assign(day=X.day - pd.Timedelta(days=300))
    assert np.array_equal(compute_cached_bounds(tree, X), tree.predict_interval(X))
