import numpy as np
import pandas as pd
import pytest
from dependent_rows import compute_rmse, compute_widths, find_covered_rows, make_customers
from hypothesis import given, settings
from hypothesis import strategies as st

import vartree
from vartree import RegressionTree
from vartree.training.scenarios import group_detection

pytestmark = pytest.mark.filterwarnings("ignore:.*has an unseen category")


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.parametrize(("dropped", "column"), [([], "customer"), (["customer"], "income")])
@pytest.mark.slow
def test_each_row_gets_the_error_and_interval_of_its_case(dropped, column, leaves):
    X, y = make_customers()
    options = {"leaves": "linear", "max_terms": 30} if leaves == "linear" else {}
    tree = RegressionTree(**options).fit(X.drop(columns=dropped), y)
    scores = tree.validation_scores_
    assert list(scores) == ["new_group", "random"]
    assert scores["new_group"]["column"] == column
    for name, rows in (
        ("new_group", make_customers(first_id=1000)),
        ("random", make_customers(seed=1)),
    ):
        # A fold has fewer rows of each customer than the final tree, so it errs on the high side.
        assert 0.8 < scores[name]["rmse"] / compute_rmse(tree, *rows) < 1.5
        assert 0.84 < find_covered_rows(tree, *rows).mean() < 0.97


@pytest.mark.parametrize(("value_count", "is_panel"), [(8, True), (12, False), (4, False)])
def test_few_groups_are_found_in_a_panel_unless_they_may_be_seasons(value_count, is_panel):
    rng = np.random.default_rng(0)
    years, units = np.divmod(np.arange(25 * value_count), value_count)
    y = rng.normal(0, 10, value_count)[units] + rng.normal(size=len(units))
    tree = RegressionTree().fit(pd.DataFrame({"unit": units, "year": 1990 + years}), y)
    assert ("new_group" in tree.validation_scores_) == is_panel


@pytest.mark.parametrize("is_smooth", [False, True])
def test_few_groups_are_found_without_a_date_unless_they_form_a_grid(is_smooth):
    rng = np.random.default_rng(0)
    subjects, days = np.divmod(np.arange(14 * 10), 10)
    effects = np.linspace(-20, 20, 14) if is_smooth else rng.normal(0, 10, 14)
    y = effects[subjects] + 2 * days + rng.normal(size=len(days))
    tree = RegressionTree().fit(pd.DataFrame({"day": days, "subject": 300 + subjects}), y)
    columns = [score["column"] for score in tree.validation_scores_.values()]
    assert ("subject" in columns) != is_smooth
    assert "day" not in columns


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_groups_are_found_if_only_two_coarse_columns_mark_them(seed):
    rng = np.random.default_rng(seed)
    customers = np.repeat(np.arange(300), 10)
    traits = {"age": rng.integers(20, 80, 300), "income": rng.normal(50, 10, 300).round()}
    X = pd.DataFrame(traits).iloc[customers].assign(x=rng.random(len(customers)))
    y = rng.normal(0, 10, 300)[customers] + rng.normal(0, 3, len(customers))
    assert RegressionTree().fit(X, y).validation_scores_["new_group"]["rmse"] > 10


def test_hours_are_no_groups():
    rng = np.random.default_rng(0)
    days, hours = np.divmod(np.arange(24 * 40), 24)
    X = pd.DataFrame(
        {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "hour": hours}
    )
    y = 10 * np.sin(hours / 2.5) + 10 * (hours == 8) + rng.normal(size=len(X))
    assert "new_group" not in RegressionTree().fit(X, y).validation_scores_


def test_finding_a_group_column_does_not_change_the_tree(monkeypatch):
    X, y = make_customers()
    tree = RegressionTree().fit(X, y)
    monkeypatch.setattr(group_detection, "find_group_candidate", lambda *_: None)
    undetected = RegressionTree().fit(X, y)
    assert list(undetected.validation_scores_) == ["random"]
    assert np.array_equal(tree.predict(X), undetected.predict(X))


def test_summary_leads_with_the_harder_case_and_its_flag():
    text = RegressionTree().fit(*make_customers()).to_text()
    assert (
        text.index("a new customer")
        < text.index("--group customer")
        < text.index("a known customer")
    )


@pytest.mark.slow
def test_identifiers_past_the_training_range_are_covered():
    coverages = []
    for first_id in (1, 2, 3):
        X, y = make_customers(first_id=first_id)
        new_X, new_y = make_customers(first_id=1000 + first_id)
        X, new_X = (
            rows.assign(customer=rows["customer"].str[1:].astype(int)) for rows in (X, new_X)
        )
        coverages.append(find_covered_rows(RegressionTree().fit(X, y), new_X, new_y).mean())
    assert min(coverages) > 0.84


def test_known_groups_survive_saving_without_their_names(tmp_path):
    X, y = make_customers()
    tree = RegressionTree(max_leaf_nodes=2, first_split="x").fit(X, y, groups=X["customer"])
    tree.save(tmp_path / "model.json")
    assert '"c17"' not in (tmp_path / "model.json").read_text()
    rows = pd.concat([X, make_customers(first_id=1000)[0]])
    loaded = vartree.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_interval(rows), tree.predict_interval(rows))


def test_rows_without_the_group_column_count_as_new():
    X, y = make_customers()
    tree = RegressionTree().fit(X[["age", "x"]], y, groups=X["customer"])
    assert tree.validation_scores_["new_group"]["column"] == "customer"
    assert compute_widths(tree, X).mean() > 0.85 * 3.29 * 8


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from([100, 400, 1500]))
@pytest.mark.slow
def test_independent_rows_get_one_error(seed, row_count):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count),
            "rounded": rng.normal(size=row_count).round(1),
            "store": rng.integers(0, 25, row_count).astype(str).astype(object) + "s",
        }
    )
    y = 0.2 * X["age"] + 3 * np.sin(2 * X["rounded"]) + rng.normal(0, 2, row_count)
    assert list(RegressionTree().fit(X, y).validation_scores_) == ["random"]
