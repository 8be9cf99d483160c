"""New rows must write percentages as the training file did."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from input_files import (
    UNPRUNED_FIT_FLAGS,
    load_exported_predict,
    predict_file,
    set_schema_sample_bytes,
    write_file,
)

from vartree import InputError, RegressionTree, load, read_table

PERCENTAGES = ["0.5%", "7%", "90%", "150%"]
BARE_NUMBERS = ["0.5", "7", "90", "150"]
FRACTIONS = [0.005, 0.07, 0.9, 1.5]
TARGETS = [1, 2, 3, 4]


def write_csv(path, rates, targets=TARGETS):
    rows = (f"{rate},{target}\n" for rate, target in zip(rates, targets, strict=False))
    return write_file("rate,y\n" + "".join(rows), path)


def write_workbook(path, rates, number_format="0.0%"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["rate", "y"])
    for target, rate in enumerate(rates, 1):
        workbook.active.append([rate, target])
        workbook.active.cell(target + 1, 1).number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "invalid_cell", "line_number"),
    [
        (PERCENTAGES, ["5"], "5", 2),
        (PERCENTAGES, ["0", "1"], "1", 3),
        (PERCENTAGES, ["5%", "6%", "-0.5"], "-0.5", 4),
        (PERCENTAGES, ["5%", "6", "7"], "6", 3),
        (BARE_NUMBERS, ["90%"], "90%", 2),
        (["0.25", "0.75"], ["0.5", "0.5 %"], "0.5 %", 3),
    ],
)
def test_predict_rejects_the_other_format(
    training_cells, new_cells, invalid_cell, line_number, vartree
):
    vartree("fit", write_csv("t.csv", training_cells), *UNPRUNED_FIT_FLAGS)
    error = vartree("predict", "m.json", write_csv("new.csv", new_cells), status=1).err
    for fragment in ("'rate'", repr(invalid_cell), f"line {line_number}", "training values"):
        assert fragment in error


COMMANDS = {
    "evaluate": ("evaluate", "m.json", "new.csv"),
    "streamed evaluate": ("evaluate", "m.json", "new.csv"),
    "refit": ("refit", "m.json", "new.csv", "-o", "new.json"),
    "edit": ("edit", "m.json", "new.csv", "--split", "0=rate", "-o", "new.json"),
    "test": ("fit", "t.csv", *UNPRUNED_FIT_FLAGS, "--test", "new.csv"),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("training_cells", "other_cells"), [(PERCENTAGES, BARE_NUMBERS), (BARE_NUMBERS, PERCENTAGES)]
)
def test_every_command_checks_features_and_target(
    command, training_cells, other_cells, vartree, monkeypatch
):
    if command == "streamed evaluate":
        monkeypatch.setattr("vartree.api.files.evaluation.MIN_STREAMING_BYTES", 0)
    vartree("fit", write_csv("t.csv", training_cells, training_cells), *UNPRUNED_FIT_FLAGS)
    mismatches = {"rate": (other_cells, training_cells), "y": (training_cells, other_cells)}
    for name, (rates, targets) in mismatches.items():
        write_csv("new.csv", rates, targets)
        error = vartree(*COMMANDS[command], status=1).err
        assert repr(name) in error
        assert repr(other_cells[0]) in error
    write_csv("new.csv", training_cells, training_cells)
    vartree(*COMMANDS[command])


def test_renamed_exposure_is_checked(vartree):
    write_file("x,cover,y\n1,50%,1\n2,25%,4\n", "t.csv")
    write_file("x,Share,y\n1,50,1\n2,25,4\n", "new.csv")
    vartree("fit", "t.csv", *UNPRUNED_FIT_FLAGS, "--exposure", "cover")
    error = vartree("evaluate", "m.json", "new.csv", "--exposure", "share", status=1).err
    assert "'Share'" in error
    assert "'50'" in error


@pytest.mark.usefixtures("vartree")
def test_one_file_cannot_mix_formats():
    with pytest.raises(InputError, match=r"'rate'.*'1'.*line 3.*other values"):
        read_table(write_csv("t.csv", ["7%", "1", "12%"]))


@pytest.mark.parametrize("sample_bytes", [2**21, 1])
def test_several_files_cannot_mix_formats(sample_bytes, vartree, monkeypatch):
    set_schema_sample_bytes(monkeypatch, sample_bytes)
    paths = [write_csv("a.csv", PERCENTAGES), write_csv("b.csv", ["0.5", "1"])]
    for first_path, second_path in (paths, paths[::-1]):
        error = vartree("fit", first_path, second_path, *UNPRUNED_FIT_FLAGS, status=1).err
        assert f"{second_path}: Column 'rate'" in error
    paths = [write_csv("zero.csv", ["0"]), write_workbook("t.xlsx", FRACTIONS), "a.csv"]
    vartree("fit", *paths, *UNPRUNED_FIT_FLAGS)
    assert predict_file(vartree, "a.csv") == TARGETS
    vartree("predict", "m.json", "b.csv", status=1)


def test_typed_numbers_are_fractions(vartree):
    vartree("fit", write_csv("t.csv", PERCENTAGES), *UNPRUNED_FIT_FLAGS)
    pd.DataFrame({"rate": FRACTIONS}).to_parquet("new.parquet")
    assert predict_file(vartree, "new.parquet") == TARGETS
    assert predict_file(vartree, write_workbook("t.xlsx", FRACTIONS)) == TARGETS
    vartree("fit", "t.xlsx", *UNPRUNED_FIT_FLAGS)
    assert predict_file(vartree, "t.csv") == TARGETS
    vartree("fit", write_workbook("t.xlsx", [0.5, 7, 90, 150], "General"), *UNPRUNED_FIT_FLAGS)
    assert "'0.5%'" in vartree("predict", "m.json", "t.csv", status=1).err


def test_typed_numbers_mixed_with_text_are_fractions(vartree):
    vartree("fit", write_csv("t.csv", PERCENTAGES), *UNPRUNED_FIT_FLAGS)
    rates = [*FRACTIONS, "n/a"]
    write_file(json.dumps([{"rate": rate} for rate in rates]), "new.json")
    for path in ("new.json", write_workbook("t.xlsx", rates)):
        assert predict_file(vartree, path)[:4] == TARGETS
    vartree("fit", "t.xlsx", *UNPRUNED_FIT_FLAGS)
    assert predict_file(vartree, "t.csv") == TARGETS


def test_zero_and_missing_values_need_no_percent_sign(vartree):
    path = write_csv("t.csv", [*PERCENTAGES[:3], "-99"])
    vartree("fit", path, *UNPRUNED_FIT_FLAGS, "--na", "-99")
    assert predict_file(vartree, write_csv("new.csv", ["0.0", "-99", "n/a", "7%"])) == [1, 4, 4, 2]
    assert predict_file(vartree, write_csv("new.csv", ["0", "-99.0"])) == [1, 4]


def test_estimator_and_exported_python_parse_percentages(vartree):
    vartree("fit", write_csv("t.csv", PERCENTAGES), *UNPRUNED_FIT_FLAGS)
    tree = load("m.json")
    predict = load_exported_predict(tree)
    for rates in (PERCENTAGES, FRACTIONS, ["(7%)", 0.07, "90 %", 2], ["0", "7%", 0.9, "1,200%"]):
        assert tree.predict({"rate": rates}).tolist() == TARGETS
        assert [predict({"rate": rate}) for rate in rates] == TARGETS
    with pytest.raises(InputError, match=r"'rate'.*'5' in row 2.*percentages"):
        tree.predict({"rate": ["5%", "5"]})
    with pytest.raises(ValueError, match=r"'rate'.*percentage.*'5'"):
        predict({"rate": "5"})
    vartree("fit", write_csv("t.csv", BARE_NUMBERS), *UNPRUNED_FIT_FLAGS)
    with pytest.raises(InputError, match=r"'rate'.*'90%'"):
        load("m.json").predict({"rate": ["90%"]})


def test_model_without_a_recorded_format_accepts_both(vartree):
    vartree("fit", write_csv("t.csv", PERCENTAGES), *UNPRUNED_FIT_FLAGS)
    document = json.loads(Path("m.json").read_text())
    del document["columns"][0]["spelling"]["percent"]
    del document["target_spelling"]
    write_file(json.dumps(document), "m.json")
    vartree("evaluate", "m.json", write_csv("new.csv", ["5", "6"], ["5%", "0.5"]))
    assert predict_file(vartree, write_csv("new.csv", ["7%", "0.9"])) == [2, 3]
    assert predict_file(vartree, write_csv("new.csv", ["5"])) == [4]


def test_estimator_fitted_on_large_numbers_rejects_percentages(vartree):
    RegressionTree(prune=None).fit({"score": [20, 50, 90]}, [1, 2, 3]).save("m.json")
    path = write_file("score\n90%\n", "new.csv")
    assert "'score'" in vartree("predict", "m.json", path, status=1).err
