"""Prediction intervals, evaluated on new rows."""

from dataclasses import replace

import numpy as np
import pytest
from tree_helpers import make_shop_table

from vartree import InputError, RegressionTree, load
from vartree.model.tree import StopReason


def make_table(seed, row_count):
    """Return rows whose noise is five times as large where the first column exceeds 0.5."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 4))
    return X, 10 * X[:, 1] + (X[:, 0] > 0.5) * 6 + rng.exponential(np.where(X[:, 0] > 0.5, 5, 1))


@pytest.fixture(scope="module")
def tree():
    return RegressionTree().fit(*make_table(0, 4000))


def measure_coverage(tree, X, y, coverage):
    lower, upper = tree.predict_interval(X, coverage).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.97])
@pytest.mark.parametrize("leaf_count", [1, 3, 7, 1000])
def test_coverage_is_nominal_at_any_tree_size(tree, coverage, leaf_count):
    actual = measure_coverage(tree.pruned(leaf_count), *make_table(1, 20_000), coverage)
    assert actual == pytest.approx(coverage, abs=0.03)


def test_intervals_are_wider_where_the_noise_is_larger(tree):
    X, _ = make_table(1, 2000)
    width = np.diff(tree.predict_interval(X)).ravel()
    assert width[X[:, 0] > 0.51].min() > 1.5 * width[X[:, 0] < 0.49].max()


def test_intervals_are_unchanged_after_saving(tree, tmp_path):
    X, _ = make_table(1, 100)
    tree.save(tmp_path / "model.json")
    assert np.array_equal(
        load(tmp_path / "model.json").predict_interval(X), tree.predict_interval(X)
    )


def test_a_constant_target_has_intervals_of_zero_width():
    X, _ = make_table(0, 50)
    assert (RegressionTree().fit(X, np.full(50, 7.0)).predict_interval(X) == 7).all()


def test_intervals_require_cross_validation():
    X, y = make_table(0, 50)
    with pytest.raises(InputError, match="cross-validation"):
        RegressionTree(prune=None).fit(X, y).predict_interval(X)


def test_a_coverage_above_1_is_rejected(tree):
    X, _ = make_table(0, 50)
    with pytest.raises(InputError, match="between 0 and 1"):
        tree.predict_interval(X, 90)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.slow
def test_predictions_and_intervals_keep_the_sign_of_the_target(sign, leaves, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    y = sign * np.maximum(10 * X[:, 0] + 4 * X[:, 1] - 3 + rng.normal(size=6000), 0)
    RegressionTree(leaves=leaves).fit(X[:1000], y[:1000]).save(tmp_path / "model.json")
    tree = load(tmp_path / "model.json")
    assert (sign * tree.predict(3 * X - 1) >= 0).all()
    assert (sign * tree.predict_interval(3 * X - 1) >= 0).all()
    assert measure_coverage(tree, X[1000:], y[1000:], 0.9) > 0.87


def test_a_high_coverage_needs_enough_held_out_rows():
    X, y = make_table(0, 19)
    assert RegressionTree(prune="min").fit(X, y).predict_interval(X, 0.9).shape == (19, 2)
    small_tree = RegressionTree(prune="min").fit(X[:12], y[:12])
    with pytest.raises(InputError, match=r"\b199\b.*\b12\b.*\b0\.84\b"):
        small_tree.predict_interval(X, 0.99)
    assert small_tree.predict_interval(X, 0.84).shape == (19, 2)


def test_an_edited_tree_does_not_inherit_the_validation_of_the_fitted_one(tmp_path):
    frame = make_shop_table(800)
    X = frame.drop(columns="y")
    fitted = RegressionTree().fit(X, frame["y"])
    model = fitted.model_
    assert "Cross-validated" in fitted.to_text()
    split_mask = model.tree.child_count > 0
    split_mask[model.tree.splits[-1]] = False
    fitted.model_ = replace(model, tree=model.tree.keep_splits(split_mask, StopReason.PRUNED))
    fitted.save(tmp_path / "edited.json")
    for edited in (fitted, load(tmp_path / "edited.json")):
        assert "Cross-validated" not in edited.to_text()
        with pytest.raises(InputError, match="cross-validation"):
            edited.predict_interval(X)
    assert replace(model, target="z").validation is model.validation
