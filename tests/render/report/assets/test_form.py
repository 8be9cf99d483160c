"""The report's form predicts what the model does."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boundary_rows import make_boundary_rows
from export_cases import assert_same_predictions, fit_with_missing_codes
from report_helpers import (
    FIXTURES,
    enter_rows,
    format_inputs,
    make_linear_table,
    render_report_with_data,
)
from strategies import make_case
from tree_helpers import ALL_DATE_PARTS, make_trips_table

from vartree import RegressionTree, load
from vartree.render.report import render_report

pytestmark = pytest.mark.slow

# For tests that predict new categories or missing values on purpose, or that split on a row number.
ignore_data_warnings = pytest.mark.filterwarnings("ignore::vartree.DataWarning")


def assert_form_matches_predict(open_page, tree, X):
    page = open_page(render_report(tree.model_))
    leaves, predictions = enter_rows(page, format_inputs(X))
    assert list(map(int, leaves)) == tree.apply(X).tolist()
    assert_same_predictions(list(map(float, predictions)), tree, X)


def list_boundary_values(column, threshold):
    """Return a missing value, and values at and beside `threshold` or new and known categories."""
    if column.kind == "category":
        return [None, "new", *column.categories[:2]]
    if column.kind == "number":
        neighbors = [math.nextafter(threshold, direction) for direction in (np.inf, -np.inf)]
        return [None, threshold, *neighbors]
    if column.kind == "date" and np.isfinite(threshold):
        return [None, *(pd.Timestamp(int(threshold) + step, unit="us") for step in (-1, 0, 1))]
    return [None]


def sample_boundary_rows(tree, X, row_count, seed=0):
    """Sample rows of `X`, and set one cell of each to a boundary value of a split on its path."""
    rng = np.random.default_rng(seed)
    model = tree.model_
    rows = X.sample(row_count, replace=True, random_state=seed).astype(object).to_numpy(copy=True)
    for row in rows:
        [leaf] = tree.apply(pd.DataFrame([row], columns=X.columns))
        node = model.tree.parent[leaf]
        for _ in range(rng.integers(3)):
            node = max(model.tree.parent[node], 0)
        column_index = model.tree.column[node]
        values = list_boundary_values(model.columns[column_index], model.tree.threshold[node])
        row[column_index] = values[rng.integers(len(values))]
    return pd.DataFrame(rows, columns=X.columns)


def fit_csv_report(vartree, lines):
    """Fit the target y of a CSV file with the command line, and return the report."""
    Path("t.csv").write_text("\n".join(lines) + "\n")
    vartree("fit", "t.csv", "--target", "y", "--prune", "none", "--report", "t.html")
    return Path("t.html").read_text("utf-8")


@ignore_data_warnings
@pytest.mark.parametrize(
    ("seed", "number_kind", "missing_fraction", "categorical_split"),
    [
        (0, "real", 0.0, "binary"),
        (1, "extreme", 0.0, "multiway"),
        (2, "adjacent", 0.2, "binary"),
        (3, "float32", 0.2, "multiway"),
    ],
)
def test_form_matches_predict(open_page, seed, number_kind, missing_fraction, categorical_split):
    column_kinds = [number_kind, "date", "6 categories", "boolean"]
    case = make_case(seed, 70, column_kinds, missing_fraction=missing_fraction)
    tree = case.fit(categorical_split=categorical_split)
    assert_form_matches_predict(open_page, tree, sample_boundary_rows(tree, case.X, 60, seed))


@ignore_data_warnings
@pytest.mark.parametrize("criterion", ["poisson", "gamma", "absolute_error"])
def test_form_matches_predict_under_monotonic_constraints(open_page, criterion):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(0, 9, 400), "size": rng.normal(size=400)})
    y = 1 + rng.poisson(X["age"])
    tree = RegressionTree(criterion=criterion, monotonic_cst={"age": 1}).fit(X, y)
    assert_form_matches_predict(open_page, tree, sample_boundary_rows(tree, X, 20))


@ignore_data_warnings
def test_form_matches_predict_at_depth_500(open_page):
    X = pd.DataFrame({"x": np.arange(520.0)})
    tree = RegressionTree(prune=None).fit(X, np.arange(520) % 2)
    assert tree.get_depth() >= 500
    rows = pd.DataFrame({"x": [0, 250.5, 518.5, 519, np.nan]})
    assert_form_matches_predict(open_page, tree, rows)


@ignore_data_warnings
def test_tree_of_5000_leaves_opens_collapsed_and_matches_predict(open_page):
    case = make_case(0, 5000, ["real", "real"])
    tree = case.fit()
    assert tree.get_n_leaves() == 5000
    assert open_page(render_report(tree.model_)).locator(".node").count() < 40
    assert_form_matches_predict(open_page, tree, sample_boundary_rows(tree, case.X, 15))


@ignore_data_warnings
@pytest.mark.parametrize(
    ("seed", "max_leaf_nodes", "link"), [(0, 2, "auto"), (1, 4, "auto"), (2, 12, "log")]
)
def test_form_matches_predict_with_linear_leaves(open_page, seed, max_leaf_nodes, link):
    X, y = make_linear_table(seed)
    tree = RegressionTree(leaves="linear", prune=None, max_leaf_nodes=max_leaf_nodes, link=link)
    tree.fit(X, y - y.min())
    assert {effect.column for effect in tree.model_.net_effects.effects} == set(range(5))

    numbers = [None, np.inf, -np.inf, 1e308, -1e12, 0.1]
    dates = [None, *map(pd.Timestamp, ["1700-01-01", "2200-01-01", "1970-01-02 03:04:05.678901"])]
    extreme_values_by_column = [numbers, numbers, dates, [None, "new"], [None]]
    rng = np.random.default_rng(seed)
    rows = sample_boundary_rows(tree, X, 150, seed)
    for column_index, values in enumerate(extreme_values_by_column):
        for row in np.flatnonzero(rng.random(len(rows)) < 0.3):
            rows.iloc[row, column_index] = values[rng.integers(len(values))]
    assert_form_matches_predict(open_page, tree, rows)


@ignore_data_warnings
def test_single_linear_leaf_predicts_with_and_without_terms(open_page):
    X = pd.DataFrame({"x": np.arange(60.0), "g": ["a", "b", "c"] * 20})
    tree = RegressionTree(leaves="linear", prune=None, min_samples_split=99)
    assert_form_matches_predict(open_page, tree.fit(X, 2 * X.x + 30 * (X.g == "b")), X[:4])
    assert tree.model_.tree.used_columns == [0, 1]
    page = open_page(render_report(tree.fit(X, np.full(60, 7.5)).model_))
    assert page.is_hidden("#form-card")
    assert page.text_content("#effects .combination").endswith("= 7.5")


@ignore_data_warnings
@pytest.mark.parametrize(
    "name",
    [
        "version1/linear",
        "version1/clipped",
        "version2/clipped-refitted",
        "version2/linear-identity",
        "version2/linear-log",
        "version2/linear-poisson",
        "version2/linear-split",
    ],
)
def test_form_matches_predict_for_a_linear_file_of_an_earlier_format(open_page, name):
    tree = load(FIXTURES / f"{name}.json")
    assert_form_matches_predict(open_page, tree, make_boundary_rows(tree)[::3])


@ignore_data_warnings
@pytest.mark.parametrize(("leaves", "max_depth"), [("mean", 7), ("linear", 2)])
@pytest.mark.parametrize("timezone", [None, "-03:30", "Europe/Berlin", "own"])
def test_form_matches_predict_on_date_parts_times_and_ordered_categories(
    open_page, timezone, leaves, max_depth
):
    X, y = make_trips_table(900, timezone="America/New_York" if timezone == "own" else timezone)
    if timezone == "own":  # as text, each time has its own UTC offset and no named zone
        X["Pickup"] = X["Pickup"].map(str, na_action="ignore")
    tree = RegressionTree(
        leaves=leaves, max_depth=max_depth, prune=None, date_parts=ALL_DATE_PARTS
    ).fit(X, y)
    rows = X[:150].astype({"Grade": object})
    if timezone not in (None, "own"):
        rows["Pickup"] = rows["Pickup"].dt.tz_convert("Asia/Tokyo")
    rows.loc[::9, "Grade"] = "new"
    assert_form_matches_predict(open_page, tree, rows)


@pytest.mark.parametrize(
    ("column_name", "invalid_text", "valid_text"),
    [("c0", "1,5", "1.5"), ("c1", "1970-02-30", "1970-01-02")],
)
def test_only_valid_input_highlights_a_path(
    open_page, report_html, column_name, invalid_text, valid_text
):
    page = open_page(report_html)
    field = page.locator("#fields").get_by_label(column_name)
    field.fill(invalid_text)
    assert f"{column_name} must be" in page.inner_text("#prediction")
    assert page.locator(".node.highlighted").count() == 0
    field.fill(valid_text)
    leaf = page.get_attribute("#prediction", "data-leaf")
    assert page.locator(".node.highlighted").last.get_attribute("data-node") == leaf


def test_options_include_frequent_categories_but_not_rare_ones(open_page):
    seasons = ["Winter"] * 60 + ["rare"] * 2 + ["Spring", "Summer"] * 30
    X = pd.DataFrame({"warm": [0] * 62 + [1] * 60, "season": seasons})
    y = 100 * X.warm + (X.season == "Summer")
    model = RegressionTree(prune=None).fit(X, y).model_
    for html, expected_categories in [
        (render_report_with_data(model, X, y), ["Spring", "Summer", "Winter"]),
        (render_report(model), ["Spring", "Summer"]),
    ]:
        options = open_page(html).locator("option").all_text_contents()
        assert options[1:] == [*expected_categories, "(any category not listed)"]


def test_form_uses_the_date_order_of_the_training_file(open_page, vartree):
    lines = ["day,y", *(f"{day:02}/03/2024,{day // 10}" for day in range(1, 20))]
    page = open_page(fit_csv_report(vartree, lines))
    _, predictions = enter_rows(page, [["02/03/2024"], ["12/03/2024"]])
    assert predictions == ["0", "1"]


@pytest.mark.parametrize(
    ("cells", "expected_predictions", "expected_hint"),
    [
        (["1%", "7%", "90%"], {"7 %": "1", "0": "0", "(90%)": "0", "5": ""}, "with its % sign"),
        (["1", "7", "90"], {"7": "1", "90%": ""}, "without a % sign"),
        (["20240130", "20240201", "20240203"], {"20240201": "1", "20240230": ""}, "20241231"),
    ],
)
def test_form_requires_the_format_of_the_training_file(
    open_page, vartree, cells, expected_predictions, expected_hint
):
    lines = ["x,y", *(f"{cell},{target}" for target, cell in enumerate(cells))]
    page = open_page(fit_csv_report(vartree, lines))
    _, predictions = enter_rows(page, [[text] for text in expected_predictions])
    assert predictions == list(expected_predictions.values())
    assert page.inner_text("#prediction").startswith("x must be")
    assert expected_hint in page.inner_text("#prediction")


def test_form_accepts_missing_value_codes(open_page):
    tree, _, X = fit_with_missing_codes("mean")
    page = open_page(render_report(tree.model_))
    leaves, _ = enter_rows(page, [["-99.90", "9999-12-31", ""], ["unknown", "", ""]])
    all_missing_rows = X[:2].mask(X.notna())
    assert list(map(int, leaves)) == tree.apply(all_missing_rows).tolist()


def test_form_requires_an_offset_if_training_times_had_a_zone(open_page):
    times = pd.date_range("2024-03-01", periods=2, freq="h", tz="Asia/Tokyo")
    page = open_page(render_report(RegressionTree(prune=None).fit({"t": times}, [0, 1]).model_))
    leaves, _ = enter_rows(page, [["2024-03-01 00:00+09:00"], ["2024-03-01 00:00"]])
    assert leaves == ["1", ""]
    assert "with its zone" in page.inner_text("#prediction")
