"""The printed effects, read by an independent calculator and compared with `predict`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from effect_cases import fit_rental_tree, make_effect_model, make_new_rentals
from printed_model import PrintedModel, PrintedTable, combine_effects, parse_number
from render_cases import (
    fit_sales_tree,
    ignore_unseen_value_warnings,
    make_out_of_range_sales,
    make_sales_table,
)

from vartree import RegressionTree, load
from vartree.model.effects import EffectEntry
from vartree.render.text.tree_text import SCREEN_LINES, format_effects, format_overview

FIXTURES = Path(__file__).parents[2] / "fixtures"


def get_case(name):
    if name == "rentals":
        return fit_rental_tree(), make_new_rentals()
    return fit_sales_tree(name), make_out_of_range_sales()


def get_table_lines(tree):
    """Return the lines of the tables, with single spaces."""
    block = format_effects(tree.model_).split("\n\n")[1]
    return [" ".join(line.split()) for line in block.splitlines()[1:]]


@ignore_unseen_value_warnings
@pytest.mark.parametrize("name", ["identity", "log", "rentals"])
@pytest.mark.slow
def test_text_alone_reproduces_the_predictions(name):
    tree, X = get_case(name)
    text = tree.to_text()
    assert PrintedModel(text).predict(X) == pytest.approx(tree.predict(X), rel=1e-9, abs=1e-6)
    assert format_effects(tree.model_) in text
    assert max(map(len, text.splitlines())) <= 100


@ignore_unseen_value_warnings
@pytest.mark.parametrize("name", ["identity", "log", "rentals"])
@pytest.mark.parametrize("method", ["rules", "leaf_table"])
@pytest.mark.slow
def test_leaf_formulas_reproduce_the_predictions(name, method):
    tree, X = get_case(name)
    leaves = {row["node"]: row for row in tree.leaf_table()}
    formulas = {leaf: row["formula"] for leaf, row in leaves.items()}
    if method == "rules":
        equations = (" ".join(" ".join(rule.split("\n")[1:-1]).split()) for rule in tree.rules())
        formulas = dict(zip(leaves, equations, strict=True))

    expected = []
    for leaf, row in zip(tree.apply(X), X.to_dict("records"), strict=True):
        tables = []
        for column, curve, body in re.findall(r" [+×] (.*?)( curve)? \{(.*?)\}", formulas[leaf]):
            pairs = (entry.split(": ") for entry in body.split("; "))
            rows = [(label, parse_number(effect)) for label, effect in pairs]
            tables.append(PrintedTable(column, bool(curve), None, rows))
        base = parse_number(formulas[leaf].split()[2])
        unclipped = combine_effects(base, tables, row, is_log=name != "identity")
        expected.append(
            np.clip(unclipped, *map(parse_number, leaves[leaf]["limits"].split(" to ")))
        )
    assert tree.predict(X) == pytest.approx(expected, rel=1e-9, abs=1e-6)


def test_text_of_a_version_1_file_has_the_clip_bounds_of_each_leaf():
    tree = load(FIXTURES / "version1/clipped.json")
    X = pd.read_csv(FIXTURES / "version1/clipped-training.csv")[tree.feature_names_in_].dropna()
    X = pd.concat([X, X.assign(a=X.a * 3, b=-X.b)])
    text = tree.to_text()
    assert text.count("is clipped to") > 1
    assert "approximate" not in text
    assert PrintedModel(text).predict(X) == pytest.approx(tree.predict(X), abs=2e-3)


def test_text_of_a_version_2_file_says_that_logarithms_are_approximated():
    text = load(FIXTURES / "version2/linear-log.json").to_text()
    assert "The curves are approximate" in text
    assert "95% interval" not in text


@pytest.mark.parametrize("link", ["identity", "log"])
def test_leaf_rmse_is_the_training_error_of_its_formula(link):
    tree = fit_sales_tree(link)
    X, y = make_sales_table()
    expected = ((y - tree.predict(X)) ** 2).groupby(tree.apply(X)).mean() ** 0.5
    actual = {row["node"]: row["rmse"] for row in tree.leaf_table()}
    assert actual == pytest.approx(expected.to_dict())


def test_categories_are_grouped_and_sorted_by_effect():
    entries = [
        EffectEntry("(other)", 1200.0, False, 5, 5.0, 900.0, 1500.0),
        EffectEntry("a", 0.0, False, 30, 30.0, 0.0, 0.0),
        EffectEntry("b", -7.5, False, 4, 4.0, -9.0, -6.0),
        EffectEntry("c; d", 1200.0, False, 1000, 1000.0, 1100.0, 1300.0),
    ]
    X = pd.DataFrame({"town": [entry.value for entry in entries]})
    missing, unseen = EffectEntry(None, 0.0, False, 0, 0.0), EffectEntry(None, -7.5, False, 0, 0.0)
    tree = make_effect_model(X, entries, "a", missing=missing, unseen=unseen)
    assert get_table_lines(tree) == [
        "town",
        "b, (other) −7.5 −9 to −6 4",
        "a 0 reference 30",
        '"(other)", "c; d" +1,200 +1,100 to +1,300 1,005',
    ]
    assert "all rows" not in tree.to_text()


def test_ordered_categories_keep_their_order():
    levels = ["low", "fair", "good", "top"]
    X = pd.DataFrame({"grade": pd.Categorical(levels, levels, ordered=True)})
    entries = map(EffectEntry, levels, [1.5, 1.0, 1.0, 1.5], strict=True)
    tree = make_effect_model(X, entries, "fair", link="log")
    assert get_table_lines(tree) == ["grade", "low × 1.5", "fair, good × 1 reference", "top × 1.5"]


def test_steps_read_as_bands_and_equal_neighbors_are_merged():
    points = [(0, 5), (2.5, 5), (2.5, 0), (3, 0), (4.5, 0), (4.5, 0), (7, 0), (7, -2), (9, -2)]
    entries = [
        EffectEntry(float(value), float(effect), index > 0 and value == points[index - 1][0], 1)
        for index, (value, effect) in enumerate(points)
    ]
    tree = make_effect_model(pd.DataFrame({"rooms": [9.0, 0.5]}), entries, 3.0)
    assert get_table_lines(tree) == [
        "rooms",
        "≤ 2.5 +5 2",
        "> 2.5 and ≤ 7 0 reference 5",
        "> 7 −2 2",
    ]


@pytest.mark.parametrize(
    ("values", "positions", "expected_labels"),
    [
        ([1950, 2010, 1999], [1950, 2010], ["1950", "2010"]),
        (pd.to_datetime(["2020-01-01"]), [0, 90_000e6], ["1970-01-01", "1970-01-02 01:00"]),
        (pd.to_datetime(["2020-01-01 08:00"]).time, [28_800, 63_000], ["08:00", "17:30"]),
    ],
)
def test_points_print_in_the_style_of_their_column(values, positions, expected_labels):
    entries = [EffectEntry(float(positions[0]), 0.0), EffectEntry(float(positions[1]), 4.0)]
    tree = make_effect_model(pd.DataFrame({"year": values}), entries, float(positions[0]))
    first, second = expected_labels
    assert get_table_lines(tree) == ["year (curve)", f"{first} 0 reference", f"{second} +4"]


@pytest.mark.parametrize("group_count", [2, 200])
def test_long_tables_wrap_in_full_and_are_cut_in_the_overview(group_count):
    codes = [f"code_{index:04}" for index in range(2000)]
    X = pd.DataFrame({"code": codes})
    entries = [EffectEntry(code, float(index % group_count)) for index, code in enumerate(codes)]
    tree = make_effect_model(X, entries, codes[0])
    assert PrintedModel(tree.to_text()).predict(X[::97]) == tree.predict(X[::97]).tolist()
    overview = format_overview(tree.model_)
    assert len(overview.splitlines()) <= SCREEN_LINES
    assert re.search(r"code_0000, .*… \d+ more", overview)
    assert ("more rows" in overview) == (group_count == 200)


@pytest.mark.slow
def test_rates_show_the_exposure_of_each_group():
    X = pd.DataFrame({"zone": ["a"] * 300 + ["b"] * 100})
    years = pd.Series([0.5] * 300 + [2.0] * 100, name="years")
    claims = np.random.default_rng(0).poisson(years * np.where(X.zone == "a", 2, 8))
    tree = RegressionTree(leaves="linear", criterion="poisson", prune=None)
    lines = get_table_lines(tree.fit(X, claims, exposure=years))
    assert [line.split()[-2:] for line in lines[1:3]] == [["300", "150"], ["100", "200"]]
