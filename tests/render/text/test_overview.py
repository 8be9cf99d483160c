"""The one-screen overview that `vartree fit` prints."""

import re

import numpy as np
import pandas as pd
import pytest
from render_cases import PENGUINS_PATH, fit_unpruned
from rich.cells import cell_len

from vartree import DataWarning, RegressionTree, load
from vartree.render.text.tree_text import format_overview

PENGUIN_ARGUMENTS = (PENGUINS_PATH, "--target", "body_mass_g")


@pytest.fixture(scope="module")
def homes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": rng.integers(400, 4000, 3000),
            "built": rng.integers(1900, 2020, 3000),
            "pool": rng.integers(0, 2, 3000),
            "town": rng.choice([f"東京の町 number {index}" for index in range(28)], 3000),
        }
    )
    X.loc[7, "built"] = 2207
    y = 60 * X.area + 900 * X.built + 50_000 * X.pool + 5_000 * X.town.str[-1].astype(int)
    return X, (y + rng.normal(size=3000) * 3000).rename("price")


def assert_fits_screen(text):
    lines = text.splitlines()
    assert len(lines) <= 60
    assert max(map(cell_len, lines)) <= 100


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* was read as categories:vartree.DataWarning")
@pytest.mark.parametrize("long_names", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"prune": None},
        {"categorical_split": "multiway", "first_split": 3, "max_depth": 2},
        {"leaves": "linear"},
        {"criterion": "gamma", "monotonic_cst": {0: 1}},
    ],
    ids=str,
)
def test_overview_fits_one_screen(homes, params, long_names):
    X, y = homes
    if long_names:
        # Each of these columns has a non-numeric value, and so adds a warning to the footer.
        values = ["?", *map(str, range(2999))]
        mixed_columns = pd.DataFrame({f"c{index}": values for index in range(40)})
        X = X.add_suffix(" long" * 40).join(mixed_columns)
        y = y.rename("price " * 40)
    model = RegressionTree(**params).fit(X, y, np.arange(3000) % 3 + 1e6).model_
    extra_sentence = "A sentence on the test rows."
    text = format_overview(model, [extra_sentence])
    assert_fits_screen(text)
    assert extra_sentence in text


def test_overview_states_the_error_and_accounts_for_every_leaf(homes):
    X, y = homes
    tree = RegressionTree().fit(X, y)
    text = format_overview(tree.model_)
    (current_row,) = (row for row in tree.pruning_table_ if row["this_tree"])
    pattern = r"On new rows[^:]*: RMSE ([\d,]+) .*?against RMSE ([\d,]+) for"
    error, baseline_error = re.search(pattern, " ".join(text.split())).groups()
    assert float(error.replace(",", "")) == pytest.approx(current_row["cv_rmse"], rel=0.005)
    assert float(baseline_error.replace(",", "")) == pytest.approx(y.std(), rel=0.01)
    assert f"Most important columns: area {tree.feature_importances_[0]:.0%}," in text
    collapsed_count = sum(map(int, re.findall(r"  \((\d+) leaves\)", text)))
    assert collapsed_count + text.count("─●") == tree.get_n_leaves()
    assert "5 folds, repeated twice" in text


def test_number_styles_are_preserved_by_saving(homes, tmp_path):
    fit_unpruned(*homes, max_depth=6).save(tmp_path / "model.json")
    tree = load(tmp_path / "model.json")
    for text in (tree.to_text(), str(tree.rules()), tree.to_dot(), str(tree.steps(*homes))):
        assert re.search(r"area [≤>] \d,\d{3}", text)
        assert re.search(r"built [≤>] 19\d\d", text)
        assert re.search(r"\b1,9\d\d,\d{3}", text)
        assert "pool = 0" in text
        assert not re.search(r"built [≤>] \d,|pool [≤>]", text)
    assert "*" not in tree.to_text()


def test_long_category_list_moves_to_a_footnote(homes):
    X, y = homes
    text = fit_unpruned(X[["town"]], y, max_depth=1).to_text()
    assert_fits_screen(text)
    assert "more}" in text
    footnotes = " ".join(text.split("\nnode 1: ")[1].split())
    listed_towns = set(re.findall(r"東京の町 number \d+", footnotes))
    assert listed_towns == set(X.town) or "not in" in footnotes


@pytest.mark.slow
def test_suggested_flags_reproduce_their_size_and_score(vartree, homes):
    X, y = homes
    X.join(y).to_csv("homes.csv", index=False)
    fit_arguments = ("fit", "homes.csv", "--target", "price")
    overview = vartree(*fit_arguments, "-o", "model.json").out
    suggestions = re.findall(r"^ +(\d+) +\S+ +(\S+) +--prune (\S+)$", overview, re.MULTILINE)
    leaf_counts = [int(leaf_count) for leaf_count, _, _ in suggestions]
    assert leaf_counts == pytest.approx([4, 8, 16, 32], abs=1)
    for leaf_count, r2, alpha in suggestions:
        text = vartree(*fit_arguments, "--prune", alpha).out
        assert text.startswith(f"Tree for price: {leaf_count} leaves")
        assert f"R² {r2} (" in text
    assert_fits_screen(overview)
    assert vartree(*fit_arguments, "--all").out == vartree("show", "model.json").out != overview


@pytest.mark.slow
def test_small_tree_is_printed_in_full(vartree):
    text = vartree("fit", *PENGUIN_ARGUMENTS).out
    assert text == vartree("fit", *PENGUIN_ARGUMENTS, "--all").out
    assert "(5 folds, repeated 4 times)" in text
    assert "(20 folds)" in vartree("fit", *PENGUIN_ARGUMENTS, "--cv", 20).out


def test_min_coef_variation_above_one_causes_a_warning(vartree):
    with pytest.warns(DataWarning, match=r"min_coef_variation.* 10%"):
        RegressionTree(min_coef_variation=10).fit([[1], [2], [3]], [1, 2, 9])
    assert "1 leaf" in vartree("fit", *PENGUIN_ARGUMENTS, "--min-coef-variation", "1000%").out
