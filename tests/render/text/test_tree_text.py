"""The full text of a tree, compared with expected output and parsed back into conditions."""

import re

import numpy as np
import pandas as pd
import pytest
from render_cases import (
    VERSION_1_MODEL_PATH,
    fit_unpruned,
    ignore_row_index_warning,
    ignore_unseen_value_warnings,
)

from vartree.model.persistence import load_model
from vartree.render.text.tree_text import format_tree

NODE_LINE = re.compile(r"^ *(?P<node>\d+) .*?  [│ ]*[├└]─[┬●] (?P<column>\w+) (?P<predicate>.*)$")


def evaluate_predicate(predicate, value):
    if pd.isna(value):
        return predicate.endswith("missing")
    operator, operand = predicate.removesuffix(" or missing").split(" ", 1)
    if operator == "is":
        return operand == "present"
    if operator in ("=", "in"):
        return str(value).lower() in operand.strip("{}").split(", ")
    threshold = type(value)(operand.replace(",", ""))
    return {"≤": value <= threshold, ">": value > threshold}[operator]


def parse_branches(text):
    """Return the (child, column, predicate) entries of each split, using only the indentation."""
    branches = {}
    path = [0]
    root_offset = next(line.index("┌") for line in text.splitlines() if "┌" in line)
    for line in text.splitlines():
        if match := NODE_LINE.match(line):
            node = int(match["node"])
            depth = (line.index("─") - root_offset + 1) // 2
            path[depth:] = [node]
            branches.setdefault(path[-2], []).append((node, match["column"], match["predicate"]))
    return branches


def test_text_has_the_expected_layout():
    model = load_model(VERSION_1_MODEL_PATH)
    assert format_tree(model).splitlines() == [
        "Tree for Price: 9 leaves, depth 3",
        "",
        "The tree was not cross-validated, so its error on new rows is unknown.",
        "Most important columns: Town 88%, Sold 7%, Size 4%, Zone 0.9%, and 1 other.",
        "",
        "node  rows  weight  mean    SD",
        "   0    20    21.5  54.0  25.0  ┌ all rows",
        "   1     7       7  24.0   9.0  ├─┬ Town = Ayr",
        "   4     3       3  17.0   4.5  │ ├─┬ Size ≤ 1,350.25",
        "  10     1       1  10.0   0.0  │ │ ├─● Garden = false",
        "  11     2       2  20.0   1.0  │ │ └─● Garden = true",
        "   5     4       4  30.0   0.0  │ └─● Size > 1,350.25",
        "   2     9       9  59.0  11.0  ├─┬ Town in {Bath, Cork}",
        "   6     5       5  46.0   5.0  │ ├─┬ Sold ≤ 2024-03-01 12:00 or missing",
        "  12     2       2  40.0   1.0  │ │ ├─● Zone in {1, 3}",
        "  13     3       3  50.0   2.0  │ │ └─● Zone = 2 or missing",
        "   7     4       4  65.0   5.0  │ └─┬ Sold > 2024-03-01 12:00",
        "  14     2       2  60.0   0.5  │   ├─● Size ≤ 0",
        "  15     2       2  70.0   0.5  │   └─● Size > 0",
        "   3     4     5.5  85.5   5.0  └─┬ Town is missing",
        "   8     3     2.5  80.0   1.5    ├─● Size is present",
        "   9     1       3  90.0   0.0    └─● Size is missing",
        "",
        "● a leaf, which predicts its mean",
        "Missing values and categories unseen at a split take its branch with the most weight.",
    ]


def test_single_leaf_has_the_expected_layout():
    assert fit_unpruned([[1], [2]], [2.5, 2.5]).to_text().splitlines() == [
        "Tree for y: 1 leaf, depth 0",
        "",
        "With 2 rows, the table is too small to state an error on new rows.",
        "",
        "node  rows  mean  SD",
        "   0     2   2.5   0  ● all rows",
        "",
        "● a leaf, which predicts its mean",
    ]


@pytest.mark.parametrize(
    ("shift", "scale"), [(0, 1), (1e12, 0.01), (0, 1e-10), (1, 1e-12), (0, 1e150), (-5, 1e-3)]
)
def test_printed_means_distinguish_the_leaves(shift, scale):
    y = shift + scale * np.array([1, 2, 500, 501])
    text = fit_unpruned(np.arange(4)[:, None], y).to_text()
    means = [float(line.split()[2].replace(",", "")) for line in text.splitlines() if "─●" in line]
    assert means == pytest.approx(y, rel=0, abs=scale / 4)


@ignore_row_index_warning
def test_target_of_years_has_no_thousands_separators():
    x = np.arange(40.0)
    assert "1,9" not in fit_unpruned(x[:, None], 1950 + x, max_depth=2).to_text()


@ignore_unseen_value_warnings
def test_default_branch_is_marked_if_a_refit_makes_it_the_smaller():
    refitted = fit_unpruned({"x": [2, 2, 5]}, [0, 0, 9]).refit({"x": [2, 5, 5]}, [0, 9, 9])
    assert "x ≤ 3.5 *" in refitted.to_text()
    assert refitted.predict({"x": [None]}).tolist() == [0]


@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.parametrize("seed", range(4))
def test_printed_conditions_route_rows_like_apply(categorical_split, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=150) * 10.0 ** rng.integers(-20, 20, 150),
            "near": rng.choice([3, np.nextafter(3, 4), np.inf, -np.inf], 150),
            "town": rng.choice(list("abcde"), 150),
            "when": pd.to_datetime(rng.integers(-999, 999, 150) * 60**seed, unit="s"),
        }
    ).mask(rng.random((150, 4)) < 0.1)
    X["flag"] = rng.random(150) < 0.5
    tree = fit_unpruned(X, rng.normal(size=150), categorical_split=categorical_split, max_depth=15)
    branches = parse_branches(tree.to_text())
    for row, leaf in zip(X.to_dict("records"), tree.apply(X), strict=True):
        node = 0
        while node in branches:
            (node,) = (
                child
                for child, column, predicate in branches[node]
                if evaluate_predicate(predicate, row[column])
            )
        assert node == leaf
