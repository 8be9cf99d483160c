"""In-memory fits from start to end, `first_split` and `pruned`."""

import numpy as np
import pandas as pd
import pytest
from model_variants import (
    check_all_outputs,
    check_monotonic_constraints,
    compute_rmse,
    fit_variant,
    get_selected_row,
    get_split_column,
    make_policy_table,
    parametrize_variants,
)
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from training_cases import FRIEDMAN_X, FRIEDMAN_Y, make_mixed_table

from vartree import InputError, RegressionTree, load
from vartree.data.encoding import prepare_dataset
from vartree.training.parameters import FitParameters
from vartree.training.pipeline import fit_model

X, Y = FRIEDMAN_X, FRIEDMAN_Y


def test_default_tree_generalizes_better_than_the_unpruned_tree():
    test_data = make_friedman1(4000, noise=2, random_state=1)
    pruned = RegressionTree().fit(X, Y)
    unpruned = RegressionTree(prune=None).fit(X, Y)
    assert pruned.get_n_leaves() < unpruned.get_n_leaves() / 4
    assert pruned.score(*test_data) > unpruned.score(*test_data)


def test_selection_is_invariant_to_thread_count_and_target_scale():
    features, y = make_friedman1(3000, noise=2, random_state=2)
    expected_leaves = RegressionTree(n_jobs=1).fit(features, y).apply(features)
    for scale in (1.0, 2.0**600, 2.0**-600):
        tree = RegressionTree(n_jobs=3).fit(features, y * scale)
        assert np.array_equal(tree.apply(features), expected_leaves)


def test_rows_of_zero_weight_are_ignored():
    is_active = np.arange(len(Y)) % 3 > 0
    weighted = RegressionTree().fit(X, Y, is_active.astype(float))
    filtered = RegressionTree().fit(X[is_active], Y[is_active])
    np.testing.assert_allclose(
        weighted.predict_interval(X), filtered.predict_interval(X), rtol=1e-4
    )


@pytest.mark.parametrize("row_count", [1, 2, 3, 5])
def test_tiny_dataset_gives_finite_predictions(row_count):
    tree = RegressionTree().fit(X[:row_count], Y[:row_count])
    assert np.isfinite(tree.predict(X)).all()


@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
def test_max_leaf_nodes_is_respected(categorical_split):
    tree = RegressionTree(max_leaf_nodes=5, categorical_split=categorical_split)
    assert 1 < tree.fit(*make_mixed_table(0, 600)).get_n_leaves() <= 5


def test_splitter_gives_the_same_validation_as_its_splits():
    splits = list(KFold(3).split(X))
    dataset = prepare_dataset(X, Y)
    validation = RegressionTree(cv=KFold(3)).fit(X, Y).model_.validation
    assert validation.fold_count == 3
    assert validation == fit_model(dataset, FitParameters(cv=splits)).validation


def test_targets_whose_errors_would_overflow_are_rejected_unless_unpruned():
    y = np.where(X[:, 0] > 0.4, 1.7e308, -1.7e308)
    with pytest.raises(InputError, match="overflow"):
        RegressionTree().fit(X, y)
    assert np.array_equal(RegressionTree(prune=None).fit(X, y).predict(X), y)


@pytest.mark.slow
def test_large_dataset_uses_few_folds_and_reports_an_accurate_error():
    training_data = make_friedman1(130_000, 5, noise=1, random_state=0)
    test_data = make_friedman1(130_000, 5, noise=1, random_state=1)
    tree = RegressionTree(max_leaf_nodes=40).fit(*training_data)
    assert tree.model_.validation.held_out_count == 52_000
    assert "52,000 held-out rows" in tree.to_text()
    assert get_selected_row(tree)["cv_r2"] == pytest.approx(tree.score(*test_data), abs=0.01)
    with_given_cv = RegressionTree(max_leaf_nodes=4, cv=5).fit(*training_data)
    assert with_given_cv.model_.validation.fold_count == 5


@pytest.mark.slow
@parametrize_variants
def test_useless_first_split_is_not_pruned(variant, tmp_path):
    tree = fit_variant(variant, first_split="noise")
    assert get_split_column(tree, 0) == "noise"
    assert "all rows  (manual split)" in tree.to_text()
    loaded = check_all_outputs(tree, *make_policy_table(), tmp_path)
    assert loaded.get_params()["first_split"] == "noise"
    test_data = make_policy_table(seed=1)
    assert compute_rmse(tree, *test_data) < 1.2 * compute_rmse(fit_variant(variant), *test_data)
    check_monotonic_constraints(tree, variant)


@pytest.mark.slow
@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize("prune", ["auto", "1se", 1e9])
def test_validation_error_reveals_an_overfitted_first_split(leaves, prune):
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"id": rng.integers(0, 200, 600).astype(str), "x": rng.random(600)})
    y = rng.normal(size=600)
    tree = RegressionTree(first_split="id", leaves=leaves, prune=prune).fit(features, y)
    row = get_selected_row(tree)
    assert get_split_column(tree, 0) == "id"
    assert row["train_rmse"] < 0.95 < 1.05 < row["cv_rmse"]


@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"max_leaf_nodes": 9}, {"max_depth": 1}])
def test_first_split_on_the_best_column_gives_the_same_tree(limits):
    data = make_policy_table()
    expected = RegressionTree(prune=None, **limits).fit(*data)
    forced = RegressionTree(prune=None, first_split=get_split_column(expected, 0), **limits)
    assert forced.fit(*data).rules() == expected.rules()


def test_pruned_returns_a_copy_of_a_size_in_the_pruning_table(tmp_path):
    tree = RegressionTree().fit(X, Y)
    leaf_count = tree.get_n_leaves()
    rmse_by_size = {row["leaves"]: row["train_rmse"] for row in tree.pruning_table_}
    for max_leaf_count in range(1, leaf_count + 1):
        pruned = tree.pruned(max_leaf_count)
        expected_size = max(size for size in rmse_by_size if size <= max_leaf_count)
        assert pruned.get_n_leaves() == expected_size
        assert np.std(pruned.predict(X) - Y) == pytest.approx(rmse_by_size[expected_size])
    assert tree.get_n_leaves() == tree.pruned(10**6).get_n_leaves() == leaf_count
    tree.pruned(3).save(tmp_path / "m.json")
    assert "Pruned to 3 leaves;" in load(tmp_path / "m.json").to_text()
    with pytest.raises(InputError, match="n_leaves"):
        tree.pruned(0)
