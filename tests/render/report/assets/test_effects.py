"""How the report shows the effects of linear leaves, and what they do to a row."""

import numpy as np
import pandas as pd
import pytest
from export_cases import get_linear_example
from report_helpers import (
    FIXTURES,
    SPECIAL_NAMES,
    enter_rows,
    fit_postcode_tree,
    fit_sales_tree,
    format_inputs,
)

from vartree import RegressionTree, load
from vartree.render.report import render_notebook_html, render_report
from vartree.render.text.effect_tables import build_effect_tables

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::vartree.DataWarning")]

READ_ROWS_SCRIPT = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
# The distance in pixels from the row's mark to the nearest line on its chart.
MEASURE_MARK_SCRIPT = """(mark) => {
  const center = { x: mark.cx.baseVal.value, y: mark.cy.baseVal.value };
  const distances = [...mark.closest(".chart").querySelectorAll("polyline")].flatMap((line) =>
    Array.from({ length: line.getTotalLength() }, (_, length) => line.getPointAtLength(length))
      .map(({ x, y }) => Math.hypot(x - center.x, y - center.y)));
  return Math.min(...distances);
}"""


def read_rows(page, selector):
    return page.locator(f"{selector} tbody tr").evaluate_all(READ_ROWS_SCRIPT)


def parse_number(text):
    return float(text.removeprefix("× ").replace(",", "").replace("−", "-"))


def test_page_shows_the_tables_of_the_text_beside_labeled_charts(open_page):
    tree, _ = fit_sales_tree("log")
    page = open_page(render_report(tree.model_))
    tables = build_effect_tables(tree.model_)
    assert read_rows(page, ".effect-table") == [
        [row.label, row.effect_text, row.interval_text, row.row_count_text]
        for table in tables
        for row in table.rows
    ]
    for index, name in {table.effect.column: table.name for table in tables}.items():
        chart = page.locator(f"#effect-{index} .chart")
        texts = chart.locator("text").all_text_contents()
        assert {name, "factor on sales (log scale)", "× 1", "rows"} <= set(texts)
        assert chart.locator(".series").count() == sum(table.name == name for table in tables)
    targets = page.locator("a").evaluate_all("(links) => links.map((link) => link.hash)")
    assert [target for target in targets if page.locator(target).count() != 1] == []


@pytest.mark.parametrize("link", ["identity", "log"])
def test_calculation_leads_from_the_base_to_the_prediction(open_page, link):
    tree, X = fit_sales_tree(link)
    page = open_page(render_report(tree.model_))
    rows = X.dropna()[:5]
    for texts, expected in zip(format_inputs(rows), tree.predict(rows), strict=True):
        enter_rows(page, [texts])
        base_row, *steps, last_row = read_rows(page, "#calculation")
        result = parse_number(base_row[-1])
        assert result == pytest.approx(tree.model_.net_effects.base, abs=0.5)
        for name, value, *factor, amount, new_result in steps:
            assert name == "Clipping" or value == texts[X.columns.get_loc(name)]
            assert parse_number(new_result) == pytest.approx(result + parse_number(amount), abs=1)
            if link == "log":
                expected_result = result * parse_number(*factor)
                assert parse_number(new_result) == pytest.approx(expected_result, rel=0.005)
            result = parse_number(new_result)
        assert result == parse_number(last_row[-1]) == pytest.approx(expected, abs=0.5)


def test_row_is_marked_on_its_curves_until_the_form_is_cleared(open_page):
    tree, X = fit_sales_tree("log")
    page = open_page(render_report(tree.model_))
    for texts in format_inputs(X.dropna()[500:503]):
        enter_rows(page, [texts])
        for name in ("size", "grade", "hour", "day"):
            mark = page.locator(f"#effect-{X.columns.get_loc(name)} .selected-point")
            assert mark.evaluate(MEASURE_MARK_SCRIPT) < 1.5
    page.click("#clear")
    assert page.locator("#effects .selected-point").count() == 0
    assert page.is_hidden("#calculation")


def test_calculation_shows_clipped_inputs_and_results(open_page):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(0, 10, 300)})
    X["b"] = X.a + rng.uniform(-1, 1, 300)
    y = 100 * (X.a - X.b) + rng.normal(size=300)
    tree = RegressionTree(leaves="linear", prune=None, min_samples_split=999).fit(X, y)
    page = open_page(render_report(tree.model_))
    enter_rows(page, [["1e9", "0"]])
    rows = {row[0]: row for row in read_rows(page, "#calculation")}
    assert rows["a"][1].startswith("1e9 (as for ")
    assert rows["Clipping"][1] == "to the upper bound"
    upper_bound = tree.model_.tree.formulas[0].high
    assert parse_number(rows["Prediction"][-1]) == pytest.approx(upper_bound, abs=0.01)
    assert not any(map(page.is_visible, ["#tree-card", "#panel", "#leaves"]))


def test_panel_links_to_the_effects_of_its_leaf(open_page):
    model = fit_sales_tree("log")[0].model_
    page = open_page(render_report(model))
    tables = build_effect_tables(model)
    for leaf in model.tree.leaves.tolist():
        page.click(f'#leaves [data-node="{leaf}"] button')
        targets = page.locator("#panel a").evaluate_all("(links) => links.map((a) => a.hash)")
        effects = [[row[1] for row in read_rows(page, target)] for target in targets]
        assert sorted(effects) == sorted(
            [row.effect_text for row in table.rows]
            for table in tables
            if leaf in table.effect.leaves
        )


def test_page_with_many_levels_and_special_names_fits_a_phone(open_page):
    tree, X = fit_postcode_tree()
    page = open_page(render_report(tree.model_), 390)
    _, predictions = enter_rows(page, format_inputs(X[:3]))
    assert list(map(float, predictions)) == pytest.approx(tree.predict(X[:3]))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("img").count() == 0
    assert SPECIAL_NAMES[2] in page.inner_text("#calculation")
    assert page.locator("#effect-0").inner_text().count("P0") < 1000
    page.locator("#effect-0").get_by_label("Show every level").first.check()
    assert page.locator("#effect-0").inner_text().count("P0") >= 10_000


def test_notebook_shows_the_effects_of_an_earlier_format_without_statistics(open_page):
    model = load(FIXTURES / "version2" / "linear-log.json").model_
    frame = open_page("<!doctype html><meta charset=utf-8>" + render_notebook_html(model)).frames[1]
    assert frame.locator(".effect-chart .series").count() == len(model.net_effects.effects)
    assert "interval" not in frame.inner_text("#effects")


@pytest.mark.parametrize(
    "name", ["mixed", "special characters", "numeric categories", "large offsets"]
)
def test_charts_and_calculation_have_only_valid_numbers(open_page, name):
    tree, rows = get_linear_example(name)
    page = open_page(render_report(tree.model_))
    enter_rows(page, format_inputs(rows[-20:]))
    assert page.locator(".effect-chart .series").count() == len(tree.model_.net_effects.effects)
    assert not any(word in page.inner_html("main") for word in ("NaN", "undefined", "Correction"))
