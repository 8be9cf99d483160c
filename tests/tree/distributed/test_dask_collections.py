"""Row alignment between Dask collections, and lazy prediction."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from tree_helpers import assert_same_tree, make_shop_table, partition_frame

from vartree import DataWarning, InputError, RegressionTree
from vartree.tree.distributed.dask_collections import (
    _SHUFFLE_TASK_PATTERN,
    make_partition_sources,
    map_rows,
)

pytestmark = pytest.mark.usefixtures("no_cluster")


def make_merged_frame(row_count=3000):
    rng = np.random.default_rng(0)
    key = np.arange(row_count) / 7
    x = rng.random(row_count)
    left = pd.DataFrame({"key": key, "x": x, "z": rng.random(row_count)})
    y = 10 * x + rng.normal(size=row_count)
    right = pd.DataFrame({"key": key, "y": y, "weight": 1 + (x > 0.5)})
    sides = [dd.from_pandas(side.sample(frac=1, random_state=1), 7) for side in (left, right)]
    return dd.merge(*sides, on="key")


def make_keyed_frame(*column_names, npartitions=3):
    rng = np.random.default_rng(0)
    columns = {name: rng.random(30) for name in column_names}
    return dd.from_pandas(pd.DataFrame({"key": rng.permutation(30), **columns}), npartitions)


GROUP_META = {"x": float, "y": float}
# Each kind of operation that Dask implements with a shuffle. The argument has "key", "x" and "y".
SHUFFLING_OPERATIONS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(make_keyed_frame("z"), on="key"),
    "broadcast left merge": lambda frame: frame.merge(
        make_keyed_frame("z", npartitions=2), on="key", how="left", broadcast=True
    ),
    "join": lambda frame: frame.join(make_keyed_frame("z")[["z"]].clear_divisions()),
    "index alignment": lambda frame: frame.assign(y=make_keyed_frame("z")["z"].clear_divisions()),
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("key", split_out=3),
    "groupby aggregate": lambda frame: frame.groupby("key").mean(split_out=3),
    "groupby apply": lambda frame: frame.groupby("key")[["x", "y"]].apply(abs, meta=GROUP_META),
    "groupby transform": lambda frame: frame.groupby("key")[["x", "y"]].transform(
        "mean", meta=GROUP_META
    ),
}
# "disk" is the default without a client, and "p2p" with one. Building the graphs needs no cluster.
# For drop_duplicates, Dask replaces "disk" with "tasks", whose row order is deterministic.
NONDETERMINISTIC_SHUFFLES = [
    (method, operation)
    for method in ("disk", "p2p")
    for operation in SHUFFLING_OPERATIONS
    if (method, operation) != ("disk", "drop_duplicates")
]


def use_shuffle_method(method):
    return dask.config.set({"dataframe.shuffle.method": method})


def make_shuffled_frame(operation):
    return SHUFFLING_OPERATIONS[operation](make_keyed_frame("x", "y"))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "operation"), NONDETERMINISTIC_SHUFFLES)
def test_every_nondeterministic_shuffle_is_detected(method, operation):
    """Detection depends on Dask's internal task names, so this fails if a release changes them."""
    with use_shuffle_method(method):
        frame = make_shuffled_frame(operation)
        with pytest.raises(InputError, match="persist"):
            map_rows(np.asarray, frame, "result", float, width=2)
        with pytest.raises(InputError, match="different orders"):
            make_partition_sources(frame[["x"]], frame["y"].to_dask_array(), None)


@pytest.mark.parametrize("method", ["disk", "p2p"])
@pytest.mark.parametrize("operation", ["shuffle", "merge", "join", "set_index", "sort_values"])
@pytest.mark.slow
def test_separately_converted_arrays_of_a_shuffled_frame_are_rejected(method, operation):
    with use_shuffle_method(method):
        frame = make_shuffled_frame(operation)
        X, y = frame[["x"]].to_dask_array(), frame["y"].to_dask_array()
        with pytest.raises(InputError, match="different orders"):
            RegressionTree().fit(X, y)


@pytest.mark.parametrize("task_name", _SHUFFLE_TASK_PATTERN.pattern.split("|"))
def test_dask_still_uses_each_task_name_in_the_pattern(task_name):
    keys = []
    for method, operation in [("disk", "shuffle"), ("p2p", "shuffle"), ("p2p", "merge")]:
        with use_shuffle_method(method):
            keys += make_shuffled_frame(operation).__dask_graph__()
    assert any(task_name in str(key) for key in keys)


