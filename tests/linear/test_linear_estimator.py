"""`RegressionTree(leaves="linear")` end to end: parameters, size selection and model files."""

import json

import numpy as np
import pandas as pd
import pytest
from linear_cases import (
    compute_rmse,
    make_additive_table,
    make_interaction_table,
    make_linear_estimator,
    make_multiplicative_table,
)
from sklearn.utils.estimator_checks import parametrize_with_checks
from tree_helpers import make_shop_table

from vartree import InputError, ModelFileError, load

EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "selection penalties count rows, not weight"
    for kind in ("dense", "sparse")
}

CATEGORY_TERM_ON_NUMERIC_COLUMN = {
    "term": "switch",
    "column": 0,
    "coefficient": 1,
    "typical": 0,
    "sd": 0,
    "labels": ["a"],
}


@pytest.mark.slow
@parametrize_with_checks(
    [make_linear_estimator()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("params", "pattern"),
    [
        ({"criterion": "absolute_error"}, "'absolute_error' .*leaves='linear'"),
        ({"criterion": "poisson", "link": "identity"}, "above zero"),
        ({"link": "log"}, "target in row 2 .* -1"),
        ({"link": "sqrt"}, "link must"),
        ({"max_terms": 0}, "max_terms must"),
        ({"leaves": "mean", "max_terms": 9}, "max_terms=9 .*leaves='linear'"),
        ({"leaves": "mean", "link": "log"}, "link='log' .*leaves='linear'"),
    ],
)
def test_invalid_parameters_raise_input_error(params, pattern):
    with pytest.raises(InputError, match=pattern):
        make_linear_estimator().set_params(**params).fit([[1], [2], [3]], [1, -1, 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "make_table"), [("identity", make_multiplicative_table), ("log", make_additive_table)]
)
def test_explicit_link_overrides_selection(link, make_table):
    fitted = make_linear_estimator(link=link).fit(*make_table())
    assert fitted.model_.tree.formulas[0].link == link


def test_falls_back_to_mean_leaves_when_they_predict_better():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 7, (300, 2))
    y = rng.normal(size=(7, 7))[X[:, 0], X[:, 1]]
    assert not make_linear_estimator().fit(X, y).model_.tree.is_linear


@pytest.mark.slow
def test_pruning_table_lists_errors_by_term_count_and_selection_is_near_optimal():
    table = make_shop_table(2500)
    y = table["y"]
    fitted = make_linear_estimator().fit(table, y)
    sizes = pd.DataFrame(fitted.pruning_table_)
    selected = sizes[sizes["this_tree"]].iloc[0]
    assert sizes["terms"].is_monotonic_increasing
    assert sizes["terms"][0] == 1
    assert selected["terms"] == fitted.get_n_terms()
    assert selected["cv_rmse"] < 1.01 * sizes["cv_rmse"].min()
    assert selected["train_rmse"] == pytest.approx(compute_rmse(fitted, table, y), rel=0.01)
    assert make_linear_estimator(prune="1se").fit(table, y).get_n_terms() <= selected["terms"]
    for _, size in sizes.dropna(subset="alpha")[1:4].iterrows():
        refitted = make_linear_estimator(prune=size["alpha"]).fit(table, y)
        assert refitted.get_n_terms() == size["terms"]


def test_pruned_tree_keeps_its_fit_and_error_after_loading(tmp_path):
    X_test, y_test = make_interaction_table(seed=1)
    fitted = make_linear_estimator().fit(*make_interaction_table())
    path = tmp_path / "model.json"
    fitted.save(path)
    pruned = load(path).pruned(1)
    assert pruned.predict(X_test).tolist() == fitted.pruned(1).predict(X_test).tolist()
    (selected,) = (size for size in pruned.pruning_table_ if size["this_tree"])
    assert selected["leaves"] == pruned.get_n_leaves() == 1
    assert selected["cv_rmse"] == pytest.approx(compute_rmse(pruned, X_test, y_test), rel=0.1)


@pytest.mark.parametrize(
    "corrupt_formula",
    [
        lambda formula: formula["terms"][0].update(column=99),
        lambda formula: formula["terms"][0].update(low=1e30),
        lambda formula: formula["terms"][0].update(coefficient=1e308),
        lambda formula: formula["terms"].append(CATEGORY_TERM_ON_NUMERIC_COLUMN),
        lambda formula: formula.update(low=1e30),
        lambda formula: formula.update(link="log", low=0),
        lambda formula: formula.update(effects=[]),
        lambda formula: formula["terms"][0].update(log=True),
        lambda formula: formula["terms"][0].update(bend="below"),
    ],
)
@pytest.mark.slow
def test_load_rejects_corrupt_formula(corrupt_formula, tmp_path):
    path = tmp_path / "model.json"
    make_linear_estimator().fit(*make_additive_table()).save(path)
    document = json.loads(path.read_text())
    corrupt_formula(document["nodes"][0]["formula"])
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="node 0"):
        load(path)


def test_report_renders_for_zero_training_error(tmp_path):
    X = pd.DataFrame({"quantity": np.arange(100) % 20})
    y = (3 * X["quantity"]).rename("total")
    fitted = make_linear_estimator().fit(X, y)
    path = tmp_path / "report.html"
    fitted.report(path, X, y)
    assert "quantity" in path.read_text()
    assert "iframe" in fitted._repr_html_()
