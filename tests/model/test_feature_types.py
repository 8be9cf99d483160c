"""Models with calendar parts, ordered categories, times and rounded thresholds."""

import json
import re

import pandas as pd
import pytest
from export_cases import (
    TRIPS_VARIANTS,
    format_trip_times,
    get_trips_example,
    ignore_unseen_value_warnings,
)
from tree_helpers import TRIP_GRADES, make_trips_table

from vartree import ModelFileError, RegressionTree, load


def test_conditions_are_printed_in_each_features_own_terms():
    tree, _ = get_trips_example()
    text = tree.to_text()
    rules = "\n".join(tree.rules())
    assert "Pickup is Sat or Sun" in text
    assert "month of Pickup in {Nov, Dec}" in text
    assert "hour of Pickup ≥ 17" in text
    assert "Grade ≥ Good" in text
    assert re.search(r"Opens ≤ 14:\d\d\b", text)
    assert re.search(r"Took ≤ \d days \d+:\d\d:\d\d", text)
    assert "(Pickup is Sat or Sun)" in rules
    assert re.search(r"\d+ ≤ day of Pickup ≤ \d+", rules)


@pytest.mark.parametrize("variant", TRIPS_VARIANTS)
@ignore_unseen_value_warnings
def test_calendar_parts_are_attributed_to_their_date_column(variant):
    tree, rows = get_trips_example(variant)
    explanation = tree.explain(rows)
    assert explanation.columns == list(rows) == list(tree.feature_names_in_)
    totals = explanation.baseline + explanation.contributions.sum(axis=1)
    assert totals == pytest.approx(tree.predict(rows))
    assert tree.feature_importances_.sum() == pytest.approx(1)
    assert tree.feature_importances_[0] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRIPS_VARIANTS)
@ignore_unseen_value_warnings
def test_a_loaded_model_accepts_text_renders_and_refits(variant, tmp_path):
    tree, rows = get_trips_example(variant)
    tree.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    X, y = make_trips_table(1500)
    assert loaded.predict(format_trip_times(rows)).tolist() == tree.predict(rows).tolist()
    assert loaded.get_params()["round_to"] == {"Age": 2.5}
    nodes = range(min(5, tree.get_n_leaves()))
    latex = "".join(loaded.steps(X, y, node).to_latex() for node in nodes)
    if variant == "linear":
        assert "weekday of Pickup" in latex
    else:
        assert "weekday of Pickup" in latex
        assert "in their own order" in latex
        assert "multiples of 2.5" in latex
    loaded.report(tmp_path / "report.html", X, y)
    loaded.plot(tmp_path / "tree.svg")
    expected = "weekday" if variant == "linear" else "Sat"  # effects are named, but not listed
    assert expected in (tmp_path / "tree.svg").read_text()
    assert "Sat" in loaded.to_dot()
    assert loaded.fit(X, y).to_text() == tree.to_text()


@pytest.mark.parametrize(
    ("section", "index", "change"),
    [
        ("parts", 0, {"source": "Age"}),
        ("parts", 0, {"labels": ["Mon"]}),
        ("columns", 4, {"part": "hour"}),
        ("columns", 4, {"round_to": 0}),
        ("columns", 0, {"ordered": True}),
    ],
)
def test_a_file_with_an_inconsistent_feature_is_rejected(section, index, change, tmp_path):
    path = tmp_path / "model.json"
    get_trips_example()[0].save(path)
    document = json.loads(path.read_text())
    document[section][index] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError):
        load(path)


@ignore_unseen_value_warnings
def test_an_unseen_level_takes_the_heaviest_branch_and_a_declared_level_follows_its_rank():
    X = {"g": pd.Categorical(["Poor"] * 2 + ["Top"] * 3 + [None], TRIP_GRADES, ordered=True)}
    y = [1, 1, 9, 9, 9, 1]
    unweighted = RegressionTree(prune=None).fit(X, y)
    weighted = RegressionTree(prune=None).fit(X, y, [1, 1, 2, 2, 2, 1])
    new_rows = {"g": ["Fair", "Good", None, "unseen"]}
    assert unweighted.predict(new_rows).tolist() == [1, 9, 1, 1]
    assert weighted.predict(new_rows).tolist() == [1, 9, 1, 9]
