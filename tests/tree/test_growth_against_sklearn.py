"""On numeric tables, the training loss equals scikit-learn's with the same parameters."""

from functools import partial

import numpy as np
import pytest
from loss_cases import REFERENCE_METRICS
from sklearn import datasets
from sklearn.metrics import mean_squared_error
from sklearn.tree import DecisionTreeRegressor

from vartree import RegressionTree

# scikit-learn breaks ties at random, and a tie can change the splits below it.
SKLEARN_SEEDS = range(20)


def load_with_first_column_as_target(load_dataset):
    data = load_dataset().data
    return data[:, 1:], data[:, 0]


LOADERS = {
    "diabetes": partial(datasets.load_diabetes, return_X_y=True, scaled=False),
    "wine": partial(load_with_first_column_as_target, datasets.load_wine),
    "cancer": partial(load_with_first_column_as_target, datasets.load_breast_cancer),
    "iris": partial(load_with_first_column_as_target, datasets.load_iris),
    "digits": partial(datasets.load_digits, return_X_y=True),
}


def assert_same_loss(X, y, weights=None, metric=mean_squared_error, **params):
    X = X.astype(np.float32)  # scikit-learn converts X, and both must see the same values

    def compute_training_loss(estimator):
        return metric(y, estimator.fit(X, y, weights).predict(X), sample_weight=weights)

    actual = compute_training_loss(RegressionTree(prune=None, **params))
    expected_losses = (
        compute_training_loss(DecisionTreeRegressor(random_state=seed, **params))
        for seed in SKLEARN_SEEDS
    )
    assert pytest.approx(actual, rel=1e-9, abs=1e-12) in expected_losses


@pytest.mark.parametrize("table", LOADERS)
@pytest.mark.parametrize(
    "params",
    [
        *({"max_depth": depth} for depth in (1, 2, 3, 5, None)),
        {"max_leaf_nodes": 12},
        {"min_samples_leaf": 10},
        {"min_samples_split": 40},
        {"min_samples_leaf": 0.05, "min_samples_split": 0.2},
        {"min_impurity_decrease": 0.02},
    ],
    ids=str,
)
@pytest.mark.slow
def test_stopping_rules(table, params):
    assert_same_loss(*LOADERS[table](), **params)


@pytest.mark.parametrize("table", LOADERS)
def test_sample_weights(table):
    X, y = LOADERS[table]()
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    assert_same_loss(X, y, weights, max_depth=4)


@pytest.mark.parametrize("table", LOADERS)
def test_missing_values(table):
    X, y = LOADERS[table]()
    is_missing = np.random.default_rng(0).random(X.shape) < 0.1
    assert_same_loss(np.where(is_missing, np.nan, X), y, max_depth=3)


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
@pytest.mark.parametrize("table", ["diabetes", "wine", "cancer"])
@pytest.mark.parametrize("max_depth", [1, 2, 3])
def test_other_criteria(criterion, table, max_depth):
    X, y = LOADERS[table]()
    metric = REFERENCE_METRICS[criterion]
    assert_same_loss(X, y, metric=metric, criterion=criterion, max_depth=max_depth)


@pytest.mark.slow
def test_table_large_enough_for_threads():
    X, y = datasets.make_friedman1(50_000, n_features=6, noise=1, random_state=0)
    # scikit-learn treats values within 1e-7 as equal, so X is rounded to avoid such pairs.
    assert_same_loss(X.round(4), y, max_depth=7)
