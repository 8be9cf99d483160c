"""Duplicate rows share a fold, but rows that are equal by chance do not."""

import numpy as np
import pandas as pd
import pytest

from vartree import RegressionTree
from vartree.data.duplicate_rows import find_first_occurrences
from vartree.data.encoding import prepare_dataset
from vartree.data.row_hashing import RowHasher
from vartree.training.selection.folds import make_folds

ID_COLUMN_ADDERS = {
    "no ID": lambda table: table,
    "integer ID": lambda table: table.assign(id=range(len(table))),
    "string ID": lambda table: table.assign(id=table.index.astype(str)),
}


def make_noise_table(row_count, seed):
    values = np.random.default_rng(seed).normal(size=(row_count, 4))
    return pd.DataFrame(values, columns=["a", "b", "c", "y"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*'id':vartree.DataWarning")
@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"leaves": "linear"}])
@pytest.mark.parametrize("add_id_column", ID_COLUMN_ADDERS.values(), ids=ID_COLUMN_ADDERS.keys())
def test_duplicated_noise_is_not_overfitted(params, add_id_column):
    table = add_id_column(pd.concat([make_noise_table(600, seed=0)] * 3, ignore_index=True))
    tree = RegressionTree(**params).fit(table, table["y"])
    (selected_size,) = (row for row in tree.pruning_table_ if row["this_tree"])
    assert tree.get_n_leaves() < 5
    assert selected_size["cv_r2"] < 0.03
    assert "Duplicate rows were held out together: 1,200 of 1,800 rows" in tree.to_text()

    new_table = add_id_column(make_noise_table(3000, seed=1))
    lower, upper = tree.predict_interval(new_table).T
    coverage = np.mean((lower <= new_table["y"]) & (new_table["y"] <= upper))
    assert coverage == pytest.approx(0.9, abs=0.04)


def test_low_cardinality_table_has_no_duplicates():
    X = np.random.default_rng(0).integers((3, 4), size=(1000, 2))
    tree = RegressionTree().fit(X, np.sin(X @ [4, 1]))
    assert tree.get_n_leaves() == 12
    assert "Copies" not in tree.to_text()


TARGET_GENERATORS = {
    "continuous": lambda rng, mean: rng.normal(mean),
    "rounded": lambda rng, mean: rng.normal(3 * mean).round(),
    "count": lambda rng, mean: rng.poisson(np.exp(mean / 2)),
    "zero-inflated": lambda rng, mean: rng.gamma(2, size=len(mean)) * (rng.normal(mean) > 1.5),
}
for_each_target = pytest.mark.parametrize(
    "make_target", TARGET_GENERATORS.values(), ids=TARGET_GENERATORS.keys()
)


def find_group_labels(X, y):
    """Return the index of each row's first occurrence."""
    first_occurrences = find_first_occurrences(prepare_dataset(X, y), range(X.shape[1]))
    return list(range(len(y)) if first_occurrences is None else first_occurrences)


def jitter_random_cells(rng, X):
    X = X.copy()
    X[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] += rng.random(len(X))
    return X


COLUMN_CHANGES = {
    "none": lambda rng, X: X,
    "noise column": lambda rng, X: np.column_stack([X, rng.random(len(X))]),
    "source tag": lambda rng, X: np.column_stack([rng.integers(3, size=len(X)), X]),
    "two noise columns": lambda rng, X: np.insert(X, [0, 3], rng.random((len(X), 2)), axis=1),
    "a random cell of each row": jitter_random_cells,
}


@for_each_target
@pytest.mark.parametrize("change_columns", COLUMN_CHANGES.values(), ids=COLUMN_CHANGES.keys())
@pytest.mark.parametrize("record_count", [150, 3000])
@pytest.mark.slow
def test_duplicates_are_found_in_any_row_order(record_count, change_columns, make_target):
    rng = np.random.default_rng(record_count)
    X = rng.normal(size=(record_count, 6))
    y = make_target(rng, X[:, 0])
    records = rng.permutation(np.repeat(np.arange(record_count), rng.integers(1, 5, record_count)))
    expected = np.unique(records, return_index=True)[1][records]
    assert find_group_labels(change_columns(rng, X[records]), y[records]) == list(expected)


@for_each_target
def test_noise_column_leaves_the_folds_unchanged(make_target):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)).round(2)
    records = rng.integers(len(X), size=1000)
    X, y = X[records], make_target(rng, X[:, 0])[records]
    expected = make_folds(prepare_dataset(X, y))
    actual = make_folds(prepare_dataset(np.column_stack([rng.random(len(y)), X]), y))
    assert actual.duplicate_count == len(records) - len(set(records))
    np.testing.assert_array_equal(actual.folds, expected.folds)


