"""The Calculator sheet, recalculated in LibreOffice and compared with the estimator."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_cases import (
    fit_with_missing_codes,
    get_example,
    get_linear_example,
    get_trips_example,
)
from interval_cases import (
    INTERVAL_CASES,
    fit_interval_case,
    make_new_rows,
    make_sales_table,
    randomize_scenarios,
)
from model_variants import MODEL_VARIANTS, fit_variant, make_policy_table
from spreadsheets import read_calculator, recalculate_workbooks

from vartree import DataWarning, RegressionTree, load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Column :vartree.DataWarning")]
FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"
RESULT_NAMES = ["prediction", "lower", "upper"]
LEAF_KINDS = ["mean", "linear"]
AMBIGUOUS_LEVELS = [
    "ab",
    "AB",
    "a*",
    "a?",
    "~*",
    "*",
    "=1+1",
    '"',
    "007",
    "7",
    "TRUE",
    "",
    " ",
    ">1",
]
MAX_ROW_COUNT = 100


def sample_rows(rows):
    """Limit the row count, and drop the fractions of a millisecond, which cells lack."""
    rows = rows.sample(min(len(rows), MAX_ROW_COUNT), random_state=0)
    for name in rows.select_dtypes(["datetime", "datetimetz"]):
        rows[name] = rows[name].dt.floor("ms").mask(~rows[name].dt.year.between(1901, 9998))
    return rows


def make_interval_case(case, leaves):
    known_customer_rows = make_sales_table(30)[0].astype({"grade": "str"})
    rows = pd.concat([make_new_rows(80), known_customer_rows], ignore_index=True)
    rows.loc[2, "day"] += pd.Timedelta(1, "s")
    return fit_interval_case(case, leaves), sample_rows(rows)


def make_random_calibration_case(seed, leaves):
    tree, rows = make_interval_case("later counts", leaves)
    return randomize_scenarios(tree, seed), rows


def make_variant_case(variant):
    rows = make_policy_table(60, seed=1)[0].astype({"grade": "str"})
    rows.loc[::5, "town"] = "new"
    rows.loc[::7, "size"] = np.nan
    return fit_variant(variant), rows


def make_boundary_case(get_tree_and_rows, *arguments):
    tree, rows = get_tree_and_rows(*arguments)[:2]
    return tree, sample_rows(rows)


def make_ambiguous_level_case(leaves):
    rng = np.random.default_rng(0)
    codes = np.arange(60 * len(AMBIGUOUS_LEVELS)) % len(AMBIGUOUS_LEVELS)
    X = pd.DataFrame({'=1+1 "*" {0}': np.array(AMBIGUOUS_LEVELS)[codes]})
    X["prediction"] = rng.random(len(X))
    y = 10 * codes + 30 * X.prediction + rng.normal(size=len(X))
    levels = [*AMBIGUOUS_LEVELS, "Ab", "a~*", "?", "ab ", "07", "true", None]
    rows = pd.DataFrame({X.columns[0]: levels, "prediction": 0.5})
    return RegressionTree(leaves=leaves).fit(X, y), rows


def make_rounded_threshold_case(leaves):
    """Thresholds and steps lie at multiples of 0.1, and the rows one double to either side."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 2000)})
    y = np.ceil(X.x * 5) + rng.normal(0, 0.05, len(X))
    tree = RegressionTree(leaves=leaves, round_to={"x": 0.1}).fit(X, y)
    values = np.arange(-10, 11) / 10
    values = values[values != 0]
    neighbors = [np.nextafter(values, -2), values, np.nextafter(values, 2), [0, np.inf, -np.inf]]
    return tree, pd.DataFrame({"x": np.concatenate(neighbors)})


def make_older_file_case(version, name):
    rows = pd.read_csv(FIXTURE_DIRECTORY / version / "rows.csv")
    return load(FIXTURE_DIRECTORY / version / f"{name}.json"), rows[:MAX_ROW_COUNT]


