"""A tree grown over partitions must equal the tree grown in memory."""

from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask_helpers import fit_on_partitions
from hypothesis import assume, given
from hypothesis import strategies as st
from strategies import (
    COLUMN_GENERATORS,
    STOPPING_STRATEGIES,
    make_case_strategy,
    make_parameter_strategy,
)
from tree_helpers import assert_same_tree, make_shop_table, partition_frame

from vartree import InputError, RegressionTree
from vartree.tree.distributed import growth
from vartree.tree.distributed.cluster import ClusterCapacity
from vartree.tree.search_strategy import SearchStrategy

pytestmark = pytest.mark.usefixtures("no_cluster")

CAPACITIES = [ClusterCapacity(2, 10**9), ClusterCapacity(12, 10**9), ClusterCapacity(3, 2000)]


def has_extreme_weights(case):
    return case.weights is not None and case.weights.max() > 1e12 * case.weights.min() > 0


def has_high_cardinality_column(case):
    return any(case.X[name].nunique() > 12 for name in case.X.select_dtypes(exclude="number"))


@pytest.mark.slow
@given(
    make_case_strategy(COLUMN_GENERATORS, max_rows=80),
    make_parameter_strategy(STOPPING_STRATEGIES),
    st.lists(st.integers(0, 80), max_size=3),
    st.sampled_from(CAPACITIES),
    st.sampled_from([2, 7, 4096]),  # a small subsample gives few, wide bins
)
def test_any_partitioning_gives_the_in_memory_tree(
    case, params, boundaries, capacity, subsample_size
):
    # SDR orders many categories by their means, and with extreme weights rounding sets that order.
    is_sdr = params["criterion"] == "sdr"
    assume(not (is_sdr and has_extreme_weights(case) and has_high_cardinality_column(case)))
    frame = case.X.assign(target=case.y, weight=1.0 if case.weights is None else case.weights)
    dask_frame = partition_frame(frame, boundaries)
    tree = fit_on_partitions(
        dask_frame[list(case.X)],
        dask_frame["target"],
        weights=None if case.weights is None else dask_frame["weight"],
        params={"prune": None, **params},
        capacity=capacity,
        strategy=SearchStrategy(subsample_size=subsample_size),
    )
    assert_same_tree(tree, case.fit(**params))


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["variance", "sdr"])
def test_bin_refinement_respects_max_candidate_rows_on_a_noise_target(criterion, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((400_000, 3)).round(5)
    y = rng.normal(size=400_000)
    transferred_row_counts = []
    run_queries = growth.DistributedGrower._run_queries

    def run_and_count_queries(*arguments):
        results = run_queries(*arguments)
        transferred_row_counts.append(sum(len(result.candidate_rows) for result in results))
        return results

    monkeypatch.setattr(growth.DistributedGrower, "_run_queries", run_and_count_queries)
    params = {"prune": None, "max_depth": 2, "criterion": criterion, "min_samples_leaf": 500}
    tree = fit_on_partitions(
        da.from_array(X, (90_000, 2)),
        da.from_array(y, 50_000),
        params=params,
        strategy=SearchStrategy(max_candidate_rows=20_000),
    )
    assert_same_tree(tree, RegressionTree(**params).fit(X, y))
    assert len(transferred_row_counts) > 2
    assert max(transferred_row_counts) < 21_000


@pytest.mark.slow
def test_default_parameters_give_the_in_memory_tree():
    frame = make_shop_table(3000)
    frame["ticket"] = np.random.default_rng(1).permutation(len(frame)).astype(str)
    frame = pd.concat([frame, frame[:500]], ignore_index=True)
    dask_frame = partition_frame(frame, [10, 2000, 2000])
    tree = RegressionTree().fit(dask_frame, dask_frame["y"], dask_frame["staff"] - 1)
    expected = RegressionTree().fit(frame, frame["y"], frame["staff"] - 1)
    assert_same_tree(tree, expected)
    assert tree.to_text() == expected.to_text()


@pytest.mark.parametrize("categorical_split", ["binary", "multiway"])
@pytest.mark.slow
def test_best_first_growth_takes_fewer_passes_than_it_has_splits(categorical_split):
    frame = make_shop_table(3000)
    dask_frame = partition_frame(frame, [1000])
    params = {"prune": None, "max_leaf_nodes": 30, "categorical_split": categorical_split}
    with mock.patch.object(
        growth, "find_frontier_splits", wraps=growth.find_frontier_splits
    ) as find_frontier_splits:
        tree = fit_on_partitions(dask_frame, dask_frame["y"], params=params)
    assert_same_tree(tree, RegressionTree(**params).fit(frame, frame["y"]))
    assert 0 < find_frontier_splits.call_count < len(tree.model_.tree.splits)


@pytest.mark.parametrize(("name", "value"), [("cv", 3), ("leaves", "linear")])
def test_an_unsupported_parameter_is_rejected_before_any_task_runs(name, value):
    frame = make_shop_table(50)
    failing_frame = partition_frame(frame, []).map_partitions(lambda _: 1 / 0, meta=frame[:0])
    with pytest.raises(InputError, match=f"{name}.* Dask"):
        RegressionTree(**{name: value}).fit(failing_frame, failing_frame["y"])
