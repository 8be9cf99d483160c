"""The bounds of intervals in SQL, run on each available engine."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from export_cases import fit_one_leaf_per_value, ignore_unseen_value_warnings
from interval_cases import (
    INTERVAL_CASES,
    fit_interval_case,
    make_new_rows,
    make_random_calibration,
    make_sales_table,
    randomize_scenarios,
    replace_validation,
)
from model_variants import fit_variant, make_policy_table, parametrize_variants
from msgspec import structs
from sql_engines import PARSED_DIALECTS, parametrize_engines
from sqlglot import exp

from vartree import InputError, RegressionTree, load
from vartree.export.sql import case_expression, case_writer
from vartree.export.sql.dialects import get_dialect
from vartree.model.error_scales import ScaleFunction
from vartree.model.scenarios import FutureScenario

pytestmark = ignore_unseen_value_warnings
parametrize_leaves = pytest.mark.parametrize("leaves", ["mean", "linear"])
FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"


def assert_bounds_match(engine, tree, rows, coverage=0.9, types=None):
    rows = engine.mask_unsupported_values(rows)
    expected_bounds = tree.predict_interval(rows, coverage)
    tolerance = 1e-11 * tree.model_.tree.target_scale
    for output, expected in zip(("lower", "upper"), expected_bounds.T, strict=True):
        expression = tree.to_sql(engine.dialect, output, coverage)
        actual = engine.evaluate_expression(expression, rows, types)
        assert {type(value) for value in actual} == {float}
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=tolerance)
        # A bound just above 0 would exclude every target of 0.
        np.testing.assert_array_equal(np.equal(actual, 0), expected == 0)


@pytest.mark.slow
@parametrize_leaves
@pytest.mark.parametrize("case", INTERVAL_CASES)
def test_bounds_match_predict_interval(engine, case, leaves):
    assert_bounds_match(engine, fit_interval_case(case, leaves), make_new_rows())


@pytest.mark.slow
@parametrize_variants
def test_each_criterion_matches_at_another_coverage(engine, variant):
    rows = make_policy_table(200, seed=1)[0].astype({"grade": "str"})
    rows.loc[::5, "town"] = "new"
    rows.loc[::7, "size"] = np.nan
    assert_bounds_match(engine, fit_variant(variant), rows, coverage=0.62)


@pytest.mark.slow
@parametrize_leaves
@pytest.mark.parametrize("case", ["later", "later counts"])
def test_random_calibrations_match(engine, case, leaves):
    assert fit_interval_case(case, leaves).get_n_leaves() > 1
    for seed in range(12):
        tree = randomize_scenarios(fit_interval_case(case, leaves), seed)
        assert_bounds_match(engine, tree, make_new_rows(150))


@pytest.mark.slow
@parametrize_leaves
@pytest.mark.parametrize("name", ["day", "year"])
def test_a_time_column_that_the_tree_does_not_use_widens_the_bounds(engine, name, leaves):
    X, _ = make_sales_table()
    X = X[["size", "town"]].assign(day=X.day, year=0.0)
    tree = RegressionTree(leaves=leaves, max_depth=1, max_terms=2 if leaves == "linear" else None)
    tree.fit(X, X["size"] + np.random.default_rng(0).normal(size=len(X)))
    index = X.columns.get_loc(name)
    assert index not in tree.model_.required_indices
    last_time = X.day.max().timestamp() * 1e6 if name == "day" else 0.0
    calibration = make_random_calibration(np.random.default_rng(0), tree)
    scale = ScaleFunction(0.0, None, last_time / 100 or 2.0, horizon_power=2)
    future = FutureScenario(
        held_out_count=900,
        errors={},
        baseline=tree.model_.validation.random.baseline,
        calibrations=(structs.replace(calibration, scale=scale),),
        time_index=index,
        last_time=last_time,
        max_horizon=scale.doubling_horizon * 9,
    )
    rows = make_new_rows(70).assign(year=[-np.inf, 0.0, 5e-324, 3.0, 1e300, np.inf, np.nan] * 10)
    assert_bounds_match(engine, replace_validation(tree, future=future), rows)


@pytest.mark.slow
@parametrize_engines("sqlite", "duckdb", "postgres", "mysql")
@pytest.mark.parametrize("version", ["version1", "version2"])
def test_older_files_match(engine, version):
    directory = FIXTURE_DIRECTORY / version
    table = pd.read_csv(directory / "rows.csv")
    checked_count = 0
    for path in directory.glob("*.json"):
        if "expected" in path.name or path.stem in ("formats", "spellings", "calendar-zoned"):
            continue
        tree = load(path)
        columns = [tree.model_.columns[index] for index in tree.model_.required_indices]
        if tree.model_.validation and all(column.name in table for column in columns):
            dates = [column.name for column in columns if column.kind == "date"]
            rows = table.assign(**{name: pd.to_datetime(table[name]) for name in dates})
            assert_bounds_match(engine, tree, rows, coverage=0.8)
            checked_count += 1
    assert checked_count > 1


@pytest.mark.slow
@parametrize_leaves
@parametrize_engines("sqlite")
def test_predicates_beyond_the_nesting_limit_match(engine, leaves, monkeypatch):
    monkeypatch.setattr(case_writer, "MAX_NESTING", 1)
    assert_bounds_match(engine, fit_interval_case("later", leaves), make_new_rows())


@pytest.mark.slow
@parametrize_engines("sqlite")
def test_the_bounds_of_a_complete_tree_fit_in_a_sqlite_subquery(engine):
    tree, rows = fit_one_leaf_per_value(np.arange(1024).astype("M8[D]").astype("M8[us]"))
    validation = fit_interval_case("later counts").model_.validation
    future = structs.replace(validation.future, time_index=0, last_time=0.0)
    validation = structs.replace(validation, future=future, new_group=None)
    tree.model_ = dataclasses.replace(tree.model_, validation=validation)
    subquery = f"(SELECT COALESCE({tree.to_sql('sqlite', 'lower')}, 0))"
    expected = tree.predict_interval(rows[::41])[:, 0]
    assert engine.evaluate_expression(subquery, rows[::41]) == pytest.approx(expected)


@pytest.mark.slow
@parametrize_leaves
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_extreme_targets_match(engine, factor, leaves):
    X, mean = make_sales_table(300)
    y = factor * (np.log(mean) + np.random.default_rng(0).normal(0, 0.3, len(X)))
    tree = RegressionTree(leaves=leaves).fit(X.drop(columns="customer"), y, times=X.day)
    assert_bounds_match(engine, tree, make_new_rows(100))


@pytest.mark.slow
@parametrize_leaves
@parametrize_engines("duckdb")
def test_bounds_match_without_variables(engine, leaves, monkeypatch):
    """This is the form for Snowflake."""
    dialect = dataclasses.replace(get_dialect("duckdb"), variable_binding=None)
    monkeypatch.setattr(case_expression, "get_dialect", lambda _: dialect)
    tree = randomize_scenarios(fit_interval_case("later counts", leaves), seed=1)
    assert_bounds_match(engine, tree, make_new_rows())


@pytest.mark.slow
@parametrize_engines("sqlite", "duckdb", "mysql")
def test_rows_that_a_collation_makes_equal_keep_their_own_bounds(engine):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": ["ab", "AB", "Ab"] * 40})
    tree = RegressionTree(leaves="linear").fit(rows, np.tile([0, 9, 30], 40) + rng.normal(size=120))
    collation = "utf8mb4_general_ci" if engine.dialect == "mysql" else "NOCASE"
    assert_bounds_match(engine, tree, rows, types={"x": f"TEXT COLLATE {collation}"})


@pytest.mark.slow
@parametrize_leaves
def test_column_names_collide_with_no_variable_or_comment(engine, leaves):
    names = {
        "size": "VARTREE_horizon_factor",
        "town": "vartree_prediction",
        "day": "*/ {day} --",
        "customer": "*/ x\n/*",
    }
    X, mean = make_sales_table()
    y = np.log(mean) + np.random.default_rng(0).normal(0, 2, 90)[pd.factorize(X.customer)[0]]
    X = X.rename(columns=names)
    tree = RegressionTree(leaves=leaves, max_depth=4).fit(X, y, times=X[names["day"]])
    assert_bounds_match(engine, tree, make_new_rows().rename(columns=names))


@pytest.mark.slow
@parametrize_leaves
@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
def test_sqlglot_parses_the_select_list(dialect, leaves):
    model = randomize_scenarios(fit_interval_case("later counts", leaves), seed=1).model_
    select_list = case_expression.to_select_list(model, dialect, 0.9)
    [query] = sqlglot.parse(f"SELECT {select_list} FROM sales", dialect)
    assert query.named_selects == ["prediction", "lower", "upper"]
    used_names = {model.columns[index].name for index in model.required_indices}
    for expression in query.selects:
        names = {column.name for column in expression.find_all(exp.Column) if column.this.quoted}
        assert names == used_names


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres", "mysql", "bigquery", "spark"])
def test_a_linear_bound_contains_the_prediction_once(dialect):
    tree = fit_interval_case("later counts", "linear")
    assert tree.to_sql(dialect, "lower").count(tree.to_sql(dialect)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "comment"),
    [
        ("detected groups", "/* Every row gets the bounds of a new group."),
        ("exposure", "/* The bounds are for the mean exposure in training, 0.5"),
        ("external times", "/* No column of the model holds the times."),
    ],
)
def test_a_comment_states_each_assumption(case, comment):
    tree = fit_interval_case(case)
    assert comment in tree.to_sql("sqlite", "upper")
    assert "/*" not in tree.to_sql("sqlite")
    assert "/*" not in fit_interval_case("independent").to_sql("sqlite", "upper")


@pytest.mark.slow
@parametrize_engines("sqlite")
def test_a_known_group_gets_the_bounds_of_a_new_group(engine):
    tree = fit_interval_case("detected groups")
    rows = make_sales_table(100)[0].astype({"grade": "str"})
    groups = structs.replace(tree.model_.validation.new_group, key_hashes=b"")
    expected = replace_validation(tree, new_group=groups).predict_interval(rows)[:, 1]
    assert (expected > tree.predict_interval(rows)[:, 1]).any()
    assert engine.evaluate_expression(tree.to_sql("sqlite", "upper"), rows) == expected.tolist()


def test_unavailable_bounds_are_rejected():
    tree, _ = fit_one_leaf_per_value([1.0, 2.0])
    with pytest.raises(InputError, match="Intervals come from cross-validation"):
        tree.to_sql("sqlite", "lower")
    with pytest.raises(InputError, match="'lower' or 'upper', not 'low'"):
        tree.to_sql("sqlite", "low")
    tree = fit_interval_case("independent")
    with pytest.raises(InputError, match="between 0 and 1"):
        tree.to_sql("sqlite", "upper", coverage=90)
    with pytest.raises(InputError, match="needs at least"):
        tree.to_sql("sqlite", "upper", coverage=0.99999)
