"""`vartree fit`"""

import os
from pathlib import Path

import pytest
from cli_helpers import (
    HOUSES,
    MEALS,
    PENGUINS,
    fit_policy_model,
    fit_unpruned,
    parse_predictions,
    write_file,
)

from vartree.model.persistence import load_model
from vartree.model.settings import Settings

FIT_PENGUINS = ("fit", PENGUINS, "--target", "body_mass_g")


def test_fit_show_and_predict_agree(vartree):
    output = fit_unpruned(vartree, HOUSES, "Price", "--max-depth", 1).out
    assert "Size" in output
    assert "1,350" in output
    assert vartree("show", "model.json").out == output
    predictions = parse_predictions(vartree("predict", "model.json", HOUSES).out)
    assert predictions == [40, 40, 40, 72.5, 72.5]


def test_flags_become_settings(vartree):
    flags = """--criterion sdr --categorical-split multiway --max-depth 5 --max-leaf-nodes 9
        --min-samples-split 50% --min-samples-leaf 2 --min-impurity-decrease 0.25
        --min-coef-variation 10% --n-jobs 1"""
    fit_unpruned(vartree, MEALS, "Price", *flags.split())
    model = load_model("model.json")
    assert model.target == "Price"
    assert model.settings == Settings(
        criterion="sdr",
        categorical_split="multiway",
        max_depth=5,
        max_leaf_nodes=9,
        min_samples_split=7,
        min_samples_leaf=2,
        min_impurity_decrease=0.25,
        min_coef_variation=0.1,
    )


def test_rows_without_a_target_are_counted(vartree):
    streams = fit_unpruned(vartree, PENGUINS, "body_mass_g", "--max-depth", 1)
    assert "2 of 344 rows" in streams.err
    assert "342" in streams.out
    assert "Gentoo" in streams.out


@pytest.mark.parametrize(
    ("flags", "expected_kinds"),
    [
        (["--drop", "a,d", "--categorical-features", 'a, "b,c"'], {"b,c": "category"}),
        (["--drop", "a, d"], {"b,c": "number"}),
        (["--drop", "B,C", "--weight", " D"], {"a": "number"}),
        (["--features", "D,A", "--categorical-features", "D"], {"a": "number", "d": "category"}),
    ],
)
def test_column_selection(vartree, flags, expected_kinds):
    fit_unpruned(vartree, write_file('a,"b,c",d,y\n1,2,3,4\n5,6,7,8\n'), "y", *flags)
    columns = load_model("model.json").columns
    assert [(column.name, column.kind) for column in columns] == list(expected_kinds.items())


def test_integer_weights_equal_repeated_rows(vartree):
    file = write_file("x,w,y\n1,3,0\n1,1,8\n2,1,9\n")
    fit_unpruned(vartree, file, "y", "--weight", "w")
    assert parse_predictions(vartree("predict", "model.json", file).out) == [2, 2, 9]


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], "empty"),
        ("x,y\n", [], "No row has a value"),
        ("x,y\n1,2\n3\n", [], "line 3"),
        ("x,y\n1,2\n3,4,5\n", [], "line 3"),
        ("x,x,y\n1,2,3\n", [], "2 columns are named 'x'"),
        ("x,y\n1,2\n2,NA\n3,high\n4,5\n", [], "line 4"),
        ("x,y1\n1,2\n", [], "Did you mean 'y1'?"),
        ("x,y\n1,2\n", ["--weight", "w"], "no column 'w'"),
        ("x,y\n1,2\n", ["--drop", "x"], "No column is left"),
        ("x,y\n1,2\n", ["--features", "x,y"], "out of --features"),
    ],
)
def test_invalid_table_gives_one_message(vartree, text, flags, expected):
    streams = fit_unpruned(vartree, write_file(text), "y", *flags, status=1)
    (message,) = streams.err.splitlines()
    assert message.startswith("Error: table.csv: ")
    assert expected in message
    assert not streams.out
    assert os.listdir() == ["table.csv"]


@pytest.mark.parametrize(
    ("row", "column"), [("2,-1,3", "weight"), ("2,,3", "'w'"), ("2,1,inf", "'y'")]
)
def test_error_gives_the_line_after_rows_are_dropped(vartree, row, column):
    file = write_file(f"x,w,y\n1,1,\n5,1,2\n{row}\n7,1,4\n")
    message = fit_unpruned(vartree, file, "y", "--weight", "w", status=1).err.splitlines()[-1]
    assert all(part in message for part in ("table.csv", column, "line 4"))


@pytest.mark.parametrize(
    ("file", "flags", "expected"),
    [
        ("absent.csv", [], "absent.csv: There is no such file"),
        ("text.parquet", [], "Not a whole Parquet"),
        (HOUSES, ["--min-coef-variation", "ten"], "'ten'"),
        (HOUSES, ["-o", "absent/model.json"], "directory that exists"),
        (HOUSES, ["--test", "absent.csv"], "No such file"),
    ],
)
def test_invalid_paths_and_flags(vartree, file, flags, expected):
    write_file("x,y", "text.parquet")
    assert expected in fit_unpruned(vartree, file, "Price", *flags, status=1).err


@pytest.mark.parametrize(
    ("flags", "expected_scheme", "has_year"),
    [
        ("--cv 3", "shuffled", True),
        ("--group year", "grouped", False),
        ("--time year", "time-ordered", True),
    ],
)
def test_flags_select_the_folds(vartree, flags, expected_scheme, has_year):
    vartree(*FIT_PENGUINS, *flags.split(), "--random-state", 1, "-o", "model.json")
    model = load_model("model.json")
    assert model.validation.scheme == expected_scheme
    assert ("year" in [column.name for column in model.columns]) == has_year


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--group island --time year", "--group and --time"),
        ("--time island", "numbers or dates"),
        ("--group isle", "Did you mean 'island'?"),
        ("--group island --features island", "out of --features"),
        ("--prune much", "auto, min, 1se, none or a number"),
    ],
)
def test_invalid_fold_flags(vartree, flags, expected):
    assert expected in vartree(*FIT_PENGUINS, *flags.split(), status=1).err


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_missing_value_in_the_fold_column_is_rejected(vartree, flag):
    file = write_file("day,x,y\n2024-01-01,1,1\n,2,2\n2024-01-03,3,3\n")
    message = vartree("fit", file, "--target", "y", flag, "day", status=1).err
    assert all(part in message for part in ("'day'", "line 3", "missing"))


def test_tree_without_splits_suggests_disabling_pruning(vartree):
    file = write_file("x,y\n" + "".join(f"{index},{index % 2}\n" for index in range(20)))
    assert "--prune none" in vartree("fit", file, "--target", "y").out
    assert "--prune none" not in vartree("fit", file, "--target", "y", "--prune", "none").err


@pytest.mark.slow
def test_test_error_appears_in_the_summary_and_the_report(vartree):
    fit_policy_model(vartree)
    flags = "--target cost --first-split REGION --test new.csv --report report.html"
    output = vartree("fit", "old.csv", *flags.split()).out
    line = next(line for line in output.splitlines() if line.startswith("On 1,500 test rows"))
    assert line in Path("report.html").read_text("utf-8")
    assert "The split of node 0 on region was chosen manually." in output
