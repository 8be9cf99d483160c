"""Validating on held-out rows, for tables that are too large to gather on the client."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask_helpers import fit_on_partitions
from tree_helpers import assert_same_tree, make_shop_table, partition_frame

from vartree import InputError, RegressionTree, load
from vartree.render.text.pruning_tables import build_pruning_table
from vartree.training.dask_pipeline import fit_partitions
from vartree.training.parameters import FitParameters
from vartree.tree.distributed.dask_collections import make_partition_sources

pytestmark = pytest.mark.usefixtures("no_cluster")


def fit_with_holdout(X, y, weights=None):
    """Fit with default parameters, as if the table were too large to gather on the client."""
    return fit_on_partitions(X, y, weights, max_cells=0)


def make_customer_table():
    """Return a table in which `x` identifies the customer, but predicts nothing for a new one."""
    rng = np.random.default_rng(0)
    customers = rng.integers(0, 150, 3000)
    x = rng.random(150)[customers]
    y = rng.normal(size=150)[customers] + rng.normal(size=3000) / 9
    return pd.DataFrame({"customer": customers, "x": x, "y": y})


@pytest.mark.slow
def test_the_holdout_does_not_depend_on_the_partitioning(tmp_path):
    frame = make_shop_table(6000)
    frame["ticket"] = np.random.default_rng(1).permutation(len(frame)).astype(str)
    dask_frame = partition_frame(frame, [10, 3000, 3000])
    reversed_frame = partition_frame(frame[::-1], [4500])
    tree = fit_with_holdout(dask_frame, dask_frame["y"])
    assert_same_tree(fit_with_holdout(reversed_frame, reversed_frame["y"]), tree)
    assert 1100 < tree.model_.validation.held_out_count < 1300
    assert tree.model_.settings.eliminated_features[0] == "ticket"

    tree.save(tmp_path / "model.json")
    test_frame = make_shop_table(4000, seed=9)
    lower, upper = load(tmp_path / "model.json").predict_interval(test_frame).T
    coverage = np.mean((lower <= test_frame["y"]) & (test_frame["y"] <= upper))
    assert 0.86 < coverage < 0.94
    (selected_row,) = (row for row in tree.pruning_table_ if row["this_tree"])
    assert selected_row["cv_r2"] == pytest.approx(tree.score(test_frame, test_frame["y"]), abs=0.02)


def test_a_small_table_with_groups_is_cross_validated_as_in_memory():
    def fit_with_groups(table):
        estimator = RegressionTree(max_leaf_nodes=50)
        return estimator.fit(table[["x"]], table["y"], groups=table["customer"])

    frame = make_customer_table()
    tree = fit_with_groups(partition_frame(frame, [5, 1700]))
    assert tree.pruning_table_ == fit_with_groups(frame).pruning_table_
    assert tree.model_.validation.scheme == "grouped"


def test_groups_take_the_name_of_a_series_but_not_of_an_array():
    frame = make_customer_table().round({"x": 1})  # so that no feature identifies the groups
    estimator = RegressionTree(max_leaf_nodes=4)
    dask_frame = partition_frame(frame, [1000])
    estimator.fit(dask_frame[["x"]], dask_frame["y"], groups=dask_frame["customer"])
    assert estimator.validation_scores_["new_group"]["column"] == "customer"
    array = da.from_array(frame.to_numpy(), chunks=(1000, 3))
    estimator.fit(array[:, 1:2], array[:, 2], groups=array[:, 0])
    assert estimator.validation_scores_["new_group"]["column"] is None


def test_whole_groups_are_held_out_across_partitions():
    dask_frame = partition_frame(make_customer_table(), [900, 1700])

    def compute_best_r2(groups):
        sources = make_partition_sources(dask_frame[["x"]], dask_frame["y"], None, groups)
        model = fit_partitions(sources, FitParameters(), max_cells=0)
        assert 500 < model.validation.held_out_count < 700
        return max(row["cv_r2"] for row in build_pruning_table(model))

    assert compute_best_r2(dask_frame["customer"]) < 0.3
    assert compute_best_r2(None) > 0.9
    with pytest.raises(InputError, match="same group"):
        compute_best_r2(dask_frame["customer"] * 0)


@pytest.mark.slow
def test_duplicate_rows_in_different_partitions_are_held_out_together():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=["a", "b", "y"])
    dask_frame = partition_frame(pd.concat([frame] * 3), [700, 1900])
    tree = fit_with_holdout(dask_frame, dask_frame["y"])
    assert tree.get_n_leaves() == 1
    assert tree.model_.diagnostics.duplicate_count == 2 * tree.model_.validation.held_out_count
    assert "held out together" in tree.to_text()


@pytest.mark.parametrize("is_adjacent", [False, True])
@pytest.mark.slow
def test_duplicates_that_differ_in_one_column_are_held_out_together(is_adjacent):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["a", "b", "c"])
    frame = pd.concat([frame.assign(y=rng.poisson(2, len(frame)))] * 3)
    frame = (frame.sort_index() if is_adjacent else frame).assign(noise=rng.random(len(frame)))
    dask_frame = partition_frame(frame, [700, 7000])
    tree = fit_with_holdout(dask_frame, dask_frame["y"])
    assert tree.get_n_leaves() == 1
    assert tree.model_.diagnostics.duplicate_count == 2 * tree.model_.validation.held_out_count


def test_rows_that_are_equal_by_chance_are_held_out_independently():
    a, b = np.random.default_rng(0).integers((3, 4), size=(3000, 2)).T
    frame = pd.DataFrame({"a": a, "b": b, "y": (a * 4 + b) ** 2})
    dask_frame = partition_frame(frame, [1000]).shuffle("a")
    tree = fit_with_holdout(dask_frame, dask_frame["y"])
    assert tree.get_n_leaves() == 12
    assert tree.model_.diagnostics.duplicate_count == 0


@pytest.mark.slow
def test_a_target_outlier_is_reported_with_its_partition():
    frame = make_shop_table(2000)
    frame.loc[1500, "y"] = 12345
    dask_frame = partition_frame(frame, [1000])
    assert "y: 12,345 in partition 1." in fit_with_holdout(dask_frame, dask_frame["y"]).to_text()


@pytest.mark.slow
def test_a_partition_with_zero_weight_does_not_change_the_holdout():
    frame = make_shop_table(3000)
    frame["weight"] = np.where(frame.index < 100, 0.0, 1.0)

    def compute_validation_errors(boundary):
        dask_frame = partition_frame(frame, [boundary])
        X = dask_frame.drop(columns="weight")
        tree = fit_with_holdout(X, dask_frame["y"], dask_frame["weight"])
        return [row["cv_rmse"] for row in tree.pruning_table_]

    assert compute_validation_errors(100) == pytest.approx(compute_validation_errors(1500))


def test_rows_with_an_infinite_year_are_not_held_out_as_later_rows():
    years = np.r_[1990.0 + np.arange(600) // 20, np.inf, np.inf]
    frame = partition_frame(pd.DataFrame({"year": years, "y": np.arange(602.0)}), [300])
    future = fit_with_holdout(frame, frame["y"]).model_.validation.future
    assert future.last_time == 2019
    assert future.held_out_count == 20 * future.max_horizon
