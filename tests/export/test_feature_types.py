"""Calendar parts, ordered categories, times, units and rounded thresholds in every export."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sqlglot
from export_cases import (
    TRIPS_VARIANTS,
    assert_same_predictions,
    format_trip_times,
    get_trips_example,
    ignore_unseen_value_warnings,
    run_exported_python,
)
from sql_engines import PARSED_DIALECTS, parametrize_engines
from sqlglot import exp
from tree_helpers import ALL_DATE_PARTS, make_trips_table

from vartree import InputError, RegressionTree, load

pytestmark = ignore_unseen_value_warnings

TEXT_TYPES = {"Grade": "TEXT", "Opens": "TEXT", "Took": "TEXT"}


def run_exported_onnx(tree, rows):
    session = onnxruntime.InferenceSession(tree.to_onnx().SerializeToString())
    opening_times = pd.to_timedelta(rows["Opens"].map(str, na_action="ignore"))
    inputs = {
        "Pickup": rows["Pickup"].to_numpy("M8[us]").view(np.int64),
        "Grade": rows["Grade"].fillna("<missing>").to_numpy(object),
        "Opens": opening_times.dt.total_seconds().to_numpy(),
        "Took": (rows["Took"] / pd.Timedelta(1, "s")).to_numpy(),
        "Age": rows["Age"].to_numpy(),
    }
    return session.run(None, {spec.name: inputs[spec.name] for spec in session.get_inputs()})[0]


def drop_early_dates(rows):
    """Drop the dates that Spark would convert to the Julian calendar."""
    return rows[rows["Pickup"].dt.year > 1600].reset_index(drop=True)


def test_the_example_uses_every_feature():
    model = get_trips_example()[0].model_
    assert len(model.tree.used_columns) == len(model.features) == 9


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRIPS_VARIANTS)
@pytest.mark.parametrize("timezone", [None, "-03:30", "Europe/Berlin"])
def test_python_and_onnx_match_predict(variant, timezone):
    tree, rows = get_trips_example(variant, timezone)
    assert_same_predictions(run_exported_python(tree, rows), tree, rows)
    assert_same_predictions(run_exported_python(tree, format_trip_times(rows)), tree, rows)
    if timezone == "Europe/Berlin":
        with pytest.raises(InputError, match=r"'Pickup'.*Europe/Berlin.*ONNX"):
            tree.to_onnx()
    else:
        assert_same_predictions(run_exported_onnx(tree, rows), tree, rows)


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRIPS_VARIANTS)
@pytest.mark.parametrize("timezone", [None, "-03:30", "Europe/Berlin"])
def test_sql_matches_predict(engine, variant, timezone):
    tree, rows = get_trips_example(variant, timezone)
    if timezone == "Europe/Berlin" and engine.dialect in ("sqlite", "mysql"):
        with pytest.raises(InputError, match=f"'Pickup'.*Europe/Berlin.*{engine.dialect}"):
            tree.to_sql(engine.dialect)
        return
    if engine.dialect == "spark":
        rows = drop_early_dates(rows)
    types = dict(TEXT_TYPES)
    if timezone and engine.dialect != "mysql":  # MySQL's TIMESTAMP ends in 2038
        types["Pickup"] = "TIMESTAMPTZ"
    engine.assert_predictions_match(tree, format_trip_times(rows), types)


def test_sql_accepts_times_as_seconds_and_as_native_types(engine):
    tree, rows = get_trips_example()
    rows = drop_early_dates(rows)
    rows_in_seconds = format_trip_times(rows).assign(Took=rows["Took"].dt.total_seconds())
    types = TEXT_TYPES | {"Took": "DOUBLE PRECISION"}
    engine.assert_predictions_match(tree, rows_in_seconds, types)
    if engine.dialect in ("duckdb", "postgres", "mysql"):
        duration_type = "TIME(6)" if engine.dialect == "mysql" else "INTERVAL"
        types = TEXT_TYPES | {"Opens": "TIME", "Took": duration_type}
        engine.assert_predictions_match(tree, rows, types)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
def test_sqlglot_parses_the_expression(dialect, timezone):
    tree, rows = get_trips_example("mean", timezone)
    parsed = sqlglot.parse_one(tree.to_sql(dialect), dialect)
    assert {column.name for column in parsed.find_all(exp.Column)} == set(rows)


@parametrize_engines("sqlite")
@pytest.mark.slow
def test_calendar_parts_follow_the_utc_offset_of_each_value(engine):
    X, y = make_trips_table(1500, timezone="America/New_York")
    X = pd.DataFrame({"Pickup": X["Pickup"].map(pd.Timestamp.isoformat, na_action="ignore")})
    tree = RegressionTree(date_parts=ALL_DATE_PARTS, prune=None, max_depth=6).fit(X, y)
    assert "hour of Pickup ≥ 17" in tree.to_text()
    assert run_exported_python(tree, X) == tree.predict(X).tolist()
    engine.assert_predictions_match(tree, X)
    with pytest.raises(InputError, match=r"'Pickup'.*offset.*postgres"):
        tree.to_sql("postgres")


@pytest.mark.parametrize(("decimal_mark", "separator"), [(".", ","), (",", ".")])
@pytest.mark.slow
def test_numbers_with_a_unit_and_dates_are_parsed_as_in_training(
    engine, decimal_mark, separator, vartree
):
    sizes = np.random.default_rng(0).integers(8000, 30_000, 80) / 10
    days = pd.date_range("1950", "1990", 80)
    marks = str.maketrans(".,", decimal_mark + separator)
    size_texts = [f"{size:,.1f} m²".translate(marks) for size in sizes]
    rows = pd.DataFrame({"size": size_texts, "built": days.strftime("%d-%b-%y")})
    y = sizes / 100 + days.year
    rows.assign(y=y).to_csv("table.csv", index=False)
    vartree("fit", "table.csv", "--target", "y", "--prune", "none", "-o", "model.json")
    tree = load("model.json")
    assert tree.predict(rows) == pytest.approx(y)
    assert run_exported_python(tree, rows) == tree.predict(rows).tolist()
    for size_column in (rows["size"], sizes):
        sql_rows = pd.DataFrame({"size": size_column, "built": days.floor("D").as_unit("us")})
        engine.assert_predictions_match(tree, sql_rows)
