"""Shuffled, grouped, time-ordered and user-supplied folds."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold
from training_cases import FRIEDMAN_X, FRIEDMAN_Y

from vartree import InputError, RegressionTree
from vartree.data.encoding import prepare_dataset
from vartree.data.time_columns import read_times
from vartree.training.selection.folds import make_folds


def test_random_state_changes_only_the_folds():
    X, y = FRIEDMAN_X, FRIEDMAN_Y
    first, second = (
        RegressionTree(random_state=seed, prune=0.3, min_samples_leaf=5).fit(X, y)
        for seed in (0, 1)
    )
    assert first.pruning_table_ != second.pruning_table_
    assert np.array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_grouped_folds_reveal_a_tree_that_memorizes_groups(cv):
    groups = np.repeat(np.arange(60), 10)
    rng = np.random.default_rng(0)
    X = rng.random((60, 3))[groups]
    y = rng.normal(size=60)[groups]
    y += rng.normal(0, 0.01, len(y))  # Exact duplicates would share a fold even without groups.

    def get_best_r2(tree):
        return max(row["cv_r2"] for row in tree.pruning_table_)

    assert get_best_r2(RegressionTree().fit(X, y)) > 0.9
    assert get_best_r2(RegressionTree(cv=cv).fit(X, y, groups=groups.astype(str))) < 0.2


def test_time_ordered_folds_train_only_on_earlier_rows():
    times = np.random.default_rng(0).integers(0, 30, len(FRIEDMAN_Y))
    dataset = prepare_dataset(FRIEDMAN_X, FRIEDMAN_Y)
    folds = make_folds(dataset, time=read_times(times, dataset)).folds
    assert len(folds) == 5
    assert all(times[fold.train_mask].max() < times[fold.test_mask].min() for fold in folds)


@pytest.mark.parametrize(
    "splits",
    [
        pytest.param([], id="empty"),
        pytest.param([([0, 1], [1, 2])], id="overlapping"),
        pytest.param([([0], [10**6])], id="out of range"),
    ],
)
def test_invalid_splits_are_rejected(splits):
    with pytest.raises(InputError, match="cv"):
        RegressionTree(cv=splits).fit(FRIEDMAN_X, FRIEDMAN_Y)
