"""The scenarios in a model file: round trips, and the validation of damaged fields."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from json_mutations import REMOVE, iter_key_paths, mutate_json

from vartree import InputError, ModelFileError, RegressionTree, load


def make_panel(seed=0):
    """Return X, y and the exposure for 40 shops, each with its own rate, over 20 weeks."""
    rng = np.random.default_rng(seed)
    shops, weeks = np.divmod(np.arange(800), 20)
    X = pd.DataFrame(
        {
            "shop": [f"shop {index}" for index in shops],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * weeks, "D"),
            "size": rng.uniform(0, 2, 800),
        }
    )
    exposure = rng.uniform(0.2, 2, 800)
    rate = rng.gamma(3, 1, 40)[shops] * X["size"] * (1 + weeks / 5)
    return X, rng.poisson(rate * exposure), exposure


X, Y, EXPOSURE = make_panel()
LATER_ROWS = X[::16].assign(day=pd.Timestamp("2024-08-05"))
NEW_ROWS = pd.concat([X[::16], LATER_ROWS, LATER_ROWS.assign(shop="new")])
pytestmark = pytest.mark.filterwarnings("ignore::vartree.DataWarning")  # the new shop


def fit_panel(leaves="mean"):
    tree = RegressionTree(criterion="poisson", leaves=leaves)
    return tree.fit(X, Y, exposure=EXPOSURE, groups=X["shop"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


@pytest.fixture(scope="module")
def content(path):
    fit_panel().save(path)
    return path.read_bytes()


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize("operation", ["fit", "prune", "refit"])
@pytest.mark.slow
def test_a_file_with_every_scenario_round_trips_byte_for_byte(leaves, operation, path):
    tree = fit_panel(leaves)
    if operation == "prune":
        tree = tree.pruned(2)
    if operation == "refit":
        new_X, new_y, exposure = make_panel(1)
        tree = tree.refit(new_X, new_y, exposure=exposure)
    assert list(tree.model_.validation.scenarios) == ["random", "future", "new_group"]
    tree.save(path)
    expected_content = path.read_bytes()
    loaded = load(path)
    loaded.save(path)
    assert path.read_bytes() == expected_content
    assert loaded.validation_scores_ == tree.validation_scores_
    assert np.array_equal(loaded.predict_interval(NEW_ROWS), tree.predict_interval(NEW_ROWS))


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (("mean_exposure",), 0, "mean_exposure"),
        (("random", "rows"), 0, "random.rows"),
        (("random", "baseline"), [1.0], "random.baseline"),
        (("random", "baseline", 0), -1, "random.baseline[0]"),
        (("random", "errors"), {"x": [1, 1, 1]}, "random.errors"),
        (("random", "last_time"), 0, "unknown field `last_time`"),
        (("random", "calibrations", 0, "quantiles", 0), [0, 1], "29 ascending quantiles"),
        (("random", "calibrations", 0, "quantiles", 0, 0), 1e9, "29 ascending quantiles"),
        (("random", "calibrations", 0, "quantiles"), [], "edge between each two bands"),
        (("random", "calibrations", 0, "band_edges"), [1] * 20, "edge between each two bands"),
        (("random", "calibrations", 0, "scale"), {"power": 2}, "scale.power"),
        (("future", "calibrations", 0, "scale"), {"doubling_horizon": 0}, "doubling_horizon"),
        (("future", "time_index"), 3, "a column that does not exist"),
        (("future", "time_index"), -1, "time_index"),
        (("future", "time_index"), 0, "must be a number or date column"),
        (("future", "time_unit"), "week", "time_unit"),
        (("future", "max_horizon"), -1, "max_horizon"),
        (("future", "correlations", 0, 0), 1.5, "correlations[0][0]"),
        (("new_group", "key_indices"), [0, 3], "a column that does not exist"),
        (("new_group", "key_hashes"), "AAAA", "4 bytes for each key"),
        (("new_group", "key_hashes"), "?", "key_hashes"),
        (("new_group", "calibrations"), [], "needs a calibration"),
    ],
)
def test_the_error_names_the_damaged_field(content, path, key_path, value, message):
    path.write_bytes(mutate_json(content, ("validation", *key_path), value))
    with pytest.raises(ModelFileError, match=re.escape(message)):
        load(path)


def test_validation_results_without_a_calibration_are_rejected(content, path):
    for name in ("random", "future", "new_group"):
        content = mutate_json(content, ("validation", name), REMOVE)
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="no scenario has a calibration"):
        load(path)


def list_scenario_key_paths(content):
    """Return the paths in the validation results, with only the last element of each list."""
    document = json.loads(content)

    def is_last_element(key_path):
        value = document
        for key in key_path:
            if isinstance(value, list) and key < len(value) - 1:
                return False
            value = value[key]
        return True

    key_paths = iter_key_paths(document["validation"], ("validation",))
    return [
        key_path
        for key_path in key_paths
        if key_path[1] != "sizes" and "errors" not in key_path[:-1] and is_last_element(key_path)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("value", [REMOVE, None, 0, 1, 1e308, 5e-324, [], {}])
@pytest.mark.filterwarnings("ignore:overflow encountered:RuntimeWarning")  # 1e308
def test_any_mutation_is_rejected_or_gives_a_usable_model(content, path, value):
    for key_path in list_scenario_key_paths(content):
        path.write_bytes(mutate_json(content, key_path, value))
        try:
            tree = load(path)
            bounds = tree.predict_interval(NEW_ROWS)
        except ModelFileError, InputError:
            continue
        predictions = tree.predict(NEW_ROWS)
        assert ((bounds[:, 0] <= predictions) & (predictions <= bounds[:, 1])).all(), key_path
        assert tree.to_text(), key_path


def test_times_at_both_ends_of_the_float_range_do_not_overflow():
    years = np.r_[-1e308, 1990 + np.arange(298) // 10, 1e308]
    features = pd.DataFrame({"year": years})
    tree = RegressionTree().fit(features, np.arange(300.0))
    assert tree.validation_scores_["future"]["column"] == "year"
    assert np.isfinite(tree.predict_interval(features)).all()
