"""What the report displays in Chromium."""

import numpy as np
import pandas as pd
import pytest
from report_helpers import SPECIAL_NAMES, render_report_with_data
from strategies import make_case

from vartree import RegressionTree
from vartree.render.report import render_notebook_html, render_report
from vartree.render.text.accuracy_summary import list_accuracy_paragraphs

pytestmark = pytest.mark.slow

PHONE_WIDTH = 390


def get_page_width(page):
    return page.evaluate("document.documentElement.scrollWidth")


def test_page_and_panel_open_with_their_conclusions(open_page):
    X = pd.DataFrame({"noise": np.arange(400) % 7, "x": np.linspace(0, 1, 400)})
    y = 1e5 * (np.arange(400) // 100)
    model = RegressionTree().fit(X, y).model_
    page = open_page(render_report_with_data(model, X, y))
    assert page.locator(".accuracy, .scenario").all_inner_texts() == list_accuracy_paragraphs(model)
    assert page.inner_text("#importances tr").split() == ["x", "100%"]
    assert "80% of the variance" in page.inner_text("#panel .conclusion")
    assert page.inner_text("#panel .ranking td.numeric") == "80.0%"
    assert page.locator("#panel").evaluate("(panel) => panel.scrollHeight <= panel.clientHeight")


def test_keys_collapse_expand_and_move_the_selection(open_page, report_html):
    page = open_page(report_html)
    page.focus("#fit-to-viewport")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#panel h2") == "Node 0"
    assert page.locator(".node").count() == 1
    for key, expected_node in [("Enter", 0), ("ArrowDown", 1), ("Home", 0)]:
        page.keyboard.press(key)
        assert page.inner_text("#panel h2").endswith(f" {expected_node}")
        assert page.locator(".node").count() > 1


def test_leaf_table_sorts_in_both_directions(open_page, report_html):
    page = open_page(report_html)
    for is_descending in (False, True):
        page.click("#leaves th >> text=Mean")
        means = list(map(float, page.locator("#leaves td:nth-child(5)").all_inner_texts()))
        assert len(means) == 40
        assert means == sorted(means, reverse=is_descending)


def test_page_fits_the_width_of_a_phone(open_page, report_html):
    assert get_page_width(open_page(report_html, PHONE_WIDTH)) <= PHONE_WIDTH


@pytest.mark.parametrize("width", [PHONE_WIDTH, 1400])
def test_branch_conditions_list_their_categories(open_page, width):
    species = ["Adelie", "Chinstrap", "Emperor", "Gentoo", "Macaroni", None]
    X = pd.DataFrame({"species": species * 5})
    model = RegressionTree(prune=None).fit(X, [0, 0, 0, 1, 1, 1] * 5).model_
    page = open_page(render_report(model), width)
    text = " ".join(page.locator(".condition").all_text_contents())
    assert "in {Adelie, Chinstrap, Emperor}" in text
    assert "in {Gentoo, Macaroni} or missing" in text


def test_special_names_are_escaped_in_a_file_and_in_a_notebook(open_page):
    name = SPECIAL_NAMES[2]
    X = pd.DataFrame({f"{name}!": SPECIAL_NAMES * 6})
    y = pd.Series(list(range(7)) * 6, name=name)
    model = RegressionTree(categorical_split="multiway").fit(X, y).model_
    page = open_page(render_report_with_data(model, X, y))
    assert page.inner_text("h1") == page.title() == f"What predicts {name}"
    assert page.locator("option").all_text_contents()[1:-1] == sorted(SPECIAL_NAMES)
    assert page.locator("img").count() == 0

    single_leaf_model = RegressionTree(prune=None).fit(X, np.ones(42)).model_
    large_model = make_case(0, 700, ["real"]).fit().model_
    iframes = map(render_notebook_html, (model, single_leaf_model, large_model))
    page = open_page("<!doctype html><meta charset=utf-8>" + "".join(iframes))
    node_counts = [frame.locator(".node:visible").count() for frame in page.frames[1:]]
    assert node_counts[:2] == [8, 0]
    assert node_counts[2] > 2


@pytest.mark.parametrize(
    ("criterion", "loss_name"),
    [("poisson", "Poisson deviance"), ("gamma", "gamma deviance"), ("absolute_error", "MAE")],
)
def test_page_names_the_loss_of_the_criterion(open_page, criterion, loss_name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(0, 9, 400), "size": rng.normal(size=400)})
    y = 1 + rng.poisson(X["age"])
    model = RegressionTree(criterion=criterion, monotonic_cst={"age": 1}).fit(X, y).model_
    page = open_page(render_report_with_data(model, X, y))
    assert loss_name in page.inner_text("body")
    assert not any(word in page.inner_html("main") for word in ("RMSE", "NaN", "undefined"))
