"""Growing the trees of all folds, and of the full dataset, from one shared sort."""

import copy
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from vartree.data.arrays import BoolArray
from vartree.data.dataset import Dataset
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.objectives.base import Objective
from vartree.training.selection.fold_evaluation import (
    FoldEvaluation,
    ValidationSet,
    evaluate_fold_tree,
)
from vartree.training.selection.folds import DEFAULT_FOLD_COUNT, FoldSet
from vartree.training.selection.pruning import compute_pruning_path
from vartree.training.selection.validation_curve import ValidationCurve
from vartree.tree.forced_split import grow_tree_with_first_split
from vartree.tree.growth import can_batch_trees, grow_batched_trees, grow_presorted_tree
from vartree.tree.node_statistics import compute_root_sd
from vartree.tree.presort import filter_sorted_rows, sort_rows
from vartree.tree.search_strategy import SearchStrategy
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress, split_range

MAX_CELLS_PARALLEL_FOLDS = 8_000_000
"""Up to this dataset size, each thread grows one fold. Above it, two folds share all threads."""
MAX_CELLS_TWO_FOLDS = 50_000_000
"""Above this dataset size, the folds are grown one at a time to save memory."""
MAX_ROWS_FOR_BATCHING = 4_000
"""Up to this row count, several folds are grown as one batch to save Python overhead."""
MAX_CELLS_PER_BATCH = 250_000


