"""Converting version 2 validation results to scenarios. Expected values come from that release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_cases import ignore_unseen_value_warnings

from vartree import ModelFileError, load

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version2"
ROWS = pd.read_csv(DIRECTORY / "rows.csv", parse_dates=["sold"])


def load_fixture(name):
    return load(DIRECTORY / f"{name}.json")


@pytest.mark.parametrize(
    ("name", "scheme", "scenario", "key", "expected"),
    [
        ("variance", "shuffled", "random", "rmse", 5.0472000684837734),
        ("absolute-error", "shuffled", "random", "mae", 3.7557083333333328),
        ("quantile", "shuffled", "random", "pinball", 1.4528141666666663),
        ("poisson", "shuffled", "random", "deviance", 1.298788885399779),
        ("gamma", "grouped", "new_group", "deviance", 0.06789687209680816),
        ("time-ordered", "time-ordered", "future", "rmse", 5.44735974300919),
        ("given-folds", "given", "random", "rmse", 5.294739028666342),
        ("refitted", "refit", "random", "rmse", 5.629657423188267),
    ],
)
def test_each_scheme_becomes_a_scenario_with_the_same_error(name, scheme, scenario, key, expected):
    tree = load_fixture(name)
    assert tree.model_.validation.scheme == scheme
    assert list(tree.validation_scores_) == [scenario]
    scores = tree.validation_scores_[scenario]
    assert scores[key] == pytest.approx(expected, rel=1e-12)
    assert scores["column"] is None
    for unmeasured_key in {"rmse", "mae"} - {key}:
        assert scores[unmeasured_key] is None


@pytest.mark.parametrize(
    ("name", "random_rmse", "future_rmse"),
    [("calendar", 1.654, 1.598), ("linear-calendar", 2.143, 2.365)],
)
def test_a_temporal_holdout_becomes_a_future_scenario(name, random_rmse, future_rmse):
    scores = load_fixture(name).validation_scores_
    assert scores["random"]["rmse"] == pytest.approx(random_rmse, abs=5e-4)
    assert scores["future"]["rmse"] == pytest.approx(future_rmse, abs=5e-4)
    assert scores["future"]["column"] == "sold"


@pytest.mark.parametrize("name", ["calendar", "time-ordered"])
@ignore_unseen_value_warnings
def test_intervals_do_not_widen_with_the_horizon(name):
    tree = load_fixture(name)
    later_rows = ROWS.assign(sold=ROWS["sold"] + pd.DateOffset(years=28))  # the same calendar
    assert np.array_equal(tree.predict_interval(later_rows), tree.predict_interval(ROWS))


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted(DIRECTORY.parent.glob("version[12]/*.json"))
        if "expected" not in path.name
    ],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_converted_file_round_trips_byte_for_byte(path, tmp_path):
    tree = load(path)
    tree.save(tmp_path / "first.json")
    loaded = load(tmp_path / "first.json")
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()
    assert loaded.model_.validation == tree.model_.validation
    assert loaded.to_text() == tree.to_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"calibrations": []}, "length >= 1"),
        ({"calibrations": [{"leaves": 1, "quantiles": [0, 1]}]}, "29 ascending quantiles"),
        ({"sizes": []}, "length >= 1"),
        ({"latest": {"column": "sold", "rows": 0, "baseline": 1}}, r"latest\.rows"),
        ({"random": {}}, "unknown field `random`"),
    ],
)
def test_damaged_validation_results_are_rejected(change, message, tmp_path):
    document = json.loads((DIRECTORY / "calendar.json").read_text())
    document["validation"] |= change
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model.json")
