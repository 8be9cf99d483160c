"""A table with every kind of column, and a model of it for each criterion and kind of leaf."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from vartree import RegressionTree, load

MODEL_VARIANTS = {
    "variance": {},
    "multiway": {"criterion": "sdr", "categorical_split": "multiway"},
    "poisson": {"criterion": "poisson"},
    "gamma": {"criterion": "gamma"},
    "median": {"criterion": "absolute_error"},
    "quantile": {"criterion": "quantile", "quantile": 0.8},
    "monotonic": {"monotonic_cst": {"age": 1}},
    "linear": {"leaves": "linear", "link": "identity"},
    "log_link": {"leaves": "linear", "criterion": "poisson", "monotonic_cst": {"size": 1}},
}
parametrize_variants = pytest.mark.parametrize("variant", MODEL_VARIANTS)
POLICY_GRADES = ["poor", "fair", "good"]


def make_policy_table(row_count=1500, seed=0):
    """Return X and y. The target depends on `age`, `size`, `town` and `region`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count).astype(float),
            "size": rng.uniform(0, 10, row_count),
            "region": rng.choice(list("NSEW"), row_count),
            "noise": rng.random(row_count),
            "town": rng.choice(list("abc"), row_count),
            "grade": pd.Categorical(
                rng.choice(POLICY_GRADES, row_count), POLICY_GRADES, ordered=True
            ),
        }
    )
    X["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 400, row_count), "D")
    mean = 6 + 8 * (X.age > 50) + X["size"] * np.where(X.town == "a", 2, 0.3) + (X.region == "N")
    y = pd.Series(1.0 + rng.poisson(mean), name="cost")
    return X.assign(age=X.age.mask(rng.random(row_count) < 0.03)), y


@cache
def fit_variant(variant, **parameters):
    return RegressionTree(**MODEL_VARIANTS[variant], **parameters).fit(*make_policy_table())


def get_split_column(estimator, node):
    model = estimator.model_
    return model.features[model.tree.column[node]].name


def get_node_mask(estimator, X, node):
    """Return which rows of `X` pass through `node`."""
    return estimator.decision_path(X)[:, node].toarray().ravel() > 0


def get_selected_row(estimator):
    """Return the row of the pruning table that describes the fitted tree."""
    (row,) = (row for row in estimator.pruning_table_ if row["this_tree"])
    return row


def compute_rmse(estimator, X, y):
    return np.sqrt(np.mean((estimator.predict(X) - y) ** 2))


def check_monotonic_constraints(estimator, variant):
    """Assert that the predictions never decrease in the constrained columns of `variant`."""
    X, _ = make_policy_table(150, seed=5)
    for name in MODEL_VARIANTS[variant].get("monotonic_cst", ()):
        predictions = [
            estimator.predict(X.assign(**{name: value})) for value in np.linspace(0, 90, 46)
        ]
        assert np.diff(predictions, axis=0).min() >= 0


def check_all_outputs(estimator, X, y, output_directory):
    """Save and load `estimator`, check the outputs of the loaded copy, and return that copy."""
    estimator.save(output_directory / "m.json")
    loaded = load(output_directory / "m.json")
    tree = estimator.model_.tree
    assert loaded.predict(X).tolist() == estimator.predict(X).tolist()
    assert loaded.to_text() == estimator.to_text()

    explanation = loaded.explain(X)
    totals = explanation.baseline + explanation.contributions.sum(axis=1)
    assert totals == pytest.approx(explanation.prediction)
    assert len(loaded.rules()) == loaded.get_n_leaves()
    assert loaded.feature_importances_.sum() == pytest.approx(1 if tree.term_count > 1 else 0)
    assert all(loaded.steps(X, y, node).to_text() for node in np.flatnonzero(tree.row_count)[:6])
    assert loaded.pruned(2).get_n_leaves() <= 2

    loaded.report(output_directory / "r.html", X, y)
    loaded.to_excel(output_directory / "m.xlsx")
    namespace = {}
    exec(loaded.to_python(), namespace)
    exported_predictions = [namespace["predict"](row) for row in X[:80].to_dict("records")]
    assert exported_predictions == pytest.approx(estimator.predict(X[:80]))
    return loaded
