"""The flags that control how a table is read, across commands."""

import json
from pathlib import Path

import pytest
from cli_helpers import fit_unpruned, parse_predictions, run_subprocess, write_file

from vartree.api.files import evaluation

PLAIN_TABLE = (
    "Day,Size,Price\n2024-02-01,1.5,10\n2024-03-02,,20\n2024-01-03,2.5,40\n2024-04-04,3.5,80\n"
)
LOCALIZED_TABLE = (
    "Sales by day\n\n Day ; Size ;Price\n"
    "01/02/2024;1,5;10\n02/03/2024;-200;20\n03/01/2024;2,5;40\n04/04/2024;3,5;80\n"
)
LOCALIZED_FLAGS = ("--date-order", "day-first", "--na", "-200")


@pytest.mark.parametrize(
    "command",
    ["fit --target price --prune none -o model.json", "steps --target price", "inspect --json"],
)
def test_localized_file_gives_the_output_of_the_plain_one(vartree, command):
    arguments = command.split()
    expected = vartree(*arguments, write_file(PLAIN_TABLE)).out
    file = write_file(LOCALIZED_TABLE)
    assert "--date-order" in vartree(*arguments, file, status=1).err
    assert vartree(*arguments, file, *LOCALIZED_FLAGS).out == expected


def test_model_records_the_read_options(vartree):
    file = write_file(LOCALIZED_TABLE)
    fit_unpruned(vartree, file, "price", *LOCALIZED_FLAGS)
    output = vartree("predict", "model.json", file).out
    assert output.splitlines()[2] == "02/03/2024;-200;20;20,0"
    assert parse_predictions(output) == [10, 20, 40, 80]
    steps = ("steps", file, "--target", "price")
    assert vartree(*steps, "--model", "model.json").out == vartree(*steps, *LOCALIZED_FLAGS).out


@pytest.mark.parametrize(("action", "expected_row_count"), [("drop", 3), ("keep", 4)])
def test_totals_flag(vartree, action, expected_row_count):
    file = write_file("Item,Size,Price\na,1,10\nb,2,20\nc,4,30\nTotal,7,60\n")
    assert vartree("inspect", file, "--totals", action).out.startswith(f"{expected_row_count} rows")


@pytest.mark.parametrize(("mark", "expected_mean"), [("point", 1234), ("comma", 1.234)])
def test_decimal_flag(vartree, mark, expected_mean):
    file = write_file('Size,Price\n"1,234",1\n')
    summary = json.loads(vartree("inspect", file, "--json", "--decimal", mark).out)
    assert summary["columns"][0]["mean"] == expected_mean


def test_unused_columns_are_not_validated(vartree):
    rows = (f"{index},{index or 'oops'},{index % 7}\n" for index in range(99, -1, -1))
    file = write_file("Size,Junk,Price\n" + "".join(rows))
    assert "line 101" in fit_unpruned(vartree, file, "price", status=1).err
    fit_unpruned(vartree, file, "price", "--categorical-features", "junk")
    fit_unpruned(vartree, file, "price", "--group", "junk", "--prune", "auto")
    fit_unpruned(vartree, file, "price", "--drop", "junk")
    vartree("steps", file, "--target", "price", "--model", "model.json", "--node", 0)


@pytest.mark.slow
def test_standard_input(vartree):
    fit_unpruned(vartree, write_file("Size,Price\n-1,1\n1,5\n1,5\n"), "price")
    result = run_subprocess("predict", "model.json", "-", "-o", "-", input="Size\n3\n")
    assert result.stdout == "Size,prediction\n3,5.0\n", result.stderr
    result = run_subprocess("fit", "-", "--target", "price", input="Size,Price\n1,2\n3\n")
    assert result.stderr.startswith("Error: standard input: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "inspect legacy.csv",
        "fit legacy.csv --target y",
        "fit utf8.csv --target y --test legacy.csv",
        "steps legacy.csv --target y",
        "predict model.json legacy.csv",
        "evaluate model.json legacy.csv",
        "stability model.json legacy.csv --n-resamples 2",
        "refit model.json legacy.csv -o refitted.json",
    ],
)
def test_every_command_reports_a_detected_encoding_once(vartree, monkeypatch, command):
    monkeypatch.setattr(evaluation, "MIN_STREAMING_BYTES", 0)
    text = "town,y\n" + "".join(f"Muğla,{row % 3}\nRize,{9 + row % 4}\n" for row in range(20))
    write_file(text, "utf8.csv")
    Path("legacy.csv").write_bytes(text.encode("cp1254"))
    vartree("fit", "utf8.csv", "--target", "y", "-o", "model.json")
    assert vartree(*command.split()).err.count("read as Windows-1252") == 1
    assert "1252" not in vartree(*command.replace("legacy", "utf8").split()).err
