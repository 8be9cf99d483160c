"""The decomposition of predictions into per-column contributions."""

import numpy as np
import pandas as pd
import pytest
from effect_cases import fit_rental_tree, make_effect_model, make_rental_table
from hypothesis import given
from render_cases import (
    HOMES,
    fit_sales_tree,
    fit_unpruned,
    ignore_unseen_value_warnings,
    make_out_of_range_sales,
)
from sklearn.tree import DecisionTreeRegressor
from strategies import make_case_strategy, make_parameter_strategy

from vartree.inspection.importance import compute_importances
from vartree.model.effects import EffectEntry
from vartree.render.text.leaf_rules import build_leaf_table


@pytest.mark.slow
@given(make_case_strategy(), make_parameter_strategy())
def test_contributions_sum_to_the_prediction(case, params):
    tree = case.fit(**params)
    result = tree.explain(case.X)
    assert np.array_equal(result.prediction, tree.predict(case.X))
    totals = result.baseline + result.contributions.sum(axis=1)
    assert totals == pytest.approx(result.prediction, rel=0, abs=1e-13 * abs(case.y).max())
    rules = {row["node"]: row["rule"] for row in build_leaf_table(tree.model_)}
    assert result.rule.tolist() == [rules[leaf] for leaf in tree.apply(case.X)]


@pytest.mark.parametrize("seed", range(3))
def test_contributions_and_importances_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((300, 4)).astype(np.float32)
    weights = rng.uniform(0.5, 2, 300)
    y = X[:, 0] * 3 + X[:, 1] * X[:, 2] + rng.normal(size=300) / 5
    params = {"max_depth": 5, "min_samples_leaf": 10}
    tree = fit_unpruned(X, y, weights, **params)
    reference = DecisionTreeRegressor(random_state=0, **params).fit(X, y, weights)

    expected = np.zeros(X.shape)
    for row, node_mask in enumerate(reference.decision_path(X).toarray()):
        path = np.flatnonzero(node_mask)
        value_changes = np.diff(reference.tree_.value[path, 0, 0])
        np.add.at(expected[row], reference.tree_.feature[path[:-1]], value_changes)
    assert tree.explain(X).contributions == pytest.approx(expected)
    assert compute_importances(tree.model_) == pytest.approx(reference.feature_importances_)


def test_single_leaf_has_no_contributions():
    row = fit_unpruned(HOMES, [5, 5, 5, 5]).explain(HOMES)[0]
    assert (row.rule, row.contributions, row.prediction) == ("all rows", {}, 5)


def make_rain_model(link, effects):
    entries = map(EffectEntry, [0.0, 2.0, 4.0], effects, strict=True)
    return make_effect_model(pd.DataFrame({"rain": [0, 4.5], "unused": 1}), entries, 0.0, link)


def test_column_contributes_its_effect_and_clipping_is_shown():
    tree = make_rain_model("identity", [0.0, -30.0, -130.0])
    result = tree.explain(pd.DataFrame({"rain": [0, 1, 4]}))
    assert result.baseline == tree.base_value_ == 100
    assert result.effects.tolist() == [[0, 0], [-15, 0], [-130, 0]]
    assert result.contributions.tolist() == [[0, 0], [-15, 0], [-99, 0]]
    assert result.unclipped.tolist() == [100, 85, -30]
    assert "clipped" not in str(result[1])
    assert str(result[2]).splitlines()[1:] == [
        "    100        baseline",
        "  -  99  −130  rain",
        "  =   1        prediction, clipped from -30",
    ]


def test_log_link_gives_factors_and_contributions_in_target_units():
    result = make_rain_model("log", [1.0, 0.25, 8.0]).explain(pd.DataFrame({"rain": [0, 1, 4]}))
    assert result.effects == pytest.approx(np.array([[1, 1], [0.5, 1], [8, 1]]))
    assert result.contributions[:, 0] == pytest.approx([0, -50, 400])
    assert result.unclipped == pytest.approx([100, 50, 800])
    assert result[1].effects == pytest.approx({"rain": 0.5})
    assert "× 0.5  rain" in str(result[1])


@pytest.mark.slow
def test_date_lists_the_factors_of_its_parts():
    tree = fit_rental_tree()
    X, _ = make_rental_table()
    row = tree.explain(X[(X.time.dt.hour == 8) & ~X.holiday])[0]
    (factor,) = (
        entry["effect"]
        for entry in tree.get_effects()
        if (entry["column"], entry["value"]) == ("hour of time", 8) and row.leaf in entry["leaves"]
    )
    assert f"hour × {factor:g}" in str(row)


@ignore_unseen_value_warnings
@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.slow
def test_contributions_sum_to_clipped_predictions(link):
    tree = fit_sales_tree(link)
    X = make_out_of_range_sales()
    result = tree.explain(X)
    assert result.prediction.tolist() == tree.predict(X).tolist()
    assert result[5].prediction == result.prediction[5]
    totals = result.baseline + result.contributions.sum(axis=1)
    assert totals == pytest.approx(result.prediction, abs=1e-8)
    if link == "log":
        assert result.baseline * result.effects.prod(axis=1) == pytest.approx(result.unclipped)
    else:
        assert result.baseline + result.effects.sum(axis=1) == pytest.approx(result.unclipped)
