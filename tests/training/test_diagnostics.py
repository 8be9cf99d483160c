"""The columns that a default fit excludes, and the data problems that it reports."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from tree_helpers import make_shop_table

from vartree import DataWarning, InputError, RegressionTree, load, read_table


def make_sales_table(row_count=400):
    """Return a table that is sorted by its target, so that row numbers leak the target."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"area": rng.uniform(40, 200, row_count).round(1), "age": rng.integers(0, 50, row_count)}
    )
    table["price"] = (table["area"] * rng.lognormal(7, 0.3, row_count)).round()
    return table.sort_values("price", ignore_index=True)


SALES = make_sales_table()
X, Y = SALES[["area", "age"]], SALES["price"]
TIMESTAMPS = pd.Series(pd.date_range("2023-01-01", periods=len(X), freq="7h"))
HOURS = TIMESTAMPS.dt.hour


def get_used_columns(tree):
    return {tree.model_.columns[index].name for index in tree.model_.tree.used_columns}


def write_sales_with_index(index_name):
    """Write `SALES` so that its index is read as the column `index_name`, and return the path."""
    match index_name:
        case "__index_level_0__":
            SALES.to_parquet("t.parquet", index=True)
            return "t.parquet"
        case "id":
            SALES.rename_axis("id").to_parquet("t.parquet", index=True)
            return "t.parquet"
        case "column 1":
            SALES.to_csv("t.csv")
            return "t.csv"
        case _:
            SALES.to_csv("t.csv", index_label=index_name)
            return "t.csv"


def test_clean_table_gives_no_warning_and_excludes_no_column():
    with warnings.catch_warnings(action="error"):
        for table, target in ((SALES, "price"), (make_shop_table(2000), "y")):
            tree = RegressionTree().fit(table, table[target])
            tree.predict(table)
            assert "Excluded" not in tree.to_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["column 1", "Unnamed: 0", "rownames", "__index_level_0__", "id"])
def test_saved_index_is_excluded_unless_listed_in_features(vartree, name):
    path = write_sales_with_index(name)
    expected = RegressionTree().fit(X, Y).predict(X)
    output = vartree("fit", path, "--target", "price", "-o", "m.json").out
    assert f"row names: {name}." in output
    assert load("m.json").model_.settings.row_id_columns == (name,)
    assert np.array_equal(load("m.json").predict(X), expected)
    vartree("steps", path, "--target", "price", "--model", "m.json", "--node", "0")

    table = read_table(path)
    assert np.array_equal(RegressionTree().fit(table, table.select(["price"])).predict(X), expected)

    vartree("fit", path, "--target", "price", "--features", f"{name},area", "-o", "m.json")
    assert name in get_used_columns(load("m.json"))


