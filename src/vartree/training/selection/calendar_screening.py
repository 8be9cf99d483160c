"""Testing calendar parts with one pilot tree, for datasets too large to cross-validate each."""

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.objectives.base import Objective
from vartree.training.selection.fold_evaluation import ValidationSet, evaluate_fold_tree
from vartree.training.selection.hyperparameter_search import LARGE_TABLE_ROWS, list_leaf_sizes
from vartree.training.selection.pruning import compute_pruning_path
from vartree.tree.growth import grow_tree
from vartree.workers import WorkerPool, ignore_progress

SCREENING_FRACTION = 0.4
"""A pilot tree on this fraction of the rows takes less than a tenth of the time of the fit."""


def screen_calendar_parts(
    settings: Settings,
    dataset: Dataset,
    train_rows: IntArray,
    test_rows: IntArray,
    total_row_count: int,
    workers: WorkerPool,
) -> Settings:
    """Eliminate each calendar part whose splits in a pruned pilot tree gain nothing on `test_rows`.

    `dataset` is the training table of `total_row_count` rows, or a subsample of it. For a small
    table, `HyperparameterSearch` tests the calendar parts instead.
    """
    columns = dataset.table.columns
    if not columns[-1].date_part or total_row_count <= LARGE_TABLE_ROWS:
        return settings
    pilot_row_count = max(LARGE_TABLE_ROWS, int(SCREENING_FRACTION * total_row_count))
    pilot_rows = subsample_rows(train_rows, pilot_row_count)
    leaf_size = list_leaf_sizes(total_row_count, settings)[0]
    pilot_settings = structs.replace(settings, min_samples_leaf=leaf_size)
    tree = grow_tree(dataset, pilot_rows, pilot_settings, workers, ignore_progress)
    validation_set = ValidationSet.from_dataset(dataset, test_rows, tree.target_scale)
    gains = _compute_held_out_gains(tree, validation_set, get_objective(settings))
    eliminated_parts = tuple(
        column.name
        for column, gain in zip(columns, gains, strict=True)
        if column.date_part and gain <= 0 and column.name != settings.first_split
    )
    return structs.replace(
        settings, eliminated_features=settings.eliminated_features + eliminated_parts
    )


def _compute_held_out_gains(
    tree: Tree, validation_set: ValidationSet, objective: Objective
) -> FloatArray:
    """Return each column's held-out loss reduction in the best subtree, shape (column_count,)."""
    evaluation = evaluate_fold_tree(tree, validation_set, objective)
    alphas = compute_pruning_path(tree, tree.target_scale, objective).compute_midpoint_alphas()
    best_alpha = alphas[evaluation.sum_losses(alphas)[0].argmin()]
    splits = np.flatnonzero(evaluation.collapse_alphas > best_alpha)
    node_losses = evaluation.loss_sums[0]
    child_losses = np.bincount(tree.parent[1:], node_losses[1:], tree.node_count)
    split_gains = (node_losses - child_losses)[splits]
    column_gains = np.bincount(tree.column[splits], split_gains, len(validation_set.table.columns))
    return column_gains.astype(np.float64)
