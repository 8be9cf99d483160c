"""Net effects predict what the fitted terms do, and the file's checks of them."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_cases import make_interaction_table, make_linear_estimator

from vartree import InputError, load
from vartree.data.encoding import prepare_dataset
from vartree.model.effect_derivation import derive_effects
from vartree.model.prediction import predict_rows


def make_entangled_table(seed, row_count):
    """The target has steps, slopes and interactions on the same few columns, and no logarithm."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=row_count), "b": rng.integers(-5, 6, row_count)})
    X["c"] = rng.choice(list("pqrst"), row_count)
    y = X.a * (X.b > 0) + 2 * (X.a > 0.5) * (X.c < "r") + X.b * (X.a < 0) * (X.c == "t") + abs(X.b)
    return X.mask(rng.random(X.shape) < 0.05), y + 20 + rng.normal(0, 0.2, row_count)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from(["identity", "log"]))
def test_unrounded_effects_equal_the_terms(seed, link):
    X, y = make_entangled_table(seed, 1500)
    model = make_linear_estimator(link=link, prune=None, max_terms=40).fit(X, y).model_
    assert len(model.tree.leaves) > 2
    table = prepare_dataset(*make_entangled_table(seed + 1, 1500)).table
    net = derive_effects(model.tree, model.features, model.net_effects.domains, 0.0).net
    expected = predict_rows(dataclasses.replace(model.tree, net_effects=None), table)
    actual = predict_rows(dataclasses.replace(model.tree, net_effects=net), table)
    assert actual == pytest.approx(expected, rel=1e-9)
    assert predict_rows(model.tree, table) == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["identity", "log"])
def test_collapsing_any_split_leaves_the_other_rows_as_they_were(link, tmp_path):
    X, y = make_entangled_table(0, 1500)
    fitted = make_linear_estimator(link=link, prune=None, max_terms=40).fit(X, y)
    tree = fitted.model_.tree
    for node in tree.splits.tolist():
        fitted.collapse(node).save(tmp_path / "model.json")
        collapsed = load(tmp_path / "model.json")
        is_inside = np.isin(fitted.apply(X), tree.list_preorder(node))
        predictions = collapsed.predict(X)
        assert predictions[~is_inside] == pytest.approx(fitted.predict(X)[~is_inside], rel=1e-12)
        assert predictions[is_inside].mean() == pytest.approx(y[is_inside].mean(), abs=0.1)
        assert collapsed.to_text()


def test_trend_does_not_continue_a_last_brief_jump():
    days = np.arange(1250)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(days))})
    y = 0.02 * days + 0.2 * (days - 960).clip(0, 40) + np.random.default_rng(0).normal(0, 0.2, 1250)
    fitted = make_linear_estimator(link="identity", prune=None, max_terms=3).fit(X[:1000], y[:1000])
    # The last segment's slope of 0.22 would end 50 too high.
    assert abs(fitted.predict(X[1000:]) - y[1000:]).max() < 10


CORRUPTIONS = {
    "unknown leaf": lambda net: net["effects"][0].update(leaves=[0]),
    "unknown column": lambda net: net["effects"][0].update(column=99),
    "descending points": lambda net: net["effects"][0]["entries"].reverse(),
    "category in a curve": lambda net: net["effects"][0]["entries"].append(["Ayr", 1]),
    "repeated effect": lambda net: net["effects"].append(net["effects"][0]),
    "absent domain": lambda net: net["domains"].pop(),
    "other link": lambda net: net.update(link="log"),
    "infinite sum": lambda net: net.update(base=1.7e308),
}


@pytest.mark.slow
@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS.keys())
def test_inconsistent_effects_are_refused(corrupt, tmp_path):
    path = tmp_path / "model.json"
    make_linear_estimator(link="identity", prune=None, max_terms=5).fit(
        *make_interaction_table()
    ).save(path)
    document = json.loads(path.read_text())
    corrupt(document["effects"][0])
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="effect"):
        load(path)
