"""Merged path conditions, and the rules and leaf table that display them."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from render_cases import (
    VERSION_1_MODEL_PATH,
    fit_model,
    fit_unpruned,
    ignore_row_index_warning,
    ignore_unseen_value_warnings,
)
from strategies import COLUMN_GENERATORS, make_case_strategy, make_parameter_strategy

from vartree.data.prediction_encoding import encode_features
from vartree.model.conditions import CategoryCondition, RangeCondition, iter_path_conditions
from vartree.model.persistence import load_model
from vartree.render.text.formatting import UNSEEN_NOTE
from vartree.render.text.leaf_rules import build_leaf_table, format_rule_conditions, format_rules


def get_leaf_rules(model):
    return [row["rule"] for row in build_leaf_table(model)]


def evaluate_condition(condition, encoded_value):
    if np.isnan(encoded_value):
        return condition.includes_missing
    if isinstance(condition, CategoryCondition):
        category = (*condition.column.categories, "unseen category")[int(encoded_value)]
        is_unseen = category not in condition.known_categories
        return category in condition.categories or (condition.includes_unseen and is_unseen)
    if isinstance(condition, RangeCondition):
        is_above = condition.lower_bound == -np.inf or encoded_value > condition.lower_bound
        return is_above and encoded_value <= condition.upper_bound
    return False


def add_perturbed_rows(X):
    """Append rows with shuffled columns, unseen categories and missing values to `X`."""
    rng = np.random.default_rng(0)
    shuffled = pd.DataFrame({name: X[name].array.take(rng.permutation(len(X))) for name in X})
    for name in shuffled.select_dtypes("str"):
        shuffled.loc[rng.random(len(X)) < 0.3, name] = "new"
    with_missing = shuffled.mask(rng.random(X.shape) < 0.3)
    return pd.concat([X, shuffled, with_missing], ignore_index=True)


@pytest.mark.slow
@ignore_unseen_value_warnings
@given(
    make_case_strategy(COLUMN_GENERATORS, ["real", "integer"], ["none", "some zero"], 40),
    make_parameter_strategy(["max_depth"]),
)
def test_each_row_matches_only_the_conditions_of_its_leaf(case, params):
    tree = case.fit(**params)
    model = tree.model_
    X = add_perturbed_rows(case.X)
    table = encode_features(X, model.columns, model.has_column_names, model.tree.used_columns)
    values = {column.name: table.values[index] for index, column in enumerate(model.columns)}
    paths = dict(iter_path_conditions(model, model.tree.leaves.tolist()))
    for path in paths.values():
        assert len({condition.column.name for condition in path}) == len(path)

    def matches_path(row, path):
        return all(
            evaluate_condition(condition, float(values[condition.column.name][row]))
            for condition in path
        )

    for row, leaf in enumerate(tree.apply(X)):
        assert [node for node, path in paths.items() if matches_path(row, path)] == [leaf]


def evaluate_condition_text(text, row):
    """Evaluate a printed condition on a training row."""
    text = re.sub(r"(?<=\d),(?=\d)", "", text.removesuffix(" *").strip("()"))
    value = row[re.search(r"\bc\d\b", text)[0]]
    if pd.isna(value):
        return text.endswith("missing")
    match text.removesuffix(" or missing").replace(" not in ", " ≠ ").split(" "):
        case [_, "is", state]:
            return state == "present"
        case [low, "<", _, "≤", high]:
            return float(low) < value <= float(high)
        case [_, "≤", high]:
            return value <= float(high)
        case [_, ">", low]:
            return value > float(low)
        case [_, "=", "0" | "1" as flag]:
            return (value > 0.5) == int(flag)
        case [_, "=" | "in" | "≠" as operator, *tokens]:
            categories = [token.strip("{},") for token in tokens]
            return (value in categories) == (operator != "≠")


@pytest.mark.slow
@given(
    params=make_parameter_strategy([]),
    case=make_case_strategy(["real", "small integer", "adjacent", "12 categories"], ["real"]),
)
def test_printed_rules_select_the_training_rows_of_each_leaf(case, params):
    case = case.replace_fields(weights=None)
    tree = case.fit(**params)
    leaves = tree.apply(case.X)
    rows = case.X.to_dict("records")
    for leaf in build_leaf_table(tree.model_):
        conditions = leaf["rule"].split(" and ") if leaf["node"] else []
        row_mask = [all(evaluate_condition_text(text, row) for text in conditions) for row in rows]
        assert row_mask == (leaves == leaf["node"]).tolist()
        y = case.y[row_mask]
        statistics = [leaf[key] for key in ("rows", "share", "mean", "sd")]
        assert statistics == pytest.approx([len(y), len(y) / len(case.y), y.mean(), y.std()])


def test_bounds_on_one_column_are_merged():
    model = fit_model({"Size": [1100, 1300, 1700]}, pd.Series([10, 20, 60], name="Price"))
    assert str(format_rules(model)).splitlines() == [
        "if Size ≤ 1,200 then Price = 10.0  (1 row, 33.3%, SD 0.0)",
        "if 1,200 < Size ≤ 1,500 then Price = 20.0  (1 row, 33.3%, SD 0.0)",
        "if Size > 1,500 then Price = 60.0  (1 row, 33.3%, SD 0.0)",
        "",
        "Missing values and categories unseen at a split follow most of its training rows.",
    ]


def test_category_unseen_by_a_later_split_is_listed_in_its_default_branch():
    columns = {"town": list("aabccda"), "x": [0, 0, 0, 1, 1, 0, 1]}
    model = fit_model(columns, [0, 0, 1, 20, 20, 999, 20])
    assert get_leaf_rules(model)[:2] == ["town in {a, c} and x = 0", "town = b and x = 0"]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([0, 0, 1, 50, 50], ["side ≤ 3 and town = a *", "side ≤ 3 and town = b"]),
        ([0, 1, 0, 50, 50], ["side ≤ 3 and x ≤ 2.5 *", "side ≤ 3 and x > 2.5"]),
    ],
)
def test_rule_is_marked_only_if_it_matches_unlisted_training_values(y, expected):
    columns = {"side": [1, 1, 1, 5, 5], "town": list("aabcc"), "x": [2, 3, 2, None, 4]}
    assert get_leaf_rules(fit_model(columns, y))[:2] == expected


def test_disjunction_in_a_conjunction_is_parenthesized():
    assert format_rule_conditions(load_model(VERSION_1_MODEL_PATH), [13]) == {
        13: "Town in {Bath, Cork} and (Sold ≤ 2024-03-01 12:00 or missing) and "
        "(Zone = 2 or missing)"
    }


def test_single_leaf_has_a_rule():
    model = fit_model({"x": [1, 2]}, [3, 3])
    assert format_rules(model) == ["for all rows y = 3  (2 rows, 100.0%, SD 0)"]


@ignore_row_index_warning
def test_deep_tree_has_short_rules():
    x = np.arange(2001)
    tree = fit_unpruned(x[:, None], x % 2)
    assert tree.get_depth() == 2000
    rules = format_rule_conditions(tree.model_, tree.model_.tree.leaves.tolist())
    assert max(map(len, rules.values())) < 25


def test_leaf_table_converts_to_a_data_frame():
    frame = pd.DataFrame(build_leaf_table(load_model(VERSION_1_MODEL_PATH)))
    assert list(frame) == ["node", "rule", "rows", "weight", "share", "mean", "sd"]
    assert frame["node"].tolist() == [10, 11, 5, 12, 13, 14, 15, 8, 9]
    assert frame["share"].tolist() == pytest.approx(frame["weight"] / 21.5)


def test_leaf_table_keeps_its_formatting_when_pickled():
    table = build_leaf_table(load_model(VERSION_1_MODEL_PATH))
    lines = str(pickle.loads(pickle.dumps(table))).splitlines()
    assert lines[0] == "node  rows  weight  share  mean   sd  rule"
    assert lines[8] == "   8     3     2.5  11.6%  80.0  1.5  Town is missing and Size is present"
    assert lines[-1] == f"{UNSEEN_NOTE}."


def test_names_and_categories_are_escaped():
    model = fit_model({"<b>": ["<script>", "$a$\x1b[2J"]}, [1, 2])
    html = build_leaf_table(model)._repr_html_()
    assert "&lt;script&gt;" in html
    assert not re.search(r"<script>|<b>|\$a\$|\x1b", html)
    assert "\x1b" not in str(format_rules(model))