MEAN_EXAMPLES = [
    "numeric categories multiway",
    "no missing values",
    "special characters",
    "one leaf",
]
LINEAR_EXAMPLES = [
    "many leaves",
    "log_link",
    "hinges",
    "version 1",
    "clip bounds",
    "special characters",
    "numeric categories",
    "no terms",
]
CASE_GROUPS = {
    **{
        f"intervals, {leaves}": {
            **{case: partial(make_interval_case, case, leaves) for case in INTERVAL_CASES},
            **{seed: partial(make_random_calibration_case, seed, leaves) for seed in range(6)},
        }
        for leaves in LEAF_KINDS
    },
    "criteria": {variant: partial(make_variant_case, variant) for variant in MODEL_VARIANTS},
    "mean boundaries": {
        name: partial(make_boundary_case, get_example, name) for name in MEAN_EXAMPLES
    },
    "linear boundaries": {
        name: partial(make_boundary_case, get_linear_example, name) for name in LINEAR_EXAMPLES
    },
    "calendar": {
        (variant, timezone): partial(make_boundary_case, get_trips_example, variant, timezone)
        for variant, timezone in [("mean", None), ("multiway", "+05:30"), ("linear", None)]
    },
    **{
        f"values, {leaves}": {
            "levels": partial(make_ambiguous_level_case, leaves),
            "thresholds": partial(make_rounded_threshold_case, leaves),
            "missing codes": partial(make_boundary_case, fit_with_missing_codes, leaves),
        }
        for leaves in LEAF_KINDS
    },
    "older files": {
        name: partial(make_older_file_case, version, name)
        for version, name in [
            ("version1", "pruned"),
            ("version1", "two-formulas"),
            ("version2", "time-ordered"),
            ("version2", "linear-split"),
        ]
    },
}


def compute_expected_results(tree, rows):
    """Return the prediction and the bounds, which are NaN without intervals; (row_count, 3)."""
    bounds = np.full((len(rows), 2), np.nan)
    if tree.model_.validation:
        bounds = tree.predict_interval(rows)
    return np.column_stack([tree.predict(rows), bounds])


def assert_same_columns(calculated, stored, tolerance, label):
    """Compare every formula's result with the one that the export stored, if it stored one."""
    for name in stored:
        is_stored = stored[name].notna()
        expected = [
            pytest.approx(value, 1e-9, tolerance) if type(value) in (int, float) else value
            for value in stored[name][is_stored]
        ]
        if any(type(value) in (int, float) for value in stored[name]):
            assert calculated[name][is_stored].tolist() == expected, (label, name)


@pytest.mark.parametrize("group", CASE_GROUPS)
def test_formulas_and_stored_results_match_the_estimator(group, tmp_path):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        cases = {name: make_case() for name, make_case in CASE_GROUPS[group].items()}
    paths = []
    for index, (tree, rows) in enumerate(cases.values()):
        paths += [tmp_path / f"{index}.xlsx", tmp_path / f"{index}-reference.xlsx"]
        tree.to_excel(paths[-2], rows)
        tree.to_excel(paths[-1])
    recalculated_paths = recalculate_workbooks(paths, tmp_path)
    for index, (name, (tree, rows)) in enumerate(cases.items()):
        tolerance = 1e-10 * tree.model_.tree.target_scale
        stored, calculated, stored_reference, calculated_reference = (
            read_calculator(candidates[2 * index + offset])
            for offset in (0, 1)
            for candidates in (paths, recalculated_paths)
        )
        assert_same_columns(calculated, stored, tolerance, name)
        assert_same_columns(calculated_reference, stored_reference, tolerance, name)
        assert len(stored_reference) == 1
        assert calculated.leaf.tolist() == tree.apply(rows).tolist(), name
        expected = compute_expected_results(tree, rows)
        for sheet in (stored, calculated):
            actual = sheet[RESULT_NAMES].to_numpy(float)
            np.testing.assert_allclose(actual, expected, 1e-9, tolerance, err_msg=str(name))
