"""The sentences on a tree's accuracy and size."""

import re
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from render_cases import SUBTREE_SCORES, fit_sales_tree, make_validated_model
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

from vartree import RegressionTree
from vartree.data.encoding import prepare_dataset
from vartree.model.diagnostics import PoorFit
from vartree.model.model import Model
from vartree.model.validation import SubtreeScore
from vartree.render.text.fit_summary import describe_fit
from vartree.render.text.tree_text import format_tree
from vartree.training.selection.folds import make_folds


def test_text_states_the_error_the_baseline_and_the_validation():
    text = format_tree(make_validated_model(3))
    assert "new group: RMSE 6 and MAE 5, against RMSE 12 for predicting the average." in text
    assert text.splitlines()[-2:] == [
        "Cross-validated RMSE 6.000 and R² 0.750 (5 grouped folds).",
        "Pruned to 3 leaves, the size with the lowest cross-validated error.",
    ]


@pytest.mark.parametrize(
    ("leaf_count", "selected_size", "rule", "expected_prefix"),
    [
        (2, 2, "1se", "Pruned to 2 leaves, the fewest within one standard error"),
        (2, 2, 20.0, "Pruned to 2 leaves by alpha = 20."),
        (2, 3, "auto", "Pruned to 2 leaves; the lowest cross-validated error is at 3 leaves."),
        (1, 2, "1se", "Pruned to 1 leaf;"),
        (2, 3, 5.0, "Pruned to 2 leaves;"),
    ],
)
def test_summary_explains_the_size(leaf_count, selected_size, rule, expected_prefix):
    model = make_validated_model(leaf_count, rule, selected_size=selected_size)
    assert describe_fit(model)[1].startswith(expected_prefix)


def test_summary_suggests_no_pruning_if_no_split_beats_the_mean():
    worse_split = SubtreeScore(leaf_count=2, alpha=0, train_error=0.3, cv_error=2, cv_se=0.1)
    model = make_validated_model(1, scores=(SUBTREE_SCORES[0], worse_split))
    assert "--prune none" in describe_fit(model)[1]


def test_summary_names_eliminated_high_cardinality_columns():
    model = make_validated_model(3)
    settings = structs.replace(
        model.settings, high_cardinality_columns=("zip", "id"), eliminated_features=("id",)
    )
    (sentence,) = describe_fit(replace(model, settings=settings))[2:]
    assert re.fullmatch(r"High-cardinality columns left out.*: id\.", sentence)


@pytest.mark.slow
def test_single_formula_is_compared_with_the_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) * [1, 1000, 1]
    y = 2 * X[:, 0] + X[:, 1] / 1000 + rng.normal(0, 0.1, 400)
    tree = RegressionTree(leaves="linear", prune="1se").fit(X, y)
    assert "Kept 3 terms" in tree.to_text()
    # One fold holds out the three lowest targets, so its clip bounds add to the noise.
    folds = make_folds(prepare_dataset(X, y)).limit_folds().folds
    splits = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in folds]
    expected_r2 = r2_score(y, cross_val_predict(tree, X, y, cv=splits))
    assert tree.pruning_table_[2]["cv_r2"] == pytest.approx(expected_r2, abs=1e-4)
    assert tree.score(X, y) == pytest.approx(1 - 0.01 / 5, abs=0.001)
    assert tree.feature_importances_ == pytest.approx([0.8, 0.2, 0], abs=0.1)


@pytest.mark.slow
def test_summary_reports_a_fallback_to_mean_leaves():
    X = np.random.default_rng(0).integers(0, 4, (60, 2))
    tree = RegressionTree(leaves="linear").fit(X, (X[:, 0] + X[:, 1]) % 2 * (X[:, 0] + 1))
    assert not tree.model_.tree.is_linear
    assert "Mean leaves cross-validated better" in tree.to_text()
    for link in ("identity", "log"):
        assert "Mean leaves" not in fit_sales_tree(link).to_text()


def test_worst_rows_are_named_only_if_row_values_are_included():
    model = replace(fit_sales_tree("identity").model_, worst_rows=(PoorFit("line 7", 9e3, 2e3),))
    assert re.search(r"9,000\S* \(predicted 2,000\S*\) in line 7", " ".join(describe_fit(model)))
    assert "line 7" not in " ".join(describe_fit(model, include_row_values=False))


def test_summary_names_the_option_if_more_terms_would_help(monkeypatch):
    model = fit_sales_tree("identity").model_
    assert "--max-terms" not in " ".join(describe_fit(model))
    monkeypatch.setattr(Model, "needs_more_terms", True)
    summary = " ".join(describe_fit(model))
    assert "default limit of 100 terms" in summary
    assert "--max-terms" in summary
