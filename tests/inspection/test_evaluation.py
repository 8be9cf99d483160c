"""Evaluation metrics, compared with scikit-learn and with direct formulas."""

import numpy as np
import pandas as pd
import pytest
from model_variants import MODEL_VARIANTS, fit_variant, make_policy_table, parametrize_variants
from sklearn import metrics

from vartree import InputError, RegressionTree, load


@parametrize_variants
def test_metrics_match_their_definitions(variant):
    tree = fit_variant(variant)
    X, y = make_policy_table(900, seed=1)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    predictions = tree.predict(X)
    lower, upper = tree.predict_interval(X).T
    root_predictions = np.full(len(y), tree.model_.tree.value[0])

    result = tree.evaluate(X, y, weights)

    expected = [
        metrics.root_mean_squared_error(y, predictions, sample_weight=weights),
        metrics.mean_absolute_error(y, predictions, sample_weight=weights),
        metrics.r2_score(y, predictions, sample_weight=weights),
        np.average(predictions - y, weights=weights),
        np.average((lower <= y) & (y <= upper), weights=weights),
    ]
    actual = [result.rmse, result.mae, result.r2, result.bias, result.coverage]
    assert actual == pytest.approx(expected)
    baseline_rmse = metrics.root_mean_squared_error(y, root_predictions, sample_weight=weights)
    assert result.errors[0]["baseline"] == pytest.approx(baseline_rmse)
    stated = tree.validation_scores_["random"]
    assert [row["cross_validated"] for row in result.errors[:2]] == pytest.approx(
        [stated["rmse"], stated["mae"]], rel=0.01
    )


@parametrize_variants
def test_leaf_metrics_describe_the_rows_of_each_leaf(variant):
    tree = fit_variant(variant)
    X, y = make_policy_table(900, seed=1)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    leaves = tree.apply(X)
    quantile = MODEL_VARIANTS[variant].get("quantile", 0.5)

    for row in tree.evaluate(X, y, weights).leaves:
        if not row["rows"]:
            continue
        row_mask = leaves == row["node"]
        targets = np.repeat(y[row_mask], weights[row_mask])
        assert row["share"] == pytest.approx(len(targets) / weights.sum())
        if variant in ("median", "quantile"):
            assert (targets < row["actual"]).mean() <= quantile <= (targets <= row["actual"]).mean()
        else:
            assert row["actual"] == pytest.approx(targets.mean())


@pytest.mark.slow
def test_deviance_with_exposure_matches_scikit_learn():
    X, y = make_policy_table()
    X_new, y_new = make_policy_table(seed=1)
    exposure = np.random.default_rng(0).uniform(0.5, 2, len(y))
    tree = RegressionTree(criterion="poisson").fit(X, y, exposure=exposure)
    expected = metrics.mean_poisson_deviance(
        y_new / exposure, tree.predict(X_new), sample_weight=exposure
    )

    result = tree.evaluate(X_new, y_new, exposure=exposure)

    assert result.errors[2]["new_rows"] == pytest.approx(expected)
    with pytest.raises(InputError, match="exposure"):
        tree.evaluate(X_new, y_new)


def test_loaded_model_counts_unseen_missing_and_out_of_range_values(tmp_path):
    fit_variant("variance").save(tmp_path / "model.json")
    X_train, _ = make_policy_table()
    X, y = make_policy_table(200, seed=1)
    X["size"] = X["size"].clip(1, 9)
    X.loc[:9, "town"] = "<b>"
    X.loc[:6, "size"] = 11.0
    X.loc[50:52, "size"] = np.nan

    result = load(tmp_path / "model.json").evaluate(X, y)

    columns = {row["column"]: row for row in result.columns}
    assert (columns["town"]["new_labels"], columns["town"]["examples"]) == (10, "'<b>'")
    assert [columns["size"][key] for key in ("out_of_range", "gaps", "training_gaps")] == [7, 3, 0]
    assert columns["age"]["training_gaps"] == pytest.approx(X_train.age.isna().mean(), abs=1e-4)
    assert "<b>" not in result._repr_html_()


def test_single_leaf_without_intervals_is_evaluated():
    X = pd.DataFrame({"x": [1.0, 2.0]})
    result = RegressionTree(prune=None).fit(X, [3, 3]).evaluate(X, [4, 4])
    assert (result.rmse, result.bias) == pytest.approx((1, -1))
    assert result.r2 is None
    assert result.coverage is None
    assert "1.000" in str(result)


def test_deviance_of_a_tree_with_a_constant_training_target():
    X = np.arange(60.0)[:, None]
    tree = RegressionTree(criterion="poisson").fit(X, np.full(60, 5.0))
    y = np.full(60, 8.0)

    errors = {row["measure"]: row["new_rows"] for row in tree.evaluate(X, y).errors}

    expected = metrics.mean_poisson_deviance(y, tree.predict(X))
    assert errors["Poisson deviance"] == pytest.approx(expected)
