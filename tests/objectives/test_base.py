"""Behavior that every objective shares: reported losses, intervals, validation and rendering."""

import json
import re

import numpy as np
import pytest
from loss_cases import ALL_CRITERIA, NON_SQUARED_CRITERIA, REFERENCE_METRICS, make_criterion_table
from sklearn.model_selection import KFold
from sql_engines import open_engine

from vartree import InputError, RegressionTree, load
from vartree.model.settings import CRITERIA

LOSS_KEYS = {
    "poisson": "deviance",
    "gamma": "deviance",
    "absolute_error": "mae",
    "quantile": "pinball",
}
VALUE_NAMES = {"absolute_error": "median", "quantile": "0.8 quantile"}


def test_every_criterion_has_test_parameters():
    assert set(ALL_CRITERIA) == set(CRITERIA)


@pytest.mark.parametrize("criterion", NON_SQUARED_CRITERIA)
@pytest.mark.slow
def test_errors_alphas_and_importances_use_the_loss_of_the_criterion(criterion):
    X, y = make_criterion_table(900, criterion)
    X = X.drop(columns="opened")
    weights = np.arange(900) % 3 + 1.0
    folds = list(KFold(3).split(X))
    criterion_params = NON_SQUARED_CRITERIA[criterion]
    params = {"cv": folds, "min_samples_leaf": 30, "categorical_split": "binary"} | criterion_params
    train_key, cv_key = f"train_{LOSS_KEYS[criterion]}", f"cv_{LOSS_KEYS[criterion]}"

    def compute_loss(predictions):
        return REFERENCE_METRICS[criterion](y, predictions, sample_weight=weights)

    estimator = RegressionTree(**params).fit(X, y, weights)
    (selected,) = (row for row in estimator.pruning_table_ if row["this_tree"])
    assert selected[train_key] == pytest.approx(compute_loss(estimator.predict(X)))
    assert not re.search("RMSE|R²", estimator.to_text())

    # The first row of the pruning table describes the root alone.
    root_row, next_row = estimator.pruning_table_[:2]
    held_out = np.empty(900)
    for train, test in folds:
        root = RegressionTree(prune=None, min_samples_split=999, **criterion_params)
        held_out[test] = root.fit(X.iloc[train], y[train], weights[train]).predict(X.iloc[test])
    assert root_row[cv_key] == pytest.approx(compute_loss(held_out))

    loss_reduction = root_row[train_key] - next_row[train_key]
    assert root_row["alpha"] * (next_row["leaves"] - 1) == pytest.approx(loss_reduction)
    refitted = RegressionTree(prune=selected["alpha"] * 1.0001, **params).fit(X, y, weights)
    assert refitted.get_n_leaves() == selected["leaves"]

    pruned = estimator.pruned(3)
    losses = [compute_loss(pruned.pruned(leaf_count).predict(X)) for leaf_count in (1, 2, 3)]
    tree = pruned.model_.tree
    gains = np.bincount(tree.column[tree.splits], -np.diff(losses), 4)
    assert pruned.feature_importances_ == pytest.approx(gains / gains.sum())


@pytest.mark.slow
@pytest.mark.parametrize("criterion", NON_SQUARED_CRITERIA)
def test_intervals_have_their_nominal_coverage(criterion):
    X, y = make_criterion_table(4000, criterion)
    X_new, y_new = make_criterion_table(4000, criterion, seed=1)
    if criterion == "poisson":
        y, y_new = 2 * y, 2 * y_new
    estimator = RegressionTree(**NON_SQUARED_CRITERIA[criterion]).fit(X, y)
    lower, upper = estimator.predict_interval(X_new, 0.8).T
    max_coverage = 0.93 if criterion == "poisson" else 0.87  # a count includes both bounds
    assert 0.77 < np.mean((lower <= y_new) & (y_new <= upper)) < max_coverage
    assert lower.min() >= 0


@pytest.mark.parametrize(
    ("params", "y", "exposure", "message"),
    [
        ({"criterion": "poisson"}, [1, -2, 3], None, r"row 2 .* is -2, but Poisson"),
        ({"criterion": "poisson"}, [0, 0, 0], None, "Every target is 0"),
        ({"criterion": "gamma"}, [1, 2, 0], None, r"row 3 .* is 0, but gamma"),
        ({"criterion": "poisson"}, [1, 2, 0], [1, 0, 0], r"row 2 .* exposure is 0"),
        ({"criterion": "poisson"}, [1, 2, 0], [1, 1, -1], r"exposure in row 3 .* negative"),
        ({"criterion": "quantile", "quantile": 1}, [1, 2, 3], None, "between 0 and 1"),
        ({"quantile": 0.9}, [1, 2, 3], None, "criterion='quantile'"),
        (
            {"criterion": "quantile", "quantile": 0.8, "leaves": "linear"},
            [1, 2, 3],
            None,
            "'quantile' does not work with",
        ),
    ],
)
def test_invalid_targets_and_parameters_raise_input_error(params, y, exposure, message):
    X = {"x": [1, 2, 3], "c": list("abc")}
    with pytest.raises(InputError, match=message):
        RegressionTree(**params).fit(X, y, exposure=exposure)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vartree.DataWarning")  # skewed targets have outliers
