"""A target that is a signed sum of a few columns is reported as leakage."""

import numpy as np
import pandas as pd
import pytest
from dask_helpers import fit_on_partitions
from tree_helpers import partition_frame

from vartree import DataWarning, RegressionTree, load
from vartree.data.encoding import prepare_dataset
from vartree.data.sum_leakage import find_target_sum

MESSAGE = "Possible target leakage: profit = revenue + grants - cost. "


def make_accounts_table(row_count=600):
    values = np.random.default_rng(0).uniform(0, 100, (row_count, 4)).round(2)
    table = pd.DataFrame(values, columns=["cost", "revenue", "staff", "grants"])
    return table.assign(profit=(table["revenue"] + table["grants"] - table["cost"]).round(2))


def make_sum_problem(rng, row_count, column_count):
    """Return correlated columns X, their signed sum y, and the signs by column index."""
    scales = 10 ** rng.uniform(1, 3, column_count)
    row_sizes = rng.lognormal(0, 0.7, (row_count, 1))
    X = row_sizes * scales * rng.lognormal(0, 0.5, (row_count, column_count))
    indices = rng.choice(column_count, rng.integers(2, 6), replace=False)
    signs = rng.choice([-1, 1], len(indices))
    return X, X[:, indices] @ signs, dict(zip(indices.tolist(), signs.tolist(), strict=True))


@pytest.mark.parametrize(("row_count", "column_count"), [(60, 6), (400, 30), (3000, 300)])
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_sum_is_found_despite_rounding_typos_and_collinear_columns(seed, row_count, column_count):
    rng = np.random.default_rng(seed)
    X, y, expected = make_sum_problem(rng, row_count, column_count)
    X[rng.random(X.shape) < 0.01] = np.nan
    X[rng.choice(row_count, row_count // 60), next(iter(expected))] *= 100
    y[rng.choice(row_count, row_count // 60)] *= 10
    first, second = X[:, list(expected)[:2]].T
    collinear_columns = [first * 1.2, second * 1000, first * rng.normal(1, 0.01, row_count)]
    X, y = np.column_stack([X, *collinear_columns]).round(2), y.round(2)
    assert find_target_sum(prepare_dataset(X, y)) == expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_noisy_or_weighted_sum_is_not_reported(seed):
    rng = np.random.default_rng(seed)
    X, y, signs = make_sum_problem(rng, 400, 10)
    noise = rng.normal(0, 0.01 * y.std(), len(y))
    for target in (y + noise, y + X[:, next(iter(signs))] / 2, 2 * y, X[:, 0]):
        assert find_target_sum(prepare_dataset(X.round(2), target.round(2))) == {}


@pytest.mark.parametrize("column_count", [5, 500])
def test_difference_of_columns_that_do_not_correlate_with_it(column_count):
    rng = np.random.default_rng(0)
    X = rng.integers(10**6, size=(1000, column_count))
    distance = rng.integers(1, 500, len(X))
    X[:, 3] = X[:, 1] + distance
    assert find_target_sum(prepare_dataset(X, distance)) == {1: -1, 3: 1}


def test_mostly_zero_columns_must_sum_to_the_nonzero_targets():
    rng = np.random.default_rng(0)
    X = rng.poisson(3, (3000, 6)) * (rng.random((3000, 6)) < 0.02)
    assert find_target_sum(prepare_dataset(X, X[:, 0] + X[:, 4])) == {0: 1, 4: 1}
    assert find_target_sum(prepare_dataset(X, rng.permutation(X[:, 0] + X[:, 4]))) == {}


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e308, 5e-324])
def test_extreme_values_in_another_column_are_harmless(value):
    table = make_accounts_table()
    y = table.pop("profit")
    table.loc[::2, "staff"] = value
    assert find_target_sum(prepare_dataset(table.assign(constant=value), y)) == {0: -1, 1: 1, 3: 1}


@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_equation_is_in_the_warning_and_the_saved_summary(leaves, tmp_path):
    table = make_accounts_table()
    with pytest.warns(DataWarning) as records:
        tree = RegressionTree(leaves=leaves).fit(table, table["profit"])
    assert any(MESSAGE in str(record.message) for record in records)
    tree.save(tmp_path / "model.json")
    assert MESSAGE in " ".join(load(tmp_path / "model.json").to_text().split())


@pytest.mark.slow
def test_equation_is_in_the_command_output_and_the_report(vartree, tmp_path):
    make_accounts_table().to_csv("accounts.csv", index=False)
    output = vartree("fit", "accounts.csv", "--target", "profit", "--report", "report.html").out
    assert MESSAGE in " ".join(output.split())
    assert MESSAGE in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("no_cluster")
def test_equation_is_found_on_dask():
    dask_frame = partition_frame(make_accounts_table(), [250])
    tree = fit_on_partitions(dask_frame, dask_frame["profit"], None, max_cells=0)
    assert tree.model_.diagnostics.target_sum == {"cost": -1, "revenue": 1, "grants": 1}
