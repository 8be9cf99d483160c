"""The commands give each row the interval that the estimator gives it."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.verdict_cases import VERDICT_CASES, make_features
from vartree import RegressionTree, load
from vartree.api.files import evaluation

PREDICT = ("predict", "model.json", "rows.csv", "--interval", "90%")
EVALUATE = ("evaluate", "model.json", "rows.csv", "--json")


@pytest.fixture(params=[0, 10**7], ids=["streamed", "whole"])
def read_mode(request, monkeypatch):
    monkeypatch.setattr(evaluation, "MIN_STREAMING_BYTES", request.param)


def read_bounds(output):
    return pd.read_csv(io.StringIO(output))[["lower", "upper"]].to_numpy()


def save_context_model(has_names=True):
    """Save a tree whose intervals depend on `customer` and `week`, on which it does not split.

    Return it with rows of known and new customers, from within and after the training period.
    """
    rng = np.random.default_rng(0)
    X, signal = make_features(rng, 1200)
    X["customer"] = rng.integers(0, 60, 1200)
    X["week"] = rng.integers(0, 100, 1200)
    y = 5 * signal + rng.normal(size=60)[X.customer] + rng.normal(size=1200) * (1 + X.week / 20)
    row_mask = (X.customer < 50) & (X.week < 80)
    X_train = X[row_mask]
    tree = RegressionTree(max_depth=2).fit(
        X_train if has_names else X_train.to_numpy(),
        y[row_mask].rename("y"),
        groups=X_train.customer,
        times=X_train.week,
    )
    assert tree.model_.required_indices == [0, 1]
    tree.save("model.json")
    return tree, X, y.to_numpy()


@pytest.mark.usefixtures("read_mode")
@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.slow
def test_time_and_group_columns_are_read_although_the_tree_does_not_use_them(vartree, has_names):
    tree, X, y = save_context_model(has_names)
    rows = X if has_names else X.to_numpy()
    expected_bounds = tree.predict_interval(rows)
    assert len(np.unique(expected_bounds[:, 0])) > 2 * tree.get_n_leaves()

    X.rename(columns=str.upper).to_csv("rows.csv", index=False)
    result = vartree(*PREDICT, "--explain")
    assert read_bounds(result.out) == pytest.approx(expected_bounds)
    assert "lacks" not in result.err

    X.assign(y=y).rename(columns=str.upper).to_csv("rows.csv", sep=";", decimal=",", index=False)
    actual, expected = json.loads(vartree(*EVALUATE).out), tree.evaluate(rows, y)
    assert actual["coverage"] == pytest.approx(expected.coverage)
    assert actual["errors"][0] == pytest.approx(expected.errors[0])
    assert (actual["degraded"], actual["verdict"]) == (expected.degraded, expected.verdict)


@pytest.mark.usefixtures("read_mode")
def test_absent_columns_give_the_harder_case_and_a_notice(vartree):
    tree, X, y = save_context_model()
    X = X[["a", "b"]]
    X.assign(y=y).to_csv("rows.csv", index=False)
    predicted, evaluated = vartree(*PREDICT), vartree(*EVALUATE)
    assert read_bounds(predicted.out) == pytest.approx(tree.predict_interval(X))
    assert json.loads(evaluated.out)["coverage"] == pytest.approx(tree.evaluate(X, y).coverage)
    for notices in (predicted.err, evaluated.err):
        assert "lacks 'week'" in notices
        assert "lacks 'customer'" in notices
    assert "lacks" not in vartree(*PREDICT[:3]).err


def test_predict_uses_the_exposure_column(vartree):
    tree, batches = VERDICT_CASES["counts with exposure"](0)
    tree.save("model.json")
    X, _, keywords = batches["200 rows"][0]
    expected = tree.predict_interval(X, **keywords)

    X.assign(Exposure=keywords["exposure"]).to_csv("rows.csv", index=False)
    assert read_bounds(vartree(*PREDICT).out) == pytest.approx(expected)

    X.assign(years=keywords["exposure"]).to_csv("rows.csv", index=False)
    assert read_bounds(vartree(*PREDICT, "--exposure", "years").out) == pytest.approx(expected)
    result = vartree(*PREDICT)
    assert read_bounds(result.out) == pytest.approx(tree.predict_interval(X))
    assert "mean exposure in training" in result.err
    assert "--exposure" in vartree(*PREDICT, "--exposure", "months", status=1).err
    assert "--interval" in vartree(*PREDICT[:3], "--exposure", "years", status=1).err

    X.assign(exposure=np.where(X.index == 3, -1, 1)).to_csv("rows.csv", index=False)
    assert "negative" in vartree(*PREDICT, status=1).err
    X.assign(exposure=1)[:0].to_csv("rows.csv", index=False)
    assert vartree(*PREDICT).out.strip().endswith("lower,upper")


@pytest.mark.usefixtures("read_mode")
@pytest.mark.slow
def test_evaluate_takes_a_group_column(vartree):
    tree, _ = VERDICT_CASES["panel, groups given to evaluate"](0)
    tree.save("model.json")
    rng = np.random.default_rng(0)
    X, signal = make_features(rng, 2000)
    y = signal + np.tile([5.0, -1.0], 1000) + rng.normal(size=2000)
    X.assign(Shop=["x", "y"] * 1000, **{tree.model_.target: y}).to_csv("rows.csv", index=False)
    assert json.loads(vartree(*EVALUATE).out)["degraded"] is True
    assert json.loads(vartree(*EVALUATE, "--group", "shop").out)["degraded"] is False
    assert "--group" in vartree(*EVALUATE, "--group", "store", status=1).err


def test_stability_uses_the_group_column_of_the_fit(vartree):
    rng = np.random.default_rng(0)
    X, y = make_features(rng, 400)
    table = X.assign(shop=[f"s{index % 40}" for index in range(400)], y=y).round(3)
    table.to_csv("rows.csv", index=False)
    vartree("fit", "rows.csv", "--target", "y", "--group", "shop", "-o", "model.json")
    output = vartree("stability", "model.json", "rows.csv", "--n-resamples", 5, "--json").out
    expected = load("model.json").stability(table, table.y, n_resamples=5)
    assert json.loads(output)["groups"] == expected.groups == 40
    assert json.loads(output)["splits"] == expected.splits


def test_result_on_the_test_file_leads_the_summary_and_the_report(vartree):
    rng = np.random.default_rng(0)
    for name in ("train.csv", "test.csv"):
        X, signal = make_features(rng, 300)
        X.assign(y=rng.poisson(signal)).to_csv(name, index=False)
    flags = "--target y --criterion poisson --test test.csv --report report.html"
    output = vartree("fit", "train.csv", *flags.split()).out
    assert output.splitlines()[2].startswith("On 300 test rows: Poisson deviance ")
    page = Path("report.html").read_text("utf-8")
    assert '<p class="accuracy">On 300 test rows: Poisson deviance ' in page


@pytest.mark.usefixtures("read_mode")
@pytest.mark.parametrize("id_format", ["c{}", "{:05}", "{}"])
@pytest.mark.slow
def test_unused_categorical_key_is_matched_in_csv_and_parquet(vartree, id_format):
    _, X, y = save_context_model()
    X["customer"] = X.customer.map(id_format.format)
    is_known = X.customer.isin(X.customer.unique()[:50]).to_numpy()
    y = y + 3 * X.customer.factorize()[0] % 7
    X_train = X[is_known]
    tree = RegressionTree(max_depth=1).fit(X_train, y[is_known], groups=X_train.customer)
    tree.save("model.json")
    assert tree.model_.required_indices == [0]
    table = X.assign(**{tree.model_.target: y})
    table.to_csv("rows.csv", index=False)
    Path("parts").mkdir()
    table[:500].to_parquet("parts/0.parquet")
    table[500:].to_parquet("parts/1.parquet")

    expected = tree.evaluate(X, y)
    assert "new groups (" in str(expected)
    for path in ("rows.csv", "parts"):
        output = vartree("predict", "model.json", path, "--interval", "90%").out
        assert read_bounds(output) == pytest.approx(tree.predict_interval(X))
        actual = json.loads(vartree("evaluate", "model.json", path, "--json").out)
        assert actual["errors"][0] == pytest.approx(expected.errors[0])
