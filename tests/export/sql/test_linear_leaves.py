"""The formulas of linear leaves in SQL, run on each available engine."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import sqlglot
from boundary_rows import make_boundary_rows
from export_cases import (
    fit_one_leaf_per_value,
    get_linear_example,
    ignore_unseen_value_warnings,
    make_linear_tree_strategy,
    parametrize_linear_examples,
)
from hypothesis import HealthCheck, given, settings
from msgspec import structs
from sql_engines import PARSED_DIALECTS, parametrize_engines
from sqlglot import exp

from vartree import RegressionTree

pytestmark = ignore_unseen_value_warnings


@parametrize_linear_examples
def test_examples_match_predict(engine, name):
    engine.assert_predictions_match(*get_linear_example(name))


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(make_linear_tree_strategy())
def test_random_trees_match_predict(engine, tree):
    engine.assert_predictions_match(tree, make_boundary_rows(tree))


@pytest.mark.parametrize(
    ("values", "sql_type"),
    [
        (np.arange(60), "INTEGER"),
        (np.arange(60) / 10, "DECIMAL(9, 2)"),
        (np.arange(60, dtype=np.float32) / 7, "REAL"),
        (pd.date_range("1969-12-01", periods=60, unit="us"), "DATE"),
        (
            pd.date_range("2024-03-30", periods=60, freq="61001ms", tz="CET", unit="us"),
            "TIMESTAMPTZ",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is a row index:vartree.DataWarning")
def test_slopes_accept_other_column_types(engine, values, sql_type):
    tree, rows = fit_one_leaf_per_value(values, leaves="linear", min_samples_split=100)
    assert tree.model_.tree.formulas[0].terms
    engine.assert_predictions_match(tree, rows, {"x": sql_type})


@pytest.mark.slow
@parametrize_engines("sqlite")
def test_a_complete_tree_of_formulas_fits_in_a_sqlite_subquery(engine):
    tree, rows = fit_one_leaf_per_value(np.arange(1024).astype("M8[D]").astype("M8[us]"))
    linear_tree, _ = fit_one_leaf_per_value(rows["x"], leaves="linear", max_depth=1)
    formula = linear_tree.model_.tree.formulas[0]
    assert formula.terms
    nodes = tree.model_.tree
    formulas = np.full(nodes.node_count, structs.replace(formula, intercept=0.0, terms=()))
    formulas[nodes.leaves] = formula
    nodes = dataclasses.replace(nodes, formulas=formulas)
    tree.model_ = dataclasses.replace(tree.model_, tree=nodes)
    subquery = f"(SELECT COALESCE({tree.to_sql('sqlite')}, 0))"
    assert engine.evaluate_expression(subquery, rows[::41]) == tree.predict(rows[::41]).tolist()


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_split_without_terms_matches_predict(engine, link):
    rows = pd.DataFrame({"x": np.repeat([0.0, 1.0], 20)})
    tree = RegressionTree(leaves="linear", link=link, first_split="x")
    tree.fit(rows, np.tile([2.0, 3.0, 3.0, 2.0], 10))
    assert tree.get_n_leaves() == 2
    assert [formula.terms for formula in tree.model_.tree.nonzero_formulas.values()] == [()]
    engine.assert_predictions_match(tree, rows)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
@pytest.mark.parametrize("name", ["one formula", "numeric categories", "large offsets", "log_link"])
def test_sqlglot_parses_the_formulas(dialect, name):
    tree, _ = get_linear_example(name)
    [parsed] = sqlglot.parse(tree.to_sql(dialect), dialect)
    terms = [term for formula in tree.model_.tree.formulas for term in formula.terms]
    clipped_names = {
        column.name for call in parsed.find_all(exp.Least) for column in call.find_all(exp.Column)
    }
    assert clipped_names >= {tree.model_.columns[term.column].name for term in terms}
