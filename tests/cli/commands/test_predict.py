"""`vartree predict`"""

import io
import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from cli_helpers import (
    HOUSES,
    MEALS,
    fit_policy_model,
    fit_unpruned,
    limit_batch_rows,
    parse_csv,
    parse_predictions,
    read_policies,
    save_town_model,
    write_file,
)
from pyarrow import csv, parquet

from vartree import load, read_table
from vartree.render.text.leaf_rules import format_rule_conditions

PREDICT = ("predict", "model.json")


@pytest.fixture
def size_model(vartree):
    """Save a tree that predicts 1 up to a Size of 0, and 5 above."""
    fit_unpruned(vartree, write_file("Size,Price\n-1,1\n1,5\n1,5\n", "train.csv"), "price")


def test_cells_are_preserved_and_parsed_as_in_training(vartree):
    fit_unpruned(vartree, write_file("code,y\n01,10\n1,20\nx,30\nx,30\n"), "y")
    file = write_file('note,code\n"a, ""b""\nc",01\n1.50,1\n" NA\r",\n', "new.csv")
    vartree(*PREDICT, file, "-o", "out.csv")
    expected = 'note,code,prediction\n"a, ""b""\nc",01,10.0\n1.50,1,20.0\n" NA\r",,'
    assert Path("out.csv").read_bytes().decode().startswith(expected)


@pytest.mark.parametrize(
    ("low", "high", "flags"),
    [
        ("2024-01-01", "2024-06-01", []),
        ("FALSE", "true", []),
        ("1", "2.5", ["--categorical-features", "x"]),
    ],
)
def test_single_row_is_parsed_as_in_training(vartree, low, high, flags):
    fit_unpruned(vartree, write_file(f"x,y\n{low},1\n{high},5\n{high},5\n"), "y", *flags)
    for cell, expected in [(low, 1), (high, 5), ("NA", 5)]:
        output = vartree(*PREDICT, write_file(f"x\n{cell}\n")).out
        assert parse_predictions(output) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Size;note\n59,0;a,=b\n", 'Size;note;prediction\n59,0;"a,\'=b";5,0\n'),
        ("Size\tnote\n-1,5\t1.2.3\n", "Size;note;prediction\n-1,5;1.2.3;1,0\n"),
        ('Size,note\n"0,5",a\n', "Size;note;prediction\n0,5;a;5,0\n"),
        ("Size;unused\n2;0,5\n", "Size;unused;prediction\n2;0,5;5,0\n"),
        ("Size;unused\n2;3\n", "Size;unused;prediction\n2;3;5,0\n"),
        ("Size;unused\n2;0.5\n", "Size,unused,prediction\n2,0.5,5.0\n"),
        ("Size;note\n2.5;a\n", "Size,note,prediction\n2.5,a,5.0\n"),
        ('Size,codes\n2,"1,2"\n', 'Size,codes,prediction\n2,"1,2",5.0\n'),
    ],
)
def test_csv_output_has_the_decimal_mark_of_the_input(vartree, size_model, text, expected):
    assert vartree(*PREDICT, write_file(text)).out == expected


@pytest.mark.parametrize("targets", [(-1.5e-9, 2.25e25), (1.234, 5.678), (-1234.5, 7)])
def test_output_with_decimal_commas_is_read_back(vartree, targets):
    fit_unpruned(vartree, write_file("x,y\n1,{}\n2,{}\n".format(*targets)), "y")
    vartree(*PREDICT, write_file('x;"a, b"\n1,0;c, d\n2,0;e\n', "new.csv"), "-o", "out.csv")
    expected = {"x": [1, 2], "a, b": ["c, d", "e"], "prediction": list(targets)}
    assert read_table("out.csv").to_pydict() == expected


def test_parquet_input_and_output(vartree):
    table = csv.read_csv(MEALS)
    parquet.write_table(table, "meals.parquet")
    parquet_output = fit_unpruned(vartree, "meals.parquet", "Price").out
    assert parquet_output == fit_unpruned(vartree, MEALS, "Price").out
    vartree(*PREDICT, "meals.parquet", "-o", "out.parquet")
    result = parquet.read_table("out.parquet")
    assert result.drop_columns("prediction") == table
    assert result["prediction"].to_pylist() == table["Price"].to_pylist()


@pytest.mark.usefixtures("size_model")
def test_formulas_are_escaped_only_in_csv(vartree):
    file = write_file("Size,=note\n-1,=1+1\n-$4.00,@x\n")
    assert vartree(*PREDICT, file).out == "Size,'=note,prediction\n-1,'=1+1,1.0\n-$4.00,'@x,1.0\n"
    vartree(*PREDICT, file, "-o", "out.parquet")
    assert parquet.read_table("out.parquet")["=note"].to_pylist() == ["=1+1", "@x"]


@pytest.mark.usefixtures("size_model")
def test_typed_and_nested_cells_are_preserved(vartree):
    row = {"Size": Decimal("1.50"), "time": datetime(2024, 1, 2, 3), "tags": [{"a": 1}]}
    parquet.write_table(pa.Table.from_pylist([row]), "in.parquet")
    vartree(*PREDICT, "in.parquet", "-o", "out.parquet")
    assert parquet.read_table("out.parquet").to_pylist() == [row | {"prediction": 5}]
    output = vartree(*PREDICT, "in.parquet").out
    assert parse_csv(output)[1] == ["1.50", "2024-01-02 03:00:00", '[{"a": 1}]', "5.0"]


