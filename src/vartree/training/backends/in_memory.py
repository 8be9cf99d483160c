"""Cross-validation of trees with mean leaves, on a dataset in memory."""

import copy
from functools import partial
from typing import Self

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.model.settings import Settings
from vartree.training.backends.mean import MeanBackend
from vartree.training.selection.calendar_screening import screen_calendar_parts
from vartree.training.selection.fold_evaluation import (
    FoldEvaluation,
)
from vartree.training.selection.fold_grower import FoldGrower
from vartree.training.selection.folds import FoldSet
from vartree.training.selection.hyperparameter_search import (
    LARGE_TABLE_ROWS,
    HyperparameterSearch,
)
from vartree.training.selection.validation_curve import ValidationCurve
from vartree.tree.search_strategy import DEFAULT_STRATEGY, SearchStrategy
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress

HYPERPARAMETER_SEARCH_ROWS = 4_000
"""With fewer held-out rows, the search selects a worse candidate noticeably often."""
LOW_R2 = 0.2


class InMemoryBackend(MeanBackend):
    """Compares the candidates on the first few folds, and evaluates the best on all folds."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        is_leaf_size_fixed: bool,
        fold_set: FoldSet,
        workers: WorkerPool,
        progress: ProgressCallback = ignore_progress,
        strategy: SearchStrategy = DEFAULT_STRATEGY,
    ) -> None:
        self.dataset = dataset
        self.set_folds(fold_set)
        self._row_count = len(dataset.active_rows)
        self._settings = settings
        self._is_leaf_size_fixed = is_leaf_size_fixed
        self._workers = workers
        self._grower = FoldGrower(
            dataset,
            settings,
            fold_set,
            search_fold_count=len(self._search_fold_set.folds),
            workers=workers,
            progress=_divide_progress(progress, self._estimate_tree_count()),
            strategy=strategy,
        )

    def set_folds(self, fold_set: FoldSet) -> None:
        super().set_folds(fold_set)
        self._fold_set = fold_set
        self._search_fold_set = fold_set.limit_folds(HYPERPARAMETER_SEARCH_ROWS, None)

    def with_folds(self, fold_set: FoldSet) -> Self:
        backend = copy.copy(self)
        backend.set_folds(fold_set)
        backend._grower = self._grower.with_folds(fold_set, len(backend._search_fold_set.folds))
        return backend

    def select_hyperparameters(self) -> ValidationCurve:
        settings = self._settings
        if self.dataset.table.columns[-1].date_part:
            train_rows, test_rows = self._fold_set.folds[-1].get_rows(self.dataset)
            settings = screen_calendar_parts(
                settings, self.dataset, train_rows, test_rows, self._row_count, self._workers
            )
        curve = self._search_on_folds(settings, self._search_fold_set)
        if len(self._search_fold_set.folds) == self.fold_count:
            return curve
        if curve.relative_error > 1 - LOW_R2:  # A weak signal needs all folds to rank candidates.
            return self._search_on_folds(settings, self._fold_set)
        return self._grower.compute_validation_curve(curve.settings, self._fold_set)

    def evaluate_folds(self, curve: ValidationCurve) -> list[FoldEvaluation]:
        return self._grower.evaluate_folds(curve.settings)

    def list_held_out_rows(self) -> tuple[Dataset, IntArray, IntArray]:
        return self.dataset, *self._fold_set.list_held_out_rows()

    def make_search(self, fold_set: FoldSet | None = None) -> HyperparameterSearch:
        fold_set = fold_set or self._fold_set
        return HyperparameterSearch(
            evaluate=partial(self._grower.compute_validation_curve, fold_set=fold_set),
            columns=self.dataset.table.columns,
            row_count=self._row_count,
            # Overlapping two candidates keeps the threads busy, but takes more memory.
            map_concurrently=None if self._grower.is_large else self._workers.map_overlapped,
        )

    def _search_on_folds(self, settings: Settings, fold_set: FoldSet) -> ValidationCurve:
        return self.make_search(fold_set).select_hyperparameters(settings, self._is_leaf_size_fixed)

    def _estimate_tree_count(self) -> int:
        """Estimate how many trees will be grown. The exact count depends on the losses."""
        is_searched = not self._is_leaf_size_fixed and self._row_count <= LARGE_TABLE_ROWS
        candidate_count = 4 if is_searched else 1
        return candidate_count * len(self._search_fold_set.folds) + self.fold_count + 1


def _divide_progress(progress: ProgressCallback, tree_count: int) -> ProgressCallback:
    """Return the progress callback for one of `tree_count` trees."""
    if progress is ignore_progress:  # Growth skips its progress tracking for this function.
        return progress
    return lambda fraction: progress(fraction / tree_count)
