"""Trees with linear leaves across all outputs: text, worked steps and the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from linear_cases import make_additive_table
from render_cases import fit_unpruned, make_sales_table
from strategies import COLUMN_GENERATORS, make_case_strategy, make_parameter_strategy

from vartree import InputError, load
from vartree.inspection.splits.records import AnalysisOptions
from vartree.model.dataset_matching import match_training_data
from vartree.model.formulas import compute_term_inputs
from vartree.render.steps import compute_steps_for_nodes

STEPS_FORMATS = ("text", "markdown", "latex", "html", "json")


@pytest.mark.slow
@settings(max_examples=40)
@given(make_case_strategy(COLUMN_GENERATORS, max_rows=60), make_parameter_strategy())
def test_every_output_works_on_any_table(case, params):
    tree = case.fit(**params, leaves="linear")
    model = tree.model_
    assert "RMSE" in tree.to_text()
    assert str(tree.get_effects())
    assert len(tree.rules()) == len(tree.leaf_table()) == tree.get_n_leaves()

    importances = tree.feature_importances_
    assert importances.min() >= 0
    assert not importances.any() or importances.sum() == pytest.approx(1)

    explanation = tree.explain(case.X)
    totals = explanation.baseline + explanation.contributions.sum(axis=1)
    assert totals == pytest.approx(tree.predict(case.X), abs=1e-9 * np.abs(case.y).max())

    assert str(explanation)

    training = match_training_data(model, case.X, case.y, case.weights)
    steps = compute_steps_for_nodes(model, training, range(model.tree.node_count))
    assert all(getattr(steps, f"to_{format_name}")() for format_name in STEPS_FORMATS)
    assert all(bool(node.children) == bool(node.linear.split) for node in steps.nodes)


def build_design_columns(tree, X, y, weights):
    """Return the design matrix of a stump by (node, term index). An intercept has index None."""
    model = tree.model_
    leaves = tree.apply(X)
    table = match_training_data(model, X, y, weights).routing_table
    columns = {}
    for node, formula in enumerate(model.tree.formulas):
        node_indicator = np.ones(len(y)) if node == 0 else (leaves == node).astype(float)
        columns[node, None] = node_indicator
        for index, term in enumerate(formula.terms):
            inputs = compute_term_inputs(
                term, table.columns[term.column], table.values[term.column]
            )
            columns[node, index] = inputs * node_indicator
    return columns


def compute_least_squares_mse(columns, y, weights):
    root_weights = weights**0.5
    design = np.column_stack(columns) * root_weights[:, None]
    coefficients = np.linalg.lstsq(design, y * root_weights)[0]
    return np.sum((y * root_weights - design @ coefficients) ** 2) / weights.sum()


def test_steps_report_the_refit_error_without_each_column_and_without_the_split(tmp_path):
    X, y = make_sales_table()
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    fit_unpruned(X, y, weights, leaves="linear", max_depth=1).save(tmp_path / "tree.json")
    tree = load(tmp_path / "tree.json")
    columns = build_design_columns(tree, X, y, weights)

    for node in range(3):
        steps = tree.steps(X, y, node, weights)
        terms = json.loads(steps.to_json())["nodes"][0]["linear"]["terms"]
        names = [X.columns[term.column] for term in tree.model_.tree.formulas[node].terms]
        assert sorted(term["name"] for term in terms) == sorted(set(names))
        for term in terms:
            removed = [(node, index) for index, name in enumerate(names) if name == term["name"]]
            assert term["cost"] == len(removed)
            remaining = [column for key, column in columns.items() if key not in removed]
            expected = compute_least_squares_mse(remaining, y, weights)
            assert term["error"] == pytest.approx(expected, rel=1e-3)
        assert "[U+" not in steps.to_latex().split(r"\begin{document}")[1]
    assert "max_depth = 1" in steps.to_text()

    split = tree.steps(X, y, 0, weights).nodes[0].linear.split
    root_columns = [column for (node, _), column in columns.items() if node == 0]
    expected = compute_least_squares_mse(root_columns, y, weights)
    assert split.error == pytest.approx(expected, rel=1e-3)


def test_steps_explain_a_missing_split_and_list_rows_only_if_allowed():
    X = np.arange(12.0)[:, None]
    y = 2 * np.arange(12.0) + [0.1, -0.1] * 6
    tree = fit_unpruned(X, y, leaves="linear")
    steps = tree.steps(X, y)
    assert "No split here gained enough" in steps.to_text()
    assert steps.nodes[0].linear.predictions == tuple(tree.predict(X))

    training = match_training_data(tree.model_, X, y)
    options = AnalysisOptions(max_target_values=0)
    (root,) = compute_steps_for_nodes(tree.model_, training, [0], options).nodes
    assert root.linear.predictions == root.statistics.targets == ()


@pytest.mark.parametrize("link", ["identity", "log"])
def test_steps_reject_modified_inputs(link):
    X, y = make_additive_table()
    tree = fit_unpruned(X, y, leaves="linear", link=link, max_depth=0)
    with pytest.raises(InputError, match="RMSE of node 0"):
        tree.steps(X.assign(Size=X["Size"] * 2), y)


@pytest.mark.slow
def test_commands_fit_predict_and_explain_linear_leaves(vartree):
    def run_command_line(line):
        return vartree(*line.split()).out

    X, y = make_sales_table()
    X.assign(price=y).to_csv("rows.csv", index=False)
    fit_command = "fit rows.csv --target price --leaves linear"
    assert "price = " in run_command_line(f"{fit_command} --cv 2 -o model.json")

    tree = load("model.json")
    assert run_command_line("show model.json --effects").strip() in tree.to_text()
    predict_command = "predict model.json rows.csv --interval 0.8 --explain"
    csv_output = pd.read_csv(io.StringIO(run_command_line(predict_command)))
    run_command_line(f"{predict_command} -o output.parquet")
    for output in (csv_output, pd.read_parquet("output.parquet")):
        assert output["prediction"].to_numpy() == pytest.approx(tree.predict(X))
        assert output[["lower", "upper"]].to_numpy() == pytest.approx(tree.predict_interval(X, 0.8))
        totals = output["baseline"] + output.filter(like="contribution_").sum(axis=1)
        assert totals.to_numpy() == pytest.approx(tree.predict(X))
        assert output["rule"].tolist() == tree.explain(X).rule.tolist()

    summary = run_command_line(f"{fit_command} --link log --max-terms 4 -o log.json")
    assert "× the factor of each column" in summary
    output = pd.read_csv(io.StringIO(run_command_line("predict log.json rows.csv --explain")))
    products = output["baseline"] * output.filter(like="factor_").prod(axis=1)
    assert products.to_numpy() == pytest.approx(output["unclipped"].to_numpy())

    for model_option in ("--model model.json", "--leaves linear"):
        steps_text = run_command_line(f"steps rows.csv --target price --node 0 {model_option}")
        assert "Why these columns" in steps_text