class FoldGrower:
    """Grows and evaluates the fold trees of one dataset, and caches the results.

    The hyperparameter search starts with the first `search_fold_count` folds. No batch crosses
    that boundary, so its results are reused when more folds are evaluated.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        fold_set: FoldSet,
        search_fold_count: int,
        workers: WorkerPool,
        progress: ProgressCallback,
        strategy: SearchStrategy,
    ) -> None:
        self._dataset = dataset
        self._progress = progress
        self._strategy = strategy

        rows = dataset.active_rows
        self.objective = get_objective(settings)
        root_sd = compute_root_sd(*dataset.take_targets_and_weights(rows), settings)
        self.target_scale = root_sd or 1.0
        self._root_loss = _compute_mean_root_loss(dataset, self.target_scale, self.objective)

        cell_count = len(rows) * len(dataset.table.columns)
        self.is_large = cell_count > MAX_CELLS_PARALLEL_FOLDS
        self._tree_workers = workers if self.is_large else workers.make_serial_pool()
        self._map_jobs = workers.map_overlapped if self.is_large else workers.map
        if cell_count > MAX_CELLS_TWO_FOLDS:
            self._map_jobs = workers.make_serial_pool().map

        self._sorted_rows = None
        if self._should_share_sort(settings):
            self._sorted_rows = sort_rows(dataset, rows, workers, self.objective.is_quantile)
        self._batch_size = 1
        if (
            self._sorted_rows is not None
            and len(rows) <= MAX_ROWS_FOR_BATCHING
            and can_batch_trees(settings, dataset.table.columns)
        ):
            self._batch_size = min(max(MAX_CELLS_PER_BATCH // cell_count, 1), DEFAULT_FOLD_COUNT)

        self._full_trees: dict[Settings, Tree] = {}
        self._set_folds(fold_set, search_fold_count)

    def with_folds(self, fold_set: FoldSet, search_fold_count: int) -> FoldGrower:
        """Return a grower for other folds that shares the sort and the full dataset's trees."""
        grower = copy.copy(self)
        grower._progress = ignore_progress
        grower._set_folds(fold_set, search_fold_count)
        return grower

    def _set_folds(self, fold_set: FoldSet, search_fold_count: int) -> None:
        self._folds = fold_set.folds
        self._search_fold_count = search_fold_count
        # The caches hold no reference to `self`, so they are freed without the cycle collector.
        self._get_validation_set = lru_cache(maxsize=1 if self.is_large else None)(
            partial(_make_validation_set, self._dataset, fold_set, self.target_scale)
        )
        self._first_fold_trees: dict[Settings, Tree] = {}
        self._evaluations: dict[tuple[Settings, range], FoldEvaluation] = {}

    def _grow_tree(self, settings: Settings, train_mask: BoolArray, workers: WorkerPool) -> Tree:
        """Grow a tree on the active rows in `train_mask`, which has shape (row_count,)."""
        dataset = self._dataset
        if self._sorted_rows is None:
            rows = dataset.active_rows[train_mask[dataset.active_rows]]
            return grow_tree_with_first_split(
                dataset, rows, settings, workers, self._progress, self._strategy
            )
        sorted_rows = filter_sorted_rows(self._sorted_rows, [train_mask], workers)
        return grow_presorted_tree(dataset, sorted_rows, settings, workers, self._progress)

    def compute_validation_curve(self, settings: Settings, fold_set: FoldSet) -> ValidationCurve:
        """Evaluate `settings` on `fold_set`, which is a prefix of this grower's folds.

        If the prefix is short, the first fold's tree supplies the pruning path, which saves
        growing a tree on the full dataset.
        """
        fold_count = len(fold_set.folds)
        uses_full_tree = (
            fold_count >= min(DEFAULT_FOLD_COUNT, len(self._folds)) or self._batch_size > 1
        )
        batches = self._make_batches(fold_count)
        jobs: list[Callable[[], object]] = [
            partial(self._get_evaluation, settings, batch) for batch in batches
        ]
        if uses_full_tree:
            jobs.append(partial(self._get_tree, settings, None))
        self._map_jobs(lambda job: job(), jobs)

        tree = self._get_tree(settings, None if uses_full_tree else 0)
        path = compute_pruning_path(tree, self.target_scale, self.objective, self._root_loss)
        evaluations = [self._get_evaluation(settings, batch) for batch in batches]
        return ValidationCurve(settings, path, evaluations, fold_set.held_out_count)

    def evaluate_folds(self, settings: Settings) -> list[FoldEvaluation]:
        """Evaluate `settings` on all folds. An element may cover a batch of folds."""
        batches = self._make_batches(len(self._folds))
        return self._map_jobs(partial(self._get_evaluation, settings), batches)

    def _should_share_sort(self, settings: Settings) -> bool:
        if settings.first_split is not None:
            return False
        # The histogram search cannot share a sort between folds. It is still preferable if a size
        # limit avoids most of its sorting, or if the sorted rows would take much memory.
        if not (settings.max_depth or settings.max_leaf_nodes or self.is_large):
            return True
        row_count = len(self._dataset.active_rows)
        column_count = len(self._dataset.table.columns)
        return not self._strategy.should_use_histograms(row_count // 2, column_count, settings)

    def _make_batches(self, fold_count: int) -> list[range]:
        """Divide the first `fold_count` folds into batches of fold indices."""
        boundary = min(fold_count, self._search_fold_count)
        return [
            range(offset + start, offset + stop)
            for offset, count in ((0, boundary), (boundary, fold_count - boundary))
            for start, stop in split_range(count, self._batch_size)
        ]

    def _get_tree(self, settings: Settings, fold_index: int | None) -> Tree:
        """Return the cached tree of the first fold, or of the full dataset for None."""
        trees = self._full_trees if fold_index is None else self._first_fold_trees
        if settings not in trees:
            trees[settings] = self._grow_fold_tree(settings, fold_index)
        return trees[settings]

    def _get_evaluation(self, settings: Settings, batch: range) -> FoldEvaluation:
        key = (settings, batch)
        if key not in self._evaluations:
            tree = self._grow_batch(settings, batch)
            validation_set = self._get_validation_set(batch)
            self._evaluations[key] = evaluate_fold_tree(tree, validation_set, self.objective)
        return self._evaluations[key]

    def _grow_fold_tree(self, settings: Settings, fold_index: int | None) -> Tree:
        """Grow the tree of one fold, or of the full dataset if `fold_index` is None."""
        if fold_index is None:
            train_mask = np.ones(len(self._dataset.y), bool)
        else:
            train_mask = self._folds[fold_index].train_mask
        return self._grow_tree(settings, train_mask, self._tree_workers)

    def _grow_batch(self, settings: Settings, batch: range) -> Tree:
        """Grow the tree of one fold, or the trees of several folds under a dummy root."""
        if len(batch) > 1 and self._sorted_rows is not None:
            train_masks = [self._folds[fold_index].train_mask for fold_index in batch]
            sorted_rows = filter_sorted_rows(self._sorted_rows, train_masks, self._tree_workers)
            row_counts = np.count_nonzero(train_masks, axis=1)
            return grow_batched_trees(
                self._dataset, sorted_rows, row_counts, settings, self._tree_workers
            )
        if batch.start == 0:  # This tree is cached because it may supply the pruning path.
            return self._get_tree(settings, 0)
        return self._grow_fold_tree(settings, batch.start)


def _compute_mean_root_loss(dataset: Dataset, target_scale: float, objective: Objective) -> float:
    if not objective.has_root_loss:  # This saves a pass over the targets.
        return 0.0
    y = dataset.y[dataset.active_rows] / target_scale
    weights = dataset.compute_relative_weights(dataset.active_rows)
    mean = float(np.average(y, weights=weights))
    return objective.compute_root_loss(y, weights / weights.sum(), mean)


def _make_validation_set(
    dataset: Dataset, fold_set: FoldSet, target_scale: float, batch: range
) -> ValidationSet:
    test_masks = np.array([fold_set.folds[fold_index].test_mask for fold_index in batch])
    fold_indices, rows = test_masks.nonzero()
    return ValidationSet.from_dataset(
        dataset, rows, target_scale, fold_indices if len(batch) > 1 else None
    )
