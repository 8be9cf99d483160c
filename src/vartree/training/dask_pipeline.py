"""Fitting a model on a dataset in Dask partitions."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from vartree.data.dataset import Dataset
from vartree.data.duplicate_rows import select_comparison_columns
from vartree.data.target_vectors import GroupColumn
from vartree.errors import InputError
from vartree.model.model import Model
from vartree.model.settings import Settings
from vartree.training.backends.distributed import (
    MAX_CLIENT_CELLS,
    DaskBackend,
    compute_holdout_fraction,
)
from vartree.training.diagnostics import ExtremeTargets
from vartree.training.model_builder import build_unvalidated_model, build_validated_model
from vartree.training.parameters import FitParameters
from vartree.training.pipeline import (
    check_nonzero_targets,
    check_target_magnitude,
    fit_model,
    make_initial_settings,
)
from vartree.training.scenarios.measurement import FoldRequest, validate_scenarios
from vartree.training.selection.driver import select_tree
from vartree.tree.distributed.cluster import ClusterCapacity, compute_delayed, get_cluster_capacity
from vartree.tree.distributed.growth import DistributedGrower
from vartree.tree.distributed.holdout_split import (
    DistributedHoldout,
    make_group_holdout,
    make_hash_holdout,
)
from vartree.tree.distributed.loading import load_partitions
from vartree.tree.distributed.partitioned_dataset import (
    PartitionedDataset,
    PartitionSource,
    concatenate_partitions,
    to_dataset,
)
from vartree.tree.search_strategy import DEFAULT_STRATEGY, SearchStrategy
from vartree.workers import ProgressCallback, ignore_progress


def check_dask_support(parameters: FitParameters, **unsupported_options: Any) -> None:
    """Reject the options that need an in-memory fit. `unsupported_options` must all be None."""
    options = {"cv": parameters.cv, **unsupported_options, "first_split": parameters.first_split}
    rejected_names = [name for name, value in options.items() if value is not None]
    if parameters.leaves == "linear":
        rejected_names.append('leaves="linear"')
    if not parameters.objective.has_gain_bound:
        rejected_names.append(f'criterion="{parameters.criterion}"')
    if rejected_names:
        raise InputError(
            f"{rejected_names[0]} is not supported on Dask. "
            "Leave it out, or fit a sample in memory."
        )


def fit_partitions(
    sources: list[PartitionSource],
    parameters: FitParameters,
    categorical_features: Any = "auto",
    progress: ProgressCallback | None = None,
    on_metadata: Callable[[list[Any]], None] | None = None,
    keep_index_columns: bool = False,
    max_cells: int = MAX_CLIENT_CELLS,
    capacity: ClusterCapacity | None = None,
    strategy: SearchStrategy = DEFAULT_STRATEGY,
) -> Model:
    """Fit a model on `sources`, with the same stages as `fit_model`.

    A table of at most `max_cells` is transferred to the client and cross-validated there. A larger
    one has enough rows to select the size on one holdout set. `on_metadata` receives the metadata
    of all sources. `keep_index_columns` makes columns of row identifiers usable as features.
    """
    check_dask_support(parameters)
    capacity = capacity or get_cluster_capacity()
    progress = progress or ignore_progress
    dataset = load_partitions(
        sources,
        categorical_features,
        parameters.feature_options,
        capacity,
        strategy.subsample_size,
        on_metadata,
    )
    subsample = dataset.subsample
    if keep_index_columns:
        subsample = dataclasses.replace(subsample, index_columns=())
    rule = parameters.pruning_rule
    settings = make_initial_settings(parameters, rule, subsample, dataset.row_count)
    extreme_targets = _get_extreme_targets(dataset)
    if parameters.objective.needs_positive_sum:
        check_nonzero_targets(extreme_targets.y)
    if rule is None:
        excludes_holdout = False
        grower = DistributedGrower(dataset, settings, excludes_holdout, capacity, strategy)
        return build_unvalidated_model(grower.grow_tree(progress), subsample, settings)
    input_column_count = sum(not column.date_part for column in dataset.columns)
    if dataset.row_count * input_column_count <= max_cells:
        return _fit_on_client(dataset, subsample, parameters, progress, strategy)

    check_target_magnitude(extreme_targets.y)
    seed = int(np.random.default_rng(parameters.random_state).integers(2**62))
    holdout = _make_holdout(dataset, subsample, settings, seed)
    backend = DaskBackend(
        holdout,
        settings,
        is_leaf_size_fixed=parameters.is_leaf_size_fixed,
        seed=seed,
        n_jobs=parameters.n_jobs,
        capacity=capacity,
        progress=progress,
        strategy=strategy,
    )
    result = validate_scenarios(select_tree(backend, rule), rule, FoldRequest(), fold_set=None)
    test_dataset = _replace_rows(subsample, holdout.validation_set)
    return build_validated_model(result, test_dataset, holdout.duplicate_count, extreme_targets)


def _fit_on_client(
    dataset: PartitionedDataset,
    subsample: Dataset,
    parameters: FitParameters,
    progress: ProgressCallback,
    strategy: SearchStrategy,
) -> Model:
    rows = concatenate_partitions(*compute_delayed(dataset.partitions))
    local_dataset = _replace_rows(subsample, to_dataset(rows, dataset.columns))
    locate_row = _make_row_locator(dataset, [info.row_count for info in dataset.partition_infos])
    groups = None if rows.groups is None else GroupColumn(None, rows.groups)
    return fit_model(
        local_dataset, parameters, progress, groups, locate_row=locate_row, strategy=strategy
    )


def _make_holdout(
    dataset: PartitionedDataset, subsample: Dataset, settings: Settings, seed: int
) -> DistributedHoldout:
    fraction = compute_holdout_fraction(dataset)
    if dataset.has_groups:
        holdout = make_group_holdout(dataset, fraction, seed)
    else:
        comparison_columns = select_comparison_columns(
            subsample, dataset.row_count, settings.excluded_features
        )
        holdout = make_hash_holdout(dataset, comparison_columns, fraction, seed)
    if not 0 < len(holdout.validation_set.y) < dataset.row_count:
        raise InputError("There are too few different rows to hold some out. Use prune=None.")
    return holdout


def _get_extreme_targets(dataset: PartitionedDataset) -> ExtremeTargets:
    rows = dataset.extreme_rows
    weights = np.empty(0) if rows.weights is None else rows.weights
    row_counts = [len(info.extreme_rows.y) for info in dataset.partition_infos]
    return ExtremeTargets(rows.y, weights, _make_row_locator(dataset, row_counts))


def _make_row_locator(dataset: PartitionedDataset, row_counts: list[int]) -> Callable[[int], str]:
    """Map a row index to a partition name, for a concatenation of `row_counts` rows of each."""
    partition_ends = np.cumsum(row_counts)
    partition_names = dataset.partition_names
    return lambda row: partition_names[np.searchsorted(partition_ends, row, "right")]


def _replace_rows(subsample: Dataset, rows: Dataset) -> Dataset:
    """Return the data of `rows` with the metadata of `subsample`, such as the target name."""
    table = dataclasses.replace(rows.table, has_names=subsample.table.has_names)
    return dataclasses.replace(
        subsample, table=table, y=rows.y, weights=rows.weights, exposure=rows.exposure
    )
