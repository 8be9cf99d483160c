"""Growth of a tree whose first split is specified by the user.

`rows` has shape (row_count,) and holds indices into the dataset.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import BoolArray, IntArray
from vartree.data.dataset import Dataset, FeatureTable
from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.model.monotonic import (
    UNBOUNDED,
    ValueBounds,
    compute_value_bounds,
    get_monotonic_directions,
)
from vartree.model.prediction import find_leaves
from vartree.model.settings import Settings
from vartree.model.tree import StopReason, Tree
from vartree.model.tree_operations import attach_subtrees
from vartree.objectives import get_objective
from vartree.tree.best_first import SplitQueue
from vartree.tree.growth import grow_tree
from vartree.tree.node_values import recompute_node_values
from vartree.tree.search_strategy import DEFAULT_STRATEGY, SearchStrategy
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress

MIN_WEIGHT_FRACTION = 1e-300  # `Settings.adjust_for_subtree` divides by the fraction


class ForcedSplit(NamedTuple):
    """The index of the column to split, and optionally a threshold or a set of categories."""

    column: int
    threshold: float | None = None
    category_codes: tuple[int, ...] = ()
    """The categories that take the first branch."""

    @property
    def has_condition(self) -> bool:
        """False if only the column is given, so that the search selects the condition."""
        return self.threshold is not None or bool(self.category_codes)


def grow_tree_with_first_split(
    dataset: Dataset,
    rows: IntArray,
    settings: Settings,
    workers: WorkerPool,
    progress: ProgressCallback,
    strategy: SearchStrategy = DEFAULT_STRATEGY,
) -> Tree:
    """Grow a tree whose root splits on `settings.first_split`, if that is set. If the column has no
    valid split in `rows`, as can happen in a fold, the root is selected by `grow_tree`."""
    if settings.first_split is not None:
        split = get_first_split(dataset, settings)
        stump = grow_forced_stump(dataset, rows, settings, split, workers)
        if stump.node_count > 1:
            return grow_from_stump(stump, dataset, rows, settings, workers)
    return grow_tree(dataset, rows, settings, workers, progress, strategy)


def get_first_split(dataset: Dataset, settings: Settings) -> ForcedSplit:
    names = [column.name for column in dataset.table.columns]
    return ForcedSplit(names.index(str(settings.first_split)))


def grow_forced_stump(
    dataset: Dataset,
    rows: IntArray,
    settings: Settings,
    split: ForcedSplit,
    workers: WorkerPool,
    value_bounds: ValueBounds = UNBOUNDED,
    for_linear_leaves: bool = False,
) -> Tree:
    """Return a tree of depth 1 that makes `split`, or a single leaf if `min_samples_leaf`, the loss
    or a monotonic constraint allows no such split. Set `for_linear_leaves` for linear leaves."""
    settings = structs.replace(
        settings,
        max_depth=1,
        min_impurity_decrease=0.0,
        min_coef_variation=0.0,
        min_samples_split=2,
        high_cardinality_columns=(),
        eliminated_features=(),
        row_id_columns=(),
    )
    column = dataset.table.columns[split.column]
    if for_linear_leaves:
        if column.monotonic:
            raise InputError(
                f"With linear leaves, a split on {column.name!r} could violate its monotonic "
                "constraint, since the two sides get different terms. Choose another column."
            )
        settings = structs.replace(settings, categorical_split="binary")

    objective = get_objective(settings)
    column_dataset = replace(dataset, table=dataset.table.select_columns([split.column]))
    stump = _grow_stump(column_dataset, rows, settings, split, workers, value_bounds)
    if stump.node_count == 1 and objective.is_quantile:
        # A split whose sides have the same quantile has no gain, so select one by variance.
        variance_settings = structs.replace(settings, criterion="variance")
        stump = _grow_stump(column_dataset, rows, variance_settings, split, workers, UNBOUNDED)

    leaves = find_leaves(stump, column_dataset.table.take_rows(rows))
    is_split = stump.child_count > 0
    stump = replace(stump, column=np.where(is_split, split.column, -1), is_manual=is_split)
    directions = get_monotonic_directions(dataset.table.columns)
    y, weights = dataset.take_targets_and_weights(rows)
    stump = recompute_node_values(stump, objective, directions, leaves, y, weights, value_bounds)
    return replace(stump, default_branch_override=np.empty(0, np.int64))


def format_split_error(
    node_name: str, column: Column, settings: Settings, split: ForcedSplit
) -> str:
    """Return the error message for a `split` that `grow_forced_stump` could not make."""
    requirements = "rows"
    if settings.min_samples_leaf > 1 and not split.has_condition:
        requirements = f"at least {settings.min_samples_leaf:,} rows"
    if get_objective(settings).needs_positive_sum:
        requirements += " and events"
    if column.monotonic:
        requirements += ", and satisfy its monotonic constraint"
    location = f"{node_name} there" if split.has_condition else node_name
    return (
        f"{column.name!r} cannot split {location}: each side must have {requirements}, "
        "and the targets must not all be the same."
    )


def _grow_stump(
    dataset: Dataset,
    rows: IntArray,
    settings: Settings,
    split: ForcedSplit,
    workers: WorkerPool,
    value_bounds: ValueBounds,
) -> Tree:
    """Split the only column of `dataset`.

    If `split` has a condition, only the branch for missing values remains to be selected. The
    search then runs on two indicator columns, where column i sends missing values to branch i.
    """
    if not split.has_condition:
        return grow_tree(
            dataset, rows, settings, workers, ignore_progress, value_bounds=value_bounds
        )

    (column,) = dataset.table.columns
    values = np.asarray(dataset.table.values[0], np.float64)
    is_missing = np.isnan(values)
    if split.threshold is None:
        goes_right = ~np.isin(values, split.category_codes)
    else:
        goes_right = values > split.threshold
    present_rows = rows[~is_missing[rows]]
    if len(np.unique(goes_right[present_rows])) < 2 and not split.category_codes:
        # A threshold outside the range of the values is invalid: make both indicators constant.
        is_missing = goes_right = np.zeros(len(values), np.bool_)
    indicators = FeatureTable(
        tuple(Column(str(branch), "number", monotonic=column.monotonic) for branch in (0, 1)),
        [np.where(is_missing, float(branch), goes_right) for branch in (0, 1)],
    )
    stump = grow_tree(
        replace(dataset, table=indicators),
        rows,
        structs.replace(settings, min_samples_leaf=1),
        workers,
        ignore_progress,
        value_bounds=value_bounds,
    )
    if stump.node_count == 1:
        return stump

    # Express the split in terms of the original column.
    stump.training_missing_branch[0] = stump.column[0] if is_missing[rows].any() else -1
    stump.column[0] = 0
    if split.threshold is not None:
        stump.threshold[0] = split.threshold
        return stump
    categories = np.union1d(values[present_rows], split.category_codes).astype(np.int32)
    branches = (~np.isin(categories, split.category_codes)).astype(np.int32)
    stump.threshold[0] = np.nan
    stump.route_count[0] = len(categories)
    return replace(stump, route_category=categories, route_branch=branches)


def grow_from_stump(
    stump: Tree,
    dataset: Dataset,
    rows: IntArray,
    settings: Settings,
    workers: WorkerPool,
    value_bounds: ValueBounds = UNBOUNDED,
) -> Tree:
    """Return `stump` with a greedily grown subtree attached to each of its leaves."""
    if settings.max_depth == 1:
        return stump
    row_leaves = find_leaves(stump, dataset.table.take_rows(rows, stump.used_columns))
    directions = get_monotonic_directions(dataset.table.columns)
    if directions is None:
        node_bounds = np.tile(UNBOUNDED, (stump.node_count, 1))
    else:
        node_bounds = compute_value_bounds(stump, directions, value_bounds)

    def grow_subtree(leaf: int) -> Tree:
        weight_fraction = max(float(stump.weight[leaf] / stump.weight[0]), MIN_WEIGHT_FRACTION)
        subtree_settings = settings.adjust_for_subtree(1, weight_fraction)
        leaf_rows = rows[row_leaves == leaf]
        low, high = node_bounds[leaf].tolist()
        return grow_tree(
            dataset, leaf_rows, subtree_settings, workers, ignore_progress, value_bounds=(low, high)
        )

    subtrees = [grow_subtree(leaf) for leaf in stump.leaves.tolist()]
    tree = attach_subtrees(stump, stump.leaves, subtrees)
    if not settings.max_leaf_nodes:
        return tree
    # Each subtree was grown with the whole leaf budget, so their union can exceed it.
    return tree.keep_splits(_select_best_splits(tree, settings), StopReason.MAX_LEAF_NODES)


def _select_best_splits(tree: Tree, settings: Settings) -> BoolArray:
    """Return a mask, of shape (node_count,), of the splits that best-first growth would keep."""
    objective = get_objective(settings)
    gains = objective.compute_impurity_gains(tree, tree.target_scale)
    is_kept = np.zeros(tree.node_count, np.bool_)
    queue = SplitQueue[int](objective, settings.max_leaf_nodes or 0)
    queue.push(0, gains[0], tree.child_count[0])
    # A node whose split has too many branches is not searched again, and becomes a leaf.
    for node, is_split in queue.pop_splits(lambda _node, _sequence_number: None):
        if not is_split:
            continue
        is_kept[node] = True
        for child in tree.get_children(node):
            if tree.child_count[child]:
                queue.push(child, gains[child], tree.child_count[child])
    return is_kept
