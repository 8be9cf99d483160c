"""Batching of folds, and the lifetime of their trees."""

import gc

import numpy as np
import pandas as pd
import pytest
from training_cases import FRIEDMAN_X, FRIEDMAN_Y
from tree_helpers import make_shop_table

from vartree import RegressionTree
from vartree.training.selection.fold_grower import FoldGrower


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["variance", "poisson"])
def test_batched_folds_have_the_same_losses_as_separate_folds(criterion):
    X = make_shop_table(400)
    y = np.exp(X.pop("y") / 20)
    batched = RegressionTree(criterion=criterion, max_depth=6)
    # Any positive min_impurity_decrease disables batching, since it depends on the root's weight.
    separate = RegressionTree(criterion=criterion, max_depth=6, min_impurity_decrease=1e-300)
    for tree in (batched, separate):
        tree.fit(X, y, X["staff"])
    expected_table = pd.DataFrame(separate.pruning_table_).to_numpy(float)
    assert pd.DataFrame(batched.pruning_table_).to_numpy(float) == pytest.approx(expected_table)
    assert batched.predict_interval(X) == pytest.approx(separate.predict_interval(X), rel=0.01)


@pytest.mark.slow
def test_grower_is_freed_without_the_cycle_collector():
    gc.collect()
    gc.disable()
    try:
        RegressionTree().fit(FRIEDMAN_X, FRIEDMAN_Y)
        assert not any(type(instance) is FoldGrower for instance in gc.get_objects())
    finally:
        gc.enable()
