"""The CASE expression of a tree, run on each available engine."""

import numpy as np
import pytest
import sqlglot
from boundary_rows import make_boundary_rows
from export_cases import (
    fit_one_leaf_per_value,
    get_example,
    ignore_unseen_value_warnings,
    make_tree_strategy,
    parametrize_examples,
)
from hypothesis import HealthCheck, given, settings
from model_variants import fit_variant, make_policy_table
from sql_engines import PARSED_DIALECTS, parametrize_engines
from sqlglot import exp

from vartree.export.sql import case_writer

pytestmark = ignore_unseen_value_warnings


@parametrize_examples
def test_examples_match_predict(engine, name):
    engine.assert_predictions_match(*get_example(name))


@pytest.mark.slow
@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(make_tree_strategy())
def test_random_trees_match_predict(engine, tree):
    engine.assert_predictions_match(tree, make_boundary_rows(tree))


@pytest.mark.parametrize("name", ["mixed", "mixed multiway"])
def test_predicates_beyond_the_nesting_limit_match_predict(engine, name, monkeypatch):
    monkeypatch.setattr(case_writer, "MAX_NESTING", 1)
    engine.assert_predictions_match(*get_example(name))


@pytest.mark.slow
def test_a_split_with_thousands_of_branches_matches_predict(engine):
    categories = [f"shop {index}" for index in range(5000)]
    tree, rows = fit_one_leaf_per_value(categories, categorical_split="multiway")
    engine.assert_predictions_match(tree, rows[::97])


@pytest.mark.slow
@parametrize_engines("sqlite")
def test_a_complete_tree_fits_in_a_sqlite_subquery(engine):
    tree, rows = fit_one_leaf_per_value(np.arange(4096).astype("M8[D]").astype("M8[us]"))
    subquery = f"(SELECT COALESCE({tree.to_sql('sqlite')}, 0))"
    assert engine.evaluate_expression(subquery, rows[::41]) == tree.predict(rows[::41]).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["500 levels", "5,000 leaves"])
def test_length_is_linear_in_the_leaf_count(name):
    tree, _ = get_example(name)
    assert len(tree.to_sql("duckdb")) < 200 * tree.get_n_leaves()


def test_a_small_tree_is_one_flat_case():
    tree, _ = fit_one_leaf_per_value([1.0, 2.0, 4.0], "size")
    assert tree.to_sql("duckdb").splitlines() == [
        "CASE",
        '  WHEN "size"::DOUBLE <= 1.5e0 THEN 0.1e0',
        '  WHEN ("size"::DOUBLE <= 3e0 OR "size" IS NULL OR ISNAN("size"::DOUBLE)) THEN 1.1e0',
        "  ELSE 2.1e0",
        "END",
    ]


@parametrize_engines("sqlite", "duckdb", "postgres", "mysql")
def test_leaf_output_matches_apply(engine):
    policy_rows = make_policy_table(50)[0].drop(columns=["grade", "day"])
    for tree, all_rows in (
        get_example("numeric categories multiway"),
        get_example("one leaf"),
        (fit_variant("linear"), policy_rows),
    ):
        rows = engine.mask_unsupported_values(all_rows)
        expression = tree.to_sql(engine.dialect, output="leaf")
        assert engine.evaluate_expression(expression, rows) == tree.apply(rows).tolist()


@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
@pytest.mark.parametrize("name", ["mixed", "numeric categories multiway", "timestamps"])
@pytest.mark.slow
def test_sqlglot_parses_the_expression(dialect, name):
    tree, _ = get_example(name)
    [parsed] = sqlglot.parse(tree.to_sql(dialect), dialect)
    assert isinstance(parsed, exp.Case)
    used_names = {tree.model_.columns[index].name for index in tree.model_.tree.used_columns}
    assert {column.name for column in parsed.find_all(exp.Column)} == used_names