@pytest.mark.parametrize(
    ("method", "operation"),
    [("tasks", "shuffle"), ("tasks", "merge"), ("disk", "drop_duplicates")],
)
@pytest.mark.slow
def test_deterministic_shuffles_are_accepted(method, operation):
    with use_shuffle_method(method):
        frame = make_shuffled_frame(operation)[["x", "y"]]
        result = map_rows(np.asarray, frame, "result", float, width=2)
        np.testing.assert_array_equal(result.compute(), frame.compute())


@pytest.mark.slow
def test_slices_of_one_array_of_a_shuffled_frame_are_accepted():
    array = make_merged_frame()[["x", "y"]].to_dask_array()
    X, y = array[:, :1], array[:, 1]
    assert RegressionTree().fit(X, y).score(X, y) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda frame: frame, id="merge"),
        pytest.param(lambda frame: frame.shuffle("z"), id="shuffle"),
        pytest.param(lambda frame: frame.set_index("z"), id="set_index"),
        pytest.param(lambda frame: frame.sort_values("weight"), id="sort_values"),
        pytest.param(lambda frame: frame[frame["z"] > 0.2].repartition(npartitions=3), id="filter"),
    ],
)
def test_features_targets_and_weights_stay_aligned(transform):
    def select_arguments(table):
        return table[["x", "key"]], 2 * table["y"], table["weight"]

    dask_frame = transform(make_merged_frame())
    frame = dask_frame.compute()
    params = {"prune": None, "max_depth": 3}
    with dask.config.set(scheduler="threads"):
        tree = RegressionTree(**params).fit(*select_arguments(dask_frame))
        score = tree.score(*select_arguments(dask_frame))
    assert_same_tree(tree, RegressionTree(**params).fit(*select_arguments(frame)))
    assert score == pytest.approx(tree.score(*select_arguments(frame)))


@pytest.mark.slow
def test_predictions_for_a_shuffled_frame_stay_aligned_with_their_rows():
    dask_frame = make_merged_frame()
    tree = RegressionTree().fit(dask_frame[["x"]], dask_frame["y"])
    with dask.config.set(scheduler="threads"):
        frame = dask_frame.assign(predicted=tree.predict(dask_frame[["x"]])).compute()
        np.testing.assert_array_equal(frame["predicted"], tree.predict(frame))
        with pytest.raises(InputError, match="persist"):
            tree.predict_interval(dask_frame)
        persisted_frame = dask_frame.persist()
        intervals = tree.predict_interval(persisted_frame).compute()
        np.testing.assert_array_equal(intervals, tree.predict_interval(persisted_frame.compute()))


def test_lazy_prediction_warns_about_unseen_categories():
    frame = make_shop_table(500)
    tree = RegressionTree(prune=None).fit(frame[["town"]], frame["y"])
    with pytest.warns(DataWarning, match="'elsewhere'"):
        tree.predict(partition_frame(frame.assign(town="elsewhere"), [])).compute()


def test_prediction_is_lazy_keeps_the_index_and_ignores_a_later_fit():
    computed_partitions = []

    def record_partition(partition):
        computed_partitions.append(partition)
        return partition

    frame = make_shop_table(500)
    tree = RegressionTree().fit(frame, frame["y"])
    dask_frame = partition_frame(frame, [0, 200]).map_partitions(record_partition, meta=frame[:0])
    methods = (tree.predict, tree.predict_interval, tree.apply)
    lazy_results = [method(dask_frame) for method in methods]
    expected_results = [method(frame) for method in methods]
    tree.fit(frame[:20], frame["y"][:20])
    assert not computed_partitions
    assert lazy_results[0].compute().index.equals(frame.index)
    for lazy_result, expected in zip(lazy_results, expected_results, strict=True):
        np.testing.assert_array_equal(lazy_result.compute(), expected)


def test_predicting_on_a_dask_array_returns_a_dask_array():
    X = np.random.default_rng(0).random((300, 4))
    tree = RegressionTree().fit(X, X[:, 0] * X[:, 1])
    predictions = tree.predict(da.from_array(X, (70, 3)))
    assert predictions.shape == (300,)
    np.testing.assert_array_equal(predictions.compute(), tree.predict(X))
