"""The content of a report as a whole, and the ways to write one."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from export_cases import LINEAR_EXAMPLE_TREES
from hypothesis import given, settings
from report_helpers import parse_page_data, render_report_with_data
from strategies import make_case, make_case_strategy, make_parameter_strategy

from vartree import InputError, RegressionTree
from vartree.render.report import render_notebook_html, render_report, write_report
from vartree.render.text.leaf_rules import format_rule_conditions


def remove_parentheses(text):
    return re.sub("[()]", "", text)


@pytest.mark.slow
@settings(max_examples=60)
@given(make_case_strategy(), make_parameter_strategy())
def test_clauses_of_any_tree_match_its_rules(case, params):
    model = case.fit(**params).model_
    rules = format_rule_conditions(model, range(model.tree.node_count))
    pages = render_report(model), render_report_with_data(model, case.X, case.y, case.weights)
    for data in map(parse_page_data, pages):
        assert all(0 <= position <= 1 for position in data["distributions"]["positions"])
        for node, clause in enumerate(data["nodes"]["clauseText"]):
            assert remove_parentheses(clause) in remove_parentheses(rules[node])


@pytest.mark.slow
@settings(max_examples=30)
@given(make_case_strategy(max_rows=80))
def test_any_linear_tree_has_a_series_for_each_effect_and_no_column_ranking(case):
    model = case.fit(leaves="linear").model_
    data = parse_page_data(render_report_with_data(model, case.X, case.y, case.weights))
    assert len(data["linear"]["formulas"]) == model.tree.node_count
    series_counts = [len(feature["chart"]["series"]) for feature in data["linear"]["features"]]
    assert sum(series_counts) == len(model.net_effects.effects)
    assert not any("ranking" in explanation for explanation in data["explanations"].values())


def test_linear_split_shows_the_weighted_mse_of_its_branches():
    model = LINEAR_EXAMPLE_TREES["version 1"]().model_
    equations = dict(parse_page_data(render_report(model))["explanations"]["0"]["equations"])
    _, result = equations["weighted MSE"].split(" = ")
    expected = np.average(model.tree.node_error[1:3] ** 2, weights=model.tree.weight[1:3])
    assert float(result) == pytest.approx(expected, abs=1e-3)


def test_page_discloses_no_value_or_category_of_a_row():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.random(60), "b": rng.random(60)})
    y = 100 * (X.a.to_numpy() > 0.5) + rng.random(60)
    X["name"] = [f"person{row}" for row in range(60)]
    page = render_report_with_data(RegressionTree(prune=None, max_depth=1).fit(X, y).model_, X, y)
    ranking = parse_page_data(page)["explanations"]["0"]["ranking"]
    assert "name" in [entry["columnName"] for entry in ranking]
    assert "person" not in page
    assert not [value for value in [*X.a, *X.b, *y] if f"{value:.9f}"[:-1] in page]


@pytest.mark.slow
def test_fifty_leaves_take_under_500_kb():
    case = make_case(
        0, 3000, ["real", "date", "40 categories", "small integer"], missing_fraction=0.1
    )
    tree = case.fit(max_leaf_nodes=50)
    assert tree.get_n_leaves() == 50
    assert len(render_report_with_data(tree.model_, case.X, case.y).encode()) < 500_000


def test_notebook_view_has_only_the_top_of_a_large_tree():
    frame = render_notebook_html(make_case(0, 3000, ["real"]).fit().model_)
    assert "top 1,000 of 5,999 nodes" in frame


def test_invalid_data_leaves_an_existing_report_unchanged(tmp_path):
    case = make_case(0, 30, ["real"])
    model = case.fit().model_
    path = tmp_path / "report.html"
    path.write_text("existing")
    with pytest.raises(InputError, match="both X and y"):
        write_report(model, path, case.X)
    with pytest.raises(InputError, match="mean of node 0"):
        write_report(model, path, case.X, case.y + 1)
    assert path.read_text() == "existing"


@pytest.mark.slow
def test_fit_command_writes_a_report_but_not_over_its_other_files(tmp_path):
    def run_fit(*flags):
        command = [sys.executable, "-m", "vartree", "fit", "t.csv", "--target", "y", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{x},{x // 20}\n" for x in range(40)))
    assert "Give --report another name" in run_fit("--report", "t.csv").stderr
    assert "a file of its own" in run_fit("--report", "same", "-o", "same").stderr
    assert run_fit("--report", "r.html").returncode == 0
    data = parse_page_data((tmp_path / "r.html").read_text("utf-8"))
    assert data["nodes"]["rowCount"] == [40, 20, 20]
