"""The pruning path, compared with its definition and with scikit-learn."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from training_cases import FRIEDMAN_X, FRIEDMAN_Y, find_optimal_subtree, make_mixed_table

from vartree import RegressionTree
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.training.selection.pruning import compute_pruning_path


@pytest.mark.parametrize("criterion", ["variance", "sdr"])
@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_each_subtree_on_the_path_has_minimal_cost(criterion, categorical_split, seed):
    estimator = RegressionTree(prune=None, criterion=criterion, categorical_split=categorical_split)
    tree = estimator.fit(*make_mixed_table(seed)).model_.tree
    path = compute_pruning_path(tree, 1.0, get_objective(Settings("variance")))
    assert path.leaf_counts[-1] == 1
    for index, alpha in enumerate(np.minimum(path.compute_midpoint_alphas(), 1e6)):
        leaf_count, error = find_optimal_subtree(tree, alpha)
        assert path.leaf_counts[index] == leaf_count == len(path.get_subtree(index).leaves)
        assert path.train_errors[index] == pytest.approx(error, abs=1e-9)


@pytest.mark.parametrize("alpha", [0.05, 0.3, 2.0])
def test_alpha_matches_ccp_alpha_of_scikit_learn(alpha):
    X, y = FRIEDMAN_X, FRIEDMAN_Y
    actual = RegressionTree(prune=alpha, min_samples_leaf=5).fit(X, y)
    expected = DecisionTreeRegressor(ccp_alpha=alpha, min_samples_leaf=5).fit(X, y)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X))
