"""Tables, models and helpers that the tests of `inspection` and `render` share."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from vartree import RegressionTree
from vartree.model.calibration import CALIBRATION_PROBABILITIES, IntervalCalibration
from vartree.model.scenarios import GroupScenario, HeldOutErrors
from vartree.model.validation import SubtreeScore, ValidationResult

PENGUINS_PATH = Path(__file__).parents[1] / "examples/penguins.csv"
VERSION_1_MODEL_PATH = Path(__file__).parent / "fixtures/model-v1.json"

ignore_unseen_value_warnings = pytest.mark.filterwarnings(
    "ignore:Column .* (has an unseen|none in training):vartree.DataWarning"
)
ignore_row_index_warning = pytest.mark.filterwarnings(
    "ignore:.* is a row index:vartree.DataWarning"
)

HOMES = pd.DataFrame({"Size": [1, 1, 3, 3], "Town": list("abab"), "Unused": 0})
HOME_PRICES = np.array([10, 20, 50, 80])

SPECIAL_CATEGORIES = [
    "$x$",
    "$\\frac$",
    "a\\b",
    "R&D <2y",
    "O'Brien",
    "</svg>",
    "Ærøskøbing",
    "東京都",
    "line\nbreak\x00",
    "Ministère de l'Éducation nationale, de la Jeunesse et des Sports",
]

SUBTREE_SCORES = (
    SubtreeScore(leaf_count=1, alpha=0.64, train_error=1, cv_error=1.44, cv_se=0.24),
    SubtreeScore(leaf_count=2, alpha=0.18, train_error=0.36, cv_error=0.49, cv_se=0.14),
    SubtreeScore(leaf_count=3, alpha=0, train_error=0.18, cv_error=0.36, cv_se=0.3),
)


def fit_unpruned(X, y, sample_weight=None, **params):
    return RegressionTree(prune=None, **params).fit(X, y, sample_weight)


def fit_model(columns, y, sample_weight=None, **params):
    """Return the `Model` of an unpruned tree on a dict of `columns`."""
    return fit_unpruned(pd.DataFrame(columns), y, sample_weight, **params).model_


def make_validated_model(leaf_count, rule="auto", scores=SUBTREE_SCORES, selected_size=None):
    """Return a model with the given validation `scores`, whose target has an SD of 10."""
    params = {"max_leaf_nodes": leaf_count} if leaf_count > 1 else {"min_samples_split": 9}
    model = fit_model({"zip": list("abcd"), "id": "x"}, [-14, -2, 2, 14], **params)
    errors = {score.size: HeldOutErrors(score.cv_error, score.cv_error, 0.5) for score in scores}
    calibration = IntervalCalibration(leaf_count, (CALIBRATION_PROBABILITIES,))
    new_group = GroupScenario(
        held_out_count=20, errors=errors, baseline=errors[1], calibrations=(calibration,)
    )
    validation = ValidationResult(
        rule, "grouped", 5, 20, scores, selected_size=selected_size, new_group=new_group
    )
    return replace(model, validation=validation)


def make_interaction_table():
    """Return three numeric columns, and a target that depends on all of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (300, 3)), columns=["a", "b", "c"])
    return X, (X.a.round() * X.b + 5 * X.c + rng.normal(size=300)).rename("y")


def make_sales_table(row_count=700, seed=0):
    """Return a table whose target needs a split, slopes, a category and a missing indicator."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(5, 30, row_count)
    age = rng.uniform(-40, 40, row_count)
    days = rng.integers(0, 900, row_count)
    town = rng.choice(list("abcd"), row_count)
    serial = 1e7 + rng.uniform(0, 50, row_count)
    is_missing = rng.random(row_count) < 0.1
    X = pd.DataFrame({"size": size, "age": age, "town": town, "noise": rng.random(row_count)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X["serial"] = np.where(is_missing, np.nan, serial)
    y = np.where(age > 10, 90, -30) * size + 8 * age + days + 400 * (town == "b") + 9 * serial
    y = y - 9e7 + 1500 + 500 * is_missing + rng.normal(0, 30, row_count)
    return X, pd.Series(y, name="price")


def make_out_of_range_sales():
    """Return new rows with missing values, unseen categories and values far out of range."""
    X, _ = make_sales_table(200, seed=1)
    X.loc[::3, "size"] *= 40
    X.loc[::4, "age"] *= 9
    X.loc[::5, "town"] = "new"
    X.loc[::7, "day"] += pd.Timedelta(days=5000)
    return X.mask(np.random.default_rng(2).random(X.shape) < 0.1)


@cache
def fit_sales_tree(link):
    tree = RegressionTree(leaves="linear", max_leaf_nodes=3, cv=3, link=link, date_parts=None)
    return tree.fit(*make_sales_table())


def fit_penguin_model(leaf_count):
    X = pd.read_csv(PENGUINS_PATH).dropna(subset="body_mass_g")
    y = X.pop("body_mass_g")
    return fit_model(X, y, max_leaf_nodes=leaf_count)


def fit_fourteen_slope_model(**params):
    X = np.random.default_rng(0).normal(size=(3000, 14))
    y = X @ np.arange(11.0, 25.0) + 30 * np.abs(X[:, :4]).sum(axis=1)
    columns = {f"measurement {index}": X[:, index] for index in range(14)}
    return fit_model(columns, y, leaves="linear", **params)


def fit_special_category_model():
    """Return a model with one ten-way split on `SPECIAL_CATEGORIES`."""
    return fit_model({"$a$": SPECIAL_CATEGORIES * 2}, np.arange(20.0), categorical_split="multiway")


def fit_chain_model():
    """Return a model with 40 leaves and depth 39."""
    return fit_model({"x": np.arange(40.0)}, np.arange(40) % 2)


def read_svg_text(path):
    """Return all text in the SVG file at `path`, with normalized whitespace."""
    text = " ".join(ElementTree.parse(path).getroot().itertext())
    return " ".join(text.split())