@pytest.mark.parametrize("prune", ["auto", None])
@pytest.mark.parametrize(
    ("name", "read_file"),
    [("column 1", pd.read_csv), ("column 1", pl.read_csv), ("id", pq.read_table)],
)
def test_saved_index_from_other_readers_is_excluded(name, read_file, prune, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = RegressionTree(prune=prune).fit(read_file(write_sales_with_index(name)), Y)
    assert get_used_columns(tree) <= {"area", "age"}
    assert len(tree.feature_importances_) == 3


def test_saved_date_index_is_a_feature(vartree):
    SALES.set_axis(pd.date_range("2024-01-01", periods=len(SALES))).to_csv("t.csv")
    vartree("fit", "t.csv", "--target", "price", "-o", "m.json")
    assert "column 1" in get_used_columns(load("m.json"))


@pytest.mark.parametrize("prune", ["auto", None])
@pytest.mark.parametrize("sample_fraction", [1, 0.6])
def test_used_column_of_row_numbers_is_reported(prune, sample_fraction):
    table = SALES.assign(order=SALES.index + 5001).sample(frac=sample_fraction, random_state=0)
    with pytest.warns(DataWarning) as records:
        tree = RegressionTree(prune=prune).fit(table, table["price"])
    assert str(records[0].message).startswith("order is a row index")
    assert records[0].filename == __file__
    assert tree.model_.diagnostics.row_index_columns == ("order",)


def test_column_with_the_target_name_is_never_a_feature():
    with pytest.warns(DataWarning, match="column price"):
        tree = RegressionTree().fit(SALES, np.log(Y))
    assert list(tree.feature_names_in_) == ["area", "age"]
    assert tree.model_.diagnostics.has_target_name_conflict
    with pytest.raises(InputError, match="rename the target"):
        RegressionTree().fit(SALES[["price"]], np.log(Y))


@pytest.mark.parametrize(
    "transformed_target", [Y * 1.2, np.log(Y), 1 / Y, Y.round(-3), pd.qcut(Y, 20).astype(str)]
)
@pytest.mark.slow
def test_transformed_target_is_reported_as_leakage(transformed_target, tmp_path):
    with pytest.warns(DataWarning, match=r"gross .* price"):
        RegressionTree().fit(X.assign(gross=transformed_target), Y).save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.model_.diagnostics.leakage_columns == ("gross",)
    assert "Possible target leakage: gross predicts price" in loaded.to_text()


def test_equal_width_bins_of_a_skewed_target_are_leakage():
    y = np.random.default_rng(2).lognormal(0, 1.2, len(X))
    bins = pd.cut(y, 60).astype(str)
    assert pd.Series(y).groupby(bins).transform("mean").corr(pd.Series(y), "spearman") < 0.995
    with pytest.warns(DataWarning):
        tree = RegressionTree().fit(X.assign(band=bins), y)
    assert tree.model_.diagnostics.leakage_columns == ("band",)


@pytest.mark.parametrize(
    ("feature", "signal"),
    [
        pytest.param(TIMESTAMPS, 100 * HOURS.between(9, 17), id="opening hours"),
        pytest.param(TIMESTAMPS, 100 * np.sin(HOURS / 24 * 2 * np.pi), id="daily cycle"),
        pytest.param(TIMESTAMPS, np.arange(len(X)) / 4, id="trend"),
        pytest.param("shop " + (HOURS % 6).astype(str), 100 * (HOURS % 6 > 2), id="two groups"),
    ],
)
def test_strong_seasonal_or_group_effect_is_not_leakage(feature, signal):
    y = np.asarray(signal) + np.random.default_rng(3).normal(size=len(X))
    features = X.assign(feature=feature)
    tree = RegressionTree().fit(features, y)
    assert tree.score(features, y) > 0.995
    assert tree.model_.diagnostics.leakage_columns == ()


@pytest.mark.parametrize("y", [HOURS, (pd.Timestamp("2024") - TIMESTAMPS).dt.days])
def test_target_computed_from_a_date_is_leakage(y):
    with pytest.warns(DataWarning, match="Possible target leakage: .*start"):
        RegressionTree().fit(X.assign(start=TIMESTAMPS), y.to_numpy())


def test_outliers_are_reported_with_their_lines_but_not_saved(vartree):
    table = SALES.copy()
    table.loc[[100, 300], "price"] = [12_345_678, 23_456_789]
    table.to_csv("t.csv", index=False)
    output = vartree("fit", "t.csv", "--target", "price", "-o", "m.json", "--report", "r.html").out
    assert "of price: 23,456,789 in line 302; 12,345,678 in line 102." in output
    assert "No split beats" not in output
    for saved_text in (vartree("show", "m.json").out, Path("r.html").read_text("utf-8")):
        assert "2 rows hold 99" in saved_text
        assert "23,456,789" not in saved_text
    with pytest.warns(DataWarning, match="23,456,789 in row 301"):
        RegressionTree().fit(table, table["price"])


def test_outlier_with_exposure_is_reported_as_a_rounded_rate():
    y = Y.mask(Y.index == 9, 1e8)
    exposure = pd.Series(3.0, X.index, name="years")
    with pytest.warns(DataWarning, match="of price per years: 33,333,333 in row 10"):
        RegressionTree().fit(X, y, exposure=exposure)


def test_non_numeric_value_in_a_numeric_column_is_reported():
    features = X.assign(age=X["age"].astype(str).mask(X.index == 7, "?"))
    with pytest.warns(DataWarning, match=r'age .*"\?"'):
        tree = RegressionTree().fit(features, Y)
    assert tree.model_.diagnostics.non_numeric_values == {"age": "?"}
    with warnings.catch_warnings(action="error"):
        RegressionTree(categorical_features=["age"]).fit(features, Y)


@pytest.mark.parametrize("extra_categories", [["02134"], ["02134", "00501", "unknown"]])
def test_zero_padded_code_is_not_reported_as_non_numeric(extra_categories):
    categories = [*map(str, range(30301, 30309)), *extra_categories]
    tree = RegressionTree().fit(X.assign(postal_code=np.resize(categories, len(X))), Y)
    assert tree.model_.diagnostics.non_numeric_values == {}


def test_index_in_a_different_order_is_reported():
    shuffled_y = Y.sample(frac=1, random_state=0)
    with pytest.warns(DataWarning, match="X and y .*index"):
        tree = RegressionTree().fit(X, shuffled_y)
    with pytest.warns(DataWarning, match="X and sample_weight"):
        tree.score(X, Y, shuffled_y)
    with warnings.catch_warnings(action="error"):
        RegressionTree().fit(X, Y.set_axis(Y.index + 1000))


@pytest.mark.parametrize("has_exposure", [False, True])
@pytest.mark.parametrize(
    ("target_name", "is_count"),
    [("claims", True), ("visits", True), ("cost", False), ("price", False), ("token", False)],
)
@pytest.mark.slow
def test_only_count_targets_are_reported_as_counts(target_name, is_count, has_exposure):
    rng = np.random.default_rng(1)
    years = rng.uniform(0.5, 3, len(X))
    prices = rng.lognormal(11, 0.7, len(X)).round(-2)
    prices[rng.random(len(X)) >= 0.7] = 0
    targets = {
        "claims": rng.poisson(0.4 * years),
        "visits": rng.negative_binomial(1, 0.05, len(X)),
        "cost": rng.gamma(2, 300 * years).round(2),
        "price": prices,
        "token": np.concatenate([[1, 2], prices[2:]]),
    }
    tree = RegressionTree().fit(X, targets[target_name], exposure=years if has_exposure else None)
    assert ("y is a count" in tree.to_text()) == is_count
