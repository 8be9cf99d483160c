"""Date columns of each SQL type are converted to UTC, whatever the session time zone."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlglot
from export_cases import assert_same_predictions, fit_one_leaf_per_value
from sql_engines import parametrize_engines
from sqlglot import exp

from vartree import RegressionTree


@cache
def fit_on_iso_text(suffix, leaves):
    """Return a tree that uses a date and its hour, and its rows as text and as timestamps."""
    naive = pd.Series(pd.date_range("2024-03-08", periods=300, freq="37min", unit="us"))
    text_rows = pd.DataFrame({"x": naive.dt.strftime("%Y-%m-%dT%H:%M:%S") + suffix})
    text_rows.loc[7, "x"] = None
    y = np.arange(300) / 100 + 5 * (naive.dt.hour >= 12)
    params = {"prune": None, "max_leaf_nodes": 12} if leaves == "mean" else {"max_leaf_nodes": 2}
    tree = RegressionTree(leaves=leaves, date_parts=["hour"], **params).fit(text_rows, y)
    timestamps = pd.to_datetime(text_rows["x"], utc=bool(suffix)).dt.as_unit("us")
    return tree, text_rows, pd.DataFrame({"x": timestamps})


def test_zoned_timestamps_match_across_a_daylight_saving_change(engine):
    timestamps = pd.date_range("2024-03-31 00:30", periods=8, freq="20min", tz="Europe/Paris")
    tree, rows = fit_one_leaf_per_value(timestamps.as_unit("us"))
    engine.assert_predictions_match(tree, rows, {"x": "TIMESTAMPTZ"})


@parametrize_engines("duckdb")
@pytest.mark.parametrize("year", [1960, 2024])
def test_nanoseconds_are_truncated(engine, year):
    start = np.datetime64(f"{year}-01-01", "ns")
    tree, _ = fit_one_leaf_per_value(start + 1000 * np.arange(4))
    rows = pd.DataFrame({"x": start + 100 * np.arange(40)})
    engine.connection.register("nanosecond_rows", rows)
    actual = engine.fetch_column(f"SELECT {tree.to_sql('duckdb')} FROM nanosecond_rows")
    assert actual == tree.predict(rows).tolist()


def test_iso_8601_variants_are_parsed(engine):
    times = ["", " 00:01", "T00:01:01", " 00:01:01.5", "T00:01:01.999999Z", " 00:01:02.0000019"]
    times += [" 02:02+02:00", "T00:02:01.25-00:30", "T01:02:03+01:00"]
    times += ["T00:03Z", " 23:59:59.9999999", "T00:00:00.5+05:45"]
    if engine.dialect != "sqlite":
        times += [" 03:04:00+03", "T00:05:00-0130"]
    rows = pd.DataFrame({"x": ["2024-01-01" + time for time in times]})
    parsed = pd.to_datetime(rows["x"], format="ISO8601", utc=True).dt.floor("us").dt.as_unit("us")
    neighbors = pd.concat([parsed + pd.Timedelta(offset, "us") for offset in (-1, 0, 1)])
    tree, _ = fit_one_leaf_per_value(neighbors)
    engine.assert_predictions_match(tree, rows)


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize("suffix", ["", "Z", "-03:30"])
@pytest.mark.slow
def test_text_and_timestamps_match_in_any_session_time_zone(engine, suffix, leaves):
    tree, text_rows, timestamp_rows = fit_on_iso_text(suffix, leaves)
    assert len(tree.model_.tree.used_columns) == 2
    if engine.dialect == "mysql":
        engine.execute_statement("SET time_zone = '+05:45'")
    naive_utc_rows = timestamp_rows.assign(x=timestamp_rows["x"].dt.tz_localize(None))
    tables = [(text_rows, "TEXT"), (naive_utc_rows, "TIMESTAMP")]
    if suffix and engine.dialect != "mysql":  # MySQL reads this type in the session time zone
        tables.append((timestamp_rows, "TIMESTAMPTZ"))
    for rows, sql_type in tables:
        actual = engine.evaluate_expression(tree.to_sql(engine.dialect), rows, {"x": sql_type})
        assert_same_predictions(actual, tree, text_rows)


def test_date_text_without_a_time_is_parsed(engine):
    days = ["1969-12-31", "1970-01-01", "2024-02-29", "2024-03-01", None]
    tree, rows = fit_one_leaf_per_value(days)
    assert tree.model_.columns[0].kind == "date"
    engine.assert_predictions_match(tree, rows)


@parametrize_engines("duckdb")
@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
@pytest.mark.parametrize("suffix", ["", "-03:30"])
def test_transpiled_dialects_ignore_the_session_time_zone(engine, dialect, suffix):
    tree, text_rows, timestamp_rows = fit_on_iso_text(suffix, "mean")
    parsed = sqlglot.parse_one(tree.to_sql(dialect), dialect)
    for collate in list(parsed.find_all(exp.Collate)):  # DuckDB has no empty collation name
        collate.replace(collate.this)
    timestamp_type = "TIMESTAMPTZ" if suffix else "TIMESTAMP"
    for rows, sql_type in ((text_rows, "TEXT"), (timestamp_rows, timestamp_type)):
        actual = engine.evaluate_expression(parsed.sql("duckdb"), rows, {"x": sql_type})
        assert_same_predictions(actual, tree, text_rows)


@parametrize_engines("duckdb", "postgres")
@pytest.mark.parametrize("value", ["01/02/03", "01/02/2024 09:00:00+02", "24-01-15"])
def test_date_text_with_an_ambiguous_field_order_is_an_error(engine, value):
    tree = fit_on_iso_text("", "mean")[0]
    with pytest.raises(engine.error_type, match=re.escape(f"not ISO 8601: {value}")):
        engine.evaluate_expression(tree.to_sql(engine.dialect), pd.DataFrame({"x": [value]}))


@parametrize_engines("mysql")
def test_date_text_raises_no_warning_that_strict_mode_would_reject(engine):
    tree, text_rows, _ = fit_on_iso_text("Z", "mean")
    engine.assert_predictions_match(tree, text_rows)
    expression = tree.to_sql("mysql")
    engine.execute_statement(f"CREATE TABLE scored AS SELECT {expression} AS y FROM input_rows")


@parametrize_engines("postgres")
def test_a_timestamp_expression_can_define_a_generated_column(engine):
    tree, _, timestamp_rows = fit_on_iso_text("", "mean")
    engine.assert_predictions_match(tree, timestamp_rows)
    expression = tree.to_sql("postgres")
    engine.execute_statement(
        f"ALTER TABLE input_rows ADD y FLOAT8 GENERATED ALWAYS AS ({expression}) STORED"
    )
    actual = engine.fetch_column("SELECT y FROM input_rows ORDER BY row_index")
    assert_same_predictions(actual, tree, timestamp_rows)


@parametrize_engines("spark")
def test_naive_times_match_after_spark_loads_them_in_the_session_time_zone(engine):
    tree, text_rows, _ = fit_on_iso_text("", "mean")
    engine.assert_predictions_match(tree, text_rows, {"x": "TIMESTAMPTZ"})


@parametrize_engines("spark")
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI_AI_RTRIM"])
def test_text_matches_in_a_spark_view_with_a_default_collation(engine, collation):
    for tree, rows in (
        fit_one_leaf_per_value(["ab", "AB", "Ab", "áb", "ab "], categorical_split="multiway"),
        fit_one_leaf_per_value([False, True]),
        fit_on_iso_text("Z", "mean")[:2],
    ):
        # A persistent view cannot read a temporary one, so the values are inline.
        values = ", ".join(f"({index}, '{value}')" for index, value in rows["x"].dropna().items())
        engine.execute_statement(
            f"CREATE OR REPLACE VIEW scored DEFAULT COLLATION {collation} AS "
            f"SELECT i, {tree.to_sql('spark')} AS y FROM VALUES {values} AS t(i, x)"
        )
        actual = engine.fetch_column("SELECT y FROM scored ORDER BY i")
        assert_same_predictions(actual, tree, rows.dropna())