def test_common_rows_of_a_repeated_table_are_grouped_like_the_rare_ones():
    rng = np.random.default_rng(0)
    records = rng.geometric(0.5, size=(2000, 6)).astype(float)
    table = rng.permutation(np.tile(records, (3, 1)))
    X = np.column_stack([table[:, 1:], rng.random(len(table))])
    labels = np.array(find_group_labels(X, table[:, 0]))
    assert (table[labels] == table).all(axis=1).mean() > 0.99
    assert np.mean(np.bincount(labels)[labels] == 3) > 0.95


def test_stated_error_holds_when_duplicates_differ_in_one_column():
    rng = np.random.default_rng(0)
    table = pd.concat([make_noise_table(600, seed=0)] * 3, ignore_index=True)
    tree = RegressionTree().fit(table.assign(noise=rng.random(len(table))), table["y"])
    (selected_size,) = (row for row in tree.pruning_table_ if row["this_tree"])
    assert selected_size["cv_rmse"] == pytest.approx(1, abs=0.07)


@for_each_target
@pytest.mark.parametrize(("cardinality", "column_count"), [(2, 30), (5, 10), (30, 4)])
def test_independent_low_cardinality_rows_are_no_duplicates(cardinality, column_count, make_target):
    rng = np.random.default_rng(0)
    X = rng.integers(cardinality, size=(1500, column_count))
    y = make_target(rng, 3 * X[:, 0] / cardinality - 1)
    assert len(set(find_group_labels(X, y))) >= 0.99 * len(y)


@for_each_target
@pytest.mark.parametrize("period_count", [3, 10, 40])
def test_panel_rows_are_no_duplicates_but_their_copies_are(period_count, make_target):
    rng = np.random.default_rng(period_count)
    customers, periods = np.divmod(np.arange(1200), period_count)
    attributes = rng.normal(size=(1200, 5))[customers]
    X = np.column_stack([attributes, periods, rng.random(1200)])
    y = make_target(rng, 2 * rng.normal(size=1200)[customers])
    assert find_group_labels(X, y) == list(range(1200))
    X = np.column_stack([np.tile(X, (2, 1)), rng.random(2400)])
    assert find_group_labels(X, np.tile(y, 2)) == 2 * list(range(1200))


@pytest.mark.parametrize("noise_column_count", [0, 1, 4])
@pytest.mark.parametrize("shape", [(10, 10, 5), (100, 100), (300,)])
def test_lookup_target_gives_no_duplicates(shape, noise_column_count):
    rng = np.random.default_rng(0)
    keys = rng.integers(shape, size=(2000, len(shape)))
    X = np.column_stack([keys, rng.random((2000, noise_column_count))])
    assert find_group_labels(X, rng.normal(size=shape)[tuple(keys.T)]) == list(range(2000))


def test_sales_of_one_product_are_no_duplicates():
    rng = np.random.default_rng(0)
    products = rng.integers(200, size=2000)
    X = np.column_stack([rng.random((200, 4))[products], rng.random(2000)])
    assert find_group_labels(X, rng.random(200)[products]) == list(range(2000))


def test_repeated_grid_is_not_mistaken_for_a_lookup_table():
    X = np.column_stack(np.divmod(np.arange(3000), 100))
    y = np.random.default_rng(0).normal(size=3000)
    assert find_group_labels(np.tile(X, (2, 1)), np.tile(y, 2)) == 2 * list(range(3000))


def test_chain_of_similar_rows_is_not_one_group():
    rng = np.random.default_rng(0)
    X = np.tile(rng.random(8), (1000, 1))
    for row in range(1, len(X)):
        X[row] = X[row - 1]
        X[row, row % 8] = rng.random()
    y = np.repeat(rng.normal(size=2), 500)
    assert np.bincount(find_group_labels(X, y)).max() <= 20


def test_equal_rows_form_a_group_of_any_size():
    table = make_noise_table(1000, seed=0).to_numpy()[np.maximum(np.arange(1000), 49)]
    assert find_group_labels(table[:, :3], table[:, 3]) == [0] * 50 + list(range(50, 1000))


def test_signs_of_zero_and_nan_compare_equal():
    table = make_noise_table(200, seed=0).to_numpy()
    X = np.column_stack([np.tile(table[:, :3], (2, 1)), np.zeros(400), np.full(400, np.nan)])
    X[200:, 3:] = -0.0, -np.nan
    hashes = RowHasher(prepare_dataset(X, np.tile(table[:, 3], 2)), range(5)).hash_rows(
        np.arange(400, dtype=np.int32)
    )
    np.testing.assert_array_equal(hashes[:200], hashes[200:])


def test_rows_of_zero_weight_are_ignored():
    table = np.tile(make_noise_table(200, seed=0).to_numpy(), (3, 1))
    dataset = prepare_dataset(table[:, :3], table[:, 3], np.repeat([0.0, 1.0, 2.0], 200))
    assert list(find_first_occurrences(dataset, range(3))) == 2 * list(range(200))
