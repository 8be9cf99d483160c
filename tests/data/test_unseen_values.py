"""Reports of categories, missing values and UTC offsets that did not occur in training."""

import warnings

import numpy as np
import pandas as pd
import pytest
from tree_helpers import fit_row_index_tree

from vartree import DataWarning, RegressionTree, load


def make_homes(row_count=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (row_count, 3)), columns=["area", "age", "unused"])
    y = 5 * (X["area"] > 5) + 3 * (X["age"] > 5) + rng.normal(0, 0.3, row_count)
    X.loc[::10, "age"] = np.nan
    return X, y.rename("price")


def collect_warnings(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments)
    return [str(warning.message) for warning in caught if warning.category is DataWarning]


def test_unseen_categories_are_counted_with_examples():
    tree = fit_row_index_tree(["No", "Yes", None])
    values = pd.Categorical(["no", "maybe", "no", "Yes", None], ["no", "maybe", "Yes", "unused"])
    with pytest.warns(DataWarning, match="'x' .* in 3 rows: 'no', 'maybe'[.]"):
        tree.predict({"x": values})


def test_loaded_model_recognizes_unlisted_training_categories(tmp_path):
    X = pd.DataFrame({"age": [1, 1, 9, 9], "town": ["Aside", "Bath ", "Bath", "Cork"], "z": "z"})
    model_path = tmp_path / "model.json"
    RegressionTree(prune=None).fit(X, [0, 0, 100, 110]).save(model_path)
    assert "Aside" not in model_path.read_text()
    with warnings.catch_warnings(action="error"):
        load(model_path).predict(X.assign(z="not used"))
    with pytest.warns(DataWarning, match="in 4 rows: 'Ely'"):
        load(model_path).predict(X.assign(town="Ely"))


@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_only_unexpected_missing_values_are_reported(leaves, tmp_path):
    X, y = make_homes()
    RegressionTree(leaves=leaves, max_leaf_nodes=4).fit(X, y).save(tmp_path / "model.json")
    tree = load(tmp_path / "model.json")
    assert collect_warnings(tree.predict, X.assign(unused=np.nan)) == []
    assert collect_warnings(tree.predict, X[:2].assign(age=np.nan)) == []

    (message,) = collect_warnings(tree.predict, X.assign(area=X["area"].mask(X.index < 3)))
    assert "'area' has a missing value in 3 rows" in message
    (message,) = collect_warnings(tree.predict, X.assign(age=None))
    assert "'age' is empty in all 400 rows" in message


def test_missing_values_in_a_large_array_are_counted_exactly():
    X, y = make_homes()
    tree = RegressionTree(max_leaf_nodes=4).fit(X.to_numpy(), y)
    rows = np.ones((200_000, 3))
    rows[[0, 99_999, 199_999], 0] = np.nan
    (message,) = collect_warnings(tree.predict, rows)
    assert "'x0' has a missing value in 3 rows" in message


@pytest.mark.parametrize("method", ["predict", "apply"])
def test_missing_values_are_counted_only_in_columns_where_a_split_reads_one(method):
    X = pd.DataFrame({"a": [0.0, 0, 1, 1], "b": [0.0, 1, 0, 1]})
    predict = getattr(RegressionTree(prune=None).fit(X, [0, 0, 10, 12]), method)  # b under a = 1
    assert collect_warnings(predict, {"a": [0, 1], "b": [np.nan, 1]}) == []
    (message,) = collect_warnings(predict, {"a": [0, 1, 1], "b": [1, np.nan, np.nan]})
    assert "'b' has a missing value in 2 rows" in message


def test_missing_date_part_is_reported_under_its_source_column():
    times, calls = make_calls("2025-03-24")
    tree = RegressionTree(prune=None, max_depth=2, date_parts=["hour"]).fit({"time": times}, calls)
    assert tree.model_.features[tree.model_.tree.column[0]].date_part == "hour"
    (message,) = collect_warnings(tree.predict, {"time": times.mask(times.index == 5)})
    assert "'time' has a missing value in 1 row" in message


def test_unseen_ordered_level_is_not_reported_as_missing():
    grades = pd.Categorical(["low", "high"] * 20, ["low", "high"], ordered=True)
    tree = RegressionTree().fit(pd.DataFrame({"grade": grades}), [1.0, 5.0] * 20)
    (message,) = collect_warnings(tree.predict, {"grade": ["low", "other"]})
    assert "'other'" in message


@pytest.mark.parametrize("command", [["predict"], ["refit", "-o", "new.json"]])
def test_commands_report_an_empty_column(vartree, command):
    X, y = make_homes()
    RegressionTree(max_leaf_nodes=4).fit(X, y).save("model.json")
    X.assign(age=np.nan, price=y).to_csv("new.csv", index=False)
    assert "'age' is empty in all 400 rows" in vartree(*command, "model.json", "new.csv").err


def make_calls(start):
    times = pd.Series(pd.date_range(start, periods=24 * 14, freq="h", tz="Europe/Berlin"))
    noise = np.random.default_rng(0).normal(size=len(times))
    return times, 10 + 90 * times.dt.hour.between(9, 17) + noise


@pytest.mark.parametrize(
    ("start", "new_offset"),
    [("2025-03-24", "+00:00"), ("2025-06-01", "+01:00")],
    ids=["two offsets", "one offset"],
)
def test_unseen_utc_offset_is_reported(vartree, start, new_offset):
    times, calls = make_calls(start)
    table = pd.DataFrame({"time": times.map(pd.Timestamp.isoformat), "calls": calls})
    table.to_csv("calls.csv", index=False)
    vartree("fit", "calls.csv", "--target", "calls", "-o", "model.json")
    assert vartree("predict", "model.json", "calls.csv").err == ""

    new_times = ["2025-07-01T09:00:00+02:00", f"2025-07-01T07:00:00{new_offset}", None]
    new_rows = pd.DataFrame({"time": new_times, "calls": 100.0})
    new_rows.to_csv("new.csv", index=False)
    expected = f"unseen UTC offset in 1 row: '{new_offset}'"
    assert expected in vartree("predict", "model.json", "new.csv").err
    tree = load("model.json")
    assert expected in collect_warnings(tree.predict, new_rows)[0]
    assert tree.evaluate(new_rows, new_rows["calls"]).columns[0]["examples"] == repr(new_offset)


def test_named_timezone_accepts_any_offset():
    times, calls = make_calls("2025-03-24")
    tree = RegressionTree().fit({"time": times}, calls)
    assert collect_warnings(tree.predict, {"time": times.dt.tz_convert("Asia/Tokyo")}) == []
