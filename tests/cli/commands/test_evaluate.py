"""`vartree evaluate` and `vartree stability`"""

import json

import numpy as np
import pandas as pd
import pytest
from cli_helpers import fit_policy_model, fit_stump, read_policies, write_file

from vartree import load
from vartree.api.files import evaluation

EVALUATE = ("evaluate", "model.json")


@pytest.fixture(params=[0, 10**7], ids=["streamed", "whole"])
def read_mode(request, monkeypatch):
    monkeypatch.setattr(evaluation, "MIN_STREAMING_BYTES", request.param)


@pytest.mark.slow
@pytest.mark.usefixtures("read_mode")
def test_metrics_for_a_localized_file_match_the_estimator(vartree):
    fit_policy_model(vartree)
    flags = "--target cost --exposure years --criterion poisson -o rates.json"
    vartree("fit", "old.csv", *flags.split())
    table, y = read_policies("new.csv")
    table.loc[:9, "cost"] = np.nan
    table.rename(columns=str.upper).to_csv("localized.csv", sep=";", decimal=",", index=False)
    for model_file, exposure in (("model.json", None), ("rates.json", table.years[10:])):
        expected = load(model_file).evaluate(table[10:], y[10:], exposure=exposure)
        actual = json.loads(vartree("evaluate", model_file, "localized.csv", "--json").out)
        for key in ("rows", "rmse", "mae", "r2", "bias", "coverage"):
            assert actual[key] == pytest.approx(getattr(expected, key))
        assert actual["columns"] == expected.columns
        assert len(actual["leaves"]) == len(expected.leaves)
    output = vartree(*EVALUATE, "localized.csv").out
    assert output.endswith("No significant degradation or drift was found.\n")


@pytest.mark.usefixtures("read_mode")
def test_missing_target_column_is_named(vartree):
    fit_stump(vartree)
    assert "'y'" in vartree(*EVALUATE, write_file("x,note\n1,a\n"), status=1).err


@pytest.mark.usefixtures("read_mode")
@pytest.mark.slow
def test_grand_total_is_not_scored(vartree):
    fit_policy_model(vartree)
    table, _ = read_policies("new.csv")
    total = table.select_dtypes("number").sum().to_frame().T.assign(town="Total")
    pd.concat([table, total]).to_csv("totals.csv", index=False)
    assert "--totals drop" in vartree(*EVALUATE, "totals.csv", status=1).err
    expected = vartree(*EVALUATE, "new.csv").out
    assert vartree(*EVALUATE, "totals.csv", "--totals", "drop").out == expected


@pytest.mark.slow
def test_subtotals_in_a_streamed_file_are_not_scored(vartree, monkeypatch):
    fit_policy_model(vartree)
    monkeypatch.setattr(evaluation, "MIN_STREAMING_BYTES", 0)
    table, _ = read_policies("new.csv")
    blocks = []
    for town, rows in table.groupby("town"):
        blocks += [rows, pd.DataFrame({"town": [f"Total {town}"], "cost": rows["cost"].sum()})]
    pd.concat(blocks).to_csv("totals.csv", index=False)
    assert "--totals drop" in vartree(*EVALUATE, "totals.csv", status=1).err
    output = vartree(*EVALUATE, "totals.csv", "--totals", "drop", "--json").out
    assert json.loads(output)["rows"] == 1500


@pytest.mark.slow
def test_stability_matches_the_estimator(vartree):
    fit_policy_model(vartree)
    output = vartree("stability", "model.json", "old.csv", "--n-resamples", 9, "--json").out
    expected = load("model.json").stability(*read_policies("old.csv"), n_resamples=9)
    assert json.loads(output)["splits"] == expected.splits
