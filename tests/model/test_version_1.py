"""Version 1 model files, with the predictions and intervals that their release gave."""

import json
from pathlib import Path

import pandas as pd
import pytest
from export_cases import ignore_unseen_value_warnings

from vartree import load, read_table

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
MODEL_NAMES = ["pruned", "unpruned", "multiway", "dates", "spellings", "linear"]
ROWS = pd.read_csv(DIRECTORY / "rows.csv", parse_dates=["opened", "seen"])


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", MODEL_NAMES)
@ignore_unseen_value_warnings
def test_predictions_and_intervals_are_unchanged(name, saved_again, tmp_path):
    tree = load(DIRECTORY / f"{name}.json")
    if saved_again:
        tree.save(tmp_path / "model.json")
        tree = load(tmp_path / "model.json")
    assert tree.predict(ROWS).tolist() == EXPECTED[name]["predictions"]
    assert tree.apply(ROWS).tolist() == EXPECTED[name]["leaves"]
    if name != "unpruned":
        assert tree.predict_interval(ROWS, 0.8).tolist() == EXPECTED[name]["intervals"]


def test_the_command_reads_a_file_by_the_saved_formats(vartree):
    files = DIRECTORY / "spellings.json", DIRECTORY / "spelt-rows.csv"
    vartree("predict", *files, "--interval", "0.8", "-o", "out.csv")
    written = read_table("out.csv", date_order="day-first")
    assert written.select(["prediction", "lower", "upper"]).to_pydict() == EXPECTED["spelt-rows"]


@pytest.mark.parametrize(("name", "is_weighted"), [("pruned", True), ("unpruned", False)])
def test_steps_still_recognize_the_training_table(name, is_weighted):
    table = pd.read_csv(DIRECTORY / "training.csv", parse_dates=["opened", "seen"])
    tree = load(DIRECTORY / f"{name}.json")
    for node in tree.model_.tree.splits.tolist():
        steps = tree.steps(table, table["y"], node, table["w"] if is_weighted else None)
        column = tree.model_.columns[tree.model_.tree.column[node]]
        assert json.loads(steps.to_json())["nodes"][0]["winner"] == column.name


@ignore_unseen_value_warnings
def test_converted_formulas_have_contributions_importances_and_steps():
    table = pd.read_csv(DIRECTORY / "training.csv", parse_dates=["opened", "seen"])
    tree = load(DIRECTORY / "linear.json")
    explanation = tree.explain(ROWS)
    total = explanation.baseline + explanation.contributions.sum(axis=1)
    assert total == pytest.approx(explanation.prediction)
    assert tree.feature_importances_.sum() == pytest.approx(1)
    split_tree = load(DIRECTORY / "two-formulas.json")
    y = table["y"] * table["staff"].fillna(1)
    assert "Why these columns" in split_tree.steps(table, y, 1).to_text()
