"""The validation loss at each size, compared with fitting and pruning each fold separately."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit
from training_cases import find_optimal_subtree, make_mixed_table

from vartree import RegressionTree


@pytest.mark.parametrize("cv", [KFold(4, shuffle=True, random_state=1), TimeSeriesSplit(3)])
@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.slow
def test_pruning_table_matches_separate_fits_of_the_folds(cv, categorical_split):
    X, y, weights = make_mixed_table(7)
    parameters = {"min_samples_leaf": 4, "categorical_split": categorical_split}
    pruning_table = RegressionTree(prune=0.0, cv=cv, **parameters).fit(X, y, weights).pruning_table_
    folds = []
    for train_rows, test_rows in cv.split(y):
        fold_tree = RegressionTree(prune=None, **parameters)
        fold_tree.fit(X.iloc[train_rows], y[train_rows], weights[train_rows])
        folds.append((fold_tree, test_rows))
    test_weights = np.concatenate([weights[test_rows] for _, test_rows in folds])

    for previous_row, row in pairwise([{"alpha": 1e18}, *pruning_table]):
        alpha = np.sqrt(row["alpha"] * previous_row["alpha"])
        residuals = []
        for fold_tree, test_rows in folds:
            leaf_count, _ = find_optimal_subtree(fold_tree.model_.tree, alpha)
            predictions = fold_tree.pruned(int(leaf_count)).predict(X.iloc[test_rows])
            residuals.append(predictions - y[test_rows])
        expected_mse = np.average(np.concatenate(residuals) ** 2, weights=test_weights)
        assert row["cv_rmse"] == pytest.approx(np.sqrt(expected_mse))
