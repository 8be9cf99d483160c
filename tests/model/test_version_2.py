"""Version 2 model files, with the predictions and intervals that their release gave."""

import json
from pathlib import Path

import pandas as pd
import pytest
from export_cases import ignore_unseen_value_warnings

from vartree import load, read_table

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version2"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
MODEL_NAMES = [name for name in EXPECTED if name != "formatted-rows"]


def read_rows(name):
    table = pd.read_csv(DIRECTORY / name, parse_dates=["sold"])
    table["sold_zoned"] = table["sold"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    return table


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", MODEL_NAMES)
@ignore_unseen_value_warnings
@pytest.mark.slow
def test_predictions_and_intervals_are_unchanged(name, saved_again, tmp_path):
    assert json.loads((DIRECTORY / f"{name}.json").read_text())["version"] == 2
    tree = load(DIRECTORY / f"{name}.json")
    rows = read_rows("rows.csv")
    expected = EXPECTED[name]
    if saved_again:
        tree.save(tmp_path / "model.json")
        tree = load(tmp_path / "model.json")
    # The last bit of exp and log depends on the processor.
    tolerance = {"rel": 1e-14 if tree.model_.tree.is_linear else 0, "abs": 0}
    assert tree.predict(rows) == pytest.approx(expected["predictions"], **tolerance)
    assert tree.apply(rows).tolist() == expected["leaves"]
    assert ("intervals" in expected) == (tree.model_.validation is not None)
    if "intervals" in expected:
        bounds = [bound for interval in expected["intervals"] for bound in interval]
        assert tree.predict_interval(rows, 0.8).ravel() == pytest.approx(bounds, **tolerance)


def test_the_command_reads_a_file_by_the_saved_formats(vartree):
    files = DIRECTORY / "formats.json", DIRECTORY / "formatted-rows.csv"
    vartree("predict", *files, "--interval", "0.8", "-o", "out.csv")
    written = read_table("out.csv").select(["prediction", "lower", "upper"])
    assert written.to_pydict() == EXPECTED["formatted-rows"]


@pytest.mark.parametrize(
    ("name", "target"), [("gamma", "cost"), ("monotonic", "cost"), ("calendar", "load")]
)
def test_steps_still_recognize_the_training_table(name, target):
    table = read_rows("training.csv")
    tree = load(DIRECTORY / f"{name}.json")
    root = json.loads(tree.steps(table, table[target]).to_json())["nodes"][0]
    assert root["winner"] == tree.model_.features[tree.model_.tree.column[0]].name
