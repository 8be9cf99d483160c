"""Saving and loading a model file."""

import json
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_cases import ignore_unseen_value_warnings

import vartree
from vartree import InputError, ModelFileError
from vartree.model import persistence
from vartree.model.file_writer import encode_model
from vartree.model.persistence import load_model, save_model
from vartree.model.tree import Tree

FIXTURE_PATH = Path(__file__).parents[1] / "fixtures" / "model-v1.json"
FIXTURE_BYTES = FIXTURE_PATH.read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def fit_tree(X, y, weights=None, **params):
    return vartree.RegressionTree(prune=None, **params).fit(X, y, sample_weight=weights)


def assert_same_tree(expected, actual):
    assert actual.net_effects == expected.net_effects
    for field in fields(Tree)[:-1]:
        expected_array = getattr(expected, field.name)
        actual_array = getattr(actual, field.name)
        assert actual_array.dtype == expected_array.dtype, field.name
        assert actual_array.tobytes() == expected_array.tobytes(), field.name


@ignore_unseen_value_warnings
def test_version_1_predicts_as_recorded():
    rows = pd.read_csv(FIXTURE_PATH.with_name("model-v1-predictions.csv"), parse_dates=["Sold"])
    assert vartree.load(FIXTURE_PATH).predict(rows).tolist() == rows["expected"].tolist()


def test_saving_reproduces_the_fixture(path):
    save_model(load_model(FIXTURE_PATH), path)
    expected = json.loads(FIXTURE_BYTES)
    expected["settings"] |= {  # the defaults of settings that version 1 lacks
        "leaves": "mean",
        "row_names": [],
        "date_parts": "auto",
        "quantile": 0.5,
        "max_terms": None,
        "link": "auto",
        "first_split": None,
        "required_features": [],
        "time_column": None,
        "continues_trends": True,
    }
    expected |= {"version": 3, "sign": 0, "findings": {}}
    for node in expected["nodes"]:
        node.pop("margin", None)
    assert json.loads(path.read_bytes()) == expected
    assert len(path.read_bytes().splitlines()) == len(FIXTURE_BYTES.splitlines()) + 2


@pytest.mark.parametrize("split", ["binary", "multiway"])
@pytest.mark.parametrize("seed", range(4))
def test_round_trip_is_bit_identical(path, split, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.choice([-np.inf, np.inf, np.nan, 1e308, *rng.normal(size=6)], 200),
            "town": rng.choice(["a", "é", '"', "", None], 200),
            "flag": rng.random(200) < 0.5,
            "day": np.datetime64("2024-01-01") + rng.integers(0, 5, 200),
        }
    )
    y = rng.normal(size=200) * 10.0 ** (100 * seed - 150)
    tree = fit_tree(X, y, rng.random(200) if seed % 2 else None, categorical_split=split)
    tree.save(path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    loaded = vartree.load(path)
    assert_same_tree(tree.model_.tree, loaded.model_.tree)
    assert loaded.model_.settings == tree.model_.settings
    assert loaded.predict(X).tobytes() == tree.predict(X).tobytes()


def test_categories_that_no_split_routes_are_not_saved(path):
    X = pd.DataFrame(
        {
            "age": [1, 1, 9, 9, 9],
            "town": ["Aside", "Away", "Bath", "Cork", "Cork"],
            "name": [f"secret{index}" for index in range(5)],
        }
    )
    tree = fit_tree(X, [0, 0, 100, 110, 110])
    tree.save(path)
    columns = json.loads(path.read_bytes())["columns"]
    assert [column.get("labels") for column in columns] == [None, ["Bath", "Cork"], None]
    assert b"secret" not in path.read_bytes()
    assert vartree.load(path).predict(X.assign(age=9)).tolist() == [110, 110, 100, 110, 110]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is a row index:vartree.DataWarning")
def test_a_tree_2000_levels_deep_grows_prints_saves_and_loads(path):
    X = np.arange(2001.0)[:, None]
    tree = fit_tree(X, np.arange(2001) % 2)  # each best split separates one row at an end
    assert tree.get_depth() == 2000
    tree.save(path)
    loaded = vartree.load(path)
    assert_same_tree(tree.model_.tree, loaded.model_.tree)
    assert loaded.predict(X).tolist() == (np.arange(2001) % 2).tolist()
    text = loaded.to_text()
    assert "[depth 2000, under node" in text
    assert max(map(len, text.splitlines())) < 120


@pytest.mark.filterwarnings("ignore:min_coef_variation:vartree.DataWarning")
def test_a_single_leaf_round_trips(path):
    fit_tree([[1], [2]], [3, 5], min_coef_variation=1.0).save(path)
    assert vartree.load(path).predict([[7]]).tolist() == [4]


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    model = load_model(FIXTURE_PATH)
    path.write_bytes(b"old")
    with pytest.raises(InputError, match="not valid Unicode"):
        save_model(replace(model, target="\udc80"), path)
    with pytest.raises(InputError, match="overflowed"):
        save_model(replace(model, tree=replace(model.tree, sd=model.tree.sd + np.inf)), path)
    monkeypatch.setattr(persistence, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="would exceed"):
        save_model(model, path)
    assert path.read_bytes() == b"old"


def test_an_oversized_file_is_rejected(monkeypatch):
    monkeypatch.setattr(persistence, "MAX_FILE_BYTES", len(FIXTURE_BYTES) - 1)
    with pytest.raises(ModelFileError, match="larger than"):
        load_model(FIXTURE_PATH)


@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_equal_models_are_written_as_the_same_bytes(leaves, path):
    x = np.linspace(0, 9, 60)
    model = fit_tree(x[:, None], 2 * x + np.sin(x * 99), leaves=leaves, max_leaf_nodes=2).model_
    save_model(model, path)
    # Unpickling gives each float and string a new identity.
    for copy in (load_model(path), pickle.loads(pickle.dumps(model))):
        assert encode_model(copy) == path.read_bytes()
    assert "outlier_share" not in path.read_text()