@pytest.mark.parametrize(
    ("generate_targets", "expected_criteria"),
    [
        (lambda rng: rng.poisson(0.7, 500), ["poisson"]),
        (lambda rng: rng.poisson(5, 500), ["poisson"]),
        (lambda rng: rng.lognormal(9, 0.8, 500).round(), ["gamma"]),
        (lambda rng: rng.exponential(9, 500) * (rng.random(500) < 0.3), ["poisson"]),
        (lambda rng: rng.exponential(9, 500) - 3, ["absolute_error"]),
        (lambda rng: rng.normal(50, 9, 500).round(), []),
        (lambda rng: rng.integers(1, 6, 500), []),
        (lambda rng: rng.random(500) < 0.1, []),
    ],
)
def test_summary_suggests_a_criterion_for_the_distribution(generate_targets, expected_criteria):
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 2)), generate_targets(rng)
    summary = RegressionTree().fit(X, y).to_text()
    assert re.findall(r"--criterion (\w+)", summary) == expected_criteria
    assert "--criterion" not in RegressionTree(criterion="absolute_error").fit(X, y).to_text()


def assert_steps_agree_on_the_best_reduction(estimator, X, y):
    for node in range(estimator.model_.tree.node_count):
        steps = estimator.steps(X, y, node)
        assert steps.to_latex()
        for column in json.loads(steps.to_json())["nodes"][0]["ranking"]:
            candidates = column["candidates"]["shown"] if column["candidates"] else []
            for candidate in candidates:
                if candidate["best"]:
                    expected = column["best"]["reduction"]
                    assert candidate["reduction"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vartree.DataWarning")  # skewed targets have outliers
@pytest.mark.parametrize("is_constrained", [False, True])
@pytest.mark.parametrize("criterion", ALL_CRITERIA)
def test_every_output_shows_the_predicted_values(criterion, is_constrained, tmp_path):
    X, y = make_criterion_table(400, criterion)
    params = ALL_CRITERIA[criterion] | {"max_leaf_nodes": 14, "prune": 0.0}
    if is_constrained:
        params["monotonic_cst"] = {"size": 1, "staff": -1}
    RegressionTree(**params).fit(X, y).save(tmp_path / "model.json")
    estimator = load(tmp_path / "model.json")
    predictions = estimator.predict(X)

    explanation = estimator.explain(X)
    totals = explanation.baseline + explanation.contributions.sum(axis=1)
    assert totals == pytest.approx(predictions)
    leaf_values = {row["node"]: row.get("value", row["mean"]) for row in estimator.leaf_table()}
    assert [leaf_values[leaf] for leaf in estimator.apply(X)] == predictions.tolist()
    printed = [float(re.search(r"then y = (\S+)", rule)[1]) for rule in estimator.rules()]
    assert printed == pytest.approx(list(leaf_values.values()), abs=0.06)
    with open_engine("duckdb") as engine:
        engine.assert_predictions_match(estimator, X)

    estimator.report(tmp_path / "report.html", X, y)
    estimator.plot(tmp_path / "tree.svg")
    value_name = "value" if is_constrained else VALUE_NAMES.get(criterion, "mean")
    for text in (estimator.to_text(), estimator.to_dot(), (tmp_path / "tree.svg").read_text()):
        assert value_name in text

    assert estimator.fit(X, y).predict(X).tolist() == predictions.tolist()
    assert_steps_agree_on_the_best_reduction(estimator, X, y)


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ("poisson", "deviance = [2 × (1 × ln(1/4) − 1 + 4) + 2 × (2 × ln(2/4) − 2 + 4) + 2 × (9"),
        ("gamma", "deviance = [2 × (1/4 − 1 − ln(1/4)) +"),
        ("absolute_error", "MAE    = [|1 − 2| + |2 − 2| + |9 − 2|] / 3 = 2.6667"),
        ("quantile", "= [0.2 × |1 − 9| + 0.2 × |2 − 9| + 0.8 × |9 − 9|] / 3 = 1"),
    ],
)
def test_steps_shows_the_formula_of_each_loss(criterion, expected):
    X, y = {"x": [1, 2, 3]}, [1, 2, 9]
    estimator = RegressionTree(prune=None, **NON_SQUARED_CRITERIA[criterion]).fit(X, y)
    assert expected in estimator.steps(X, y).to_text()