@pytest.mark.slow
def test_workbook_output(vartree):
    fit_policy_model(vartree)
    policies, _ = read_policies("new.csv")
    table = policies[:20].assign(code="007", note="=1+1")
    table.to_csv("table.csv", index=False)
    vartree(*PREDICT, "table.csv", "--explain", "-o", "out.xlsx")
    header, first_row, *_ = openpyxl.load_workbook("out.xlsx").active.rows
    cells = {name.value: cell for name, cell in zip(header, first_row, strict=True)}
    assert [cells[name].value for name in ("code", "note", "years")] == ["007", "=1+1", 1]
    assert cells["note"].data_type == "s"
    assert cells["prediction"].value == pytest.approx(load("model.json").predict(table)[0])


@pytest.mark.parametrize(
    ("output", "read_output"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]
)
def test_output_does_not_depend_on_the_batch_size(vartree, monkeypatch, output, read_output):
    file = write_file("rule,Price\n" + "".join(f"{row - 30},{row // 10}\n" for row in range(60)))
    fit_unpruned(vartree, file, "price", "--prune", "auto")
    command = (*PREDICT, file, "--explain", "--interval", "0.9", "-o", output)
    expected_notices = vartree(*command).err
    expected_table = read_output(output)
    limit_batch_rows(monkeypatch, 7)
    notices = vartree(*command).err
    assert read_output(output).equals(expected_table)
    assert notices.count("'prediction_rule'") == 1
    assert notices in expected_notices


def test_contributions_sum_to_the_prediction_and_rules_are_escaped(vartree):
    tree, X = save_town_model(prune=None)
    streams = vartree(*PREDICT, "rows.csv", "--explain")
    result = pd.read_csv(io.StringIO(streams.out))
    addend_names = ["baseline", "contribution_x", "contribution_town"]
    assert list(result) == [*X, "prediction", "rule", *addend_names, "leaf"]
    assert result[addend_names].sum(axis=1).to_numpy() == pytest.approx(tree.predict(X))
    leaves = tree.apply(X).tolist()
    rule_by_leaf = format_rule_conditions(tree.model_, leaves)
    assert result["rule"].str.removeprefix("'").tolist() == [rule_by_leaf[leaf] for leaf in leaves]
    assert result["rule"].str.startswith("'-").any()
    assert not result["rule"].str.startswith("-").any()
    assert "unseen at a split" in streams.err


def test_explanation_truncates_long_category_lists_and_gives_the_leaf(vartree):
    shops = np.arange(3000) % 300
    table = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "y": shops % 2})
    table.to_csv("table.csv", index=False)
    vartree("fit", "table.csv", "--target", "y", "-o", "model.json")
    vartree(*PREDICT, "table.csv", "--explain", "-o", "out.csv")
    result = pd.read_csv("out.csv")
    assert result["rule"].str.len().max() < 80
    assert result["leaf"].tolist() == load("model.json").apply(result).tolist()


@pytest.mark.slow
def test_shapley_contributions_match_the_estimator(vartree):
    fit_policy_model(vartree)
    vartree(*PREDICT, "new.csv", "--method", "shapley", "-o", "out.csv")
    result = pd.read_csv("out.csv")
    expected = load("model.json").explain(result, method="shapley")
    assert result["contribution_age"].to_numpy() == pytest.approx(expected.contributions[:, 0])


@pytest.mark.parametrize("coverage", ["0.8", "80%"])
def test_intervals_match_the_estimator(vartree, coverage):
    tree, X = save_town_model()
    vartree(*PREDICT, "rows.csv", "--interval", coverage, "-o", "out.parquet")
    bounds = pd.read_parquet("out.parquet")[["lower", "upper"]]
    assert np.array_equal(bounds, tree.predict_interval(X, 0.8))


def test_new_columns_are_renamed_if_an_input_has_their_name(vartree):
    _, X = save_town_model(names=("lower", "rule", "prediction_rule"))
    streams = vartree(*PREDICT, "rows.csv", "--explain", "--interval", "0.9")
    result = pd.read_csv(io.StringIO(streams.out))
    assert result[list(X)].equals(X)
    assert {"prediction_lower", "upper", "prediction_prediction_rule"} <= set(result)
    assert "'prediction_lower'" in streams.err


def test_table_without_rows_gives_the_header(vartree):
    save_town_model()
    output = vartree(*PREDICT, write_file("x,town\n"), "--explain", "--interval", "0.9").out
    assert output.startswith("x,town,prediction,lower,upper,rule,baseline,")


@pytest.mark.parametrize(
    ("coverage", "expected"),
    [("0.9", "cross-validation"), ("90", "between"), ("wide", "--interval")],
)
def test_invalid_interval_writes_no_output(vartree, coverage, expected):
    save_town_model(prune=None)
    flags = ["--interval", coverage, "-o", "out.csv"]
    assert expected in vartree(*PREDICT, "rows.csv", *flags, status=1).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Area\n1\n", "Size"), ("Size\n1\nbig\n", "line 3"), ("Size,prediction\n1,2\n", "already")],
)
def test_failure_keeps_the_previous_output(vartree, text, expected):
    fit_unpruned(vartree, HOUSES, "Price")
    output = write_file("old", "out.csv")
    assert expected in vartree(*PREDICT, write_file(text), "-o", output, status=1).err
    assert Path(output).read_text() == "old"


@pytest.mark.slow
@pytest.mark.usefixtures("size_model")
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_invalid_row_in_a_later_batch_leaves_no_output(vartree, output):
    file = write_file("Size,note\n" + "1,some words to fill the line\n" * 400_000 + "big,x\n")
    files_before = set(os.listdir())
    message = vartree(*PREDICT, file, "-o", output, status=1).err
    assert all(part in message.replace(",", "") for part in ("table.csv", "Size", "400002", "big"))
    assert set(os.listdir()) == files_before
